"""Text to syntax tree, by recursive descent. A parser generator takes longer to start than all the rest of `check`.

    expression  = operation ["?" operation ":" expression]
    operation   = unary {OPERATOR unary}
    unary       = {"!" | "-"} member
    member      = primary {"." ["?"] NAME | "." NAME arguments | "[" ["?"] expression "]" | "{" fields "}"}
    primary     = LITERAL | ["."] NAME [arguments] | "(" expression ")" | "[" items "]" | "{" entries "}"

A question mark may precede each item, entry and field, and a comma may follow the last.
"""

import math
import re
from collections.abc import Callable

from webhook.cel.errors import CompileError
from webhook.cel.syntax import MAX_DEPTH, MAX_LENGTH, RESERVED, Node, decode_integer, decode_string, too_deep
from webhook.cel.tokens import Token, tokens_of

_KEYWORDS = {"true": True, "false": False, "null": None}
# The operators that bind least come first. All group from the left.
_LEVELS = (("||",), ("&&",), ("<", "<=", ">", ">=", "==", "!=", "in"), ("+", "-"), ("*", "/", "%"))
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS, 1) for operator in operators}
_LOGICAL = {"||": "or", "&&": "and"}
_UNARY = {"!": "not", "-": "negate"}
_NUMBERS = ("integer", "double")
_PYTHON_HABITS = {"and": "&&", "or": "||", "=": "==", "#": "//", "&": "&&", "|": "||"}


def parse(source: str) -> Node:
    if len(source) > MAX_LENGTH:
        raise CompileError(f"longer than {MAX_LENGTH:,} characters; move parts into variables or params")
    if surrogate := re.search("[\ud800-\udfff]", source):
        raise CompileError("this is not valid Unicode", surrogate.start())
    return _Parser(source).whole()


