"""`traingate doctor` on a release of the chart, with each fault brought about for real."""

import base64
import contextlib
import json
import socket
import threading

import pytest

from sandbox.cluster import write_certificates
from sandbox.processes import LOOPBACK, wait_for
from sandbox.server import Server
from tests.cluster.harness import Namespace, clean
from tests.cluster.release import CONFIGURATIONS, Proxy, Release, Replica
from tests.manifests import KUEUE, TRAINER, admission_policy, config, jobset, policy

MUTATE, VALIDATE = "mutate.traingate.dev", "validate.traingate.dev"
JOBSET = "system:serviceaccount:jobset-system:jobset-controller-manager"
ONE_WORKER = {"workers": 1}
IGNORE = {"webhook": {"failurePolicy": "Ignore", "timeoutSeconds": 2}}
FAIL = {"webhook": {"failurePolicy": "Fail", "timeoutSeconds": 2}}


def add_account(cluster, user, may_patch_jobsets=True):
    namespace, name = user.split(":")[2:]
    cluster.kubectl("create", "namespace", namespace, check=False)
    cluster.kubectl("create", "serviceaccount", name, "-n", namespace)
    if may_patch_jobsets:
        cluster.kubectl(
            "create", "clusterrolebinding", f"{namespace}-{name}", "--clusterrole=training", f"--user={user}"
        )


@pytest.fixture(scope="module")
def cluster(need, bare_cluster):
    """The three controllers have their usual accounts, and of the other users only alice may write training objects."""
    need("helm")
    bare_cluster.kubectl("delete", "clusterrolebinding", "training")
    bare_cluster.kubectl("create", "clusterrolebinding", "alice", "--clusterrole=training", "--user=alice")
    for user in (JOBSET, TRAINER, KUEUE):
        add_account(bare_cluster, user)
    return bare_cluster


@pytest.fixture
def doctor(cluster, traingate):
    def run(*flags, kubeconfig=cluster.kubeconfig):
        return traingate("doctor", f"--kubeconfig={kubeconfig}", *flags)

    return run


@pytest.fixture
def says(doctor):
    """Waits until a check has this status and text, since the API server takes a moment to see a configuration."""

    def wait(subject, status, text="", flags=(), **options):
        seen = []

        def is_said():
            seen[:] = doctor("-o", "json", *flags, **options).json()["checks"]
            fitting = [check for check in seen if (check["subject"], check["status"]) == (subject, status)]
            return any(text in check["message"] + check["advice"] for check in fitting)

        with contextlib.suppress(TimeoutError):
            return wait_for(is_said, text, 20)
        pytest.fail(json.dumps(seen, indent=2))

    return wait


def report_a_ready_replica(release):
    """Only the record: the API server calls the Service's own address, and nothing connects to this one."""
    metadata = {"name": "traingate", "labels": {"kubernetes.io/service-name": "traingate"}}
    endpoints = {"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": True}}]}
    identity = {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata}
    release.kubectl("create", given=identity | endpoints)


def edit_validating_webhook(release, field, value):
    patch = json.dumps([{"op": "add", "path": f"/webhooks/0/{field}", "value": value}])
    release.kubectl("patch", "validatingwebhookconfiguration/traingate", "--type=json", "-p", patch)


@pytest.mark.parametrize(
    "values",
    [
        {"policies": {"never": policy("never", validations=[{"name": "never", "expression": "false"}])}},
        {"builtinPolicies": False, "webhook": {"failurePolicy": "Ignore", "excludeNamespaces": ["default"]}},
    ],
    ids=["all is denied", "nothing is denied"],
)
def test_a_sound_release_passes_whatever_its_policies(cluster, doctor, says, values):
    with Release(cluster, ONE_WORKER | values) as release, Replica(release):
        assert "traingate doctor" in release.installed.stdout
        says(MUTATE, "ok")
        says(VALIDATE, "ok")
        assert doctor() == (
            0,
            f"ok       {MUTATE}: the API server reaches it\n"
            f"ok       {VALIDATE}: the API server reaches it\n"
            "ok       Config: the replica that answered serves the latest one\n"
            f"ok       JobSet: known as {JOBSET}\n"
            f"ok       Trainer: known as {TRAINER}\n"
            f"ok       Kueue: known as {KUEUE}\n",
            "",
        )
    assert cluster.kubectl("get", "jobsets", "-A", "-o", "name").stdout == ""


