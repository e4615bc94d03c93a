"""CEL's operators for any operands. Generated code inlines the common cases and calls these for the rest."""

import functools
import math
from typing import Any, NoReturn

import orjson

from webhook.cel.errors import EvalError
from webhook.cel.times import Duration, Timestamp
from webhook.cel.values import (
    MIN_INT,
    NOTHING,
    Maybe,
    Meter,
    Opaque,
    Struct,
    UInt,
    checked_int,
    checked_uint,
    from_key,
    no_overload,
    select_optional,
    to_key,
    type_name,
)

_NUMBERS = (int, UInt, float)
_COST_OF_AN_ERROR = 40


def equal(meter: Meter, left: Any, right: Any) -> bool:
    kind, other = type(left), type(right)
    if kind is other and (kind is str or kind is bytes):
        meter.charge(len(left) >> 8)
        return bool(left == right)
    if kind in _NUMBERS and other in _NUMBERS:
        return float(left) == float(right) if float in (kind, other) else bool(left == right)
    if kind is list:
        if other is not list or len(left) != len(right):
            return False
        meter.charge(8 + 4 * len(left))
        return all(equal(meter, a, b) for a, b in zip(left, right, strict=True))
    if isinstance(left, dict):
        if not isinstance(right, dict):
            return False
        left, right = as_map(left), as_map(right)
        if len(left) != len(right):
            return False
        meter.charge(8 + 4 * len(left))
        return all(key in right and equal(meter, value, right[key]) for key, value in left.items())
    if kind is Maybe and other is Maybe and left is not NOTHING and right is not NOTHING:
        return equal(meter, left.value, right.value)
    if isinstance(left, Opaque):
        if kind is not other and left.strict_equality and right is not None:
            raise no_overload("==", left, right)
        return kind is other and bool(left.identity() == right.identity())
    return left is right


def equal_data(meter: Meter, left: Any, right: Any) -> bool:
    """`equal` for parts of JSON documents, where comparing serialised forms is many times faster than a walk.

    Not for values that an expression built: a list that holds itself twice, forty times over, is tiny in memory
    and endless when serialised.
    """
    kind = type(left)
    if kind is type(right) and (kind is list or kind is dict):
        try:
            serialised, other = orjson.dumps(left), orjson.dumps(right)
        except orjson.JSONEncodeError:
            raise EvalError("a value is nested too deeply") from None
        meter.charge(len(serialised) >> 4)
        if serialised == other:
            return True
    return equal(meter, left, right)


def compare(left: Any, right: Any) -> int:
    """Negative, zero or positive, as `left` sorts before, with or after `right`."""
    kind, other = type(left), type(right)
    if kind in _NUMBERS and other in _NUMBERS:
        if float in (kind, other):
            left, right = float(left), float(right)
            if math.isnan(left) or math.isnan(right):
                raise EvalError("NaN values cannot be ordered")
    elif kind is other and kind in (Duration, Timestamp):
        left, right = left.nanos, right.nanos
    elif kind is not other or kind not in (str, bytes, bool):
        raise no_overload("ordering", left, right)
    return int(left > right) - int(left < right)


def order(meter: Meter, left: Any, right: Any) -> int:
    """`compare`, paying for long strings."""
    meter.charge(4 + (len(left) >> 8) if type(left) in (str, bytes) else 4)
    return compare(left, right)


def sort_by(meter: Meter, items: list[Any], keys: list[Any]) -> list[Any]:
    if len({type(key) for key in keys}) > 1:
        raise EvalError("cannot sort values of different types")
    if keys:
        # A single value is never compared while sorting, and must still be of a type that has an order.
        compare(keys[0], keys[0])
    rank = functools.cmp_to_key(functools.partial(order, meter))
    return [items[position] for position in sorted(range(len(keys)), key=lambda position: rank(keys[position]))]


def contains(meter: Meter, needle: Any, container: Any) -> bool:
    """`needle in container`."""
    if type(container) is list:
        if type(needle) is str:
            meter.charge(len(container) * (1 + (len(needle) >> 6)) >> 1)
            return needle in container
        meter.charge(4 * len(container))
        return any(equal(meter, needle, element) for element in container)
    if isinstance(container, dict):
        return to_key(needle) in (container.fields if isinstance(container, Struct) else container)
    raise no_overload("in", needle, container)


def _whole(kind: type, number: int) -> int:
    return checked_int(number) if kind is int else checked_uint(number)


def add(meter: Meter, left: Any, right: Any) -> Any:
    kind, other = type(left), type(right)
    if kind is other:
        if kind is str or kind is bytes:
            meter.charge((len(left) + len(right)) >> 3)
            return left + right
        if kind is int or kind is UInt:
            return _whole(kind, left + right)
        if kind is list:
            meter.charge(len(left) + len(right))
            return left + right
        if kind is float:
            return left + right
        if kind is Duration:
            return Duration(left.nanos + right.nanos)
    elif {kind, other} == {Timestamp, Duration}:
        return Timestamp(left.nanos + right.nanos, (left if kind is Timestamp else right).offset)
    raise no_overload("+", left, right)


