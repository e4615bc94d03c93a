"""Runs policies' mutations through `webhook.trainjob`, and turns what that could not do into findings."""

import dataclasses
from collections.abc import Sequence

from webhook.cluster.interface import ReadFailed
from webhook.edits import with_edits
from webhook.engine import limits
from webhook.engine.mutation import spot
from webhook.engine.mutation.by_policy import MutationRun, mutations_for
from webhook.engine.report import FAILURES, Report, failed_read, finding_of
from webhook.engine.request import Facts
from webhook.engine.verdict import ENGINE, Finding
from webhook.kube import shape
from webhook.paths import Json, Path, format_path, lookup, with_value
from webhook.policy.model import DENY, WARN
from webhook.scheduling import preemption
from webhook.scheduling.modes import MODE_ANNOTATION, chosen_modes
from webhook.text import private, public
from webhook.trainjob import admitted, runtime_patches
from webhook.trainjob.constants import OURS, RESERVED, PatchManager
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.mutation import edits_of_jobset, mutated
from webhook.trainjob.preemption import mode_patch, with_spot_affinity, with_spot_tolerations
from webhook.trainjob.runtimes import RUNTIME_REF, runtime_reference
from webhook.workload import applied, undo
from webhook.workload.applied import AppliedMutation, Record
from webhook.workload.model import Workload


def skipped_mutations(workload: Workload, facts: Facts) -> list[AppliedMutation]:
    """A replica of release 0.2 runs on the JobSet whatever a TrainJob's record does not name."""
    ids = [by for skipped in facts.skipped for by in skipped.mutation_ids] if isinstance(workload, TrainJob) else []
    return list(map(AppliedMutation, ids))


def after_mutation(
    trainjob: TrainJob, run: MutationRun, earlier: Sequence[AppliedMutation]
) -> tuple[TrainJob, AppliedMutation]:
    """Raises one of FAILURES."""
    if trainjob.runtime_problem and run.mutation.inputs.needs_runtime:
        run.report.add_missing_runtime(run.bound, DENY, trainjob.runtime_problem)
        return trainjob, AppliedMutation(run.id)
    result = mutated(trainjob, run, earlier, run.facts.installed_fields)
    run.report.findings += [_cannot_hold(run, path, trainjob) for path in result.cannot_hold]
    return result.trainjob, result.applied


def _cannot_hold(run: MutationRun, path: Path, trainjob: TrainJob) -> Finding:
    place = private(format_path(path), format_path(shape.without_keys(path)))
    reason = f"a TrainJob has no field for that; set it in {runtime_reference(trainjob.manifest).title}"
    message = public("this mutation was not applied to ") + place + public(f" of the JobSet: {reason}")
    return finding_of(run.bound, run.mutation.name, WARN, message).at(RUNTIME_REF)


def with_runtime_read_again(trainjob: TrainJob, facts: Facts) -> TrainJob:
    trainjob = trainjob.with_named_runtime(facts.environment.reads, facts.environment.namespace)
    limits.check_runtime(trainjob, is_named_here=False)
    return trainjob


def with_mode_and_patches(trainjob: TrainJob, sent: Json, facts: Facts, report: Report) -> TrainJob:
    """With its mode's patch, and with the patches that it was `sent` with, apart from those that are ours to write."""
    policy = spot.placing_policy(facts.settings)
    if policy:
        trainjob, templates, placed = mode_patch(trainjob, facts.settings.preemption)
        spot.warn_of_patches(placed, trainjob, policy, report)
        trainjob = _with_mode_patch(trainjob, templates, facts, report) if templates else trainjob
    manifest = runtime_patches.with_patches_of(trainjob.manifest, sent, RESERVED)
    for manager in OURS if policy else (PatchManager.MUTATIONS,):
        manifest = runtime_patches.with_rewritten_patch(manifest, trainjob.manifest, manager)
        came_with, has = (
            [lookup(side, p) for p in runtime_patches.patch_paths(side, manager)] for side in (sent, manifest)
        )
        if came_with and came_with != has:
            message = public(f"only traingate may patch as manager {manager.value}, so yours was discarded")
            finding = Finding(ENGINE, "replaced", WARN, message)
            if policy and manager is PatchManager.PREEMPTION:
                finding = finding_of(policy, "replaced", WARN, message)
            report.findings.append(finding.at(runtime_patches.patches_path(sent)))
    return trainjob.edited(manifest)


