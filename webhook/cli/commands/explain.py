"""`traingate explain`."""

import json
import os
from typing import NamedTuple

import click

from webhook.cli import cluster_rules, clusters, explanations, options, switched_off, terminal
from webhook.cli.explanations import entry_of
from webhook.cli.inputs import Inputs, read_context, read_inputs
from webhook.cli.reports.json import gaps_json
from webhook.cli.results import Result, Run, result_of
from webhook.cluster.interface import JOBSETS, TRAINJOBS, ReadFailed, Resource
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.engine.stored import user_info
from webhook.kinds.loading import optional_resources
from webhook.kinds.model import Kind
from webhook.kube.names import dns1123_subdomain
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import EXTENSIONS
from webhook.offline import stuck
from webhook.offline.auditing import FailedReads
from webhook.offline.changes import changes_in
from webhook.offline.prospects import Answer, Prospect, prospect_of
from webhook.offline.queue_usage import Priority, QueueUsage, is_pending, usage_of
from webhook.offline.simulator import Simulator
from webhook.paths import Json
from webhook.policy.config_files import IDENTITY, RuleFile
from webhook.policy.loading import Sources, load
from webhook.policy.ruleset import RuleSet
from webhook.text import nearest
from webhook.workload.progress import Progress, is_suspended


class _Named(NamedTuple):
    """An object in the cluster."""

    kind: Kind
    name: str


class _Explained(NamedTuple):
    result: Result
    entry: Json


@click.command("explain", short_help="Say why a job is not running, or whether it ever can.")
@click.argument("targets", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="PATH|KIND/NAME...")
@options.policy_sources
@click.option("--live", is_flag=True, help="Read queues, nodes and the rest from the cluster. KIND/NAME implies it.")
@options.offline
@options.connection
@options.cluster_config
@options.strict
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True, help="The output format."
)
def command(
    targets: tuple[str, ...],
    sources: Sources,
    live: bool,
    context: tuple[str, ...],
    crds: tuple[str, ...],
    namespace: str | None,
    user: str | None,
    groups: tuple[str, ...],
    kubeconfig: str | None,
    kube_context: str | None,
    cluster_config: options.ClusterConfig,
    strict: bool,
    output: str,
) -> None:
    """Say whether each job can ever start: what its pods ask for, and what each flavor and node can give them.

    Give files and folders, - for standard input, or KIND/NAME, as in jobset/llm, for a job that is in the cluster.
    For a job in the cluster, it also reads its Kueue Workload, Jobs and Pods, and shows what holds them up.
    """
    names = list(filter(_is_a_name, targets))
    is_live = live or bool(names)
    if (kubeconfig or kube_context) and not is_live:
        raise click.UsageError("--kubeconfig and --kube-context need --live, or a job such as jobset/NAME")
    cluster = live_rules = None
    if is_live:
        cluster, kubeconfig_namespace = _connect(kubeconfig, kube_context, names)
        namespace = namespace or kubeconfig_namespace
        live_rules = cluster_rules.load_for(cluster, sources, cluster_config)
        if live_rules.lacks_config:
            live_rules = live_rules._replace(files=_with_every_kind(sources))
    rules = live_rules.files if live_rules else options.load_rules(sources)
    named = {target: found for target in names if (found := _named(target, rules))}
    paths = [target for target in targets if target not in named]
    requester = cluster.whoami(NO_DEADLINE.reads_end) if cluster and paths and not user else user_info(user, groups)
    simulator = Simulator(rules, crds, namespace, requester)
    inputs = read_inputs(paths) if paths else Inputs([], [])
    if live_rules:
        namespaces = {simulator.key(document.value).namespace for document in inputs.documents} - {""}
        simulator.rules = live_rules.in_namespaces(namespaces | ({simulator.namespace} if named else set()))
    lacks_config = bool(live_rules and live_rules.lacks_config)
    failed_reads = FailedReads(cluster)
    with failed_reads.noting():
        simulator.populate(read_context(context), inputs.documents, cluster)
        explained = [each for document in inputs.documents if (each := _explain_file(document, simulator, cluster))]
    errors = list(inputs.errors)
    if paths and not explained and not errors:
        kinds = " or ".join(kind.name for kind in _job_kinds(rules))
        advice = switched_off.advice(inputs.documents, rules.kinds) or "other objects go with --context"
        errors.append(InputError(f"no {kinds} in {', '.join(paths)}; {advice}"))
    for target, job in named.items():
        assert cluster is not None
        try:
            with failed_reads.noting():
                explained.append(_explain_stored(job, simulator, cluster, lacks_config))
        except InputError as error:
            errors.append(error)
        except ReadFailed as error:
            errors.append(InputError(f"cannot explain {target}: {error}; check the kubeconfig and your permissions"))
    errors += failed_reads.errors
    _print([each.entry for each in explained], inputs._replace(errors=errors), output)
    status = Run([each.result for each in explained], errors, skipped=0, strict=strict).exit_status
    is_stopped = any(each.entry["evidence"] or each.entry["events"] for each in explained)
    raise SystemExit(status or (terminal.DENIED if strict and is_stopped else terminal.ADMITTED))


