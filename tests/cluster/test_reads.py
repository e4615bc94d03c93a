"""Reading a cluster that restarts, goes silent, or lacks Trainer and Kueue."""

import json
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox import installs
from sandbox.cluster import Cluster
from sandbox.processes import wait_for
from sandbox.server import Server, review_of
from tests.cluster.harness import Namespace, admitted
from tests.cluster.release import CHART
from tests.manifests import FORBIDDEN, POD, RUNTIME_POD, at, edit, flavor, jobset, pod_patch, runtime, trainjob
from webhook.cluster.api import Api, Refused
from webhook.cluster.credentials import Credentials
from webhook.cluster.informer import Informer
from webhook.cluster.interface import FLAVORS, NAMESPACES, RUNTIMES
from webhook.cluster.live import LiveCluster

SECRETIVE = {f"{RUNTIME_POD}.imagePullSecrets": FORBIDDEN}


@pytest.fixture(scope="module")
def server(bare_cluster):
    with Server(bare_cluster.folder, f"--kubeconfig={bare_cluster.kubeconfig}") as running:
        yield running


def using(name):
    return trainjob({"spec.runtimeRef.name": name})


def runtime_gets(cluster):
    lines = cluster.call("GET", "/metrics").body.decode().splitlines()
    wanted = ("apiserver_request_total{", 'verb="GET"', 'resource="trainingruntimes"')
    return sum(int(line.split()[-1]) for line in lines if all(part in line for part in wanted))


def test_a_review_makes_no_call_once_the_watch_has_the_runtime(bare_cluster, server):
    bare_cluster.kubectl("create", given=runtime(name="steady"))

    def calls_for(job):
        before = runtime_gets(bare_cluster)
        server.review("/validate", job)
        return runtime_gets(bare_cluster) - before

    wait_for(lambda: calls_for(using("steady")) == 0, "the watch")
    assert server.review("/validate", using("steady"))["allowed"]
    assert calls_for(using("absent")) == 1


def test_watches_outlive_a_restart_of_the_api_server(bare_cluster, server):
    bare_cluster.kubectl("create", given=runtime(name="edited"))
    wait_for(lambda: server.review("/validate", using("edited"))["allowed"], "the runtime")
    time.sleep(0.5)
    bare_cluster.stop_api_server()
    try:
        assert server.review("/validate", using("edited"))["allowed"]
        assert "did not answer" in server.review("/validate", using("unseen"))["status"]["message"]
        assert server.call("GET", "/readyz").status == 200
    finally:
        bare_cluster.start_api_server()
    bare_cluster.kubectl("apply", given=runtime(SECRETIVE, "edited"))
    wait_for(lambda: "forbidden-secrets" in str(server.review("/validate", using("edited"))), "the edit")


def test_a_watch_whose_version_has_expired_lists_again(bare_cluster):
    bare_cluster.kubectl("create", "namespace", "before-restart")
    # A restarted API server has no history, so the version below is too old for it.
    bare_cluster.stop_api_server()
    bare_cluster.start_api_server()
    expiries = []

    class Behind(Api):
        def watch(self, path, version, *more):
            for event in super().watch(path, version if expiries else "1", *more):
                expiries.extend([event["object"]["code"]] if event["type"] == "ERROR" else [])
                yield event

    informer = Informer(Behind(Credentials(str(bare_cluster.kubeconfig))), NAMESPACES)
    informer.start()
    try:
        assert wait_for(lambda: expiries, "the refusal") == [410]
        bare_cluster.kubectl("create", "namespace", "after-expiry")
        assert at(wait_for(lambda: informer.get("", "after-expiry"), "the namespace"), "status.phase") == "Active"
    finally:
        informer.stop()


def test_a_call_that_gets_429_is_repeated_until_its_deadline(bare_cluster):
    """A cache that is still filling gives 429 only for a moment; a disruption budget does until it is removed."""
    pods, name = "/api/v1/namespaces/default/pods", {"metadata": {"name": "held"}}
    bare_cluster.kubectl("run", "held", "--image=a")
    running = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    bare_cluster.kubectl("patch", "pod", "held", "--subresource=status", "-p", json.dumps(running))
    bare_cluster.kubectl("create", "pdb", "held", "--selector=run=held", "--min-available=1")
    api = Api(Credentials(str(bare_cluster.kubeconfig)))

    def evict(seconds):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction"} | name
        return api.call("POST", f"{pods}/held/eviction", time.monotonic() + seconds, eviction)

    with pytest.raises(Refused, match="disruption budget"):
        evict(2)
    with ThreadPoolExecutor() as pool:
        evicted = pool.submit(evict, 30)
        bare_cluster.kubectl("delete", "pdb", "held")
        assert evicted.result()["status"] == "Success"


def test_a_silent_api_server_denies_a_create_and_only_warns_on_an_update(bare_cluster, server):
    def review(new, old=None):
        client = server.connect()
        # Like the API server, this client waits no longer than the timeout that it states.
        client.timeout = 2
        answer = client.call("POST", "/validate?timeout=2s", review_of(new, old)).json()["response"]
        client.close()
        return answer

    job = edit(using("unseen"), {"spec.suspend": True, "metadata.uid": "1"})
    bare_cluster.api_server.popen.send_signal(signal.SIGSTOP)
    try:
        created = review(edit(job, {"spec.runtimePatches": [pod_patch({"imagePullSecrets": FORBIDDEN})]}))
        resumed = review(edit(job, {"spec.suspend": False}), job)
        unaffected = review(jobset())
    finally:
        bare_cluster.api_server.popen.send_signal(signal.SIGCONT)
    assert not created["allowed"]
    assert "the API server did not answer" in created["status"]["message"]
    assert "mlrun-auth-secrets.x" in created["status"]["message"]
    assert resumed["allowed"]
    assert "the API server did not answer" in resumed["warnings"][0]
    assert any("timed out" in line.get("failedRead", "") for line in server.log_lines())
    assert unaffected == {"uid": unaffected["uid"], "allowed": True}


