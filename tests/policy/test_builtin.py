import pytest

from sandbox import ROOT
from tests.manifests import ANY_PODS, OWNER, POD, edit, jobset, trainjob
from tests.reviewing import review, rules, summary
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import JOBSETS
from webhook.offline import suites
from webhook.policy.loading import Sources, builtin_policies, load

SUITES = sorted(str(file) for folder in ("policies", "examples") for file in (ROOT / folder).rglob("tests.yaml"))


@pytest.mark.parametrize("file", SUITES, ids=lambda file: file.split("/")[-2])
def test_the_cases_beside_each_policy(file):
    policies = suites.policies_beside(file, None)
    assert [
        (c.fields["name"], problem) for c in suites.read_cases(file) for problem in suites.run(c, policies).failures
    ] == []


def test_each_loads_as_a_users_policy_would_and_has_cases():
    names = [policy.name for policy in builtin_policies()]
    assert [policy.name for policy in load(Sources([str(ROOT / "policies")], builtin=False)).policies] == names
    assert {str(ROOT / "policies" / name / "tests.yaml") for name in names} <= set(SUITES)


SECRET = "mlrun-auth-secrets.x"
IN_CONTAINER = {
    "env": ("valueFrom.secretKeyRef.name", {"name": "A"}),
    "envFrom": ("secretRef.name", {}),
}
IN_VOLUME = ["secret.secretName", "azureFile.secretName", "csi.nodePublishSecretRef.name"]
IN_VOLUME += [f"{t}.secretRef.name" for t in ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")]
PLACES = {
    f"{containers}[0].{field}[0].{rest}": {containers: [{"name": "c", field: [edit(base, {rest: SECRET})]}]}
    for containers in ("containers", "initContainers", "ephemeralContainers")
    for field, (rest, base) in IN_CONTAINER.items()
} | {
    **{f"volumes[0].{rest}": {"volumes": [edit({"name": "v"}, {rest: SECRET})]} for rest in IN_VOLUME},
    "volumes[0].projected.sources[0].secret.name": {
        "volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": SECRET}}]}}]
    },
    "imagePullSecrets[0].name": {"imagePullSecrets": [{"name": SECRET}]},
}


def test_a_secret_is_found_at_all_18_paths_of_a_pod_spec():
    assert len(PLACES) == 18
    for path, pod in PLACES.items():
        (finding,) = review(jobset({POD: pod}), rules(ANY_PODS)).findings
        assert (finding.action, finding.field) == ("Deny", f"{POD}.{path}")
        assert SECRET in finding.message


def test_a_trainjobs_own_secret_is_denied_even_if_its_runtime_is_unknown():
    verdict = review(trainjob({"spec.initializer.model.secretRef.name": SECRET}), rules())
    assert [finding.field for finding in verdict.findings] == ["spec.initializer.model.secretRef.name"]
    assert "TrainingRuntime 'torch' is not available" in verdict.unchecked[0]


def test_an_owner_that_a_later_webhook_forges_is_denied():
    """No case in a tests.yaml can show this, because the mutation that runs first sets the owner right."""
    request = engine.Request("CREATE", JOBSETS, "ml", "llm", {"username": "alice"}, jobset({OWNER: "bob"}))
    verdict = engine.validate(request, rules({"policies": {"owner": {"enabled": True}}}), FileCluster())
    assert summary(verdict) == ["Deny owner/genuine"]
