"""A stand-in for the kubelets of every node. It reports on pods, and runs nothing."""

import http.client
import threading
from typing import Self

from sandbox.cluster import Cluster
from webhook.paths import Json

_BOUND_PODS = "/api/v1/pods?fieldSelector=spec.nodeName!%3D"
_POLL_SECONDS = 0.1
_CAPACITY = {"cpu": "400", "memory": "4000Gi", "pods": "500", "nvidia.com/gpu": "400"}


def _path(pod: Json) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


class Kubelet:
    """For the length of a `with` block, a pod that is bound to a node runs until it is deleted or `end` is called."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def add_node(self, name: str, labels: dict[str, str], taints: list[Json]) -> None:
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels | {"kubernetes.io/hostname": name}},
            "spec": {"taints": taints},
            "status": {"allocatable": _CAPACITY, "conditions": [{"type": "Ready", "status": "True"}]},
        }
        self._cluster.kubectl("create", given=node)

    def end(self, pod: Json, phase: str) -> None:
        """`phase` is Succeeded or Failed."""
        self._report(pod, phase)

    def _report(self, pod: Json, phase: str) -> None:
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
        self._cluster.call("PATCH", f"{_path(pod)}/status", {"status": status}, "application/merge-patch+json")

    def _reconcile(self, pod: Json) -> None:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        if "deletionTimestamp" not in metadata:
            if phase == "Pending":
                self._report(pod, "Running")
        elif phase in ("Pending", "Running"):
            self._report(pod, "Failed")
        elif metadata.get("deletionGracePeriodSeconds"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._cluster.call("DELETE", _path(pod), options)

    def _run(self) -> None:
        # A write that fails is made again on the next round, since the pod is then as it was.
        client, headers = self._cluster.connect()
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                for pod in client.call("GET", _BOUND_PODS, None, headers).json().get("items", ()):
                    self._reconcile(pod)
            except (OSError, http.client.HTTPException):
                client.close()
        client.close()
