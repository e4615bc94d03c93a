"""A small object of each kind, and where its own project keeps its pods, its counts and its way to stop."""

import copy
import dataclasses

from tests.stateful.upstream import KUEUES_MANAGER, dig, get, patch_of, pod_of, put, rendered

IMAGE = "docker.io/lab/torch:1"
GPU = "nvidia.com/gpu"
KUBERAY = "system:serviceaccount:default:kuberay-operator"
_AUTHORS_MANAGER = "example.com/me"


@dataclasses.dataclass(frozen=True)
class Kind:
    """Each path has dots between its steps."""

    name: str
    api_version: str
    spec: dict
    # The path of each pod template, by a name of its own. Those called `workers` have the GPUs.
    templates: dict[str, str]
    # The fields that say how many workers there are. They are always set together.
    workers: tuple[str, ...]
    # The fields that can be lowered to stop the job, or a part of it.
    counts: tuple[str, ...] = ()
    suspend: str | None = "spec.suspend"
    ttl: str | None = None
    has_fixed_templates: bool = False
    has_scale: bool = False
    # The metadata on which the author names a spot mode.
    mode_at: str = "metadata"
    # The metadata on which Kueue looks for the name of a queue. None if it does not queue the kind by default.
    queued_at: str | None = "metadata"
    # Whether Kueue admits and evicts the object itself, where it is told to queue the kind.
    is_placed_by_kueue: bool = True
    # An operator that keeps a finalizer on the object.
    operator: str | None = None
    is_runtime: bool = False
    is_namespaced: bool = True

    @property
    def group(self):
        return self.api_version.partition("/")[0]

    @property
    def version(self):
        return self.api_version.partition("/")[2]

    @property
    def plural(self):
        return f"{self.name.lower()}s"

    def sample(self):
        metadata = {"name": "tune", "labels": {"team": "nlp", "experiment": "one"}}
        return copy.deepcopy(
            {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, "spec": self.spec}
        )

    def workers_in(self, manifest):
        return get(manifest, self.workers[0])

    def set_workers(self, manifest, number):
        for path in self.workers:
            put(manifest, path, number)

    def pods(self, manifest, as_sent=False):
        """The spec of each pod that will run. With `as_sent`, a TrainJob's are made without traingate's patches."""
        return {name: get(manifest, f"{path}.spec") for name, path in self.templates.items()}

    def edit_list(self, manifest, field, edit):
        """Changes the workers' volumes or tolerations, where an author would."""
        pod = self.pods(manifest)["workers"]
        put(pod, field, edit(pod.get(field, [])) or None)

    def set_image(self, manifest, image):
        self.pods(manifest)["workers"]["containers"][0]["image"] = image

    def set_gpus(self, manifest, number):
        self.pods(manifest)["workers"]["containers"][0]["resources"] = {"limits": {GPU: number}}

    def place(self, manifest, selector):
        """What Kueue does to the pods when it admits the job, and with no selector when it evicts it."""
        for pod in self.pods(manifest).values():
            put(pod, "nodeSelector", selector)

    def placement(self, manifest):
        """What Kueue has written."""
        return [pod.get("nodeSelector") for pod in self.pods(manifest).values()]


class _TrainJob(Kind):
    def jobset(self, manifest, as_sent=False):
        job = copy.deepcopy(manifest)
        if as_sent:
            entries = job["spec"].get("runtimePatches", ())
            job["spec"]["runtimePatches"] = [e for e in entries if not e["manager"].startswith("traingate.dev/")]
        jobset, trainer = rendered(job, RUNTIME), job["spec"]["trainer"]
        pod_of(jobset)["spec"]["containers"][0].update(image=trainer["image"], resources=trainer["resourcesPerNode"])
        KINDS["JobSet"].set_workers(jobset, trainer["numNodes"])
        return jobset

    def pods(self, manifest, as_sent=False):
        return KINDS["JobSet"].pods(self.jobset(manifest, as_sent))

    def edit_list(self, manifest, field, edit):
        pod = dig(pod_of(patch_of(manifest, _AUTHORS_MANAGER)), "spec")
        put(pod, field, edit(pod.get(field, [])) or None)
        entries = [entry for entry in manifest["spec"]["runtimePatches"] if pod or entry["manager"] != _AUTHORS_MANAGER]
        put(manifest, "spec.runtimePatches", entries or None)

    def placement(self, manifest):
        return [entry for entry in manifest["spec"].get("runtimePatches", ()) if entry["manager"] == KUEUES_MANAGER]

    def set_image(self, manifest, image):
        manifest["spec"]["trainer"]["image"] = image

    def set_gpus(self, manifest, number):
        manifest["spec"]["trainer"]["resourcesPerNode"] = {"limits": {GPU: str(number)}}

    def place(self, manifest, selector):
        if selector or self.placement(manifest):
            patch_of(manifest, KUEUES_MANAGER)["spec"] = {}
        if selector:
            pod_of(patch_of(manifest, KUEUES_MANAGER))["spec"] = {"nodeSelector": selector}


def _template(gpus=0, container="node", restart="Never"):
    resources = {"resources": {"limits": {GPU: gpus}}} if gpus else {}
    return {"spec": {"restartPolicy": restart, "containers": [{"name": container, "image": IMAGE} | resources]}}


def _jobset_spec():
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    job = {"completionMode": "Indexed", "parallelism": 2, "completions": 2, "template": _template(2)}
    return {
        "replicatedJobs": [{"name": "node", "replicas": 1, "template": {"metadata": {"labels": labels}, "spec": job}}]
    }


