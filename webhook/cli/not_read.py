"""Tells of the files and folders that a command did not go into."""

from collections.abc import Iterable

from webhook.cli import terminal
from webhook.manifests.files import NotRead

_SHOWN_FOR_EACH_REASON = 10


def describe(not_read: Iterable[NotRead]) -> list[str]:
    """A line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in dict.fromkeys(not_read):
        by_reason.setdefault(reason, []).append(path)
    lines = []
    for reason, paths in by_reason.items():
        shown = paths[:_SHOWN_FOR_EACH_REASON]
        more = f" and {len(paths) - len(shown)} more" if paths != shown else ""
        lines.append(f"not read ({reason}): {', '.join(shown)}{more}")
    return lines


def print_notices(not_read: Iterable[NotRead]) -> None:
    for line in describe(not_read):
        terminal.print_notice(line)
