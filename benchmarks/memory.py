"""A replica's memory while it watches a large cluster."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from benchmarks import everything
from benchmarks.load import apply_load
from benchmarks.measuring import AS_IN_THE_IMAGE, Row, expect, proportional_mib, review
from sandbox.cluster import Cluster
from sandbox.server import Server
from webhook.paths import Json


def _fill(cluster: Cluster) -> None:
    template = {"spec": {"replicatedJobs": review()["request"]["object"]["spec"]["replicatedJobs"]}}
    runtime = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainingRuntime", "spec": {"template": template}}
    client, headers = cluster.connect()
    with contextlib.closing(client):
        for index in range(5000):
            metadata = {"name": f"team-{index}", "labels": {"team": f"team-{index}", "tier": "research"}}
            creations: Json = {"/api/v1/namespaces": {"metadata": metadata}}
            if index < 500:
                path = f"/apis/trainer.kubeflow.org/v1alpha1/namespaces/team-{index}/trainingruntimes"
                creations[path] = {"metadata": {"name": "torch"}} | runtime
            for path, manifest in creations.items():
                expect(client.call("POST", path, manifest, headers).status == 201, f"a POST to {path} to succeed")


def run(folder: Path) -> Iterator[Row]:
    with Cluster(folder) as cluster:
        _fill(cluster)
        everything.install(cluster, [f"team-{index}" for index in range(100)])
        with Server(
            folder, f"--kubeconfig={cluster.kubeconfig}", "--workers=2", *everything.FLAGS, command=AS_IN_THE_IMAGE
        ) as server:
            apply_load(folder, server.port, "/validate", review("CREATE"), 15)
            expect(server.metric("cache_confirmed_timestamp_seconds", resource="namespaces"), "both workers to watch")
            used = proportional_mib([server.process.popen.pid, *server.process.children()])
            yield Row("two workers, 5,000 namespaces, 500 runtimes", f"{used:.0f} MiB", "under 200 MiB", used < 200)
