"""What the benchmarks share: their inputs, the cores, and taking turns."""

import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from sandbox.processes import clean_environment
from webhook.paths import Json

T = TypeVar("T")
DATA = Path(__file__).parent / "data"
TRAINGATE = Path(sys.executable).with_name("traingate")
_CORES = sorted(os.sched_getaffinity(0))
ON_SERVER_CORE = ("taskset", "-c", str(_CORES[0]))
# The Dockerfile sets this. Without it, glibc keeps freed memory for each thread.
AS_IN_THE_IMAGE = ("env", "MALLOC_ARENA_MAX=1", sys.executable, "-m", "webhook")
ON_CLIENT_CORE = ("taskset", "-c", str(_CORES[-1]))


class Row(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        verdict = f"  [{self.target}: {'met' if self.met else 'MISSED'}]" if self.target else ""
        return f"{self.measure}: {self.result}{verdict}"


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [f"{name} {importlib.metadata.version(name)}" for name in ("flask", "gunicorn", "cel-expr-python")]
    processor = f"{len(_CORES)} cores of {model[1] if model else platform.machine()}"
    return ", ".join([processor, f"Python {platform.python_version()}", *versions])


def review(operation: str = "UPDATE") -> Json:
    sent: Json = json.loads((DATA / "review.json").read_text())
    if operation == "CREATE":
        sent["request"] |= {"operation": "CREATE", "oldObject": None}
    return sent


def expect(condition: object, what: str) -> None:
    if not condition:
        sys.exit(f"wrong result, so the timing would mean nothing: expected {what}")


def in_turns(contenders: Sequence[Callable[[], T]], rounds: int) -> list[list[T]]:
    """Each one's results. They alternate, so that a slow spell of the machine hits all alike."""
    results = [[measure() for measure in contenders] for _ in range(rounds)]
    return [list(own) for own in zip(*results, strict=True)]


def medians(contenders: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    return [statistics.median(own) for own in in_turns(contenders, rounds)]


def seconds_per_call(functions: Sequence[Callable[[], object]]) -> list[float]:
    def timer(function: Callable[[], object]) -> Callable[[], float]:
        calls = timeit.Timer(function).autorange()[0]
        return lambda: timeit.timeit(function, "import gc; gc.enable()", number=calls) / calls

    return medians([timer(function) for function in functions], 5)


class Finished(NamedTuple):
    seconds: float
    peak_mib: float
    status: int
    output: str


def run_command(folder: Path, *command: object) -> Finished:
    with (folder / "output").open("w+") as output:
        started = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=clean_environment())
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Finished(seconds, usage.ru_maxrss / 1024, child.returncode, output.read())


def proportional_mib(pids: Sequence[int]) -> float:
    """PSS, which counts memory that processes share once."""
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(r"^Pss: +(\d+) kB", rollups, re.MULTILINE))) / 1024
