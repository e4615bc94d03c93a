"""Where Kyverno evaluates its policies otherwise than the API server does its own."""

import contextlib
import datetime

from webhook.cel.values import type_name
from webhook.cluster.interface import PODS
from webhook.engine.report import FAILURES, Report
from webhook.engine.request import Derivation, Facts, Request, Target
from webhook.engine.scope import all_hold, strongest_action, variables_for
from webhook.engine.verdict import Finding
from webhook.paths import Json, Path, lookup
from webhook.policy.matching import Route
from webhook.policy.model import ACTIONS, Format, KyvernoTerms, Policy, Rule
from webhook.policy.ruleset import BoundPolicy, Settings
from webhook.text import public
from webhook.view import Environment


def is_for(policy: Policy, target: Target) -> bool:
    terms = policy.kyverno
    if terms is None or (target.controller and target.controller not in terms.pod_controllers):
        return False
    return terms.namespace in ("", target.request.namespace)


def pod_templates(request: Request, settings: Settings) -> list[Target]:
    """Kyverno applies a policy for Pods to Kubernetes' own controllers too, with the template in the Pod's place."""
    controller = request.resource.group, request.resource.plural
    if request.object is None or request.subresource:
        return []
    for bound in settings.for_route(Route(PODS, request.operation)):
        if bound.policy.kyverno and (path := bound.policy.kyverno.pod_controllers.get(controller)):
            old = request.old and _as_pod(request.old, path, request.namespace)
            write = request._replace(resource=PODS, object=_as_pod(request.object, path, request.namespace), old=old)
            derivation = Derivation(path, public("its pods"), is_projected=True)
            return [Target(write, None, derivation, controller=controller, controllers_write=request)]
    return []


def _as_pod(manifest: Json, path: Path, namespace: str) -> Json:
    metadata = lookup(manifest, (*path, "metadata"))
    metadata = (metadata if type(metadata) is dict else {}) | {"namespace": namespace}
    return manifest | {"metadata": metadata, "spec": lookup(manifest, (*path, "spec"))}


def with_exceptions(
    variables: Json, target: Target, bound: BoundPolicy, environment: Environment, report: Report
) -> Json | None:
    """The variables, with what the matching PolicyExceptions allow. None if the policy is not to run."""
    assert bound.policy.kyverno is not None
    seen = _seen_by_exceptions(variables, target, environment)
    matching, failures = [], []
    for exception in bound.policy.kyverno.exceptions:
        try:
            if not exception.has_expired() and all_hold(exception.conditions, seen):
                matching.append(exception)
        except FAILURES as error:
            failures.append((exception, error))
    if matching:
        used = report.annotations.setdefault((bound.policy.name, "exception"), [])
        used += [public(exception.name) for exception in matching if exception.name not in used]
    if any(exception.lifts_policy for exception in matching):
        report.evaluated += 1
        return None
    for exception, failure in failures:
        report.add_failure(bound, f"exception {exception.name}", strongest_action(bound.policy), failure)
    allowed = {
        "allowedImages": [image for exception in matching for image in exception.images],
        "allowedValues": [value for exception in matching for value in exception.values],
    }
    return variables | {"exceptions": allowed}


def last_expiry(variables: Json, target: Target, terms: KyvernoTerms, environment: Environment) -> datetime.date | None:
    """The last day on which an exception expired that would have lifted the policy for this target."""
    days = []
    for exception in terms.exceptions:
        if exception.expires is not None and exception.has_expired() and exception.lifts_policy:
            # An exception that has expired has no say in the verdict, even by failing.
            with contextlib.suppress(*FAILURES):
                if all_hold(exception.conditions, _seen_by_exceptions(variables, target, environment)):
                    days.append(datetime.date(1970, 1, 1) + datetime.timedelta(seconds=exception.expires))
    return max(days, default=None)


def _seen_by_exceptions(variables: Json, target: Target, environment: Environment) -> Json:
    return variables_for(target.controllers_write, None, environment) if target.controllers_write else variables


def message_of(rule: Rule, scope: Json) -> str:
    """A messageExpression that fails gives its error, and not the rule's `message`."""
    if rule.message_program is None:
        return rule.message
    try:
        text = rule.message_program.evaluate(scope)
    except FAILURES as error:
        return f"{rule.name} failed, and so did its messageExpression: {error}"
    if type(text) is not str:
        return f"{rule.name} failed, and its messageExpression gives {type_name(text)}, not a string"
    return " ".join(text.split()) or f"{rule.name} failed"


def as_reported(findings: list[Finding], facts: Facts) -> list[Finding]:
    """Of one policy's findings on one target, Kyverno reports the first, because it stops there.

    Here all are found and the rest dropped last, or a first one that is tolerated or excepted would hide a new one.
    """
    if all(finding.format is not Format.KYVERNO for finding in findings):
        return findings
    silent = set()
    if facts.request.stored:
        policies = (bound.policy for bound in facts.settings.policies)
        silent = {policy.name for policy in policies if policy.kyverno and not policy.kyverno.judges_stored_objects}
    kept: dict[object, Finding] = {}
    for index, finding in enumerate(findings):
        key = (finding.policy, finding.path, finding.item) if finding.format is Format.KYVERNO else index
        is_stronger = key not in kept or ACTIONS.index(finding.action) > ACTIONS.index(kept[key].action)
        if is_stronger and finding.policy not in silent:
            kept[key] = finding
    return list(kept.values())
