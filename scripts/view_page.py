"""The docs' page on the fields of `workload`, from view_fields.yaml, which must describe exactly those that exist."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from scripts import markdown
from webhook.cel import Shape
from webhook.paths import Json
from webhook.view import FIELDS_NEEDING_RUNTIME, SHAPE

_ROOT = Path(__file__).parent.parent
_SOURCE = "scripts/view_fields.yaml"
_OBSTACLES = "obstacles"
_NEEDS_RUNTIME = " †"


def generate() -> str:
    return render(yaml.safe_load((_ROOT / _SOURCE).read_text()), SHAPE)


def render(descriptions: Json, shapes: dict[str, Shape]) -> str:
    sections = descriptions["sections"]
    markdown.require_same_names(shapes, (name for each in sections for name in each["fields"]), "workload.", _SOURCE)
    blocks = [descriptions["introduction"]]
    for section in sections:
        rows = [
            (f"`{path}`" + _NEEDS_RUNTIME * (path in FIELDS_NEEDING_RUNTIME), text)
            for name, entry in section["fields"].items()
            for path, text in _rows(name, entry, shapes[name], shapes)
        ]
        blocks += [f"## {section['title']}", section.get("before", "")]
        blocks += [markdown.table(("Field", "Description"), rows), section.get("after", "")]
    return markdown.page(f"webhook/view/ and {_SOURCE}", blocks)


def _rows(path: str, entry: Any, shape: Shape, shapes: dict[str, Shape]) -> Iterator[tuple[str, str]]:
    entry = entry if isinstance(entry, dict) else {"about": entry}
    yield path, markdown.described(entry.get("about"), f"workload.{path}", f"add one to {_SOURCE}")
    if path == _OBSTACLES:
        yield from _obstacle_rows(entry, shape, shapes)
    elif "itemOf" in entry:
        # Its fields are described where that list's are, so it may have no other.
        foreign = _fields_of(shape).keys() - _fields_of(shapes[entry["itemOf"]]).keys()
        markdown.require_same_names(foreign, (), f"workload.{path}.", _SOURCE)
    else:
        yield from _rows_below(path + "[]" * isinstance(shape, list), entry, shape, shapes)


def _rows_below(path: str, entry: Json, shape: Shape, shapes: dict[str, Shape]) -> Iterator[tuple[str, str]]:
    fields, described = _fields_of(shape), entry.get("fields", {})
    markdown.require_same_names(fields, described, f"workload.{path}.", _SOURCE)
    for name, inner in described.items():
        yield from _rows(f"{path}.{name}", inner, fields[name], shapes)


def _fields_of(shape: Shape) -> dict[str, Shape]:
    return _fields_of(shape[0]) if isinstance(shape, list) else shape or {}


def _obstacle_rows(entry: Json, shape: Shape, shapes: dict[str, Shape]) -> Iterator[tuple[str, str]]:
    """The catalogue describes each cause, as the built-in rule that reports it. All have the same sort of item."""
    lists = {
        f"{_OBSTACLES}.{policy}.{cause}": items
        for policy, causes in _fields_of(shape).items()
        for cause, items in _fields_of(causes).items()
    }
    item_fields = {name: inner for items in lists.values() for name, inner in _fields_of(items).items()}
    yield from _rows_below(f"{_OBSTACLES}.POLICY.CAUSE[]", entry, item_fields, shapes)
    rules = dict(_reporting_rules())
    for path in lists:
        name = f"workload.{path}"
        yield path, markdown.described(rules.get(name), name, "let a built-in rule report it")


def _reporting_rules() -> Iterator[tuple[str, str]]:
    for file in sorted(_ROOT.glob("policies/*/policy.yaml")):
        policy = yaml.safe_load(file.read_text())
        name = policy["metadata"]["name"]
        for rule in policy["spec"].get("validations", ()):
            if "report" in rule:
                yield rule["report"], f"What [`{name}/{rule['name']}`](catalogue.md#{name}) reports."
