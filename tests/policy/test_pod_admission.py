"""What a dry run of one pod cannot show. tests/cluster/test_pod_admission.py compares the rest with an API server."""

import pytest

from tests.cluster.admission_cases import LEVEL, named
from tests.manifests import POD, RUNTIME_POD, edit, jobset, replicated_job, runtime, trainjob
from tests.reviewing import review, rules

RULES = rules({"cannotStart": "Deny"})
RESOURCES = f"{POD}.containers[0].resources"
KUEUE = "kueue.x-k8s.io/v1beta2"
NO_RANGES = edit(named("LimitRange", "a"), {"metadata.namespace": "other"})


def found(manifest, *context):
    findings = review(manifest, RULES, context=context).findings
    return [(f.action, f.rule, f.field) for f in findings if f.policy == "pod-admission"]


def cluster_wide(kind, name, api_version, **fields):
    return edit(named(kind, name, api_version, **fields), {"metadata.namespace": ""})


def namespace(level, version="latest"):
    labels = {LEVEL: level, f"{LEVEL}-version": version}
    return edit(cluster_wide("Namespace", "default", "v1"), {"metadata.labels": labels})


def quota(hard, **more):
    return named("ResourceQuota", "team", spec={"hard": hard} | more)


def limit_range(name="sizes", **item):
    return named("LimitRange", name, spec={"limits": [{"type": "Container"} | item]})


def test_the_restricted_standard_names_every_field_to_set():
    assert sorted(field for _, _, field in found(jobset(), namespace("restricted"))) == [
        f"{POD}.containers[0].securityContext.allowPrivilegeEscalation",
        f"{POD}.containers[0].securityContext.capabilities.drop",
        f"{POD}.securityContext.runAsNonRoot",
        f"{POD}.securityContext.seccompProfile",
    ]


@pytest.mark.parametrize(("version", "is_refused"), [("v1.34", True), ("v1.35", False), ("latest", False)])
def test_a_user_namespace_relaxes_the_standards_from_1_35(version, is_refused):
    job = jobset({f"{POD}.hostUsers": False, f"{POD}.containers[0].securityContext.procMount": "Unmasked"})
    assert bool(found(job, namespace("baseline", version))) == is_refused
    fields = [field.rpartition(".")[2] for _, _, field in found(job, namespace("restricted", version))]
    assert "procMount" in fields
    assert ("runAsNonRoot" in fields) == is_refused


def test_a_pod_set_without_pods_is_not_judged():
    assert not found(jobset({"spec.replicatedJobs[0].replicas": 0}), namespace("restricted"), quota({"pods": "0"}))


@pytest.mark.parametrize(("controller", "count"), [("kueue.x-k8s.io/multikueue", 0), ("example.com/budget", 1)])
@pytest.mark.parametrize(
    "checks", [{"admissionChecks": ["c"]}, {"admissionChecksStrategy": {"admissionChecks": [{"name": "c"}]}}]
)
def test_a_queue_with_multikueues_check_runs_the_pods_elsewhere(checks, controller, count):
    job = jobset({f"{POD}.hostPID": True, "metadata.labels": {"kueue.x-k8s.io/queue-name": "gpus"}})
    queues = [
        named("LocalQueue", "gpus", KUEUE, spec={"clusterQueue": "all"}),
        cluster_wide("ClusterQueue", "all", KUEUE, spec=checks),
        cluster_wide("AdmissionCheck", "c", KUEUE, spec={"controllerName": controller}),
    ]
    assert len(found(job, namespace("baseline"), *queues)) == count


def test_of_conflicting_defaults_one_that_works_is_enough():
    ranges = limit_range("a", default={"cpu": "1"}), limit_range("b", default={"cpu": "4"})
    assert not found(jobset({RESOURCES: {"requests": {"cpu": "2"}}}), *ranges)
    assert found(jobset({RESOURCES: {"requests": {"cpu": "8"}}}), *ranges) == [
        ("Deny", "limit-range", f"{RESOURCES}.limits.cpu")
    ]


def test_a_pods_total_is_reported_at_the_container_that_asks_for_most():
    containers = [{"name": f"c{cpu}", "image": "a", "resources": {"limits": {"cpu": cpu}}} for cpu in (1, 3, 2)]
    job, field = jobset({f"{POD}.containers": containers}), f"{POD}.containers[1].resources.limits.cpu"
    assert found(job, limit_range(type="Pod", max={"cpu": "5"}), quota({"cpu": "5"})) == [
        ("Deny", "limit-range", field),
        ("Deny", "quota", field),
    ]


def test_a_value_is_missing_only_if_no_limit_range_could_give_it():
    cpu = quota({"limits.cpu": "100"})
    assert found(jobset(), cpu, NO_RANGES) == found(jobset(), cpu) == [("Deny", "quota", RESOURCES)]
    assert not found(jobset(), cpu, limit_range(default={"cpu": "1"}))


def test_a_quota_with_no_limit_range_beside_it_takes_a_pod_without_resources_as_best_effort():
    job = jobset({RESOURCES: None, "spec.replicatedJobs[0].template.spec.parallelism": 1})
    assert [rule for _, rule, _ in found(job, quota({"pods": "0"}, scopes=["BestEffort"]))] == ["quota"]


