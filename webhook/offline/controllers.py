"""What Kueue 0.19 and Trainer 2.3 write to a job. A test compares it with recordings of the real ones."""

from typing import NamedTuple

from webhook.paths import Json, Named, Path, lookup, with_value, with_values
from webhook.scheduling import terms, tolerations
from webhook.scheduling.flavors import JOB_UID_LABEL, QUEUE_LABEL
from webhook.scheduling.modes import Markers, Mode, Preemption
from webhook.trainjob import constants
from webhook.trainjob.constants import PatchManager
from webhook.trainjob.merging import PATCH_TEMPLATE
from webhook.trainjob.runtime_patches import PATCHES, patch_of
from webhook.workload.model import Workload, name_of

# A flavor for each pod set, by the pod set's name. A job that is waiting has an empty one.
Assignment = dict[str, Json]

# A second admission, to another flavor, shows whether anything of the first was left behind.
_FEWEST_ADMISSIONS = 2


class FlavorPlan(NamedTuple):
    assignments: list[Assignment]
    notes: list[str]


def plan_admissions(workload: Workload, given: list[Json], preemption: Preemption) -> FlavorPlan:
    """Enough assignments for each pod set to get each of the given flavors that Kueue could pick for it."""
    modes = workload.modes(preemption.default_mode)
    choices: dict[str, list[Json]] = {}
    notes = []
    makes_some_up = not workload.pod_sets
    for pod_set in workload.pod_sets:
        fitting = [flavor for flavor in given if _could_assign(flavor, pod_set.spec)]
        if unfit := [name_of(flavor) for flavor in given if not _could_assign(flavor, pod_set.spec)]:
            notes.append(f'Kueue would not give job "{pod_set.name}" flavor {", ".join(unfit)}')
        if len(fitting) < _FEWEST_ADMISSIONS:
            made_up = _made_up_flavors(pod_set.spec, modes[pod_set.name], preemption.markers)
            fitting = (fitting + made_up)[:_FEWEST_ADMISSIONS]
            makes_some_up = True
        choices[pod_set.name] = fitting
    if makes_some_up:
        notes.append("flavors named made-up-* are made up; give two ResourceFlavors that fit with --context")
    count = max(map(len, choices.values()), default=_FEWEST_ADMISSIONS)
    assignments = [{name: flavors[turn % len(flavors)] for name, flavors in choices.items()} for turn in range(count)]
    return FlavorPlan(assignments, notes)


def describe(assignment: Assignment) -> str:
    return ", ".join(dict.fromkeys(map(name_of, assignment.values()))) or "a flavor"


def _could_assign(flavor: Json, pod: Json) -> bool:
    spec = flavor.get("spec") or {}
    return _tolerates_taints(pod, spec) and _accepts_labels(pod, spec.get("nodeLabels") or {})


def _tolerates_taints(pod: Json, flavor_spec: Json) -> bool:
    """Kueue counts the flavor's own tolerations as the pod's."""
    known = [*(pod.get("tolerations") or ()), *(flavor_spec.get("tolerations") or ())]
    taints = [taint for taint in flavor_spec.get("nodeTaints") or () if taint.get("effect") != "PreferNoSchedule"]
    return all(any(tolerations.tolerates(toleration, taint) for toleration in known) for taint in taints)


def _accepts_labels(pod: Json, labels: Json) -> bool:
    """Kueue looks only at the keys that the flavor labels."""
    for alternative in terms.alternatives(pod, labels):
        relevant = [expression for expression in alternative if expression.get("key") in labels]
        if all(terms.accepts(expression, labels[expression["key"]]) for expression in relevant):
            return True
    return False


def _made_up_flavors(pod: Json, mode: str, markers: Markers) -> list[Json]:
    """Two that suit the pod. Under `constrain` that means spot, or the rehearsal would warn of its own invention."""
    if mode == Mode.CONSTRAIN:
        spot_labels = [{key: value} for key, values in markers.labels.items() for value in values]
        for number, labels in enumerate(spot_labels, 1):
            if _accepts_labels(pod, labels):
                return [_made_up_flavor(f"made-up-spot{number}-{letter}", labels) for letter in "ab"]
    return [_made_up_flavor(f"made-up-{letter}", {}) for letter in "ab"]


def _made_up_flavor(name: str, labels: Json) -> Json:
    spec = {
        "nodeLabels": labels | {"example.com/flavor": name},
        "tolerations": [{"key": f"example.com/{name}", "operator": "Exists"}],
    }
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": name}, "spec": spec}


SUSPEND: Path = ("spec", "suspend")
# Any time would do. A fixed one keeps the output the same from run to run.
NOW = "2000-01-01T00:00:00Z"

_TOLERATIONS: Path = ("spec", "tolerations")
_MAPS_THAT_KUEUE_ADDS_TO: tuple[Path, ...] = (
    ("metadata", "labels"),
    ("metadata", "annotations"),
    ("spec", "nodeSelector"),
)


def queued(manifest: Json, suspend: Path = SUSPEND) -> Json:
    """A new job after Kueue's own webhook."""
    job: Json = with_value(manifest, suspend, True)
    if job["kind"] == "TrainJob" and patch_of(job, PatchManager.KUEUE) is None:
        job = with_value(job, PATCHES, [*(lookup(job, PATCHES) or ()), _kueue_entry([])])
    return job


