"""A review's way through the stages. Each takes data and returns data, and only this module calls them.

    read facts -> mutate -> expand -> evaluate -> tolerate -> verdict

The API server calls twice for each write. The first call stops after `mutate`. In the second the object is mutated
already, so `mutate` only works out what will be done to its child.
"""

import dataclasses
from collections.abc import Collection

from webhook.apiserver.shape import Malformed
from webhook.apiserver.sizes import TooLarge
from webhook.cluster.interface import Cluster, ReadFailed, Unknown
from webhook.deadline import OutOfTime
from webhook.engine import disclosure, kyverno, oversize, scaling
from webhook.engine.evaluate import evaluate
from webhook.engine.expand import expand, once_kueue_lets_go
from webhook.engine.mutation import mutate_object, with_mark, with_mutated_child
from webhook.engine.mutation.withheld import report_withheld
from webhook.engine.read_facts import note_failed_read, read_facts
from webhook.engine.report import Report
from webhook.engine.request import CREATE, Facts, Request
from webhook.engine.tenants import with_full_meter
from webhook.engine.tolerate import Judged, Precedents, Writer, tolerate, tolerate_failed_reads
from webhook.engine.verdict import ENGINE, Finding, Outcome, Verdict
from webhook.engine.waivers import apply_exceptions
from webhook.kinds.model import Provenance
from webhook.paths import Json, lookup, with_value
from webhook.policy.config import Waiver
from webhook.policy.matching import Route
from webhook.policy.model import ACTIONS, DENY, WARN
from webhook.policy.ruleset import RuleSet, Settings
from webhook.scheduling.flavors import KUEUE, MULTIKUEUE
from webhook.text import private, public
from webhook.workload import footprints, updates
from webhook.workload.model import Workload, name_of

_NOT_JUDGED = (Outcome.MALFORMED, Outcome.TOO_LARGE)


def mutate(request: Request, rules: RuleSet, cluster: Cluster) -> Verdict:
    """Denies only what it cannot mutate. All that is wrong with an object is for `validate` to say."""
    try:
        facts, report = read_facts(request, rules, cluster)
        oversize.check_sizes(facts)
        manifest, problems = mutate_object(facts)
        if facts.workload is not None and manifest is not None:
            if facts.settings.withheld:
                problems.extend(report_withheld(facts.workload, manifest, facts))
            manifest = with_mark(facts.workload.edited(manifest), facts, rules.kinds)
    except (TooLarge, OutOfTime) as error:
        least = facts.workload and facts.workload.edited(oversize.with_least_mutation(facts.workload, facts))
        verdict = _not_judged(error, least, facts)
        # The validating call gives the warning.
        return verdict._replace(findings=[], object=least.manifest) if least and verdict.allowed else verdict
    except Malformed as error:
        return _malformed(error, request, rules)
    report.extend(problems)
    verdict = _verdict(report, manifest, facts, rules)
    if facts.skipped and request.operation == CREATE:
        waivers = [*verdict.waivers, *(skipped.waiver for skipped in facts.skipped)]
        return verdict._replace(waivers=list(dict.fromkeys(waivers)))
    return verdict


def validate(request: Request, rules: RuleSet, cluster: Cluster) -> Verdict:
    if request.subresource == scaling.SCALE and rules.kinds.served_as(request.resource):
        return disclosure.of_stored_object(_validate_scale(request, rules, cluster))._replace(object=request.object)
    try:
        facts, report = read_facts(request, rules, cluster)
        if facts.judged_maker is not None:
            return _verdict(report, request.object, facts, rules)._replace(evaluated=1)
        oversize.check_sizes(facts)
        if facts.workload is None:
            report.extend(_findings_on_all_targets(request, None, facts))
        else:
            versions = _now_and_after_eviction(facts.workload, facts)
            oversize.check_children(versions, facts)
            report.findings += _record_problems(facts.workload, facts)
            _note_if_no_pods_are_found(facts.workload, report)
            for version in versions:
                report.extend(_findings_after_tolerance(version, facts))
    except (TooLarge, OutOfTime) as error:
        return _not_judged(error, facts.workload, facts)
    except Malformed as error:
        return _malformed(error, request, rules)
    return _verdict(report, request.object, facts, rules)


