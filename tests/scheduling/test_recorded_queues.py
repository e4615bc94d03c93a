"""The `queue` policy against 300 JobSets that the real Kueue admitted or did not, each with its queues empty."""

import json
import lzma

from sandbox import ROOT
from tests.manifests import at
from tests.queues import QUEUE_LABEL, kueue_object, queue_findings
from tests.reviewing import rules

CASES = list(map(json.loads, lzma.decompress((ROOT / "tests/data/kueue-verdicts.jsonl.xz").read_bytes()).splitlines()))
# With this, each context holds all AdmissionChecks, even if it has none of its own.
UNRELATED = kueue_object("AdmissionCheck", "unrelated")


def is_stuck(case):
    """Without a queue a job has no Workload, and runs unmanaged. A greedy case fits, though Kueue did not see how."""
    has_workload = case["reason"] != "no Workload"
    is_queued = has_workload or QUEUE_LABEL in (at(case["jobset"], "metadata.labels") or {})
    return is_queued and not case["admitted"] and not case.get("greedy")


def test_exactly_the_jobs_that_kueue_never_admits_get_a_finding():
    rule_set = rules()
    reported = [
        case["name"]
        for case in CASES
        if queue_findings(case["jobset"], [*case["context"], UNRELATED], rule_set, namespace=case["name"])
    ]
    assert len(CASES) == 300
    assert reported == [case["name"] for case in CASES if is_stuck(case)]
