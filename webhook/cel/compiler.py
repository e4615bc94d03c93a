"""Syntax tree to Python function: resolves names, and inlines an operator where the operands' types allow it."""

import ast
import contextlib
from collections.abc import Collection, Iterator, Mapping

from webhook.cel import macros
from webhook.cel.emitter import Emitted, Emitter
from webhook.cel.errors import CompileError, EvalError
from webhook.cel.functions import LITERAL_CHECKS, OVERLOADS, Signature
from webhook.cel.program import Program, Shape
from webhook.cel.syntax import Expr
from webhook.cel.values import MAX_INT, MIN_INT, Maybe, Type, UInt, class_name
from webhook.text import suggestion

# Kyverno adds libraries to Kubernetes' CEL. None is here, and an error about one says whose it is.

# Their functions are called on these names, as in `resource.Get(...)`.
RECEIVERS = frozenset(
    {"resource", "http", "globalContext", "image", "user", "hash", "math", "json", "yaml", "x509", "transform", "gzip"}
    | {"time", "random", "cel", "base64", "regex", "proto"}
)
# The library of each function that is called by its bare name.
FUNCTIONS = {
    **dict.fromkeys(("image", "isImage", "parseImageReference"), "image"),
    **dict.fromkeys(("md5", "sha1", "sha256"), "hash"),
    "parseServiceAccount": "user",
    "listObjToMap": "transform",
    "random": "random",
}
_INSTEAD = {
    "resource": "a traingate Policy can look objects up with `reads`",
    "image": "a traingate Policy has each image's parts in workload.images",
    "cel": "use `variables`",
}


def refusal(unknown: str, library: str) -> str:
    remedy = _INSTEAD.get(library, "do without it, or leave this policy to Kyverno")
    return f"unknown {unknown}: Kyverno's {library} library is not part of Kubernetes' CEL; {remedy}"


_TYPES = frozenset(
    {"bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"}
    | {"google.protobuf.Duration", "google.protobuf.Timestamp", "net.CIDR", "net.IP"}
)
# The types that can be built. That of a part of an object has its path after it, as in `Object.spec`.
JSON_PATCH, OBJECT = "JSONPatch", "Object"
_JSON_PATCH_FIELDS = ("op", "path", "from", "value")
_MAX_NESTING = 12
# Longer literals go through the metered function.
_MAX_INLINE_LITERAL = 256

_ARITHMETIC = {
    "+": "add(meter, A, B)",
    "-": "subtract(A, B)",
    "*": "multiply(A, B)",
    "/": "divide(A, B)",
    "%": "modulo(A, B)",
}
# The calls that policies make most, written out for their usual argument types. CALL is the general case.
_INLINE_CALLS = {
    Signature("size", False, 1): "len(A) if type(A) in SIZED else CALL",
    Signature("size", True, 1): "len(A) if type(A) in SIZED else CALL",
    Signature("hasValue", True, 1): "A is not NOTHING if type(A) is Maybe else CALL",
}
_INLINE_CALLS_WITH_LITERAL = {
    Signature("startsWith", True, 2): "A.startswith(B) if type(A) is str else CALL",
    Signature("endsWith", True, 2): "A.endswith(B) if type(A) is str else CALL",
}


def dotted(node: Expr) -> str | None:
    """`a.b.c` as text, if the node is nothing more."""
    if node.kind == "name":
        return str(node.value)
    prefix = dotted(node.children[0]) if node.kind == "select" else None
    return prefix and f"{prefix}.{node.value}"


def _is_short_string(node: Expr) -> bool:
    return node.kind == "literal" and type(node.value) is str and len(node.value) <= _MAX_INLINE_LITERAL


