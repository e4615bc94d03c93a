"""SARIF 2.1.0, for code scanning."""

import json
import os
from urllib.parse import quote

from webhook import __version__
from webhook.cli.reports.notes import Note, notes
from webhook.cli.results import Run
from webhook.paths import Json


def render(run: Run) -> str:
    found = list(notes(run))
    rules = {rule: index for index, rule in enumerate(dict.fromkeys(note.rule for note in found))}
    driver = {
        "name": "traingate",
        "version": __version__,
        "rules": [{"id": r, "shortDescription": {"text": r}} for r in rules],
    }
    results = [
        {
            "ruleId": n.rule,
            "ruleIndex": rules[n.rule],
            "level": n.level,
            "message": {"text": n.message},
            "locations": _locations(n),
        }
        for n in found
    ]
    only_run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": not run.errors}],
        "results": results,
    }
    return json.dumps(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [only_run]}, indent=2
    )


def _locations(note: Note) -> list[Json]:
    location: Json = (
        {"logicalLocations": [{"fullyQualifiedName": note.subject, "kind": "resource"}]} if note.subject else {}
    )
    if note.file:
        uri = ("file://" if os.path.isabs(note.file) else "") + quote(os.fsencode(note.file))
        location["physicalLocation"] = {"artifactLocation": {"uri": uri}} | (
            {"region": {"startLine": note.line}} if note.line else {}
        )
    return [location] if location else []
