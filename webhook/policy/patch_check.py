"""Checks at load what the expression of an ApplyConfiguration or a JSONPatch builds, as far as its text shows that."""

from collections.abc import Iterator, Sequence

from webhook.cel import CompileError
from webhook.cel.compiler import JSON_PATCH, OBJECT, dotted
from webhook.cel.syntax import Expr
from webhook.crds.merging import ATOMIC_REFUSAL, is_atomic, schema_of_field
from webhook.crds.structure import types_allowed
from webhook.kube.shape import TYPE_NOUNS
from webhook.paths import Json
from webhook.text import shorten, suggestion

_OPERATIONS = ("add", "remove", "replace", "move", "copy", "test")
# The text of such a node says what type its value has.
_WRITTEN_OUT = {"list": list, "map": dict, "struct": dict}
_MAX_NAME = 200


def check_json_patch(tree: Expr) -> None:
    """Raises CompileError."""
    problem = "a JSONPatch must give a list such as [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}]"
    for value in _alternatives(tree):
        if _type_of(value) not in (None, list):
            raise CompileError(problem, value.offset)
    for item in _items(tree, through_sums=True):
        if _type_of(item) is not None and _built(item) != JSON_PATCH:
            raise CompileError(problem, item.offset)
    for node in tree.walk():
        if _built(node) == JSON_PATCH:
            _check_operation(node)


def _check_operation(operation: Expr) -> None:
    for key, value in _fields(operation):
        for each in _alternatives(value):
            if key.value == "value":
                if name := _built(each):
                    _check_names(each, name)
            elif _type_of(each) not in (None, str):
                raise CompileError(f"the {key.value} of a JSONPatch must be a string", each.offset)
            elif key.value == "op" and each.kind == "literal" and each.value not in _OPERATIONS:
                op = shorten(each.value, _MAX_NAME)
                raise CompileError(f"JSONPatch has no op '{op}'{suggestion(op, _OPERATIONS)}", each.offset)
            elif key.value != "op" and each.kind == "literal" and each.value[:1] not in ("", "/"):
                raise CompileError(f"the {key.value} of a JSONPatch must start with '/'", each.offset)


def check_apply_configuration(tree: Expr, schemas: Sequence[Json]) -> list[str]:
    """`schemas` are those of the kinds that the policy matches. Gives the atomic fields that it sets.

    Raises CompileError.
    """
    for value in _alternatives(tree):
        is_read = (dotted(value) or "variables").partition(".")[0] != "variables"
        if is_read or (_type_of(value) is not None and _built(value) != OBJECT):
            raise CompileError("an ApplyConfiguration must give Object{...}, such as Object{spec: ...}", value.offset)
    _check_names(tree, OBJECT)
    return [f"{name}: {ATOMIC_REFUSAL}" for name in dict.fromkeys(_check_fields(tree, schemas, OBJECT))]


def _check_names(node: Expr, expected: str) -> None:
    """Kubernetes does not look into the sum of two lists."""
    for value in (*_alternatives(node), *_items(node, through_sums=False)):
        if (name := _built(value)) is None:
            continue
        if name != expected:
            found, wanted = shorten(name, _MAX_NAME), shorten(expected, _MAX_NAME)
            raise CompileError(f"the name {found} does not match its place; write {wanted}{{...}}", value.offset)
        for key, field in _fields(value):
            _check_names(field, f"{expected}.{key.value}")


def _check_fields(node: Expr, schemas: Sequence[Json], name: str) -> Iterator[str]:
    """A value is refused only if none of the schemas allows it. Gives the names of the atomic fields."""
    for value in _alternatives(node):
        if (value_type := _type_of(value)) is None:
            fitting = list(schemas)
        elif not (fitting := [each for each in schemas if value_type in (types_allowed(each) or (value_type,))]):
            wanted = " or ".join(TYPE_NOUNS[each] for each in types_allowed(schemas[0]))
            raise CompileError(f"{name} must be {wanted}, not {TYPE_NOUNS.get(value_type, 'null')}", value.offset)
        if all(_is_atomic(each, name.rpartition(".")[2]) for each in fitting):
            yield name
        for item in _items(value, through_sums=True):
            yield from _check_fields(item, [each.get("items") or {} for each in fitting], f"{name}[]")
        for key, field in _fields(value):
            holders = [each for each in fitting if _may_have(each, key.value)]
            if not holders:
                hint = suggestion(key.value, {known for each in fitting for known in each["properties"]})
                raise CompileError(f"{name} has no field '{shorten(key.value, _MAX_NAME)}'{hint}", key.offset)
            below = [schema_of_field(each, key.value) for each in holders]
            yield from _check_fields(field, below, f"{name.removesuffix('[]')}.{key.value}")


def _is_atomic(schema: Json, field: str) -> bool:
    return any(is_atomic(each, schema, field) for each in types_allowed(schema))


def _may_have(schema: Json, field: str) -> bool:
    is_open = "properties" not in schema or bool(schema.get("x-kubernetes-preserve-unknown-fields"))
    return is_open or field in schema["properties"]


def _built(node: Expr) -> str | None:
    """The name before the braces, as in `Object.spec{...}`."""
    return dotted(node.children[0]) if node.kind == "struct" else None


def _type_of(node: Expr) -> type | None:
    if node.kind == "literal":
        # Kubernetes takes null for a field of any type, and a double for a quantity or a whole number.
        return type(node.value) if type(node.value) in (str, int, bool) else None
    return _WRITTEN_OUT.get(node.kind)


def _fields(node: Expr) -> list[tuple[Expr, Expr]]:
    """The keys that are written out, each with its value."""
    parts = node.children[1].children if node.kind == "struct" else node.children if node.kind == "map" else []
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [(key, value) for key, value in pairs if _type_of(key) is str]


def _alternatives(node: Expr) -> list[Expr]:
    """The branches of a conditional, or else the node itself."""
    if node.kind == "conditional":
        return [each for branch in node.children[1:] for each in _alternatives(branch)]
    return [node]


def _items(node: Expr, through_sums: bool) -> Iterator[Expr]:
    """The expressions that give the items of a list."""
    for value in _alternatives(node):
        if value.kind == "list":
            yield from (each for item in value.children for each in _alternatives(item))
        elif value.kind == "method" and value.value in ("map", "transformList"):
            yield from _alternatives(value.children[-1])
        elif through_sums and (value.kind, value.value) == ("binary", "+"):
            yield from (each for part in value.children for each in _items(part, through_sums))
