"""What pods ask for, where they may land and what they pull, as the view has it."""

import pytest

from tests.manifests import (
    ANY_PODS,
    GKE,
    MODE,
    POD,
    RUNTIME_POD,
    SPOT,
    SPOT_TOLERATION,
    TERMS,
    edit,
    jobset,
    policy,
    replicated_job,
    requirement,
    runtime,
    term,
    trainjob,
)
from tests.reviewing import review, rules, summary
from tests.workload.test_view import value  # noqa: F401

GPU = "nvidia.com/gpu"


def asking(name="c", **resources):
    return {"name": name, "image": "trainer:1", "resources": resources}


@pytest.fixture
def of_pod(value):  # noqa: F811
    return lambda expression, **pod: value(expression, jobset({f"{POD}.{key}": item for key, item in pod.items()}))


def test_a_pod_that_asks_for_nothing_still_has_cpu_and_memory(of_pod):
    assert of_pod("[workload.requests, workload.gpus]") == [{"cpu": "0", "memory": "0"}, 0]


def test_a_limit_stands_in_for_a_missing_request(of_pod):
    containers = [asking(requests={"cpu": "500m"}, limits={"cpu": 4, "memory": "1.5Gi", GPU: "8"})]
    assert of_pod("[workload.pods[0].requests, workload.requests]", containers=containers) == [
        {"cpu": "500m", "memory": "1536Mi", GPU: "8"},
        {"cpu": "1", "memory": "3Gi", GPU: "16"},
    ]
    assert of_pod("workload.requests.cpu.asInteger()", containers=containers) == 1


@pytest.mark.parametrize(("restart", "gpus"), [({}, 3), ({"restartPolicy": "Always"}, 5)])
def test_an_init_container_adds_up_only_if_it_is_a_sidecar(of_pod, restart, gpus):
    first = [asking("first", limits={GPU: 3}) | restart]
    assert of_pod("workload.pods[0].gpus", containers=[asking(limits={GPU: 2})], initContainers=first) == gpus


@pytest.mark.parametrize(
    ("resource", "gpus"),
    [("amd.com/gpu", 2), ("nvidia.com/mig-1g.5gb", 2), ("gpu.intel.com/xe", 2), ("example.com/gpu-mem", 0)],
)
def test_what_counts_as_a_gpu(of_pod, resource, gpus):
    assert of_pod("workload.pods[0].gpus", containers=[asking(limits={resource: 2})]) == gpus


def test_resources_of_the_wrong_type_fail_the_rule_that_adds_them_up(of_pod):
    assert "resources.limits must be a map" in of_pod("workload.gpus", resources={"limits": "8"})


def test_every_pod_of_every_job_counts(value):  # noqa: F811
    def job(name, replicas, gpus):
        changes = {"replicas": replicas, "template.spec.template.spec.containers": [asking(limits={GPU: gpus})]}
        return edit(replicated_job(name), changes)

    jobs = [job("a", 3, 8), job("b", 1, 1), job("c", 0, 8), job("d", -1, 8)]
    assert value("workload.gpus", jobset({"spec.replicatedJobs": jobs})) == 3 * 2 * 8 + 2


def test_a_trainjob_counts_its_nodes(value):  # noqa: F811
    template = runtime({f"{RUNTIME_POD}.containers[0].resources.limits": {GPU: 4}})
    assert value("workload.gpus", trainjob({"spec.trainer.numNodes": 5}), template=template) == 20


@pytest.mark.parametrize("expression", ["workload.gpus < 1", "size(workload.requests) < 3"])
def test_without_its_runtime_a_trainjobs_total_is_unchecked(expression):
    verdict = review(trainjob(), rules({}, [policy(validations=[{"name": "r", "expression": expression}])], False))
    assert "not checked in full: mine" in verdict.unchecked[0]


def test_a_missing_runtime_is_reported_once_with_the_policies_of_both_calls():
    mutation = {"name": "m", "forEach": "workload.containers", "defaults": "{'tty': true}"}
    rule = {"name": "r", "expression": "workload.gpus < 1"}
    policies = [policy("both", mutations=[mutation], validations=[rule]), policy("checks", validations=[rule])]
    (reason,) = review(trainjob(), rules({}, [*policies, policy("mutates", mutations=[mutation])], False)).unchecked
    assert sorted(reason.partition("not checked in full: ")[2].split(", ")) == ["both", "checks", "mutates"]


def test_a_rule_about_other_requests_needs_no_runtime():
    rule = {"name": "r", "expression": "size(workload.preemption.requests) > 0"}
    verdict = review(trainjob(), rules({}, [policy(kinds=["TrainJob"], validations=[rule])], False))
    assert (summary(verdict), verdict.unchecked) == (["Deny mine/r"], [])


