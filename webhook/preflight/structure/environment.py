"""Environment variables, and the references to a pod's own fields that they share with downward API volumes."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from webhook.kube.errors import FieldError
from webhook.kube.names import dns1123_subdomain
from webhook.kube.quantities import as_quantity
from webhook.paths import Json
from webhook.preflight.structure.names import ANNOTATION_KEY, DNS_SUBDOMAIN, QUALIFIED_NAME
from webhook.preflight.structure.rules import TEXT, FieldErrors, Value, choice, each, exclusive, quoted, struct
from webhook.text import suggestion

_KEYS_OF_MAPS = {"metadata.labels": QUALIFIED_NAME, "metadata.annotations": ANNOTATION_KEY}
_IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")
_ADDRESSES = ("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
_RESOURCES = tuple(
    f"{bound}.{name}" for bound in ("limits", "requests") for name in ("cpu", "memory", "ephemeral-storage")
)
_HUGE_PAGES = ("limits.hugepages-", "requests.hugepages-")
_CPU_DIVISORS = ("1m", "1")
_BYTE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")


def _field_reference(*fields: str) -> Callable[[Any], Sequence[FieldError]]:
    def names_a_field(reference: Json) -> FieldErrors:
        # The API server still takes the first name that spec.nodeName had.
        path = "spec.nodeName" if reference["fieldPath"] == "spec.host" else reference["fieldPath"]
        holder, bracket, key = path.removesuffix("']").partition("['")
        if bracket and path.endswith("']") and holder in _KEYS_OF_MAPS:
            yield from (error._replace(path=("fieldPath",)) for error in _KEYS_OF_MAPS[holder](key))
        elif path and path not in fields:
            known = (*fields, *(f"{holder}['KEY']" for holder in _KEYS_OF_MAPS))
            yield FieldError(("fieldPath",), f"{quoted(path)} cannot be read here{suggestion(path, known)}")

    return struct(
        {"apiVersion": choice("v1"), "fieldPath": TEXT}, required=("fieldPath",), if_set={"fieldPath": names_a_field}
    )


def _is_readable(resource: str) -> bool:
    return resource in _RESOURCES or resource.startswith(_HUGE_PAGES)


def _divisor_suits_resource(reference: Json) -> FieldErrors:
    resource, divisor = reference.get("resource") or "", as_quantity(reference["divisor"])
    allowed = _CPU_DIVISORS if resource.endswith(".cpu") else _BYTE_DIVISORS
    if divisor is not None and divisor.nanos and _is_readable(resource) and str(divisor) not in allowed:
        message = f"{quoted(reference['divisor'])} cannot divide {quoted(resource)}; use one of: {', '.join(allowed)}"
        yield FieldError(("divisor",), message)


def _resource_reference(*required: str) -> Callable[[Any], Sequence[FieldError]]:
    fields = {"containerName": TEXT, "resource": choice(*_RESOURCES)._replace(accepts=_is_readable)}
    return struct(fields, required=required, if_set={"divisor": _divisor_suits_resource})


REFERENCES_IN_A_VOLUME = {
    "fieldRef": _field_reference(*_IDENTITY, *_KEYS_OF_MAPS),
    "resourceFieldRef": _resource_reference("containerName", "resource"),
}

# Up to 1.31 the API server is stricter than this, unless a feature gate is on.
_VARIABLE_NAME = Value(str, re.compile(r"[ -<>-~]+").fullmatch, "printable ASCII characters other than '='")
_KEY = Value(
    str,
    re.compile(r"(?!\.\.|\.$)[-._a-zA-Z0-9]{1,253}").fullmatch,
    "at most 253 letters, digits, '-', '_' and '.' that are not '.' and do not start with '..'",
)
_KEY_REFERENCE = struct({"name": DNS_SUBDOMAIN, "key": _KEY}, required=("name", "key"))
_SOURCES = {
    "fieldRef": _field_reference(*_IDENTITY, "spec.nodeName", "spec.serviceAccountName", *_ADDRESSES),
    "resourceFieldRef": _resource_reference("resource"),
    "configMapKeyRef": _KEY_REFERENCE,
    "secretKeyRef": _KEY_REFERENCE,
}


def _has_no_value_too(variable: Json) -> Sequence[FieldError]:
    return [exclusive(("value", "valueFrom"))] if variable.get("value") else ()


ENV = each(
    struct(
        {"name": _VARIABLE_NAME, "value": TEXT, "valueFrom": struct(_SOURCES, one_of=tuple(_SOURCES))},
        required=("name",),
        if_set={"valueFrom": _has_no_value_too},
    )
)


def _is_name_or_prefix(name: str) -> bool:
    """The API server checks this name as if it were a generateName, and so overlooks a dash and what precedes it."""
    return not dns1123_subdomain(name[:-2] + "a" if len(name) > 1 and name.endswith("-") else name)


_WHOLE_OBJECT = struct({"name": DNS_SUBDOMAIN._replace(accepts=_is_name_or_prefix)}, required=("name",))
ENV_FROM = each(
    struct(
        {"prefix": _VARIABLE_NAME, "configMapRef": _WHOLE_OBJECT, "secretRef": _WHOLE_OBJECT},
        one_of=("configMapRef", "secretRef"),
    )
)
