"""Why no node could hold a pod, or the nodes could not hold all of a job's pods, even with nothing else running."""

import enum
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from webhook.caching import lazy
from webhook.cluster.inventory import CONFIG_MAPS, DEVICE_CLASSES, LIMIT_RANGES, NODES, RUNTIME_CLASSES, Fields
from webhook.kube import shape
from webhook.kube.errors import FieldError
from webhook.kube.resources import is_extended_resource
from webhook.kube.shape import fits
from webhook.paths import Json, Path, lookup, text_at
from webhook.preflight.classes import overhead_of, runtime_class_of
from webhook.preflight.environment import Environment
from webhook.preflight.gangs import Gang, gangs_of, stages
from webhook.preflight.limit_ranges import Range, limit_ranges_in, ranges_of
from webhook.preflight.model import Finder, Obstacle, sees_any
from webhook.preflight.nodes import pods, selection, wording
from webhook.preflight.nodes.fit import Fit, fits_of, nearest_miss, selector_under
from webhook.preflight.nodes.fleet import Fleet, LiveNodes, union
from webhook.preflight.nodes.gangs import Member, room_for, shortage_of
from webhook.preflight.nodes.pods import ANY_TOLERATION, Demand, Placement
from webhook.preflight.nodes.wording import PodSetFit, describe_fit
from webhook.preflight.queue.assessment import PodSetAssessment
from webhook.preflight.queue.finder import assess_queue
from webhook.preflight.queue.routing import check_controllers, named_queue, runs_elsewhere
from webhook.preflight.queue.state import PROVISIONING_CONTROLLER
from webhook.scheduling import terms
from webhook.scheduling.modes import Mode
from webhook.scheduling.terms import required_terms
from webhook.text import public
from webhook.workload.model import PodSet, Workload

# First come the pod sets as the scheduler will see them, once Kueue and the API server have added what they add.

# A pod that asks for such a resource gets a device of that DeviceClass.
_DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
_MAX_FLAVOR_CHOICES = 64
_UNKNOWN_PLACEMENT = Placement(tolerations=(ANY_TOLERATION,))

_STRINGS: shape.Shape = {shape.ANY_FIELD: str}
_SELECTOR: shape.Shape = {"matchLabels": _STRINGS, "matchExpressions": [{"key": str, "operator": str, "values": [str]}]}
_POD_TERM: shape.Shape = {
    "labelSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    "namespaces": [str],
    "matchLabelKeys": [str],
    "topologyKey": str,
}
# The fields that are read here and that a kind's own check leaves out.
_POD: shape.Shape = {
    **dict.fromkeys(("nodeName", "schedulerName", "runtimeClassName"), str),
    "resources": {"limits": {}, "requests": {}},
    "overhead": {},
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_POD_TERM]}},
}
_RUNTIME_CLASS: shape.Shape = {
    "overhead": {"podFixed": {}},
    "scheduling": {
        "nodeSelector": _STRINGS,
        "tolerations": [{"key": str, "operator": str, "value": str, "effect": str}],
    },
}


