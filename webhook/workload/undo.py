"""The undo log: what traingate changed in an object, and what its author therefore means by an update.

An update arrives with some of our edits and without others. A client-side apply drops those in a list that the file
has, a server-side apply keeps those that nobody owns, and a patch keeps them all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import orjson

from webhook.edits import Edit, key_by_key, without_edits
from webhook.kinds.defaults import with_stored_defaults
from webhook.kinds.model import Kind
from webhook.kinds.patterns import find, path_below
from webhook.kube import shape
from webhook.kube.diff import differing_subtrees, same
from webhook.kube.equality import leaves
from webhook.paths import Json, Path, PathNamer, item_name, lookup, starts_with, with_value, with_values
from webhook.scheduling import preemption
from webhook.scheduling.flavors import QUEUE_LABEL
from webhook.scheduling.terms import TERMS
from webhook.workload import applied, counts
from webhook.workload.applied import AppliedMutation, ChangedField
from webhook.workload.model import FINALIZERS, LAST_APPLIED, OWNERS, Workload
from webhook.workload.placement import PLACEMENT_FIELDS

W = TypeVar("W", bound=Workload)


def is_recordable(path: Path, kind: Kind) -> bool:
    """Some fields, and the maps around them, are never put back, or a job could not be stopped or deleted."""
    never: list[Path] = [FINALIZERS, OWNERS, applied.ANNOTATION]
    never += [kind.suspend] if kind.suspend and not kind.is_template else []
    is_writable = starts_with(path, ("spec",)) or starts_with(path, ("metadata",))
    return is_writable and not any(starts_with(path, field) or starts_with(field, path) for field in never)


def differences_by_key(before: Json, after: Json) -> Iterator[Edit]:
    """A map that was added or removed whole counts key by key, since others may put keys of their own in it."""
    for path, old, new in differing_subtrees(before, after):
        if new is None:
            yield from (Edit(part.path, part.new, None) for part in key_by_key(Edit(path, None, old)))
        else:
            yield from key_by_key(Edit(path, old, new))


def changed_fields(before: Json, after: Json, kind: Kind) -> Iterator[ChangedField]:
    namer = PathNamer(after)
    for path, was, now, _ in differences_by_key(before, after):
        if is_recordable(path, kind):
            values = {"after": now, "was": was} if was is not None and _in_placement(path, kind) else {"after": now}
            yield ChangedField(namer.by_name(path), applied.short_hash(was), values)


def fields_as_sent(sent: Json, result: Json, kind: Kind) -> Iterator[ChangedField]:
    """With these, sending the same again changes nothing. They undo nothing, since what was sent may hold our edits."""
    return (field._replace(values={"after": field.values["after"]}) for field in changed_fields(sent, result, kind))


def once_each(*groups: Iterable[ChangedField]) -> list[ChangedField]:
    """Of two about the same field and the same value of its author's, the later one counts."""
    return list({(field.path, field.before): field for group in groups for field in group}.values())


def surviving_fields(
    written: Workload, mutated: Workload, could_be_ours: Callable[[Path], bool]
) -> Iterator[ChangedField]:
    """Those of the fields in a new object's own record that still hold, each with the value that it has now.

    A field that is not as the record has it was changed by another webhook, or by the author of a copy. Where it cannot
    change later, it has to come back whole on a second apply, though only a part of it is `ours` to take out.
    """
    sent, namer = PathNamer(written.authors_part), PathNamer(mutated.authors_part)
    is_fixed = not (written.kind.has_editable_templates or written.is_stored)
    for field in mutated.deadline.during(written.record.fields):
        path = field.path
        if not is_recordable(path, mutated.kind) or namer.by_index(path) is None or not could_be_ours(path):
            continue
        now, value = {"after": namer.lookup(path)}, sent.lookup(path)
        if _has_all_of(value, field.values.get("after", value), path):
            yield field._replace(values=field.values | now)
        elif is_fixed:
            yield field._replace(values={"ours": field.values["after"]} | field.values | now)


def _in_placement(path: Path, kind: Kind) -> Path | None:
    """The rest of `path` below its pod spec, if it lies in a field that a preemption mode may change."""
    rest = kind.path_in_pod_spec(path)
    return rest if rest and rest[0] in PLACEMENT_FIELDS else None


def with_stored_record(written: W, old: Workload) -> W:
    """The record is not the writer's to change."""
    return written.edited(with_value(written.manifest, applied.ANNOTATION, lookup(old.manifest, applied.ANNOTATION)))


