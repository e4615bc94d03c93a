"""The pods of a pod set as their controller makes them: how many, with which names, labels and variables."""

import enum
import re
from collections.abc import Iterator
from typing import NamedTuple

from webhook.caching import lazy
from webhook.kinds.model import Provenance
from webhook.launch import values
from webhook.launch.values import GLOBAL_JOB_INDEX, JOB_INDEX, OWN_ADDRESS, OWN_ID, POD_INDEX, UNKNOWN
from webhook.paths import Json, Path, list_at, lookup, map_at, text_at
from webhook.text import is_one_slip
from webhook.workload.dependents import jobs_of, pods_owner
from webhook.workload.model import PodSet, Workload

INDEX_VARIABLE = "JOB_COMPLETION_INDEX"
INDEX_KEY = "batch.kubernetes.io/job-completion-index"
JOBSET_PREFIX = "jobset.sigs.k8s.io/"
COORDINATOR_KEY = f"{JOBSET_PREFIX}coordinator"
RAY_KINDS = ("RayJob", "RayCluster")

_OWN_FIELDS = dict.fromkeys(("metadata.name", "status.podIP", "status.podIPs"), OWN_ADDRESS) | {"metadata.uid": OWN_ID}
_KEYED_FIELD = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_PYTORCH_PORT = 23456
# The controllers of these kinds add no variable that a launcher reads, other than those of `added_variables`.
_WELL_KNOWN_OWNERS = ("JobSet", "Job", "CronJob", "PyTorchJob", "MPIJob")


class Naming(enum.Enum):
    """How a pod's host name is made."""

    JOBSET = "NAME-JOB-0-0.SUBDOMAIN"
    JOB = "NAME-0.SUBDOMAIN"
    # Each pod has a Service of its own name.
    ROLE = "NAME-ROLE-0"


_NAMINGS = {"JobSet": Naming.JOBSET, "Job": Naming.JOB, "PyTorchJob": Naming.ROLE}


class Owner(NamedTuple):
    """The object whose controller makes the pods. For a TrainJob, that is its JobSet."""

    # It is empty for a user's own kind, of whose controller nothing is known.
    kind: str
    name: str
    # It is empty if the manifest does not say.
    namespace: str
    path: Path
    spec: Json

    @property
    def naming(self) -> Naming | None:
        return _NAMINGS.get(self.kind)

    @property
    def is_ray(self) -> bool:
        return self.kind in RAY_KINDS

    @property
    def is_well_known(self) -> bool:
        return self.kind in _WELL_KNOWN_OWNERS


