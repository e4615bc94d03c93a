"""`traingate check` beside conftest, and beside itself on ten times as much. Every run is a first run, as in CI."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import everything
from benchmarks.measuring import DATA, Finished, Row, expect, in_turns, medians, review, run_command
from sandbox import ROOT, binaries
from webhook.manifests.writing import to_yaml
from webhook.paths import with_value

_ONE_IN = 50


def _write_manifests(folder: Path, count: int) -> Path:
    """One in fifty has a name that both tools refuse."""
    folder.mkdir()
    text = to_yaml(with_value(review()["request"]["object"], ("metadata", "name"), "NAME"))
    for index in range(1, count + 1):
        name = f"job-{index}" + ("" if index % _ONE_IN else "x" * 55)
        (folder / f"{index}.yaml").write_text(text.replace("NAME", name, 1))
    return folder


def _install(prefix: Path) -> Path:
    """As a user does, and not in editable mode. pip compiles the modules to bytecode."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    subprocess.run([sys.executable, "-m", "pip", "--python", prefix, "install", "--quiet", ROOT], check=True)
    return prefix / "bin/traingate"


def _first_run(manifests: Path, *command: object) -> Finished:
    """Nothing that one run leaves behind can help the next."""
    with tempfile.TemporaryDirectory() as empty:
        folders = [f"{name}={empty}" for name in ("HOME", "XDG_CACHE_HOME", "TMPDIR")]
        return run_command(manifests.parent, "env", *folders, "PYTHONDONTWRITEBYTECODE=1", *command, manifests)


def _traingate(program: Path, manifests: Path, count: int, flags: Sequence[str] = ()) -> Finished:
    done = _first_run(manifests, program, "check", *flags)
    expect(f"checked: {count // _ONE_IN} denied, 0 with warnings" in done.output, "one denial in fifty")
    return done


def _conftest(manifests: Path, count: int) -> Finished:
    done = _first_run(manifests, binaries.find("conftest"), "test", "--no-color", "-p", DATA / "conftest.rego")
    expect(f", {count // _ONE_IN} failure" in done.output, "conftest to fail one in fifty")
    return done


def run(folder: Path) -> Iterator[Row]:
    sets = {count: _write_manifests(folder / str(count), count) for count in (1, 1000, 10_000)}
    traingate = functools.partial(_traingate, _install(folder / "installed"))
    for count, rounds, target in ((1000, 7, 1.0), (1, 21, 8.0)):
        tools = (traingate, functools.partial(traingate, flags=[everything.PACK]), _conftest)
        turns = [lambda tool=tool, count=count: tool(sets[count], count).seconds for tool in tools]
        default, with_pack, theirs = medians(turns, rounds)
        for measure, ours in (
            (f"{count:,} file{'s' * (count > 1)}", default),
            ("the same with the whole pack", with_pack),
        ):
            result = f"{ours:.3f} s, conftest {theirs:.3f} s, {ours / theirs:.2f}x"
            yield Row(measure, result, f"at most {target}x", ours / theirs <= target)
    runs = in_turns([functools.partial(traingate, sets[count], count) for count in (1000, 10_000)], 3)
    few, many = (sorted(own)[1] for own in runs)
    time, memory = many.seconds / few.seconds, many.peak_mib / few.peak_mib
    result = (
        f"{many.seconds:.1f} s and {many.peak_mib:.0f} MiB; {time:.1f}x the time, {memory:.1f}x the memory of 1,000"
    )
    yield Row("10,000 files", result, "linear", max(time, memory) <= 12)
