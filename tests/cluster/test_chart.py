"""The chart, installed by Helm and called through its Service."""

import contextlib
import datetime
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509

from sandbox import ROOT
from sandbox.cluster import write_certificates
from sandbox.processes import wait_for
from tests.cluster.harness import Namespace, admitted, clean, denied
from tests.cluster.release import CONFIGURATIONS, Proxy, Release, Replica
from tests.manifests import (
    FORBIDDEN,
    GKE,
    KUEUE,
    MODE,
    POD,
    TTL,
    at,
    edit,
    flavor,
    jobset,
    policy,
    runtime,
    trainjob,
)
from tests.serving import Traffic
from webhook.server import certificates

JOBSETS = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets?dryRun=All"
NO_TTL = policy("needs-ttl", validations=[{"name": "set", "expression": "has(object.spec.ttlSecondsAfterFinished)"}])


@pytest.fixture
def cluster(need, bare_cluster):
    need("helm")
    return bare_cluster


def minimum(seconds):
    return {"config": GKE | {"policies": {"ttl": {"params": {"minimumSeconds": seconds}}}}}


def wait_for_denial(cluster, manifest, text):
    """Several times running, since each worker reloads by itself."""
    wait_for(lambda: all(text in cluster.call("POST", JOBSETS, manifest).body.decode() for _ in range(10)), text, 20)


def steady_traffic(cluster, *more):
    wait_for_denial(cluster, jobset({f"{POD}.imagePullSecrets": FORBIDDEN}), "forbidden-secrets")

    def submit():
        answer = cluster.call("POST", JOBSETS, jobset({MODE: "constrain", TTL: 600}))
        assert answer.status == 201, answer.body
        assert at(answer.json(), f"{POD}.affinity")

    return Traffic(submit, submit, *more)


@contextlib.contextmanager
def started_together(*replicas):
    with contextlib.ExitStack() as running:
        with ThreadPoolExecutor() as pool:
            list(pool.map(running.enter_context, replicas))
        yield replicas


def test_install_enforce_upgrade_and_uninstall(cluster):
    ns, gpus = Namespace(cluster, "install"), (ROOT / "examples/policies/gpu-limit/policy.yaml").read_text()
    with Release(cluster, minimum(10) | {"policies": {"gpus": gpus}}) as release, Replica(release) as replica:
        assert "PodSecurity" not in release.installed.stderr
        wait_for_denial(cluster, jobset({TTL: 5}), "ttl/minimum")
        denied(ns.apply(jobset({f'{POD}.containers[0].resources.limits["nvidia.com/gpu"]': 9})), "gpu-limit")
        clean(ns.apply([runtime(), trainjob({MODE: "constrain"}), jobset({"spec.suspend": True})]))
        admitted(release.kubectl("create", given=jobset({TTL: 5})))

        # Each kind of read, under the chart's RBAC.
        assert at(ns.get(trainjob()), "spec.runtimePatches")
        clean(ns.trainer_writes(trainjob(), runtime()))
        admitted(ns.apply(runtime({"spec.template.spec.replicatedJobs[0].groupName": "g"})), "Kueue may stop the")
        ns.assign(jobset(), {"workers": flavor("a", {"pool": "a"})})
        denied(ns.replace(jobset(), {f"{POD}.nodeSelector.pool": "b"}), "kueue-flavors/selector")

        before = release.secret()
        release.upgrade({"config": {"policies": {"access": {"enabled": True}}}, "webhook": {"timeoutSeconds": 7}})
        wait_for(lambda: "lacks permission" in ns.apply(trainjob(name="new"), "--dry-run=server").stderr, "access")
        assert release.secret() == before
        assert release.bundles() == {before["ca.crt"]}
        assert [line for line in replica.log_lines() if line["level"] != "info"] == []

    left = cluster.kubectl("get", f"{CONFIGURATIONS},secrets,deployments", "-A", "-o", "name").stdout
    assert "traingate" not in left
    wait_for(lambda: ns.apply(jobset({TTL: 5}, "unchecked")).returncode == 0, "the API server to forget the webhook")


