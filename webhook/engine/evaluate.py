"""The fourth stage: the findings of policies on one target. Every policy format comes through here."""

from collections.abc import Collection, Sequence
from typing import Any

from webhook.caching import lazy
from webhook.cel import METER, EvalError, Struct
from webhook.engine import kyverno, tenants
from webhook.engine.disclosure import SEE_CHECK
from webhook.engine.params import params_for
from webhook.engine.report import FAILURES, Report, finding_of
from webhook.engine.request import UPDATE, Derivation, Target
from webhook.engine.scope import (
    annotate,
    as_bool,
    conditions_hold,
    each_item,
    items_of,
    public_scope,
    scope_for,
    strongest_action,
    text_of,
    variables_for,
)
from webhook.engine.verdict import ABOUT_THE_OBJECT, Finding, Outcome
from webhook.paths import Json, format_path, lookup, parse_path
from webhook.policy import matching
from webhook.policy.model import Policy, Rule, RuleInputs, strongest
from webhook.policy.ruleset import BoundPolicy, Settings
from webhook.text import private, public, shorten
from webhook.trainjob.model import TrainJob
from webhook.trainjob.sources import SetBy
from webhook.view import Environment
from webhook.view.fields import Located

# Kubernetes has the same limit for a ValidatingAdmissionPolicy's message.
_MAX_MESSAGE = 5120
# This is longer than any valid name, and keeps a finding small when a name is not valid.
_MAX_ITEM_NAME = 300
# A rule stops at this many, since a finding costs far more than the value that it is about.
MAX_FINDINGS = 300


def evaluate(
    plain: Target, settings: Settings, environment: Environment, only: Collection[str] | None = None
) -> Report:
    """The paths of the findings lead into the document of the object under review. `only` has names of policies."""
    report = Report()
    # The target and its variables, for a policy that does not judge its owner and for one that does.
    shown: dict[bool, tuple[Target, Json]] = {}
    for bound in settings.for_route(plain.request.route):
        if only is not None and bound.policy.name not in only:
            continue
        if (bound.policy.kyverno or plain.controller) and not kyverno.is_for(bound.policy, plain):
            continue
        judges_owner = plain.owner_route is not None and settings.covers(bound, plain.owner_route)
        if judges_owner and plain.derivation is not None and plain.derivation.is_projected:
            continue
        if judges_owner not in shown:
            target = plain.showing_owner() if judges_owner else plain
            shown[judges_owner] = target, variables_for(target.request, target.workload, environment)
        target, variables = shown[judges_owner]
        rules = _rules_for(target, bound.policy, judges_owner)
        if (bound.policy.rules and not rules) or not _can_judge(target, bound, report):
            continue
        for params in params_for(target, bound, environment, report):
            visible: Json | None = variables
            if bound.policy.kyverno:
                visible = kyverno.with_exceptions(variables, target, bound, environment, report)
            if visible is None:
                continue
            scope = scope_for(visible, bound.policy, params, environment)
            if bound.policy.conditions and not _conditions_hold(target, bound, scope, report):
                continue
            report.evaluated += 1
            wording = _PublicWording(bound.policy, scope, target) if environment.needs_public_forms else None
            for rule in rules:
                findings = _run_rule(bound, rule, scope, report, wording)
                if not findings and not target.incomplete:
                    continue
                if METER in scope:
                    # The next rule fails if this has used up the budget.
                    scope[METER].left -= tenants.COST_OF_A_FINDING * len(findings)
                if findings:
                    inputs = _inputs_here(target, bound.policy, rule)
                    terms = bound.policy.kyverno
                    expiry = kyverno.last_expiry(variables, target, terms, environment) if terms else None
                    findings = [finding._replace(inputs=inputs, exception_expired_on=expiry) for finding in findings]
                if findings and target.derivation:
                    findings = [_in_reviewed_object(finding, target.derivation) for finding in findings]
                if target.incomplete and (target.derivation or rule.inputs.needs_runtime):
                    findings = _certain_findings(findings, target.incomplete, bound, rule, report)
                report.findings += findings
            for key, program in bound.policy.annotations:
                annotate(bound, key, program, scope, report, wording.scope if wording else None)
    return report


def _conditions_hold(target: Target, bound: BoundPolicy, scope: Json, report: Report) -> bool:
    """A condition about what a missing runtime would supply neither rules a policy out nor fails it."""
    problem, inputs = target.runtime_problem, bound.policy.condition_inputs
    if problem is None or not (inputs.needs_runtime or (target.derivation and "spec" in inputs.field_names)):
        return conditions_hold(bound, scope, report)
    if conditions_hold(bound, scope, Report()):
        return True
    report.add_missing_runtime(bound, strongest_action(bound.policy), problem)
    return False


