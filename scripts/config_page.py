"""The docs' page on the Config's keys, from its JSON Schema."""

import json
from collections.abc import Iterator
from pathlib import Path

from scripts import markdown
from webhook.paths import Json

_SOURCE = "webhook/policy/schemas/config.json"
_HEADS = ("Key", "Value", "Description")
_TYPES = {"object": "map", "array": "list", "string": "string", "boolean": "boolean", "integer": "integer"}
_INTRODUCTION = """\
# Config keys

This page lists every key of the Config. [Configuration](configuration.md) has a whole example, and says where the file
goes. In the chart's values, these keys stand under `config`, without `apiVersion`, `kind` and `metadata`.

In a key, `[]` stands for each item of a list, and `NAME` for a name that you choose.
"""


def generate() -> str:
    return render(json.loads((Path(__file__).parent.parent / _SOURCE).read_text()))


def render(schema: Json) -> str:
    keys = {key: _resolved(each, schema) for key, each in schema["properties"].items()}
    sections = {key: each for key, each in keys.items() if any(_rows_below(key, each))}
    rows = [
        (
            f"[`{key}`](#{key.lower()})" if key in sections else f"`{key}`",
            _value(each, key in schema.get("required", ())),
            _description(key, each),
        )
        for key, each in keys.items()
    ]
    blocks = [_INTRODUCTION, markdown.table(_HEADS, rows)]
    for key, each in sections.items():
        blocks += [f"## {key}", markdown.table(_HEADS, _rows_below(key, each))]
    return markdown.page(_SOURCE, blocks)


def _resolved(schema: Json, root: Json) -> Json:
    return root["definitions"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _description(key: str, schema: Json) -> str:
    return markdown.with_links(markdown.described(schema.get("description"), key, f"add one to {_SOURCE}"))


def _rows_below(path: str, schema: Json) -> Iterator[tuple[str, str, str]]:
    for key, each in schema.get("properties", {}).items():
        name = f"{path}.{key}"
        # Below the top level, a reference is to the definition of a top-level key, whose rows are given there.
        if "$ref" in each:
            yield f"`{name}`", "", f"The same as the top-level `{key}`."
            continue
        yield f"`{name}`", _value(each, key in schema.get("required", ())), _description(name, each)
        yield from _rows_below(name, each)
    if "items" in schema:
        yield from _rows_below(f"{path}[]", schema["items"])
    if isinstance(schema.get("additionalProperties"), dict):
        yield from _rows_below(f"{path}.NAME", schema["additionalProperties"])


def _value(schema: Json, is_required: bool) -> str:
    return _type(schema) + (" (required)" if is_required else "")


def _type(schema: Json) -> str:
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if items := schema.get("items"):
        return f"list of {_type(items)}" + ("" if "enum" in items else "s")
    return _TYPES[schema["type"]]
