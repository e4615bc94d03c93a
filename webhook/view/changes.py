"""The fields of the view that say how an update differs from the stored object."""

from webhook.kinds.model import Provenance
from webhook.kinds.patterns import path_below
from webhook.kube.diff import Change
from webhook.paths import Json, Named, Path, Step, format_path, item_name, lookup, starts_with
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.view.fields import Field, Located, View, record
from webhook.view.general import spec_path
from webhook.view.jobsets import JOB_SPEC

_LABELS: Path = ("metadata", "labels")
_PATCHES: Path = ("spec", "runtimePatches")


def _step_below(path: Path, holder: Path | None) -> Step:
    """The field of `holder` that `path` lies in, or "" if it lies in none."""
    return path[len(holder)] if holder and starts_with(path, holder) and len(path) > len(holder) else ""


def _job(change: Change, view: View) -> str:
    """The name of the pod set that the change lies in. A replicated job counts in a JobSet spec or a patch of one."""
    if view.workload.kind.provenance is not Provenance.ALWAYS_ON:
        return next((pods.name for pods in view.workload.pod_sets if starts_with(change.path, pods.item_path)), "")
    if "replicatedJobs" not in change.path[:-1]:
        return ""
    step = change.named_path[change.path.index("replicatedJobs") + 1]
    return step.name if isinstance(step, Named) else item_name(change.new) or ""


def _job_path(change: Change, view: View) -> Path | None:
    """Where the replicated job of the JobSet spec stands that the change lies in."""
    jobs = (*spec_path(view), "replicatedJobs")
    index = _step_below(change.path, jobs)
    return None if index == "" else (*jobs, index)


def _pod_spec_path(change: Change, view: View) -> Path | None:
    """Where the pod spec stands that the change lies in, whether that is a template's or a patch's."""
    rest = view.workload.kind.path_in_pod_spec(change.path)
    return change.path[: -len(rest)] if rest else None


def _is_added_or_removed(change: Change, holder: Path | None) -> bool:
    """Whether only one version has the field of `holder` that the change lies in."""
    return _step_below(change.path, holder) != _step_below(change.shared_path, holder)


def _is_written_in_both(field: Step, view: View) -> bool:
    """Defaults do not count here, because the CRDs' rules compare a field only if both objects have it."""
    path = (*spec_path(view), field)
    return all(version and lookup(version.manifest, path) is not None for version in (view.workload, view.workload.old))


def _only_names_patch(change: Change, pod_field: Step) -> bool:
    # The overrides of Trainer 2.0 have `targetJobs` among the fields of the pod.
    sets_nothing = "metadata" not in change.path and pod_field in ("", "targetJobs")
    return sets_nothing and change.path[-1] in ("manager", "name")


def _shared_path(change: Change) -> Path:
    """A TrainJob without patches counts as having an empty list of them."""
    return max(change.shared_path, _PATCHES, key=len) if starts_with(change.path, _PATCHES) else change.shared_path


def _change(change: Change, view: View) -> Json:
    job, pod_spec = _job_path(change, view), _pod_spec_path(change, view)
    job_spec = (*job, *JOB_SPEC) if job else None
    field, pod_field = _step_below(change.path, spec_path(view)), _step_below(change.path, pod_spec)
    job_spec_field = _step_below(change.path, job_spec)
    return {
        "path": format_path(change.path),
        "old": change.old,
        "new": change.new,
        "keys": list(change.path),
        "shared": list(_shared_path(change)),
        "specField": _step_below(change.path, ("spec",)),
        "field": field,
        "fieldAddedOrRemoved": field != "" and not _is_written_in_both(field, view),
        "job": _job(change, view),
        "jobField": _step_below(change.path, job),
        "jobFieldAddedOrRemoved": _is_added_or_removed(change, job),
        "jobSpec": lookup(view.workload.defaulted, job_spec) if job_spec and job_spec_field else None,
        "jobSpecField": job_spec_field,
        "podField": pod_field,
        "podFieldAddedOrRemoved": _is_added_or_removed(change, pod_spec),
        "scheduling": view.workload.kind.is_scheduling_field(change.path),
        "onlyNamesPatch": isinstance(view.workload, TrainJob) and _only_names_patch(change, pod_field),
    }


def _changes(view: View) -> list[Json]:
    return [_change(change, view) for change in view.workload.deadline.during(view.workload.changes)]


def _label_changes(view: View) -> list[Located]:
    """A label that is absent counts as empty."""
    workload = view.workload
    if workload.old is None:
        return []
    old, new = lookup(workload.old.manifest, _LABELS) or {}, lookup(workload.manifest, _LABELS) or {}
    changes = []
    for key in old | new:
        before, after = old.get(key) or "", new.get(key) or ""
        if before != after:
            changes.append(Located((*_LABELS, key), name=key, old=before, new=after))
    return changes


def _edits_pods(view: View) -> bool:
    """Whether this is an edit that may change what the pods run, or where."""
    workload, kind = view.workload, view.workload.kind
    if not view.environment.is_edit or isinstance(workload, OwnedJobSet):
        return False
    limits = [limit.field for limit in (*kind.ttls, *kind.deadlines)]
    # An operator may build a command from any field, as KubeRay does. A Job's pods are just what its template says.
    runs_in_jobs = not isinstance(workload, TrainJob) and all(source.job for source in kind.pod_sets)

    def reaches_pods(path: Path) -> bool:
        if path[0] == "metadata" or path == kind.suspend or kind.is_count(path):
            return False
        if any(path_below(path, limit) == () for limit in limits):
            return False
        return not runs_in_jobs or kind.is_template or kind.path_in_pod_template(path) is not None

    return any(reaches_pods(change.path) for change in workload.changes)


_CHANGE = (
    record("path", "old", "new", "keys", "shared", "scheduling", "onlyNamesPatch")
    | record("specField", "field", "job", "jobField", "jobSpec", "jobSpecField", "podField")
    | record("fieldAddedOrRemoved", "jobFieldAddedOrRemoved", "podFieldAddedOrRemoved")
)

FIELDS = {
    "editsPods": Field(_edits_pods, compares=True),
    "changes": Field(_changes, [_CHANGE], compares=True),
    "labelChanges": Field(_label_changes, [record("name", "old", "new", "path")], compares=True),
}
