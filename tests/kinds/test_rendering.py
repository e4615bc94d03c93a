"""Patches, counts, Go's types and origins. Expected values are worked out from Trainer's and Kubernetes' sources."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kinds.rendered import NODE, PATCHED_POD, RUNTIME_NODE, env_of, names, origin_of, rendered
from tests.manifests import GPU, POD, RUNTIME_POD, at, edit, pod_patch, replicated_job, runtime, trainjob
from tests.reviewing import workload_of
from webhook.kube.shape import Malformed
from webhook.paths import format_path, with_value
from webhook.trainjob.plugins import without_plugin_settings
from webhook.trainjob.rendering import render

JOB = "spec.replicatedJobs[0].template.spec"
PLAIN = {"spec.mlPolicy": {}}
FROM_RUNTIME = "from TrainingRuntime 'torch', at "


def patched(*pods, runtime_changes=None, **options):
    patches = [pod_patch(pod, f"example.com/{number}") for number, pod in enumerate(pods)]
    return rendered({"spec.runtimePatches": patches}, runtime_changes, **options)


def volumes(letters):
    return [{"name": letter, "emptyDir": {}} for letter in letters]


@pytest.mark.parametrize(
    ("patches", "order"),
    [(["x"], "xabc"), (["b"], "abc"), (["xby"], "xabyc"), (["ca"], "bca"), (["x", "y"], "yxabc"), (["cx"], "abcx")],
)
def test_patched_lists_take_the_order_of_a_strategic_merge(patches, order):
    pods = [{"volumes": volumes(letters)} for letters in patches]
    rendering = patched(*pods, runtime_changes={f"{RUNTIME_POD}.volumes": volumes("abc")})
    assert "".join(names(rendering, f"{POD}.volumes")) == order


def test_jobs_keep_the_runtimes_order():
    jobs = [replicated_job("first"), replicated_job("second")]
    patch = {"manager": "a/b", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs[::-1]}}}}
    rendering = rendered({"spec.runtimePatches": [patch]}, {"spec.template.spec.replicatedJobs": jobs})
    assert names(rendering, "spec.replicatedJobs") == ["first", "second"]


def test_a_zero_value_in_a_patch_clears_nothing_unless_it_is_a_pointer():
    mount = {"name": "v", "mountPath": "/v", "readOnly": True}
    base = {
        f"{RUNTIME_POD}.tolerations": [GPU],
        f"{RUNTIME_POD}.serviceAccountName": "robot",
        f"{RUNTIME_POD}.securityContext": {"runAsUser": 1000},
        f"{RUNTIME_NODE}.volumeMounts": [mount],
    }
    patch = {
        "tolerations": [],
        "serviceAccountName": "",
        "securityContext": {"runAsUser": 0},
        "containers": [{"name": "node", "volumeMounts": [mount | {"readOnly": False}]}],
    }
    pod = at(patched(patch, runtime_changes=base).jobset, POD)
    assert (pod["tolerations"], pod["containers"][0]["volumeMounts"]) == ([GPU], [mount])
    assert pod["securityContext"] == {"runAsUser": 0}
    assert "serviceAccountName" not in pod


def test_zero_values_are_dropped_and_quantities_made_canonical():
    base = {
        f"{RUNTIME_POD}.hostNetwork": False,
        f"{RUNTIME_POD}.automountServiceAccountToken": False,
        f"{RUNTIME_POD}.nodeSelector": {"empty": ""},
        f"{RUNTIME_POD}.volumes": [{"name": "v", "emptyDir": {"medium": "", "sizeLimit": "1024Mi"}}],
        f"{RUNTIME_NODE}.args": [],
        f"{RUNTIME_NODE}.env": [{"name": "A", "value": ""}],
        f"{RUNTIME_NODE}.resources": {"limits": {"cpu": 0.5, "memory": "1.5Gi", "a/b": 0}, "requests": {}},
    }
    container = {"name": "node", "image": "trainer:1", "env": [{"name": "A"}]}
    assert at(rendered(None, base).jobset, POD) == {
        "automountServiceAccountToken": False,
        "nodeSelector": {"empty": ""},
        "volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1Gi"}}],
        "containers": [container | {"resources": {"limits": {"cpu": "500m", "memory": "1536Mi", "a/b": "0"}}}],
    }


@pytest.mark.parametrize(
    ("ml_policy", "nodes", "pods"),
    [(None, None, 2), ({}, None, 1), ({"numNodes": 0}, None, 1), ({"numNodes": 3}, 0, 0), (None, 2**31, 2**31)],
)
def test_counts(ml_policy, nodes, pods):
    job = at(rendered({"spec.trainer.numNodes": nodes}, {"spec.mlPolicy": ml_policy}).jobset, JOB)
    assert (job["parallelism"], job["completions"]) == (pods, pods)


def test_resources_are_merged_by_name_but_only_under_an_ml_policy():
    own = {"limits": {"cpu": "1", "memory": "1Gi"}, "claims": [{"name": "gpu"}]}
    wanted, base = {"spec.trainer.resourcesPerNode.limits.cpu": "2000m"}, {f"{RUNTIME_NODE}.resources": own}
    assert at(rendered(wanted, base).jobset, f"{NODE}.resources") == {"limits": {"cpu": "2", "memory": "1Gi"}}
    assert at(rendered(wanted, base | {"spec.mlPolicy": None}).jobset, f"{NODE}.resources") == own


def test_a_variable_of_the_trainjob_replaces_the_runtimes_whole():
    base = PLAIN | {f"{RUNTIME_NODE}.env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]}
    secret = {"secretKeyRef": {"name": "s", "key": "k"}}
    rendering = rendered({"spec.trainer.env": [{"name": "C"}, {"name": "A", "valueFrom": secret}]}, base)
    assert list(env_of(rendering).items()) == [("A", secret), ("B", "2"), ("C", "")]


def test_targets_say_what_the_runtime_lacks():
    pod = {"containers": [{"name": "node"}, {"name": "ghost"}], "initContainers": [{"name": "node"}]}
    job = trainjob({"spec.runtimePatches": [pod_patch(pod), pod_patch(pod, "a/b", job="nowhere")]})
    rendering = render(job, runtime())
    assert [(target.name, target.list, target.exists) for target in rendering.targets] == [
        ("node", "replicatedJobs", True),
        ("node", "containers", True),
        ("ghost", "containers", False),
        ("node", "initContainers", False),
        ("nowhere", "replicatedJobs", False),
    ]
    assert format_path(rendering.targets[2].path) == f"{PATCHED_POD}.containers[1]"
    assert origin_of(rendering, f"{POD}.containers[1]") == ("AUTHOR", f"{PATCHED_POD}.containers[1]", "")
    assert {target.exists for target in render(job, None).targets} == {True}


def test_a_managers_patch_can_be_skipped():
    own = pod_patch({"nodeSelector": {"a": "1", "b": "1"}})
    patches = {"spec.runtimePatches": [own, pod_patch({"nodeSelector": {"a": "2"}}, "kueue.x-k8s.io/manager")]}
    assert at(rendered(patches).jobset, f"{POD}.nodeSelector") == {"a": "2", "b": "1"}
    without = rendered(patches, skip_managers={"kueue.x-k8s.io/manager"})
    assert at(without.jobset, f"{POD}.nodeSelector") == {"a": "1", "b": "1"}


def test_the_overrides_of_older_trainers():
    targets = [{"name": "node"}, {"name": "nowhere"}]
    rendering = rendered(
        {
            "spec.labels": {"team": "a"},
            "spec.podSpecOverrides": [{"targetJobs": targets, "serviceAccountName": "robot"}],
            "spec.podTemplateOverrides": [{"targetJobs": targets[:1], "spec": {"tolerations": [GPU]}}],
        }
    )
    assert names(rendering, "spec.replicatedJobs") == ["node"]
    assert [format_path(t.path) for t in rendering.targets if not t.exists] == [
        "spec.podSpecOverrides[0].targetJobs[1]"
    ]
    for path, value, field in [
        ("metadata.labels.team", "a", "spec.labels.team"),
        (f"{POD}.serviceAccountName", "robot", "spec.podSpecOverrides[0].serviceAccountName"),
        (f"{POD}.tolerations[0].key", "gpu", "spec.podTemplateOverrides[0].spec.tolerations[0].key"),
    ]:
        assert (at(rendering.jobset, path), origin_of(rendering, path)) == (value, ("AUTHOR", field, ""))


def test_without_a_runtime_the_jobset_holds_what_the_trainjob_sets():
    initializer = {"model": {"storageUri": "hf://m", "secretRef": {"name": "token"}}}
    rendering = render(trainjob({"spec.trainer": {"image": "i"}, "spec.initializer": initializer}), None)
    container = "spec.replicatedJobs[1].template.spec.template.spec.containers[0]"
    assert at(rendering.jobset, POD) == {"containers": [{"name": "node", "image": "i"}]}
    assert env_of(rendering, container) == {"STORAGE_URI": "hf://m"}
    assert origin_of(rendering, f"{container}.env[0].value")[1] == "spec.initializer.model.storageUri"
    assert origin_of(rendering, f"{container}.envFrom[0].secretRef.name")[1] == "spec.initializer.model.secretRef.name"


def test_a_generated_name_has_the_length_that_it_will_have():
    rendering = rendered({"metadata": {"generateName": "run-"}, "spec.trainer": {}})
    assert env_of(rendering)["PET_MASTER_ADDR"] == "run-xxxxx-node-0-0.run-xxxxx"
    assert origin_of(rendering, "metadata.name") == ("AUTHOR", "metadata.generateName", "")


@pytest.mark.parametrize(
    ("path", "origin"),
    [
        (f"{NODE}.image", ("AUTHOR", "spec.trainer.image", "")),
        (f"{JOB}.completions", ("AUTHOR", "spec.trainer.numNodes", "")),
        (f"{NODE}.resources.limits.cpu", ("AUTHOR", "spec.trainer.resourcesPerNode.limits.cpu", "")),
        (f"{NODE}.env[0].value", ("AUTHOR", "spec.trainer.env[0].value", "")),
        (f"{POD}.volumes[0].emptyDir", ("AUTHOR", f"{PATCHED_POD}.volumes[0].emptyDir", "")),
        (f"{POD}.volumes[1].name", ("RUNTIME", "spec.runtimeRef", f"{FROM_RUNTIME}{RUNTIME_POD}.volumes[0].name")),
        (
            POD,
            (
                "RUNTIME",
                "spec.runtimeRef",
                f"{FROM_RUNTIME}{RUNTIME_POD}, merged with spec.runtimePatches[0], spec.trainer",
            ),
        ),
        (
            f"{NODE}.env[1]",
            (
                "PLUGIN",
                "spec.runtimeRef",
                f"added by Trainer's torch plugin for TrainingRuntime 'torch', at {NODE}.env[1]",
            ),
        ),
    ],
)
def test_origins(path, origin):
    env, resources = [{"name": "A", "value": "1"}], {"limits": {"cpu": 1}}
    job = {
        "spec.trainer": {"image": "i", "numNodes": 2, "env": env, "resourcesPerNode": resources},
        "spec.runtimePatches": [pod_patch({"volumes": volumes("x")})],
    }
    assert origin_of(rendered(job, {f"{RUNTIME_POD}.volumes": volumes("a")}), path) == origin


def test_an_origin_follows_an_item_that_a_later_edit_moves():
    rendering = rendered({"spec.trainer.image": "i"})
    edited = edit(rendering.jobset, {f"{POD}.containers": [{"name": "sidecar"}, at(rendering.jobset, NODE)]})
    assert origin_of(rendering, f"{POD}.containers[1].image", edited)[1] == "spec.trainer.image"
    assert origin_of(rendering, NODE, edited)[2] == f"in the JobSet made from TrainingRuntime 'torch', at {NODE}"


def places(value, path=()):
    yield path
    if type(value) in (dict, list):
        for step, part in value.items() if type(value) is dict else enumerate(value):
            yield from places(part, (*path, step))


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"env": [value]}
    return value


ODD_VALUES = [None, 0, 1.5, True, "", "x", [], [None], [[]], [{}], [{"name": []}], {}, {"name": {}}]


@settings(max_examples=400)
@given(st.data(), st.sampled_from(["torch", "mpi", "flux", "jax", "xgboost"]))
def test_nothing_that_passes_the_shape_check_raises_or_is_changed(data, plugin):
    env = [{"name": "FLUX_VIEW_IMAGE", "value": "i"}, {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "p"}}}]
    resources = {"limits": {"a/gpu": 1}, "requests": {"cpu": 1}}
    container = {"name": "node", "env": env, "command": ["tune", "run"], "ports": [{"containerPort": 1}]}
    pod = {"containers": [container | {"resources": resources}], "volumes": volumes("a")}
    trainer = {
        "env": env,
        "command": ["tune", "run"],
        "args": ["a"],
        "numProcPerNode": 1,
        "resourcesPerNode": resources,
    }
    injection = {"targets": [{"jobName": "node", "containerNames": ["node"]}]}
    policy = {"envInjection": injection, "numProcPerNode": 1, "sshAuthMountPath": "/s", "runLauncherAsNode": True}
    overrides = [{"targetJobs": [{"name": "node"}], "spec": pod}]
    objects = [
        trainjob({"spec.trainer": trainer, "spec.runtimePatches": [pod_patch(pod)]}),
        runtime({"spec.mlPolicy": {plugin: policy}, "spec.podGroupPolicy.volcano": {}, RUNTIME_POD: pod}),
    ]
    objects[0] = edit(objects[0], {"spec.podTemplateOverrides": overrides})
    place = data.draw(st.sampled_from([path for path in places(objects) if len(path) > 1]))
    job, its_runtime = objects = with_value(objects, place, data.draw(st.sampled_from(ODD_VALUES)))
    try:
        workload_of(trainjob()).kind.check(job)
        workload_of(runtime()).kind.check(its_runtime)
    except Malformed:
        return
    before = copy.deepcopy(objects)
    for rendering in (render(job, its_runtime), render(job, None)):
        assert all(rendering.origin(path, rendering.jobset).path for path in places(rendering.jobset))
        without_plugin_settings(at(rendering.jobset, POD) or {})
    assert objects == before


def test_deep_nesting_does_not_exhaust_the_stack():
    rendering = patched({"unknown": nested(1000)}, {"unknown": nested(1000)})
    assert "env" in at(rendering.jobset, f"{POD}.unknown")
