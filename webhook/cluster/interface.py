"""The questions, and the two ways of having no answer."""

from typing import NamedTuple, Protocol

from webhook.cel import EvalError
from webhook.paths import Json


class Resource(NamedTuple):
    group: str
    # In order of preference.
    versions: tuple[str, ...]
    plural: str
    kind: str
    namespaced: bool

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}".removeprefix("/")


_TRAINER = "trainer.kubeflow.org", ("v1alpha1",)
_KUEUE = "kueue.x-k8s.io", ("v1beta2", "v1beta1")

JOBSETS = Resource("jobset.x-k8s.io", ("v1alpha2",), "jobsets", "JobSet", True)
TRAINJOBS = Resource(*_TRAINER, "trainjobs", "TrainJob", True)
RUNTIMES = Resource(*_TRAINER, "trainingruntimes", "TrainingRuntime", True)
CLUSTER_RUNTIMES = Resource(*_TRAINER, "clustertrainingruntimes", "ClusterTrainingRuntime", False)
WORKLOADS = Resource(*_KUEUE, "workloads", "Workload", True)
FLAVORS = Resource(*_KUEUE, "resourceflavors", "ResourceFlavor", False)
NAMESPACES = Resource("", ("v1",), "namespaces", "Namespace", False)
PODS = Resource("", ("v1",), "pods", "Pod", True)

TRAINING_KINDS = {resource.kind: resource for resource in (JOBSETS, TRAINJOBS, RUNTIMES, CLUSTER_RUNTIMES)}


class Unknown(EvalError):
    """There is nobody to ask. What depends on the answer is reported as unchecked."""


class ReadFailed(EvalError):
    """The cluster was asked and did not answer."""


class Cluster(Protocol):
    """Each method may raise Unknown or ReadFailed. `deadline` is a reading of `time.monotonic`."""

    def get(self, resource: Resource, namespace: str, name: str, deadline: float) -> Json | None:
        """The object, or None if it does not exist."""

    def find(self, resource: Resource, namespace: str, deadline: float, labels: Json | None = None) -> list[Json]:
        """The objects in a namespace, or in all if it is empty. `labels` is a hint that spares listing the others."""

    def authorize(self, spec: Json, deadline: float) -> Json:
        """The status of a SubjectAccessReview."""
