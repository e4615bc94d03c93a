"""The image and the chart on a real node, from the build to the uninstall.

The tests share one node, and each takes the release as the one before it left it, so they stay in one file.
"""

import base64
import json
import subprocess

import pytest
import yaml
from cryptography import x509

from sandbox import ROOT, crds
from sandbox.node import chart, images
from sandbox.node.chart import CHART, NAME, REPOSITORY
from sandbox.node.cluster import NodeCluster
from sandbox.processes import wait_for
from tests.cluster.release import CONFIGURATIONS
from tests.manifests import FORBIDDEN, GKE, MODE, POD, SPOT, TERMS, TTL, at, jobset
from tests.serving import Traffic

RELEASED = "41d1ed1"
JOBSETS = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets"
LEAKY = jobset({f"{POD}.imagePullSecrets": FORBIDDEN}, "leaky")
WEBHOOK_PODS = "--selector=app.kubernetes.io/name=traingate"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A checkout of the release, from the project's own history."""
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True, check=False)
    assert archive.returncode == 0, f"use a clone with the whole history: {archive.stderr.decode()}"
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "--extract", f"--directory={folder}"], input=archive.stdout, check=True)
    return folder


@pytest.fixture(scope="module")
def cluster(released, tmp_path_factory):
    images.download(ROOT, released)
    with NodeCluster(tmp_path_factory.mktemp("node")) as running:
        running.build_image(ROOT, f"{REPOSITORY}:checkout")
        chart.add_controllers_accounts(running)
        yield running


@pytest.fixture
def installed(cluster):
    if NAME not in cluster.helm("list", "--short", "-n", NAME).stdout:
        chart.helm(cluster, "install", CHART, {"image": {"tag": "checkout"}, "config": GKE}, "--wait")
        wait_for_denial(cluster, LEAKY, "forbidden-secrets")


def kubectl(cluster, *arguments):
    return cluster.kubectl(*arguments, "-n", NAME).stdout


def get(cluster, *arguments):
    return json.loads(kubectl(cluster, "get", *arguments, "-o", "json"))


def replicas(cluster):
    """The status of each webhook pod's container, by the pod's name."""
    pods = get(cluster, "pods", WEBHOOK_PODS)["items"]
    return {pod["metadata"]["name"]: at(pod, "status.containerStatuses[0]") or {} for pod in pods}


def wait_for_new_replicas(cluster, old):
    """Until the old pods have gone, since a write could fail at any moment before that."""
    kubectl(cluster, "rollout", "status", f"deployment/{NAME}", "--timeout=3m")
    kubectl(cluster, "wait", "--for=delete", "--timeout=2m", *(f"pod/{name}" for name in old))
    kubectl(cluster, "wait", "--for=condition=Ready", "--timeout=2m", "pods", WEBHOOK_PODS)


def reconfigure(cluster, values):
    chart.helm(cluster, "upgrade", CHART, values, "--reuse-values", "--wait")


def submit(cluster, manifest):
    return cluster.call("POST", f"{JOBSETS}?dryRun=All", manifest)


def wait_for_denial(cluster, manifest, text):
    """Many times running, since each worker of each replica reloads by itself."""
    wait_for(lambda: all(text in submit(cluster, manifest).body.decode() for _ in range(20)), text, 120)


def assert_on_spot_nodes(stored):
    assert {"key": SPOT, "operator": "In", "values": ["true"]} in at(stored, f"{POD}.{TERMS}[0].matchExpressions")


class Unanswered(Exception):
    """The API server refused a write because it got no answer from traingate."""


def traffic_through(cluster):
    """One user's job must be patched and admitted each time, and another's denied."""

    def answer_to(manifest):
        answer = submit(cluster, manifest)
        if answer.status == 500 and b"failed calling webhook" in answer.body:
            raise Unanswered(answer.json()["message"])
        return answer

    def admitted():
        answer = answer_to(jobset({MODE: "constrain"}))
        assert answer.status == 201, answer.body
        assert_on_spot_nodes(answer.json())

    def denied():
        answer = answer_to(LEAKY)
        assert b"forbidden-secrets" in answer.body, answer.body

    return Traffic(admitted, denied)


def test_the_dockerfile_builds_an_image_that_runs_without_root(cluster):
    script = "id -u && traingate --version"
    flags = f"--image={REPOSITORY}:checkout", "--restart=Never", "--command"
    cluster.kubectl("run", "built", *flags, "--", "sh", "-c", script)
    cluster.kubectl("wait", "pod/built", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m")
    user, version = cluster.kubectl("logs", "built").stdout.splitlines()
    assert user == "65532"
    assert version.split()[-1] == yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]


