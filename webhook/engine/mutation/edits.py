"""Mutates an edit: our recorded edits are taken out, and what is left is mutated as a creation would be today.

So after any applies that end in the same file, the same spec is stored. A field that the kind does not let change keeps
its stored value.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

from webhook.edits import Edit, is_made, key_by_key
from webhook.engine.mutation import spot
from webhook.engine.mutation.by_policy import mutations_for, runs_on_edits
from webhook.engine.mutation.creation import mutate_creation, without_claimed_edits
from webhook.engine.report import Report
from webhook.engine.request import Facts
from webhook.kinds.patterns import path_below
from webhook.paths import Json, Path, PathNamer, lookup, with_value, with_values
from webhook.trainjob import updates
from webhook.trainjob.model import TrainJob
from webhook.workload import applied, counts, undo
from webhook.workload.applied import AppliedMutation, Record
from webhook.workload.model import Workload

# The first are ours. Kueue reads the second once, and its webhook refuses most changes to them.
_RESERVED_PREFIXES = ("traingate.dev/", "kueue.x-k8s.io/")


def mutate_edit(meant: Workload, facts: Facts) -> tuple[Json, Report]:
    """`meant` is the update with our stored values in the fields that its author has not changed."""
    old, sent = meant.old, facts.request.object
    assert old is not None and sent is not None
    # Without its runtime, nothing can be said of a TrainJob's pods.
    if isinstance(meant, TrainJob) and meant.runtime is None:
        return meant.manifest, Report()
    authored = _authored(meant, old, sent)
    manifest, report = mutate_creation(authored, facts, _recorded_for_good(meant, old, facts))
    afresh, may_change = authored.edited(manifest), _changeable(meant, old)
    differences = undo.differences_by_key(meant.authors_part, afresh.authors_part)
    taken = [(path, new) for path, _, new, _ in differences if may_change(path)]
    edited = meant.with_authors_part(_without_empty_maps(with_values(meant.authors_part, taken), afresh, taken))
    if isinstance(edited, TrainJob):
        edited = updates.with_scheduling_of(edited, manifest, facts.installed_fields)
    record = _renewed_record(edited, old, afresh.record, sent, may_change)
    spot.warn_if_mode_changed(old, afresh, facts, report)
    return applied.write(edited.manifest, record), report


def _recorded_for_good(meant: Workload, old: Workload, facts: Facts) -> dict[str, list[Edit]]:
    """For each mutation whose policy covers only CREATE, the edits that it made then and that nobody has removed."""
    stored, recorded = PathNamer(old.manifest), {mutation.by: mutation for mutation in old.record.mutations}
    edits = {}
    for each in mutations_for(meant, facts.settings):
        done = recorded.get(each.id, AppliedMutation(each.id))
        # Our patch of a TrainJob stands after its author's, so what is in it has to be worked out again.
        if not runs_on_edits(each.bound, meant) and not done.is_in_patch:
            made = (*done.edits, *done.written_through)
            edits[each.id] = [edit for edit in made if edit.new is None or stored.lookup(edit.path) is not None]
    return edits


def _authored(meant: Workload, old: Workload, sent: Json) -> Workload:
    """The object that the author would create, as a new one."""
    written = meant.edited(sent)
    # A second call for the same write, like a copy, comes with a record of its own. A creation checks such claims.
    has_own_record = lookup(sent, applied.ANNOTATION) != lookup(old.manifest, applied.ANNOTATION)
    claims = written.record if has_own_record else Record()
    claimed = _claims_that_hold(written.authors_part, claims.mutations)
    if undo.is_placed_by_kueue(old) and not old.is_suspended:
        placed = (field for field in old.record.fields if old.kind.is_scheduling_field(field.path))
        written = undo.with_recorded_fields(written, old, placed)
    if not isinstance(written, TrainJob):
        written = undo.with_webhook_defaults(written, old)
    manifest = undo.without_our_edits(written.authors_part, old, lambda each: each.by not in claimed).written
    # Where affinity cannot change, neither can the mode. An object that was patched to a mode has recorded it.
    modes = {} if old.kind.has_editable_templates else old.modes_as_patched()
    manifest = applied.write(manifest, Record(modes, claims.fields, claims.mutations))
    return dataclasses.replace(meant.edited(manifest), old=None, is_stored=True)


def _claims_that_hold(manifest: Json, claims: Sequence[AppliedMutation]) -> set[str]:
    """The mutations whose edits the manifest has in full. Those of an old copy may have been replaced since."""
    holding = set()
    for mutation in reversed(claims):
        made = [edit for edit in (*mutation.edits, *mutation.written_through) if edit.new not in (None, [])]
        namer = PathNamer(manifest)
        if all(is_made(edit, namer.lookup(edit.path)) for edit in made):
            holding.add(mutation.by)
        manifest = without_claimed_edits(manifest, [mutation], [mutation.by])
    return holding


def _changeable(workload: Workload, old: Workload) -> Callable[[Path], bool]:
    """Says whether mutations may give a field another value than it has in the stored object."""
    kind = workload.kind
    may_schedule = workload.is_suspended or old.is_suspended
    own_ttls = [ttl.field for ttl in kind.ttls if ttl.of == kind.name and not isinstance(workload, TrainJob)]

    def may_change(path: Path) -> bool:
        if not undo.is_recordable(path, kind):
            return False
        if path[0] == "metadata":
            is_in_map = len(path) == 3 and path[1] in ("labels", "annotations")
            return is_in_map and not str(path[2]).startswith(_RESERVED_PREFIXES)
        if kind.is_template and kind.inner:
            # The CRDs hold a runtime's policy fields immutable, as they do a JobSet's.
            below = path_below(path, (*kind.inner.at, "spec"))
            return not below or below[0] == "replicatedJobs" or below[0] not in kind.inner.spec_fields
        if kind.has_editable_templates or kind.is_count(path):
            return True
        return (may_schedule and kind.is_scheduling_field(path)) or any(path_below(path, ttl) == () for ttl in own_ttls)

    return may_change


def _without_empty_maps(manifest: Json, afresh: Workload, taken: Iterable[tuple[Path, object]]) -> Json:
    """A map that has lost its last key goes too, unless the author has it. An empty affinity would match no node."""
    holders = {path[:length] for path, value in taken if value is None for length in range(2, len(path))}
    for path in sorted(holders, key=len, reverse=True):
        if lookup(manifest, path) == {} and lookup(afresh.manifest, path) is None:
            manifest = with_value(manifest, path, None)
    return manifest


def _renewed_record(
    edited: Workload, old: Workload, afresh: Record, sent: Json, may_change: Callable[[Path], bool]
) -> Record:
    """It has the new edits of the fields that may change, and the old edits of the others."""
    kind, namer = edited.kind, PathNamer(edited.authors_part)
    kept = [each for each in old.record.fields if namer.by_index(each.path) is not None and not may_change(each.path)]
    as_sent = undo.fields_as_sent(edited.edited(sent).authors_part, edited.authors_part, kind)
    fields = undo.once_each(kept, (field for field in (*as_sent, *afresh.fields) if may_change(field.path)))

    # The order is that in which they ran, because they are taken back in the reverse of it.
    mutations = {mutation.by: mutation._replace(edits=[]) for mutation in (*afresh.mutations, *old.record.mutations)}
    for mutation in old.record.mutations:
        edits = _parts(mutation.edits, lambda path: not may_change(path))
        mutations[mutation.by] = mutation._replace(edits=list(edits))
    stored_ids = {mutation.by for mutation in old.record.mutations}
    for mutation in afresh.mutations:
        base = mutations[mutation.by] if mutation.by in stored_ids else AppliedMutation(mutation.by)
        mutations[mutation.by] = base._replace(edits=[*base.edits, *_parts(mutation.edits, may_change)])
    # An entry with nothing in it says of a TrainJob that an exception skipped the mutation.
    done = [
        each for each in mutations.values() if any(each[1:]) or (isinstance(edited, TrainJob) and each.by in stored_ids)
    ]
    modes = afresh.modes if kind.has_editable_templates else old.record.modes or afresh.modes
    return old.record._replace(modes=modes, fields=fields, mutations=done, counts=counts.admission_of(edited))


def _parts(edits: Iterable[Edit], is_wanted: Callable[[Path], bool]) -> Iterator[Edit]:
    """An edit that made a map may be wanted only in part."""
    for edit in edits:
        parts = list(key_by_key(edit))
        wanted = [part for part in parts if is_wanted(part.path)]
        yield from [edit] if len(wanted) == len(parts) else wanted
