"""What a user's update of a TrainJob, and Trainer's update of its JobSet, gets back from the stored object."""

from typing import TypeVar

from webhook.paths import Json, Path, lookup, with_value, with_values
from webhook.scheduling.modes import Preemption
from webhook.trainjob import admitted, runtime_patches
from webhook.trainjob.constants import OURS, RESERVED, PatchManager
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.preemption import with_spot_tolerations
from webhook.trainjob.runtime_patches import SpecFields
from webhook.workload import undo
from webhook.workload.model import Workload

W = TypeVar("W", bound=Workload)

# All that Trainer's apply of a JobSet may change.
_RENDERED_FIELDS: tuple[Path, ...] = (("spec",), ("metadata", "labels"), ("metadata", "annotations"))


def with_stored_patches(trainjob: TrainJob, old: TrainJob, is_kueues_write: bool) -> TrainJob:
    """Our patches are never the writer's to change. Kueue's comes back if anyone but Kueue leaves it out."""
    loses_kueues = not is_kueues_write and not runtime_patches.has_patch(trainjob.manifest, PatchManager.KUEUE)
    manifest = runtime_patches.with_patches_of(trainjob.manifest, old.manifest, RESERVED if loses_kueues else OURS)
    return trainjob.edited(runtime_patches.with_stored_times(manifest, old.manifest))


def with_scheduling_of(trainjob: TrainJob, afresh: Json, installed: SpecFields) -> TrainJob:
    """Our patches get their scheduling fields from the TrainJob as it was mutated `afresh`, and keep all else.

    They stand after the author's patches, and would otherwise hide the author's edit. Trainer can change nothing but
    those fields in a JobSet that exists.
    """
    manifest, fields = trainjob.manifest, trainjob.kind.scheduling_fields
    for manager in OURS:
        stored, wanted = (runtime_patches.pod_templates(side, manager) for side in (manifest, afresh))
        templates = {name: _with_fields_of(stored.get(name, {}), wanted.get(name), fields) for name in stored | wanted}
        templates = {name: template for name, template in templates.items() if template or name in stored}
        if templates != stored:
            manifest = runtime_patches.with_pod_templates(manifest, manager, templates, installed)
    return trainjob.edited(manifest)


def _with_fields_of(template: Json, other: Json | None, fields: tuple[Path, ...]) -> Json:
    edited = with_values(template, [(field, lookup(other, field)) for field in fields])
    return {key: value for key, value in edited.items() if value}


def as_trainers_update(jobset: W, old: Workload, preemption: Preemption) -> W:
    """Trainer's forced apply resets all that it renders, our edits included. The TrainJob may be unknown."""
    # Trainer relays Kueue's placement in the scheduling fields, and that must not be undone.
    fields = [each for each in old.record.fields if not (each.before and jobset.kind.is_scheduling_field(each.path))]
    jobset = undo.with_webhook_defaults(undo.with_recorded_fields(jobset, old, fields), old)
    # Affinity cannot change in a stored JobSet, so a job whose affinity was reset could never resume.
    stored = {pod_set.name: pod_set.spec for pod_set in old.pod_sets}
    affinities = [
        ((*pod_set.spec_path, "affinity"), stored[pod_set.name].get("affinity"))
        for pod_set in jobset.pod_sets
        if pod_set.name in stored and pod_set.spec.get("affinity") != stored[pod_set.name].get("affinity")
    ]
    jobset = jobset.edited(with_values(jobset.manifest, affinities))
    if preemption.is_applied and (jobset.is_suspended or old.is_suspended or jobset.changes):
        jobset = jobset.edited(with_spot_tolerations(jobset, preemption))
    if not jobset.is_suspended or old.is_suspended:
        return jobset
    is_relay = admitted.relays_trainjob(jobset, preemption) if isinstance(jobset, OwnedJobSet) else False
    return jobset if is_relay else jobset.edited(only_the_stop(jobset, old))


def only_the_stop(jobset: Workload, old: Workload) -> Json:
    """A tenant who has edited the runtime could otherwise make a stop fail, and so keep a job from being evicted.

    Trainer writes the rest again once the job has stopped, and it is judged then.
    """
    stored = with_values(jobset.manifest, [(field, lookup(old.manifest, field)) for field in _RENDERED_FIELDS])
    stopped: Json = with_value(stored, jobset.kind.suspend or (), True)
    return stopped
