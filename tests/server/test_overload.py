"""A running server beside more work than it can do."""

import contextlib
import json
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.processes import wait_for
from sandbox.server import Server, review_of
from tests.manifests import jobset, replicated_job
from tests.serving import costly_policy

HEAVY = jobset(name="heavy")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overload")
    (folder / "costly.json").write_text(json.dumps(costly_policy(rules=400)))
    with Server(folder, f"--policies={folder}/costly.json") as running:
        yield running


def test_a_review_is_answered_as_out_of_time_and_its_connection_goes_on(server):
    """On a busy machine the time is not the review's fault, and it is overloaded. test_turns.py tells the two apart."""
    with contextlib.closing(server.connect()) as client:
        status = client.call("POST", "/validate?timeout=1s", review_of(HEAVY)).json()["response"]["status"]
        assert {403: "ran out of time", 429: "overloaded"}[status["code"]] in status["message"]
        assert client.call("POST", "/validate", review_of(jobset())).json()["response"]["allowed"]


def test_heavy_reviews_are_refused_while_others_and_the_probes_are_answered(server):
    with ThreadPoolExecutor(24) as pool:
        flood = [pool.submit(server.call, "POST", "/validate?timeout=3s", review_of(HEAVY)) for _ in range(24)]
        answered_meanwhile = 0
        while not all(future.done() for future in flood):
            assert server.review("/validate", jobset({"metadata.namespace": "quiet"}))["allowed"]
            assert server.call("GET", "/healthz").status == 200
            answered_meanwhile += 1
    responses = [future.result().json()["response"] for future in flood]
    assert not any(response["allowed"] for response in responses)
    refused = [response["status"] for response in responses if response["status"]["code"] == 429]
    assert len(refused) >= 12
    assert all(status["details"] == {"retryAfterSeconds": 1} for status in refused)
    assert answered_meanwhile > 1


def test_a_starved_worker_says_overloaded_and_blames_no_rule(tmp_path):
    """A CPU limit stops a process at any point, as the signal does here."""
    done, review = (
        threading.Event(),
        review_of(jobset({"spec.replicatedJobs": [replicated_job(n) for n in "abcdefgh"]})),
    )

    def send():
        with contextlib.closing(starved.connect()) as client:
            while not done.is_set():
                answers.append(client.call("POST", "/validate?timeout=1s", review))

    def wait_for_answers(count):
        wait_for(lambda: len(answers) > count, "reviews to be under way")

    answers = []
    with Server(tmp_path) as starved, ThreadPoolExecutor(16) as pool:
        senders = [pool.submit(send) for _ in range(16)]
        (worker,) = starved.process.children()
        try:
            for _ in range(4):
                wait_for_answers(len(answers) + 32)
                os.kill(worker, signal.SIGSTOP)
                time.sleep(1.1)
                os.kill(worker, signal.SIGCONT)
        finally:
            os.kill(worker, signal.SIGCONT)
            done.set()
        assert [sender.result() for sender in senders] == [None] * 16
    assert {answer.status for answer in answers} == {200}
    refusals = [answer.json()["response"].get("status") for answer in answers]
    assert {(status["code"], re.search(r"\[\S+/\S+\]", status["message"])[0]) for status in refusals if status} == {
        (429, "[traingate/overloaded]")
    }


def test_a_large_review_that_cannot_be_taken_in_is_denied_as_overloaded_and_is_no_http_error(server):
    review = review_of(jobset({"metadata.annotations.note": "x" * 600_000}))
    body = json.dumps(review).encode()
    with contextlib.ExitStack() as stalled:
        for _ in range(2):
            sender = stalled.enter_context(contextlib.closing(server.connect()))
            sender.request("POST", "/validate", body[:-1], {"Content-Length": str(len(body))})

        def refusal():
            answer = server.call("POST", "/validate?timeout=1s", body)
            assert answer.status == 200
            return not answer.json()["response"]["allowed"] and answer.json()["response"]

        response = wait_for(refusal, "the two stalled bodies to take the room")
    assert (response["uid"], response["status"]["code"]) == (review["request"]["uid"], 429)
