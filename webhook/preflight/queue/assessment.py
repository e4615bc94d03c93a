"""For each pod set: what Kueue charges it, which flavors it could get, and the most that each can give."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.cluster.interface import FLAVORS, Inventory
from webhook.cluster.inventory import RUNTIME_CLASSES, TOPOLOGIES
from webhook.kube.errors import FieldError
from webhook.kube.resources import UNIT, Amounts, added, pod_requests
from webhook.paths import Json
from webhook.preflight.environment import Environment
from webhook.preflight.limit_ranges import Range
from webhook.preflight.queue import matching, requests
from webhook.preflight.queue.claims import device_charges
from webhook.preflight.queue.cohorts import Ceiling, CohortTrees
from webhook.preflight.queue.matching import TopologyRequest, level_objection, topology_request
from webhook.preflight.queue.objects import ClusterQueue, Flavor, FlavorResource, ResourceGroup, read_flavor
from webhook.preflight.settings import ResourceSettings
from webhook.scheduling.modes import Markers


class QueuedPodSet(NamedTuple):
    name: str
    pod_count: int
    template: Json
    # Its preemption mode.
    mode: str


class FlavorAssessment(NamedTuple):
    name: str
    # Why Kueue would not give it to the pod set, such as "has a taint that the pods do not tolerate". Empty if it
    # would, quota permitting.
    objection: str
    # Kueue adds these two to the pods that get the flavor.
    node_labels: Mapping[str, str]
    tolerations: tuple[Json, ...]
    # By resource, for those that the pod set is charged in this flavor's group.
    ceilings: Mapping[str, Ceiling]
    # The name of its Topology, or "".
    topology: str
    # Kueue knows nothing of modes, so it may give a pod set a flavor on which its pods cannot run.
    mode_conflict: matching.ModeConflict | None
    # If the ResourceFlavor is missing or cannot be seen, it is taken to have no labels and to suit any pod.
    is_seen: bool

    @property
    def is_usable(self) -> bool:
        return not self.objection

    def holds(self, requests: Amounts) -> bool:
        return all(amount <= self.ceilings[resource].total for resource, amount in requests.items())


class GroupAssessment(NamedTuple):
    """A resource group that a pod set draws on. It gets exactly one of the flavors."""

    # The group's place in the ClusterQueue.
    position: int
    # What all its pods together are charged in this group.
    requests: Amounts
    flavors: tuple[FlavorAssessment, ...]

    @property
    def usable_flavors(self) -> list[FlavorAssessment]:
        return [flavor for flavor in self.flavors if flavor.is_usable]


class PodSetAssessment(NamedTuple):
    name: str
    pod_count: int
    # What one pod is charged, and what all are. Amounts are in billionths of a unit.
    pod_requests: Amounts
    requests: Amounts
    # What Kueue takes one pod to need of a node, whatever it charges.
    node_requests: Amounts
    # Whether Kueue may charge it for devices in a way that cannot be worked out here.
    has_unknown_charges: bool
    resource_errors: tuple[FieldError, ...]
    topology: TopologyRequest | None
    # The remaining fields are empty if there is no ClusterQueue to look at.
    groups: tuple[GroupAssessment, ...] = ()
    # The resources that it is charged for and that the ClusterQueue has no quota for.
    uncovered: tuple[str, ...] = ()
    # Whether Kueue places it by topology, because it asks for that or because every flavor of the queue has one.
    needs_topology: bool = False

    @property
    def pod_set_group(self) -> str:
        """Pod sets of one group get the same flavors. Empty for a pod set that stands alone."""
        return self.topology.group if self.topology else ""


class Assessment(NamedTuple):
    local_queue: str
    # Whether the job names no queue, and gets the namespace's default one.
    is_default_queue: bool
    # None if the LocalQueue does not exist. It may name a ClusterQueue that does not.
    cluster_queue: str | None
    # Whether MultiKueue makes its pods in another cluster, so that this one's nodes and objects do not matter.
    runs_elsewhere: bool
    # In the order of the job's pod sets, less any that Kueue does not count.
    pod_sets: tuple[PodSetAssessment, ...]


def count_requests(pod_set: QueuedPodSet, ranges: Sequence[Range], environment: Environment) -> PodSetAssessment:
    """The part of an assessment that does not depend on the queue."""
    written, settings = pod_set.template.get("spec") or {}, environment.kueue or ResourceSettings()
    runtime_classes = environment.reads.inventory.objects(RUNTIME_CLASSES) if written.get("runtimeClassName") else None
    spec = requests.with_kueues_defaults(written, ranges, runtime_classes or {})
    asked = pod_requests(spec)
    devices = device_charges(spec, asked, environment)
    kept = {name: amount for name, amount in settings.charged(asked).items() if name not in devices.replaced}
    each = {name: max(amount, 0) for name, amount in requests.rounded(added([kept, devices.amounts])).items()}
    return PodSetAssessment(
        pod_set.name,
        pod_set.pod_count,
        pod_requests=each,
        requests={name: amount * pod_set.pod_count for name, amount in each.items()},
        node_requests=requests.rounded(asked),
        has_unknown_charges=devices.is_partial,
        resource_errors=tuple(requests.resource_errors(spec, ranges)),
        topology=topology_request(pod_set.template),
    )


class _Candidate(NamedTuple):
    """A pod set that must be able to use a flavor."""

    pod_set: QueuedPodSet
    counted: PodSetAssessment


class QueueAssessor:
    """Assesses pod sets against one ClusterQueue."""

    def __init__(
        self,
        queue: ClusterQueue,
        trees: CohortTrees,
        inventory: Inventory,
        markers: Markers,
        settings: ResourceSettings,
    ) -> None:
        self._queue, self._trees, self._inventory = queue, trees, inventory
        self._markers, self._settings = markers, settings
        manifests = inventory.known(FLAVORS)
        self._flavors = {name: read_flavor(manifests.get(name)) for name in queue.flavors}
        self._covered = {resource for group in queue.groups for resource in group.resources}
        self._all_have_topology = all(flavor and flavor.topology for flavor in self._flavors.values())
        self._all_may_have_topology = all(flavor is None or flavor.topology for flavor in self._flavors.values())
        # Kueue charges these itself. No container asks for them, so they say nothing of where pods run.
        self._own_charges = {requests.PODS}.union(*(rule.outputs for rule in settings.transformations.values()))

    def assess(
        self, pod_sets: Sequence[QueuedPodSet], counted: Sequence[PodSetAssessment]
    ) -> tuple[PodSetAssessment, ...]:
        candidates = list(map(_Candidate, pod_sets, map(self._with_pods_charged, counted)))
        return tuple(self._assess_pod_set(candidate, candidates) for candidate in candidates)

    def _with_pods_charged(self, counted: PodSetAssessment) -> PodSetAssessment:
        if requests.PODS not in self._covered:
            return counted
        return counted._replace(
            pod_requests=counted.pod_requests | {requests.PODS: UNIT},
            requests=counted.requests | {requests.PODS: UNIT * counted.pod_count},
        )

    def _assess_pod_set(self, own: _Candidate, everyone: Sequence[_Candidate]) -> PodSetAssessment:
        counted, name = own.counted, own.counted.pod_set_group
        peers = [other for other in everyone if name and other is not own and other.counted.pod_set_group == name]
        groups = []
        for position, group in enumerate(self._queue.groups):
            # Even a request of zero needs a flavor.
            if asked := {
                resource: amount for resource, amount in counted.requests.items() if resource in group.resources
            }:
                flavors = (self._assess_flavor(flavor, group, own, peers) for flavor in group.flavors)
                groups.append(GroupAssessment(position, asked, tuple(flavors)))
        uncovered = [
            resource for resource, amount in counted.requests.items() if amount and resource not in self._covered
        ]
        return counted._replace(
            groups=tuple(groups),
            uncovered=() if self._settings.ignores_undeclared else tuple(uncovered),
            needs_topology=counted.topology is not None or self._all_have_topology,
        )

    def _assess_flavor(
        self, name: str, group: ResourceGroup, own: _Candidate, peers: Sequence[_Candidate]
    ) -> FlavorAssessment:
        seen = self._flavors[name]
        objection = self._objection(seen, group, own)
        for peer in peers:
            if not objection and (theirs := self._objection(seen, group, peer)):
                objection = f'{theirs}, in the case of "{peer.pod_set.name}"'
        flavor = seen or Flavor()
        resources = [resource for resource in group.resources if resource in own.counted.requests]
        ceilings = {
            resource: self._trees.ceiling(self._queue, FlavorResource(name, resource)) for resource in resources
        }
        conflict = matching.mode_conflict(own.pod_set.mode, flavor, self._markers) if own.pod_set.pod_count else None
        return FlavorAssessment(
            name,
            objection,
            flavor.node_labels,
            flavor.tolerations,
            ceilings,
            flavor.topology,
            conflict,
            seen is not None,
        )

    def _objection(self, flavor: Flavor | None, group: ResourceGroup, candidate: _Candidate) -> str:
        if flavor is None:
            return ""
        spec = candidate.pod_set.template.get("spec") or {}
        return (
            self._topology_objection(flavor, group, candidate.counted)
            or matching.taint_objection(spec, flavor)
            or matching.label_objection(spec, flavor)
        )

    def _topology_objection(self, flavor: Flavor, group: ResourceGroup, counted: PodSetAssessment) -> str:
        if counted.topology is None:
            is_reserved = flavor.topology and not self._all_may_have_topology
            return "is only for pods that ask for a topology" if is_reserved else ""
        if flavor.topology:
            return level_objection(counted.topology, flavor, self._inventory.known(TOPOLOGIES))
        is_for_nodes = any(name in counted.requests and name not in self._own_charges for name in group.resources)
        return "has no topology, but the pods ask for one" if is_for_nodes else ""
