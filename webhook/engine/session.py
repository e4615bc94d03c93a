"""The state of one review: its settings, its reads, its clock, and what it has found."""

import time
from collections.abc import Callable

from webhook.cel import EvalError
from webhook.cluster.interface import TRAINING_KINDS, TRAINJOBS, Cluster, ReadFailed, Unknown
from webhook.cluster.reads import Reads
from webhook.engine.scope import Target, target_for
from webhook.engine.verdict import ENGINE, Finding, Request, Verdict
from webhook.paths import Json, format_path, parse_path
from webhook.policy import matching
from webhook.policy.config import Waiver
from webhook.policy.model import ACTIONS, AUDIT, DENY, WARN, weaker
from webhook.policy.ruleset import Active, RuleSet
from webhook.workload import relations
from webhook.workload.subject import FUTURE, Subject, Surroundings, name_of

# Shares of the request's timeout. Reads end first, so that a silent API server leaves time for the rules.
_READS_END = 0.6
_RULES_END = 0.9
_TRAINING = {(resource.group, resource.kind) for resource in TRAINING_KINDS.values()}


class OutOfTime(Exception):
    def __init__(self) -> None:
        super().__init__("the review ran out of time; try again, or make the object smaller")


class Session:
    def __init__(
        self, request: Request, rules: RuleSet, cluster: Cluster, foresee: Callable[["Session", Subject], Json]
    ) -> None:
        now = time.monotonic()
        self.request = request
        self.deadline = now + _RULES_END * request.timeout
        self.reads = Reads(cluster, now + _READS_END * request.timeout)
        self.findings: list[Finding] = []
        self.annotations: dict[tuple[str, str], list[str]] = {}
        self.evaluated = 0
        # The policies that could not be evaluated in full, by reason.
        self.gaps: dict[str, list[str]] = {}
        self._config = rules.config
        self._foresee = foresee
        self.settings = rules.settings(request.namespace, self._namespace_labels)
        self.controller = rules.config.roles.get(request.user.get("username", ""), "")
        # Set if Trainer wrote the object and its TrainJob could not be looked up.
        self.parent_unavailable = False

    def _namespace_labels(self) -> Json:
        try:
            return matching.labels_of(self.reads.namespace(self.request.namespace))
        except ReadFailed as error:
            self._read_failed(error)
            return {}

    def _read_failed(self, error: ReadFailed) -> None:
        action = DENY if self.request.operation == "CREATE" else WARN
        self.findings.append(Finding(ENGINE, "read", action, f"{error}; try again"))

    def subject(self) -> Subject | None:
        """The request's object, if it is a training object that is being written."""
        request, kind = self.request, self.request.resource.kind
        if (request.resource.group, kind) not in _TRAINING or request.object is None or request.subresource:
            return None
        around = Surroundings(
            self.reads,
            request.namespace,
            self.settings.preemption,
            self.controller,
            lambda job: self._foresee(self, job),
        )
        parent = self._parent(request.object, around) if self.controller == "trainer" and kind == "JobSet" else None
        old = None if request.old is None else Subject(kind, request.old, around, None, parent, stored=True)
        return Subject(kind, request.object, around, old, parent, request.stored)

    def _parent(self, jobset: Json, around: Surroundings) -> Subject | None:
        if (reference := relations.owning_trainjob(jobset)) is None:
            return None
        try:
            found = self.reads.get(TRAINJOBS, self.request.namespace, str(reference.get("name")))
        except (Unknown, ReadFailed) as error:
            self.parent_unavailable = True
            if isinstance(error, ReadFailed):
                self._read_failed(error)
            else:
                self.gaps.setdefault(str(error), [])
            return None
        return (
            Subject("TrainJob", found, around, stored=True) if found and relations.refers_to(reference, found) else None
        )

    def target(self, request: Request, subject: Subject | None) -> Target:
        return target_for(request, subject, self.reads)

    def failure(self, active: Active, rule: str, action: str, error: Exception, source: str = "") -> list[Finding]:
        """What an error in a rule comes to, by the policy's failurePolicy."""
        policy = active.policy
        if isinstance(error, Unknown) or policy.ignores_errors:
            reason = str(error) if isinstance(error, Unknown) else f"{error} (failurePolicy is Ignore)"
            if isinstance(error, Unknown | ReadFailed | OutOfTime) or not policy.binding:
                self.gap(active, reason)
            return []
        if isinstance(error, ReadFailed):
            action = action if self.request.operation == "CREATE" else weaker(action, WARN)
            return [self.finding(active, "read", action, f"{error}; try again")]
        if isinstance(error, OutOfTime):
            return [self.finding(active, "timeout", action, str(error))]
        message = (
            f"expression '{source.strip()}' resulted in error: {error}"
            if source and policy.binding
            else f"could not be evaluated: {error}"
        )
        return [self.finding(active, rule, action, message)._replace(about="error")]

    def runtime_failure(self, active: Active, action: str, problem: EvalError) -> list[Finding]:
        """A runtime that does not exist is `trainer-structure`'s to report, not every rule's."""
        if isinstance(problem, ReadFailed):
            return self.failure(active, "read", action, problem)
        self.gap(active, str(problem))
        return []

    def gap(self, active: Active, reason: str) -> None:
        policies = self.gaps.setdefault(reason, [])
        if active.policy.name not in policies:
            policies.append(active.policy.name)

    def finding(self, active: Active, rule: str, action: str, message: str, field: str | None = None) -> Finding:
        policy = active.policy
        reason = "Invalid" if policy.binding else "Forbidden"
        return Finding(
            policy.name,
            rule,
            weaker(action, active.cap),
            message,
            field,
            reason,
            policy.binding,
            AUDIT in policy.actions,
        )

    def verdict(self, result: Json | None) -> Verdict:
        kept: list[Finding] = []
        used: list[Waiver] = []
        for finding in _once_each(self.findings):
            waiver = self._waiver(finding) if self._config.waivers else None
            if waiver is None:
                kept.append(finding)
            elif waiver not in used:
                used.append(waiver)
        unchecked = [
            f"{reason}, so these were not checked in full: {', '.join(policies)}" if policies else reason
            for reason, policies in self.gaps.items()
        ]
        return Verdict(kept, unchecked + self.reads.assumptions, result, used, self.annotations, self.evaluated)

    def _waiver(self, finding: Finding) -> Waiver | None:
        request = self.request
        who = request.namespace, request.name or name_of(request.object or {}), request.user.get("username", "")
        return next((w for w in self._config.waivers if w.policy == finding.policy and w.covers(*who)), None)


def _once_each(findings: list[Finding]) -> list[Finding]:
    """Without repeats. A failed read stops many rules, and is reported once for each policy, at its strongest."""
    unique: dict[object, Finding] = {}
    for finding in findings:
        key = finding.policy, finding.binding, finding.rule, finding.message, finding.field
        if key not in unique or ACTIONS.index(finding.action) > ACTIONS.index(unique[key].action):
            unique[key] = finding
    return list(unique.values())


def traced(finding: Finding, subject: Subject) -> Finding:
    """A finding about a TrainJob's future JobSet, pointed at what the TrainJob's author can change."""
    if not finding.field or (path := parse_path(finding.field))[:1] != FUTURE:
        return finding
    origin = subject.origin(path)
    field, message = format_path(origin.field), finding.message
    # A message may quote the field, which then has to be the real one.
    message = message.replace(finding.field, field)
    return finding._replace(field=field, message=f"{message} ({origin.elsewhere})" if origin.elsewhere else message)
