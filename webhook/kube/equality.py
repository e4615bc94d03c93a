"""When two values mean the same to Kubernetes: `1Gi` is `1024Mi`, and an empty field is an absent one.

The hashes in the annotation `traingate.dev/applied` are made from `leaves`, so what that gives must never change.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.kube.go_json import OMITTED_WHEN_ZERO, QUANTITY_FIELDS, RESOURCE_LISTS, STRING_MAPS
from webhook.kube.quantities import as_quantity
from webhook.paths import Named, Path, item_names

# An empty map in one of these fields switches something on, or selects everything.
MEANINGFUL_WHEN_EMPTY = frozenset(
    {"torch", "mpi", "jax", "xgboost", "flux", "coscheduling", "volcano", "namespaceSelector", "labelSelector"}
)
# Stored hashes depend on these two tables. A field that `go_json` gains must be left out here, as these are.
_ZERO_IS_HASHED = {"replicas", "partition", "sslEnabled", "chapAuthDiscovery", "chapAuthSession"}
_FALSE_BY_DEFAULT = (OMITTED_WHEN_ZERO - _ZERO_IS_HASHED) | {"suspend"}
_STRING_MAPS = STRING_MAPS - {"userAnnotations"}


def canonical(value: Any, path: Path) -> Any:
    """One form for all the ways of writing a scalar in the field at `path`. It is None if it means an absent field."""
    holder, field = ("", "", *path)[-2:]
    if holder in RESOURCE_LISTS or field in QUANTITY_FIELDS:
        amount = as_quantity(value)
        return value if amount is None else f"{amount.nanos}n"
    if holder in _STRING_MAPS or not isinstance(field, str):
        return value
    if value == "" or (value == 0 and field in _FALSE_BY_DEFAULT):
        return None
    return value


class Leaf(NamedTuple):
    path: Path
    value: Any


def leaves(value: Any, path: Path = ()) -> Iterator[Leaf]:
    """The scalars that give `value` its meaning, in canonical form, with list items by name where they have one."""
    if type(value) is dict:
        if not value and path and path[-1] in MEANINGFUL_WHEN_EMPTY:
            yield Leaf(path, True)
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif type(value) is list:
        names = item_names(value)
        for index, item in enumerate(value):
            yield from leaves(item, (*path, Named(names[index]) if names else index))
        if names and path[-1:] == ("initContainers",):
            # Of the lists with named items, this is the one whose order decides what happens.
            yield Leaf(path, names)
    elif (scalar := canonical(value, path)) is not None:
        yield Leaf(path, scalar)