def test_the_service_account_reaches_no_other_secret_and_writes_no_job(cluster):
    with Release(cluster) as release:
        account = f"--as=system:serviceaccount:{release.namespace}:traingate"
        rules = release.kubectl("auth", "can-i", "--list", account).stdout
        assert [line.split()[2] for line in rules.splitlines() if line.startswith("secrets")] == ["[traingate-tls]"]
        for question in ("list secrets", "create secrets", "get secrets/other", "get pods", "patch namespaces"):
            assert release.kubectl("auth", "can-i", *question.split(), account, check=False).stdout == "no\n"
        for rule in release.get("clusterrole/traingate")["rules"]:
            is_read_only = set(rule["verbs"]) <= {"get", "list", "watch"}
            # An admission policy limits it to its own Events, as test_chart_accounts.py shows.
            assert (
                is_read_only or rule.get("resourceNames") or rule["resources"] in (["subjectaccessreviews"], ["events"])
            )


def test_with_the_webhook_down_only_what_is_essential_goes_through(cluster):
    ns, job = Namespace(cluster, "outage"), jobset({"metadata.finalizers": ["example.com/a", "example.com/b"]})
    clean(ns.apply(job))

    def fails_closed(done):
        return done.returncode == 1 and "failed calling webhook" in done.stderr

    with Release(cluster) as release:
        with Replica(release):
            wait_for_denial(cluster, jobset({f"{POD}.imagePullSecrets": FORBIDDEN}), "forbidden-secrets")
            denied(ns.replace(job, {f"{POD}.imagePullSecrets": FORBIDDEN}, user=KUEUE), "essential.validate")
        assert fails_closed(ns.apply(jobset(name="new")))
        assert fails_closed(ns.apply(jobset(name="new"), user=KUEUE))
        assert fails_closed(ns.patch(job, {"spec": {"ttlSecondsAfterFinished": 0}}))
        clean(ns.patch(job, {"spec": {"suspend": True}}, user=KUEUE))
        admitted(ns.kubectl("delete", "jobset", "llm", "--wait=false"))
        assert fails_closed(ns.replace(job, {"metadata.finalizers": ["example.com/a"], TTL: 0}))
        clean(ns.patch(job, {"metadata": {"finalizers": None}}))
        assert ns.get(job) is None

        cluster.kubectl("delete", CONFIGURATIONS, "traingate")
        wait_for(lambda: ns.apply(jobset(name="new")).returncode == 0, "the emergency switch")
        release.upgrade({})
        wait_for(lambda: fails_closed(ns.apply(jobset(name="newer"), "--dry-run=server")), "the webhook to be back")


def test_replicas_started_at_the_same_moment_end_with_one_ca(cluster):
    with Release(cluster, {"workers": 1}) as release:
        release.kubectl("delete", "secret", "traingate-tls")
        with started_together(*(Replica(release, proxied=True) for _ in range(3))) as replicas:
            assert len(x509.load_pem_x509_certificates(bundle := release.secret()["ca.crt"])) == 1
            assert release.bundles() == {bundle}
            assert len({served(replica) for replica in replicas}) == 1


def served(replica):
    with contextlib.closing(replica.connect()) as client:
        client.connect()
        return x509.load_der_x509_certificate(client.sock.getpeercert(binary_form=True))


def test_no_review_fails_across_a_ca_rotation_and_a_renewal(cluster):
    lifetime = datetime.timedelta(seconds=36)
    with Release(
        cluster, minimum(0) | {"workers": 1, "tls": {"days": lifetime / datetime.timedelta(days=1)}}
    ) as release:
        # A CA is replaced once it has less than two lifetimes left.
        ca = certificates.new_ca(2 * lifetime + datetime.timedelta(seconds=15))
        data = {"ca.crt": certificates.pem(ca.certificate).decode(), "ca.key": ca.key_pem.decode()}
        release.kubectl("patch", "secret", "traingate-tls", "-p", json.dumps({"stringData": data}))
        with started_together(Replica(release, True), Replica(release, True)) as replicas, Proxy(release, *replicas):
            # The API server keeps its connections, so only new ones show each certificate to be trusted.
            seen = {replica: {} for replica in replicas}

            def shake_hands():
                for replica, certificates_seen in seen.items():
                    certificates_seen[served(replica)] = None

            with steady_traffic(cluster, shake_hands) as traffic:
                wait_for(lambda: traffic.failures or min(map(len, seen.values())) >= 3, "two changes", 120)
    assert traffic.failures == []
    for first, second, third in seen.values():
        assert ca.certificate.subject == first.issuer != second.issuer == third.issuer


