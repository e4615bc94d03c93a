"""Why Kueue would never admit a job, even with every queue empty."""

import enum
from collections.abc import Iterator, Mapping, Sequence

from webhook.cluster.interface import FLAVORS, NAMESPACES
from webhook.cluster.inventory import (
    ADMISSION_CHECKS,
    CLUSTER_QUEUES,
    COHORTS,
    LIMIT_RANGES,
    LOCAL_QUEUES,
    PRIORITY_CLASSES,
    RESOURCE_CLAIM_TEMPLATES,
    RUNTIME_CLASSES,
    TOPOLOGIES,
    WORKLOAD_PRIORITY_CLASSES,
    Fields,
)
from webhook.paths import Json, text_at
from webhook.preflight.classes import BUILT_IN_PRIORITIES
from webhook.preflight.devices import TEMPLATE_FIELDS
from webhook.preflight.environment import Environment
from webhook.preflight.limit_ranges import Range
from webhook.preflight.model import Finder, LooksAt, Obstacle, sees_any
from webhook.preflight.queue import requests, shortfalls, state
from webhook.preflight.queue.assessment import Assessment, PodSetAssessment, QueueAssessor, QueuedPodSet, count_requests
from webhook.preflight.queue.claims import claim_errors
from webhook.preflight.queue.cohorts import cluster_queues, cohort_trees
from webhook.preflight.queue.routing import (
    check_controllers,
    label_of,
    label_path,
    local_queue_of,
    may_dispatch,
    named_queue,
    other_manager,
    runs_elsewhere,
)
from webhook.preflight.queue.shortfalls import Lack, Shortfall
from webhook.preflight.settings import ResourceSettings
from webhook.scheduling.flavors import MAX_POD_SETS, PREBUILT_LABEL, QUEUE_LABEL
from webhook.text import Names, public, reworded, suggestion
from webhook.trainjob.model import TrainJob
from webhook.workload.model import PodSet, Workload
from webhook.workload.relations import has_controlling_owner

_PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
# Kueue leaves these alone unless it is told otherwise.
_UNMANAGED_NAMESPACES = ("kube-system", "kueue-system")


class QueueCause(enum.StrEnum):
    LOCAL_QUEUE = "localQueue"
    CLUSTER_QUEUE = "clusterQueue"
    WORKLOAD = "workload"
    DEVICES = "devices"
    COVERAGE = "coverage"
    FLAVOR = "flavor"
    QUOTA = "quota"
    SPOT_MODE = "spotMode"


_SUMMARIES: dict[enum.StrEnum, str] = {
    QueueCause.LOCAL_QUEUE: "the job's LocalQueue is missing or on hold",
    QueueCause.CLUSTER_QUEUE: "the job's ClusterQueue would not admit it",
    QueueCause.WORKLOAD: "Kueue would not queue the job, because of a LimitRange, its priority class or its size",
    QueueCause.DEVICES: "Kueue cannot count the devices that the pods claim",
    QueueCause.COVERAGE: "the ClusterQueue has no quota for a resource that the pods ask for",
    QueueCause.FLAVOR: "the pods can use none of the ClusterQueue's flavors",
    QueueCause.QUOTA: "the pods ask for more than the ClusterQueue can ever give",
    QueueCause.SPOT_MODE: "the job fits only flavors that contradict its preemption mode",
}
_READS: Fields = {
    LOCAL_QUEUES: ("spec.clusterQueue", "spec.stopPolicy"),
    CLUSTER_QUEUES: (
        "metadata.deletionTimestamp",
        "spec.admissionChecks",
        "spec.admissionChecksStrategy",
        "spec.cohort",
        "spec.cohortName",
        "spec.namespaceSelector",
        "spec.resourceGroups",
        "spec.stopPolicy",
        "status.conditions",
    ),
    COHORTS: ("spec.parentName", "spec.resourceGroups"),
    FLAVORS: ("spec.nodeLabels", "spec.nodeTaints", "spec.tolerations", "spec.topologyName"),
    TOPOLOGIES: ("spec.levels",),
    ADMISSION_CHECKS: ("spec.controllerName", "status.conditions"),
    WORKLOAD_PRIORITY_CLASSES: (),
    PRIORITY_CLASSES: (),
    RUNTIME_CLASSES: ("overhead.podFixed",),
    LIMIT_RANGES: ("spec.limits",),
    NAMESPACES: ("metadata.labels",),
    **TEMPLATE_FIELDS,
}


