"""`traingate eval`."""

import functools
import json
import re

import click

from webhook.cel import BudgetExceeded, CompileError, EvalError, Meter, compile_expression
from webhook.cel.export import to_json
from webhook.cel.libraries.extensions import Lookups
from webhook.cli import options, terminal
from webhook.cli.inputs import read_context
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import Selection
from webhook.engine import pipeline
from webhook.engine.scope import variables_for
from webhook.engine.stored import user_info
from webhook.kube.errors import CannotJudge
from webhook.manifests import reading
from webhook.manifests.document import Document, InputError
from webhook.offline.simulator import Simulator
from webhook.paths import Json
from webhook.policy.expressions import POLICY_VARIABLES
from webhook.policy.loading import Sources


class _ExpressionCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """An expression may start with a minus."""
        known = {name for parameter in self.get_params(ctx) for name in parameter.opts}
        for index, argument in enumerate(args if "--" not in args else ()):
            if argument[:1] == "-" and argument not in known and not re.fullmatch(r"-|--[a-z-]+(=.*)?", argument):
                return super().parse_args(ctx, [*args[:index], *args[index + 1 :], "--", argument])
        return super().parse_args(ctx, args)


@click.command("eval", cls=_ExpressionCommand, short_help="Try a CEL expression.")
@click.argument("expression", metavar="EXPR")
@click.option(
    "-f",
    "--file",
    type=click.Path(allow_dash=True),
    help="A manifest file. EXPR runs once for each document in it, which is `object`.",
)
@click.option("--old", type=click.Path(), help="A file whose first document is `oldObject`.")
@options.policy_sources
@options.context
@options.namespace
def command(
    expression: str,
    file: str | None,
    old: str | None,
    sources: Sources,
    context: tuple[str, ...],
    namespace: str | None,
) -> None:
    """Evaluate EXPR with a Policy's variables, and print its value as JSON, one line for each document.

    Exit status: 1 if it fails while running, 2 if it does not compile.
    """
    try:
        program = compile_expression(expression, POLICY_VARIABLES, ("object", "oldObject"))
    except CompileError as error:
        line = expression.count("\n", 0, error.offset) + 1
        raise InputError(error.message, "<expression>", line, error.caret(expression)) from None
    documents, previous = _read(file) if file else [], _read(old)[0].value if old else None
    objects = [document for document in documents if _is_object(document.value)]
    simulator = None
    if objects and not program.reads.isdisjoint(POLICY_VARIABLES.keys() - {"object", "oldObject"}):
        simulator = Simulator(options.load_rules(sources), (), namespace, user_info(None))
        simulator.populate(read_context(context), objects)
    for value in [document.value for document in documents] or [None]:
        try:
            variables = (
                _variables(simulator, value, previous)
                if simulator and _is_object(value)
                else dict.fromkeys(POLICY_VARIABLES)
            )
            result = to_json(
                program.evaluate(variables | {"object": value, "oldObject": previous}), Meter(budget=20_000_000)
            )
        except (EvalError, BudgetExceeded, CannotJudge) as error:
            hint = "; give an object with -f" if file is None and program.reads else ""
            terminal.print_errors(
                [InputError(f"{error.describe() if isinstance(error, CannotJudge) else error}{hint}")]
            )
            raise SystemExit(terminal.DENIED) from None
        text = json.dumps(result, ensure_ascii=False)
        terminal.say(text if text.isprintable() else json.dumps(result))


def _is_object(value: object) -> bool:
    return isinstance(value, dict) and all(value.get(key) and type(value[key]) is str for key in ("apiVersion", "kind"))


def _read(file: str) -> list[Document]:
    documents: list[Document] = []
    for document in reading.read_file(file):
        for remark in document.remarks:
            terminal.print_notice(f"{document.file}:{remark.line}: {remark.message}")
        documents += reading.unwrap(document) if _is_object(document.value) else [document]
    if not documents:
        raise InputError("holds no document", file)
    return documents


def _variables(simulator: Simulator, manifest: Json, old: Json | None) -> Json:
    request = simulator.request(manifest, simulator.received(old) if old and _is_object(old) else None)
    facts = pipeline.facts_as_validated(request, simulator.rules, simulator.cluster)
    lookups = Lookups(functools.partial(_look_up, simulator.cluster))
    return variables_for(request, facts.workload, facts.environment) | {"params": {}, "cluster": lookups}


def _look_up(cluster: FileCluster, kind: str, namespace: str, name: str) -> list[Json]:
    """There is no `reads` here, so any kind in --context can be looked up."""
    api_version = cluster.api_version_of(kind)
    resource = cluster.resource_of(api_version, kind, deadline=0)
    return cluster.look_up(resource, Selection(namespace, name).of(resource), deadline=0) if resource else []
