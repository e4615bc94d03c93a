"""String functions. Positions count code points."""

from typing import Any

from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method
from webhook.cel.values import Meter, type_name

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
