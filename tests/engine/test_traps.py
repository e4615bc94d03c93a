"""Histories after which a job could not be stopped or resumed, or would be stored unlike its file."""

import json

import pytest

from tests.manifests import APPLIED, at, edit
from tests.more_kinds import ALL_ON, SAMPLES
from tests.pack import GPUS, switched_on
from tests.reviewing import review, rules
from webhook.workload.applied import fingerprint

ONE_GPU = {"containers[0].resources.limits": {GPUS: 1}}
WORKER = "spec.pytorchReplicaSpecs.Worker"
MIRROR = switched_on(image_mirror={"mirrors": {"docker.io": "example.com/hub"}})


def stored(manifest, rule_set, old=None, **more):
    verdict = review(manifest, rule_set, old, **more)
    assert verdict.allowed, verdict.findings
    return verdict.object


@pytest.mark.parametrize(
    ("kind", "holder", "count"),
    [
        ("LeaderWorkerSet", "spec", "spec.replicas"),
        ("PyTorchJob", WORKER, f"{WORKER}.replicas"),
        ("RayCluster", "spec.workerGroupSpecs", "spec.workerGroupSpecs[0].replicas"),
    ],
)
def test_a_forged_record_of_what_holds_a_count_does_not_undo_a_stop(kind, holder, count):
    rule_set = rules(ALL_ON | MIRROR)
    honest = stored(SAMPLES[kind].with_changes({count: 2}), rule_set)
    claim = {"path": holder.split("."), "before": fingerprint(at(edit(honest, {count: 0}), holder))}
    job = stored(edit(honest, {APPLIED: json.dumps({"version": 1, "fields": [claim]})}), rule_set)
    stop = edit(job, {count: 0})
    assert stored(stop, rule_set, job, user="admin")["spec"] == stop["spec"]
