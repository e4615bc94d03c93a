"""`pod-structure` against a real API server's dry runs of the Job and the Pod.

For a longer run, set SLIPS to the number of cases for each template, SLIPS_AT_ONCE to 2 or more, and SEED.
"""

import contextlib
import http.client
import os
import random

import pytest

from sandbox.client import Answer
from tests.manifests import edit, jobset
from tests.reviewing import review, rules
from tests.slips import CLAIM, CLAIM_SPEC, TEMPLATES, jobset_with, slips_of, with_slips
from webhook.paths import lookup, with_value

COUNT = int(os.environ.get("SLIPS", 200))
AT_ONCE = int(os.environ.get("SLIPS_AT_ONCE", 1))
SEED = int(os.environ.get("SEED", 1))

JOBS = "/apis/batch/v1/namespaces/default/jobs?dryRun=All&fieldValidation=Strict"
PODS = "/api/v1/namespaces/default/pods?dryRun=All"
POD = ("spec", "template", "spec")
LABELS = {"jobset.sigs.k8s.io/jobset-name": "llm", "jobset.sigs.k8s.io/replicatedjob-name": "workers"}


def without_empty_lists(value):
    """As a controller that is written in Go sends it."""
    if type(value) is list:
        return [without_empty_lists(item) for item in value]
    if type(value) is dict:
        return {key: without_empty_lists(item) for key, item in value.items() if item != []}
    return value


def job_of(template):
    """The Job that JobSet makes."""
    job = without_empty_lists(template)
    pod = lookup(job, POD) or {}
    pod = pod | {"subdomain": "llm", "restartPolicy": pod.get("restartPolicy") or "OnFailure"}
    containers = pod.get("containers", []) + pod.get("initContainers", [])
    if any(mount.get("name") == CLAIM for container in containers for mount in container.get("volumeMounts", ())):
        pod["volumes"] = [*pod.get("volumes", ()), {"name": CLAIM, "persistentVolumeClaim": {"claimName": "c-llm"}}]
    job = with_value(job, POD, pod)
    for path in (("metadata", "labels"), ("spec", "template", "metadata", "labels")):
        job = with_value(job, path, (lookup(job, path) or {}) | LABELS)
    metadata = {key: job["metadata"].get(key) for key in ("labels", "annotations")} | {"name": "llm-workers-0"}
    return {"metadata": metadata, "spec": {"completionMode": "Indexed"} | job["spec"]}


def pod_of(job):
    """The Pod that the Job controller makes from the stored Job, with the account that a default plugin fills in."""
    template = job["spec"]["template"]
    metadata = {key: template["metadata"].get(key) for key in ("labels", "annotations", "finalizers")}
    spec = {"serviceAccountName": "default"} | template["spec"]
    return {"metadata": metadata | {"generateName": "llm-workers-0-0-"}, "spec": spec}


@pytest.fixture(scope="module")
def dry_run(bare_cluster):
    """Gives the API server's first refusal, or its last answer."""
    classes = {
        "scheduling.k8s.io/v1/priorityclasses": {"metadata": {"name": "training"}, "value": 1},
        "node.k8s.io/v1/runtimeclasses": {
            "metadata": {"name": "sandbox"},
            "handler": "sandbox",
            "overhead": {"podFixed": {"cpu": "100m"}},
        },
    }
    for resource, body in classes.items():
        assert bare_cluster.call("POST", f"/apis/{resource}", body).status == 201
    client, headers = bare_cluster.connect()

    def run(template):
        try:
            answer = client.call("POST", JOBS, job_of(template), headers)
        except http.client.RemoteDisconnected:
            # The API server hangs up on an Indexed Job that has a successPolicy and no completions.
            client.close()
            return Answer(500, http.client.HTTPMessage(), b'{"message": "no answer"}')
        if answer.status != 201 or 0 in (
            answer.json()["spec"]["parallelism"],
            answer.json()["spec"].get("completions"),
        ):
            return answer
        return client.call("POST", PODS, pod_of(answer.json()), headers)

    bare_cluster.api_server.wait_until(lambda: run(TEMPLATES["isolated"]).status != 403, "the classes were seen")
    with contextlib.closing(client):
        yield run


def test_the_templates_are_sound(dry_run):
    for name, template in TEMPLATES.items():
        answer = dry_run(template)
        assert answer.status == 201, (name, answer.body)
        # The templates show pod fields, and their commands are not meant to train.
        assert [each for each in review(jobset_with(template), rules()).findings if each.policy != "launch"] == [], name


def test_what_is_refused_is_denied_and_nothing_else(dry_run):
    rule_set, chance = rules(), random.Random(SEED)
    refused, missed, false_alarms, cases = 0, [], [], 0
    for name, sound in TEMPLATES.items():
        slips = slips_of(sound)
        for first in chance.sample(slips, min(COUNT, len(slips))):
            made = [first, *chance.sample(slips, AT_ONCE - 1)]
            template = with_slips(sound, made)
            answer = dry_run(template)
            # The first does not fit the CRD's schema, and the second depends on the cluster's objects.
            if answer.status in (400, 403):
                continue
            cases += 1
            findings = review(jobset_with(template), rule_set).findings
            denials = [finding for finding in findings if finding.action == "Deny"]
            case = f"{name}: {'; '.join(map(str, made))}"
            if answer.status == 201:
                false_alarms += [f"{case}: {f.message}" for f in denials if f.policy == "pod-structure"]
                continue
            refused += 1
            if not denials:
                missed.append(f"{case}: {answer.json()['message']:.400}")
    print(f"{cases} cases, {refused} refused, {len(missed)} missed", *missed, "False alarms:", *false_alarms, sep="\n")
    assert false_alarms == []
    assert cases / 4 < refused < cases * 3 / 4
    assert len(missed) <= refused / 100


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"spec.accessModes": None},
        {"spec.accessModes": ["ReadWriteAll"]},
        {"spec.accessModes": ["ReadWriteOncePod", "ReadOnlyMany"]},
        {"spec.resources": {}},
        {"spec.resources.requests.storage": "0"},
        {"spec.storageClassName": ""},
        {"spec.storageClassName": "Fast_SSD"},
        {"spec.volumeMode": "block"},
        {"spec.dataSource": {"kind": "Unknown", "name": "a"}},
        {"metadata.labels": {"team": "a b"}},
    ],
    ids=str,
)
def test_a_claim_is_denied_if_the_api_server_refuses_it(bare_cluster, changes):
    claim = edit({"metadata": {"name": "data"}, "spec": CLAIM_SPEC}, changes)
    answer = bare_cluster.call("POST", "/api/v1/namespaces/default/persistentvolumeclaims?dryRun=All", claim)
    findings = review(jobset({"spec.volumeClaimPolicies": [{"templates": [claim]}]}), rules()).findings
    assert answer.status == (422 if any(finding.policy == "pod-structure" for finding in findings) else 201)
