"""Why no node could hold a pod, or the nodes could not hold all of a job's pods, even with nothing else running."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from webhook.caching import lazy
from webhook.cluster.inventory import CONFIG_MAPS, DEVICE_CLASSES, LIMIT_RANGES, NODES, RUNTIME_CLASSES, Fields
from webhook.kube.errors import FieldError
from webhook.kube.resources import is_extended_resource
from webhook.paths import Path
from webhook.preflight.environment import Environment
from webhook.preflight.gangs import Gang, gangs_of, needing_each_other, stages
from webhook.preflight.model import Finder, Obstacle, sees_any
from webhook.preflight.nodes import selection, wording
from webhook.preflight.nodes.demands import Demands
from webhook.preflight.nodes.fit import Fit, fits_of, nearest_miss, selector_under
from webhook.preflight.nodes.fleet import Fleet, LiveNodes, union
from webhook.preflight.nodes.gangs import Limit, Member, room_for, shortage_of
from webhook.preflight.nodes.pods import Demand
from webhook.preflight.nodes.topology import TopologySearch
from webhook.preflight.nodes.wording import PodSetFit, describe_fit
from webhook.preflight.queue.routing import runs_elsewhere
from webhook.scheduling import terms
from webhook.scheduling.modes import Mode
from webhook.scheduling.terms import required_terms
from webhook.text import public
from webhook.workload.model import PodSet, Workload

_NO_NODES = LiveNodes(())
_KARPENTERS_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
AUTOSCALERS_NAMESPACE, _AUTOSCALERS_STATUS = "kube-system", "cluster-autoscaler-status"


class NodeCause(enum.StrEnum):
    SELECTOR = "selector"
    POD = "pod"
    GANG = "gang"
    TOPOLOGY = "topology"


_SUMMARIES: dict[enum.StrEnum, str] = {
    NodeCause.SELECTOR: "the pods' nodeSelector and node affinity contradict each other",
    NodeCause.POD: "no known node could hold one of the pods",
    NodeCause.GANG: "the known nodes could not hold all of the pods at once",
    NodeCause.TOPOLOGY: "Kueue could not place the pods in the topology of their flavor",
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
            else:
                possible.append((pod_set, demand))
        if not fleet or not gangs:
            return
        on_nodes = list(self._on_nodes(fleet, [each for each in possible if _follows_known_rules(each[1])], gangs))
        # Where not even one pod fits, the topology adds nothing. Otherwise it is the first hurdle that a gang meets.
        misfits = {obstacle.pod_set for obstacle in on_nodes if obstacle.cause is NodeCause.POD}
        in_topology = list(self._in_topology(fleet, [each for each, _ in possible if each.name not in misfits]))
        unplaced = {obstacle.pod_set for obstacle in in_topology}
        yield from (obstacle for obstacle in on_nodes if obstacle.pod_set not in unplaced)
        yield from in_topology

    def _in_topology(self, fleet: Fleet, pod_sets: list[PodSet]) -> Iterator[Obstacle]:
        """Kueue makes no pod until it has placed them all, so only a provisioning check wakes an autoscaler."""
        if not any(each.needs_topology for each in self._demands.assessed.values()) or self._demands.is_provisioned:
            return
        is_certain = self._environment.nodes.is_complete and self._workload.is_taken_by_kueue
        search = TopologySearch(self._workload, fleet, self._environment.reads.inventory, self._demands.assessed)
        for name, error in search.errors(pod_sets):
            yield Obstacle(NodeCause.TOPOLOGY, _hedged(error.message, is_certain), error.path, name, is_certain)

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
        is_complete = self._environment.nodes.is_complete
        members: dict[Path, Member] = {}
        for pod_set, whole in self._workload.deadline.during(possible):
            gang = gangs[pod_set.item_path]
            demand = _cut_down(whole, gang.minimum)
            fits = fits_of(fleet, demand)
            if not any(fit.fitting for fit in fits):
                yield from self._misfit(fleet, pod_set, nearest_miss(fleet, fits))
                continue
            if not gang.minimum:
                continue
            rooms = [room_for(fleet, fit, enough=demand.pod_count) for fit in fits if fit.fitting]
            room = max(rooms, key=lambda room: room.pods)
            if room.pods >= demand.pod_count:
                members[pod_set.item_path] = Member(demand, union(fit.fitting for fit in fits), room.pods)
            elif not self._may_grow(fleet):
                # The pods of other jobs may match an affinity too, and so open other domains.
                is_known = gang.is_known and room.limit is not Limit.AFFINITY
                reason = wording.why_too_many(fleet, room)
                obstacle = self._obstacle(NodeCause.GANG, pod_set, reason, room.fit.placement.flavors, is_complete)
                yield obstacle if is_known else _if_it_is_a_gang(obstacle)
        for together in stages(self._workload) if len(members) > 1 else ():
            yield from self._together(fleet, [each for each in together if each.item_path in members], members)

    def _together(self, fleet: Fleet, pod_sets: list[PodSet], members: dict[Path, Member]) -> Iterator[Obstacle]:
        shortage = shortage_of(fleet, [members[pod_set.item_path] for pod_set in pod_sets])
        if shortage is None or self._may_grow(fleet):
            return
        short = {demand.name for demand in shortage.demands}
        is_one_gang = any(
            short <= {each.name for each in gang} for gang in needing_each_other(self._workload, pod_sets)
        )
        is_certain = self._environment.nodes.is_complete
        names = wording.listed([f'"{demand.name}"' for demand in shortage.demands], " and ")
        largest = max(shortage.demands, key=lambda demand: demand.pod_count)
        path = next(pod_set.item_path for pod_set in pod_sets if members[pod_set.item_path].demand is largest)
        message = _hedged(public(f"{self._noun}s {names} {wording.why_short(shortage)}"), is_certain)
        obstacle = Obstacle(NodeCause.GANG, message, path, is_certain=is_certain)
        yield obstacle if is_one_gang else _if_it_is_a_gang(obstacle)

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
        config_maps = self._environment.reads.inventory.objects(CONFIG_MAPS, AUTOSCALERS_NAMESPACE) or {}
        return _AUTOSCALERS_STATUS in config_maps or _has_karpenter(fleet) or self._demands.is_provisioned

    def _obstacle(
        self, cause: NodeCause, pod_set: PodSet, reason: FieldError, flavors: tuple[str, ...], is_certain: bool
    ) -> Obstacle:
        subject = f'{self._noun} "{pod_set.name}"'
        if cause is NodeCause.POD:
            subject = f"a pod of {subject}"
        if flavors and (too_small := self._demands.flavors_with_too_little_quota(pod_set)):
            others = f"{wording.listed(too_small, ' and ')} can never give it enough quota"
            subject += f", with flavor {wording.listed(flavors, ' and ')} ({others}),"
        elif flavors:
            subject += f", even with flavor {wording.listed(flavors, ' and ')},"
        path = (*pod_set.spec_path, *reason.path) if reason.path else pod_set.item_path
        message = public(f"{subject} ") + reason.message
        if reason.path == terms.TERMS and (mode := self._modes[pod_set.name]) in (Mode.CONSTRAIN, Mode.PREVENT):
            # The author may never have written this affinity, or even chosen the mode.
            nodes = "only on" if mode == Mode.CONSTRAIN else "never on"
            message += public(f" (its preemption mode is {mode}, so it runs {nodes} spot nodes)")
        return Obstacle(cause, _hedged(message, is_certain), path, pod_set.name, is_certain)


def _if_it_is_a_gang(obstacle: Obstacle) -> Obstacle:
    """For pods that may as well be a sweep, which would run in waves. One that is hedged already stays as it is."""
    if not obstacle.is_certain:
        return obstacle
    return obstacle._replace(message=public("if its pods must all run at once, ") + obstacle.message, is_certain=False)


def _cut_down(demand: Demand, pod_count: int) -> Demand:
    """The demand of only so many of the pods."""
    if not 0 < pod_count < demand.pod_count:
        return demand
    replicas = max(1, demand.replicas * pod_count // demand.pod_count)
    return demand._replace(pod_count=pod_count, replicas=replicas)


def _has_karpenter(fleet: Fleet) -> bool:
    return not fleet.label_keys.isdisjoint(_KARPENTERS_LABELS)


def _hedged(message: str, is_certain: bool) -> str:
    return message if is_certain else public("as the nodes are now, ") + message


FINDER = Finder(_SUMMARIES, find_obstacles, _READS, applies_to_pods=(LIMIT_RANGES, RUNTIME_CLASSES))
