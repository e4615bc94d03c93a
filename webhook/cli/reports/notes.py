"""A run as a flat list of notes on lines, which is all that code review tools take."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from webhook.cli import not_read
from webhook.cli.results import Run
from webhook.documents.reading import STDIN
from webhook.policy.model import AUDIT, DENY, WARN

_LEVELS = {DENY: "error", WARN: "warning", AUDIT: "note"}


class Note(NamedTuple):
    level: str
    rule: str
    message: str
    file: str
    line: int | None
    # The object, if the note is about one.
    subject: str = ""

    @property
    def is_in_a_file(self) -> bool:
        """An error with no line may be about a folder, or about a file that does not exist."""
        return self.file not in ("", STDIN) and (self.line is not None or os.path.isfile(self.file))


def notes(run: Run) -> Iterator[Note]:
    for error in run.errors:
        yield Note("error", "traingate/input", error.message, error.file, error.line)
    for line in not_read.describe(run.not_read):
        yield Note("note", "traingate/not-read", line, "", None)
    for result in run.results:
        for located in result.findings:
            finding = located.finding
            rule = f"{finding.policy}/{finding.rule}"
            message = f"{result.title}: {finding.describe()}"
            yield Note(_LEVELS[finding.action], rule, message, located.file or result.file, located.line, result.title)
        for reason in result.unchecked:
            level = "warning" if run.strict else "note"
            message = f"{result.title}: {reason}"
            yield Note(level, "traingate/unchecked", message, result.file, result.line, result.title)
