"""JUnit XML: a test case for each object. XML cannot hold control characters at all, so they are spelt out."""

from xml.etree import ElementTree

from webhook.cli import not_read
from webhook.cli.results import LocatedFinding, Result, Run
from webhook.policy.model import DENY
from webhook.text import printable


def render(run: Run) -> str:
    failures = sum(result.fails(run.strict) for result in run.results)
    skipped = not_read.describe(run.not_read)
    tests = len(run.results) + len(run.errors) + len(skipped)
    counts = {"tests": tests, "failures": failures, "errors": len(run.errors), "skipped": len(skipped)}
    attributes = {"name": "traingate"} | {key: str(count) for key, count in counts.items()}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for error in run.errors:
        case = ElementTree.SubElement(suite, "testcase", name="input", classname=printable(error.file))
        ElementTree.SubElement(case, "error", message=printable(error.message)).text = printable(str(error))
    for line in map(printable, skipped):
        case = ElementTree.SubElement(suite, "testcase", name=line, classname="traingate")
        ElementTree.SubElement(case, "skipped", message=line)
    for result in run.results:
        _add_case(suite, result, run.strict)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode")


def _describe(located: LocatedFinding) -> str:
    finding = located.finding
    text = f"{finding.action}{' (old)' if located.is_old else ''} {finding.label} {finding.describe()}"
    if located.file:
        return f"{text} ({located.file}:{located.line})"
    return f"{text} (line {located.line})" if located.line else text


def _add_case(suite: ElementTree.Element, result: Result, strict: bool) -> None:
    case = ElementTree.SubElement(
        suite, "testcase", name=printable(result.title), classname=printable(result.file or "cluster")
    )
    if result.file:
        case.attrib |= {"file": printable(result.file), "line": str(result.line)}
    denials_first = sorted(result.findings, key=lambda located: located.finding.action != DENY)
    lines = [printable(_describe(located)) for located in denials_first]
    lines += [printable(f"Unchecked: {reason}") for reason in result.unchecked]
    if result.fails(strict):
        ElementTree.SubElement(case, "failure", message=lines[0]).text = "\n".join(lines)
    elif lines:
        ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
