"""The work of `node-fit` does not grow with the cluster. It is counted in function calls, which do not vary."""

import cProfile

import pytest

from tests.manifests import TERMS, requirement, term
from tests.reviewing import workload_of
from tests.scheduling.test_node_fit import EXCLUSIVE, HOSTNAME, apart, job, node, pod_set
from webhook.cluster.files import FileCluster
from webhook.cluster.reads import Reads
from webhook.preflight.environment import Environment
from webhook.preflight.nodes import finder
from webhook.scheduling.modes import Preemption


def cluster_of(size):
    """Each Node has a hostname and an amount of memory of its own, as real ones do, and ten share a rack and a team."""
    return FileCluster(
        node(
            f"gpu-{number}",
            {"rack": f"r{number // 10}"},
            [{"key": "team", "value": f"t{number // 10}", "effect": "NoSchedule"}],
            memory=f"{792345676 + 4 * number}Ki",
        )
        for number in range(size)
    )


@pytest.fixture(scope="module")
def clusters():
    return cluster_of(50), cluster_of(5000)


def pods(turn, **more):
    """Its requests and the Node that it avoids differ from turn to turn, so that a remembered answer is of no help."""
    avoiding = {TERMS: [term(requirement(HOSTNAME, "NotIn", f"gpu-{turn}"))]}
    asking = {"containers[0].resources.requests.memory": f"{100 + turn}Gi"}
    return avoiding | asking | {"tolerations": [{"key": "team", "operator": "Exists"}]} | more


JOBS = {
    "fits": lambda turn: job(pod_set("a", 8, pod=pods(turn)), pod_set("b", 2, pod=pods(turn))),
    "too large": lambda turn: job(gpus=16, pod=pods(turn)),
    "too many": lambda turn: job(pods=9000, pod=pods(turn)),
    "apart": lambda turn: job(pods=8, gpus=1, pod=pods(turn, **apart(HOSTNAME))),
    "exclusive": lambda turn: job(pods=8, pod=pods(turn), changes={"metadata.annotations": {EXCLUSIVE: "rack"}}),
    "racks apart": lambda turn: job(pods=4, pod=pods(turn, **apart("rack"))),
    "not tolerated": lambda turn: job(pod=pods(turn, tolerations=None)),
}


def calls(manifest, cluster):
    environment = Environment(Reads(cluster, 0), "default", Preemption(), "")
    with cProfile.Profile() as profile:
        finder.find_obstacles(workload_of(manifest), environment)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("name", JOBS)
def test_a_hundred_times_the_nodes_take_no_more_work(clusters, name):
    for cluster in clusters:
        calls(JOBS[name](0), cluster)
    small, large = (calls(JOBS[name](1), cluster) for cluster in clusters)
    assert large < small * 1.2
