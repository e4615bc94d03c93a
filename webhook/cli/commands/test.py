"""`traingate test`."""

import contextlib
import os
from collections.abc import Iterator

import click

from webhook.cli import terminal
from webhook.documents import reading
from webhook.documents.document import InputError, InputErrors
from webhook.offline import linting, suites
from webhook.policy.loading import BUILTIN_FOLDER, TESTS_FILE
from webhook.text import plural, printable


def _suites_in(path: str) -> list[str]:
    if os.path.isfile(path):
        path = os.path.join(os.path.dirname(path), TESTS_FILE)
    return [file for file in reading.find_files(path) if os.path.basename(file) == TESTS_FILE and os.path.exists(file)]


@click.command("test", short_help="Run the tests.yaml beside policies.")
@click.argument("paths", nargs=-1, type=click.Path(exists=True), metavar="[PATH]...")
@click.option("-v", "--verbose", is_flag=True, help="Name each case that passes, too.")
@click.option("--strict", is_flag=True, help="Fail on any warning about a policy or a case, even with no tests.")
def command(paths: tuple[str, ...], verbose: bool, strict: bool) -> None:
    """Run each tests.yaml under the paths. The default is this folder, or if it has none, the built-in policies."""
    if not paths:
        paths = (".",) if _suites_in(".") or (strict and linting.policy_folders(".")) else (BUILTIN_FOLDER,)
    files = [file for path in paths for file in _suites_in(path)]
    folders = [folder for path in paths for folder in linting.policy_folders(path)] if strict else []
    if not files:
        problem = f"no {TESTS_FILE} in {', '.join(paths)}; put one beside each policy"
        if not folders:
            raise InputError(problem)
        terminal.print_notice(problem)

    run = _Run(verbose)
    for file in dict.fromkeys(files):
        with run.gathering():
            run.test(file)
    for folder in folders:
        with run.gathering():
            run.warnings += linting.warnings_of(folder)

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


def _print_case(file: str, case: suites.Case, outcome: suites.Outcome) -> None:
    word = click.style("FAIL", fg="red", bold=True) if outcome.failures else click.style("ok", fg="green")
    title = f"{file}:{case.suite.line(case.path)}: {case.fields['name']}"
    terminal.say(f"{word} {printable(title)}")
    for line in outcome.failures or [f"unchecked, as expected: {reason}" for reason in outcome.unchecked]:
        terminal.say(f"    {printable(line)}")
