"""A mutation's `defaults` add what is missing, and never change what is set."""

import json

import pytest

from tests.engine.test_mutations import child_of
from tests.manifests import ANY_PODS, APPLIED, POD, RUNTIME_POD, at, edit, jobset, pod_patch, policy, runtime, trainjob
from tests.reviewing import review, rules, summary
from webhook.manifests.document import InputErrors
from webhook.trainjob.rendering import render

PODS, CONTAINERS = "workload.pods", "workload.containers"
CONTAINER = f"{POD}.containers[0]"
NODE = f"{RUNTIME_POD}.containers[0]"


def defaulting(defaults, each=None, **spec):
    source = defaults if isinstance(defaults, str) else json.dumps(defaults)
    return rules(ANY_PODS, [policy(mutations=[{"name": "fill", "forEach": each, "defaults": source}], **spec)])


def variable(name, value):
    return {"name": name, "value": value}


FROM_FIELD = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
SHM = {"name": "shm", "mountPath": "/dev/shm"}
IN_MEMORY = {"name": "shm", "emptyDir": {"medium": "Memory"}}
ON_CLAIM = {"name": "shm", "persistentVolumeClaim": {"claimName": "c"}}
GPU = {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}
ZONE = {"key": "zone", "operator": "Exists"}
LOST = {"key": "lost", "operator": "Exists", "effect": "NoExecute"}
UNCHANGED = object()

