"""Runs the comparisons named on the command line, or all, and prints a row for each figure."""

import importlib
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import describe_machine
from sandbox.binaries import Missing

_NAMES = (
    "serve",
    "cel",
    "check",
    "apiserver",
    "scaling",
    "memory",
    "inventory",
    "events",
    "soak",
    "limits",
    "growth",
    "probes",
    "launch",
)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(_NAMES):
        sys.exit(f"unknown benchmark {', '.join(sorted(unknown))}; use any of: {', '.join(_NAMES)}")
    print(describe_machine())
    for name in names or _NAMES:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="traingate-bench-") as folder:
            for row in importlib.import_module(f"benchmarks.{name}").run(Path(folder)):
                print(f"  {row}", flush=True)


try:
    main(sys.argv[1:])
except Missing as error:
    sys.exit(str(error))
