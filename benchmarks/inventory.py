"""A replica's memory with a large inventory, and a review's time as the number of Nodes grows."""

import contextlib
import hashlib
import json
import statistics
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks import everything
from benchmarks.load import apply_load
from benchmarks.measuring import AS_IN_THE_IMAGE, Row, expect, medians, proportional_mib
from sandbox.cluster import Cluster
from sandbox.processes import wait_for
from sandbox.server import Server, review_of
from webhook.paths import Json

_FEW_NODES, _NODES, _QUEUES, _NAMESPACES, _POOLS = 50, 5000, 500, 5000, 5
_KUEUE = "kueue.x-k8s.io/v1beta2"
_GPU = "nvidia.com/gpu"
_RACK, _RACK_SIZE = "example.com/rack", 5
_WATCHED = ("nodes", "namespaces", "configmaps", "serviceaccounts", "localqueues", "clusterqueues", "topologies")
# A path to post to, and the object.
_Creation = tuple[str, Json]


def _node_name(index: int) -> str:
    return f"gpu-pool-{index % _POOLS}-{index:05}.cluster.example.com"


def _node(index: int) -> _Creation:
    """The API server adds managedFields, which brings it to about 15 KB."""
    name, pool = _node_name(index), f"pool-{index % _POOLS}"
    labels = {"kubernetes.io/hostname": name, "pool": pool, "topology.kubernetes.io/zone": f"zone-{index % 3}"}
    labels |= {_RACK: f"{pool}-rack-{index // _POOLS // _RACK_SIZE}"}
    labels |= {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{number}": "true" for number in range(30)}
    # Machines of one type differ by a few pages of memory.
    resources = {"cpu": "208", "memory": f"{1_900_000_000 + 4 * (index % 7)}Ki", "pods": "110", _GPU: "8"}
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), "2026-01-01T00:00:00Z")
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    images = []
    for number in range(50):
        image, digest = f"registry.example.com/team/image-{number}", hashlib.sha256(bytes([number])).hexdigest()
        images.append({"names": [f"{image}@sha256:{digest}", f"{image}:v1.{number}.0"], "sizeBytes": 10**9 + number})
    status = {
        "capacity": resources,
        "allocatable": resources,
        "conditions": [
            {"type": kind, "status": state, "reason": f"Kubelet{kind}", "message": "as the kubelet reports"} | times
            for kind, state in states.items()
        ],
        "addresses": [{"type": "Hostname", "address": name}],
        "images": images,
    }
    spec = {"taints": [{"key": _GPU, "value": "present", "effect": "NoSchedule"}], "providerID": f"example://{name}"}
    return "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}


def _tenants() -> Iterator[_Creation]:
    for index in range(_NAMESPACES):
        name = f"team-{index}"
        yield "/api/v1/namespaces", {"metadata": {"name": name, "labels": {"team": name, "tier": "research"}}}
        yield f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}}
        root_ca = {"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": "x" * 1100}}
        yield f"/api/v1/namespaces/{name}/configmaps", root_ca


def _queues() -> Iterator[_Creation]:
    def kueue_object(kind: str, name: str, spec: Json, scope: str = "") -> _Creation:
        manifest = {"apiVersion": _KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec}
        return f"/apis/{_KUEUE}{scope}/{kind.lower()}s", manifest

    pools = [f"pool-{number}" for number in range(_POOLS)]
    levels = [{"nodeLabel": label} for label in (_RACK, "kubernetes.io/hostname")]
    topology = {"apiVersion": _KUEUE, "kind": "Topology", "metadata": {"name": "racks"}, "spec": {"levels": levels}}
    yield f"/apis/{_KUEUE}/topologies", topology
    for pool in pools:
        placement = {"nodeLabels": {"pool": pool}, "tolerations": [{"key": _GPU, "operator": "Exists"}]}
        yield kueue_object("ResourceFlavor", pool, placement | {"topologyName": "racks"})
    quota = {"cpu": "1000", "memory": "10Ti", _GPU: "64"}
    resources = [{"name": name, "nominalQuota": amount} for name, amount in quota.items()]
    group = {"coveredResources": list(quota), "flavors": [{"name": pool, "resources": resources} for pool in pools]}
    for index in range(_QUEUES):
        name = f"team-{index}"
        spec = {"cohortName": f"department-{index % 10}", "namespaceSelector": {}, "resourceGroups": [group]}
        yield kueue_object("ClusterQueue", name, spec)
        yield kueue_object("LocalQueue", "gpus", {"clusterQueue": name}, f"/namespaces/{name}")


