"""A job that is already in a cluster: its findings as it stands, and what Kueue itself says of it."""

from typing import NamedTuple

from webhook import engine
from webhook.cluster.interface import JOBSETS, TRAINJOBS, WORKLOADS, ReadFailed, Resource
from webhook.cluster.reads import Reads
from webhook.engine.stored import AuditedCluster, is_obstacle, user_info
from webhook.offline import auditing
from webhook.offline.prospects import Prospect, prospect_of
from webhook.offline.simulator import Simulator, WriteResult
from webhook.paths import Json, lookup, with_value
from webhook.scheduling.flavors import JOB_UID_LABEL, PREBUILT_LABEL
from webhook.workload import relations

_LABELS = ("metadata", "labels")
_KUEUES_PREFIX = "kueue.x-k8s.io/"
# A Workload keeps conditions that later ones have overtaken. The first of these that it has tells how it stands.
_MOST_TELLING = (
    ("Finished", "True"),
    ("Admitted", "True"),
    ("QuotaReserved", "False"),
    ("Evicted", "True"),
    ("Admitted", "False"),
    ("QuotaReserved", "True"),
)


class KueueCondition(NamedTuple):
    workload: str
    type: str
    status: str
    reason: str
    message: str


class Examined(NamedTuple):
    outcome: WriteResult
    prospect: Prospect
    condition: KueueCondition | None


def examine(stored: Json, resource: Resource, simulator: Simulator, deadline: float) -> Examined:
    """Raises ReadFailed."""
    rules, cluster = simulator.rules, simulator.cluster
    reads = Reads(cluster, deadline)
    audited = auditing.judge(stored, resource, rules, AuditedCluster(cluster, deadline))
    notes = []
    queued = manifest = stored
    if owner := _owner(stored, resource, reads):
        # Kueue queues the owner, and this object waits for that queue and gets its flavors.
        queued, manifest = owner, _with_kueues_labels(stored, owner)
        notes.append(f"it was made from {owner['kind']} '{owner['metadata']['name']}', and shares its queue")
    # Obstacles are not told to a controller, which is who an audit may take the writer for.
    request = audited.request._replace(object=manifest, user=user_info(None))
    findings = [finding for finding in audited.findings if not is_obstacle(finding)]
    findings += filter(is_obstacle, engine.validate(request, rules, cluster).findings)
    prospect = prospect_of(request, findings, rules, cluster)
    condition = None
    try:
        condition = _kueues_condition(queued, reads)
    except ReadFailed:
        if prospect.queue or _kueues_labels(queued):
            prospect = prospect._replace(unseen=(*prospect.unseen, WORKLOADS.kind))
    prospect = prospect._replace(notes=(*notes, *prospect.notes))
    return Examined(audited._replace(findings=findings), prospect, condition)


def _owner(stored: Json, resource: Resource, reads: Reads) -> Json | None:
    """The TrainJob that a JobSet was made for."""
    if resource == JOBSETS and (reference := relations.controlling_owner(stored, TRAINJOBS)):
        found = reads.get(TRAINJOBS, stored["metadata"]["namespace"], reference["name"])
        if found and relations.refers_to(reference, found):
            return found
    return None


def _kueues_labels(manifest: Json) -> Json:
    return {key: value for key, value in (lookup(manifest, _LABELS) or {}).items() if key.startswith(_KUEUES_PREFIX)}


def _with_kueues_labels(dependent: Json, owner: Json) -> Json:
    labelled: Json = with_value(dependent, _LABELS, (lookup(dependent, _LABELS) or {}) | _kueues_labels(owner))
    return labelled


def _kueues_condition(job: Json, reads: Reads) -> KueueCondition | None:
    """Only a Workload that names the job as its owner counts, because labels are the user's to write."""
    namespace = job["metadata"]["namespace"]
    if prebuilt := lookup(job, (*_LABELS, PREBUILT_LABEL)):
        candidates = [reads.get(WORKLOADS, namespace, prebuilt) or {}]
    else:
        candidates = reads.find(WORKLOADS, namespace, {JOB_UID_LABEL: job["metadata"]["uid"]})
    newest_first = sorted(
        candidates, key=lambda item: lookup(item, ("metadata", "creationTimestamp")) or "", reverse=True
    )
    for workload in newest_first:
        owners = lookup(workload, ("metadata", "ownerReferences")) or ()
        if not any(relations.refers_to(owner, job) for owner in owners):
            continue
        conditions = lookup(workload, ("status", "conditions")) or ()
        by_state = {(condition.get("type"), condition.get("status")): condition for condition in conditions}
        for state in _MOST_TELLING:
            if found := by_state.get(state):
                name = workload["metadata"]["name"]
                return KueueCondition(name, *state, found.get("reason", ""), found.get("message", ""))
    return None
