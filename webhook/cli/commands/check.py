"""`traingate check`."""

import copy
import gc
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from webhook.cli import applying, options, terminal
from webhook.cli.inputs import read_all, read_inputs
from webhook.cli.offline import Simulator, Stored, user_info
from webhook.cli.parallel import spread
from webhook.cli.reports import report
from webhook.cli.results import Result, Run, result_of
from webhook.cluster.interface import TRAINING_KINDS
from webhook.documents.document import Document
from webhook.paths import Json, json_patch
from webhook.policy.loading import Sources
from webhook.policy.matching import Route

if TYPE_CHECKING:
    from webhook.cluster.live import LiveCluster

FindStored = Callable[[Document], Stored | None]

_READ_SECONDS = 30


@click.command("check", short_help="Judge manifests as the cluster would.")
@options.paths
@options.policy_sources
@click.option(
    "--old", multiple=True, type=click.Path(), help="The objects as they are now. One found here is an update."
)
@click.option("--base", metavar="GITREF", help="Take the old objects from this commit.")
@click.option("--live", is_flag=True, help="Take old objects, runtimes and namespaces from the cluster.")
@options.offline
@options.connection
@options.strict
@click.option("--diff", is_flag=True, help="Show what mutation would change.")
@click.option(
    "--skip-other-files", is_flag=True, help="Pass over YAML without apiVersion and kind, and allow finding nothing."
)
@options.output
def command(
    paths: tuple[str, ...],
    sources: Sources,
    old: tuple[str, ...],
    base: str | None,
    live: bool,
    context: tuple[str, ...],
    crds: tuple[str, ...],
    namespace: str | None,
    user: str | None,
    groups: tuple[str, ...],
    kubeconfig: str | None,
    kube_context: str | None,
    strict: bool,
    diff: bool,
    skip_other_files: bool,
    output: str,
) -> None:
    """Default, mutate and validate the manifests in files and folders, as the cluster would. - is standard input."""
    if bool(old) + (base is not None) + live > 1:
        raise click.UsageError("--old, --base and --live exclude each other")
    if (kubeconfig or kube_context) and not live:
        raise click.UsageError("--kubeconfig and --kube-context need --live")
    # What is read stays until the end, and would otherwise be scanned again and again.
    gc.set_threshold(50_000, 20, 1000)
    rules, requester, cluster = options.load_rules(sources), user_info(user, groups), None
    if live:
        cluster, current = options.connect(kubeconfig, kube_context)
        namespace, requester = (
            namespace or current,
            requester if user else cluster.whoami(time.monotonic() + _READ_SECONDS),
        )
    simulator = Simulator(rules, crds, namespace, requester)
    inputs, given = read_inputs(paths, skip_other_files), read_all(context)
    simulator.populate(given, inputs.documents, cluster)
    unreadable: dict[str, str] = {}
    if cluster is not None:
        find_stored = _from_cluster(simulator, cluster)
    elif base is not None:
        from webhook.cli.history import History

        history = History(base, inputs.documents, simulator.key)
        unreadable = history.unreadable
        find_stored = _from_files(simulator, given, inputs.documents + history.documents, history.find)
    else:
        earlier = read_all(old)
        by_key = {simulator.key(document.value): document for document in earlier}
        find_stored = _from_files(
            simulator, given, inputs.documents + earlier, lambda d: by_key.get(simulator.key(d.value))
        )
        if old and not earlier:
            terminal.print_notice("--old holds no objects, so everything is judged as new")

    def judge(document: Document) -> Result | None:
        outcome = simulator.apply(document.value, find_stored(document) if simulator.key(document.value)[3] else None)
        if not outcome.covered and not document.remarks:
            return None
        if document.file in unreadable:
            outcome.unchecked.append(unreadable[document.file])
        mutated = applying.transplant(document.value, outcome.request.object or {}, outcome.object)
        return result_of(
            outcome, document, json_patch(document.value, mutated), _diff(document, mutated) if diff else ""
        )

    results = spread(judge, inputs.documents, "Checking", serial=live)
    run = Run(list(filter(None, results)), inputs.errors, results.count(None) + inputs.others, strict)
    report(run, output)
    raise SystemExit(run.exit_status)


def _from_files(
    simulator: Simulator, context: list[Document], world: list[Document], find: Callable[[Document], Document | None]
) -> FindStored:
    """An old object was mutated in the old world, with the runtimes as they were."""
    past: list[Simulator] = []

    def find_stored(document: Document) -> Stored | None:
        if (old := find(document)) is None:
            return None
        if not past:
            past.append(copy.copy(simulator))
            past[0].populate(context, world)
        return past[0].store(old.value)

    return find_stored


def _from_cluster(simulator: Simulator, cluster: "LiveCluster") -> FindStored:
    def find_stored(document: Document) -> Stored | None:
        resource, (_, kind, namespace, name) = simulator.resource(document.value), simulator.key(document.value)
        # Reading what no policy is about would only need more permissions, on Secrets for one.
        if kind not in TRAINING_KINDS and not simulator.rules.mentions(
            Route(resource, "UPDATE"), Route(resource, "CREATE")
        ):
            return None
        found = cluster.get(resource, namespace, name, time.monotonic() + _READ_SECONDS)
        return None if found is None else Stored(found, applying.last_applied(found) or {})

    return find_stored


def _diff(document: Document, mutated: Json) -> str:
    import difflib

    from webhook.documents.writing import to_yaml

    if mutated is document.value:
        return ""
    before, after = (to_yaml(value).splitlines() for value in (document.value, mutated))
    label = f"{document.file}:{document.line()}"
    return "\n".join(difflib.unified_diff(before, after, label, f"{label} (mutated)", lineterm=""))
