"""One Config for the chart, for CI, and for the commands that talk to the cluster."""

import json

import pytest
import yaml

from sandbox import ROOT
from sandbox.gate import Gate
from sandbox.processes import wait_for
from tests.cluster.harness import Namespace, admitted, denied
from tests.cluster.release import CHART
from tests.manifests import GKE, MODE, OWNER, SPOT, config, edit, jobset, policy, runtime, trainjob
from webhook.policy.config_files import CHART_KEYS

VALUES, LEAKY = ROOT / "examples/one-config/values.yaml", ROOT / "examples/one-config/jobs/leaky.yaml"
BROKEN = {"forbidden-secrets", "team-label"}
USING = "note: using the cluster's Config and policies (traingate in namespace traingate)"


@pytest.fixture(scope="module")
def gate(need, bare_cluster):
    need("helm")
    installed = Gate(bare_cluster)
    yield installed
    installed.stop()


@pytest.fixture(scope="module")
def ml(bare_cluster):
    """It has a job from before the policies."""
    namespace = Namespace(bare_cluster, "ml")
    admitted(namespace.apply(edit(yaml.safe_load(LEAKY.read_text()), {"metadata.name": "old"})))
    return namespace


@pytest.fixture
def example(ml, gate):
    gate.install(values=yaml.safe_load(VALUES.read_text()))


@pytest.fixture
def live(traingate, ml):
    def run(*arguments, kubeconfig=ml.cluster.kubeconfig):
        return traingate(*arguments, "-n", "ml", f"--kubeconfig={kubeconfig}")

    return run


@pytest.fixture(scope="module")
def researcher(ml):
    admitted(ml.kubectl("create", "serviceaccount", "me", user=None))
    return ml.cluster.kubeconfig_of_account("ml", "me")


def broken(ran):
    """The policies that deny. Others warn that the Secret does not exist."""
    findings = [finding for result in ran.json()["results"] for finding in result["findings"]]
    return {finding["policy"] for finding in findings if finding["action"] == "Deny"}


def test_the_values_file_gives_ci_the_clusters_verdict(example, ml, traingate, write):
    denied(ml.kubectl("apply", "-f", LEAKY), *BROKEN)
    assert broken(traingate("check", LEAKY.parent, "-c", VALUES, "-o", "json")) == BROKEN
    config_map = ml.cluster.kubectl("get", "configmap/traingate-rules", "-n", "traingate", "-o", "yaml").stdout
    assert broken(traingate("check", LEAKY, "-c", write("rules.yaml", config_map), "-o", "json")) == BROKEN
    nested = write("umbrella.yaml", {"traingate": yaml.safe_load(VALUES.read_text()), "other": {}})
    assert broken(traingate("check", LEAKY, "-c", nested, "-o", "json")) == BROKEN


@pytest.mark.parametrize("command", [("audit",), ("explain", "jobset/old"), ("check", LEAKY, "--live")], ids=str)
def test_a_command_uses_the_clusters_rules_unless_it_is_told_otherwise(example, live, write, command):
    ran = live(*command, "-o", "json")
    assert (broken(ran), USING in ran.err) == (BROKEN, True)
    assert broken(live(*command, "-o", "json", "--no-cluster-config")) == set()
    given = live(*command, "-o", "json", "-c", write("config.yaml", config()))
    assert (broken(given), "not the cluster's" in given.err) == (set(), True)
    mine = write("policy.yaml", policy(validations=[{"name": "no", "expression": "false"}]))
    assert broken(live(*command, "-o", "json", "-p", mine)) == {"forbidden-secrets", "mine"}


def test_policies_and_snapshot_do_so_too(example, live, traingate, ml, monkeypatch):
    assert USING in live("snapshot").err
    assert "showing the built-in defaults" in traingate("policies").err
    monkeypatch.setenv("KUBECONFIG", str(ml.cluster.kubeconfig))
    ran = traingate("policies")
    assert ('patterns=["prod-*"]' in ran.out, "team-label" in ran.out, USING in ran.err) == (True, True, True)


def test_whoever_may_not_read_the_rules_is_told_so_until_they_may(example, gate, live, researcher):
    assert "could not read the cluster's Config and policies" in live("policies", kubeconfig=researcher).err
    gate.install(values=yaml.safe_load(VALUES.read_text()) | {"rbac": {"configReaders": ["system:serviceaccounts:ml"]}})
    wait_for(lambda: "team-label" in live("policies", kubeconfig=researcher).out, "the right to be in force")