class Compiler:
    """Compiles one expression. Each `_kind` method compiles the nodes of that kind."""

    def __init__(self, variables: Mapping[str, Shape], documents: Collection[str]) -> None:
        self.out = Emitter()
        self._variables = variables
        self._documents = documents
        self._locals: dict[str, Emitted] = {}
        self._reads: set[str] = set()

    def compile(self, source: str, tree: Expr) -> Program:
        result = self.value(tree)
        code = self.out.finish(result.code)
        returns = class_name(result.kind) if result.kind else None
        return Program(source, code, frozenset(self._reads), returns, result.shape)

    def value(self, node: Expr) -> Emitted:
        out = self.out
        if out.nesting > _MAX_NESTING and node.children:
            return self._in_own_function(node)
        outer, out.offset = out.offset, node.offset
        value: Emitted = getattr(self, f"_{node.kind}")(node)
        out.offset = outer
        return value

    def condition(self, node: Expr) -> ast.expr:
        """Code for a value that must be a bool: Python would accept anything."""
        value = self.value(node)
        if value.kind is bool:
            return value.code
        return self.out.expression("X if type(X) is bool else not_bool(X)", X=self.out.keep(value.code))

    @contextlib.contextmanager
    def binding(self, names: dict[str, Emitted]) -> Iterator[None]:
        outer, self._locals = self._locals, self._locals | names
        yield
        self._locals = outer

    def _in_own_function(self, node: Expr) -> Emitted:
        out, name = self.out, self.out.name()
        with out.nested(-out.nesting) as body:
            value = self.value(node)
            out.add("return RESULT", RESULT=value.code)
        out.block.append(out.define(name, "", body))
        return value._replace(code=out.expression("NAME()", NAME=name))

    def _literal(self, node: Expr) -> Emitted:
        if type(node.value) is UInt:
            return Emitted(self.out.expression("UInt(X)", X=self.out.constant(int(node.value))), UInt)
        return Emitted(self.out.constant(node.value), type(node.value))

    def _name(self, node: Expr) -> Emitted:
        name = node.value
        if name in self._locals:
            return self._locals[name]
        if name in self._variables:
            self._reads.add(name)
            code = self.out.expression("variables[NAME]", NAME=self.out.constant(name))
            return Emitted(code, None, self._variables[name], name in self._documents)
        if name in _TYPES:
            return self._type(name)
        known = [*self._locals, *self._variables]
        hint = f"; CEL writes {name.lower()}" if name in ("True", "False") else suggestion(name, known)
        raise CompileError(f"unknown variable '{name}'{hint}", node.offset)

    def _type(self, name: str) -> Emitted:
        return Emitted(self.out.expression("Type(NAME)", NAME=self.out.constant(name)), Type)

    def _field(self, holder: Expr, field: str, offset: int) -> tuple[Emitted, Shape]:
        """The compiled holder of a field, and the field's shape."""
        value = self.value(holder)
        is_variable = holder.kind == "name" and holder.value not in self._locals
        self._reads.add(f"{holder.value if is_variable else ''}.{field}")
        if not isinstance(value.shape, dict):
            return value, None
        if field not in value.shape:
            owner = dotted(holder) or "this value"
            raise CompileError(f"{owner} has no field '{field}'{suggestion(field, value.shape)}", offset)
        return value, value.shape[field]

    def _select(self, node: Expr) -> Emitted:
        if (name := dotted(node)) in _TYPES and name.partition(".")[0] not in self._locals:
            return self._type(name)
        holder, shape = self._field(node.children[0], node.value, node.offset)
        target = holder.code if holder.kind is None else self.out.keep(holder.code)
        code = self.out.expression("X[FIELD]", X=target, FIELD=self.out.constant(node.value))
        return Emitted(code, None, shape, holder.is_data)

    def _select_optional(self, node: Expr) -> Emitted:
        holder, shape = self._field(node.children[0], node.value, node.offset)
        code = self.out.expression("select_optional(X, FIELD)", X=holder.code, FIELD=self.out.constant(node.value))
        return Emitted(code, Maybe, shape)

    def _index(self, node: Expr) -> Emitted:
        container, key = node.children
        optional = node.kind == "index_optional"
        if key.kind == "literal" and type(key.value) is str:
            selection = Expr("select", key.offset, key.value, container)
            return self._select_optional(selection) if optional else self._select(selection)
        holder = self.value(container)
        template = "index_optional(X, KEY)" if optional else "index(X, KEY)"
        code = self.out.expression(template, X=holder.code, KEY=self.value(key).code)
        shape = holder.shape[0] if isinstance(holder.shape, list) else None
        return Emitted(code, Maybe if optional else None, shape, holder.is_data and not optional)

    _index_optional = _index

    def _has(self, node: Expr) -> Emitted:
        if len(node.children) != 1 or node.children[0].kind != "select":
            raise CompileError("has() takes one field selection, as in has(a.b); for a key write 'b' in a", node.offset)
        selection = node.children[0]
        holder, _ = self._field(selection.children[0], selection.value, selection.offset)
        template = "FIELD in X if type(X) is dict else has_field(X, FIELD)"
        field = self.out.constant(selection.value)
        return Emitted(self.out.expression(template, X=self.out.keep(holder.code), FIELD=field), bool)

    def _list(self, node: Expr) -> Emitted:
        template = "build_list(OPTIONAL, [*ITEMS])" if any(node.value) else "[*ITEMS]"
        items = [self.value(child).code for child in node.children]
        return Emitted(self.out.expression(template, OPTIONAL=self.out.constant(tuple(node.value)), ITEMS=items), list)

    def _map(self, node: Expr) -> Emitted:
        items = [self.value(child).code for child in node.children]
        if not any(node.value) and all(map(_is_short_string, node.children[::2])):
            return Emitted(self.out.place(ast.Dict([*items[::2]], items[1::2])), dict)
        optional = self.out.constant(tuple(node.value))
        return Emitted(self.out.expression("build_map(OPTIONAL, [*ITEMS])", OPTIONAL=optional, ITEMS=items), dict)

    def _struct(self, node: Expr) -> Emitted:
        name, fields = node.children
        type_name = dotted(name) or ""
        if type_name.partition(".")[0] == OBJECT:
            return self._map(fields)
        if type_name != JSON_PATCH:
            problem = "only Object{} and JSONPatch{} can be built; a map is {'key': value}"
            raise CompileError(problem, node.offset)
        for key in fields.children[::2]:
            if key.value not in _JSON_PATCH_FIELDS:
                hint = suggestion(key.value, _JSON_PATCH_FIELDS)
                raise CompileError(f"JSONPatch has no field '{key.value}'{hint}", key.offset)
        return self._map(fields)

    def _not(self, node: Expr) -> Emitted:
        return Emitted(self.out.expression("not X", X=self.condition(node.children[0])), bool)

    def _negate(self, node: Expr) -> Emitted:
        operand = self.value(node.children[0])
        return Emitted(self.out.expression("negate(X)", X=operand.code), operand.kind)

    def _and(self, node: Expr) -> Emitted:
        return macros.logic(self, node)

    _or = _and

    def _conditional(self, node: Expr) -> Emitted:
        out, result = self.out, self.out.name()
        test = self.condition(node.children[0])
        blocks, values = [], []
        for branch in node.children[1:]:
            with out.nested() as block:
                values.append(self.value(branch))
                out.add("RESULT = CODE", RESULT=result, CODE=values[-1].code)
            blocks.append(block)
        out.add("if TEST:\n THEN\nelse:\n OTHERWISE", TEST=test, THEN=blocks[0], OTHERWISE=blocks[1])
        then, otherwise = values
        return Emitted(
            result, then.kind if then.kind is otherwise.kind else None, _common_shape(node.children[1:], values)
        )

    def _binary(self, node: Expr) -> Emitted:
        out, operator = self.out, node.value
        if operator == "in":
            return self._membership(*node.children)
        left, right = values = [self.value(child) for child in node.children]
        if operator in ("==", "!="):
            code = self._equality(node, left, right)
            return Emitted(code if operator == "==" else out.expression("not X", X=code), bool)
        both_int = left.kind is int and right.kind is int
        if operator in _ARITHMETIC:
            if both_int and operator in "+-*":
                exact = out.keep(out.expression(f"A {operator} B", A=left.code, B=right.code))
                return Emitted(out.expression(f"X if {MIN_INT} <= X <= {MAX_INT} else overflow()", X=exact), int)
            # Only times mix types in arithmetic, so for the rest one known operand gives the result's type.
            kind = next((v.kind for v in values if v.kind in (int, UInt, float, str, bytes, list)), None)
            code = out.expression(_ARITHMETIC[operator], A=left.code, B=right.code)
            return Emitted(code, kind, _common_shape(node.children, values))
        if both_int:
            return Emitted(out.expression(f"A {operator} B", A=left.code, B=right.code), bool)
        template = f"A {operator} B if type(A) is int and type(B) is int else order(meter, A, B) {operator} 0"
        return Emitted(out.expression(template, A=out.keep(left.code), B=out.keep(right.code)), bool)

    def _equality(self, node: Expr, left: Emitted, right: Emitted) -> ast.expr:
        for literal, other in zip(node.children, (right, left), strict=True):
            if literal.kind == "literal" and type(literal.value) in (bool, type(None)) and other.kind is None:
                return self.out.expression("A is B", A=other.code, B=self.out.constant(literal.value))
        if any(map(_is_short_string, node.children)) or (left.kind is right.kind and left.kind in (int, bool)):
            template = "A == B"
        else:
            template = "equal_data(meter, A, B)" if left.is_data and right.is_data else "equal(meter, A, B)"
        return self.out.expression(template, A=left.code, B=right.code)

    def _membership(self, needle: Expr, container: Expr) -> Emitted:
        out, code = self.out, self.value(needle).code
        if container.kind == "list" and not any(container.value) and all(map(_is_short_string, container.children)):
            choices = out.constant(tuple(child.value for child in container.children))
            return Emitted(out.expression("A in B", A=code, B=choices), bool)
        holder = self.value(container).code
        if _is_short_string(needle):
            template = "A in B if type(B) is dict else contains(meter, A, B)"
            return Emitted(out.expression(template, A=code, B=out.keep(holder)), bool)
        return Emitted(out.expression("contains(meter, A, B)", A=code, B=holder), bool)

    def _call(self, node: Expr) -> Emitted:
        if node.value == "has":
            return self._has(node)
        if node.value in FUNCTIONS:
            raise CompileError(refusal(f"function '{node.value}'", FUNCTIONS[node.value]), node.offset)
        return self._invoke(Signature(node.value, False, len(node.children)), node.children, node.offset)

    def _method(self, node: Expr) -> Emitted:
        target, *arguments = node.children
        if target.kind == "name":
            qualified = f"{target.value}.{node.value}"
            if any(signature.name == qualified for signature in OVERLOADS):
                return self._invoke(Signature(qualified, False, len(arguments)), arguments, node.offset)
            if target.value not in self._locals and target.value not in self._variables:
                _check_library(target, qualified)
        if expand := macros.MACROS.get(macros.Macro(node.value, len(arguments))):
            return expand(self, node)
        signature = Signature(node.value, True, len(node.children))
        if signature not in OVERLOADS:
            # A mistake in the receiver comes first, since no method of an unknown thing can be known.
            self.value(target)
        return self._invoke(signature, node.children, node.offset)

    def _invoke(self, signature: Signature, arguments: list[Expr], offset: int) -> Emitted:
        if signature not in OVERLOADS:
            raise CompileError(_why_unknown(signature), offset)
        _check_literal(signature.name, arguments)
        out = self.out
        codes = [self.value(argument).code for argument in arguments]
        template = _INLINE_CALLS.get(signature)
        if template is None and arguments and _is_short_string(arguments[-1]):
            template = _INLINE_CALLS_WITH_LITERAL.get(signature)
        if template is not None:
            codes[0] = out.keep(codes[0])
        code = out.expression("FUNCTION(meter, *ARGUMENTS)", FUNCTION=out.name(signature.symbol), ARGUMENTS=codes)
        if template is not None:
            code = out.expression(template, A=codes[0], B=codes[-1], CALL=code)
        results = {overload.returns for overload in OVERLOADS[signature]}
        return Emitted(code, results.pop() if len(results) == 1 else None)


