"""The items of a report's `results`: one for each finding, and one for each thing that was not checked."""

import collections
import hashlib
import json
from typing import NamedTuple

from webhook.engine import Finding
from webhook.engine.verdict import ENGINE, Outcome
from webhook.paths import Json, lookup
from webhook.policy.model import AUDIT, DENY, WARN
from webhook.text import shorten

SOURCE = "traingate"
# The values of `result`, with the gravest first. No entry is a pass, because only findings are reported.
RESULTS = ("fail", "error", "warn", "skip", "pass")

_VIOLATION_RESULTS = {DENY: "fail", WARN: "warn", AUDIT: "warn"}
_SEVERITIES = {DENY: "high", WARN: "medium", AUDIT: "low"}
_MAX_MESSAGE = 4096
_MAX_NAME = 1024
_ID_LENGTH = 20
# `kubectl apply` copies a report into an annotation, and annotations may have 256 KiB. With that copy, a report is
# still well within the 1.5 MiB that etcd stores.
_MAX_BYTES = 200 * 1024
# Each entry also has a comma after it, and in a cluster a timestamp.
_BYTES_ADDED = 50
_LEFT_OUT = "too-many-results"


class _Draft(NamedTuple):
    entry: Json
    # What tells it from the object's other entries. Its message is no part of that, since it may quote a figure that
    # changes from hour to hour, and Policy Reporter announces each new id.
    key: str


def entries_of(report_name: str, findings: list[Finding], unchecked: list[str]) -> list[Json]:
    drafts = [*map(_of_finding, findings), *map(_of_unchecked, unchecked)]
    sharing = collections.Counter(draft.key for draft in drafts)
    seen: collections.Counter[tuple[str, str]] = collections.Counter()
    entries = []
    for entry, key in drafts:
        message = entry["message"] if sharing[key] > 1 else ""
        seen[key, message] += 1
        entries.append(_with_id(entry, report_name, key, message, seen[key, message]))
    return entries


def id_of(entry: Json) -> str:
    return str(lookup(entry, ("properties", "resultID")))


def within_limit(report_name: str, entries: list[Json]) -> list[Json]:
    """The entries in a fixed order. If they are too large for one report, the gravest, and one that says so."""
    ordered = sorted(entries, key=_rank)
    if sum(map(_size, ordered)) <= _MAX_BYTES:
        return ordered
    ordered = [entry for entry in ordered if (entry["policy"], entry.get("rule")) != (ENGINE, _LEFT_OUT)]
    kept, room = [], _MAX_BYTES
    for entry in ordered:
        room -= _size(entry)
        if room < 0:
            break
        kept.append(entry)
    message = f"only {len(kept)} of {len(ordered)} results fit in this report; `traingate audit -o json` has them all"
    return [*kept, _with_id(_entry(ENGINE, _LEFT_OUT, "error", "info", message), report_name, _LEFT_OUT)]


def _of_finding(finding: Finding) -> _Draft:
    result = _VIOLATION_RESULTS[finding.action] if finding.outcome is Outcome.VIOLATION else "error"
    entry = _entry(finding.policy, finding.rule, result, _SEVERITIES[finding.action], finding.describe())
    properties = {"action": finding.action, "field": finding.field, "binding": finding.binding}
    entry["properties"] = {name: shorten(text, _MAX_NAME) for name, text in properties.items() if text}
    key = finding.policy, finding.binding, finding.rule, finding.action, result, finding.field, finding.item
    return _Draft(entry, json.dumps(key, default=str))


def _of_unchecked(reason: str) -> _Draft:
    return _Draft(_entry(ENGINE, "unchecked", "skip", "info", reason), reason)


def _entry(policy: str, rule: str, result: str, severity: str, message: str) -> Json:
    return {
        "source": SOURCE,
        "policy": shorten(policy, _MAX_NAME),
        "rule": shorten(rule, _MAX_NAME),
        "result": result,
        "severity": severity,
        "message": shorten(message, _MAX_MESSAGE),
        "properties": {},
    }


def _with_id(entry: Json, *identity: object) -> Json:
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    return entry | {"properties": entry["properties"] | {"resultID": digest[:_ID_LENGTH]}}


def _rank(entry: Json) -> tuple[object, ...]:
    """An entry that comes from a stored report may have been edited, and only its `policy` is required."""
    gravity = RESULTS.index(entry.get("result", "skip"))
    return gravity, entry["policy"], entry.get("rule", ""), entry.get("message", ""), id_of(entry)


def _size(entry: Json) -> int:
    """At least what Go makes of it, which writes each of <, > and & as six characters."""
    text = json.dumps({name: value for name, value in entry.items() if name != "timestamp"})
    return len(text) + 5 * sum(map(text.count, "<>&")) + _BYTES_ADDED
