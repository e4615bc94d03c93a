"""Old violations are tolerated, new ones are not, and what creation added comes back."""

import itertools
import json

import pytest

from tests.manifests import (
    APPLIED,
    FORBIDDEN,
    GKE,
    GPU,
    KUEUE,
    MODE,
    POD,
    RUNTIME_POD,
    SPOT,
    SPOT_TOLERATION,
    TERMS,
    TTL,
    at,
    edit,
    jobset,
    policy,
    requirement,
    runtime,
    term,
)
from tests.reviewing import review, rules, summary

STRICT = rules({"policies": {"ttl": {"params": {"minimumSeconds": 600}}, "jobset-immutability": {"enabled": False}}})
SECRET = {"secretKeyRef": FORBIDDEN[0] | {"key": "k"}}
ENV = f"{POD}.containers[0].env"
OLD = jobset({TTL: 100, ENV: [{"name": "A", "valueFrom": SECRET}]})


@pytest.mark.parametrize(
    ("changes", "denied"),
    [
        ({"metadata.labels.a": "b"}, []),
        ({ENV: [{"name": "Z"}, {"name": "A", "valueFrom": SECRET}]}, []),
        ({TTL: 101}, ["ttl"]),
        ({ENV: [{"name": name, "valueFrom": SECRET} for name in "AB"]}, ["forbidden-secrets"]),
        ({f"{ENV}[0].valueFrom.secretKeyRef.name": "mlrun-auth-secrets.y"}, ["forbidden-secrets"]),
        ({"spec.suspend": True, TTL: 1}, ["ttl"]),
    ],
    ids=["label", "moved", "other value", "once more", "other secret", "hidden behind a suspend"],
)
def test_only_what_is_new_is_denied(changes, denied):
    findings = review(edit(OLD, changes), STRICT, OLD).findings
    assert [finding.policy for finding in findings if finding.action == "Deny"] == denied
    assert {finding.policy for finding in findings} == {"ttl", "forbidden-secrets"}


def test_a_finding_without_a_field_is_tolerated_only_beside_placement_and_metadata():
    never = rules(policies=[policy(validations=[{"name": "no", "expression": "false"}])], builtin=False)
    old = jobset({"spec.suspend": True})
    assert review(edit(old, {"spec.suspend": False, f"{POD}.nodeSelector.a": "b"}), never, old).allowed
    assert not review(edit(old, {TTL: 600}), never, old).allowed


def test_a_rule_that_compares_is_waived_for_kueue_alone():
    rule = {"name": "same", "expression": "object.spec.?suspend == oldObject.spec.?suspend"}
    frozen, old = rules(policies=[policy(validations=[rule])], builtin=False), jobset({"spec.suspend": True})
    resumed = edit(old, {"spec.suspend": False})
    assert summary(review(resumed, frozen, old)) == ["Deny mine/same"]
    assert summary(review(resumed, frozen, old, KUEUE)) == ["Warn mine/same"]


def test_the_same_meaning_is_no_change():
    limit = f"{POD}.containers[0].resources.limits.memory"
    new = jobset({limit: "1024Mi", f"{POD}.nodeSelector": {}, "spec.replicatedJobs[0].replicas": 1})
    assert review(new, rules(), jobset({limit: "1Gi"})).findings == []


def test_jobsets_own_defaults_come_back_on_a_second_apply():
    defaults = {"spec.successPolicy.operator": "All", f"{POD}.restartPolicy": "OnFailure"}
    stored = jobset(defaults | {"spec.replicatedJobs[0].template.spec.completionMode": "Indexed"})
    verdict = review(jobset(), rules(), stored)
    assert (verdict.object, verdict.findings) == (stored, [])


ZONE = {f"{RUNTIME_POD}.{TERMS}": [term(requirement("zone", "In", "a"))]}
ANTI = {f"{RUNTIME_POD}.affinity.podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
OWN_SPOT = {f"{RUNTIME_POD}.tolerations": [SPOT_TOLERATION], f"{RUNTIME_POD}.nodeSelector": {SPOT: "true", "a": "b"}}


@pytest.mark.parametrize(("own", "by"), [*itertools.product([{}, ZONE, ANTI], ["apply", "edit"]), (OWN_SPOT, "apply")])
def test_a_runtime_with_a_new_mode_is_as_if_created_with_it(own, by):
    spot = rules(GKE)
    for modes in itertools.permutations(["constrain", "prevent", "allow", "none"]):
        stored = None
        for mode in modes:
            manifest = runtime(own | {MODE: mode})
            stored = review(edit(stored, {MODE: mode}) if stored and by == "edit" else manifest, spot, stored).object
            assert at(stored, RUNTIME_POD) == at(review(manifest, spot).object, RUNTIME_POD), modes


def test_what_a_mode_removed_comes_back_only_if_its_author_sends_it_again():
    """Helm sends the same patch for a chart that has dropped the selector as for one that has only another mode."""
    spot = rules(GKE)
    stored = review(runtime(OWN_SPOT | {MODE: "prevent"}), spot).object
    without = runtime({f"{RUNTIME_POD}.nodeSelector": {"a": "b"}, MODE: "none"})
    assert at(review(edit(stored, {MODE: "none"}), spot, stored).object, RUNTIME_POD) == at(without, RUNTIME_POD)


def test_a_runtime_whose_scheduling_is_edited_is_patched_again():
    spot = rules(GKE)
    for mode, (old, new) in itertools.product(
        ["constrain", "prevent"], itertools.permutations([{}, ZONE, OWN_SPOT], 2)
    ):
        stored, manifest = review(runtime(old | {MODE: mode}), spot).object, runtime(new | {MODE: mode})
        assert at(review(manifest, spot, stored).object, RUNTIME_POD) == at(review(manifest, spot).object, RUNTIME_POD)


# As users' objects hold it. Every later release must go on reading this.
PATH = ["spec", "replicatedJobs", ["workers"], "template", "spec", "template", "spec", "tolerations"]
VERSION_1 = {
    "version": 1,
    "modes": {"workers": "allow"},
    "fields": [{"path": PATH, "before": "6d8bd78755e02632", "after": [GPU, SPOT_TOLERATION]}],
}


def test_version_1_of_the_record_is_written_and_read():
    manifest = jobset({MODE: "allow", f"{POD}.tolerations": [GPU], "spec.suspend": True})
    written = json.loads(at(review(manifest, rules(GKE)).object, APPLIED))
    assert written == edit(VERSION_1, {"fields[0].was": [GPU]})
    stored = edit(manifest, {APPLIED: json.dumps(VERSION_1), f"{POD}.tolerations": [GPU, SPOT_TOLERATION]})
    assert review(manifest, rules(), stored).object == stored
