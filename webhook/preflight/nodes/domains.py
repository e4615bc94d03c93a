"""How many pods the domains of a Topology hold when they are empty, counted as Kueue counts."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.kube.resources import Amounts
from webhook.preflight.nodes.fleet import MANY, Fleet, NodeSet, positions
from webhook.preflight.nodes.selection import HOSTNAME

# This stands for the level above the first, whose one domain has all the nodes.
WHOLE_CLUSTER = -1


class Pods(NamedTuple):
    """What Kueue places in one step. Each amount is above zero, and `pods` is among them."""

    requests: Amounts
    # By the index of a level, the size of the slices that must each lie within one of its domains.
    slices: Mapping[int, int] = {}
    # The requests of the one pod that a pod set group has beside the others.
    leader: Amounts | None = None


class Domains:
    """`nodes` are those that the pods may use, and each has a label for every level.

    If the last level is the hostname, Kueue fits pods on nodes. Otherwise it adds up the nodes of each lowest domain.
    """

    def __init__(self, fleet: Fleet, levels: Sequence[str], nodes: NodeSet, pods: Pods) -> None:
        self._fleet, self._levels, self._nodes, self._pods = fleet, levels, nodes, pods
        self._lowest = len(levels) - 1
        self._is_by_node = levels[-1] == HOSTNAME
        self._by_capacity = fleet.by_capacity(nodes, pods.requests) if self._is_by_node else {}
        # The levels at which counts are rounded down. Nodes are counted by their capacity, and never one at a time.
        self._steps = sorted({*pods.slices, self._lowest} - ({self._lowest} if self._is_by_node else set()))

    def sizes(self, level: int) -> Mapping[int, int]:
        """How many domains the level has, by the number of pods that each holds."""
        return self._fleet.answers.get(self._key(level), lambda: self._count_sizes(level))

    def most(self, level: int, enough: int) -> int:
        """What the largest domain of the level holds, or `enough` if it holds more."""
        # Domains are mostly alike, so the first settles it for a job that fits.
        first, _ = next(self._domains(level), (0, 0))
        if self._holds(first, level, enough) >= enough:
            return enough
        return min(max(self.sizes(level), default=0), enough)

    def _key(self, level: int) -> tuple[object, ...]:
        """Jobs whose requests differ often fill the nodes alike, and can then share an answer."""
        requests, slices, leader = self._pods
        is_by_capacity = self._is_by_node and leader is None
        needs = self._by_capacity.items() if is_by_capacity else [*requests.items(), None, *(leader or {}).items()]
        return "topology", tuple(self._levels), level, self._nodes, tuple(slices.items()), *needs

    def _count_sizes(self, level: int) -> Mapping[int, int]:
        sizes: collections.Counter[int] = collections.Counter()
        for domain, alike in self._domains(level):
            sizes[self._holds(domain, level, MANY)] += alike
        return sizes

    def _domains(self, level: int) -> Iterator[tuple[NodeSet, int]]:
        """Each domain, with the number of those that it stands for."""
        if self._is_by_node and level == self._lowest:
            return ((self._best_for_leader(nodes), nodes.bit_count()) for nodes in self._by_capacity.values())
        return ((domain, 1) for domain in self._split(self._nodes, WHOLE_CLUSTER, level))

    def _split(self, nodes: NodeSet, level: int, lower: int) -> Iterator[NodeSet]:
        """Two racks of one name in different blocks are two domains, so each level between is split in turn."""
        if level == lower:
            yield nodes
            return
        for domain in self._fleet.domains(self._levels[level + 1], nodes):
            yield from self._split(domain, level + 1, lower)

    def _holds(self, domain: NodeSet, level: int, enough: int) -> int:
        """Counting may stop at `enough`."""
        if self._pods.leader is None:
            return self._pods_in(domain, level, enough)
        loss = min(self._losses(domain, level), default=None)
        return 0 if loss is None else self._pods_in(domain, level, enough + loss) - loss

    def _pods_in(self, domain: NodeSet, level: int, enough: int) -> int:
        size = self._pods.slices.get(level, 1)
        lower = next((step for step in self._steps if step > level), None)
        if lower is not None:
            parts = (self._pods_in(part, lower, MANY) for part in self._split(domain, level, lower))
            pods = _sum_up_to(parts, enough + size)
        elif self._is_by_node:
            on_node = self._pods.slices.get(self._lowest, 1)
            pods = sum(
                (each - each % on_node) * (nodes & domain).bit_count() for each, nodes in self._by_capacity.items()
            )
        else:
            pods = self._fitting(domain, {})
        return pods - pods % size

    def _fitting(self, nodes: NodeSet, taken: Amounts) -> int:
        """How many of the pods fit in the sum of these nodes, beside what is taken. It is negative if that does not."""
        free = {
            name: sum(self._fleet.amount(position, name) for position in positions(nodes)) - taken.get(name, 0)
            for name in {*self._pods.requests, *taken}
        }
        if any(amount < 0 for amount in free.values()):
            return -1
        return min(MANY, *(free[name] // amount for name, amount in self._pods.requests.items()))

    def _losses(self, domain: NodeSet, level: int) -> Iterator[int]:
        """For places in the domain that can take the leader, how many of the other pods it would push out."""
        if self._is_by_node:
            groups = (nodes & domain for nodes in self._by_capacity.values())
            places: Iterable[NodeSet] = (self._best_for_leader(nodes) for nodes in groups if nodes)
        else:
            places = self._split(domain, level, self._lowest)
        for place in places:
            if (beside := self._fitting(place, self._pods.leader or {})) >= 0:
                yield self._fitting(place, {}) - beside

    def _best_for_leader(self, nodes: NodeSet) -> NodeSet:
        """One of the nodes that hold the most pods beside the leader."""
        requests, _, leader = self._pods
        needed = leader or {}
        while leader and (roomier := self._fleet.holding(nodes, needed)):
            nodes = roomier
            more = self._fitting(nodes & -nodes, leader) + 1
            if more > MANY:
                break
            needed = {name: leader.get(name, 0) + more * requests.get(name, 0) for name in requests | leader}
        return nodes & -nodes


def _sum_up_to(counts: Iterable[int], enough: int) -> int:
    total = 0
    for count in counts:
        total += count
        if total >= enough:
            break
    return total