def test_helm_install_returns_with_two_ready_replicas(cluster, installed):
    assert [(status["ready"], status["restartCount"]) for status in replicas(cluster).values()] == [(True, 0)] * 2
    lines = kubectl(cluster, "logs", WEBHOOK_PODS, "--tail=-1").splitlines()
    assert lines
    assert [line for line in map(json.loads, lines) if line["level"] != "info"] == []


def test_kubernetes_has_no_warning_about_the_charts_admission_policies(cluster, installed):
    def checked():
        statuses = [policy["status"] for policy in get(cluster, "validatingadmissionpolicies")["items"]]
        return all("typeChecking" in status for status in statuses) and statuses

    assert [status["typeChecking"] for status in wait_for(checked, "the type check")] == [{}, {}, {}]


def assert_doctor_reaches_both_webhooks(traingate, cluster):
    ran = traingate("doctor", f"--kubeconfig={cluster.kubeconfig}", "-o", "json")
    statuses = {check["subject"]: check["status"] for check in ran.json()["checks"]}
    assert (ran.status, statuses["mutate.traingate.dev"], statuses["validate.traingate.dev"]) == (0, "ok", "ok"), ran


def test_doctor_reaches_both_webhooks(cluster, installed, traingate):
    assert_doctor_reaches_both_webhooks(traingate, cluster)
    said = traingate("doctor", f"--kubeconfig={cluster.kubeconfig}").out
    assert "Config: each of 2 replicas serves the latest one" in said


def test_a_denial_comes_through_the_service(cluster, installed):
    done = cluster.kubectl("create", given=LEAKY, check=False)
    assert done.returncode == 1
    assert 'admission webhook "validate.traingate.dev" denied the request' in done.stderr
    assert "forbidden-secrets" in done.stderr
    assert cluster.call("GET", f"{JOBSETS}/leaky").status == 404


def test_a_patch_comes_through_the_service(cluster, installed):
    cluster.kubectl("create", given=jobset({MODE: "constrain"}, "on-spot"))
    assert_on_spot_nodes(cluster.call("GET", f"{JOBSETS}/on-spot").json())


def test_a_config_change_comes_through_the_kubelet_without_a_restart(cluster, installed):
    before, brief = replicas(cluster), jobset({TTL: 5000})
    assert submit(cluster, brief).status == 201
    reconfigure(cluster, {"config": {"policies": {"ttl": {"params": {"minimumSeconds": 7200}}}}})
    wait_for_denial(cluster, brief, "ttl/minimum")
    assert replicas(cluster) == before


def test_no_write_fails_in_a_rolling_restart(cluster, installed):
    old = replicas(cluster)
    with traffic_through(cluster) as traffic:
        kubectl(cluster, "rollout", "restart", f"deployment/{NAME}")
        wait_for_new_replicas(cluster, old)
    assert traffic.failures == []
    assert len(replicas(cluster).keys() - old.keys()) == 2


def test_a_killed_replica_lets_nothing_slip_and_comes_back(cluster, installed):
    """Until the Service drops the dead replica, a write may be refused. None may get a wrong verdict.

    The API server keeps its connections to one replica, so each of them is killed in turn.
    """
    with traffic_through(cluster) as traffic:
        for name, status in replicas(cluster).items():
            cluster.kill_container(status["containerID"])
            restarted = f"--for=jsonpath={{.status.containerStatuses[0].restartCount}}={status['restartCount'] + 1}"
            kubectl(cluster, "wait", f"pod/{name}", restarted, "--timeout=2m")
            kubectl(cluster, "wait", f"pod/{name}", "--for=condition=Ready", "--timeout=2m")
            assert at(replicas(cluster)[name], "lastState.terminated.exitCode") == 137
        traffic.flow()
        refused = list(traffic.failures)
    assert [failure for failure in refused if not isinstance(failure, Unanswered)] == []
    assert traffic.failures == refused


