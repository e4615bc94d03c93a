"""What `node-fit` says. tests/cluster/test_node_fit.py holds its arithmetic to the real scheduler."""

import functools
import json

import pytest

from tests.manifests import (
    GKE,
    MODE,
    POD,
    TERMS,
    edit,
    flavor,
    jobset,
    replicated_job,
    requirement,
    runtime,
    term,
    trainjob,
)
from tests.reviewing import review, rules, workload_of
from webhook.cluster.files import FileCluster
from webhook.cluster.reads import Reads
from webhook.manifests.document import InputErrors
from webhook.preflight.environment import Environment
from webhook.preflight.nodes import finder
from webhook.preflight.nodes.wording import NodeGroup
from webhook.scheduling.modes import Preemption

GPU, HOSTNAME, ZONE = "nvidia.com/gpu", "kubernetes.io/hostname", "topology.kubernetes.io/zone"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
ANTI_AFFINITY = "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution"
QUEUED = {"metadata.labels": {"kueue.x-k8s.io/queue-name": "gpus"}}
RESERVED = {"key": "reserved", "effect": "NoSchedule"}
FIXED = {"cannotStart": "Deny", "nodes": {"fixed": True}}
A3 = {"name": "a3", "labels": {"pool": "a3"}, "allocatable": {GPU: 8, "cpu": 96}, "maxNodes": 4}


def item(api_version, kind, name, namespace="", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}} | fields


def node(name, labels=None, taints=(), gpus=8, **more):
    allocatable = {"cpu": "96", "memory": "792345676Ki", "pods": "110"} | ({GPU: gpus} if gpus else {}) | more
    manifest = item("v1", "Node", name, spec={"taints": list(taints)}, status={"allocatable": allocatable})
    return edit(manifest, {"metadata.labels": {HOSTNAME: name, "pool": "a3"} | (labels or {})})


TWO = [node("gpu-1", {"rack": "r1"}), node("gpu-2", {"rack": "r2"})]


def pod_set(name="workers", pods=1, gpus=8, pod=None, **more):
    changes = {"containers[0].resources.limits": {GPU: gpus} if gpus else {}} | (pod or {})
    changes = {f"template.spec.template.spec.{path}": value for path, value in changes.items()}
    return (
        edit(replicated_job(name), changes | {"template.spec.parallelism": pods, "template.spec.completions": pods})
        | more
    )


def job(*pod_sets, changes=None, **one):
    return edit(jobset({"spec.replicatedJobs": list(pod_sets or [pod_set(**one)])}), changes)


def shapes(*listed):
    return {"cannotStart": "Deny", "nodes": {"shapes": list(listed)}}


@functools.cache
def _rules(settings):
    return rules(json.loads(settings))


def findings(manifest, context=TWO, settings=None):
    verdict = review(manifest, _rules(json.dumps(settings)), context=context)
    return [finding for finding in verdict.findings if finding.policy == "node-fit"]


def said(manifest, context=TWO, settings=None):
    found = findings(manifest, context, settings)
    assert all(len(finding.message) <= 256 for finding in found)
    return "\n".join(f"{finding.action} {finding.rule}: {finding.message}" for finding in found)


@pytest.mark.parametrize(
    ("pod", "field", "message"),
    [
        ({"nodeSelector.pool": "a33"}, "nodeSelector.pool", "pool=a33, and there is none; did you mean 'a3'?"),
        ({"nodeSelector.pol": "a3"}, "nodeSelector.pol", "did you mean 'pool'?"),
        ({"nodeSelector": {"rack": "r1", HOSTNAME: "gpu-2"}}, f'nodeSelector["{HOSTNAME}"]', "none has these together"),
        ({"nodeName": "gpu-22"}, "nodeName", "which does not exist; did you mean 'gpu-2'?"),
        ({TERMS: [term(requirement("rack", "NotIn", "r1", "r2"))]}, TERMS, "rack NotIn [r1, r2], and there is none"),
        (
            {"resources.limits.memory": "1Ti"},
            "resources.limits.memory",
            "1Ti of memory; the largest node that it can use has 773775Mi",
        ),
        (
            {"containers[0].resources.limits": {"nvidia.com/gpus": 1}},
            'containers[0].resources.limits["nvidia.com/gpus"]',
            "did you mean 'nvidia.com/gpu'?",
        ),
    ],
)
def test_a_pod_that_fits_nowhere_is_told_what_to_change(pod, field, message):
    (finding,) = findings(job(pod=pod))
    assert (finding.rule, finding.field) == ("pod", f"{POD}.{field}")
    assert message in finding.message


