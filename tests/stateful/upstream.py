"""What Trainer, JobSet and the API server do with objects. Nothing here comes from the product."""

import copy

API_VERSIONS = {
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "TrainingRuntime": "trainer.kubeflow.org/v1alpha1",
}
KUEUE = "system:serviceaccount:kueue-system:kueue-controller-manager"
TRAINER = "system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager"
KUEUES_MANAGER = "kueue.x-k8s.io/manager"
_NAMED_LISTS = {"replicatedJobs", "containers", "env", "volumes", "volumeMounts", "imagePullSecrets"}
_FIXED_IN_PATCHES = ("containers", "volumes", "imagePullSecrets")


def dig(value, *keys):
    """The map at `keys`, which is made if it is missing."""
    for key in keys:
        value = value.setdefault(key, {})
    return value


def get(value, path):
    """The value at a path such as `spec.workerGroupSpecs.0.replicas`, or None."""
    for step in path.split("."):
        if value is not None:
            value = value[int(step)] if isinstance(value, list) else value.get(step)
    return value


def put(holder, path, value):
    """Sets the field at a path, or removes it if the value is None."""
    if value is None and get(holder, path) is None:
        return
    *steps, field = path.split(".")
    for step in steps:
        holder = holder[int(step)] if isinstance(holder, list) else holder.setdefault(step, {})
    holder[field] = value
    if value is None:
        del holder[field]


def pod_of(jobset):
    """The pod template of a JobSet, or of a patch of one. Every object here has one replicated job."""
    (job,) = dig(jobset, "spec").setdefault("replicatedJobs", [{"name": "node"}])
    return dig(job, "template", "spec", "template")


def patch_of(trainjob, manager):
    """That manager's patch of the JobSet, which is put last if it is missing."""
    entries = trainjob["spec"].setdefault("runtimePatches", [])
    if all(entry["manager"] != manager for entry in entries):
        entries.append({"manager": manager})
    return dig(next(entry for entry in entries if entry["manager"] == manager), "trainingRuntimeSpec", "template")


def is_suspended(manifest):
    return manifest["spec"].get("suspend", False)


def merged(base, patch, field="", whole=()):
    """A strategic merge. The maps in `whole` are replaced."""
    if isinstance(base, dict) and field not in whole:
        return base | {key: merged(base.get(key), value, key, whole) for key, value in patch.items()}
    if isinstance(base, list) and field in _NAMED_LISTS:
        return list(merged(_by_name(base), _by_name(patch), whole=whole).values())
    return patch


def _by_name(items):
    return {item["name"]: item for item in items}


def owner_reference(owner):
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return (
        {key: owner[key] for key in ("apiVersion", "kind")}
        | identity
        | {"controller": True, "blockOwnerDeletion": True}
    )


def rendered(trainjob, runtime, leaving_out=None):
    """The JobSet that Trainer makes."""
    jobset = runtime["spec"]["template"]
    for entry in trainjob["spec"].get("runtimePatches", ()):
        if entry["manager"] != leaving_out:
            jobset = merged(jobset, entry.get("trainingRuntimeSpec", {}).get("template", {}))
    jobset = copy.deepcopy(jobset)
    (container,) = pod_of(jobset)["spec"]["containers"]
    variables = [*trainjob["spec"].get("trainer", {}).get("env", ()), {"name": "PET_NNODES", "value": "1"}]
    container["env"] = merged(container.get("env", []), variables, "env")
    container["ports"] = [{"containerPort": 29500, "protocol": "TCP"}]
    jobset["spec"]["suspend"] = is_suspended(trainjob)
    dig(jobset, "metadata").update(name=trainjob["metadata"]["name"], ownerReferences=[owner_reference(trainjob)])
    return {"apiVersion": API_VERSIONS["JobSet"], "kind": "JobSet"} | jobset


def applied(stored, previous, wanted):
    """A forced server-side apply by a manager whose last one was `previous`."""
    return merged(_released(stored, previous, wanted), wanted, whole=("nodeSelector",))


def _released(stored, previous, wanted, field=""):
    """`stored` without the fields that the manager has stopped naming."""
    if isinstance(stored, list) and field in _NAMED_LISTS:
        return list(_released(_by_name(stored), _by_name(previous), _by_name(wanted)).values())
    if not isinstance(stored, dict):
        return stored
    kept = {}
    for key, value in stored.items():
        if key not in previous:
            kept[key] = value
        elif key in wanted or key in ("metadata", "labels", "annotations"):
            kept[key] = _released(value, previous[key], wanted.get(key, {}), key)
    return kept


def refuses(old, new):
    """Whether upstream's own webhooks and CRDs refuse the update."""
    runs = not (is_suspended(old) or is_suspended(new))
    if new["kind"] == "JobSet":
        return _fixed_part(old, runs) != _fixed_part(new, runs)
    if new["kind"] != "TrainJob":
        return False
    before, after = _patched_pods(old), _patched_pods(new)
    for manager in before.keys() & after.keys():
        for field in _FIXED_IN_PATCHES:
            if field in before[manager] and before[manager][field] != after[manager].get(field, before[manager][field]):
                return True
    changed = {key for key in old["spec"] | new["spec"] if old["spec"].get(key) != new["spec"].get(key)}
    return not changed <= ({"suspend"} if runs else {"suspend", "runtimePatches"})


def _fixed_part(jobset, runs):
    pod = pod_of(copy.deepcopy(jobset))
    if not runs:
        pod.pop("metadata", None)
        for field in ("nodeSelector", "tolerations"):
            pod["spec"].pop(field, None)
    return without_empty(pod)


def without_empty(value):
    if not isinstance(value, dict):
        return value
    return {key: kept for key, item in value.items() if (kept := without_empty(item)) not in ({}, [])}


def _patched_pods(trainjob):
    trainjob = copy.deepcopy(trainjob)
    managers = [entry["manager"] for entry in trainjob["spec"].get("runtimePatches", ())]
    return {manager: pod_of(patch_of(trainjob, manager)).get("spec", {}) for manager in managers}