def with_patch_times(job: Json, stored: Json | None) -> Json:
    """A job after Trainer's own webhook, which dates each runtime patch that is new or edited."""
    patches = lookup(job, PATCHES)
    if job["kind"] != "TrainJob" or type(patches) is not list:
        return job
    times = [
        ((*PATCHES, index, "time"), _time_of(patch, stored))
        for index, patch in enumerate(patches)
        if type(patch) is dict
    ]
    dated: Json = with_values(job, times)
    return dated


def _time_of(patch: Json, stored: Json | None) -> object:
    stored_patch = lookup(stored, (*PATCHES, Named(str(patch.get("manager")))))
    if stored_patch is None:
        return patch.get("time", NOW)
    is_unchanged = patch.get("trainingRuntimeSpec") == stored_patch.get("trainingRuntimeSpec")
    return stored_patch.get("time") if is_unchanged else NOW


def workload_for(job: Json, assignment: Assignment) -> Json:
    """Kueue's Workload for a stored job."""
    metadata = job["metadata"]
    owner = {
        "apiVersion": job["apiVersion"],
        "kind": job["kind"],
        "name": metadata["name"],
        "uid": metadata["uid"],
        "controller": True,
    }
    pod_sets = [{"name": name, "flavors": {"cpu": name_of(flavor)}} for name, flavor in assignment.items()]
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {
            "name": _workload_name(job),
            "namespace": metadata["namespace"],
            "labels": {JOB_UID_LABEL: metadata["uid"]},
            "ownerReferences": [owner],
        },
        "status": {"admission": {"podSetAssignments": pod_sets}} if assignment else {},
    }


def _workload_name(job: Json) -> str:
    return f"{job['kind'].lower()}-{name_of(job)}"


def _additions(job: Json, pod_set: str, flavor: Json) -> Json:
    """What admission adds to a pod template."""
    queue = lookup(job, ("metadata", "labels", QUEUE_LABEL)) or "default"
    metadata = {
        "labels": {
            "kueue.x-k8s.io/podset": pod_set,
            "kueue.x-k8s.io/local-queue-name": queue,
            "kueue.x-k8s.io/cluster-queue-name": queue,
        },
        "annotations": {"kueue.x-k8s.io/workload": _workload_name(job)},
    }
    spec = {
        "nodeSelector": lookup(flavor, ("spec", "nodeLabels")),
        "tolerations": lookup(flavor, ("spec", "tolerations")),
    }
    return {"metadata": metadata, "spec": {field: value for field, value in spec.items() if value}}


def _with_additions(template: Json, additions: Json) -> Json:
    for field in _MAPS_THAT_KUEUE_ADDS_TO:
        if added := lookup(additions, field):
            template = with_value(template, field, (lookup(template, field) or {}) | added)
    own = lookup(template, _TOLERATIONS) or []
    if missing := [toleration for toleration in lookup(additions, _TOLERATIONS) or () if toleration not in own]:
        template = with_value(template, _TOLERATIONS, own + missing)
    return template


def admit(job: Workload, assignment: Assignment) -> Json:
    """Kueue places the pods and resumes the job in one write, which also spells out a template that was implied."""
    values: list[tuple[Path, object]] = [(job.kind.suspend or (), False)]
    for pod_set in job.pod_sets:
        additions = _additions(job.manifest, pod_set.name, assignment[pod_set.name])
        values.append((pod_set.path, _with_additions(lookup(job.spelt_out, pod_set.path) or {}, additions)))
    admitted: Json = with_values(job.spelt_out, values)
    return admitted


def evict(job: Workload, waiting: Workload) -> dict[str, Json]:
    """Each write, by its name. The pod templates go back to what they were while it waited."""
    suspended = with_value(job.manifest, job.kind.suspend or (), True)
    templates = [(pod_set.path, lookup(waiting.spelt_out, pod_set.path)) for pod_set in waiting.pod_sets]
    restored = with_values(suspended, templates)
    if job.kind.queueing is None or job.kind.queueing.stop_annotation is None:
        return {"evict": restored}
    # Between these two it clears the start time, in a write to the status that no webhook of ours is shown.
    marked = with_value(suspended, ("metadata", "annotations", job.kind.queueing.stop_annotation), "true")
    return {"evict: suspend": marked, "evict: restore": restored}


def _kueue_entry(jobs: list[Json]) -> Json:
    spec = {"replicatedJobs": jobs} if jobs else {}
    entry: Json = with_value({"manager": PatchManager.KUEUE.value}, (*PATCH_TEMPLATE, "spec"), spec)
    return entry


def with_kueue_entry(trainjob: Json, assignment: Assignment) -> Json:
    """Kueue's entry holds only its own additions. An empty assignment clears it."""
    jobs = [
        with_value({"name": name}, constants.POD_TEMPLATE, _additions(trainjob, name, flavor))
        for name, flavor in assignment.items()
    ]
    entries = list(lookup(trainjob, PATCHES))
    for index, entry in enumerate(entries):
        if entry.get("manager") == PatchManager.KUEUE.value:
            entries[index] = entry | _kueue_entry(jobs)
    filled: Json = with_value(trainjob, PATCHES, entries)
    return filled
