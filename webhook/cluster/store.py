"""The objects of one kind in memory, and what has been worked out from them. One thread writes, and many read."""

import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import orjson

from webhook.cluster.interface import NamespacedName
from webhook.paths import Json

T = TypeVar("T")
_Build = Callable[[Iterable[Json]], Any]
# An object's key, and the object as `pack` gives it.
Entry = tuple[NamespacedName, bytes]

# After background work that a tenant or a busy cluster can bring about, a thread rests for this many times as long.
REST = 20
# About what Python needs to keep an object, besides its name and its bytes.
_OVERHEAD = 150
_WORTH_COMPRESSING = 1024


class Budget(NamedTuple):
    """The bytes that a store may hold of namespaced objects. Tenants write those, and could otherwise fill a worker."""

    for_a_namespace: int = 4 * 2**20
    # Past this, the largest namespace goes, so that many full namespaces cannot crowd out the ordinary ones.
    for_all_namespaces: int = 32 * 2**20


USUAL_BUDGET = Budget()


def pack(item: Json, is_cluster_scoped: bool = False) -> bytes:
    """Serialised, an object takes a tenth of the memory. A Node's many labels can be compressed further.

    What a tenant writes is not compressed, so that its budget also bounds the work of reading it.
    """
    serialised = orjson.dumps(item)
    if is_cluster_scoped and len(serialised) > _WORTH_COMPRESSING:
        return zlib.compress(serialised, level=1)
    # The copy trims orjson's oversized buffer.
    return bytes(memoryview(serialised))


def unpack(packed: bytes) -> Json:
    item: Json = orjson.loads(packed if packed.startswith(b"{") else zlib.decompress(packed))
    return item


class _Unpacking(Mapping[str, Json]):
    __slots__ = ("_packed",)

    def __init__(self, packed: dict[str, bytes]) -> None:
        self._packed = packed

    def __getitem__(self, name: str) -> Json:
        return unpack(self._packed[name])

    def __contains__(self, name: object) -> bool:
        return name in self._packed

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


class _Index(NamedTuple):
    revision: int
    value: Any


def _size(name: str, packed: bytes | None) -> int:
    return 0 if packed is None else _OVERHEAD + len(name) + len(packed)


class _Contents:
    """Serialised objects, by namespace and then by name. A namespace that is over the budget has None."""

    def __init__(self, budget: Budget) -> None:
        self.packed: dict[str, dict[str, bytes] | None] = {}
        self.sizes: dict[str, int] = {}
        self._total = 0
        self._budget = budget

    def add(self, key: NamespacedName, packed: bytes) -> None:
        """Changes the namespace's map in place, so it is only for contents that no reader has yet."""
        if (objects := self.packed.get(key.namespace, {})) is not None:
            objects[key.name] = packed
            self.keep(key.namespace, objects, self.sizes.get(key.namespace, 0) + _size(key.name, packed))

    def keep(self, namespace: str, objects: dict[str, bytes], size: int) -> None:
        if namespace and size > self._budget.for_a_namespace:
            self._give_up(namespace)
            return
        if objects:
            self.packed[namespace] = objects
        else:
            self.packed.pop(namespace, None)
        self._count(namespace, size)
        while self._total > self._budget.for_all_namespaces:
            self._give_up(max(self.sizes, key=self.sizes.__getitem__))

    def _give_up(self, namespace: str) -> None:
        self.packed[namespace] = None
        self._count(namespace, 0)

    def _count(self, namespace: str, size: int) -> None:
        """Only an administrator writes cluster-scoped objects, so those are not counted."""
        self._total -= self.sizes.pop(namespace, 0)
        if namespace and size:
            self.sizes[namespace] = size
            self._total += size


class Store:
    """A write replaces its namespace's map, so what a reader was given never changes under it.

    Of a namespace that is over the budget it keeps nothing, since a part would pass for the whole.
    """

    def __init__(self, budget: Budget = USUAL_BUDGET) -> None:
        # It counts the writes that changed something.
        self.revision = 0
        self._budget = budget
        self._contents = _Contents(budget)
        self._indexes: dict[_Build, _Index] = {}
        self._building = threading.RLock()
        self._rests_until = 0.0

    def replace(self, entries: Iterable[Entry]) -> None:
        """Nothing changes if `entries` raises."""
        contents = _Contents(self._budget)
        for key, packed in entries:
            contents.add(key, packed)
        if contents.packed != self._contents.packed:
            self._contents = contents
            self.revision += 1

    def replace_namespace(self, namespace: str, entries: Iterable[Entry]) -> None:
        """For one that was over the budget. It stops reading `entries` as soon as it is clear that it still is."""
        contents = _Contents(self._budget)
        for key, packed in entries:
            contents.add(key, packed)
            if contents.packed[namespace] is None:
                return
        self._contents.keep(namespace, contents.packed.get(namespace) or {}, contents.sizes.get(namespace, 0))
        self.revision += 1

    def put(self, key: NamespacedName, packed: bytes) -> None:
        self._write(key, packed)

    def remove(self, key: NamespacedName) -> None:
        self._write(key, None)

    def _write(self, key: NamespacedName, packed: bytes | None) -> None:
        namespace, name = key
        objects = self._contents.packed.get(namespace, {})
        if objects is None or objects.get(name) == packed:
            return
        size = self._contents.sizes.get(namespace, 0) - _size(name, objects.get(name)) + _size(name, packed)
        objects = objects.copy()
        if packed is None:
            del objects[name]
        else:
            objects[name] = packed
        self._contents.keep(namespace, objects, size)
        self.revision += 1

    @property
    def is_empty(self) -> bool:
        return not self._contents.packed

    @property
    def over_budget(self) -> list[str]:
        """The namespaces whose objects it does not hold."""
        return [namespace for namespace, objects in self._contents.packed.copy().items() if objects is None]

    def objects(self, namespace: str) -> Mapping[str, Json] | None:
        """None if the namespace is over the budget."""
        packed = self._contents.packed.get(namespace, {})
        return None if packed is None else _Unpacking(packed)

    def items(self, namespace: str = "") -> list[Json] | None:
        """Those of one namespace or of all, in the order of a list from the API server. None if any are missing."""
        held = {namespace: self._contents.packed.get(namespace, {})} if namespace else self._contents.packed.copy()
        if None in held.values():
            return None
        return [unpack(packed) for _, packed in sorted(_entries(held))]

    def entries(self) -> list[Entry]:
        """All that it holds, in order."""
        return sorted(_entries(self._contents.packed.copy()))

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
        self._rests_until = started + REST * (time.monotonic() - started)

    def _current_index(self, build: _Build) -> _Index:
        with self._building:
            index = self._indexes.get(build)
            # This is read before the objects, so that a write during the build leaves the index out of date.
            revision = self.revision
            if index is None or index.revision != revision:
                items = (unpack(packed) for _, packed in _entries(self._contents.packed.copy()))
                index = self._indexes[build] = _Index(revision, build(items))
            return index


def _entries(held: Mapping[str, dict[str, bytes] | None]) -> Iterator[Entry]:
    for namespace, objects in held.items():
        for name, packed in (objects or {}).items():
            yield NamespacedName(namespace, name), packed
