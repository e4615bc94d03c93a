"""What becomes of values that a webhook decodes into Go types and encodes again.

A webhook built on controller-runtime answers with the difference between the JSON that it got and the JSON of its
struct, without the removals. The API server checks the schema afterwards, so it never sees a value such as `cpu: 0.5`.
Only the rewrites that turn a refused value into an accepted one are made here. They follow the schema, where
`kube.go_json.round_trip` follows the names of fields and drops what is empty.
"""

from typing import Any

from webhook.crds.structure import is_quantity, matches
from webhook.kube.go_json import WRITTEN_WHEN_MISSING
from webhook.kube.quantities import as_quantity
from webhook.paths import Json

_ZERO_VALUES = {"string": "", "integer": 0}


def reencoded(value: Any, schema: Json, field_name: str = "") -> Any:
    """`value`, which is the content of the field `field_name`, as Go writes it back."""
    if type(value) is dict:
        return _reencoded_map(value, schema, field_name)
    if type(value) is list and "items" in schema:
        return [reencoded(item, schema["items"], field_name) for item in value]
    if value is None:
        # This is a list item, since the API server has dropped every null field by now.
        return _ZERO_VALUES.get(schema.get("type", ""))
    if is_quantity(schema):
        return _reencoded_quantity(value, schema["pattern"])
    return value


def _reencoded_map(fields: Json, schema: Json, field_name: str) -> Json:
    result = dict(fields)
    properties = schema.get("properties", {})
    for key, item in fields.items():
        item_schema = properties.get(key, schema.get("additionalProperties"))
        if type(item_schema) is dict:
            result[key] = reencoded(item, item_schema, key)
    for key, zero in WRITTEN_WHEN_MISSING.get(field_name, {}).items():
        if key in schema.get("required", ()) and "minLength" not in properties[key]:
            result.setdefault(key, zero)
    return result


def _reencoded_quantity(value: Any, pattern: str) -> Any:
    if type(value) is str and not matches(pattern, value):
        amount = as_quantity(value.strip())
    elif type(value) is float:
        amount = as_quantity(value)
    else:
        return value
    return value if amount is None else str(amount)
