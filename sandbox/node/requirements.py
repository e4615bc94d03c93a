"""What a machine needs to run a node. As a program, it prints the Debian packages that are missing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sandbox import binaries

CNI_PLUGINS = Path("/usr/lib/cni")
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_PACKAGES_BY_PROGRAM = {
    "buildah": "buildah",
    "containerd": "containerd",
    "ctr": "containerd",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "iptables": "iptables",
    "runc": "runc",
}
_PACKAGES_BY_FILE = {CNI_PLUGINS / "bridge": "containernetworking-plugins", DEBIAN_KEYRING: "debian-archive-keyring"}
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


class NotPermitted(Exception):
    """This user cannot run a node on this system, whatever is installed."""


def missing_packages() -> list[str]:
    missing = {package for program, package in _PACKAGES_BY_PROGRAM.items() if shutil.which(program) is None}
    return sorted(missing | {package for file, package in _PACKAGES_BY_FILE.items() if not file.exists()})


def check() -> None:
    """Raises NotPermitted or binaries.Missing."""
    if sys.platform != "linux" or os.geteuid() != 0:
        raise NotPermitted("a real node needs root on Linux, to make namespaces and run containers")
    tried = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, text=True, check=False)
    if tried.returncode:
        raise NotPermitted(f"a real node needs a privileged container or a machine of its own: {tried.stderr.strip()}")
    if packages := missing_packages():
        raise binaries.Missing(f"A real node needs more programs. Run: apt-get install {' '.join(packages)}")
    for program in (*_CONTROL_PLANE, "kubelet", "kube-proxy", "coredns", "kubectl", "helm"):
        binaries.find(program)


if __name__ == "__main__":
    print(*missing_packages())
