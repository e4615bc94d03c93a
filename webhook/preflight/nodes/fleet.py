"""The nodes of a cluster, arranged so that a question about them costs about the same for 50 as for 5,000.

A set of nodes is an integer with one bit for each, so that `&`, `|` and `bit_count` do in one step what would be a loop
over the nodes. The sets for a label or a resource are made when a pod first asks about it.
"""

import bisect
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from webhook.caching import Memo
from webhook.kube.quantities import as_quantity
from webhook.kube.resources import rounded_up
from webhook.paths import Json, lookup
from webhook.preflight.settings import BASIC_RESOURCES, Shape

T = TypeVar("T")
NodeSet = int

# A number of nodes or pods that stands for "no limit".
MANY = 2**63
_ENDLESS_AMOUNT = 10**200
# A label with a value for each of 5,000 nodes takes 2 MiB, and few labels are like that.
_MAX_TABLES = 64
_MAX_ANSWERS = 256
# These come and go with a node's health or its stage of life, and say nothing of what it is for.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
)


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Node(NamedTuple):
    """A Node or a shape. Nodes that are alike share their maps."""

    name: str
    labels: Mapping[str, Any]
    taints: Sequence[Any]
    allocatable: Json
    shape: Shape | None = None

    def amount_written(self, resource: str) -> Any:
        """None if there is no telling. A kubelet's report always has `pods`, and what it lacks the node has none of."""
        if resource in self.allocatable:
            return str(self.allocatable[resource])
        if self.shape is None and not self.allocatable:
            return None
        is_reported = self.shape is None and "pods" in self.allocatable
        return None if resource in BASIC_RESOURCES and not is_reported else "0"


class _Supply(NamedTuple):
    """How much the nodes have of one resource."""

    by_position: list[int]
    # The different amounts in rising order, and for each the nodes that have at least as much. An empty set ends it.
    amounts: list[int]
    at_least: list[NodeSet]


def union(sets: Iterable[NodeSet]) -> NodeSet:
    return functools.reduce(operator.or_, sets, 0)


def positions(nodes: NodeSet) -> Iterator[int]:
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


def _sets_by_value(values: Iterable[tuple[int, T]]) -> dict[T, NodeSet]:
    sets: dict[T, NodeSet] = {}
    for position, value in values:
        sets[value] = sets.get(value, 0) | 1 << position
    return sets


