"""`make sandbox NODE=1`, and what a node leaves on the machine however it ends."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox import ROOT, binaries
from sandbox.node import commands, images, network
from sandbox.node.cluster import NodeCluster
from sandbox.processes import wait_for
from tests.manifests import SPOT, TERMS, at

# What the kubelet, kube-proxy and the bridge plugin write on a node of their own.
SYSCTLS = (
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "net/ipv4/conf/all/route_localnet",
    "net/ipv4/ip_forward",
    "net/netfilter/nf_conntrack_max",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)
FOLDERS = ("/opt/containerd", "/run/containerd", "/var/lib/containers", "/var/lib/kubelet", "/var/log/pods")


def machine():
    return {
        "sysctls": {name: file.read_text() for name in SYSCTLS if (file := Path("/proc/sys", name)).exists()},
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "network": os.readlink("/proc/thread-self/ns/net"),
        "links": socket.if_nameindex(),
        "folders": [folder for folder in FOLDERS if Path(folder).exists()],
    }


def descendants(pid):
    """The name of each, by its id."""
    found = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                found |= {child: Path(f"/proc/{child}/comm").read_text().strip()} | descendants(child)
    return found


def cgroups_of_pods(processes):
    """The node's top cgroup in each hierarchy, found from the process that holds a pod's namespaces."""
    holder = next(pid for pid, name in processes.items() if name == "sleep")
    top = re.search(r":/([^/\n]+)/kubepods/", Path(f"/proc/{holder}/cgroup").read_text())[1]
    return [*Path("/sys/fs/cgroup").glob(top), *Path("/sys/fs/cgroup").glob(f"*/{top}")]


def assert_gone(processes, cgroups):
    assert {"etcd", "kube-apiserver", "kubelet", "containerd", "sleep"} <= set(processes.values())
    assert cgroups
    assert [name for pid, name in processes.items() if Path("/proc", pid).exists()] == []
    assert [cgroup for cgroup in cgroups if cgroup.exists()] == []


@pytest.fixture
def before():
    return machine()


@pytest.fixture
def sandbox(before, tmp_path):
    """The process, in a group of its own as in a terminal, and the kubeconfig that it printed."""
    images.download(ROOT)
    output = tmp_path / "output"
    with output.open("w") as file:
        command = [sys.executable, "-m", "sandbox", "--node"]
        process = subprocess.Popen(command, cwd=ROOT, stdout=file, stderr=file, process_group=0)

    def kubeconfig():
        assert process.poll() is None, output.read_text()
        return re.search(rf"nsenter --target={process.pid} --net.*\n.*KUBECONFIG=(\S+)", output.read_text())

    try:
        yield process, Path(wait_for(kubeconfig, "the sandbox's instructions", 1200)[1])
    finally:
        process.terminate()
        process.wait()


def test_a_job_runs_in_the_sandbox_and_ctrl_c_leaves_the_machine_as_it_was(before, sandbox, tmp_path):
    process, kubeconfig = sandbox

    def kubectl(*arguments):
        flags = f"--kubeconfig={kubeconfig}", f"--cache-dir={tmp_path}"
        return commands.run("nsenter", f"--target={process.pid}", "--net", binaries.find("kubectl"), *flags, *arguments)

    kubectl("apply", "-f", ROOT / "sandbox/node/job.yaml")
    kubectl("wait", "job/train", "--for=condition=Complete", "--timeout=2m")
    assert kubectl("logs", "job/train").splitlines()[-1] == "epoch 5: loss 0.20"
    (pod,) = json.loads(kubectl("get", "pods", "-o", "json"))["items"]
    assert at(pod, f"spec.{TERMS}[0].matchExpressions[0].key") == SPOT

    processes = descendants(process.pid)
    cgroups = cgroups_of_pods(processes)
    assert machine() == before
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(120) == 0
    assert_gone(processes, cgroups)
    assert machine() == before
    assert not kubeconfig.parent.exists()


def test_the_node_has_no_way_out_and_a_failure_leaves_the_machine_as_it_was(before, tmp_path):
    images.download()
    others = descendants(os.getpid())
    with pytest.raises(ZeroDivisionError), NodeCluster(tmp_path) as cluster:
        assert os.readlink("/proc/thread-self/ns/net") != before["network"]
        routes = json.loads(commands.run("ip", "--json", "route"))
        assert {route["dst"] for route in routes} == {network.POD_RANGE, network.SERVICE_RANGE}

        lookup = "until getent hosts kubernetes.default; do sleep 1; done; sleep infinity"
        cluster.kubectl("run", "lookup", f"--image={images.BASE}", "--command", "--", "sh", "-c", lookup)
        wait_for(lambda: "10.96.0.1" in cluster.kubectl("logs", "lookup", check=False).stdout, "an answer from DNS")
        processes = {pid: name for pid, name in descendants(os.getpid()).items() if pid not in others}
        cgroups = cgroups_of_pods(processes)
        raise ZeroDivisionError
    assert_gone(processes, cgroups)
    assert machine() == before
