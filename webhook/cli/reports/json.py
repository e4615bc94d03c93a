"""For programs."""

import json

from webhook.cli.results import Located, Result, Run
from webhook.paths import Json
from webhook.policy.model import DENY


def render(run: Run) -> str:
    report: Json = {"results": [_result(result) for result in run.results], "summary": run.summary}
    if run.errors:
        report["errors"] = [{"file": error.file, "line": error.line, "message": error.message} for error in run.errors]
    return json.dumps(report, indent=2)


def _result(result: Result) -> Json:
    identity = {key: getattr(result, key) for key in ("file", "line", "kind", "namespace", "name", "operation")}
    findings = [finding_json(located) for located in result.findings]
    return identity | {
        "allowed": not result.has(DENY),
        "findings": findings,
        "unchecked": result.unchecked,
        "patch": result.patch,
    }


def finding_json(located: Located) -> Json:
    finding = located.finding
    fields = {key: getattr(finding, key) for key in ("policy", "rule", "action", "message", "field")}
    return fields | {"line": located.line} | ({"binding": finding.binding} if finding.binding else {})
