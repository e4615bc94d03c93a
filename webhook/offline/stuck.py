"""A job that is already in a cluster. What has become of it counts for more than what can be predicted of it."""

from typing import TYPE_CHECKING, NamedTuple

from webhook import engine
from webhook.cluster.interface import (
    CLUSTER_RUNTIMES,
    JOBSETS,
    RUNTIMES,
    TRAINJOBS,
    WORKLOADS,
    ReadFailed,
    Resource,
)
from webhook.cluster.reads import Reads
from webhook.deadline import NO_DEADLINE
from webhook.engine import Finding
from webhook.engine.stored import CANNOT_START, AuditedCluster, is_obstacle, keeps_from_starting, user_info
from webhook.engine.verdict import Outcome
from webhook.kinds.model import Kind
from webhook.offline import auditing
from webhook.offline.dependents import Surroundings, last_seen, surroundings_of
from webhook.offline.evidence import Evidence, KueueCondition, evidence_against, is_ours, kueues_condition
from webhook.offline.prospects import Answer, Prospect, prospect_of
from webhook.offline.simulator import Simulator, WriteResult
from webhook.paths import Json, lookup, text_at, with_value
from webhook.scheduling.modes import Mode
from webhook.workload import applied, relations
from webhook.workload.progress import Progress, progress_of

if TYPE_CHECKING:
    from webhook.cluster.live import LiveCluster

_LABELS = ("metadata", "labels")
_KUEUES_PREFIX = "kueue.x-k8s.io/"


class Told(NamedTuple):
    """One of traingate's own Events on the job."""

    reason: str
    message: str
    time: str


class Observed(NamedTuple):
    progress: Progress
    evidence: list[Evidence]
    # The webhook sees more than most users may. These are its warnings that could not be worked out here.
    told: list[Told]
    workload: Json | None

    @property
    def condition(self) -> KueueCondition | None:
        return kueues_condition(self.workload)


class Examined(NamedTuple):
    outcome: WriteResult
    prospect: Prospect
    observed: Observed


def examine(stored: Json, kind: Kind, simulator: Simulator, live: "LiveCluster", lacks_config: bool) -> Examined:
    """What may not be read is listed as unseen."""
    notes = []
    queued = manifest = stored
    if owner := _owner(stored, kind.resource, Reads(live, NO_DEADLINE.reads_end)):
        # Kueue queues the owner, and this object waits for that queue and gets its flavors.
        queued, manifest = owner, _with_kueues_labels(stored, owner)
        notes.append(f"it was made from {owner['kind']} '{owner['metadata']['name']}', and shares its queue")
    outcome, prospect = _predict(stored, manifest, kind, simulator)
    if lacks_config:
        prospect = prospect._replace(unseen=("Config", *prospect.unseen))
        if any(mode != Mode.NONE for mode in applied.read(stored).modes.values()):
            # Where its pods may run follows from the Config's spot markers, so no prediction would be sound.
            outcome = outcome._replace(findings=[])
            prospect = Prospect(Answer.CLEAR, prospect.noun, prospect.queue, unseen=prospect.unseen)

    progress, around = progress_of(stored, kind), surroundings_of(stored, kind, queued, live)
    if progress is not Progress.WAITING:
        outcome = outcome._replace(findings=[each for each in outcome.findings if not keeps_from_starting(each)])
        # A job that hangs at its rendezvous looks just like one that trains.
        may_hang = progress is Progress.RUNNING and prospect.answer is Answer.MAY_NOT_TRAIN
        answer = prospect.answer if may_hang else Answer.CLEAR
        prospect = Prospect(answer, prospect.noun, prospect.queue, notes=prospect.notes)
    is_queued = prospect.queue or _kueues_labels(queued)
    unseen = [resource.kind for resource in around.unseen if resource != WORKLOADS or is_queued]
    prospect = prospect._replace(notes=(*notes, *prospect.notes), unseen=(*prospect.unseen, *unseen))
    told = _not_found_here(around, outcome.findings, progress) if prospect.unseen or outcome.unchecked else []
    observed = Observed(progress, evidence_against(stored, progress, around), told, around.workload)
    return Examined(outcome, prospect._replace(answer=_answer(prospect.answer, observed)), observed)


def _predict(stored: Json, queued_as: Json, kind: Kind, simulator: Simulator) -> tuple[WriteResult, Prospect]:
    rules, cluster = simulator.rules, simulator.cluster
    audited = auditing.judge(stored, kind.resource, rules, AuditedCluster(cluster, NO_DEADLINE.reads_end))
    # Obstacles are not told to a controller, which is who an audit may take the writer for.
    request = audited.request._replace(object=queued_as, user=user_info(None))
    findings = [finding for finding in audited.findings if not is_obstacle(finding)]
    findings += filter(is_obstacle, engine.validate(request, rules, cluster).findings)
    # That the one who asks may not read something is no fault of the job's.
    unread = dict.fromkeys(f.message.removesuffix("; try again") for f in findings if f.outcome is Outcome.FAILED_READ)
    findings = [finding for finding in findings if finding.outcome is not Outcome.FAILED_READ]
    try:
        prospect = prospect_of(request, findings, rules, cluster)
    except ReadFailed as error:
        is_own_runtime = text_at(stored, "spec", "runtimeRef", "kind") == RUNTIMES.kind
        runtime = (RUNTIMES if is_own_runtime else CLUSTER_RUNTIMES).kind
        prospect = Prospect(Answer.UNKNOWN, unseen=(runtime,) if kind.resource == TRAINJOBS else ())
        unread = unread or {str(error): None}
    return audited._replace(findings=findings, unchecked=[*audited.unchecked, *unread]), prospect


def _answer(predicted: Answer, observed: Observed) -> Answer:
    if observed.progress is Progress.FAILED:
        return Answer.FAILED
    if any(each.is_failure for each in observed.evidence):
        return Answer.FAILING
    is_stopped = observed.evidence or any(each.reason == CANNOT_START for each in observed.told)
    return Answer.BLOCKED if is_stopped and predicted is not Answer.NEVER else predicted


def _not_found_here(around: Surroundings, findings: list[Finding], progress: Progress) -> list[Told]:
    labels = tuple(finding.label for finding in findings)
    told = [Told(text_at(e, "reason"), text_at(e, "message"), last_seen(e)) for e in around.events if is_ours(e)]
    return [
        each
        for each in told
        if not each.message.startswith(labels) and (each.reason != CANNOT_START or progress is Progress.WAITING)
    ]


def _owner(stored: Json, resource: Resource, reads: Reads) -> Json | None:
    """The TrainJob that a JobSet was made for, if it may be read."""
    if resource == JOBSETS and (reference := relations.controlling_owner(stored, TRAINJOBS)):
        try:
            found = reads.get(TRAINJOBS, stored["metadata"]["namespace"], reference["name"])
        except ReadFailed:
            return None
        if found and relations.refers_to(reference, found):
            return found
    return None


def _kueues_labels(manifest: Json) -> Json:
    return {key: value for key, value in (lookup(manifest, _LABELS) or {}).items() if key.startswith(_KUEUES_PREFIX)}


def _with_kueues_labels(dependent: Json, owner: Json) -> Json:
    labelled: Json = with_value(dependent, _LABELS, (lookup(dependent, _LABELS) or {}) | _kueues_labels(owner))
    return labelled
