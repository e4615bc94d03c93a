"""What an unquoted word means to kubectl: YAML 1.1 as go-yaml v2 reads it, then a trip through JSON."""

import base64
import math
import re
import struct
from typing import Any

from webhook.cel.libraries.standard import double_text
from webhook.cel.values import MAX_INT, MAX_UINT, MIN_INT

_WORDS: dict[str, Any] = {"": None, "~": None}
for _words, _value in (("y yes true on", True), ("n no false off", False), ("null", None)):
    _WORDS |= {form: _value for word in _words.split() for form in (word, word.capitalize(), word.upper())}
_WORDS |= {f"{sign}.{word}": math.inf for sign in ("", "+", "-") for word in ("inf", "Inf", "INF")}
_WORDS |= dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)

_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]*)|[1-9][0-9]{0,20})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?")
_TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "null": (type(None),),
}


def resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        number = int(digits, 8 if match[1] else 0)
        if MIN_INT <= number <= MAX_UINT:
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def resolve_tagged(tag: str, text: str) -> Any:
    """Raises ValueError. Tags that kubectl does not know leave the text as it is."""
    name = tag.removeprefix("tag:yaml.org,2002:")
    if name == "binary":
        return base64.b64decode("".join(text.split()), validate=True).decode(errors="replace")
    if name not in _TAGGED_TYPES:
        return text
    if type(value := resolve(text)) not in _TAGGED_TYPES[name]:
        raise ValueError(f"'{text[:40]}' is not a valid !!{name}; remove the tag or fix the value")
    return value


def as_json(value: Any) -> Any:
    """A number as the API server receives it: 1.0 arrives as 1, and what exceeds 64 bits as a double."""
    if type(value) is float:
        if not math.isfinite(value):
            raise ValueError("JSON has no infinity or NaN; quote the value if it is text")
        return int(value) if value.is_integer() and MIN_INT < value < MAX_INT else value
    return float(value) if type(value) is int and not MIN_INT <= value <= MAX_INT else value


def as_key(value: Any) -> str:
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is float:
        # kubectl prints a float key with 32-bit precision.
        if abs(value) < 3.4e38:
            single = struct.pack("f", value)
            candidates = (float(f"{struct.unpack('f', single)[0]:.{digits}g}") for digits in range(1, 10))
            value = next(c for c in candidates if struct.pack("f", c) == single)
        return double_text(value)
    if value is None:
        raise ValueError("a key cannot be null; quote it")
    if type(value) in (list, dict):
        raise ValueError("a key cannot be a list or a map")
    return str(value)
