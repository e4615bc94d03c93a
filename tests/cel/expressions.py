"""Random expressions over random JSON, for comparing our evaluator with others.

A form is an expression with holes, such as `<I> + <I>`. The letter of a hole is the type of its operand: I is int, U
uint, D double, S string, B bool, L a list of ints, M a map from strings to ints, Y bytes, T timestamp, P duration (a
period), and A any of them. A table of forms is keyed by the type of the result.
"""

import math
import re
from typing import NamedTuple

INTS = [0, 1, -1, 2, 3, -7, 10, 2**31, 2**63 - 1, -(2**63) + 1]
DOUBLES = [0.0, 1.0, -1.5, 2.5, 1e10]
STRINGS = ["", "a", "ab", "b a", "A", "1", "-2", "é", "true"]
TIMESTAMPS = [
    "1970-01-01T00:00:00Z",
    "2024-02-29T23:59:59.5Z",
    "2025-03-09T02:30:00-08:00",
    "2025-12-31T23:30:00+05:30",
    "9999-12-30T12:00:00Z",
]
DURATIONS = ["0s", "1s", "-90s", "1.5s", "250ms", "1h30m", "-25h", "8760h", "2000000h"]
JSON_LITERALS = {"I": INTS, "D": DOUBLES, "S": STRINGS}
# JSON lacks these types, so they cannot be read from the document.
OTHER_LITERALS = {
    "U": [f"{number}u" for number in (0, 1, 5, 2**64 - 1)],
    "Y": ["b''", "b'a'", "b'ab'", "b'é'", r"b'\xff'", r"b'\000a'"],
    "T": [f"timestamp('{text}')" for text in TIMESTAMPS],
    "P": [f"duration('{text}')" for text in DURATIONS],
}
STANDARD_FORMS = {
    "I": "<I> + <I>; <I> - <I>; <I> * <I>; <I> / <I>; <I> % <I>; -(<I>); size(<S>); size(<L>); size(<M>); int(<D>); "
    "int(<U>); int(<S>); <L>[<I>]; <M>[<S>]",
    "U": "<U> + <U>; <U> - <U>; <U> * <U>; <U> / <U>; <U> % <U>; uint(<I>)",
    "D": "<D> + <D>; <D> - <D>; <D> * <D>; <D> / 2.5; -(<D>); double(<I>)",
    "S": "<S> + <S>; string(<I>); string(<U>)",
    "B": "<B> && <B>; <B> || <B>; !(<B>); dyn(<A>) == dyn(<A>); dyn(<A>) != dyn(<A>); <I> < <I>; <S> <= <S>; "
    "dyn(<I>) > dyn(<D>); dyn(<U>) >= dyn(<I>); <I> in <L>; <S> in <M>; has(<M>.a); <S>.contains(<S>); "
    "<S>.startsWith(<S>); <S>.endsWith(<S>); <S>.matches('^a.?$'); <L>.all(x, <I> / x > 0); <L>.exists(x, x == <I>); "
    "<L>.exists_one(x, x > <I>); <M>.exists(k, k == <S>); type(dyn(<A>)) == type(dyn(<A>))",
    "L": "[<I>, <I>]; <L> + <L>; <L>.map(x, x * <I>); <L>.filter(x, x < <I>); <L>.map(x, <B>, x)",
    "M": "{'a': <I>}; {<S>: <I>, 'z': <I>}",
}
_HOLE = re.compile("<([A-Z])>")


class Generated(NamedTuple):
    """An expression, with the form and the operands that it was made of. Each operand can be evaluated alone."""

    source: str
    form: str = ""
    operands: tuple["Generated", ...] = ()


def joined(*tables):
    """The forms of all these tables, as a list for each type."""
    forms = {}
    for table in tables:
        for kind, text in table.items():
            forms.setdefault(kind, []).extend(text.split("; "))
    return forms


def holes(form):
    return _HOLE.findall(form)


def expression(chance, forms, kind, depth):
    kind = chance.choice(list(forms)) if kind == "A" else kind
    if chance.random() < 0.04:
        # Kubernetes' CEL is cel-go, which differs from C++ on a wrong type as a container or a key, and in int(true).
        return Generated("object.any" if kind in "IUDB" and chance.random() < 0.5 else "object.absent")
    if depth and chance.random() < 0.85:
        form = chance.choice([*forms[kind], f"<B> ? <{kind}> : <{kind}>"])
        operands = tuple(expression(chance, forms, hole, depth - 1) for hole in holes(form))
        sources = (operand.source for operand in operands)
        return Generated(f"({_HOLE.sub(lambda _: next(sources), form)})", form, operands)
    if kind in JSON_LITERALS and chance.random() < 0.6:
        return Generated(f"({chance.choice(JSON_LITERALS[kind])!r})")
    return Generated(chance.choice(OTHER_LITERALS[kind]) if kind in OTHER_LITERALS else f"object.{kind}")


def document(chance):
    values = {
        "I": chance.choice(INTS),
        "D": chance.choice(DOUBLES),
        "S": chance.choice(STRINGS),
        "B": chance.random() < 0.5,
        "L": chance.choices(INTS[:7], k=chance.randrange(4)),
        "M": {key: chance.choice(INTS) for key in chance.sample("abc", chance.randrange(4))},
    }
    return values | {"any": chance.choice([None, *(values[kind] for kind in "IDSLM")])}


def typed(value):
    """With the differences that Python's == hides."""
    if isinstance(value, list):
        return list(map(typed, value))
    if isinstance(value, dict):
        return {str(key).lower() if type(key) is bool else str(key): typed(item) for key, item in value.items()}
    if type(value) is float and not math.isfinite(value):
        value = {math.inf: "+Inf", -math.inf: "-Inf"}.get(value, "NaN")
    return type(value).__name__, value
