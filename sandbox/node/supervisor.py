"""Runs a node until standard input ends: `python -m sandbox.node.supervisor FOLDER KUBECONFIG CGROUP`.

Cgroups are the one part of a node that outlasts its processes. They are removed here, in a process of its own, so that
it also happens when whatever started the node is killed.
"""

import os
import subprocess
import sys
from pathlib import Path

from sandbox.node.commands import CONTAINED
from sandbox.processes import wait_for


def _cgroup_hierarchies() -> set[Path]:
    """Cgroup v2 has one. Version 1 has one for each controller."""
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return {Path(place) for _, place, filesystem, *_ in mounts if filesystem in ("cgroup", "cgroup2")}


def _remove(cgroups: list[Path]) -> bool:
    """Raises OSError while a process is still leaving one."""
    for cgroup in cgroups:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
    return True


def main(folder: str, kubeconfig: str, cgroup: str) -> int:
    cgroups = [hierarchy / cgroup for hierarchy in _cgroup_hierarchies()]
    try:
        for made in cgroups:
            made.mkdir()
        init = [sys.executable, "-m", "sandbox.node.init", folder, kubeconfig, cgroup]
        return subprocess.run([*CONTAINED, *init], check=False).returncode
    finally:
        wait_for(lambda: _remove(cgroups), "the node's cgroups to be empty")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
