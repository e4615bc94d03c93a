"""`report` rules, and what Config's `rules` and `cannotStart` do to them."""

import pytest

from tests.manifests import KUEUE, POD, TTL, config, edit, jobset, policy
from tests.queues import GPUS, cluster_queue, in_namespace, kueue_object, pod_set, queued
from tests.reviewing import review, rules, summary
from webhook.manifests.document import InputErrors

QUEUES = [
    kueue_object("LocalQueue", "team", clusterQueue="research"),
    cluster_queue({"a100": {GPUS: 8}}),
]
DENY = {"cannotStart": "Deny"}


def job(count=2, queue="team"):
    return edit(queued(pod_set("workers", count, {"limits": {GPUS: 8}}), queue=queue), {"spec.suspend": True})


def said(manifest, settings, namespace="ml", **more):
    context = in_namespace(QUEUES, namespace)
    found = summary(review(manifest, rules(settings), context=context, namespace=namespace, **more))
    return [line for line in found if " queue/" in line]


def quota(own, **of_policy):
    return {"policies": {"queue": {"rules": {"quota": own}} | of_policy}}


def reported(rule, settings=None):
    mine = policy(validations=[{"name": "r", "action": "Warn"} | rule])
    return review(jobset(), rules(settings, [mine], builtin=False)).findings


def test_each_item_of_a_report_is_a_finding():
    items = "[{'message': 'one', 'path': 'spec.suspend'}, {'message': 'two', 'path': 'spec.network'}]"
    found = [(finding.message, finding.field) for finding in reported({"report": items})]
    assert found == [("one", "spec.suspend"), ("two", "spec.network")]
    assert reported({"report": "[]"}) == []
    (own,) = reported({"report": "workload.pods", "messageExpression": "item.job + '!'"})
    assert (own.message, own.field) == ("workers!", POD.removesuffix(".spec"))


def test_cannot_start_raises_the_certain_items_of_anyones_report():
    items = "[{'message': 'a', 'certain': true}, {'message': 'b', 'certain': false}]"
    assert [finding.action for finding in reported({"report": items}, DENY)] == ["Deny", "Warn"]


def test_a_report_takes_no_expression():
    with pytest.raises(InputErrors) as raised:
        reported({"report": "[]", "expression": "true"})
    assert "keep one form" in str(raised.value.errors[0])


@pytest.mark.parametrize(
    ("settings", "action"),
    [
        ({}, "Warn"),
        (DENY, "Deny"),
        (quota({"action": "Deny"}), "Deny"),
        (quota({"enabled": False}), None),
        (DENY | quota({"action": "Audit"}), "Audit"),
        (quota({"action": "Deny"}, action="Warn"), "Warn"),
        (DENY | quota({"enabled": True}, action="Warn"), "Warn"),
        ({"overrides": [{"namespaces": ["ml"]} | DENY]}, "Deny"),
        ({"overrides": [{"namespaces": ["other"]} | DENY]}, "Warn"),
        (DENY | {"overrides": [{"namespaces": ["ml"], "cannotStart": "Warn"}]}, "Warn"),
        (
            quota({"action": "Deny", "enabled": False})
            | {"overrides": [{"namespaces": ["ml"]} | quota({"enabled": True})]},
            "Deny",
        ),
    ],
)
def test_a_rules_action_follows_config_and_policies_shows_it(settings, action, traingate, write):
    assert said(job(), settings) == ([f"{action} queue/quota"] if action else [])
    flags = "-c", write("config.yaml", config(settings)), "-n", "ml"
    (entry,) = traingate("policies", "queue", *flags, "-o", "json").json()["policies"]
    (shown,) = [rule for rule in entry["rules"] if rule["name"] == "quota"]
    assert (shown["actionIfCertain"] if shown["enabled"] else None) == action
    assert ("Deny" in entry["actions"]) >= (action == "Deny")
    assert (
        f"{action or 'off'}" in traingate("policies", "queue", *flags).out.partition("  quota (")[2].partition(")")[0]
    )


def test_rules_reach_any_policy():
    raised = rules({"policies": {"ttl": {"rules": {"short": {"action": "Deny"}}}}})
    assert summary(review(jobset({TTL: 30}), raised)) == ["Deny ttl/short"]


def test_an_unknown_rule_is_an_error():
    typo = {"policies": {"queue": {"rules": {"qouta": {"enabled": False}}}}}
    for settings in (typo, {"overrides": [{"namespaces": ["ml"]} | typo]}):
        with pytest.raises(InputErrors) as raised:
            rules(settings)
        assert "has no rule 'qouta'; did you mean 'quota'?" in str(raised.value.errors[0])


def test_what_is_not_certain_stays_a_warning():
    assert said(job(queue="taem"), DENY) == ["Warn queue/local-queue"]


def test_only_a_users_write_that_brings_an_obstacle_is_denied():
    assert said(job(), DENY, old=job(count=1)) == ["Deny queue/quota"]
    assert said(job(), DENY, old=job(count=1), user=KUEUE) == []
    for changes in ({"spec.suspend": False}, {"metadata.labels.team": "vision"}):
        assert said(edit(job(), changes), DENY, old=job()) == []
