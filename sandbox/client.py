"""HTTPS to our own servers."""

import http.client
import json
import socket
import ssl
from typing import Any, NamedTuple


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Client(http.client.HTTPConnection):
    """One kept-alive connection. `name` is what the certificate must cover, if not the address."""

    def __init__(self, host: str, port: int, context: ssl.SSLContext, name: str | None = None) -> None:
        super().__init__(host, port, timeout=40)
        self._context, self._name = context, name or host

    def connect(self) -> None:
        plain = socket.create_connection((self.host, self.port), self.timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = self._context.wrap_socket(plain, server_hostname=self._name)

    def call(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Answer:
        """`body` is sent as JSON, unless it is bytes."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self.request(method, path, content, {"Content-Type": "application/json"} | (headers or {}))
        response = self.getresponse()
        return Answer(response.status, response.headers, response.read())
