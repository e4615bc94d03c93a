"""What is left of a warning that is too long for the API server."""

import json

import pytest

from sandbox import ROOT
from tests import reviewing
from tests.launch.jobs import RUNTIMES, named, trainjob
from tests.manifests import edit
from webhook.manifests.reading import read_all
from webhook.server.admission import respond
from webhook.text import shorten_sentence


def test_the_place_in_the_runtime_goes_before_any_of_the_message():
    objects = [each.value for each in read_all([str(ROOT / "examples/stuck/cluster.yaml")])] + RUNTIMES
    cluster = [
        edit(each, {"metadata.namespace": "default" if each["kind"] == "LocalQueue" else ""}) for each in objects
    ]
    job = trainjob("torch", ["train"], numNodes=4, resourcesPerNode={"limits": {"nvidia.com/gpu": 8}})
    job = edit(named(job), {"metadata.labels": {"kueue.x-k8s.io/queue-name": "research"}})
    verdict = reviewing.review(job, reviewing.rules({}), context=cluster)
    assert "(from ClusterTrainingRuntime" in verdict.findings[0].message
    assert json.loads(respond("1", "validate", verdict, [], is_authenticated=True))["response"]["warnings"] == [
        '[queue/quota] replicated job "node" asks for 32 GPUs; flavor a100 can give at most 16 (8 of its own, '
        "8 borrowed); flavor h100 has a taint that the pods do not tolerate (reserved:NoSchedule); "
        "at most 2 of its 4 pods would fit"
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("it fits as it is", "it fits as it is"),
        ("skipped: deadline, forbidden-secrets, launch, node-fit, queue", "skipped: deadline, ... node-fit, queue"),
        ("the first flavor is too small and the second is tainted; ask", "the first flavor is too small ... ask"),
        ("a" * 30 + "b" * 30, "a" * 18 + "..." + "b" * 19),
    ],
)
def test_a_sentence_is_cut_between_words_if_it_has_any(text, expected):
    assert shorten_sentence(text, 40) == expected
