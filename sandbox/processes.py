"""Servers that are started, waited for, and ended by their own id."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
LOOPBACK = "127.0.0.1"

_handed_out: set[int] = set()


def free_port() -> int:
    """A closed connection leaves the port in TIME_WAIT, so a server can bind it and no other process is given it."""
    while True:
        with socket.create_server((LOOPBACK, 0)) as listener, socket.create_connection(listener.getsockname()):
            listener.accept()[0].close()
            port: int = listener.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """The first true result. A connection that fails counts as not yet."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            if result := condition():
                return result
        except OSError:
            pass
        if time.monotonic() > give_up:
            raise TimeoutError(f"gave up waiting for {what} after {seconds} s")
        time.sleep(0.05)


def clean_environment() -> dict[str, str]:
    """Without whatever could lead to a real cluster, a proxy or the user's own settings."""
    foreign: tuple[str, ...] = (
        "KUBECONFIG",
        "KUBERNETES_",
        "TRAINGATE_",
        "HELM_",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "ALL_PROXY",
    )
    # An installed traingate has its bytecode. Without any, each start would compile the checkout again.
    foreign += ("PYTHONDONTWRITEBYTECODE",)
    return {name: value for name, value in os.environ.items() if not name.upper().startswith(foreign)}


class Process:
    def __init__(self, command: Sequence[object], log: Path) -> None:
        self.log = log
        with log.open("ab") as out:
            self.popen = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=clean_environment()
            )

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        def reached() -> object:
            if self.popen.poll() is not None:
                raise RuntimeError(f"the process ended before {what}:\n{self.log.read_text()[-3000:]}")
            return condition()

        wait_for(reached, what, 120)

    def children(self) -> list[int]:
        """From /proc if it has them, since a slim image has no pgrep."""
        pid = self.popen.pid
        if (listing := Path(f"/proc/{pid}/task/{pid}/children")).exists():
            return list(map(int, listing.read_text().split()))
        return list(
            map(int, subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False).stdout.split())
        )

    def stop(self, patience: float = 20) -> None:
        self.popen.terminate()
        try:
            self.popen.wait(patience)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            self.popen.wait()
