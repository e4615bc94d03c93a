"""Mutates a new object that has pod templates of its own."""

from webhook.edits import edits_between
from webhook.engine.mutation import recording, spot
from webhook.engine.mutation.by_policy import evaluate_patches, mutations_for
from webhook.engine.mutation.repeats import without_earlier_mutations
from webhook.engine.report import FAILURES, Report
from webhook.engine.request import Facts
from webhook.paths import Json, lookup, with_value
from webhook.policy.model import DENY
from webhook.scheduling.flavors import QUEUE_LABEL
from webhook.workload import applied
from webhook.workload.applied import AppliedMutation
from webhook.workload.model import Workload

_QUEUE = ("metadata", "labels", QUEUE_LABEL)


def mutate_new_object(written: Workload, facts: Facts, report: Report) -> Json:
    """Each mutation sees the result of those before it, and one that fails changes nothing."""
    mutations = list(mutations_for(written, facts.settings))
    original = written.edited(without_earlier_mutations(written.manifest, written, [which.id for which in mutations]))
    workload, done = original.edited(original.spelt_out), []
    for which in mutations:
        try:
            manifest = evaluate_patches(which, workload, facts, report).applied_to(workload.manifest, workload.kind)
        except FAILURES as error:
            report.add_failure(which.bound, which.mutation.name, DENY, error)
            continue
        if edits := list(edits_between(workload.manifest, manifest)):
            done.append(AppliedMutation(which.id, edits))
            workload = workload.edited(manifest)
    workload = suspended_if_newly_queued(original, workload)
    if policy := spot.placing_policy(facts.settings):
        workload = workload.edited(spot.place_in_templates(workload, facts.settings.preemption, policy, report))
    workload = original.edited(original.less_implied(workload.manifest)) if original.kind.implied_fields else workload
    if workload is written and lookup(written.manifest, applied.ANNOTATION) is None:
        return written.manifest
    record = recording.record_of_creation(original, workload, facts, may_be_mutated=bool(mutations))
    return applied.write(workload.manifest, record._replace(mutations=done))


def suspended_if_newly_queued(original: Workload, mutated: Workload) -> Workload:
    """Kueue's webhook suspends a queued job, but it has had its turn by the time a mutation puts the job in a queue."""
    suspend = mutated.kind.suspend
    if mutated is original or suspend is None or mutated.kind.is_template or mutated.is_suspended:
        return mutated
    # A job that Kueue does not take would never be resumed.
    is_for_kueue = mutated.is_taken_by_kueue and mutated.kind.queued_metadata == ("metadata",)
    if is_for_kueue and lookup(mutated.manifest, _QUEUE) and not lookup(original.manifest, _QUEUE):
        return mutated.edited(with_value(mutated.manifest, suspend, True))
    return mutated
