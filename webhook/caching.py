"""Ways to work a value out only once. Answers of the API server, which go stale, are kept in `cluster/`."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

S = TypeVar("S")
T = TypeVar("T")


class lazy(Generic[T]):
    """functools.cached_property without its lock, which on Python 3.11 all reviews would share."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type) -> T:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


def once_per_object(compute: Callable[[S], T]) -> Callable[[S], T]:
    """As `lazy`, for a function outside the object's class.

    The object keeps the value. So the value must not refer back to it, or both would stay until the next collection.
    """
    key = f"{compute.__module__}.{compute.__name__}"

    @functools.wraps(compute)
    def remembered(instance: S) -> T:
        values: dict[str, T] = instance.__dict__
        if key not in values:
            values[key] = compute(instance)
        return values[key]

    return remembered


class Memo:
    """A cache for keys that requests choose. It forgets its older half when it is full.

    Threads may share it: at worst, one repeats another's work.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        found: T | None = self._entries.get(key)
        if found is None:
            found = compute()
            if len(self._entries) >= self._size:
                for oldest in list(self._entries)[: -self._size // 2]:
                    self._entries.pop(oldest, None)
            self._entries[key] = found
        return found
