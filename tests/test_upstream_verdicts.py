"""The built-in policies against what the real webhooks of JobSet, Trainer and Kueue said of 425 writes.

We agree with each verdict that is not listed here, and each one that is listed must still differ.
"""

import json

import pytest

from sandbox.crds import UPSTREAM_VARIABLE, upstream
from tests.reviewing import rules
from webhook.cluster.files import FileCluster
from webhook.engine.stored import user_info
from webhook.offline.simulator import Simulator

RESTORED = "our mutation puts the default back, so that a file can be applied twice"

# Upstream refuses these. They are listed by the reason why we admit them.
ADMITTED = {
    "the RestartJob gate may be on": [
        "js rule RestartJob (gate)",
        "example failure-policy/restartjob-action.yaml JobSet",
        "example failure-policy/restartjobandignoremaxrestarts-action.yaml JobSet",
    ],
    "the InPlaceRestart gate may be on": [
        "js inplace (gate)",
        "example in-place-restart/jobset-main-container-mode.yaml JobSet",
        "example in-place-restart/jobset-sidecar-container-mode.yaml JobSet",
    ],
    "the ElasticJobSet gate may be on": ["JobSet running resize (gate)", "JobSet suspended resize (gate)"],
    RESTORED: [
        "JobSet running drop restartPolicy",
        "JobSet running drop completionMode",
        "JobSet suspended drop restartPolicy",
        "JobSet suspended drop completionMode",
    ],
    "it is valid until Kueue's webhook appends a patch, and nothing in it says that Kueue is installed": [
        "tj patch 16",
        "tj patch kueue manager",
    ],
}

# Upstream admits these, and then fails to run them. They are listed by the rule that says so at once.
NEVER_RUN = {
    "ttl/minimum": ["js job ttl -1"],
    "deadline/positive": ["js job deadline 0", "js pod deadline 0"],
    "jobset-structure/node-selector": [
        "js selector value",
        "rt selector value",
        "tj on rt selector value",
        "tj patch selector",
    ],
    "jobset-structure/job-name": ["rt job upper", "tj on rt job upper"],
    "jobset-structure/success-targets": ["rt success missing", "tj on rt success missing"],
    "jobset-structure/depends-on": ["rt dependsOn missing", "tj on rt dependsOn missing"],
    "jobset-structure/subdomain": ["rt subdomain bad", "tj on rt subdomain bad"],
    "jobset-structure/coordinator-index": ["tj on rt coord pod"],
    "jobset-structure/claim-mounted": ["tj on rt claim unmounted"],
    "jobset-structure/name-length": ["tj name 55"],
    "trainer-structure/patch-target": ["tj on rt patch container as init", "tj patch job", "tj patch container"],
    "pod-structure/job": [
        "js parallelism -1",
        "js parallelism no completions",
        "js parallelism 200k",
        "js backoff -1",
        "js completionMode typo",
        "js podFailurePolicy container",
        "js maxFailedIndexes alone",
        "js job selector",
        "tj nodes -1",
    ],
    "pod-structure/pod": [
        "js restart Always",
        "js restart typo",
        "js podFailurePolicy default restart",
        "js no containers",
        "js no image",
        "js image space",
        "js container upper",
        "js init dup",
        "js init probe",
        "js pullPolicy",
        "js mount no volume",
        "js volume two sources",
        "js volume name",
        "js subPath up",
        "js gpu request only",
        "js gpu req!=limit",
        "js gpu fraction",
        "js req>limit",
        "js resource gpu",
        "js cpu negative",
        "js hugepages alone",
        "js claim ref",
        "js claim no storage",
        "js env both",
        "js env fieldRef",
        "js env =",
        "js port 70000",
        "js port name",
        "js probe empty",
        "js priv no escalation",
        "js toleration op",
        "js toleration effect",
        "js affinity op",
        "js affinity no values",
        "js spread 0",
        "js pod label",
        "js pod annotation key",
        "js sa name",
        "js dnsPolicy",
        "js queue resource pods",
        "tj on rt restart Always",
        "tj on rt no image",
        "tj on rt mount no volume",
        "tj on rt patch env valueFrom",
        "tj on rt patch volume retype",
        "tj flux name 48",
        "tj image empty",
        "tj gpu request only",
        "tj req>limit",
        "tj tune gpu request",
        "tj patch mount",
        "tj patch toleration",
        "tj patch bad label",
    ],
}

