"""Kueue's assignment of ResourceFlavors."""

from webhook.paths import Json, lookup
from webhook.scheduling import tolerations
from webhook.scheduling.markers import Markers

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
JOB_UID_LABEL = "kueue.x-k8s.io/job-uid"
PREBUILT_LABEL = "kueue.x-k8s.io/prebuilt-workload-name"


def assigned_flavors(workload: Json) -> dict[str, list[str]]:
    """Flavor names by replicated job. None once it is evicted or finished, though its status still lists them."""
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
