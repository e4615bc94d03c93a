"""The commands that read a cluster."""

import signal

import pytest

from tests.cluster.harness import clean
from tests.manifests import FORBIDDEN, GKE, MODE, POD, RUNTIME_POD, TTL, at, config, edit, jobset, runtime, trainjob
from webhook.cluster import api


def rules_by_name(report):
    return {r["name"]: [f"{f['policy']}/{f['rule']}" for f in r["findings"]] for r in report["results"]}


@pytest.fixture
def connection(gate, ns):
    return f"--kubeconfig={gate.cluster.kubeconfig}", "-n", ns.name


def test_audit_shows_what_a_policy_would_refuse_and_writes_nothing(gate, ns, connection, traingate, write):
    gate.configure(GKE | {"policies": {"forbidden-secrets": {"enabled": False}}})
    manifests = [jobset({TTL: 100}), jobset({MODE: "constrain"}, "spot")]
    manifests += [runtime({f"{RUNTIME_POD}.imagePullSecrets": FORBIDDEN}), trainjob()]
    clean(ns.apply(manifests))
    before = list(map(ns.get, manifests))
    stricter = write("config.yaml", config(GKE | {"policies": {"ttl": {"params": {"minimumSeconds": 600}}}}))

    audited = traingate("audit", *connection, "-c", stricter, "-o", "json")
    assert audited.status == 1
    secret = ["forbidden-secrets/reference"]
    assert rules_by_name(audited.json()) == {"llm": ["ttl/minimum"], "spot": [], "tune": secret, "torch": secret}
    assert list(map(ns.get, manifests)) == before
    for output in ("text", "github", "sarif", "junit"):
        assert "mlrun-auth-secrets.x" in traingate("audit", *connection, "-o", output).out
    everywhere = traingate("audit", connection[0], "-A", "-o", "json").json()["results"]
    assert [result["namespace"] for result in everywhere].count(ns.name) == 4


def test_check_live_takes_old_objects_and_runtimes_from_the_cluster(gate, ns, connection, traingate, write):
    gate.configure(GKE)
    spot = jobset({MODE: "constrain"}, "spot")
    clean(ns.apply([jobset(), spot, runtime()]))
    edited = edit(jobset(), {f"{POD}.containers[0].image": "b"})
    file = write("new.yaml", edited, spot, trainjob(), trainjob({"spec.runtimeRef.name": "absent"}, "lost"))
    report = traingate("check", file, "--live", *connection, *gate.flags, "-o", "json").json()
    assert [at(result, "operation") for result in report["results"]] == ["UPDATE", "UPDATE", "CREATE", "CREATE"]
    assert rules_by_name(report) == {
        "llm": ["jobset-immutability/replicated-jobs"],
        "spot": [],
        "tune": [],
        "lost": ["trainer-structure/runtime-exists"],
    }


def test_check_live_says_once_that_a_stored_job_is_checked_only_for_changes(gate, ns, connection, traingate, write):
    def notes(*manifests):
        ran = traingate("check", write("a.yaml", *manifests), "--live", *connection, *gate.flags)
        return [line for line in ran.err.splitlines() if "already in the cluster" in line]

    gate.configure(GKE)
    clean(ns.apply([jobset(), jobset(name="second"), runtime()]))
    assert notes(runtime(), jobset(name="new")) == []
    assert notes(jobset()) == [
        f"note: JobSet {ns.name}/llm is already in the cluster, so only what the file changes was checked; "
        f"run `traingate explain jobset/llm -n {ns.name}`"
    ]
    (note,) = notes(jobset(), jobset(name="second"))
    assert "llm and 1 other job are already" in note


def test_a_cluster_that_refuses_is_an_error_with_its_reason(gate, traingate, write):
    kubeconfig = f"--kubeconfig={gate.cluster.kubeconfig_for('stranger', 'no-such-token')}"
    for command in (["audit"], ["check", "--live", write("a.yaml", jobset())]):
        ran = traingate(*command, kubeconfig)
        assert ran.status == 2
        assert "Unauthorized; check the kubeconfig" in ran.err + ran.out


def test_audit_gives_up_on_an_api_server_that_freezes_between_two_calls(bare_cluster, traingate, monkeypatch):
    api_server, call = bare_cluster.api_server.popen, api.CommandApi.call

    def call_and_freeze(*arguments, **options):
        try:
            return call(*arguments, **options)
        finally:
            api_server.send_signal(signal.SIGSTOP)

    monkeypatch.setattr(api, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(api.CommandApi, "call", call_and_freeze)
    try:
        ran = traingate("audit", "-A", f"--kubeconfig={bare_cluster.kubeconfig}")
    finally:
        api_server.send_signal(signal.SIGCONT)
    assert (ran.status, ran.err.count("it timed out"), "the audit is incomplete" in ran.err) == (2, 1, True)
