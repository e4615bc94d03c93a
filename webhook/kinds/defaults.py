"""The values that a kind's CRD and its own mutating webhook fill in, as its description gives them.

These stand in for the cluster while a policy reads `workload`, and are never written. There are three other sorts of
default: `crds/defaults.py` applies those of an OpenAPI schema when there is no API server to do so, `kube/pods.py` has
those of a Pod, and `engine/mutation/defaults.py` makes a patch of those that a policy wants.
"""

from typing import Any, NamedTuple

from webhook.paths import Json, item_name

# In a default, this stands for the index of the list item that it is filled into.
_INDEX = "{index}"
_UNSET = (None, "")


class Defaults(NamedTuple):
    """The defaults of one map. Each dictionary is keyed by a field of that map."""

    values: Json
    # These maps are created if they are missing.
    maps: dict[str, "Defaults"]
    # These maps get their defaults only if they are there.
    optional_maps: dict[str, "Defaults"]
    # Each item of these lists gets the defaults.
    lists: dict[str, "Defaults"]


def parse_defaults(*outlines: Json) -> Defaults:
    """An outline looks like the object. A list shows one item, and a key that ends in `?` is a map that is optional."""
    defaults = Defaults({}, {}, {}, {})
    for key in dict.fromkeys(key for outline in outlines for key in outline):
        values = [outline[key] for outline in outlines if key in outline]
        if type(values[0]) is list:
            defaults.lists[key] = parse_defaults(*(items[0] for items in values))
        elif type(values[0]) is not dict:
            defaults.values[key] = values[0]
        elif key.endswith("?"):
            defaults.optional_maps[key.removesuffix("?")] = parse_defaults(*values)
        else:
            defaults.maps[key] = parse_defaults(*values)
    return defaults


def _value(default: Any, index: int) -> Any:
    return default.replace(_INDEX, str(index)) if type(default) is str else default


def with_defaults(value: Json | None, defaults: Defaults, index: int = 0) -> Json:
    filled = dict(value) if value else {}
    for key, default in defaults.values.items():
        if filled.get(key) in _UNSET:
            filled[key] = _value(default, index)
    for key, inner in defaults.maps.items():
        filled[key] = with_defaults(filled.get(key), inner, index)
    for key, inner in defaults.optional_maps.items():
        if filled.get(key) is not None:
            filled[key] = with_defaults(filled[key], inner, index)
    for key, inner in defaults.lists.items():
        if filled.get(key):
            filled[key] = [with_defaults(item, inner, position) for position, item in enumerate(filled[key])]
    return filled


def with_stored_defaults(value: Json | None, stored: Json | None, defaults: Defaults, index: int = 0) -> Json | None:
    """`value` with those defaults that `stored` has. It is the same object if it lacks none."""
    if not stored:
        return value
    own, restored = value or {}, {}
    for key, default in defaults.values.items():
        if own.get(key) in _UNSET and stored.get(key) == _value(default, index):
            restored[key] = stored[key]
    for key, inner in (defaults.maps | defaults.optional_maps).items():
        restored[key] = with_stored_defaults(own.get(key), stored.get(key), inner, index)
    for key, inner in defaults.lists.items():
        restored[key] = _items_with_stored_defaults(own.get(key), stored.get(key) or [], inner)
    restored = {key: item for key, item in restored.items() if item is not own.get(key)}
    return own | restored if restored else value


def _items_with_stored_defaults(items: list[Json] | None, stored: list[Json], defaults: Defaults) -> list[Json] | None:
    """An item's stored version is the one of the same name or, if it has no name, the one at the same index."""
    by_name = {item_name(item): item for item in stored}
    by_index = dict(enumerate(stored))
    restored = []
    for index, item in enumerate(items or ()):
        counterpart = by_name.get(item_name(item)) if item_name(item) else by_index.get(index)
        restored.append(with_stored_defaults(item, counterpart, defaults, index) or item)
    return items if restored == (items or []) else restored
