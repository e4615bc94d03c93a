"""The API server's two calls for a write.

    /mutate     classify -> mutate                                      -> verdict
    /validate   classify -> mutate -> expand -> evaluate -> ratchet     -> verdict

`classify.py` has the first stage, and `writes.py` the table that the others follow. `judging.py` runs those of
/validate. `attribution.py` stands above the line: it runs it again with other mutations, and changes no verdict.
"""

from webhook.cluster.interface import Cluster, ReadFailed, Unknown
from webhook.deadline import OutOfTime
from webhook.engine import attribution, classify, disclosure, kyverno, limits
from webhook.engine.classify import as_meant, classified, note_failed_read, read_facts
from webhook.engine.exceptions import apply_exceptions, with_expiry_told
from webhook.engine.judging import findings_on, judge
from webhook.engine.mutation import mutate_object, with_mutated_jobset, with_predictions
from webhook.engine.ratchet import WHY_ALL_IS_EXCUSED, as_warning, without_waiting_for_reads
from webhook.engine.report import Report
from webhook.engine.request import Facts, Request
from webhook.engine.verdict import ENGINE, Finding, Outcome, Verdict
from webhook.engine.writes import Effect, Mutations, Ratcheting, Writer, classify_as_written
from webhook.kinds.model import Provenance
from webhook.kube import shape
from webhook.kube.shape import Malformed
from webhook.kube.sizes import TooLarge
from webhook.paths import Json, lookup, with_value
from webhook.policy.config import PolicyException
from webhook.policy.model import ACTIONS, DENY
from webhook.policy.ruleset import RuleSet
from webhook.text import private, public
from webhook.trainjob import admitted
from webhook.trainjob.model import TrainJob
from webhook.trainjob.runtimes import RUNTIME_REF, runtime_reference
from webhook.workload import applied
from webhook.workload.model import Workload, name_of

_NOT_JUDGED = (Outcome.MALFORMED, Outcome.TOO_LARGE)
_BEFORE_POLICIES = ", so these were not checked in full: "


def mutate(request: Request, rules: RuleSet, cluster: Cluster) -> Verdict:
    """Denies only what it cannot mutate. All that is wrong with an object is for `validate` to say."""
    try:
        as_sent, report = read_facts(request, rules, cluster)
        limits.check_sizes(as_sent)
        facts = classified(as_meant(as_sent), rules, report)
        manifest, problems = mutate_object(facts)
        if manifest is not None and facts.settings.audit_only:
            problems.extend(attribution.report_audit_only(manifest, facts))
    except (TooLarge, OutOfTime) as error:
        sent = as_sent.workload
        least = sent and sent.edited(limits.with_least_mutation(sent, as_sent.write.writer))
        verdict = _not_judged(error, least, as_sent)
        # The validating call gives the warning.
        return verdict._replace(findings=[], object=least.manifest) if least and verdict.allowed else verdict
    except Malformed as error:
        return _malformed(error, request, rules)
    report.extend(problems)
    verdict = _verdict(report, manifest, facts, rules)
    if facts.skipped and facts.write.mutations in (Mutations.RUN, Mutations.AFRESH):
        exceptions = [*verdict.exceptions, *(skipped.exception for skipped in facts.skipped)]
        return verdict._replace(exceptions=list(dict.fromkeys(exceptions)))
    return verdict


def validate(request: Request, rules: RuleSet, cluster: Cluster) -> Verdict:
    if request.subresource == classify.SCALE and rules.kinds.served_as(request.resource):
        return disclosure.of_stored_object(_validate_scale(request, rules, cluster))._replace(object=request.object)
    try:
        facts, report = read_facts(request, rules, cluster)
        if facts.judged_owner is not None:
            return _verdict(report, request.object, facts, rules)._replace(evaluated=1)
        limits.check_sizes(facts)
        facts = classified(facts, rules, report)
        if facts.workload is None:
            report.extend(findings_on(None, request, facts))
        else:
            _judge_workload(facts.workload, facts, report)
    except (TooLarge, OutOfTime) as error:
        return _not_judged(error, facts.workload, facts)
    except Malformed as error:
        return _malformed(error, request, rules)
    return _verdict(report, request.object, facts, rules)


def _validate_scale(request: Request, rules: RuleSet, cluster: Cluster) -> Verdict:
    report = Report()
    try:
        if update := classify.as_update_of_object(request, rules.kinds, cluster):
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
        _each_reason_once(second.unchecked + first.unchecked),
        first.object,
        list(dict.fromkeys(first.exceptions + second.exceptions)),
        second.annotations,
        first.evaluated + second.evaluated,
    )


def facts_as_validated(request: Request, rules: RuleSet, cluster: Cluster) -> Facts:
    """What policies would be shown of a request, for commands that look without judging. Raises CannotJudge."""
    facts, report = read_facts(request, rules, cluster)
    limits.check_sizes(facts)
    facts = classified(facts, rules, report)
    workload = facts.workload and with_mutated_jobset(facts.workload, facts)[0]
    return with_predictions(workload, facts._replace(workload=workload))[0]


def _judge_workload(written: Workload, facts: Facts, report: Report) -> None:
    versions = [written, *filter(None, [_once_kueue_lets_go(written, facts)])]
    limits.check_jobsets(versions, facts)
    report.findings += _runtime_changed(written, facts)
    _note_if_no_pods_are_found(written, report)
    for version in versions:
        workload, found = judge(version, facts.request, facts)
        if found.findings and version.old is None and version.record.mutations:
            found.findings = attribution.with_policies_causes(found.findings, workload, version, facts)
        if isinstance(workload, TrainJob):
            found.findings = [_at_authors_field(finding, workload) for finding in found.findings]
        report.extend(found)