def test_the_figure_given_fits_together_with_the_other_requests():
    cluster = [node("gpu"), node("cpu", gpus=0, cpu="256")]
    assert said(job(pod={"containers[0].resources.requests.cpu": 128}), cluster).endswith(
        "asks for 128 CPUs; the largest node with 8 GPUs (nvidia.com/gpu) that it can use has 96"
    )


def test_a_taint_is_blamed_if_the_node_would_otherwise_do():
    assert "their taints are reserved:NoSchedule" in said(job(), [node("gpu", taints=[RESERVED]), node("cpu", gpus=0)])


@pytest.mark.parametrize("key", [GPU, "node.kubernetes.io/unschedulable", "ToBeDeletedByClusterAutoscaler"])
def test_taints_that_pass_or_that_a_plugin_tolerates_are_no_obstacle(key):
    assert said(job(), [node("gpu", taints=[{"key": key, "value": "1", "effect": "NoSchedule"}])]) == ""


@pytest.mark.parametrize(
    ("operator", "value", "is_tolerated"), [("Gt", "900", True), ("Gt", "950", False), ("Lt", "1000", True)]
)
def test_gt_and_lt_compare_the_taints_value_with_the_tolerations(operator, value, is_tolerated):
    nodes = [node("gpu", taints=[{"key": "sla", "value": "950", "effect": "NoSchedule"}])]
    manifest = job(pod={"tolerations": [{"key": "sla", "operator": operator, "value": value}]})
    assert ("their taints are sla=950:NoSchedule" not in said(manifest, nodes)) == is_tolerated


def test_a_pod_that_names_its_node_minds_only_no_execute():
    pinned = job(pod={"nodeName": "gpu"})
    assert said(pinned, [node("gpu", taints=[RESERVED])]) == ""
    assert "reserved:NoExecute" in said(pinned, [node("gpu", taints=[RESERVED | {"effect": "NoExecute"}])])
    assert "at most 1" in said(job(pods=2, pod={"nodeName": "gpu-1"}))


def test_only_what_the_administrator_declares_is_certain():
    assert said(job(gpus=16), settings={"cannotStart": "Deny"}).startswith("Warn pod: as the nodes are now, a pod")
    assert said(job(gpus=16), settings=FIXED).startswith("Deny pod: a pod")
    assert said(job(gpus=16), [], shapes(A3)).startswith("Deny pod: a pod")


@pytest.mark.parametrize(
    "manifest",
    [
        job(gpus=16, pod={"schedulerName": "volcano"}),
        job(gpus=16, changes={"spec.managedBy": "kueue.x-k8s.io/multikueue"}),
        job(pod_set(gpus=16, replicas=0)),
        job(pods=3, changes={"spec.replicatedJobs[0].template.spec.completions": 100}),
        job(pod={TERMS: []}),
        job(pod={TERMS: [term(requirement("pool", "In"))]}),
        job(gpus=16, pod={ANTI_AFFINITY: "a"}),
        job(pod_set(gpus=16, dependsOn="a")),
    ],
)
def test_nothing_is_said_where_nodes_prove_nothing_or_the_pod_is_invalid(manifest):
    assert said(manifest, settings=FIXED) == ""


def test_a_cluster_without_nodes_proves_nothing():
    assert said(job(gpus=16), [], FIXED) == ""


def test_a_resource_that_dra_may_serve():
    def device_class(resource):
        return item("resource.k8s.io/v1", "DeviceClass", "a", spec={"extendedResourceName": resource})

    plain = node("cpu", gpus=0)
    assert said(job(), [plain, device_class(GPU)], FIXED) == ""
    assert said(job(), [plain, device_class("example.com/fpga")], FIXED).startswith("Deny")
    assert said(job(), [plain], FIXED).startswith("Warn")


