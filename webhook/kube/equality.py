"""When two values mean the same to Kubernetes: `1Gi` is `1024Mi`, and an empty field is an absent one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.kube.quantities import as_quantity
from webhook.paths import Named, Path, item_names

# Maps in which a key with an empty value is not the same as no key.
STRING_MAPS = frozenset({"labels", "annotations", "nodeSelector", "matchLabels", "options", "volumeAttributes"})
RESOURCE_LISTS = frozenset({"limits", "requests", "overhead"})
QUANTITY_FIELDS = frozenset({"sizeLimit", "divisor"})
# Fields that Go drops when they are false or 0. A typed client such as Trainer therefore never sends them back.
DROPPED_WHEN_ZERO = frozenset(
    {"hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty", "readOnly", "hostPort", "initialDelaySeconds"}
    | {"timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold", "maxRestarts", "jobIndex", "podIndex"}
)
# A server-side apply replaces each of these whole: the maps, and the lists although their items have names.
ATOMIC_FIELDS = frozenset(
    {"nodeSelector", "requiredDuringSchedulingIgnoredDuringExecution", "selector", "labelSelector", "dataSource"}
    | {"configMap", "secretRef", "nodePublishSecretRef"}
    | {"secretKeyRef", "configMapKeyRef", "fieldRef", "resourceFieldRef", "fileKeyRef"}
    | {"rules", "sysctls", "options", "httpHeaders"}
)


# An empty map in one of these fields switches something on, or selects everything.
MEANINGFUL_WHEN_EMPTY = frozenset(
    {"torch", "mpi", "jax", "xgboost", "flux", "coscheduling", "volcano", "namespaceSelector", "labelSelector"}
)
_FALSE_BY_DEFAULT = DROPPED_WHEN_ZERO | {"suspend"}


def canonical(value: Any, path: Path) -> Any:
    """One form for all the ways of writing a scalar in the field at `path`. It is None if it means an absent field."""
    holder, field = ("", "", *path)[-2:]
    if holder in RESOURCE_LISTS or field in QUANTITY_FIELDS:
        amount = as_quantity(value)
        return value if amount is None else f"{amount.nanos}n"
    if holder in STRING_MAPS or not isinstance(field, str):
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


def differing_paths(first: Any, second: Any) -> set[Path]:
    """The leaves that one value has and the other lacks or has otherwise."""
    one, other = dict(leaves(first)), dict(leaves(second))
    return {path for path in one | other if one.get(path) != other.get(path)}