@pytest.mark.parametrize("values", [FAIL, IGNORE], ids=["Fail", "Ignore"])
def test_no_replica_and_dropped_packets_are_told_apart(cluster, doctor, says, values):
    with Release(cluster, values) as release:
        says(MUTATE, "failed", "No replica is ready")
        says(
            VALIDATE,
            *(
                ("failed", "admitted unchecked")
                if values is IGNORE
                else ("unknown", "calls that webhook before this one")
            ),
        )
        assert doctor().status == 1
        report_a_ready_replica(release)
        says(MUTATE, "failed", "Nothing listens" if values is FAIL else "caBundle")
        # To the API server, a listener that never answers is like a firewall.
        with socket.create_server((release.address, release.port)):
            says(MUTATE, "failed", "containerPort=10250")


@pytest.mark.parametrize(
    ("values", "text"), [(FAIL, "does not vouch"), (IGNORE, "not trusted")], ids=["Fail", "Ignore"]
)
def test_one_webhook_can_be_reached_and_the_other_not(cluster, says, tmp_path, values, text):
    with Release(cluster, ONE_WORKER | values) as release, Replica(release):
        report_a_ready_replica(release)
        says(VALIDATE, "ok")
        # Without their permission, the replicas cannot put the right bundle back.
        cluster.kubectl("patch", "clusterrolebinding/traingate", "--type=merge", "-p", '{"subjects": []}')
        write_certificates(tmp_path, release.host)
        edit_validating_webhook(
            release, "clientConfig/caBundle", base64.b64encode((tmp_path / "ca.crt").read_bytes()).decode()
        )
        says(VALIDATE, "failed", text)
        says(MUTATE, "ok")


def test_another_servers_certificate_points_to_fargates_kubelet(cluster, says, tmp_path):
    with Release(cluster) as release, Server(tmp_path, "--no-cluster") as other:
        other.address = LOOPBACK
        with Proxy(release, other):
            says(MUTATE, "failed", "Fargate")


def test_a_webhook_that_is_not_called_or_not_there(cluster, doctor, says):
    with Release(cluster, ONE_WORKER) as release, Replica(release):
        edit_validating_webhook(release, "objectSelector", {"matchLabels": {"a": "b"}})
        says(VALIDATE, "failed", "objectSelector")
        cluster.kubectl("delete", CONFIGURATIONS, "traingate")
        says(MUTATE, "failed", "never called")
        assert doctor().status == 1


def test_a_dry_run_that_others_refuse_proves_nothing(cluster, doctor, says, write):
    needs_team = admission_policy("needs-team", "has(object.metadata.labels)")
    with Release(cluster, ONE_WORKER) as release, Replica(release):
        cluster.kubectl("create", given=needs_team)
        try:
            says(VALIDATE, "unknown", "With -f")
            assert doctor().status == 2
            own = write("own job.yaml", jobset({"metadata.labels": {"team": "a"}, "metadata.namespace": "elsewhere"}))
            says(VALIDATE, "ok", flags=["-f", own])
        finally:
            cluster.kubectl("delete", given=needs_team)

        cluster.kubectl("create", "clusterrole", "looker", "--verb=get,list", f"--resource={CONFIGURATIONS},namespaces")
        add_account(cluster, user := "system:serviceaccount:default:looker", may_patch_jobsets=False)
        cluster.kubectl("create", "clusterrolebinding", "looker", "--clusterrole=looker", f"--user={user}")
        looker = cluster.kubeconfig_of_account("default", "looker")
        says(MUTATE, "unknown", "who may create a JobSet", kubeconfig=looker)
        says("accounts", "unknown", "forbidden", kubeconfig=looker)

        for flags, text in [
            (["-n", release.namespace], "is not covered by the webhook"),
            (["-n", "nowhere"], "does not exist"),
            (["-f", write("odd.yaml", jobset({"metadata.annotations": ["a"]}))], "annotations must be a map"),
            (["-f", write("map.yaml", {"apiVersion": "v1", "kind": "ConfigMap"})], "has nothing that traingate judges"),
        ]:
            ran = doctor(*flags)
            assert (ran.status, text in ran.err) == (2, True)


