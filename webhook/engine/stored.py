"""Judges an object that is already stored, for an audit, for `explain` and for the job's Events."""

from collections.abc import Collection
from typing import NamedTuple

from webhook.cluster.interface import Cluster, Resource, Right, Selection, Unknown
from webhook.cluster.reads import Reads
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.engine.request import CREATE, Request
from webhook.engine.verdict import Finding
from webhook.kinds.model import Kind, Provenance
from webhook.kube.names import AUTHENTICATED, service_account_groups
from webhook.paths import Json, text_at
from webhook.workload import applied

# Who writes, if no one is named.
DEFAULT_USER = "traingate"
# The reasons of a job's Events.
CANNOT_START, POLICY_WARNING = "CannotStart", "PolicyWarning"
# The pods of a job with one of these obstacles may well start.
_NOT_ABOUT_STARTING = frozenset({"typos", "launch"})


def user_info(name: str | None, groups: Collection[str] = ()) -> Json:
    """A request's `userInfo`, with the groups that the API server adds by itself."""
    username = name or DEFAULT_USER
    return {"username": username, "groups": [*groups, *service_account_groups(username), AUTHENTICATED]}


def submitter_of(stored: Json) -> str:
    """It is empty unless the `owner` policy, or a TrainJob's admission, has recorded it. Kubernetes does not."""
    admitted = applied.read(stored).admitted
    return text_at(stored, "metadata", "annotations", "traingate.dev/owner") or (admitted.user if admitted else "")


def as_creation(stored: Json, resource: Resource, deadline: Deadline = NO_DEADLINE) -> Request:
    """The request by which its submitter would create the object now, as it stands."""
    metadata, user = stored["metadata"], user_info(submitter_of(stored))
    # A list of a built-in kind has items without these two fields, and a kind may be served in one of several versions.
    stored = {"apiVersion": resource.api_version, "kind": resource.kind} | stored
    resource = resource._replace(versions=(stored["apiVersion"].rpartition("/")[2],))
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    return Request(CREATE, resource, namespace, name, user, stored, stored=True, deadline=deadline)


def is_obstacle(finding: Finding) -> bool:
    return "obstacles" in finding.inputs.field_names


def keeps_from_starting(finding: Finding) -> bool:
    return is_obstacle(finding) and _NOT_ABOUT_STARTING.isdisjoint(finding.inputs.field_names)


class AuditedCluster:
    """A cluster in which each runtime and namespace is read once for the whole audit."""

    def __init__(self, cluster: Cluster, deadline: float) -> None:
        self._reads = Reads(cluster, deadline)
        self.inventory = cluster.inventory

    def get(self, resource: Resource, namespace: str, name: str, deadline: float) -> Json | None:
        return self._reads.get(resource, namespace, name)

    def find(self, resource: Resource, namespace: str, deadline: float, labels: Json | None = None) -> list[Json]:
        return self._reads.find(resource, namespace, labels)

    def resource_of(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        return self._reads.resource_of(api_version, kind)

    def look_up(
        self, resource: Resource, selection: Selection, deadline: float, max_bytes: int | None = None
    ) -> list[Json]:
        return self._reads.look_up(resource, selection, max_bytes)

    def authorize(self, spec: Json, deadline: float) -> Json:
        """Kubernetes keeps no record of who created an object, so no permission can be checked."""
        raise Unknown("an audit does not know whose permissions to check")

    def has_controllers_rights(self, account: str, right: Right, deadline: float) -> bool:
        """The only account that an audit knows of is the one that the object names as its owner."""
        return True

    def spec_fields(self, resource: Resource, deadline: float) -> frozenset[str]:
        return self._reads.spec_fields(resource)


class Extent(NamedTuple):
    """Which objects to judge. The two lists are those that keep the webhook out of a namespace."""

    # Empty for all of them, and for the cluster-scoped kinds.
    namespace: str
    excluded: Collection[str] = ()
    # In these, only the kinds that are always on are judged.
    system: Collection[str] = ()

    def covers(self, kind: Kind, namespace: str) -> bool:
        if namespace in self.system and kind.provenance is not Provenance.ALWAYS_ON:
            return False
        return namespace not in self.excluded
