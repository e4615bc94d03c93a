"""The facts that `workload` gives to rules. tests/test_compatibility.py has the fields of the first release."""

import re

import pytest
import yaml

from sandbox import ROOT
from tests.manifests import POD, RUNTIME_POD, TTL, edit, jobset, pod_patch, policy, replicated_job, runtime, trainjob
from tests.reviewing import review, rules, summary
from tests.test_docs import sample
from webhook.view import SHAPE

JOB = "spec.replicatedJobs[0]"
JOB_SPEC = f"{JOB}.template.spec"
PAIR = jobset({"spec.replicatedJobs": [replicated_job("driver"), replicated_job("workers")]})


@pytest.fixture
def value(traingate, write):
    def evaluate(expression, manifest, old=None, template=None):
        flags = ["-f", write("new.yaml", manifest), "--context", write("runtime.yaml", template or runtime())]
        ran = traingate("eval", expression, *flags, *(["--old", write("old.yaml", old)] if old else []))
        return ran.json() if ran.status == 0 else ran.err

    return evaluate


def names_in(shape):
    if type(shape) is list:
        yield from names_in(shape[0])
    elif shape:
        for name, inner in shape.items():
            yield name
            yield from names_in(inner)


def test_each_field_of_an_item_is_described():
    fields = re.findall(r"^\| `([^`]+)`", (ROOT / "docs/reference/view.md").read_text(), re.MULTILINE)
    assert set(names_in(SHAPE)) <= set(re.findall(r"\w+", " ".join(fields)))


def test_time_limits_say_what_they_limit(value):
    limits = {"spec.activeDeadlineSeconds": 9}
    template = runtime({f"spec.template.{TTL}": 5, f"{RUNTIME_POD}.activeDeadlineSeconds": 7})
    assert value("workload.deadlines + workload.ttls", trainjob(limits), template=template) == [
        {"seconds": 9, "of": "TrainJob", "job": "", "path": "spec.activeDeadlineSeconds"},
        {"seconds": 7, "of": "Pod", "job": "node", "path": f"jobSet.{POD}.activeDeadlineSeconds"},
        {"seconds": 5, "of": "JobSet", "job": "", "path": f"jobSet.{TTL}"},
    ]


@pytest.mark.parametrize(
    ("manifest", "job", "name"),
    [
        (PAIR, "workers", "llm-workers-0-1-abcde"),
        (edit(PAIR, {f"{JOB}.replicas": 101}), "driver", "llm-driver-100-1-abcde"),
        (jobset({f"{JOB_SPEC}.completionMode": "NonIndexed"}), "workers", "llm-workers-0"),
        (trainjob({"spec.trainer.numNodes": 11}), "node", "tune-node-0-10-abcde"),
        (runtime(), "node", "a-node-0-0-abcde"),
        (jobset({"spec.replicatedJobs": []}), "", ""),
    ],
)
def test_the_longest_name(value, manifest, job, name):
    assert value("[workload.longestName.job, workload.longestName.length]", manifest) == [job, len(name)]


def test_dependencies(value):
    entry = {"name": "driver", "status": "Ready"}
    assert value("workload.dependencies", edit(PAIR, {"spec.replicatedJobs[1].dependsOn": [entry]})) == [
        {
            "job": "workers",
            "jobIndex": 1,
            "name": "driver",
            "spec": entry,
            "path": "spec.replicatedJobs[1].dependsOn[0]",
        }
    ]


def test_only_the_later_of_two_failure_rules_repeats_a_name(value):
    manifest = jobset({"spec.failurePolicy.rules": [{"name": "a"}, {}, {"name": "a"}]})
    facts = value("workload.failureRules.map(rule, [rule.name, rule.repeatsName])", manifest)
    assert facts == [["a", False], ["failurePolicyRule1", False], ["a", True]]


def test_the_coordinator(value):
    manifest = edit(PAIR, {"spec.coordinator": {"replicatedJob": "workers", "podIndex": 1}})
    expression = "workload.coordinators.map(c, [c.address, c.target.?index.orValue(null)])"
    assert value(expression, manifest) == [["llm-workers-0-1.llm", 1]]
    manifest = edit(manifest, {"spec.coordinator.replicatedJob": "absent", "spec.network.subdomain": "net"})
    assert value(expression, manifest) == [["llm-absent-0-1.net", None]]


