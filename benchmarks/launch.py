"""What a container's script adds to a review, in CPU time."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import Row, expect, in_turns
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import JOBSETS
from webhook.launch.scripts import MAX_SCRIPT
from webhook.paths import Json
from webhook.policy.loading import Sources, load
from webhook.policy.ruleset import RuleSet

_LAUNCH = "torchrun --nnodes=$NODES --node-rank=$JOB_COMPLETION_INDEX --master-addr=llm-w-0-0.llm train.py"
_TEN_LINES = """\
# Step {n}
export NCCL_SETTING_{n}=1
OUTPUT_{n}="/data/$USER/run-{n}"
mkdir -p "$OUTPUT_{n}"
echo "step {n} on $(hostname)"

if [ -f /data/{n}.tar ]; then
  tar -xf /data/{n}.tar -C /scratch
fi
pip install --quiet package-{n}
"""


def _script(lines: int, nodes: int = 2) -> str:
    return "".join(_TEN_LINES.format(n=n) for n in range(lines // 10)) + f"NODES={nodes}\n{_LAUNCH}"


def _request(script: str | None) -> engine.Request:
    container: Json = {"name": "train", "image": "train:1"} | ({"command": ["bash", "-c", script]} if script else {})
    job = {"parallelism": 2, "completions": 2, "template": {"spec": {"containers": [container]}}}
    manifest: Json = {"apiVersion": JOBSETS.api_version, "kind": "JobSet", "metadata": {"name": "llm"}}
    manifest["spec"] = {"replicatedJobs": [{"name": "w", "template": {"spec": job}}]}
    return engine.Request("CREATE", JOBSETS, "default", "llm", {"username": "alice"}, manifest, None)


def _milliseconds(rules: RuleSet, script: str | None, times: int, is_new: bool = True) -> float:
    """With `is_new`, each script differs from all before it, so that it has to be parsed."""
    requests, cluster = (
        [_request(script and f"# {is_new and time.monotonic_ns()}\n{script}") for _ in range(times)],
        FileCluster([]),
    )
    start = time.process_time()
    for request in requests:
        engine.review(request, rules, cluster)
    return (time.process_time() - start) * 1000 / times


def run(folder: Path) -> Iterator[Row]:
    rules = load(Sources([], None, True))
    found = engine.review(_request(_script(100, nodes=4)), rules, FileCluster([])).findings
    expect([finding.rule for finding in found] == ["nodes"], "the script's mistake to be found")
    scripts = None, _script(100)
    plain, scripted = map(statistics.median, in_turns([partial(_milliseconds, rules, each, 50) for each in scripts], 9))
    more = scripted - plain
    yield Row("a script of 100 lines", f"{more:.2f} ms more than {plain:.2f} ms", "at most 1 ms more", more <= 1)
    again = statistics.median(_milliseconds(rules, _script(100), 50, is_new=False) for _ in range(9)) - plain
    yield Row("the same script again", f"{again:.2f} ms more")
    growing: dict[str, Callable[[int], str]] = {
        "ordinary lines": lambda size: _script(size // 25),
        "nested subshells": lambda size: f"{'( ' * (size // 4)}a{' )' * (size // 4)}\n{_LAUNCH}",
        "syntax errors": lambda size: f"{')' * size}\n{_LAUNCH}",
    }
    for name, make in growing.items():
        sizes = MAX_SCRIPT // 4, MAX_SCRIPT - 200, 2**20
        times = (_milliseconds(rules, make(size), 3) for size in sizes)
        yield Row(name, ", ".join(f"{size // 1024} KiB: {ms:.1f} ms" for size, ms in zip(sizes, times, strict=True)))
