"""traingate as its chart installs it, with a process on loopback in place of the Deployment."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sandbox import ROOT, installs
from sandbox.cluster import Cluster, write_certificates
from sandbox.processes import LOOPBACK
from sandbox.server import TRAINGATE, Server
from webhook.paths import Json

# traingate is never called for this namespace, which shows what the controllers do by themselves.
CONTROL_NAMESPACE = "control"
# The release, its namespace and its ServiceAccount all have this name.
_NAME = "traingate"
_RULES_MOUNT = "/etc/traingate/rules"
# Server gives these flags values that suit a local process.
_LOCAL_FLAGS = ("--bind=", "--tls-cert=", "--tls-key=", "--workers=", "--drain-seconds=")
_PROBE = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "probe"}}


class Version(NamedTuple):
    """A way to start traingate, and the chart to install it with."""

    command: Sequence[object] = TRAINGATE
    chart: Path = ROOT / "charts/traingate"


CHECKOUT = Version()


class Gate:
    """The webhook configurations, the RBAC, the flags and the rules are all those that the chart renders."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._folder = cluster.folder / _NAME
        write_certificates(self._folder / "tls", LOOPBACK)
        self._authority = (self._folder / "tls/ca.crt").read_bytes()
        self._installed: tuple[Json, Version] | None = None
        self._revision = 0
        self.server: Server | None = None

    def install(
        self,
        config: Json | None = None,
        policies: Sequence[Json] = (),
        values: Json | None = None,
        version: Version = CHECKOUT,
    ) -> None:
        """Installs or upgrades, and returns once the API server calls the new process.

        The old process serves until then, so an upgrade is no outage. `values` are further values for the chart.
        """
        files = {str(number): policy for number, policy in enumerate(policies)}
        wanted = {"config": config or {}, "policies": files} | (values or {})
        if self._installed == (wanted, version):
            self.start()
            return
        objects = self._render(wanted, version.chart)
        installs.apply(
            self._cluster, [installs.namespace(_NAME), *installs.of_kind(objects, *installs.RBAC, "ConfigMap")]
        )
        if crds := installs.of_kind(objects, "CustomResourceDefinition"):
            installs.apply(self._cluster, crds)
            self._cluster.kubectl("wait", "--for=condition=Established", given=crds)
        self._replica = functools.partial(Server, self._folder, *self._flags(objects), command=version.command)
        server = self._replica().__enter__()
        previous, self.server, self._installed = self.server, server, None
        try:
            self._register(objects, server)
        finally:
            if previous:
                previous.process.stop()
        self._installed = (wanted, version)

    def another_replica(self) -> Server:
        """One with the same flags, to use in a `with` block. The API server does not call it."""
        return self._replica()

    def stop(self) -> None:
        """Begins an outage: the webhooks stay registered, and nothing answers them."""
        if self.server:
            self.server.process.stop()

    def start(self) -> None:
        """Ends an outage."""
        if self.server and self.server.process.popen.poll() is not None:
            self.server.__enter__()

    def _render(self, values: Json, chart: Path) -> list[Json]:
        local = {
            "tls": {"mode": "existingSecret", "existingSecret": {"name": "tls", "caBundle": self._authority.decode()}},
            "webhook": {"excludeNamespaces": [CONTROL_NAMESPACE]},
        }
        flags = [f"--namespace={_NAME}", "--kube-version=1.34.0"]
        for name, content in (("local", local), ("wanted", values)):
            (file := self._folder / f"{name}-values.json").write_text(json.dumps(content))
            flags.append(f"--values={file}")
        return installs.parse(self._cluster.helm("template", _NAME, chart, *flags).stdout)

    def _flags(self, objects: list[Json]) -> list[str]:
        """The container's flags, with the ConfigMap of rules written to a folder that no other process reads."""
        self._revision += 1
        (rules := self._folder / f"rules-{self._revision}").mkdir()
        by_name = {item["metadata"]["name"]: item for item in installs.of_kind(objects, "ConfigMap")}
        for name, text in by_name[f"{_NAME}-rules"]["data"].items():
            (rules / name).write_text(text)
        (deployment,) = installs.of_kind(objects, "Deployment")
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        _subcommand, *flags = container["args"]
        kept = [flag.replace(_RULES_MOUNT, str(rules)) for flag in flags if not flag.startswith(_LOCAL_FLAGS)]
        return [*kept, f"--kubeconfig={self._cluster.kubeconfig_of_account(_NAME, _NAME)}"]

    def _register(self, objects: list[Json], server: Server) -> None:
        configurations = installs.of_kind(objects, *installs.WEBHOOK_CONFIGURATIONS)
        here = [installs.on_loopback(item, server.port, self._authority) for item in configurations]
        installs.apply(self._cluster, here)

        def is_called() -> bool:
            self._cluster.call("POST", "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets?dryRun=All", _PROBE)
            return all(server.metric("reviews_total", phase=phase) for phase in ("mutate", "validate"))

        server.process.wait_until(is_called, "the API server called traingate")
