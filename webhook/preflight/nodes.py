"""Why no node could hold a pod, or the nodes could not hold all of a job's pods, even when they are empty."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.apiserver.resources import is_extended_resource
from webhook.cluster.inventory import CONFIG_MAPS, NODES
from webhook.paths import Path
from webhook.preflight.causes import NodeCause as Cause
from webhook.preflight.gangs import Gang, gangs_of, stages
from webhook.preflight.model import Obstacle
from webhook.preflight.node_demands import Demands
from webhook.preflight.running_pods import runs_elsewhere
from webhook.scheduling import terms
from webhook.scheduling.markers import Mode
from webhook.scheduling.nodes import selection, wording
from webhook.scheduling.nodes.fit import Fit, fits_of, nearest_miss, selector_under
from webhook.scheduling.nodes.fleet import Fleet, LiveNodes, union
from webhook.scheduling.nodes.gangs import Member, room_for, shortage_of
from webhook.scheduling.nodes.groups import PodSetFit, describe_fit
from webhook.scheduling.nodes.pods import Demand
from webhook.scheduling.nodes.wording import Reason
from webhook.text import public
from webhook.workload.environment import Environment
from webhook.workload.model import PodSet, Workload, lazy

_NO_NODES = LiveNodes(())
_KARPENTERS_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
_AUTOSCALERS_NAMESPACE, _AUTOSCALERS_STATUS = "kube-system", "cluster-autoscaler-status"


class NodeAssessment(NamedTuple):
    # Whether Config says that there will be no other nodes than these.
    is_complete: bool
    # Left out are those with another scheduler, and those that the API server would refuse for a field that matters.
    pod_sets: tuple[PodSetFit, ...]


def assess(workload: Workload, environment: Environment) -> NodeAssessment | None:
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
    fleet = _fleet(environment)
    if fleet is None and all(terms.required_terms(pod_set.spec) is None for pod_set in workload.pod_sets):
        return []
    if runs_elsewhere(workload, environment):
        return []
    demands = Demands(workload, environment)
    return list(_Search(workload, environment, demands).obstacles(fleet))


class _Search:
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
                yield self._obstacle(Cause.SELECTOR, pod_set, reason, demand.placements[0].flavors, is_certain=True)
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
                yield self._obstacle(Cause.GANG, pod_set, reason, room.fit.placement.flavors, is_certain)
        for together in stages(self._workload) if len(members) > 1 else ():
            present = [pod_set for pod_set in together if pod_set.item_path in members]
            shortage = shortage_of(fleet, [members[pod_set.item_path] for pod_set in present])
            if shortage and not self._may_grow(fleet):
                names = wording.listed([f'"{demand.name}"' for demand in shortage.demands], " and ")
                largest = max(shortage.demands, key=lambda demand: demand.pod_count)
                path = next(pod_set.item_path for pod_set in present if members[pod_set.item_path].demand is largest)
                message = _hedged(public(f"{self._noun}s {names} {wording.why_short(shortage)}"), is_certain)
                yield Obstacle(Cause.GANG, message, path, is_certain=is_certain)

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
        yield self._obstacle(Cause.POD, pod_set, reason, fit.placement.flavors, is_certain)

    def _may_grow(self, fleet: Fleet) -> bool:
        """Whether an autoscaler shows, and Config does not say what it may add."""
        if self._environment.nodes.is_complete:
            return False
        config_maps = self._environment.reads.inventory.objects(CONFIG_MAPS, _AUTOSCALERS_NAMESPACE) or {}
        return _AUTOSCALERS_STATUS in config_maps or _has_karpenter(fleet) or self._demands.is_provisioned

    def _obstacle(
        self, cause: Cause, pod_set: PodSet, reason: Reason, flavors: tuple[str, ...], is_certain: bool
    ) -> Obstacle:
        subject = f'{self._noun} "{pod_set.name}"'
        if cause is Cause.POD:
            subject = f"a pod of {subject}"
        if flavors:
            subject += f", at best with flavor {wording.listed(flavors, ' and ')},"
        path = pod_set.item_path if reason.path is None else (*pod_set.spec_path, *reason.path)
        return Obstacle(cause, _hedged(public(f"{subject} ") + reason.text, is_certain), path, pod_set.name, is_certain)


def _has_karpenter(fleet: Fleet) -> bool:
    return not fleet.label_keys.isdisjoint(_KARPENTERS_LABELS)


def _hedged(message: str, is_certain: bool) -> str:
    return message if is_certain else public("as the nodes are now, ") + message
