"""The real JobSet, Trainer and Kueue programs, with the CRDs, RBAC and webhooks of their default installs."""

import base64
import contextlib
import datetime
import http.client
import json
import os
import socket
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from sandbox import binaries, crds, installs
from sandbox.cluster import Cluster
from sandbox.processes import LOOPBACK, Process, free_port
from webhook.paths import Json
from webhook.server import certificates

# A folder with the three programs. They are not ours to ship.
CONTROLLERS_VARIABLE = "CONTROLLERS"


class Program(NamedTuple):
    name: str
    namespace: str
    account: str

    @property
    def username(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.account}"


JOBSET = Program("jobset", "jobset-system", "jobset-controller-manager")
TRAINER = Program("trainer", "kubeflow-system", "kubeflow-trainer-controller-manager")
KUEUE = Program("kueue", "kueue-system", "kueue-controller-manager")
PROGRAMS = (JOBSET, TRAINER, KUEUE)
# What Kueue is configured to charge for the devices that pods claim.
KUEUE_RESOURCES: Json = {
    "deviceClassMappings": [
        {"name": "example.com/gpu", "deviceClassNames": ["gpu.example.com", "big-gpu.example.com"]},
        {"name": "example.com/nic", "deviceClassNames": ["nic.example.com"]},
    ]
}


class Sources(NamedTuple):
    programs: Path
    manifests: Path


def find() -> Sources:
    """Raises binaries.Missing."""
    folder = os.environ.get(CONTROLLERS_VARIABLE)
    if not folder:
        raise binaries.Missing(f"set {CONTROLLERS_VARIABLE} to a folder with the programs jobset, trainer and kueue")
    if absent := [program.name for program in PROGRAMS if not os.access(Path(folder, program.name), os.X_OK)]:
        raise binaries.Missing(f"{CONTROLLERS_VARIABLE} is {folder}, which lacks {', '.join(absent)}")
    fixtures = crds.upstream(".")
    if fixtures is None or not (fixtures / "controllers/manifests").is_dir():
        raise binaries.Missing(f"set {crds.UPSTREAM_VARIABLE} to a folder with controllers/manifests/")
    return Sources(Path(folder).resolve(), fixtures / "controllers/manifests")


def _self_signed() -> tuple[bytes, bytes]:
    """A certificate that is its own authority, and its key.

    Kueue can only run with its certificate rotation on, which would replace any certificate but one like this: it has
    an RSA key, has the names of Kueue's authority and Service, and lasts more than 90 days.
    """
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kueue-ca")])
    hosts = [LOOPBACK, "kueue-ca", f"kueue-webhook-service.{KUEUE.namespace}.svc"]
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(minutes=10))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(certificates.subject_names(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return certificates.pem(certificate), private


def _is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=10)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200


class Controllers:
    """They run for the length of a `with` block, on a cluster that has no CRDs yet."""

    def __init__(self, cluster: Cluster, sources: Sources) -> None:
        self._cluster, self._sources = cluster, sources
        # The install names these ports many seconds before the programs listen, so they are held until then.
        self._reservations = contextlib.ExitStack()
        self._webhook_ports = {program: self._reserve_port() for program in PROGRAMS}
        self._health_ports = {program: self._reserve_port() for program in PROGRAMS}
        # Trainer has no setting for its certificate. It looks in this place under $TMPDIR.
        self._tls = cluster.folder / "k8s-webhook-server/serving-certs"
        self._certificate, self._key = _self_signed()
        self._running = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._tls.mkdir(parents=True)
        certificates.write_file(str(self._tls / "tls.crt"), self._certificate)
        certificates.write_file(str(self._tls / "tls.key"), self._key)
        objects = {program: self._install_of(program) for program in PROGRAMS}
        everything = [item for program in PROGRAMS for item in objects[program]]
        kinds = ("CustomResourceDefinition", *installs.RBAC, *installs.WEBHOOK_CONFIGURATIONS)
        namespaces = [installs.namespace(program.namespace) for program in PROGRAMS]
        installs.apply(self._cluster, [*namespaces, *installs.of_kind(everything, *kinds), self._kueue_secret()])
        self._cluster.wait_for_crds()
        commands = {program: self._command(program, objects[program]) for program in PROGRAMS}
        self._reservations.close()
        with contextlib.ExitStack() as started:
            processes = {}
            for program, command in commands.items():
                processes[program] = Process(command, self._cluster.folder / f"{program.name}.log")
                started.callback(processes[program].stop, patience=0)
            for program, process in processes.items():
                self._wait_for(program, process)
            self._running = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def _reserve_port(self) -> int:
        reservation = self._reservations.enter_context(socket.socket())
        # The port is in TIME_WAIT, in which only a socket with this option can bind it.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK, port := free_port()))
        return port

    def _install_of(self, program: Program) -> list[Json]:
        objects = installs.parse((self._sources.manifests / f"{program.name}.yaml").read_text())
        return [installs.on_loopback(item, self._webhook_ports[program], self._certificate) for item in objects]

    def _kueue_secret(self) -> Json:
        files = {"ca.crt": self._certificate, "ca.key": self._key, "tls.crt": self._certificate, "tls.key": self._key}
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "kueue-webhook-server-cert", "namespace": KUEUE.namespace},
            "data": {name: base64.b64encode(content).decode() for name, content in files.items()},
        }

    def _configuration(self, program: Program, install: list[Json]) -> Json:
        """By default each program listens on every address. Here each listener is on loopback, or is off."""
        webhook = {"host": LOOPBACK, "port": self._webhook_ports[program]}
        # The programs refuse a leaderElection that lacks these durations, even if it is off.
        election = {"leaderElect": False, "leaseDuration": "15s", "renewDeadline": "10s", "retryPeriod": "2s"}
        common = {
            "kind": "Configuration",
            "webhook": webhook | {"certDir": str(self._tls)},
            "health": {"healthProbeBindAddress": f"{LOOPBACK}:{self._health_ports[program]}"},
            "metrics": {"bindAddress": "0"},
            "leaderElection": election,
        }
        if program is TRAINER:
            own = {"apiVersion": "config.trainer.kubeflow.org/v1alpha1", "certManagement": {"enable": False}}
            return common | own | {"webhook": webhook, "featureGates": {"TrainJobStatus": False}}
        (config_map,) = installs.of_kind(install, "ConfigMap")
        (installed,) = installs.parse(config_map["data"]["controller_manager_config.yaml"])
        if program is JOBSET:
            return installed | common | {"internalCertManagement": {"enable": False}}
        kueues = {"namespace": KUEUE.namespace, "featureGates": {"VisibilityOnDemand": False}}
        return installed | common | kueues | {"resources": KUEUE_RESOURCES}

    def _command(self, program: Program, install: list[Json]) -> list[object]:
        configuration = self._configuration(program, install)
        folder = self._cluster.folder
        (file := folder / f"{program.name}-config.json").write_text(json.dumps(configuration))
        kubeconfig = self._cluster.kubeconfig_of_account(program.namespace, program.account)
        command = [self._sources.programs / program.name, f"--kubeconfig={kubeconfig}", f"--config={file}"]
        command += ["--zap-log-level=2", "--zap-stacktrace-level=panic"]
        return ["env", f"TMPDIR={folder}", *command]

    def _wait_for(self, program: Program, process: Process) -> None:
        process.wait_until(lambda: _is_ready(self._health_ports[program]), f"{program.name} was ready")
