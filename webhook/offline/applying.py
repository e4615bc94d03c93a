"""What `kubectl apply` makes of a manifest and the stored object, on the client side and on the server side.

It differs from replacing the object in what it leaves alone: a field that a webhook added is nobody's, and stays.
"""

from typing import Any

import orjson

from webhook.kube.diff import differing_subtrees
from webhook.kube.list_keys import ATOMIC_FIELDS
from webhook.paths import Json, by_index, lookup, with_value
from webhook.workload import applied
from webhook.workload.model import LAST_APPLIED

_SET_BY_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields")


def has_uid_or_resource_version(manifest: Json) -> bool:
    """Only an API server sets these, so such an object has had its defaults and mutations."""
    return any(lookup(manifest, ("metadata", key)) for key in ("uid", "resourceVersion"))


def shows_signs_of_a_cluster(manifest: Json) -> bool:
    """True even of an export that has been tidied of its `uid` and `resourceVersion`."""
    signs = [*(("metadata", key) for key in _SET_BY_SERVER), LAST_APPLIED, applied.ANNOTATION]
    return any(lookup(manifest, sign) for sign in signs)


def last_applied(stored: Json) -> Json | None:
    try:
        previous = orjson.loads(lookup(stored, LAST_APPLIED) or "null")
    except orjson.JSONDecodeError:
        return None
    return previous if type(previous) is dict else None


def apply(manifest: Json, stored: Json, previous: Json) -> Json:
    """The three-way merge of a client-side apply. `previous` is the manifest that was applied last.

    Maps are merged and lists are replaced. A field that `manifest` lacks is removed if `previous` had it. Otherwise
    someone else has set it, and it stays.
    """
    merged: Json = _merge(manifest, stored, previous)
    if type(merged.get("metadata")) is dict:
        merged = with_value(merged, ("status",), stored.get("status"))
        for key in _SET_BY_SERVER:
            merged = with_value(merged, ("metadata", key), lookup(stored, ("metadata", key)))
    return merged


def _merge(new: Any, stored: Any, previous: Any) -> Any:
    if type(new) is not dict or type(stored) is not dict:
        return new
    previous = previous if type(previous) is dict else {}
    merged = {key: _merge(value, stored.get(key), previous.get(key)) for key, value in new.items()}
    for key, value in stored.items():
        if key in new:
            continue
        # kubectl never removes the annotations as a whole, because it keeps `previous` in one of them.
        if key == "annotations" and key in previous:
            merged[key] = _merge({}, value, previous[key])
        elif key not in previous:
            merged[key] = value
    return merged


def with_mutations(manifest: Json, defaulted: Json, mutated: Json) -> Json:
    """`manifest` as it was written, plus the edits that turned `defaulted` into `mutated`."""
    for path, _, value in differing_subtrees(defaulted, mutated):
        place = by_index(manifest, path)
        while place is None:
            # The edit lies in a list that only the defaults or the stored object supply.
            path = path[:-1]
            place = by_index(manifest, path)
            value = lookup(mutated, path)
        manifest = with_value(manifest, place, value)
    return manifest


def server_side_apply(manifest: Json, stored: Json, previous: Json, schema: Json) -> Json:
    """`previous` is what the same manager applied last. No other manager may have applied the object."""
    merged: Json = _merged(manifest, stored, previous, schema, "")
    return merged


def _merged(new: Any, stored: Any, previous: Any, schema: Json, field: str) -> Any:
    """None stands for an absent field, in the arguments and in the result."""
    if stored is None:
        return new
    if new is None and previous is None:
        return stored
    if type(stored) is dict and field not in ATOMIC_FIELDS and schema.get("x-kubernetes-map-type") != "atomic":
        fields = _merged_maps(new or {}, stored, previous or {}, schema)
        return None if new is None and not fields else fields
    if type(stored) is list and (keys := schema.get("x-kubernetes-list-map-keys")):
        return _merged_lists(new or [], stored, previous or [], schema.get("items") or {}, keys) or None
    return new


def _merged_maps(new: Json, stored: Json, previous: Json, schema: Json) -> Json:
    properties = schema.get("properties") or {}
    merged = {
        field: _merged(new.get(field), stored.get(field), previous.get(field), properties.get(field) or {}, field)
        for field in stored | new
    }
    return {field: value for field, value in merged.items() if value is not None}


def _merged_lists(
    new: list[Json], stored: list[Json], previous: list[Json], item_schema: Json, keys: list[str]
) -> list[Json]:
    properties = item_schema.get("properties") or {}
    defaults = {key: (properties.get(key) or {}).get("default") for key in keys}

    def by_key(items: list[Json]) -> dict[tuple[object, ...], Json]:
        return {tuple(item.get(key, defaults[key]) for key in keys): item for item in items}

    new_items, stored_items, previous_items = by_key(new), by_key(stored), by_key(previous)
    return [
        _merged_maps(new_items.get(key, {}), stored_items.get(key, {}), previous_items.get(key, {}), item_schema)
        for key in stored_items | new_items
        if key in new_items or key not in previous_items
    ]
