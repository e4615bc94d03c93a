"""The leaves at which two versions of an object differ in meaning."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.kube.equality import MEANINGFUL_WHEN_EMPTY, canonical
from webhook.paths import Named, Path, Step, item_names

# These lists only group the fields below them, so a new item is reported by its leaves and not as a whole.
_PATCH_LISTS = frozenset({"runtimePatches", "podTemplateOverrides", "podSpecOverrides"})


class Change(NamedTuple):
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
    return _differences(old, new, _Place())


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
