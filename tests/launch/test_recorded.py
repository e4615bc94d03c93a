"""The policy against what became of jobs on a real node. tests/data/launches/README.md describes the recordings."""

import json
from pathlib import Path

import pytest

from tests.launch.jobs import named
from tests.launch.judging import all_findings, findings
from tests.node.launches import CASES

DATA = Path(__file__).parents[1] / "data/launches"


def _read(file):
    return {run["name"]: run for run in map(json.loads, (DATA / file).read_text().splitlines())}


JOBSETS, TWINS = _read("jobsets.jsonl"), _read("twins.jsonl")
# For each JobSet that failed, the rule that tells of it and the words that name the cause or the remedy.
CAUSES = {
    "four-on-two": ("launch/nodes", "waits for 4 nodes, and only 2 pods run it; set --nnodes=2, or parallelism"),
    "one-at-a-time": ("launch/nodes", "only 1 pod runs it at a time"),
    "copied": ("launch/address", "no pod is named older-w-0-0.older; this job's first is copied-w-0-0.copied"),
    "one-index": ("launch/address", "this job's first is one-index-w-0-0.one-index"),
    "bare-host": ("launch/address", "use bare-host-w-0-0.bare-host"),
    "dns-off": ("launch/dns", "enableDNSHostnames"),
    "same-rank": ("launch/rank", "all 2 pods have rank 0"),
    "not-passed-on": ("launch/rendezvous", "torchrun does not read MASTER_ADDR"),
    "no-endpoint": ("launch/rendezvous", "--rdzv-endpoint=no-endpoint-w-0-0.no-endpoint:29400"),
    "standalone": ("launch/rendezvous", "with --standalone"),
    "declared-later": ("launch/variable", "declare JOB_COMPLETION_INDEX above it"),
    "no-shell": ("launch/variable", "write $(JOB_COMPLETION_INDEX)"),
    "split-words": ("launch/command", "sh -c runs only torchrun"),
    "one-word": ("launch/command", "is taken for the name of a program"),
    "no-coordinator": ("launch/variable", "set spec.coordinator"),
    "no-port": ("launch/option", "has no port"),
    "own-address": ("launch/rendezvous", "the pod's own name or address"),
    "millibytes": ("typos/unit", "512Mi"),
    "own-path": ("launch/variable", "the image's own PATH"),
    "flags-last": ("launch/command", "before train.py"),
    "plain-four": ("launch/nodes", "set WORLD_SIZE to 2"),
    "plain-sidecar": ("launch/sidecar", 'container "logs" never ends'),
    "capitals": ("pod-structure/kubelet", "upper case"),
    "no-gpu": ("launch/processes", "asks for no GPU"),
}


@pytest.mark.parametrize("name", JOBSETS)
def test_a_jobset_that_failed_is_told_why_and_one_that_trained_is_told_nothing(name):
    found = all_findings(JOBSETS[name]["manifest"])
    if JOBSETS[name]["outcome"] == "trains":
        assert found == []
    else:
        rule, words = CAUSES[name]
        assert [f"{each.policy}/{each.rule}" for each in found] == [rule]
        assert words in found[0].message


@pytest.mark.parametrize("name", CASES)
def test_a_broken_job_failed_and_is_reported_while_its_twin_trained_and_is_not(name):
    case, run = CASES[name], TWINS[name]
    assert run["manifest"] == named(case.manifest, name), f"run: make launches ONLY={name}"
    assert (run["outcome"] == "trains") == (case.twin is None)
    assert case.twin is None or TWINS[case.twin]["outcome"] == "trains"
    assert [each.rule for each in findings(run["manifest"])] == ([case.rule] if case.twin else [])


def test_these_runs_are_the_ones_that_cannot_start_refuses():
    """A new certain finding needs a run of its own."""
    runs = [*JOBSETS.values(), *TWINS.values()]
    refused = {run["name"] for run in runs if any(each.action == "Deny" for each in findings(run["manifest"]))}
    assert refused == {
        *("four-on-two", "one-at-a-time", "c10d-four", "trainjob-four", "mpi-slots"),
        *("copied", "one-index", "bare-host", "high-index", "subdomain", "namespace"),
        *("dns-off", "not-indexed", "host-network"),
        *("standalone", "own-address", "loopback", "c10d-loopback", "c10d-own-id", "second-pod"),
        *("same-rank", "two-jobs"),
        *("declared-later", "no-shell", "no-coordinator", "split-words", "one-word"),
        *("no-port", "c10d-scheme", "bad-range", "bad-processes", "no-program"),
        *("zero-nodes", "bad-rank", "dollar-in-env", "c10d-bare"),
    }
