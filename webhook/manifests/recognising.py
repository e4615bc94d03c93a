"""Tells a manifest, even a broken one, from the other YAML and JSON in a repository."""

import re
from collections.abc import Collection

_TYPE_KEYS = frozenset({"apiVersion", "kind"})
_OBJECT_KEYS = _TYPE_KEYS | {"metadata", "spec"}
_OBJECT_KEY = re.compile(r"""(apiVersion|kind|metadata|spec)["']?\s*:""")


def is_manifest(value: object) -> bool:
    """Whether a document was meant as a Kubernetes object, or as a bare list of them."""
    if type(value) is list:
        return any(type(item) is dict and item.keys() >= _TYPE_KEYS for item in value)
    return type(value) is dict and _are_keys_of_an_object(value)


def may_hold_manifest(text: str) -> bool:
    """The same question for a text that has not been parsed. A key counts at any depth, so no manifest is missed."""
    return _are_keys_of_an_object({match[1] for match in _OBJECT_KEY.finditer(text)})


def _are_keys_of_an_object(keys: Collection[str]) -> bool:
    """One key alone proves nothing: a Chart.yaml has `apiVersion`, and many a tool's settings have `kind`."""
    found = {key for key in _OBJECT_KEYS if key in keys}
    return len(found) > 1 and not found.isdisjoint(_TYPE_KEYS)
