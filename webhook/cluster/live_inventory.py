"""The inventory of a real cluster. A command lists each kind when it is first asked for, and the server watches it."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from webhook.cluster.api import Api, path_of
from webhook.cluster.informer import Informer
from webhook.cluster.interface import NamespacedName, ReadFailed, Resource
from webhook.cluster.inventory import METADATA_ONLY, NODES, Fields, Transform, keeping
from webhook.deadline import NO_DEADLINE
from webhook.paths import Json

T = TypeVar("T")
_ByNamespace = dict[str, dict[str, Json]]

_EVERY_NAMESPACE = ""


def list_objects(api: Api, resource: Resource, namespace: str, transform: Transform) -> list[Json] | None:
    """None if the kind is not installed. Raises ReadFailed."""
    for version in resource.versions:
        identity = {"apiVersion": f"{resource.group}/{version}".removeprefix("/"), "kind": resource.kind}
        pages = api.pages(path_of(resource, version, namespace), NO_DEADLINE.reads_end, resource in METADATA_ONLY)
        if kept := [[transform(item | identity) for item in page["items"]] for page in pages]:
            return [item for page in kept for item in page]
    return None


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

    def known(self, resource: Resource, namespace: str = "") -> Mapping[str, Json]:
        return self.objects(resource, namespace) or {}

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
        objects = list_objects(self._api, resource, namespace, keeping(self._fields[resource]))
        if objects is None:
            return None
        listed: _ByNamespace = {}
        for item in objects:
            key = NamespacedName.of(item)
            listed.setdefault(key.namespace, {})[key.name] = item
        return listed


# The server's inventory comes from watches, so a review makes no call for it.

_POLL_SECONDS = 0.01
# In a larger cluster some Node is always coming or going, and a review should not pay for grouping them all again.
# Nodes never arrive in one apply with a job, so their indexes can be a few seconds behind.
_MANY_NODES = 200


class WatchedInventory:
    """`shared` has the informers that run anyway, which keep whole objects."""

    def __init__(self, api: Api, shared: Mapping[Resource, Informer]) -> None:
        self._api = api
        self._shared = shared
        # Reviews read this while `follow` runs, so it is replaced and never changed.
        self.informers = dict(shared)

    def follow(self, wanted: Fields) -> None:
        """Watches these kinds from now on, and no others. A kind that is watched already keeps its fields."""
        informers = dict(self._shared)
        for resource, fields in wanted.items():
            if resource in self.informers:
                informers[resource] = self.informers[resource]
            else:
                informers[resource] = Informer(self._api, resource, keeping(fields), is_optional=True)
                informers[resource].start()
        for resource in self.informers.keys() - informers.keys():
            self.informers[resource].stop()
        self.informers = informers

    def reconcile(self) -> None:
        """Does what reviews leave undone. It is to be called about once a second."""
        if (informer := self.informers.get(NODES)) and _may_lag(informer):
            informer.store.refresh_indexes()

    def objects(self, resource: Resource, namespace: str = "") -> Mapping[str, Json] | None:
        informer = self.informers.get(resource)
        return informer.store.objects(namespace) if informer and informer.is_visible else None

    def known(self, resource: Resource, namespace: str = "") -> Mapping[str, Json]:
        return self.objects(resource, namespace) or {}

    def index(self, resource: Resource, build: Callable[[Iterable[Json]], T]) -> T | None:
        informer = self.informers.get(resource)
        return informer.store.index(build, _may_lag(informer)) if informer and informer.is_visible else None

    def why_blind(self, resource: Resource, namespace: str) -> str | None:
        informer = self.informers.get(resource)
        if informer is None or informer.is_unavailable:
            return None
        if informer.is_visible:
            return f"namespace '{namespace}' holds more than traingate keeps in memory"
        return "traingate has no current copy of the cluster"

    @property
    def revision(self) -> int:
        return sum([informer.store.revision for informer in self.informers.values()])

    def wait_for_change(self, revision: int, deadline: float) -> bool:
        # Sleeping first bounds how often a review looks again in a cluster where something is always changing.
        while time.monotonic() < deadline:
            with self._api.waiting():
                time.sleep(_POLL_SECONDS)
            if self.revision != revision:
                return True
        return False


def _may_lag(informer: Informer) -> bool:
    return informer.resource == NODES and len(informer.store.objects("") or ()) > _MANY_NODES