def assess_queue(workload: Workload, environment: Environment) -> Assessment | None:
    """What Kueue would make of the workload. None if it is not queued, or if its LocalQueue cannot be seen."""
    job = _queued(workload, environment)
    if job is None:
        return None
    ranges, *_ = requests.range_orders(environment.reads.inventory, environment.namespace)
    pod_sets = job.assess_pod_sets(ranges)
    return Assessment(job.local_queue, job.is_in_default_queue, job.queue_name or None, job.runs_elsewhere, pod_sets)


def _may_be_queued(workload: Workload, environment: Environment) -> bool:
    """Kueue judges a prebuilt Workload in place of the job, and an owner that it knows in place of what that owns."""
    if environment.namespace in _UNMANAGED_NAMESPACES or label_of(workload, PREBUILT_LABEL):
        return False
    return bool(named_queue(workload)) or not has_controlling_owner(workload.manifest)


def _queued(workload: Workload, environment: Environment) -> "_QueuedJob | None":
    inventory = environment.reads.inventory
    local_queues = inventory.known(LOCAL_QUEUES, environment.namespace)
    if not _may_be_queued(workload, environment):
        return None
    is_known_to_be_missing = named_queue(workload) and sees_any(environment, LOCAL_QUEUES)
    if local_queue_of(workload) not in local_queues and not is_known_to_be_missing:
        return None
    if not all(requests.can_count(pod_set.spec) for pod_set in workload.pod_sets):
        return None
    return _QueuedJob(
        workload.as_kueue_sees_it() if isinstance(workload, TrainJob) else workload, environment, local_queues
    )


def find_obstacles(workload: Workload, environment: Environment) -> Iterator[Obstacle]:
    has_queues = sees_any(environment, LOCAL_QUEUES) or environment.reads.inventory.known(
        LOCAL_QUEUES, environment.namespace
    )
    if has_queues and (job := _queued(workload, environment)):
        yield from job.obstacles() if workload.is_taken_by_kueue else map(_if_it_is_queued, job.obstacles())
        return
    if named_queue(workload) and len(workload.pod_sets) > MAX_POD_SETS and _may_be_queued(workload, environment):
        # Nothing shows that there is a Kueue, and without one the label does no harm.
        yield _too_many_pod_sets(workload, is_certain=False)


def _if_it_is_queued(obstacle: Obstacle) -> Obstacle:
    """For a kind that Kueue leaves alone unless it is configured otherwise."""
    message = reworded(obstacle.message, lambda text: text and f"if Kueue is set up for this kind, {text}")
    return obstacle._replace(message=message, is_certain=False)


def _is_counted(workload: Workload, pod_set: PodSet) -> bool:
    is_queued = pod_set.source.is_queued
    return is_queued is None or workload.work_out_for(pod_set, is_queued, "a queueing rule", bool)


def _too_many_pod_sets(workload: Workload, is_certain: bool) -> Obstacle:
    count = f"{len(workload.pod_sets)} {workload.kind.pod_set_noun}s"
    message = f"Kueue cannot queue a job with {count}; it takes at most {MAX_POD_SETS}, so merge some or split the job"
    return Obstacle(
        QueueCause.WORKLOAD, public(message), workload.pod_sets[MAX_POD_SETS].item_path, is_certain=is_certain
    )


