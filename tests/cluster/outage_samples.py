"""Objects to store, and writes to try on them in an outage, each with what it does and whether it must go through."""

from collections.abc import Callable
from typing import NamedTuple

from tests.cluster import standins
from tests.manifests import (
    APPLIED,
    GPU,
    KUEUE,
    MODE,
    POD,
    RUNTIME_POD,
    TRAINER,
    TTL,
    edit,
    jobset,
    pod_patch,
    runtime,
    trainjob,
)
from tests.more_kinds import (
    CRONJOB_CONTROLLER,
    GROUP,
    JOBSET_CONTROLLER,
    KUBERAY,
    MPI_OPERATOR,
    SAMPLES,
    owned_by,
    template,
)

COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"
# It has one of the MPI Operator's usual names, and rights in one namespace only.
IMPOSTOR = "system:serviceaccount:kubeflow:mpi-operator"
# Config names it as the operator of the kind below. It too has rights in one namespace only.
SWARM_OPERATOR = "swarm-operator"

# A user's own kind, with each sort of path that a description can have.
SWARM_KIND = {
    "apiVersion": "traingate.dev/v1alpha1",
    "kind": "WorkloadKind",
    "metadata": {"name": "swarms.example.com"},
    "spec": {
        "group": "example.com",
        "versions": ["v1"],
        "kind": "Swarm",
        "plural": "swarms",
        "scope": "Namespaced",
        "podSets": [
            {
                "each": "spec.stages[*].roles.*",
                "template": "template",
                "name": "key",
                "count": "item.?pool.?size.orValue(1)",
            }
        ],
        "pods": {"creator": SWARM_OPERATOR},
        "controller": {"name": "swarm", "accounts": ["usual-swarm-operator"], "makes": []},
        "suspend": "spec.run-control.halt",
        "counts": ["spec.stages[*].roles.*.pool.size", "spec.stages[*].paused"],
        "ignoredFields": ["spec.notes"],
    },
}
ROLE = {"pool": {"size": 4}, "template": template()}
_SWARM = {"apiVersion": "example.com/v1", "kind": "Swarm", "metadata": {"name": "llm"}}
_SWARM |= {"spec": {"stages": [{"roles": {"first": ROLE}}, {"roles": {"second": ROLE, "third": ROLE}}]}}