def test_a_workload_that_may_not_be_read_denies_nothing(bare_cluster, server):
    ns, cluster = Namespace(bare_cluster, "unreadable"), bare_cluster
    admitted(ns.apply(jobset({"spec.suspend": True, 'metadata.labels["kueue.x-k8s.io/queue-name"]': "gpus"})))
    ns.assign(jobset(), {"workers": flavor("a", {"pool": "a"})})
    stored = ns.get(jobset())
    conflicting = edit(stored, {f"{POD}.nodeSelector.pool": "b"})
    assert "kueue-flavors/selector" in server.review("/validate", conflicting, stored)["status"]["message"]

    watched = "namespaces,trainingruntimes,clustertrainingruntimes,resourceflavors"
    cluster.kubectl("delete", "clusterrolebinding", "training")
    cluster.kubectl("create", "clusterrole", "watcher", "--verb=get,list,watch", f"--resource={watched}")
    cluster.kubectl("create", "clusterrolebinding", "watcher", "--clusterrole=watcher", "--serviceaccount=default:w")
    cluster.kubectl("create", "serviceaccount", "w")
    kubeconfig = cluster.kubeconfig_for("w", cluster.kubectl("create", "token", "w").stdout)
    with Server(cluster.folder, f"--kubeconfig={kubeconfig}") as limited:
        answer = limited.review("/validate", conflicting, stored)
    assert answer["allowed"]
    assert answer["warnings"][0].startswith("[kueue-flavors/read] the API server did not answer traingate, or refused")
    (line,) = (line for line in limited.log_lines() if line.get("uid") == answer["uid"])
    assert 'cannot list resource "workloads"' in line["failedRead"]

    with pytest.raises(Refused, match="forbidden"):
        LiveCluster(Api(Credentials(str(kubeconfig)))).authorize({}, time.monotonic() + 30)


def test_a_refused_watch_is_logged_once_and_shows_in_the_metric_that_its_alert_reads(need, bare_cluster, tmp_path):
    def allow_on_namespaces(*verbs):
        others = {"apiGroups": [RUNTIMES.group, FLAVORS.group], "resources": ["*"], "verbs": ["get", "list", "watch"]}
        rules = [others, {"apiGroups": [""], "resources": ["namespaces"], "verbs": list(verbs)}]
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "lister"}}
        cluster.kubectl("apply", given=role | {"rules": rules})

    need("helm")
    cluster = bare_cluster
    chart = installs.parse(cluster.helm("template", "a", CHART, "--set=alerts.enabled=true").stdout)
    alerts = at(installs.of_kind(chart, "PrometheusRule")[0], "spec.groups[0].rules")
    (expression,) = (rule["expr"] for rule in alerts if rule["alert"] == "TraingateWatchFailing")
    metric = re.search(r"traingate_(\w+)", expression)[1]

    allow_on_namespaces("get", "list")
    cluster.kubectl("create", "serviceaccount", "lister")
    cluster.kubectl("create", "clusterrolebinding", "lister", "--clusterrole=lister", "--serviceaccount=default:lister")
    with Server(tmp_path, f"--kubeconfig={cluster.kubeconfig_of_account('default', 'lister')}") as limited:
        wait_for(lambda: limited.metric(metric, resource="namespaces") == 1, "the metric to rise")
        assert limited.metric(metric) == 1
        assert limited.review("/validate", jobset())["allowed"]
        allow_on_namespaces("get", "list", "watch")
        wait_for(lambda: limited.metric(metric) == 0, "the metric to fall")
    assert limited.process.log.read_text().count("cannot watch namespaces") == 1


def test_a_long_list_is_read_page_by_page(bare_cluster):
    path = "/apis/trainer.kubeflow.org/v1alpha1/namespaces/kube-public/trainingruntimes"
    for number in range(101):
        assert bare_cluster.call("POST", path, runtime(name=f"r{number}")).status == 201
    live = LiveCluster(Api(Credentials(str(bare_cluster.kubeconfig))))
    assert len({at(item, "metadata.name") for item in live.each(RUNTIMES, "kube-public", time.monotonic() + 60)}) == 101


def test_trainer_and_kueue_may_be_installed_later(need, tmp_path):
    with Cluster(tmp_path, with_crds=False) as cluster, Server(tmp_path, f"--kubeconfig={cluster.kubeconfig}") as early:
        old = jobset({"spec.suspend": True, "metadata.uid": "1", 'metadata.labels["kueue.x-k8s.io/queue-name"]': "q"})
        assert early.review("/validate", edit(old, {f"{POD}.nodeSelector.a": "b"}), old).keys() == {"uid", "allowed"}
        assert {line["level"] for line in early.log_lines()} == {"info"}
        cluster.install_crds()
        cluster.kubectl("create", given=runtime(SECRETIVE))
        assert "forbidden-secrets" in early.review("/validate", trainjob())["status"]["message"]
