"""A run as a flat list of notes on lines, which is all that code review tools take."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from webhook.cli import not_read
from webhook.cli.results import Run
from webhook.manifests.reading import STDIN
from webhook.policy.model import AUDIT, DENY, WARN

# GitHub finds a file by its path from the root of the repository, wherever the command was run.


class RepositoryPaths:
    def __init__(self) -> None:
        self._root_of = functools.cache(_root_of)
        self.relative = functools.cache(self._relative)

    def _relative(self, file: str) -> str | None:
        """The path with forward slashes. None if the file is neither in a repository nor under the current folder."""
        here = Path.cwd()
        # A link's lines are in the file that it leads to, so that file comes first.
        spellings = Path(os.path.realpath(file)), Path(os.path.abspath(file))
        # The current folder's repository comes first, so that a submodule's file is named as its parent knows it.
        for root in (self._root_of(here), self._root_of(spellings[0].parent), here):
            for path in spellings:
                if root is not None and path.is_relative_to(root):
                    return path.relative_to(root).as_posix()
        return None


def _root_of(folder: Path) -> Path | None:
    """Git is not asked, because a job's container may not have it. In a linked worktree, `.git` is a file."""
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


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
            level = _LEVELS[finding.action]
            if located.is_old:
                level, message = level if finding.action == DENY else "note", f"(old) {message}"
            yield Note(level, rule, message, located.file or result.file, located.line, result.title)
        for reason in result.unchecked:
            level = "warning" if run.strict else "note"
            message = f"{result.title}: {reason}"
            yield Note(level, "traingate/unchecked", message, result.file, result.line, result.title)
