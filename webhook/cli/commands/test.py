"""`traingate test`."""

import contextlib
import os
import re
from collections.abc import Iterator

import click

from webhook.cli import not_read, terminal
from webhook.manifests import reading
from webhook.manifests.document import InputError, InputErrors
from webhook.manifests.files import Listing, find_visible_files
from webhook.offline import suites
from webhook.policy.config_files import TESTS_FILE
from webhook.policy.loading import BUILTIN_FOLDER, Sources
from webhook.text import plural, printable

_CASES = re.compile(r"^cases:", re.MULTILINE)


def _suites_in(path: str) -> Listing:
    """A file stands for the tests beside it."""
    if os.path.isdir(path):
        listing = find_visible_files(path)
    else:
        beside = os.path.join(os.path.dirname(path), TESTS_FILE)
        listing = Listing([beside] if os.path.isfile(beside) else [], set(), [], [])
    files = [file for file in listing.files if os.path.basename(file) == TESTS_FILE]
    problem = f"only a file named {TESTS_FILE} is run; rename it"
    errors = listing.errors + [InputError(problem, file) for file in listing.files if _is_misnamed(file)]
    return Listing(files, set(), errors, [] if errors else Sources([path]).hidden_policies())


def _is_misnamed(file: str) -> bool:
    name = os.path.basename(file)
    is_near_miss = name != TESTS_FILE and os.path.splitext(name)[0].lower() == "tests"
    return is_near_miss and bool(_CASES.search(reading.decode(reading.read_bytes(file))))


@click.command("test", short_help="Run the test cases of policies.")
@click.argument("paths", nargs=-1, type=click.Path(exists=True), metavar="[PATH]...")
@click.option("-v", "--verbose", is_flag=True, help="Also list the cases that pass.")
@click.option(
    "--strict",
    is_flag=True,
    help="Fail on any warning about a policy or a case, such as a misspelt field. Policies without tests are "
    "checked too.",
)
def command(paths: tuple[str, ...], verbose: bool, strict: bool) -> None:
    """Run the cases in each tests.yaml under the paths, against the policies in its folder.

    The default path is the current folder. If that has no tests.yaml, the tests of the built-in policies run.
    """
    if not paths:
        here = _suites_in(".")
        paths = (".",) if here.files or here.errors or (strict and suites.policy_folders(".")) else (BUILTIN_FOLDER,)
    run = _Run(verbose)
    listings = {path: _suites_in(path) for path in paths}
    files = [file for listing in listings.values() for file in listing.files]
    run.errors += [error for listing in listings.values() for error in listing.errors]
    not_read.print_notices(each for listing in listings.values() for each in listing.not_read)
    folders = []
    for path in paths if strict else ():
        with run.gathering():
            folders += suites.policy_folders(path)
    if untested := [path for path, listing in listings.items() if not listing.files and not listing.errors]:
        problem = f"no {TESTS_FILE} in {', '.join(untested)}; put one beside each policy"
        if not (files or folders or run.errors):
            raise InputError(problem)
        terminal.print_notice(problem)

    for file in dict.fromkeys(files):
        with run.gathering():
            run.test(file)
    for folder in folders:
        with run.gathering():
            run.warnings += suites.warnings_of(folder)

    warnings = list(dict.fromkeys(run.warnings))
    for warning in warnings:
        terminal.print_notice(warning)
    errors = {str(error): error for error in run.errors}.values()
    terminal.print_errors(errors)
    has_failed = run.failed > 0 or (strict and bool(warnings))
    summary = f"{run.passed} passed, {run.failed} failed"
    if strict and warnings:
        summary += f", {plural(len(warnings), 'warning')}"
    terminal.say(click.style(summary, fg="red" if has_failed or errors else "green", bold=True))
    raise SystemExit(terminal.exit_status(had_errors=bool(errors), denied=has_failed))


class _Run:
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self.passed = self.failed = 0
        self.errors: list[InputError] = []
        self.warnings: list[str] = []

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        """A mistake in one folder does not keep the others from being tested."""
        try:
            yield
        except InputErrors as several:
            self.errors += several.errors
        except InputError as error:
            self.errors.append(error)

    def test(self, file: str) -> None:
        cases = suites.read_cases(file)
        under_test = suites.policies_beside(file, cases[0].suite.value.get("policy"))
        self.warnings += [warning for policy in under_test.policies for warning in policy.warnings]
        outcomes = [suites.run(case, under_test) for case in cases]
        for case, outcome in zip(cases, outcomes, strict=True):
            self.warnings += outcome.warnings
            if outcome.failures:
                self.failed += 1
            else:
                self.passed += 1
            if outcome.failures or self._verbose:
                _print_case(file, case, outcome)


def _print_case(file: str, case: suites.Case, outcome: suites.CaseResult) -> None:
    word = click.style("FAIL", fg="red", bold=True) if outcome.failures else click.style("ok", fg="green")
    title = f"{file}:{case.suite.line(case.path)}: {case.fields['name']}"
    terminal.say(f"{word} {printable(title)}")
    for line in outcome.failures or [f"unchecked, as expected: {reason}" for reason in outcome.unchecked]:
        terminal.say(f"    {printable(line)}")
