"""Applies a policy's mutation to a TrainJob and to the JobSet that it will become.

What a mutation does to the pods is written into the TrainJob wherever that has a field for it. Kueue then sees it, and
it does not depend on traingate being up when Trainer next writes the JobSet.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from webhook.edits import Edit, edits_between, find_run, with_edits, without_edits
from webhook.kinds.model import Kind
from webhook.kube.diff import differing_paths
from webhook.kube.equality import leaves
from webhook.kube.list_keys import ATOMIC_FIELDS
from webhook.paths import Json, Named, Path, PathNamer, format_pointer, item_names, lookup, starts_with, with_value
from webhook.scheduling.flavors import kueue_reads
from webhook.trainjob.admitted import with_recorded_edits
from webhook.trainjob.constants import PatchManager
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.runtime_patches import SpecFields, has_patch
from webhook.trainjob.secrets import hashes_of_uses
from webhook.trainjob.write_through import write_through
from webhook.workload.applied import AppliedMutation
from webhook.workload.json_patch import Patches, check_patched
from webhook.workload.model import Workload

_LABELS_AND_ANNOTATIONS: tuple[Path, ...] = (("metadata", "labels"), ("metadata", "annotations"))


class RunnableMutation(Protocol):
    """One mutation of a policy, in one review."""

    @property
    def id(self) -> str: ...
    @property
    def reads_pointers(self) -> bool: ...

    def covers(self, kind: Kind) -> bool: ...

    def patches(self, workload: Workload, is_repeat: bool = False) -> Patches:
        """Raises what an expression may raise, unless it `is_repeat` and so has been reported on already."""


class Mutated(NamedTuple):
    trainjob: TrainJob
    applied: AppliedMutation
    # The places in the JobSet, by index, at which the mutation has no way to hold.
    cannot_hold: list[Path]


def mutated(
    trainjob: TrainJob, mutation: RunnableMutation, earlier: Sequence[AppliedMutation], installed: SpecFields
) -> Mutated:
    """The TrainJob after one mutation. Raises what an expression may raise."""
    before, manifest, patches = _with_earlier_edits(trainjob, earlier), trainjob.manifest, None
    if mutation.covers(trainjob.kind):
        patches = mutation.patches(before)
        if (own := _for_trainjob(patches, before)).items:
            manifest = with_value(own.applied_to(before.document, trainjob.kind), before.inner_path, None)
    applied = AppliedMutation(mutation.id, list(edits_between(trainjob.manifest, manifest)))
    edited = trainjob.edited(manifest) if applied.edits else trainjob
    edits = edits_of_jobset(before, mutation, edited, patches) if trainjob.runtime else []
    return _written_through(edited, edits, applied, earlier, installed) if edits else Mutated(edited, applied, [])


def _with_earlier_edits(trainjob: TrainJob, earlier: Sequence[AppliedMutation]) -> TrainJob:
    return trainjob.with_jobset(with_recorded_edits(trainjob.rendering.jobset, earlier))


def edits_of_jobset(
    trainjob: TrainJob, mutation: RunnableMutation, mutated_trainjob: TrainJob, patches: Patches | None = None
) -> list[Edit]:
    """What a mutation does to the JobSet, whichever of the two kinds its policy covers.

    `patches` are those that it gives for `trainjob`, if they are known. The JobSet's owner is `mutated_trainjob`.
    """
    inherited = _as_without(mutation.id, trainjob.jobset, trainjob.runtime)
    if inherited.jobset is not trainjob.jobset:
        trainjob, patches = trainjob.with_jobset(inherited.jobset), None
    kind, is_about_trainjob = trainjob.jobset_kind, mutation.covers(trainjob.kind)
    if is_about_trainjob:
        # One that reads no pointer may be about the TrainJob's own fields alone.
        patches = _for_jobset(patches or mutation.patches(trainjob, is_repeat=not mutation.reads_pointers), trainjob)
    if patches is not None and any(patches.items):
        result = lookup(patches.applied_to(trainjob.document, trainjob.kind), trainjob.inner_path)
        check_patched(result, kind)
    elif mutation.covers(kind) and not (is_about_trainjob and mutation.reads_pointers):
        jobset = OwnedJobSet(kind, inherited.jobset, deadline=trainjob.deadline, owner=mutated_trainjob)
        result = mutation.patches(jobset).applied_to(jobset.manifest, kind)
    else:
        return []
    return inherited.new_edits(edits_between(inherited.jobset, result))


def _points_below(operation: Json, prefix: str) -> bool:
    return type(operation.get("path")) is str and operation["path"].startswith(f"{prefix}/")


def _for_trainjob(patches: Patches, trainjob: TrainJob) -> Patches:
    """The operations on the TrainJob's own fields. A `test` of the JobSet's fields still guards them."""
    prefix = format_pointer(trainjob.inner_path)
    own = [[op for op in patch if op.get("op") == "test" or not _points_below(op, prefix)] for patch in patches.items]
    return patches._replace(items=[patch for patch in own if any(op.get("op") != "test" for op in patch)])


def _for_jobset(patches: Patches, trainjob: TrainJob) -> Patches:
    """The operations on the JobSet, still with pointers into the TrainJob's document.

    A patch that edits the JobSet also edits its metadata where it says `/metadata`, so that a label goes on both
    objects. Defaults have operations of their own for that, since the JobSet may have what the TrainJob lacks.
    """
    prefix = format_pointer(trainjob.inner_path)
    if not any(_points_below(op, prefix) and op.get("op") != "test" for patch in patches.items for op in patch):
        return patches._replace(items=[])
    items = []
    for patch in patches.items:
        operations = []
        for operation in patch:
            if operation.get("op") == "test" or _points_below(operation, prefix):
                operations.append(operation)
            elif _points_below(operation, "/metadata") and not patches.are_defaults:
                operations.append(operation | {"path": prefix + operation["path"]})
        items.append(operations)
    return patches._replace(items=items)


def _written_through(
    trainjob: TrainJob,
    edits: list[Edit],
    applied: AppliedMutation,
    earlier: Sequence[AppliedMutation],
    installed: SpecFields,
) -> Mutated:
    assert trainjob.runtime is not None
    jobset = _with_earlier_edits(trainjob, earlier).jobset
    wanted = with_edits(jobset, edits)
    manifest = write_through(trainjob.manifest, trainjob.runtime.checked, wanted, installed, trainjob.renderings)
    edited = trainjob.edited(manifest)
    reached = _with_earlier_edits(edited, earlier)
    left_over = _edits_at(differing_paths(jobset, wanted) & differing_paths(reached.jobset, wanted), edits)
    on_jobset = _those_that_hold(left_over, reached)
    if applied.is_tenants:
        # These are the ones that the TrainJob's author could make too.
        on_jobset = [edit for edit in on_jobset if edit.path[:2] in _LABELS_AND_ANNOTATIONS]
    applied = applied._replace(
        written_through=list(edits_between(trainjob.authors_part, edited.authors_part)),
        on_jobset=on_jobset,
        is_in_patch=has_patch(edited.manifest, PatchManager.MUTATIONS) and edited.manifest != trainjob.manifest,
        secrets=sorted(hashes_of_uses(edited) - hashes_of_uses(trainjob)),
    )
    holding, namer = set(map(id, on_jobset)), PathNamer(reached.jobset)
    return Mutated(edited, applied, [namer.by_index(edit.path) or () for edit in left_over if id(edit) not in holding])


def _edits_at(places: set[Path], edits: list[Edit]) -> list[Edit]:
    """The edits that any of these leaves lies in."""
    on_the_way = {leaf[:length] for leaf in places for length in range(len(leaf) + 1)}
    return [edit for edit in edits if not on_the_way.isdisjoint(_places_of(edit))]


def _places_of(edit: Edit) -> list[Path]:
    """An edit that adds or removes named items is about those, and not about the others in their list."""
    names = item_names(edit.old + edit.new) if edit.start is not None else None
    return [(*edit.path, Named(name)) for name in names] if names else [edit.path]


def _those_that_hold(edits: Iterable[Edit], trainjob: TrainJob) -> list[Edit]:
    """The edits that are safe to make on the JobSet alone, though the TrainJob does not show them.

    Kueue never sees such an edit, so it must not be of anything that Kueue reads. And Trainer writes the JobSet again
    while traingate may be down, which keeps only what Trainer does not set itself.
    """
    kind, jobset, rendered = trainjob.jobset_kind, trainjob.jobset, PathNamer(trainjob.rendering.jobset)
    holding = [
        edit
        for edit in edits
        if starts_with(edit.path, ("metadata",)) or (_only_adds(edit, rendered) and not _is_read_by_kueue(edit, kind))
    ]
    if holding and _pod_counts(kind, with_edits(jobset, holding)) != _pod_counts(kind, jobset):
        return [edit for edit in holding if edit.path[0] == "metadata" or kind.path_in_pod_template(edit.path)]
    return holding


def _only_adds(edit: Edit, rendered: PathNamer) -> bool:
    """An atomic field, or a list of items without names, is one value to a server-side apply. Adding replaces it."""
    for length, step in enumerate(edit.path, 1):
        if step in ATOMIC_FIELDS and rendered.lookup(edit.path[:length]) is not None:
            return False
    if rendered.lookup(edit.path) is None:
        return True
    return edit.start is not None and edit.only_adds and item_names(edit.new) is not None


def _is_read_by_kueue(edit: Edit, kind: Kind) -> bool:
    paths = (kind.path_in_pod_template(leaf.path) for leaf in leaves(edit.new, edit.path))
    return any(path is not None and kueue_reads(path) for path in paths)


def _pod_counts(kind: Kind, jobset: Json) -> dict[str, int]:
    return {pod_set.name: pod_set.pod_count for pod_set in Workload(kind, jobset).pod_sets}


class _Inherited(NamedTuple):
    """A JobSet as it would be if one mutation had not run on its runtime."""

    jobset: Json
    # What the mutation did to the runtime, as far as the JobSet has it.
    edits: list[Edit]
    # Words that some mutation added to the runtime, under a release that did not record which.
    unattributed: list[Edit]

    def new_edits(self, edits: Iterable[Edit]) -> list[Edit]:
        """Those edits of the mutation that the JobSet does not have from its runtime already."""
        known = {edit.path: edit for edit in self.edits}
        added = {edit.path: edit.new for edit in self.unattributed}
        return [edit for edit in edits if known.get(edit.path) != edit and not _is_among(edit, added.get(edit.path))]


def _is_among(edit: Edit, words: list[object] | None) -> bool:
    return bool(words) and edit.start is not None and edit.only_adds and find_run(words or [], edit.new, 0) is not None


def _as_without(mutation_id: str, jobset: Json, runtime: Workload | None) -> _Inherited:
    """A mutation is applied once to each value, even if the runtime was mutated too."""
    if runtime is None:
        return _Inherited(jobset, [], [])
    mutations = runtime.record.mutations
    if not mutations:
        # The TrainJob may have replaced the whole list, and the JobSet then has none of those words from the runtime.
        added = _in_jobset(_added_words(runtime), runtime)
        return _Inherited(jobset, [], [edit for edit in added if _is_among(edit, lookup(jobset, edit.path))])
    ids = [mutation.by for mutation in mutations]
    undone: list[Edit] = []
    if mutation_id in ids:
        # The mutations after it may have built on what it did, so they are taken back first.
        for mutation in reversed(mutations[ids.index(mutation_id) :]):
            jobset, undone = without_edits(jobset, list(_in_jobset(mutation.edits, runtime)))
    return _Inherited(jobset, undone, [])


def _added_words(runtime: Workload) -> Iterator[Edit]:
    for field in runtime.record.fields:
        before, after = field.values.get("was") or [], field.values.get("after")
        if type(before) is list and type(after) is list:
            yield from (edit for edit in edits_between(before, after, field.path) if edit.start is not None)


def _in_jobset(edits: Iterable[Edit], runtime: Workload) -> Iterator[Edit]:
    prefix = runtime.inner_path
    return (edit._replace(path=edit.path[len(prefix) :]) for edit in edits if starts_with(edit.path, prefix))
