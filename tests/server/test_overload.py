"""A running server beside more work than it can do."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.processes import wait_for
from sandbox.server import Server, review_of
from tests.manifests import jobset
from tests.serving import costly_policy

HEAVY = jobset(name="heavy")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overload")
    (folder / "costly.json").write_text(json.dumps(costly_policy(rules=400)))
    with Server(folder, f"--policies={folder}/costly.json") as running:
        yield running


def test_a_review_is_answered_as_out_of_time_and_its_connection_goes_on(server):
    def answer_unless_starved():
        response = client.call("POST", "/validate?timeout=1s", review_of(HEAVY)).json()["response"]
        return response["status"]["code"] != 429 and response

    with contextlib.closing(server.connect()) as client:
        response = wait_for(answer_unless_starved, "a review that has a core to itself", 120)
        assert (response["allowed"], "ran out of time" in response["status"]["message"]) == (False, True)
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