@pytest.mark.parametrize(
    "loss",
    [["delete"], ["patch", "--type=json", "-p", '[{"op": "remove", "path": "/data/ca.key"}]']],
    ids=["the Secret", "the CA's key"],
)
def test_no_review_fails_when_the_ca_is_lost(cluster, loss):
    values = minimum(0) | {"workers": 1, "tls": {"days": 36 / 86400}}
    with Release(cluster, values) as release, Replica(release) as replica:
        first = served(replica)
        with steady_traffic(cluster, lambda: served(replica)) as traffic:
            release.kubectl(*loss, "secret", "traingate-tls")
            wait_for(lambda: served(replica).issuer != first.issuer, "a new CA")
        release.upgrade({})
    assert traffic.failures == []


def test_no_review_fails_across_reloads_and_a_rolling_restart(cluster):
    with Release(cluster, minimum(10) | {"drainSeconds": 3}) as release, contextlib.ExitStack() as running:
        old, new = running.enter_context(started_together(Replica(release, True), Replica(release, True)))
        proxy = running.enter_context(Proxy(release, old))
        with steady_traffic(cluster) as traffic:
            release.upgrade({"policies": {"ttl": NO_TTL}})
            wait_for_denial(cluster, jobset(), "needs-ttl")

            release.upgrade({"policies": {"ttl": edit(NO_TTL, {"spec.validations[0].expression": "has("})}})
            wait_for(lambda: old.metric("reloads_total", result="failure") == 2, "both workers to try")
            wait_for_denial(cluster, jobset(), "needs-ttl")

            # A pod is told to stop before its address has left the Service.
            old.process.popen.terminate()
            traffic.flow()
            proxy.endpoints = [new]
            assert old.process.popen.wait(30) == 0
    assert traffic.failures == []


def test_an_existing_secret_and_configmaps_of_ones_own(cluster, tmp_path):
    values = {"existingConfigMap": "settings", "policyConfigMaps": ["team"], "workers": 1}
    with Release(cluster) as release:
        write_certificates(tmp_path, release.host)
        release.kubectl("create", "secret", "tls", "own", f"--cert={tmp_path}/tls.crt", f"--key={tmp_path}/tls.key")
        release.kubectl("create", "configmap", "settings", f"--from-file={ROOT}/examples/config.yaml")
        release.kubectl("create", "configmap", "team", f"--from-literal=ttl.json={json.dumps(NO_TTL)}")
        with Replica(release):
            wait_for_denial(cluster, jobset({f"{POD}.imagePullSecrets": FORBIDDEN}), "forbidden-secrets")

        # The replicas own the caBundle until now, so this one upgrade has to take it over.
        own = {"name": "own", "caBundle": (tmp_path / "ca.crt").read_text()}
        takeover = ["--force-conflicts"] if cluster.helm("version", "--short").stdout >= "v4" else []
        release.upgrade(values | {"tls": {"mode": "existingSecret", "existingSecret": own}}, *takeover)
        with Replica(release):
            wait_for_denial(cluster, jobset(), "needs-ttl")
            wait_for_denial(cluster, jobset({TTL: 5}), "ttl/minimum")
        assert "secrets" not in json.dumps(release.get("roles")["items"])


def test_the_api_server_takes_the_optional_objects(cluster):
    enabled = {"enabled": True}
    with Release(cluster, {"autoscaling": enabled, "networkPolicy": enabled, "dashboard": enabled}) as release:
        assert len(release.get("hpa,networkpolicy,pdb")["items"]) == 3
        assert json.loads(release.get("configmap/traingate-dashboard")["data"]["traingate.json"])["panels"]
