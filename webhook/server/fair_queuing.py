"""Decides when each review computes, so that heavy ones hold up neither ordinary reviews nor the probes.

Python runs one thread at a time, and a thread that returns from a socket waits for every busy one. So at most two
reviews compute at once. The words are those of the API server's own fair queuing: each of two priority levels has one
seat, and the flows that wait for it are served in rotation. A review starts in the quick level, and moves to the slow
one once it has proved to be heavy.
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

# How many bytes of reviews may wait in a level. A flow that has none waiting always gets a place.
_ROOM_FOR_A_FLOW = 8 * 2**20
_ROOM_FOR_ALL = 32 * 2**20


class Overloaded(Exception):
    def __init__(self) -> None:
        super().__init__("traingate has too many reviews waiting; try again in a moment")


class Flow(NamedTuple):
    """Users who share a namespace are one flow. Each controller has its own, so it can still stop their jobs."""

    namespace: str
    controller: str


class _Waiter:
    __slots__ = ("is_called", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_called = threading.Event()


class PriorityLevel:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_taken = False
        # The first flow is next. None of the queues is empty.
        self._queues: dict[Flow, collections.deque[_Waiter]] = {}
        self._bytes_by_flow: collections.Counter[Flow] = collections.Counter()
        self._bytes = 0

    @property
    def waiting(self) -> int:
        with self._lock:
            return sum(map(len, self._queues.values()))

    def enter(self, flow: Flow, size: int, patience: float) -> None:
        """Raises Overloaded if there is no room to wait, or after `patience` seconds."""
        with self._lock:
            if not self._is_taken:
                self._is_taken = True
                return
            waiter = self._join(flow, size)
        if waiter.is_called.wait(patience):
            return
        with self._lock:
            # It may have been called since it stopped waiting.
            if not waiter.is_called.is_set():
                self._remove(flow, waiter)
                raise Overloaded

    def leave(self) -> None:
        with self._lock:
            if not self._queues:
                self._is_taken = False
                return
            flow = next(iter(self._queues))
            waiter = self._queues[flow][0]
            # This moves the flow to the back.
            self._queues[flow] = self._queues.pop(flow)
            self._remove(flow, waiter)
            waiter.is_called.set()

    def _join(self, flow: Flow, size: int) -> _Waiter:
        is_full = self._bytes_by_flow[flow] + size > _ROOM_FOR_A_FLOW or self._bytes + size > _ROOM_FOR_ALL
        if is_full and flow in self._queues:
            raise Overloaded
        waiter = _Waiter(size)
        self._queues.setdefault(flow, collections.deque()).append(waiter)
        self._bytes_by_flow[flow] += size
        self._bytes += size
        return waiter

    def _remove(self, flow: Flow, waiter: _Waiter) -> None:
        self._queues[flow].remove(waiter)
        self._bytes_by_flow[flow] -= waiter.size
        self._bytes -= waiter.size
        if not self._queues[flow]:
            del self._queues[flow], self._bytes_by_flow[flow]


# A review of more bytes than this starts in the slow level.
LARGE = 256 * 2**10
# The CPU time that a review gets in the quick level. An ordinary one needs less than a tenth of it.
_QUICK_SECONDS = 0.025
# Reading the CPU clock is a system call, so a review's CPU time is counted only once it has lasted this long.
_UNWATCHED_SECONDS = 0.005
# A review that is paused on its way to the slow level holds what it has built, so it counts as this many bytes or more.
_PAUSED_SIZE = 2 * LARGE
_LARGE_BODIES_AT_ONCE = 2
# A review waits for a level for this long, or for this share of its timeout if that is less.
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


class _CurrentSeat(threading.local):
    seat: "Seat | None" = None


class FairQueuing:
    """One worker's levels. `backlog` gives the seconds for which connections now wait to be accepted."""

    def __init__(self, backlog: Callable[[], float] = lambda: 0) -> None:
        self.backlog = backlog
        self.quick, self.slow = PriorityLevel(), PriorityLevel()
        self.current = _CurrentSeat()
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
        """Until then the body stays in the client's memory, not ours. Raises Overloaded."""
        if not self._large_bodies.acquire(timeout=_PATIENCE_SHARE * timeout):
            raise Overloaded
        try:
            yield
        finally:
            self._large_bodies.release()

    def waiting(self) -> contextlib.AbstractContextManager[None]:
        """To be put around a wait for the API server, in any thread. Raises Overloaded when the wait is over."""
        seat = self.current.seat
        return seat.stepping_aside() if seat else contextlib.nullcontext()


class Seat(Deadline):
    """One review's place in the levels, for the length of a `with` block. Entering and `check` raise Overloaded."""

    __slots__ = (
        "_cpu_at_start",
        "_flow",
        "_level",
        "_next_look",
        "_patience",
        "_queuing",
        "_read_for",
        "_size",
        "_started",
        "_timeout",
    )

    def __init__(self, queuing: FairQueuing, flow: Flow, size: int, timeout: float, started: float) -> None:
        super().__init__(timeout, started)
        self._queuing, self._flow, self._size = queuing, flow, size
        self._timeout, self._started = timeout, started
        self._patience = min(_PATIENCE_SECONDS, _PATIENCE_SHARE * timeout)
        self._level: PriorityLevel | None = None
        self._next_look = started + _UNWATCHED_SECONDS
        self._cpu_at_start: float | None = None
        # The seconds that it has spent waiting for the API server.
        self._read_for = 0.0

    def __enter__(self) -> "Seat":
        patience = self._patience
        # A controller's write may be what stops a job, so it always gets its seat if there is time.
        if not self._flow.controller:
            patience = min(patience, self._started + _PATIENCE_SHARE * self._timeout - time.monotonic())
            if patience <= 0 or self._queuing.backlog() > _BACKLOG_SHARE * self._timeout:
                raise Overloaded
        self._enter(self._queuing.slow if self._size > LARGE else self._queuing.quick, patience)
        self._queuing.current.seat = self
        return self

    def __exit__(self, *_: object) -> None:
        self._queuing.current.seat = None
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
        if self._level is self._queuing.quick:
            if computed_for < _QUICK_SECONDS:
                self._next_look = now + _QUICK_SECONDS - computed_for
            else:
                self._leave()
                self._size = max(self._size, _PAUSED_SIZE)
                self._enter(self._queuing.slow, self._patience)

    @contextlib.contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """The slow level is kept, because it also bounds how many large objects are in memory."""
        is_quick, began = self._level is self._queuing.quick, time.monotonic()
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
                self._enter(self._queuing.quick, self._patience)

    def _enter(self, level: PriorityLevel, patience: float) -> None:
        level.enter(self._flow, self._size, min(patience, self.rules_end - time.monotonic()))
        self._level = level
        if level is self._queuing.slow:
            self._queuing.note_heavy(True)

    def _leave(self) -> None:
        if self._level is self._queuing.slow:
            self._queuing.note_heavy(False)
        if self._level is not None:
            self._level.leave()
            self._level = None
