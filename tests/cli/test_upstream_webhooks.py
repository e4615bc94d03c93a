"""`check` on objects that the schema accepts only because upstream's mutating webhooks have run first."""

import json

import pytest

from sandbox import crds
from tests.manifests import POD, edit, jobset, pod_patch, policy, runtime, trainjob
from webhook.manifests.reading import read_objects

LIMITS = "containers[0].resources.limits"
HALF_A_CPU = {f"{POD}.{LIMITS}": {"cpu": 0.5}}
UNNAMED_RULES = {"spec.failurePolicy.rules": [{"action": "FailJobSet"}, {"action": "RestartJobSet", "name": ""}]}
EVERY_DEFAULT = {
    "spec.successPolicy.operator": "All",
    "spec.startupPolicy.startupPolicyOrder": "AnyOrder",
    "spec.network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True},
    "spec.replicatedJobs[0].template.spec.completionMode": "Indexed",
    f"{POD}.restartPolicy": "Never",
}
TRAINER_WITH_HALF_A_CPU = {"spec.trainer.resourcesPerNode.requests.cpu": 0.5}
REPAIRED = {
    "unnamed rules": UNNAMED_RULES,
    "fraction": HALF_A_CPU,
    "padded quantity": {f"{POD}.{LIMITS}": {"memory": " 1Gi"}},
    "size limit": {f"{POD}.volumes": [{"name": "a", "emptyDir": {"sizeLimit": 1.5}}]},
    "null argument": {f"{POD}.containers[0].args": ["--resume", None]},
    "header without a value": {
        f"{POD}.containers[0].livenessProbe.httpGet": {"port": 80, "httpHeaders": [{"name": "Accept"}]}
    },
    "sleep without seconds": {f"{POD}.containers[0].lifecycle.preStop.sleep": {}},
}


@pytest.fixture
def schema_findings(traingate, write):
    def check(manifest, *flags, old=None):
        flags += ("--old", write("old.yaml", old)) if old else ()
        ran = traingate(
            "check", write("a.yaml", manifest), "--context", write("c.yaml", runtime()), "-o", "json", *flags
        )
        (result,) = ran.json()["results"]
        rules = [finding["rule"] for finding in result["findings"] if finding["policy"] == "schema"]
        assert result["allowed"] == (not rules), result["findings"]
        return rules

    return check


@pytest.mark.parametrize("changes", REPAIRED.values(), ids=REPAIRED)
def test_a_new_jobset_is_repaired_and_a_runtime_is_not(schema_findings, changes):
    assert schema_findings(jobset(changes)) == []
    in_template = {f"spec.template.{path}": value for path, value in changes.items()}
    for kind in ("TrainingRuntime", "ClusterTrainingRuntime"):
        assert schema_findings(runtime(in_template, "other", kind)) != []


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({f"{POD}.{LIMITS}": {"cpu": "half"}}, "value"),
        ({f"{POD}.{LIMITS}": {"cpu": "1e1.5"}}, "value"),
        ({f"{POD}.{LIMITS}": {"cpu": True}}, "type"),
        ({f"{POD}.activeDeadlineSeconds": 1.5}, "type"),
        ({f"{POD}.containers[0].env": [{"value": "a"}]}, "required"),
        ({"spec.failurePolicy.restartStrategy": ""}, "value"),
        ({"spec.startupPolicy": {}}, "required"),
        ({"spec.network": "none"}, "type"),
        ({"spec.failurePolicy.rules": ["FailJobSet"]}, "type"),
    ],
)
def test_what_cannot_run_is_still_denied(schema_findings, changes, rule):
    assert schema_findings(jobset(HALF_A_CPU | changes)) == [rule]


