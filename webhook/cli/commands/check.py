"""`traingate check`."""

import difflib
import gc

import click

from webhook.cli import options, switched_off, terminal
from webhook.cli.inputs import Search, read_old
from webhook.cli.old_findings import with_old_marked
from webhook.cli.parallel import parallel_map
from webhook.cli.reports import report
from webhook.cli.repository import note_default_values, note_placeholders, read_repository
from webhook.cli.results import Result, Run, result_of, with_policys_problems
from webhook.deadline import NO_DEADLINE
from webhook.engine.stored import user_info
from webhook.kube.diff import json_patch
from webhook.manifests.document import Document
from webhook.manifests.files import not_read_in
from webhook.manifests.reading import read_all
from webhook.manifests.writing import to_yaml
from webhook.offline import applying, stored
from webhook.offline.auditing import FailedReads
from webhook.offline.checked_policies import PolicyCompiler, is_policy
from webhook.offline.simulator import ObjectKey, Simulator, WriteResult, kinds_defined_by
from webhook.paths import Json, lookup, with_value
from webhook.policy.loading import Sources
from webhook.text import plural, shorten
from webhook.workload import applied

_MAX_RECORD_SHOWN = 40


@click.command("check", short_help="Check manifests as the cluster would.")
@options.paths
@options.policy_sources
@options.cluster_policies
@options.old
@click.option(
    "--base",
    metavar="GITREF",
    help="Check each object as an update of its version in Git, at the commit where this branch left GITREF.",
)
@click.option(
    "--live",
    is_flag=True,
    help="Read runtimes, queues, nodes and the rest from the cluster. An object that exists there is checked "
    "as an update.",
)
@click.option(
    "--server-dry-run",
    is_flag=True,
    help="With --live, also send a dry run of the Jobs and Pods that each job would create, with your own permissions.",
)
@click.option("--stdin-filename", metavar="PATH", help="The file name to show for standard input.")
@options.offline
@options.connection
@options.cluster_config
@options.strict
@click.option("--diff", is_flag=True, help="Show what traingate would change in each object.")
@click.option(
    "--skip-other-files",
    is_flag=True,
    help="Skip files that are not Kubernetes manifests, and do not fail if there are no manifests.",
)
@click.option(
    "--exclude",
    metavar="PATTERN",
    multiple=True,
    help="Skip the files and folders that match this pattern. Repeatable.",
)
@click.option("--force-exclude", is_flag=True, help="Apply --exclude even to files that are named on the command line.")
@click.option(
    "--render",
    is_flag=True,
    help="Build Kustomize overlays and Helm charts, including those that Flux and Argo CD objects name, and "
    "check the output.",
)
@click.option(
    "--values",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="With --render, a values file for Helm. Repeatable.",
)
@click.option(
    "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="With --render, a value for Helm. Repeatable."
)
@click.option("--release-name", metavar="NAME", help="With --render, the name of the Helm release.")
@options.output
def command(
    paths: tuple[str, ...],
    sources: Sources,
    old: tuple[str, ...],
    base: str | None,
    live: bool,
    server_dry_run: bool,
    stdin_filename: str | None,
    context: tuple[str, ...],
    crds: tuple[str, ...],
    namespace: str | None,
    user: str | None,
    groups: tuple[str, ...],
    kubeconfig: str | None,
    kube_context: str | None,
    cluster_config: options.ClusterConfig,
    strict: bool,
    diff: bool,
    skip_other_files: bool,
    exclude: tuple[str, ...],
    force_exclude: bool,
    render: bool,
    values: tuple[str, ...],
    assignments: tuple[str, ...],
    release_name: str | None,
    output: str,
) -> None:
    """Say whether the cluster would admit the manifests in files and folders. Give - for standard input.

    Each object gets its CRD's defaults and traingate's mutations, and is then checked against its schema and the
    policies. No cluster is contacted, unless --live is given.
    """
    if bool(old) + (base is not None) + live > 1:
        raise click.UsageError("--old, --base and --live exclude each other")
    if stdin_filename is not None and "-" not in paths:
        raise click.UsageError("--stdin-filename needs - among the paths")
    if (kubeconfig or kube_context) and not live:
        raise click.UsageError("--kubeconfig and --kube-context need --live")
    if server_dry_run and not live:
        raise click.UsageError("--server-dry-run needs --live")
    if sources.cluster and not live:
        raise click.UsageError("--cluster-policies needs --live")
    if (values or assignments or release_name) and not render:
        raise click.UsageError("--values, --set and --release-name need --render")
    # Every document is kept until the end, so frequent garbage collection would only scan them again and again.
    gc.set_threshold(200_000, 20, 1000)
    requester = user_info(user, groups)
    cluster = live_rules = kubeconfig_namespace = None
    if live:
        from webhook.cli import cluster_rules, clusters  # noqa: PLC0415 (--live brings urllib3)

        cluster, kubeconfig_namespace = clusters.connect(kubeconfig, kube_context)
        namespace = namespace or kubeconfig_namespace
        if not user:
            requester = cluster.whoami(NO_DEADLINE.reads_end)
        live_rules = cluster_rules.load_for(cluster, sources, cluster_config)
    rules = live_rules.files if live_rules else options.load_rules(sources)
    simulator = Simulator(rules, crds, namespace, requester)
    search = Search(
        paths, exclude, force_exclude, skip_other_files, render, values, assignments, release_name, namespace
    )
    inputs, unrendered, rendered = read_repository(search)
    if live_rules:
        namespaces = {simulator.key(document.value).namespace for document in inputs.documents} - {""}
        rules = simulator.rules = live_rules.in_namespaces(namespaces)
    context_objects = read_all(context)
    simulator.own_kinds = kinds_defined_by(inputs.documents)
    failed_reads = FailedReads(cluster)
    with failed_reads.noting():
        simulator.populate(context_objects, inputs.documents, cluster)
        simulator_for = stored.simulators(simulator, inputs.documents)
    unreadable: dict[str, str] = {}
    find_in_base: stored.FindOldManifest | None = None
    if cluster is not None:
        find_stored = stored.in_cluster(simulator, cluster)
    elif base is not None:
        from webhook.offline.git import Base  # noqa: PLC0415 (--base brings subprocess)
        from webhook.offline.history import History  # noqa: PLC0415 (the same)

        past = Base(base, paths)
        history = History(past, inputs.documents, rendered, simulator.key)
        for notice in past.notices:
            terminal.print_notice(notice)
        unreadable = history.unreadable
        old_cluster = inputs.documents + history.documents
        old_simulator_for = stored.in_the_past(simulator, context_objects, old_cluster)
        find_stored, find_in_base = stored.from_manifests(simulator, old_simulator_for, history.find), history.find
    else:
        find_stored = stored.among(simulator, context_objects, inputs.documents, read_old(old))
    for notice in simulator.assumptions(context_objects):
        terminal.print_notice(notice)
    dry_runs = None
    if cluster is not None and server_dry_run:
        from webhook.offline.dry_runs import DryRuns  # noqa: PLC0415 (--server-dry-run brings urllib3)

        dry_runs = DryRuns(cluster.api, simulator, [simulator.key(document.value) for document in inputs.documents])

    compiler = PolicyCompiler(rules.kinds, inputs.documents)
    stored_jobs: dict[ObjectKey, None] = {}

    def result_for(outcome: WriteResult, document: Document, patch: list[Json], shown_diff: str = "") -> Result:
        result = result_of(outcome, document, patch, shown_diff)
        if not is_policy(document):
            return result
        namespace = simulator.key(document.value).namespace or simulator.namespace
        return with_policys_problems(result, compiler.problems_of(document, namespace), document)

    def judge(document: Document) -> Result | None:
        """None if no policy and no schema applies to the document."""
        with failed_reads.noting():
            outcome = simulator_for(document).apply(document.value, find_stored(document))
        if not outcome.covered and not document.remarks and not is_policy(document):
            return None
        kind = rules.kinds.find(outcome.request.resource)
        if live and outcome.request.old is not None and kind and not kind.is_template:
            stored_jobs[simulator.key(document.value)] = None
        if dry_runs is not None:
            outcome = dry_runs.added_to(outcome)
        if document.unit in unreadable:
            outcome = outcome._replace(unchecked=[*outcome.unchecked, unreadable[document.unit]])
        mutated = applying.with_mutations(document.value, outcome.request.object or {}, outcome.object)
        patch = json_patch(document.value, mutated)
        result = result_for(outcome, document, patch, _diff(document, mutated) if diff else "")
        if result.findings and find_in_base and (before := find_in_base(document)):
            return with_old_marked(result, result_for(old_simulator_for(before).write(before.value), before, []))
        return result

    results = parallel_map(judge, inputs.documents, "Checking", serial=live)
    judged = [result for result in results if result is not None]
    errors = inputs.errors + failed_reads.errors
    run = Run(judged + unrendered, errors, skipped=results.count(None) + inputs.others, strict=strict)
    _note_stored_jobs(list(stored_jobs), kubeconfig_namespace)
    note_placeholders(judged)
    note_default_values(judged, search)
    run = run._replace(policies=rules.every_policy, switched_off=switched_off.counts(inputs.documents, rules.kinds))
    run = run._replace(not_read=[*inputs.not_read, *not_read_in([*context, *crds, *old]), *sources.hidden_policies()])
    report(run, output, stdin_filename)
    raise SystemExit(run.exit_status)


