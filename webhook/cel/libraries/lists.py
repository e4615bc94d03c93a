"""Kubernetes' list functions, CEL's extended lists, and lists compared as sets."""

import functools
import itertools
from typing import Any

from webhook.cel import operators
from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method
from webhook.cel.times import Duration
from webhook.cel.values import Meter, UInt, no_overload


def _order(meter: Meter, left: Any, right: Any) -> int:
    """Kubernetes' list functions pass over a pair that has no order."""
    try:
        return operators.order(meter, left, right)
    except EvalError:
        meter.charge(40)
        return 0


def _check_ordered(items: list[Any]) -> None:
    if items:
        operators.compare(items[0], items[0])


@method("isSorted")
def is_sorted(meter: Meter, items: list[Any]) -> bool:
    _check_ordered(items)
    return all(_order(meter, left, right) <= 0 for left, right in itertools.pairwise(items))


def _extreme(meter: Meter, items: list[Any], name: str, sign: int) -> Any:
    if not items:
        raise EvalError(f"{name} called on empty list")
    _check_ordered(items)
    return functools.reduce(lambda best, item: item if _order(meter, item, best) == sign else best, items)


@method("min")
def minimum(meter: Meter, items: list[Any]) -> Any:
    return _extreme(meter, items, "min", -1)


@method("max")
def maximum(meter: Meter, items: list[Any]) -> Any:
    return _extreme(meter, items, "max", 1)


@method("sum")
def total(meter: Meter, items: list[Any]) -> Any:
    if not items:
        return 0
    if type(items[0]) not in (int, UInt, float, Duration):
        raise no_overload("sum", items[0])
    meter.charge(4 * len(items))
    return functools.reduce(functools.partial(operators.add, meter), items)


@method("indexOf")
def index_of(meter: Meter, items: list[Any], wanted: Any) -> int:
    meter.charge(4 * len(items))
    return next((i for i, item in enumerate(items) if operators.equal(meter, item, wanted)), -1)


@method("lastIndexOf")
def last_index_of(meter: Meter, items: list[Any], wanted: Any) -> int:
    from_end = index_of(meter, items[::-1], wanted)
    return -1 if from_end < 0 else len(items) - 1 - from_end


@method("slice")
def part(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise EvalError(f"cannot slice({start}, {end}) a list of {len(items)}")
    return items[start:end]


@method("flatten")
def flatten(meter: Meter, items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise EvalError("flatten needs a depth that is not negative")
    if depth == 0:
        return items
    flat = []
    for item in items:
        inner = flatten(meter, item, depth - 1) if type(item) is list else [item]
        meter.charge(4 + len(inner))
        flat += inner
    return flat


@method("sort")
def sort(meter: Meter, items: list[Any]) -> list[Any]:
    return operators.sort_by(meter, items, items)


@method("distinct")
def distinct(meter: Meter, items: list[Any]) -> list[Any]:
    if all(type(item) is str for item in items):
        return list(dict.fromkeys(items))
    unique: list[Any] = []
    for item in items:
        if not operators.contains(meter, item, unique):
            unique.append(item)
    return unique


@method("reverse")
def reverse(items: list[Any]) -> list[Any]:
    return items[::-1]


@function("lists.range")
def integers(meter: Meter, count: int) -> list[int]:
    meter.charge(4 * max(count, 0))
    return list(range(count))


@function("sets.contains")
def contains(meter: Meter, whole: list[Any], part: list[Any]) -> bool:
    return all(operators.contains(meter, item, whole) for item in part)


@function("sets.equivalent")
def equivalent(meter: Meter, left: list[Any], right: list[Any]) -> bool:
    return contains(meter, left, right) and contains(meter, right, left)


@function("sets.intersects")
def intersects(meter: Meter, left: list[Any], right: list[Any]) -> bool:
    return any(operators.contains(meter, item, right) for item in left)