class _QueuedJob:
    def __init__(self, workload: Workload, environment: Environment, local_queues: Mapping[str, Json]) -> None:
        self._workload, self._environment, self._local_queues = workload, environment, local_queues
        self._pod_sets = [pod_set for pod_set in workload.pod_sets if _is_counted(workload, pod_set)]
        self._inventory = inventory = environment.reads.inventory
        self.local_queue, self.is_in_default_queue = local_queue_of(workload), not named_queue(workload)
        self.queue_name = text_at(local_queues.get(self.local_queue), "spec", "clusterQueue")
        self._queues = cluster_queues(inventory) if self.queue_name else None
        self._queue = self._queues.by_name.get(self.queue_name) if self._queues else None
        self._trees = cohort_trees(self._queues, inventory) if self._queues else None
        self._controllers = check_controllers(workload, environment)
        self.runs_elsewhere = state.MULTIKUEUE_CONTROLLER in (*self._controllers, other_manager(workload))

    def assess_pod_sets(self, ranges: Sequence[Range]) -> tuple[PodSetAssessment, ...]:
        preemption, settings = self._environment.preemption, self._environment.kueue or ResourceSettings()
        # The flavors of a MultiKueue manager put no labels on the pods, and so cannot contradict a mode.
        modes = {} if self.runs_elsewhere else self._workload.modes(preemption.default_mode)
        pod_sets = [
            QueuedPodSet(pod_set.name, max(pod_set.least_count, 0), pod_set.template, modes.get(pod_set.name, ""))
            for pod_set in self._pod_sets
        ]
        in_time = self._workload.deadline.during(pod_sets)
        counted = tuple(count_requests(pod_set, ranges, self._environment) for pod_set in in_time)
        if self._queue is None or self._trees is None or len(pod_sets) > MAX_POD_SETS:
            return counted
        assessor = QueueAssessor(self._queue, self._trees, self._inventory, preemption.markers, settings)
        return assessor.assess(pod_sets, counted)

    def obstacles(self) -> Iterator[Obstacle]:
        queue_field = label_path(self._workload, QUEUE_LABEL)
        if stoppage := state.local_queue_stoppage(self.local_queue, self._environment.namespace, self._local_queues):
            yield Obstacle(QueueCause.LOCAL_QUEUE, stoppage.message, queue_field)
        for stoppage in filter(None, self._cluster_queue_stoppages()):
            yield Obstacle(QueueCause.CLUSTER_QUEUE, stoppage.message, queue_field, is_certain=stoppage.is_certain)
        yield from self._missing_priority_class()
        yield from self._uncountable_claims()
        if len(self._pod_sets) > MAX_POD_SETS:
            yield _too_many_pod_sets(self._workload, is_certain=True)
            return
        # Where LimitRanges disagree on a default, Kueue may take any, so an obstacle must stand whichever it takes.
        first, *others = requests.range_orders(self._inventory, self._environment.namespace)
        obstacles = list(self._pod_set_obstacles(first))
        for ranges in others:
            if obstacles:
                standing = {(obstacle.cause, obstacle.pod_set) for obstacle in self._pod_set_obstacles(ranges)}
                obstacles = [obstacle for obstacle in obstacles if (obstacle.cause, obstacle.pod_set) in standing]
        yield from obstacles

    def _cluster_queue_stoppages(self) -> Iterator[state.Stoppage | None]:
        if self._queues and self._queues.are_all and self.queue_name not in self._queues.by_name:
            yield state.missing_cluster_queue(self.queue_name, self.local_queue, self._queues)
        if self._queue is None or self._trees is None:
            return
        yield state.inactivity(self._queue, self._trees, self._inventory)
        yield state.namespace_refusal(self._queue, self._environment.namespace, self._inventory)
        if other_manager(self._workload) == state.MULTIKUEUE_CONTROLLER and not may_dispatch(self._controllers):
            lacks = f"ClusterQueue '{self.queue_name}' has no MultiKueue check to send it to another cluster"
            yield state.Stoppage(public(f"managedBy leaves the job to MultiKueue, but {lacks}"), is_certain=True)

    def _missing_priority_class(self) -> Iterator[Obstacle]:
        """Kueue takes the label's class, or else that of the first pod set that has one."""
        path = label_path(self._workload, _PRIORITY_LABEL)
        resource, name = WORKLOAD_PRIORITY_CLASSES, label_of(self._workload, _PRIORITY_LABEL)
        for pod_set in self._pod_sets:
            if not name and (name := text_at(pod_set.spec, "priorityClassName")):
                resource, path = PRIORITY_CLASSES, (*pod_set.spec_path, "priorityClassName")
                # Where such pods would be made in this cluster, `references` reports their class.
                if pod_set.pod_count > 0 and not runs_elsewhere(self._workload, self._environment):
                    return
        if not name or (resource is PRIORITY_CLASSES and name in BUILT_IN_PRIORITIES):
            return
        classes = self._inventory.objects(resource)
        if classes is not None and name not in classes:
            message = public(f"{resource.kind} '{name}' does not exist, so Kueue cannot queue the job")
            yield Obstacle(QueueCause.WORKLOAD, message + Names(classes).hint(name, suggestion(name, classes)), path)

    def _uncountable_claims(self) -> Iterator[Obstacle]:
        for pod_set in self._pod_sets:
            subject = public(f'Kueue would not admit {self._workload.kind.pod_set_noun} "{pod_set.name}": ')
            for error in claim_errors(pod_set.spec, self._environment):
                path = (*pod_set.spec_path, *error.path)
                yield Obstacle(QueueCause.DEVICES, subject + error.message, path, pod_set.name, is_certain=True)

    def _pod_set_obstacles(self, ranges: Sequence[Range]) -> Iterator[Obstacle]:
        assessed, noun = self.assess_pod_sets(ranges), self._workload.kind.pod_set_noun
        for pod_set, assessment in zip(self._pod_sets, assessed, strict=True):
            for error in assessment.resource_errors:
                message = public(f'Kueue would not admit {noun} "{pod_set.name}": ') + error.message
                yield Obstacle(QueueCause.WORKLOAD, message, (*pod_set.spec_path, *error.path), pod_set.name, True)
        by_name = {pod_set.name: pod_set for pod_set in self._workload.pod_sets}
        for shortfall in self._shortfalls(assessed):
            first = by_name[shortfall.pod_sets[0]]
            path = first.item_path if shortfall.lack is Lack.QUOTA else first.spec_path
            # A shortfall is worked out from the pods, the ClusterQueue and its flavors alone.
            message = public(f"{_subject(noun, shortfall.pod_sets)} {shortfall.message}")
            yield Obstacle(QueueCause[shortfall.lack.name], message, path, first.name, shortfall.is_certain)

    def _shortfalls(self, assessed: Sequence[PodSetAssessment]) -> Iterator[Shortfall]:
        if self._queue is None or self._trees is None:
            return
        settings = self._environment.kueue
        for pod_set in assessed:
            yield from shortfalls.uncovered(pod_set, self._queue, settings)
            if shortfall := shortfalls.topology_shortfall(pod_set, are_settings_known=settings is not None):
                yield shortfall
        for shortfall in shortfalls.flavor_shortfalls(assessed):
            # What a queue could borrow is not defined until a cycle among its cohorts has been broken.
            if shortfall.lack is Lack.QUOTA and self._trees.has_cycle_above(self._queue):
                continue
            # Checked files seldom have all the queues of a cohort.
            if shortfall.is_certain or (self._queues and self._queues.are_all):
                yield shortfall


def _subject(noun: str, names: Sequence[str]) -> str:
    *others, last = (f'"{name}"' for name in names)
    if len(others) > 2:
        return f"{noun}s {others[0]}, {others[1]} and {len(names) - 2} more"
    return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun} {last}"


FINDER = Finder(
    _SUMMARIES,
    find_obstacles,
    _READS,
    applies_to_pods=(LIMIT_RANGES, RESOURCE_CLAIM_TEMPLATES),
    looks_at=LooksAt.TEMPLATES,
)
