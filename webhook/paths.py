"""Places in JSON documents, and edits that copy only what they touch. Nothing in traingate changes a value in place."""

import json
import re
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

Json = dict[str, Any]


class Named(NamedTuple):
    """A step to the list item of this name, wherever in the list it has moved to."""

    name: str


# A step is a key of a map, an index into a list, or the name of a list item.
Step = str | int | Named
Path = tuple[Step, ...]

_QUOTER = json.JSONEncoder(ensure_ascii=False)
_STEP = re.compile(
    r"""
      \.?(?P<key>[^.\[\]"]+)
    | \[(?P<index>[0-9]{1,9})\]
    | \[(?P<quoted>"(?:[^"\\]|\\.)*+")\]
    | \['(?P<single_quoted>[^']*)'\]
    """,
    re.VERBOSE,
)


def format_path(path: Path) -> str:
    """As in `spec.replicatedJobs[0].template.metadata.labels["example.com/team"]`."""
    text = ""
    for step in path:
        if isinstance(step, str) and step.isascii() and step.isidentifier():
            text += f".{step}" if text else step
        elif type(step) is int:
            text += f"[{step}]"
        else:
            text += f"[{_QUOTER.encode(step)}]"
    return text


def parse_path(text: str) -> Path:
    """The steps of `text`, as far as it reads as a path: a policy may write anything."""
    steps: list[Step] = []
    position = 0
    while match := _STEP.match(text, position):
        try:
            steps.append(_parsed_step(match))
        except ValueError:
            break
        position = match.end()
    return tuple(steps)


def _parsed_step(match: re.Match[str]) -> Step:
    if match["index"]:
        return int(match["index"])
    if match["quoted"]:
        return str(json.loads(match["quoted"]))
    return match["key"] or match["single_quoted"]


def format_pointer(path: Path) -> str:
    """The path as a JSON Pointer, as in `/spec/replicatedJobs/0/name`."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def pointer_parts(pointer: str) -> list[str]:
    """An index stays text, because only the document can tell it from a key."""
    return [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]


def starts_with(path: Path, prefix: Path) -> bool:
    return path[: len(prefix)] == prefix


def equal(first: Any, second: Any) -> bool:
    """Equality as JSON has it. Python's own takes `true` for 1 and `false` for 0."""
    return bool(first == second) and _has_booleans_in_the_same_places(first, second)


