"""Many pods on the nodes.

Packing is too hard to solve in a review. For one pod set, counting the pods that each node holds is exact. For several,
each bound here looks at one thing that they compete for, and proves a shortage if it finds one.
"""

import collections
import enum
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.kube.resources import UNIT
from webhook.preflight.nodes.fit import Fit
from webhook.preflight.nodes.fleet import MANY, Fleet, NodeSet, is_in_bytes, union
from webhook.preflight.nodes.pods import Demand
from webhook.preflight.nodes.selection import HOSTNAME, shapes_open_to

# Past these, pod sets are compared in fewer ways, so that the time stays in proportion to their number.
_MAX_NODE_SETS = 8
_MAX_UNITS = 4
_MAX_CONTESTED = 16


class Limit(enum.Enum):
    RESOURCE = enum.auto()
    HOST_PORT = enum.auto()
    AFFINITY = enum.auto()
    ANTI_AFFINITY = enum.auto()
    EXCLUSIVE_TOPOLOGY = enum.auto()


class Capacity(NamedTuple):
    """The most of a pod set's pods that can run at once, and what stops more."""

    fit: Fit
    # The nodes that it can use, by how many of its pods each holds.
    by_capacity: Mapping[int, NodeSet]
    pods: int
    limit: Limit
    # The port or the topology key, if the limit is about one.
    subject: str = ""


class Shortage(NamedTuple):
    """Several pod sets need more of something than the nodes that they can use have."""

    demands: list[Demand]
    limit: Limit
    # The resource, the port or the topology key.
    subject: str
    needed: int
    available: int
    # If not 0, the two figures count pieces of this size, because a node's remainder is of no use to these pods.
    piece: int = 0


