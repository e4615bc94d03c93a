"""One review from body to body, with its metrics and its log line."""

import logging
import time
from typing import NamedTuple, Protocol

from webhook import engine
from webhook.cluster.interface import Cluster
from webhook.deadline import Deadline
from webhook.engine import Finding, Request, Verdict
from webhook.engine.verdict import ENGINE, TRY_AGAIN, Outcome
from webhook.engine.writers import role_by_name
from webhook.kube.diff import json_patch
from webhook.paths import Json
from webhook.policy.model import DENY, WARN
from webhook.policy.ruleset import RuleSet
from webhook.server import admission, ping
from webhook.server.cluster_policies import FollowedRules
from webhook.server.fair_queuing import LARGE, FairQueuing, Flow, Overloaded, Seat
from webhook.server.metrics import Metrics
from webhook.text import public
from webhook.workload.model import name_of

log = logging.getLogger("traingate")

_PHASES = {"mutate": engine.mutate, "validate": engine.validate}
_MAX_LOGGED = 20
_INTERNAL = Finding(
    ENGINE, "internal", DENY, public("traingate could not judge this object; its log says why"), outcome=Outcome.ERROR
)
_OVERLOADED = Finding(ENGINE, "overloaded", DENY, str(Overloaded()), reason=TRY_AGAIN, outcome=Outcome.TIMEOUT)


class Caller(NamedTuple):
    address: str = ""
    # Whether it showed a client certificate that --client-ca and --client-name accept.
    is_authenticated: bool = False


class Arrival(NamedTuple):
    """A review that has been read, and has yet to get its seat."""

    uid: str
    # That of a large review has no objects, which take many times the memory of the body.
    request: Request
    body: bytes
    # A reading of `time.monotonic`.
    started: float
    caller: Caller = Caller()

    @classmethod
    def of(cls, body: bytes, timeout: float, started: float) -> "Arrival":
        """Raises BadReview."""
        uid, request = admission.parse(body, timeout)
        if len(body) > LARGE:
            request = request._replace(object=None, old=None, original=None)
        return cls(uid, request, body, started)

    def whole_request(self, deadline: Deadline) -> Request:
        request = admission.parse(self.body, deadline.timeout)[1] if len(self.body) > LARGE else self.request
        return request._replace(is_authenticated=self.caller.is_authenticated, deadline=deadline)


class Rules(Protocol):
    @property
    def value(self) -> RuleSet:
        """Those in force at this moment."""


class Reviewer:
    def __init__(
        self,
        rules: Rules,
        cluster: Cluster,
        metrics: Metrics,
        queuing: FairQueuing,
        followed: FollowedRules | None = None,
    ) -> None:
        self._followed = followed
        self._rules = rules
        self._cluster = cluster
        self._metrics = metrics
        self.queuing = queuing

    @property
    def digest(self) -> str:
        return self._rules.value.digest

    def review(self, phase: str, arrival: Arrival) -> bytes:
        uid, request, body, started, caller = arrival
        rules = self._rules.value
        flow = Flow(request.namespace, role_by_name(request, rules))
        try:
            with Seat(self.queuing, flow, len(body), request.deadline.timeout, started) as seat:
                request = arrival.whole_request(seat)
                if self._followed and request.namespace in rules.missing and not flow.controller:
                    self._followed.wait_for_policies(request.namespace)
                    rules = self._rules.value
                verdict = (
                    ping.reply(phase, request, rules.digest)
                    or (self._followed and self._followed.review_policy(phase, request))
                    or _PHASES[phase](request, rules, self._cluster)
                )
                patch = json_patch(request.object, verdict.object) if verdict.object is not request.object else []
                answer = admission.respond(uid, phase, verdict, patch, caller.is_authenticated)
        # An HTTP error would admit the object wherever failurePolicy is Ignore.
        except Exception as error:
            if isinstance(error, Overloaded):
                finding = _OVERLOADED
            else:
                finding = _INTERNAL
                log.exception("a review failed", extra={"fields": {"uid": uid[:100]} | _caller_fields(caller)})
            verdict, patch = Verdict([finding], [], request.object, [], {}, 0), []
            answer = admission.respond(uid, phase, verdict, patch, caller.is_authenticated)
        outcome = _outcome(verdict, patch)
        kind, seconds = rules.kinds.find(request.resource), time.monotonic() - started
        label = kind.name if kind else "other"
        self._metrics.count_review(phase, label, request.operation, outcome, verdict.findings, bool(patch), seconds)
        if outcome != "allowed" or verdict.findings or verdict.exceptions:
            fields = _log_fields(uid, phase, request, verdict, patch) | _caller_fields(caller)
            log.info(outcome, extra={"fields": fields})
        return answer

    def refuse(self, phase: str, uid: str, caller: Caller) -> bytes:
        """The answer to a review that there was no room to read."""
        self._metrics.count_review(phase, "other", "unknown", "denied", [_OVERLOADED], patched=False, seconds=0)
        findings = [{"policy": _OVERLOADED.policy, "rule": _OVERLOADED.rule, "action": _OVERLOADED.action}]
        log.info(
            "denied", extra={"fields": {"uid": uid, "phase": phase, "findings": findings} | _caller_fields(caller)}
        )
        return admission.respond(uid, phase, Verdict([_OVERLOADED], [], None, [], {}, 0), patch=[])


def _outcome(verdict: Verdict, patch: list[Json]) -> str:
    if verdict.findings and not verdict.allowed:
        return "denied"
    if verdict.unchecked or (verdict.findings and any(finding.action == WARN for finding in verdict.findings)):
        return "warned"
    return "patched" if patch else "allowed"


def _caller_fields(caller: Caller) -> Json:
    """Unless the caller is authenticated, the rest of a line is only what it claims."""
    return {"from": caller.address, "authenticated": caller.is_authenticated}


def _log_fields(uid: str, phase: str, request: Request, verdict: Verdict, patch: list[Json]) -> Json:
    """Places, never contents: a message or a patch's value may quote an env value."""
    who = {"uid": uid, "user": request.user.get("username") or "", "phase": phase, "operation": request.operation}
    what = {
        "kind": request.resource.kind,
        "namespace": request.namespace,
        "name": request.name or name_of(request.object or {}),
    }
    findings = [
        {"policy": f.policy, "rule": f.rule, "action": f.action, "field": f.field and f.field[:300]}
        for f in verdict.findings
    ]
    details = {
        "dryRun": (request.original or {}).get("dryRun") is True,
        "findings": findings[:_MAX_LOGGED],
        "patch": [f"{operation['op']} {operation['path'][:300]}" for operation in patch[:_MAX_LOGGED]],
        "exceptions": [exception.policy for exception in verdict.exceptions],
        "unchecked": len(verdict.unchecked),
        # The answer may leave out what the API server said.
        "failedRead": next((f.message for f in verdict.findings if f.outcome is Outcome.FAILED_READ), ""),
    }
    return {key: value[:300] for key, value in (who | what).items()} | {
        key: value for key, value in details.items() if value
    }
