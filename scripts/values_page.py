"""The docs' page on the chart's values, from the comment above each in values.yaml, and from the chart's schema."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from scripts import markdown
from webhook.paths import Json

_CHART = Path(__file__).parent.parent / "charts/traingate"
_HEADS = ("Value", "Default", "Description")
# A longer default would take the width that the descriptions need.
_LONGEST_DEFAULT = 90
_LONG_DEFAULT = "See [`values.yaml`](../../charts/traingate/values.yaml)."
_INTRODUCTION = """\
# Chart values

This page lists every value of the Helm chart. Helm refuses a value that is not listed here.
[Run traingate](../run-traingate.md) shows how to install the chart.

```sh
helm upgrade traingate charts/traingate -n traingate --reuse-values --set replicas=3
```
"""


def generate() -> str:
    return render((_CHART / "values.yaml").read_text(), json.loads((_CHART / "values.schema.json").read_text()))


def render(text: str, schema: Json) -> str:
    comments = dict(_comments(yaml.compose(text), text.splitlines()))
    rows = _rows("", schema, yaml.safe_load(text), comments)
    return markdown.page("charts/traingate/values.yaml", [_INTRODUCTION, markdown.table(_HEADS, rows)])


def _comments(node: yaml.Node | None, lines: list[str], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each key, with the comment that stands directly above it."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        above = map(str.strip, reversed(lines[: key.start_mark.line]))
        comment = list(itertools.takewhile(lambda line: line.startswith("#"), above))
        yield prefix + key.value, " ".join(line.removeprefix("#") for line in reversed(comment))
        yield from _comments(value, lines, f"{prefix}{key.value}.")


def _rows(prefix: str, schema: Json, values: Json, comments: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """A value that has no default is not in values.yaml, and so has its description in the schema."""
    for key in dict.fromkeys([*values, *schema["properties"]]):
        name, own = prefix + key, schema["properties"][key]
        # The keys of the Config have a page of their own.
        if "properties" in own and values.get(key) and name != "config":
            yield from _rows(f"{name}.", own, values[key], comments)
            continue
        description = markdown.described(
            comments.get(name, own.get("description")), name, "put a comment above it in values.yaml"
        )
        yield f"`{name}`", _default(values[key]) if key in values else "", markdown.with_links(description)


def _default(value: Any) -> str:
    text = json.dumps(value)
    return f"`{text}`" if len(text) <= _LONGEST_DEFAULT else _LONG_DEFAULT
