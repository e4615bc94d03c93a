"""The line from a classified write to its findings. Each stage takes data and returns data, and only this calls them.

mutate -> expand -> evaluate -> ratchet

The object is mutated already when it is judged, so the first of these only works out a TrainJob's JobSet, and what
the cluster's own mutating policies will do to the Jobs and Pods.
"""

from collections.abc import Collection

from webhook.engine.evaluate import evaluate
from webhook.engine.expand import expand
from webhook.engine.mutation import with_mutated_jobset, with_predictions
from webhook.engine.ratchet import Judged, ratchet
from webhook.engine.report import Report
from webhook.engine.request import Facts, Request
from webhook.engine.tenants import with_full_meter
from webhook.engine.verdict import Finding
from webhook.engine.writes import Effect, Writer
from webhook.policy.model import DENY
from webhook.policy.ruleset import Settings
from webhook.trainjob.model import TrainJob
from webhook.workload.model import Workload


def judge(written: Workload, request: Request, facts: Facts) -> tuple[Workload, Report]:
    """The findings' paths lead into the document of the workload that it gives."""
    workload, report = with_mutated_jobset(written, facts)
    report.extend(findings_on(workload, request, facts))
    if all(finding.action != DENY for finding in report.findings):
        return workload, report
    judged, comparisons = ratchet(Judged(workload, report.findings), facts)
    for comparison in comparisons:
        if any(finding.action == DENY and finding.policy in comparison.policies for finding in judged.findings):
            versions = (_judge_version(version, comparison.policies, request, facts) for version in comparison.versions)
            judged = comparison.applied_to(judged, versions)
    report.findings = judged.findings
    return workload, report


def _judge_version(version: Workload, policies: Collection[str], request: Request, facts: Facts) -> Judged:
    version = with_mutated_jobset(version, facts)[0] if isinstance(version, TrainJob) else version
    return Judged(version, findings_on(version, request.about(version), facts, policies).findings)


def findings_on(
    workload: Workload | None, request: Request, facts: Facts, only: Collection[str] | None = None
) -> Report:
    """Those on an object and on all that it will become, before any is excused. `only` has names of policies."""
    facts, report = with_predictions(workload, facts)
    report.findings = [finding for finding in report.findings if only is None or finding.policy in only]
    if not facts.settings.has_tenants:
        report.extend(_findings_under(facts.settings, request, workload, facts, only))
        return report
    # A platform's policy may be one that is ignored when time runs out, so no tenant's gets to use any before it.
    report.extend(_findings_under(facts.settings.without_tenants, request, workload, facts, only))
    report.extend(_findings_under(facts.settings.only_tenants, request, workload, with_full_meter(facts), only))
    return report


def _findings_under(
    settings: Settings, request: Request, workload: Workload | None, facts: Facts, only: Collection[str] | None
) -> Report:
    is_users_edit = facts.write.writer is Writer.USER and facts.write.effect is Effect.EDIT
    prediction = facts.environment.predictions.get(workload) if workload else None
    own, *derived = expand(request, workload, settings, is_users_edit, prediction)
    report = evaluate(own, settings, facts.environment, only)
    for target in derived:
        further = evaluate(target, settings, facts.environment, only)
        if isinstance(workload, TrainJob) and target.workload is not None and report.findings:
            # A rule that covers both TrainJobs and JobSets may find the same thing in each.
            known = {place for finding in report.findings for place in _places_of(finding, workload)}
            further.findings = [f for f in further.findings if known.isdisjoint(_places_of(f, workload))]
        report.extend(further)
    return report


def _places_of(finding: Finding, trainjob: TrainJob) -> list[object]:
    """Where the value comes from and, since the JobSet is shown with the TrainJob's metadata, where it stands."""
    rule, path = (finding.policy, finding.binding, finding.rule), finding.path
    in_own_object = path[len(trainjob.inner_path) :] if trainjob.is_in_jobset(path) else path
    return [(rule, trainjob.origin(path)), (rule, in_own_object)]
