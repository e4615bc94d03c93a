"""What waits in the kernel, where a worker that is short of CPU would not notice it.

An API server opens a connection for each call that finds none idle, and its timeout runs while that connection waits to
be accepted. Only Linux says how long that was. Elsewhere nothing seems to wait.
"""

import collections
import socket
import struct
import sys
import time

# The offsets in Linux's `struct tcp_info`. For a listening socket, `tcpi_unacked` is the length of its accept queue.
_UNACKED, _LAST_DATA_RECV = 24, 52
# The pace of a worker is taken over this long. It spans several of the periods in which a CPU limit is enforced.
_PACE_SECONDS = 0.3


def _tcp_info(sock: socket.socket, offset: int) -> int:
    if sys.platform != "linux" or sock.family not in (socket.AF_INET, socket.AF_INET6):
        return 0
    value: int = struct.unpack_from("I", sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, offset + 4), offset)[0]
    return value


def last_heard_at(sock: socket.socket) -> float:
    """When the peer connected, or last sent something, as a reading of `time.monotonic`."""
    return time.monotonic() - _tcp_info(sock, _LAST_DATA_RECV) / 1000


class AcceptQueue:
    """One worker's view of the connections that no worker has accepted yet."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._accepted_at: collections.deque[float] = collections.deque()
        # For how long a connection that is in the queue now will have waited, at most, if the workers keep their pace.
        self.longest_wait = 0.0

    def note_accepted(self, listener: socket.socket, connected_at: float) -> None:
        now = time.monotonic()
        self._accepted_at.append(now)
        while self._accepted_at[0] < now - _PACE_SECONDS:
            self._accepted_at.popleft()
        queued, waited = _tcp_info(listener, _UNACKED), now - connected_at
        # A worker that has only just become busy has no pace yet.
        if not queued or waited < _PACE_SECONDS:
            self.longest_wait = 0.0
        else:
            self.longest_wait = waited + _PACE_SECONDS * queued / (len(self._accepted_at) * self._workers)

    def note_empty(self) -> None:
        self.longest_wait = 0.0
