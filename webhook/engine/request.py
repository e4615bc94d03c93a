"""What the engine is asked, what is known about it before any policy runs, and the objects that policies run on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.cel import EvalError
from webhook.cluster.interface import Resource
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.engine.writes import Write
from webhook.kinds.model import Kind
from webhook.kube.names import AUTHENTICATED, service_account_groups
from webhook.paths import Json, Path, Step
from webhook.policy.config import PolicyException
from webhook.policy.matching import Route
from webhook.policy.ruleset import Settings
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.view import Environment
from webhook.workload.model import Workload

CREATE, UPDATE = "CREATE", "UPDATE"


class Request(NamedTuple):
    operation: str
    resource: Resource
    namespace: str
    name: str
    user: Json
    object: Json | None
    old: Json | None = None
    subresource: str = ""
    # The AdmissionRequest itself, if there is one, for the fields that only policies read.
    original: Json | None = None
    deadline: Deadline = NO_DEADLINE
    # The object is in the cluster already, and is judged as it stands.
    stored: bool = False
    # The bytes of JSON that the objects came in, if that is known. It spares counting what is in a small one.
    body_size: int | None = None
    # False for a caller of the webhook that showed no client certificate. Messages then get a public form as well.
    is_authenticated: bool = True

    @property
    def route(self) -> Route:
        return Route(self.resource, self.operation, self.subresource)

    @property
    def username(self) -> str:
        name: str = self.user.get("username") or ""
        return name

    def about(self, workload: Workload) -> "Request":
        """The same writer's request for another object, such as a TrainJob's JobSet, or for a mutated version."""
        old = workload.old.manifest if workload.old else None
        operation = UPDATE if old else CREATE
        if workload.kind.resource.identity == self.resource.identity and operation == self.operation:
            return self._replace(object=workload.manifest, old=old)
        resource = workload.kind.resource
        return self._replace(operation=operation, resource=resource, object=workload.manifest, old=old, original=None)


def creation_by_controller(
    resource: Resource, namespace: str, name: str, username: str, manifest: Json | None = None
) -> Request:
    user = {"username": username, "groups": [*service_account_groups(username), AUTHENTICATED]}
    return Request(CREATE, resource, namespace, name, user, manifest)


class Skipped(NamedTuple):
    """An exception that keeps a policy from mutating this object."""

    exception: PolicyException
    mutation_ids: Sequence[str]


class Facts(NamedTuple):
    request: Request
    # The policies and the configuration in force in the request's namespace.
    settings: Settings
    environment: Environment
    # None unless the request writes an object of a kind that is described.
    workload: Workload | None
    write: Write
    # If a controller writes this object to run a job that was judged with it, the kind of that job.
    judged_owner: Kind | None = None
    # What these skip is missing from `settings`.
    skipped: tuple[Skipped, ...] = ()

    def under(self, settings: Settings) -> "Facts":
        return self._replace(settings=settings, environment=self.environment._replace(preemption=settings.preemption))

    def installed_fields(self) -> frozenset[str]:
        """The fields that the cluster's version of the written kind has in its `spec`. Raises ReadFailed."""
        return self.environment.reads.spec_fields(self.request.resource)


class Derivation(NamedTuple):
    """How an object that does not exist yet follows from the one under review."""

    # Where in the reviewed object's document it comes from.
    path: Path
    # What it is called in a message.
    title: str
    # A JobSet's fields are those below `path`. Any other object, such as a Pod, only stands for its template.
    is_projected: bool
    # For a projected object: where each of its top-level fields stands, if it is taken over as it is written.
    field_paths: Mapping[Step, Path] = {}


class Target(NamedTuple):
    # The write that makes this object, whether it is the real one or one that a controller will make.
    request: Request
    # None for a Pod, and for any other kind that is not described.
    workload: Workload | None
    # None for the object under review itself.
    derivation: Derivation | None = None
    # For a TrainJob's JobSet, or a projected object other than a Pod, the route by which policies judge its owner.
    owner_route: Route | None = None
    # The TrainJob whose runtime is missing, if this object follows from one. It then has only what that one sets.
    incomplete: TrainJob | None = None
    # For the pod template of a kind that is not described, its group and plural. Only Kyverno's policies see it.
    controller: tuple[str, str] | None = None
    # For such a template, the write of the object that has it. That is what Kyverno's exceptions see.
    controllers_write: Request | None = None
    # For a Pod or a Job, whether the cluster has a mutating policy whose effect on it could not be worked out.
    may_be_mutated_further: bool = False
    # The same without what those policies do, if they change it. What they add is the cluster's, and is not public.
    before_prediction: Json | None = None

    @property
    def runtime_problem(self) -> EvalError | None:
        return self.incomplete.runtime_problem if self.incomplete else None

    def showing_owner(self) -> "Target":
        """As a policy sees it that judges its owner too. A TrainJob's JobSet then has the TrainJob's metadata."""
        if not isinstance(self.workload, OwnedJobSet):
            return self
        jobset = self.workload.showing_owner()
        request = self.request._replace(object=jobset.over_owner, old=jobset.old.over_owner if jobset.old else None)
        return self._replace(request=request, workload=jobset)
