"""Works out what the cluster's own mutating policies will make of a workload's Jobs and Pods. Nothing is written."""

from webhook.cluster.interface import JOBS, PODS, Resource
from webhook.engine.mutation import projecting
from webhook.engine.mutation.by_policy import in_running_order
from webhook.engine.report import FAILURES, Report
from webhook.engine.request import Facts
from webhook.kube.errors import CannotJudge
from webhook.policy.model import DENY
from webhook.preflight.environment import Prediction
from webhook.trainjob.model import runtime_problem
from webhook.workload.additions import WholePods
from webhook.workload.model import Workload


def with_predictions(workload: Workload | None, facts: Facts) -> tuple[Facts, Report]:
    """The facts, whose environment has the prediction for the workload, and for its old version if that is compared."""
    report, before = Report(), Report()
    if workload is None or not facts.settings.predicted or (workload.old and not workload.changes):
        return facts, report
    versions = {workload: report} | ({workload.old: before} if workload.old and facts.write.gets_preflight else {})
    predictions = {each: _predicted(each, facts, own) for each, own in versions.items() if not runtime_problem(each)}
    # A policy that fails keeps the pods from being created. As with an obstacle, only a new failure is told.
    report.findings = [finding for finding in report.findings if finding not in before.findings]
    facts = facts._replace(environment=facts.environment._replace(predictions=predictions))
    return facts, report if facts.write.gets_preflight else Report()


def _predicted(workload: Workload, facts: Facts, report: Report) -> Prediction:
    whole = WholePods(workload).workload
    with_jobs = _after_policies(whole, JOBS, facts, report)
    with_pods = _after_policies(with_jobs, PODS, facts, report)
    return Prediction(whole, with_jobs, with_pods, is_whole=not report.unchecked and not report.findings)


def _after_policies(workload: Workload, resource: Resource, facts: Facts, report: Report) -> Workload:
    for bound, mutation in in_running_order(facts.settings.predicted):
        try:
            mutated = projecting.on_templates(workload, resource, bound, mutation, facts.environment, report)
            _ = mutated.pod_sets
            workload = mutated
        except FAILURES as error:
            report.add_failure(bound, mutation.name, DENY, error)
        except CannotJudge:
            report.add_unchecked(
                "what the cluster makes of the pods is more than traingate can read", bound.policy.name
            )
    return workload
