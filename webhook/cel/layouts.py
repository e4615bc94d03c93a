"""What is known at load of the fields that a value can have.

A `Shape` is certain, so the compiler refuses a field that it lacks. A layout comes from schemas, which a cluster may
be ahead of, so a field that it lacks is only worth a warning. A layout is also a set of alternatives, since `object`
may be of several kinds. An optional has the layout of its value.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from webhook.cel.program import Shape
from webhook.paths import Path

Layout: TypeAlias = "frozenset[Form]"

# A value with more alternatives than this counts as unknown, which bounds the work for each step of an expression.
_MAX_FORMS = 32


class Form:
    """One alternative. Forms are compared by identity, so nothing ever walks one to its end."""

    __slots__ = ()


class Scalar(Form):
    __slots__ = ()


class ListOf(Form):
    __slots__ = ("items",)

    def __init__(self, items: Layout) -> None:
        self.items = items


class StructLayout(Form):
    """A map. `others` is the layout under any key that is not in `fields`, or None if there can be no such key."""

    __slots__ = ("fields", "others")

    def __init__(self, fields: Mapping[str, Layout], others: "Layout | None" = None) -> None:
        self.fields = fields
        self.others = others


class Spot(NamedTuple):
    """A place in the expression that stands at `path` in its document."""

    path: Path
    offset: int


class WrittenMap(StructLayout):
    """A map literal. It may be a table to look things up in, so it is no mistake to ask it for another key."""

    __slots__ = ("spots",)

    def __init__(self, fields: Mapping[str, Layout], others: "Layout | None", spots: Mapping[str, Spot]) -> None:
        super().__init__(fields, others)
        self.spots = spots


UNKNOWN: Layout = frozenset({Form()})
SCALAR: Layout = frozenset({Scalar()})
# The layout of null, of a constant and of the items of an empty list. It adds no alternative to another layout.
BLANK: Layout = frozenset()


def list_of(items: Layout) -> Layout:
    return frozenset({ListOf(items)})


def map_of(values: Layout) -> Layout:
    return frozenset({StructLayout({}, values)})


def struct(fields: Mapping[str, Layout], others: "Layout | None" = None) -> Layout:
    return frozenset({StructLayout(fields, others)})


def either(layouts: Iterable[Layout]) -> Layout:
    forms = BLANK.union(*layouts)
    return UNKNOWN if len(forms) > _MAX_FORMS or forms >= UNKNOWN else forms


def from_shape(shape: Shape) -> Layout:
    if isinstance(shape, dict):
        return struct({name: from_shape(field) for name, field in shape.items()})
    return list_of(from_shape(shape[0])) if shape else UNKNOWN


def field_of(layout: Layout, name: str) -> "Layout | None":
    """None if it is a mistake to read this field, because no alternative has it."""
    if layout == UNKNOWN:
        return UNKNOWN
    found = [form.fields.get(name, form.others) for form in layout if isinstance(form, StructLayout)]
    if present := [field for field in found if field is not None]:
        return either(present)
    return BLANK if all(isinstance(form, WrittenMap) for form in layout) else None


def items_of(layout: Layout) -> Layout:
    """What a loop with one variable sees: the items of a list, or the keys of a map."""
    return either(form.items if isinstance(form, ListOf) else UNKNOWN for form in layout)


def values_of(layout: Layout) -> Layout:
    """What an index gives that is only known when the expression runs."""
    return either(map(_values_of, layout))


def _values_of(form: Form) -> Layout:
    if isinstance(form, ListOf):
        return form.items
    if isinstance(form, StructLayout) and not form.fields:
        return form.others or BLANK
    return UNKNOWN


def with_field(layout: Layout, path: list[str], field: Layout) -> Layout:
    """A copy in which the field at `path` has another layout. A list on the way stands for its items."""
    if not path:
        return field
    (form,) = layout
    if isinstance(form, ListOf):
        return list_of(with_field(form.items, path, field))
    assert isinstance(form, StructLayout)
    name, *rest = path
    return struct({**form.fields, name: with_field(form.fields[name], rest, field) if rest else field}, form.others)
