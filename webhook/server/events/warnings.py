"""What a stored job's Events should say."""

import collections
from typing import NamedTuple

from webhook import engine
from webhook.cluster.interface import Cluster
from webhook.cluster.inventory import NotedInventory
from webhook.cluster.reads import Reads
from webhook.deadline import Deadline
from webhook.engine import Finding, Request
from webhook.engine.exceptions import apply_exceptions
from webhook.engine.stored import (
    CANNOT_START,
    POLICY_WARNING,
    AuditedCluster,
    as_creation,
    is_obstacle,
    keeps_from_starting,
    submitter_of,
)
from webhook.engine.verdict import INCONCLUSIVE
from webhook.kinds.model import Kind
from webhook.paths import Json
from webhook.policy.matching import labels_of
from webhook.policy.model import DENY, WARN
from webhook.policy.ruleset import RuleSet
from webhook.text import plural, printable, shorten
from webhook.workload import applied
from webhook.workload.progress import Progress, progress_of

MAX_EVENTS = 10
# This is the limit of events.k8s.io, through which the same Events are served.
_MAX_MESSAGE = 1024


class JobWarning(NamedTuple):
    # Every replica works out the same one, and it stays while the message's figures change.
    id: str
    reason: str
    message: str


class Judged(NamedTuple):
    warnings: list[JobWarning]
    # False if something could not be read, so that a warning which is missing may still hold.
    is_complete: bool


def warnings_of(stored: Json, kind: Kind, rules: RuleSet, cluster: Cluster, deadline: Deadline) -> Judged:
    snapshot = AuditedCluster(cluster, deadline.reads_end)
    # A review that finds an obstacle waits for the watches to catch up. A job that is judged again need not.
    snapshot.inventory = inventory = NotedInventory(cluster.inventory, deadline=0)
    request = as_creation(stored, kind.resource, deadline)
    findings = engine.validate(request, rules, snapshot).findings
    if _warns_of_mutations(request.namespace, rules, Reads(snapshot, deadline.reads_end)):
        findings += [f for f in engine.mutate(request, rules, snapshot).findings if f.is_from_policy]
    is_complete = not inventory.unchecked and not any(finding.outcome in INCONCLUSIVE for finding in findings)
    is_waiting = progress_of(stored, kind) is Progress.WAITING
    told = [finding for finding in _unless_excepted(findings, request, rules) if _is_told(finding, is_waiting)]
    return Judged(_worded(told, stored["metadata"]["uid"]), is_complete)


def _warns_of_mutations(namespace: str, rules: RuleSet, reads: Reads) -> bool:
    settings = rules.settings(namespace, lambda: labels_of(reads.namespace(namespace)))
    return any(each.action == WARN for each in settings.audit_only)


def _unless_excepted(findings: list[Finding], request: Request, rules: RuleSet) -> list[Finding]:
    """The submitter's groups are never known, and often their name is not. Such an exception is taken to be theirs."""
    is_known = bool(submitter_of(request.object or {}))
    doubtful = [each for each in rules.config.exceptions if each.groups or (each.users and not is_known)]
    return apply_exceptions(findings, [each._replace(users=(), groups=()) for each in doubtful], request)[0]


def _is_told(finding: Finding, is_waiting: bool) -> bool:
    """An obstacle stops a job whatever its action. Any other denial of a job that was admitted is for an audit."""
    if finding.outcome in INCONCLUSIVE or (keeps_from_starting(finding) and not is_waiting):
        return False
    return finding.action == WARN or (finding.action == DENY and is_obstacle(finding))


def _worded(findings: list[Finding], uid: str) -> list[JobWarning]:
    findings = sorted(findings, key=lambda finding: not keeps_from_starting(finding))
    seen: collections.Counter[object] = collections.Counter()
    warnings: list[JobWarning] = []
    for finding in findings[:MAX_EVENTS]:
        place = finding.label, finding.field
        seen[place] += 1
        message = f"{finding.label} {finding.describe()}"
        if len(warnings) == MAX_EVENTS - 1 and (more := len(findings) - MAX_EVENTS):
            message += f" (and {plural(more, 'more warning')}, which `traingate explain` lists)"
        reason = CANNOT_START if keeps_from_starting(finding) else POLICY_WARNING
        text = shorten(printable(shorten(message, _MAX_MESSAGE)), _MAX_MESSAGE)
        warnings.append(JobWarning(str(applied.short_hash([uid, *place, seen[place]])), reason, text))
    return warnings
