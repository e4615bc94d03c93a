"""What a caller who is not authenticated is told of each obstacle.

A finder marks the parts of a message that quote only the pods and the cluster as a whole. But the pods themselves may
have values that the caller did not send: those of a runtime, or the defaults of a LimitRange. So the finder runs again
without these, and a message is told as far as it comes out the same.
"""

from collections.abc import Sequence

from webhook.apiserver.shape import Malformed
from webhook.cluster.inventory import LIMIT_RANGES, RUNTIME_CLASSES
from webhook.preflight.finders import FINDERS
from webhook.preflight.model import Obstacle
from webhook.text import Message, public_form
from webhook.trainjob.model import TrainJob
from webhook.workload.environment import Environment
from webhook.workload.model import Workload

_SEE_EXPLAIN = "; `traingate explain` says more"
_CLAUSE_BREAK = "; "

# The kinds that a finder applies to the pods before it quotes them. `podAdmission` tells their values apart itself.
_APPLIED_TO_PODS = {"queue": (LIMIT_RANGES,), "nodeFit": (LIMIT_RANGES, RUNTIME_CLASSES)}

# By finder and cause: what is told if nothing of the message may be.
SUMMARIES = {
    "podStructure": {
        "job": "the API server would refuse the Job for this field",
        "pod": "the API server would refuse the pods for this field",
        "recent": "recent releases of Kubernetes would refuse the pods for this field",
    },
    "podAdmission": {
        "podSecurity": "the namespace's Pod Security level refuses the pods for this field",
        "limitRange": "a LimitRange refuses the pods for this field",
        "quota": "a ResourceQuota refuses even one of the pods for this field",
        "quotaTotal": "the pods together need more than a ResourceQuota allows",
        "runtimeClass": "this contradicts the pods' RuntimeClass",
        "priority": "this contradicts the pods' PriorityClass",
    },
    "queue": {
        "localQueue": "the job's LocalQueue is missing or on hold",
        "clusterQueue": "the job's ClusterQueue would not admit it",
        "workload": "Kueue would not queue the job, because of a LimitRange, its priority class or its size",
        "coverage": "the ClusterQueue has no quota for a resource that the pods ask for",
        "flavor": "the pods can use none of the ClusterQueue's flavors",
        "quota": "the pods ask for more than the ClusterQueue can ever give",
        "spotMode": "the job fits only flavors that contradict its preemption mode",
    },
    "nodeFit": {
        "selector": "the pods' nodeSelector and node affinity contradict each other",
        "pod": "no known node could hold one of the pods",
        "gang": "the known nodes could not hold all of the pods at once",
    },
    "references": {
        "serviceAccount": "the pods' ServiceAccount does not exist",
        "priorityClass": "the pods' PriorityClass does not exist",
        "runtimeClass": "the pods' RuntimeClass does not exist",
        "claim": "a PersistentVolumeClaim of the pods does not exist, or cannot be used",
        "sharedClaim": "the pods share a claim whose access mode does not allow that",
        "configMap": "a ConfigMap that the pods need does not exist",
        "secret": "a Secret that the pods need does not exist",
        "key": "a ConfigMap or Secret lacks a key that the pods need",
    },
}


def public_messages(
    finder: str, obstacles: Sequence[Obstacle], sent: Workload | None, environment: Environment
) -> list[str]:
    """One for each obstacle. `sent` is None if they are those of an object that is only made from what was sent."""
    known = _said_without_the_cluster(finder, obstacles, sent, environment) if obstacles and sent else set()
    return [_public_message(obstacle, known, SUMMARIES[finder][obstacle.cause]) for obstacle in obstacles]


def _said_without_the_cluster(
    finder: str, obstacles: Sequence[Obstacle], sent: Workload, environment: Environment
) -> set[str]:
    hidden = _APPLIED_TO_PODS.get(finder, ())
    alone = sent.with_runtime(None) if isinstance(sent, TrainJob) and sent.runtime else sent
    if alone is not sent or any(environment.reads.inventory.objects(k, environment.namespace) for k in hidden):
        without_hidden = environment._replace(reads=environment.reads.hiding(hidden))
        try:
            obstacles = list(FINDERS[finder].find(alone, without_hidden))
        # The wording must have no say in the verdict.
        except Malformed:
            return set()
    return {start for obstacle in obstacles for start in _starts(public_form(obstacle.message))}


def _starts(text: str) -> list[str]:
    """The text up to the end of each of its clauses. The longest comes first."""
    clauses = text.split(_CLAUSE_BREAK)
    return [_CLAUSE_BREAK.join(clauses[:count]) for count in range(len(clauses), 0, -1)]


def _public_message(obstacle: Obstacle, known: set[str], summary: str) -> str:
    message = obstacle.message
    if not isinstance(message, Message):
        return summary + _SEE_EXPLAIN
    told = next((start for start in _starts(message.public) if start in known), "")
    is_enough = told == message.public and (not message.is_partial or told.endswith("?"))
    return told if is_enough else (told or summary) + _SEE_EXPLAIN