def _with_mode_patch(trainjob: TrainJob, templates: dict[str, Json], facts: Facts, report: Report) -> TrainJob:
    """The findings are the engine's: no action or exception may admit an object that records a mode and lacks it."""
    settings = facts.settings.preemption
    try:
        manager = PatchManager.PREEMPTION
        return trainjob.edited(
            runtime_patches.with_pod_templates(trainjob.manifest, manager, templates, facts.installed_fields)
        )
    except ReadFailed as error:
        report.findings.append(failed_read(error))
    except runtime_patches.NoFieldForPatch as error:
        # Pods that meet their mode already would only have gained a hint for Kueue.
        modes = trainjob.modes(settings.default_mode)
        unmet = {
            modes[p.name] for p in trainjob.pod_sets if preemption.shortfall(p.spec, modes[p.name], settings.markers)
        }
        remedy = f"set the mode on {runtime_reference(trainjob.manifest).title}, or upgrade Trainer"
        for mode in sorted(unmet):
            message = public(f"preemption mode {mode} cannot be applied: {error}; {remedy}")
            report.findings.append(Finding(ENGINE, "mode-unsupported", DENY, message).at(MODE_ANNOTATION))
    return trainjob


def with_admission(trainjob: TrainJob, record: Record, facts: Facts) -> Json:
    """The record that the TrainJob came with is its author's word, and must have no say in the hashes."""
    trainjob = trainjob.edited(applied.write(trainjob.manifest, record), is_checked=True)
    record = record._replace(modes={}, admitted=admitted.admission_of(trainjob, facts.request.username))
    if record.admitted or runtime_patches.has_patch(trainjob.manifest, PatchManager.PREEMPTION):
        named = runtime_patches.pod_templates(trainjob.manifest, PatchManager.PREEMPTION)
        modes = trainjob.modes(facts.settings.preemption.default_mode)
        record = record._replace(modes={n if n in named else applied.hidden_name(n): mode for n, mode in modes.items()})
    return applied.write(trainjob.manifest, record)


def mutate_new_jobset(written: OwnedJobSet, facts: Facts) -> tuple[Json, Report]:
    """For the JobSet that Trainer creates."""
    trainjob, settings = written.owner, facts.settings.preemption
    manifest, report = _after_mutations(written.checked, trainjob, facts)
    jobset, is_admitted = written.edited(manifest), trainjob.record.admitted is not None
    if settings.is_applied:
        # An admitted TrainJob has the mode's affinity among its patches, and its JobSet needs only the tolerations.
        if not is_admitted:
            jobset = jobset.edited(with_spot_affinity(jobset, settings))
        jobset = jobset.edited(with_spot_tolerations(jobset, settings))
        jobset = jobset.edited(
            with_value(jobset.manifest, MODE_ANNOTATION, chosen_modes(trainjob.mode_requests).get(None))
        )
    changed = undo.changed_fields(written.manifest, jobset.manifest, jobset.kind)
    fields = undo.once_each(changed, undo.surviving_fields(written, jobset, lambda _: True))
    rendered = () if is_admitted else admitted.rendered_hashes(jobset)
    record = Record(jobset.modes(settings.default_mode), fields, rendered=rendered)
    return applied.write(jobset.manifest, record), report


def with_mutated_jobset(workload: Workload, facts: Facts) -> tuple[Workload, Report]:
    """The workload, with each TrainJob in it given the JobSet as that will be once Trainer has written it."""
    if isinstance(workload, OwnedJobSet):
        owner, _ = _with_its_jobset(workload.owner, facts)
        old = workload.old and dataclasses.replace(workload.old, owner=owner)
        return dataclasses.replace(workload, owner=owner, old=old), Report()
    if not isinstance(workload, TrainJob):
        return workload, Report()
    if workload.old is not None:
        workload = workload.as_update_of(_with_its_jobset(workload.old, facts)[0])
    trainjob, problems = _with_its_jobset(workload, facts)
    # A mutation's failure is for the TrainJob's creation to report. If that left no admission, it has not done so.
    return trainjob, problems if workload.old is None and not workload.is_stored and workload.runtime else Report()


def _with_its_jobset(trainjob: TrainJob, facts: Facts) -> tuple[TrainJob, Report]:
    manifest, report = _after_mutations(trainjob.rendering.jobset, trainjob, facts)
    if facts.settings.preemption.is_applied:
        jobset = trainjob.as_jobset().as_update_of(None).edited(manifest)
        manifest = with_spot_tolerations(jobset, facts.settings.preemption)
    return trainjob.with_jobset(manifest), report


def _after_mutations(jobset: Json, trainjob: TrainJob, facts: Facts) -> tuple[Json, Report]:
    """An admitted TrainJob's JobSet gets the recorded mutations and no later ones. Any other gets today's."""
    report = Report()
    if trainjob.record.admitted is not None:
        return admitted.with_recorded_edits(jobset, trainjob.record.mutations), report
    as_created = dataclasses.replace(trainjob, old=None, is_stored=True) if trainjob.old else trainjob
    # A tenant's mutation runs when a user writes the TrainJob, and never on Trainer's write.
    for run in (
        MutationRun(which, facts)
        for which in mutations_for(trainjob, facts.settings)
        if not which.bound.policy.namespace
    ):
        try:
            so_far = as_created.with_jobset(jobset)
            jobset = with_edits(jobset, edits_of_jobset(so_far, run, so_far))
        except FAILURES as error:
            run.report.add_failure(run.bound, run.mutation.name, DENY, error)
        report.extend(run.report)
    return jobset, report
