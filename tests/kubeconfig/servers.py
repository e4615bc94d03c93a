"""Stand-ins on loopback that write down how they were called: an API server, and HTTP and SOCKS proxies."""

import base64
import contextlib
import http.client
import http.server
import json
import select
import socket
import socketserver
import ssl
import threading
from typing import NamedTuple

from sandbox.processes import LOOPBACK


class Call(NamedTuple):
    path: str
    authorization: str | None
    impersonation: dict
    # The serial number of the client's certificate.
    certificate: str | None


class Running(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler, tls=None):
        super().__init__((LOOPBACK, 0), handler)
        self.port, self.calls, self.tls = self.server_address[1], [], tls
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        # Some clients are meant to refuse the certificate and hang up.
        with contextlib.suppress(OSError):
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)


def serving_tls(folder, client_authority=None):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    if client_authority:
        tls.load_verify_locations(client_authority)
        tls.verify_mode = ssl.CERT_OPTIONAL
    return tls


class _ApiHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        names = {name.lower() for name in self.headers if name.lower().startswith("impersonate-")}
        certificate = self.connection.getpeercert() if self.server.tls else None
        authorization = self.headers["Authorization"]
        impersonation = {name: self.headers.get_all(name) for name in names}
        self.server.calls.append(
            Call(self.path, authorization, impersonation, certificate and certificate["serialNumber"])
        )
        status, body = 200, {"kind": "List", "apiVersion": "v1", "metadata": {"resourceVersion": "1"}, "items": []}
        if authorization in self.server.rejected:
            status, body = 401, {"kind": "Status", "message": f"{authorization} is not valid"}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class ApiServer(Running):
    """Answers with an empty list, or with 401 to an Authorization header that is in `rejected`."""

    def __init__(self, tls=None):
        self.rejected = set()
        super().__init__(_ApiHandler, tls)
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"


def _relay(client, port, first=b""):
    """Whatever host was asked for, the connection goes to loopback."""
    with socket.create_connection((LOOPBACK, port)) as server:
        server.sendall(first)
        while True:
            for ready in select.select([client, server], [], [])[0]:
                if not (data := ready.recv(1 << 16)):
                    return
                (server if ready is client else client).sendall(data)


class _HttpProxyHandler(socketserver.StreamRequestHandler):
    def handle(self):
        if not (first_line := self.rfile.readline()):
            return
        method, target, _ = first_line.decode().split()
        headers = http.client.parse_headers(self.rfile)
        login = base64.b64decode(headers.get("Proxy-Authorization", "").removeprefix("Basic ")).decode()
        address = target.removeprefix("http://").partition("/")[0]
        self.server.calls.append((address, login))
        port = int(address.rpartition(":")[2])
        if login.startswith("stranger:"):
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
        elif method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            _relay(self.connection, port)
        else:
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            _relay(self.connection, port, first_line + f"{lines}\r\n".encode("latin-1"))


class _SocksHandler(socketserver.StreamRequestHandler):
    """RFC 1928, with the passwords of RFC 1929."""

    def counted_bytes(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        self.rfile.read(1)
        has_password = 2 in self.counted_bytes()
        self.wfile.write(b"\5\2" if has_password else b"\5\0")
        login = ""
        if has_password:
            self.rfile.read(1)
            login = f"{self.counted_bytes().decode()}:{self.counted_bytes().decode()}"
            self.wfile.write(b"\1\0")
        is_name = self.rfile.read(4)[3] == 3
        host = self.counted_bytes().decode() if is_name else socket.inet_ntoa(self.rfile.read(4))
        port = int.from_bytes(self.rfile.read(2))
        self.server.calls.append((f"{host}:{port}", login))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        _relay(self.connection, port)


def proxy(scheme, tls):
    """Its `calls` are the address that was asked for, and the login. An HTTP proxy refuses the user `stranger`."""
    return Running(_SocksHandler if scheme == "socks5" else _HttpProxyHandler, tls if scheme == "https" else None)
