"""Taking a policy from Audit to Deny, and what a denial says meanwhile."""

import pytest

from tests.manifests import GKE, MODE, RUNTIME_POD, at, jobset, policy, runtime, trainjob
from tests.reviewing import review, rules, summary

NEVER = {"name": "never", "expression": "false", "message": "no"}
LABEL = {"name": "label", "defaults": "{'metadata': {'labels': {'a': 'b'}}}"}


@pytest.mark.parametrize(
    ("action", "settings", "findings", "is_mutated"),
    [
        ("Audit", {}, ["Audit mine/label", "Audit mine/never", "Audit mine/mild"], False),
        ("Warn", {}, ["Warn mine/label", "Warn mine/never", "Warn mine/mild"], False),
        ("Deny", {}, ["Deny mine/never", "Warn mine/mild"], True),
        ("Deny", {"action": "Audit"}, ["Audit mine/never", "Audit mine/mild"], True),
        ("Warn", {"action": "Deny", "mutations": "Apply"}, ["Warn mine/never", "Warn mine/mild"], True),
    ],
)
def test_one_line_moves_a_policys_rules_and_mutations(action, settings, findings, is_mutated):
    mild = NEVER | {"name": "mild", "action": "Warn"}
    mine = policy(action=action, validations=[NEVER, mild], mutations=[LABEL])
    verdict = review(jobset(), rules({"policies": {"mine": settings}}, [mine]))
    assert (summary(verdict), at(verdict.object, "metadata.labels.a") == "b") == (findings, is_mutated)


@pytest.mark.parametrize(
    ("other", "is_told"),
    [({}, True), ({"namespace": "other"}, False), ({"users": ["bob"]}, False), ({"policy": "ttl"}, False)],
)
def test_a_denial_says_when_an_exception_that_would_have_covered_it_has_expired(other, is_told):
    exception = {"policy": "mine", "namespace": "default", "reason": "migration", "expires": "2020-03-31"} | other
    (finding,) = review(jobset(), rules({"exceptions": [exception]}, [policy(validations=[NEVER])])).findings
    assert finding.message == ("no (an exception to this expired on 2020-03-31)" if is_told else "no")


NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "plain", "namespace": ""},
    "status": {"allocatable": {"cpu": "8", "pods": "10"}, "conditions": [{"type": "Ready", "status": "True"}]},
}
POOL = {"name": "pool", "forEach": "workload.pods", "defaults": "{'spec': {'nodeSelector': {'pool': 'none'}}}"}
PLAIN_PODS = {"name": "plain", "forEach": "workload.pods", "expression": "!has(item.spec.tolerations)"}


@pytest.mark.parametrize(
    ("changes", "spec", "field", "words"),
    [
        ({MODE: "constrain"}, {"validations": [PLAIN_PODS | {"expression": "true"}]}, MODE, "for the preemption mode"),
        ({}, {"mutations": [POOL]}, "spec", "set by traingate, for mine/pool"),
        ({MODE: "allow"}, {"validations": [PLAIN_PODS]}, "spec.runtimeRef", "from TrainingRuntime 'torch'"),
    ],
)
def test_no_message_points_at_a_patch_that_traingate_added(changes, spec, field, words):
    context = [runtime({f"{RUNTIME_POD}.restartPolicy": "Never"}), NODE]
    verdict = review(trainjob(changes), rules(GKE, [policy(kinds=["TrainJob"], **spec)]), context=context)
    assert at(verdict.object, "spec.runtimePatches")
    (finding,) = verdict.findings
    assert (finding.field, words in finding.message) == (field, True), finding.describe()
    assert "runtimePatches" not in finding.describe()