def test_a_healthy_job_on_spot_nodes_is_not_blamed_with_or_without_the_config(gate, ml, live, researcher):
    gate.install(GKE, values={"rbac": {"configReaders": ["nobody"]}})
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "spot", "labels": {SPOT: "true"}},
        "spec": {"taints": [{"key": SPOT, "value": "true", "effect": "NoSchedule"}]},
        "status": {"allocatable": {"cpu": "8", "pods": "10"}, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    ml.cluster.kubectl("create", given=node)
    ml.cluster.kubectl("create", "clusterrole", "nodes", "--verb=get,list", "--resource=nodes,namespaces")
    ml.cluster.kubectl("create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--serviceaccount=ml:me")
    admitted(ml.apply([runtime(), trainjob({MODE: "allow"})]))
    assert live("explain", "trainjob/tune", "--no-cluster-config", "-o", "json").json()["results"][0]["findings"]
    for kubeconfig, lacks_config in ((ml.cluster.kubeconfig, False), (researcher, True)):
        (result,) = live("explain", "trainjob/tune", "-o", "json", kubeconfig=kubeconfig).json()["results"]
        assert (result["verdict"], result["findings"], "Config" in result["unseen"]) == ("clear", [], lacks_config)


def test_policies_that_are_resources_come_too(gate, ml, live):
    gate.install(values={"clusterPolicies": {"enabled": True}})
    stored = policy("stored", validations=[{"name": "no", "expression": "workload.name != 'old'"}])
    wait_for(lambda: not ml.apply(stored, user=None).returncode, "the Policy to be stored")
    assert "stored" in broken(live("audit", "-o", "json"))


def test_an_audit_of_one_policy_is_summed_up_by_namespace_and_submitter(example, ml, traingate):
    other = Namespace(ml.cluster, "control")
    admitted(other.apply([jobset({OWNER: "bob"}, name) for name in "ab"]))
    flags = "audit", "-A", f"--kubeconfig={ml.cluster.kubeconfig}", "--policy"
    ran = traingate(*flags, "team-label/present", "-o", "json")
    assert broken(ran) == {"team-label"}
    assert {"namespace": "control", "denied": 2, "warned": 0, "audited": 0} in ran.json()["byNamespace"]
    assert {"submitter": "bob", "denied": 2, "warned": 0, "audited": 0} in ran.json()["bySubmitter"]
    rows = [line.split() for line in traingate(*flags, "forbidden-secrets").out.splitlines()]
    assert ["ml", "1", "0", "0"] in rows
    assert ["(not", "recorded)", "1", "0", "0"] in rows
    assert "did you mean 'team-label'?" in traingate(*flags, "team-lable").err


TTL = {"ttl": {"params": {"minimumSecond": 3}}}
MISTAKES = {
    "such as 2027-03-31": {"exceptions": [{"policy": "ttl", "namespace": "a", "reason": "b", "expires": "2027-02-30"}]},
    "must be a date": {"exceptions": [{"policy": "ttl", "namespace": "a", "reason": "b", "expires": "30d"}]},
    "needs namespaces": {"overrides": [{"cannotStart": "Deny"}]},
    "minimumSecond": {"policies": TTL},
    "minimumSeconds": {"policies": {"ttl": {"params": {"minimumSeconds": "long"}}}},
    "tll": {"policies": {"tll": {"enabled": False}}},
    "enable": {"policies": {"ttl": {"enable": False}}},
    "shrot": {"policies": {"ttl": {"rules": {"shrot": {"action": "Deny"}}}}},
    "provider": {"preemption": {"provider": ["gke"]}},
    "'minimumSecond'": {"overrides": [{"namespaces": ["a"], "policies": TTL}]},
    "expire": {"exceptions": [{"policy": "ttl", "namespace": "a", "reason": "b", "expire": "2030-01-01"}]},
    "shor": {"exceptions": [{"policy": "ttl", "namespace": "a", "reason": "b", "rule": "shor"}]},
}


@pytest.fixture
def both(need, bare_cluster, traingate, write):
    """What Helm and traingate make of the same values."""
    need("helm")

    def run(values):
        file = write("values.yaml", values)
        helm = bare_cluster.helm("template", CHART, "--kube-version=1.34.0", "-f", file, check=False)
        return helm, traingate("policies", "-c", file)

    return run


@pytest.mark.parametrize(("word", "settings"), MISTAKES.items(), ids=MISTAKES)
def test_helm_and_traingate_refuse_the_same_mistakes(both, word, settings):
    helm, ours = both({"config": settings})
    assert (helm.returncode, word in helm.stderr) == (1, True), helm.stderr
    assert (ours.status, word in ours.err, "values.yaml:" in ours.err) == (2, True, True)


OWN_TTL = policy("ttl", params={"minimumSecond": 1}, validations=[{"name": "a", "expression": "true"}])


@pytest.mark.parametrize(
    "values",
    [
        {"config": {"policies": {"ttl": {"params": {"minimumSeconds": 3}}, "deadline": None}, "nodes": None}},
        {"config": {"policies": TTL}, "policies": {"mine": OWN_TTL}},
        {"config": {"policies": TTL}, "policies": {"mine": yaml.safe_dump(OWN_TTL)}},
        {"config": {"policies": {"later": {"action": "Warn"}}}, "clusterPolicies": {"enabled": True}},
        {"config": {"policies": {"elsewhere": {"action": "Warn"}}}, "policyConfigMaps": ["team"]},
        {"replicas": 3},
    ],
)
def test_and_take_the_same_values(both, values):
    helm, ours = both(values)
    assert (helm.returncode, ours.status) == (0, 0), helm.stderr + ours.err


def test_traingate_knows_each_key_of_the_values(traingate, write):
    assert json.loads((CHART / "values.schema.json").read_text())["properties"].keys() == CHART_KEYS
    assert traingate("policies", "-c", CHART / "values.yaml").status == 0
    assert "did you mean 'config'?" in traingate("policies", "-c", write("v.yaml", {"replicas": 1, "confg": {}})).err