def _rules_for(target: Target, policy: Policy, judges_owner: bool) -> Sequence[Rule]:
    """All of them, except on a JobSet that Trainer has yet to write."""
    rules: Sequence[Rule] = policy.rules
    if target.derivation is None or target.derivation.is_projected:
        return rules
    if target.request.operation == UPDATE:
        # What an update may change is a matter for the TrainJob's own rules.
        rules = [rule for rule in rules if not rule.inputs.compares]
    if judges_owner and target.incomplete:
        # Without its runtime, the JobSet has nothing that the TrainJob has not shown, apart from the form of its spec.
        rules = [rule for rule in rules if rule.inputs.reads_spec]
    return rules


def _can_judge(target: Target, bound: BoundPolicy, report: Report) -> bool:
    """A Pod or a Job that does not exist yet may lack what a policy needs."""
    if target.derivation is None or not target.derivation.is_projected:
        return not bound.policy.is_api_servers
    if not bound.projects_pods:
        return False
    if target.runtime_problem:
        report.add_missing_runtime(bound, strongest_action(bound.policy), target.runtime_problem)
        return False
    if not target.request.namespace and matching.depends_on_namespace(bound.policy):
        report.add_missing_namespace(bound)
        return False
    if target.may_be_mutated_further and bound.policy.is_api_servers:
        report.add_unchecked("one of the cluster's mutating policies could not be predicted", bound.policy.name)
        return False
    return True


class _PublicWording:
    """Works out a policy's messages and fields a second time, without the cluster. It has no say in the verdict."""

    def __init__(self, policy: Policy, scope: Json, target: Target) -> None:
        self._policy, self._full_scope, self._target = policy, scope, target
        self._items: dict[str, list[Any]] = {}

    @lazy
    def scope(self) -> Json:
        scope = self._full_scope
        if self._target.before_prediction is not None:
            scope = scope | {"object": self._target.before_prediction, "workload": None}
        return public_scope(scope, self._policy, is_sent=self._target.derivation is None)

    def added_to(self, finding: Finding, rule: Rule, position: int, count: int) -> Finding:
        """The finding is about the item at `position` of the rule's `count`."""
        if rule.name not in self._items:
            self._items[rule.name] = self._items_of(rule)
        items = self._items[rule.name]
        scope = self.scope | {"item": items[position]} if len(items) == count else self.scope
        if finding.outcome is Outcome.VIOLATION:
            finding = finding._replace(message=private(finding.message, self._message(rule, scope, finding.message)))
        return finding._replace(is_field_public=finding.field in (None, _field(rule, scope)) or self._has(finding))

    def _items_of(self, rule: Rule) -> list[Any]:
        try:
            return items_of(rule.for_each, self.scope)
        except FAILURES:
            return []

    def _message(self, rule: Rule, scope: Json, full: str) -> str:
        text, fixed = text_of(rule.message_program, scope), _fixed_message(rule, scope.get("item"))
        if rule.message_program is None and "item" in scope:
            return fixed
        if text and self._policy.kyverno:
            return shorten(" ".join(text.split()), _MAX_MESSAGE)
        if _is_usable(text):
            return text
        return fixed if fixed == full else fixed + SEE_CHECK

    def _has(self, finding: Finding) -> bool:
        """Whether the finding's field is one that the object has."""
        is_whole_path = format_path(finding.path) == finding.field
        return is_whole_path and lookup(self._target.request.object, finding.path) is not None


def _run_rule(
    bound: BoundPolicy, rule: Rule, scope: Json, report: Report, wording: _PublicWording | None
) -> list[Finding]:
    findings: list[Finding] = []
    try:
        # Most rules are about a list that is empty.
        if not (listed := items_of(rule.for_each, scope)):
            return findings
        for position, _ in enumerate(each_item(listed, scope)):
            if len(findings) == MAX_FINDINGS:
                findings.append(_cut_short(bound, rule, listed[position:]))
                break
            try:
                holds = rule.test is not None and rule.test.evaluate(scope)
                finding = None if holds is True or as_bool(holds) else _violation(bound, rule, scope)
            except EvalError as error:
                finding = report.failure(bound, rule.name, rule.action, error, rule.source)
            if finding is None:
                continue
            if finding.outcome in ABOUT_THE_OBJECT:
                finding = _about_item(finding, rule, scope)
                finding = wording.added_to(finding, rule, position, len(listed)) if wording else finding
            findings.append(finding)
    except FAILURES as error:
        if failure := report.failure(bound, rule.name, rule.action, error, rule.source):
            findings.append(failure)
    return findings


