"""The plain HTTP exchange that an API server makes, with the least work around the WSGI application.

gunicorn's own request and response objects cost more than a review does. They still serve every request that is not
plain: one with chunks, an Expect or Connection header, a large body, or a mistake.
"""

import io
import socket
import sys
from collections.abc import Callable, Iterable
from typing import Any

import gunicorn_h1c

Environ = dict[str, Any]
Application = Callable[[Environ, Any], Iterable[bytes]]

_MAX_PLAIN_BODY = 2**20
_UNUSUAL = frozenset({"HTTP_TRANSFER_ENCODING", "HTTP_EXPECT", "HTTP_CONNECTION"})


def read_plain(source: Any, connection: socket.socket) -> Environ | None:
    """The next request from gunicorn's `source`, with its body. One that is not plain is left there.

    Raises ConnectionError if the client has gone.
    """
    data = source.read(read_ahead=1 << 14)
    if not data:
        raise ConnectionError
    try:
        environ: Environ = gunicorn_h1c.parse_to_wsgi_environ(data)
        start, length = environ["_consumed"], int(environ["CONTENT_LENGTH"])
    except (gunicorn_h1c.ParseError, gunicorn_h1c.IncompleteError, KeyError, ValueError):
        environ, start, length = {}, 0, 0
    is_post = environ.get("REQUEST_METHOD") == "POST" and environ["SERVER_PROTOCOL"] == "HTTP/1.1"
    if not (is_post and 0 < length <= _MAX_PLAIN_BODY and _UNUSUAL.isdisjoint(environ)):
        source.unread(data)
        return None
    body = data[start:]
    if len(body) != length:
        source.unread(body)
        if len(body := source.read(length)) < length:
            raise ConnectionError
    environ |= {"wsgi.input": io.BytesIO(body), "wsgi.errors": sys.stderr, "gunicorn.socket": connection}
    return environ


def answer(application: Application, environ: Environ, keep_open: Callable[[], bool]) -> bool:
    """In one write, and so one TLS record. The application must give a Content-Length. Returns `keep_open`'s answer."""
    head: list[str] = []

    def start_response(status: str, headers: list[tuple[str, str]]) -> None:
        head[:] = [f"HTTP/1.1 {status}\r\n", *[f"{name}: {value}\r\n" for name, value in headers]]

    body = b"".join(application(environ, start_response))
    stays_open = keep_open()
    head.append("\r\n" if stays_open else "Connection: close\r\n\r\n")
    environ["gunicorn.socket"].sendall("".join(head).encode("latin-1") + body)
    return stays_open
