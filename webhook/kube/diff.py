"""How two JSON values differ: as they are written, and in what they mean to Kubernetes.

Compare them as written to make a patch or an edit, which must give back the very value. `differing_fields` is the walk,
and those who call it decide what to do with two lists. Compare them in meaning to judge an update, where `1Gi` for
`1024Mi`, or an empty field for an absent one, is no change. That walk is `differences`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.kube.equality import MEANINGFUL_WHEN_EMPTY, canonical, leaves
from webhook.paths import Json, Named, Path, Step, equal, format_pointer, item_names

# These lists only group the fields below them, so a new item is reported by its leaves and not as a whole.
_PATCH_LISTS = frozenset({"runtimePatches", "podTemplateOverrides", "podSpecOverrides"})


class Difference(NamedTuple):
    """A difference as written. None stands for an absent value."""

    path: Path
    old: Any
    new: Any


def differing_fields(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """Looks into the maps that both have, and takes a list as one value. A part that both share is not looked into."""
    if type(before) is dict and type(after) is dict:
        for key in before | after:
            old, new = before.get(key), after.get(key)
            if old is not new:
                yield from differing_fields(old, new, (*path, key))
    elif type(before) is not type(after) or not equal(before, after):
        yield Difference(path, before, after)


def differing_subtrees(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """The smallest subtrees that differ, with list items by index.

    For edits that are to be stored, or made on another object, use `webhook.edits.edits_between`.
    """
    if before is after:
        return
    for difference in differing_fields(before, after, path):
        place, old, new = difference
        if type(old) is list and type(new) is list and _aligned(old, new):
            for index, (was, now) in enumerate(zip(old, new, strict=True)):
                yield from differing_subtrees(was, now, (*place, index))
        else:
            yield difference


def _aligned(before: list[Any], after: list[Any]) -> bool:
    """Whether the lists hold the same named items in the same order. Any other list is one value."""
    names = item_names(before) if len(before) == len(after) else None
    return names is not None and names == item_names(after)


def json_patch(before: Any, after: Any, path: Path = ()) -> list[Json]:
    """The fewest operations that turn one into the other, so that all else is left exactly as it came."""
    operations: list[Json] = []
    for place, old, new in differing_subtrees(before, after, path):
        if type(old) is list and type(new) is list:
            operations += _list_patch(old, new, place)
        elif new is None:
            operations.append({"op": "remove", "path": format_pointer(place)})
        else:
            operations.append({"op": "add" if old is None else "replace", "path": format_pointer(place), "value": new})
    return operations


class Splice(NamedTuple):
    """The part in which two lists differ, between the start and the end that they have in common."""

    start: int
    removed: list[Any]
    added: list[Any]


def splice_between(old: list[Any], new: list[Any]) -> Splice:
    shortest = min(len(old), len(new))
    start = 0
    while start < shortest and equal(old[start], new[start]):
        start += 1
    end = 0
    while end < shortest - start and equal(old[-1 - end], new[-1 - end]):
        end += 1
    return Splice(start, old[start : len(old) - end], new[start : len(new) - end])


def _list_patch(old: list[Any], new: list[Any], path: Path) -> list[Json]:
    start, removed, added = splice_between(old, new)
    # `json_patch` takes None for an absent value, so it cannot be given a null item.
    if len(removed) == len(added) and None not in removed + added:
        pairs = enumerate(zip(removed, added, strict=True), start)
        return [operation for index, (was, now) in pairs for operation in json_patch(was, now, (*path, index))]
    operations: list[Json] = [{"op": "remove", "path": format_pointer((*path, start))} for _ in removed]
    for index, value in enumerate(added, start):
        operations.append({"op": "add", "path": format_pointer((*path, index)), "value": value})
    return operations


class Change(NamedTuple):
    """A difference in meaning."""

    path: Path
    # The same path with items named instead of numbered, where they have names.
    named_path: Path
    old: Any
    new: Any
    # The part of the path that leads to something in both versions.
    shared_path: Path


class _Place(NamedTuple):
    path: Path = ()
    named_path: Path = ()
    shared_path: Path = ()

    def below(self, step: Step, named_step: Step) -> "_Place":
        return _Place((*self.path, step), (*self.named_path, named_step), self.shared_path)

    def change(self, old: Any, new: Any) -> Change:
        return Change(self.path, self.named_path, old, new, self.shared_path)


class _ItemPair(NamedTuple):
    position: int
    named_step: Step
    old: Any
    new: Any


def same(old: Any, new: Any, path: Path = ()) -> bool:
    """`path` says which field the values are of."""
    return next(_differences(old, new, _Place(path, path)), None) is None


def differences(old: Any, new: Any) -> Iterator[Change]:
    """The changes as an author would list them: a list item that was added or removed is one change."""
    return _differences(old, new, _Place())


def differing_paths(first: Any, second: Any) -> set[Path]:
    """The leaves that one value has and the other lacks or has otherwise.

    Unlike `differences`, this goes down to the leaves of an added item, so that the results of two comparisons can be
    subtracted from each other.
    """
    one, other = dict(leaves(first)), dict(leaves(second))
    return {path for path in one | other if one.get(path) != other.get(path)}


def _differences(old: Any, new: Any, place: _Place) -> Iterator[Change]:
    if old is new or (type(old) is type(new) and old == new):
        return
    is_in_both = old is not None and new is not None
    if is_in_both:
        place = place._replace(shared_path=place.path)
    types = {type(value) for value in (old, new) if value is not None}
    if types == {dict}:
        if not is_in_both and {} in (old, new) and place.path and place.path[-1] in MEANINGFUL_WHEN_EMPTY:
            yield place.change(old, new)
        old, new = old or {}, new or {}
        for field in old | new:
            yield from _differences(old.get(field), new.get(field), place.below(field, field))
    elif types == {list}:
        yield from _list_differences(old or [], new or [], place)
    elif (len(types) > 1 and {bool, dict, list} & types) or canonical(old, place.path) != canonical(new, place.path):
        yield place.change(old, new)


def _only_groups(path: Path) -> bool:
    """Whether the list at `path` is a list of patches, or the list of jobs in a patch."""
    return bool(path) and (path[-1] in _PATCH_LISTS or (path[-1] == "replicatedJobs" and "runtimePatches" in path))


def _list_differences(old: list[Any], new: list[Any], place: _Place) -> Iterator[Change]:
    only_groups = _only_groups(place.path)
    if not (old and new) and not only_groups:
        if old or new:
            yield place.change(old or None, new or None)
        return
    old_names, new_names = item_names(old), item_names(new)
    if old_names is not None and new_names is not None:
        before, after = dict(zip(old_names, old, strict=True)), dict(zip(new_names, new, strict=True))
        if [name for name in old_names if name in after] != [name for name in new_names if name in before]:
            yield place.change(old_names, new_names)
        pairs = [_ItemPair(i, Named(name), before.get(name), after[name]) for i, name in enumerate(new_names)]
        pairs += [
            _ItemPair(i, Named(name), before[name], None) for i, name in enumerate(old_names) if name not in after
        ]
    elif len(old) == len(new) or only_groups:
        before_at, after_at = dict(enumerate(old)), dict(enumerate(new))
        pairs = [_ItemPair(i, i, before_at.get(i), after_at.get(i)) for i in range(max(len(old), len(new)))]
    else:
        yield place.change(old, new)
        return
    for pair in pairs:
        item_place = place.below(pair.position, pair.named_step)
        if only_groups or (pair.old is not None and pair.new is not None):
            yield from _differences(pair.old, pair.new, item_place)
        else:
            yield item_place.change(pair.old, pair.new)
