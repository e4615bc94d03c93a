"""Follows the README or a guide as its reader would, and compares what each command prints with what the page shows.

| A block of | Means |
|---|---|
| `console` | Run each command after a `$`. It must print the lines below it, where a line `...` stands for any lines. |
| `sh` | Run each command. It must succeed, and what it prints is not compared. |
| `yaml`, after a line that ends in a file's name and a colon | Write that file. |
| `diff`, after such a line | Make that change in the file. |
"""

import contextlib
import difflib
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from sandbox import ROOT, binaries
from sandbox.processes import clean_environment, wait_for

README, FIX, RUN, WRITE = "README.md", "docs/fix-a-job.md", "docs/run-traingate.md", "docs/write-a-policy.md"
# The headings from which these two guides need the real node.
RUN_ON_A_NODE, WRITE_ON_A_NODE = "Try it on a real node", "Ship it"

_NO_REGISTRY = "No registry can be reached. The node's sandbox builds the same Dockerfile with buildah."
NOT_RUN = {
    "make demo": "It would install into the checkout. A test of its own runs the program that it starts.",
    "make test": "It would run the tests from within the tests.",
    "make sandbox": "It runs until Ctrl-C. `sandbox` below starts the same program, and does as that says.",
    "make sandbox NODE=1": "It runs until Ctrl-C. `sandbox` below starts the same program, and does as that says.",
    ". .venv/bin/activate": "These tests already run in that environment.",
    "docker build -t REGISTRY/traingate:0.3.0 .": _NO_REGISTRY,
    "docker push REGISTRY/traingate:0.3.0": _NO_REGISTRY,
}

_BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<body>(?:.*\n)*?)```$", re.MULTILINE)
_FILE_NAME = re.compile(r"`([\w/.-]+\.yaml)`:\n\n\Z")
_COMMAND = r"((?:.*\\\n)*.+)\n"
# A cluster takes a moment to catch up with a change. These commands change nothing, so they can be tried until it has.
_ONLY_READS = re.compile(r"--dry-run=server|^kubectl (get|events|logs) |^traingate (doctor|explain \w+/\w+$)")
_PATIENCE_SECONDS = 30
# The first column of `kubectl events`.
_AGE = re.compile(r"^\d+[smh]\w* +", re.MULTILINE)


class Command(NamedTuple):
    line: int
    text: str
    # None if the page does not show what it prints.
    shown: str | None


class File(NamedTuple):
    line: int
    name: str
    text: str


class Edit(NamedTuple):
    line: int
    name: str
    old: str
    new: str


Step = Command | File | Edit


def steps(page: str, since: str | None = None, until: str | None = None) -> Iterator[Step]:
    """`since` and `until` are the headings at which to start and to stop."""
    text = (ROOT / page).read_text()
    if until:
        text = text[: text.index(f"\n## {until}\n")]
    blocks = list(_BLOCK.finditer(text))
    assert text.count("```") == 2 * len(blocks), f"{page}: a block is indented, or is not closed"
    start = text.index(f"\n## {since}\n") if since else 0
    for block in blocks:
        if block.start() >= start:
            yield from _steps_of(block, page, line=text.count("\n", 0, block.start("body")) + 1)


def _steps_of(block: re.Match[str], page: str, line: int) -> Iterator[Step]:
    body, file = block["body"], _FILE_NAME.search(block.string[: block.start()])
    match block["language"]:
        case "console":
            assert body.startswith("$ "), f"{page}:{line}: the block does not start with a command"
            for found in re.finditer(rf"^\$ {_COMMAND}((?:(?!\$ ).*\n)*)", body, re.MULTILINE):
                yield Command(line + body.count("\n", 0, found.start()), found[1], found[2])
        case "sh":
            for found in re.finditer(_COMMAND, body):
                yield Command(line + body.count("\n", 0, found.start()), re.sub(r" +# .*", "", found[1]), None)
        case "yaml" if file:
            yield File(line, file[1], body)
        case "diff" if file:
            rows = body.splitlines(keepends=True)
            old, new = ("".join(row[1:] for row in rows if row[0] != other) for other in "+-")
            yield Edit(line, file[1], old, new)
        case _:
            pytest.fail(f"{page}:{line}: the block is neither commands nor a file that the line before it names")


