"""Edits as data, so that they can be stored, made again on another object, and taken back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from webhook.kube.diff import differing_fields, splice_between
from webhook.paths import Json, Named, Path, PathNamer, ValueSet, equal, item_name, item_names, lookup, with_values

_ANNOTATIONS: Path = ("metadata", "annotations")


class Edit(NamedTuple):
    """`old` became `new` at `path`, in which list items go by name. None stands for an absent value.

    If `start` is set, the edit is a splice of the list at `path`: at that index, the items `old` were removed and the
    items `new` were put in.
    """

    path: Path
    old: Any
    new: Any
    start: int | None = None

    @property
    def only_adds(self) -> bool:
        return self.old is None or (self.start is not None and not self.old)


def edits_between(before: Any, after: Any, path: Path = ()) -> Iterator[Edit]:
    """The edits that turn `before` into `after`. `with_edits` makes them, and `without_edits` takes them back."""
    if before is after:
        return
    for place, old, new in differing_fields(before, after, path):
        if old is None and new and place == _ANNOTATIONS:
            # Whether the map was there depends on the client, since kubectl adds an annotation of its own.
            yield from edits_between({}, new, place)
        elif type(old) is list and type(new) is list:
            yield from _list_edits(old, new, place)
        elif not equal(old, new):
            yield Edit(place, old, new)


def _list_edits(before: list[Any], after: list[Any], path: Path) -> Iterator[Edit]:
    old_names, new_names = item_names(before), item_names(after)
    if old_names and new_names:
        # An item that keeps its name is edited where it stands, so the splice only adds and removes whole items.
        edited = dict(zip(new_names, after, strict=True))
        for name, item in zip(old_names, before, strict=True):
            yield from edits_between(item, edited.get(name, item), (*path, Named(name)))
        before = [edited.get(name, item) for name, item in zip(old_names, before, strict=True)]
    start, removed, added = splice_between(before, after)
    if removed or added:
        yield Edit(path, removed, added, start)


def with_edits(document: Json, edits: Iterable[Edit]) -> Json:
    """`document` with the edits of one `edits_between`. An edit inside a list item that it lacks is skipped."""
    edits = list(edits)
    namer = PathNamer(document)
    assignments = [part for edit in edits if edit.start is None for part in key_by_key(edit)]
    places = [(namer.by_index(edit.path), edit.new) for edit in assignments]
    edited: Json = with_values(document, [(place, value) for place, value in places if place is not None])
    # A splice moves the items after it, so the lists inside an item are done before the list that holds the item.
    for depth in sorted({len(edit.path) for edit in edits if edit.start is not None}, reverse=True):
        namer = PathNamer(edited)
        lists: list[tuple[Path, Any]] = []
        for edit in edits:
            if edit.start is not None and len(edit.path) == depth and (place := namer.by_index(edit.path)):
                lists.append((place, _spliced(lookup(edited, place) or [], edit, edit.start)))
        edited = with_values(edited, lists)
    return edited


def fitted_to(document: Json, edits: Iterable[Edit]) -> Iterator[Edit]:
    """The edits as far as they replace no value that the document has of its own."""
    namer = PathNamer(document)
    for edit in (part for whole in edits for part in key_by_key(whole)):
        current = namer.lookup(edit.path)
        if edit.start is not None or equal(current, edit.old):
            yield edit
        elif edit.old is None and type(current) is list and type(edit.new) is list:
            yield Edit(edit.path, [], edit.new, len(current))


def key_by_key(edit: Edit) -> Iterator[Edit]:
    """An edit that made a map must not wipe out what the map holds in another document."""
    if edit.old is None and type(edit.new) is dict and edit.new:
        for key, value in edit.new.items():
            yield from key_by_key(Edit((*edit.path, key), None, value))
    else:
        yield edit


def _spliced(items: list[Any], edit: Edit, start: int) -> list[Any]:
    """The list with the edit's new items. Its old items are removed only if they stand where they stood."""
    end = start + len(edit.old) if equal(items[start : start + len(edit.old)], edit.old) else start
    # A named item that the list has elsewhere would otherwise stand in it twice.
    present = {item_name(item) for item in items[:start] + items[end:]} - {None}
    return items[:start] + [item for item in edit.new if item_name(item) not in present] + items[end:]


class Undone(NamedTuple):
    document: Json
    # The edits that were taken back, each with the index at which its items were found.
    edits: list[Edit]


def without_edits(document: Json, edits: Sequence[Edit]) -> Undone:
    """Takes back the edits of one `edits_between`, as far as the document still has what they wrote."""
    undone: list[Edit] = []
    # The order is that of `with_edits` reversed: splices from the outermost list inwards, and then the other edits.
    depths = sorted({len(edit.path) for edit in edits if edit.start is not None})
    rounds = [[edit for edit in edits if edit.start is not None and len(edit.path) == depth] for depth in depths]
    for group in [*rounds, [edit for edit in edits if edit.start is None]]:
        namer, values = PathNamer(document), []
        for edit in group:
            place = namer.by_index(edit.path)
            if place and (taken_back := _taken_back(lookup(document, place), edit)):
                values.append((place, taken_back.value))
                undone.append(taken_back.edit)
        document = with_values(document, values)
    return Undone(document, undone)


def is_made(edit: Edit, current: Any) -> bool:
    """Whether `current`, the value at the edit's path, still has something that the edit wrote."""
    taken_back = _taken_back(current, edit)
    return taken_back is not None and not equal(taken_back.value, current)


class _TakenBack(NamedTuple):
    value: Any
    edit: Edit


def _taken_back(current: Any, edit: Edit) -> _TakenBack | None:
    """What the value `current` is without the edit, or None if it no longer has what the edit wrote."""
    if edit.start is not None:
        start = find_run(current, edit.new, edit.start) if type(current) is list else None
        if start is None:
            left = _without_items(current, edit.new) if type(current) is list and edit.only_adds else current
            return None if left == current else _TakenBack(left, edit)
        items = current[:start] + edit.old + current[start + len(edit.new) :]
        return _TakenBack(items, edit._replace(start=start))
    if edit.old is None:
        return _TakenBack(_without_addition(current, edit.new), edit)
    return _TakenBack(edit.old, edit) if equal(current, edit.new) else None


def _without_addition(current: Any, added: Any) -> Any:
    """What is left of a value that an edit created, once its part is taken out. Others may have added to it since."""
    if equal(current, added):
        return None
    if type(current) is dict and type(added) is dict:
        left = current | {key: _without_addition(current[key], added[key]) for key in current if key in added}
        return {key: value for key, value in left.items() if value is not None}
    if type(current) is list and type(added) is list:
        start = find_run(current, added, 0)
        return _without_items(current, added) if start is None else current[:start] + current[start + len(added) :]
    return current


def _without_items(items: list[Any], added: list[Any]) -> list[Any]:
    """For added items that no longer stand together. A word of a command means nothing by itself, and stays."""
    maps = ValueSet(item for item in added if type(item) is dict)
    return [item for item in items if item not in maps]


def find_run(items: list[Any], run: list[Any], expected_start: int) -> int | None:
    """Where `run` stands in `items`: at `expected_start`, or nearest to that if others have moved it."""
    if equal(items[expected_start : expected_start + len(run)], run):
        return expected_start
    starts = [
        start
        for start, item in enumerate(items)
        if item == run[0] and equal(items[start : start + len(run)], run)  # The first test spares most slices.
    ]
    return min(starts, key=lambda start: abs(start - expected_start), default=None)
