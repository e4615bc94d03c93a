"""Mutates a new object.

A mutation must not be applied twice to one value, as it could be when the API server calls again after another
webhook's edit, or when a stored object is copied. So what the object's record says that a mutation did is taken back
before that mutation runs. Nothing is skipped on the record's word, and nothing stays taken back unless the mutation
then changes it again, so a forged record gains its author nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile

from webhook.edits import Edit, edits_between, fitted_to, with_edits, without_edits
from webhook.engine.mutation import clashes, spot, trainjobs
from webhook.engine.mutation.by_policy import MutationRun, mutations_for
from webhook.engine.report import FAILURES, Report
from webhook.engine.request import Facts
from webhook.kube.diff import differing_paths
from webhook.paths import Json, Path, lookup, with_value
from webhook.policy.model import DENY
from webhook.scheduling.flavors import QUEUE_LABEL
from webhook.scheduling.modes import Mode
from webhook.trainjob.model import TrainJob
from webhook.trainjob.runtimes import runtime_reference
from webhook.workload import applied, counts, undo
from webhook.workload.applied import AppliedMutation, Record
from webhook.workload.model import Workload

_QUEUE = ("metadata", "labels", QUEUE_LABEL)


def mutate_creation(
    written: Workload, facts: Facts, recorded: Mapping[str, Sequence[Edit]] = {}
) -> tuple[Json, Report]:
    """If its record claims edits that a mutation does not make, it starts again without those claims.

    They could be another webhook's edits, which would otherwise be taken back for good. A mutation that has edits in
    `recorded` is not run, and those are made in its place.
    """
    while True:
        report = Report()
        manifest, claimed = _mutated(written, facts, recorded, report), written.record.mutations
        if not claimed:
            return manifest, report
        made = _places_changed(manifest, applied.read(manifest).mutations)
        kept = list({mutation.by: mutation for mutation in claimed if mutation.by in made}.values())
        taken_back = _places_changed(written.manifest, kept)
        kept = [mutation for mutation in kept if taken_back[mutation.by] <= made[mutation.by]]
        if len(kept) == len(claimed):
            return manifest, report
        written = written.edited(applied.write(written.manifest, written.record._replace(mutations=kept)))


def without_claimed_edits(manifest: Json, mutations: Sequence[AppliedMutation], ids: Collection[str]) -> Json:
    """What a mutation did that is not among `ids`, such as one that was applied offline, is now the author's own."""
    for mutation in reversed(mutations):
        for edits in (mutation.written_through, mutation.edits) if mutation.by in ids else ():
            manifest = without_edits(manifest, edits).document
    return manifest


def _places_changed(manifest: Json, mutations: Sequence[AppliedMutation]) -> dict[str, set[Path]]:
    """What taking each mutation back changes. A list whose items have no names is one place."""
    places = {}
    for mutation in reversed(mutations):
        before = without_claimed_edits(manifest, [mutation], [mutation.by])
        leaves = differing_paths(before, manifest)
        places[mutation.by] = {tuple(takewhile(lambda step: type(step) is not int, leaf)) for leaf in leaves}
        manifest = before
    return places


def _mutated(written: Workload, facts: Facts, recorded: Mapping[str, Sequence[Edit]], report: Report) -> Json:
    runs = [MutationRun(which, facts, recorded.get(which.id)) for which in mutations_for(written, facts.settings)]
    # A TrainJob's reserved patches are set aside, so that nothing in our name or in Kueue's hides the pods.
    bare = without_claimed_edits(written.authors_part, written.record.mutations, [run.id for run in runs])
    original = written.edited(bare)
    workload, done = _after_each(runs, original, facts)
    if isinstance(workload, TrainJob) and runtime_reference(workload.manifest) != runtime_reference(bare):
        workload, done, runs = _with_other_runtime(runs, original, workload, done, facts)
    for run in runs:
        report.extend(run.report)
    workload = _suspended_if_newly_queued(original, workload)
    if isinstance(workload, TrainJob):
        workload = trainjobs.with_mode_and_patches(workload, written.manifest, facts, report)
    else:
        workload = workload.edited(original.less_implied(spot.in_their_modes(workload, facts, report)), is_checked=True)
        if workload is written and not written.kind.counts and lookup(bare, applied.ANNOTATION) is None:
            return written.manifest
    record = _record(written, original, workload, facts, may_be_mutated=bool(runs))._replace(mutations=done)
    if isinstance(workload, TrainJob):
        return trainjobs.with_admission(workload, record, facts)
    return applied.write(workload.manifest, record)


