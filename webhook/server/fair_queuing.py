"""Decides when each review computes, so that heavy ones hold up neither ordinary reviews nor the probes.

Python runs one thread at a time, and a thread that returns from a socket waits for every busy one. So at most two
reviews compute at once. A review starts in the quick lane, and moves to the slow lane once it has proved to be heavy.
"""

import collections
import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from webhook.cluster.interface import ReadFailed
from webhook.deadline import Deadline, OutOfTime

# How many bytes of reviews may wait in a lane. A sender that has none waiting always gets a place.
_ROOM_FOR_A_SENDER = 8 * 2**20
_ROOM_FOR_ALL = 32 * 2**20


class Overloaded(Exception):
    def __init__(self) -> None:
        super().__init__("traingate has too many reviews waiting; try again in a moment")


class Sender(NamedTuple):
    """Users who share a namespace share a turn. Each controller has its own, so it can still stop their jobs."""

    namespace: str
    controller: str


class _Waiter:
    __slots__ = ("is_called", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_called = threading.Event()


class Lane:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_taken = False
        # The first sender is next. None of the queues is empty.
        self._queues: dict[Sender, collections.deque[_Waiter]] = {}
        self._bytes_by_sender: collections.Counter[Sender] = collections.Counter()
        self._bytes = 0

    @property
    def waiting(self) -> int:
        with self._lock:
            return sum(map(len, self._queues.values()))

    def enter(self, sender: Sender, size: int, patience: float) -> None:
        """Raises Overloaded if there is no room to wait, or after `patience` seconds."""
        with self._lock:
            if not self._is_taken:
                self._is_taken = True
                return
            waiter = self._join(sender, size)
        if waiter.is_called.wait(patience):
            return
        with self._lock:
            # It may have been called since it stopped waiting.
            if not waiter.is_called.is_set():
                self._remove(sender, waiter)
                raise Overloaded

    def leave(self) -> None:
        with self._lock:
            if not self._queues:
                self._is_taken = False
                return
            sender = next(iter(self._queues))
            waiter = self._queues[sender][0]
            # This moves the sender to the back.
            self._queues[sender] = self._queues.pop(sender)
            self._remove(sender, waiter)
            waiter.is_called.set()

    def _join(self, sender: Sender, size: int) -> _Waiter:
        is_full = self._bytes_by_sender[sender] + size > _ROOM_FOR_A_SENDER or self._bytes + size > _ROOM_FOR_ALL
        if is_full and sender in self._queues:
            raise Overloaded
        waiter = _Waiter(size)
        self._queues.setdefault(sender, collections.deque()).append(waiter)
        self._bytes_by_sender[sender] += size
        self._bytes += size
        return waiter

    def _remove(self, sender: Sender, waiter: _Waiter) -> None:
        self._queues[sender].remove(waiter)
        self._bytes_by_sender[sender] -= waiter.size
        self._bytes -= waiter.size
        if not self._queues[sender]:
            del self._queues[sender], self._bytes_by_sender[sender]


# A review of more bytes than this starts in the slow lane.
LARGE = 256 * 2**10
# The CPU time that a review gets in the quick lane. An ordinary one needs less than a tenth of it.
_QUICK_SECONDS = 0.025
# Reading the CPU clock is a system call, so a review's CPU time is counted only once it has lasted this long.
_UNWATCHED_SECONDS = 0.005
# A review that is paused on its way to the slow lane holds what it has built, so it counts as this many bytes or more.
_PAUSED_SIZE = 2 * LARGE
_LARGE_BODIES_AT_ONCE = 2
# A review waits for a lane for this long, or for this share of its timeout if that is less.
_PATIENCE_SECONDS, _PATIENCE_SHARE = 2.0, 0.4
# While connections would wait for more than this share of the timeout to be accepted, users' reviews are refused. A
# refusal takes a fraction of a review's time, so the queue then moves fast enough for all to get an answer.
_BACKLOG_SHARE = 0.5
# A review that runs out of time has itself to blame only if it has computed for this share of its timeout, and the API
# server only if it was given as much. Otherwise the time went to other reviews, or to other processes.
_FAIR_SHARE = 0.3
# After each call to its socket, a thread waits this long for a computing one to make way, and a probe makes dozens of
# calls. Ordinary reviews are quicker if they are not interrupted.
_SWITCH_BESIDE_HEAVY, _SWITCH_USUALLY = 0.0005, sys.getswitchinterval()
# Each thread that waits to run also wakes up that often, and hundreds of them would use a whole core for just that.
_SWITCH_FOR_EACH_THREAD = 0.0002


class _Current(threading.local):
    turn: "Turn | None" = None


class Turns:
    """One worker's lanes. `backlog` gives the seconds for which connections now wait to be accepted."""

    def __init__(self, backlog: Callable[[], float] = lambda: 0) -> None:
        self.backlog = backlog
        self.quick, self.slow = Lane(), Lane()
        self.current = _Current()
        self._large_bodies = threading.Semaphore(_LARGE_BODIES_AT_ONCE)
        self._has_heavy, self._threads_to_run = False, 0

    def note_heavy(self, is_computing: bool) -> None:
        self._has_heavy = is_computing
        self._set_switch_interval()

    def note_active_connections(self, count: int) -> None:
        self._threads_to_run = count - self.quick.waiting - self.slow.waiting
        self._set_switch_interval()

    def _set_switch_interval(self) -> None:
        least = _SWITCH_BESIDE_HEAVY if self._has_heavy else _SWITCH_USUALLY
        sys.setswitchinterval(max(least, self._threads_to_run * _SWITCH_FOR_EACH_THREAD))

    @contextlib.contextmanager
    def receiving_large_body(self, timeout: float) -> Iterator[None]:
        """Until then the body stays in the sender's memory, not ours. Raises Overloaded."""
        if not self._large_bodies.acquire(timeout=_PATIENCE_SHARE * timeout):
            raise Overloaded
        try:
            yield
        finally:
            self._large_bodies.release()

    def waiting(self) -> contextlib.AbstractContextManager[None]:
        """To be put around a wait for the API server, in any thread. Raises Overloaded when the wait is over."""
        turn = self.current.turn
        return turn.stepping_aside() if turn else contextlib.nullcontext()


class Turn(Deadline):
    """One review's place in the lanes, for the length of a `with` block. Entering and `check` raise Overloaded."""

    __slots__ = (
        "_cpu_at_start",
        "_lane",
        "_next_look",
        "_patience",
        "_read_for",
        "_sender",
        "_size",
        "_started",
        "_timeout",
        "_turns",
    )

    def __init__(self, turns: Turns, sender: Sender, size: int, timeout: float, started: float) -> None:
        super().__init__(timeout, started)
        self._turns, self._sender, self._size = turns, sender, size
        self._timeout, self._started = timeout, started
        self._patience = min(_PATIENCE_SECONDS, _PATIENCE_SHARE * timeout)
        self._lane: Lane | None = None
        self._next_look = started + _UNWATCHED_SECONDS
        self._cpu_at_start: float | None = None
        # The seconds that it has spent waiting for the API server.
        self._read_for = 0.0

    def __enter__(self) -> "Turn":
        patience = self._patience
        # A controller's write may be what stops a job, so it always gets its turn if there is time.
        if not self._sender.controller:
            patience = min(patience, self._started + _PATIENCE_SHARE * self._timeout - time.monotonic())
            if patience <= 0 or self._turns.backlog() > _BACKLOG_SHARE * self._timeout:
                raise Overloaded
        self._enter(self._turns.slow if self._size > LARGE else self._turns.quick, patience)
        self._turns.current.turn = self
        return self

    def __exit__(self, *_: object) -> None:
        self._turns.current.turn = None
        self._leave()

    def check(self) -> None:
        now = time.monotonic()
        if now < self._next_look and now < self.rules_end:
            return
        cpu = time.thread_time()
        if self._cpu_at_start is None:
            self._cpu_at_start = cpu
        computed_for = cpu - self._cpu_at_start
        if now >= self.rules_end:
            raise OutOfTime if computed_for >= _FAIR_SHARE * self._timeout else Overloaded
        self._next_look = math.inf
        if self._lane is self._turns.quick:
            if computed_for < _QUICK_SECONDS:
                self._next_look = now + _QUICK_SECONDS - computed_for
            else:
                self._leave()
                self._size = max(self._size, _PAUSED_SIZE)
                self._enter(self._turns.slow, self._patience)

    @contextlib.contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """The slow lane is kept, because it also bounds how many large objects are in memory."""
        is_quick, began = self._lane is self._turns.quick, time.monotonic()
        if is_quick:
            self._leave()
        try:
            yield
        except ReadFailed:
            now = time.monotonic()
            if now >= self.reads_end and self._read_for + now - began < _FAIR_SHARE * self._timeout:
                raise Overloaded from None
            raise
        finally:
            self._read_for += time.monotonic() - began
            if is_quick:
                self._enter(self._turns.quick, self._patience)

    def _enter(self, lane: Lane, patience: float) -> None:
        lane.enter(self._sender, self._size, min(patience, self.rules_end - time.monotonic()))
        self._lane = lane
        if lane is self._turns.slow:
            self._turns.note_heavy(True)

    def _leave(self) -> None:
        if self._lane is self._turns.slow:
            self._turns.note_heavy(False)
        if self._lane is not None:
            self._lane.leave()
            self._lane = None
