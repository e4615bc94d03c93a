"""What a job that only has to wait is waiting for: the quota that is free now, and the Workloads that are ahead."""

import collections
from typing import TYPE_CHECKING, NamedTuple

from webhook.cluster.interface import WORKLOADS, ReadFailed, Resource
from webhook.cluster.inventory import (
    CLUSTER_QUEUES,
    COHORTS,
    LOCAL_QUEUES,
    PRIORITY_CLASSES,
    WORKLOAD_PRIORITY_CLASSES,
)
from webhook.deadline import NO_DEADLINE
from webhook.kube.resources import amounts_of
from webhook.paths import Json, list_at, lookup, text_at
from webhook.preflight.queue.assessment import Assessment
from webhook.preflight.queue.objects import FlavorQuota, FlavorResource, Quotas, read_cluster_queue, read_cohort
from webhook.preflight.queue.routing import label_of
from webhook.workload.model import Workload
from webhook.workload.progress import true_conditions

if TYPE_CHECKING:
    from webhook.cluster.live import LiveCluster


class Room(NamedTuple):
    """One resource of a flavor that the job could get. Amounts are in billionths of a unit."""

    flavor: str
    resource: str
    # By all the pod sets that could get this flavor.
    asked: int
    nominal: int
    # The part of its own quota that the queue does not use. Others may have borrowed it.
    unused: int
    # What it could have at once, with what it can borrow.
    available: int


class QueueUsage(NamedTuple):
    cohort: str
    room: list[Room]
    # How many others wait. It is None if that cannot be seen.
    waiting: int | None
    # How many of those that could be seen come first, by priority and then by age.
    ahead: int | None
    # Whether all that wait could be seen.
    is_ahead_exact: bool
    unseen: list[Resource]


class Priority(NamedTuple):
    """The names from which Kueue will take the priority of a job that has no Workload yet. The first one wins."""

    workload_class: str = ""
    pod_class: str = ""


def priority_named_by(workload: Workload) -> Priority:
    of_pods = (text_at(pod_set.spec, "priorityClassName") for pod_set in workload.pod_sets)
    return Priority(label_of(workload, "kueue.x-k8s.io/priority-class"), next(filter(None, of_pods), ""))


class _Lists:
    def __init__(self, cluster: "LiveCluster") -> None:
        self._cluster = cluster
        self.unseen: list[Resource] = []

    def by_name(self, resource: Resource) -> dict[str, Json]:
        found = self.of(resource)
        if found is None:
            self.unseen.append(resource)
        return {item["metadata"]["name"]: item for item in found or ()}

    def of(self, resource: Resource, namespace: str = "") -> list[Json] | None:
        try:
            return self._cluster.find(resource, namespace, NO_DEADLINE.reads_end)
        except ReadFailed:
            return None


def usage_of(assessment: Assessment, namespace: str, own: Json | Priority, cluster: "LiveCluster") -> QueueUsage:
    """`own` is the job's Workload, if it has one."""
    lists, name = _Lists(cluster), assessment.cluster_queue or ""
    queues = lists.by_name(CLUSTER_QUEUES)
    queue = read_cluster_queue(queues[name]) if name in queues else None
    room = []
    if queue:
        tree = _Tree(queues, lists.by_name(COHORTS) if queue.cohort else {})
        room = [tree.room(name, key, asked) for key, asked in _asked(assessment).items()]

    pending, is_whole = _pending(name, namespace, lists)
    own_uid = None if isinstance(own, Priority) else own["metadata"]["uid"]
    others = [workload for workload in pending or () if workload["metadata"]["uid"] != own_uid]
    waiting = len(others) if is_whole else None
    if not is_whole and (counted := lookup(queues.get(name), ("status", "pendingWorkloads"))) is not None:
        waiting = max(counted - (own_uid is not None), len(others))
    place = (-_priority(own, lists), "now") if isinstance(own, Priority) else _place(own)
    ahead = None if pending is None else sum(_place(workload) < place for workload in others)
    unseen = lists.unseen + ([WORKLOADS] if pending is None else [])
    return QueueUsage(queue.cohort if queue else "", room, waiting, ahead, waiting == len(others), unseen)


def _asked(assessment: Assessment) -> dict[FlavorResource, int]:
    asked: collections.Counter[FlavorResource] = collections.Counter()
    for group in (group for pod_set in assessment.pod_sets for group in pod_set.groups):
        for flavor in group.usable_flavors:
            if flavor.holds(group.requests):
                asked.update({FlavorResource(flavor.name, name): amount for name, amount in group.requests.items()})
    return +asked