def is_shown_by(shown: str, printed: str) -> bool:
    lines = _AGE.sub("AGE ", shown).splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, _AGE.sub("AGE ", printed)) is not None


class Terminal:
    """A shell in a stand-in for the checkout. `setup` are lines to run first, and `enter` leads into a network."""

    def __init__(self, folder: Path, setup: str = "", enter: tuple[str, ...] = ()) -> None:
        self.folder, self._setup, self._enter = folder / "checkout", setup, enter
        for name in ("charts", "examples", "sandbox"):
            shutil.copytree(ROOT / name, self.folder / name)
        inherited = {name: value for name, value in clean_environment().items() if not name.startswith("XDG_")}
        # With this home, no command finds the kubeconfig of whoever runs the tests.
        self._environment = inherited | {"HOME": str(folder)}

    def follow(self, page: str, since: str | None = None, until: str | None = None) -> None:
        for step in steps(page, since, until):
            if problem := self.take(step):
                pytest.fail(f"{page}:{step.line}: {problem}", pytrace=False)

    def take(self, step: Step) -> str | None:
        """Says what went wrong, if anything."""
        if isinstance(step, Command):
            return None if step.text in NOT_RUN else self._check(step)
        file = self.folder / step.name
        if isinstance(step, File):
            file.parent.mkdir(exist_ok=True)
            file.write_text(step.text)
        elif (text := file.read_text()).count(step.old) == 1:
            file.write_text(text.replace(step.old, step.new))
        else:
            return f"{step.name} does not have these lines exactly once:\n{step.old}"
        return None

    def run(self, command: str) -> tuple[int, str]:
        """The exit status, and both streams as a terminal would show them."""
        done = subprocess.run(
            [*self._enter, "bash", "-c", f"{self._setup}\n{command}"],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=360,
            check=False,
        )
        # A jsonpath leaves out the last newline.
        return done.returncode, done.stdout and done.stdout.removesuffix("\n") + "\n"

    def _check(self, command: Command) -> str | None:
        give_up = time.monotonic() + (_PATIENCE_SECONDS if _ONLY_READS.search(command.text) else 0)
        while (problem := self._try(command)) and time.monotonic() < give_up:
            time.sleep(1)
        return problem

    def _try(self, command: Command) -> str | None:
        status, printed = self.run(command.text)
        if command.shown is None:
            return f"`{command.text}` ended with status {status}:\n{printed}" if status else None
        if is_shown_by(command.shown, printed):
            return None
        diff = difflib.unified_diff(command.shown.splitlines(), printed.splitlines(), "shown", "printed", lineterm="")
        return "\n".join([f"`{command.text}` does not print what the page shows", *diff])


def without_a_cluster(folder: Path) -> Terminal:
    # With no kubeconfig, kubectl would call whatever listens on localhost:8080.
    no_kubectl = "kubectl() { echo 'this part of the page has no cluster'; return 1; }"
    return Terminal(folder, f"export PATH={binaries.search_path('helm')}:$PATH\n{no_kubectl}")


@contextlib.contextmanager
def sandbox(folder: Path, *flags: str) -> Iterator[Terminal]:
    """Starts what `make sandbox` does, and gives a terminal that has followed the instructions that it prints."""
    output = folder / "sandbox.log"
    with output.open("w") as file:
        process = subprocess.Popen([sys.executable, "-m", "sandbox", *flags], cwd=ROOT, stdout=file, stderr=file)

    def instructions() -> str | None:
        assert process.poll() is None, output.read_text()
        return text if "Ctrl-C" in (text := output.read_text()) else None

    try:
        printed = wait_for(instructions, "the sandbox's instructions", 1200)
        enter = re.search(r"(nsenter .*) bash", printed)
        yield Terminal(folder, "\n".join(re.findall(r"export .*", printed)), tuple(enter[1].split()) if enter else ())
    finally:
        process.terminate()
        process.wait()
