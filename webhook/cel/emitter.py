"""Builds a Python function from fixed templates.

A template is Python written in this package. Its upper-case names are holes, filled with syntax nodes; what a policy
wrote only ever becomes a constant node, so it cannot become code.
"""

import ast
import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.cel.program import FILENAME, Shape


class Emitted(NamedTuple):
    """A compiled subexpression, with what is known of it at load."""

    code: ast.expr
    kind: type | None = None
    shape: Shape = None
    # Part of an input document, as opposed to something the expression built.
    is_data: bool = False


@functools.cache
def _template(text: str) -> list[ast.stmt]:
    return ast.parse(text).body


class Emitter:
    def __init__(self) -> None:
        self.block: list[ast.stmt] = []
        self.offset = 0
        # Python refuses more than 20 loops and `try` statements inside each other.
        self.nesting = 0
        self._names = 0

    def place(self, node: Any) -> Any:
        """Give `node` the current offset as its line, which is how a failure is traced back to the expression."""
        node.lineno = node.end_lineno = self.offset + 1
        node.col_offset = node.end_col_offset = 0
        return node

    def constant(self, value: Any) -> ast.expr:
        node: ast.expr = self.place(ast.Constant(value))
        return node

    def name(self, identifier: str | None = None) -> ast.Name:
        """A name of the runtime, or a new local."""
        self._names += 1
        node: ast.Name = self.place(ast.Name(identifier or f"_{self._names}", ast.Load()))
        return node

    def expression(self, template: str, **holes: Any) -> ast.expr:
        statement = _template(template)[0]
        assert isinstance(statement, ast.Expr)
        node: ast.expr = self._fill(statement.value, holes)
        return node

    def add(self, template: str, **holes: Any) -> None:
        self.block += self._fill(_template(template), holes)

    def keep(self, code: ast.expr) -> ast.expr:
        """`code` evaluated now, as a local. A literal too, since Python warns of `1['a']` and `1 is None`."""
        if isinstance(code, ast.Name):
            return code
        local = self.name()
        self.add("LOCAL = CODE", LOCAL=local, CODE=code)
        return local

    @contextlib.contextmanager
    def nested(self, levels: int = 0) -> Iterator[list[ast.stmt]]:
        """Collect statements for the body of a compound statement."""
        outer, self.block = self.block, []
        self.nesting += levels
        yield self.block
        self.nesting -= levels
        self.block = outer

    def define(self, name: ast.Name, parameters: str, body: list[ast.stmt]) -> ast.FunctionDef:
        definition: ast.FunctionDef = self._fill(_template(f"def _({parameters}): BODY")[0], {"BODY": body})
        definition.name = name.id
        return definition

    def finish(self, result: ast.expr) -> types.CodeType:
        """The code of `lambda variables, meter: ...`."""
        self.add("return RESULT", RESULT=result)
        module = ast.Module([self.define(self.name("expression"), "variables, meter", self.block)], [])
        constants = compile(module, FILENAME, "exec").co_consts
        return next(constant for constant in constants if isinstance(constant, types.CodeType))

    def _fill(self, node: Any, holes: dict[str, Any]) -> Any:
        kind = type(node)
        if kind is ast.Name:
            if node.id not in holes:
                return self.place(ast.Name(node.id, node.ctx))
            content = holes[node.id]
            return self.place(ast.Name(content.id, node.ctx)) if type(node.ctx) is ast.Store else content
        if kind is list:
            filled = []
            for child in node:
                hole = child.value if type(child) in (ast.Expr, ast.Starred) else None
                if type(hole) is ast.Name and type(holes.get(hole.id)) is list:
                    filled += holes[hole.id]
                else:
                    filled.append(self._fill(child, holes))
            return filled
        # An operator has no parts and no place, so all can share it.
        if not isinstance(node, ast.AST) or not (node._fields or node._attributes):
            return node
        copy = kind(*[self._fill(getattr(node, field, None), holes) for field in node._fields])
        return self.place(copy) if node._attributes else copy
