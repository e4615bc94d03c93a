"""A container that a user writes outside the pod templates is a container to every policy."""

import pytest

from tests.manifests import at, edit
from tests.more_kinds import ALL_ON, SAMPLES
from tests.reviewing import review, rules, summary

KINDS = pytest.mark.parametrize(("kind", "spec"), [("RayCluster", "spec"), ("RayJob", "spec.rayClusterSpec")])
PRIVILEGED = {"securityContext": {"privileged": True}, "idleTimeoutSeconds": 60}
IS_UNPRIVILEGED = "!c.?securityContext.?privileged.orValue(false)"


def autoscaling(kind, spec, options, is_on=True):
    return SAMPLES[kind].with_changes({f"{spec}.enableInTreeAutoscaling": is_on, f"{spec}.autoscalerOptions": options})


def policy(**spec):
    return {
        "apiVersion": "traingate.dev/v1alpha1",
        "kind": "Policy",
        "metadata": {"name": "own"},
        "spec": {"kinds": ["*"]} | spec,
    }


FOR_PODS = {
    "apiVersion": "policies.kyverno.io/v1",
    "kind": "ValidatingPolicy",
    "metadata": {"name": "own"},
    "spec": {
        "validationActions": ["Deny"],
        "matchConstraints": {
            "resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
            ]
        },
        "validations": [{"expression": f"object.spec.containers.all(c, {IS_UNPRIVILEGED})"}],
    },
}
POLICIES = [
    FOR_PODS,
    policy(validations=[{"name": "a", "expression": f"workload.containers.map(c, c.spec).all(c, {IS_UNPRIVILEGED})"}]),
    policy(
        validations=[{"name": "a", "expression": f"workload.pods.all(p, p.spec.containers.all(c, {IS_UNPRIVILEGED}))"}]
    ),
]


@KINDS
@pytest.mark.parametrize("own", POLICIES)
def test_a_privileged_autoscaler_is_denied_on_creation_and_in_an_edit(kind, spec, own):
    rule_set, harmless = rules(ALL_ON, [own]), autoscaling(kind, spec, {"idleTimeoutSeconds": 60})
    stored = review(harmless, rule_set)
    assert summary(stored) == summary(review(autoscaling(kind, spec, PRIVILEGED, is_on=False), rule_set)) == []
    for old in (None, stored.object):
        findings = review(autoscaling(kind, spec, PRIVILEGED), rule_set, old).findings
        assert [(finding.action, finding.policy) for finding in findings] == [("Deny", "own")]


@KINDS
def test_preflight_points_at_the_options(kind, spec):
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    namespace = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "default", "namespace": "", "labels": labels},
    }
    options = PRIVILEGED | {"volumeMounts": [{"name": "absent", "mountPath": "/a"}]}
    findings = review(autoscaling(kind, spec, options), rules(ALL_ON), context=[namespace]).findings
    assert {finding.field.removeprefix(f"{spec}.autoscalerOptions.") for finding in findings} == {
        "securityContext.privileged",
        "volumeMounts[0].name",
    }


@KINDS
def test_its_gpus_count(kind, spec):
    capped = rules(ALL_ON | {"policies": {"gpu-cap": {"enabled": True, "params": {"maximum": 4}}}})
    greedy = autoscaling(kind, spec, {"resources": {"limits": {"nvidia.com/gpu": 8}}})
    assert summary(review(greedy, capped)) == ["Deny gpu-cap/total"]


@KINDS
def test_mutations_reach_it_once_and_leave_an_image_that_it_only_inherits(kind, spec):
    collector = f"{spec}.historyServerOptions.collectorOptions"
    manifest = edit(autoscaling(kind, spec, {"idleTimeoutSeconds": 60}), {collector: {"image": "quay.io/collect:1"}})
    variable = {
        "name": "env",
        "forEach": "workload.containers",
        "defaults": "{'spec': {'env': [{'name': 'A', 'value': 'a'}]}}",
    }
    tty = "JSONPatch{op: 'add', path: '%s/spec/containers/%d/tty'.format([item.pointer, i]), value: true}"
    by_index = f"item.spec.containers.transformList(i, c, {tty})"
    own = policy(mutations=[variable, {"name": "tty", "forEach": "workload.pods", "jsonPatch": by_index}])
    mirrors = {"docker.io": "mirror.example.com/hub", "quay.io": "mirror.example.com/quay"}
    verdict = review(
        manifest,
        rules(ALL_ON | {"policies": {"image-mirror": {"enabled": True, "params": {"mirrors": mirrors}}}}, [own]),
    )
    env = [{"name": "A", "value": "a"}]
    assert summary(verdict) == []
    assert at(verdict.object, collector) == {"image": "mirror.example.com/quay/collect:1", "env": env}
    assert at(verdict.object, f"{spec}.autoscalerOptions") == {"idleTimeoutSeconds": 60, "env": env}
