"""Topology and claimed devices against the real Kueue. HARDWARE_SEED chooses other cases."""

import os

from tests.controllers.generated_hardware import verdicts
from tests.hardware import disagreements


def test_a_job_that_kueue_admits_gets_no_finding_and_nearly_every_other_does(rig):
    found = verdicts(rig.cluster, os.environ.get("HARDWARE_SEED", "1"), topologies=30, devices=15)
    false_alarms, misses = disagreements(found)
    assert false_alarms == []
    assert 10 < sum(verdict["admitted"] for verdict in found) < 35
    assert len(misses) <= 2, misses
