"""A Helm release, with stand-ins for the two parts of a node that the test cluster lacks: kubelet and kube-proxy."""

import base64
import contextlib
import itertools
import json
import select
import socket
import ssl
import subprocess
import sys
import threading

from sandbox import ROOT
from sandbox.client import Client
from sandbox.processes import LOOPBACK, clean_environment, free_port, wait_for
from sandbox.server import Server
from tests.serving import project

CHART = ROOT / "charts/traingate"
CONFIGURATIONS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"

# Starts traingate as in a pod, but for where the service account's files are.
_IN_POD = """
import sys
from kubernetes.config import incluster_config
from webhook.cli.main import run
incluster_config.SERVICE_TOKEN_FILENAME, incluster_config.SERVICE_CERT_FILENAME = sys.argv.pop(1), sys.argv.pop(1)
run()
"""
_numbers = itertools.count()


class Release:
    """Installed for the length of a `with` block, in a namespace that enforces the restricted profile."""

    def __init__(self, cluster, values=None, chart=CHART):
        self.chart = chart
        self.cluster, self.namespace, self.port = cluster, f"gate-{next(_numbers)}", free_port()
        self.folder, self.host = cluster.folder / self.namespace, f"traingate.{self.namespace}.svc"
        self.folder.mkdir()
        self._values = {"service": {"port": self.port}, "drainSeconds": 0} | (values or {})
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}})

    def __enter__(self):
        self.installed = self._helm("install")
        self.address = self.get("service/traingate")["spec"]["clusterIP"]
        assert self.address.startswith("127.")
        (self.folder / "token").write_text(self.kubectl("create", "token", "traingate").stdout)
        self.sync_volumes()
        return self

    def __exit__(self, *_):
        self.cluster.helm("uninstall", "traingate", "-n", self.namespace)

    def _helm(self, verb, *flags):
        (file := self.folder / "values.json").write_text(json.dumps(self._values))
        return self.cluster.helm(verb, "traingate", self.chart, "-n", self.namespace, "-f", file, *flags)

    def upgrade(self, values, *flags):
        self._values |= values
        self._helm("upgrade", *flags)
        self.sync_volumes()

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl(*arguments, "-n", self.namespace, **options)

    def get(self, name):
        return json.loads(self.kubectl("get", name, "-o", "json").stdout)

    def secret(self, name="traingate-tls"):
        return {key: base64.b64decode(value) for key, value in self.get(f"secret/{name}").get("data", {}).items()}

    def bundles(self):
        """The distinct caBundles of the four webhooks."""
        root = "/apis/admissionregistration.k8s.io/v1"
        found = [self.cluster.call("GET", f"{root}/{plural}/traingate").json() for plural in CONFIGURATIONS.split(",")]
        return {base64.b64decode(hook["clientConfig"].get("caBundle", "")) for one in found for hook in one["webhooks"]}

    def sync_volumes(self):
        pod = self.get("deployment/traingate")["spec"]["template"]["spec"]
        (self.container,) = pod["containers"]
        self._mount_volumes(pod, self.folder)

    def run_pod(self, pod):
        """Runs a pod to its end, with its own volumes and its own account."""
        folder = self.folder / f"pod-{next(_numbers)}"
        folder.mkdir()
        self._mount_volumes(pod, folder)
        (folder / "token").write_text(self.kubectl("create", "token", pod["serviceAccountName"]).stdout)
        arguments = [argument.replace("=/etc/", f"={folder}/etc/") for argument in pod["containers"][0]["args"]]
        command = [sys.executable, "-c", _IN_POD, folder / "token", self.cluster.folder / "ca.crt", *arguments]
        environment = clean_environment() | {"HOME": str(folder), "KUBERNETES_SERVICE_HOST": LOOPBACK}
        environment |= {"KUBERNETES_SERVICE_PORT": str(self.cluster.port)}
        environment.pop("KUBECONFIG", None)
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    def _mount_volumes(self, pod, root):
        mounts = {mount["name"]: root / mount["mountPath"][1:] for mount in pod["containers"][0]["volumeMounts"]}
        for volume in pod["volumes"]:
            if "configMap" in volume:
                project(mounts[volume["name"]], self.get(f"configmap/{volume['configMap']['name']}").get("data", {}))
            elif "secret" in volume:
                project(mounts[volume["name"]], self.secret(volume["secret"]["secretName"]))


class Replica(Server):
    """The Deployment's own arguments. It listens on the Service's address, unless a Proxy does."""

    def __init__(self, release, proxied=False):
        self.release, self.folder = release, release.folder / f"replica-{next(_numbers)}"
        self.folder.mkdir()
        self.address, self.port = (LOOPBACK, free_port()) if proxied else (release.address, release.port)
        arguments = [
            f"--bind={self.address}:{self.port}"
            if argument.startswith("--bind=")
            else argument.replace("=/etc/", f"={release.folder}/etc/")
            for argument in release.container["args"]
        ]
        cluster = release.cluster
        environment = [f"KUBERNETES_SERVICE_HOST={LOOPBACK}", f"KUBERNETES_SERVICE_PORT={cluster.port}"]
        account = [release.folder / "token", cluster.folder / "ca.crt"]
        self._command = ["env", *environment, sys.executable, "-c", _IN_POD, *account, *arguments]

    def connect(self):
        """A new connection, which trusts what the API server does."""
        bundle = wait_for(lambda: min(self.release.bundles()), "a caBundle")
        return Client(self.address, self.port, ssl.create_default_context(cadata=bundle.decode()), self.release.host)


class Proxy:
    """On the Service's address. New connections go to `endpoints` in turn, and open ones stay where they are."""

    def __init__(self, release, *endpoints):
        self.endpoints = list(endpoints)
        self._listener = socket.create_server((release.address, release.port))

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            for turn in itertools.count():
                client, endpoints = self._listener.accept()[0], self.endpoints
                threading.Thread(target=_relay, args=(client, endpoints[turn % len(endpoints)]), daemon=True).start()


def _relay(client, replica):
    with contextlib.suppress(OSError), client, socket.create_connection((replica.address, replica.port)) as server:
        other = {client: server, server: client}
        for end in other:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
            other[ready].sendall(data)
