"""A cluster made of manifests."""

import copy
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from webhook.cluster import snapshots
from webhook.cluster.interface import (
    CLUSTER_RUNTIMES,
    RUNTIMES,
    Cluster,
    Inventory,
    NamespacedName,
    Resource,
    Right,
    Selection,
    Unknown,
    identity_of,
    spec_fields_of,
)
from webhook.cluster.inventory import (
    INVENTORY_KINDS,
    LIMIT_RANGES,
    RESOURCE_QUOTAS,
    as_policies_see_it,
)
from webhook.paths import Json, lookup

T = TypeVar("T")

# Whoever gives objects of the first kind gives those of the second with them, so that none means that there are none.
_COMPANIONS = {RESOURCE_QUOTAS: LIMIT_RANGES}
_CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
# This stands for the plural of a kind that only files have.
_NOT_SERVED = ""


def _none_given(kind: str) -> Unknown:
    return Unknown(f"no {kind}s are available (give them with --context, or use a cluster)")


def _by_name(objects: Iterable[Json]) -> dict[NamespacedName, Json]:
    return {NamespacedName.of(item): item for item in objects}


def _by_namespace(objects: Iterable[Json]) -> dict[str, dict[str, Json]]:
    grouped: dict[str, dict[str, Json]] = {}
    for name, item in _by_name(objects).items():
        grouped.setdefault(name.namespace, {})[name.name] = item
    return grouped