def with_recorded_fields(workload: W, old: Workload, fields: Iterable[ChangedField]) -> W:
    """Each of these fields that is back at the value which its author last wrote gets the value that we gave it."""
    kind = workload.kind
    is_running = not (workload.is_suspended or old.is_suspended or kind.is_template)
    own, written, stored = workload.authors_part, PathNamer(workload.authors_part), PathNamer(old.authors_part)
    values: list[tuple[Path, object]] = []
    for field in workload.deadline.during(fields):
        if not is_recordable(field.path, kind) or (path := written.by_index(field.path)) is None:
            continue
        value, stored_value = lookup(own, path), stored.lookup(field.path)
        if (
            value == stored_value
            or applied.short_hash(value) != field.before
            or _lowers(path, stored_value, value, kind)
        ):
            continue
        after = field.values.get("after", stored_value)
        if is_placed_by_kueue(old) and kind.is_scheduling_field(path):
            values.append((path, stored_value if is_running else after))
        # A field that has changed since has had a write of which the record knows nothing.
        elif _has_all_of(stored_value, after, path):
            values.append((path, stored_value))
    if not values:
        return workload
    restored = with_values(own, values)
    holders = {path[:-1]: stored.lookup(written.by_name(path[:-1])) for path, _ in values}
    whole = [
        (path, stored_holder)
        for path, stored_holder in holders.items()
        if _comes_back_whole(path, lookup(restored, path), stored_holder, is_running)
    ]
    return workload.with_authors_part(with_values(restored, whole))


def is_placed_by_kueue(stored: Workload) -> bool:
    """Whether its scheduling fields may hold what Kueue added. Where templates cannot be edited, only Kueue adds."""
    kind = stored.kind
    if kind.is_template or kind.suspend is None or kind.queueing is None or kind.queueing.at:
        return False
    return not kind.has_editable_templates or lookup(stored.manifest, ("metadata", "labels", QUEUE_LABEL)) is not None


def _lowers(path: Path, stored_value: object, value: object, kind: Kind) -> bool:
    """A stop is never undone, even if it goes back to a count that a mutation had raised."""
    # The field may be a count, or hold some.
    within = [pattern[len(path) :] for pattern in kind.counts if path_below(path, pattern[: len(path)]) == ()]
    namer, stored_namer = PathNamer(value), PathNamer(stored_value)
    for count in (found for pattern in within for found in find(value, pattern)):
        stored, wanted = counts.amount(stored_namer.lookup(namer.by_name(count.path))), counts.amount(count.value)
        if stored is not None and wanted is not None and wanted < stored:
            return True
    return False


def _has_all_of(stored: Any, ours: Any, path: Path) -> bool:
    """The API server fills defaults into what a mutation adds, so the stored value may have more fields."""
    if same(stored, ours, path):
        return True
    is_same_size = type(stored) is list and type(ours) is list and len(stored) == len(ours)
    is_extended = is_same_size or (type(stored) is dict and type(ours) is dict)
    found = dict(leaves(stored, path)) if is_extended else {}
    return is_extended and all(found.get(leaf.path) == leaf.value for leaf in leaves(ours, path))


def _comes_back_whole(path: Path, holder: object, stored_holder: object, is_running: bool) -> bool:
    """Whether the map that holds a restored field should be as it is stored."""
    if holder == {} and stored_holder is None:
        return True
    # A selector is one value to Kubernetes, so it comes back with the keys that Kueue has added to it.
    if is_running and path[-1:] == ("nodeSelector",) and isinstance(holder, dict) and isinstance(stored_holder, dict):
        return holder.items() <= stored_holder.items()
    return False


def with_webhook_defaults(workload: W, old: Workload) -> W:
    """The kind's own webhook fills these in on creation only, so a second apply of the same file arrives without."""
    manifest = workload.manifest
    if manifest.get("spec") is None:
        return workload
    restored = with_stored_defaults(manifest, old.checked, workload.kind.webhook_defaults) or manifest
    # Removing a whole field passes the CRD's rules. Bringing back only its defaults would turn that into an edit.
    brought_back = restored["spec"].keys() - manifest["spec"].keys()
    partial = [field for field in brought_back if restored["spec"][field] != old.manifest["spec"].get(field)]
    return workload.edited(with_values(restored, [(("spec", field), None) for field in partial]))


class Authored(NamedTuple):
    """An update, and the object that it replaces, as their authors mean them."""

    written: Json
    stored: Json


def without_our_edits(written: Json, old: Workload, is_undone: Callable[[AppliedMutation], bool]) -> Authored:
    """Takes out what the stored object's record says that we added or replaced.

    What we removed is not brought back. An author who still wants it has sent it again.
    """
    sides = _without_mode(Authored(written, old.authors_part), old)
    for mutation in reversed(old.record.mutations):
        for edits in (mutation.written_through, mutation.edits) if is_undone(mutation) else ():
            old.deadline.check()
            stored, undone = without_edits(sides.stored, _as_stored(edits, sides.stored, old.kind))
            sides = Authored(without_edits(sides.written, undone).document, stored)
    for implied in old.kind.implied_fields:
        if _was_spelt_out_by_us(implied.field, old) and same(*(lookup(side, implied.field) for side in sides)):
            sides = Authored(*(with_value(side, implied.field, None) for side in sides))
    return Authored(_with_files_values(sides.written, written), _with_files_values(sides.stored, old.authors_part))