class _Parser:
    """Only brackets make it recurse without a bound, so they are counted. A Node checks the depth of the tree."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._tokens = tokens_of(source)
        self._next = next(self._tokens)
        self._open_brackets = 0

    def whole(self) -> Node:
        tree = self._expression()
        if self._next.kind != "end":
            raise self._unexpected()
        return tree

    def _take(self) -> Token:
        token, self._next = self._next, next(self._tokens)
        return token

    def _accept(self, symbol: str) -> bool:
        is_next = self._next.text == symbol
        if is_next:
            self._take()
        return is_next

    def _expect(self, symbol: str) -> None:
        if not self._accept(symbol):
            raise self._unexpected()

    def _word(self) -> Token:
        if self._next.kind != "word":
            raise self._unexpected()
        return self._take()

    def _open(self) -> Token:
        self._open_brackets += 1
        if self._open_brackets > MAX_DEPTH:
            raise too_deep(self._next.offset)
        return self._take()

    def _close(self, bracket: str) -> None:
        self._expect(bracket)
        self._open_brackets -= 1

    def _unexpected(self) -> CompileError:
        kind, text, offset = self._next
        if kind == "end":
            return CompileError("syntax error: the expression ends too early", len(self._source.rstrip()))
        if text in ("'", '"'):
            return CompileError("syntax error: this string is not closed on its line", offset)
        hint = f"; CEL writes {_PYTHON_HABITS[text]}" if text in _PYTHON_HABITS else ""
        return CompileError(f"syntax error: unexpected '{text[:30]}'{hint}", offset)

    def _expression(self) -> Node:
        branches = []
        node = self._operation()
        while self._accept("?"):
            branches.append((node, self._operation()))
            self._expect(":")
            node = self._operation()
        for test, then in reversed(branches):
            node = Node("conditional", test.offset, None, test, then, node)
        return node

    def _operation(self, above: int = 0) -> Node:
        """It takes only operators whose precedence is above the given one."""
        left = self._unary()
        while (level := _PRECEDENCE.get(self._next.text, 0)) > above:
            operator = self._take().text
            left = _joined(operator, left, self._operation(level))
        return left

    def _unary(self) -> Node:
        operators = []
        while self._next.text in _UNARY:
            operators.append(self._take())
        # A minus that touches a number is part of it, or the least integer could not be written.
        if operators and self._next.kind in _NUMBERS and self._source[self._next.offset - 1] == "-":
            self._next = Token(self._next.kind, f"-{self._next.text}", operators.pop().offset)
        node = operand = self._member()
        for operator in reversed(operators):
            kind = _UNARY[operator.text]
            # Kubernetes cancels `!!` and `--` while parsing, whatever the operand's type, but not across parentheses.
            cancels = node is not operand and node.kind == kind
            node = node.children[0] if cancels else Node(kind, node.offset, None, node)
        return node

    def _member(self) -> Node:
        node = self._primary()
        while True:
            if self._accept("."):
                node = self._selection(node)
            elif self._next.text == "[":
                node = self._index(node)
            elif self._next.text == "{":
                fields = self._collection("map", node.offset, "}", self._field)
                node = Node("struct", node.offset, None, node, fields)
            else:
                return node

    def _selection(self, holder: Node) -> Node:
        is_optional = self._accept("?")
        _, name, offset = self._word()
        if name == "in" or name in _KEYWORDS:
            raise CompileError(f"'{name}' cannot follow a dot; write ['{name}']", offset)
        if is_optional:
            return Node("select_optional", offset, name, holder)
        if self._next.text == "(":
            return Node("method", offset, name, holder, *self._arguments())
        return Node("select", offset, name, holder)

    def _index(self, holder: Node) -> Node:
        self._open()
        kind = "index_optional" if self._accept("?") else "index"
        key = self._expression()
        self._close("]")
        return Node(kind, key.offset, None, holder, key)

    def _primary(self) -> Node:
        kind, text, offset = self._next
        if kind == "string" or kind in _NUMBERS:
            return Node("literal", offset, _literal(self._take()))
        if text == "[":
            return self._collection("list", offset, "]", lambda: [self._expression()])
        if text == "{":
            return self._collection("map", offset, "}", self._entry)
        if text == "(":
            self._open()
            inner = self._expression()
            self._close(")")
            return inner
        self._accept(".")
        return self._name_or_call()

    def _name_or_call(self) -> Node:
        _, name, offset = self._word()
        is_call = self._next.text == "("
        if name in _KEYWORDS and not is_call:
            return Node("literal", offset, _KEYWORDS[name])
        if name in RESERVED or name in _KEYWORDS:
            raise CompileError(f"'{name}' is a reserved word; choose another name", offset)
        return Node("call", offset, name, *self._arguments()) if is_call else Node("name", offset, name)

    def _arguments(self) -> list[Node]:
        self._open()
        arguments = [] if self._next.text == ")" else [self._expression()]
        while self._accept(","):
            arguments.append(self._expression())
        self._close(")")
        return arguments

    def _collection(self, kind: str, offset: int, closing: str, read_entry: Callable[[], list[Node]]) -> Node:
        """A list or a map. Its `value` says of each entry whether it is optional."""
        self._open()
        optional, children = [], []
        # Kubernetes takes `[,]` for an empty list.
        has_more = not self._accept(",")
        while has_more and self._next.text != closing:
            optional.append(self._accept("?"))
            children += read_entry()
            has_more = self._accept(",")
        self._close(closing)
        return Node(kind, offset, optional, *children)

    def _entry(self) -> list[Node]:
        key = self._expression()
        self._expect(":")
        return [key, self._expression()]

    def _field(self) -> list[Node]:
        name = self._word()
        self._expect(":")
        return [Node("literal", name.offset, name.text), self._expression()]


def _joined(operator: str, left: Node, right: Node) -> Node:
    if operator not in _LOGICAL:
        return Node("binary", left.offset, operator, left, right)
    # `a && b && c` is one node, so a long chain is not a deep one.
    kind = _LOGICAL[operator]
    return left.adopt(right) if left.kind == kind else Node(kind, left.offset, None, left, right)


def _literal(token: Token) -> object:
    if token.kind == "string":
        return decode_string(token.text, token.offset)
    if token.kind == "integer":
        return decode_integer(token.text, token.offset)
    if math.isinf(number := float(token.text)):
        raise CompileError("this number is too large for a double", token.offset)
    return number
