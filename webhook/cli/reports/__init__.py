"""One module per output format, each with `render(run) -> str`."""

import importlib

from webhook.cli import switched_off, terminal
from webhook.cli.results import Result, Run
from webhook.manifests.document import InputError
from webhook.manifests.reading import STDIN


def report(run: Run, output: str, stdin_name: str | None = None) -> None:
    """Errors go to standard error whatever the format, so that they are seen when the report goes to a file."""
    if stdin_name:
        run = _with_stdin_named(run, stdin_name)
    terminal.print_errors(run.errors)
    # The text has this beside its summary.
    if run.switched_off and output != "text":
        terminal.print_notice(switched_off.describe(run.switched_off))
    terminal.say(importlib.import_module(f"webhook.cli.reports.{output}").render(run))


def _with_stdin_named(run: Run, name: str) -> Run:
    def renamed(result: Result) -> Result:
        # The first two lines of a diff name the file.
        return result._replace(file=name, diff=result.diff.replace(STDIN, name, 2))

    results = [renamed(result) if result.file == STDIN else result for result in run.results]
    errors = [
        InputError(error.message, name, error.line, error.detail) if error.file == STDIN else error
        for error in run.errors
    ]
    return run._replace(results=results, errors=errors)