# Upstream admits these, they made no pods, and we report nothing. They are listed by the reason why.
NOTHING_WRONG = {
    "it asks for no pods": ["js replicas 0", "js no jobs", "tj on rt no jobs", "tj nodes 0"],
    "JobSet makes no Jobs for negative replicas, as for 0, and refuses nothing": ["js replicas -1"],
    "it is suspended": ["tj on rt resource claims", "example yaml/03-kueue-integration.yaml TrainJob"],
}
# Its initializers ran, and then the trainer's Job was refused.
PARTLY_RUN = "tj tune gpu request"
# No Job was made, and no event was recorded that says why.
WITHOUT_EVENT = "js job selector"

# Upstream admits these updates. They are listed by the rule that is stricter on purpose.
STRICTER = {
    # The CRD calls these fields immutable, but its rules do not see a whole field being added or removed.
    "trainjob-immutability/fixed-field": [
        "TrainJob running drop trainer",
        "TrainJob suspended drop trainer",
        "TrainJob running deadline",
        "TrainJob suspended deadline",
    ],
    # JobSet would refuse each later write of Trainer's, so the TrainJob could not be resumed.
    "trainjob-immutability/affinity": ["TrainJob suspended affinity"],
    "trainer-structure/patch-target": ["TrainJob suspended bad entry"],
}


def by_name(*tables):
    return {name: reason for table in tables for reason, names in table.items() for name in names}


def identity(manifest):
    return manifest["kind"], manifest["metadata"]["name"]


@pytest.fixture(scope="module")
def replayed():
    """Each record and our outcome, by the record's name."""
    if (folder := upstream("recorded")) is None:
        pytest.skip(f"set {UPSTREAM_VARIABLE} to a folder with upstream's recorded verdicts")
    records = [json.loads(line) for line in (folder / "upstream-verdicts.jsonl").read_text().splitlines()]
    context = json.loads((folder / "upstream-context.json").read_text())["items"]
    # The recording leaves out the ServiceAccount that Kubernetes gives every namespace.
    context.append({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "diff"}})
    written = {identity(record["object"]) for record in records}
    simulator = Simulator(rules(), [], None, user_info("alice"))
    simulator.cluster = FileCluster(simulator.received(item) for item in context if identity(item) not in written)
    results = {}
    for record in records:
        outcome = simulator.write(record["object"], record.get("oldObject"))
        if record["admitted"]:
            simulator.cluster.add(outcome.object)
        results[record["name"]] = record, outcome
    assert len(results) == 425
    return results


def test_what_upstream_refuses_is_denied(replayed):
    admitted = {name for name, (record, outcome) in replayed.items() if outcome.allowed and not record["admitted"]}
    assert admitted == set(by_name(ADMITTED))


def test_what_upstream_admits_is_admitted(replayed):
    denied = {
        name: {f"{finding.policy}/{finding.rule}" for finding in outcome.findings if finding.action == "Deny"}
        for name, (record, outcome) in replayed.items()
        if record["admitted"] and not outcome.allowed
    }
    assert denied == {name: {rule} for name, rule in by_name(NEVER_RUN, STRICTER).items()}


def test_what_was_admitted_and_made_no_pods_gets_a_finding(replayed):
    silent = {
        name
        for name, (record, outcome) in replayed.items()
        if record["admitted"] and record.get("reached") not in (None, "pods") and not outcome.findings
    }
    assert silent == set(by_name(NOTHING_WRONG))
    assert not any(replayed[name][0]["events"] for name in silent)


def test_what_made_pods_gets_no_finding(replayed):
    ran = {name: outcome for name, (record, outcome) in replayed.items() if record.get("reached") == "pods"}
    assert [name for name, outcome in ran.items() if outcome.findings] == [PARTLY_RUN]


def test_the_recording_shows_that_what_we_say_never_runs_did_not(replayed):
    for name in by_name(NEVER_RUN):
        # A runtime is tried by the TrainJob that follows it.
        record, _ = replayed[f"tj on {name}" if name.startswith("rt ") else name]
        if name == PARTLY_RUN:
            assert record["events"][0].startswith("JobCreationFailed")
        else:
            assert record["reached"] != "pods" and (record["events"] or name == WITHOUT_EVENT), name


def test_a_repaired_update_leaves_the_jobs_as_they_were(replayed):
    for name in ADMITTED[RESTORED]:
        record, outcome = replayed[name]
        assert outcome.object["spec"]["replicatedJobs"] == record["oldObject"]["spec"]["replicatedJobs"], name
