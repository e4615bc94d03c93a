"""The report for programs."""

import json
from collections.abc import Sequence

from webhook.cli.reports import tallies
from webhook.cli.results import LocatedFinding, Result, Run
from webhook.manifests.document import InputError
from webhook.manifests.files import NotRead
from webhook.paths import Json
from webhook.policy.model import DENY


def render(run: Run) -> str:
    report: Json = {"results": [_result(result) for result in run.results], "summary": run.summary}
    if run.has_tallies:
        report |= tallies.as_json(run.results)
    if run.switched_off:
        report["switchedOff"] = run.switched_off
    return json.dumps(report | gaps_json(run.errors, run.not_read), indent=2)


def gaps_json(errors: Sequence[InputError], left_out: Sequence[NotRead]) -> Json:
    """The keys of a report that say what is missing from its results. One that would be empty is left out."""
    gaps = {
        "errors": [{"file": error.file, "line": error.line, "message": error.message} for error in errors],
        "notRead": [{"file": path, "reason": reason} for path, reason in dict.fromkeys(left_out)],
    }
    return {key: entries for key, entries in gaps.items() if entries}


def _result(result: Result) -> Json:
    fields = {
        "file": result.file,
        "line": result.line,
        "kind": result.kind,
        "namespace": result.namespace,
        "name": result.name,
        "operation": result.operation,
        "allowed": not result.has(DENY),
        "findings": [finding_json(located) for located in result.findings],
        "unchecked": result.unchecked,
        "patch": result.patch,
    }
    if result.rendered_from:
        fields["renderedFrom"] = result.rendered_from
    return fields


def finding_json(located: LocatedFinding) -> Json:
    finding = located.finding
    fields = {
        "policy": finding.policy,
        "rule": finding.rule,
        "action": finding.action,
        "message": finding.message,
        "field": finding.field,
        "line": located.line,
    }
    if located.file:
        fields["file"] = located.file
    if located.is_old:
        fields["old"] = True
    if finding.binding:
        fields["binding"] = finding.binding
    return fields
