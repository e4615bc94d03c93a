"""Kubernetes' functions on quantities."""

from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method, succeeds
from webhook.cel.values import MAX_INT, MIN_INT, Opaque
from webhook.kube.quantities import NANO, Quantity, as_quantity


class QuantityValue(Opaque):
    """A Quantity as CEL holds it."""

    __slots__ = ("integral", "nanos", "notation")
    type_name = "kubernetes.Quantity"

    def __init__(self, nanos: int, integral: bool, notation: str = "decimal") -> None:
        self.nanos = nanos
        self.integral = integral and MIN_INT <= nanos // NANO <= MAX_INT
        self.notation = notation

    def identity(self) -> int:
        return self.nanos

    def __str__(self) -> str:
        return str(Quantity(self.nanos, self.integral, self.notation))


@function("quantity", cost=50)
def quantity(text: str) -> QuantityValue:
    if (amount := as_quantity(text)) is None:
        raise EvalError(f"'{text[:50]}' is not a quantity such as 500m or 2Gi")
    return QuantityValue(*amount)


@function("isQuantity", cost=50)
def is_quantity(text: str) -> bool:
    return succeeds(quantity, text)


@function("sign")
def sign_of(amount: QuantityValue) -> int:
    return (amount.nanos > 0) - (amount.nanos < 0)


@method("isInteger")
def is_integer(amount: QuantityValue) -> bool:
    return amount.integral


@method("asInteger")
def as_integer(amount: QuantityValue) -> int:
    if not amount.integral:
        raise EvalError(f"cannot convert {amount} to an integer; use asApproximateFloat() or compareTo()")
    return amount.nanos // NANO


@method("asApproximateFloat")
def as_float(amount: QuantityValue) -> float:
    return amount.nanos / NANO


@method("compareTo")
def compare_to(left: QuantityValue, right: QuantityValue) -> int:
    return (left.nanos > right.nanos) - (left.nanos < right.nanos)


@method("isGreaterThan")
def is_greater(left: QuantityValue, right: QuantityValue) -> bool:
    return left.nanos > right.nanos


@method("isLessThan")
def is_less(left: QuantityValue, right: QuantityValue) -> bool:
    return left.nanos < right.nanos


def _combine(left: QuantityValue, right: QuantityValue | int, sign: int) -> QuantityValue:
    if isinstance(right, int):
        right = QuantityValue(right * NANO, True)
    return QuantityValue(left.nanos + sign * right.nanos, left.integral and right.integral, left.notation)


@method("add")
def add(left: QuantityValue, right: QuantityValue | int) -> QuantityValue:
    return _combine(left, right, 1)


@method("sub")
def subtract(left: QuantityValue, right: QuantityValue | int) -> QuantityValue:
    return _combine(left, right, -1)
