"""Checks an object against a structural schema: its types, fields, list keys, bounds, enums and patterns.

jsonschema is slow to import and to run, so each keyword has a quick test for the usual case. Only a value that the
quick test does not accept goes to jsonschema, which has the last word.

This visits every value of every object, which would take jsonschema milliseconds for each object.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from webhook.cel import Meter
from webhook.cel.libraries import formats
from webhook.cel.libraries.regex import compile_pattern
from webhook.crds.catalog import RULES
from webhook.kube.errors import Cause, FieldError
from webhook.kube.shape import TYPE_NOUNS
from webhook.paths import Json, Path
from webhook.text import nearest

_INT_OR_STRING = [{"type": "integer"}, {"type": "string"}]


def _is_short_enough(value: Any, bound: int) -> bool:
    return not hasattr(value, "__len__") or len(value) <= bound


def _is_long_enough(value: Any, bound: int) -> bool:
    return not hasattr(value, "__len__") or len(value) >= bound


def _has_no_quick_test(value: Any, argument: Any) -> bool:
    return False


# A value that equals its minimum or maximum is left to jsonschema, because the bound may be exclusive.
_QUICK_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "enum": lambda value, choices: type(value) is str and value in choices,
    "minimum": lambda value, bound: type(value) is int and value > bound,
    "maximum": lambda value, bound: type(value) is int and value < bound,
    "maxLength": _is_short_enough,
    "maxItems": _is_short_enough,
    "maxProperties": _is_short_enough,
    "minLength": _is_long_enough,
    "minItems": _is_long_enough,
    "minProperties": _is_long_enough,
    "anyOf": lambda value, choices: choices == _INT_OR_STRING,
    "allOf": _has_no_quick_test,
    "oneOf": _has_no_quick_test,
    "not": _has_no_quick_test,
    "multipleOf": _has_no_quick_test,
}
KEYWORDS = frozenset({*_QUICK_TESTS, "pattern"})

_WORDING = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "minProperties": "must set at least {} field",
    "maxProperties": "must set at most {} fields",
}

# Pairs of a pattern and a text that matches it. The same few quantities recur throughout a set of manifests.
_known_matches: set[tuple[str, str]] = set()


def is_quantity(schema: Json) -> bool:
    """A CRD marks a quantity by nothing but the pattern of its suffixes."""
    return "[KMGTPE]i" in schema.get("pattern", "")


def matches(pattern: str, text: str) -> bool:
    if (pattern, text) not in _known_matches and compile_pattern(pattern, Meter()).search(text.encode()):
        _known_matches.add((pattern, text))
    return (pattern, text) in _known_matches


def violation(value: Any, schema: Json, keyword: str) -> str | None:
    """How `value` breaks one of the schema's KEYWORDS, or None if it does not."""
    if keyword == "pattern":
        return _pattern_violation(value, schema)
    if _QUICK_TESTS[keyword](value, schema[keyword]):
        return None
    return _ask_jsonschema(value, schema, keyword)


def _pattern_violation(value: Any, schema: Json) -> str | None:
    if type(value) is not str or matches(schema["pattern"], value):
        return None
    if is_quantity(schema):
        return "must be a quantity such as 500m or 2Gi"
    return f"must match {schema['pattern']}"


def _ask_jsonschema(value: Any, schema: Json, keyword: str) -> str | None:
    import jsonschema  # noqa: PLC0415 (it is slow to import, and seldom needed)

    # CRDs follow draft 4, in which `exclusiveMinimum` is a flag beside `minimum`.
    exclusive = f"exclusive{keyword.capitalize()}"
    constraint = {key: schema[key] for key in (keyword, exclusive) if key in schema}
    if jsonschema.Draft4Validator(constraint).is_valid(value):
        return None
    if keyword == "enum":
        return f"must be one of {', '.join(map(repr, schema[keyword]))}"
    broken = exclusive if schema.get(exclusive) else keyword
    if broken in _WORDING:
        return _WORDING[broken].format(schema[keyword])
    return f"does not meet the schema's {keyword}: {schema[keyword]}"


_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
_LIST_TYPE = "x-kubernetes-list-type"
_KEYWORDS = {*KEYWORDS, "format", _LIST_TYPE, RULES}
_OF_TRAINER_2_1 = "it is a Trainer 2.1 field, so {} (or give --crds for an older Trainer)"
_RETIRED_FIELDS: dict[Path, str] = {
    ("spec", "ttlSecondsAfterFinished"): "Trainer has no TTL here, so remove it (or give --crds if your CRD has one)",
    ("spec", "podTemplateOverrides"): _OF_TRAINER_2_1.format("move it to runtimePatches"),
    ("spec", "mlPolicy", "torch", "numProcPerNode"): _OF_TRAINER_2_1.format("set it in the TrainJob's spec.trainer"),
    ("spec", "mlPolicy", "torch", "elasticPolicy"): _OF_TRAINER_2_1.format("remove it"),
    ("spec", "podSpecOverrides"): "Trainer 2.2 replaced it with runtimePatches (give --crds for an older Trainer)",
}
# In any other kind, these are only indented wrongly.
_RETIRED_TRAINJOB_FIELDS = (("spec", "labels"), ("spec", "annotations"))


class PartWithRules(NamedTuple):
    """A part of an object whose schema has CEL rules."""

    path: Path
    value: Any
    schema: Json


class _Checks(NamedTuple):
    """What one node of a schema asks of a value."""

    # Empty if any type will do.
    types: tuple[type, ...]
    keywords: tuple[str, ...]


