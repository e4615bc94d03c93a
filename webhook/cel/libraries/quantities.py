"""Kubernetes resource quantities: 500m, 1.5Gi, 2e3."""

import re

from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method, succeeds
from webhook.cel.values import MAX_INT, MIN_INT, Opaque

_NANO = 10**9
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_SYNTAX = re.compile(r"([+-]?)0*+([0-9]{0,60})(?:\.([0-9]{0,60}))?(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?[0-9]{1,2}))")


class Quantity(Opaque):
    """An amount in billionths.

    Kubernetes calls a quantity an integer by how it was written, not by its value: 2000m and 1.5Gi are not.
    `integral` keeps that, and `notation` (binary, decimal or exponent) is how it prints.
    """

    __slots__ = ("integral", "nanos", "notation")
    type_name = "kubernetes.Quantity"

    def __init__(self, nanos: int, integral: bool, notation: str = "decimal") -> None:
        self.nanos = nanos
        self.integral = integral and MIN_INT <= nanos // _NANO <= MAX_INT
        self.notation = notation

    def identity(self) -> int:
        return self.nanos

    def __str__(self) -> str:
        """The canonical form, as the API server stores it."""
        amount = self.nanos
        if self.notation == "binary" and amount % _NANO == 0 and abs(amount) >= 1024 * _NANO:
            amount //= _NANO
            suffix = next((s for s in reversed(_BINARY) if amount % (1 << _BINARY[s]) == 0), "")
            return f"{amount >> _BINARY.get(suffix, 0)}{suffix}"
        exponent = -9 if amount else 0
        while amount and amount % 1000 == 0 and (exponent < 18 or self.notation == "exponent"):
            amount, exponent = amount // 1000, exponent + 3
        if self.notation == "exponent" and exponent:
            return f"{amount}e{exponent}"
        return f"{amount}{next(suffix for suffix, power in _DECIMAL.items() if power == exponent)}"


@function("quantity", cost=50)
def quantity(text: str) -> Quantity:
    if not text or not (match := _SYNTAX.fullmatch(text)):
        raise EvalError(f"'{text[:50]}' is not a quantity such as 500m or 2Gi")
    sign, whole, fraction, suffix, exponent = match.groups("")
    digits = int(f"0{whole}{fraction}")
    if suffix in _BINARY:
        shift, notation, power = _BINARY[suffix], "binary", -len(fraction)
        integral = not fraction and max(len(whole), 1) + shift * 3 // 10 <= 14
    else:
        shift, notation = 0, "exponent" if exponent else "decimal"
        power = (int(exponent) if exponent else _DECIMAL[suffix]) - len(fraction)
        integral = power >= 0 and len(whole + fraction) <= 18
    # Rounded away from zero, so that asking for a little never means asking for nothing.
    nanos = -(-(digits << shift) * 10 ** max(power + 9, 0) // 10 ** max(-power - 9, 0))
    if notation == "binary":
        nanos = min(nanos, MAX_INT * _NANO)
    return Quantity(-nanos if sign == "-" else nanos, integral, notation)


@function("isQuantity", cost=50)
def is_quantity(text: str) -> bool:
    return succeeds(quantity, text)


@function("sign")
def sign_of(amount: Quantity) -> int:
    return (amount.nanos > 0) - (amount.nanos < 0)


@method("isInteger")
def is_integer(amount: Quantity) -> bool:
    return amount.integral


@method("asInteger")
def as_integer(amount: Quantity) -> int:
    if not amount.integral:
        raise EvalError(f"cannot convert {amount} to an integer; use asApproximateFloat() or compareTo()")
    return amount.nanos // _NANO


@method("asApproximateFloat")
def as_float(amount: Quantity) -> float:
    return amount.nanos / _NANO


@method("compareTo")
def compare_to(left: Quantity, right: Quantity) -> int:
    return (left.nanos > right.nanos) - (left.nanos < right.nanos)


@method("isGreaterThan")
def is_greater(left: Quantity, right: Quantity) -> bool:
    return left.nanos > right.nanos


@method("isLessThan")
def is_less(left: Quantity, right: Quantity) -> bool:
    return left.nanos < right.nanos


def _combine(left: Quantity, right: Quantity | int, sign: int) -> Quantity:
    if isinstance(right, int):
        right = Quantity(right * _NANO, True)
    return Quantity(left.nanos + sign * right.nanos, left.integral and right.integral, left.notation)


@method("add")
def add(left: Quantity, right: Quantity | int) -> Quantity:
    return _combine(left, right, 1)


@method("sub")
def subtract(left: Quantity, right: Quantity | int) -> Quantity:
    return _combine(left, right, -1)
