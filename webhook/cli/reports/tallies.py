"""An audit's results by namespace and by submitter, which says whom to talk to before a policy starts to deny."""

import collections
from collections.abc import Callable, Iterator, Sequence

from webhook.cli.results import Result
from webhook.cli.terminal import table_lines
from webhook.paths import Json
from webhook.policy.model import AUDIT, DENY, WARN
from webhook.text import printable

# Each object counts once, under its strongest action.
_COLUMNS = {DENY: "denied", WARN: "warned", AUDIT: "audited"}
_GROUPS: dict[str, Callable[[Result], str]] = {
    "namespace": lambda result: result.namespace,
    "submitter": lambda result: result.submitter,
}
_NAMELESS = {"namespace": "(cluster-scoped)", "submitter": "(not recorded)"}


def _tally(results: Sequence[Result], group: str) -> list[Json]:
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for result in results:
        if strongest := next(filter(result.has, _COLUMNS), None):
            counts[_GROUPS[group](result)][strongest] += 1
    most_first = sorted(counts, key=lambda name: (-counts[name].total(), name))
    return [{group: name or None} | {_COLUMNS[each]: counts[name][each] for each in _COLUMNS} for name in most_first]


def as_json(results: Sequence[Result]) -> Json:
    return {f"by{group.title()}": _tally(results, group) for group in _GROUPS}


def as_tables(results: Sequence[Result]) -> Iterator[str]:
    for group in _GROUPS:
        if entries := _tally(results, group):
            rows = [[heading.upper() for heading in entries[0]]]
            for entry in entries:
                rows.append([printable(entry[group] or _NAMELESS[group]), *(str(entry[c]) for c in _COLUMNS.values())])
            yield "\n".join(table_lines(rows))
