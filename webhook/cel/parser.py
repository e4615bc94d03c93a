"""Text to syntax tree, with cel-python's grammar and the overrides in kubernetes.lark."""

import functools
import hashlib
import importlib.resources
import importlib.util
import math
import re
import threading
from pathlib import Path
from typing import Any

import lark

from webhook.cel import prebuilt
from webhook.cel.errors import CompileError
from webhook.cel.syntax import MAX_DEPTH, MAX_LENGTH, RESERVED, Expr, decode_integer, decode_string, too_deep

_KEYWORDS = {"true": True, "false": False, "null": None}
_OPERATOR_RULES = {
    "relation_lt": "<",
    "relation_le": "<=",
    "relation_gt": ">",
    "relation_ge": ">=",
    "relation_eq": "==",
    "relation_ne": "!=",
    "relation_in": "in",
    "addition_add": "+",
    "addition_sub": "-",
    "multiplication_mul": "*",
    "multiplication_div": "/",
    "multiplication_mod": "%",
}
_PYTHON_HABITS = {"and": "&&", "or": "||", "=": "==", "#": "//", "&": "&&", "|": "||"}

_building = threading.Lock()


def parse(source: str) -> Expr:
    if len(source) > MAX_LENGTH:
        raise CompileError(f"longer than {MAX_LENGTH:,} characters; move parts into variables or params")
    if surrogate := re.search("[\ud800-\udfff]", source):
        raise CompileError("this is not valid Unicode", surrogate.start())
    with _building:
        parser = _parser()
    try:
        _check_brackets(parser, source)
        tree: Any = parser.parse(source)
    except lark.UnexpectedInput as error:
        raise _explain(error, source) from None
    assert isinstance(tree, Expr)
    return tree


def _check_brackets(parser: lark.Lark, source: str) -> None:
    """Refuse deep nesting before any tree is built. Parentheses count, though they leave no node."""
    if sum(map(source.count, "([{")) <= MAX_DEPTH:
        return
    depth = 0
    for token in parser.lex(source):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth > MAX_DEPTH:
            raise too_deep(token.start_pos or 0)


def _explain(error: lark.UnexpectedInput, source: str) -> CompileError:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        return CompileError("syntax error: the expression ends too early", len(source.rstrip()))
    offset = error.pos_in_stream or 0
    text = source[offset] if token is None else str(token)[:30]
    if text in ("'", '"'):
        return CompileError("syntax error: this string is not closed on its line", offset)
    hint = f"; CEL writes {_PYTHON_HABITS[text]}" if text in _PYTHON_HABITS else ""
    return CompileError(f"syntax error: unexpected '{text}'{hint}", offset)


def read_grammar() -> str:
    # Given a package's name, importlib.resources would import it, and celpy takes a quarter of a second to import.
    # A module that has been created but not run leads to the same files.
    spec = importlib.util.find_spec("celpy")
    assert spec is not None, "cel-python is a declared dependency"
    celpy = importlib.util.module_from_spec(spec)
    files = importlib.resources.files(celpy) / "cel.lark", importlib.resources.files("webhook.cel") / "kubernetes.lark"
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def build_parser(grammar: str) -> lark.Lark:
    """Working out the tables takes about a fifth of a second."""
    return lark.Lark(grammar, parser="lalr", start="expr", maybe_placeholders=False, transformer=_Builder())


def tables_file(grammar: str, folder: str) -> Path:
    """Tables fit one grammar and one release of lark, and a user may have other releases than the build had."""
    return Path(folder, f"tables-{hashlib.sha256(grammar.encode()).hexdigest()[:16]}-lark-{lark.__version__}")


@functools.cache
def _parser() -> lark.Lark:
    grammar = read_grammar()
    tables = tables_file(grammar, prebuilt.FOLDER)
    if not tables.exists():
        return build_parser(grammar)
    with tables.open("rb") as file:
        parser: lark.Lark = lark.Lark.load(file)
    return parser


def _at(token: lark.Token) -> int:
    return token.start_pos or 0


def _name(token: lark.Token) -> str:
    if token in RESERVED or token in _KEYWORDS:
        raise CompileError(f"'{token}' is a reserved word; choose another name", _at(token))
    return str(token)


def _field(token: lark.Token) -> str:
    if token == "in" or token in _KEYWORDS:
        raise CompileError(f"'{token}' cannot follow a dot; write ['{token}']", _at(token))
    return str(token)


