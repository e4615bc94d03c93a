"""Cuts an object down to the fields that traingate reads."""

from collections.abc import Callable, Iterable
from typing import Any

from webhook.cluster.interface import Resource, identity_of
from webhook.cluster.inventory import SECRETS, SERVICE_ACCOUNTS
from webhook.paths import Json, with_value

Trim = Callable[[Json], Json]
# The fields to keep of a map, each with those to keep of its value. None keeps the whole value.
_Selection = dict[str, "_Selection | None"]

_ALWAYS_KEPT = ("apiVersion", "kind", "metadata.name", "metadata.namespace")
_KEYS_ONLY = "*"
_NEVER_READ = (
    ("metadata", "managedFields"),
    ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"),
)
# The API server is asked for nothing but the metadata of these.
METADATA_ONLY = frozenset({SERVICE_ACCOUNTS, SECRETS})


def without_bookkeeping(item: Json) -> Json:
    for path in _NEVER_READ:
        item = with_value(item, path, None)
    return item


def has_secret_data(resource: Resource) -> bool:
    return resource.identity == SECRETS.identity


def as_policies_see_it(item: Json) -> Json:
    """A policy's message could quote whatever it reads, so it is never shown what a Secret holds."""
    item = without_bookkeeping(item)
    if identity_of(item) == SECRETS.identity:
        return {field: item[field] for field in ("apiVersion", "kind", "metadata")}
    return item


def keeping(fields: Iterable[str]) -> Trim:
    """A field is a dotted path. It applies to each item of a list, and a last step of `*` keeps only a map's keys."""
    selection = _selection([field.split(".") for field in (*_ALWAYS_KEPT, *fields)])

    def trim(item: Json) -> Json:
        kept: Json = _selected(item, selection)
        return kept

    return trim


def _selection(paths: list[list[str]]) -> _Selection:
    rests: dict[str, list[list[str]]] = {}
    for first, *rest in paths:
        rests.setdefault(first, []).append(rest)
    selection: _Selection = {}
    for field, below in rests.items():
        selection[field] = _selection(below) if all(below) else None
    return selection


def _selected(value: Any, selection: _Selection | None) -> Any:
    if selection is None:
        return value
    if type(value) is list:
        return [_selected(item, selection) for item in value]
    if type(value) is not dict:
        return value
    keys = dict.fromkeys(value, "") if _KEYS_ONLY in selection else {}
    return keys | {field: _selected(value[field], below) for field, below in selection.items() if field in value}