class Demands:
    """Each thing is read from the inventory when the first pod set needs it."""

    def __init__(self, workload: Workload, environment: Environment) -> None:
        self._workload, self._environment = workload, environment
        self._namespace = environment.namespace
        self._inventory = environment.reads.inventory
        self._assessment = assess_queue(workload, environment)
        assessed = zip(workload.pod_sets, self._assessment.pod_sets if self._assessment else (), strict=False)
        self._assessed = {pod_set.item_path: assessment for pod_set, assessment in assessed}

    @lazy
    def _check_controllers(self) -> list[str]:
        return check_controllers(self._workload, self._environment)

    @property
    def is_provisioned(self) -> bool:
        """Whether Kueue asks an autoscaler for nodes before it admits the job."""
        return PROVISIONING_CONTROLLER in self._check_controllers

    @lazy
    def _ranges(self) -> list[Range]:
        return list(ranges_of(limit_ranges_in(self._inventory, self._namespace) or ()))

    @lazy
    def served_by_dra(self) -> set[str] | None:
        """The extended resources that a node can have without listing them. None if there is no telling."""
        classes = self._inventory.objects(DEVICE_CLASSES)
        return None if classes is None else {text_at(each, "spec", "extendedResourceName") for each in classes.values()}

    def of(self, pod_set: PodSet, gang: Gang) -> Demand | None:
        """None if the API server would refuse the pods for a field that is read here. Other policies report that."""
        spec = pod_set.spec
        if not fits(spec, _POD) or not selection.is_well_formed(spec):
            return None
        runtime_class = self._runtime_class(spec)
        labels = lookup(runtime_class, ("scheduling", "nodeSelector")) or {}
        if _disagree(labels, spec.get("nodeSelector") or {}):
            return None
        tolerations = [*gang.added_tolerations, *(lookup(runtime_class, ("scheduling", "tolerations")) or ())]
        placements = [
            Placement(choice.flavors, {**choice.node_labels, **labels}, [*choice.tolerations, *tolerations])
            for choice in self._flavor_choices(pod_set)
        ]
        requests = pods.requests_of(spec, self._ranges, overhead_of(runtime_class))
        pod_labels = {**(lookup(pod_set.template, ("metadata", "labels")) or {}), **gang.added_labels}
        return Demand(
            pod_set.name,
            pod_set.least_count,
            spec,
            {name: amount for name, amount in requests.items() if not self._is_from_dra(name)},
            placements,
            pods.host_ports(spec),
            frozenset(pods.repulsions(spec, pod_labels, self._namespace)),
            gang.exclusive_topology,
            gang.replicas,
        )

    def _is_from_dra(self, resource: str) -> bool:
        if resource.startswith(_DEVICE_CLASS_PREFIX):
            return True
        return is_extended_resource(resource) and resource in (self.served_by_dra or ())

    def _runtime_class(self, spec: Json) -> Json:
        if not spec.get("runtimeClassName"):
            return {}
        found = runtime_class_of(spec, self._inventory.objects(RUNTIME_CLASSES))
        if found is None or not fits(found, _RUNTIME_CLASS):
            return {"scheduling": {"tolerations": [ANY_TOLERATION]}}
        return found

    def _flavor_choices(self, pod_set: PodSet) -> list[Placement]:
        if (assessed := self._assessed.get(pod_set.item_path)) is None:
            return [_UNKNOWN_PLACEMENT if named_queue(self._workload) else Placement()]
        choices = _flavor_choices(assessed)
        # An admission check may add tolerations of its own.
        return [c._replace(tolerations=(ANY_TOLERATION,)) for c in choices] if self._check_controllers else choices