def _chain(kind: str, parts: list[Expr]) -> Expr:
    """`a && b && c` is one node, so a long chain is not a deep one."""
    if len(parts) == 1:
        return parts[0]
    left, right = parts
    return left.adopt(right) if left.kind == kind else Expr(kind, left.offset, None, left, right)


class _Builder(lark.Transformer[lark.Token, Expr]):
    """Makes a Node of each grammar rule as the parser reduces it. Methods are named after the rules."""

    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        if data in _OPERATOR_RULES:
            return _OPERATOR_RULES[data], children[0]
        if data in ("member", "primary", "paren_expr"):
            return children[0]
        return lark.Tree(data, children)

    def expr(self, parts: list[Expr]) -> Expr:
        return parts[0] if len(parts) == 1 else Expr("conditional", parts[0].offset, None, *parts)

    def conditionalor(self, parts: list[Expr]) -> Expr:
        return _chain("or", parts)

    def conditionaland(self, parts: list[Expr]) -> Expr:
        return _chain("and", parts)

    def relation(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        (operator, left), right = parts
        return Expr("binary", left.offset, operator, left, right)

    addition = multiplication = relation

    def unary(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        kind, operand = "not" if parts[0].data == "unary_not" else "negate", parts[1]
        # Kubernetes cancels `!!` and `--` while parsing, whatever the operand's type.
        if operand.kind == kind and operand.value == "bare":
            return operand.children[0]
        return Expr(kind, operand.offset, "bare", operand)

    def paren_expr(self, parts: list[Expr]) -> Expr:
        if parts[0].kind in ("not", "negate"):
            parts[0].value = None
        return parts[0]

    def member_dot(self, parts: list[Any]) -> Expr:
        return Expr("select", _at(parts[1]), _field(parts[1]), parts[0])

    def member_dot_optional(self, parts: list[Any]) -> Expr:
        return Expr("select_optional", _at(parts[1]), _field(parts[1]), parts[0])

    def member_dot_arg(self, parts: list[Any]) -> Expr:
        arguments = parts[2].children if len(parts) > 2 else ()
        return Expr("method", _at(parts[1]), _field(parts[1]), parts[0], *arguments)

    def member_index(self, parts: list[Expr]) -> Expr:
        return Expr("index", parts[1].offset, None, *parts)

    def member_index_optional(self, parts: list[Expr]) -> Expr:
        return Expr("index_optional", parts[1].offset, None, *parts)

    def member_object(self, parts: list[Any]) -> Expr:
        entries = [entry.children for entry in parts[1:]]
        pairs = [(entry[:-2], Expr("literal", _at(entry[-2]), str(entry[-2])), entry[-1]) for entry in entries]
        optional = [bool(mark) for mark, _, _ in pairs]
        fields = Expr("map", parts[0].offset, optional, *(node for pair in pairs for node in pair[1:]))
        return Expr("struct", parts[0].offset, None, parts[0], fields)

    def ident(self, parts: list[lark.Token]) -> Expr:
        if parts[0] in _KEYWORDS:
            return Expr("literal", _at(parts[0]), _KEYWORDS[parts[0]])
        return Expr("name", _at(parts[0]), _name(parts[0]))

    def ident_arg(self, parts: list[Any]) -> Expr:
        return Expr("call", _at(parts[0]), _name(parts[0]), *(parts[1].children if len(parts) > 1 else ()))

    dot_ident = ident
    dot_ident_arg = ident_arg

    def list_lit(self, parts: list[Any]) -> Expr:
        entries = [entry.children for entry in parts[1:]]
        return Expr("list", _at(parts[0]), [len(entry) == 2 for entry in entries], *(entry[-1] for entry in entries))

    def map_lit(self, parts: list[Any]) -> Expr:
        entries = [entry.children for entry in parts[1:]]
        optional = [len(entry) == 3 for entry in entries]
        return Expr("map", _at(parts[0]), optional, *(node for entry in entries for node in entry[-2:]))

    def literal(self, parts: list[lark.Token]) -> Expr:
        token, offset = parts[0], _at(parts[0])
        if token.type == "FLOAT_LIT":
            if math.isinf(number := float(token)):
                raise CompileError("this number is too large for a double", offset)
            return Expr("literal", offset, number)
        decode = decode_string if token.type == "QUOTED_LIT" else decode_integer
        return Expr("literal", offset, decode(str(token), offset))
