"""GitHub Actions' workflow commands, which become annotations in a pull request."""

import click

from webhook.cli.reports import text
from webhook.cli.reports.notes import Note, RepositoryPaths, notes
from webhook.cli.results import Run
from webhook.manifests.reading import STDIN
from webhook.text import printable

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def render(run: Run) -> str:
    paths = RepositoryPaths()
    return "\n".join([*(_command(note, paths) for note in notes(run)), click.unstyle(text.summary(run))])


def _escape_message(value: str) -> str:
    return printable(value.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _escape_property(value: object) -> str:
    return _escape_message(str(value)).replace(":", "%3A").replace(",", "%2C")


def _command(note: Note, paths: RepositoryPaths) -> str:
    place, message = {}, note.message
    if note.is_in_a_file:
        place = {"file": paths.relative(note.file) or note.file, "line": note.line}
    elif note.file not in ("", STDIN):
        message = f"{note.file}: {message}"
    properties = place | {"title": note.rule}
    written = ",".join(f"{key}={_escape_property(value)}" for key, value in properties.items() if value)
    return f"::{_COMMANDS[note.level]} {written}::{_escape_message(message)}"