def test_a_pod_that_is_not_ready_is_named_though_another_answers(cluster, says):
    with Release(cluster, ONE_WORKER) as release, Replica(release):
        template = json.loads(release.kubectl("get", "deployment/traingate", "-o", "jsonpath={.spec.template}").stdout)
        metadata = {"name": "crashing", "labels": template["metadata"]["labels"]}
        release.kubectl("create", given=template | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
        says("Replicas", "warning", "pod crashing is not ready")


def test_a_replica_that_does_not_serve_the_latest_config_fails(cluster, doctor, says):
    with Release(cluster, ONE_WORKER) as release, Replica(release):
        says("Config", "ok")
        for settings, advice, recovers in [
            ({"policies": {"ttl": {"params": {"minimumSeconds": 3}}}}, "A kubelet takes", True),
            ({"policies": {"ttl": {"params": {"minimumSecond": 3}}}}, "has no param 'minimumSecond'", False),
        ]:
            patch = json.dumps({"data": {"config.yaml": json.dumps(config(settings))}})
            release.kubectl("patch", "configmap/traingate-rules", "-p", patch)
            says("Config", "failed", advice)
            assert doctor().status == 1
            late_kubelet = threading.Timer(2, release.sync_volumes)
            late_kubelet.start()
            assert doctor("--wait", "60" if recovers else "4").status == (0 if recovers else 1)
            late_kubelet.join()
            says("Config", "ok" if recovers else "failed")


def test_the_annotation_means_nothing_on_a_real_write(cluster, says):
    ns = Namespace(cluster, "real")
    with Release(cluster, ONE_WORKER) as release, Replica(release):
        says(VALIDATE, "ok")
        for phase in ("mutate", "validate"):
            clean(ns.apply(jobset({'metadata.annotations["traingate.dev/ping"]': phase}, phase)))
    ns.kubectl("delete", "jobsets", "--all")


def test_accounts_that_are_missing_or_do_not_count(cluster, says):
    mistyped, real = "system:serviceaccount:queues:kueue-manger", "system:serviceaccount:queues:kueue-manager"
    add_account(cluster, real)
    cluster.kubectl("create", "deployment", "kueue", "--image=none", "-n", "queues")
    cluster.kubectl("set", "serviceaccount", "deployment/kueue", "kueue-manager", "-n", "queues")
    add_account(cluster, tenants := "system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager", False)
    controllers = {"trainer": [tenants], "kueue": [mistyped], "multikueue": ["manager"]}
    with Release(cluster, IGNORE | {"config": {"controllers": controllers}}) as release:
        says("Kueue", "warning", f"{mistyped} does not exist")
        says("Kueue", "failed", f"run as {real}")
        says("Trainer", "warning", "may not patch JobSets")
        says("Trainer", "failed", "config.controllers.trainer")
        says("MultiKueue", "ok", "cannot look up")

        release.kubectl(
            "create",
            "configmap",
            "own",
            f"--from-literal=config.yaml={json.dumps(config({'controllers': {'kueue': [real]}}))}",
        )
        release.upgrade({"existingConfigMap": "own"})
        says("Kueue", "ok", real)
        says("Trainer", "ok", TRAINER)
        says("accounts", "warning", f"disagree on {real}, {mistyped}")

        for text, problem in [
            ("{", "config.yaml"),
            ("[1]", "config.yaml"),
            (json.dumps(config({"controllers": 1})), "controllers"),
        ]:
            release.kubectl("patch", "configmap/own", "-p", json.dumps({"data": {"config.yaml": text}}))
            says("accounts", "unknown", problem)
    cluster.kubectl("delete", "serviceaccounts", "--all", "-n", "kubeflow")


def test_what_is_not_installed_is_no_fault(cluster, says):
    with Release(cluster, {"config": {"controllers": {"kueue": []}}}):
        cluster.kubectl("delete", "crd", "workloads.kueue.x-k8s.io", "jobsets.jobset.x-k8s.io")
        try:
            says("Kueue", "ok", "not installed")
            says(MUTATE, "unknown", "no kind JobSet")
        finally:
            cluster.install_crds()
