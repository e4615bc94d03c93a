"""Why Kueue's topology-aware scheduling could never place a job, even with every node empty.

Kueue places all of a job's pods before it admits any, so here it does not matter whether they need each other.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.cluster.interface import Inventory
from webhook.cluster.inventory import TOPOLOGIES
from webhook.kube.errors import FieldError
from webhook.kube.resources import UNIT, Amounts
from webhook.paths import Path
from webhook.preflight.nodes import selection, wording
from webhook.preflight.nodes.domains import WHOLE_CLUSTER, Domains, Pods
from webhook.preflight.nodes.fleet import Fleet, NodeSet, union
from webhook.preflight.nodes.gangs import Member, shortage_of
from webhook.preflight.nodes.pods import Demand
from webhook.preflight.queue.assessment import FlavorAssessment, PodSetAssessment
from webhook.preflight.queue.matching import TopologyRequest
from webhook.preflight.queue.objects import read_levels
from webhook.preflight.queue.routing import label_path
from webhook.scheduling.flavors import QUEUE_LABEL
from webhook.text import plural, public, shorten
from webhook.workload.model import PodSet, Workload

_ANNOTATIONS: Path = ("metadata", "annotations")
_REQUIRED: Path = (*_ANNOTATIONS, "kueue.x-k8s.io/podset-required-topology")
# In a queue whose flavors all have a topology, this is what a pod set without annotations gets.
_UNCONSTRAINED = TopologyRequest(level="", is_required=False, slices=(), group="")


class _Unit(NamedTuple):
    """A pod set, or the larger of a pod set group together with its leader."""

    pod_set: PodSet
    assessed: PodSetAssessment
    leader: PodSetAssessment | None

    @property
    def request(self) -> TopologyRequest:
        return self.assessed.topology or _UNCONSTRAINED

    @property
    def pod_count(self) -> int:
        """Kueue places whole slices only."""
        size = self.request.slices[0].size if self.request.slices else 1
        return self.assessed.pod_count - self.assessed.pod_count % size


class _Attempt(NamedTuple):
    """A unit in one flavor."""

    unit: _Unit
    flavor: FlavorAssessment
    levels: tuple[str, ...]
    nodes: NodeSet
    domains: Domains
    # The index of the level of which it needs one domain.
    level: int
    # How many of its pods fit, up to the number that it has.
    most: int


class TopologySearch:
    def __init__(
        self, workload: Workload, fleet: Fleet, inventory: Inventory, assessed: Mapping[str, PodSetAssessment]
    ) -> None:
        self._workload, self._fleet, self._assessed = workload, fleet, assessed
        self._topologies = inventory.known(TOPOLOGIES)
        self._noun = workload.kind.pod_set_noun

    def errors(self, pod_sets: Sequence[PodSet]) -> Iterator[tuple[str, FieldError]]:
        """Each with the name of the pod set that it is about, if it is about one."""
        # By flavor, the units that fit there and nowhere else.
        confined: dict[str, list[_Attempt]] = collections.defaultdict(list)
        for unit in self._workload.deadline.during(self._units(pod_sets)):
            if not (attempts := self._attempts(unit)):
                continue
            fitting = [attempt for attempt in attempts if attempt.most == unit.pod_count]
            if not fitting:
                best = max(attempts, key=lambda attempt: (attempt.most, bool(attempt.nodes)))
                yield unit.pod_set.name, self._why_not(best, has_others=len(attempts) > 1)
            elif len(fitting) == 1:
                confined[fitting[0].flavor.name] += fitting
        for rivals in confined.values():
            if len(rivals) > 1 and (error := self._too_few_domains(rivals) or self._too_few_nodes(rivals)):
                yield "", error

    def _units(self, pod_sets: Sequence[PodSet]) -> Iterator[_Unit]:
        groups: dict[object, list[tuple[PodSet, PodSetAssessment]]] = {}
        for pod_set in pod_sets:
            assessed = self._assessed.get(pod_set.name)
            if assessed and assessed.needs_topology and assessed.pod_count:
                groups.setdefault(assessed.pod_set_group or pod_set.item_path, []).append((pod_set, assessed))
        for members in groups.values():
            (pod_set, assessed), *others = sorted(members, key=lambda member: -member[1].pod_count)
            unit = _Unit(pod_set, assessed, others[0][1] if others else None)
            # Kueue's webhook refuses a slice without a size.
            if all(each.size for each in unit.request.slices):
                yield unit

    def _attempts(self, unit: _Unit) -> list[_Attempt]:
        """One for each flavor whose quota would do. There are none unless all of those can be judged."""
        flavors = [
            flavor
            for group in unit.assessed.groups
            for flavor in group.usable_flavors
            if (flavor.topology or not flavor.is_seen) and flavor.holds(group.requests)
        ]
        attempts = []
        for flavor in flavors:
            levels = read_levels(self._topologies.get(flavor.topology))
            # Nothing says into which domains the nodes of a shape would go.
            if not levels or self._with_labels(flavor.node_labels) & self._fleet.planned:
                return []
            attempts.append(self._attempt(unit, flavor, levels))
        return attempts

    def _with_labels(self, labels: Mapping[str, str]) -> NodeSet:
        return selection.matching(self._fleet, {"matchExpressions": selection.label_requirements(labels)})

    def _attempt(self, unit: _Unit, flavor: FlavorAssessment, levels: tuple[str, ...]) -> _Attempt:
        fleet, spec, request = self._fleet, unit.pod_set.spec, unit.request
        nodes = self._with_labels(flavor.node_labels)
        for label in levels:
            nodes &= fleet.labelled(label)
        # Kueue looks at a node's taints and its other labels only if the Topology goes down to single nodes.
        if levels[-1] == selection.HOSTNAME:
            nodes &= self._with_labels(spec.get("nodeSelector") or {})
            nodes &= union(selection.matching(fleet, term) for term in selection.possible_terms(spec, {}))
            tolerations = [*(spec.get("tolerations") or ()), *flavor.tolerations]
            nodes &= ~selection.untolerated(fleet, tolerations, is_scheduled=True)[1]
        slices = {levels.index(each.level): each.size for each in request.slices}
        pods = Pods(_needs(unit.assessed), slices, _needs(unit.leader) if unit.leader else None)
        level = levels.index(request.level) if request.is_required else WHOLE_CLUSTER
        domains = Domains(fleet, levels, nodes, pods)
        return _Attempt(unit, flavor, levels, nodes, domains, level, domains.most(level, unit.pod_count))

    def _why_not(self, attempt: _Attempt, has_others: bool) -> FieldError:
        unit, request = attempt.unit, attempt.unit.request
        if error := self._without_nodes(attempt):
            return error
        needs = f'{self._noun} "{unit.pod_set.name}" needs {plural(unit.pod_count, "pod")}'
        if unit.leader:
            needs += f', beside the pod of "{unit.leader.name}",'
        if request.is_required:
            needs += f" within one {shorten(request.level, 80)}"
        for each in request.slices:
            needs += f", in slices of {each.size} that each share a {shorten(each.level, 80)}"
        holder = "the largest" if request.is_required else "its nodes"
        flavor = f"{'at best ' * has_others}with flavor {attempt.flavor.name}"
        remedy = "ask for fewer, or make the topology preferred" if request.is_required else "ask for fewer"
        path = _REQUIRED if request.is_required else _ANNOTATIONS if request.slices else None
        message = f"{needs}; {flavor}, {holder} can hold {attempt.most}, so Kueue never admits it; {remedy}"
        return FieldError(unit.pod_set.item_path if path is None else (*unit.pod_set.path, *path), public(message))

    def _without_nodes(self, attempt: _Attempt) -> FieldError | None:
        """For a flavor that gives Kueue no domain at all, whatever the pods are."""
        flavor, path = attempt.flavor, label_path(self._workload, QUEUE_LABEL)
        start = f'Kueue cannot place {self._noun} "{attempt.unit.pod_set.name}": no node'
        if not (nodes := self._with_labels(flavor.node_labels)):
            return FieldError(path, public(f"{start} has the nodeLabels of flavor {flavor.name}; use another queue"))
        for label in attempt.levels:
            if not (nodes := nodes & self._fleet.labelled(label)):
                lacks = f"of flavor {flavor.name} has the label {label}, a level of its Topology '{flavor.topology}'"
                return FieldError(path, public(f"{start} {lacks}; have the nodes labelled, or use another queue"))
        return None

    def _too_few_domains(self, attempts: Sequence[_Attempt]) -> FieldError | None:
        """Of pod sets whose pods are alike, a domain holds only so many that have at least a given size."""
        alike: dict[object, list[_Attempt]] = collections.defaultdict(list)
        for each in attempts:
            if each.level != WHOLE_CLUSTER and not each.unit.leader and not each.unit.request.slices:
                alike[each.level, each.nodes, frozenset(each.unit.assessed.node_requests.items())].append(each)
        for rivals in (rivals for rivals in alike.values() if len(rivals) > 1):
            first, sizes = rivals[0], rivals[0].domains.sizes(rivals[0].level)
            for size in sorted({each.unit.pod_count for each in rivals}, reverse=True):
                takers = [each.unit for each in rivals if each.unit.pod_count >= size]
                needed = sum(unit.pod_count // size for unit in takers)
                available = sum(pods // size * count for pods, count in sizes.items())
                if needed > available:
                    needs = f"need room for {plural(size, 'pod')} within one {first.levels[first.level]} {needed} times"
                    has = f"flavor {first.flavor.name} has that {plural(available, 'time')}, so Kueue never admits them"
                    message = f"{self._subject([unit.pod_set.name for unit in takers])} {needs}; {has}"
                    return FieldError((*takers[-1].pod_set.path, *_REQUIRED), public(message))
        return None

    def _too_few_nodes(self, attempts: Sequence[_Attempt]) -> FieldError | None:
        if attempts[0].levels[-1] != selection.HOSTNAME:
            return None
        members = [
            Member(Demand(each.name, each.pod_count, {}, _needs(each)), attempt.nodes, room=each.pod_count)
            for attempt in attempts
            for each in filter(None, (attempt.unit.assessed, attempt.unit.leader))
        ]
        if (shortage := shortage_of(self._fleet, members)) is None:
            return None
        subject = self._subject([demand.name for demand in shortage.demands])
        needs = f"with flavor {attempts[0].flavor.name}, {subject} {wording.why_short(shortage)}"
        message = f"{needs}, so Kueue never admits them"
        return FieldError(attempts[-1].unit.pod_set.item_path, public(message))

    def _subject(self, names: Sequence[str]) -> str:
        return f"{self._noun}s " + wording.listed([f'"{name}"' for name in names], " and ")


def _needs(assessed: PodSetAssessment) -> Amounts:
    return {name: amount for name, amount in assessed.node_requests.items() if amount > 0} | {"pods": UNIT}
