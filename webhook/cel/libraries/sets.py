"""Lists compared as sets."""

from typing import Any

from webhook.cel import operators
from webhook.cel.functions import function
from webhook.cel.values import Meter


@function("sets.contains")
def contains(meter: Meter, whole: list[Any], part: list[Any]) -> bool:
    return all(operators.contains(meter, item, whole) for item in part)


@function("sets.equivalent")
def equivalent(meter: Meter, left: list[Any], right: list[Any]) -> bool:
    return contains(meter, left, right) and contains(meter, right, left)


@function("sets.intersects")
def intersects(meter: Meter, left: list[Any], right: list[Any]) -> bool:
    return any(operators.contains(meter, item, right) for item in left)
