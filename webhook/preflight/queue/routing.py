"""Which queue a workload goes through, and whether its pods are made in this cluster."""

from webhook.cluster.inventory import ADMISSION_CHECKS, CLUSTER_QUEUES, LOCAL_QUEUES, Fields
from webhook.paths import Path, lookup, text_at
from webhook.preflight.environment import Environment
from webhook.preflight.queue import state
from webhook.preflight.queue.cohorts import cluster_queues
from webhook.scheduling.flavors import QUEUE_LABEL
from webhook.workload.model import Workload

# A job that names no queue gets the LocalQueue of this name, if there is one.
DEFAULT_QUEUE = "default"
# These tell whether MultiKueue makes a job's pods in another cluster.
MULTIKUEUE_FIELDS: Fields = {
    LOCAL_QUEUES: ("spec.clusterQueue",),
    CLUSTER_QUEUES: ("spec.admissionChecks", "spec.admissionChecksStrategy"),
    ADMISSION_CHECKS: ("spec.controllerName",),
}


def label_path(workload: Workload, key: str) -> Path:
    """Where Kueue looks for one of its labels."""
    return (*workload.kind.queued_metadata, "labels", key)


def label_of(workload: Workload, key: str) -> str:
    return lookup(workload.checked, label_path(workload, key)) or ""


def named_queue(workload: Workload) -> str:
    """A label means nothing on an object that Kueue cannot queue."""
    return label_of(workload, QUEUE_LABEL) if workload.can_be_taken_by_kueue else ""


def local_queue_of(workload: Workload) -> str:
    """The LocalQueue that the workload would go through if that exists, or ""."""
    return named_queue(workload) or (DEFAULT_QUEUE if workload.is_taken_by_kueue else "")


def other_manager(workload: Workload) -> str:
    """The controller that the object is handed to in place of its kind's own, or ""."""
    if (manager := workload.kind.manager) is None:
        return ""
    name = text_at(workload.manifest, *manager.field)
    return "" if name in manager.own else name


def check_controllers(workload: Workload, environment: Environment) -> list[str]:
    """Those of the admission checks of the workload's queue, with "" for a check that is missing or cannot be seen."""
    inventory = environment.reads.inventory
    local_queues = inventory.known(LOCAL_QUEUES, environment.namespace)
    local_queue = local_queues.get(local_queue_of(workload))
    name = text_at(local_queue, "spec", "clusterQueue")
    queues = cluster_queues(inventory) if name else None
    queue = queues.by_name.get(name) if queues else None
    return list(state.check_controllers(queue, inventory).values()) if queue else []


def may_dispatch(controllers: list[str]) -> bool:
    """Whether a queue whose checks have these controllers may send jobs away. An unknown one may be MultiKueue."""
    return state.MULTIKUEUE_CONTROLLER in controllers or "" in controllers


def runs_elsewhere(workload: Workload, environment: Environment) -> bool:
    """Whether the pods may be left to another controller, such as MultiKueue, which makes them in another cluster."""
    return bool(other_manager(workload)) or may_dispatch(check_controllers(workload, environment))
