"""The second stage: an object as traingate changes it. `writes.TREATMENTS` says which mutations a write gets."""

from webhook.cluster.interface import JOBSETS
from webhook.engine.mutation import field_owners
from webhook.engine.mutation.by_policy import mutate_pod_or_job, mutations_for
from webhook.engine.mutation.creation import mutate_creation
from webhook.engine.mutation.edits import mutate_edit
from webhook.engine.mutation.prediction import with_predictions
from webhook.engine.mutation.trainjobs import mutate_new_jobset, with_mutated_jobset
from webhook.engine.report import Report
from webhook.engine.request import CREATE, Facts
from webhook.engine.tenants import with_full_meter
from webhook.engine.writes import Effect, Mutations, Writer
from webhook.kinds.model import Kind
from webhook.paths import Json, Path, lookup, starts_with, with_value
from webhook.scheduling.modes import MODE_ANNOTATION
from webhook.trainjob import admitted
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.workload import applied, counts
from webhook.workload.applied import AppliedMutation
from webhook.workload.model import Workload

__all__ = ["mutate_object", "with_mutated_jobset", "with_predictions"]


def mutate_object(facts: Facts) -> tuple[Json | None, Report]:
    """Takes an update as its author means it. The report has the mutations that failed, and what was taken out."""
    workload, write = facts.workload, facts.write
    if workload is None:
        return mutate_pod_or_job(facts)
    if workload.old is None and facts.request.operation != CREATE:
        return facts.request.object, Report()
    if facts.judged_owner is not None:
        return _without_unjudged_annotations(workload, facts.judged_owner, facts), Report()
    if isinstance(workload, OwnedJobSet) and workload.old is None:
        manifest, report = mutate_new_jobset(workload, facts)
    elif write.mutations is Mutations.RUN:
        manifest, report = mutate_creation(workload, with_full_meter(facts))
    elif write.mutations is Mutations.AFRESH:
        manifest, report = mutate_edit(workload, with_full_meter(facts))
    else:
        manifest, report = workload.manifest, Report()
    return _with_bookkeeping(workload.edited(manifest), facts), report


def _with_bookkeeping(workload: Workload, facts: Facts) -> Json:
    """What follows from the object once all else in it is mutated: an admission, and who owns our fields."""
    write, old = facts.write, workload.old
    if write.writer is Writer.MULTIKUEUE:
        return workload.manifest
    if old is not None and write.writer is Writer.KUEUE:
        workload = workload.edited(field_owners.with_restored_fields_disowned(workload, old))
    elif write.mutations in (Mutations.RUN, Mutations.AFRESH) and not isinstance(workload, OwnedJobSet):
        workload = workload.edited(field_owners.with_our_fields_disowned(workload))
    if write.effect in (Effect.METADATA, Effect.RESUME):
        workload = workload.edited(counts.with_metadata_admitted(workload))
    elif write.effect in (Effect.STOP, Effect.SCALE_DOWN):
        workload = workload.edited(counts.with_stored_counts_admitted(workload))
    if isinstance(workload, TrainJob) and isinstance(old, TrainJob) and write.writer is not Writer.KUEUE:
        admission = admitted.renewed_admission(workload, old, write.edits_spec)
        if admission != old.record.admitted:
            return applied.write(workload.manifest, workload.record._replace(admitted=admission))
    is_owner_unknown = write.writer is Writer.OWNERS_CONTROLLER and not isinstance(workload, OwnedJobSet)
    if workload.kind.resource == JOBSETS and not is_owner_unknown:
        is_judged_whole = write.users_effect is Effect.RESUME or (write.edits_spec and write.writer is not Writer.KUEUE)
        is_resume = old is not None and old.is_suspended and not workload.is_suspended
        return admitted.with_judged_hash(
            workload, is_judged_whole or is_resume, write.edits_spec, facts.settings.preemption
        )
    return workload.manifest


def _without_unjudged_annotations(dependent: Workload, owner: Kind, facts: Facts) -> Json:
    """A dependent such as a Job was mutated with its owner, so nothing is added.

    Its annotations come from a template, in which a user could have put a forged record or a forbidden mode. Either
    would count once the user edits this object. A copy has its owner's own annotations, which were judged.
    """
    made = owner.dependent(dependent.kind.resource)
    if facts.request.operation != CREATE:
        return dependent.manifest
    if made is not None and made.copy_of is not None:
        return _with_record_of_copy(dependent, made.copy_of, facts)
    manifest: Json = dependent.manifest
    if lookup(manifest, applied.ANNOTATION) is not None:
        manifest = with_value(manifest, applied.ANNOTATION, None)
    if lookup(manifest, MODE_ANNOTATION) not in (None, *facts.settings.preemption.allowed_modes):
        manifest = with_value(manifest, MODE_ANNOTATION, None)
    return manifest


def _with_record_of_copy(copy: Workload, source: Path, facts: Facts) -> Json:
    """The copy comes with its owner's record, whose paths lead into the owner. Its spec stands at `source` there."""
    record = copy.record
    # Only the record of a judged owner has an admission. A second call for the same write finds the paths moved.
    if record.counts is None or record.counts == counts.admission_of(copy):
        return copy.manifest

    def moved(path: Path) -> Path:
        return ("spec", *path[len(source) :])

    def moved_edits(mutation: AppliedMutation) -> AppliedMutation:
        edits = [edit._replace(path=moved(edit.path)) for edit in mutation.edits if starts_with(edit.path, source)]
        return mutation._replace(edits=edits)

    fields = [field._replace(path=moved(field.path)) for field in record.fields if starts_with(field.path, source)]
    # An edit of the copy would not run the other mutations again, so what those did must not be taken back.
    again = {mutation.id for mutation in mutations_for(copy, facts.settings)}
    mutations = [moved_edits(each) for each in record.mutations if each.by in again]
    own = record._replace(fields=fields, mutations=mutations, counts=counts.admission_of(copy))
    return applied.write(copy.manifest, own)
