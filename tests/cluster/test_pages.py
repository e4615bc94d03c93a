"""The README and the guides, as far as they need no running pods. tests/node/test_pages.py takes them to their ends."""

import subprocess
import sys

import pytest

from sandbox import ROOT
from tests import pages
from tests.pages import FIX, README, RUN, WRITE, Command, Terminal


@pytest.mark.parametrize(("page", "until"), [(README, None), (WRITE, pages.WRITE_ON_A_NODE)])
def test_a_reader_without_a_cluster_sees_what_the_page_shows(need, tmp_path, page, until):
    need("helm")
    pages.without_a_cluster(tmp_path).follow(page, until=until)


@pytest.mark.parametrize(("page", "until"), [(FIX, None), (RUN, pages.RUN_ON_A_NODE)])
def test_a_reader_in_the_sandbox_sees_what_the_page_shows(need, tmp_path, page, until):
    with pages.sandbox(tmp_path) as terminal:
        terminal.follow(page, until=until)


def test_the_demo_runs_to_its_end():
    done = subprocess.run([sys.executable, "-m", "sandbox.demo"], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_command_that_is_not_run_is_still_on_a_page_and_shows_no_output():
    commands = [step for page in (README, FIX, RUN, WRITE) for step in pages.steps(page) if isinstance(step, Command)]
    left_out = {(command.text, command.shown) for command in commands if command.text in pages.NOT_RUN}
    assert left_out == {(text, None) for text in pages.NOT_RUN}


def test_other_output_is_reported_with_the_command_and_a_diff(tmp_path):
    terminal = Terminal(tmp_path)
    assert terminal.take(Command(1, "seq 4", "1\n...\n4\n")) is None
    report = terminal.take(Command(1, "seq 2", "1\n3\n"))
    assert "`seq 2`" in report
    assert report.endswith(" 1\n-3\n+2")
    assert "status 1" in terminal.take(Command(1, "false", None))
