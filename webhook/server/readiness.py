"""Makes one worker's answer to the readiness probe true of the whole replica.

The workers share a port, but each reads the cluster for itself, and the probe reaches only one of them. So a worker
that is still reading leaves connections to those that have finished. While none has, all accept, so that the probes are
answered. A worker tells the others that it has finished by a file in the folder that they share.
"""

from collections.abc import Callable
from pathlib import Path

_PREFIX = "ready-"


class Readiness:
    """`why_still_reading` gives None once the worker has all that it needs from the cluster."""

    def __init__(self, folder: str, slot: int, why_still_reading: Callable[[], str | None]) -> None:
        self._marker = _marker(folder, slot)
        self._why_still_reading = why_still_reading
        self._has_finished = False

    def why_not_ready(self) -> str | None:
        """The other workers are told before the kubelet is."""
        if self._has_finished:
            return None
        if reason := self._why_still_reading():
            return reason
        self._marker.touch()
        self._has_finished = True
        return None

    def should_accept(self) -> bool:
        return self.why_not_ready() is None or not any(self._marker.parent.glob(f"{_PREFIX}*"))


def forget_worker(folder: str, slot: int) -> None:
    """For the master, since a worker that is killed cannot take back its word."""
    _marker(folder, slot).unlink(missing_ok=True)


def _marker(folder: str, slot: int) -> Path:
    return Path(folder, f"{_PREFIX}{slot}")
