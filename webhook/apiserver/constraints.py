"""A schema's constraints on one value: bounds, enums, patterns and the like.

jsonschema is slow to import and to run, so each keyword has a quick test for the usual case. Only a value that the
quick test does not accept goes to jsonschema, which has the last word.
"""

from collections.abc import Callable
from typing import Any

from webhook.cel import Meter
from webhook.cel.libraries.regex import compile_pattern
from webhook.paths import Json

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
    import jsonschema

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
