"""Mistakes in policies and configuration are found at load, with their line and a remedy."""

import pytest

from tests.manifests import admission_policy, jobset, policy

POLICY = """\
apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: mine}
spec:
  validations:
    - name: a
      forEach: workload.containers
      expression: >-
        true &&
        %s
"""
CONFIG = "apiVersion: traingate.dev/v1alpha1\nkind: Config\n"


@pytest.fixture
def check(traingate, write):
    return lambda *flags: traingate("check", write("job.yaml", jobset()), *flags)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("workload.suspnded", "did you mean 'suspended'"),
        ("item.nmae == 'a'", "did you mean 'name'"),
        ("request.userinfo.username == 'a'", "did you mean 'userInfo'"),
        ("workload.pods.all(p, p.cuont > 0)", "did you mean 'count'"),
        ("variables.absent", "absent"),
        ("quantiy('1') == quantity('1')", "did you mean 'quantity'"),
        ("'a'.matches('(')", "regular expression"),
    ],
)
def test_a_mistake_in_an_expression(check, write, expression, message):
    ran = check("-p", write("policy.yaml", POLICY % expression))
    heading, _, caret = ran.err.splitlines()
    assert ran.status == 2
    assert "policy.yaml:10: " in heading
    assert message in heading
    assert caret.strip() == "^"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("polices: {}", 3, "did you mean 'policies'"),
        ("policies:\n  tll: {}", 4, "did you mean 'ttl'"),
        ("policies:\n  ttl:\n    params: {minimumSecond: 1}", 5, "did you mean 'minimumSeconds'"),
        ("policies:\n  ttl:\n    params: {minimumSeconds: 1h}", 5, "must be a number"),
        ("policies:\n  ttl: {action: warn}", 4, "Warn"),
        ("preemption:\n  providers: [gce]", 4, "gke"),
        ("preemption:\n  nodeLabels: {a b: [c]}", 4, "not a valid label"),
        ("overrides:\n  - preemption: {}", 4, "needs namespaces or a namespaceSelector"),
        ("exceptions:\n  - {policy: ttl, namespace: a}", 4, "reason"),
        ("exceptions:\n  - {policy: ttl, namespace: a, reason: b, expires: soon}", 4, "must be a date"),
    ],
)
def test_a_mistake_in_the_configuration(check, write, text, line, message):
    ran = check("-c", write("config.yaml", CONFIG + text))
    assert ran.status == 2
    assert f"config.yaml:{line}: " in ran.err
    assert message in ran.err


def test_every_mistake_is_reported_at_once(check, write, tmp_path):
    write("policies/a.yaml", POLICY % "nope")
    write("policies/b.yaml", "a: [")
    write("policies/c.yaml", policy("ttl", validations=[{"name": "a", "expression": "true"}]))
    for api_version, kind in (("kyverno.io/v1", "ClusterPolicy"), ("x.k8s.io/v1", "MutatingAdmissionPolicy")):
        write(f"policies/{kind}.yaml", {"apiVersion": api_version, "kind": kind})
    errors = check("-p", tmp_path / "policies").err
    for expected in ("a.yaml:10", "b.yaml:", "already a built-in", "ClusterPolicy (kyverno.io/v1) is not", "Mutating"):
        assert expected in errors


def test_a_policy_without_a_binding_says_that_it_does_nothing(check, write):
    ran = check("-p", write("policy.yaml", admission_policy("never", "false")[0]))
    assert ran.status == 0
    assert "'never' does nothing: it has no binding" in ran.err


def test_an_empty_policy_file_is_remarked_on(check, write):
    assert "policy.yaml: is empty" in check("-p", write("policy.yaml", "# later\n")).err
