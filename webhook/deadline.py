"""When a review's answer is due. Nothing interrupts a review, so whatever can take long checks as it goes."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# These are shares of the timeout. Reads end first, so that a silent API server leaves time for the rules, and the rules
# leave time to send the answer.
_READS_END = 0.6
_RULES_END = 0.9


class OutOfTime(Exception):
    def __init__(self) -> None:
        super().__init__("the review ran out of time; try again, or make the object smaller")


class Deadline:
    """Its times are readings of `time.monotonic`, as is `started`."""

    __slots__ = ("reads_end", "rules_end", "timeout")

    def __init__(self, timeout: float, started: float | None = None) -> None:
        started = time.monotonic() if started is None else started
        self.timeout = timeout
        self.reads_end = started + _READS_END * timeout
        self.rules_end = started + _RULES_END * timeout

    def check(self) -> None:
        """Raises OutOfTime. A server may also pause the review here, so the caller must hold no lock."""
        if time.monotonic() >= self.rules_end:
            raise OutOfTime

    def during(self, items: Iterable[T]) -> Iterator[T]:
        """The items, with a check before each."""
        for item in items:
            self.check()
            yield item


NO_DEADLINE = Deadline(math.inf)
