"""The node's network: a namespace with no link to any other, so that every address in it is its own."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator

BRIDGE = "cni0"
NODE_ADDRESS = "10.88.0.1"
POD_RANGE = "10.88.0.0/24"
SERVICE_RANGE = "10.96.0.0/24"
# Kubernetes gives the first address of the range to the Service of its API.
API_SERVICE_ADDRESS = "10.96.0.1"

_CLONE_NEWNET = 0x40000000


def _call_libc(function: str, *arguments: int) -> None:
    """Python has os.unshare and os.setns only from 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Moves this thread into a new network. The threads and processes that it starts meanwhile are in there too."""
    with open("/proc/thread-self/ns/net", "rb") as original:
        _call_libc("unshare", _CLONE_NEWNET)
        try:
            for command in (
                "link set lo up",
                f"link add {BRIDGE} type bridge",
                f"address add {NODE_ADDRESS}/24 dev {BRIDGE}",
                f"link set {BRIDGE} up",
                # A packet for a Service needs some route before kube-proxy's rules get to see it.
                f"route add {SERVICE_RANGE} dev {BRIDGE}",
            ):
                subprocess.run(["ip", *command.split()], check=True)
            yield
        finally:
            _call_libc("setns", original.fileno(), _CLONE_NEWNET)
