"""Who computes next, and who is refused."""

import contextlib
import math
import threading
import time

import pytest

from sandbox.processes import wait_for
from webhook.cluster.interface import ReadFailed
from webhook.deadline import OutOfTime
from webhook.server.fair_queuing import LARGE, Lane, Overloaded, Sender, Turn, Turns

MIB, LONG = 2**20, 60
NOISY, QUIET, KUEUE = Sender("noisy", ""), Sender("quiet", ""), Sender("noisy", "kueue")


@contextlib.contextmanager
def queued(lane, waiters):
    """The lane is taken for the length of the block. Gives the list in which the senders appear as they get it."""
    order = []

    def pass_through(sender, size):
        lane.enter(sender, size, LONG)
        order.append(sender)
        lane.leave()

    lane.enter(NOISY, 1, LONG)
    threads = [threading.Thread(target=pass_through, args=waiter) for waiter in waiters]
    for count, thread in enumerate(threads, 1):
        thread.start()
        wait_for(lambda count=count: lane.waiting == count, "it to queue")
    try:
        yield order
    finally:
        lane.leave()
        for thread in threads:
            thread.join()


def is_free(lane):
    try:
        lane.enter(QUIET, 1, 0)
    except Overloaded:
        return False
    lane.leave()
    return True


def turn(turns, size=1, timeout=LONG, age=0):
    return Turn(turns, NOISY, size, timeout, time.monotonic() - age)


def test_senders_take_turns_however_many_reviews_one_has_sent():
    with queued(Lane(), [(NOISY, 1)] * 3 + [(QUIET, 1), (KUEUE, 1)]) as order:
        assert order == []
    assert order == [NOISY, QUIET, KUEUE, NOISY, NOISY]


def test_a_sender_that_has_filled_its_room_is_refused_and_others_are_not():
    lane = Lane()
    with queued(lane, [(NOISY, 7 * MIB), (QUIET, 7 * MIB)]) as order, pytest.raises(Overloaded):
        lane.enter(NOISY, 2 * MIB, LONG)
    assert order == [NOISY, QUIET]


def test_in_a_full_lane_only_a_newcomer_gets_a_place():
    lane, senders = Lane(), [Sender(f"team-{number}", "") for number in range(5)]
    with queued(lane, [*((sender, 7 * MIB) for sender in senders), (QUIET, 1)]) as order, pytest.raises(Overloaded):
        lane.enter(QUIET, 1, LONG)
    assert order == [*senders, QUIET]


def test_one_that_gives_up_leaves_no_trace():
    lane = Lane()
    with queued(lane, []):
        for _ in range(3):
            with pytest.raises(Overloaded):
                lane.enter(QUIET, 7 * MIB, 0)
        assert lane.waiting == 0
    with queued(lane, [(QUIET, 1), (QUIET, 7 * MIB)]) as order:
        pass
    assert order == [QUIET, QUIET]
    assert is_free(lane)


def test_a_large_review_never_takes_the_quick_lane():
    turns = Turns()
    with turn(turns, size=LARGE + 1):
        assert (is_free(turns.quick), is_free(turns.slow)) == (True, False)
    assert is_free(turns.slow)


def test_a_review_that_proves_heavy_moves_to_the_slow_lane():
    turns = Turns()
    with turn(turns) as own:
        assert (is_free(turns.quick), is_free(turns.slow)) == (False, True)
        compute(own, 0.1)
        assert (is_free(turns.quick), is_free(turns.slow)) == (True, False)
    assert is_free(turns.slow)


def test_having_waited_does_not_make_a_review_heavy():
    turns = Turns()
    with turn(turns, age=1) as own:
        own.check()
        assert is_free(turns.slow)


def test_others_compute_while_a_review_waits_for_the_api_server():
    turns = Turns()
    with turn(turns):
        with turns.waiting():
            assert is_free(turns.quick)
        assert not is_free(turns.quick)


def compute(own, seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        own.check()


def test_a_review_that_uses_its_time_up_ends_before_its_timeout_and_frees_its_lane():
    turns = Turns()
    with pytest.raises(OutOfTime), turn(turns, timeout=1) as own:
        # However busy the machine is, it gets to compute for its share.
        own.rules_end = math.inf
        compute(own, 0.35)
        own.rules_end = 0
        compute(own, 0.05)
    assert is_free(turns.quick)
    assert is_free(turns.slow)


def test_a_review_whose_time_went_to_others_is_refused_as_overloaded():
    turns = Turns()
    with pytest.raises(Overloaded), Turn(turns, KUEUE, 1, 10, time.monotonic() - 9.5) as own:
        own.check()
    assert is_free(turns.quick)


def test_a_read_that_was_left_no_time_is_not_blamed_on_the_api_server():
    turns = Turns()
    for age, error in ((7, Overloaded), (0, ReadFailed)):
        with pytest.raises(error), Turn(turns, KUEUE, 1, 10, time.monotonic() - age), turns.waiting():
            raise ReadFailed("it timed out")


@pytest.mark.parametrize(("backlog", "age"), [(6, 0), (0, 5)])
def test_a_worker_that_is_behind_refuses_users_at_once_and_still_serves_controllers(backlog, age):
    turns = Turns(lambda: backlog)
    with pytest.raises(Overloaded), turn(turns, timeout=10, age=age):
        pass
    with Turn(turns, KUEUE, 1, 10, time.monotonic() - age):
        assert not is_free(turns.quick)
