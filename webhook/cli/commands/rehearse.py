"""`traingate rehearse`."""

import json

import click

from webhook.cli import options, switched_off, terminal
from webhook.cli.inputs import read_context, read_inputs
from webhook.cli.reports.json import finding_json, gaps_json
from webhook.cli.results import LocatedFinding
from webhook.cluster.interface import TRAINING_KINDS
from webhook.engine.stored import user_info
from webhook.kinds.model import Kind, Kinds
from webhook.manifests.document import Document, InputError
from webhook.offline.rehearsal import Rehearsal, Step, rehearse
from webhook.offline.simulator import Simulator
from webhook.paths import Json
from webhook.policy.loading import Sources
from webhook.policy.model import DENY, WARN
from webhook.text import plural, printable
from webhook.workload.model import name_of

_COLOURS = {"refused": "red", "warned": "yellow", "unchecked": "magenta", "ok": "green"}


@click.command("rehearse", short_help="Test that policies let Kueue start and stop a job.")
@options.paths
@options.policy_sources
@options.offline
@options.strict
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True, help="The output format."
)
def command(
    paths: tuple[str, ...],
    sources: Sources,
    context: tuple[str, ...],
    crds: tuple[str, ...],
    namespace: str | None,
    user: str | None,
    groups: tuple[str, ...],
    strict: bool,
    output: str,
) -> None:
    """Simulate the life of each job, without a cluster, to find a policy that would block it later on.

    The job is created and applied again. Kueue admits it to each flavor and evicts it, Trainer makes its updates, and
    the finalizers are removed. The job is also stopped and resumed while traingate is down.

    Exit status: 1 if a step would be refused, or if an outage would keep the job from stopping or change what it runs.
    """
    simulator = Simulator(options.load_rules(sources), crds, namespace, user_info(user, groups))
    inputs = read_inputs(paths)
    context_objects = read_context(context)
    kinds = simulator.rules.kinds
    jobs = [(document, kind) for document in inputs.documents if (kind := _job_kind(document, kinds))]
    others = [document for document in inputs.documents if not _job_kind(document, kinds)]
    advice = switched_off.advice(others, kinds)
    errors = inputs.errors
    if not errors and not jobs:
        names = " or ".join(kind.name for kind in kinds if not kind.is_template)
        errors = [InputError(f"no {names} in {', '.join(paths)}; {advice or 'give one to rehearse'}")]
    elif advice:
        terminal.print_notice(advice)
    terminal.print_errors(errors)
    simulator.populate(context_objects, others)
    # A rehearsal writes to the cluster, so each job gets a copy of its own.
    initial_cluster = simulator.cluster
    entries = []
    for document, kind in jobs:
        simulator.cluster = initial_cluster.copy()
        entries.append(_entry(simulator, document, rehearse(simulator, document.value, kind)))
    failing = ("refused", "warned", "unchecked") if strict else ("refused",)
    failed = sum(any(step["result"] in failing for step in _all_steps(entry)) for entry in entries)
    if output == "json":
        report = {"results": entries, "summary": {"rehearsed": len(entries), "failed": failed}}
        terminal.say(json.dumps(report | gaps_json(errors, inputs.not_read), indent=2))
    else:
        for entry in entries:
            _print(entry)
        summary = f"{plural(len(entries), 'job')} rehearsed, {failed} failed"
        terminal.say(click.style(summary, fg="red" if failed or errors else "green", bold=True))
    raise SystemExit(terminal.exit_status(had_errors=bool(errors), denied=failed > 0))


def _job_kind(document: Document, kinds: Kinds) -> Kind | None:
    """A JobSet or a TrainJob with a wrong apiVersion is a job too, so that its author hears of that."""
    name = document.value["kind"]
    kind = kinds.of(document.value) or (kinds.named(name) if name in TRAINING_KINDS else None)
    return None if kind is None or kind.is_template else kind


def _result(step: Step) -> str:
    actions = {finding.action for finding in step.findings}
    if DENY in actions:
        return "refused"
    if WARN in actions:
        return "warned"
    return "unchecked" if step.unchecked else "ok"


def _entry(simulator: Simulator, document: Document, rehearsal: Rehearsal) -> Json:
    """One job as `-o json` shows it. The text is made from the same entry."""
    key = simulator.key(document.value)
    return {
        "file": document.file,
        "line": document.line(),
        "kind": key.kind,
        "namespace": key.namespace,
        "name": name_of(document.value),
        "steps": [_step_entry(step) for step in rehearsal.steps],
        "outage": [_step_entry(step) for step in rehearsal.outage],
        "notes": rehearsal.notes,
    }


def _all_steps(entry: Json) -> list[Json]:
    return [*entry["steps"], *entry["outage"]]


def _step_entry(step: Step) -> Json:
    return {
        "step": step.name,
        "writer": step.writer,
        "result": _result(step),
        "findings": [finding_json(LocatedFinding(finding)) for finding in step.findings],
        "unchecked": step.unchecked,
    }


def _print(entry: Json) -> None:
    terminal.say(click.style(printable("{file}:{line}: {kind} {namespace}/{name}".format(**entry)), bold=True))
    rows = [["STEP", "WRITER", "RESULT", "WHY"]]
    for step in _all_steps(entry):
        findings = ["[{policy}/{rule}] {message}".format(**finding) for finding in step["findings"]]
        first, *more = map(printable, findings + step["unchecked"] or [""])
        result = click.style(step["result"], fg=_COLOURS[step["result"]])
        rows.append([printable(step["step"]), step["writer"], result, first])
        rows += [["", "", "", reason] for reason in more]
    terminal.print_table(rows)
    terminal.say("".join(f"note: {printable(note)}\n" for note in entry["notes"]))
