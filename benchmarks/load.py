"""Load from wrk, on a core of its own."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import ON_CLIENT_CORE, expect, run_command
from sandbox.binaries import Missing
from webhook.paths import Json


class Load(NamedTuple):
    reviews: int
    per_second: float
    p99_ms: float


def apply_load(folder: Path, port: int, path: str, review: Json, seconds: int) -> Load:
    """Every answer must admit."""
    if not shutil.which("wrk"):
        raise Missing("wrk was not found; on Debian, run: apt-get install wrk")
    (body := folder / "body.json").write_text(json.dumps(review, separators=(",", ":")))
    flags = "-t1", "-c16", f"-d{seconds}s", "-s", Path(__file__).with_suffix(".lua")
    output = run_command(folder, *ON_CLIENT_CORE, "wrk", *flags, f"https://127.0.0.1:{port}{path}", "--", body).output
    reviews, duration, p99, failed = map(float, output.splitlines()[-1].split())
    expect(reviews and not failed, f"every review to be admitted, but {failed:.0f} of {reviews:.0f} were not")
    return Load(int(reviews), reviews / duration, p99)
