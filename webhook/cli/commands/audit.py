"""`traingate audit`."""

import re
from collections.abc import Sequence

import click

from webhook.cli import cluster_rules, clusters, options, terminal
from webhook.cli.policy_reports import Gaps, PolicyReport, ReportWriter, report_on
from webhook.cli.reports import report, text
from webhook.cli.results import Run, result_of
from webhook.cluster.interface import Frozen
from webhook.engine import Finding
from webhook.engine.stored import Extent, submitter_of
from webhook.manifests.document import InputError
from webhook.manifests.writing import to_yaml
from webhook.offline.auditing import Sweep
from webhook.policy.loading import Sources
from webhook.policy.ruleset import RuleSet
from webhook.text import suggestion

_POLICY_REPORT = "policyreport"
_REPORTER = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_CHECK_ACCESS = "check the kubeconfig and your permissions"


def _valid_reporter(context: click.Context, parameter: click.Parameter, name: str) -> str:
    """It becomes a label's value and the start of a name."""
    if not _REPORTER.fullmatch(name):
        raise click.BadParameter("use at most 63 lower-case letters, digits and inner hyphens")
    return name


@click.command("audit", short_help="Check the jobs that are already in a cluster.")
@click.option("-n", "--namespace", help="The namespace to audit. Default: that of the kubeconfig's context.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Audit every namespace, and the ClusterTrainingRuntimes.")
@click.option(
    "--policy", "only", metavar="NAME", multiple=True, help="Report only this policy, or POLICY/RULE. Repeatable."
)
@options.passed_over_namespaces
@options.policy_sources
@options.cluster_policies
@options.connection
@options.cluster_config
@options.strict
@click.option(
    "-o", "--output", type=click.Choice((*options.FORMATS, _POLICY_REPORT)), help="The output format.  [default: text]"
)
@click.option(
    "--write-reports",
    is_flag=True,
    help="Create, update and delete PolicyReports in the cluster. Findings then do not change the exit status.",
)
@click.option(
    "--reporter",
    metavar="NAME",
    default="traingate",
    show_default=True,
    callback=_valid_reporter,
    help="The name to put in the PolicyReports' names and labels. Reports with another name are left alone.",
)
def command(
    namespace: str | None,
    all_namespaces: bool,
    only: tuple[str, ...],
    excluded: tuple[str, ...],
    system: tuple[str, ...],
    sources: Sources,
    kubeconfig: str | None,
    kube_context: str | None,
    cluster_config: options.ClusterConfig,
    strict: bool,
    output: str | None,
    write_reports: bool,
    reporter: str,
) -> None:
    """Check each job and runtime that is in a cluster against the policies, as if it were created now.

    It writes nothing, unless --write-reports is given.
    """
    if namespace and all_namespaces:
        raise click.UsageError("-n and -A exclude each other")
    if write_reports and (strict or output):
        raise click.UsageError("--write-reports puts the findings in the cluster; leave out -o and --strict")
    if write_reports and only:
        raise click.UsageError("--write-reports would delete the other policies' findings; leave out --policy")
    cluster, kubeconfig_namespace = clusters.connect(kubeconfig, kube_context)
    namespace = "" if all_namespaces else namespace or kubeconfig_namespace
    rules = cluster_rules.load_for(cluster, sources, cluster_config).in_namespaces([namespace])
    _check_names(only, rules)

    sweep = Sweep(cluster, rules, Extent(namespace, excluded, system))
    results, reports = [], []
    errors = []
    try:
        for whole in sweep.outcomes():
            outcome = whole._replace(findings=[f for f in whole.findings if _is_wanted(f, only)])
            result = result_of(outcome, document=None, patch=[])
            results.append(result._replace(submitter=submitter_of(outcome.object)))
            if (write_reports or output == _POLICY_REPORT) and (policy_report := report_on(outcome, reporter)):
                reports.append(policy_report)
    except Frozen as error:
        if write_reports:
            raise
        errors.append(InputError(f"the audit is incomplete, because {error}"))
    errors += [
        InputError(f"cannot list {resource.plural}: {error}; {_CHECK_ACCESS}")
        for resource, error in sweep.unlisted.items()
    ]
    errors += sweep.failed_reads.errors
    run = Run(results, errors, skipped=0, strict=strict, policies=rules.every_policy, has_tallies=True)

    if write_reports:
        raise SystemExit(_write(reports, ReportWriter(cluster.api, reporter, namespace), sweep, run))
    if output == _POLICY_REPORT:
        _print(reports, run)
    else:
        report(run, output or "text")
    raise SystemExit(run.exit_status)


def _check_names(only: Sequence[str], rules: RuleSet) -> None:
    """A misspelt name would find nothing, which would look like a policy that is safe to enforce."""
    names = {policy.name for policy in rules.every_policy}
    labels = {f"{policy.name}/{rule.name}" for policy in rules.every_policy for rule in policy.rules}
    for name in only:
        if name not in names and name not in labels:
            hint = suggestion(name, labels if "/" in name else names) or "; `traingate policies` lists them"
            raise InputError(f"unknown policy or rule '{name}'{hint}")


def _is_wanted(finding: Finding, only: Sequence[str]) -> bool:
    """One of traingate's own says that the object could not be judged, by any policy."""
    return (
        not only or not finding.is_from_policy or finding.policy in only or f"{finding.policy}/{finding.rule}" in only
    )


def _print(reports: list[PolicyReport], run: Run) -> None:
    terminal.print_errors(run.errors)
    if not reports and not run.errors:
        terminal.print_notice("no object has findings, so there is no report")
    for each in reports:
        terminal.say(f"---\n{to_yaml(each.manifest())}", end="")


def _write(reports: list[PolicyReport], writer: ReportWriter, sweep: Sweep, run: Run) -> int:
    """Gives the exit status. Only counts are printed, since a message could quote an env value into a pod's log."""
    writer.keep(reports, Gaps(kinds=sweep.unlisted, everywhere=bool(sweep.failed_reads.errors)))
    errors = run.errors + writer.failures.errors
    terminal.say(text.summary(run._replace(errors=[])))
    terminal.say(writer.summary)
    terminal.print_errors(errors)
    return terminal.exit_status(had_errors=bool(errors), denied=False)
