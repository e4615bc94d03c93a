"""What a run found, in the form that every report is made from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from webhook.cli import terminal
from webhook.engine import Finding
from webhook.engine.verdict import ENGINE
from webhook.manifests.document import Document, InputError, Place, Remark
from webhook.manifests.files import NotRead
from webhook.offline.checked_policies import Problem
from webhook.offline.simulator import SCHEMA, WriteResult
from webhook.paths import Json, lookup
from webhook.policy.model import DENY, WARN, Policy

# A JSON manifest may be one very long line.
_MAX_SOURCE_LINE = 400


class LocatedFinding(NamedTuple):
    """A finding, with the number and the text of the line that it is about."""

    finding: Finding
    line: int | None = None
    source_line: str = ""
    # Set if the line is in another file than the object, as it is for a field that a Kustomize patch wrote.
    file: str = ""
    # Whether the object has it at the commit of --base too.
    is_old: bool = False


class Result(NamedTuple):
    """What was found of one object. An object that was read from a cluster has no file and no line."""

    file: str
    line: int | None
    kind: str
    namespace: str
    name: str
    operation: str
    findings: list[LocatedFinding]
    unchecked: list[str]
    patch: list[Json]
    diff: str = ""
    # The folder of the kustomization or the chart that the object came out of.
    rendered_from: str = ""
    # No policy or schema applies to it. It is reported only for the remarks on its YAML.
    is_skipped: bool = False
    # Who submitted a stored object, if that is recorded.
    submitter: str = ""

    @property
    def title(self) -> str:
        title = f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"
        return f"{title} (from {self.rendered_from})" if self.rendered_from else title

    @property
    def is_object(self) -> bool:
        """False for a kustomization, a chart or a release that was not rendered."""
        return bool(self.operation)

    def has(self, action: str) -> bool:
        return any(located.finding.action == action for located in self.findings)

    @property
    def has_new_warning(self) -> bool:
        return any(located.finding.action == WARN and not located.is_old for located in self.findings)

    def fails(self, strict: bool) -> bool:
        """An old denial fails too, since the cluster will refuse the object."""
        return self.has(DENY) or (strict and (self.has_new_warning or bool(self.unchecked)))


class Run(NamedTuple):
    results: list[Result]
    errors: list[InputError]
    skipped: int
    strict: bool
    # A report may quote their descriptions.
    policies: Sequence[Policy] = ()
    # How many objects there were of each kind that is known and switched off.
    switched_off: Mapping[str, int] = {}
    not_read: Sequence[NotRead] = ()
    # Whether the report sums up by namespace and by submitter.
    has_tallies: bool = False

    @property
    def summary(self) -> dict[str, int]:
        denied = sum(result.has(DENY) for result in self.results)
        warned = sum(result.has_new_warning and not result.has(DENY) for result in self.results)
        only_read = sum(result.is_skipped for result in self.results)
        checked = sum(result.is_object for result in self.results) - only_read
        counts = {"checked": checked, "denied": denied, "warned": warned, "skipped": self.skipped + only_read}
        old = sum(located.is_old for result in self.results for located in result.findings)
        return counts | {"old": old} if old else counts

    @property
    def exit_status(self) -> int:
        denied = any(result.fails(self.strict) for result in self.results)
        return terminal.exit_status(had_errors=bool(self.errors), denied=denied)


def result_of(outcome: WriteResult, document: Document | None, patch: list[Json], diff: str = "") -> Result:
    request = outcome.request
    place = document.place() if document else None
    return Result(
        file=place.file if place else "",
        line=place.line if place else None,
        kind=request.resource.kind,
        namespace=request.namespace,
        name=request.name or str(lookup(outcome.object, ("metadata", "generateName")) or ""),
        operation=request.operation,
        findings=_located(outcome.findings, document),
        unchecked=outcome.unchecked,
        patch=patch,
        diff=diff,
        rendered_from=document.provenance.folder if document and document.provenance else "",
        is_skipped=not outcome.covered and document is not None,
    )


def _located(findings: list[Finding], document: Document | None) -> list[LocatedFinding]:
    """The findings with their lines, after a warning for each remark on the document's YAML."""
    if document is None:
        return [LocatedFinding(finding) for finding in findings]
    places = [
        (Finding(SCHEMA, "yaml", WARN, remark.message), _place_of(remark, document)) for remark in document.remarks
    ]
    places += [(finding, document.place(finding.path, finding.line_in_field)) for finding in findings]
    own_file = document.place().file if places else ""
    located = []
    for finding, place in places:
        other_file = "" if place.file == own_file else place.file
        located.append(LocatedFinding(finding, place.line, place.text[:_MAX_SOURCE_LINE], other_file))
    return located


def _place_of(remark: Remark, document: Document) -> Place:
    if document.provenance is not None:
        return document.place()
    return Place(document.file, remark.line, document.source.line_text(remark.line))


def with_policys_problems(result: Result, problems: Iterable[Problem], document: Document) -> Result:
    """For a document that is itself a policy. The lines of a rendered one are in no file."""
    located = []
    for action, message, line in problems:
        place = document.place() if line is None else _place_of(Remark(line, message), document)
        located.append(
            LocatedFinding(Finding(ENGINE, "policy", action, message), place.line, place.text[:_MAX_SOURCE_LINE])
        )
    return result._replace(findings=result.findings + located, is_skipped=False)
