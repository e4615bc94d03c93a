"""Whether a job can start, with all the figures that lead to the answer. This is what `traingate explain` shows."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from webhook.cluster import inventory
from webhook.cluster.interface import Cluster, ReadFailed, Resource, Unknown
from webhook.engine import Finding, Request, pipeline
from webhook.kube.errors import CannotJudge
from webhook.kube.resources import Amounts
from webhook.offline.queue_usage import Priority, priority_named_by
from webhook.policy.model import DENY
from webhook.policy.ruleset import RuleSet
from webhook.preflight.environment import Environment
from webhook.preflight.finders import FINDERS
from webhook.preflight.launch.finder import FINDER as LAUNCH
from webhook.preflight.launch.notes import launch_notes
from webhook.preflight.model import Obstacle
from webhook.preflight.nodes.finder import assess_nodes
from webhook.preflight.nodes.pods import requests_of
from webhook.preflight.nodes.wording import PodSetFit
from webhook.preflight.queue.assessment import Assessment, PodSetAssessment
from webhook.preflight.queue.finder import assess_queue
from webhook.preflight.queue.requests import can_count
from webhook.preflight.queue.routing import named_queue, runs_elsewhere
from webhook.preflight.references import ALWAYS_THERE, REFERENCED_KINDS, references_of, storage_class_of
from webhook.trainjob.model import runtime_problem
from webhook.workload.additions import WholePods
from webhook.workload.dependents import claims_of
from webhook.workload.model import PodSet, Workload


class Answer(enum.StrEnum):
    # Someone must edit something first.
    NEVER = "never"
    # Something is missing that may still come, such as a queue or a node.
    BLOCKED = "blocked"
    # It would not be admitted, though its pods might run if it were.
    DENIED = "denied"
    # There is no telling what its pods are.
    UNKNOWN = "unknown"
    # Of a stored job: some of its pods have failed, and it has not given up. The other is for one that has.
    FAILING = "failing"
    FAILED = "failed"
    # Its pods can start, but `launch` has found why they would hang, crash or never end.
    MAY_NOT_TRAIN = "mayNotTrain"
    CLEAR = "clear"


class PodSetProspect(NamedTuple):
    name: str
    pod_count: int
    # Those of one pod.
    requests: Amounts
    # None if the job is not queued, or no queue can be seen.
    in_queue: PodSetAssessment | None
    # None if no nodes can be seen, or they are not for us to judge.
    on_nodes: PodSetFit | None


class Prospect(NamedTuple):
    answer: Answer
    # What the job's kind calls a pod set.
    noun: str = ""
    queue: Assessment | None = None
    pod_sets: tuple[PodSetProspect, ...] = ()
    # An obstacle stops a job even if its rule is switched off or excepted, so that no finding tells of it.
    unreported: tuple[Obstacle, ...] = ()
    # The kinds that could not be seen, and that could change the answer.
    unseen: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    priority: Priority = Priority()


def prospect_of(request: Request, findings: list[Finding], rules: RuleSet, cluster: Cluster) -> Prospect:
    """`request` creates the object as it is stored, and `findings` are its own. Raises ReadFailed."""
    is_denied = not request.stored and any(finding.action == DENY for finding in findings)
    try:
        facts = pipeline.facts_as_validated(request, rules, cluster)
        if facts.workload is None:
            return Prospect(Answer.DENIED if is_denied else Answer.UNKNOWN)
        if problem := runtime_problem(facts.workload):
            if isinstance(problem, ReadFailed):
                raise problem
            answer = Answer.UNKNOWN if isinstance(problem, Unknown) else Answer.BLOCKED
            return Prospect(Answer.DENIED if is_denied else answer, notes=(str(problem),))
        prospect = _prospect(facts.workload, facts.environment, findings, is_denied)
        return prospect._replace(priority=priority_named_by(facts.workload))
    except CannotJudge:
        # The findings say which field it is.
        return Prospect(Answer.DENIED if is_denied else Answer.UNKNOWN)


def _prospect(workload: Workload, environment: Environment, findings: list[Finding], is_denied: bool) -> Prospect:
    obstacles: list[Obstacle] = []
    unreported, may_train = [], True
    reporting = {finding.inputs.field_names for finding in findings}
    for name, finder in FINDERS.items():
        for obstacle in finder.obstacles(workload, environment):
            if obstacle.cause in finder.lets_start:
                continue
            if finder is LAUNCH:
                may_train = False
            else:
                obstacles.append(obstacle)
            if not any(name in fields and obstacle.cause.value in fields for fields in reporting):
                unreported.append(obstacle)
    if any(obstacle.is_certain for obstacle in obstacles):
        answer = Answer.NEVER
    elif is_denied:
        answer = Answer.DENIED
    elif obstacles:
        answer = Answer.BLOCKED
    else:
        answer = Answer.CLEAR if may_train else Answer.MAY_NOT_TRAIN

    workload = WholePods(workload).workload
    assessment, fit = assess_queue(workload, environment), assess_nodes(workload, environment)
    in_queue = {each.name: each for each in assessment.pod_sets} if assessment else {}
    on_nodes = {each.name: each for each in fit.pod_sets} if fit else {}
    pod_sets = tuple(
        _pod_set(pod_set, in_queue.get(pod_set.name), on_nodes.get(pod_set.name)) for pod_set in workload.pod_sets
    )
    unseen: set[Resource] = set()
    if answer in (Answer.CLEAR, Answer.BLOCKED, Answer.MAY_NOT_TRAIN):
        unseen = environment.reads.inventory.unseen - set(_beside_the_point(workload, environment, pod_sets))
    notes = []
    if workload.is_suspended and assessment is None and not named_queue(workload):
        notes.append("it is suspended and names no queue, so it waits until someone resumes it")
    if runs_elsewhere(workload, environment):
        notes.append("MultiKueue makes its pods in another cluster, whose nodes and objects were not looked at")
    notes += launch_notes(workload)
    kinds = tuple(sorted(resource.kind for resource in unseen))
    return Prospect(answer, workload.kind.pod_set_noun, assessment, pod_sets, tuple(unreported), kinds, tuple(notes))


def _pod_set(pod_set: PodSet, in_queue: PodSetAssessment | None, on_nodes: PodSetFit | None) -> PodSetProspect:
    """The scheduler's count is the best, since it has the namespace's defaults and the RuntimeClass's overhead."""
    requests: Amounts = {}
    if on_nodes:
        requests = on_nodes.requests
    elif can_count(pod_set.spec):
        requests = requests_of(pod_set.spec, ranges=(), overhead=None)
    asked = {name: amount for name, amount in requests.items() if amount and name != "pods"}
    return PodSetProspect(pod_set.name, pod_set.pod_count, asked, in_queue, on_nodes)


