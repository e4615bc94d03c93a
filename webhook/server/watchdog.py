"""Ends reviews that the API server has stopped waiting for.

Rules watch the clock themselves. Merging, diffing and the affinity algebra do not, and an object with thousands of
jobs, terms or selector keys could keep a thread in them for minutes, at the cost of every other review.
"""

import ctypes
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Overdue(Exception):
    """Raised in a thread from outside, at whatever line it has reached."""


def _raise_in(thread: int, exception: type[Exception] | None) -> None:
    """None takes back one that has not been raised yet."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception and ctypes.py_object(exception))


class Watchdog:
    def __init__(self) -> None:
        self._deadlines: dict[int, float] = {}
        self._lock = threading.Lock()

    def run(self, work: Callable[[], T], seconds: float) -> T:
        """Raises Overdue. `work` must by then hold no lock and share no state, as is true of the engine."""
        thread = threading.get_ident()
        self._deadlines[thread] = time.monotonic() + seconds
        try:
            return work()
        finally:
            with self._lock:
                if self._deadlines.pop(thread, None) is None:
                    _raise_in(thread, None)

    def patrol(self) -> None:
        with self._lock:
            for thread, deadline in self._deadlines.copy().items():
                if deadline < time.monotonic():
                    del self._deadlines[thread]
                    _raise_in(thread, Overdue)
