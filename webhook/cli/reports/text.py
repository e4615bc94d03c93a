"""The report for people, in the manner of a compiler."""

from collections.abc import Iterator

from click import style

from webhook.cli import not_read, switched_off
from webhook.cli.reports import tallies
from webhook.cli.results import LocatedFinding, Result, Run
from webhook.cli.terminal import COLOURS
from webhook.policy.model import AUDIT, DENY, WARN
from webhook.text import plural, printable, shorten

_WORDS = {DENY: "denied", WARN: "warning", AUDIT: "audit"}
_FOLDERS = ("Kustomization", "Chart")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_GUTTER = f"{'':>6} {style('|', dim=True)} "


def render(run: Run) -> str:
    notes = [f"note: {switched_off.describe(run.switched_off)}"] if run.switched_off else []
    notes += [f"note: {printable(line)}" for line in not_read.describe(run.not_read)]
    tables = tallies.as_tables(run.results) if run.has_tallies else ()
    found = (block for result in run.results for block in blocks(result))
    return "\n\n".join([*found, *tables, *notes, summary(run)])


def blocks(result: Result) -> Iterator[str]:
    for located in result.findings:
        yield "\n".join(_finding(result, located))
    for reason in result.unchecked:
        heading = _heading(result, result.line, style("unchecked", fg="magenta", bold=True))
        yield f"{heading}\n{_GUTTER}{printable(reason)}"
    if result.diff:
        yield "\n".join(style(printable(line), fg=_DIFF_COLOURS.get(line[:1])) for line in result.diff.split("\n"))


def _heading(result: Result, line: int | None, word: str, file: str = "") -> str:
    place = style(printable(f"{file or result.file}:{line}: "), bold=True) if result.file else ""
    return f"{place}{word}: {printable(result.title)}"


def _finding(result: Result, located: LocatedFinding) -> Iterator[str]:
    finding = located.finding
    word = style(_WORDS[finding.action], fg=COLOURS[finding.action], bold=True)
    if located.is_old:
        word = style(f"{_WORDS[finding.action]} (old)", dim=True)
    yield f"{_heading(result, located.line, word, located.file)} {style(printable(finding.label), dim=True)}"
    if located.source_line.strip():
        yield f"{style(f'{located.line:>6} |', dim=True)} {printable(shorten(located.source_line.strip(), 160))}"
    if finding.field and finding.field not in finding.message:
        yield _GUTTER + printable(finding.field)
    # By convention a message ends with its remedy, after a semicolon.
    problem, semicolon, remedy = printable(finding.message).rpartition("; ")
    yield _GUTTER + (f"{problem}; {style(remedy, fg='green')}" if semicolon else remedy)


def summary(run: Run) -> str:
    counts = run.summary
    parts = [f"{counts['denied']} denied", f"{counts['warned']} with warnings"]
    optional = {
        "patched": sum(bool(result.patch) for result in run.results),
        "not checked in full": sum(result.is_object and bool(result.unchecked) for result in run.results),
    }
    parts += [f"{count} {what}" for what, count in optional.items() if count]
    text = f"{plural(counts['checked'], 'object')} checked: {', '.join(parts)}"
    if counts.get("old"):
        text += f"; {plural(counts['old'], 'old finding')}, which the base has too"
    unrendered = [result for result in run.results if not result.is_object]
    releases = sum(result.kind not in _FOLDERS for result in unrendered)
    for count, noun in ((len(unrendered) - releases, "folder"), (releases, "release")):
        text += f"; {plural(count, noun)} not rendered" if count else ""
    if counts["skipped"]:
        text += f"; {counts['skipped']} skipped (no policy or schema applies)"
    if run.errors:
        text += f"; {plural(len(run.errors), 'error')} in the input"
    return style(text, fg="red" if run.exit_status else "green", bold=True)
