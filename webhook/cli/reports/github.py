"""GitHub Actions' workflow commands, which become annotations in a pull request."""

import click

from webhook.cli.reports import text
from webhook.cli.reports.notes import Note, notes
from webhook.cli.results import Run
from webhook.documents.reading import STDIN
from webhook.text import printable


def render(run: Run) -> str:
    return "\n".join([*map(_command, notes(run)), click.unstyle(text.summary(run))])


def _data(value: str) -> str:
    return printable(value.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _command(note: Note) -> str:
    place = {"file": note.file, "line": note.line} if note.file not in ("", STDIN) else {}
    properties = ",".join(
        f"{key}={_data(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in (place | {"title": note.rule}).items()
        if value
    )
    return f"::{'notice' if note.level == 'note' else note.level} {properties}::{_data(note.message)}"
