"""Finds the fields that an expression names and that its values cannot have. Each node is visited once."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from webhook.cel import layouts
from webhook.cel.layouts import BLANK, UNKNOWN, Layout, ListOf, Spot, StructLayout, WrittenMap, either, list_of, map_of
from webhook.cel.syntax import Expr
from webhook.paths import Path
from webhook.text import nearest, shorten, suggestion

# The methods that bind one variable, or two, by their name and their number of arguments.
_ONE_VARIABLE = frozenset(
    {("map", 3)}
    | {(name, 2) for name in ("all", "exists", "exists_one", "filter", "map", "sortBy", "optMap", "optFlatMap")}
)
_TWO_VARIABLES = frozenset(
    {(name, 3) for name in ("all", "exists", "exists_one", "existsOne")}
    | {(name, count) for name in ("transformList", "transformMap", "transformMapEntry") for count in (3, 4)}
)
# These methods give their target, or a part of it with the same layout.
_KEEPING = frozenset({"value", "unwrapOpt", "slice", "distinct", "reverse", "sort"})
# These functions of `optional` give their argument, if they have one.
_WRAPPING = frozenset({"of", "ofNonZeroValue", "unwrap", "none"})

_MAX_NAME = 80
# A field of the right name is looked for this far below the value that lacks it.
_MAX_LEVELS_DOWN = 3
# A name that is this much like another is more likely misspelt than read at the wrong level.
_SURELY_MISSPELT = 0.85


class UnknownField(NamedTuple):
    spot: Spot
    name: str
    # What the field was asked of: as it is written, if it is read, and its layout.
    holder: Expr | None
    layout: Layout

    def describe(self) -> str:
        holder = shorten(_as_text(self.holder), _MAX_NAME) if self.holder else "what this map is merged into"
        name = shorten(self.name, _MAX_NAME)
        structs = [form for form in self.layout if isinstance(form, StructLayout) and not isinstance(form, WrittenMap)]
        if structs:
            return f"{holder} has no field '{name}'{_hint(self.name, structs)}"
        if any(isinstance(form, ListOf) for form in self.layout):
            remedy = "go through its items with all() or exists()" if self.holder else "put the map in [ ]"
            return f"{holder} is a list, so it has no field '{name}'; {remedy}"
        return f"{holder} is not a map, so it has no field '{name}'"


def _hint(name: str, structs: list[StructLayout]) -> str:
    names = {field for form in structs for field in form.fields}
    if not nearest(name, sorted(names), _SURELY_MISSPELT) and (path := _path_further_down(name, structs)):
        return f"; did you mean '{path}'?"
    return suggestion(name, names)


def _path_further_down(name: str, structs: list[StructLayout]) -> str | None:
    """For example, a container has `privileged` only in its `securityContext`."""
    level = [("", form) for form in structs]
    for _ in range(_MAX_LEVELS_DOWN):
        level = [
            (f"{path}{field}.", inner)
            for path, form in level
            for field, layout in form.fields.items()
            for inner in layout
            if isinstance(inner, StructLayout)
        ]
        if paths := [path + name for path, form in level if name in form.fields]:
            return min(paths)
    return None


def _as_text(node: Expr) -> str:
    """A chain of fields and indexes, without the calls that it may start with."""
    if node.kind == "name":
        return str(node.value)
    if node.kind in ("select", "select_optional"):
        return f"{_as_text(node.children[0])}.{node.value}"
    if node.kind in ("index", "index_optional"):
        key = node.children[1]
        return f"{_as_text(node.children[0])}[{repr(key.value) if key.kind == 'literal' else '...'}]"
    if node.kind == "method" and node.value in ("value", "orValue"):
        return _as_text(node.children[0])
    return "(...)"


def is_text(node: Expr) -> bool:
    return node.kind == "literal" and type(node.value) is str


class FieldFinder:
    """Goes through one expression that has compiled, and gathers in `unknown` the fields that cannot exist."""

    def __init__(self, path: Path, variables: Mapping[str, Layout]) -> None:
        self._path = path
        self._variables = variables
        self.unknown: list[UnknownField] = []

    def layout(self, node: Expr) -> Layout:
        match node.kind:
            case "literal":
                return BLANK
            case "name":
                return self._variables.get(node.value, UNKNOWN)
            case "select" | "select_optional":
                return self._field(node.children[0], node.value, node.offset)
            case "index" | "index_optional" if is_text(key := node.children[1]):
                return self._field(node.children[0], key.value, key.offset)
            case "binary" if node.value == "in" and is_text(node.children[0]):
                return self._key_test(*node.children)
            case "method":
                return self._method(node)
        return self._combined(node, [self.layout(child) for child in node.children])

    def _combined(self, node: Expr, operands: list[Layout]) -> Layout:
        match node.kind:
            case "index" | "index_optional":
                return layouts.values_of(operands[0])
            case "conditional":
                return either(operands[1:])
            case "binary" if node.value == "+":
                return either(operands)
            case "list":
                return list_of(either(operands))
            case "map":
                return self._written_map(node.children[::2], operands[1::2])
        # This includes dyn(), which is how an author says that a value has more fields than its schema.
        return UNKNOWN

    def _field(self, holder: Expr, name: str, offset: int) -> Layout:
        layout = self.layout(holder)
        field = layouts.field_of(layout, name)
        if field is None:
            self.unknown.append(UnknownField(Spot(self._path, offset), name, holder, layout))
        # One mistake is reported once, so nothing is said of what is read from it.
        return UNKNOWN if field is None else field

    def _key_test(self, key: Expr, holder: Expr) -> Layout:
        """`'a' in b` names a field only if `b` cannot be a list."""
        layout = self.layout(holder)
        if all(isinstance(form, StructLayout) for form in layout) and layouts.field_of(layout, key.value) is None:
            self.unknown.append(UnknownField(Spot(self._path, key.offset), key.value, holder, layout))
        return UNKNOWN

    def _written_map(self, keys: list[Expr], values: list[Layout]) -> Layout:
        fields = {key.value: value for key, value in zip(keys, values, strict=True) if is_text(key)}
        spots = {key.value: Spot(self._path, key.offset) for key in keys if is_text(key)}
        others = [value for key, value in zip(keys, values, strict=True) if not is_text(key)]
        return frozenset({WrittenMap(fields, either(others) if others else None, spots)})

    def _method(self, node: Expr) -> Layout:
        target_node, *arguments = node.children
        name, target = node.value, self.layout(target_node)
        if (name, len(arguments)) in _ONE_VARIABLE:
            bound = target if name in ("optMap", "optFlatMap") else layouts.items_of(target)
            results = self._with_variables({arguments[0].value: bound}, arguments[1:])
        elif (name, len(arguments)) in _TWO_VARIABLES:
            variables = {arguments[0].value: UNKNOWN, arguments[1].value: layouts.values_of(target)}
            results = self._with_variables(variables, arguments[2:])
        else:
            results = [self.layout(argument) for argument in arguments]
        if (target_node.kind, target_node.value) == ("name", "optional") and name in _WRAPPING:
            return either(results)
        return _result_of(name, target, results)

    def _with_variables(self, variables: dict[str, Layout], steps: list[Expr]) -> list[Layout]:
        outer = self._variables
        self._variables = {**outer, **variables}
        results = [self.layout(step) for step in steps]
        self._variables = outer
        return results


def _result_of(method: str, target: Layout, arguments: list[Layout]) -> Layout:
    match method:
        case "or" | "orValue":
            return either([target, *arguments])
        case "first" | "last":
            return layouts.items_of(target)
        case "optMap" | "optFlatMap" | "transformMapEntry":
            return arguments[-1]
        case "map" | "transformList":
            return list_of(arguments[-1])
        case "transformMap":
            return map_of(arguments[-1])
        case "flatten" if not arguments:
            items = layouts.items_of(target)
            return list_of(either(form.items if isinstance(form, ListOf) else frozenset({form}) for form in items))
        case "filter" | "sortBy":
            return list_of(layouts.items_of(target))
    return target if method in _KEEPING else UNKNOWN


def unknown_keys(value: Layout, target: Layout, seen: set[tuple[layouts.Form, Layout]]) -> Iterator[UnknownField]:
    """The keys of the map literals in `value` that are no fields of `target`, into which the value is merged.

    Through variables one literal can be reached by very many ways, so `seen` gathers the pairs that are done.
    """
    pending = [(form, target) for form in value]
    while pending:
        form, target = pair = pending.pop()
        if pair in seen or target in (UNKNOWN, BLANK):
            continue
        seen.add(pair)
        if isinstance(form, ListOf):
            pending += [(item, layouts.items_of(target)) for item in form.items]
        elif isinstance(form, WrittenMap):
            for name, spot in form.spots.items():
                if (field := layouts.field_of(target, name)) is None:
                    yield UnknownField(spot, name, None, target)
                else:
                    pending += [(inner, field) for inner in form.fields[name]]
