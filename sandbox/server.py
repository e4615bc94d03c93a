"""`traingate serve` as a process of its own."""

import base64
import contextlib
import json
import ssl
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from prometheus_client.parser import text_string_to_metric_families

from sandbox.client import Answer, Client
from sandbox.cluster import Cluster, write_certificates
from sandbox.processes import LOOPBACK, Process, free_port, wait_for
from webhook.cluster.interface import TRAINING_KINDS
from webhook.paths import Json

TRAINGATE = (sys.executable, "-m", "webhook")
_CONFIGURATIONS = {"mutate": "MutatingWebhookConfiguration", "validate": "ValidatingWebhookConfiguration"}


def review_of(manifest: Json, old: Json | None = None, user: str = "alice") -> Json:
    """What an API server would send."""
    group, _, version = manifest["apiVersion"].rpartition("/")
    request = {
        "uid": str(uuid.uuid4()),
        "kind": {"group": group, "version": version, "kind": manifest["kind"]},
        "name": manifest["metadata"].get("name", ""),
        "namespace": manifest["metadata"].get("namespace", "default"),
        "operation": "CREATE" if old is None else "UPDATE",
        "userInfo": {"username": user},
        "object": manifest,
        "oldObject": old,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


class Server:
    """Runs over TLS for the length of a `with` block. `command` replaces the way traingate is started."""

    def __init__(self, folder: Path, *flags: object, command: Sequence[object] = TRAINGATE) -> None:
        self.folder = folder
        self.port = free_port()
        self.tls = folder / "tls"
        if not self.tls.exists():
            write_certificates(self.tls, LOOPBACK)
        self.context = ssl.create_default_context(cafile=self.tls / "ca.crt")
        own = [f"--bind={LOOPBACK}:{self.port}", f"--tls-cert={self.tls}/tls.crt", f"--tls-key={self.tls}/tls.key"]
        self._command = [*command, "serve", *own, "--workers=1", "--drain-seconds=0", *flags]

    def __enter__(self) -> Self:
        self.process = Process(self._command, self.folder / "traingate.log")
        try:
            self.process.wait_until(lambda: self.call("GET", "/readyz").status == 200, "traingate was ready")
        except BaseException:
            self.process.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.stop()

    def connect(self) -> Client:
        return Client(LOOPBACK, self.port, self.context)

    def call(self, method: str, path: str, body: Any = None) -> Answer:
        with contextlib.closing(self.connect()) as client:
            return client.call(method, path, body)

    def review(self, path: str, manifest: Json, old: Json | None = None) -> Json:
        response: Json = self.call("POST", path, review_of(manifest, old)).json()["response"]
        return response

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.call("GET", "/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples if sample.name == f"traingate_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def log_lines(self) -> list[Json]:
        return [json.loads(line) for line in self.process.log.read_text().splitlines()]

    def register(self, cluster: Cluster) -> None:
        """Returns once the API server calls both webhooks. The chart has the registration for production."""
        rules = [
            {"apiGroups": [r.group], "apiVersions": ["*"], "resources": [r.plural], "operations": ["CREATE", "UPDATE"]}
            for r in TRAINING_KINDS.values()
        ]
        bundle = base64.b64encode((self.tls / "ca.crt").read_bytes()).decode()
        for phase, kind in _CONFIGURATIONS.items():
            webhook = {
                "name": f"{phase}.traingate.dev",
                "clientConfig": {"url": f"https://{LOOPBACK}:{self.port}/{phase}", "caBundle": bundle},
                "rules": rules,
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 5,
            } | ({"reinvocationPolicy": "IfNeeded"} if phase == "mutate" else {})
            identity = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "sandbox"}}
            cluster.kubectl("apply", given=identity | {"webhooks": [webhook]})

        def is_called() -> bool:
            probe = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "probe"}}
            cluster.kubectl("create", "--dry-run=server", given=probe, check=False)
            return all(self.metric("reviews_total", phase=phase) for phase in _CONFIGURATIONS)

        wait_for(is_called, "the API server to call the webhook")


def unregister(cluster: Cluster) -> None:
    cluster.kubectl("delete", ",".join(_CONFIGURATIONS.values()), "sandbox", "--ignore-not-found")
