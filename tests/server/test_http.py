"""Requests that are wrong as HTTP. The statuses are those of RFC 9110 and RFC 6585."""

import contextlib
import http.client
import json
import socket

import pytest

from sandbox.processes import LOOPBACK
from sandbox.server import review_of
from tests.manifests import jobset
from webhook.server.app import MAX_BODY

REVIEW = json.dumps(review_of(jobset())).encode()
POST = b"POST /validate HTTP/1.1\r\nHost: a\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@contextlib.contextmanager
def sending(server, request):
    plain = socket.create_connection((LOOPBACK, server.port), 30)
    with server.context.wrap_socket(plain, server_hostname=LOOPBACK) as sock:
        sock.sendall(request)
        yield sock


def answer_on(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response.status, response.read()


REFUSED = {
    "a chunk size that is no number": (CHUNKED + b"zz\r\n{}\r\n0\r\n\r\n", 400),
    "a negative chunk size": (CHUNKED + b"-2\r\n{}\r\n0\r\n\r\n", 400),
    "a chunk longer than it says": (CHUNKED + b"1\r\n{}\r\n0\r\n\r\n", 400),
    "a bad chunk after a whole review": (CHUNKED + chunk(REVIEW) + b"zz\r\n", 400),
    "a chunk size without end": (CHUNKED + b"1" * 20_000, 400),
    "a bad trailer": (CHUNKED + chunk(REVIEW) + b"0\r\nno colon\r\n\r\n", 400),
    "a review padded past the limit": (CHUNKED + chunk(REVIEW.ljust(MAX_BODY + 1)) + chunk(b""), 413),
    "no request line": (b"hello\r\n\r\n", 400),
    "a length that is no number": (POST + b"Content-Length: many\r\n\r\n", 400),
    "two lengths": (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}", 400),
    "a long path": (b"GET /" + b"a" * 10_000 + b" HTTP/1.1\r\nHost: a\r\n\r\n", 414),
    "an unknown expectation": (POST + b"Expect: miracles\r\n\r\n", 417),
    "a long header": (POST + b"A: " + b"a" * 10_000 + b"\r\n\r\n", 431),
    "an unknown transfer coding": (POST + b"Transfer-Encoding: morse\r\n\r\n", 501),
}


@pytest.mark.parametrize(("request_bytes", "status"), REFUSED.values(), ids=REFUSED)
def test_each_refusal_has_its_status_and_is_counted_once(server, request_bytes, status):
    before = server.metric("refused_requests_total", code=str(status)), server.metric("refused_requests_total")
    with sending(server, request_bytes) as sock:
        assert answer_on(sock)[0] == status
    after = server.metric("refused_requests_total", code=str(status)), server.metric("refused_requests_total")
    assert after == (before[0] + 1, before[1] + 1)
    assert [line for line in server.log_lines() if line["level"].lower() == "error"] == []


def test_what_follows_a_bad_chunk_is_not_taken_for_a_request(server):
    with sending(server, CHUNKED + b"zz\r\n") as sock:
        assert answer_on(sock)[0] == 400
        with contextlib.suppress(OSError):
            sock.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        with pytest.raises(ConnectionError):
            answer_on(sock)


def test_a_chunked_review_of_exactly_the_limit_is_answered(server):
    with sending(server, CHUNKED + chunk(REVIEW.ljust(MAX_BODY)) + chunk(b"")) as sock:
        status, body = answer_on(sock)
    assert (status, json.loads(body)["response"]["allowed"]) == (200, True)


@pytest.mark.parametrize(("method", "path", "allowed"), [("GET", "/mutate", "POST"), ("POST", "/healthz", "GET")])
def test_405_says_which_methods_are_allowed(server, method, path, allowed):
    answer = server.call(method, path)
    methods = answer.headers["Allow"].split(", ")
    assert (answer.status, allowed in methods, method in methods) == (405, True, False)


def test_the_headers_and_the_body_of_an_answer_come_in_one_tls_record(server):
    with sending(server, b"GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n") as sock:
        record = sock.recv(4096)
    assert record.startswith(b"HTTP/1.1 200 ")
    assert record.endswith(b"\r\n\r\nok\n")


def test_a_client_that_waits_for_100_continue_gets_it_before_the_answer(server):
    with sending(server, POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(REVIEW)) as sock:
        assert sock.recv(4096) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(REVIEW)
        assert answer_on(sock)[0] == 200