def _has_booleans_in_the_same_places(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is dict:
        return all(_has_booleans_in_the_same_places(value, second[key]) for key, value in first.items())
    if type(first) is list:
        return all(map(_has_booleans_in_the_same_places, first, second))
    return (type(first) is bool) == (type(second) is bool)


class ValueSet:
    """JSON values, of which `in` asks without a pass over them all."""

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._keys = set(map(hashable, values))

    def __contains__(self, value: Any) -> bool:
        return hashable(value) in self._keys


def hashable(value: Any) -> Hashable:
    """A key that is the same for equal JSON values."""
    if type(value) is dict:
        return frozenset(zip(value, map(hashable, value.values()), strict=True))
    scalar: Hashable = tuple(map(hashable, value)) if type(value) is list else value
    return scalar


def item_name(item: Any) -> str | None:
    """What identifies a list item. Runtime patches go by their manager, and Ray's groups by their groupName.

    This is not the key by which Kubernetes merges the list (`kube/list_keys.py`). It needs no knowledge of which list
    the item is in, and stored paths are made with it.
    """
    if type(item) is not dict:
        return None
    name = item["name"] if "name" in item else item.get("manager", item.get("groupName"))
    return name if type(name) is str else None


def item_names(items: list[Any]) -> list[str] | None:
    """The items' names, or None if an item has no name or two have the same."""
    names = [name for name in map(item_name, items) if name is not None]
    return names if len(set(names)) == len(items) else None


def lookup(value: Any, path: Path) -> Any:
    """The value at `path`, or None."""
    for step in path:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is not list or isinstance(step, str):
            return None
        elif isinstance(step, Named):
            value = next((item for item in value if item_name(item) == step.name), None)
        else:
            value = value[step] if 0 <= step < len(value) else None
    return value


class PathNamer:
    """Converts paths in one document between indexes and names. It reads each list once, however many paths it gets."""

    def __init__(self, document: Any) -> None:
        self._document = document
        # Both are keyed by the identity of a list, which stays valid for as long as the document is held.
        self._names: dict[int, list[str] | None] = {}
        self._indexes: dict[int, dict[str | None, int]] = {}

    def by_name(self, path: Path) -> Path:
        """`path` with each index replaced by its item's name, where items have names."""
        steps: list[Step] = []
        value = self._document
        for step in path:
            if type(value) is dict:
                steps.append(step)
                value = value.get(step)
                continue
            names = self._names_in(value) if type(value) is list else None
            if names and isinstance(step, int) and step < len(names):
                steps.append(Named(names[step]))
            else:
                steps.append(step)
            value = lookup(value, (step,))
        return tuple(steps)

    def without_indexes(self, path: Path) -> Path:
        """`path` with names alone, so that it stays the same when the items of a list move."""
        return tuple(step for step in self.by_name(path) if not isinstance(step, int))

    def by_index(self, path: Path) -> Path | None:
        """The reverse of `by_name`. None if the path leads through a list item that is not there."""
        steps: list[Step] = []
        value = self._document
        for step in path:
            if not isinstance(step, str):
                if type(value) is not list:
                    return None
                if isinstance(step, Named):
                    step = self._indexes_in(value).get(step.name, -1)
                if not 0 <= step < len(value):
                    return None
            elif value is not None and type(value) is not dict:
                return None
            steps.append(step)
            value = lookup(value, (step,))
        return tuple(steps)

    def lookup(self, path: Path) -> Any:
        place = self.by_index(path)
        return None if place is None else lookup(self._document, place)

    def _names_in(self, items: list[Any]) -> list[str] | None:
        if id(items) not in self._names:
            self._names[id(items)] = item_names(items)
        return self._names[id(items)]

    def _indexes_in(self, items: list[Any]) -> dict[str | None, int]:
        if id(items) not in self._indexes:
            # The list is read backwards, so that the first of two items with one name wins.
            self._indexes[id(items)] = {item_name(items[index]): index for index in reversed(range(len(items)))}
        return self._indexes[id(items)]


def by_index(document: Any, path: Path) -> Path | None:
    return PathNamer(document).by_index(path)


def with_value(document: Any, path: Path, value: Any) -> Any:
    """`document` with `value` at `path`, creating missing maps on the way. None removes the field."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        return [*document[:step], with_value(document[step], rest, value), *document[step + 1 :]]
    if value is None and (not document or step not in document):
        return document
    edited = dict(document or {})
    if value is None and not rest:
        del edited[step]
    else:
        edited[step] = with_value(edited.get(step), rest, value)
    return edited


def with_values(document: Any, values: Iterable[tuple[Path, Any]]) -> Any:
    """As `with_value` for each in turn, but a map or list that several paths lead through is copied only once."""
    below: dict[Step, list[tuple[Path, Any]]] = {}
    for path, value in values:
        if path:
            below.setdefault(path[0], []).append((path[1:], value))
        else:
            document, below = value, {}
    if not below:
        return document
    if type(document) is list:
        return [with_values(item, below.get(index, ())) for index, item in enumerate(document)]
    edited = dict(document or {})
    for key, inner in below.items():
        edited[key] = with_values(edited.get(key), inner)
        if edited[key] is None:
            del edited[key]
    return edited if edited or document is not None else None


# No schema has been applied to the values that these three read, so one of the wrong type counts as absent.


def map_at(value: Any, *path: str) -> Json:
    found = lookup(value, path)
    return found if type(found) is dict else {}


def list_at(value: Any, *path: str) -> list[Any]:
    found = lookup(value, path)
    return found if type(found) is list else []


def text_at(value: Any, *path: str) -> str:
    found = lookup(value, path)
    return found if type(found) is str else ""