def _create(cluster: Cluster, creations: Iterable[_Creation]) -> None:
    client, headers = cluster.connect()
    with contextlib.closing(client):
        for path, manifest in creations:
            answer = client.call("POST", path, manifest, headers)
            expect(answer.status == 201, f"a POST to {path} to succeed, not {answer.body[:300]!r}")


def _job(gpus: int, queue: str = "gpus", pods: int = 4) -> Json:
    container = {"name": "trainer", "image": "trainer:1", "resources": {"limits": {_GPU: gpus, "cpu": "16"}}}
    pod = {"containers": [container], "restartPolicy": "Never", "tolerations": [{"key": _GPU, "operator": "Exists"}]}
    template = {"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": _RACK}}, "spec": pod}
    workers = {"name": "workers", "replicas": pods, "template": {"spec": {"template": template}}}
    metadata = {"name": "llm", "namespace": "team-0", "labels": {"kueue.x-k8s.io/queue-name": queue}}
    identity = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": metadata}
    return identity | {"spec": {"replicatedJobs": [workers]}}


def _wait_until_it_sees_all(server: Server) -> None:
    wait_for(lambda: all(server.metric("inventory_visible", resource=kind) for kind in _WATCHED), "the lists", 600)
    expect("[node-fit/" in str(server.review("/validate", _job(gpus=16))), "a pod too large for any node to be noticed")
    expect("[node-fit/topology" in str(server.review("/validate", _job(8, pods=6))), "a small rack to be noticed")
    expect("[queue/" in str(server.review("/validate", _job(8, "gpu"))), "a mistyped queue to be noticed")
    expect(server.review("/validate", _job(8)).keys() == {"uid", "allowed"}, "a sound job to get no finding")


def _milliseconds_per_review(server: Server) -> float:
    body, seconds = json.dumps(review_of(_job(8))).encode(), []
    with contextlib.closing(server.connect()) as client:
        for _ in range(300):
            started = time.perf_counter()
            client.call("POST", "/validate", body)
            seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


def _relabel_nodes(cluster: Cluster, server: Server) -> None:
    """Each change has the Nodes grouped again while the last grouping is still in use, which takes the most memory."""
    for index in range(10):
        path, patch = f"/api/v1/nodes/{_node_name(index)}", {"metadata": {"labels": {"changed": str(time.time())}}}
        expect(cluster.call("PATCH", path, patch, "application/merge-patch+json").status == 200, "a Node to be patched")
        apply_load(server.folder, server.port, "/validate", review_of(_job(8)), 2)


@contextlib.contextmanager
def _replica(folder: Path, nodes: int) -> Iterator[Server]:
    with Cluster(folder) as cluster:
        cluster.install_queue_crds()
        for creations in (_tenants(), _queues(), map(_node, range(nodes))):
            _create(cluster, creations)
        everything.install(cluster, [f"team-{index}" for index in range(100)])
        stored = cluster.call("GET", f"/api/v1/nodes/{_node_name(0)}").body
        expect(len(stored) > 14_000, f"a Node of about 15 KB, not {len(stored)} bytes")
        with Server(
            folder, f"--kubeconfig={cluster.kubeconfig}", "--workers=2", *everything.FLAGS, command=AS_IN_THE_IMAGE
        ) as server:
            _wait_until_it_sees_all(server)
            _relabel_nodes(cluster, server)
            yield server


def run(folder: Path) -> Iterator[Row]:
    with _replica(folder / "large", _NODES) as large:
        used = proportional_mib([large.process.popen.pid, *large.process.children()])
        yield Row(
            "two workers, 5,000 Nodes, 500 queues, 5,000 namespaces", f"{used:.0f} MiB", "under 200 MiB", used < 200
        )
        with _replica(folder / "small", _FEW_NODES) as small:
            few, many = medians([lambda: _milliseconds_per_review(small), lambda: _milliseconds_per_review(large)], 5)
    result = f"{few:.2f} ms and {many:.2f} ms"
    yield Row("a review with 50 and with 5,000 Nodes", result, "at most 1.2 times as long", many <= 1.2 * few)
