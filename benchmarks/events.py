"""What Events cost a replica: its memory beside 10,000 stored jobs, and its writes and reviews during a sweep."""

import contextlib
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import AS_IN_THE_IMAGE, Row, expect, proportional_mib, review
from sandbox.cluster import Cluster
from sandbox.server import Server
from webhook.paths import Json

_JOBS, _NAMESPACES, _SWEEP = 10_000, 100, 1000
_QUIET_SECONDS = 30


def _submit(cluster: Cluster, namespace: str, count: int, labels: Json) -> None:
    container = {"name": "trainer", "image": "trainer:1", "resources": {"limits": {"nvidia.com/gpu": 8}}}
    pod = {"containers": [container], "restartPolicy": "Never"}
    workers = {"name": "workers", "replicas": 4, "template": {"spec": {"template": {"spec": pod}}}}
    job = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "spec": {"replicatedJobs": [workers]}}
    client, headers = cluster.connect()
    with contextlib.closing(client):
        client.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}}, headers)
        for number in range(count):
            named = job | {"metadata": {"name": f"trial-{number}", "labels": labels}}
            answer = client.call("POST", f"/apis/{job['apiVersion']}/namespaces/{namespace}/jobsets", named, headers)
            expect(answer.status == 201, f"a JobSet to be stored, not {answer.body[:300]!r}")


def _milliseconds_per_review(server: Server) -> float:
    seconds, body = [], review("CREATE")
    with contextlib.closing(server.connect()) as client:
        for _ in range(500):
            started = time.perf_counter()
            client.call("POST", "/validate", body)
            seconds.append(time.perf_counter() - started)
            time.sleep(0.01)
    return 1000 * statistics.median(seconds)


def run(folder: Path) -> Iterator[Row]:
    with Cluster(folder) as cluster:
        cluster.install_queue_crds()
        for number in range(_NAMESPACES):
            _submit(cluster, f"team-{number}", _JOBS // _NAMESPACES, {})
        flags = f"--kubeconfig={cluster.kubeconfig}", "--workers=2", "--events"
        with Server(folder, *flags, command=AS_IN_THE_IMAGE) as server:
            time.sleep(_QUIET_SECONDS)
            before = _milliseconds_per_review(server)
            expect(not server.metric("events_total"), "sound jobs to get no Event")
            started = time.monotonic()
            _submit(cluster, "sweep", _SWEEP, {"kueue.x-k8s.io/queue-name": "missing"})
            during = _milliseconds_per_review(server)
            yield Row("a review before a sweep of 1,000 bad jobs, and during it", f"{before:.1f} and {during:.1f} ms")
            while server.metric("events_total", result="created") < _SWEEP:
                expect(time.monotonic() < started + 1800, "each job of the sweep to get its Event")
                time.sleep(1)
            yield Row("Events written for that sweep", f"{_SWEEP / (time.monotonic() - started):.1f} a second")
            time.sleep(_QUIET_SECONDS)
            more = server.metric("events_total") - _SWEEP
            yield Row(f"further writes in the next {_QUIET_SECONDS} s", f"{more:.0f}", "none", more == 0)
            used = proportional_mib([server.process.popen.pid, *server.process.children()])
            yield Row("two workers, 11,000 jobs that wait", f"{used:.0f} MiB", "under 200 MiB", used < 200)