def test_kubectl_apply_drops_a_null_field_that_the_schema_does_not_know(schema_findings):
    metadata = "spec.replicatedJobs[0].template.metadata"
    exported = {"creationTimestamp": None}
    for manifest in (jobset({metadata: exported}), runtime({f"spec.template.{metadata}": exported}, "other")):
        assert '"creationTimestamp": null' in json.dumps(manifest)
        assert schema_findings(manifest) == []
        assert schema_findings(manifest, old=manifest) == []
    assert schema_findings(jobset({metadata: {"creationTimestamp": "2025-03-09T12:30:00Z"}})) == ["unknown-field"]


def test_a_webhook_with_nothing_to_fill_in_repairs_nothing(schema_findings):
    complete = jobset(HALF_A_CPU | EVERY_DEFAULT)
    assert schema_findings(complete) == ["type"]
    assert schema_findings(edit(complete, {"metadata.labels": {"kueue.x-k8s.io/queue-name": "q"}})) == []


def test_a_jobset_gets_its_rule_names_back_on_an_update_but_not_its_quantities(schema_findings):
    unnamed = jobset(UNNAMED_RULES)
    named = edit(unnamed, {f"spec.failurePolicy.rules[{i}].name": f"failurePolicyRule{i}" for i in range(2)})
    assert schema_findings(unnamed, old=unnamed) == []
    assert schema_findings(unnamed, old=named) == []
    assert schema_findings(named, old=unnamed) == []
    assert schema_findings(jobset(HALF_A_CPU), old=jobset(HALF_A_CPU)) == ["type"]
    assert schema_findings(jobset({f"{POD}.{LIMITS}": {"cpu": "500m"}}), old=jobset(HALF_A_CPU)) == []


def test_a_trainjob_is_repaired_on_an_update_only_if_trainer_dates_a_patch(schema_findings):
    plain = trainjob(TRAINER_WITH_HALF_A_CPU)
    patched = edit(plain, {"spec.runtimePatches": [pod_patch({"nodeSelector": {"zone": "a"}})]})
    assert schema_findings(plain) == []
    assert schema_findings(plain, old=plain) == ["type"]
    assert schema_findings(patched, old=patched) == []


def test_the_output_shows_none_of_upstreams_changes(traingate, write):
    file = write("a.yaml", jobset(UNNAMED_RULES | HALF_A_CPU))
    (result,) = traingate("check", file, "-o", "json").json()["results"]
    assert (result["allowed"], result["patch"]) == (True, [])
    (printed,) = read_objects(str(write("out.yaml", traingate("mutate", file).out)))
    assert printed.value["spec"]["failurePolicy"]["rules"] == UNNAMED_RULES["spec.failurePolicy.rules"]
    assert '"cpu": 0.5' in json.dumps(printed.value)
    assert "successPolicy" not in printed.value["spec"]


def test_what_our_own_mutation_writes_comes_too_late_to_be_repaired(schema_findings, write):
    path = "/spec/replicatedJobs/0/template/spec/template/spec/overhead"
    patch = f'[JSONPatch{{op: "add", path: "{path}", value: {{"cpu": 0.5}}}}]'
    mutation = policy(kinds=["JobSet"], mutations=[{"name": "overhead", "jsonPatch": patch}])
    assert schema_findings(jobset(), "--policies", write("policy.yaml", mutation)) == ["type"]


def test_the_schema_refuses_no_recorded_create_that_upstream_ran(traingate, write):
    if (file := crds.upstream("recorded/upstream-verdicts.jsonl")) is None:
        pytest.skip(f"the recording is not ours to ship; set {crds.UPSTREAM_VARIABLE} to a folder that has it")
    records = [json.loads(line) for line in file.read_text().splitlines()]
    ran = [record for record in records if record.get("reached") == "pods" and "oldObject" not in record]
    results = traingate("check", write("a.yaml", *(r["object"] for r in ran)), "-o", "json").json()["results"]
    assert {"js cpu float", "js job empty name"} <= {record["name"] for record in ran}
    for record, result in zip(ran, results, strict=True):
        assert [f for f in result["findings"] if f["policy"] == "schema"] == [], record["name"]
