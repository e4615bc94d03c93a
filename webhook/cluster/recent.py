"""Answers that change seldom, kept from one review to the next."""

import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from webhook.cluster.interface import ReadFailed

T = TypeVar("T")

# What does not exist may be created at any moment.
_SECONDS_IF_ABSENT = 2
# Tenants' policies choose some of the questions.
_MAX_ANSWERS = 1024


class _Answer(NamedTuple, Generic[T]):
    value: T
    # A reading of `time.monotonic`.
    expires: float


class RecentAnswers(Generic[T]):
    """An answer of None says that something does not exist. It is kept only for a moment."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._answers: dict[object, _Answer[T]] = {}

    def get(self, question: object, ask: Callable[[], T]) -> T:
        """If `ask` fails, the last answer serves however old it is, unless that was None. Raises ReadFailed."""
        last = self._answers.get(question)
        if last is not None and time.monotonic() < last.expires:
            return last.value
        try:
            value = ask()
        except ReadFailed:
            if last is None or last.value is None:
                raise
            value = last.value
        if len(self._answers) >= _MAX_ANSWERS:
            self._answers.clear()
        seconds = _SECONDS_IF_ABSENT if value is None else self._seconds
        self._answers[question] = _Answer(value, time.monotonic() + seconds)
        return value