def _with_files_values(undone: Json, whole: Json) -> Json:
    """A value that the file of the last `kubectl apply` has is its author's, even if we had written the same."""
    try:
        file = orjson.loads(lookup(whole, LAST_APPLIED) or "null")
    except orjson.JSONDecodeError:
        return undone
    # A file with a record is a copy of a stored object, so our edits in it are still ours.
    if file is None or lookup(file, applied.ANNOTATION) is not None:
        return undone
    namer, in_file = PathNamer(whole), PathNamer(file)
    ours = [(edit.path, edit.new) for edit in differences_by_key(undone, whole) if edit.new is not None]
    manifest: Json = with_values(undone, [each for each in ours if in_file.lookup(namer.by_name(each[0])) == each[1]])
    return manifest


def _was_spelt_out_by_us(field: Path, old: Workload) -> bool:
    """We write an implied field only in order to change it. While Kueue's placement is in it, it has to stay."""
    added = {each.path for each in old.record.fields if each.before is None and starts_with(each.path, field)}
    if not added or (is_placed_by_kueue(old) and not old.is_suspended):
        return False
    implied = lookup(old.edited(with_value(old.manifest, field, None)).spelt_out, field)
    return all(part.path in added for part in key_by_key(Edit(field, None, implied)))


def _without_mode(sides: Authored, old: Workload) -> Authored:
    """The mode is applied last. An author's edit of a term that it has changed keeps that change in it."""
    before: dict[Path, Json] = {}
    after: dict[Path, Json] = {}
    stored = PathNamer(sides.stored)
    for field in old.record.fields if old.record.modes or old.kind.is_template else ():
        rest = _in_placement(field.path, old.kind)
        if rest and _can_be_unpatched(field, rest):
            place = field.path[: -len(rest)]
            pod_spec = stored.lookup(place) or {}
            before[place] = with_value(before.get(place, pod_spec), rest, field.values.get("was"))
            after[place] = with_value(after.get(place, pod_spec), rest, field.values.get("ours", field.values["after"]))

    def unpatched(side: Json) -> Json:
        namer = PathNamer(side)
        places = ((place, path) for place in before if (path := namer.by_index(place)) and lookup(side, path))
        values = [(path, preemption.without_patch(lookup(side, path), before[at], after[at])) for at, path in places]
        manifest: Json = with_values(side, values)
        return manifest

    return Authored(*map(unpatched, sides)) if before else sides


def _can_be_unpatched(field: ChangedField, in_pod_spec: Path) -> bool:
    """A record that grew too large has lost its values, and a field that a new object came with may hold anything."""
    if field.values.get("after") is None or (field.before is not None and "was" not in field.values):
        return False
    is_selector = in_pod_spec[0] == "nodeSelector" and len(in_pod_spec) <= 2 and type(in_pod_spec[-1]) is str
    is_modes = is_selector or in_pod_spec == ("tolerations",) or starts_with(TERMS, in_pod_spec)
    return is_modes and all(
        shape.fits(with_value({}, in_pod_spec, value), shape.POD_SPEC) for value in field.values.values()
    )


def _as_stored(edits: Sequence[Edit], stored: Json, kind: Kind) -> list[Edit]:
    """The edits that wrote something, each with that as it is stored. A count is taken as it comes."""
    namer, result = PathNamer(stored), []
    for edit in edits:
        if edit.new is None or edit.new == [] or kind.is_count(edit.path):
            continue
        result.append(edit._replace(new=_stored_form(edit.new, namer.lookup(edit.path), edit.path)))
    return result


def _stored_form(ours: Any, stored: Any, path: Path) -> Any:
    """Our value with the defaults and the spelling that it has got since. Others' keys and items are left out."""
    if type(ours) is dict and type(stored) is dict:
        return {key: _stored_form(value, stored.get(key), (*path, key)) for key, value in ours.items()}
    if type(ours) is list and type(stored) is list:
        named = {name: item for item in stored if (name := item_name(item))}
        pairs = ((item, named.get(item_name(item) or "", item)) for item in ours)
        return [later if _has_all_of(later, item, path) else item for item, later in pairs]
    return stored if same(stored, ours, path) else ours


def with_stored_spec_if_unchanged(workload: W, old: W) -> W:
    """If the author's spec is the one that they last wrote, the stored one is kept, but for stopping and starting."""
    kind = workload.kind
    if not (old.record.mutations or old.record.fields) or all(
        change.path[0] == "metadata" or change.path == kind.suspend or kind.is_count(change.path)
        for change in workload.changes
    ):
        return workload
    written, stored = without_our_edits(workload.authors_part, old, is_undone=lambda _: True)
    meant = workload.with_authors_part(written).as_update_of(old.with_authors_part(stored))
    in_spec = [change for change in meant.changes if change.path[0] != "metadata"]
    if not all(change.path == kind.suspend or kind.is_count(change.path) for change in in_spec):
        return workload
    ignored = [found.path for pattern in kind.ignored_fields for found in find(workload.authors_part, pattern)]
    kept = with_value(workload.authors_part, ("spec",), old.authors_part.get("spec"))
    namer, kept_namer = PathNamer(workload.authors_part), PathNamer(kept)
    places = [(kept_namer.by_index(namer.by_name(path)), path) for path in (*(each.path for each in in_spec), *ignored)]
    values = [(place, lookup(workload.authors_part, path)) for place, path in places if place]
    return workload.with_authors_part(with_values(kept, values))
