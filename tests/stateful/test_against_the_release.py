"""The random histories can fail: they find faults that the release is known to have, in its engine and in its chart."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox import ROOT
from tests.stateful import chart
from tests.stateful.kinds import KINDS

RELEASE = "41d1ed1"
# A LeaderWorkerSet shows all three faults, so only its lives are run.
_SEEDS = range(list(KINDS).index("LeaderWorkerSet"), 20 * len(KINDS), len(KINDS))
_SEARCH = """
from tests.stateful.lives import Life

for seed in {seeds}:
    life = Life(seed)
    for fault in life.run(life.plan):
        print(life.story[-1].split()[0].rstrip(","), fault)
"""


def test_random_lives_find_the_rollback_the_resume_and_the_record(tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"Git cannot find the released commit {RELEASE}; use a clone with the whole history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    shutil.rmtree(tmp_path / "tests/stateful")
    shutil.copytree(Path(__file__).parent, tmp_path / "tests/stateful")
    environment = os.environ | {"KUBEBUILDER_ASSETS": str(Path(chart.helm()).parent)}

    command = [sys.executable, "-c", _SEARCH.format(seeds=_SEEDS)]
    faults = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert "roll_back the image of workers is wrong after an edit" in faults
    assert "resume a resume was denied: gpu-cap/total" in faults
    assert "forge_record the record was rewritten in an outage" in faults
