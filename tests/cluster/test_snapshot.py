"""`traingate snapshot`, against `check --live`."""

import pytest
import yaml

from sandbox import installs
from sandbox.cluster import Cluster
from sandbox.processes import wait_for
from tests.hardware import HOST, claim_template, node
from tests.manifests import POD, config, edit, runtime, trainjob
from tests.queues import GPUS, PODSET, cluster_queue, in_namespace, kueue_object, pod_set, queued
from webhook.cluster.live_inventory import ListedInventory

NAMESPACE = "snapshot"
VALUE = "do-not-copy"
LIMITS = {"limits": {GPUS: 8}}
CAP = config({"policies": {"gpu-cap": {"enabled": True, "params": {"maximum": 32}}}})


def core(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}} | fields


def cluster_wide(item):
    return edit(item, {"metadata.namespace": None})


CONTEXT = [
    *(node(f"snapshot-{index}", {"pool": "snapshot", "rack": f"r{index // 2}"}, **{GPUS: 8}) for index in range(4)),
    kueue_object("Topology", NAMESPACE, levels=[{"nodeLabel": "rack"}, {"nodeLabel": HOST}]),
    kueue_object("ResourceFlavor", NAMESPACE, nodeLabels={"pool": "snapshot"}, topologyName=NAMESPACE),
    cluster_queue({NAMESPACE: {GPUS: 32, "cpu": 100}}, name=NAMESPACE),
    *in_namespace([kueue_object("LocalQueue", "team", clusterQueue=NAMESPACE), runtime()], NAMESPACE),
    *in_namespace(
        [claim_template("eight", {"name": "r", "exactly": {"deviceClassName": "gpu.example.com", "count": 8}})],
        NAMESPACE,
    ),
    cluster_wide(core("StorageClass", NAMESPACE, "storage.k8s.io/v1", provisioner="example.com/disk")),
    core("ConfigMap", "settings", data={"rate": VALUE}),
    core("Secret", "token", stringData={"token": VALUE}),
    core("LimitRange", "range", spec={"limits": [{"type": "Container", "max": {"cpu": "4"}}]}),
]


def job(name, count=2, annotations=None, resources=LIMITS, changes=None, **pod):
    return edit(queued(pod_set("w", count, resources, annotations, **pod)), {"metadata.name": name} | (changes or {}))


def variable(source, name, key):
    return {f"{POD}.containers[0].env": [{"name": "A", "valueFrom": {source: {"name": name, "key": key}}}]}


JOBS = [
    job("sound", changes=variable("configMapKeyRef", "settings", "rate")),
    job("rack", 3, {f"{PODSET}required-topology": "rack"}),
    job("quota", 5),
    job("queue", changes={"metadata.labels": {"kueue.x-k8s.io/queue-name": "tema"}}),
    job("key", changes=variable("configMapKeyRef", "settings", "rat")),
    job("secret", changes=variable("secretKeyRef", "tokn", "token")),
    job("claims", 5, resources={}, resourceClaims=[{"name": "g", "resourceClaimTemplateName": "eight"}]),
    # The cluster has no object of these kinds.
    job(
        "classes", runtimeClassName="absent", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "absent"}}]
    ),
    trainjob(),
    trainjob({"metadata.name": "lost", "spec.runtimeRef.name": "absent"}),
]


@pytest.fixture(scope="module")
def cluster(need, tmp_path_factory):
    """One of its own, since its Nodes would change what other tests are told."""
    with Cluster(tmp_path_factory.mktemp("snapshot")) as running:
        running.install_queue_crds()
        installs.apply(running, [installs.namespace(NAMESPACE), *CONTEXT])
        yield running


@pytest.fixture
def findings(traingate, write):
    def run(*options, namespace=NAMESPACE):
        files = write("jobs.yaml", *JOBS), "-c", write("config.yaml", CAP)
        results = traingate("check", *files, "-n", namespace, "-o", "json", *options).json()["results"]
        return {result["name"]: (result["findings"], result["unchecked"]) for result in results}

    return run


def rules_of(found):
    return {f"{finding['policy']}/{finding['rule']}" for own, _ in found.values() for finding in own}