def _disagree(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    return any(second.get(key, value) != value for key, value in first.items())


def _flavor_choices(assessed: PodSetAssessment) -> list[Placement]:
    """A pod set gets one flavor from each resource group. If it can get none, the `queue` policy says so."""
    groups = [[f for f in group.usable_flavors if f.mode_conflict is None] for group in assessed.groups]
    if not groups or not 0 < math.prod(map(len, groups)) <= _MAX_FLAVOR_CHOICES:
        return [_UNKNOWN_PLACEMENT]
    choices = []
    for flavors in itertools.product(*groups):
        labels: dict[str, str] = {}
        tolerations: list[Json] = []
        for flavor in flavors:
            # Of two flavors that disagree about a label either may win, so neither is held against the pod.
            if _disagree(flavor.node_labels, labels):
                return [_UNKNOWN_PLACEMENT]
            labels |= flavor.node_labels
            tolerations += flavor.tolerations if flavor.is_seen else [ANY_TOLERATION]
        choices.append(Placement(tuple(flavor.name for flavor in flavors), labels, tolerations))
    return choices


_NO_NODES = LiveNodes(())
_KARPENTERS_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
_AUTOSCALERS_NAMESPACE, _AUTOSCALERS_STATUS = "kube-system", "cluster-autoscaler-status"


class NodeCause(enum.StrEnum):
    SELECTOR = "selector"
    POD = "pod"
    GANG = "gang"


_SUMMARIES: dict[enum.StrEnum, str] = {
    NodeCause.SELECTOR: "the pods' nodeSelector and node affinity contradict each other",
    NodeCause.POD: "no known node could hold one of the pods",
    NodeCause.GANG: "the known nodes could not hold all of the pods at once",
}
_READS: Fields = {
    NODES: ("metadata.labels", "spec.taints", "status.allocatable"),
    LIMIT_RANGES: ("spec.limits",),
    RUNTIME_CLASSES: ("overhead", "scheduling"),
    DEVICE_CLASSES: ("spec.extendedResourceName",),
    # An autoscaler shows by the name of the ConfigMap in which it keeps its status.
    CONFIG_MAPS: (),
}


class NodeAssessment(NamedTuple):
    # Whether Config says that there will be no other nodes than these.
    is_complete: bool
    # Left out are those with another scheduler, and those that the API server would refuse for a field that matters.
    pod_sets: tuple[PodSetFit, ...]


def assess_nodes(workload: Workload, environment: Environment) -> NodeAssessment | None:
    """Where each pod set's pods fit. None if there are no Nodes or shapes to look at, or the job runs elsewhere."""
    fleet = _fleet(environment)
    if fleet is None or (gangs := gangs_of(workload)) is None:
        return None
    if runs_elsewhere(workload, environment):
        return None
    demands = Demands(workload, environment)
    found = (demands.of(pod_set, gangs[pod_set.item_path]) for pod_set in workload.pod_sets)
    fits = tuple(describe_fit(fleet, demand) for demand in found if demand and _follows_known_rules(demand))
    return NodeAssessment(environment.nodes.is_complete, fits)


def _fleet(environment: Environment) -> Fleet | None:
    """A cluster without Nodes is one that is being set up or is scaled to zero, and proves nothing."""
    live = environment.reads.inventory.index(NODES, LiveNodes) or _NO_NODES
    fleet = live.with_shapes(environment.nodes.shapes)
    return fleet if fleet.all else None


def _follows_known_rules(demand: Demand) -> bool:
    """Another scheduler may share devices or overcommit nodes."""
    return demand.spec.get("schedulerName") in (None, "", "default-scheduler")


def find_obstacles(workload: Workload, environment: Environment) -> list[Obstacle]:
    # A required affinity can contradict itself whatever the nodes are.
    has_affinity = any(required_terms(pod_set.spec) is not None for pod_set in workload.pod_sets)
    if not (sees_any(environment, NODES) or environment.nodes.shapes or has_affinity):
        return []
    fleet = _fleet(environment)
    if fleet is None and all(terms.required_terms(pod_set.spec) is None for pod_set in workload.pod_sets):
        return []
    if runs_elsewhere(workload, environment):
        return []
    demands = Demands(workload, environment)
    return list(_NodeSearch(workload, environment, demands).obstacles(fleet))


class _NodeSearch:
    def __init__(self, workload: Workload, environment: Environment, demands: Demands) -> None:
        self._workload, self._environment, self._demands = workload, environment, demands
        self._noun = workload.kind.pod_set_noun

    def obstacles(self, fleet: Fleet | None) -> Iterator[Obstacle]:
        gangs = gangs_of(self._workload) if fleet else None
        possible: list[tuple[PodSet, Demand]] = []
        for pod_set in self._workload.each_pod_set():
            demand = self._demands.of(pod_set, gangs[pod_set.item_path] if gangs else Gang())
            if demand is None or pod_set.pod_count <= 0 or self._is_denied_for_its_mode(pod_set):
                continue
            selectors = [selector_under(demand.spec, placement) for placement in demand.placements]
            if not any(selection.possible_terms(demand.spec, selector) for selector in selectors):
                reason = wording.contradiction(demand.spec, selectors[0])
                yield self._obstacle(NodeCause.SELECTOR, pod_set, reason, demand.placements[0].flavors, is_certain=True)
            elif _follows_known_rules(demand):
                possible.append((pod_set, demand))
        if fleet and gangs:
            yield from self._on_nodes(fleet, possible, gangs)

    def _is_denied_for_its_mode(self, pod_set: PodSet) -> bool:
        """Under these modes, `preemption` reports a nodeName, and an affinity that no node's labels can meet."""
        spec, has_markers = pod_set.spec, self._environment.preemption.markers.labels
        if not has_markers or self._modes[pod_set.name] not in (Mode.CONSTRAIN, Mode.PREVENT):
            return False
        return bool(spec.get("nodeName")) or not any(map(terms.satisfiable, terms.alternatives(spec)))

    @lazy
    def _modes(self) -> dict[str, str]:
        return self._workload.modes(self._environment.preemption.default_mode)

    def _on_nodes(
        self, fleet: Fleet, possible: list[tuple[PodSet, Demand]], gangs: dict[Path, Gang]
    ) -> Iterator[Obstacle]:
        is_certain = self._environment.nodes.is_complete
        members: dict[Path, Member] = {}
        for pod_set, demand in self._workload.deadline.during(possible):
            fits = fits_of(fleet, demand)
            if not any(fit.fitting for fit in fits):
                yield from self._misfit(fleet, pod_set, nearest_miss(fleet, fits))
                continue
            if gangs[pod_set.item_path].runs_in_waves:
                continue
            rooms = [room_for(fleet, fit, enough=demand.pod_count) for fit in fits if fit.fitting]
            room = max(rooms, key=lambda room: room.pods)
            if room.pods >= demand.pod_count:
                members[pod_set.item_path] = Member(demand, union(fit.fitting for fit in fits), room.pods)
            elif not self._may_grow(fleet):
                reason = wording.why_too_many(fleet, room)
                yield self._obstacle(NodeCause.GANG, pod_set, reason, room.fit.placement.flavors, is_certain)
        for together in stages(self._workload) if len(members) > 1 else ():
            present = [pod_set for pod_set in together if pod_set.item_path in members]
            shortage = shortage_of(fleet, [members[pod_set.item_path] for pod_set in present])
            if shortage and not self._may_grow(fleet):
                names = wording.listed([f'"{demand.name}"' for demand in shortage.demands], " and ")
                largest = max(shortage.demands, key=lambda demand: demand.pod_count)
                path = next(pod_set.item_path for pod_set in present if members[pod_set.item_path].demand is largest)
                message = _hedged(public(f"{self._noun}s {names} {wording.why_short(shortage)}"), is_certain)
                yield Obstacle(NodeCause.GANG, message, path, is_certain=is_certain)

    def _misfit(self, fleet: Fleet, pod_set: PodSet, fit: Fit) -> Iterator[Obstacle]:
        devices = {name: amount for name, amount in fit.demand.requests.items() if is_extended_resource(name)}
        if self._may_grow(fleet):
            # The cluster autoscaler adds nodes like those of its pools, and those that have a device rarely differ in
            # how many. Karpenter picks any size.
            with_devices = fleet.holding(fit.tolerated, dict.fromkeys(devices, 1))
            if not devices or not with_devices or fleet.holding(with_devices, devices) or _has_karpenter(fleet):
                return
        is_certain = self._environment.nodes.is_complete
        if not self._environment.nodes.shapes and not devices.keys() <= fleet.resources:
            # A DRA driver may serve a resource that no Node lists.
            is_certain = is_certain and self._demands.served_by_dra is not None
        reason = wording.why_no_node(fleet, fit)
        yield self._obstacle(NodeCause.POD, pod_set, reason, fit.placement.flavors, is_certain)

    def _may_grow(self, fleet: Fleet) -> bool:
        """Whether an autoscaler shows, and Config does not say what it may add."""
        if self._environment.nodes.is_complete:
            return False
        config_maps = self._environment.reads.inventory.objects(CONFIG_MAPS, _AUTOSCALERS_NAMESPACE) or {}
        return _AUTOSCALERS_STATUS in config_maps or _has_karpenter(fleet) or self._demands.is_provisioned

    def _obstacle(
        self, cause: NodeCause, pod_set: PodSet, reason: FieldError, flavors: tuple[str, ...], is_certain: bool
    ) -> Obstacle:
        subject = f'{self._noun} "{pod_set.name}"'
        if cause is NodeCause.POD:
            subject = f"a pod of {subject}"
        if flavors:
            subject += f", at best with flavor {wording.listed(flavors, ' and ')},"
        path = (*pod_set.spec_path, *reason.path) if reason.path else pod_set.item_path
        return Obstacle(
            cause, _hedged(public(f"{subject} ") + reason.message, is_certain), path, pod_set.name, is_certain
        )


def _has_karpenter(fleet: Fleet) -> bool:
    return not fleet.label_keys.isdisjoint(_KARPENTERS_LABELS)


def _hedged(message: str, is_certain: bool) -> str:
    return message if is_certain else public("as the nodes are now, ") + message


FINDER = Finder(_SUMMARIES, find_obstacles, _READS, applies_to_pods=(LIMIT_RANGES, RUNTIME_CLASSES))
