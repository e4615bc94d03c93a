"""How soon input that is past a limit is refused, start-up included."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import TRAINGATE, Row, expect, run_command
from sandbox.excesses import CAPPED, EXCESSES


def run(folder: Path) -> Iterator[Row]:
    for name, excess in EXCESSES.items():
        done = sorted(run_command(folder, *CAPPED, TRAINGATE, *excess.arguments(folder)) for _ in range(3))[1]
        expect(done.status in (1, 2) and excess.refusal in done.output, f"'{excess.refusal}' for {name}")
        yield Row(name, f"{done.seconds:.2f} s", "within 1 s", done.seconds < 1)
