"""Outcomes recorded from kube-apiserver 1.34.3, and cel-spec's conformance cases."""

import json

import pytest

from sandbox import ROOT, crds
from tests.cel.running import outcome

# Every case in which we differ from an API server that is right, and why.
EXCEPTIONS = {
    "{3.3:15.15, 1.0: 5}[1.0]": "only a type checker refuses a double as a key, and there is none",
    "{0: 1, 0u: 2}[0.0]": "only a type checker refuses keys of two types, and there is none",
}


def rows(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_kubernetes():
    document = json.loads((ROOT / "tests/data/object.json").read_text())
    cases = rows(ROOT / "tests/data/kubernetes.jsonl")
    assert len(cases) == 450
    assert [case for case in cases if outcome(case["expr"], document) != case["outcome"]] == []


def test_conformance():
    if (file := crds.upstream("cel/conformance.jsonl")) is None:
        pytest.skip(f"cel-spec's cases are not ours to ship; set {crds.UPSTREAM_VARIABLE} to a folder that has them")
    right, differing = 0, set()
    for case in rows(file):
        expected = ("error", "rejected") if "error" in case["expect"] else ("true",)
        if case["kubernetes"] in expected:
            right += 1
            if outcome(case["check"]) not in expected:
                differing.add(case["expr"])
    assert right == 1320
    assert differing == EXCEPTIONS.keys()