def _with_every_kind(sources: Sources) -> RuleSet:
    """For want of the cluster's Config, which may have any of them on."""
    config = IDENTITY | {"workloadKinds": [resource.kind for resource in optional_resources()]}
    return load(sources._replace(config_text=RuleFile("the default Config", json.dumps(config).encode())))


def _job_kinds(rules: RuleSet) -> list[Kind]:
    return [kind for kind in rules.kinds if not kind.is_template]


def _is_a_name(target: str) -> bool:
    """Whether it has the form KIND/NAME. A path that exists comes first, and so does a slip in a folder that does."""
    kind, slash, name = target.partition("/")
    is_path = "/" in name or name.lower().endswith(EXTENSIONS) or os.path.exists(target)
    if not kind or not slash or is_path:
        return False
    if built_in := next(
        (each for each in (JOBSETS, TRAINJOBS, *optional_resources()) if _is_spelling_of(kind, each)), None
    ):
        if dns1123_subdomain(name):
            raise InputError(f"'{name}' cannot be the name of a {built_in.kind}; give {kind}/NAME, or a path")
        return True
    return not os.path.isdir(kind) and not dns1123_subdomain(name)


def _connect(kubeconfig: str | None, kube_context: str | None, names: list[str]) -> tuple[LiveCluster, str]:
    try:
        return clusters.connect(kubeconfig, kube_context)
    except InputError as error:
        if not names:
            raise
        raise InputError(f"{names[0]} is no file or folder, so it is looked for in the cluster, but {error}") from None


def _named(target: str, rules: RuleSet) -> _Named | None:
    """The job that an argument names in any of kubectl's ways."""
    spelling, _, name = target.partition("/")
    for kind in _job_kinds(rules):
        if _is_spelling_of(spelling, kind.resource):
            return _Named(kind, name)
    for resource in optional_resources():
        if _is_spelling_of(spelling, resource):
            raise InputError(f"the kind {resource.kind} is switched off; add it to workloadKinds in the Config")
    return None


def _is_spelling_of(spelling: str, resource: Resource) -> bool:
    return spelling.lower().removesuffix(f".{resource.group}") in (resource.kind.lower(), resource.plural)


def _explain_file(document: Document, simulator: Simulator, cluster: LiveCluster | None) -> _Explained | None:
    """None for what is no job. A job with a wrong apiVersion is one, so that its author hears of that."""
    if document.value["kind"] not in (kind.name for kind in _job_kinds(simulator.rules)):
        return None
    outcome = simulator.write(document.value)
    if not outcome.covered or switched_off.counts([document], simulator.rules.kinds):
        return None
    as_stored = outcome.request._replace(object=outcome.object)
    prospect = prospect_of(as_stored, outcome.findings, simulator.rules, simulator.cluster)
    result = result_of(outcome, document, patch=[])
    usage = _usage(prospect, result.namespace, prospect.priority, cluster) if cluster else None
    return _Explained(result, entry_of(result, prospect, changes_in(outcome.object, simulator.rules), None, usage))


def _explain_stored(job: _Named, simulator: Simulator, cluster: LiveCluster, lacks_config: bool) -> _Explained:
    namespace = simulator.namespace
    stored = cluster.get(job.kind.resource, namespace, job.name, NO_DEADLINE.reads_end)
    if stored is None:
        hint = _hint(job, namespace, cluster)
        raise InputError(f"{job.kind.name} '{job.name}' does not exist in namespace '{namespace}'; {hint}")
    outcome, prospect, observed = stuck.examine(stored, job.kind, simulator, cluster, lacks_config)
    usage, workload = None, observed.workload
    if observed.progress is Progress.WAITING and (is_pending(workload) if workload else is_suspended(stored, job.kind)):
        usage = _usage(prospect, namespace, workload or prospect.priority, cluster)
    result = result_of(outcome, document=None, patch=[])
    return _Explained(result, entry_of(result, prospect, changes_in(stored, simulator.rules), observed, usage))


def _usage(prospect: Prospect, namespace: str, own: Json | Priority, cluster: LiveCluster) -> QueueUsage | None:
    """Only for a job that has nothing to do but wait."""
    can_start = prospect.answer in (Answer.CLEAR, Answer.MAY_NOT_TRAIN)
    if not can_start or prospect.queue is None or not prospect.queue.cluster_queue:
        return None
    return usage_of(prospect.queue, namespace, own, cluster)


def _hint(job: _Named, namespace: str, cluster: LiveCluster) -> str:
    try:
        names = [item["metadata"]["name"] for item in cluster.each(job.kind.resource, namespace, NO_DEADLINE.reads_end)]
    except ReadFailed:
        names = []
    close = nearest(job.name, names)
    return f"did you mean '{close}'?" if close else "check the name, and give its namespace with -n"


def _print(entries: list[Json], inputs: Inputs, output: str) -> None:
    terminal.print_errors(inputs.errors)
    if output == "json":
        terminal.say(json.dumps({"results": entries} | gaps_json(inputs.errors, inputs.not_read), indent=2))
    elif entries:
        terminal.say("\n\n".join(map(explanations.render, entries)))
