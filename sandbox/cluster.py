"""etcd and kube-apiserver on loopback."""

import contextlib
import json
import secrets
import ssl
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from sandbox import binaries, crds
from sandbox.client import Answer, Client
from sandbox.processes import LOOPBACK, Process, clean_environment, free_port
from webhook.paths import Json
from webhook.server import certificates

# A webhook bound to its Service's address is then reached through the real Service reference. Any range outside
# 127.0.0.0/8 would send that traffic off the machine.
_SERVICE_RANGE = "127.77.0.0/24"
Done = subprocess.CompletedProcess[str]


def write_certificates(folder: Path, *hosts: str) -> None:
    certificates.write_set(str(folder), hosts, days=30)


class Cluster:
    """Runs for the length of a `with` block. `flags` are added to the API server's. Raises binaries.Missing."""

    # What the API server's certificate covers.
    _addresses: tuple[str, ...] = (LOOPBACK,)
    # These wait for controllers that do not run here.
    _disabled_admission_plugins: tuple[str, ...] = ("ServiceAccount", "TaintNodesByCondition")

    def __init__(self, folder: Path, with_crds: bool = True, flags: Sequence[str] = ()) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self._with_crds = with_crds
        self._flags = flags
        self._etcd_url = f"http://{LOOPBACK}:{free_port()}"
        self._token = secrets.token_hex(16)
        self._running = contextlib.ExitStack()
        write_certificates(folder, *self._addresses)
        self._context = ssl.create_default_context(cafile=folder / "ca.crt")
        (folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.kubeconfig = self.kubeconfig_for("admin", self._token)
        self.crds = crds.location(folder)

    def __enter__(self) -> Self:
        peer = f"http://{LOOPBACK}:{free_port()}"
        with contextlib.ExitStack() as started:
            etcd = [binaries.find("etcd"), f"--data-dir={self.folder}/etcd", "--unsafe-no-fsync", "--log-level=error"]
            etcd += [f"--listen-client-urls={self._etcd_url}", f"--advertise-client-urls={self._etcd_url}"]
            etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
            started.callback(Process([*etcd, f"--initial-cluster=default={peer}"], self.folder / "etcd.log").stop)
            self.start_api_server(wait=False)
            started.callback(self.stop_api_server)
            self._wait_for_api_server()
            if self._with_crds:
                self.install_crds()
            self._running = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def start_api_server(self, wait: bool = True) -> None:
        folder = self.folder
        flags = {
            "etcd-servers": self._etcd_url,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": _SERVICE_RANGE,
            "authorization-mode": "RBAC",
            "token-auth-file": folder / "tokens.csv",
            "disable-admission-plugins": ",".join(self._disabled_admission_plugins),
            "allow-privileged": "true",
            "tls-cert-file": folder / "tls.crt",
            "tls-private-key-file": folder / "tls.key",
            "service-account-key-file": folder / "tls.crt",
            "service-account-signing-key-file": folder / "tls.key",
            "service-account-issuer": f"https://{LOOPBACK}",
        }
        command = [binaries.find("kube-apiserver"), *(f"--{name}={value}" for name, value in flags.items())]
        self.api_server = Process([*command, *self._flags], folder / "kube-apiserver.log")
        if wait:
            self._wait_for_api_server()

    def _wait_for_api_server(self) -> None:
        paths = ("/readyz", "/api/v1/namespaces/default")
        self.api_server.wait_until(lambda: all(self.call("GET", p).status == 200 for p in paths), "the API server ran")

    def stop_api_server(self) -> None:
        """At once: it would wait a minute for open watches."""
        self.api_server.stop(patience=0)

    def install_crds(self) -> None:
        # Upstream's are too large for the annotation in which a client-side apply keeps its copy.
        self.kubectl("apply", "--server-side", "-f", self.crds)
        self.wait_for_crds()

    def install_queue_crds(self) -> None:
        self.kubectl("apply", "--server-side", *(f"--filename={file}" for file in crds.of_queues(self.folder)))
        self.wait_for_crds()

    def wait_for_crds(self) -> None:
        self.api_server.wait_until(self._crds_are_served, "the CRDs were served")

    def _crds_are_served(self) -> bool:
        conditions = self.kubectl("wait", "--for=condition=Established", "crd", "--all", check=False)
        return not conditions.returncode and not self.kubectl("get", "jobsets,trainjobs", check=False).returncode

    def start_scheduler(self, *flags: str) -> Process:
        command = [binaries.find("kube-scheduler"), f"--kubeconfig={self.kubeconfig}", "--leader-elect=false"]
        return Process([*command, "--secure-port=0", *flags], self.folder / "kube-scheduler.log")

    def start_controller_manager(self, *controllers: str) -> Process:
        command = [binaries.find("kube-controller-manager"), f"--kubeconfig={self.kubeconfig}", "--leader-elect=false"]
        command += ["--secure-port=0", f"--controllers={','.join(controllers)}"]
        command += ["--kube-api-qps=200", "--kube-api-burst=400", "--use-service-account-credentials"]
        return Process(command, self.folder / "kube-controller-manager.log")

    def kubeconfig_of_account(self, namespace: str, name: str) -> Path:
        """For a ServiceAccount that exists, so that a program has the identity and the rights of its pod."""
        token = self.kubectl("create", "token", name, f"--namespace={namespace}", "--duration=24h").stdout.strip()
        return self.kubeconfig_for(name, token)

    def kubeconfig_for(self, name: str, token: str) -> Path:
        server = {"server": f"https://{LOOPBACK}:{self.port}", "certificate-authority": str(self.folder / "ca.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        certificates.write_file(str(file := self.folder / f"{name}.kubeconfig"), json.dumps(config).encode())
        return file

    def connect(self) -> tuple[Client, dict[str, str]]:
        """A connection, and the headers that make its calls the administrator's."""
        return Client(LOOPBACK, self.port, self._context), {"Authorization": f"Bearer {self._token}"}

    def call(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> Answer:
        client, headers = self.connect()
        with contextlib.closing(client):
            return client.call(method, path, body, headers | {"Content-Type": content_type})

    def _run(self, command: list[object], given: str | None, check: bool) -> Done:
        home = {"HOME": str(self.folder), "KUBECONFIG": str(self.kubeconfig)}
        environment = {k: v for k, v in clean_environment().items() if not k.startswith("XDG_")} | home
        done = subprocess.run(
            list(map(str, command)), input=given or "", env=environment, capture_output=True, text=True, check=False
        )
        if check and done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
        return done

    def kubectl(self, *arguments: object, given: Json | list[Json] | None = None, check: bool = True) -> Done:
        """`given` arrives as `-f -`."""
        text = "\n".join(map(json.dumps, given if isinstance(given, list) else [given])) if given else None
        return self._run([binaries.find("kubectl"), *arguments, *(("-f", "-") if text else ())], text, check)

    def helm(self, *arguments: object, check: bool = True) -> Done:
        return self._run([binaries.find("helm"), *arguments], None, check)
