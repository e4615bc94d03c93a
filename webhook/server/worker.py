"""A gunicorn worker with a thread for each connection. gunicorn reads the requests and writes the answers.

In the pool of gunicorn's own threaded worker, a connection that is slow in its handshake or in the middle of a request
holds a thread, and a few of those starve every review. Here it holds only its own.
"""

import contextlib
import logging
import math
import os
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any

from gunicorn.http import errors
from gunicorn.workers.base_async import AsyncWorker

from webhook.server.connections import AcceptQueue, Connection, Connections, State

log = logging.getLogger("traingate")

_TICK_SECONDS = 0.2
_COUNT_SECONDS = 0.05
# Whatever else gunicorn cannot parse is a bad request.
_REFUSALS = {
    errors.LimitRequestLine: HTTPStatus.REQUEST_URI_TOO_LONG,
    errors.ExpectationFailed: HTTPStatus.EXPECTATION_FAILED,
    errors.LimitRequestHeaders: HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
    errors.UnsupportedTransferCoding: HTTPStatus.NOT_IMPLEMENTED,
}


class _CurrentConnection(threading.local):
    connection: Connection
    # The socket that gunicorn reads from, after the TLS handshake if there is one.
    client: socket.socket


class _BufferedSocket:
    """Holds an answer back until it is whole.

    gunicorn sends the headers and the body apart. That is two TLS records and two packets, and wakes the client twice.
    """

    def __init__(self, sock: socket.socket) -> None:
        self._sock = sock
        self._parts: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        """This includes `send`, with which gunicorn says `100 Continue` before it reads a body."""
        return getattr(self._sock, name)

    def sendall(self, data: bytes) -> None:
        self._parts.append(data)

    def flush(self) -> None:
        if self._parts:
            self._sock.sendall(b"".join(self._parts))


class ConnectionWorker(AsyncWorker):  # type: ignore[misc]
    # These are set before it runs.
    slot: int
    drain_seconds: float
    tls_context: Callable[[], ssl.SSLContext] | None
    count_refusal: Callable[[int], None]
    should_accept: Callable[[], bool]
    note_active_connections: Callable[[int], None]
    accept_queue: AcceptQueue

    def run(self) -> None:
        """After SIGTERM it goes on accepting for `drain_seconds`.

        gunicorn then ends each answer with `Connection: close`, which is how the API server learns to go elsewhere.
        """
        self._connections, self._current = Connections(), _CurrentConnection()
        # gunicorn reads about twenty settings for each request, each through a slow `__getattr__`. None changes now.
        self.cfg.__dict__.update({name: setting.get() for name, setting in self.cfg.settings.items()})
        stop_at, next_round, next_count = math.inf, 0.0, 0.0
        while (now := time.monotonic()) < stop_at and os.getppid() == self.ppid:
            if now >= next_round:
                self.notify()
                self._connections.cut_overdue(now)
                next_round = now + 1
            if now >= next_count:
                self.note_active_connections(self._connections.count_active(now))
                next_count = now + _COUNT_SECONDS
            if not self.alive:
                stop_at = min(stop_at, now + self.drain_seconds)
            listeners = select.select(self.sockets, [], [], min(_TICK_SECONDS, stop_at - now))[0]
            if not listeners:
                self.accept_queue.note_empty()
            for listener in listeners:
                if self.should_accept():
                    self._accept(listener)
                else:
                    time.sleep(_TICK_SECONDS)
        for listener in self.sockets:
            listener.close()
        while self._connections.are_busy():
            self.notify()
            self._connections.cut_overdue(time.monotonic())
            time.sleep(0.02)

    def asked_at(self) -> float:
        """When the client of the calling thread began to wait for its answer, as a reading of `time.monotonic`."""
        return self._current.connection.asked_at

    def client_certificate(self) -> dict[str, Any] | None:
        """The verified certificate of the calling thread's client, as the ssl module gives it."""
        client = self._current.client
        return client.getpeercert() if isinstance(client, ssl.SSLSocket) else None

    def _accept(self, listener: Any) -> None:
        try:
            sock, address = listener.accept()
        # Another worker was quicker, or the client left.
        except (BlockingIOError, ConnectionError):
            return
        # There are no file descriptors left.
        except OSError:
            self._connections.make_room()
            return
        connection = Connection(sock)
        self._connections.add(connection)
        self.accept_queue.note_accepted(listener, connection.asked_at)
        try:
            threading.Thread(target=self._serve, args=(listener, connection, address), daemon=True).start()
        except RuntimeError:
            self._connections.forget(connection)
            sock.close()
            self._connections.make_room()

    def _serve(self, listener: Any, connection: Connection, address: Any) -> None:
        self._current.connection = connection
        try:
            # gunicorn gets a copy of the socket to close, so that ours can still be cut, and closed with care.
            with contextlib.suppress(OSError), self._secured(connection.sock.dup()) as client:
                self._current.client = client
                self.handle(listener, client, address)
        finally:
            connection.close()
            self._connections.forget(connection)

    def _secured(self, sock: socket.socket) -> socket.socket:
        """gunicorn's own TLS would read the certificate's files for each connection, even while they are broken."""
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock if self.tls_context is None else self.tls_context().wrap_socket(sock, server_side=True)

    @contextlib.contextmanager
    def timeout_ctx(self) -> Iterator[None]:
        """gunicorn waits inside this for the headers of the next request."""
        connection = self._current.connection
        connection.become(State.IDLE)
        yield
        connection.become(State.BUSY)

    def handle_request(self, listener_name: Any, request: Any, client: socket.socket, address: Any) -> Any:
        buffered = _BufferedSocket(client)
        try:
            return super().handle_request(listener_name, request, buffered, address)
        # gunicorn raises StopIteration after the last answer on a connection.
        finally:
            buffered.flush()

    def handle_error(self, request: Any, client: socket.socket, address: Any, error: BaseException) -> None:
        """Refuses what never reached Flask. gunicorn's own version counts nothing, and logs the client's text."""
        if isinstance(error, ssl.SSLError):
            return
        if isinstance(error, errors.ParseException):
            status = _REFUSALS.get(type(error), HTTPStatus.BAD_REQUEST)
        else:
            status = HTTPStatus.INTERNAL_SERVER_ERROR
            log.error("a request failed", exc_info=error)
        self.count_refusal(status.value)
        text = f"{status.description}\n"
        headers = f"Connection: close\r\nContent-Type: text/plain\r\nContent-Length: {len(text)}"
        with contextlib.suppress(OSError):
            client.sendall(f"HTTP/1.1 {status.value} {status.phrase}\r\n{headers}\r\n\r\n{text}".encode())
