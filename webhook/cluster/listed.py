"""The inventory of a command. Each kind is listed when it is first asked for, with the rights of whoever runs it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from webhook.cluster.api import Api, path_of
from webhook.cluster.interface import NamespacedName, ReadFailed, Resource
from webhook.cluster.inventory import Fields
from webhook.cluster.trimming import METADATA_ONLY, keeping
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
