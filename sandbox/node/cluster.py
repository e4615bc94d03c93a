"""The cluster around a real node, as a test or `make sandbox NODE=1` uses it."""

import contextlib
import secrets
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from sandbox import ROOT
from sandbox.cluster import Cluster
from sandbox.node import commands, images, network
from sandbox.node.settings import NODE_NAME
from sandbox.processes import LOOPBACK, clean_environment, wait_for

_API_SERVER_FLAGS = (
    # That is every address of the node's own network, and none of the machine's.
    "--bind-address=0.0.0.0",
    f"--advertise-address={network.NODE_ADDRESS}",
    "--endpoint-reconciler-type=lease",
    f"--service-cluster-ip-range={network.SERVICE_RANGE}",
    "--kubelet-preferred-address-types=InternalIP",
)
# buildah would ask for limits that only CAP_SYS_RESOURCE can grant.
_BUILD_FLAGS = ("--isolation=chroot", "--pull-never", "--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096")
_CONTAINERD = ("ctr", "--namespace=k8s.io")


class NodeCluster(Cluster):
    """Runs for the length of a `with` block, which the thread spends in the node's network.

    Nothing can be downloaded from there, so call `requirements.check` and `images.download` first.
    """

    _addresses = (LOOPBACK, network.NODE_ADDRESS, network.API_SERVICE_ADDRESS)
    _disabled_admission_plugins = ()

    def __init__(self, folder: Path, with_crds: bool = True) -> None:
        super().__init__(folder, with_crds, flags=_API_SERVER_FLAGS)
        self.cgroup = f"traingate-node-{secrets.token_hex(4)}"
        self._log = folder / "node.log"

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as started:
            started.enter_context(network.isolated())
            super().__enter__()
            started.enter_context(self._running)
            started.enter_context(self._supervised_node())
            self._wait_until_ready()
            self._build_base()
            self._running = started.pop_all()
        return self

    @contextlib.contextmanager
    def _supervised_node(self) -> Iterator[None]:
        """Leaving the block closes the supervisor's input and waits for it. Its session keeps Ctrl-C from it."""
        command = [sys.executable, "-m", "sandbox.node.supervisor", str(self.folder), str(self.kubeconfig), self.cgroup]
        with self._log.open("ab") as log:
            self._supervisor = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=ROOT,
                env=clean_environment(),
                start_new_session=True,
            )
        try:
            yield
        finally:
            self._supervisor.communicate()

    def _wait_until_ready(self) -> None:
        def is_ready() -> bool:
            self._require_running()
            node = self.call("GET", f"/api/v1/nodes/{NODE_NAME}")
            # A node has a taint until it is ready, and no pod is admitted until its account is there.
            account = self.call("GET", "/api/v1/namespaces/default/serviceaccounts/default")
            return node.status == account.status == 200 and not node.json()["spec"].get("taints")

        wait_for(is_ready, f"the node to be ready (see the logs in {self.folder})", 180)

    def _require_running(self) -> None:
        if self._supervisor.poll() is not None:
            raise RuntimeError(f"the node has stopped: {self._log.read_text()}")

    def wait(self) -> None:
        """Blocks while the node runs, and then raises the reason why it does not."""
        self._supervisor.wait()
        self._require_running()

    def run_on_node(self, *command: object) -> str:
        """Runs a command among the node's mounts and processes, and returns what it printed."""
        self._require_running()
        # The supervisor's one child is unshare, whose own child is the node's process 1.
        pid = self._supervisor.pid
        for _ in range(2):
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        return commands.run(
            "nsenter", f"--target={pid}", "--mount", "--pid", "--net", "env", "TMPDIR=/var/tmp", *command
        )

    def _build_base(self) -> None:
        context = self.folder / "base"
        context.mkdir()
        (context / "Dockerfile").write_text(images.BASE_DOCKERFILE)
        self._build(images.BASE, f"--file={context}/Dockerfile", images.ROOT_FILESYSTEM.parent)

    def build_image(self, checkout: Path, name: str) -> None:
        """Builds a checkout's Dockerfile, and gives the image to the node."""
        wheels = f"--volume={images.WHEELS}:{images.WHEELS_MOUNT}:ro"
        # With layers, a second checkout whose locks are the same does not install them again.
        self._build(name, "--layers", wheels, f"--build-arg=BASE={images.BASE}", checkout)

    def _build(self, name: str, *arguments: object) -> None:
        archive = f"/var/tmp/{secrets.token_hex(4)}.tar"
        buildah = "buildah", "--storage-driver=overlay"
        self.run_on_node(*buildah, "build", *_BUILD_FLAGS, f"--tag={name}", *arguments)
        self.run_on_node(*buildah, "push", name, f"docker-archive:{archive}:{name}")
        self.run_on_node(*_CONTAINERD, "images", "import", archive)
        self.run_on_node("rm", archive)

    def kill_container(self, container_id: str) -> None:
        """Ends its processes without warning, as a lack of memory would. Takes the id from a pod's status."""
        task = container_id.removeprefix("containerd://")
        self.run_on_node(*_CONTAINERD, "tasks", "kill", "--signal=SIGKILL", task)
