"""Tells the findings that a change brings from those that its base has too."""

import collections
import re

from webhook.cli.results import LocatedFinding, Result

# An item moves when another is put before it.
_INDEX = re.compile(r"\[\d+\]")
# The base is judged as a creation and the change as an update, and each of those adds a remark of its own.
_REMARKS = re.compile(r"^mutation \S+ causes this, not the manifest as written: | \(not denied: .*\)")


def _identity(located: LocatedFinding) -> tuple[str, ...]:
    """The message counts, since it mostly quotes the value: to swap one forbidden Secret for another is new."""
    finding = located.finding
    return finding.label, _INDEX.sub("[]", finding.field or ""), _INDEX.sub("[]", _REMARKS.sub("", finding.message))


def with_old_marked(result: Result, base: Result) -> Result:
    """Each finding of the base accounts for one, so a second container with the same fault is new."""
    left = collections.Counter(map(_identity, base.findings))
    findings = []
    for located in result.findings:
        left[identity := _identity(located)] -= 1
        findings.append(located._replace(is_old=left[identity] >= 0))
    return result._replace(findings=findings)
