"""What a NamespacedPolicy can do, and what it cannot."""

import pytest

from tests.manifests import (
    APPLIED,
    FORBIDDEN,
    KUEUE,
    POD,
    TRAINER,
    TTL,
    admission_policy,
    at,
    edit,
    jobset,
    namespaced_policy,
    pod_patch,
    policy,
    runtime,
    trainjob,
)
from tests.reviewing import review, rules, summary
from webhook.manifests.document import InputErrors

NEVER = [{"name": "never", "expression": "false"}]
CONFIG_MAPS = [{"apiVersion": "v1", "kind": "ConfigMap"}]
TEAM = "metadata.labels.team"


def tenant(**spec):
    return rules(policies=[namespaced_policy(**spec)])


def checking(expression, **spec):
    return tenant(validations=[{"name": "check", "expression": expression}], **spec)


def patching(*operations, **spec):
    patch = ", ".join(f"JSONPatch{{op: 'add', path: '{path}', value: {value}}}" for path, value in operations)
    return tenant(mutations=[{"name": "patch", "jsonPatch": f"[{patch}]"}], **spec)


def only_message(verdict):
    (finding,) = verdict.findings
    return finding.message


def test_it_holds_in_its_namespace_only():
    rule_set = tenant(validations=NEVER)
    assert summary(review(jobset(), rule_set)) == ["Deny default:mine/never"]
    assert review(jobset(), rule_set, namespace="other").findings == []
    assert review(runtime(kind="ClusterTrainingRuntime"), rule_set, namespace="").findings == []


def test_one_that_names_no_namespace_holds_in_any_and_says_so():
    rule_set = tenant(namespace=None, validations=NEVER)
    assert not review(jobset(), rule_set, namespace="other").allowed
    assert any("this has no namespace" in notice for notice in rule_set.notices)


def test_the_name_of_a_platforms_policy_neither_replaces_it_nor_takes_its_exceptions():
    namesake = namespaced_policy("forbidden-secrets", validations=NEVER)
    secretive = jobset({f"{POD}.imagePullSecrets": FORBIDDEN})
    assert summary(review(secretive, rules(policies=[namesake]))) == [
        "Deny forbidden-secrets/reference",
        "Deny default:forbidden-secrets/never",
    ]
    excepted = {"exceptions": [{"policy": "forbidden-secrets", "namespace": "default", "reason": "migration"}]}
    assert summary(review(secretive, rules(excepted, [namesake]))) == ["Deny default:forbidden-secrets/never"]


def test_the_platform_can_switch_one_off():
    switched_off = {"policies": {"default:mine": {"enabled": False}}}
    assert review(jobset(), rules(switched_off, [namespaced_policy(validations=NEVER)])).allowed


@pytest.mark.parametrize("manifest", [jobset(), trainjob()])
def test_the_platforms_mutation_has_the_last_word_also_when_the_webhook_is_called_again(manifest):
    def setting(value):
        patch = f"[JSONPatch{{op: 'add', path: '/metadata/labels', value: {{'team': '{value}'}}}}]"
        return [{"name": "team", "jsonPatch": patch}]

    rule_set = rules(
        policies=[policy("a", mutations=setting("platform")), namespaced_policy("z", mutations=setting("tenant"))]
    )
    once = review(manifest, rule_set, context=[runtime()]).object
    twice = review(once, rule_set, context=[runtime()]).object
    assert at(once, TEAM) == at(twice, TEAM) == "platform"


def test_what_it_adds_is_judged_by_the_platforms_rules():
    add = {"name": "pull", "forEach": "workload.pods", "defaults": f"{{'imagePullSecrets': {FORBIDDEN}}}"}
    for manifest in (jobset(), trainjob()):
        verdict = review(manifest, tenant(mutations=[add]), context=[runtime()])
        assert "Deny forbidden-secrets/reference" in summary(verdict)


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        ("/metadata/finalizers", "['example.com/hold']", "not metadata.finalizers"),
        ("/metadata/name", "'legacy-1'", "not metadata.name"),
        ("/metadata/namespace", "'other'", "not metadata.namespace"),
        ("/metadata/ownerReferences", "[{'kind': 'TrainJob', 'name': 'a'}]", "not metadata.ownerReferences"),
        ("/metadata/annotations", "{'traingate.dev/applied': '{}'}", "only traingate may write"),
    ],
)
def test_its_mutation_cannot_change_what_an_object_is_or_what_it_was_admitted_with(path, value, problem):
    verdict = review(jobset(), patching((path, value)))
    assert problem in only_message(verdict)
    assert (verdict.allowed, verdict.object) == (False, jobset())


@pytest.mark.parametrize("manager", ["kueue.x-k8s.io/manager", "traingate.dev/mutations", "traingate.dev/preemption"])
def test_its_mutation_cannot_write_an_entry_in_anothers_name(manager):
    entry = pod_patch({"nodeSelector": {"pool": "reserved"}}, manager)
    verdict = review(trainjob(), patching(("/spec/runtimePatches", [entry]), kinds=["TrainJob"]), context=[runtime()])
    assert "cannot change the TrainJob patches of traingate or of Kueue" in only_message(verdict)