def _common_shape(nodes: list[Expr], values: list[Emitted]) -> Shape:
    """The shape of a value that comes from either of two. An empty list fits any."""
    shapes = [v.shape for n, v in zip(nodes, values, strict=True) if n.kind != "list" or n.children]
    return shapes[0] if shapes and shapes[0] == shapes[-1] else None


def _check_library(receiver: Expr, qualified: str) -> None:
    """For a call on a name that is no variable, and so may be meant as the name of a library."""
    name = receiver.value
    if name in RECEIVERS:
        raise CompileError(refusal(f"variable '{name}'", name), receiver.offset)
    if members := {signature.name for signature in OVERLOADS if signature.name.startswith(f"{name}.")}:
        raise CompileError(f"unknown function '{qualified}'{suggestion(qualified, members)}", receiver.offset)


def _check_literal(name: str, arguments: list[Expr]) -> None:
    if name not in LITERAL_CHECKS:
        return
    position, check = LITERAL_CHECKS[name]
    argument = arguments[position]
    if argument.kind == "literal" and type(argument.value) is str:
        try:
            check(argument.value)
        except EvalError as error:
            raise CompileError(str(error), argument.offset) from None


def _why_unknown(call: Signature) -> str:
    known = [*OVERLOADS, *(Signature(macro.name, True, macro.arguments + 1) for macro in macros.MACROS)]
    namesakes = [signature for signature in known if signature.name == call.name]
    counts = sorted({s.arity - s.is_method for s in namesakes if s.is_method == call.is_method})
    if counts:
        noun = "argument" if counts == [1] else "arguments"
        return f"{call.name}() takes {' or '.join(map(str, counts))} {noun}, not {call.arity - call.is_method}"
    if namesakes:
        form = f"{call.name}(x)" if call.is_method else f"x.{call.name}(...)"
        return f"{call.name} is called as {form}"
    return f"unknown function '{call.name}'{suggestion(call.name, {signature.name for signature in known})}"
