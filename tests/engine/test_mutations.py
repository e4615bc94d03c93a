"""Where a mutation lands, and that it lands there once."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.manifests import (
    ANY_PODS,
    APPLIED,
    POD,
    RUNTIME_POD,
    TRAINER,
    admission_policy,
    at,
    edit,
    jobset,
    policy,
    replicated_job,
    runtime,
    trainjob,
)
from tests.reviewing import review, rules, summary
from webhook.edits import edits_between, with_edits, without_edits
from webhook.trainjob.rendering import render

ARGS, IMAGE = f"{POD}.containers[0].args", f"{POD}.containers[0].image"


def mutating(*patches, each="workload.containers", config=None, **spec):
    mutations = [{"name": f"m{i}", "forEach": each, "jsonPatch": patch} for i, patch in enumerate(patches)]
    return rules(config, policies=[policy(mutations=mutations, **spec)])


def adding(*words, at_index="-"):
    return f"{list(words)}.map(word, JSONPatch{{op: 'add', path: item.pointer + '/args/{at_index}', value: word}})"


def setting(pointer, value, on="item.pointer"):
    return f"[JSONPatch{{op: 'add', path: {on} + '{pointer}', value: {value}}}]"


RESTARTS = adding("--max-restarts", "1")
PREFIX = setting("/image", "'mirror/' + item.spec.image")


def child_of(job, its_runtime, rule_set):
    """The JobSet as it is stored once Trainer has written it."""
    verdict = review(job, rule_set, context=[its_runtime])
    assert verdict.allowed, verdict.findings
    written = review(render(verdict.object, its_runtime).jobset, rule_set, None, TRAINER, [verdict.object, its_runtime])
    assert written.findings == []
    return written.object


@pytest.mark.parametrize(
    "own",
    [
        ["--epochs", "1", "--max-restarts", "100"],
        ["--max-restarts", "1", "--max-restarts", "100"],
        ["--max-restarts", "1"],
    ],
)
def test_words_are_appended_whatever_the_list_holds(own):
    appending = mutating(RESTARTS)
    created = review(jobset({ARGS: own}), appending).object
    assert at(created, ARGS) == [*own, "--max-restarts", "1"]
    assert review(created, appending).object == created


@pytest.mark.parametrize("own", [None, ["a"]])
def test_a_second_call_after_another_webhooks_edit_adds_nothing_twice(own):
    both = mutating(RESTARTS, PREFIX, adding("-v"))
    first = review(jobset({ARGS: own}), both).object
    second = review(edit(first, {ARGS: ["before", *at(first, ARGS), "after"]}), both).object
    assert at(second, ARGS) == ["before", *(own or ()), "after", "--max-restarts", "1", "-v"]
    assert at(second, IMAGE) == "mirror/trainer:1"


def test_a_copied_record_does_not_spare_an_object_the_mutation():
    appending = mutating(RESTARTS)
    created = review(jobset({ARGS: []}), appending).object
    forged = edit(created, {ARGS: ["--max-restarts", "1", "--max-restarts", "100"]})
    assert at(review(forged, appending).object, ARGS)[-2:] == ["--max-restarts", "1"]


def test_what_a_policy_did_offline_stays_where_that_policy_is_not():
    created = review(jobset(), mutating(RESTARTS)).object
    assert review(created, rules()).object["spec"] == created["spec"]


@pytest.mark.parametrize("recorded", [True, False], ids=["with the record", "with the record of version 0.1"])
@pytest.mark.parametrize(("own", "start"), [(None, ["a"]), (["b"], ["b"])])
def test_a_runtime_that_was_mutated_does_not_give_its_jobset_the_words_twice(recorded, own, start):
    appending = mutating(RESTARTS)
    stored = review(runtime({f"{RUNTIME_POD}.containers[0].args": ["a"]}), appending).object
    if not recorded:
        stored = edit(stored, {APPLIED: json.dumps(edit(json.loads(at(stored, APPLIED)), {"mutations": None}))})
    child = child_of(trainjob({"spec.trainer.args": own}), stored, appending)
    assert at(child, ARGS) == [*start, "--max-restarts", "1"]


def test_a_value_that_the_runtime_got_is_not_built_on_but_one_that_differs_is_set():
    named = mutating(PREFIX, setting("/workingDir", "'/' + workload.name"), setting("/command", "[workload.name]"))
    stored = review(runtime(), named).object
    verdict = review(trainjob(), named, context=[stored])
    assert verdict.object["spec"]["trainer"] == {"command": ["tune"]}
    assert summary(verdict) == ["Warn mine/m1"]
    assert "was not applied to" in verdict.findings[0].message


def test_a_variable_is_added_again_if_a_later_one_overrides_it():
    wanted, other = ({"name": "A", "value": value} for value in "12")
    env = f"{POD}.containers[0].env"
    appending = mutating(setting("/env/-", wanted))
    assert at(review(jobset({env: [wanted, other]}), appending).object, env) == [wanted, other, wanted]
    assert at(review(jobset({env: [other, wanted]}), appending).object, env) == [other, wanted]


@pytest.mark.parametrize(
    ("present", "tested", "holds"),
    [
        (True, "true", True),
        (True, "1", False),
        (1, "true", False),
        (0, "false", False),
        (1, "1.0", True),
        ({"a": [True]}, "{'a': [1]}", False),
        ({"a": [True]}, "{'a': [true]}", True),
    ],
)
def test_a_test_tells_booleans_from_numbers(present, tested, holds):
    test = f"[JSONPatch{{op: 'test', path: item.pointer + '/x', value: {tested}}}] + {adding('a')}"
    assert (at(review(jobset({f"{POD}.containers[0].x": present}), mutating(test)).object, ARGS) == ["a"]) == holds


def test_replacing_a_number_with_a_boolean_is_a_change():
    field = f"{POD}.containers[0].x"
    assert at(review(jobset({field: [1]}), mutating(setting("/x", "[true]"))).object, field)[0] is True


@pytest.mark.parametrize(
    "on",
    [
        "'/spec/replicatedJobs/' + string(item.index)",
        "'/spec/replicatedJobs/0'",
        "item.pointer",
        "workload.pointer + '/replicatedJobs/%d'.format([item.index])",
    ],
)
@pytest.mark.parametrize("kinds", [["TrainJob"], ["JobSet", "TrainJob", "TrainingRuntime"]])
def test_a_pointer_into_the_jobs_lands_there_however_it_was_built(on, kinds):
    patch = (
        setting("/template/spec/backoffLimit", 7, on)
        + " + "
        + setting("/template/spec/template/spec/args/-", "'a'", on)
    )
    limited = mutating(patch.replace("args/-", "containers/0/args/-"), each="workload.jobs", kinds=kinds)
    stored = review(runtime(), limited).object
    assert "replicatedJobs" not in stored["spec"]
    assert "replicatedJobs" not in review(trainjob(), limited, context=[stored]).object["spec"]
    child = child_of(trainjob(), stored, limited)
    assert (at(child, "spec.replicatedJobs[0].template.spec.backoffLimit"), at(child, ARGS)) == (7, ["a"])


def test_one_patch_can_label_a_trainjob_and_its_pods():
    both = setting("/metadata/labels/a", "'b'", "''") + " + " + setting("/metadata/labels/a", "'b'")
    labelling = mutating(both, each="has(object.metadata.labels) ? [] : workload.pods", kinds=["TrainJob"])
    assert at(review(trainjob(), labelling, context=[runtime()]).object, "metadata.labels") == {"a": "b"}
    child = child_of(trainjob(), runtime(), labelling)
    assert at(child, "metadata.labels") == at(child, f"{POD.removesuffix('.spec')}.metadata.labels") == {"a": "b"}


ENTRY = "spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template.spec"
VARIABLE, MOUNT = {"name": "A", "value": "1"}, {"name": "shm", "mountPath": "/dev/shm"}


@pytest.mark.parametrize(
    ("pointer", "value", "field", "stored"),
    [
        ("/containers/0/image", "b:2", "spec.trainer.image", "b:2"),
        ("/containers/0/resources/limits/cpu", "2", "spec.trainer.resourcesPerNode.limits.cpu", "2"),
        ("/containers/0/env/-", VARIABLE, "spec.trainer.env", [VARIABLE]),
        ("/containers/0/volumeMounts/-", MOUNT, f"{ENTRY}.containers[0].volumeMounts", [MOUNT]),
        ("/nodeSelector/pool", "a", f"{ENTRY}.nodeSelector", {"pool": "a"}),
        ("/serviceAccountName", "a", f"{ENTRY}.serviceAccountName", "a"),
    ],
)
def test_what_a_trainjob_has_a_field_for_is_written_into_it(pointer, value, field, stored):
    rule_set = mutating(setting(f"/spec{pointer}", json.dumps(value)), each="workload.pods", config=ANY_PODS)
    verdict = review(trainjob(), rule_set, context=[runtime()])
    assert (verdict.findings, at(verdict.object, field)) == ([], stored)
    assert review(verdict.object, rule_set, context=[runtime()])[:3] == verdict[:3]


@pytest.mark.parametrize(
    ("pointer", "value", "holds"),
    [
        ("/hostIPC", True, True),
        ("/containers/-", {"name": "log", "image": "a"}, True),
        ("/containers/-", {"name": "log", "image": "a", "resources": {"limits": {"cpu": "8"}}}, False),
        ("/priorityClassName", "high", False),
        ("/dnsPolicy", "None", False),
    ],
)
def test_the_rest_lands_on_the_jobset_only_if_it_adds_what_kueue_does_not_read(pointer, value, holds):
    rule_set = mutating(setting(f"/spec{pointer}", json.dumps(value)), each="workload.pods", kinds=["TrainJob"])
    its_runtime = runtime({f"{RUNTIME_POD}.dnsPolicy": "Default"})
    verdict = review(trainjob(), rule_set, context=[its_runtime])
    assert summary(verdict) == ([] if holds else ["Warn mine/m0"])
    unmutated = child_of(trainjob(), its_runtime, rules())
    assert (at(child_of(trainjob(), its_runtime, rule_set), POD) != at(unmutated, POD)) == holds


def test_a_mutation_of_one_resource_keeps_the_runtimes_others_where_kueue_reads_them():
    own = {"limits": {"nvidia.com/gpu": "8"}, "requests": {"cpu": "4"}}
    its_runtime = runtime({f"{RUNTIME_POD}.containers[0].resources": own})
    verdict = review(trainjob(), mutating(setting("/resources/limits/memory", "'1Gi'")), context=[its_runtime])
    assert at(verdict.object, "spec.trainer.resourcesPerNode") == edit(own, {"limits.memory": "1Gi"})


def test_a_field_that_would_reach_other_containers_too_is_not_used():
    mpi = {"spec.mlPolicy": {"numNodes": 2, "mpi": {"runLauncherAsNode": True}}}
    launcher = edit(at(runtime(), "spec.template.spec.replicatedJobs[0]"), {"name": "launcher"})
    its_runtime = runtime(mpi | {"spec.template.spec.replicatedJobs": [launcher, replicated_job("node", "node")]})
    gpus = setting("/resources/limits/gpu", "'8'")
    everywhere = review(trainjob(), mutating(gpus, config=ANY_PODS), context=[its_runtime])
    assert (everywhere.findings, at(everywhere.object, "spec.trainer.resourcesPerNode.limits")) == ([], {"gpu": "8"})
    workers = review(trainjob(), mutating(gpus, each="workload.containers.slice(1, 2)"), context=[its_runtime])
    assert (summary(workers), at(workers.object, "spec.trainer")) == (["Warn mine/m0"], None)


FLUX = runtime({"spec.mlPolicy": {"flux": {}}})
OWN_IMAGE = trainjob({"spec.trainer": {"image": "ours/a:1", "numNodes": 1, "command": ["x"]}})
REGISTRY = {"name": "a", "forEach": "workload.containers", "expression": "item.spec.image.startsWith('ours/')"}


def test_what_a_plugin_adds_is_denied_at_once_if_the_jobset_would_be():
    on_pods = admission_policy("pods", "!has(object.spec.initContainers)", on=("", "pods"))
    assert not review(OWN_IMAGE, rules(policies=on_pods), context=[FLUX]).allowed
    (finding,) = review(OWN_IMAGE, rules(policies=[policy(validations=[REGISTRY])]), context=[FLUX]).findings
    assert (finding.action, finding.field) == ("Deny", "spec.runtimeRef")
    assert "added by Trainer's flux plugin" in finding.message


def test_a_policy_for_trainjobs_alone_does_not_deny_what_a_plugin_adds():
    registry = rules(policies=[policy(kinds=["TrainJob"], validations=[REGISTRY])])
    assert summary(review(OWN_IMAGE, registry, context=[FLUX])) == ["Warn mine/a"]
    assert not review(edit(OWN_IMAGE, {"spec.trainer.image": "theirs/a:1"}), registry, context=[FLUX]).allowed


@pytest.mark.parametrize("plugin", ["mpi", "flux"])
def test_the_secret_that_trainer_makes_is_no_reference(plugin):
    no_secrets = {"forbidden-secrets": {"params": {"patterns": ["*"]}}, "access": {"enabled": True}}
    its_runtime, rule_set = runtime({"spec.mlPolicy": {plugin: {}}}), rules({"policies": no_secrets})
    assert any("secret" in volume for volume in at(child_of(OWN_IMAGE, its_runtime, rule_set), f"{POD}.volumes"))


SCALARS = st.sampled_from([1, True, "a", "b"])
NAMED = st.dictionaries(st.sampled_from("xyz"), st.lists(SCALARS, max_size=3)).map(
    lambda items: [{"name": name, "args": args} for name, args in items.items()]
)
DOCUMENTS = st.dictionaries(
    st.sampled_from("pq"),
    st.recursive(SCALARS | NAMED | st.lists(SCALARS), lambda inner: st.dictionaries(st.sampled_from("pq"), inner)),
)


@settings(max_examples=300)
@given(DOCUMENTS, DOCUMENTS)
def test_edits_can_be_made_again_and_taken_back(before, after):
    edits = list(edits_between(before, after))
    assert json.dumps(with_edits(before, edits), sort_keys=True) == json.dumps(after, sort_keys=True)
    assert json.dumps(without_edits(after, edits).document, sort_keys=True) == json.dumps(before, sort_keys=True)
