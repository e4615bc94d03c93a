"""The syntax of names, file paths, labels, annotations and label selectors."""

import re
from collections.abc import Mapping

from webhook.kube.errors import FieldError
from webhook.kube.names import dns1123_subdomain, label_value, qualified_name
from webhook.paths import Json
from webhook.preflight.structure.rules import TEXT, FieldErrors, Value, choice, each, mapping, struct

_ENDS = "with a letter or digit at each end"


def matching(pattern: str, wanted: str) -> Value:
    """For a field that few pods have: the pattern is compiled when it is first needed."""
    return Value(str, lambda text: re.fullmatch(pattern, text), wanted)


DNS_LABEL = Value(
    str,
    re.compile(r"[a-z0-9][-a-z0-9]{0,62}(?<!-)").fullmatch,
    f"at most 63 lower-case letters, digits and '-', {_ENDS}",
)
DNS_SUBDOMAIN = Value(
    str,
    lambda text: not dns1123_subdomain(text),
    f"at most 253 lower-case letters, digits, '-' and '.', {_ENDS}",
)
LABEL_VALUE = Value(str, lambda text: not label_value(text), f"at most 63 letters, digits, '-', '_' and '.', {_ENDS}")
QUALIFIED_NAME = Value(
    str,
    lambda text: not qualified_name(text),
    f"an optional lower-case prefix such as example.com/, then {LABEL_VALUE.wanted}",
)
ANNOTATION_KEY = QUALIFIED_NAME._replace(accepts=lambda text: not qualified_name(text.lower()))


def _never_climbs(path: str) -> bool:
    return ".." not in path.split("/")


def descends(path: str) -> bool:
    return not path.startswith("/") and _never_climbs(path)


PATH_WITHOUT_CLIMBING = Value(str, _never_climbs, "a path without '..'")
RELATIVE_PATH = Value(str, descends, "a relative path without '..'")
# The kubelet keeps its own files in a volume under names that start with two dots.
FILE_IN_VOLUME = RELATIVE_PATH._replace(accepts=lambda path: descends(path) and not path.startswith(".."))


# A value is None if a controller sets the label to something that cannot be known beforehand.
Labels = Mapping[str, str | None]

_MAX_ANNOTATION_BYTES = 256 * 1024

LABELS = mapping(QUALIFIED_NAME, LABEL_VALUE)
METADATA_FIELDS = {"labels": LABELS, "annotations": mapping(ANNOTATION_KEY, TEXT)}


def annotations_fit(metadata: Json) -> FieldErrors:
    text = "".join(key + (value or "") for key, value in metadata["annotations"].items())
    if len(text.encode(errors="replace")) > _MAX_ANNOTATION_BYTES:
        yield FieldError(("annotations",), "annotations may hold 256 KiB in all; move data elsewhere")


def values_suit_operator(requirement: Json) -> FieldErrors:
    operator, values = requirement["operator"], requirement.get("values") or ()
    if operator in ("In", "NotIn") and not values:
        yield FieldError(("values",), f"operator {operator} needs values; add one, or use Exists or DoesNotExist")
    elif operator in ("Exists", "DoesNotExist") and values:
        yield FieldError(("values",), f"operator {operator} takes no values; remove them, or use In or NotIn")


_REQUIREMENT = struct(
    {"key": QUALIFIED_NAME, "operator": choice("In", "NotIn", "Exists", "DoesNotExist"), "values": each(LABEL_VALUE)},
    required=("key", "operator"),
    if_set={"operator": values_suit_operator},
)
SELECTOR = struct({"matchLabels": LABELS, "matchExpressions": each(_REQUIREMENT)})


def requirements_of(selector: Json) -> list[Json]:
    pairs = (selector.get("matchLabels") or {}).items()
    equalities = [{"key": key, "operator": "In", "values": [value]} for key, value in pairs if value is not None]
    return equalities + (selector.get("matchExpressions") or [])


def may_match(requirement: Json, labels: Labels) -> bool:
    key, operator = requirement["key"], requirement["operator"]
    if key not in labels:
        return operator in ("NotIn", "DoesNotExist")
    if operator in ("Exists", "DoesNotExist"):
        return bool(operator == "Exists")
    return labels[key] is None or (labels[key] in requirement["values"]) == (operator == "In")
