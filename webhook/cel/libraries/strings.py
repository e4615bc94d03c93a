"""String functions, whose positions count code points, and `'%s'.format([...])`."""

import functools
import math
import re
from typing import Any

from webhook.cel.errors import EvalError
from webhook.cel.functions import LITERAL_CHECKS, function, method
from webhook.cel.libraries.standard import to_string
from webhook.cel.operators import as_map
from webhook.cel.times import Duration, Timestamp
from webhook.cel.values import Meter, Type, UInt, from_key, type_name

# Unicode's White_Space. Python's strip() also takes the separators U+001C to U+001F.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_QUOTED = str.maketrans({raw: f"\\{letter}" for raw, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)})


def _check_position(position: int, limit: int) -> None:
    if not 0 <= position <= limit:
        raise EvalError(f"index out of range: {position}")


@method("contains")
def contains(text: str, part: str) -> bool:
    return part in text


@method("startsWith")
def starts_with(text: str, prefix: str) -> bool:
    return text.startswith(prefix)


@method("endsWith")
def ends_with(text: str, suffix: str) -> bool:
    return text.endswith(suffix)


@method("charAt")
def char_at(text: str, position: int) -> str:
    _check_position(position, len(text))
    return text[position : position + 1]


@method("indexOf")
def index_of(text: str, part: str, start: int = 0) -> int:
    _check_position(start, start)
    return text.find(part, start) if part else min(start, len(text))


@method("lastIndexOf")
def last_index_of(meter: Meter, text: str, part: str) -> int:
    # Python's backward search, unlike its forward one, can be quadratic.
    meter.charge(len(text) * len(part) >> 8)
    return text.rfind(part)


@method("lastIndexOf")
def last_index_from(meter: Meter, text: str, part: str, start: int) -> int:
    _check_position(start, start)
    if part and start >= len(text):
        return -1
    return last_index_of(meter, text[: start + len(part)], part)


@method("lowerAscii")
def lower_ascii(text: str) -> str:
    return text.encode().lower().decode()


@method("upperAscii")
def upper_ascii(text: str) -> str:
    return text.encode().upper().decode()


@method("replace")
def replace(meter: Meter, text: str, old: str, new: str, limit: int = -1) -> str:
    count = text.count(old)
    meter.charge((count if limit < 0 else min(count, limit)) * len(new) >> 3)
    return text.replace(old, new, limit)


@method("split")
def split(meter: Meter, text: str, separator: str, limit: int = -1) -> list[str]:
    meter.charge(2 * text.count(separator))
    if limit == 0:
        return []
    if separator:
        return text.split(separator, max(limit - 1, -1))
    return [*text[: limit - 1], text[limit - 1 :]] if 0 < limit < len(text) else list(text)


@method("substring")
def substring_from(text: str, start: int) -> str:
    return substring(text, start, len(text))


@method("substring")
def substring(text: str, start: int, end: int) -> str:
    _check_position(end, len(text))
    _check_position(start, end)
    return text[start:end]


@method("trim")
def trim(text: str) -> str:
    return text.strip(_SPACE)


@method("join")
def join(meter: Meter, parts: list[Any], separator: str = "") -> str:
    for part in parts:
        if type(part) is not str:
            raise EvalError(f"join needs strings, got {type_name(part)}")
    meter.charge((sum(map(len, parts)) + len(parts) * len(separator)) >> 3)
    return separator.join(parts)


@function("strings.quote")
def quote(text: str) -> str:
    return f'"{text.translate(_QUOTED)}"'


# `format` prints as version 2 of the strings library does, with numbers in the en-US locale.

_SUPERSCRIPT = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "+")
_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


@functools.lru_cache(maxsize=256)
def _clauses(template: str) -> list[tuple[str, str, int]]:
    """The template as (text before, verb, precision). The last entry, and one for each %%, has no verb."""
    clauses, start = [], 0
    for match in re.finditer(r"%(?:\.([0-9]{1,3}))?(.?)", template, re.DOTALL):
        before, start = template[start : match.start()], match.end()
        if match[0] == "%%":
            clauses.append((before + "%", "", 0))
        elif match[2] and match[2] in "sdfebxXo":
            clauses.append((before, match[2], int(match[1] or 6)))
        else:
            raise EvalError(f"unknown format clause '{match[0]}'; use %s %d %f %e %b %x %X %o or %%")
    return [*clauses, (template[start:], "", 0)]


LITERAL_CHECKS["format"] = 0, _clauses


@method("format")
def format_string(meter: Meter, template: str, arguments: list[Any]) -> str:
    meter.charge(8 * template.count("%"))
    pieces, used = [], 0
    # The cache is for policies' own templates, and must not keep a huge one from an object alive.
    for before, verb, precision in (_clauses if len(template) < 2000 else _clauses.__wrapped__)(template):
        pieces.append(before)
        if verb:
            if used == len(arguments):
                raise EvalError(f"format needs more than {used} arguments")
            pieces.append(_clause(meter, verb, precision, arguments[used]))
            meter.charge(len(pieces[-1]) >> 3)
            used += 1
    return "".join(pieces)


def _clause(meter: Meter, verb: str, precision: int, value: Any) -> str:
    kind = type(value)
    if verb == "s":
        return _text(meter, value)
    if verb in "fe":
        number = _NON_FINITE.get(value) if kind is str else value
        if type(number) is float:
            return _double(verb, precision, number)
    elif kind is int or kind is UInt or (kind is bool and verb == "b"):
        return format(int(value), verb)
    elif kind in (str, bytes) and verb in "xX":
        digits: str = (value.encode() if kind is str else value).hex()
        return digits.upper() if verb == "X" else digits
    raise EvalError(f"%{verb} cannot format {type_name(value)}")


def _double(verb: str, precision: int, number: float) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "∞" if number > 0 else "-∞"
    if verb == "f":
        return f"{number:,.{precision}f}"
    # Upstream takes the precision of %e for a width, so there are always six decimals.
    mantissa, _, exponent = f"{number:.6e}".partition("e")
    return f"{mantissa}×10{exponent.translate(_SUPERSCRIPT)}"


def _text(meter: Meter, value: Any) -> str:
    kind = type(value)
    if kind is list:
        return f"[{', '.join(_member(meter, element) for element in value)}]"
    if isinstance(value, dict):
        pairs = sorted((_member(meter, from_key(key)), _member(meter, item)) for key, item in as_map(value).items())
        return f"{{{', '.join(f'{key}:{item}' for key, item in pairs)}}}"
    if value is None:
        return "null"
    if kind is Type:
        return str(value)
    if kind in (str, bool, int, UInt, float, bytes, Timestamp, Duration):
        return to_string(value)
    raise EvalError(f"%s cannot format {type_name(value)}")


def _member(meter: Meter, value: Any) -> str:
    """A value inside a list or map, which is written as a CEL literal."""
    kind, text = type(value), _text(meter, value)
    meter.charge(20 + (len(text) >> 3))
    if kind is float:
        return f"{value:.6f}" if math.isfinite(value) else quote(text)
    wrappers: dict[type, str] = {str: "{}", bytes: "b{}", Timestamp: "timestamp({})", Duration: "duration({})"}
    return wrappers[kind].format(quote(text)) if kind in wrappers else text
