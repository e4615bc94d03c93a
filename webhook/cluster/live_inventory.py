"""The inventory of a real cluster. A command lists each kind when it is first asked for, and the server watches it."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from webhook.cluster.api import Api, path_of
from webhook.cluster.informer import Mirror
from webhook.cluster.interface import NamespacedName, ReadFailed, Resource
from webhook.cluster.inventory import METADATA_ONLY, NODES, Fields, keeping
from webhook.deadline import NO_DEADLINE
from webhook.paths import Json

T = TypeVar("T")
_ByNamespace = dict[str, dict[str, Json]]

_EVERY_NAMESPACE = ""


class ListedInventory:
    """A kind that is not in `fields` cannot be seen."""

    revision = 0

    def __init__(self, api: Api, fields: Fields) -> None:
        self._api = api
        self._fields = fields
        self._lists: dict[tuple[Resource, str], _ByNamespace | None] = {}
        self._indexes: dict[tuple[Resource, object], Any] = {}

    def objects(self, resource: Resource, namespace: str = "") -> Mapping[str, Json] | None:
        listed = self._listed(resource, namespace)
        return None if listed is None else listed.get(namespace, {})

    def index(self, resource: Resource, build: Callable[[Iterable[Json]], T]) -> T | None:
        listed = self._listed(resource, _EVERY_NAMESPACE)
        if listed is None:
            return None
        if (resource, build) not in self._indexes:
            self._indexes[resource, build] = build(item for items in listed.values() for item in items.values())
        built: T = self._indexes[resource, build]
        return built

    def why_blind(self, resource: Resource, namespace: str) -> str | None:
        return None

    def wait_for_change(self, revision: int, deadline: float) -> bool:
        return False

    def _listed(self, resource: Resource, namespace: str) -> _ByNamespace | None:
        if (resource, namespace) not in self._lists:
            try:
                self._lists[resource, namespace] = self._list(resource, namespace) if resource in self._fields else None
            except ReadFailed:
                self._lists[resource, namespace] = None
        return self._lists[resource, namespace]

    def _list(self, resource: Resource, namespace: str) -> _ByNamespace | None:
        """None if the kind is not installed."""
        trim = keeping(self._fields[resource])
        for version in resource.versions:
            identity = {"apiVersion": f"{resource.group}/{version}".removeprefix("/"), "kind": resource.kind}
            path = path_of(resource, version, namespace)
            listed: _ByNamespace = {}
            is_installed = False
            for page in self._api.pages(path, NO_DEADLINE.reads_end, resource in METADATA_ONLY):
                is_installed = True
                for item in page["items"]:
                    key = NamespacedName.of(item)
                    listed.setdefault(key.namespace, {})[key.name] = trim(item | identity)
            if is_installed:
                return listed
        return None


# The server's inventory comes from watches, so a review makes no call for it.

_POLL_SECONDS = 0.01
# In a larger cluster some Node is always coming or going, and a review should not pay for grouping them all again.
# Nodes never arrive in one apply with a job, so their indexes can be a few seconds behind.
_MANY_NODES = 200


class WatchedInventory:
    """`shared` has the mirrors that run anyway, which keep whole objects."""

    def __init__(self, api: Api, shared: Mapping[Resource, Mirror]) -> None:
        self._api = api
        self._shared = shared
        # Reviews read this while `follow` runs, so it is replaced and never changed.
        self.mirrors = dict(shared)

    def follow(self, wanted: Fields) -> None:
        """Watches these kinds from now on, and no others. A kind that is watched already keeps its fields."""
        mirrors = dict(self._shared)
        for resource, fields in wanted.items():
            if resource in self.mirrors:
                mirrors[resource] = self.mirrors[resource]
            else:
                mirrors[resource] = Mirror(self._api, resource, keeping(fields), is_optional=True)
                mirrors[resource].start()
        for resource in self.mirrors.keys() - mirrors.keys():
            self.mirrors[resource].stop()
        self.mirrors = mirrors

    def tend(self) -> None:
        """Does what reviews leave undone. It is to be called about once a second."""
        if (mirror := self.mirrors.get(NODES)) and _may_lag(mirror):
            mirror.store.refresh_indexes()

    def objects(self, resource: Resource, namespace: str = "") -> Mapping[str, Json] | None:
        mirror = self.mirrors.get(resource)
        return mirror.store.objects(namespace) if mirror and mirror.is_visible else None

    def index(self, resource: Resource, build: Callable[[Iterable[Json]], T]) -> T | None:
        mirror = self.mirrors.get(resource)
        return mirror.store.index(build, _may_lag(mirror)) if mirror and mirror.is_visible else None

    def why_blind(self, resource: Resource, namespace: str) -> str | None:
        mirror = self.mirrors.get(resource)
        if mirror is None or mirror.is_unavailable:
            return None
        if mirror.is_visible:
            return f"namespace '{namespace}' holds more than traingate keeps in memory"
        return "traingate has no current copy of the cluster"

    @property
    def revision(self) -> int:
        return sum([mirror.store.revision for mirror in self.mirrors.values()])

    def wait_for_change(self, revision: int, deadline: float) -> bool:
        # Sleeping first bounds how often a review looks again in a cluster where something is always changing.
        while time.monotonic() < deadline:
            with self._api.waiting():
                time.sleep(_POLL_SECONDS)
            if self.revision != revision:
                return True
        return False


def _may_lag(mirror: Mirror) -> bool:
    return mirror.resource == NODES and len(mirror.store.objects("") or ()) > _MANY_NODES
