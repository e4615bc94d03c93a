"""What a researcher hears who submits with the Kubeflow SDK, beside the real Trainer and Kueue."""

import os
import subprocess

import pytest

from tests.controllers.inputs import PLAIN_ZONE_A, jobset, torch_runtime
from tests.manifests import edit

SUBMIT = """
import sys, time
from kubeflow.common.types import KubernetesBackendConfig
from kubeflow.trainer import CustomTrainer, TrainerClient
from kubeflow.trainer.options import Labels

def train():
    print(1)

kubeconfig, namespace, queue = sys.argv[1:]
client = TrainerClient(KubernetesBackendConfig(namespace=namespace, config_file=kubeconfig))
trainer = CustomTrainer(func=train, num_nodes=2, resources_per_node={"gpu": 1})
name = client.train(runtime="sdk", trainer=trainer, options=[Labels({"kueue.x-k8s.io/queue-name": queue})])
started = time.monotonic()
while time.monotonic() < started + 60:
    if found := [event for event in client.get_job_events(name) if event.reason == "CannotStart"]:
        print(name, f"{time.monotonic() - started:.1f}", found[0].message)
        break
    time.sleep(0.2)
"""


def test_the_sdk_hears_of_a_mistyped_queue(tenant, write):
    if not (python := os.environ.get("KUBEFLOW_PYTHON")):
        pytest.skip("KUBEFLOW_PYTHON names no Python that has the package kubeflow")
    tenant.open_queue(PLAIN_ZONE_A)
    changes = {"kind": "ClusterTrainingRuntime", "metadata.labels": {"trainer.kubeflow.org/framework": "torch"}}
    tenant.rig.cluster.kubectl("apply", given=edit(torch_runtime(name="sdk"), changes))
    command = [python, write("submit.py", SUBMIT), tenant.rig.cluster.kubeconfig, tenant.name, f"{tenant.name}x"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert f"did you mean '{tenant.name}'?" in done.stdout, done.stderr
    name, seconds, message = done.stdout.strip().split(" ", 2)
    print(f"the Event came after {seconds} s")
    assert message in tenant.rig.cluster.kubectl("describe", f"trainjob/{name}", "-n", tenant.name).stdout


def test_a_queue_that_is_deleted_under_a_waiting_job_gives_an_event(tenant):
    tenant.open_queue(PLAIN_ZONE_A, gpus=2)
    first, second = (tenant.queued(jobset(name=name)) for name in ("first", "second"))
    tenant.submit(first)
    tenant.admission(first)
    tenant.submit(second)
    tenant.wait_until_queued(second)
    cluster, namespace = tenant.rig.cluster, f"--namespace={tenant.name}"
    cluster.kubectl("delete", "localqueue", tenant.name, namespace)

    def described():
        return cluster.kubectl("describe", "jobset/second", namespace).stdout

    tenant.wait(lambda: "CannotStart" in described(), "an Event")
    assert f"has no LocalQueue '{tenant.name}'" in described()
