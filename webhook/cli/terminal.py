"""Output for people: colour and progress on a terminal only."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import click

from webhook.text import printable

# This module is loaded before failures can be caught, so it imports little.
if TYPE_CHECKING:
    from webhook.manifests.document import InputError

T = TypeVar("T")

# These are the exit statuses of every command.
ADMITTED = 0
DENIED = 1
COULD_NOT_RUN = 2
# This is what a shell reports of any program that Ctrl-C has ended.
INTERRUPTED = 130

COLOURS = {"Deny": "red", "Warn": "yellow", "Audit": "cyan"}

_MIN_ITEMS_FOR_PROGRESS = 200


def exit_status(*, had_errors: bool, denied: bool) -> int:
    if had_errors:
        return COULD_NOT_RUN
    return DENIED if denied else ADMITTED


def say(text: str = "", to_errors: bool = False, end: str = "\n") -> None:
    """Styles are dropped unless the stream is a terminal. The caller has made users' text printable."""
    try:
        click.echo(text + end, nl=False, err=to_errors, color=False if os.environ.get("NO_COLOR") else None)
    except OSError as error:
        error.strerror = f"the output cannot be written: {error.strerror}; send it elsewhere"
        raise


def print_errors(errors: Iterable["InputError"]) -> None:
    for error in errors:
        say(f"{click.style('error', fg='red', bold=True)}: {printable(str(error))}", to_errors=True)
        if error.detail:
            say(error.detail, to_errors=True)


def print_notice(text: str) -> None:
    say(f"{click.style('note', fg='yellow', bold=True)}: {printable(text)}", to_errors=True)


def print_table(rows: list[list[str]]) -> None:
    for line in table_lines(rows):
        say(line)


def table_lines(rows: list[list[str]]) -> Iterator[str]:
    """The first row is the heading. The last column is not padded."""
    widths = [max(len(click.unstyle(row[column])) for row in rows) for column in range(len(rows[0]) - 1)]
    for number, row in enumerate(rows):
        padded = [cell + " " * (width - len(click.unstyle(cell))) for cell, width in zip(row, widths, strict=False)]
        line = "  ".join([*padded, row[-1]]).rstrip()
        yield click.style(line, bold=True) if number == 0 else line


def with_progress(items: Iterable[T], total: int, activity: str) -> Iterator[T]:
    if total < _MIN_ITEMS_FOR_PROGRESS or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console  # noqa: PLC0415 (rich is slow to import)
    from rich.progress import track  # noqa: PLC0415 (the same)

    yield from track(items, activity, total=total, console=Console(stderr=True), transient=True)
