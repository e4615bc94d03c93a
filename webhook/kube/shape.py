"""The types that traingate's own code relies on.

The API server checks an object against its schema only after mutation, and a review may come from anywhere. This is
much smaller than a schema, so that no change to a CRD elsewhere can cause a wrong denial. It runs on every review.

Two other checks say what the API server would, and so are not for traingate to rely on: `crds/structure.py` holds an
object to its whole schema, and `preflight/structure/` holds a Job or a Pod to the rules in Kubernetes' Go code.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

from webhook.kube.errors import CannotJudge
from webhook.kube.references import VOLUMES_WITH_SECRET_REF
from webhook.paths import Json, Path


class Malformed(CannotJudge):
    """A field has the wrong type."""


# A dict lists the fields that matter, a list holds the shape of its items, and a type stands for itself.
Shape: TypeAlias = "dict[str, Shape] | list[Shape] | type"
ANY_FIELD = "*"

_STRINGS: Shape = {ANY_FIELD: str}
_METADATA: Json = {"labels": _STRINGS, "annotations": _STRINGS, "name": str, "generateName": str, "namespace": str}
_REFERENCE: Shape = {"name": str}
_ENV: Shape = [{"name": str, "valueFrom": {"secretKeyRef": _REFERENCE}}]
_RESOURCES: Shape = {"limits": {}, "requests": {}, "claims": [_REFERENCE]}
CONTAINER: Shape = {
    "name": str,
    "image": str,
    "env": _ENV,
    "envFrom": [{"secretRef": _REFERENCE}],
    "resources": _RESOURCES,
    "ports": [{}],
    "volumeMounts": [{"name": str, "mountPath": str}],
}
_REQUIREMENTS: Shape = [{"key": str, "operator": str, "values": [str]}]
_TERMS: Shape = {"nodeSelectorTerms": [{"matchExpressions": _REQUIREMENTS, "matchFields": _REQUIREMENTS}]}
_VOLUME: Shape = {
    "name": str,
    "projected": {"sources": [{"secret": _REFERENCE}]},
    "csi": {"nodePublishSecretRef": _REFERENCE, "volumeAttributes": _STRINGS},
    "secret": {"secretName": str},
    "azureFile": {"secretName": str},
    **{source: {"secretRef": _REFERENCE} for source in VOLUMES_WITH_SECRET_REF},
}
POD_SPEC: Shape = {
    "containers": [CONTAINER],
    "initContainers": [CONTAINER],
    "ephemeralContainers": [CONTAINER],
    "volumes": [_VOLUME],
    "imagePullSecrets": [_REFERENCE],
    "schedulingGates": [_REFERENCE],
    "resourceClaims": [{"resourceClaimName": str, "resourceClaimTemplateName": str}],
    "nodeSelector": _STRINGS,
    "tolerations": [{"key": str, "operator": str, "value": str, "effect": str}],
    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": _TERMS}},
}
POD_TEMPLATE: Shape = {"metadata": _METADATA, "spec": POD_SPEC}
OBJECT_METADATA: Shape = _METADATA | {"finalizers": [str], "ownerReferences": [_REFERENCE], "uid": str}
# The names by which the description of a kind gives the type of a field.
NAMED: dict[str, Shape] = {
    "string": str,
    "integer": int,
    "boolean": bool,
    "map": {},
    "metadata": _METADATA,
    "env": _ENV,
    "resources": _RESOURCES,
}
# The maps of a job whose keys are its author's choice.
_OPEN_MAPS = frozenset(
    {"labels", "annotations", "userAnnotations", "matchLabels", "nodeSelector", "limits", "requests", "overhead"}
    | {"options", "volumeAttributes"}
)
# What a message calls each type of JSON.
TYPE_NOUNS = {
    dict: "a map",
    list: "a list",
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


def check_pod(spec: Json) -> None:
    check(spec, POD_SPEC)


def check_metadata(manifest: Json) -> None:
    """For objects of any kind."""
    check(manifest, {"metadata": OBJECT_METADATA})


def without_keys(path: Path) -> Path:
    """The path as far as it has only names of fields and indexes, which tell nothing of what an object holds."""
    return next((path[:length] for length, step in enumerate(path, 1) if step in _OPEN_MAPS), path)


def check(value: Any, shape: Shape) -> None:
    """Raises Malformed. A null field counts as absent."""
    if not _all_fit((value,), shape):
        _find_misfit(value, shape)


def fits(value: Any, shape: Shape) -> bool:
    return _all_fit((value,), shape)


def _all_fit(values: Iterable[Any], shape: Any) -> bool:
    """Whether all is well. This runs on every review, so it builds no paths and makes no call for a list item."""
    if type(shape) is not dict:
        return all(type(value) is shape for value in values)
    others = shape.get(ANY_FIELD)
    for value in values:
        if type(value) is not dict:
            return False
        for key in value:
            if (field := shape.get(key, others)) is None or field is type(item := value[key]) or item is None:
                continue
            if type(field) is not type(item):
                return False
            if not (_all_fit(item, field[0]) if type(field) is list else _all_fit((item,), field)):
                return False
    return True


def _find_misfit(value: Any, shape: Any, path: Path = ()) -> None:
    expected: Any = shape if type(shape) is type else type(shape)
    if type(value) is not expected:
        raise Malformed(f"must be {TYPE_NOUNS[expected]}", path)
    for index, item in enumerate(value if expected is list else ()):
        _find_misfit(item, shape[0], (*path, index))
    for key, item in value.items() if expected is dict else ():
        if (field := shape.get(key, shape.get(ANY_FIELD))) is not None and item is not None:
            _find_misfit(item, field, (*path, key))
