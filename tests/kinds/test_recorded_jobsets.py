"""The rendering against the JobSets that a real Trainer 2.3 wrote."""

import json

import pytest

from sandbox.crds import UPSTREAM_VARIABLE, upstream
from tests.manifests import at, edit
from webhook.crds.catalog import builtin_definitions
from webhook.crds.defaults import with_defaults
from webhook.kube.diff import differing_subtrees
from webhook.paths import with_value
from webhook.trainjob.rendering import render

FILLED_BY_THE_CLUSTER = ["metadata.uid", "metadata.ownerReferences[0].uid"]
# A queued TrainJob was recorded as submitted, and its JobSet after Kueue had added a patch with these.
FILLED_BY_KUEUE = [f"spec.replicatedJobs[0].template.spec.template.metadata.{key}" for key in ("labels", "annotations")]

JOB_DEFAULTS = {
    "template.metadata": {},
    "template.spec.completionMode": "Indexed",
    "template.spec.template.metadata": {},
    "template.spec.template.spec.restartPolicy": "OnFailure",
}


def with_jobsets_defaults(jobset):
    """What JobSet's webhook adds to the recorded JobSets."""
    spec = {"successPolicy": {"operator": "All"}, "startupPolicy": {"startupPolicyOrder": "AnyOrder"}} | jobset["spec"]
    spec["network"] = {"enableDNSHostnames": True, "publishNotReadyAddresses": True} | spec.get("network", {})
    for index, job in enumerate(spec.get("replicatedJobs", ())):
        job = edit(job, {path: value for path, value in JOB_DEFAULTS.items() if at(job, path) is None})
        spec = with_value(spec, ("replicatedJobs", index), job)
    for index, policy in enumerate(spec.get("volumeClaimPolicies", ())):
        policy = {"retentionPolicy": {"whenDeleted": "Delete"}} | policy
        spec = with_value(spec, ("volumeClaimPolicies", index), policy)
    return jobset | {"spec": spec}


def test_every_recorded_jobset_equals_the_rendering():
    if (folder := upstream("recorded")) is None:
        pytest.skip(f"set {UPSTREAM_VARIABLE} to a folder with upstream's recorded verdicts")
    schemas = builtin_definitions()

    def stored(manifest):
        return with_defaults(manifest, schemas[manifest["kind"]])

    context = json.loads((folder / "upstream-context.json").read_text())["items"]
    runtimes = {runtime["metadata"]["name"]: stored(runtime) for runtime in context}
    records = map(json.loads, (folder / "upstream-verdicts.jsonl").read_text().splitlines())
    differences = {}
    for record in (record for record in records if "jobset" in record):
        trainjob = stored(record["object"])
        rendered = render(trainjob, runtimes[at(trainjob, "spec.runtimeRef.name")]).jobset
        is_queued = at(trainjob, 'metadata.labels["kueue.x-k8s.io/queue-name"]') is not None
        unfilled = dict.fromkeys(FILLED_BY_THE_CLUSTER + (FILLED_BY_KUEUE if is_queued else []))
        ours, theirs = edit(stored(with_jobsets_defaults(rendered)), unfilled), edit(record["jobset"], unfilled)
        differences[record["name"]] = list(differing_subtrees(ours, theirs))
    assert len(differences) == 69
    assert {name: found for name, found in differences.items() if found} == {}