def _validate_scale(request: Request, rules: RuleSet, cluster: Cluster) -> Verdict:
    report = Report()
    try:
        if update := scaling.as_update_of_object(request, rules.kinds, cluster):
            return validate(update, rules, cluster)
    except (Unknown, ReadFailed) as error:
        note_failed_read(error, report)
    except Malformed as error:
        return _malformed(error, request, rules)
    return Verdict(report.findings, list(report.unchecked), request.object, [], {}, 0)


def review(request: Request, rules: RuleSet, cluster: Cluster) -> Verdict:
    """Mutates and then validates, as the API server would."""
    if request.object is None:
        return validate(request, rules, cluster)
    first = mutate(request, rules, cluster)
    if first.object is None or any(finding.outcome in _NOT_JUDGED for finding in first.findings):
        return first
    request = request._replace(object=first.object)
    if not lookup(first.object, ("metadata", "name")) and (name := name_of(first.object)):
        request = request._replace(name=name, object=with_value(first.object, ("metadata", "name"), name))
    second = validate(request, rules, cluster)
    return Verdict(
        _once_each(first.findings + second.findings),
        list(dict.fromkeys(second.unchecked + first.unchecked)),
        first.object,
        list(dict.fromkeys(first.waivers + second.waivers)),
        second.annotations,
        first.evaluated + second.evaluated,
    )


def facts_as_validated(request: Request, rules: RuleSet, cluster: Cluster) -> Facts:
    """What policies would be shown of a request, for commands that look without judging. Raises Malformed."""
    facts, _ = read_facts(request, rules, cluster)
    oversize.check_sizes(facts)
    return facts._replace(workload=facts.workload and _with_mutated_children(facts.workload, facts)[0])


def _note_if_no_pods_are_found(workload: Workload, report: Report) -> None:
    """A misspelt path in a user's description would otherwise admit everything in silence."""
    if workload.kind.provenance is Provenance.USERS_OWN and not any(pods.template for pods in workload.pod_sets):
        description = f"WorkloadKind {workload.kind.resource.full_name}"
        report.add_unchecked(public(f"no pod template was found where {description} has them; check its podSets"))


def _now_and_after_eviction(workload: Workload, facts: Facts) -> list[Workload]:
    """Kueue clears its entry with a write that is never denied, so what that entry hides is judged now as well."""
    if workload.kind.child is None or facts.environment.writer == KUEUE:
        return [workload]
    later = once_kueue_lets_go(workload) if workload.old is None or updates.edits_spec(workload) else None
    return [workload, later] if later else [workload]


def _findings_after_tolerance(written: Workload, facts: Facts) -> Report:
    workload, report = _with_mutated_children(written, facts)
    report.extend(_findings_on_all_targets(facts.request, workload, facts))
    if report.findings and written.old is None and written.record.mutations:
        report.findings = _with_causes(report.findings, workload, written, facts)
    if any(finding.action == DENY for finding in report.findings):
        judged = Judged(workload, report.findings)
        writer = Writer(facts.environment.writer, facts.is_parent_unknown)
        report.findings = tolerate(judged, lambda: _precedents(judged, facts), writer, facts.settings.preemption)
    if workload.kind.child is not None:
        report.findings = [_at_authors_field(finding, workload) for finding in report.findings]
    return report


def _with_causes(findings: list[Finding], workload: Workload, written: Workload, facts: Facts) -> list[Finding]:
    from webhook.engine.causes import with_causes  # Few objects have both a mutation and a finding.

    policies = {finding.policy for finding in findings}

    def judge(version: Workload, trial: Facts) -> tuple[list[Finding], Json]:
        version, report = _with_mutated_children(version, trial)
        report.extend(_findings_on_all_targets(trial.request, version, trial, policies))
        return report.findings, version.defaulted

    return with_causes(findings, workload.defaulted, written, facts, judge)


