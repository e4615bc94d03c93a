"""Kubernetes' merge of an apply configuration into an object, by the list types of its schema.

A server-side apply is this merge, and so is the ApplyConfiguration of a mutating policy.
"""

from collections.abc import Hashable, Iterator
from typing import Any

from webhook.kube.errors import FieldError
from webhook.kube.list_keys import ATOMIC_FIELDS, KEY_DEFAULTS
from webhook.paths import Json, Path, hashable

LIST_TYPE, LIST_MAP_KEYS = "x-kubernetes-list-type", "x-kubernetes-list-map-keys"
MAP_TYPE = "x-kubernetes-map-type"
ATOMIC_REFUSAL = "an ApplyConfiguration may not set this, since it is atomic; use a JSONPatch"


def server_side_apply(manifest: Json, stored: Json, previous: Json, schema: Json) -> Json:
    """`previous` is what the same manager applied last. No other manager may have applied the object."""
    merged: Json = _merged(manifest, stored, previous, schema, "")
    return merged


def is_atomic(value_type: type, schema: Json, field: str) -> bool:
    """Whether a merge takes the value whole. Where the schema does not say so of a map, the field's name does."""
    if value_type is list:
        return schema.get(LIST_TYPE) not in ("map", "set")
    return value_type is dict and schema.get(MAP_TYPE, "atomic" if field in ATOMIC_FIELDS else "") == "atomic"


def schema_of_field(schema: Json, field: str) -> Json:
    own = (schema.get("properties") or {}).get(field) or schema.get("additionalProperties")
    return own if type(own) is dict else {}


def refusals(value: Any, schema: Json, allows_atomic: bool, path: Path = ()) -> Iterator[FieldError]:
    """Why Kubernetes would not merge a policy's apply configuration whose fields have the right types."""
    if is_atomic(type(value), schema, str(path[-1]) if path else ""):
        if not allows_atomic:
            yield FieldError(path, ATOMIC_REFUSAL)
    elif type(value) is dict:
        for field, part in value.items():
            yield from refusals(part, schema_of_field(schema, field), allows_atomic, (*path, field))
    elif type(value) is list:
        seen = set()
        for index, item in enumerate(value):
            key = _key_of(item, schema)
            if LIST_MAP_KEYS in schema and None in key:
                yield FieldError((*path, index), f"it needs {schema[LIST_MAP_KEYS][key.index(None)]}, to be merged by")
            elif key in seen:
                yield FieldError((*path, index), "it has the same key as an earlier item; keep one")
            seen.add(key)
            yield from refusals(item, schema.get("items") or {}, allows_atomic, (*path, index))


def _merged(new: Any, stored: Any, previous: Any, schema: Json, field: str) -> Any:
    """None stands for an absent field, in the arguments and in the result."""
    if stored is None:
        return new
    if new is None and previous is None:
        return stored
    if is_atomic(type(stored), schema, field) or type(new) not in (type(stored), type(None)):
        return new
    if type(stored) is dict:
        previous = previous or {}
        merged = {
            key: _merged((new or {}).get(key), stored.get(key), previous.get(key), schema_of_field(schema, key), key)
            for key in stored | (new or {})
        }
        fields = {key: value for key, value in merged.items() if value is not None}
        return None if new is None and not fields else fields
    if type(stored) is list:
        return _merged_lists(new or [], stored, previous or [], schema) or None
    return new


def _key_of(item: Any, schema: Json) -> tuple[Hashable, ...]:
    """An item of a set is its own key."""
    if LIST_MAP_KEYS not in schema or type(item) is not dict:
        return (hashable(item),)
    defaults = {key: schema_of_field(schema.get("items") or {}, key).get("default") for key in schema[LIST_MAP_KEYS]}
    return tuple(hashable(item.get(key, KEY_DEFAULTS.get(key, default))) for key, default in defaults.items())


def _merged_lists(new: list[Any], stored: list[Any], previous: list[Any], schema: Json) -> list[Any]:
    """The new items keep their order. One that is not stored yet stands before the next one that is, or else last."""
    new_items, previous_items = ({_key_of(item, schema): item for item in items} for items in (new, previous))
    stored_keys = [_key_of(item, schema) for item in stored]
    positions: dict[Hashable, list[int]] = {}
    for position, key in enumerate(stored_keys):
        positions.setdefault(key, []).append(position)

    def others_between(start: int, end: int) -> list[Any]:
        keyed = zip(stored_keys[start:end], stored[start:end], strict=True)
        return [item for key, item in keyed if key not in new_items and key not in previous_items]

    merged: list[Any] = []
    waiting: list[Any] = []
    passed = 0
    for key, item in new_items.items():
        # A Pod may repeat a variable. The new item then replaces them all.
        present = stored[positions[key][0]] if len(positions.get(key, ())) == 1 else None
        waiting.append(_merged(item, present, previous_items.get(key), schema.get("items") or {}, ""))
        if key in positions:
            position = next((each for each in positions[key] if each >= passed), len(stored))
            merged += others_between(passed, position) + waiting
            passed, waiting = position + 1, []
    return merged + others_between(passed, len(stored)) + waiting
