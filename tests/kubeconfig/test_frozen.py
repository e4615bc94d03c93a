"""Commands against an API server that stops answering, and against one that is only slow."""

import http.server
import json
import socket
import subprocess
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from sandbox.processes import LOOPBACK
from sandbox.server import TRAINGATE
from tests.kubeconfig.servers import Running
from tests.manifests import jobset
from webhook.cluster import api

PAGES = 3
WEBHOOKS = [{"name": f"{phase}.traingate.dev", "clientConfig": {}} for phase in ("mutate", "validate")]
COMMANDS = [
    "audit -A -o policyreport",
    "audit --write-reports",
    "check --live a.yaml a.json --server-dry-run",
    "explain --live a.yaml",
    "explain jobset/a jobset/b",
    "doctor --name traingate",
    "policies --cluster-policies",
]


def stored(name):
    """It has a finding, so that there is a report to write."""
    metadata = {"name": name, "namespace": "default", "uid": name, "resourceVersion": "1"}
    return jobset({"spec.ttlSecondsAfterFinished": 0}) | {"metadata": metadata}


def answer_to(method, url):
    """A cluster with a JobSet on each of a few pages. It takes every write."""
    *_, parent, last = url.path.split("/")
    if method != "GET":
        return 201, {"status": {"userInfo": {"username": "alice"}, "allowed": True}}
    if last == "jobsets":
        page = int(parse_qs(url.query).get("continue", ["1"])[0])
        metadata = {"continue": str(page + 1)} if page < PAGES else {}
        return 200, {"kind": "JobSetList", "metadata": metadata, "items": [stored(f"page-{page}")]}
    if "limit=" in url.query:
        return 200, {"kind": "List", "apiVersion": "v1", "metadata": {}, "items": []}
    if parent == "jobsets" and last in ("a", "b"):
        return 200, stored(last)
    if parent == "namespaces":
        return 200, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": last}}
    if parent.endswith("webhookconfigurations"):
        return 200, {"metadata": {}, "webhooks": [each | {"failurePolicy": "Fail"} for each in WEBHOOKS]}
    return 404, {"message": "not found"}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.calls.append(self.path)
        status, content = server.answer(self.command, urlsplit(self.path))
        body = json.dumps(content).encode()
        whole = b"HTTP/1.0 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)
        if len(server.calls) <= server.calls_answered:
            self.wfile.write(whole)
            return
        self.wfile.write(whole[: server.bytes_sent])
        server.thawed.wait()

    do_POST = do_GET


class Freezing(Running):
    """After `calls_answered` calls, it sends each answer only as far as `bytes_sent`, and then nothing."""

    def __init__(self):
        self.calls_answered, self.bytes_sent, self.answer = float("inf"), 0, answer_to
        self.thawed = threading.Event()
        super().__init__(_Handler)

    def __exit__(self, *_):
        self.thawed.set()
        super().__exit__()


@pytest.fixture
def cluster(kubeconfig, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.yaml", jobset())
    write("a.json", json.dumps(jobset(name="other")))
    with Freezing() as server:
        kubeconfig(cluster={"server": f"http://{LOOPBACK}:{server.port}", "certificate-authority-data": None})
        yield server


def assert_gave_up(ran):
    assert ran.status == 2
    assert "the API server did not answer" in ran.err
    assert "it timed out; see whether `kubectl get --raw /readyz`" in ran.err


@pytest.mark.parametrize("command", COMMANDS)
def test_the_first_call_without_an_answer_is_the_last(cluster, traingate, monkeypatch, command):
    """The server freezes at each of the command's calls in turn: before the headers, in them, or in the body."""
    assert "did not answer" not in traingate(*command.split()).err
    assert cluster.calls
    monkeypatch.setattr(api, "SILENCE_SECONDS", 0.1)
    for answered in range(len(cluster.calls)):
        cluster.calls.clear()
        cluster.calls_answered, cluster.bytes_sent = answered, (0, 20, -5)[answered % 3]
        assert_gave_up(traingate(*command.split()))
        assert len(cluster.calls) <= answered + 1


def test_an_audit_shows_what_it_had_found(cluster, traingate, monkeypatch):
    traingate("audit")
    cluster.calls_answered = next(number for number, path in enumerate(cluster.calls) if "continue=2" in path)
    cluster.calls.clear()
    monkeypatch.setattr(api, "SILENCE_SECONDS", 1)
    report = traingate("audit", "-o", "json").json()
    assert [result["name"] for result in report["results"]] == ["page-1"]
    assert "the audit is incomplete" in report["errors"][0]["message"]


def test_as_installed_each_gives_up_within_half_a_minute(cluster, kubeconfig):
    """This one waits for the real limits, so all its commands run at once. One server never begins the handshake."""
    cluster.calls_answered = 0
    with socket.create_server((LOOPBACK, 0)) as deaf:
        commands = [["audit"], ["check", "--live", "a.yaml"]]
        children = [subprocess.Popen([*TRAINGATE, *each], stderr=subprocess.PIPE, text=True) for each in commands]
        kubeconfig(cluster={"server": f"https://{LOOPBACK}:{deaf.getsockname()[1]}"}, file="kube/deaf")
        children.append(subprocess.Popen([*TRAINGATE, "audit"], stderr=subprocess.PIPE, text=True))
        limit = time.monotonic() + 30
        try:
            errors = [child.communicate(timeout=limit - time.monotonic())[1] for child in children]
        finally:
            for child in children:
                child.kill()
    assert [child.returncode for child in children] == [2, 2, 2]
    assert all("it timed out" in error for error in errors)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_slow_cluster_gives_what_a_quick_one_does(cluster, traingate, monkeypatch, command):
    """By the command's clock, each page takes 15 seconds, and each list has many."""
    quick = traingate(*command.split())
    real_clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real_clock() + 15 * len(cluster.calls))

    def with_empty_pages_first(method, url):
        (left,) = parse_qs(url.query).get("continue", ["empty-4" if "jobsets" not in url.path else "empty-250"])
        if "limit=" not in url.query or not left.startswith("empty-"):
            return answer_to(method, url)
        if (count := int(left.removeprefix("empty-"))) == 0:
            return answer_to(method, url._replace(query="limit=1"))
        return 200, {"kind": "List", "metadata": {"continue": f"empty-{count - 1}"}, "items": []}

    cluster.answer = with_empty_pages_first
    assert traingate(*command.split()) == quick


def test_a_list_that_expires_goes_on_from_where_it_was(cluster, traingate):
    def expiring(method, url):
        if "continue=2" in url.query:
            return 410, {"message": "The provided continue parameter is too old", "metadata": {"continue": "02"}}
        return answer_to(method, url)

    cluster.answer = expiring
    report = traingate("audit", "-o", "json").json()
    assert [result["name"] for result in report["results"]] == ["page-1", "page-2", "page-3"]
    assert "errors" not in report


@pytest.mark.parametrize("command", ["audit", "check --live a.yaml", "explain --live a.yaml", "explain jobset/a"])
@pytest.mark.parametrize(("status", "is_error"), [(504, True), (403, False)])
def test_a_gateway_that_gives_up_on_the_nodes_is_no_answer(cluster, traingate, command, status, is_error):
    cluster.answer = lambda method, url: (status, {}) if url.path.endswith("/nodes") else answer_to(method, url)
    ran = traingate(*command.split())
    assert any("/nodes" in path for path in cluster.calls)
    assert (ran.status == 2, "findings may be missing" in ran.err) == (is_error, is_error)
