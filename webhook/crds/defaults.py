"""A schema's defaults, applied as the API server does before any webhook sees the object.

Only an absent or null field gets one, and no map is made for it. A kind's own webhook does both, which is why
`kinds/defaults.py` is another walk.
"""

from typing import Any

from webhook.paths import Json

_NO_SCHEMA: Json = {}
# The names of a node's fields that have a default are listed on first use, and remembered in the node under this key.
_DEFAULTED_KEY = "x-traingate-defaulted"


def with_defaults(value: Any, schema: Json) -> Any:
    """`value` with defaults filled in and null fields dropped. Copies only what changes."""
    if type(value) is dict:
        return _map_with_defaults(value, schema)
    if type(value) is list:
        item_schema = schema.get("items", _NO_SCHEMA)
        if item_schema.get("type") in ("object", "array"):
            filled = [with_defaults(item, item_schema) for item in value]
            if any(new is not old for new, old in zip(filled, value, strict=True)):
                return filled
    return value


def _map_with_defaults(fields: Json, schema: Json) -> Json:
    result = fields
    properties = schema.get("properties", _NO_SCHEMA)
    additional = schema.get("additionalProperties")
    for key, item in fields.items():
        if type(item) is str:
            continue
        item_schema = properties.get(key, additional)
        if type(item_schema) is not dict:
            continue
        if item is None and not item_schema.get("nullable"):
            result = {name: kept for name, kept in result.items() if name != key}
        elif (filled := with_defaults(item, item_schema)) is not item:
            result = result | {key: filled}
    if _DEFAULTED_KEY not in schema:
        schema[_DEFAULTED_KEY] = [key for key, field in properties.items() if "default" in field]
    for key in schema[_DEFAULTED_KEY]:
        if key not in result:
            result = result | {key: with_defaults(properties[key]["default"], properties[key])}
    return result
