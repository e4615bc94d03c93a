"""Places in JSON documents, and edits that copy only what they touch. Nothing in traingate changes a value in place."""

import json
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
# A step is a key, a list index, or `(name,)`: the list item of that name, wherever it has moved to.
Step = str | int | tuple[str]
Path = tuple[Step, ...]

_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_STEP = re.compile(r"""\.?([^.\[\]"]+)|\[([0-9]{1,9})\]|\[("(?:[^"\\]|\\.)*+")\]|\['([^']*)'\]""")


def format_path(path: Path) -> str:
    """As in `spec.replicatedJobs[0].template.metadata.labels["example.com/team"]`."""
    text = ""
    for step in path:
        if isinstance(step, str) and _PLAIN_KEY.fullmatch(step):
            text += f".{step}" if text else step
        else:
            text += f"[{json.dumps(step, ensure_ascii=False)}]"
    return text


def parse_path(text: str) -> Path:
    """The steps of `text`, as far as it reads as a path: a policy may write anything."""
    steps: list[Step] = []
    position = 0
    while match := _STEP.match(text, position):
        key, index, quoted, single_quoted = match.groups()
        try:
            steps.append(int(index) if index else json.loads(quoted) if quoted else key or single_quoted)
        except ValueError:
            break
        position = match.end()
    return tuple(steps)


def format_pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def item_name(item: Any) -> str | None:
    """What identifies a list item. Runtime patches go by their manager."""
    name = item.get("name", item.get("manager")) if type(item) is dict else None
    return name if type(name) is str else None


def item_names(items: list[Any]) -> list[str] | None:
    """The items' names, if each has one of its own."""
    names = [name for name in map(item_name, items) if name is not None]
    return names if len(set(names)) == len(items) else None


def lookup(value: Any, path: Path) -> Any:
    """The value at `path`, or None."""
    for step in path:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is not list or isinstance(step, str):
            return None
        elif isinstance(step, tuple):
            value = next((item for item in value if item_name(item) == step[0]), None)
        else:
            value = value[step] if 0 <= step < len(value) else None
    return value


def by_name(document: Any, path: Path) -> Path:
    """`path` with each index replaced by its item's name, where items have names."""
    steps: list[Step] = []
    for step in path:
        names = item_names(document) if type(document) is list and isinstance(step, int) else None
        steps.append((names[step],) if names and isinstance(step, int) and step < len(names) else step)
        document = lookup(document, (step,))
    return tuple(steps)


def by_index(document: Any, path: Path) -> Path | None:
    """The reverse of `by_name`. None if the path leads through a list item that is not there."""
    steps: list[Step] = []
    for step in path:
        if not isinstance(step, str):
            if type(document) is not list:
                return None
            if isinstance(step, tuple):
                step = next((i for i, item in enumerate(document) if item_name(item) == step[0]), -1)
            if not 0 <= step < len(document):
                return None
        elif document is not None and type(document) is not dict:
            return None
        steps.append(step)
        document = lookup(document, (step,))
    return tuple(steps)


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


def edits(before: Any, after: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """The smallest subtrees that differ, with both values; None stands for absent. Shared parts cost nothing."""
    if before is after:
        return
    if type(before) is dict and type(after) is dict:
        for key in before | after:
            yield from edits(before.get(key), after.get(key), (*path, key))
    elif type(before) is list and type(after) is list and len(before) == len(after) and _aligned(before, after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from edits(*pair, (*path, index))
    elif type(before) is not type(after) or before != after:
        yield path, before, after


def _aligned(before: list[Any], after: list[Any]) -> bool:
    """Whether the lists hold the same named items in the same order. Any other list is one value."""
    names = item_names(before)
    return names is not None and names == item_names(after)


def json_patch(before: Any, after: Any, path: Path = ()) -> list[Json]:
    """The fewest operations that turn one into the other, so that all else is left exactly as it came."""
    operations: list[Json] = []
    for place, old, new in edits(before, after, path):
        if type(old) is list and type(new) is list:
            operations += _list_patch(old, new, place)
        elif new is None:
            operations.append({"op": "remove", "path": format_pointer(place)})
        else:
            operations.append({"op": "add" if old is None else "replace", "path": format_pointer(place), "value": new})
    return operations


def _list_patch(old: list[Any], new: list[Any], path: Path) -> list[Json]:
    start, shortest = 0, min(len(old), len(new))
    while start < shortest and old[start] == new[start]:
        start += 1
    end = 0
    while end < shortest - start and old[-1 - end] == new[-1 - end]:
        end += 1
    gone, come = old[start : len(old) - end], new[start : len(new) - end]
    if len(gone) == len(come) and None not in gone + come:
        pairs = enumerate(zip(gone, come, strict=True), start)
        return [operation for index, pair in pairs for operation in json_patch(*pair, (*path, index))]
    removals: list[Json] = [{"op": "remove", "path": format_pointer((*path, start))} for _ in gone]
    return removals + [{"op": "add", "path": format_pointer((*path, i)), "value": v} for i, v in enumerate(come, start)]
