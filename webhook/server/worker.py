"""gunicorn's threaded worker, with a thread for each connection instead of a pool.

In the pool, a connection that is idle before its first request, or slow in the middle of one, holds a thread, and a
few of those starve every review. Here it holds only its own. That also saves two hand-offs between threads per request.
"""

import contextlib
import os
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from gunicorn import http, util
from gunicorn.workers import base, gthread

from webhook.server import exchange

MAX_CONNECTIONS = 2000
_HANDSHAKE_SECONDS = 10
# For a connection that is being closed, or a review that is under way when draining ends.
_LINGER_SECONDS = 2
_FINISH_SECONDS = 30


class _Connection:
    def __init__(self, sock: socket.socket, client: Any, server: Any) -> None:
        self.sock, self.client, self.server = sock, client, server
        self.busy = False
        self.last_answered = 0.0


class ConnectionWorker(gthread.ThreadWorker):  # type: ignore[misc]
    # Set before it runs.
    slot = 0
    drain_seconds = 0.0
    tls_context: Callable[[], ssl.SSLContext] | None = None

    def init_process(self) -> None:
        self._connections: set[_Connection] = set()
        self._stop_at = float("inf")
        base.Worker.init_process(self)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """From here on each answer closes its connection, which is how the API server learns to go elsewhere."""
        self.alive = False
        self._stop_at = min(self._stop_at, time.monotonic() + self.drain_seconds)

    def handle_quit(self, sig: int, frame: FrameType | None) -> None:
        base.Worker.handle_quit(self, sig, frame)

    def run(self) -> None:
        while time.monotonic() < self._stop_at and self.is_parent_alive():
            self.notify()
            for ready in select.select([*self.sockets, self.PIPE[0]], [], [], 1.0 if self.alive else 0.1)[0]:
                if ready == self.PIPE[0]:
                    os.read(ready, 64)
                else:
                    self._accept(ready)
        for listener in self.sockets:
            listener.close()
        give_up = time.monotonic() + _FINISH_SECONDS
        while any(connection.busy for connection in list(self._connections)) and time.monotonic() < give_up:
            self.notify()
            time.sleep(0.02)

    def _accept(self, listener: Any) -> None:
        try:
            sock, client = listener.accept()
        except OSError as error:
            # Another worker was quicker, the client left, or there are no file descriptors.
            if not isinstance(error, BlockingIOError | ConnectionError):
                self._make_room()
            return
        if len(self._connections) >= MAX_CONNECTIONS:
            self._make_room()
        connection = _Connection(sock, client, listener.getsockname())
        self._connections.add(connection)
        try:
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
        except RuntimeError:
            self._connections.discard(connection)
            sock.close()
            self._make_room()

    def _make_room(self) -> None:
        """Drop the connection that has gone longest without an answer; one that never had any goes first."""
        victim = min(list(self._connections), key=lambda connection: connection.last_answered, default=None)
        if victim is not None:
            self._connections.discard(victim)
            with contextlib.suppress(OSError):
                socket.socket.shutdown(victim.sock, socket.SHUT_RDWR)

    def _serve(self, connection: _Connection) -> None:
        try:
            connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sock.settimeout(_HANDSHAKE_SECONDS)
            if self.tls_context is not None:
                secured = self.tls_context().wrap_socket(
                    connection.sock, server_side=True, do_handshake_on_connect=False
                )
                connection.sock = secured
                secured.do_handshake()
            connection.sock.settimeout(self.cfg.keepalive)
            self._answer_requests(connection)
        except (OSError, StopIteration, http.errors.NoMoreData):
            pass
        except Exception as error:
            self.handle_error(None, connection.sock, connection.client, error)
        finally:
            self._connections.discard(connection)
            util.close_graceful(connection.sock, _LINGER_SECONDS, max_drain=1 << 26)

    def _answer_requests(self, connection: _Connection) -> None:
        parser, keep_open = http.get_parser(self.cfg, connection.sock, connection.client), True
        while keep_open:
            environ = exchange.read_plain(parser.unreader, connection.sock)
            request = next(parser) if environ is None else None
            connection.busy = True
            if environ is not None:
                keep_open = exchange.answer(self.wsgi, environ, lambda: self.alive)
            else:
                keep_open = self.handle_request(request, connection)
            connection.busy, connection.last_answered = False, time.monotonic()
            keep_open = keep_open and (request is None or parser.finish_body())