def _once_kueue_lets_go(workload: Workload, facts: Facts) -> TrainJob | None:
    """Kueue clears its patch of a TrainJob with a write that is never denied, so what that hides is judged now too."""
    is_authors = facts.write.writer is not Writer.KUEUE and facts.write.effect in (Effect.CREATE, Effect.EDIT)
    return admitted.once_kueue_lets_go(workload) if is_authors and isinstance(workload, TrainJob) else None


def _note_if_no_pods_are_found(workload: Workload, report: Report) -> None:
    """A misspelt path in a user's description would otherwise admit everything in silence."""
    if workload.kind.provenance is Provenance.USERS_OWN and not any(pods.template for pods in workload.pod_sets):
        description = f"WorkloadKind {workload.kind.resource.full_name}"
        report.add_unchecked(public(f"no pod template was found where {description} has them; check its podSets"))


def _runtime_changed(workload: Workload, facts: Facts) -> list[Finding]:
    if not isinstance(workload, TrainJob) or facts.write.writer is Writer.MULTIKUEUE:
        return []
    if not admitted.has_runtime_changed_since_mutation(workload):
        return []
    message = (
        f"{runtime_reference(workload.manifest).title} changed, or could not be read, during this review; try again"
    )
    return [Finding(ENGINE, "template-changed", DENY, public(message)).at(RUNTIME_REF)]


def _at_authors_field(finding: Finding, trainjob: TrainJob) -> Finding:
    """A finding about a JobSet that does not exist yet, or about our patch, pointed at what the author can change."""
    origin = trainjob.origin_as_shown(finding.path)
    if origin.path == finding.path:
        return finding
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
    findings, reads = report.findings, facts.environment.reads
    exceptions: list[PolicyException] = []
    if findings:
        findings = _once_each(without_waiting_for_reads(findings, facts.write))
        findings, exceptions = apply_exceptions(findings, rules.config.exceptions, facts.request)
        findings = [disclosure.with_errors_told(finding, facts) for finding in kyverno.as_reported(findings, facts)]
        findings = with_expiry_told(findings, rules.config.exceptions, facts.request)
    unchecked = [_unchecked(reason, policies, facts) for reason, policies in report.unchecked.items()]
    unchecked += reads.assumptions + reads.inventory.unchecked
    return Verdict(findings, unchecked, manifest, exceptions, report.annotations, report.evaluated)


def _unchecked(reason: str, policies: list[str], facts: Facts) -> str:
    if not policies:
        return reason
    reason = public(reason) if disclosure.can_quote_only_the_request(policies, facts) else reason
    return reason + public(_BEFORE_POLICIES + ", ".join(policies))


def _each_reason_once(unchecked: list[str]) -> list[str]:
    """Both calls may give one reason, each with the policies that it could not run."""
    merged: dict[str, str] = {}
    for text in unchecked:
        reason, _, policies = text.partition(_BEFORE_POLICIES)
        earlier = merged.setdefault(reason, text)
        listed = earlier.partition(_BEFORE_POLICIES)[2]
        if more := [name for name in policies.split(", ") if name and name not in listed.split(", ")]:
            merged[reason] = earlier + public((", " if listed else _BEFORE_POLICIES) + ", ".join(more))
    return list(merged.values())


def _not_judged(error: TooLarge | OutOfTime, workload: Workload | None, facts: Facts) -> Verdict:
    """A rule that runs out of time has a finding of its own, so OutOfTime comes from the work between the rules."""
    if isinstance(error, TooLarge):
        finding = Finding(ENGINE, "too-large", DENY, "", reason="Invalid", outcome=Outcome.TOO_LARGE)
        finding = disclosure.about_field(finding, error, facts.request)
    else:
        finding = Finding(ENGINE, "timeout", DENY, str(error), outcome=Outcome.TIMEOUT)
    return Verdict([_unless_all_is_excused(finding, workload, facts.write.writer)], [], facts.request.object, [], {}, 0)


def _malformed(error: Malformed, request: Request, rules: RuleSet) -> Verdict:
    """An object may be older than the description that cannot read it, and must still be stopped."""
    finding = Finding(ENGINE, "malformed", DENY, "", reason="Invalid", outcome=Outcome.MALFORMED)
    finding = disclosure.about_field(finding, error, request)
    kind, new, old = rules.kinds.find(request.resource), request.object, request.old
    if kind is not None and kind.provenance is not Provenance.ALWAYS_ON and new is not None and old is not None:
        has_sound_metadata = all(shape.fits(version, {"metadata": shape.OBJECT_METADATA}) for version in (new, old))
        if has_sound_metadata and lookup(new, applied.ANNOTATION) == lookup(old, applied.ANNOTATION):
            finding = _unless_all_is_excused(finding, Workload(kind, new, Workload(kind, old)), Writer.USER)
    return Verdict([finding], [], request.object, [], {}, 0)


def _unless_all_is_excused(finding: Finding, workload: Workload | None, writer: Writer) -> Finding:
    """No rule could have denied such a write, so it need not be judged."""
    write = workload and classify_as_written(workload, writer)
    if write and write.treatment.ratcheting is Ratcheting.ALL:
        return as_warning(finding, WHY_ALL_IS_EXCUSED[write.effect])
    return finding