# Most fields are plain strings. Their nodes all share this one instance, so that an `is` can skip them.
_ANY_STRING = _Checks((str,), ())
# A node's _Checks are worked out on first use, and remembered in the node under this key.
_CHECKS_KEY = "x-traingate-checks"


def types_allowed(schema: Json) -> tuple[type, ...]:
    """Empty if any type will do."""
    return (int, str) if schema.get("x-kubernetes-int-or-string") else _TYPES.get(schema.get("type", ""), ())


def _remember_checks(schema: Json) -> _Checks:
    checks = _Checks(types_allowed(schema), tuple(keyword for keyword in schema if keyword in _KEYWORDS))
    if checks == _ANY_STRING:
        checks = _ANY_STRING
    schema[_CHECKS_KEY] = checks
    return checks


class Inspection:
    """The problems of one object, and the parts of it that have CEL rules."""

    def __init__(self, value: Json, schema: Json, is_builtin: bool = False, path: Path = ()) -> None:
        """`path` is where the value stands, if it is only a part of an object."""
        self._is_builtin = is_builtin
        self.problems: list[FieldError] = []
        self.parts_with_rules: list[PartWithRules] = []
        self._visit(value, schema, path)

    def _report(self, cause: Cause, path: Path, message: str) -> None:
        self.problems.append(FieldError(path, message, cause))

    def _visit(self, value: Any, schema: Json, path: Path) -> None:
        checks = schema.get(_CHECKS_KEY) or _remember_checks(schema)
        if checks.types and type(value) not in checks.types:
            if value is not None or not schema.get("nullable"):
                self._report(Cause.WRONG_TYPE, path, _wrong_type_message(value, checks.types))
            return
        if type(value) is dict:
            self._visit_map(value, schema, path)
        elif type(value) is list and (items := schema.get("items")):
            for index, item in enumerate(value):
                self._visit(item, items, (*path, index))
        for keyword in checks.keywords:
            if keyword == RULES:
                self.parts_with_rules.append(PartWithRules(path, value, schema))
            elif keyword == _LIST_TYPE:
                self._check_unique(value, schema, path)
            elif keyword == "format":
                self._check_format(value, schema["format"], path)
            elif message := violation(value, schema, keyword):
                self._report(Cause.INVALID_VALUE, path, message)

    def _visit_map(self, value: Json, schema: Json, path: Path) -> None:
        properties = schema.get("properties", {})
        additional = schema.get("additionalProperties")
        is_resource = not path or "x-kubernetes-embedded-resource" in schema
        for key, item in value.items():
            if is_resource and key in ("apiVersion", "kind", "metadata"):
                continue
            field = properties.get(key, additional)
            if type(field) is dict:
                if type(item) is not str or field.get(_CHECKS_KEY) is not _ANY_STRING:
                    self._visit(item, field, (*path, key))
            elif item is None:
                # `kubectl apply` drops null fields, such as the `creationTimestamp: null` that Go writes in templates.
                continue
            elif not field and not schema.get("x-kubernetes-preserve-unknown-fields"):
                message = _unknown_field_message((*path, key), properties, self._is_builtin)
                self._report(Cause.UNKNOWN_FIELD, (*path, key), message)
        for key in schema.get("required", ()):
            if key not in value:
                self._report(Cause.MISSING_FIELD, (*path, key), "this field is required; add it")

    def _check_format(self, value: Any, format_name: str, path: Path) -> None:
        if format_name == "int32" and type(value) is int and not -(2**31) <= value < 2**31:
            self._report(Cause.OVERFLOW, path, "this does not fit in a 32-bit integer; lower it")
        elif format_name == "date-time" and type(value) is str and formats.date_time(value):
            self._report(Cause.INVALID_VALUE, path, "must be a time such as 2025-03-09T12:30:00Z")

    def _check_unique(self, items: list[Any], schema: Json, path: Path) -> None:
        if schema[_LIST_TYPE] == "atomic" or len(items) < 2:
            return
        keys = schema.get("x-kubernetes-list-map-keys")
        if keys and len({str(item.get(keys[0])) for item in items if type(item) is dict}) == len(items):
            return
        seen = set()
        for index, item in enumerate(items):
            if keys and type(item) is dict:
                identity = ", ".join([f"{key} {item.get(key)!r}" for key in keys])
            else:
                identity = repr(item)
            if identity in seen:
                self._report(Cause.DUPLICATE_ITEM, (*path, index), f"repeats {identity[:100]}; keep only one")
            seen.add(identity)


def _wrong_type_message(value: Any, allowed: tuple[type, ...]) -> str:
    wanted = " or ".join(TYPE_NOUNS[kind] for kind in allowed)
    message = f"must be {wanted}, not {TYPE_NOUNS.get(type(value), 'null')}"
    if str in allowed and type(value) in (int, float, bool):
        return f"{message}; put it in quotes"
    if (int in allowed or bool in allowed) and type(value) is str and re.fullmatch(r"-?[0-9]+|true|false", value):
        return f"{message}; remove the quotes"
    return message


def _unknown_field_message(path: Path, known: Iterable[str], is_builtin: bool) -> str:
    name = str(path[-1])
    if path in _RETIRED_FIELDS:
        remedy = _RETIRED_FIELDS[path]
    elif path in _RETIRED_TRAINJOB_FIELDS and "runtimePatches" in known:
        remedy = _OF_TRAINER_2_1.format("move it to runtimePatches")
    else:
        close = nearest(name, known)
        remedy = f"did you mean '{close}'?" if close else "remove it, or check its indentation"
        if is_builtin and not nearest(name, known, cutoff=0.8):
            remedy += " (the schema is built in, so give --crds if the field is from a newer release)"
    return f"unknown field '{name}'; {remedy}"