def test_an_autoscaler_that_shows_leaves_little_to_say():
    scaled = [*TWO, item("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system")]
    assert said(job(pods=3), scaled) == said(job(pod={"nodeSelector.pool": "at-zero"}), scaled) == ""
    assert "has 8" in said(job(gpus=16), scaled)
    assert "at most 2" in said(job(pods=3), scaled, FIXED)
    assert said(job(gpus=16), [node("a", {"karpenter.sh/nodepool": "gpus"})]) == ""


@pytest.mark.parametrize(
    "terms",
    [
        [{}],
        [term(requirement("a", "Exists"), requirement("a", "DoesNotExist"))],
        [term(requirement("a", "Gt", "5"), requirement("a", "Lt", "6")), term(requirement("pool", "NotIn", "a3"))],
        [{"matchFields": [requirement("metadata.name", "In", name) for name in "ab"]}],
    ],
)
def test_a_contradiction_needs_no_nodes(terms):
    pod = {"nodeSelector.pool": "a3", TERMS: terms}
    assert said(job(pod=pod), [], {"cannotStart": "Deny"}).startswith("Deny selector")
    assert said(job(pod=pod | {TERMS: [*terms, term(requirement("a", "Exists"))]}), []) == ""


@pytest.mark.parametrize("mode", ["constrain", "prevent"])
@pytest.mark.parametrize(
    "pod", [{"nodeName": "gone"}, {"nodeSelector.a": "1", TERMS: [term(requirement("a", "In", "2"))]}]
)
def test_what_preemption_says_is_not_repeated(mode, pod):
    verdict = review(job(pod=pod, changes={MODE: mode}), _rules(json.dumps(GKE)), context=TWO)
    assert [finding.policy for finding in verdict.findings] == ["preemption"]


@pytest.mark.parametrize("key", [HOSTNAME, ZONE, "kubernetes.io/arch", "nvidia.com/gpu.product"])
def test_a_shape_may_have_the_labels_that_nobody_lists(key):
    assert said(job(pod={"nodeSelector": {key: "a"}}), [], shapes(A3)) == ""
    assert "there is none" in said(job(pod={"nodeSelector": {key: "a"}}), [], shapes(A3 | {"labels": {key: "b"}}))


def test_a_shape_has_a_label_of_its_own_only_if_it_or_its_nodes_show_it():
    racked = job(pods=4, pod={"nodeSelector.rack": "r9"})
    assert "there is none" in said(racked, [], shapes(A3))
    assert said(racked, [*TWO, node("cpu", {"pool": "cpu"}, gpus=0)], shapes(A3)) == ""


def test_a_shape_does_not_limit_what_it_leaves_out():
    assert (
        said(
            job(pod={"containers[0].resources.requests": {"memory": "9Ti", "ephemeral-storage": "1Ti"}}), [], shapes(A3)
        )
        == ""
    )
    assert said(job(pods=10_000), [], shapes(edit(A3, {"maxNodes": None}))) == ""


def test_nodes_count_towards_their_shape_and_other_nodes_beside_it():
    assert "at most 4" in said(job(pods=6), TWO, shapes(A3))
    assert "at most 5" in said(job(pods=6), [*TWO, node("old", {"pool": "a2"})], shapes(A3))


def apart(key, selector=None, **more):
    selector = selector or {"jobset.sigs.k8s.io/jobset-name": "llm"}
    return {ANTI_AFFINITY: [{"topologyKey": key, "labelSelector": {"matchLabels": selector}} | more]}


def test_anti_affinity_on_shapes():
    assert "at most 4" in said(job(pods=5, gpus=1, pod=apart(HOSTNAME)), [], shapes(A3))
    assert "at most 1" in said(job(pods=2, gpus=1, pod=apart("pool")), [], shapes(A3))
    assert said(job(pods=4, gpus=1, pod=apart(ZONE)), [], shapes(A3)) == ""


@pytest.mark.parametrize("more", [{"matchLabelKeys": ["batch.kubernetes.io/job-name"]}, {"mismatchLabelKeys": ["a"]}])
def test_anti_affinity_that_may_hold_only_between_some_pods(more):
    assert said(job(pod_set(gpus=1, replicas=3, pod=apart(HOSTNAME, **more)))) == ""


