"""What AKS, GKE and EKS ask of the chart, tried with Helm on a real API server, scheduler and controller manager."""

import contextlib
import json

import pytest

from sandbox.kubelet import Kubelet
from sandbox.processes import wait_for
from tests import released
from tests.cluster.release import CHART, CONFIGURATIONS, Release, Replica
from tests.cluster.test_chart import minimum, steady_traffic
from tests.manifests import at, requirement

ENFORCERS_TERMS = [
    requirement("control-plane", "NotIn", "true"),
    requirement("kubernetes.azure.com/managedby", "NotIn", "aks"),
]


@pytest.fixture
def cluster(need, bare_cluster):
    need("helm")
    return bare_cluster


@pytest.fixture
def released_chart(tmp_path):
    try:
        return released.unpack(tmp_path, released.FIRST_COMMIT).chart
    except released.NoHistory as error:
        pytest.skip(str(error))


def configurations(release):
    return [release.get(f"{plural}/traingate") for plural in CONFIGURATIONS.split(",")]


def selectors(release):
    return [
        at(hook, "namespaceSelector.matchExpressions") for one in configurations(release) for hook in one["webhooks"]
    ]


def enforce_as_aks(release):
    """Does what AKS's Admissions Enforcer does, under the name of its field manager."""
    for configuration in configurations(release):
        if at(configuration, 'metadata.annotations["admissions.enforcer/disabled"]') == "true":
            continue
        patch = [
            {"op": "add", "path": f"/webhooks/{index}/namespaceSelector/matchExpressions/-", "value": term}
            for index in range(len(configuration["webhooks"]))
            for term in ENFORCERS_TERMS
        ]
        flags = "--type=json", "--field-manager=admissionsenforcer", f"--patch={json.dumps(patch)}"
        release.kubectl("patch", configuration["kind"], "traingate", *flags)


def excluding(*namespaces):
    return [[requirement("kubernetes.io/metadata.name", "NotIn", *namespaces)]] * 4


def test_an_upgrade_on_aks_meets_no_conflict(cluster):
    with Release(cluster) as release:
        enforce_as_aks(release)
        release.upgrade({"webhook": {"excludeNamespaces": ["other"]}})
        assert selectors(release) == excluding(release.namespace, "other")


def test_selectors_that_aks_has_rewritten_are_taken_back_once_and_no_review_fails(cluster, released_chart):
    if cluster.helm("version", "--short").stdout < "v4":
        pytest.skip("only Helm 4 applies on the server")
    # The released chart does not grant what the inventory reads, which these replicas only log.
    with Release(cluster, minimum(0) | {"workers": 1}, released_chart) as release, Replica(release):
        enforce_as_aks(release)
        release.chart = CHART
        with steady_traffic(cluster) as traffic:
            with pytest.raises(RuntimeError, match="admissionsenforcer"):
                release.upgrade({})
            traffic.flow()
            release.upgrade({}, "--force-conflicts")
            enforce_as_aks(release)
            release.upgrade({"webhook": {"excludeNamespaces": ["other"]}})
            traffic.flow()
        assert selectors(release) == excluding(release.namespace, "other")
    assert traffic.failures == []


@pytest.mark.parametrize(
    ("version", "port", "advice"),
    [
        ("v1.33.5-gke.1080000", 8443, "--set containerPort=10250"),
        ("v1.33.5-gke.1080000", 10250, None),
        ("v1.33.5-eks-113cf36", 10250, "Fargate"),
        ("v1.33.5-eks-113cf36", 8443, None),
    ],
)
def test_the_notes_warn_of_a_port_that_the_provider_may_not_allow(cluster, write, version, port, advice):
    """`helm template` prints no notes and `helm install` takes no version, so a manifest carries them."""
    notes = (CHART / "templates/NOTES.txt").read_text()
    for name in ("Chart.yaml", "values.yaml", "templates/_helpers.tpl"):
        write(f"chart/{name}", (CHART / name).read_text())
    write("chart/templates/_notes.tpl", '{{ define "notes" }}' + notes + "{{ end }}")
    chart = write("chart/templates/notes.yaml", 'notes: {{ include "notes" . | toJson }}').parents[1]
    text = cluster.helm("template", "a", chart, f"--kube-version={version}", f"--set=containerPort={port}").stdout
    assert "traingate doctor --name a-traingate" in text
    assert advice in text if advice else "This is" not in text