CAPACITY = "karpenter.sh/capacity-type"
KARPENTER = {"preemption": {"providers": ["karpenter"]}}
TAINTED = {"preemption": {"providers": ["karpenter"], "tolerations": [{"key": "spot", "operator": "Exists"}]}}
UNPATCHED = GKE | {"policies": {"preemption": {"enabled": False}}}
SELECTS = {f"{POD}.nodeSelector": {SPOT: "true"}}
TOLERATES = {f"{POD}.tolerations": [SPOT_TOLERATION]}
PREFERRED = f"{POD}.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize(
    ("config", "changes", "may_spot"),
    [
        (GKE, {}, False),
        (GKE, SELECTS, True),
        (GKE, TOLERATES, True),
        (GKE, {f"{POD}.tolerations": [{"operator": "Exists"}]}, True),
        (GKE, {f"{POD}.{TERMS}": [term(requirement("zone", "In", "a")), term(requirement(SPOT, "Exists"))]}, True),
        (GKE, {PREFERRED: [{"weight": 1, "preference": term(requirement(SPOT, "In", "true"))}]}, True),
        (GKE, TOLERATES | {f"{POD}.nodeSelector": {"cloud.google.com/gke-provisioning": "standard"}}, False),
        (GKE, {f"{POD}.nodeName": "any"}, True),
        (GKE, {MODE: "allow"}, True),
        (GKE, {MODE: "constrain"}, True),
        (GKE, SELECTS | {MODE: "prevent"}, False),
        (UNPATCHED, SELECTS | {MODE: "prevent"}, True),
        (UNPATCHED, {MODE: "allow"}, False),
        (KARPENTER, {}, True),
        (KARPENTER, {MODE: "allow", f"{POD}.nodeSelector": {CAPACITY: "on-demand"}}, False),
        (KARPENTER, {f"{POD}.{TERMS}": [term(requirement(CAPACITY, "NotIn", "spot"))]}, False),
        (TAINTED, {}, False),
        (TAINTED, {f"{POD}.tolerations": [{"key": "spot", "operator": "Exists"}]}, True),
        ({}, {}, False),
        ({}, SELECTS, True),
    ],
)
def test_mutations_and_validations_agree_on_whether_a_pod_may_land_on_spot(config, changes, may_spot):
    mine = policy(
        validations=[{"name": "spot", "report": "workload.pods.filter(p, p.maySpot)"}],
        mutations=[
            {"name": "mark", "defaults": "{'metadata': {'labels': {'spot': string(workload.pods[0].maySpot)}}}"}
        ],
    )
    verdict = review(jobset(changes), rules(ANY_PODS | config, [mine]))
    assert ("Deny mine/spot" in summary(verdict)) == may_spot
    assert verdict.object["metadata"]["labels"]["spot"] == str(may_spot).lower()


def test_a_pod_that_selects_spot_itself_has_no_mode_and_yet_may_spot(of_pod):
    expression = "workload.pods.map(p, [p.preemption.mode, p.maySpot])"
    assert of_pod(expression, nodeSelector={SPOT: "true"}) == [["none", True]]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("python", ["docker.io", "library/python", "", "", ""]),
        ("python:3.12", ["docker.io", "library/python", "3.12", "", ":3.12"]),
        ("team/tool:1", ["docker.io", "team/tool", "1", "", ":1"]),
        ("index.docker.io/python", ["docker.io", "library/python", "", "", ""]),
        ("localhost/tool", ["localhost", "tool", "", "", ""]),
        ("cache:5000/a/b", ["cache:5000", "a/b", "", "", ""]),
        ("Example.com/a:1@sha256:ab", ["example.com", "a", "1", "sha256:ab", ":1@sha256:ab"]),
        ("example.com/a@sha256:ab", ["example.com", "a", "", "sha256:ab", "@sha256:ab"]),
    ],
)
def test_the_parts_of_an_image(of_pod, text, parts):
    expression = "workload.images.map(i, [i.registry, i.repository, i.tag, i.digest, i.version])"
    assert of_pod(expression, containers=[{"name": "c", "image": text}]) == [parts]


def test_a_volume_may_have_an_image_and_a_container_may_lack_one(of_pod):
    volumes = [{"name": "tmp", "emptyDir": {}}, {"name": "weights", "image": {"reference": "example.com/w:1"}}]
    assert of_pod("workload.images.map(i, [i.name, i.path])", containers=[{"name": "c"}], volumes=volumes) == [
        ["weights", f"{POD}.volumes[1].image.reference"]
    ]


def test_each_container_has_its_own_gpus(of_pod):
    containers = [
        asking("a", limits={GPU: 2}),
        asking("b", requests={"amd.com/gpu": 1}),
        asking("c", limits={"cpu": 1}),
    ]
    pod = {"containers": containers, "initContainers": [asking("d", limits={GPU: 8})]}
    assert dict(of_pod("workload.containers.map(c, [c.name, c.gpus])", **pod)) == {"a": 2, "b": 1, "c": 0, "d": 8}


def test_a_container_has_the_gpus_of_the_claims_that_it_names(value):  # noqa: F811
    request = {"name": "r", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 4}}
    template = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": "four"}}
    template["spec"] = {"spec": {"devices": {"requests": [request]}}}
    pod = {
        f"{POD}.containers": [asking("a", claims=[{"name": "g"}]), asking("b")],
        f"{POD}.resourceClaims": [{"name": "g", "resourceClaimTemplateName": "four"}],
    }
    assert value("workload.containers.map(c, c.gpus)", jobset(pod), template=template) == [4, 0]


def test_the_gpus_of_a_container_are_counted_only_for_a_rule_that_reads_them(monkeypatch):
    monkeypatch.delattr("webhook.view.totals.gpus_of_pod")
    each = {"name": "r", "forEach": "workload.containers.filter(c, has(c.spec.image))"}
    mine = policy(validations=[each | {"expression": "false"}], mutations=[each | {"defaults": "{'tty': true}"}])
    assert summary(review(jobset(), rules({}, [mine], False))) == ["Deny mine/r"]
