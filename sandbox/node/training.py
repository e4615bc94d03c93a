"""Runs training jobs on a real node, with the real torchrun and Open MPI, and tells what became of each."""

import contextlib
import enum
import re
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sandbox import installs
from sandbox.node import images
from sandbox.node.cluster import NodeCluster
from sandbox.node.commands import run
from webhook.paths import Json, list_at

IMAGE = "registry.example.com/torch:2"
TORCH = "torch==2.13.0"

_CONTEXT = images.CACHE / "training"
_DEBIAN_PACKAGES = ("python3", "openmpi-bin", "openssh-client", "openssh-server")
_DOCKERFILE = """
FROM scratch
ADD debian.tar /
COPY packages /opt/packages
COPY train.py /work/
RUN ln -s /usr/bin/python3 /usr/local/bin/python && mkdir -p /run/sshd \\
 && sed '1c #!/usr/bin/python3' /opt/packages/bin/torchrun > /usr/local/bin/torchrun \\
 && chmod +x /usr/local/bin/torchrun \\
 && echo /opt/packages > /usr/lib/python3/dist-packages/packages.pth \\
 && echo 'StrictModes no' >> /etc/ssh/sshd_config \\
 && printf 'StrictHostKeyChecking no\\nIdentityFile /root/key\\n' >> /etc/ssh/ssh_config
ENV PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin OMP_NUM_THREADS=1
WORKDIR /work
"""
# Each process adds a one, so the sum says how many of them worked together.
_PROGRAM = """
import os, torch, torch.distributed
if "OMPI_COMM_WORLD_RANK" in os.environ:
    os.environ.update(RANK=os.environ["OMPI_COMM_WORLD_RANK"], WORLD_SIZE=os.environ["OMPI_COMM_WORLD_SIZE"])
torch.distributed.init_process_group("gloo")
ones = torch.ones(1)
torch.distributed.all_reduce(ones)
print(f"trained with {int(ones)} processes", flush=True)
torch.distributed.destroy_process_group()
"""
_PODS = "/api/v1/namespaces/default/pods"
_TRAINED = re.compile(r"trained with (\d+) processes")
# A job is idle if its pods use next to no CPU for this long. The next job starts only then, since jobs that slowed
# each other down would all seem to hang.
_IDLE_SECONDS, _IDLE_CPU_SECONDS = 4, 0.3
# One that polls for its peers never comes to rest.
_LONGEST_START_SECONDS = 60
# How long an idle job is given to go on after all.
_PATIENCE_SECONDS = 100


class Outcome(enum.StrEnum):
    TRAINS = "trains"
    WRONG_WORK = "wrong-work"
    CRASHES = "crashes"
    HANGS = "hangs"
    NEVER_ENDS = "never-ends"


class Run(NamedTuple):
    # A JobSet or a TrainJob, with a name of its own.
    manifest: Json
    # How many processes are meant to work together.
    processes: int = 2


def download() -> None:
    """What the image is built from. This comes before the node starts, and happens once."""
    _CONTEXT.mkdir(parents=True, exist_ok=True)
    if not (_CONTEXT / "debian.tar").exists():
        images.bootstrap_debian(_CONTEXT / "debian.tar", _DEBIAN_PACKAGES)
    if not (_CONTEXT / "packages").exists():
        with tempfile.TemporaryDirectory(dir=images.CACHE) as scratch:
            flags = f"--target={scratch}/packages", f"--python-version={images.PYTHON}", "--only-binary=:all:"
            run(sys.executable, "-m", "pip", "install", *flags, TORCH, environment=images.USERS_ENVIRONMENT)
            Path(scratch, "packages").replace(_CONTEXT / "packages")
    (_CONTEXT / "Dockerfile").write_text(_DOCKERFILE)
    (_CONTEXT / "train.py").write_text(_PROGRAM)


def build_image(node: NodeCluster) -> None:
    node.build(IMAGE, _CONTEXT)


def outcomes_of(node: NodeCluster, runs: Iterable[Run]) -> dict[str, Outcome]:
    """By each job's name. The pods' logs are left in the node's folder."""
    started = {}
    for each in runs:
        name = each.manifest["metadata"]["name"]
        installs.apply(node, [each.manifest])
        _wait_until_idle(node, name)
        print(f"{name}: {_end_of(node, name) or 'idle'}", file=sys.stderr)
        started[name] = each, time.monotonic()
    outcomes = {}
    for name, (each, start) in started.items():
        _wait_for_end(node, name, start + _PATIENCE_SECONDS)
        outcomes[name] = _outcome(node, name, each.processes)
    return outcomes


def _end_of(node: NodeCluster, name: str) -> str | None:
    jobset = node.call("GET", f"/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets/{name}")
    status = jobset.json().get("status") if jobset.status == 200 else None
    return status.get("terminalState") if type(status) is dict else None


def _wait_for_end(node: NodeCluster, name: str, until: float) -> None:
    while not _end_of(node, name) and time.monotonic() < until:
        time.sleep(1)


def _pods(node: NodeCluster, name: str) -> list[Json]:
    return list_at(node.call("GET", f"{_PODS}?labelSelector=jobset.sigs.k8s.io/jobset-name={name}").json(), "items")


def _cpu_seconds(node: NodeCluster, pod: Json) -> float:
    """Of a pod that asks for no resources, under either version of cgroups."""
    own = f"{node.cgroup}/kubepods/besteffort/pod{pod['metadata']['uid']}"
    with contextlib.suppress(OSError):
        return int(Path("/sys/fs/cgroup/cpuacct", own, "cpuacct.usage").read_text()) / 1e9
    with contextlib.suppress(OSError):
        return int(Path("/sys/fs/cgroup", own, "cpu.stat").read_text().split()[1]) / 1e6
    return 0


def _wait_until_idle(node: NodeCluster, name: str) -> None:
    """Or until it has ended."""
    before, until = None, time.monotonic() + _LONGEST_START_SECONDS
    while not _end_of(node, name) and time.monotonic() < until:
        pods = _pods(node, name)
        used = sum(_cpu_seconds(node, pod) for pod in pods)
        has_started = used > 0 and all(pod["status"]["phase"] != "Pending" for pod in pods)
        if has_started and before is not None and abs(used - before) < _IDLE_CPU_SECONDS:
            return
        before = used if has_started else None
        _wait_for_end(node, name, time.monotonic() + _IDLE_SECONDS)


def _logs(node: NodeCluster, name: str) -> str:
    logs = []
    for pod in _pods(node, name):
        for container in pod["spec"]["containers"]:
            log = node.call("GET", f"{_PODS}/{pod['metadata']['name']}/log?container={container['name']}")
            logs.append(f"# {pod['metadata']['name']} {pod['status'].get('containerStatuses')}\n{log.body.decode()}")
    return "\n".join(logs)


def _outcome(node: NodeCluster, name: str, processes: int) -> Outcome:
    end, logs = _end_of(node, name), _logs(node, name)
    (node.folder / f"job-{name}.log").write_text(logs)
    sums = set(map(int, _TRAINED.findall(logs)))
    if end == "Completed":
        return Outcome.TRAINS if sums == {processes} else Outcome.WRONG_WORK
    if end:
        return Outcome.CRASHES
    return Outcome.NEVER_ENDS if sums else Outcome.HANGS
