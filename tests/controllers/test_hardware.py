"""Topology and claimed devices against the real Kueue. HARDWARE_SEED chooses other cases."""

import os

import pytest

from tests.controllers.generated_hardware import verdicts
from tests.hardware import disagreements


@pytest.fixture
def cluster(rig):
    """The generated Nodes go again, so that no other test's pods land on them."""
    yield rig.cluster
    for node in rig.cluster.call("GET", "/api/v1/nodes?labelSelector=model").json()["items"]:
        rig.cluster.call("DELETE", f"/api/v1/nodes/{node['metadata']['name']}")


def test_a_job_that_kueue_admits_gets_no_finding_and_nearly_every_other_does(cluster):
    found = verdicts(cluster, os.environ.get("HARDWARE_SEED", "1"), topologies=20, devices=15)
    false_alarms, misses = disagreements(found)
    assert false_alarms == []
    assert 5 < sum(verdict["admitted"] for verdict in found) < 30
    assert len(misses) <= 2, misses
