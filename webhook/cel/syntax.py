"""The syntax tree, and the decoding of literals."""

import re
from collections.abc import Iterator
from typing import Any

from webhook.cel.errors import CompileError
from webhook.cel.values import MAX_INT, MAX_UINT, MIN_INT, UInt

# Kubernetes' limits.
MAX_LENGTH = 100_000
MAX_DEPTH = 250

_WORDS = "as break const continue else for function if import in let loop package namespace return var void while"
# These cannot be names.
RESERVED = frozenset(_WORDS.split())


class Expr:
    """One operation. `value` is its constant part: a literal, a name, an operator, or which entries are optional."""

    __slots__ = ("children", "depth", "kind", "offset", "size", "value")

    def __init__(self, kind: str, offset: int, value: Any = None, *children: "Expr") -> None:
        self.kind = kind
        self.offset = offset
        self.value = value
        self.children: list[Expr] = []
        self.depth = self.size = 1
        for child in children:
            self.adopt(child)

    def adopt(self, child: "Expr") -> "Expr":
        self.children.append(child)
        self.size += child.size
        self.depth = max(self.depth, child.depth + 1)
        if self.depth > MAX_DEPTH:
            raise too_deep(self.offset)
        return self

    def walk(self) -> Iterator["Expr"]:
        """This node and all below it."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)


def too_deep(offset: int) -> CompileError:
    return CompileError(f"nested more than {MAX_DEPTH} deep; move parts into variables", offset)


def decode_integer(text: str, offset: int) -> int:
    unsigned = text[-1] in "uU"
    digits = text.rstrip("uU")
    low, high = (0, MAX_UINT) if unsigned else (MIN_INT, MAX_INT)
    # The length test keeps int() from refusing thousands of digits in its own words.
    if len(digits) > 100 or not low <= (number := int(digits, 16 if "x" in digits else 10)) <= high:
        raise CompileError("this integer does not fit in 64 bits", offset)
    return UInt(number) if unsigned else number


_ESCAPE = re.compile(r"\\(?:([0-3][0-7]{2})|[xX]([0-9a-fA-F]{2})|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(.))", re.DOTALL)
_SIMPLE_ESCAPES = dict(zip("abfnrtv\\'\"`?", "\a\b\f\n\r\t\v\\'\"`?", strict=True))


def decode_string(token: str, offset: int) -> str | bytes:
    """The value of a string or bytes literal, given with its prefix and quotes."""
    quoted = token.lstrip("rRbB")
    prefix = token[: len(token) - len(quoted)].lower()
    width = 3 if quoted[:3] in ('"""', "'''") else 1
    body = quoted[width:-width].replace("\r\n", "\n").replace("\r", "\n")
    binary = "b" in prefix
    if binary:
        # One character per byte, so that an escape can stand for a single byte.
        body = body.encode().decode("latin-1")

    def unescape(match: re.Match[str]) -> str:
        octal, hexadecimal, unicode, simple = match.groups()
        if octal or hexadecimal:
            return chr(int(octal, 8) if octal else int(hexadecimal, 16))
        if simple in _SIMPLE_ESCAPES:
            return _SIMPLE_ESCAPES[simple]
        if unicode and not binary:
            code = int(unicode[1:], 16)
            if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
                return chr(code)
        place = offset + len(prefix) + width + match.start()
        raise CompileError(f"invalid escape {match[0]}; double the backslash, or use a raw string r'...'", place)

    if "r" not in prefix:
        body = _ESCAPE.sub(unescape, body)
    return body.encode("latin-1") if binary else body
