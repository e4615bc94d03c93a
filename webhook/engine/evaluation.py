"""Runs one policy on one target. Both policy formats come through here."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from webhook.cel import BudgetExceeded, EvalError, Program
from webhook.cel.values import type_name
from webhook.engine.scope import Target, field_of, scope_for
from webhook.engine.session import OutOfTime, Session
from webhook.engine.verdict import Finding
from webhook.paths import Json, format_path, parse_path
from webhook.policy import matching, standard
from webhook.policy.model import ACTIONS, DENY, Policy, Rule
from webhook.policy.ruleset import Active
from webhook.workload.subject import FUTURE, Subject

FAILURES = (EvalError, BudgetExceeded, OutOfTime)

# Kubernetes' limits.
_MAX_MESSAGE = 5120
_MAX_ANNOTATION = 10_240
_ROOTS = ("spec", "metadata", format_path(FUTURE))
_NO_ITEM = (None,)


def strongest_action(policy: Policy) -> str:
    actions = [rule.action for rule in policy.rules] + [DENY for _ in policy.mutations]
    return max(actions or policy.actions, key=ACTIONS.index)


def evaluate(
    session: Session, active: Active, target: Target, wanted: Callable[[Rule], bool] | None = None
) -> list[Finding]:
    """`wanted` picks the rules to run."""
    policy, request = active.policy, target.request
    all_params: Iterable[Json | None] = (active.params,)
    if policy.binding:
        try:
            objects = request.object, request.old
            if not matching.matches(
                policy, target.route, request.name, objects, lambda: session.reads.namespace(request.namespace)
            ):
                return []
            if policy.param_source is not None:
                all_params = standard.select_params(policy.param_source, request.namespace)
        except EvalError as error:
            return session.failure(active, "match", strongest_action(policy), error)
        except standard.ParamError as error:
            session.evaluated += 1
            message = f"failed to configure binding: {error}"
            return [] if policy.ignores_errors else [session.finding(active, "params", DENY, message)]
    findings: list[Finding] = []
    for params in all_params:
        scope = scope_for(target, policy, params)
        if policy.conditions and not conditions_hold(session, active, scope, findings):
            continue
        session.evaluated += 1
        for rule in policy.rules:
            if wanted is not None and not wanted(rule):
                continue
            found = _run_rule(session, active, rule, scope)
            subject = target.subject
            if subject is not None and subject.kind == "TrainJob" and rule.reach.runtime and subject.runtime_problem:
                found = [finding for finding in found if rests_on_trainjob(finding, subject)]
                found += session.runtime_failure(active, rule.action, subject.runtime_problem)
            findings += found
        for key, program in policy.annotations:
            findings += _annotate(session, active, key, program, scope)
    return findings


def rests_on_trainjob(finding: Finding, trainjob: Subject) -> bool:
    """Whether a finding holds whatever the unseen runtime has: it is about a value that the TrainJob sets."""
    path = parse_path(finding.field or "")
    if finding.rule == "timeout":
        return True
    return (
        bool(path)
        and finding.about != "error"
        and trainjob.value_at(path) is not None
        and not trainjob.origin(path).elsewhere
    )


def conditions_hold(session: Session, active: Active, scope: Json, findings: list[Finding]) -> bool:
    """A false condition skips the policy even if another fails; otherwise a failure is added to `findings`."""
    policy, failed = active.policy, None
    if policy.binding:
        # The API server has not looked the namespace up at this point.
        scope = scope | {"namespaceObject": None}
    for condition in policy.conditions:
        try:
            if not _as_bool(condition.evaluate(scope)):
                return False
        except FAILURES as error:
            failed = failed or (error, condition.source)
    if failed:
        session.evaluated += 1
        findings += session.failure(active, "matchConditions", strongest_action(policy), *failed)
    return not failed


def _as_bool(value: Any) -> bool:
    if type(value) is bool:
        return value
    raise EvalError(f"expected a bool, got {type_name(value)}")


def items_of(for_each: Program | None, scope: Json) -> Iterable[Any]:
    if for_each is None:
        return _NO_ITEM
    if type(items := for_each.evaluate(scope)) is not list:
        raise EvalError(f"forEach must give a list, got {type_name(items)}")
    return items


def _run_rule(session: Session, active: Active, rule: Rule, scope: Json) -> list[Finding]:
    findings: list[Finding] = []
    try:
        for item in items_of(rule.for_each, scope):
            if time.monotonic() > session.deadline:
                raise OutOfTime
            scope["item"] = item
            try:
                if (outcome := rule.test.evaluate(scope)) is not True:
                    _as_bool(outcome)
                    findings.append(_violation(session, active, rule, scope))
            except EvalError as error:
                failures = session.failure(active, rule.name, rule.action, error, rule.test.source)
                findings += [f._replace(field=_field(rule, scope)) if f.about else f for f in failures]
    except FAILURES as error:
        findings += session.failure(active, rule.name, rule.action, error, rule.test.source)
    return findings


def _text(program: Program | None, scope: Json) -> str:
    """The program's string, or "" if it gives none: a message that fails must not hide the finding."""
    try:
        text = program.evaluate(scope) if program else None
    except FAILURES:
        return ""
    return text.strip() if type(text) is str else ""


def _field(rule: Rule, scope: Json) -> str | None:
    if rule.field_program is not None and (field := _text(rule.field_program, scope)):
        return field
    # An item of the user's own making may have a `path` that is no field, as a hostPath does.
    path = field_of(scope["item"], "path")
    return path if type(path) is str and path.startswith(_ROOTS) else None


def _violation(session: Session, active: Active, rule: Rule, scope: Json) -> Finding:
    message = _text(rule.message_program, scope)
    if not message or "\n" in message or len(message.encode()) > _MAX_MESSAGE:
        message = rule.message
    item = scope["item"]
    about = (
        (item,) if type(item) in (str, int) else (repr(field_of(item, "job"))[:300], repr(field_of(item, "name"))[:300])
    )
    finding = session.finding(active, rule.name, rule.action, message, _field(rule, scope))
    return finding._replace(reason=rule.reason, about=None if rule.reach.old else about)


def _annotate(session: Session, active: Active, key: str, program: Program, scope: Json) -> list[Finding]:
    try:
        value = program.evaluate(scope)
        if value is not None and type(value) is not str:
            raise EvalError(f"expected a string or null, got {type_name(value)}")
    except FAILURES as error:
        return session.failure(active, f"auditAnnotations.{key}", DENY, error, program.source)
    if value and (text := value.strip().encode()[:_MAX_ANNOTATION].decode(errors="ignore")):
        values = session.annotations.setdefault((active.policy.name, key), [])
        if text not in values:
            values.append(text)
    return []
