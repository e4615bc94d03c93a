"""Resource quantities, such as 500m, 1.5Gi and 2e3."""

import functools
import re
from typing import Any, NamedTuple

NANO = 10**9
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_SYNTAX = re.compile(r"([+-]?)0*+([0-9]{0,60})(?:\.([0-9]{0,60}))?(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?[0-9]{1,2}))")
_MAX_INT64 = 2**63 - 1
_MAX_REMEMBERED_LENGTH = 32


class Quantity(NamedTuple):
    # The amount, in billionths.
    nanos: int
    # Kubernetes calls a quantity an integer by how it was written, not by its value: 2000m and 1.5Gi are not.
    integral: bool = False
    # How it prints: binary, decimal or exponent.
    notation: str = "decimal"

    def __str__(self) -> str:
        """The canonical form, as the API server stores it."""
        amount = self.nanos
        if self.notation == "binary" and amount % NANO == 0 and abs(amount) >= 1024 * NANO:
            amount //= NANO
            suffix = next((s for s in reversed(_BINARY) if amount % (1 << _BINARY[s]) == 0), "")
            return f"{amount >> _BINARY.get(suffix, 0)}{suffix}"
        exponent = -9 if amount else 0
        while amount and amount % 1000 == 0 and (exponent < 18 or self.notation == "exponent"):
            amount, exponent = amount // 1000, exponent + 3
        if self.notation == "exponent" and exponent:
            return f"{amount}e{exponent}"
        return f"{amount}{next(suffix for suffix, power in _DECIMAL.items() if power == exponent)}"


def as_quantity(value: Any) -> Quantity | None:
    """None for a value that is no quantity."""
    if type(value) not in (str, int, float):
        return None
    text = str(value)
    return _remembered(text) if len(text) <= _MAX_REMEMBERED_LENGTH else _parse(text)


def _parse(text: str) -> Quantity | None:
    if not text or not (match := _SYNTAX.fullmatch(text)):
        return None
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
        nanos = min(nanos, _MAX_INT64 * NANO)
    return Quantity(-nanos if sign == "-" else nanos, integral, notation)


# One review reads each amount a dozen times, and most jobs ask for the same few.
_remembered = functools.lru_cache(maxsize=4096)(_parse)