def _with_jobset(name, api_version, spec, at, **more):
    job = f"{at}.replicatedJobs.0.template.spec"
    sizes = f"{job}.parallelism", f"{job}.completions"
    return Kind(name, api_version, spec, {"workers": f"{job}.template"}, sizes, **more)


def _runtime(name, **more):
    spec = {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": _jobset_spec()}}
    never_runs = {"suspend": None, "queued_at": None, "is_placed_by_kueue": False}
    return _with_jobset(name, _TRAINER, spec, "spec.template.spec", is_runtime=True, **never_runs, **more)


def _with_roles(name, field, container, leader, version="v1"):
    roles = {leader: {"replicas": 1, "template": _template(0, container)}} if leader else {}
    roles["Worker"] = {"replicas": 2, "template": _template(2, container)}
    return Kind(
        name,
        f"kubeflow.org/{version}",
        {field: roles},
        {"workers" if role == "Worker" else "leader": f"spec.{field}.{role}.template" for role in roles},
        (f"spec.{field}.Worker.replicas",),
        counts=tuple(f"spec.{field}.{role}.replicas" for role in roles),
        suspend="spec.runPolicy.suspend",
        ttl="spec.runPolicy.ttlSecondsAfterFinished",
        has_scale=name == "PyTorchJob",
        queued_at="metadata" if version == "v2beta1" else None,
    )


def _ray(name, spec, at, templates, **more):
    group = f"{at}.workerGroupSpecs.0"
    templates |= {"head": f"{at}.headGroupSpec.template", "workers": f"{group}.template"}
    counts = tuple(f"{group}.{field}" for field in ("replicas", "minReplicas", "maxReplicas", "suspend"))
    return Kind(name, "ray.io/v1", spec, templates, counts[:1], counts, operator=KUBERAY, **more)


_TRAINER = "trainer.kubeflow.org/v1alpha1"
_TTL = "spec.ttlSecondsAfterFinished"
_GROUP = {"groupName": "gpus", "replicas": 2, "minReplicas": 0, "maxReplicas": 6, "template": _template(2)}
_RAY_CLUSTER = {"headGroupSpec": {"template": _template()}, "workerGroupSpecs": [_GROUP]}
_JOB = {"parallelism": 2, "template": _template(2)}
_ALL = [
    _with_jobset("JobSet", "jobset.x-k8s.io/v1alpha2", _jobset_spec(), "spec", ttl=_TTL, has_fixed_templates=True),
    _TrainJob(
        "TrainJob",
        _TRAINER,
        {
            "runtimeRef": {"name": "torch"},
            "trainer": {"image": IMAGE, "numNodes": 2, "resourcesPerNode": {"limits": {GPU: "2"}}},
        },
        {},
        ("spec.trainer.numNodes",),
        has_fixed_templates=True,
    ),
    _runtime("TrainingRuntime"),
    _runtime("ClusterTrainingRuntime", is_namespaced=False),
    Kind(
        "Job",
        "batch/v1",
        _JOB,
        {"workers": "spec.template"},
        ("spec.parallelism",),
        counts=("spec.parallelism",),
        ttl=_TTL,
        has_fixed_templates=True,
    ),
    Kind(
        "CronJob",
        "batch/v1",
        {"schedule": "0 * * * *", "jobTemplate": {"spec": _JOB}},
        {"workers": "spec.jobTemplate.spec.template"},
        ("spec.jobTemplate.spec.parallelism",),
        ttl=f"spec.jobTemplate.{_TTL}",
        mode_at="spec.jobTemplate.metadata",
        queued_at="spec.jobTemplate.metadata",
        is_placed_by_kueue=False,
    ),
    _with_roles("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "Master"),
    _with_roles("TFJob", "tfReplicaSpecs", "tensorflow", "Chief"),
    _with_roles("XGBoostJob", "xgbReplicaSpecs", "xgboost", "Master"),
    _with_roles("PaddleJob", "paddleReplicaSpecs", "paddle", "Master"),
    _with_roles("JAXJob", "jaxReplicaSpecs", "jax", None),
    _with_roles("MPIJob", "mpiReplicaSpecs", "mpi", "Launcher", "v2beta1"),
    _ray("RayCluster", _RAY_CLUSTER, "spec", {}),
    _ray(
        "RayJob",
        {"rayClusterSpec": _RAY_CLUSTER, "submitterPodTemplate": _template(), "shutdownAfterJobFinishes": True},
        "spec.rayClusterSpec",
        {"submitter": "spec.submitterPodTemplate"},
        ttl=_TTL,
    ),
    Kind(
        "LeaderWorkerSet",
        "leaderworkerset.x-k8s.io/v1",
        {
            "replicas": 2,
            "leaderWorkerTemplate": {
                "size": 2,
                "leaderTemplate": _template(restart="Always"),
                "workerTemplate": _template(2, restart="Always"),
            },
        },
        {"leader": "spec.leaderWorkerTemplate.leaderTemplate", "workers": "spec.leaderWorkerTemplate.workerTemplate"},
        ("spec.replicas",),
        counts=("spec.replicas",),
        suspend=None,
        has_scale=True,
        is_placed_by_kueue=False,
    ),
]
KINDS = {kind.name: kind for kind in _ALL}
# These are the kinds that Config has to switch on.
OPTIONAL = [kind.name for kind in _ALL if kind.group not in ("jobset.x-k8s.io", "trainer.kubeflow.org")]
# This is the runtime that the sample TrainJob names.
RUNTIME = KINDS["ClusterTrainingRuntime"].sample() | {"metadata": {"name": "torch", "uid": "runtime"}}


def kind_of(manifest):
    return KINDS[manifest["kind"]]
