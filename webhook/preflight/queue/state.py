"""Why a queue admits nothing, or nothing from one namespace."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from webhook.cluster.interface import FLAVORS, NAMESPACES, Inventory
from webhook.cluster.inventory import ADMISSION_CHECKS, TOPOLOGIES
from webhook.paths import Json, lookup, text_at
from webhook.preflight.queue.cohorts import ClusterQueues, CohortTrees
from webhook.preflight.queue.objects import ClusterQueue, active_condition
from webhook.scheduling import terms
from webhook.text import Names, private, public, suggestion

MULTIKUEUE_CONTROLLER = "kueue.x-k8s.io/multikueue"
PROVISIONING_CONTROLLER = "kueue.x-k8s.io/provisioning-request"

_NOT_THE_JOBS_FAULT = "; tell an administrator, or use another queue"
_NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"


class Stoppage(NamedTuple):
    message: str
    is_certain: bool = False


def _hold(manifest: Json) -> str:
    policy = text_at(manifest, "spec", "stopPolicy")
    return f"is on hold (stopPolicy: {policy})" if policy in ("Hold", "HoldAndDrain") else ""


def local_queue_stoppage(name: str, namespace: str, local_queues: Mapping[str, Json]) -> Stoppage | None:
    if name in local_queues:
        hold = _hold(local_queues[name])
        return Stoppage(public(f"LocalQueue '{name}' {hold}, so the job waits until that is lifted")) if hold else None
    missing = public(f"namespace '{namespace}' has no LocalQueue '{name}', so the job would stay suspended")
    return Stoppage(missing + Names(local_queues).hint(name, _other_local_queues(name, local_queues)))


def _other_local_queues(name: str, local_queues: Mapping[str, Json]) -> str:
    for other, manifest in local_queues.items():
        if text_at(manifest, "spec", "clusterQueue") == name:
            return f"; that is a ClusterQueue, so name its LocalQueue '{other}'"
    return (
        suggestion(name, local_queues)
        if local_queues
        else "; it has no LocalQueue at all, so ask an administrator for one"
    )


def missing_cluster_queue(name: str, local_queue: str, queues: ClusterQueues) -> Stoppage:
    close = queues.names.nearest(name)
    hint = f"; the nearest name is '{close}'" if close else ""
    target = private(f"ClusterQueue '{name}', which does not exist{hint}", "a ClusterQueue that does not exist")
    return Stoppage(public(f"LocalQueue '{local_queue}' leads to ") + target + public(_NOT_THE_JOBS_FAULT))


def check_controllers(queue: ClusterQueue, inventory: Inventory) -> dict[str, str]:
    """The controller of each of the queue's AdmissionChecks, or "" for a check that is missing or cannot be seen."""
    checks = inventory.known(ADMISSION_CHECKS) if queue.checks else {}
    return {name: text_at(checks.get(name), "spec", "controllerName") for name in queue.checks}


def inactivity(queue: ClusterQueue, trees: CohortTrees, inventory: Inventory) -> Stoppage | None:
    """Files have no status, so the reasons are worked out. Kueue's own word covers what cannot be seen."""
    reasons = list(_inactivity_reasons(queue, trees, inventory))
    if reasons:
        problem = f"ClusterQueue '{queue.name}' admits nothing: it {' and '.join(reasons[:2])}"
        return Stoppage(public(problem + _NOT_THE_JOBS_FAULT))
    condition = active_condition(queue.manifest)
    if text_at(condition, "status") == "False":
        words = text_at(condition, "message") or text_at(condition, "reason")
        return Stoppage(public(f"ClusterQueue '{queue.name}' is inactive. Kueue says: {' '.join(words.split())}"))
    return None


def _inactivity_reasons(queue: ClusterQueue, trees: CohortTrees, inventory: Inventory) -> Iterator[str]:
    if lookup(queue.manifest, ("metadata", "deletionTimestamp")):
        yield "is being deleted"
    if hold := _hold(queue.manifest):
        yield hold
    if trees.has_cycle_above(queue):
        yield f"is in cohort '{queue.cohort}', whose parents form a cycle"
    flavors = inventory.objects(FLAVORS)
    for name in queue.flavors:
        if flavors is not None and name not in flavors:
            yield f"lists ResourceFlavor '{name}', which does not exist"
        elif topology := text_at(inventory.known(FLAVORS).get(name), "spec", "topologyName"):
            topologies = inventory.objects(TOPOLOGIES)
            if topologies is not None and topology not in topologies:
                yield f"lists flavor {name}, whose Topology '{topology}' does not exist"
    if queue.checks:
        yield from _check_problems(queue, inventory)


def _check_problems(queue: ClusterQueue, inventory: Inventory) -> Iterator[str]:
    checks = inventory.objects(ADMISSION_CHECKS)
    if checks is None:
        return
    controllers = check_controllers(queue, inventory)
    for name, controller in controllers.items():
        status = text_at(active_condition(checks.get(name)), "status")
        # A check from a file has no status. Kueue is sure to be there to activate its own kinds of check.
        is_kueues = controller in (MULTIKUEUE_CONTROLLER, PROVISIONING_CONTROLLER)
        if name not in checks:
            yield f"needs AdmissionCheck '{name}', which does not exist"
        elif status != "True" and (status or not is_kueues):
            yield f"needs AdmissionCheck '{name}', which {controller} has not marked active"
    for_multikueue = [name for name, controller in controllers.items() if controller == MULTIKUEUE_CONTROLLER]
    if len(for_multikueue) > 1:
        yield "has more than one MultiKueue check"
    elif for_multikueue and PROVISIONING_CONTROLLER in controllers.values():
        yield "has both a MultiKueue check and a provisioning check"
    elif for_multikueue and set(queue.checks[for_multikueue[0]]) not in (set(), set(queue.flavors)):
        yield "has a MultiKueue check for only some of its flavors"


def namespace_refusal(queue: ClusterQueue, namespace: str, inventory: Inventory) -> Stoppage | None:
    selector = queue.namespace_selector
    if selector is None:
        message = f"ClusterQueue '{queue.name}' has no namespaceSelector, which selects no namespace; {{}} selects all"
        return Stoppage(public(message), is_certain=True)
    requirements = terms.selector_requirements({"nodeSelector": selector.get("matchLabels")})
    requirements += terms.expressions_of(selector)
    if not requirements:
        return None
    found = inventory.known(NAMESPACES).get(namespace)
    labels = lookup(found, ("metadata", "labels"))
    labels = (labels if type(labels) is dict else {}) | {_NAMESPACE_NAME_LABEL: namespace}
    for requirement in requirements:
        key = text_at(requirement, "key")
        value = text_at(labels, key) if key in labels else None
        # Of a namespace that cannot be seen, only the name is known.
        is_known = found is not None or key == _NAMESPACE_NAME_LABEL
        if is_known and not terms.accepts(requirement, value):
            has = f"{key}={labels[key]}" if key in labels else "no such label"
            wants = public(f"ClusterQueue '{queue.name}' takes only namespaces with {_describe(requirement)}")
            lacks = public(f", and '{namespace}' ") + private(f"has {has}", "is not one")
            return Stoppage(wants + lacks + public(_NOT_THE_JOBS_FAULT), is_certain=True)
    return None


def _describe(requirement: Json) -> str:
    key, values = requirement.get("key"), ", ".join(map(str, requirement.get("values") or ()))
    forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "DoesNotExist": f"no label {key}"}
    return forms.get(text_at(requirement, "operator"), f"the label {key}")
