"""An informer before a stand-in that lists but will not watch, which a real API server cannot be told to do."""

import http.server
import json
import logging
import threading
import time

import pytest

from sandbox.processes import LOOPBACK, wait_for
from webhook.cluster.api import Api
from webhook.cluster.credentials import Credentials
from webhook.cluster.informer import Informer, Timing
from webhook.cluster.interface import NAMESPACES
from webhook.cluster.inventory import NODES
from webhook.cluster.live import LiveCluster

LISTED = {"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "a"}}]}


def error_event(code, **details):
    return {"type": "ERROR", "object": {"code": code, "message": "no", "details": details}}


@pytest.fixture
def answers():
    """The status, the body and the headers for each verb."""
    return {"list": (200, LISTED, {}), "get": (404, {}, {})}


@pytest.fixture
def api(answers, tmp_path):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            verb = {"watch": "watch", "limit": "list"}.get(self.path.partition("?")[2][:5], "get")
            status, body, headers = answers[verb]
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() + b"\n" if body else b"")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://{LOOPBACK}:{server.server_port}"}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        }
        (file := tmp_path / "kubeconfig").write_text(json.dumps(config))
        yield Api(Credentials(str(file)))
        server.shutdown()


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("traingate"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("traingate"), "propagate", False)
    caplog.set_level(logging.INFO, "traingate")
    return lambda: [record.levelname for record in caplog.records]


def pauses_of(informer, count):
    """Runs the informer, without waiting, until it has asked for that many pauses."""
    pauses = []

    class Impatient(threading.Event):
        def wait(self, timeout=None):
            pauses.append(timeout)
            if len(pauses) == count:
                self.set()

    informer._stopped = Impatient()
    informer.start()
    wait_for(lambda: len(pauses) == count, "the pauses")
    return pauses


REFUSALS = {
    "403": (403, {"message": "no"}, {}),
    "410": (410, {"message": "no"}, {}),
    "410 in the stream": (200, error_event(410), {}),
    "429": (429, {"message": "no"}, {}),
    "closed at once": (200, None, {}),
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_refused_watch_backs_off_with_jitter_and_is_logged_once(api, answers, logged, refusal):
    answers["watch"] = REFUSALS[refusal]
    pauses = pauses_of(Informer(api, NAMESPACES), 14)
    longest = [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 60, 60, 60, 60]
    assert all(most / 2 <= pause <= most for pause, most in zip(pauses, longest, strict=True))
    assert len(set(pauses[-4:])) == 4
    assert logged() == ["WARNING"]


def test_one_expired_version_is_not_logged_and_leaves_the_copy_trusted(api, answers, logged):
    answers["watch"] = REFUSALS["410 in the stream"]
    pauses_of(informer := Informer(api, NAMESPACES, timing=Timing(trusted=600)), 1)
    assert (logged(), informer.is_visible) == ([], True)


@pytest.mark.parametrize(
    "refusal", [(429, {}, {"Retry-After": "7"}), (200, error_event(429, retryAfterSeconds=7), {})], ids=["head", "body"]
)
def test_retry_after_is_heeded(api, answers, refusal):
    answers["watch"] = refusal
    assert all(7 < pause < 8 for pause in pauses_of(Informer(api, NAMESPACES), 3))


@pytest.mark.parametrize(("status", "lines"), [(404, []), (403, ["INFO"])])
def test_an_optional_kind_that_is_absent_or_was_never_granted_is_no_fault(api, answers, logged, status, lines):
    answers["list"] = status, {"message": "no"}, {}
    informer = Informer(api, NODES, is_optional=True)
    pauses = pauses_of(informer, 14)
    assert (pauses[0] <= 0.1, pauses[-1] >= 60) == (True, True)
    assert (informer.is_visible, informer.is_stale, informer.is_unavailable, logged()) == (False, False, True, lines)


def after_one_list(api, answers, status, timing):
    """An informer whose first list worked, and whose later calls all got that status."""
    answers["watch"] = status, {"message": "no"}, {}

    def transform(item):
        answers["list"] = answers["watch"]
        return item

    informer = Informer(api, NODES, transform, is_optional=True, timing=timing)
    return informer, pauses_of(informer, 12)


@pytest.mark.parametrize("status", [401, 403, 404, 500, 503])
def test_a_copy_outlasts_whatever_a_restarting_api_server_answers(api, answers, logged, status):
    informer, pauses = after_one_list(api, answers, status, Timing(trusted=0))
    assert (informer.is_visible, informer.is_stale, logged()) == (True, True, ["WARNING"])
    assert informer.get("", "a")
    assert max(pauses) <= 5


@pytest.mark.parametrize(("status", "timing"), [(403, Timing(kept_if_refused=0)), (500, Timing(trusted=0, kept=0))])
def test_a_copy_that_is_too_old_cannot_be_seen_and_the_log_says_so(api, answers, logged, status, timing):
    informer, _ = after_one_list(api, answers, status, timing)
    assert (informer.is_visible, informer.is_stale, informer.is_unavailable) == (False, True, False)
    assert logged() == ["WARNING", "ERROR"]


def test_a_kind_that_stays_away_is_taken_to_be_uninstalled(api, answers):
    informer, _ = after_one_list(api, answers, 404, Timing(kept_if_refused=0))
    assert (informer.is_visible, informer.is_stale, informer.is_unavailable) == (False, False, True)


def test_a_stale_copy_serves_only_while_the_api_server_cannot_answer(api, answers):
    answers["watch"] = 500, {}, {}
    live = LiveCluster(api)
    live.informers[NAMESPACES] = Informer(api, NAMESPACES, timing=Timing(trusted=0))
    pauses_of(live.informers[NAMESPACES], 1)
    assert live.get(NAMESPACES, "", "a", time.monotonic() + 30) is None
    answers["get"] = 503, {}, {}
    assert live.get(NAMESPACES, "", "a", time.monotonic() + 30)["metadata"] == {"name": "a"}
