"""`traingate mutate`."""

import click

from webhook.cli import options, terminal
from webhook.cli.inputs import read_context, read_inputs, read_old
from webhook.cli.reports import text
from webhook.cli.results import Run, result_of
from webhook.engine.stored import user_info
from webhook.manifests.writing import to_yaml
from webhook.offline import stored
from webhook.offline.simulator import Simulator
from webhook.paths import lookup, with_value
from webhook.policy.loading import Sources

_NAMESPACE = ("metadata", "namespace")


@click.command("mutate", short_help="Print manifests as the cluster would store them.")
@options.paths
@options.policy_sources
@options.old
@options.offline
def command(
    paths: tuple[str, ...],
    sources: Sources,
    old: tuple[str, ...],
    context: tuple[str, ...],
    crds: tuple[str, ...],
    namespace: str | None,
    user: str | None,
    groups: tuple[str, ...],
) -> None:
    """Print the manifests with the CRDs' defaults and traingate's mutations. Other kinds pass through unchanged.

    Findings go to standard error, and the exit status is that of `check`.
    """
    simulator = Simulator(options.load_rules(sources), crds, namespace, user_info(user, groups))
    inputs = read_inputs(paths)
    context_objects = read_context(context)
    simulator.populate(context_objects, inputs.documents)
    find_stored = stored.among(simulator, context_objects, inputs.documents, read_old(old))
    terminal.print_errors(inputs.errors)
    results = []
    printed = []
    for document in inputs.documents:
        outcome = simulator.apply(document.value, find_stored(document))
        mutated = outcome.object if simulator.rules.kinds.of(document.value) else document.value
        # Without -n, the output stays usable in any namespace, as the input was.
        if namespace is None and type(mutated.get("metadata")) is dict and not lookup(document.value, _NAMESPACE):
            mutated = with_value(mutated, _NAMESPACE, None)
        printed.append(to_yaml(mutated))
        results.append(result_of(outcome, document, []))
        for block in text.blocks(results[-1]):
            terminal.say(block + "\n", to_errors=True)
    terminal.say("---\n".join(printed), end="")
    raise SystemExit(Run(results, inputs.errors, skipped=0, strict=False).exit_status)