class Pods:
    """Those of one pod set. They fall into `jobs` groups of `per_job`; most kinds without Jobs have one."""

    def __init__(self, owner: Owner, pod_set: PodSet, workload: Workload, jobs_before: int) -> None:
        self.owner, self.pod_set = owner, pod_set
        self.name, self.spec = pod_set.name, pod_set.spec
        self.item: Json = lookup(workload.defaulted, pod_set.item_path) or {}
        jobs = jobs_of(workload, pod_set)
        self.job_path: Path | None = (*jobs.path, "spec") if jobs else None
        self.job: Json = map_at(lookup(workload.defaulted, jobs.path), "spec") if jobs else {}
        self.jobs = max(jobs.replicas, 0) if jobs else 1
        # The groups of a LeaderWorkerSet have nothing to do with each other.
        self.has_separate_groups = owner.kind == "LeaderWorkerSet"
        if self.has_separate_groups and type(groups := owner.spec.get("replicas")) is int:
            self.jobs = max(groups, 0)
        self.per_job = max(pod_set.pod_count, 0) // self.jobs if self.jobs else 0
        self.count = self.jobs * self.per_job
        self._jobs_before = jobs_before
        self._labels = jobs.known_labels if jobs else {}
        self._other_keys = jobs.source.other_labels if jobs else ()

    @property
    def is_indexed(self) -> bool:
        return self.job.get("completionMode") == "Indexed"

    @property
    def completions(self) -> int:
        """How many pods each Job runs in all."""
        completions = self.job.get("completions")
        return completions if type(completions) is int else self.per_job

    @property
    def subdomain(self) -> str:
        """Empty if the pods have none."""
        if self.owner.kind == "JobSet" and lookup(self.owner.spec, ("network", "enableDNSHostnames")) is not False:
            return text_at(self.owner.spec, "network", "subdomain") or self.owner.name
        return text_at(self.spec, "subdomain")

    def host_name(self, job: int = 0, pod: int = 0) -> str:
        """The name by which other pods reach one of these."""
        if self.owner.naming is Naming.ROLE:
            return f"{self.owner.name}-{self.name}-{pod}"
        if self.owner.naming is Naming.JOB:
            return f"{self.owner.name}-{pod}.{self.subdomain or self.owner.name}"
        return f"{self.owner.name}-{self.name}-{job}-{pod}.{self.subdomain or self.owner.name}"

    def for_pod(self, text: str, job: int, pod: int) -> str:
        """The text as one of the pods has it."""
        indexes = {POD_INDEX: pod, values.POD_INDEX_PLUS_ONE: pod + 1}
        indexes |= {JOB_INDEX: job, GLOBAL_JOB_INDEX: self._jobs_before + job}
        return text.translate({ord(placeholder): str(index) for placeholder, index in indexes.items()})

    def field(self, path: str) -> str:
        """What the downward API gives. For a label or an annotation that the pod will lack, that is nothing."""
        if path == "metadata.namespace":
            return self.owner.namespace or UNKNOWN
        if (keyed := _KEYED_FIELD.fullmatch(path)) is None:
            return _OWN_FIELDS.get(path, UNKNOWN)
        key = keyed[2]
        if key == INDEX_KEY and self.job_path is not None:
            return POD_INDEX if self.is_indexed else ""
        if self.owner.kind == "JobSet" and key in self._jobset_keys:
            return self._jobset_keys[key]
        if own := text_at(self.pod_set.template, "metadata", keyed[1], key):
            return own
        # Any other key may still come from a webhook.
        return "" if self.key_meant_by(key) else UNKNOWN

    def key_meant_by(self, key: str) -> str | None:
        """The controller's key of which this is a misspelling."""
        known = (INDEX_KEY, *self._labels, *self._other_keys) if self.job_path is not None else ()
        return None if key in known else next((each for each in known if is_one_slip(key, each)), None)

    @lazy
    def _jobset_keys(self) -> dict[str, str]:
        """JobSet sets each as a label and as an annotation."""
        counts = (each.get("replicas") for each in list_at(self.owner.spec, "replicatedJobs"))
        own = {
            "job-index": JOB_INDEX,
            "job-global-index": GLOBAL_JOB_INDEX,
            "replicatedjob-replicas": str(self.jobs),
            "global-replicas": str(sum(count for count in counts if type(count) is int)),
            "coordinator": self._coordinator(),
        }
        return self._labels | {JOBSET_PREFIX + key: value for key, value in own.items()}

    def _coordinator(self) -> str:
        if not (chosen := map_at(self.owner.spec, "coordinator")):
            return ""
        subdomain = text_at(self.owner.spec, "network", "subdomain") or self.owner.name
        pod = f"{chosen.get('replicatedJob')}-{chosen.get('jobIndex') or 0}-{chosen.get('podIndex') or 0}"
        return f"{self.owner.name}-{pod}.{subdomain}"

    @lazy
    def added_variables(self) -> dict[str, str]:
        """Those that the controller puts after a container's own. Trainer's are in the JobSet already."""
        if self.owner.kind == "PyTorchJob":
            return dict(self._pytorch_variables())
        return {INDEX_VARIABLE: POD_INDEX} if self.is_indexed else {}

    def _pytorch_variables(self) -> Iterator[tuple[str, str]]:
        spec, name = self.owner.spec, self.owner.name
        roles = {role.lower(): item for role, item in map_at(spec, "pytorchReplicaSpecs").items()}
        replicas = (lookup(item, ("replicas",)) for item in roles.values())
        pods = sum(1 if count is None else count for count in replicas)
        elastic = spec.get("elasticPolicy")
        processes = str(spec.get("nprocPerNode") or lookup(elastic, ("nProcPerNode",)) or "auto")
        yield "PET_NPROC_PER_NODE", processes
        if "master" in roles:
            rank = "0" if self.name == "master" else values.POD_INDEX_PLUS_ONE
            yield from dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), f"{name}-master-0").items()
            yield from dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), UNKNOWN).items()
            yield from dict.fromkeys(("RANK", "PET_NODE_RANK"), rank).items()
            yield "WORLD_SIZE", str(pods * (values.number_in(str(spec.get("nprocPerNode"))) or 1))
        if type(elastic) is not dict:
            yield "PET_NNODES", str(pods)
            return
        least, most = elastic.get("minReplicas"), elastic.get("maxReplicas")
        yield "PET_NNODES", f"{least or most}:{most or least}" if least or most else UNKNOWN
        yield "PET_RDZV_BACKEND", text_at(elastic, "rdzvBackend") or "c10d"
        host = text_at(elastic, "rdzvHost") or f"{name}-worker-0"
        yield "PET_RDZV_ENDPOINT", f"{host}:{elastic.get('rdzvPort') or _PYTORCH_PORT}"
        yield from dict.fromkeys(("PET_RDZV_ID", "PET_RDZV_CONF"), UNKNOWN).items()
        if elastic.get("standalone"):
            yield "PET_STANDALONE", UNKNOWN


def pods_of(workload: Workload) -> list[Pods]:
    kind, metadata = pods_owner(workload), map_at(workload.manifest, "metadata")
    name = "" if kind.provenance is Provenance.USERS_OWN else kind.name
    spec = map_at(lookup(workload.defaulted, workload.inner_path), "spec")
    owner = Owner(name, workload.name, text_at(metadata, "namespace"), workload.inner_path, spec)
    found, jobs_before = [], 0
    for pod_set in workload.each_pod_set():
        found.append(Pods(owner, pod_set, workload, jobs_before))
        jobs_before += found[-1].jobs
    return found
