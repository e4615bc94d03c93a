"""Mutations that Config only reports, and the exceptions for one rule, for groups and from mutations."""

import pytest

from tests.manifests import (
    APPLIED,
    FORBIDDEN,
    GKE,
    MODE,
    POD,
    SPOT,
    TRAINER,
    TTL,
    at,
    edit,
    jobset,
    policy,
    runtime,
    trainjob,
)
from tests.reviewing import review, rules, summary
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import TRAINJOBS
from webhook.engine.pipeline import facts_as_validated
from webhook.manifests.document import InputErrors

LABEL = {"name": "label", "defaults": "{'metadata': {'labels': {'team': 'ml'}}}"}
ENV = {"name": "env", "forEach": "workload.containers", "defaults": "{'env': [{'name': 'A', 'value': 'b'}]}"}
MINE = policy(kinds=["JobSet", "TrainJob"], mutations=[LABEL, ENV])
TEAM, VARIABLES = "metadata.labels.team", f"{POD}.containers[0].env"


def set_to(mode, name="mine"):
    return {"policies": {name: {"mutations": mode}}}


def excepting(**more):
    return {"exceptions": [{"policy": "mine", "namespace": "default", "reason": "migration"} | more]}


@pytest.mark.parametrize("action", ["Warn", "Audit"])
def test_each_audit_only_mutation_says_what_it_would_change(action):
    verdict = review(jobset(), rules(set_to(action), [MINE]))
    assert verdict.object == jobset()
    assert [(f.action, f.rule, f.message) for f in verdict.findings] == [
        (action, "label", 'not applied: it would set metadata.labels to {"team":"ml"}'),
        (action, "env", f'not applied: it would set {VARIABLES} to [{{"name":"A","value":"b"}}]'),
    ]


def test_an_audit_only_mutation_that_would_change_nothing_says_nothing():
    done = jobset({TEAM: "mine", VARIABLES: [{"name": "A", "value": "own"}]})
    assert review(done, rules(set_to("Warn"), [MINE])).findings == []


def test_other_policies_still_mutate_and_an_override_applies_in_its_namespace():
    other = policy("other", mutations=[{"name": "ttl", "defaults": "{'spec': {'ttlSecondsAfterFinished': 90000}}"}])
    rolled_out = rules(set_to("Warn") | {"overrides": [{"namespaces": ["pilot"]} | set_to("Apply")]}, [MINE, other])
    elsewhere, pilot = review(jobset(), rolled_out), review(jobset(), rolled_out, namespace="pilot")
    assert (at(elsewhere.object, TTL), at(elsewhere.object, TEAM)) == (90000, None)
    assert "ttlSeconds" not in str(elsewhere.findings)
    assert (at(pilot.object, TEAM), pilot.findings) == ("ml", [])


def test_an_audit_only_mutation_that_fails_does_not_deny():
    failing = policy(mutations=[{"name": "bad", "jsonPatch": "object.spec.patches"}])
    assert summary(review(jobset(), rules(None, [failing]))) == ["Deny mine/bad"]
    assert summary(review(jobset(), rules(set_to("Warn"), [failing]))) == ["Warn mine/bad"]


def test_a_trainjob_is_told_of_its_pods_and_an_update_of_nothing():
    rule_set = rules(set_to("Warn"), [MINE])
    verdict = review(trainjob(), rule_set, context=[runtime()])
    assert verdict.object["spec"] == trainjob()["spec"]
    assert f"the JobSet's {VARIABLES}" in verdict.findings[1].message
    stopped = edit(verdict.object, {"spec.suspend": True})
    assert review(stopped, rule_set, old=verdict.object, context=[runtime()]).findings == []


def test_an_audit_only_spot_patch_is_reported_and_its_lack_is_not_denied():
    verdict = review(jobset({MODE: "constrain"}), rules(GKE | set_to("Warn", "preemption")))
    assert verdict.object == jobset({MODE: "constrain"})
    assert summary(verdict) == ["Warn preemption/patch", "Warn preemption/placement"]
    assert SPOT in verdict.findings[0].message


TWO_RULES = policy(validations=[{"name": name, "expression": "false"} for name in ("one", "two")])


def test_an_exception_for_one_rule_leaves_the_others():
    assert summary(review(jobset(), rules(excepting(rule="one"), [TWO_RULES]))) == ["Deny mine/two"]


def test_an_exception_for_a_misspelt_rule_is_refused():
    with pytest.raises(InputErrors, match="policy 'mine' has no rule 'tow'; did you mean 'two'"):
        rules(excepting(rule="tow"), [TWO_RULES])


@pytest.mark.parametrize(
    ("who", "holds"),
    [
        ({"groups": ["sre"]}, True),
        ({"groups": ["ml"]}, False),
        ({"groups": ["ml"], "users": ["alice"]}, True),
        ({"groups": ["sre"], "users": ["bob"]}, True),
        ({"groups": ["alice"], "users": ["sre"]}, False),
    ],
)
def test_an_exception_holds_for_any_of_its_users_and_groups(who, holds):
    exception = excepting(policy="forbidden-secrets", **who)
    verdict = review(jobset({f"{POD}.imagePullSecrets": FORBIDDEN}), rules(exception), groups=["staff", "sre"])
    assert verdict.allowed == holds


@pytest.mark.parametrize(
    ("more", "team", "has_variable"),
    [
        ({}, "ml", True),
        ({"skipMutations": True}, None, False),
        ({"skipMutations": True, "rule": "env"}, "ml", False),
        ({"skipMutations": True, "users": ["bob"]}, "ml", True),
        ({"skipMutations": True, "expires": "2001-01-01"}, "ml", True),
    ],
)
def test_an_exception_skips_mutations_only_if_it_says_so(more, team, has_variable):
    verdict = review(jobset(), rules(excepting(**more), [MINE]))
    assert (at(verdict.object, TEAM), at(verdict.object, VARIABLES) is not None) == (team, has_variable)
    assert bool(verdict.exceptions) == (not has_variable)


def test_a_skipped_mutation_is_not_reported_as_audit_only():
    verdict = review(jobset(), rules(set_to("Warn") | excepting(skipMutations=True, rule="env"), [MINE]))
    assert (verdict.object, summary(verdict)) == (jobset(), ["Warn mine/label"])


def test_what_is_skipped_for_a_trainjobs_author_is_not_run_on_its_jobset():
    jobsets_only = policy(kinds=["JobSet"], mutations=[LABEL])
    rule_set = rules(excepting(skipMutations=True, users=["alice"]), [jobsets_only])
    template = edit(runtime(), {"metadata.namespace": "default"})

    def label_of_jobset(author):
        parent = edit(review(trainjob(), rule_set, user=author, context=[runtime()]).object, {"metadata.uid": "u"})
        assert at(parent, APPLIED)
        request = engine.Request("CREATE", TRAINJOBS, "default", "tune", {"username": author}, parent)
        rendered = facts_as_validated(request, rules(), FileCluster([template])).workload.rendering.jobset
        owner = {"apiVersion": parent["apiVersion"], "kind": "TrainJob", "name": "tune", "uid": "u", "controller": True}
        child = edit(rendered, {"metadata.ownerReferences": [owner]})
        return at(review(child, rule_set, user=TRAINER, context=[runtime(), parent]).object, TEAM)

    assert (label_of_jobset("alice"), label_of_jobset("bob")) == (None, "ml")
