"""The constructs that decide what gets evaluated: `&&`, `||`, comprehensions, and the lazy methods of optionals."""

import ast
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from webhook.cel.emitter import Emitted, Emitter
from webhook.cel.errors import CompileError
from webhook.cel.syntax import Expr
from webhook.cel.values import Maybe

_ABSORBING = "try:\n BODY\nexcept ERRORS as caught:\n ERROR = absorb(meter, ERROR, caught)"


class OperandCompiler(Protocol):
    """What a macro needs of the compiler in order to compile its own operands."""

    out: Emitter

    def value(self, node: Expr) -> Emitted: ...

    def condition(self, node: Expr) -> ast.expr: ...

    def binding(self, names: dict[str, Emitted]) -> AbstractContextManager[None]: ...


def logic(compiler: OperandCompiler, node: Expr) -> Emitted:
    """An operand that decides the result wins over an error in any other, whatever their order."""
    out = compiler.out
    result, error = out.name(), out.name()
    undecided = result if node.kind == "and" else out.expression("not RESULT", RESULT=result)
    out.add("RESULT = START; ERROR = None", RESULT=result, ERROR=error, START=out.constant(node.kind == "and"))

    def attempt(operand: Expr) -> None:
        with out.nested(1) as body:
            out.add("RESULT = TEST", RESULT=result, TEST=compiler.condition(operand))
        out.add(_ABSORBING, BODY=body, ERROR=error)

    first, *middle, last = node.children
    attempt(first)
    with out.nested() as rest:
        for operand in middle:
            with out.nested() as step:
                attempt(operand)
            out.add("if UNDECIDED:\n STEP", UNDECIDED=undecided, STEP=step)
        with out.nested() as step:
            out.add("RESULT = TEST", RESULT=result, TEST=compiler.condition(last))
            out.add("if UNDECIDED and ERROR is not None: raise ERROR", UNDECIDED=undecided, ERROR=error)
        out.add("if UNDECIDED:\n STEP" if middle else "STEP", UNDECIDED=undecided, STEP=step)
    out.add("if UNDECIDED:\n REST", UNDECIDED=undecided, REST=rest)
    return Emitted(result, bool)


class _Loop:
    """The frame of a comprehension: what it ranges over, its variables, and its cost, paid before it starts."""

    def __init__(self, compiler: OperandCompiler, node: Expr, variables: int) -> None:
        self.compiler = compiler
        self.out = out = compiler.out
        target, *arguments = node.children
        names, self.steps = [_variable_name(name) for name in arguments[:variables]], arguments[variables:]
        if len(set(names)) < variables:
            raise CompileError("the two variables need different names", arguments[1].offset)
        self.range = compiler.value(target)
        source = "entries(X)" if variables == 2 else "X if type(X) is list else elements(X)"
        self.items = out.keep(out.expression(source, X=out.keep(self.range.code)))
        weight = out.constant(sum(step.size for step in self.steps) + 2 * variables)
        out.add("meter.left -= len(ITEMS) * WEIGHT\nif meter.left < 0: meter.refill()", ITEMS=self.items, WEIGHT=weight)
        self.locals = [out.name() for _ in names]
        element = self.range.shape[0] if isinstance(self.range.shape, list) else None
        self.bindings = {name: Emitted(local) for name, local in zip(names, self.locals, strict=True)}
        self.bindings[names[-1]] = Emitted(self.locals[-1], None, element, self.range.is_data)
        self.result = out.name()

    def close(self, body: list[ast.stmt], finish: list[ast.stmt]) -> None:
        header = "for FIRST, LAST in ITEMS" if len(self.locals) == 2 else "for LAST in ITEMS"
        holes = {"FIRST": self.locals[0], "LAST": self.locals[-1], "ITEMS": self.items, "BODY": body, "FINISH": finish}
        self.out.add(header + ":\n BODY\nelse:\n FINISH", **holes)

    def quantify(self, wanted: bool) -> Emitted:
        """`exists` looks for a true, `all` for a false."""
        out, error = self.out, self.out.name()
        out.add("RESULT = START; ERROR = None", RESULT=self.result, ERROR=error, START=out.constant(not wanted))
        with self.compiler.binding(self.bindings), out.nested(1) as body:
            with out.nested(1) as attempt:
                found = "if TEST: RESULT = True; break" if wanted else "if not TEST: RESULT = False; break"
                out.add(found, TEST=self.compiler.condition(self.steps[0]), RESULT=self.result)
            out.add(_ABSORBING, BODY=attempt, ERROR=error)
        with out.nested() as finish:
            out.add("if ERROR is not None: raise ERROR", ERROR=error)
        self.close(body, finish)
        return Emitted(self.result, bool)

    def collect(self, start: str, step: str, test: Expr | None, transform: Expr | None) -> Emitted:
        """Run the `step` template for each element that passes `test`. Returns what is known of one result."""
        out = self.out
        out.add(f"RESULT = {start}", RESULT=self.result)
        with self.compiler.binding(self.bindings), out.nested(1) as body:
            if test is not None:
                out.add("if not TEST: continue", TEST=self.compiler.condition(test))
            value = Emitted(self.locals[0]) if transform is None else self.compiler.value(transform)
            out.add(step, RESULT=self.result, KEY=self.locals[0], VALUE=value.code)
        self.close(body, [])
        return value

    def transform(self, start: str, step: str) -> Emitted:
        return self.collect(start, step, self.steps[0] if len(self.steps) == 2 else None, self.steps[-1])