def _after_each(
    runs: Sequence[MutationRun], original: Workload, facts: Facts
) -> tuple[Workload, list[AppliedMutation]]:
    """Each mutation sees the result of those before it, and one that fails changes nothing."""
    workload, done = original.edited(original.spelt_out), trainjobs.skipped_mutations(original, facts)
    repeats: dict[MutationRun, list[clashes.Repeat]] = {}
    for run in runs:
        run.report = Report()
        try:
            mutated, mutation = _after(run, workload, done)
        except FAILURES as error:
            run.report.add_failure(run.bound, run.mutation.name, DENY, error)
            continue
        if any(mutation[1:]):
            workload, repeats[run] = mutated, clashes.new_repeats(mutated.manifest, mutation)
            done.append(mutation)
    # A later mutation may take a repeat out again, so only the result can say which one is refused.
    if refused := next((run for run, added in repeats.items() if clashes.is_refused(added, workload, run)), None):
        return _after_each([run for run in runs if run is not refused], original, facts)
    return workload, done


def _after(
    run: MutationRun, workload: Workload, earlier: Sequence[AppliedMutation]
) -> tuple[Workload, AppliedMutation]:
    """Raises one of FAILURES."""
    if run.recorded is not None:
        mutated = workload.edited(with_edits(workload.manifest, fitted_to(workload.manifest, run.recorded)))
    elif isinstance(workload, TrainJob):
        return trainjobs.after_mutation(workload, run, earlier)
    else:
        mutated = workload.edited(run.patches(workload).applied_to(workload.manifest, workload.kind), is_checked=True)
    return mutated, AppliedMutation(run.id, list(edits_between(workload.manifest, mutated.manifest)))


def _with_other_runtime(
    runs: list[MutationRun], original: Workload, redirected: TrainJob, done: list[AppliedMutation], facts: Facts
) -> tuple[Workload, list[AppliedMutation], list[MutationRun]]:
    """A mutation has chosen another runtime, so all of them run again, on the pods that this one gives."""
    trainjob = trainjobs.with_runtime_read_again(redirected, facts)
    again = [MutationRun(run.which, facts, run.recorded) for run in runs]
    workload, done_again = _after_each(again, trainjob.edited(original.manifest), facts)
    # If the choice depended on what the first runtime holds, it is not made again, and the first result stands.
    if runtime_reference(workload.manifest) == runtime_reference(trainjob.manifest):
        return workload, done_again, again
    return trainjob, done, runs


def _suspended_if_newly_queued(original: Workload, mutated: Workload) -> Workload:
    """Kueue's webhook suspends a queued job, but it has had its turn by the time a mutation puts the job in a queue."""
    suspend = mutated.kind.suspend
    if mutated is original or suspend is None or mutated.kind.is_template or mutated.is_suspended:
        return mutated
    # A job that Kueue does not take would never be resumed.
    is_for_kueue = mutated.is_taken_by_kueue and mutated.kind.queued_metadata == ("metadata",)
    if is_for_kueue and lookup(mutated.manifest, _QUEUE) and not lookup(original.manifest, _QUEUE):
        return mutated.edited(with_value(mutated.manifest, suspend, True), is_checked=True)
    return mutated


def _record(written: Workload, original: Workload, mutated: Workload, facts: Facts, may_be_mutated: bool) -> Record:
    kind, preemption, result = mutated.kind, facts.settings.preemption, mutated.authors_part
    changed = list(mutated.deadline.during(undo.changed_fields(original.authors_part, result, kind)))
    modes = mutated.modes(preemption.default_mode)

    # The API server may call again after another webhook's edit, and the first call's fields must survive that. Nothing
    # tells them from forged ones, so only those are kept that we could have changed. At worst, such a field is held at
    # the value with which the object was admitted, and never against Kueue.
    spot_fields = spot.fields_that_modes_change(preemption) if set(modes.values()) - {Mode.NONE} else []
    surviving = undo.surviving_fields(
        written, mutated, lambda path: may_be_mutated or kind.path_in_pod_spec(path) in spot_fields
    )
    # The file of a copy has what we gave its original, and will be applied again as it is.
    as_sent = undo.fields_as_sent(written.authors_part, result, kind) if original.record.fields else ()
    recorded = undo.once_each(as_sent, changed, surviving)
    admission = counts.admission_of(mutated)
    return Record(modes if (recorded or admission) and not kind.is_template else {}, recorded, counts=admission)