def exclusive(key, pods, replicas, **annotations):
    return job(
        pod_set(pods=pods, gpus=4, replicas=replicas), changes={"metadata.annotations": {EXCLUSIVE: key} | annotations}
    )


def test_exclusive_topology_needs_a_domain_that_holds_each_job():
    assert said(exclusive("rack", 2, 2)) == ""
    assert said(exclusive("rack", 1, 3)).endswith("there is room for at most 2 such replicas")
    assert said(exclusive("rack", 3, 1)).endswith("the largest can hold 2 pods")
    assert said(exclusive("rak", 1, 1)).endswith("did you mean 'rack'?")
    assert said(exclusive("rack", 1, 3, **{"alpha.jobset.sigs.k8s.io/node-selector": "true"})) == ""
    assert said(exclusive("rack", 4, 2), [], shapes(A3)) == ""
    assert said(exclusive("pool", 1, 2), [], shapes(A3)).endswith("at most 1 such replica")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"pods": 2}, {"gpus": 1}, "need 17 GPUs (nvidia.com/gpu) at once; the nodes that they can use have 16"),
        ({"pods": 2, "gpus": 5}, {"gpus": 6}, "need 5 GPUs (nvidia.com/gpu) on one node 3 times at once"),
        ({"pods": 2, "gpus": 0, "pod": apart("rack")}, {"gpus": 0, "pod": apart("rack")}, "one for each rack; 2 fit"),
        ({"pod": {"nodeSelector.rack": "r1"}}, {"gpus": 1, "pod": {"nodeSelector.rack": "r1"}}, "can use have 8"),
    ],
)
def test_pod_sets_that_fit_only_one_at_a_time(first, second, message):
    def waiting(status):
        return job(pod_set("a", **first), pod_set("b", **second, dependsOn=[{"name": "a", "status": status}]))

    assert message in said(waiting("Ready"))
    assert said(waiting("Complete")) == ""


def test_pod_sets_share_host_ports_by_number_and_protocol():
    def using(name, **port):
        return pod_set(name, pods=2, gpus=0, pod={"containers[0].ports": [{"containerPort": 1, "hostPort": 80} | port]})

    assert "need 4 nodes at once" in said(job(using("a"), using("b")))
    assert said(job(using("a"), using("b", protocol="UDP"))) == said(job(using("a"), using("b", hostPort=81))) == ""


def test_a_trainjob_is_told_of_its_own_field():
    tune = trainjob({"spec.trainer": {"numNodes": 2, "resourcesPerNode": {"limits": {GPU: 16}}}})
    (finding,) = findings(tune, [*TWO, runtime()])
    assert finding.field.startswith("spec.trainer.resourcesPerNode")
    tune = trainjob({"spec.trainer.numNodes": 2})
    apart_runtime = runtime({"spec.template.metadata.annotations": {EXCLUSIVE: "rak"}})
    assert "did you mean 'rack'?" in findings(tune, [*TWO, apart_runtime])[0].message


def queues(*flavors, **more):
    quotas = [{"name": each["metadata"]["name"], "resources": [{"name": GPU, "nominalQuota": 99}]} for each in flavors]
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": [GPU], "flavors": quotas}]} | more
    return [
        item("kueue.x-k8s.io/v1beta2", "LocalQueue", "gpus", "default", spec={"clusterQueue": "all"}),
        item("kueue.x-k8s.io/v1beta2", "ClusterQueue", "all", spec=spec),
        *(edit(each, {"metadata.namespace": ""}) for each in flavors),
    ]


def test_a_queued_pod_gets_its_flavors_tolerations():
    tainted, queued = [node("gpu", taints=[RESERVED])], job(changes=QUEUED)
    assert said(queued, tainted) == ""
    assert said(queued, tainted + queues(flavor("a3", {}, [RESERVED]))) == ""
    assert "reserved:NoSchedule" in said(queued, tainted + queues(flavor("a3", {})))


