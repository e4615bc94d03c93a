"""Optionals. `or`, `orValue`, `optMap` and `optFlatMap` are lazy, so they are macros."""

from typing import Any

from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method
from webhook.cel.operators import as_optional
from webhook.cel.times import Duration
from webhook.cel.values import NOTHING, Maybe, Struct


@function("optional.of")
def of(value: Any) -> Maybe:
    return Maybe(value)


@function("optional.ofNonZeroValue")
def of_non_zero(value: Any) -> Maybe:
    is_zero = value.nanos == 0 if type(value) is Duration else not value and not isinstance(value, Struct)
    return NOTHING if is_zero else Maybe(value)


@function("optional.none")
def none() -> Maybe:
    return NOTHING


@method("hasValue")
def has_value(optional: Maybe) -> bool:
    return optional is not NOTHING


@method("value")
def value_of(optional: Maybe) -> Any:
    if optional is NOTHING:
        raise EvalError("optional.none() has no value")
    return optional.value


@method("first")
def first(items: list[Any]) -> Maybe:
    return Maybe(items[0]) if items else NOTHING


@method("last")
def last(items: list[Any]) -> Maybe:
    return Maybe(items[-1]) if items else NOTHING


@function("optional.unwrap")
@method("unwrapOpt")
def unwrap(items: list[Any]) -> list[Any]:
    return [item.value for item in items if as_optional(item) is not NOTHING]
