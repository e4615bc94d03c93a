"""Builds kinds from descriptions that meet their schema, policy/schemas/workload-kind.json."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from webhook.cel import Program, Shape, compile_expression
from webhook.cluster.interface import Resource
from webhook.kinds.defaults import parse_defaults
from webhook.kinds.model import (
    ClaimTemplates,
    ContainerSource,
    Controller,
    Dependent,
    ExclusiveTopology,
    ImpliedField,
    Inner,
    JobSource,
    Kind,
    Manager,
    PodIdentity,
    PodSetSource,
    Provenance,
    Queueing,
    TimeLimit,
)
from webhook.kinds.patterns import Each, Pattern, parse_pattern
from webhook.kube import shape
from webhook.paths import Json, with_value


class Contradiction(Exception):
    """Two entries of a description take one field for different things. The argument names that field."""


def shape_of(description: Json, others: dict[str, Json]) -> shape.Shape:
    """`others` has the descriptions that this one may refer to, by kind. Raises Contradiction."""
    return functools.reduce(_joined, (_nested(pattern, leaf) for pattern, leaf in _types(description, others)))


def _types(description: Json, others: dict[str, Json]) -> Iterator[tuple[Pattern, shape.Shape]]:
    """The fields whose types are checked. An object with another type in one of them is denied."""
    yield ("metadata",), shape.OBJECT_METADATA
    yield ("spec",), {}
    for source in description.get("podSets", ()):
        yield (*parse_pattern(source["each"]), *parse_pattern(source.get("template", ""))), shape.POD_TEMPLATE
        yield from ((parse_pattern(each["field"]), shape.CONTAINER) for each in source.get("addedContainers", ()))
        if "job" in source:
            yield (*parse_pattern(source["job"]["at"]), "metadata"), shape.NAMED["metadata"]
    if at := description.get("kueue", {}).get("at"):
        yield (*parse_pattern(at), "metadata"), shape.NAMED["metadata"]
    yield from ((parse_pattern(field), shape.POD_SPEC) for field in description.get("partialPodSpecs", ()))
    yield from ((parse_pattern(field), str) for field in description.get("secretNames", ()))
    for key, expected in (("suspend", bool), ("scale", int)):
        if key in description:
            yield parse_pattern(description[key]), expected
    for implied in description.get("implied", ()):
        yield parse_pattern(implied["field"])[:-1], {}
    for dependent in description.get("controller", {}).get("makes", ()):
        if "copyOf" in dependent:
            yield parse_pattern(dependent["copyOf"]), {}
    for key in ("defaults", "webhookDefaults"):
        yield (), _containers_in(description.get(key, {}))
    if holds := description.get("holds"):
        yield parse_pattern(holds["at"]), shape_of(others[holds["kind"]], others)
    for field, name in description.get("types", {}).items():
        yield parse_pattern(field), shape.NAMED[name] if name in shape.NAMED else shape_of(others[name], others)


def _containers_in(outline: Any) -> shape.Shape:
    """The maps and lists that defaults are filled into."""
    if type(outline) is list:
        return [_containers_in(outline[0])]
    inner = {key: value for key, value in outline.items() if type(value) in (dict, list)}
    return {key.removesuffix("?"): _containers_in(value) for key, value in inner.items()}


def _nested(pattern: Pattern, leaf: shape.Shape) -> shape.Shape:
    for step in reversed(pattern):
        match step:
            case Each.ITEM:
                leaf = [leaf]
            case Each.VALUE:
                leaf = {shape.ANY_FIELD: leaf}
            case _:
                leaf = {step: leaf}
    return leaf


def _joined(first: Any, second: Any, field: str = "") -> Any:
    if type(first) is not type(second) or (type(first) is type and first is not second):
        raise Contradiction(field.removeprefix("."))
    if type(first) is list:
        return [_joined(first[0], second[0], f"{field}[*]")]
    if type(first) is not dict:
        return second
    joined = {}
    for key in first | second:
        # What is said of every value of a map also holds for one that is named.
        demands = [side[name] for side in (first, second) for name in {key, shape.ANY_FIELD} if name in side]
        joined[key] = functools.reduce(functools.partial(_joined, field=f"{field}.{key}"), demands)
    return joined


VARIABLES: dict[str, Shape] = {"item": None, "key": None, "object": None}


def build_kinds(descriptions: Iterable[Json], provenance: Provenance) -> list[Kind]:
    """They may refer to each other by kind."""
    by_name = {description["kind"]: description for description in descriptions}
    return [_build(description, by_name, provenance) for description in by_name.values()]


def resource_of(own: Json) -> Resource:
    return Resource(own["group"], tuple(own["versions"]), own["plural"], own["kind"], own["scope"] != "Cluster")


def _build(own: Json, others: dict[str, Json], provenance: Provenance) -> Kind:
    relation = own.get("holds") or own.get("becomes")
    inner = None
    # A key is read from `whole` if `_with_inner` takes it over from an inner kind, and otherwise from `own`.
    whole = own
    if relation:
        inner = Inner(
            _build(others[relation["kind"]], others, provenance),
            _path(relation["at"]),
            frozenset(relation["specFields"]),
        )
        whole = _with_inner(own, others[relation["kind"]], relation["at"])
    resource = resource_of(own)
    return Kind(
        resource=resource,
        provenance=provenance,
        pod_sets=tuple(map(_pod_set_source, whole["podSets"])),
        pod_set_noun=whole.get("podSetNoun", "pod set"),
        pods=_pod_identity(whole.get("pods", {}), resource),
        suspend=_optional_path(whole, "suspend"),
        scheduling_fields=tuple(map(_path, whole.get("mutableWhileSuspended", ()))),
        ttls=tuple(map(_time_limit, whole.get("ttls", ()))),
        deadlines=tuple(map(_time_limit, whole.get("deadlines", ()))),
        partial_pod_specs=tuple(map(parse_pattern, own.get("partialPodSpecs", ()))),
        secret_names=tuple(map(parse_pattern, own.get("secretNames", ()))),
        defaults=parse_defaults(own.get("defaults", {}), own.get("webhookDefaults", {}), *whole.get("inherited", ())),
        webhook_defaults=parse_defaults(own.get("webhookDefaults", {})),
        ignored_fields=tuple(map(parse_pattern, own.get("ignoredFields", ()))),
        shape=shape_of(own, others),
        is_template=own.get("isTemplate", False),
        inner=inner,
        claim_templates=tuple(map(_claim_templates, whole.get("claimTemplates", ()))),
        manager=Manager(_path(own["managedBy"]["field"]), tuple(own["managedBy"]["own"]))
        if "managedBy" in own
        else None,
        implied_fields=tuple(map(_implied_field, own.get("implied", ()))),
        controller=_controller(own["controller"]) if "controller" in own else None,
        queueing=_queueing(own["kueue"]) if "kueue" in own else None,
        scale=_optional_path(own, "scale"),
        counts=tuple(dict.fromkeys(map(parse_pattern, filter(None, [own.get("scale"), *own.get("counts", ())])))),
        has_editable_templates=own.get("hasEditableTemplates", False),
    )


def _with_inner(outer: Json, inner: Json, at: str) -> Json:
    """The outer description with all that it takes over from the kind that it holds or becomes."""
    whole: Json = {key: inner[key] for key in ("pods", "podSetNoun", "mutableWhileSuspended") if key in inner}
    if "suspend" in inner:
        whole["suspend"] = f"{at}.{inner['suspend']}"
    whole |= outer
    whole["podSets"] = [_moved_pod_set(source, at) for source in inner["podSets"]]
    whole["claimTemplates"] = [each | {"each": f"{at}.{each['each']}"} for each in inner.get("claimTemplates", ())]
    for key in ("ttls", "deadlines"):
        moved = [limit | {"field": f"{at}.{limit['field']}"} for limit in inner.get(key, ())]
        whole[key] = outer.get(key, []) + moved
    whole["inherited"] = [with_value({}, _path(at), inner.get(key, {})) for key in ("defaults", "webhookDefaults")]
    return whole


def _moved_pod_set(source: Json, at: str) -> Json:
    moved = source | {"each": f"{at}.{source['each']}"}
    return moved | {"job": source["job"] | {"at": f"{at}.{source['job']['at']}"}} if "job" in source else moved


def _path(text: str) -> tuple[str, ...]:
    return tuple(text.split(".")) if text else ()


def _optional_path(holder: Json, key: str) -> tuple[str, ...] | None:
    return _path(holder[key]) if key in holder else None


def _expression(source: str) -> Program:
    return compile_expression(source, VARIABLES, ("item", "object"))


def _optional_expression(holder: Json, key: str) -> Program | None:
    return _expression(holder[key]) if key in holder else None


def _time_limit(limit: Json) -> TimeLimit:
    return TimeLimit(parse_pattern(limit["field"]), limit["of"], _optional_expression(limit, "seconds"))


def _claim_templates(templates: Json) -> ClaimTemplates:
    return ClaimTemplates(parse_pattern(templates["each"]), templates["claimName"], templates.get("isPerPod", False))


def _implied_field(implied: Json) -> ImpliedField:
    return ImpliedField(_path(implied["field"]), _expression(implied["value"]))


def _pod_identity(pods: Json, resource: Resource) -> PodIdentity:
    owner = pods.get("owner", {"apiVersion": resource.api_version, "kind": resource.kind, "name": "{name}"})
    return PodIdentity(
        creator=pods.get("creator", f"{resource.kind.lower()}-controller"),
        owner_api_version=owner["apiVersion"],
        owner_kind=owner["kind"],
        owner_name=owner["name"],
        generate_name=pods.get("generateName", "{name}-"),
        added_volumes=tuple(pods.get("addedVolumes", ())),
    )


def _controller(controller: Json) -> Controller:
    return Controller(controller["name"], tuple(controller["accounts"]), tuple(map(_dependent, controller["makes"])))


def _dependent(dependent: Json) -> Dependent:
    group, _, version = dependent["apiVersion"].rpartition("/")
    resource = Resource(group, (version,), dependent["plural"], dependent["kind"], namespaced=True)
    return Dependent(resource, _optional_path(dependent, "copyOf"))


def _queueing(kueue: Json) -> Queueing:
    return Queueing(
        takes=_expression(kueue["takes"]),
        can_take=_optional_expression(kueue, "canTake"),
        at=_path(kueue.get("at", "")),
        also_writes=tuple(map(parse_pattern, kueue.get("alsoWrites", ()))),
        stop_annotation=kueue.get("stopAnnotation"),
    )


def _pod_set_source(source: Json) -> PodSetSource:
    return PodSetSource(
        each=parse_pattern(source["each"]),
        template=_path(source.get("template", "")),
        name=_expression(source["name"]),
        pod_count=_expression(source["count"]),
        gang={key: _expression(text) for key, text in source.get("gang", {}).items()},
        waits_for=_optional_expression(source, "waitsFor"),
        job=_job_source(source["job"]) if "job" in source else None,
        least_count=_optional_expression(source, "leastCount"),
        is_queued=_optional_expression(source, "isQueued"),
        added_containers=tuple(map(_container_source, source.get("addedContainers", ()))),
        added_volumes=_optional_expression(source, "addedVolumes"),
    )


def _container_source(container: Json) -> ContainerSource:
    return ContainerSource(container["name"], _path(container["field"]), _optional_expression(container, "when"))


def _job_source(job: Json) -> JobSource:
    return JobSource(
        depth=len(parse_pattern(job["at"])),
        job_count=_optional_path(job, "count"),
        known_labels=job.get("knownLabels", {}),
        other_labels=tuple(job.get("otherLabels", ())),
        sets_subdomain=_optional_path(job, "setsSubdomain"),
        exclusive_topology=ExclusiveTopology(**job["exclusiveTopology"]) if "exclusiveTopology" in job else None,
    )
