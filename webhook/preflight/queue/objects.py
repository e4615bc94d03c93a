"""Kueue's objects, as v1beta1 or v1beta2 has them, read into named types. One that is malformed reads as None."""

from collections.abc import Mapping
from typing import NamedTuple

from webhook.kube import shape
from webhook.kube.resources import amounts_of
from webhook.paths import Json, lookup, text_at
from webhook.preflight.queue.requests import rounded

_STRINGS: shape.Shape = {shape.ANY_FIELD: str}
_GROUPS: shape.Shape = [{"coveredResources": [str], "flavors": [{"name": str, "resources": [{"name": str}]}]}]
_SELECTOR: shape.Shape = {"matchLabels": _STRINGS, "matchExpressions": [{"key": str, "operator": str, "values": [str]}]}
_CLUSTER_QUEUE: shape.Shape = {
    "cohort": str,
    "cohortName": str,
    "resourceGroups": _GROUPS,
    "namespaceSelector": _SELECTOR,
    "admissionChecks": [str],
    "admissionChecksStrategy": {"admissionChecks": [{"name": str, "onFlavors": [str]}]},
}
_COHORT: shape.Shape = {"parentName": str, "resourceGroups": _GROUPS}
_TAINTS: shape.Shape = [{"key": str, "operator": str, "value": str, "effect": str}]
_FLAVOR: shape.Shape = {"nodeLabels": _STRINGS, "nodeTaints": _TAINTS, "tolerations": _TAINTS, "topologyName": str}


class FlavorResource(NamedTuple):
    flavor: str
    resource: str


class FlavorQuota(NamedTuple):
    nominal: int = 0
    borrowing_limit: int | None = None
    lending_limit: int | None = None


Quotas = Mapping[FlavorResource, FlavorQuota]


class ResourceGroup(NamedTuple):
    """A pod set gets one flavor for all of these resources."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class ClusterQueue(NamedTuple):
    name: str
    # Empty if it is in none.
    cohort: str
    groups: tuple[ResourceGroup, ...]
    quotas: Quotas
    # None selects no namespace, and an empty selector selects all.
    namespace_selector: Json | None
    # Each AdmissionCheck's name, with the flavors that it is limited to.
    checks: Mapping[str, tuple[str, ...]]
    # It lacks `resourceGroups`, which take most of its memory and are in `groups` and `quotas`.
    manifest: Json

    @property
    def flavors(self) -> list[str]:
        return [name for group in self.groups for name in group.flavors]


class Cohort(NamedTuple):
    parent: str
    quotas: Quotas


class Flavor(NamedTuple):
    node_labels: Mapping[str, str] = {}
    taints: tuple[Json, ...] = ()
    tolerations: tuple[Json, ...] = ()
    # The name of its Topology, or "".
    topology: str = ""


def _spec_of(manifest: Json | None, wanted: shape.Shape) -> Json | None:
    if manifest is None or not shape.fits(manifest, {"spec": wanted}):
        return None
    return manifest.get("spec") or {}


def _read_quotas(spec: Json) -> Quotas:
    quotas = {}
    for group in spec.get("resourceGroups") or ():
        for flavor in group.get("flavors") or ():
            for entry in flavor.get("resources") or ():
                resource = entry.get("name") or ""
                nominal, borrowing, lending = (
                    rounded(amounts_of({resource: entry.get(field)})).get(resource)
                    for field in ("nominalQuota", "borrowingLimit", "lendingLimit")
                )
                quotas[FlavorResource(flavor.get("name") or "", resource)] = FlavorQuota(
                    nominal or 0, borrowing, lending
                )
    return quotas


def _read_group(group: Json) -> ResourceGroup:
    flavors = tuple(text_at(flavor, "name") for flavor in group.get("flavors") or ())
    return ResourceGroup(tuple(group.get("coveredResources") or ()), flavors)


def read_cluster_queue(manifest: Json) -> ClusterQueue | None:
    spec = _spec_of(manifest, _CLUSTER_QUEUE)
    if spec is None:
        return None
    checks: dict[str, tuple[str, ...]] = dict.fromkeys(spec.get("admissionChecks") or (), ())
    for rule in lookup(spec, ("admissionChecksStrategy", "admissionChecks")) or ():
        checks[text_at(rule, "name")] = tuple(rule.get("onFlavors") or ())
    return ClusterQueue(
        name=text_at(manifest, "metadata", "name"),
        cohort=spec.get("cohortName") or spec.get("cohort") or "",
        groups=tuple(map(_read_group, spec.get("resourceGroups") or ())),
        quotas=_read_quotas(spec),
        namespace_selector=spec.get("namespaceSelector"),
        checks=checks,
        manifest=manifest | {"spec": {field: value for field, value in spec.items() if field != "resourceGroups"}},
    )


def read_cohort(manifest: Json) -> Cohort | None:
    spec = _spec_of(manifest, _COHORT)
    return None if spec is None else Cohort(spec.get("parentName") or "", _read_quotas(spec))


def read_flavor(manifest: Json | None) -> Flavor | None:
    spec = _spec_of(manifest, _FLAVOR)
    if spec is None:
        return None
    labels = {key: value or "" for key, value in (spec.get("nodeLabels") or {}).items()}
    taints, tolerations = tuple(spec.get("nodeTaints") or ()), tuple(spec.get("tolerations") or ())
    return Flavor(labels, taints, tolerations, spec.get("topologyName") or "")


def read_levels(topology: Json | None) -> tuple[str, ...] | None:
    """The node labels of a Topology's levels."""
    spec = _spec_of(topology, {"levels": [{"nodeLabel": str}]})
    return None if spec is None else tuple(text_at(level, "nodeLabel") for level in spec.get("levels") or ())


def active_condition(manifest: Json | None) -> Json | None:
    conditions = lookup(manifest, ("status", "conditions"))
    if type(conditions) is not list:
        return None
    return next((condition for condition in conditions if text_at(condition, "type") == "Active"), None)
