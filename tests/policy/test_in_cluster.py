"""How the cluster's policies join those from files. tests/cluster/test_cluster_policies.py has the real thing."""

import json

import pytest

from tests.manifests import TTL, admission_policy, config, edit, jobset, namespaced_policy, policy
from tests.reviewing import review, rules, summary
from webhook.policy.in_cluster import RESOURCES, ClusterPolicies, with_cluster_policies
from webhook.policy.loading import Sources, load
from webhook.policy.ruleset import Missing, RuleSet
from webhook.server.policy_resources import status_of

NEVER = [{"name": "never", "expression": "false"}]
BROKEN = [{"name": "broken", "expression": "true &&\n  worklod.name == ''"}]


def stored(manifest, generation=1, **more):
    identity = {"metadata.uid": f"{manifest['kind']}-{manifest['metadata']['name']}", "metadata.generation": generation}
    return edit(manifest, identity | more)


def by_resource(*manifests):
    return {resource: [each for each in manifests if each["kind"] == resource.kind] for resource in RESOURCES}


def merged(policies, *manifests, files=None):
    files, objects = files or rules(), by_resource(*manifests)
    for manifest in policies.outdated(files, objects):
        policies.load(manifest, files)
    return policies.merged(files, objects)


def ready(standing):
    (condition,) = status_of(standing)["conditions"]
    return condition["status"], condition["reason"], condition["message"]


def test_a_broken_one_says_where_and_leaves_the_others_in_force():
    result = merged(ClusterPolicies(), stored(policy("bad", validations=BROKEN)), stored(policy(validations=NEVER)))
    assert summary(review(jobset(), result.rules)) == ["Deny mine/never"]
    status, reason, message = ready(result.standings[0])
    assert (status, reason) == ("False", "Invalid")
    assert message.startswith("spec.validations[0].expression, line 2, column 3: ")
    assert ready(result.standings[1]) == ("True", "Loaded", "loaded")


def test_the_last_good_version_stays_in_force_also_in_a_replica_that_starts_later():
    running = ClusterPolicies()
    (good,) = merged(running, stored(policy(validations=NEVER))).standings
    broken = stored(policy(validations=BROKEN), 2)
    for policies, manifest in ((running, broken), (ClusterPolicies(), broken | {"status": status_of(good)})):
        result = merged(policies, manifest)
        assert summary(review(jobset(), result.rules)) == ["Deny mine/never"]
        assert "the last good version, generation 1, stays in force" in ready(result.standings[0])[2]
        assert status_of(result.standings[0])["lastGood"] == {"generation": 1, "spec": {"validations": NEVER}}


def test_a_new_policy_of_the_same_name_has_no_last_good_version():
    policies = ClusterPolicies()
    merged(policies, stored(policy(validations=NEVER)))
    assert review(
        jobset(), merged(policies, stored(policy(validations=BROKEN), **{"metadata.uid": "new"})).rules
    ).allowed


def test_a_forged_last_good_version_is_held_to_a_tenants_limits():
    forged = {"lastGood": {"generation": 1, "spec": {"appliesPreemptionMode": True, "validations": NEVER}}}
    (standing,) = merged(ClusterPolicies(), stored(namespaced_policy(validations=BROKEN), 2, status=forged)).standings
    assert standing.policy is None


def test_a_namespaces_oldest_policies_are_those_that_count():
    def made(number):
        manifest = namespaced_policy(f"p{99 - number}", validations=NEVER)
        return stored(manifest, **{"metadata.creationTimestamp": f"2026-01-01T00:00:{number:02}Z"})

    standings = merged(ClusterPolicies(), *map(made, reversed(range(21)))).standings
    assert [(each.manifest["metadata"]["name"], each.reason) for each in standings if not each.policy] == [
        ("p79", "TooMany")
    ]


def test_a_policy_replaces_a_built_in_one_but_not_one_from_a_file():
    files = rules(policies=[policy(validations=[{"name": "file", "expression": "false"}])])
    result = merged(
        ClusterPolicies(), stored(policy(validations=NEVER)), stored(policy("ttl", validations=NEVER)), files=files
    )
    assert summary(review(jobset({TTL: 30}), result.rules)) == ["Deny mine/file", "Deny ttl/never"]
    assert ready(result.standings[0])[:2] == ("False", "NameTaken")
    assert "yours replaces it" in status_of(result.standings[1])["warnings"][0]


def test_config_may_name_a_policy_of_the_cluster_and_is_told_if_there_is_none(tmp_path):
    settings = {"policies": {"mine": {"action": "Warn", "params": {"most": 2}}, "mien": {"enabled": False}}}
    (file := tmp_path / "config.json").write_text(json.dumps(config(settings)))
    mine = policy(params={"most": 1}, validations=[{"name": "most", "expression": "params.most == 1"}])
    rule_set = with_cluster_policies(load(Sources((), str(file), cluster=True)), by_resource(stored(mine)))
    assert summary(review(jobset(), rule_set)) == ["Warn mine/most"]
    assert rule_set.notices == [f"{file}:1: unknown policy 'mien'; did you mean 'mine'?"]


def api_servers(*manifests, files=None):
    return with_cluster_policies(files or rules(), by_resource(*map(stored, manifests)))


@pytest.mark.parametrize(
    ("on", "titles"),
    [
        (("", "pods"), ['pods of replicated job "workers"']),
        (("batch", "jobs"), ["Job"]),
        (("jobset.x-k8s.io", "jobsets"), []),
        (("*", "*"), ["Job", 'pods of replicated job "workers"']),
    ],
)
def test_the_api_servers_policies_judge_only_what_a_job_will_become(on, titles):
    findings = review(jobset(), api_servers(*admission_policy("never", "false", on=on))).findings
    assert len(findings) == len(titles)
    assert all(title in finding.message for title, finding in zip(titles, findings, strict=True))


def test_one_that_a_folder_has_too_speaks_once():
    both = admission_policy("never", "false", on=("", "pods"))
    assert len(review(jobset(), api_servers(*both, files=rules(policies=both))).findings) == 1


def test_one_that_traingate_cannot_run_denies_nothing():
    newer = admission_policy("newer", "object.fromTheFuture()", on=("", "pods"))
    reference = {"paramRef": {"name": "a", "parameterNotFoundAction": "Deny"}}
    unseen = admission_policy(
        "unseen", "false", on=("", "pods"), binding=reference, paramKind={"apiVersion": "v1", "kind": "ConfigMap"}
    )
    verdict = review(jobset(), api_servers(*newer, *unseen))
    assert verdict.findings == []
    assert [reason.rpartition(" ")[2] for reason in verdict.unchecked] == ["newer", "unseen"]


def test_until_they_are_read_a_new_job_must_try_again_and_a_running_one_can_stop():
    files = rules()
    starting = RuleSet(files.policies, files.kinds, missing={"": Missing("not read yet; try again", is_temporary=True)})
    assert [finding.message for finding in review(jobset(), starting).findings] == ["not read yet; try again"]
    assert review(jobset({"spec.suspend": True}), starting, old=jobset()).allowed