def test_volume_claims(value):
    policies = [{"templates": [{"metadata": {"name": name}} for name in names]} for names in ("ab", "bc")]
    pod = {f"{POD}.volumes": [{"name": "c"}], f"{POD}.containers[0].volumeMounts": [{"name": "a", "mountPath": "/a"}]}
    facts = (
        "workload.volumeClaims.map(c, [c.generatedName, c.isMounted, c.sharesNameWithClaim, c.sharesNameWithVolume])"
    )
    assert value(facts, jobset({"spec.volumeClaimPolicies": policies} | pod)) == [
        ["a-llm", True, False, False],
        ["b-llm", False, True, False],
        ["b-llm", False, True, False],
        ["c-llm", False, False, True],
    ]


def test_topology_requests_know_their_group(value):
    group = {"kueue.x-k8s.io/podset-group-name": "g"}
    annotations = [group | {"kueue.x-k8s.io/podset-required-topology": "rack"}, {"note": "a"}, group]
    jobs = [
        edit(replicated_job(name), {"template.spec.template.metadata.annotations": own})
        for name, own in zip("abc", annotations, strict=True)
    ]
    facts = "workload.topologyRequests.map(r, [r.job, r.required, r.groupMembers.map(member, member.job)])"
    assert value(facts, jobset({"spec.replicatedJobs": jobs})) == [["a", "rack", ["a", "c"]], ["c", None, ["a", "c"]]]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (f"{POD}.priority", ["replicatedJobs", "replicatedJobs", "template", "template", "priority"]),
        (f"{JOB_SPEC}.parallelism", ["replicatedJobs", "replicatedJobs", "template", "parallelism", ""]),
        (f"{JOB}.replicas", ["replicatedJobs", "replicatedJobs", "replicas", "", ""]),
        (TTL, ["ttlSecondsAfterFinished", "ttlSecondsAfterFinished", "", "", ""]),
    ],
)
def test_a_change_names_the_fields_that_it_lies_in(value, path, fields):
    facts = "workload.changes.map(c, [c.specField, c.field, c.jobField, c.jobSpecField, c.podField])"
    assert value(facts, jobset({path: 5}), jobset()) == [fields]
    assert value(facts, runtime({f"spec.template.{path}": 5}), runtime()) == [["template", *fields[1:]]]


@pytest.mark.parametrize(
    ("fact", "path", "first", "second"),
    [
        ("fieldAddedOrRemoved", "spec.network", {"subdomain": "a"}, {"subdomain": "b"}),
        ("jobFieldAddedOrRemoved", f"{JOB}.dependsOn", [{"name": "a"}], [{"name": "a"}, {"name": "b"}]),
        ("podFieldAddedOrRemoved", f"{POD}.nodeSelector", {"a": "1"}, {"a": "1", "b": "2"}),
    ],
)
def test_a_whole_field_is_told_from_an_edit_inside_it(value, fact, path, first, second):
    facts = f"workload.changes.map(change, change.{fact})"
    assert value(facts, jobset({path: first}), jobset()) == [True]
    assert value(facts, jobset(), jobset({path: first})) == [True]
    assert value(facts, jobset({path: second}), jobset({path: first})) == [False]


def test_a_new_patch_has_changes_that_only_name_it(value):
    patched = trainjob({"spec.runtimePatches": [pod_patch({"nodeSelector": {"name": "a"}})]})
    facts = value("workload.changes.map(change, [change.new, change.onlyNamesPatch])", patched, trainjob())
    assert facts == [["example.com/me", True], ["node", True], ["a", False]]


def test_label_changes(value):
    old, new = jobset({"metadata.labels": {"a": "1", "b": "1"}}), jobset({"metadata.labels": {"b": "1", "c": ""}})
    assert value("workload.labelChanges", new, old) == [
        {"name": "a", "old": "1", "new": "", "path": "metadata.labels.a"}
    ]
    assert value("workload.labelChanges", new) == []


def test_patched_containers(value):
    patch = pod_patch({"containers": [{"name": "node"}], "initContainers": [{"name": "fetch"}]})
    pod = f"spec.runtimePatches[0].trainingRuntimeSpec.template.{POD}"
    facts = value(
        "workload.patchedContainers.map(c, [c.job, c.name, c.path])", trainjob({"spec.runtimePatches": [patch]})
    )
    assert facts == [["node", "node", f"{pod}.containers[0]"], ["node", "fetch", f"{pod}.initContainers[0]"]]


