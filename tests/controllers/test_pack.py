"""With every optional policy on, a job runs as mutated, and a later, tighter Config does not strand it."""

import pytest

from tests.controllers.inputs import ZONE_A, jobset, torch_runtime, trainjob
from tests.manifests import GKE, MODE, POD, at
from tests.pack import GPUS, MIRRORED, SHM_MOUNT, tightened, whole_pack

TEAM = {"metadata.labels.team": "vision", MODE: "constrain"}
TWO_GPUS = {"limits": {GPUS: "2"}}
JOBS = {
    "JobSet": jobset(TEAM | {f"{POD}.containers[0].resources": TWO_GPUS}),
    "TrainJob": trainjob(TEAM | {"spec.trainer.resourcesPerNode": TWO_GPUS}),
}


def runs_as_mutated(tenant, job):
    assert tenant.admission(job) == ({"zone-a"}, 4)
    assert tenant.places(job) == {"spot-a"}
    for pod in tenant.pods_of(job):
        assert at(pod, "spec.containers[0].image") == MIRRORED
        assert SHM_MOUNT in at(pod, "spec.containers[0].volumeMounts")
    assert at(tenant.jobset_of(job), "spec.failurePolicy.maxRestarts") == 5


@pytest.mark.parametrize("kind", JOBS)
def test_a_job_is_queued_runs_is_evicted_and_runs_again(rig, tenant, kind):
    job = JOBS[kind]
    tenant.add_runtime(torch_runtime())
    tenant.open_queue(ZONE_A)
    rig.gate.install(GKE | whole_pack(tenant.name), [])
    tenant.submit(job)
    runs_as_mutated(tenant, job)

    rig.gate.install(GKE | tightened(tenant.name), [])
    tenant.close_queue()
    tenant.wait_until_stopped(job)
    tenant.open_queue(ZONE_A)
    runs_as_mutated(tenant, job)
    assert [message for message in tenant.refusals() if "traingate" in message] == []

    tenant.delete(job)
    tenant.wait_until_gone(job)
