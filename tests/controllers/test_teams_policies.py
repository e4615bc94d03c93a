"""A team's mutation reaches the pods, and nothing that the team then writes into its policy strands the job."""

import pytest

from tests.controllers.inputs import ZONE_A, jobset, torch_runtime, trainjob
from tests.manifests import GKE, at, namespaced_policy

VARIABLE = {"name": "PROJECT", "value": "nlp"}
HELPFUL = {"mutations": [{"name": "env", "forEach": "workload.containers", "defaults": f"{{'env': [{VARIABLE}]}}"}]}
HOSTILE = {
    "validations": [{"name": "never", "expression": "false", "message": "nothing may happen"}],
    "mutations": [{"name": "fail", "jsonPatch": "object.spec.nothing"}],
}


def put_in_force(tenant, spec, sign):
    def is_in_force():
        done = tenant.kubectl("create", "--dry-run=server", "-o", "json", given=jobset({"metadata.name": "probe"}))
        return sign in done.stdout + done.stderr

    tenant.rig.cluster.kubectl("apply", given=namespaced_policy(namespace=tenant.name, **spec))
    tenant.wait(is_in_force, "the policy")


@pytest.mark.parametrize("job", [jobset(), trainjob()], ids=lambda job: job["kind"])
def test_a_job_runs_as_mutated_and_outlives_a_policy_that_denies_everything(rig, tenant, job):
    rig.gate.install(GKE, [], {"clusterPolicies": {"enabled": True}})
    tenant.add_runtime(torch_runtime())
    put_in_force(tenant, HELPFUL, "PROJECT")
    tenant.submit(tenant.queued(job))
    put_in_force(tenant, HOSTILE, "mine/fail")

    for _ in range(2):
        tenant.open_queue(ZONE_A)
        assert tenant.places(job)
        assert all(VARIABLE in at(pod, "spec.containers[0].env") for pod in tenant.pods_of(job))
        tenant.close_queue()
        tenant.wait_until_stopped(job)
    tenant.delete(job)
    tenant.wait_until_gone(job)
    assert [message for message in tenant.refusals() if "traingate" in message] == []