@pytest.mark.parametrize(
    ("resources", "gpus"),
    [
        (None, 8),
        ({"limits": {"cpu": 1}}, 0),
        ({"requests": {"amd.com/gpu": "2"}, "limits": {"amd.com/gpu": 4}}, 2),
        ({"requests": {"amd.com/gpu": 0}, "limits": {"amd.com/gpu": 4}}, 4),
        # Trainer takes `Quantity.Value()`, which rounds up.
        ({"limits": {"example.com/gpu": "500m"}}, 1),
    ],
)
def test_gpus_per_node(value, resources, gpus):
    template = runtime({f"{RUNTIME_POD}.containers[0].resources.limits": {"nvidia.com/gpu": 8}})
    assert value("workload.gpusPerNode", trainjob({"spec.trainer.resourcesPerNode": resources}), None, template) == gpus


def test_gpus_per_node_are_those_of_the_job_that_trains(value):
    limits = "template.spec.template.spec.containers[0].resources.limits"
    (trains,) = runtime()["spec"]["template"]["spec"]["replicatedJobs"]
    jobs = [
        edit(replicated_job("helper", "node"), {limits: {"nvidia.com/gpu": 1}}),
        edit(trains, {limits: {"nvidia.com/gpu": 8}}),
    ]
    template = runtime({"spec.template.spec.replicatedJobs": jobs})
    assert value("workload.gpusPerNode", trainjob(), None, template) == 8
    assert value("workload.gpusPerNode", template) == 8


def test_torchtune(value):
    trainer = {"command": ["tune", "run"], "args": ["model.quantize_base=True"]}
    manifest = trainjob({"spec.runtimeRef.name": "torchtune-llama3.2-1b", "spec.trainer": trainer})
    assert value("workload.torchtune", manifest) == {"model": "llama3_2/1B", "usesLora": False, "usesQlora": True}
    assert value("workload.torchtune", trainjob()) is None


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        (jobset({f"{JOB}.dependsOn": "driver"}), "dependsOn must be a list"),
        (jobset({f"{JOB}.dependsOn": [{}]}), "no such key: name"),
        (jobset({"spec.coordinator": {"podIndex": 1}}), "no such key: replicatedJob"),
        (jobset({"spec.volumeClaimPolicies": [{"templates": [1]}]}), "templates[0] must be a map"),
        (trainjob({"spec.trainer.args": [1]}), "args[0] must be a string"),
        (trainjob({"spec.trainer.resourcesPerNode.limits": {"gpu": "many"}}), "not a quantity"),
    ],
)
def test_a_value_of_the_wrong_type_is_an_error_that_says_so(value, manifest, problem):
    assert problem in value("workload", manifest)


@pytest.mark.parametrize(
    ("expression", "path"),
    [
        ("size(workload.nodeSelectors) == 0", f"{POD}.nodeSelector"),
        ("size(workload.topologyRequests) == 0", f"{JOB_SPEC}.template.metadata.annotations"),
    ],
)
def test_an_old_violation_does_not_excuse_an_edit_of_what_a_field_shows(expression, path):
    rule_set = rules(policies=[policy(validations=[{"name": "none", "expression": expression}])], builtin=False)
    old = jobset({"spec.suspend": True, path: {"kueue.x-k8s.io/podset-group-name": "a"}})
    assert summary(review(edit(old, {f"{path}.more": "b"}), rule_set, old)) == ["Deny mine/none"]
    assert summary(review(edit(old, {f"{POD}.tolerations": [{"key": "a"}]}), rule_set, old)) == ["Warn mine/none"]


def test_volumes(value):
    volume = {"name": "data", "hostPath": {"path": "/data"}}
    pod = "spec.replicatedJobs[1].template.spec.template.spec"
    pointer = "/spec/replicatedJobs/1/template/spec/template/spec/volumes/0"
    assert value("workload.volumes", edit(PAIR, {f"{pod}.volumes": [volume]})) == [
        {"job": "workers", "name": "data", "spec": volume, "path": f"{pod}.volumes[0]", "pointer": pointer}
    ]


def test_the_documented_rule_that_builds_its_items_points_at_the_volume():
    volumes = [{"name": "tmp", "emptyDir": {}}, {"name": "data", "hostPath": {"path": "/data"}}]
    mine = policy(validations=yaml.safe_load(sample("policies", "name: host-path")))
    (finding,) = review(jobset({f"{POD}.volumes": volumes}), rules({}, [mine], False)).findings
    assert (finding.field, finding.message) == (f"{POD}.volumes[1].hostPath", "volume data is a hostPath; use a claim")


def test_a_misspelt_field_of_a_volume_is_a_warning(traingate, write):
    rule = {"name": "r", "forEach": "workload.volumes", "expression": "!has(item.spec.hostPth)"}
    ran = traingate("test", "--strict", write("p/policy.yaml", policy(validations=[rule])).parent)
    assert "did you mean 'hostPath'?" in ran.err