def _pending(cluster_queue: str, namespace: str, lists: _Lists) -> tuple[list[Json] | None, bool]:
    """The Workloads that wait in a ClusterQueue and can be seen, and whether those are all."""
    everywhere = lists.of(LOCAL_QUEUES)
    names: dict[str, set[str]] = {}
    for local in lists.of(LOCAL_QUEUES, namespace) or () if everywhere is None else everywhere:
        if text_at(local, "spec", "clusterQueue") == cluster_queue:
            names.setdefault(local["metadata"]["namespace"], set()).add(local["metadata"]["name"])
    listed = {each: lists.of(WORKLOADS, each) for each in names}
    if listed.get(namespace) is None:
        return None, False
    pending = [
        workload
        for each, workloads in listed.items()
        for workload in workloads or ()
        if text_at(workload, "spec", "queueName") in names[each] and is_pending(workload)
    ]
    return pending, everywhere is not None and None not in listed.values()


def is_pending(workload: Json) -> bool:
    is_active = lookup(workload, ("spec", "active")) is not False
    return is_active and true_conditions(workload).keys().isdisjoint(("QuotaReserved", "Finished"))


def _place(workload: Json) -> tuple[int, str]:
    """Kueue's order. A timestamp sorts as text, and before the word "now"."""
    since = text_at(workload, "metadata", "creationTimestamp")
    evicted = true_conditions(workload).get("Evicted", {})
    if evicted.get("reason") in ("PodsReadyTimeout", "AdmissionCheck"):
        since = evicted.get("lastTransitionTime", since)
    return -(lookup(workload, ("spec", "priority")) or 0), since


def _priority(named: Priority, lists: _Lists) -> int:
    if named.workload_class:
        found = lists.by_name(WORKLOAD_PRIORITY_CLASSES).get(named.workload_class)
    elif named.pod_class:
        found = lists.by_name(PRIORITY_CLASSES).get(named.pod_class)
    else:
        found = next((each for each in lists.of(PRIORITY_CLASSES) or () if each.get("globalDefault")), None)
    return lookup(found, ("value",)) or 0


class _Member:
    """A ClusterQueue or a cohort. Kueue counts quota and usage alike for both."""

    def __init__(self, quotas: Quotas, reserved: dict[FlavorResource, int]) -> None:
        self.quotas, self.reserved = quotas, reserved
        self.parent: _Member | None = None
        self.children: list[_Member] = []

    def _totals(self, key: FlavorResource) -> tuple[int, int, int]:
        """Its quota with what is lent to it, the part of that which it does not lend, and its usage."""
        own = self.quotas.get(key, FlavorQuota())
        quota, usage = own.nominal, self.reserved.get(key, 0)
        for total, kept, used in (child._totals(key) for child in self.children):
            quota += total - kept
            usage += max(used - kept, 0)
        return quota, 0 if own.lending_limit is None else max(quota - own.lending_limit, 0), usage

    def available(self, key: FlavorResource) -> int:
        quota, kept, usage = self._totals(key)
        if self.parent is None:
            return quota - usage
        from_parent = self.parent.available(key)
        if (limit := self.quotas.get(key, FlavorQuota()).borrowing_limit) is not None:
            from_parent = min(from_parent, quota - kept - max(usage - kept, 0) + limit)
        return max(kept - usage, 0) + from_parent

    def join(self, parent: "_Member") -> None:
        """A cycle is an obstacle that the `queue` policy reports. Here it only must not be followed."""
        above: _Member | None = parent
        while above is not None and above is not self:
            above = above.parent
        if above is None:
            self.parent = parent
            parent.children.append(self)


class _Tree:
    def __init__(self, queues: dict[str, Json], cohorts: dict[str, Json]) -> None:
        read = {name: cohort for name, manifest in cohorts.items() if (cohort := read_cohort(manifest))}
        # A cohort that is only named has no quota of its own.
        members = collections.defaultdict(lambda: _Member({}, {}), {n: _Member(c.quotas, {}) for n, c in read.items()})
        for name, cohort in read.items():
            if cohort.parent:
                members[name].join(members[cohort.parent])
        self._queues: dict[str, _Member] = {}
        for queue in filter(None, map(read_cluster_queue, queues.values())):
            self._queues[queue.name] = _Member(queue.quotas, _reserved(queue.manifest))
            if queue.cohort:
                self._queues[queue.name].join(members[queue.cohort])

    def room(self, name: str, key: FlavorResource, asked: int) -> Room:
        queue = self._queues[name]
        nominal = queue.quotas.get(key, FlavorQuota()).nominal
        return Room(*key, asked, nominal, max(nominal - queue.reserved.get(key, 0), 0), max(queue.available(key), 0))


def _reserved(queue: Json) -> dict[FlavorResource, int]:
    return {
        FlavorResource(flavor["name"], name): amount
        for flavor in list_at(queue, "status", "flavorsReservation")
        for name, amount in amounts_of({each["name"]: each.get("total") for each in flavor["resources"]}).items()
    }