class Fleet:
    """The Nodes that exist, and after them the shapes. A shape takes one bit, however many nodes it stands for."""

    def __init__(self, live: Sequence[Node], shapes: tuple[Shape, ...]) -> None:
        self.shapes = shapes
        self.nodes = [*live, *(Node(s.name, s.labels, s.taints, s.allocatable, s) for s in shapes)]
        self.live: NodeSet = (1 << len(live)) - 1
        self.planned: NodeSet = union(1 << len(live) + i for i, shape in enumerate(shapes) if shape.max_nodes != 0)
        self.all = self.live | self.planned
        self.label_keys: set[str] = set().union(*(node.labels for node in self.nodes))
        self.resources: set[str] = set().union(*(node.allocatable for node in self.nodes))
        self.tainted = _sets_by_value(
            (position, taint) for position, node in enumerate(self.nodes) for taint in _lasting(node.taints)
        )
        # Tables grow with the number of nodes, and answers hardly do.
        self.tables = Memo(_MAX_TABLES)
        self.answers = Memo(_MAX_ANSWERS)
        # By the position of a shape, the Nodes that are of it.
        self.instances = self._instances()

    def _instances(self) -> dict[int, NodeSet]:
        """A Node is of a shape if it has that shape's labels and devices, and no other shape's."""
        alike: dict[int, NodeSet] = {}
        seen = seen_twice = 0
        for position in positions(self.planned):
            shape = self.nodes[position]
            devices = [resource for resource in shape.allocatable if "/" in resource]
            nodes = self.live if shape.labels or devices else 0
            for key, value in shape.labels.items():
                nodes &= self.by_label(key).get(value, 0)
            for device in devices:
                amount = self.amount(position, device)
                nodes &= self.having(device, amount) & ~self.having(device, amount + 1)
            alike[position] = nodes
            seen_twice |= seen & nodes
            seen |= nodes
        return {position: nodes & ~seen_twice for position, nodes in alike.items()}

    def by_label(self, key: str) -> Mapping[str, NodeSet]:
        """The nodes that have the label, by its value."""
        if key not in self.label_keys:
            return {}
        values = ((position, str(node.labels[key])) for position, node in enumerate(self.nodes) if key in node.labels)
        return self.tables.get(("label", key), lambda: _sets_by_value(values))

    def labelled(self, key: str) -> NodeSet:
        """It does without `by_label`, whose table is large for the hostname, which most Topologies have as a level."""
        if key not in self.label_keys:
            return 0
        having = (1 << position for position, node in enumerate(self.nodes) if key in node.labels)
        return self.answers.get(("labelled", key), lambda: union(having))

    def domains(self, key: str, nodes: NodeSet) -> Iterator[NodeSet]:
        """Those of the nodes that have the label, one value of it at a time."""
        by_value, remaining = self.by_label(key), nodes & self.labelled(key)
        while remaining:
            domain = remaining & by_value[str(self.nodes[remaining.bit_length() - 1].labels[key])]
            yield domain
            remaining ^= domain

    def named(self, name: str) -> NodeSet:
        position = self.tables.get("names", self._positions_by_name).get(name)
        return 0 if position is None else 1 << position

    def _positions_by_name(self) -> dict[str, int]:
        return {node.name: position for position, node in enumerate(self.nodes) if node.shape is None}

    def _supply(self, resource: str) -> _Supply:
        # All resources that no node has share one table, so that made-up names cannot fill the memory.
        known = resource if resource in self.resources or resource in BASIC_RESOURCES else ""
        return self.tables.get(("resource", known), lambda: self._read_supply(known))

    def _read_supply(self, resource: str) -> _Supply:
        written = [node.amount_written(resource) for node in self.nodes]
        parsed = {text: _amount(resource, text) for text in set(written)}
        by_position = [parsed[text] for text in written]
        exactly = _sets_by_value(enumerate(by_position))
        amounts = sorted(exactly)
        falling = itertools.accumulate((exactly.pop(amount) for amount in reversed(amounts)), operator.or_, initial=0)
        return _Supply(by_position, amounts, list(falling)[::-1])

    def amount(self, position: int, resource: str) -> int:
        return self._supply(resource).by_position[position]

    def having(self, resource: str, amount: int) -> NodeSet:
        """The nodes with at least this much."""
        supply = self._supply(resource)
        return supply.at_least[bisect.bisect_left(supply.amounts, amount)]

    def largest(self, resource: str, nodes: NodeSet) -> int:
        """The most that one of the nodes has. There must be one."""
        supply = self._supply(resource)
        first_without = bisect.bisect_left(supply.at_least, True, key=lambda having: not having & nodes)
        return supply.amounts[first_without - 1]

    def by_capacity(self, nodes: NodeSet, requests: Mapping[str, int]) -> dict[int, NodeSet]:
        """The nodes, by how many pods with these requests each holds."""
        groups = {}
        while nodes:
            position = nodes.bit_length() - 1
            pods = min([MANY, *(self.amount(position, name) // amount for name, amount in requests.items())])
            roomier = self.holding(nodes, requests, pods + 1) if pods < MANY else 0
            groups[pods] = self.holding(nodes, requests, pods) & ~roomier
            nodes &= ~groups[pods]
        return groups

    def holding(self, nodes: NodeSet, requests: Mapping[str, int], pods: int = 1) -> NodeSet:
        for resource, amount in requests.items():
            nodes &= self.having(resource, amount * pods)
        return nodes

    def count(self, nodes: NodeSet, among: NodeSet) -> int:
        """How many there can be. A shape stands for its `maxNodes`, less its Nodes that are counted in `among`."""
        total = (nodes & self.live).bit_count()
        for position in positions(nodes & self.planned):
            shape = self.nodes[position].shape
            if shape is None or shape.max_nodes is None:
                return MANY
            total += max(0, shape.max_nodes - (self.instances[position] & among).bit_count())
        return total


def _amount(resource: str, written: str | None) -> int:
    quantity = as_quantity(written)
    return _ENDLESS_AMOUNT if quantity is None else rounded_up(resource, max(quantity.nanos, 0))


def is_in_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def _lasting(taints: Sequence[Any]) -> Iterator[Taint]:
    for taint in taints:
        if type(taint) is dict and taint.get("effect") in ("NoSchedule", "NoExecute"):
            key = str(taint.get("key"))
            if not key.startswith(_PASSING_TAINTS) and not key.endswith("/agent-not-ready"):
                yield Taint(key, str(taint.get("value") or ""), taint["effect"])


class LiveNodes:
    """The inventory's index of Nodes. A Node from a file may be malformed, and then only its sound parts count."""

    def __init__(self, objects: Iterable[Json]) -> None:
        shared: dict[str, Any] = {}
        self._nodes = [_sharing(_node(item), shared) for item in objects]
        self._fleet: Fleet | None = None

    def with_shapes(self, shapes: tuple[Shape, ...]) -> Fleet:
        fleet = self._fleet
        if fleet is None or fleet.shapes is not shapes:
            fleet = self._fleet = Fleet(self._nodes, shapes)
        return fleet


def _field(item: Json, part: str, name: str, wanted: type) -> Any:
    value = lookup(item, (part, name))
    return value if type(value) is wanted else wanted()


def _node(item: Json) -> Node:
    allocatable = _field(item, "status", "allocatable", dict) or _field(item, "status", "capacity", dict)
    name, labels = _field(item, "metadata", "name", str), _field(item, "metadata", "labels", dict)
    return Node(name, labels, _field(item, "spec", "taints", list) or (), allocatable)


class _Labels(Mapping[str, Any]):
    """Each Node has a hostname of its own, so no two can share their labels. Those of a pool can share the keys."""

    __slots__ = ("_positions", "_values")

    def __init__(self, positions: dict[str, int], values: tuple[Any, ...]) -> None:
        self._positions, self._values = positions, values

    def __getitem__(self, key: str) -> Any:
        return self._values[self._positions[key]]

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._values)


def _sharing(node: Node, shared: dict[str, Any]) -> Node:
    """The Nodes of a pool repeat each other, so keeping each value once saves most of their memory."""

    def once(value: Any) -> Any:
        return shared.setdefault(repr(value), value)

    keys = once({key: position for position, key in enumerate(node.labels)})
    labels = _Labels(keys, tuple(map(once, node.labels.values())))
    return Node(once(node.name), labels, once(node.taints), once(node.allocatable))
