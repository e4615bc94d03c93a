"""What the chart must know in order to refuse a Config that traingate would: its keys, and the built-in policies'."""

import json
from pathlib import Path
from typing import Any

from webhook.policy.loading import Sources, load

_ROOT = Path(__file__).parent.parent
_PREFIX = "#/definitions/"


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """Any key may be null, which means the same as no key. Helm removes only some nulls before it validates."""
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].removeprefix(_PREFIX)], definitions)
    result = {key: value for key, value in schema.items() if key != "description"}
    if "properties" in schema:
        result["properties"] = {
            key: _or_null(_inlined(each, definitions)) for key, each in schema["properties"].items()
        }
    if isinstance(schema.get("additionalProperties"), dict):
        result["additionalProperties"] = _or_null(_inlined(schema["additionalProperties"], definitions))
    if "items" in schema:
        result["items"] = _inlined(schema["items"], definitions)
    return result


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    if "enum" in schema:
        return schema | {"enum": [*schema["enum"], None]}
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return schema | {"type": [*types, "null"]}


def values_schema() -> str:
    """The chart's schema as it is, with its one line for `config` written anew. Helm follows no reference to a file."""
    config = json.loads((_ROOT / "webhook/policy/schemas/config.json").read_text())
    keys = {key: each for key, each in config["properties"].items() if key not in ("apiVersion", "kind", "metadata")}
    schema = _inlined({"type": "object", "additionalProperties": False, "properties": keys}, config["definitions"])
    line = json.dumps({"$comment": "`make generate` writes this line from the Config's own schema."} | schema)
    lines = (_ROOT / "charts/traingate/values.schema.json").read_text().splitlines()
    return "".join(f'    "config": {line},\n' if each.startswith('    "config": ') else f"{each}\n" for each in lines)


def builtin_policies() -> str:
    policies = {
        policy.name: {
            "params": policy.params or {},
            "rules": [rule.name for rule in policy.rules],
            "mutations": [mutation.name for mutation in policy.mutations],
        }
        for policy in load(Sources()).policies
    }
    return json.dumps(policies, indent=2, sort_keys=True) + "\n"