def _with_mutated_children(workload: Workload, facts: Facts) -> tuple[Workload, Report]:
    """The workload, with each parent in it given the child that its controller will write."""
    if workload.parent is not None:
        parent, _ = with_mutated_child(workload.parent, facts)
        old = workload.old and dataclasses.replace(workload.old, parent=parent)
        return dataclasses.replace(workload, parent=parent, old=old), Report()
    if workload.kind.child is None:
        return workload, Report()
    if workload.old is not None:
        workload = dataclasses.replace(workload, old=with_mutated_child(workload.old, facts)[0])
    mutated, problems = with_mutated_child(workload, facts)
    # A mutation's failure is for a parent's creation to report, and the mutating call has done so if it left a record.
    is_unreported = workload.old is None and not workload.is_stored and workload.record.admitted is None
    return mutated, problems if is_unreported and workload.template else Report()


def _findings_on_all_targets(
    request: Request, workload: Workload | None, facts: Facts, only: Collection[str] | None = None
) -> Report:
    """The findings on an object and on all that it will become."""
    if not facts.settings.has_tenants:
        return _findings_under(facts.settings, request, workload, facts, only)
    # A platform's policy may be one that is ignored when time runs out, so no tenant's gets to use any before it.
    report = _findings_under(facts.settings.without_tenants, request, workload, facts, only)
    report.extend(_findings_under(facts.settings.only_tenants, request, workload, with_full_meter(facts), only))
    return report


def _findings_under(
    settings: Settings, request: Request, workload: Workload | None, facts: Facts, only: Collection[str] | None
) -> Report:
    own, *derived = expand(request, workload, settings, _is_users_edit_of_parent(facts))
    report = evaluate(own, settings, facts.environment, only)
    for target in derived:
        further = evaluate(target, settings, facts.environment, only)
        if workload is not None and workload.kind.child and target.workload is not None and report.findings:
            # A rule that covers both parent and child may find the same thing in each.
            known = {_rule_and_origin(finding, workload) for finding in report.findings}
            further.findings = [f for f in further.findings if _rule_and_origin(f, workload) not in known]
        report.extend(further)
    return report


def _is_users_edit_of_parent(facts: Facts) -> bool:
    workload = facts.workload
    if workload is None or workload.kind.child is None or facts.environment.writer:
        return False
    return updates.edits_spec(workload)


def _rule_and_origin(finding: Finding, workload: Workload) -> object:
    return finding.policy, finding.binding, finding.rule, workload.origin(finding.path)


def _as_precedent(workload: Workload, facts: Facts, policies: Collection[str]) -> Judged:
    return Judged(workload, _findings_on_all_targets(facts.request.about(workload), workload, facts, policies).findings)


def _precedents(judged: Judged, facts: Facts) -> Precedents:
    """Only the policies that deny are run again, since nothing else needs an excuse."""
    workload, precedents = judged.workload, Precedents()
    denying = {finding.policy for finding in judged.findings if finding.action == DENY}
    if workload.old is not None:
        # The stored object is judged as an update that changes nothing, so that the same policies apply to it.
        unchanged = dataclasses.replace(workload.old, old=workload.old)
        precedents = precedents._replace(stored=_as_precedent(unchanged, facts, denying))
    if workload.parent is not None:
        precedents = precedents._replace(from_parent=_as_precedent(workload.parent.as_child(), facts, denying))
    if workload.kind.child is not None:
        child_route = Route(workload.becomes.kind.resource, CREATE)
        bound_here = facts.settings.for_route(facts.request.route)
        if own := denying & {
            bound.policy.name for bound in bound_here if not facts.settings.covers(bound, child_route)
        }:
            plain = _as_precedent(_with_mutated_children(workload.without_additions(), facts)[0], facts, own)
            precedents = precedents._replace(without_additions=plain, parents_own_policies=own)
    return precedents


