"""What a Config does to a verdict."""

import pytest

from tests.manifests import FORBIDDEN, GKE, MODE, POD, TTL, admission_policy, jobset, requirement
from tests.reviewing import review, rules, summary

SECRETIVE = jobset({f"{POD}.imagePullSecrets": FORBIDDEN}, "legacy-1")
EXCEPTION = {"policy": "forbidden-secrets", "namespace": "def*", "name": "legacy-*", "reason": "migration"}


def minimum(seconds):
    return {"policies": {"ttl": {"params": {"minimumSeconds": seconds}}}}


@pytest.mark.parametrize("action", ["Deny", "Warn", "Audit"])
def test_an_action_caps_a_policy_and_never_raises_it(action):
    capped = rules({"policies": {"forbidden-secrets": {"action": action}, "ttl": {"action": "Deny"}}})
    assert summary(review(SECRETIVE, capped)) == [f"{action} forbidden-secrets/reference"]
    assert summary(review(jobset({TTL: 30}), capped)) == ["Warn ttl/short"]


def test_later_overrides_win_by_name_or_by_label():
    by_label = {"namespaceSelector": {"matchExpressions": [requirement("tier", "In", "lab")]}}
    layered = rules(minimum(10) | {"overrides": [{"namespaces": ["prod-*"]} | minimum(900), by_label | minimum(0)]})
    lab = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "prod-b", "labels": {"tier": "lab"}}}
    lab["metadata"]["namespace"] = ""
    verdicts = [review(jobset({TTL: 100}), layered, namespace=n, context=[lab]) for n in ("dev", "prod-a", "prod-b")]
    assert [verdict.allowed for verdict in verdicts] == [True, False, True]
    assert [bool(verdict.unchecked) for verdict in verdicts] == [True, True, False]


@pytest.mark.parametrize(
    ("more", "holds"),
    [
        ({}, True),
        ({"expires": "2999-01-01", "users": ["alice"]}, True),
        ({"expires": "2001-01-01"}, False),
        ({"users": ["bob"]}, False),
        ({"name": "other"}, False),
        ({"namespace": "ml"}, False),
        ({"policy": "ttl"}, False),
    ],
)
def test_an_exception_holds_only_as_far_as_it_says(more, holds):
    verdict = review(SECRETIVE, rules({"exceptions": [EXCEPTION | more]}))
    assert verdict.allowed == bool(verdict.exceptions) == holds


def test_projection_can_be_switched_off():
    never = admission_policy("no-pods", "false", on=("", "pods"))
    (finding,) = review(jobset(), rules(policies=never)).findings
    assert finding.field == POD.removesuffix(".spec")
    assert review(jobset(), rules({"policies": {"no-pods": {"projectPods": False}}}, never)).findings == []


def test_a_multikueue_mirror_is_not_mutated():
    mirrored = rules(GKE | {"controllers": {"multikueue": ["manager"]}})
    job = jobset({MODE: "allow"})
    assert review(job, mirrored, user="manager").object == job != review(job, mirrored).object
