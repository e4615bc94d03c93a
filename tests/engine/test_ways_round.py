"""Writes that would get something to run that the policies forbid."""

import pytest

from tests.more_kinds import ALL_ON, SAMPLES
from tests.pack import GPUS, switched_on
from tests.reviewing import review, rules, summary


@pytest.mark.parametrize("hosts", [0, -1])
@pytest.mark.parametrize(("kind", "spec"), [("RayCluster", "spec"), ("RayJob", "spec.rayClusterSpec")])
def test_a_ray_group_with_no_hosts_counts_one_for_each_replica_as_kuberay_does(kind, spec, hosts):
    group, sample = f"{spec}.workerGroupSpecs[0]", SAMPLES[kind]
    asked = {f"{group}.replicas": 8, f"{sample.workers}.containers[0].resources.limits": {GPUS: 1}}
    manifest = sample.with_changes(asked | {f"{group}.numOfHosts": hosts})
    assert summary(review(manifest, rules(ALL_ON | switched_on(gpu_cap={"maximum": 7})))) == ["Deny gpu-cap/total"]
    assert review(manifest, rules(ALL_ON | switched_on(gpu_cap={"maximum": 8}))).allowed
