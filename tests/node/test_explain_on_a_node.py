"""`traingate explain` for Jobs whose pods a real scheduler and a real kubelet have reported on."""

import pytest

from sandbox import binaries, controllers
from sandbox.node import images
from sandbox.node.cluster import NodeCluster
from sandbox.processes import wait_for
from tests.manifests import config, edit, flavor
from tests.queues import QUEUE_LABEL, cluster_queue, kueue_object

CONTAINER = "spec.template.spec.containers[0]"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    images.download()
    with NodeCluster(tmp_path_factory.mktemp("node"), with_crds=False) as running:
        yield running


def job(name, program, changes=None):
    container = {"name": "train", "image": images.BASE, "command": ["python3", "-c", program]}
    spec = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    return edit({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}, changes)


@pytest.fixture
def explained(traingate, write, cluster):
    """Creates the Job, and gives its explanation once that has these words."""
    flags = f"--kubeconfig={cluster.kubeconfig}", "-c", write("config.yaml", config({"workloadKinds": ["Job"]}))

    def run(manifest, *words):
        cluster.kubectl("create", given=manifest)
        said = []

        def has_words():
            said.append(traingate("explain", f"job/{manifest['metadata']['name']}", *flags).out)
            return all(each in said[-1] for each in words)

        try:
            wait_for(has_words, f"{words} in the explanation", 120)
        except TimeoutError as error:
            raise AssertionError(said[-1]) from error
        return said[-1]

    return run


def test_a_job_that_is_unschedulable(explained):
    said = explained(job("wide", "pass", {f"{CONTAINER}.resources.requests.cpu": "1000"}), "Unschedulable")
    assert said.startswith("Job default/wide may not start as things stand.")
    assert "Insufficient cpu" in said


def test_a_job_with_a_bad_image(explained):
    said = explained(job("typo", "pass", {f"{CONTAINER}.image": "localhost/none:1"}), "ImagePullBackOff")
    assert said.startswith("Job default/typo may not start as things stand.")
    assert "localhost/none:1" in said


def test_a_job_that_is_killed_for_memory(explained):
    greedy = job(
        "greedy", "held = [b'x' * 2**20 for _ in range(512)]", {f"{CONTAINER}.resources.limits.memory": "32Mi"}
    )
    said = explained(greedy, "has failed", "OOMKilled")
    assert "raise its memory limit" in said
    assert "BackoffLimitExceeded" in said


def test_a_job_whose_volume_cannot_be_mounted(explained):
    changes = {
        "spec.template.spec.volumes": [{"name": "data", "hostPath": {"path": "/none-such", "type": "Directory"}}],
        f"{CONTAINER}.volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    assert "/none-such is not a directory" in explained(job("unmounted", "pass", changes), "FailedMount")


def test_a_job_that_waits_for_the_room_that_another_has_taken(explained, cluster):
    port = {f"{CONTAINER}.ports": [{"containerPort": 29500, "hostPort": 29500}]}
    assert explained(job("first", "import time; time.sleep(600)", port), "is running").startswith("Job default/first")
    assert "didn't have free ports" in explained(job("second", "pass", port), "Unschedulable")


def test_a_job_that_waits_its_turn_behind_another_in_kueue(explained, cluster):
    try:
        sources = controllers.find()
    except binaries.Missing as error:
        pytest.skip(str(error))
    queue = [flavor("any", {}), cluster_queue({"any": {"memory": "96Mi"}})]
    queued = {"metadata.labels": {QUEUE_LABEL: "team"}, f"{CONTAINER}.resources.limits.memory": "64Mi"}
    with controllers.Controllers(cluster, sources):
        cluster.kubectl("create", given=[*queue, kueue_object("LocalQueue", "team", clusterQueue="research")])
        explained(job("ahead", "import time; time.sleep(600)", queued), "is running")
        said = explained(job("behind", "pass", queued), "insufficient unused quota", "32Mi of 96Mi")
    assert "Free now in flavor any: 32Mi of 96Mi of memory (it needs 64Mi). It cannot borrow" in said
    assert "Jobs ahead of it: none." in said