def test_overhead_with_no_runtime_class_is_reported_once():
    kata = cluster_wide("RuntimeClass", "kata", "node.k8s.io/v1")
    findings = review(jobset({f"{POD}.overhead": {"cpu": "1"}}), rules(), context=[kata]).findings
    assert [(finding.policy, finding.field) for finding in findings] == [("pod-structure", f"{POD}.overhead")]


def test_a_scope_on_priority_needs_the_default_class_to_be_known():
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "DoesNotExist"}]}
    none_without_class = quota({"pods": "0"}, scopeSelector=scope)
    assert not found(jobset(), none_without_class)
    assert found(jobset(), none_without_class, cluster_wide("PriorityClass", "a", "scheduling.k8s.io/v1", value=1))


@pytest.mark.parametrize(("status", "actions"), [("Complete", []), ("Ready", ["Warn"])])
def test_pod_sets_that_run_one_after_another_do_not_add_up(status, actions):
    second = replicated_job("second") | {"dependsOn": [{"name": "first", "status": status}]}
    job = jobset({"spec.replicatedJobs": [replicated_job("first"), second]})
    assert [action for action, _, _ in found(job, quota({"pods": "3"}))] == actions


@pytest.mark.parametrize(
    ("option", "action"),
    [("--nnodes=2", "Deny"), ("--nnodes 2", "Deny"), ("--nnodes=1:2", None), ("--nnodes=1", None), ("", "Warn")],
)
def test_only_a_gang_over_the_quota_is_certain(option, action):
    job = jobset({f"{POD}.containers[0].command": ["sh", "-c", f"torchrun {option} train.py"]})
    assert [each for each, _, _ in found(job, quota({"pods": "1"}))] == [action] * bool(action)


@pytest.mark.parametrize(
    ("framework", "action"), [("torch", "Deny"), ("jax", "Deny"), ("mpi", "Deny"), ("flux", "Deny"), (None, "Warn")]
)
def test_a_trainjob_is_a_gang_if_its_runtime_has_a_framework(framework, action):
    template = runtime({"spec.mlPolicy": {"numNodes": 1} | ({framework: {}} if framework else {})})
    job = trainjob({"spec.trainer": {"numNodes": 4, "resourcesPerNode": {"limits": {"nvidia.com/gpu": 8}}}})
    assert found(job, template, quota({"requests.nvidia.com/gpu": "16"})) == [
        (action, "quota-total", 'spec.trainer.resourcesPerNode.limits["nvidia.com/gpu"]')
    ]


def test_what_a_runtime_sets_is_reported_at_the_reference_to_it():
    template = runtime({f"{RUNTIME_POD}.hostIPC": True})
    assert found(trainjob(), template, namespace("baseline")) == [("Deny", "pod-security", "spec.runtimeRef")]


@pytest.mark.parametrize("junk", [None, 7, "text", ["text"], [{"a": ["b"]}], {"cpu": ["b"]}], ids=repr)
def test_malformed_objects_and_fields_cause_no_error(junk):
    context = [
        namespace("restricted"),
        named("LimitRange", "a", spec=junk),
        named("LimitRange", "b", spec={"limits": junk}),
        limit_range(min=junk, max=junk, default=junk, defaultRequest=junk, maxLimitRequestRatio=junk),
        named("ResourceQuota", "a", spec={"hard": junk}),
        named("ResourceQuota", "b", spec={"hard": {"cpu": "1"}}),
        quota({"pods": "1"}, scopes=junk, scopeSelector={"matchExpressions": junk}),
        cluster_wide("RuntimeClass", "a", "node.k8s.io/v1", overhead={"podFixed": junk}, scheduling=junk),
        cluster_wide("PriorityClass", "a", "scheduling.k8s.io/v1", value=junk, globalDefault=True),
    ]
    in_context = dict.fromkeys(("sysctls", "seccompProfile", "seLinuxOptions", "procMount", "runAsUser"), junk)
    in_context["capabilities"] = {"add": junk, "drop": junk}
    fields = ("securityContext", "resources", "overhead", "os", "priority", "priorityClassName", "affinity.podAffinity")
    jobs = [jobset({f"{POD}.{field}": junk}) for field in (*fields, "resources.limits", "containers[0].command")]
    jobs.append(jobset({f"{POD}.securityContext": in_context, f"{POD}.containers[0].securityContext": in_context}))
    jobs.append(jobset({"spec.replicatedJobs[0].dependsOn": junk, f"{POD}.runtimeClassName": "a"}))
    for job in jobs:
        findings = [f for f in review(job, RULES, context=context).findings if f.policy == "pod-admission"]
        assert {finding.outcome.name for finding in findings} == {"VIOLATION"}


@pytest.mark.parametrize("amount", ["1e99", "1e999", "9" * 400, "-1", "1n", "0"])
def test_extreme_amounts_cause_no_error(amount):
    job = jobset({RESOURCES: {"requests": {"cpu": "1m"}, "limits": {"cpu": amount}}, f"{POD}.hostPID": True})
    ranges = limit_range("a", maxLimitRequestRatio={"cpu": "2"}), limit_range("b", maxLimitRequestRatio={"cpu": amount})
    findings = review(job, RULES, context=[namespace("baseline"), quota({"limits.cpu": amount}), *ranges]).findings
    assert {finding.outcome.name for finding in findings if finding.policy == "pod-admission"} == {"VIOLATION"}