class FileCluster:
    """Holds objects as they would be stored, each with its namespace.

    An object that is not here may well exist, so asking for it raises Unknown, unless there is a `fallback` to ask.
    `schemas` has the OpenAPI schema that each kind's objects are checked against, by the kind's name.
    """

    def __init__(
        self, objects: Iterable[Json] = (), fallback: Cluster | None = None, schemas: Mapping[str, Json] | None = None
    ) -> None:
        self._schemas = schemas or {}
        # The outer key is a group and a kind.
        self._objects: dict[tuple[str, str], dict[NamespacedName, Json]] = {}
        # The objects of which the checked files have several versions, so that there is no telling which a job meets.
        self._disputed: set[tuple[tuple[str, str], NamespacedName]] = set()
        self._fallback = fallback
        given = list(objects)
        for item in given:
            self.add(item)
        # Whoever gives objects of a kind as context means that those are all there are, unless a snapshot says where
        # it looked. What is added later exists, but says nothing of the rest.
        whole = set(self._objects)
        if fallback is None:
            whole |= {companion.identity for kind, companion in _COMPANIONS.items() if self._of(kind)}
        self._snapshot = snapshots.listed_in(item for item in given if identity_of(item) == snapshots.IDENTITY)
        self._listed = {kind: {snapshots.EVERY_NAMESPACE} for kind in whole} | self._snapshot
        self._indexes: dict[tuple[object, ...], Any] = {}

    def _has_all(self, resource: Resource, namespace: str) -> bool:
        return not self._listed.get(resource.identity, set()).isdisjoint((namespace, snapshots.EVERY_NAMESPACE))

    def _has_all_runtimes(self, resource: Resource, namespace: str) -> bool:
        """Other than in a snapshot, the two kinds of runtime are given together."""
        if self._snapshot:
            return self._has_all(resource, namespace)
        return self._has_all(RUNTIMES, namespace) or self._has_all(CLUSTER_RUNTIMES, namespace)

    @property
    def inventory(self) -> Inventory:
        return self

    @property
    def revision(self) -> int:
        return 0

    def why_blind(self, resource: Resource, namespace: str) -> str | None:
        return self._fallback.inventory.why_blind(resource, namespace) if self._fallback else None

    def wait_for_change(self, revision: int, deadline: float) -> bool:
        return False

    def objects(self, resource: Resource, namespace: str = "") -> Mapping[str, Json] | None:
        live = self._fallback.inventory.objects(resource, namespace) if self._fallback else None
        if live is None and not self._has_all(resource, namespace):
            return None
        own = self._own_index(resource, _by_namespace).get(namespace, {})
        if live is None:
            return own
        # ChainMap asks for maps that it could write to, but nothing writes to this one.
        return ChainMap(own, live) if own else live  # type: ignore[arg-type]

    def known(self, resource: Resource, namespace: str = "") -> Mapping[str, Json]:
        if (found := self.objects(resource, namespace)) is not None:
            return found
        own = self._own_index(resource, _by_namespace).get(namespace, {})
        if not self._disputed:
            return own
        return {name: own[name] for name in own if (resource.identity, (namespace, name)) not in self._disputed}

    def index(self, resource: Resource, build: Callable[[Iterable[Json]], T]) -> T | None:
        live = self._fallback.inventory.index(resource, _by_name) if self._fallback else None
        if live is None and not self._has_all(resource, snapshots.EVERY_NAMESPACE):
            return None
        return self._own_index(resource, build, live)

    def _own_index(
        self, resource: Resource, build: Callable[[Iterable[Json]], T], live: dict[NamespacedName, Json] | None = None
    ) -> T:
        key = resource, build
        if key not in self._indexes:
            self._indexes[key] = build(((live or {}) | self._of(resource)).values())
        built: T = self._indexes[key]
        return built

    def add(self, item: Json, is_certain: bool = False) -> None:
        """It replaces an object of the same name. Unless it `is_certain`, a job may as well meet that one."""
        kind, name = identity_of(item), NamespacedName.of(item)
        objects = self._objects.setdefault(kind, {})
        if is_certain:
            self._disputed.discard((kind, name))
        elif objects.get(name, item) != item:
            self._disputed.add((kind, name))
        objects[name] = item
        self._indexes = {}

    def copy(self) -> "FileCluster":
        """A cluster that can be added to without changing this one."""
        other = copy.copy(self)
        other._objects = {kind: dict(objects) for kind, objects in self._objects.items()}
        other._disputed = set(self._disputed)
        return other

    def _of(self, resource: Resource) -> dict[NamespacedName, Json]:
        return self._objects.get((resource.group, resource.kind), {})

    def get(self, resource: Resource, namespace: str, name: str, deadline: float) -> Json | None:
        found = self._of(resource).get(NamespacedName(namespace if resource.namespaced else "", name))
        if found is not None and not snapshots.is_trimmed(found):
            return found
        if self._fallback is not None:
            return self._fallback.get(resource, namespace, name, deadline)
        if resource in (RUNTIMES, CLUSTER_RUNTIMES) and self._has_all_runtimes(resource, namespace):
            return None
        raise Unknown(f"{resource.kind} '{name}' is not available (give it with --context, or use a cluster)")

    def find(self, resource: Resource, namespace: str, deadline: float, labels: Json | None = None) -> list[Json]:
        found = {key: item for key, item in self._of(resource).items() if namespace in ("", key.namespace)}
        if self._fallback is not None:
            for item in self._fallback.find(resource, namespace, deadline, labels):
                found.setdefault(NamespacedName.of(item), item)
        elif not self._of(resource) and not self._has_all(resource, namespace):
            raise _none_given(resource.kind)
        return list(found.values())

    def api_version_of(self, kind: str) -> str:
        """That of some object of the kind, whatever its group. Raises Unknown."""
        for (_, own_kind), objects in self._objects.items():
            if own_kind == kind:
                return str(next(iter(objects.values()))["apiVersion"])
        raise _none_given(kind)

    def resource_of(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        if self._fallback is not None and (served := self._fallback.resource_of(api_version, kind, deadline)):
            return served
        group, _, version = api_version.rpartition("/")
        for crd in self._objects.get(_CRD, {}).values():
            if (lookup(crd, ("spec", "group")), lookup(crd, ("spec", "names", "kind"))) == (group, kind):
                return Resource(group, (version,), _NOT_SERVED, kind, lookup(crd, ("spec", "scope")) != "Cluster")
        if objects := self._objects.get((group, kind)):
            return Resource(group, (version,), _NOT_SERVED, kind, any(key.namespace for key in objects))
        if (group, kind) in self._snapshot and (known := INVENTORY_KINDS.get((group, kind))):
            return known
        if self._fallback is None:
            raise _none_given(kind)
        return None

    def look_up(
        self, resource: Resource, selection: Selection, deadline: float, max_bytes: int | None = None
    ) -> list[Json]:
        namespace, name, _ = selection
        # Without its CRD, an object of a cluster-scoped custom kind was taken to be in the default namespace.
        if name and resource.namespaced and not namespace and "." not in resource.group:
            return []
        found = {
            key if resource.namespaced else key._replace(namespace=""): as_policies_see_it(item)
            for key, item in self._of(resource).items()
            if namespace in ("", key.namespace) and name in ("", key.name)
        }
        if trimmed := [key for key, item in found.items() if snapshots.is_trimmed(item)]:
            if self._fallback is None:
                raise Unknown(
                    f"a snapshot has only some fields of {resource.kind}s (give whole objects with a later --context)"
                )
            found = {key: found[key] for key in found.keys() - trimmed}
        if self._fallback is not None and resource.plural != _NOT_SERVED and not (name and found):
            for item in self._fallback.look_up(resource, selection, deadline, max_bytes):
                found.setdefault(NamespacedName.of(item), item)
        elif self._fallback is None and not self._has_all(resource, namespace) and not (name and found):
            raise _none_given(resource.kind)
        return [found[key] for key in sorted(found)]

    def authorize(self, spec: Json, deadline: float) -> Json:
        if self._fallback is None:
            raise Unknown("permissions can only be checked against a cluster")
        return self._fallback.authorize(spec, deadline)

    def has_controllers_rights(self, account: str, right: Right, deadline: float) -> bool:
        """Whoever checks files as a controller's account means that controller."""
        return True

    def spec_fields(self, resource: Resource, deadline: float) -> frozenset[str]:
        return spec_fields_of(self._schemas.get(resource.kind))