def _variable_name(node: Expr) -> str:
    if node.kind != "name":
        raise CompileError("expected the name of a variable here", node.offset)
    return str(node.value)


def _all(loop: _Loop) -> Emitted:
    return loop.quantify(False)


def _exists(loop: _Loop) -> Emitted:
    return loop.quantify(True)


def _exists_one(loop: _Loop) -> Emitted:
    loop.collect("0", "RESULT += 1", loop.steps[0], None)
    return Emitted(loop.out.expression("RESULT == 1", RESULT=loop.result), bool)


def _filter(loop: _Loop) -> Emitted:
    loop.collect("[]", "RESULT.append(VALUE)", loop.steps[0], None)
    return Emitted(loop.result, list, loop.range.shape if isinstance(loop.range.shape, list) else None)


def _map(loop: _Loop) -> Emitted:
    return Emitted(loop.result, list, [loop.transform("[]", "RESULT.append(VALUE)").shape])


def _transform_map(loop: _Loop) -> Emitted:
    loop.transform("{}", "RESULT[to_key(KEY)] = VALUE")
    return Emitted(loop.result, dict)


def _transform_map_entry(loop: _Loop) -> Emitted:
    loop.transform("{}", "insert_entries(meter, RESULT, VALUE)")
    return Emitted(loop.result, dict)


def _sort_by(loop: _Loop) -> Emitted:
    loop.transform("[]", "RESULT.append(VALUE)")
    code = loop.out.expression("sort_by(meter, ITEMS, KEYS)", ITEMS=loop.items, KEYS=loop.result)
    return Emitted(code, list, loop.range.shape)


def _or_else(compiler: OperandCompiler, node: Expr) -> Emitted:
    """`a.or(b)` and `a.orValue(b)` evaluate `b` only if `a` is empty."""
    out, result = compiler.out, compiler.out.name()
    optional = compiler.value(node.children[0])
    out.add("RESULT = CODE", RESULT=result, CODE=optional.code)
    with out.nested() as fallback:
        out.add("RESULT = CODE", RESULT=result, CODE=compiler.value(node.children[1]).code)
    template = "if RESULT is NOTHING:\n FALLBACK"
    if node.value == "orValue":
        template += "\nelif type(RESULT) is Maybe:\n RESULT = RESULT.value"
    out.add(template, RESULT=result, FALLBACK=fallback)
    return Emitted(result, None, optional.shape)


def _optional_map(compiler: OperandCompiler, node: Expr) -> Emitted:
    out, result, local = compiler.out, compiler.out.name(), compiler.out.name()
    target, name, transform = node.children
    optional = compiler.value(target)
    out.add("RESULT = as_optional(CODE)", RESULT=result, CODE=optional.code)
    with compiler.binding({_variable_name(name): Emitted(local, None, optional.shape)}), out.nested() as body:
        out.add("LOCAL = RESULT.value", LOCAL=local, RESULT=result)
        step = "RESULT = Maybe(CODE)" if node.value == "optMap" else "RESULT = as_optional(CODE)"
        out.add(step, RESULT=result, CODE=compiler.value(transform).code)
    out.add("if RESULT is not NOTHING:\n BODY", RESULT=result, BODY=body)
    return Emitted(result, Maybe)


class Macro(NamedTuple):
    name: str
    arguments: int


def _comprehension(variables: int, expand: Callable[[_Loop], Emitted]) -> Callable[[OperandCompiler, Expr], Emitted]:
    return lambda compiler, node: expand(_Loop(compiler, node, variables))


MACROS: dict[Macro, Callable[[OperandCompiler, Expr], Emitted]] = {
    Macro("all", 2): _comprehension(1, _all),
    Macro("all", 3): _comprehension(2, _all),
    Macro("exists", 2): _comprehension(1, _exists),
    Macro("exists", 3): _comprehension(2, _exists),
    Macro("exists_one", 2): _comprehension(1, _exists_one),
    Macro("exists_one", 3): _comprehension(2, _exists_one),
    Macro("existsOne", 3): _comprehension(2, _exists_one),
    Macro("filter", 2): _comprehension(1, _filter),
    Macro("map", 2): _comprehension(1, _map),
    Macro("map", 3): _comprehension(1, _map),
    Macro("sortBy", 2): _comprehension(1, _sort_by),
    Macro("transformList", 3): _comprehension(2, _map),
    Macro("transformList", 4): _comprehension(2, _map),
    Macro("transformMap", 3): _comprehension(2, _transform_map),
    Macro("transformMap", 4): _comprehension(2, _transform_map),
    Macro("transformMapEntry", 3): _comprehension(2, _transform_map_entry),
    Macro("transformMapEntry", 4): _comprehension(2, _transform_map_entry),
    Macro("or", 1): _or_else,
    Macro("orValue", 1): _or_else,
    Macro("optMap", 2): _optional_map,
    Macro("optFlatMap", 2): _optional_map,
}