@pytest.mark.parametrize("scope", [("-n", NAMESPACE), ("-A",)])
def test_it_gives_the_findings_of_the_cluster_and_has_each_kind_that_they_read(
    cluster, traingate, write, findings, monkeypatch, scope
):
    read, listed = set(), ListedInventory._listed
    monkeypatch.setattr(
        ListedInventory, "_listed", lambda self, kind, *rest: read.add(kind) or listed(self, kind, *rest)
    )
    live = findings("--live", f"--kubeconfig={cluster.kubeconfig}")
    ran = traingate("snapshot", *scope, "--no-cluster-config", f"--kubeconfig={cluster.kubeconfig}")

    assert (ran.status, ran.err) == (0, "")
    assert findings("--context", write("snapshot.yaml", ran.out)) == live
    assert live["sound"] == ([], [])
    assert rules_of(live) >= {"node-fit/topology", "queue/quota", "queue/local-queue", "gpu-cap/total"}
    assert rules_of(live) >= {
        f"references/{rule}" for rule in ("key", "secret", "device-class", "runtime-class", "claim")
    }
    installed = set(cluster.kubectl("api-resources", "-o", "name").stdout.split())
    saved = {(entry["group"], entry["kind"]) for entry in next(yaml.safe_load_all(ran.out))["listed"]}
    assert {kind.identity for kind in read if kind.full_name in installed} <= saved
    assert VALUE not in ran.out
    assert "ZG8tbm90LWNvcHk" not in ran.out


def test_it_says_nothing_of_a_namespace_that_it_does_not_have(cluster, traingate, write, findings):
    snapshot = write("snapshot.yaml", traingate("snapshot", "-n", NAMESPACE, f"--kubeconfig={cluster.kubeconfig}").out)
    said = rules_of(findings("--context", snapshot, namespace="other"))
    assert said.isdisjoint({"queue/local-queue", "references/config-map", "references/claim", "references/secret"})


def test_a_policy_is_never_shown_what_was_trimmed(cluster, traingate, write, findings):
    spec = {
        "reads": [{"apiVersion": "v1", "kind": "ConfigMap"}],
        "validations": [
            {
                "name": "rate",
                "expression": "cluster.get('ConfigMap', request.namespace, 'settings').data.rate != ''",
            }
        ],
    }
    policy = write(
        "own.yaml",
        {"apiVersion": "traingate.dev/v1alpha1", "kind": "Policy", "metadata": {"name": "own"}, "spec": spec},
    )
    ran = traingate("snapshot", "-n", NAMESPACE, "-p", policy, f"--kubeconfig={cluster.kubeconfig}")
    found, (unchecked,) = findings("--context", write("snapshot.yaml", ran.out), "-p", policy)["sound"]
    assert VALUE not in ran.out
    assert found == []
    assert "only some fields of ConfigMaps" in unchecked


def test_a_user_with_few_rights_is_told_what_it_lacks(cluster, traingate, write, findings):
    cluster.kubectl("create", "serviceaccount", "reader", "-n", NAMESPACE)
    arguments = "snapshot", "-n", NAMESPACE, f"--kubeconfig={cluster.kubeconfig_of_account(NAMESPACE, 'reader')}"
    assert traingate(*arguments).status == 2
    cluster.kubectl("create", "role", "reader", "--verb=list", "--resource=localqueues", "-n", NAMESPACE)
    cluster.kubectl(
        "create", "rolebinding", "reader", "--role=reader", f"--serviceaccount={NAMESPACE}:reader", "-n", NAMESPACE
    )
    question = "auth", "can-i", "list", "localqueues", "-n", NAMESPACE, f"--as=system:serviceaccount:{NAMESPACE}:reader"
    wait_for(lambda: cluster.kubectl(*question, check=False).returncode == 0, "the role to be in force")
    ran = traingate(*arguments)
    assert ran.status == 0, ran.err
    assert "you may not list" in ran.err
    assert "nodes" in ran.err
    said = rules_of(findings("--context", write("snapshot.yaml", ran.out)))
    assert {rule for rule in said if rule.startswith(("queue", "references", "node-fit"))} == {"queue/local-queue"}
