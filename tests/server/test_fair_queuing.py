"""Who computes next, and who is refused."""

import contextlib
import math
import threading
import time

import pytest

from sandbox.processes import wait_for
from webhook.cluster.interface import ReadFailed
from webhook.deadline import OutOfTime
from webhook.server.fair_queuing import LARGE, FairQueuing, Flow, Overloaded, PriorityLevel, Seat

MIB, LONG = 2**20, 60
NOISY, QUIET, KUEUE = Flow("noisy", ""), Flow("quiet", ""), Flow("noisy", "kueue")


@contextlib.contextmanager
def queued(level, waiters):
    """The level is taken for the length of the block. Gives the list in which the flows appear as they get it."""
    order = []

    def pass_through(flow, size):
        level.enter(flow, size, LONG)
        order.append(flow)
        level.leave()

    level.enter(NOISY, 1, LONG)
    threads = [threading.Thread(target=pass_through, args=waiter) for waiter in waiters]
    for count, thread in enumerate(threads, 1):
        thread.start()
        wait_for(lambda count=count: level.waiting == count, "it to queue")
    try:
        yield order
    finally:
        level.leave()
        for thread in threads:
            thread.join()


def is_free(level):
    try:
        level.enter(QUIET, 1, 0)
    except Overloaded:
        return False
    level.leave()
    return True


def seat(queuing, size=1, timeout=LONG, age=0):
    return Seat(queuing, NOISY, size, timeout, time.monotonic() - age)


def test_senders_take_turns_however_many_reviews_one_has_sent():
    with queued(PriorityLevel(), [(NOISY, 1)] * 3 + [(QUIET, 1), (KUEUE, 1)]) as order:
        assert order == []
    assert order == [NOISY, QUIET, KUEUE, NOISY, NOISY]


def test_a_sender_that_has_filled_its_room_is_refused_and_others_are_not():
    level = PriorityLevel()
    with queued(level, [(NOISY, 7 * MIB), (QUIET, 7 * MIB)]) as order, pytest.raises(Overloaded):
        level.enter(NOISY, 2 * MIB, LONG)
    assert order == [NOISY, QUIET]


def test_in_a_full_lane_only_a_newcomer_gets_a_place():
    level, flows = PriorityLevel(), [Flow(f"team-{number}", "") for number in range(5)]
    with queued(level, [*((flow, 7 * MIB) for flow in flows), (QUIET, 1)]) as order, pytest.raises(Overloaded):
        level.enter(QUIET, 1, LONG)
    assert order == [*flows, QUIET]


def test_one_that_gives_up_leaves_no_trace():
    level = PriorityLevel()
    with queued(level, []):
        for _ in range(3):
            with pytest.raises(Overloaded):
                level.enter(QUIET, 7 * MIB, 0)
        assert level.waiting == 0
    with queued(level, [(QUIET, 1), (QUIET, 7 * MIB)]) as order:
        pass
    assert order == [QUIET, QUIET]
    assert is_free(level)


def test_a_large_review_never_takes_the_quick_lane():
    queuing = FairQueuing()
    with seat(queuing, size=LARGE + 1):
        assert (is_free(queuing.quick), is_free(queuing.slow)) == (True, False)
    assert is_free(queuing.slow)


def test_a_review_that_proves_heavy_moves_to_the_slow_lane():
    queuing = FairQueuing()
    with seat(queuing) as own:
        assert (is_free(queuing.quick), is_free(queuing.slow)) == (False, True)
        compute(own, 0.1)
        assert (is_free(queuing.quick), is_free(queuing.slow)) == (True, False)
    assert is_free(queuing.slow)


def test_having_waited_does_not_make_a_review_heavy():
    queuing = FairQueuing()
    with seat(queuing, age=1) as own:
        own.check()
        assert is_free(queuing.slow)


def test_others_compute_while_a_review_waits_for_the_api_server():
    queuing = FairQueuing()
    with seat(queuing):
        with queuing.waiting():
            assert is_free(queuing.quick)
        assert not is_free(queuing.quick)


def compute(own, seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        own.check()


def test_a_review_that_uses_its_time_up_ends_before_its_timeout_and_frees_its_lane():
    queuing = FairQueuing()
    with pytest.raises(OutOfTime), seat(queuing, timeout=1) as own:
        # However busy the machine is, it gets to compute for its share.
        own.rules_end = math.inf
        compute(own, 0.35)
        own.rules_end = 0
        compute(own, 0.05)
    assert is_free(queuing.quick)
    assert is_free(queuing.slow)


def test_a_review_whose_time_went_to_others_is_refused_as_overloaded():
    queuing = FairQueuing()
    with pytest.raises(Overloaded), Seat(queuing, KUEUE, 1, 10, time.monotonic() - 9.5) as own:
        own.check()
    assert is_free(queuing.quick)


def test_a_read_that_was_left_no_time_is_not_blamed_on_the_api_server():
    queuing = FairQueuing()
    for age, error in ((7, Overloaded), (0, ReadFailed)):
        with pytest.raises(error), Seat(queuing, KUEUE, 1, 10, time.monotonic() - age), queuing.waiting():
            raise ReadFailed("it timed out")


@pytest.mark.parametrize(("backlog", "age"), [(6, 0), (0, 5)])
def test_a_worker_that_is_behind_refuses_users_at_once_and_still_serves_controllers(backlog, age):
    queuing = FairQueuing(lambda: backlog)
    with pytest.raises(Overloaded), seat(queuing, timeout=10, age=age):
        pass
    with Seat(queuing, KUEUE, 1, 10, time.monotonic() - age):
        assert not is_free(queuing.quick)