def test_its_mutation_of_a_trainjob_is_written_into_that_or_not_made():
    ttl = {"name": "ttl", "defaults": "{'spec': {'ttlSecondsAfterFinished': 90000}}"}
    verdict = review(trainjob(), tenant(kinds=["JobSet"], mutations=[ttl]), context=[runtime()])
    assert "this mutation was not applied to" in only_message(verdict)
    assert "90000" not in at(verdict.object, APPLIED)
    assert at(review(jobset(), tenant(mutations=[ttl])).object, TTL) == 90000


HELD = {"metadata.finalizers": ["example.com/hold"]}


@pytest.mark.parametrize(
    ("stored", "change", "user", "is_judged"),
    [
        ({}, {"spec.suspend": True}, "alice", False),
        ({"spec.suspend": True}, {"spec.suspend": False}, "alice", False),
        (HELD, {"metadata.finalizers": None}, "alice", False),
        ({}, HELD, "alice", False),
        (
            {"metadata.ownerReferences": [{"kind": "Run", "name": "a"}]},
            {"metadata.ownerReferences": None},
            "alice",
            False,
        ),
        ({"metadata.deletionTimestamp": "2026-01-01T00:00:00Z"}, {TEAM: "ml"}, "alice", False),
        ({"spec.suspend": True}, {"spec.suspend": False, f"{POD}.nodeSelector": {"pool": "a"}}, KUEUE, False),
        ({}, {TEAM: "ml"}, "alice", False),
        ({}, {TTL: 90000}, "alice", True),
        ({"spec.suspend": True}, {"spec.suspend": False, TTL: 90000}, "alice", True),
    ],
)
def test_it_has_no_say_in_starting_stopping_or_deleting_a_job(stored, change, user, is_judged):
    frozen = checking("oldObject == null || object == oldObject")
    verdict = review(edit(jobset(stored), change), frozen, old=jobset(stored), user=user)
    assert summary(verdict) == (["Deny default:mine/check"] if is_judged else [])


def test_it_has_no_say_in_what_a_controller_creates():
    failing = tenant(validations=NEVER, mutations=[{"name": "fail", "jsonPatch": "object.spec.patches"}])
    assert review(jobset(), failing, user=TRAINER).findings == []


def config_map(name, namespace="default", value="own"):
    return CONFIG_MAPS[0] | {"metadata": {"name": name, "namespace": namespace}, "data": {"value": value}}


CONTEXT = [
    config_map("a"),
    config_map("a", "other", "theirs"),
    {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "namespace": ""}},
]


def test_it_reads_its_own_namespace():
    own = checking("cluster.get('ConfigMap', request.namespace, 'a').value().data.value != 'own'", reads=CONFIG_MAPS)
    assert only_message(review(jobset(), own, context=CONTEXT)).startswith("failed expression")


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("cluster.get('ConfigMap', 'other', 'a').hasValue()", "reads only its own namespace"),
        ("size(cluster.list('ConfigMap', '')) > 0", "reads only its own namespace"),
        ("size(cluster.list('Sec' + 'ret', 'default')) > 0", "cannot look up 'Secret'"),
        ("size(cluster.list('Node', 'default')) > 0", "only namespaced kinds"),
        (
            "'abcdefghi'.split('').all(n, !cluster.get('ConfigMap', 'default', n + '-').hasValue())",
            "8 different lookups",
        ),
        (
            "authorizer.group('').resource('secrets').namespace('other').check('get').allowed()",
            "only in its own namespace",
        ),
        ("authorizer.group('').resource('nodes').check('get').allowed()", "only in its own namespace"),
        ("authorizer.path('/metrics').check('get').allowed()", "only in its own namespace"),
        ("authorizer.serviceAccount('other', 'a').requestResource.check('get').allowed()", "only in its own namespace"),
        ("dyn(workload)['obst' + 'acles'] != null", "no such key: obstacles"),
    ],
)
def test_it_reads_nothing_else(expression, problem):
    nosy = checking(expression, reads=[*CONFIG_MAPS, {"apiVersion": "v1", "kind": "Node"}])
    assert problem in only_message(review(jobset(), nosy, context=CONTEXT))


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"reads": [{"apiVersion": "v1", "kind": "Secret"}]}, "cannot read Secrets"),
        ({"reads": [CONFIG_MAPS[0] | {"namespace": "other"}]}, "reads only its own namespace"),
        ({"appliesPreemptionMode": True}, "only a Policy can have appliesPreemptionMode"),
        ({"restatesCRDRules": True}, "only a Policy can have restatesCRDRules"),
        ({"description": "x" * 33_000}, "may have 32,768"),
        ({"variables": [{"name": "a", "expression": "1 + " * 1100 + "1"}]}, "over 4,096 characters"),
        ({"variables": [{"name": "a", "expression": r"'a'.matches(r'\pL{200}')"}]}, "pattern too large"),
        ({"variables": [{"name": "a", "expression": "workload.obstacles"}]}, "obstacles"),
    ],
)
def test_what_it_may_not_be_is_refused_at_load(spec, problem):
    with pytest.raises(InputErrors, match=problem):
        tenant(validations=NEVER, **spec)


