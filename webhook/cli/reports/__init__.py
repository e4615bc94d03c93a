"""One module per output format, each with `render(run) -> str`."""

import importlib

from webhook.cli import terminal
from webhook.cli.results import Run


def report(run: Run, output: str) -> None:
    """Errors go to standard error whatever the format, so that they are seen when the report goes to a file."""
    terminal.print_errors(run.errors)
    terminal.say(importlib.import_module(f"webhook.cli.reports.{output}").render(run))
