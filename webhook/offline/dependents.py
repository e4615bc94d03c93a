"""What a cluster holds about a stored job: the objects that were made to run it, Kueue's Workload, and their Events."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from webhook.cluster.interface import EVENTS, JOBS, JOBSETS, PODS, TRAINJOBS, WORKLOADS, ReadFailed, Resource
from webhook.deadline import NO_DEADLINE
from webhook.kinds.loading import optional_resources
from webhook.kinds.model import Kind
from webhook.paths import Json, list_at, lookup, text_at
from webhook.scheduling.flavors import JOB_UID_LABEL, PREBUILT_LABEL
from webhook.workload import relations

if TYPE_CHECKING:
    from webhook.cluster.live import LiveCluster

_STATEFUL_SETS = Resource("apps", ("v1",), "statefulsets", "StatefulSet", namespaced=True)
_KEPT_METADATA = ("name", "uid", "ownerReferences", "deletionTimestamp", "creationTimestamp")


class Surroundings(NamedTuple):
    # Each has its kind, its status and a part of its metadata. Pods come last.
    dependents: list[Json]
    workload: Json | None
    # The Warning Events on the job and on its dependents, the oldest first.
    events: list[Json]
    # The kinds that may not be listed.
    unseen: list[Resource]

    @property
    def pods(self) -> list[Json]:
        return [item for item in self.dependents if item["kind"] == PODS.kind]


def surroundings_of(job: Json, kind: Kind, queued: Json, cluster: "LiveCluster") -> Surroundings:
    """`queued` is the object that Kueue queues, which is the job or its owner."""
    namespace, unseen = text_at(job, "metadata", "namespace"), []

    def listed(resource: Resource) -> Iterator[Json]:
        try:
            yield from cluster.each(resource, namespace, NO_DEADLINE.reads_end)
        except ReadFailed:
            unseen.append(resource)

    candidates = [_trimmed(item, resource) for resource in _made_for(kind) for item in listed(resource)]
    dependents = _owned_by(job, candidates)
    uids = {item["metadata"]["uid"] for item in (job, queued, *dependents)}
    events = [e for e in listed(EVENTS) if e.get("type") == "Warning" and lookup(e, ("involvedObject", "uid")) in uids]
    workload = None
    try:
        workload = _workload_of(queued, cluster)
    except ReadFailed:
        unseen.append(WORKLOADS)
    return Surroundings(dependents, workload, sorted(events, key=last_seen), unseen)


def last_seen(event: Json) -> str:
    """Which field has it depends on the API through which the Event was written."""
    fields = ("series", "lastObservedTime"), ("lastTimestamp",), ("eventTime",), ("metadata", "creationTimestamp")
    return next(filter(None, (text_at(event, *field) for field in fields)), "")


def _made_for(kind: Kind) -> list[Resource]:
    """The kinds that may stand between a job and its pods, and then Pods."""
    if kind.resource == TRAINJOBS:
        return [JOBSETS, JOBS, PODS]
    made = [dependent.resource for dependent in kind.controller.makes] if kind.controller else []
    pods_owner = kind.pods.owner_api_version.rpartition("/")[0], kind.pods.owner_kind
    made += [resource for resource in (JOBS, _STATEFUL_SETS, *optional_resources()) if resource.identity == pods_owner]
    distinct = {resource.identity: resource for resource in made if resource.identity != kind.resource.identity}
    return [*distinct.values(), PODS]


def _trimmed(item: Json, resource: Resource) -> Json:
    metadata = {key: item["metadata"][key] for key in _KEPT_METADATA if key in item["metadata"]}
    return {"kind": resource.kind, "metadata": metadata, "status": item.get("status") or {}}


def _owned_by(job: Json, candidates: list[Json]) -> list[Json]:
    """At any depth and in any order of kinds, since a LeaderWorkerSet's leader Pod owns its workers' StatefulSet."""
    by_owner: dict[str, list[str]] = {}
    for item in candidates:
        for owner in list_at(item, "metadata", "ownerReferences"):
            by_owner.setdefault(owner["uid"], []).append(item["metadata"]["uid"])
    # The list grows as it is walked.
    uids = [job["metadata"]["uid"]]
    for uid in uids:
        uids += by_owner.pop(uid, ())
    owned = set(uids)
    return [item for item in candidates if item["metadata"]["uid"] in owned]


def _workload_of(job: Json, cluster: "LiveCluster") -> Json | None:
    """Only a Workload that names the job as its owner counts, because labels are the user's to write."""
    namespace, deadline = text_at(job, "metadata", "namespace"), NO_DEADLINE.reads_end
    if prebuilt := text_at(job, "metadata", "labels", PREBUILT_LABEL):
        candidates = [cluster.get(WORKLOADS, namespace, prebuilt, deadline) or {}]
    else:
        candidates = cluster.find(WORKLOADS, namespace, deadline, {JOB_UID_LABEL: job["metadata"]["uid"]})
    own = [
        workload
        for workload in candidates
        if any(relations.refers_to(owner, job) for owner in list_at(workload, "metadata", "ownerReferences"))
    ]
    return max(own, key=lambda workload: text_at(workload, "metadata", "creationTimestamp"), default=None)
