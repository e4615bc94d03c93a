"""The pod sets as the scheduler will see them, once Kueue and the API server have added what they add."""

import itertools
import math
from collections.abc import Mapping

from webhook.caching import lazy
from webhook.cluster.inventory import DEVICE_CLASSES, RUNTIME_CLASSES
from webhook.kube import shape
from webhook.kube.resources import DEVICE_CLASS_PREFIX, is_extended_resource
from webhook.kube.shape import fits
from webhook.paths import Json, lookup, text_at
from webhook.preflight.classes import overhead_of, runtime_class_of
from webhook.preflight.environment import Environment
from webhook.preflight.gangs import Gang
from webhook.preflight.limit_ranges import Range, limit_ranges_in, ranges_of
from webhook.preflight.nodes import pods, selection
from webhook.preflight.nodes.pods import ANY_TOLERATION, Demand, Placement
from webhook.preflight.queue.assessment import PodSetAssessment
from webhook.preflight.queue.finder import assess_queue
from webhook.preflight.queue.routing import check_controllers, named_queue
from webhook.preflight.queue.state import PROVISIONING_CONTROLLER
from webhook.workload.model import PodSet, Workload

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
_POD_AFFINITY: shape.Shape = {"requiredDuringSchedulingIgnoredDuringExecution": [_POD_TERM]}
# The fields that are read here and that a kind's own check leaves out.
_POD: shape.Shape = {
    **dict.fromkeys(("nodeName", "schedulerName", "runtimeClassName"), str),
    "resources": {"limits": {}, "requests": {}},
    "overhead": {},
    "affinity": {"podAffinity": _POD_AFFINITY, "podAntiAffinity": _POD_AFFINITY},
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
        assessment = assess_queue(workload, environment)
        # What Kueue would make of each pod set, by its name.
        self.assessed = {each.name: each for each in assessment.pod_sets} if assessment else {}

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
            frozenset(pods.own_terms(spec, pods.ANTI_AFFINITY, pod_labels, self._namespace)),
            gang.exclusive_topology,
            gang.replicas,
            self._attractions(pod_set, pod_labels),
        )

    def _attractions(self, pod_set: PodSet, labels: Mapping[str, str]) -> frozenset[str]:
        """If the pods of another pod set may match a term without being held by it, they open more domains."""
        terms = lookup(pod_set.spec, pods.AFFINITY)
        if not terms or any(lookup(other.spec, pods.AFFINITY) != terms for other in self._workload.pod_sets):
            return frozenset()
        return frozenset(
            term.topology_key for term in pods.own_terms(pod_set.spec, pods.AFFINITY, labels, self._namespace)
        )

    def _is_from_dra(self, resource: str) -> bool:
        if resource.startswith(DEVICE_CLASS_PREFIX):
            return True
        return is_extended_resource(resource) and resource in (self.served_by_dra or ())

    def _runtime_class(self, spec: Json) -> Json:
        if not spec.get("runtimeClassName"):
            return {}
        found = runtime_class_of(spec, self._inventory.objects(RUNTIME_CLASSES))
        if found is None or not fits(found, _RUNTIME_CLASS):
            return {"scheduling": {"tolerations": [ANY_TOLERATION]}}
        return found

    def flavors_with_too_little_quota(self, pod_set: PodSet) -> list[str]:
        """Kueue never gives it these, so their nodes are of no use. If all are such, the `queue` policy says so."""
        assessed = self.assessed.get(pod_set.name)
        # Kueue may admit only some of the pods of a job that allows that.
        if assessed is None or pod_set.least_count < assessed.pod_count:
            return []
        names = []
        for group in assessed.groups:
            too_small = [flavor.name for flavor in group.usable_flavors if not flavor.holds(group.requests)]
            names += too_small if len(too_small) < len(group.usable_flavors) else []
        return names

    def _flavor_choices(self, pod_set: PodSet) -> list[Placement]:
        assessed = self.assessed.get(pod_set.name)
        if assessed is None or not self._workload.is_taken_by_kueue:
            return [_UNKNOWN_PLACEMENT if named_queue(self._workload) else Placement()]
        choices = _flavor_choices(assessed, self.flavors_with_too_little_quota(pod_set))
        # An admission check may add tolerations of its own.
        return [c._replace(tolerations=(ANY_TOLERATION,)) for c in choices] if self._check_controllers else choices


def _disagree(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    return any(second.get(key, value) != value for key, value in first.items())


def _flavor_choices(assessed: PodSetAssessment, left_out: list[str]) -> list[Placement]:
    """A pod set gets one flavor from each resource group. If it can get none, the `queue` policy says so."""
    groups = [
        [f for f in group.usable_flavors if f.mode_conflict is None and f.name not in left_out]
        for group in assessed.groups
    ]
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
