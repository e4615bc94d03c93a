"""`'%s'.format([...])`, as version 2 of the strings library prints it: numbers in the en-US locale."""

import functools
import math
import re
from typing import Any

from webhook.cel.errors import EvalError
from webhook.cel.functions import LITERAL_CHECKS, method
from webhook.cel.libraries.standard import to_string
from webhook.cel.libraries.strings import quote
from webhook.cel.operators import as_map
from webhook.cel.times import Duration, Timestamp
from webhook.cel.values import Meter, Type, UInt, from_key, type_name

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
