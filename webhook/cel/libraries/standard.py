"""The standard functions: sizes and conversions."""

import math
import re
from typing import Any

from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method
from webhook.cel.times import SECOND, Duration, Timestamp
from webhook.cel.values import MAX_INT, MAX_UINT, MIN_INT, Type, UInt, checked_int, checked_uint, type_name

_BOOLS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
# Go allows an underscore between digits and after 0x, and float.fromhex allows none.
_HEX_SEPARATOR = "(?<=[0-9a-fx])_(?=[0-9a-f])"


def _cannot_convert(text: str, target: str) -> EvalError:
    return EvalError(f"cannot convert '{text[:50]}' to {target}")


@function("size")
@method("size")
def size(value: str | bytes | list[Any] | dict[Any, Any]) -> int:
    return len(value)


@function("dyn")
def dyn(value: Any) -> Any:
    return value


@function("type")
def type_of(value: Any) -> Type:
    return Type(type_name(value))


def _parse_integer(text: str, sign: str, target: str) -> int:
    # Python's int() also takes spaces, underscores and other scripts' digits.
    match = re.fullmatch(f"({sign})(?=[0-9])0*+([0-9]{{0,20}})", text)
    if not match:
        raise _cannot_convert(text, target)
    return int(f"{match[1]}0{match[2]}")


@function("int")
def to_int(value: int | UInt | float | str | Timestamp | Duration) -> int:
    if isinstance(value, str):
        return checked_int(_parse_integer(value, "[+-]?", "int"))
    if isinstance(value, Timestamp):
        return value.nanos // SECOND
    if isinstance(value, Duration):
        return value.nanos
    if isinstance(value, float) and not MIN_INT < value < MAX_INT:
        raise EvalError("integer overflow")
    return checked_int(int(value))


@function("uint")
def to_uint(value: int | UInt | float | str) -> UInt:
    if isinstance(value, str):
        return checked_uint(_parse_integer(value, "", "uint"))
    if not 0 <= value <= MAX_UINT:
        raise EvalError("unsigned integer overflow")
    return UInt(value)


@function("double")
def to_double(value: int | UInt | float | str) -> float:
    if not isinstance(value, str):
        return float(value)
    text = value.lower()
    try:
        # Python's float() also takes spaces, other scripts' digits and a NaN with a sign.
        if text.isascii() and text == text.strip() and text not in ("+nan", "-nan"):
            is_hexadecimal = "x" in text and "p" in text
            number = float.fromhex(re.sub(_HEX_SEPARATOR, "", text)) if is_hexadecimal else float(text)
            if not math.isinf(number) or "inf" in text:
                return number
    except (ValueError, OverflowError):
        pass
    raise _cannot_convert(value, "double")


def double_text(number: float) -> str:
    """The shortest digits that read back the same, laid out as Go's %g does."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    if number == 0 or 1e-4 <= abs(number) < 1e6:
        return repr(number).removesuffix(".0")
    digits = repr(abs(number)).partition("e")[0].replace(".", "").strip("0")
    return f"{number:.{len(digits) - 1}e}"


def _duration_text(length: Duration) -> str:
    """Kubernetes prints the seconds as a double, so 1.14s comes out as 1.1400000000000001s."""
    if abs(length.nanos) < SECOND:
        # No digit is lost here, and repr would write an exponent.
        return str(length)
    return repr(length.in_units(SECOND)).removesuffix(".0") + "s"


@function("string")
def to_string(value: str | bool | int | UInt | float | bytes | Timestamp | Duration) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return double_text(value)
    if isinstance(value, Duration):
        return _duration_text(value)
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise EvalError("cannot convert bytes that are not UTF-8 to string") from None


@function("bytes")
def to_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


@function("bool")
def to_bool(value: bool | str) -> bool:
    if isinstance(value, bool):
        return value
    if value not in _BOOLS:
        raise _cannot_convert(value, "bool")
    return _BOOLS[value]
