"""Kueue's assignment of ResourceFlavors."""

from webhook.paths import Json, Path, lookup
from webhook.scheduling import tolerations
from webhook.scheduling.modes import Markers

# The keys of Config's `controllers` for Kueue, and for the MultiKueue manager that mirrors jobs into this cluster.
KUEUE = "kueue"
MULTIKUEUE = "multikueue"

# The most that Kueue's Workload can hold.
MAX_POD_SETS = 18

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
JOB_UID_LABEL = "kueue.x-k8s.io/job-uid"
PREBUILT_LABEL = "kueue.x-k8s.io/prebuilt-workload-name"

# The fields of a pod spec by which Kueue works out a job's quota, its flavors or its priority.
_READ_IN_POD_SPEC = frozenset(
    {"nodeSelector", "affinity", "tolerations", "priorityClassName", "runtimeClassName", "overhead", "resources"}
    | {"resourceClaims"}
)


def kueue_reads(path: Path) -> bool:
    """Whether Kueue's decision depends on the field at this path in a pod template."""
    match path:
        case ("spec", "containers" | "initContainers", _, field, *_):
            return field == "resources"
        case ("spec", field, *_):
            return field in _READ_IN_POD_SPEC
        case ("metadata", "annotations" | "labels", str(key), *_):
            return key.startswith("kueue.x-k8s.io/")
    return False


def assigned_flavors(workload: Json) -> dict[str, list[str]]:
    """Flavor names by pod set. An evicted or finished Workload has none, though its status still lists them."""
    status = workload.get("status") or {}
    if any(
        c.get("type") in ("Evicted", "Finished") and c.get("status") == "True" for c in status.get("conditions") or []
    ):
        return {}
    assignments = lookup(status, ("admission", "podSetAssignments")) or []
    return {entry.get("name", ""): sorted(set((entry.get("flavors") or {}).values())) for entry in assignments}


def describe_flavor(flavor: Json, markers: Markers) -> Json:
    labels = lookup(flavor, ("spec", "nodeLabels")) or {}
    taints = lookup(flavor, ("spec", "nodeTaints")) or []
    spot = any(markers.is_spot(*label) for label in labels.items()) or any(
        tolerations.tolerates(toleration, taint) for toleration in markers.tolerations for taint in taints
    )
    return {"name": flavor["metadata"]["name"], "nodeLabels": labels, "spot": spot}
