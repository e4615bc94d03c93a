"""`traingate explain`."""

import json
import os
from typing import NamedTuple

import click

from webhook.cli import clusters, explanations, options, switched_off, terminal
from webhook.cli.explanations import patch_of
from webhook.cli.inputs import Inputs, read_context, read_inputs
from webhook.cli.reports.json import gaps_json
from webhook.cli.results import Result, Run, result_of
from webhook.cluster.interface import Cluster, ReadFailed, Resource
from webhook.deadline import NO_DEADLINE
from webhook.engine.stored import user_info
from webhook.kube.names import dns1123_subdomain
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import EXTENSIONS
from webhook.offline import stuck
from webhook.offline.auditing import FailedReads
from webhook.offline.prospects import prospect_of
from webhook.offline.simulator import Simulator
from webhook.paths import Json
from webhook.policy.loading import Sources
from webhook.policy.ruleset import RuleSet
from webhook.text import nearest


class _Named(NamedTuple):
    """An object in the cluster."""

    resource: Resource
    name: str


class _Explained(NamedTuple):
    result: Result
    entry: Json


@click.command("explain", short_help="Say whether a job can ever start, and why not.")
@click.argument("targets", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="PATH|KIND/NAME...")
@options.policy_sources
@click.option("--live", is_flag=True, help="Take queues, nodes and the rest from the cluster. KIND/NAME implies it.")
@options.offline
@options.connection
@options.strict
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True)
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
    strict: bool,
    output: str,
) -> None:
    """Say whether each job can ever start: what its pods ask for, and what each flavor and node can give them.

    Give files and folders, - for standard input, or KIND/NAME, as in jobset/llm, for a job that is in the cluster.
    """
    rules = options.load_rules(sources)
    named = {target: found for target in targets if (found := _named(target, rules))}
    paths = [target for target in targets if target not in named]
    if (kubeconfig or kube_context) and not (live or named):
        raise click.UsageError("--kubeconfig and --kube-context need --live, or a job such as jobset/NAME")
    requester, cluster = user_info(user, groups), None
    if live or named:
        cluster, kubeconfig_namespace = clusters.connect(kubeconfig, kube_context)
        namespace = namespace or kubeconfig_namespace
        if paths and not user:
            requester = cluster.whoami(NO_DEADLINE.reads_end)
    simulator = Simulator(rules, crds, namespace, requester)
    inputs = read_inputs(paths) if paths else Inputs([], [])
    failed_reads = FailedReads(cluster)
    with failed_reads.noting():
        simulator.populate(read_context(context), inputs.documents, cluster)
        explained = [each for document in inputs.documents if (each := _explain_file(document, simulator))]
    errors = list(inputs.errors)
    if paths and not explained and not errors:
        kinds = " or ".join(resource.kind for resource in _job_resources(rules))
        advice = switched_off.advice(inputs.documents, rules.kinds) or "other objects go with --context"
        errors.append(InputError(f"no {kinds} in {', '.join(paths)}; {advice}"))
    for target, job in named.items():
        assert cluster is not None
        try:
            with failed_reads.noting():
                explained.append(_explain_stored(job, simulator, cluster))
        except InputError as error:
            errors.append(error)
        except ReadFailed as error:
            errors.append(InputError(f"cannot explain {target}: {error}; check the kubeconfig and your permissions"))
    errors += failed_reads.errors
    _print([each.entry for each in explained], inputs._replace(errors=errors), output)
    raise SystemExit(Run([each.result for each in explained], errors, skipped=0, strict=strict).exit_status)


def _job_resources(rules: RuleSet) -> list[Resource]:
    return [kind.resource for kind in rules.kinds if not kind.is_template]


def _named(target: str, rules: RuleSet) -> _Named | None:
    """The job that an argument names in any of kubectl's ways. A path that exists comes first."""
    kind, slash, name = target.partition("/")
    if not slash or "/" in name or name.lower().endswith(EXTENSIONS) or os.path.exists(target):
        return None
    for resource in _job_resources(rules):
        if kind.lower().removesuffix(f".{resource.group}") in (resource.kind.lower(), resource.plural):
            if dns1123_subdomain(name):
                raise InputError(f"'{name}' cannot be the name of a {resource.kind}; give {kind}/NAME, or a path")
            return _Named(resource, name)
    return None


def _explain_file(document: Document, simulator: Simulator) -> _Explained | None:
    """None for what is no job. A job with a wrong apiVersion is one, so that its author hears of that."""
    if document.value["kind"] not in (resource.kind for resource in _job_resources(simulator.rules)):
        return None
    outcome = simulator.write(document.value)
    if not outcome.covered or switched_off.counts([document], simulator.rules.kinds):
        return None
    as_stored = outcome.request._replace(object=outcome.object)
    prospect = prospect_of(as_stored, outcome.findings, simulator.rules, simulator.cluster)
    result = result_of(outcome, document, patch=[])
    return _Explained(result, patch_of(result, prospect))


def _explain_stored(job: _Named, simulator: Simulator, cluster: Cluster) -> _Explained:
    deadline = NO_DEADLINE.reads_end
    stored = cluster.get(job.resource, simulator.namespace, job.name, deadline)
    if stored is None:
        hint = _hint(job, simulator.namespace, cluster, deadline)
        raise InputError(
            f"{job.resource.kind} '{job.name}' does not exist in namespace '{simulator.namespace}'; {hint}"
        )
    examined = stuck.examine(stored, job.resource, simulator, deadline)
    result = result_of(examined.outcome, document=None, patch=[])
    return _Explained(result, patch_of(result, examined.prospect, examined.condition))


def _hint(job: _Named, namespace: str, cluster: Cluster, deadline: float) -> str:
    try:
        names = [item["metadata"]["name"] for item in cluster.find(job.resource, namespace, deadline)]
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