def _cut_short(bound: BoundPolicy, rule: Rule, unseen: list[Any]) -> Finding:
    """It stands for the unseen items, so it has the strongest action that any of them could have had."""
    actions = {_action_on(item, rule) for item in unseen}
    message = f"this rule stopped after {MAX_FINDINGS} findings; fix those to see whether it has more"
    finding = finding_of(bound, rule.name, strongest(list(actions)), public(message))
    return finding._replace(reason=rule.reason, outcome=Outcome.CUT_SHORT)


def _inputs_here(target: Target, policy: Policy, rule: Rule) -> RuleInputs:
    """A creation has nothing to be compared with, and a policy that selects objects reads their labels."""
    inputs = rule.inputs._replace(compares=rule.inputs.compares and target.request.old is not None)
    if matching.selects_objects(policy):
        return inputs._replace(reads_metadata=True, field_names=inputs.field_names | {"labels"})
    return inputs


def _violation(bound: BoundPolicy, rule: Rule, scope: Json) -> Finding:
    if bound.policy.kyverno:
        message = shorten(kyverno.message_of(rule, scope), _MAX_MESSAGE)
        return finding_of(bound, rule.name, rule.action, message)
    message = text_of(rule.message_program, scope)
    if not _is_usable(message):
        message = _fixed_message(rule, scope["item"])
    return finding_of(bound, rule.name, _action_on(scope["item"], rule), message)._replace(reason=rule.reason)


def _is_usable(message: str) -> bool:
    return bool(message) and "\n" not in message and len(message.encode()) <= _MAX_MESSAGE


def _fixed_message(rule: Rule, item: Any) -> str:
    """For a rule that has no messageExpression, or one that fails."""
    return rule.message or str(_field_of(item, "message") or f"reported by {rule.source.strip()}")


def _action_on(item: Any, rule: Rule) -> str:
    return rule.action_if_certain if rule.action_if_certain and _field_of(item, "certain") is True else rule.action


def _field(rule: Rule, scope: Json) -> str | None:
    return text_of(rule.field_program, scope) or _items_own_field(scope.get("item"), scope["workload"])


def _about_item(finding: Finding, rule: Rule, scope: Json) -> Finding:
    """A path is a string in CEL, which a rule may have added to. This is the one place where it is read back."""
    item, field = scope["item"], _field(rule, scope) or ""
    if type(item) in (str, int):
        names: tuple[object, ...] = (item,)
    else:
        names = tuple(repr(_field_of(item, key))[:_MAX_ITEM_NAME] for key in ("job", "name"))
    line = item.line if isinstance(item, Located) else 0
    return finding._replace(path=parse_path(field), spelling=field, item=names, line_in_field=line)


def _field_of(item: Any, name: str) -> Any:
    if isinstance(item, Struct):
        return item[name] if name in item.fields else None
    return item.get(name) if type(item) is dict else None


def _items_own_field(item: Any, view: Any) -> str | None:
    """An item that a policy built itself may have a `path` that is no field of the object, as a hostPath does."""
    path = _field_of(item, "path")
    roots = ("spec", "metadata", view["path"].partition(".")[0]) if view is not None else ()
    return path if type(path) is str and path.startswith(roots) else None


def _in_reviewed_object(finding: Finding, derivation: Derivation) -> Finding:
    if finding.field and not derivation.is_projected:
        return finding.at((*derivation.path, *finding.path))
    finding = finding._replace(message=derivation.title + public(": ") + finding.message)
    if not derivation.is_projected:
        return finding
    written_at = derivation.field_paths.get(finding.path[0]) if finding.path else None
    path = derivation.path if written_at is None else (*written_at, *finding.path[1:])
    return finding.at(path)._replace(item=(derivation.title, *finding.item))


def _certain_findings(
    findings: list[Finding], trainjob: TrainJob, bound: BoundPolicy, rule: Rule, report: Report
) -> list[Finding]:
    """Those that hold whatever the unseen runtime has, because they are about a value that the TrainJob itself sets."""
    assert trainjob.runtime_problem is not None
    report.add_missing_runtime(bound, rule.action, trainjob.runtime_problem)

    def is_about_own_value(finding: Finding) -> bool:
        is_set = bool(finding.path) and lookup(trainjob.defaulted, finding.path) is not None
        return is_set and finding.outcome is Outcome.VIOLATION and trainjob.origin(finding.path).set_by is SetBy.AUTHOR

    unfinished = (Outcome.TIMEOUT, Outcome.CUT_SHORT)
    return [finding for finding in findings if finding.outcome in unfinished or is_about_own_value(finding)]