def test_the_cronjob_reports_a_job_that_was_stored_before_its_rule(cluster, installed):
    cluster.kubectl("apply", "--server-side", *(f"--filename={file}" for file in crds.of_reports(cluster.folder)))
    cluster.wait_for_crds()
    uid = cluster.call("POST", JOBSETS, jobset({TTL: 8000}, "early")).json()["metadata"]["uid"]
    stricter = {"policies": {"ttl": {"params": {"minimumSeconds": 9000}}}}
    reconfigure(cluster, {"config": stricter, "reports": {"enabled": True, "schedule": "* * * * *"}})

    def has_run():
        return at(get(cluster, "cronjob/traingate-reports"), "status.lastSuccessfulTime")

    wait_for(has_run, "the CronJob's first run", 180)
    report = json.loads(cluster.kubectl("get", f"policyreport/traingate-{uid}", "-o", "json").stdout)
    assert report["scope"]["name"] == "early"
    assert [(one["result"], one["policy"], one["rule"]) for one in report["results"]] == [("fail", "ttl", "minimum")]


def assert_uninstalls_without_a_trace(cluster):
    cluster.helm("uninstall", NAME, "-n", NAME, "--wait")
    wait_for(lambda: submit(cluster, LEAKY).status == 201, "the API server to forget the webhooks")
    wait_for(lambda: not get(cluster, "pods")["items"], "the pods to end", 120)
    kinds = set(cluster.kubectl("api-resources", "--verbs=list", "-o", "name").stdout.split())
    # Events expire by themselves, and docs/reference/reports.md says that the reports stay.
    kinds -= {"events", "events.events.k8s.io", "policyreports.wgpolicyk8s.io", "namespaces"}

    def left():
        return [name for name in kubectl(cluster, "get", ",".join(kinds), "-o", "name").split() if NAME in name]

    wait_for(lambda: not left(), f"the garbage collector to remove {left()}")


def test_the_uninstall_leaves_nothing_behind(cluster, installed):
    assert_uninstalls_without_a_trace(cluster)


def published_cas(cluster):
    """Those that all the webhooks trust, the newest first."""
    webhooks = [webhook for one in get(cluster, CONFIGURATIONS, NAME)["items"] for webhook in one["webhooks"]]
    bundles = {webhook["clientConfig"]["caBundle"] for webhook in webhooks}
    return x509.load_pem_x509_certificates(base64.b64decode(bundles.pop())) if len(bundles) == 1 else []


def test_no_write_fails_in_an_upgrade_from_the_release(cluster, released, traingate):
    cluster.helm("uninstall", NAME, "-n", NAME, "--wait", "--ignore-not-found")
    wait_for(lambda: not replicas(cluster), "an earlier release's pods to end", 120)
    cluster.build_image(released, f"{REPOSITORY}:{RELEASED}")
    chart.helm(cluster, "install", released / "charts/traingate", {"image": {"tag": RELEASED}, "config": GKE}, "--wait")
    wait_for_denial(cluster, LEAKY, "forbidden-secrets")
    old, (first_ca,) = replicas(cluster), published_cas(cluster)
    assert {status["image"] for status in old.values()} == {f"{REPOSITORY}:{RELEASED}"}
    cluster.kubectl("create", given=jobset({MODE: "constrain"}, "from-before"))

    def account_is_limited():
        account = f"--as=system:serviceaccount:{NAME}:{NAME}"
        label = "label", "validatingwebhookconfiguration", NAME, "a=b", "--dry-run=server", account
        return "only the caBundle" in cluster.kubectl(*label, check=False).stderr

    with traffic_through(cluster) as traffic:
        # While the rollout is paused, the release's replicas have to replace a CA within the new chart's limits.
        kubectl(cluster, "rollout", "pause", f"deployment/{NAME}")
        chart.helm(cluster, "upgrade", CHART, {"image": {"tag": "checkout"}}, "--reuse-values")
        wait_for(account_is_limited, "the new chart's admission policies")
        kubectl(cluster, "patch", "secret/traingate-tls", "--type=json", '-p=[{"op":"remove","path":"/data/ca.key"}]')
        wait_for(lambda: published_cas(cluster)[1:] == [first_ca], "a new CA beside the first")
        assert replicas(cluster) == old

        kubectl(cluster, "rollout", "resume", f"deployment/{NAME}")
        wait_for_new_replicas(cluster, old)
    assert traffic.failures == []
    assert [status["image"] for status in replicas(cluster).values()] == [f"{REPOSITORY}:checkout"] * 2
    assert_doctor_reaches_both_webhooks(traingate, cluster)
    cluster.kubectl("label", "jobset/from-before", "edited=yes")
    assert_on_spot_nodes(cluster.call("GET", f"{JOBSETS}/from-before").json())
    assert_uninstalls_without_a_trace(cluster)
