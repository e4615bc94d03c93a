"""What becomes of JSON when Trainer reads it into Kubernetes' Go types and writes it out again."""

import re
from typing import Any

from webhook.kube.equality import DROPPED_WHEN_ZERO, QUANTITY_FIELDS, RESOURCE_LISTS, STRING_MAPS
from webhook.kube.quantities import as_quantity
from webhook.paths import Json

# No Kubernetes type nests this deep. What does is passed on as it is, so that it cannot exhaust the stack.
MAX_DEPTH = 40

_OMITTED_WHEN_ZERO = DROPPED_WHEN_ZERO | {"replicas", "partition", "sslEnabled", "chapAuthDiscovery", "chapAuthSession"}
# Most empty strings and lists are omitted. These fields are pointers or required, so they stay.
_KEPT_WHEN_EMPTY = frozenset(
    {"name", "apiGroup", "storageClassName", "volumeAttributesClassName", "runtimeClassName", "hostnameOverride"}
    | {"localhostProfile", "type", "mountPath", "claimName", "topologyKey", "nodeSelectorTerms", "sources"}
)
# The same, for fields whose name has another type elsewhere. Each comes with the field that holds it.
_KEPT_WITHIN = frozenset({("csi", "readOnly"), ("azureDisk", "readOnly"), ("csi", "fsType"), ("httpHeaders", "value")})
# Fields that are structs and not pointers appear even when unset. They are listed by the field that holds them.
# A template's empty metadata is left out, because a server-side apply that empties it is refused as setting it to null.
_ALWAYS_WRITTEN: dict[str, Json] = {
    "containers": {"resources": {}},
    "initContainers": {"resources": {}},
    "resourceFieldRef": {"divisor": "0"},
    "volumeClaimTemplate": {"metadata": {}},
    "templates": {"metadata": {}, "status": {}},
}
# Go takes a quantity such as 1.250 to be canonical already, and keeps its text.
_KEEPS_ITS_TEXT = re.compile(r"[1-9][0-9]{0,8}\.[0-9]{3}(?<!000)[numkMGTPE]?")


def canonical_quantity(value: Any) -> Any:
    """0.5 becomes "500m". What is not a quantity stays, for the schema to report."""
    amount = as_quantity(value)
    if amount is None or (type(value) is str and _KEEPS_ITS_TEXT.fullmatch(value)):
        return value
    return str(amount)


def is_omitted(holder: str, field: str, value: Any) -> bool:
    """Whether Go leaves out `field` of the struct that stands in the field `holder`."""
    if value is None:
        return True
    if value or (holder, field) in _KEPT_WITHIN or holder in STRING_MAPS or holder in RESOURCE_LISTS:
        return False
    if type(value) is dict:
        return field in STRING_MAPS or field in RESOURCE_LISTS
    if type(value) in (str, list):
        return field not in _KEPT_WHEN_EMPTY
    return field in _OMITTED_WHEN_ZERO


def round_trip(struct: Json, holder: str, depth: int = 0) -> Json:
    """`struct`, which stands in the field `holder`, without zero values and with canonical quantities."""
    if holder in RESOURCE_LISTS:
        return {name: canonical_quantity(amount) for name, amount in struct.items() if amount is not None}
    if holder in STRING_MAPS or depth > MAX_DEPTH:
        return struct
    written = {}
    for field, value in struct.items():
        if not value and is_omitted(holder, field, value):
            continue
        if type(value) is dict:
            value = round_trip(value, field, depth + 1)
        elif type(value) is list:
            value = _round_trip_items(value, field, depth + 1)
        elif field in QUANTITY_FIELDS:
            value = canonical_quantity(value)
        written[field] = value
    if holder in _ALWAYS_WRITTEN:
        for field, zero in _ALWAYS_WRITTEN[holder].items():
            written.setdefault(field, zero)
    return written


def _round_trip_items(items: list[Any], field: str, depth: int) -> list[Any]:
    return [round_trip(item, field, depth) if type(item) is dict else item for item in items]


def copied_variable(variable: Json) -> Json:
    """A variable of `trainer.env` or of an initializer. Trainer copies it field by field, and misses some."""
    name, source = variable.get("name") or "", variable.get("valueFrom")
    if source is None:
        return {"name": name, "value": variable.get("value") or ""}
    source = round_trip(source, "valueFrom")
    copied: Json = {kind: source[kind] for kind in ("configMapKeyRef", "secretKeyRef") if kind in source}
    if type(source.get("fieldRef")) is dict:
        copied["fieldRef"] = {"fieldPath": source["fieldRef"].get("fieldPath", "")}
    if type(source.get("resourceFieldRef")) is dict:
        copied["resourceFieldRef"] = {"containerName": ""} | source["resourceFieldRef"]
    return {"name": name, "valueFrom": copied}
