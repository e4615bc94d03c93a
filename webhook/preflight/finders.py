"""The finder behind each policy.

Most of them have nothing to say unless they can see something of the cluster. They then return before importing the
code that looks, so that a check of files without context starts sooner.
"""

from collections.abc import Iterable

from webhook.cluster import inventory
from webhook.cluster.interface import NAMESPACES, Resource
from webhook.preflight import causes, structure
from webhook.preflight.model import Finder, Obstacle
from webhook.scheduling import terms
from webhook.scheduling.flavors import MAX_POD_SETS
from webhook.workload.environment import Environment
from webhook.workload.model import Workload

_CLASSES = (inventory.PRIORITY_CLASSES, inventory.RUNTIME_CLASSES)
_ADMITTING = (NAMESPACES, inventory.LIMIT_RANGES, inventory.RESOURCE_QUOTAS, *_CLASSES)
_REFERENCED = (inventory.SERVICE_ACCOUNTS, inventory.CLAIMS, inventory.CONFIG_MAPS, inventory.SECRETS, *_CLASSES)


def _sees_any(environment: Environment, *kinds: Resource) -> bool:
    return any(environment.reads.inventory.objects(kind, environment.namespace) is not None for kind in kinds)


def _pod_admission(workload: Workload, environment: Environment) -> Iterable[Obstacle]:
    if not _sees_any(environment, *_ADMITTING):
        return ()
    from webhook.preflight.refused_pods import find_obstacles

    return find_obstacles(workload, environment)


def _queue(workload: Workload, environment: Environment) -> Iterable[Obstacle]:
    if not _sees_any(environment, inventory.LOCAL_QUEUES) and len(workload.pod_sets) <= MAX_POD_SETS:
        return ()
    from webhook.preflight.queue import find_obstacles

    return find_obstacles(workload, environment)


def _node_fit(workload: Workload, environment: Environment) -> Iterable[Obstacle]:
    # A required affinity can contradict itself whatever the nodes are.
    has_affinity = any(terms.required_terms(pod_set.spec) is not None for pod_set in workload.pod_sets)
    if not (_sees_any(environment, inventory.NODES) or environment.nodes.shapes or has_affinity):
        return ()
    from webhook.preflight.nodes import find_obstacles

    return find_obstacles(workload, environment)


def _references(workload: Workload, environment: Environment) -> Iterable[Obstacle]:
    if not _sees_any(environment, *_REFERENCED):
        return ()
    from webhook.preflight.missing_objects import find_obstacles

    return find_obstacles(workload, environment)


# Each key is a field of `workload.obstacles`.
FINDERS = {
    "podStructure": Finder(causes.StructureCause, structure.find_obstacles),
    "podAdmission": Finder(causes.AdmissionCause, _pod_admission),
    "queue": Finder(causes.QueueCause, _queue),
    "nodeFit": Finder(causes.NodeCause, _node_fit),
    "references": Finder(causes.ReferenceCause, _references),
}
