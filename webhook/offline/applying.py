"""What `kubectl apply` makes of a manifest and the stored object. `crds/merging.py` has the server-side apply.

It differs from replacing the object in what it leaves alone: a field that a webhook added is nobody's, and stays.
"""

from typing import Any

import orjson

from webhook.kube.diff import differing_subtrees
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
