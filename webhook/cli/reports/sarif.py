"""SARIF 2.1.0, as GitHub's code scanning takes it. It refuses the whole report if one result is not in a file."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from webhook import __version__
from webhook.cli.reports.notes import Note, RepositoryPaths, notes
from webhook.cli.results import Run
from webhook.manifests.reading import STDIN
from webhook.paths import Json
from webhook.policy.model import Policy
from webhook.text import printable, shorten


class Help(NamedTuple):
    description: str
    advice: str


_READ_THE_FINDING = "Each finding says what is wrong and what to change."
# The findings that no policy makes, by their whole name or by its first part.
_OWN = {
    "schema": Help(
        "The object must meet its CRD's schema and the API server's rules for metadata.",
        f"{_READ_THE_FINDING} If your cluster has another version of the CRD, give it with --crds.",
    ),
    "schema/yaml": Help("kubectl would read this file, but not as it seems to be meant.", _READ_THE_FINDING),
    "dry-run": Help("The cluster must accept a dry run of the Jobs and Pods that the object makes.", _READ_THE_FINDING),
    "traingate": Help("traingate must be able to judge the object and to apply its mutations.", _READ_THE_FINDING),
    "traingate/policy": Help("A policy among the checked files must compile.", _READ_THE_FINDING),
    "traingate/input": Help(
        "Each file must be readable, and hold Kubernetes objects as YAML or JSON that kubectl takes.",
        "Correct the file. If it is not a manifest, skip it with --skip-other-files.",
    ),
    "traingate/not-read": Help(
        "These files and folders were left out, so nothing in them was checked.",
        "To have one read, name it on the command line.",
    ),
    "traingate/unchecked": Help(
        "Something that a check needs was not available, so the object is neither passed nor denied on that point.",
        "The finding says what was missing. Most of it can be given with --context or --crds, or read with --live.",
    ),
}


def help_for(rule_id: str, policies: Sequence[Policy]) -> Help:
    """`rule_id` is POLICY/RULE."""
    policy_name, _, rule_name = rule_id.partition("/")
    policy = next((policy for policy in policies if policy.name == policy_name), None)
    if policy is None or rule_id in _OWN:
        return _OWN.get(rule_id) or _OWN.get(policy_name) or _OWN["traingate"]
    rule = next((rule for rule in policy.rules if rule.name == rule_name), None)
    # A ValidatingAdmissionPolicy has no description.
    description = policy.description or (rule.message if rule else "") or f"The object must meet {policy_name}."
    advice = [_READ_THE_FINDING]
    if rule is not None and rule.test is not None:
        advice.append(f"The rule requires: {rule.source}")
    advice.append(
        f"`traingate policies {policy_name}`, with the same -p and -c, shows the policy's rules and settings."
    )
    return Help(_on_one_line(description), "\n\n".join(map(_on_one_line, advice)))


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# These are GitHub's limits.
_MAX_RESULTS = 25_000
_MAX_DESCRIPTION = 1024
_GRAVEST_FIRST = ("error", "warning", "note")


def render(run: Run) -> str:
    found = list(notes(run))
    rule_indexes = {rule: index for index, rule in enumerate(dict.fromkeys(note.rule for note in found))}
    paths = RepositoryPaths()
    placed = [note for note in found if note.is_in_a_file]
    notifications = [_notification(note, rule_indexes[note.rule], paths) for note in found if not note.is_in_a_file]
    if len(placed) > _MAX_RESULTS:
        text = f"only the {_MAX_RESULTS} gravest of {len(placed)} results are here; -o json has them all"
        notifications.append({"level": "warning", "message": _message(text)})
        placed = sorted(placed, key=lambda note: _GRAVEST_FIRST.index(note.level))[:_MAX_RESULTS]
    rules = [_rule(rule, help_for(rule, run.policies)) for rule in rule_indexes]
    sarif_run = {
        "tool": {"driver": {"name": "traingate", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not run.errors, "toolExecutionNotifications": notifications}],
        "results": [_result(note, rule_indexes[note.rule], paths) for note in placed],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [sarif_run]}, indent=2)


def _message(text: str) -> Json:
    """In SARIF, `{0}` is a placeholder and `[text](target)` is a link, and a manifest's text must become neither."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _rule(rule_id: str, rule_help: Help) -> Json:
    description = shorten(rule_help.description, _MAX_DESCRIPTION)
    if len(_message(description)["text"]) > _MAX_DESCRIPTION:
        # Escaping makes a text at most twice as long.
        description = shorten(description, _MAX_DESCRIPTION // 2)
    return {
        "id": rule_id,
        "shortDescription": _message(rule_id),
        "fullDescription": _message(description),
        "help": _message(f"{rule_help.description}\n\n{rule_help.advice}"),
    }


def _result(note: Note, rule_index: int, paths: RepositoryPaths) -> Json:
    location = _physical(note.file, paths, region={"startLine": note.line or 1}) | _logical(note)
    return {
        "ruleId": note.rule,
        "ruleIndex": rule_index,
        "level": note.level,
        "message": _message(printable(note.message)),
        "locations": [location],
    }


def _notification(note: Note, rule_index: int, paths: RepositoryPaths) -> Json:
    """For an object from a cluster or from standard input that was given no name, and for an error of the whole run."""
    place = ":".join(str(part) for part in (note.file, note.line) if part)
    location = _logical(note) if note.file in ("", STDIN) else _physical(note.file, paths)
    return {
        "associatedRule": {"id": note.rule, "index": rule_index},
        "level": note.level,
        "message": _message(printable(f"{place}: {note.message}" if place else note.message)),
        "locations": [location] if location else [],
    }


def _logical(note: Note) -> Json:
    if not note.subject:
        return {}
    return {"logicalLocations": [{"fullyQualifiedName": printable(note.subject), "kind": "resource"}]}


def _physical(file: str, paths: RepositoryPaths, **more: Json) -> Json:
    relative = paths.relative(file)
    uri = Path(os.path.abspath(file)).as_uri() if relative is None else quote(os.fsencode(relative))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **more}}