def subtract(left: Any, right: Any) -> Any:
    kind, other = type(left), type(right)
    if kind is other and kind in _NUMBERS:
        return left - right if kind is float else _whole(kind, left - right)
    if kind is other and kind in (Duration, Timestamp):
        return Duration(left.nanos - right.nanos)
    if kind is Timestamp and other is Duration:
        return Timestamp(left.nanos - right.nanos, left.offset)
    raise no_overload("-", left, right)


def multiply(left: Any, right: Any) -> Any:
    kind = type(left)
    if kind is type(right) and kind in _NUMBERS:
        return left * right if kind is float else _whole(kind, left * right)
    raise no_overload("*", left, right)


def truncated_quotient(left: int, right: int) -> int:
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def divide(left: Any, right: Any) -> Any:
    kind = type(left)
    if kind is not type(right) or kind not in _NUMBERS:
        raise no_overload("/", left, right)
    if kind is float:
        return left / right if right else left * math.copysign(math.inf, right)
    if not right:
        raise EvalError("division by zero")
    return _whole(kind, truncated_quotient(left, right))


def modulo(left: Any, right: Any) -> Any:
    kind = type(left)
    if kind is not type(right) or kind not in (int, UInt):
        raise no_overload("%", left, right)
    if not right:
        raise EvalError("modulus by zero")
    if (left, right) == (MIN_INT, -1):
        overflow()
    return _whole(kind, left - right * truncated_quotient(left, right))


def negate(operand: Any) -> Any:
    if type(operand) is float:
        return -operand
    if type(operand) is int:
        return checked_int(-operand)
    if type(operand) is Duration:
        return Duration(-operand.nanos)
    raise no_overload("-", operand)


def has_field(container: Any, field: str) -> bool:
    if isinstance(container, Struct):
        return field in container.fields
    return select_optional(container, field) is not NOTHING


def _position(key: Any) -> int:
    if type(key) in (int, UInt) or (type(key) is float and key.is_integer()):
        return int(key)
    raise EvalError(f"a list index must be a whole number, not {type_name(key)}")


def index(container: Any, key: Any) -> Any:
    if type(container) is list:
        if 0 <= (position := key if type(key) is int else _position(key)) < len(container):
            return container[position]
        raise EvalError(f"index out of bounds: {position}")
    if isinstance(container, dict):
        return container[to_key(key)]
    if type(container) is Maybe:
        return index_optional(container, key)
    raise no_overload("[]", container, key)


def index_optional(container: Any, key: Any) -> Maybe:
    if type(key) is str:
        return select_optional(container, key)
    if type(container) is Maybe:
        container = container.value
    if type(container) is list:
        return Maybe(container[position]) if 0 <= (position := _position(key)) < len(container) else NOTHING
    if type(container) is dict and (boxed := to_key(key)) in container:
        return Maybe(container[boxed])
    return NOTHING


def as_map(value: dict[Any, Any]) -> dict[Any, Any]:
    return value.whole() if isinstance(value, Struct) else value


def elements(container: Any) -> list[Any]:
    """What a one-variable macro ranges over: a list's elements or a map's keys."""
    if type(container) is list:
        return container
    if isinstance(container, dict):
        return [from_key(key) for key in (container.fields if isinstance(container, Struct) else container)]
    raise EvalError(f"cannot loop over {type_name(container)}")


def entries(container: Any) -> list[tuple[Any, Any]]:
    """What a two-variable macro ranges over: indexes or keys, with their values."""
    if isinstance(container, dict):
        return [(from_key(key), value) for key, value in as_map(container).items()]
    return list(enumerate(elements(container)))


def as_optional(value: Any) -> Maybe:
    if type(value) is Maybe:
        return value
    raise EvalError(f"expected an optional, got {type_name(value)}")


def build_list(optional: tuple[bool, ...], values: list[Any]) -> list[Any]:
    pairs = zip(optional, values, strict=True)
    return [value.value if maybe else value for maybe, value in pairs if not maybe or as_optional(value) is not NOTHING]


def build_map(optional: tuple[bool, ...], keys_and_values: list[Any]) -> dict[Any, Any]:
    built = {}
    for maybe, key, value in zip(optional, keys_and_values[::2], keys_and_values[1::2], strict=True):
        if not maybe or as_optional(value) is not NOTHING:
            built[to_key(key)] = value.value if maybe else value
    return built


def insert_entries(meter: Meter, target: dict[Any, Any], more: Any) -> None:
    if not isinstance(more, dict):
        raise EvalError(f"transformMapEntry needs a map, got {type_name(more)}")
    meter.charge(2 * len(more))
    for key, value in as_map(more).items():
        if key in target:
            raise EvalError(f"insert failed: key {from_key(key)} already exists")
        target[key] = value


def absorb(meter: Meter, earlier: Exception | None, caught: Exception) -> Exception:
    """The error to raise if nothing else decides the result. Catching one is slow, so it costs."""
    meter.charge(_COST_OF_AN_ERROR)
    return earlier or caught


def not_bool(value: Any) -> NoReturn:
    raise EvalError(f"expected a bool, got {type_name(value)}")


def overflow() -> NoReturn:
    raise EvalError("integer overflow")
