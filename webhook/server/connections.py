"""One worker's connections: how long each has waited and may take, and which one goes when there are too many.

An API server opens a connection for each call that finds none idle, and its timeout runs while that connection waits to
be accepted. Only Linux says how long that was. Elsewhere nothing seems to wait.
"""

import collections
import contextlib
import enum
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


MAX_CONNECTIONS = 2000
# A connection that has sent no request for this long is likely never to send one.
_FIRST_REQUEST_SECONDS = 1
_STALLED_SECONDS = 5


class State(enum.IntEnum):
    """Each value is the number of seconds for which a connection may stay in that state."""

    HANDSHAKE = 10
    # This is longer than the API server's 90 s, so that it never sends on a connection that we are closing. It would
    # not retry.
    IDLE = 120
    # From a request's headers to the end of its answer. An API server waits for 30 s at most.
    BUSY = 40
    CLOSING = 2


class Connection:
    """Its socket blocks. A connection is ended from outside by `cut`, which wakes the thread that waits on it."""

    __slots__ = ("asked_at", "has_sent_a_request", "since", "sock", "state")

    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self.has_sent_a_request = False
        # Since when the client has been waiting for the answer to its latest request.
        self.asked_at = last_heard_at(sock)
        self.since, self.state = time.monotonic(), State.HANDSHAKE

    def become(self, state: State) -> None:
        if state is State.BUSY:
            sent_at = last_heard_at(self.sock)
            # A request that follows the handshake at once has also waited for the connection.
            if self.has_sent_a_request or sent_at - self.since > _FIRST_REQUEST_SECONDS:
                self.asked_at = sent_at
            self.has_sent_a_request = True
        self.since, self.state = time.monotonic(), state

    def cut(self) -> None:
        with contextlib.suppress(OSError):
            self.sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Reads what the client is still sending, since unread data would reset the connection and lose the answer."""
        self.become(State.CLOSING)
        with self.sock, contextlib.suppress(OSError):
            self.sock.shutdown(socket.SHUT_WR)
            while self.sock.recv(1 << 16):
                pass


class Connections:
    """Only the accepting thread adds and cuts, while each connection's own thread forgets it."""

    def __init__(self, limit: int = MAX_CONNECTIONS) -> None:
        self._limit = limit
        self._open: set[Connection] = set()

    def add(self, connection: Connection) -> None:
        if len(self._open) >= self._limit:
            self.make_room()
        self._open.add(connection)

    def forget(self, connection: Connection) -> None:
        self._open.discard(connection)

    def are_busy(self) -> bool:
        return any(connection.state is State.BUSY for connection in self._open.copy())

    def count_active(self, now: float) -> int:
        """Those that are being opened or answered, and have not stalled."""
        return sum(
            now - connection.since < _STALLED_SECONDS
            and not (connection.state is State.IDLE and connection.has_sent_a_request)
            for connection in self._open.copy()
        )

    def make_room(self) -> None:
        """Cuts one that was opened and not used, or else the longest idle. Only if all are busy, the oldest request."""
        now = time.monotonic()

        def worth(connection: Connection) -> tuple[bool, bool, float]:
            is_in_use = connection.has_sent_a_request or now - connection.since < _FIRST_REQUEST_SECONDS
            return connection.state is State.BUSY, is_in_use, connection.since

        if victim := min(self._open.copy(), key=worth, default=None):
            self._cut(victim)

    def cut_overdue(self, now: float) -> None:
        for connection in self._open.copy():
            # The state is read first because it is written last, so a new state is never paired with an old time.
            if connection.state + connection.since < now:
                self._cut(connection)

    def _cut(self, connection: Connection) -> None:
        self.forget(connection)
        connection.cut()
