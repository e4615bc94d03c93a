"""What can be read from a cluster, and the two errors that a read can end in."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeVar

from webhook.cel import EvalError
from webhook.paths import Json, lookup

T = TypeVar("T")


class Resource(NamedTuple):
    group: str
    # The preferred version comes first.
    versions: tuple[str, ...]
    plural: str
    kind: str
    namespaced: bool

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}".removeprefix("/")

    @property
    def identity(self) -> tuple[str, str]:
        """What makes it this kind in any version. The kind alone does not: Volcano has a Job as well."""
        return self.group, self.kind

    @property
    def full_name(self) -> str:
        """As kubectl takes it, and as its CRD is named."""
        return f"{self.plural}.{self.group}".removesuffix(".")


def identity_of(manifest: Json) -> tuple[str, str]:
    return manifest["apiVersion"].rpartition("/")[0], manifest["kind"]


class NamespacedName(NamedTuple):
    # Empty for a cluster-scoped object.
    namespace: str
    name: str

    @classmethod
    def of(cls, item: Json) -> "NamespacedName":
        namespace = lookup(item, ("metadata", "namespace")) or ""
        return cls(str(namespace), str(lookup(item, ("metadata", "name"))))


class Selection(NamedTuple):
    """Some of the objects of a kind. A field that is empty leaves none out."""

    namespace: str = ""
    name: str = ""
    # A label selector, as kubectl's `--selector` takes it.
    labels: str = ""

    def of(self, resource: Resource) -> "Selection":
        """A namespace means nothing to a cluster-scoped kind."""
        return self if resource.namespaced else self._replace(namespace="")

    def includes(self, other: "Selection") -> bool:
        return all(own in ("", others) for own, others in zip(self, other, strict=True))


class Readable(NamedTuple):
    """A kind that a policy looks up, or takes as params, and which of its objects the policy can ask for."""

    api_version: str
    kind: str
    selection: Selection = Selection()


_TRAINER = "trainer.kubeflow.org"
_KUEUE = "kueue.x-k8s.io"
_KUEUE_VERSIONS = ("v1beta2", "v1beta1")

JOBSETS = Resource("jobset.x-k8s.io", ("v1alpha2",), "jobsets", "JobSet", namespaced=True)
TRAINJOBS = Resource(_TRAINER, ("v1alpha1",), "trainjobs", "TrainJob", namespaced=True)
RUNTIMES = Resource(_TRAINER, ("v1alpha1",), "trainingruntimes", "TrainingRuntime", namespaced=True)
CLUSTER_RUNTIMES = Resource(
    _TRAINER, ("v1alpha1",), "clustertrainingruntimes", "ClusterTrainingRuntime", namespaced=False
)
WORKLOADS = Resource(_KUEUE, _KUEUE_VERSIONS, "workloads", "Workload", namespaced=True)
FLAVORS = Resource(_KUEUE, _KUEUE_VERSIONS, "resourceflavors", "ResourceFlavor", namespaced=False)
NAMESPACES = Resource("", ("v1",), "namespaces", "Namespace", namespaced=False)
PODS = Resource("", ("v1",), "pods", "Pod", namespaced=True)
EVENTS = Resource("", ("v1",), "events", "Event", namespaced=True)
JOBS = Resource("batch", ("v1",), "jobs", "Job", namespaced=True)

# These four are always switched on.
TRAINING_KINDS = {resource.kind: resource for resource in (JOBSETS, TRAINJOBS, RUNTIMES, CLUSTER_RUNTIMES)}


class Right(NamedTuple):
    """A permission in every namespace, which a controller has and no tenant does."""

    verb: str
    resource: Resource


# Kueue, Trainer and JobSet's controller all have this one.
CONTROLLERS_RIGHT = Right("patch", JOBSETS)


def spec_fields_of(schema: Json | None) -> frozenset[str]:
    return frozenset(lookup(schema, ("properties", "spec", "properties")) or ())


class Unknown(EvalError):
    """There is no cluster to ask, and no file has the answer. What depends on the answer is reported as unchecked."""


class ReadFailed(EvalError):
    """The cluster was asked and did not answer."""

    @property
    def leaves_a_gap(self) -> bool:
        """Whether a command that goes on without the answer may miss what a second run would find."""
        return True


class Forbidden(ReadFailed):
    """The cluster does not let this be read, so asking again will not help."""


class Frozen(Exception):
    """A command's API server has stopped answering. It is no ReadFailed, so that nothing goes on to wait again."""


class AnswerTooLarge(EvalError):
    """The answer is longer than the one who asked allowed it to be."""


class Inventory(Protocol):
    """Each method gives None for a kind that cannot be seen. Objects may have only the fields that traingate reads."""

    def objects(self, resource: Resource, namespace: str = "") -> Mapping[str, Json] | None:
        """All objects of the kind in the namespace, by name. Looking one up does not cost more in a larger cluster."""

    def known(self, resource: Resource, namespace: str = "") -> Mapping[str, Json]:
        """The objects that are known to exist. Unless `objects` gives them too, there may be others."""

    def index(self, resource: Resource, build: Callable[[Iterable[Json]], T]) -> T | None:
        """What `build` makes of all objects of the kind. It is kept, under that function, until one of them changes.

        `build` can go through the objects only once.
        """

    def why_blind(self, resource: Resource, namespace: str) -> str | None:
        """Why objects that it should see cannot be seen. None if the kind is not installed, or was never granted."""

    @property
    def revision(self) -> int:
        """A number that changes when an object does."""

    def wait_for_change(self, revision: int, deadline: float) -> bool:
        """Whether it has left that revision by the deadline. One that no watch feeds says no at once."""


class Cluster(Protocol):
    """Each method may raise Unknown or ReadFailed. `deadline` is a reading of `time.monotonic`."""

    @property
    def inventory(self) -> Inventory: ...

    def get(self, resource: Resource, namespace: str, name: str, deadline: float) -> Json | None:
        """The object, or None if it does not exist."""

    def find(self, resource: Resource, namespace: str, deadline: float, labels: Json | None = None) -> list[Json]:
        """The objects in a namespace, or in all if it is empty. `labels` is a hint that spares listing the others."""

    def resource_of(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        """None if the kind is not served."""

    def look_up(
        self, resource: Resource, selection: Selection, deadline: float, max_bytes: int | None = None
    ) -> list[Json]:
        """For policies: the selected objects, in order. The selection's labels are a hint that spares reading others.

        A Secret has only its metadata. Raises AnswerTooLarge.
        """

    def authorize(self, spec: Json, deadline: float) -> Json:
        """The status of a SubjectAccessReview."""

    def has_controllers_rights(self, account: str, right: Right, deadline: float) -> bool:
        """Whether a ServiceAccount has that right."""

    def spec_fields(self, resource: Resource, deadline: float) -> frozenset[str]:
        """The fields that the installed version of a kind has in its `spec`. It is empty if nothing says which."""
