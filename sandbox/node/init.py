"""Process 1 of a node: `python -m sandbox.node.init FOLDER KUBECONFIG CGROUP`, which the supervisor runs.

It ends when its standard input does, or when one of the node's programs does. The kernel then ends every other process
of the node, containers included, and drops its mounts.
"""

import os
import select
import subprocess
import sys
from pathlib import Path

from sandbox.node import settings
from sandbox.processes import Process

# The programs keep their images, sockets and logs under these, some at paths that no setting changes.
_PRIVATE_FOLDERS = ("/run", "/var/lib", "/var/log", "/var/tmp")
# The kubelet insists on these values, and the kernel has them only once for the whole machine.
_SYSCTLS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def _cover_the_machines_state() -> None:
    for private in _PRIVATE_FOLDERS:
        _mount("--types=tmpfs", "--options=mode=755", "tmpfs", private)
    for name, value in _SYSCTLS.items():
        stand_in = Path("/run/sysctl", name)
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        stand_in.write_text(f"{value}\n")
        _mount("--bind", stand_in, f"/proc/sys/{name}")
    # Volumes reach containers by propagation. unshare has already cut these mounts off from the machine's.
    _mount("--make-rshared", "/")


def main(folder: Path, kubeconfig: Path, cgroup: str) -> None:
    if os.getpid() != 1:
        sys.exit("this changes mounts, so it runs only in the namespaces that sandbox.node.supervisor makes")
    commands = settings.commands(folder, kubeconfig, cgroup)
    _cover_the_machines_state()
    programs = [Process(command, folder / f"{Path(command[0]).name}.log") for command in commands]
    by_pid = {program.popen.pid: program for program in programs}
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        # Process 1 also inherits every orphan, such as a container's shim, and must collect it.
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            if ended := by_pid.get(pid):
                sys.exit(f"{ended.log.stem} ended:\n{ended.log.read_text()[-2500:]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