def _beside_the_point(
    workload: Workload, environment: Environment, pod_sets: tuple[PodSetProspect, ...]
) -> Iterator[Resource]:
    """Kinds that the finders ask for in any case, but that have no bearing on this job."""
    named = {
        reference.resource
        for pod_set in workload.pod_sets
        for reference in references_of(pod_set.spec)
        if reference.name not in ALWAYS_THERE.get(reference.resource, ())
    }
    named |= {reference.resource for claim in claims_of(workload) for reference in storage_class_of(claim.template, ())}
    yield from REFERENCED_KINDS.keys() - named - {inventory.DEVICE_CLASSES}
    if not named_queue(workload):
        yield inventory.LOCAL_QUEUES
    if environment.nodes.shapes:
        yield inventory.NODES
    if not any(map(_may_need_a_cohort, pod_sets)):
        yield inventory.COHORTS
    # A DeviceClass can only supply what the nodes lack.
    placements = [placement for each in pod_sets if each.on_nodes for placement in each.on_nodes.placements]
    claims_devices = inventory.RESOURCE_CLAIM_TEMPLATES in named
    if not claims_devices and all(placement.most_pods != 0 for placement in placements):
        yield inventory.DEVICE_CLASSES


def _may_need_a_cohort(pod_set: PodSetProspect) -> bool:
    return any(
        not ceiling.is_known and ceiling.total < group.requests.get(resource, 0)
        for group in (pod_set.in_queue.groups if pod_set.in_queue else ())
        for flavor in group.usable_flavors
        for resource, ceiling in flavor.ceilings.items()
    )
