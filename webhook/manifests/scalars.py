"""What an unquoted word means to kubectl: YAML 1.1 as go-yaml v2 reads it, then a trip through JSON."""

import base64
import math
import re
import struct
from typing import Any

from webhook.cel.libraries.standard import double_text
from webhook.cel.values import MAX_INT, MAX_UINT, MIN_INT


def _spellings(*words: str) -> list[str]:
    return [spelling for word in words for spelling in (word, word.capitalize(), word.upper())]


_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", *_spellings("null")], None),
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **{f"{sign}.{word}": math.inf for sign in ("", "+", "-") for word in _spellings("inf")},
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}

_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<bare_octal>0[0-7]*)|[1-9][0-9]{0,20})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?")
_MAX_SINGLE = 3.4e38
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
        number = int(digits, 8 if match["bare_octal"] else 0)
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


def _with_single_precision(number: float) -> float:
    """The shortest decimal that is the same 32-bit float, which is how kubectl prints a key."""
    if not abs(number) < _MAX_SINGLE:
        return number
    bits = struct.pack("f", number)
    (single,) = struct.unpack("f", bits)
    candidates = (float(f"{single:.{digits}g}") for digits in range(1, 10))
    return next(candidate for candidate in candidates if struct.pack("f", candidate) == bits)


def as_key(value: Any) -> str:
    """The text that a YAML key has in JSON, where every key is a string."""
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is float:
        return double_text(_with_single_precision(value))
    if value is None:
        raise ValueError("a key cannot be null; quote it")
    if type(value) in (list, dict):
        raise ValueError("a key cannot be a list or a map")
    return str(value)