def _note_stored_jobs(jobs: list[ObjectKey], current_namespace: str | None) -> None:
    """An update is not blamed for what was wrong before it, so a job that is stuck would seem to be sound."""
    if not jobs:
        return
    first, *others = jobs
    who = f"{first.kind} {first.namespace}/{first.name} "
    who += f"and {plural(len(others), 'other job')} are" if others else "is"
    flag = "" if first.namespace == current_namespace else f" -n {first.namespace}"
    terminal.print_notice(
        f"{who} already in the cluster, so only what the {'files change' if others else 'file changes'} was checked; "
        f"run `traingate explain {first.kind.lower()}/{first.name}{flag}`"
    )


def _diff(document: Document, mutated: Json) -> str:
    if mutated is document.value:
        return ""
    # The record repeats every change, on one line that would bury them.
    if (record := lookup(mutated, applied.ANNOTATION)) not in (None, lookup(document.value, applied.ANNOTATION)):
        mutated = with_value(mutated, applied.ANNOTATION, shorten(record, _MAX_RECORD_SHOWN))
    before, after = (to_yaml(value).splitlines() for value in (document.value, mutated))
    place = document.place()
    label = f"{place.file}:{place.line}"
    return "\n".join(difflib.unified_diff(before, after, label, f"{label} (mutated)", lineterm=""))