def room_for(fleet: Fleet, fit: Fit, enough: int = MANY) -> Capacity:
    """Counting may stop at `enough` pods, which spares a look at each of hundreds of racks."""
    demand = fit.demand
    by_capacity = fleet.by_capacity(fit.fitting, demand.requests)
    room = Capacity(fit, by_capacity, _total(fleet, by_capacity), Limit.RESOURCE)
    if demand.host_ports:
        by_capacity = {1: fit.fitting}
        room = _tighter(room, by_capacity, _total(fleet, by_capacity), Limit.HOST_PORT, min(demand.host_ports).number)
    # A pod that names its node never meets the scheduler, which alone enforces what follows.
    if demand.spec.get("nodeName"):
        return room
    for key in sorted({repulsion.topology_key for repulsion in demand.repulsions}):
        # The scheduler does not hold anti-affinity against a node that lacks the label.
        bound = fit.fitting & _in_domains(fleet, key)
        free = {pods: nodes & ~bound for pods, nodes in by_capacity.items() if nodes & ~bound}
        by_capacity = free | {1: free.get(1, 0) | bound} if bound else free
        most = _domain_count(fleet, key, bound, fit.fitting, enough) + _total(fleet, free, fit.fitting)
        room = _tighter(room, by_capacity, most, Limit.ANTI_AFFINITY, key)
    for key in sorted(demand.attractions):
        # A node that is still to come may be in any domain.
        if not fit.fitting & fleet.planned and not _domains_holding(fleet, key, by_capacity, enough, 1):
            most = max(domain_sizes(fleet, key, by_capacity), default=0)
            room = _tighter(room, by_capacity, most, Limit.AFFINITY, key)
    if key := demand.exclusive_topology:
        size = max(1, demand.pod_count // max(1, demand.replicas))
        most = _domains_holding(fleet, key, by_capacity, size, -(-enough // size)) * size
        room = _tighter(room, by_capacity, most, Limit.EXCLUSIVE_TOPOLOGY, key)
    return room


def _tighter(room: Capacity, by_capacity: Mapping[int, NodeSet], pods: int, limit: Limit, subject: object) -> Capacity:
    if pods < room.pods:
        return Capacity(room.fit, by_capacity, pods, limit, str(subject))
    return room._replace(by_capacity=by_capacity)


def _total(fleet: Fleet, by_capacity: Mapping[int, NodeSet], among: NodeSet = 0) -> int:
    among = among or union(by_capacity.values())
    return min(MANY, sum(pods * fleet.count(nodes, among) for pods, nodes in by_capacity.items()))


def _in_domains(fleet: Fleet, key: str) -> NodeSet:
    return fleet.labelled(key) | shapes_open_to(fleet, key)


def _is_per_node(fleet: Fleet, key: str) -> bool:
    """Whether no two nodes share a value of the label. It spares a loop over 5,000 hostnames."""
    labelled = fleet.labelled(key)
    return len(fleet.by_label(key)) == labelled.bit_count() and not labelled & fleet.planned


def _domain_count(fleet: Fleet, key: str, nodes: NodeSet, among: NodeSet, enough: int) -> int:
    """How many values of the label the nodes can have. Where a shape does not list it, each node may have its own."""
    labelled = nodes & fleet.labelled(key)
    if _is_per_node(fleet, key):
        known = labelled.bit_count()
    else:
        domains = itertools.islice(fleet.domains(key, nodes), min(enough, len(fleet.nodes)))
        known = fleet.answers.get(("domains", key, labelled, enough), lambda: len(list(domains)))
    return known + fleet.count(nodes & fleet.planned & ~labelled, among)


def _domain_sizes(fleet: Fleet, key: str, by_capacity: Mapping[int, NodeSet]) -> Iterator[int]:
    among = union(by_capacity.values())
    for domain in fleet.domains(key, among):
        yield _total(fleet, {pods: nodes & domain for pods, nodes in by_capacity.items() if nodes & domain}, among)


def domain_sizes(fleet: Fleet, key: str, by_capacity: Mapping[int, NodeSet]) -> Mapping[int, int]:
    """How many of the label's known values there are, by the number of pods that the nodes with that value hold."""
    labelled = fleet.labelled(key)
    if _is_per_node(fleet, key):
        return {pods: (nodes & labelled).bit_count() for pods, nodes in by_capacity.items() if nodes & labelled}
    sizes = _domain_sizes(fleet, key, by_capacity)
    return fleet.answers.get(("sizes", key, *by_capacity.items()), lambda: collections.Counter(sizes))


def _domains_holding(fleet: Fleet, key: str, by_capacity: Mapping[int, NodeSet], size: int, enough: int) -> int:
    """How many values of the label can have nodes for `size` pods. A Node without the label is of no use."""
    # Domains are mostly alike, so the first few settle it for a job that fits.
    first_sizes = itertools.islice(_domain_sizes(fleet, key, by_capacity), min(enough, len(fleet.nodes)))
    if enough <= len(fleet.by_label(key)) and sum(pods >= size for pods in first_sizes) == enough:
        return enough
    among = union(by_capacity.values())
    sizes = domain_sizes(fleet, key, by_capacity)
    known = sum(count for pods, count in sizes.items() if pods >= size)
    unlisted = among & fleet.planned & ~fleet.labelled(key)
    if key == HOSTNAME:
        large = union(nodes for pods, nodes in by_capacity.items() if pods >= size)
        return known + fleet.count(unlisted & large, among)
    if not unlisted:
        return known
    # The nodes to come may form new domains or fill up small ones, in whichever way is best.
    to_come = _total(fleet, {pods: nodes & unlisted for pods, nodes in by_capacity.items()}, among)
    in_small_domains = sum(pods * count for pods, count in sizes.items() if pods < size)
    return known + min(fleet.count(unlisted, among), (to_come + in_small_domains) // size)


class Member(NamedTuple):
    """A pod set that fits by itself."""

    demand: Demand
    # Those that it can use under any placement.
    nodes: NodeSet
    # How many of its pods they hold, at least.
    room: int


def shortage_of(fleet: Fleet, members: Sequence[Member]) -> Shortage | None:
    """Why pod sets that each fit cannot run together."""
    if len(members) < 2:
        return None
    node_sets = [*dict.fromkeys(member.nodes for member in members)][:_MAX_NODE_SETS]
    for nodes in dict.fromkeys([*node_sets, union(member.nodes for member in members)]):
        confined = [member for member in members if not member.nodes & ~nodes]
        if len(confined) > 1 and (found := next(_shortages(fleet, confined), None)):
            return found
    return None


def _shortages(fleet: Fleet, members: Sequence[Member]) -> Iterator[Shortage]:
    # Pod sets whose shares of their own room add up to less than the whole are not worth a closer look.
    is_crowded = sum(member.demand.pod_count / member.room for member in members) > 1
    for (limit, subject, _), rivals in _contested(members, is_crowded):
        demands, nodes = [rival.demand for rival in rivals], union(rival.nodes for rival in rivals)
        needed = sum(demand.pod_count for demand in demands)
        if limit is Limit.RESOURCE:
            yield from _resource_shortages(fleet, subject, demands, nodes)
            continue
        if limit is Limit.HOST_PORT:
            available = fleet.count(nodes, nodes)
        elif limit is Limit.EXCLUSIVE_TOPOLOGY:
            needed = sum(demand.replicas for demand in demands)
            available = _domain_count(fleet, subject, nodes, nodes, needed)
        elif nodes & ~_in_domains(fleet, subject):
            continue
        else:
            available = _domain_count(fleet, subject, nodes, nodes, needed)
        if needed > available:
            yield Shortage(demands, limit, subject, needed, available)


class _Contest(NamedTuple):
    limit: Limit
    subject: str
    # What else must be equal for two pod sets to compete.
    detail: object = None


def _contested(members: Sequence[Member], with_resources: bool) -> Iterable[tuple[_Contest, list[Member]]]:
    """What more than one of the pod sets needs, and which do."""
    rivals: dict[_Contest, list[Member]] = collections.defaultdict(list)
    for member in members:
        demand = member.demand
        for resource in demand.requests if with_resources else ():
            rivals[_Contest(Limit.RESOURCE, resource)].append(member)
        for port in sorted(demand.host_ports):
            rivals[_Contest(Limit.HOST_PORT, str(port.number), port)].append(member)
        if demand.spec.get("nodeName"):
            continue
        for repulsion in sorted(demand.repulsions):
            rivals[_Contest(Limit.ANTI_AFFINITY, repulsion.topology_key, repulsion)].append(member)
        if demand.exclusive_topology:
            # Pods of different priorities may share a domain, so that one can preempt the other.
            priority = str(demand.spec.get("priorityClassName") or "")
            rivals[_Contest(Limit.EXCLUSIVE_TOPOLOGY, demand.exclusive_topology, priority)].append(member)
    return [(contest, found) for contest, found in rivals.items() if len(found) > 1][:_MAX_CONTESTED]


def _resource_shortages(fleet: Fleet, resource: str, demands: list[Demand], nodes: NodeSet) -> Iterator[Shortage]:
    """A node has only so many whole pieces of any one size, and each pod takes at least those that fit in its request.

    With a size that divides every request, this compares the totals. With a pod's own size, it also sees that a node
    of 8 holds only one pod of 5 or 6.
    """
    sizes = sorted({demand.requests[resource] for demand in demands}, reverse=True)
    common = math.gcd(*sizes)
    for piece in dict.fromkeys([common, *sizes[:_MAX_UNITS]]):
        takers = [demand for demand in demands if demand.requests[resource] >= piece]
        needed = sum(demand.pod_count * (demand.requests[resource] // piece) for demand in takers)
        available = _pieces(fleet, resource, piece, nodes)
        if needed <= available:
            continue
        if piece == common and needed * piece > _whole(fleet, resource, nodes):
            yield Shortage(takers, Limit.RESOURCE, resource, needed * piece, _whole(fleet, resource, nodes))
        else:
            yield Shortage(takers, Limit.RESOURCE, resource, needed, available, piece)


def _pieces(fleet: Fleet, resource: str, piece: int, nodes: NodeSet) -> int:
    key = "pieces", resource, piece, nodes
    return fleet.answers.get(key, lambda: _total(fleet, fleet.by_capacity(nodes, {resource: piece})))


def _whole(fleet: Fleet, resource: str, nodes: NodeSet) -> int:
    """All that the nodes have, to the mebibyte or to the thousandth of a CPU, which is exact enough for a message."""
    step = 2**20 * UNIT if is_in_bytes(resource) else UNIT // 1000
    return _pieces(fleet, resource, step, nodes) * step