@pytest.fixture
def two_nodes(need, cluster):
    """Deployments get their pods and Services their endpoints. No pod runs, and nothing connects to one."""
    need("kube-scheduler", "kube-controller-manager")
    with contextlib.ExitStack() as running:
        controllers = "deployment", "replicaset", "endpointslice", "garbagecollector"
        running.callback(cluster.start_controller_manager(*controllers).stop)
        running.callback(cluster.start_scheduler().stop)
        kubelet = Kubelet(cluster)
        running.callback(cluster.kubectl, "delete", "nodes", "--all")
        running.callback(cluster.kubectl, "delete", "pods", "--all", "--all-namespaces", "--force")
        for name in ("a", "b"):
            kubelet.add_node(name, {}, [])
        yield kubelet


def pods_of(release):
    return release.cluster.call("GET", f"/api/v1/namespaces/{release.namespace}/pods").json()["items"]


def start_pods(release, count):
    """Waits for that many pods, and reports each as ready at an address of the range kept for documentation."""
    wait_for(lambda: len(pods_of(release)) == count, f"{count} pods")
    for number, pod in enumerate(pods_of(release), 1):
        address = pod["status"].get("podIP") or f"192.0.2.{10 * count + number}"
        status = {"podIP": address, "podIPs": [{"ip": address}]}
        release.kubectl(
            "patch", "pod", at(pod, "metadata.name"), "--subresource=status", "-p", json.dumps({"status": status})
        )


def test_old_and_new_pods_are_both_reachable_while_the_port_changes(cluster, two_nodes, released_chart):
    def served_ports():
        slices = release.get("endpointslices")["items"]
        return {port["port"] for one in slices if one["endpoints"] for port in one["ports"]}

    with Release(cluster, {"networkPolicy": {"enabled": True}}, released_chart) as release:
        start_pods(release, 2)
        release.chart = CHART
        release.upgrade({"containerPort": 10250})
        start_pods(release, 3)
        wait_for(lambda: served_ports() == {8443, 10250}, "the Service to lead to both ports")
        (allowed,) = at(release.get("networkpolicy/traingate"), "spec.ingress[0].ports")
        for pod in pods_of(release):
            (port,) = at(pod, "spec.containers[0].ports")
            assert allowed["port"] in (port["name"], port["containerPort"])
            assert f"--bind=0.0.0.0:{port['containerPort']}" in at(pod, "spec.containers[0].args")


def test_on_the_hosts_network_a_rollout_ends_without_a_spare_node_and_keeps_a_replica(cluster, two_nodes):
    def is_ready(pod):
        return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]

    def has_rolled_to(tag):
        pods = pods_of(release)
        ready_counts.append(sum(map(is_ready, pods)))
        return [(is_ready(pod), at(pod, "spec.containers[0].image")) for pod in pods] == [
            (True, f"traingate:{tag}")
        ] * 2

    release, ready_counts = Release(cluster, {"hostNetwork": True, "image": {"tag": "old"}}), []
    cluster.kubectl(
        "label", "namespace", release.namespace, "--overwrite", "pod-security.kubernetes.io/enforce=privileged"
    )
    with two_nodes, release:
        wait_for(lambda: has_rolled_to("old"), "the first pods")
        ready_counts.clear()
        release.upgrade({"image": {"tag": "new"}})
        wait_for(lambda: has_rolled_to("new"), "the rollout")
        assert min(ready_counts) >= 1
        placed = {
            (at(pod, "spec.nodeName"), at(pod, "spec.containers[0].ports[0].hostPort")) for pod in pods_of(release)
        }
        assert placed == {("a", 8443), ("b", 8443)}
        assert {at(pod, "spec.dnsPolicy") for pod in pods_of(release)} == {"ClusterFirstWithHostNet"}