def test_the_nodes_of_a_flavor_with_too_little_quota_do_not_count():
    local, cluster_queue, *flavors = queues(flavor("a3", {"pool": "a3"}), flavor("a4", {"pool": "a4"}))
    small = edit(cluster_queue, {"spec.resourceGroups[0].flavors[0].resources[0].nominalQuota": 8})
    cluster = [*TWO, local, small, *flavors]
    assert said(job(pods=1, changes=QUEUED), cluster) == ""
    assert said(job(pods=2, changes=QUEUED), cluster).endswith(
        "with flavor a4 (a3 can never give it enough quota), needs a node with pool=a4, and there is none"
    )


def test_a_pod_that_its_mode_keeps_off_the_nodes_is_told_the_mode():
    settings = {"preemption": {"providers": ["gke"], "defaultMode": "constrain"}}
    assert said(job(), TWO, settings).endswith("(its preemption mode is constrain, so it runs only on spot nodes)")


def test_a_pod_set_is_not_split_between_flavors():
    cluster = TWO + queues(flavor("first", {"rack": "r1"}), flavor("second", {"rack": "r2"}))
    assert said(job(pod_set("a"), pod_set("b"), changes=QUEUED), cluster) == ""
    assert "at most 1" in said(job(pods=2, changes=QUEUED), cluster)


@pytest.mark.parametrize("controller", ["multikueue", "provisioning-request"])
def test_an_admission_check_may_find_other_nodes(controller):
    check = item(
        "kueue.x-k8s.io/v1beta2", "AdmissionCheck", "c", spec={"controllerName": f"kueue.x-k8s.io/{controller}"}
    )
    checked = queues(flavor("a3", {}), admissionChecksStrategy={"admissionChecks": [{"name": "c"}]})
    assert said(job(pods=3, changes=QUEUED), [*TWO, check, *checked]) == ""


@pytest.mark.parametrize(
    "path",
    [
        "metadata.labels",
        "metadata.labels.pool",
        "spec.taints",
        "status.allocatable",
        "status.allocatable.cpu",
        "status",
    ],
)
@pytest.mark.parametrize("value", [None, 5, "a", ["a", {"effect": []}], {"a": []}])
def test_a_malformed_node_stops_nothing(path, value):
    pod = {"nodeSelector.pool": "a3", "containers[0].resources.requests.cpu": 1}
    assert said(job(pod=pod), [*TWO, edit(node("odd"), {path: value})]) == ""


def test_the_groups_for_explain():
    cluster = [
        *TWO,
        node("small", gpus=2),
        node("cpu", gpus=0),
        node("held", taints=[RESERVED]),
        node("other", {"pool": "b"}),
    ]
    environment = Environment(Reads(FileCluster(cluster), 0), "default", Preemption(), "")
    (fit,) = finder.assess_nodes(workload_of(job(gpus=4, pod={"nodeSelector.pool": "a3"})), environment).pod_sets
    assert fit.placements[0].most_pods == 4
    assert fit.placements[0].groups == (
        NodeGroup("gpu-1", False, 2, 2, ""),
        NodeGroup("other", False, 1, 0, "the nodeSelector or the required affinity does not match"),
        NodeGroup("held", False, 1, 0, "the taint reserved:NoSchedule is not tolerated"),
        NodeGroup("cpu", False, 1, 0, "a pod asks for 4 GPUs (nvidia.com/gpu), and there is none"),
        NodeGroup("small", False, 1, 0, "a pod asks for 4 GPUs (nvidia.com/gpu), and a node has at most 2"),
    )


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"allocatable.memory": "1800GB"}, "memory must be a quantity"),
        ({"allocatable.cpus": 4}, "did you mean 'cpu'?"),
        ({"labels.pool": "a 3"}, "not a valid label"),
        ({"taints": [{"key": "a", "effect": "NoSchedul"}]}, "did you mean 'NoSchedule'?"),
        ({"maxNodes": -1}, "maxNodes"),
        ({"name": "a3"}, "already a shape named 'a3'"),
    ],
)
def test_a_slip_in_a_shape_is_an_error_with_its_place(change, error):
    with pytest.raises(InputErrors) as raised:
        rules(shapes(A3, edit(A3, {"name": "b"} | change)))
    assert error in str(raised.value)
    assert "config.json:1" in str(raised.value)
