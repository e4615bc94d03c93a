"""The schema of a whole object, by which others' mutating policies are merged into it and their result is checked."""

import functools
from collections.abc import Iterable

from webhook.cluster.interface import JOBS, JOBSETS, PODS, TRAINING_KINDS, Resource
from webhook.crds.catalog import builtin_definitions
from webhook.crds.layouts import CRON_JOBS
from webhook.crds.merging import LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE
from webhook.crds.structure import Inspection
from webhook.crds.validation import METADATA
from webhook.kube.errors import Cause, FieldError
from webhook.paths import Json, Path, lookup, with_value, with_values

BUILT_INTO_KUBERNETES = (PODS, JOBS, CRON_JOBS)

_STRING = {"type": "string"}
_ANY_MAP = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_SPEC: Path = ("properties", "spec")
_TEMPLATE: Path = ("properties", "template")
_OWNERS = {"type": "array", "items": _ANY_MAP | {MAP_TYPE: "atomic"}, LIST_TYPE: "map", LIST_MAP_KEYS: ["uid"]}
_METADATA = with_values(
    METADATA, [(("properties", "finalizers", LIST_TYPE), "set"), (("properties", "ownerReferences"), _OWNERS)]
)
# Where a Pod's own schema differs from what the names of its fields say.
_VOLUME: Path = ("properties", "volumes", "items", "properties")
_CLAIMS_METADATA: Path = (*_VOLUME, "ephemeral", "properties", "volumeClaimTemplate", "properties", "metadata")
_MAP_TYPES_IN_A_POD: dict[Path, str] = {
    ("properties", "imagePullSecrets", "items"): "atomic",
    (*_VOLUME, "configMap"): "granular",
    (*_VOLUME, "flexVolume", "properties", "options"): "granular",
}


def _object(spec: Json) -> Json:
    fields = {"apiVersion": _STRING, "kind": _STRING, "metadata": _METADATA, "spec": spec, "status": _ANY_MAP}
    return {"type": "object", "properties": fields}


@functools.cache
def known_schemas() -> dict[tuple[str, str], Json]:
    """By the `identity` of the resource."""
    training = builtin_definitions()
    job = lookup(training[JOBSETS.kind], (*_SPEC, "properties", "replicatedJobs", "items", *_TEMPLATE, *_SPEC))
    map_types = [((*path, MAP_TYPE), map_type) for path, map_type in _MAP_TYPES_IN_A_POD.items()]
    pod = _object(with_values(lookup(job, (*_TEMPLATE, *_SPEC)), [*map_types, (_CLAIMS_METADATA, _METADATA)]))
    job = _object(with_value(job, _TEMPLATE, pod))
    cron_job = _object(_ANY_MAP | {"properties": {"jobTemplate": job}})
    return {PODS.identity: pod, JOBS.identity: job, CRON_JOBS.identity: cron_job} | {
        TRAINING_KINDS[kind].identity: _object(lookup(root, _SPEC)) for kind, root in training.items()
    }


def schema_of(resource: Resource, pod_templates: Iterable[Path] = ()) -> Json:
    """Of a kind with no schema here, the metadata and the pod templates are known. Any other list counts as atomic."""
    if known := known_schemas().get(resource.identity):
        return known
    schema = _object(_ANY_MAP)
    for path in pod_templates:
        schema = _with_pod_template(schema, path)
    return schema


def _with_pod_template(schema: Json, path: Path) -> Json:
    if not path:
        return known_schemas()[PODS.identity]
    step, below = path[0], path[1:]
    if type(step) is not str:
        return {"type": "array", "items": _with_pod_template(schema.get("items") or _ANY_MAP, below)}
    fields = schema.get("properties") or {}
    return schema | {"properties": fields | {step: _with_pod_template(fields.get(step) or _ANY_MAP, below)}}


def decoding_errors(value: Json, schema: Json, allows_unknown: bool) -> list[FieldError]:
    """The fields that Kubernetes could not read: those of the wrong type, and those that the kind does not have."""
    causes = (Cause.WRONG_TYPE, Cause.OVERFLOW) + (() if allows_unknown else (Cause.UNKNOWN_FIELD,))
    # An Inspection passes over the metadata at the root, so the object is given a place below that.
    problems = Inspection(value, schema, path=("object",)).problems
    return [problem._replace(path=problem.path[1:]) for problem in problems if problem.cause in causes]