def test_a_pattern_as_tenants_write_them_is_small_enough():
    image = r"^([a-z0-9]+([._-][a-z0-9]+)*/){0,5}[a-z0-9._-]{1,128}(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$"
    assert review(jobset(), checking(f"workload.containers.all(c, c.spec.image.matches(r'{image}'))")).findings == []


def spinning(count):
    digits = list(range(30))
    expression = f"{digits}.all(a, {digits}.all(b, {digits}.all(c, a + b + c >= 0)))"
    return [{"name": f"spin-{number}", "expression": expression} for number in range(count)]


def test_a_namespaces_policies_share_one_budget_which_the_platforms_do_not():
    assert review(jobset(), tenant(validations=spinning(1))).findings == []
    assert review(jobset(), rules(policies=[policy(validations=spinning(12))])).findings == []
    several = [namespaced_policy(f"p{number}", validations=spinning(1)) for number in range(12)]
    findings = review(jobset(), rules(policies=several)).findings
    assert findings
    assert all("cost budget exceeded" in finding.message for finding in findings)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("object.metadata.annotations.text.matches('a.{900}b')", "cost budget exceeded"),
        (r"'a'.matches(r'\pL{' + '200}')", "pattern too large"),
        (r"'a'.matches(lists.range(5).map(i, r'\pL').join('|'))", "512 characters and 4 classes"),
        ("'a'.matches(lists.range(513).map(i, 'a').join(''))", "512 characters and 4 classes"),
        (r"lists.range(200).all(i, 'a'.matches(r'(?i)\PL\PL\PL\PL(' + string(i)) || true)", "cost budget exceeded"),
    ],
)
def test_a_costly_regular_expression_is_not_run(expression, problem):
    wordy = jobset({"metadata.annotations.text": "a" * 100_000})
    assert problem in only_message(review(wordy, checking(expression)))


def test_its_tests_run_in_its_namespace(traingate, write):
    case = {"name": "denied", "object": jobset(), "findings": [{"rule": "never", "action": "Deny"}]}
    write("nlp/policy.yaml", namespaced_policy(namespace="nlp", validations=NEVER))
    assert traingate("test", write("nlp/tests.yaml", {"policy": "mine", "cases": [case]}).parent).status == 0


def test_a_finding_names_the_tenants_mutation_that_causes_it():
    add = {"name": "pull", "forEach": "workload.pods", "defaults": f"{{'imagePullSecrets': {FORBIDDEN}}}"}
    assert only_message(review(jobset(), tenant(mutations=[add]))).startswith("mutation default:mine/pull causes this")


def test_many_mutations_cannot_have_an_object_judged_once_for_each():
    """Each rule is broken by a mutation of its own, so naming every cause would take a trial for each."""
    numbers = range(40)
    mutations = [{"name": f"m{n}", "defaults": f"{{'metadata': {{'labels': {{'l{n}': 'a'}}}}}}"} for n in numbers]
    validations = [{"name": f"v{n}", "expression": f"!object.metadata.?labels.l{n}.hasValue()"} for n in numbers]
    findings = review(jobset(), tenant(mutations=mutations, validations=validations)).findings
    assert [finding.message.startswith("failed expression") for finding in findings] == [True] * 40


def test_the_platforms_policies_for_pods_have_run_before_any_of_a_tenants():
    for_pods = admission_policy("pods", "false", on=("", "pods"), failurePolicy="Ignore")
    verdict = review(jobset(), rules(policies=[namespaced_policy(validations=NEVER), *for_pods]))
    assert [finding.policy for finding in verdict.findings] == ["pods", "default:mine"]


def test_its_label_goes_on_a_trainjob_and_its_jobset_without_a_warning():
    label = {"name": "team", "defaults": "{'metadata': {'labels': {'team': 'nlp'}}}"}
    on_both = {"name": "on-both", "expression": "object.kind != '' && object.metadata.labels.team == 'nlp'"}
    rule_set = rules(policies=[namespaced_policy(mutations=[label]), policy(validations=[on_both])])
    assert review(trainjob(), rule_set, context=[runtime()]).findings == []


def test_a_value_that_is_nested_without_end_fails_its_mutation():
    variables = [{"name": f"v{n + 1}", "expression": "[" * 60 + f"variables.v{n}" + "]" * 60} for n in range(30)]
    deep = {"name": "deep", "defaults": "{'spec': {'x': variables.v30}}"}
    rule_set = tenant(variables=[{"name": "v0", "expression": "1"}, *variables], mutations=[deep])
    assert "nested too deeply" in only_message(review(jobset(), rule_set))


def test_one_that_is_only_about_a_cluster_scoped_kind_is_told_that_it_does_nothing():
    notices = tenant(kinds=["ClusterTrainingRuntime"], validations=NEVER).notices
    assert any("does nothing: a ClusterTrainingRuntime is cluster-scoped" in notice for notice in notices)