# Each has a field, what the user wrote in it, the default, and the result.
OF_A_CONTAINER = [
    ("workingDir", None, "/work", "/work"),
    ("workingDir", "/mine", "/work", UNCHANGED),
    ("tty", False, True, UNCHANGED),
    ("command", ["train"], ["sh", "-c"], UNCHANGED),
    ("command", [], ["sh", "-c"], ["sh", "-c"]),
    ("envFrom", [{"configMapRef": {"name": "mine"}}], [{"configMapRef": {"name": "site"}}], UNCHANGED),
    ("env", None, [variable("A", "1")], [variable("A", "1")]),
    ("env", [variable("B", "0")], [variable("A", "1"), variable("B", "2")], [variable("B", "0"), variable("A", "1")]),
    ("env", [FROM_FIELD], [variable("A", "1")], UNCHANGED),
    ("env", [{"name": "A"}], [FROM_FIELD], UNCHANGED),
    ("volumeMounts", [{"name": "own", "mountPath": "/dev/shm"}], [SHM | {"subPath": "x"}], UNCHANGED),
    ("volumeMounts", [{"name": "own", "mountPath": "/dev/shm/"}], [SHM], UNCHANGED),
    ("volumeMounts", [SHM | {"mountPath": "/a"}], [SHM], [SHM | {"mountPath": "/a"}, SHM]),
    ("ports", [{"containerPort": 80}], [{"containerPort": 80, "protocol": "TCP", "name": "web"}], UNCHANGED),
    (
        "ports",
        [{"containerPort": 53}],
        [{"containerPort": 53, "protocol": "UDP"}],
        [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
    ),
    ("livenessProbe", {"exec": {"command": ["true"]}}, {"httpGet": {"port": 80}}, UNCHANGED),
    ("securityContext", {"runAsUser": 0}, {"runAsUser": 7, "runAsGroup": 7}, {"runAsUser": 0, "runAsGroup": 7}),
    (
        "securityContext",
        {"seccompProfile": {"type": "RuntimeDefault"}},
        {"seccompProfile": {"type": "Localhost", "localhostProfile": "p"}},
        UNCHANGED,
    ),
    (
        "resources",
        {"limits": {"memory": "1Gi"}},
        {"requests": {"memory": "2Gi", "cpu": "1"}},
        {"limits": {"memory": "1Gi"}, "requests": {"cpu": "1"}},
    ),
    (
        "resources",
        {"requests": {"memory": "8Gi", "cpu": "1"}},
        {"limits": {"memory": "4Gi", "cpu": "2"}},
        {"requests": {"memory": "8Gi", "cpu": "1"}, "limits": {"cpu": "2"}},
    ),
]
OF_A_POD = [
    ("volumes", None, [IN_MEMORY], [IN_MEMORY]),
    ("volumes", [ON_CLAIM], [IN_MEMORY], UNCHANGED),
    ("volumes", [{"name": "shm", "emptyDir": {}}], [IN_MEMORY], UNCHANGED),
    ("nodeSelector", {"pool": "a"}, {"pool": "b", "a.io/zone": "z"}, {"pool": "a", "a.io/zone": "z"}),
    ("tolerations", [ZONE], [GPU], [ZONE, GPU]),
    ("tolerations", [{"key": "gpu", "value": "a100"}], [GPU], UNCHANGED),
    ("tolerations", [{"operator": "Exists"}], [GPU], UNCHANGED),
    ("tolerations", [LOST], [LOST | {"tolerationSeconds": 5}], UNCHANGED),
    ("tolerations", [GPU], [GPU | {"effect": "NoExecute"}], [GPU, GPU | {"effect": "NoExecute"}]),
    # JobSet's webhook sets this before traingate is called.
    ("restartPolicy", None, "Never", UNCHANGED),
    (
        "containers",
        [{"name": "a", "image": "a:1"}],
        [{"name": "a", "image": "other:1", "tty": True}, {"name": "b", "image": "b:1"}],
        [{"name": "a", "image": "a:1", "tty": True}, {"name": "b", "image": "b:1"}],
    ),
]


@pytest.mark.parametrize(
    ("each", "place", "field", "own", "default", "expected"),
    [(CONTAINERS, CONTAINER, *row) for row in OF_A_CONTAINER] + [(PODS, POD, *row) for row in OF_A_POD],
)
def test_what_the_user_set_wins_and_a_second_run_adds_nothing(each, place, field, own, default, expected):
    written, rule_set = jobset({f"{place}.{field}": own}), defaulting({field: default}, each)
    verdict = review(written, rule_set)
    assert verdict.findings == []
    assert (
        verdict.object["spec"]
        == edit(written, {f"{place}.{field}": own if expected is UNCHANGED else expected})["spec"]
    )
    without_record = edit(verdict.object, {APPLIED: None})
    assert review(without_record, rule_set).object == without_record


@pytest.mark.parametrize(("each", "place"), [(PODS, POD), (CONTAINERS, CONTAINER)])
def test_the_fields_of_an_item_may_stand_under_spec(each, place):
    mutated = review(jobset(), defaulting({"spec": {"securityContext": {"runAsUser": 7}}}, each)).object
    assert mutated["spec"] == jobset({f"{place}.securityContext.runAsUser": 7})["spec"]


def test_a_pod_gets_metadata_and_the_object_gets_what_has_no_item():
    labels = {"metadata": {"labels": {"a.io/team": "ml", "tier": "low"}}}
    template = POD.removesuffix(".spec")
    for each, place in ((PODS, f"{template}.metadata.labels"), (None, "metadata.labels")):
        mutated = review(jobset({f"{place}.tier": "high"}), defaulting(labels, each)).object
        assert at(mutated, place) == {"a.io/team": "ml", "tier": "high"}


def test_the_older_name_of_the_service_account_counts_as_set():
    written = jobset({f"{POD}.serviceAccount": "mine"})
    assert review(written, defaulting({"serviceAccountName": "site"}, PODS)).object == written


def test_of_two_items_for_one_place_the_first_wins():
    each = "['1', '2'].map(value, {'value': value, 'pointer': workload.containers[0].pointer})"
    mutated = review(jobset(), defaulting("{'env': [{'name': 'A', 'value': item.value}]}", each)).object
    assert at(mutated, f"{CONTAINER}.env") == [variable("A", "1")]


def test_a_trainjob_holds_its_defaults_itself_and_its_runtime_and_its_author_win():
    rule_set = defaulting({"env": [variable(name, "site") for name in "ABC"], "volumeMounts": [SHM]}, CONTAINERS)
    its_runtime = runtime({f"{NODE}.env": [variable("A", "runtime")], f"{RUNTIME_POD}.volumes": [IN_MEMORY]})
    job = trainjob({"spec.trainer.env": [variable("B", "own")]})
    stored = review(job, rule_set, context=[its_runtime]).object
    assert at(stored, "spec.trainer.env") == [variable("B", "own"), variable("C", "site")]
    # Trainer renders this while traingate is down, too.
    for child in (render(stored, its_runtime).jobset, child_of(job, its_runtime, rule_set)):
        values = {each["name"]: each.get("value") for each in at(child, f"{CONTAINER}.env")}
        assert [values[name] for name in "ABC"] == ["runtime", "own", "site"]
        assert at(child, f"{CONTAINER}.volumeMounts") == [SHM]


def test_a_trainjobs_own_mount_wins_over_a_default_that_its_runtime_got():
    rule_set = defaulting({"volumeMounts": [SHM]}, CONTAINERS)
    its_runtime = review(runtime({f"{RUNTIME_POD}.volumes": [IN_MEMORY]}), rule_set).object
    assert at(its_runtime, f"{NODE}.volumeMounts") == [SHM]
    own = {"name": "own", "mountPath": "/dev/shm"}
    patch = pod_patch(
        {"volumes": [ON_CLAIM | {"name": "own"}], "containers": [{"name": "node", "volumeMounts": [own]}]}
    )
    child = child_of(trainjob({"spec.runtimePatches": [patch]}), its_runtime, rule_set)
    assert at(child, f"{CONTAINER}.volumeMounts") == [own]


def test_a_default_for_which_a_trainjob_has_no_field_is_reported():
    verdict = review(trainjob(), defaulting({"priorityClassName": "low"}, PODS), context=[runtime()])
    assert summary(verdict) == ["Warn mine/fill"]
    assert "was not applied to" in verdict.findings[0].message


def test_a_field_of_the_jobset_means_the_one_that_a_runtime_holds_or_a_trainjob_becomes():
    labels = {"team": "ml", "tier": "low"}
    rule_set = defaulting({"metadata": {"labels": labels}, "spec": {"failurePolicy": {"maxRestarts": 3}}})
    assert at(review(runtime(), rule_set).object, "spec.template.spec.failurePolicy") == {"maxRestarts": 3}
    its_runtime = runtime({"spec.template.metadata.labels.tier": "high"})
    stored = review(trainjob(), rule_set, context=[its_runtime]).object
    assert (at(stored, "metadata.labels"), at(stored, "spec.failurePolicy")) == (labels, None)
    child = child_of(trainjob(), its_runtime, rule_set)
    assert at(child, "spec.failurePolicy") == {"maxRestarts": 3}
    assert at(child, "metadata.labels") == {"team": "ml", "tier": "high"}


@pytest.mark.parametrize(
    ("defaults", "each", "problem"),
    [
        ("dyn(3)", None, "defaults must give a map, got int"),
        ({"env": [{"value": "1"}]}, CONTAINERS, "each item of env in the defaults needs name"),
        ({"env": ["A=1"]}, CONTAINERS, "each item of env in the defaults must be a map"),
        ({"nodeSelector": {"pool": 1}}, PODS, "nodeSelector.pool must be a string"),
        ({"a": 1}, "dyn([1])", "defaults needs items that have a pointer"),
        ({"a": 1}, "dyn([{'pointer': '/spec/replicatedJobs/7'}])", "the object has no map there"),
    ],
)
def test_defaults_that_cannot_be_merged_fail_their_mutation(defaults, each, problem):
    verdict = review(jobset(), defaulting(defaults, each))
    assert summary(verdict) == ["Deny mine/fill"]
    assert problem in verdict.findings[0].message


@pytest.mark.parametrize(
    ("mutation", "problem"),
    [
        ({"defaults": "[]"}, "must give a map, but gives list"),
        ({"defaults": "{}", "jsonPatch": "[]"}, "defaults takes the place of jsonPatch"),
        ({"defaults": "{}", "forEach": "workload.secretRefs"}, "defaults cannot go into these items"),
    ],
)
def test_a_mistake_that_shows_at_load_is_refused(mutation, problem):
    with pytest.raises(InputErrors) as raised:
        rules(policies=[policy(mutations=[{"name": "fill"} | mutation])])
    assert problem in str(raised.value.errors[0])


@pytest.mark.parametrize(
    ("defaults", "names"),
    [
        ("{'name': 'absent', 'env': [{'name': 'A', 'value': 'b'}]}", ["train"]),
        ("{'name': 'sidecar', 'image': 'proxy:1'}", ["train", "sidecar"]),
    ],
)
def test_a_container_that_is_not_there_is_added_only_if_the_default_is_a_whole_one(defaults, names):
    for_pods = {"name": "pod", "forEach": "workload.pods", "defaults": f"{{'containers': [{defaults}]}}"}
    for_jobs = {"name": "job", "defaults": "{'spec': {'replicatedJobs': [{'name': 'absent', 'replicas': 2}]}}"}
    verdict = review(jobset(), rules(policies=[policy(mutations=[for_pods, for_jobs])]))
    assert verdict.findings == []
    assert [container["name"] for container in at(verdict.object, f"{POD}.containers")] == names
    assert len(at(verdict.object, "spec.replicatedJobs")) == 1
