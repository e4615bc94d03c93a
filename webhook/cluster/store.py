"""The objects of one kind in memory, and what has been worked out from them. One thread writes, and many read."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import orjson

from webhook.cluster.interface import NamespacedName
from webhook.paths import Json

T = TypeVar("T")
_Build = Callable[[Iterable[Json]], Any]
# Serialised objects, by namespace and then by name.
Packed = dict[str, dict[str, bytes]]

# After `refresh_indexes` has worked for a while, it rests for this many times as long.
_REST = 20


def pack(item: Json) -> bytes:
    """Serialised, an object takes a tenth of the memory. The copy trims orjson's oversized buffer."""
    return bytes(memoryview(orjson.dumps(item)))


class _Unpacking(Mapping[str, Json]):
    __slots__ = ("_packed",)

    def __init__(self, packed: dict[str, bytes]) -> None:
        self._packed = packed

    def __getitem__(self, name: str) -> Json:
        item: Json = orjson.loads(self._packed[name])
        return item

    def __contains__(self, name: object) -> bool:
        return name in self._packed

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


_NO_OBJECTS: Mapping[str, Json] = {}


class _Index(NamedTuple):
    revision: int
    value: Any


class Store:
    """A write replaces its namespace's map, so what a reader was given never changes under it."""

    def __init__(self) -> None:
        # It counts the writes that changed something.
        self.revision = 0
        self._packed: Packed = {}
        self._indexes: dict[_Build, _Index] = {}
        self._building = threading.RLock()
        self._rests_until = 0.0

    def replace(self, packed: Packed) -> None:
        if packed != self._packed:
            self._packed = packed
            self.revision += 1

    def put(self, key: NamespacedName, packed: bytes) -> None:
        neighbours = self._packed.get(key.namespace, {})
        if neighbours.get(key.name) != packed:
            self._packed[key.namespace] = neighbours | {key.name: packed}
            self.revision += 1

    def remove(self, key: NamespacedName) -> None:
        neighbours = self._packed.get(key.namespace, {}).copy()
        if neighbours.pop(key.name, None) is None:
            return
        if neighbours:
            self._packed[key.namespace] = neighbours
        else:
            del self._packed[key.namespace]
        self.revision += 1

    def objects(self, namespace: str) -> Mapping[str, Json]:
        packed = self._packed.get(namespace)
        return _NO_OBJECTS if packed is None else _Unpacking(packed)

    def items(self, namespace: str = "") -> list[Json]:
        """The objects of one namespace or of all, in the order of a list from the API server."""
        return [orjson.loads(packed) for _, packed in sorted(self.packed(namespace).items())]

    def packed(self, namespace: str = "") -> dict[NamespacedName, bytes]:
        maps = [(namespace, self._packed.get(namespace, {}))] if namespace else list(self._packed.items())
        return {NamespacedName(own, name): packed for own, objects in maps for name, packed in objects.items()}

    def index(self, build: Callable[[Iterable[Json]], T], may_lag: bool = False) -> T:
        """If it `may_lag`, the last one built will do, and it is for `refresh_indexes` to build the next."""
        index = self._indexes.get(build)
        if index is None or (index.revision != self.revision and not may_lag):
            index = self._current_index(build)
        value: T = index.value
        return value

    def refresh_indexes(self) -> None:
        """Takes a twentieth of a core at most, however often it is called and however fast the objects change."""
        started = time.monotonic()
        if started < self._rests_until:
            return
        for build in list(self._indexes):
            try:
                self._current_index(build)
            # The next review then builds it, and reports the error.
            except Exception:
                self._indexes.pop(build, None)
        self._rests_until = started + _REST * (time.monotonic() - started)

    def _current_index(self, build: _Build) -> _Index:
        with self._building:
            index = self._indexes.get(build)
            # This is read before the objects, so that a write during the build leaves the index out of date.
            revision = self.revision
            if index is None or index.revision != revision:
                namespaces = list(self._packed.values())
                items = (orjson.loads(packed) for namespace in namespaces for packed in namespace.values())
                index = self._indexes[build] = _Index(revision, build(items))
            return index