def _record_problems(workload: Workload, facts: Facts) -> list[Finding]:
    """The mutating call must have recorded what this call judges, but a template can change between the two."""
    admitted = workload.record.admitted if workload.kind.child is not None else None
    if admitted is None or workload.is_stored or facts.environment.writer == MULTIKUEUE:
        return []
    if workload.old is not None and (admitted == workload.old.record.admitted or not admitted.footprint.fixed):
        return []
    if admitted.template == footprints.template_digest(workload):
        return []
    reference = workload.becomes.renderer.template_reference(workload.manifest)
    message = f"{reference.kind} '{reference.name}' changed, or could not be read, during this review; try again"
    return [Finding(ENGINE, "template-changed", DENY, public(message)).at(reference.path)]


def _at_authors_field(finding: Finding, workload: Workload) -> Finding:
    """A finding about a child that does not exist yet, pointed at what the parent's author can change."""
    if not workload.is_in_child(finding.path):
        return finding
    origin = workload.origin(finding.path)
    finding = finding.at(origin.path)
    if not origin.explanation:
        return finding
    source = public(" (") + origin.explanation + public(")")
    return finding._replace(message=finding.message + (source if finding.is_field_public else private(source)))


def _once_each(findings: list[Finding]) -> list[Finding]:
    """A failed read stops many rules, and is reported once for each policy, at its strongest."""
    unique: dict[object, Finding] = {}
    for finding in findings:
        key = finding.policy, finding.binding, finding.rule, finding.message, finding.field
        if key not in unique or ACTIONS.index(finding.action) > ACTIONS.index(unique[key].action):
            unique[key] = finding
    return list(unique.values())


def _verdict(report: Report, manifest: Json | None, facts: Facts, rules: RuleSet) -> Verdict:
    findings = report.findings
    waivers: list[Waiver] = []
    if findings:
        findings = _once_each(tolerate_failed_reads(findings, facts))
        findings, waivers = apply_exceptions(findings, rules.config.waivers, facts.request)
        findings = [disclosure.with_errors_told(finding, facts) for finding in kyverno.as_reported(findings, facts)]
    unchecked = [_unchecked(reason, policies, facts) for reason, policies in report.unchecked.items()]
    unchecked += facts.environment.reads.assumptions + facts.environment.reads.inventory.unchecked
    return Verdict(findings, unchecked, manifest, waivers, report.annotations, report.evaluated)


def _unchecked(reason: str, policies: list[str], facts: Facts) -> str:
    if not policies:
        return reason
    reason = public(reason) if disclosure.can_quote_only_the_request(policies, facts) else reason
    return reason + public(f", so these were not checked in full: {', '.join(policies)}")


def _not_judged(error: TooLarge | OutOfTime, workload: Workload | None, facts: Facts) -> Verdict:
    """A rule that runs out of time has a finding of its own, so OutOfTime comes from the work between the rules."""
    if isinstance(error, TooLarge):
        finding = Finding(ENGINE, "too-large", DENY, "", reason="Invalid", outcome=Outcome.TOO_LARGE)
        finding = disclosure.about_field(finding, error, facts.request)
    else:
        finding = Finding(ENGINE, "timeout", DENY, str(error), outcome=Outcome.TIMEOUT)
    if workload and (reason := oversize.why_it_needs_no_judging(workload, facts.environment.writer)):
        finding = finding._replace(action=WARN, message=finding.message + public(f" (not denied: {reason})"))
    return Verdict([finding], [], facts.request.object, [], {}, 0)


def _malformed(error: Malformed, request: Request, rules: RuleSet) -> Verdict:
    finding = Finding(ENGINE, "malformed", DENY, "", reason="Invalid", outcome=Outcome.MALFORMED)
    finding = disclosure.about_field(finding, error, request)
    if reason := oversize.why_it_needs_no_reading(request, rules):
        finding = finding._replace(action=WARN, message=finding.message + public(f" (not denied: {reason})"))
    return Verdict([finding], [], request.object, [], {}, 0)