_RAY_GROUP = "spec.workerGroupSpecs[0]"
_WORKERS = "spec.pytorchReplicaSpecs.Worker"
_LAST_APPLIED = 'metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]'
_SUSPEND = {"spec.suspend": True}
_LABEL = {"metadata.labels.team": "nlp"}
_OWNERS = [{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": name} for name in "ab"]
_HELD = {"metadata.finalizers": ["example.com/a", "example.com/b"], "metadata.ownerReferences": _OWNERS}
_LET_GO = {"metadata.finalizers": ["example.com/b"]}

# The field that says how many workers each kind has, which is more than one in its sample.
WORKERS = {
    "Job": "spec.parallelism",
    "PyTorchJob": f"{_WORKERS}.replicas",
    "TFJob": "spec.tfReplicaSpecs.Worker.replicas",
    "XGBoostJob": "spec.xgbReplicaSpecs.Worker.replicas",
    "PaddleJob": "spec.paddleReplicaSpecs.Worker.replicas",
    "JAXJob": "spec.jaxReplicaSpecs.Worker.replicas",
    "MPIJob": "spec.mpiReplicaSpecs.Worker.replicas",
    "RayJob": "spec.rayClusterSpec.workerGroupSpecs[0].replicas",
    "RayCluster": f"{_RAY_GROUP}.replicas",
    "LeaderWorkerSet": "spec.replicas",
    "Volcano": "spec.tasks[1].replicas",
    "Swarm": "spec.stages[1].roles.third.pool.size",
}
_SUSPENDS = {name: sample.suspend for name, sample in SAMPLES.items() if sample.suspend and name != "MPIJob-v1"}
_SUSPENDS |= {"JobSet": "spec.suspend", "TrainJob": "spec.suspend", "Swarm": 'spec["run-control"].halt'}

_PLAIN = {"Runtime": runtime(), "JobSet": jobset(), "TrainJob": trainjob(), "Swarm": _SWARM}
_PLAIN |= {name: sample.manifest for name, sample in SAMPLES.items() if name != "MPIJob-v1"}
_PLAIN["LeaderWorkerSet"] = edit(_PLAIN["LeaderWorkerSet"], {"spec.replicas": 3})
_PLAIN["RayCluster"] = edit(_PLAIN["RayCluster"], {f"{_RAY_GROUP}.minReplicas": 1})

# These are created in this order while traingate is up. Those that are called "deleted" are then deleted.
STORED = {name: edit(manifest, _HELD) for name, manifest in _PLAIN.items()}
STORED |= {
    f"suspended {name}": edit(_PLAIN[name], {"metadata.name": "suspended", field: True})
    for name, field in _SUSPENDS.items()
}
STORED |= {
    f"deleted {name}": edit(_PLAIN[name], _HELD | {"metadata.name": "deleted"})
    for name in ("TrainJob", "RayJob", "MPIJob", "Swarm")
}
STORED |= {
    f"spare {name}": edit(_PLAIN[name], _LET_GO | {"metadata.name": "spare"}) for name in ("Swarm", "RayCluster")
}
STORED["JobSet with a label"] = jobset({MODE: "none"} | _LABEL, "labelled")
STORED["JAXJob without a count"] = edit(_PLAIN["JAXJob"], {"metadata.name": "uncounted", WORKERS["JAXJob"]: None})
# Trainer also writes the JobSets of these TrainJobs, which are stored under such names as "JobSet of running".
STORED["running"] = trainjob(name="running")
STORED["waiting"] = trainjob(_SUSPEND, "waiting")
WITH_JOBSETS = ("running", "waiting")


class Write(NamedTuple):
    # The name of a member of the engine's Effect.
    effect: str
    passes: bool
    title: str
    # A key of what is stored, or None for a create.
    target: str | None
    # The changes by path. For a create, a function from all that is stored to the new object.
    content: dict | Callable
    user: str = "alice"


def _made(kind, owner, changes=None):
    def new_object(stored):
        made = edit(_PLAIN[kind], {"metadata.name": "made"} | (changes or {}))
        return owned_by(made, stored[owner], stored[owner]["metadata"]["uid"])

    return new_object


def _for_each_kind():
    for name, manifest in _PLAIN.items():
        new = edit(manifest, {"metadata.name": "new"})
        yield Write("CREATE", False, f"a new {name}", None, lambda _, new=new: new)
        yield Write("NOTHING", True, "the same again", name, {})
        yield Write("METADATA", False, "a label", name, _LABEL)
        yield Write("STOP", True, "one finalizer less", name, _LET_GO)
        yield Write("STOP", True, "no owners", name, {"metadata.ownerReferences": None})
    for name, field in _SUSPENDS.items():
        yield Write("STOP", True, "suspend", name, {field: True})
        yield Write("RESUME", False, "resume", f"suspended {name}", {field: False})
        yield Write("RESUME", False, "resume by removing the field", f"suspended {name}", {field: None})
    for name, field in WORKERS.items():
        yield Write("SCALE_DOWN", True, "fewer workers", name, {field: 1})
        yield Write("EDIT", False, "more workers", name, {field: 5})


def _stops():
    everything = {"spec.runPolicy.suspend": True, f"{_WORKERS}.replicas": 1, "metadata.ownerReferences": _OWNERS[1:]}
    yield Write("SCALE_DOWN", True, "all at once", "PyTorchJob", everything | _LET_GO | {_LAST_APPLIED: "{}"})
    yield Write("STOP", True, "to zero", "LeaderWorkerSet", {"spec.replicas": 0})
    yield Write("STOP", True, "to zero", "Job", {"spec.parallelism": 0})
    yield Write("STOP", True, "to zero", "JAXJob without a count", {WORKERS["JAXJob"]: 0})
    yield Write("STOP", True, "one group", "RayCluster", {f"{_RAY_GROUP}.suspend": True})
    yield Write("STOP", True, "one stage", "Swarm", {"spec.stages[0].paused": True, "spec.notes": ["why"]})
    bounds = {f"{_RAY_GROUP}.{field}": 0 for field in ("replicas", "minReplicas", "maxReplicas")}
    yield Write("STOP", True, "a group's bounds", "RayCluster", bounds)
    autoscaled = {f"{_RAY_GROUP}.replicas": 1, f"{_RAY_GROUP}.scaleStrategy": {"workersToDelete": ["a"]}}
    yield Write("SCALE_DOWN", True, "the autoscaler's", "RayCluster", autoscaled)
    yield Write("STOP", True, "the last finalizers", "deleted TrainJob", {"metadata.finalizers": None})


def _more_than_stops():
    fewer = {f"{_WORKERS}.replicas": 1}
    for title, target, changes in (
        ("suspend with a TTL", "JobSet", _SUSPEND | {TTL: 60}),
        ("a JobSet has no counts", "JobSet", {"spec.replicatedJobs[0].template.spec.parallelism": 1}),
        ("a CronJob has no counts", "CronJob", {"spec.jobTemplate.spec.parallelism": 1}),
        ("a finalizer less, and an image", "Runtime", _LET_GO | {f"{RUNTIME_POD}.containers[0].image": "b:1"}),
        ("suspend with a limit", "PyTorchJob", {"spec.runPolicy": {"suspend": True, "backoffLimit": 9}}),
        ("fewer, with an image", "PyTorchJob", fewer | {f"{_WORKERS}.template.spec.containers[0].image": "b:1"}),
        ("fewer, and more of another role", "PyTorchJob", fewer | {"spec.pytorchReplicaSpecs.Master.replicas": 2}),
        ("fewer, without another role", "PyTorchJob", fewer | {"spec.pytorchReplicaSpecs.Master": None}),
        ("fewer, with a new role", "Swarm", {WORKERS["Swarm"]: 1, "spec.stages[0].roles.new": ROLE}),
        ("a count removed", "PyTorchJob", {f"{_WORKERS}.replicas": None}),
        ("a count where there was none", "JAXJob without a count", {WORKERS["JAXJob"]: 2}),
        ("fewer, without another field", "RayCluster", {f"{_RAY_GROUP}.replicas": 1, f"{_RAY_GROUP}.numOfHosts": None}),
        ("fewer hosts", "RayCluster", {f"{_RAY_GROUP}.numOfHosts": 1}),
        ("a group less", "Volcano", {"spec.tasks": _PLAIN["Volcano"]["spec"]["tasks"][:1]}),
        ("a group more", "RayCluster", {"spec.workerGroupSpecs": [GROUP, GROUP | {"groupName": "b", "replicas": 0}]}),
        ("a user places it", "suspended JobSet", {f"{POD}.tolerations": [GPU], "spec.suspend": False}),
    ):
        yield Write("EDIT", False, title, target, changes)
    for title, target, changes in (
        ("another finalizer", "JobSet", {"metadata.finalizers": ["example.com/c"]}),
        ("another owner", "JobSet", {"metadata.ownerReferences": [_OWNERS[0] | {"controller": True}]}),
        ("a finalizer less, and a label", "deleted TrainJob", _LET_GO | _LABEL),
        ("a label less", "JobSet with a label", {"metadata.labels": None}),
        ("an annotation", "JobSet", {"metadata.annotations.note": "a"}),
    ):
        yield Write("METADATA", False, title, target, changes)


def _controllers():
    placed = {f"{POD}.tolerations": [GPU], "spec.suspend": False}
    entry = {"spec.runtimePatches": [pod_patch({"tolerations": [GPU]}, standins.KUEUE_MANAGER)]}
    yield Write("PLACE", True, "Kueue admits", "suspended JobSet", placed, KUEUE)
    yield Write("PLACE", True, "Kueue admits", "suspended TrainJob", entry, KUEUE)
    yield Write("PLACE", True, "Kueue admits", "suspended Job", {"spec.template.spec.tolerations": [GPU]}, KUEUE)
    yield Write("PLACE", False, "Trainer passes on a resume", "JobSet of waiting", {"spec.suspend": False}, TRAINER)
    yield Write("STOP", True, "Trainer passes on a stop", "JobSet of running", _SUSPEND, TRAINER)
    yield Write("STOP", True, "orphaned", "JobSet of running", {"metadata.ownerReferences": None}, COLLECTOR)

    def trainers_jobset(stored):
        return standins.jobset_of(stored["TrainJob"], stored["Runtime"])

    yield Write("DEPENDENT", False, "a TrainJob's JobSet", None, trainers_jobset, TRAINER)
    for kind, owner, controller in (
        ("Job", "JobSet", JOBSET_CONTROLLER),
        ("Job", "CronJob", CRONJOB_CONTROLLER),
        ("Job", "MPIJob", MPI_OPERATOR),
        ("Job", "RayJob", KUBERAY),
        ("RayCluster", "RayJob", KUBERAY),
    ):
        yield Write("DEPENDENT", True, f"a {owner}'s {kind}", None, _made(kind, owner), controller)
        yield Write("CREATE", False, f"a user's {kind} in the name of a {owner}", None, _made(kind, owner))
    for passes, owner, controller, annotation, value in (
        (True, "CronJob", CRONJOB_CONTROLLER, MODE, "allow"),
        (False, "CronJob", CRONJOB_CONTROLLER, APPLIED, "{}"),
        (False, "JobSet", JOBSET_CONTROLLER, MODE, "allow"),
    ):
        made = _made("Job", owner, {annotation: value})
        yield Write("DEPENDENT", passes, f"a {owner}'s Job with {annotation}", None, made, controller)


WRITES = [*_for_each_kind(), *_stops(), *_more_than_stops(), *_controllers()]
WRITES += [
    Write("NOTHING", True, "kubectl's copy", "JobSet", {_LAST_APPLIED: "{}"}),
    Write("NOTHING", False, "an empty list", "Volcano", {"spec.tasks[0].template.spec.volumes": []}),
]

_RESPELT = {"spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].resources": {}}
_UNBLOCKED = {"metadata.ownerReferences[0].blockOwnerDeletion": False}
_FORGED = {APPLIED: '{"version": 1, "admitted": {"user": "admin"}}'}
# What becomes of these depends on who writes, or on our own annotations, and not on the table's row.
BESIDE_THE_TABLE = [
    Write("", True, "its operator lets go", "deleted RayJob", _LET_GO | _RESPELT, KUBERAY),
    Write("", True, "its operator lets go", "deleted MPIJob", _LET_GO | _LABEL, MPI_OPERATOR),
    Write("", True, "the operator in Config lets go", "deleted Swarm", _LET_GO | _LABEL, SWARM_OPERATOR),
    Write("", False, "the operator that Config replaced", "deleted Swarm", _LET_GO | _LABEL, "usual-swarm-operator"),
    Write("", False, "a tenant with the operator's name", "deleted MPIJob", _LET_GO | _LABEL, IMPOSTOR),
    Write("", False, "another kind's operator", "deleted MPIJob", _LET_GO | _LABEL, KUBERAY),
    Write("", False, "a user does as the operator", "deleted RayJob", _LET_GO | _RESPELT),
    Write("", False, "its operator keeps the finalizers", "deleted RayJob", _RESPELT, KUBERAY),
    Write("", False, "its operator, before the deletion", "RayJob", _LET_GO | _RESPELT, KUBERAY),
    *(Write("", True, "the collector unblocks an owner", name, _UNBLOCKED, COLLECTOR) for name in _PLAIN),
    Write("", False, "the collector edits", "JobSet", _UNBLOCKED | {TTL: 60}, COLLECTOR),
    Write("", False, "a stop with a forged record", "deleted TrainJob", _LET_GO | _FORGED),
    Write("", False, "a stop without the record", "TrainJob", _SUSPEND | {APPLIED: None}),
    Write("", False, "a stop without the mode", "JobSet with a label", _SUSPEND | {MODE: None}),
    Write("", False, "a negative count", "Volcano", {WORKERS["Volcano"]: -1}),
]
