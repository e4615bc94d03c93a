"""What `helm template` gives, with no cluster."""

import json
import re
import subprocess

import pytest

from sandbox import ROOT, binaries
from tests.cluster.release import CHART
from tests.manifests import at, policy
from webhook import __version__
from webhook.manifests.reading import read_objects
from webhook.policy.config import Config
from webhook.policy.loading import Sources, load

EVERYTHING = {name: {"enabled": True} for name in ("autoscaling", "networkPolicy", "serviceMonitor", "alerts")}


@pytest.fixture
def helm(need, write):
    need("helm")

    def template(values, name="traingate"):
        command = [binaries.find("helm"), "template", name, CHART, "-f", write("values.json", json.dumps(values))]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return template


@pytest.fixture
def render(helm, write):
    def by_kind(values, name="traingate"):
        done, found = helm(values, name), {}
        assert done.returncode == 0, done.stderr
        for document in read_objects(str(write("rendered.yaml", done.stdout))):
            found.setdefault(document.value["kind"], []).append(document.value)
        return found

    return by_kind


@pytest.mark.parametrize("mode", ["selfManaged", "certManager"])
def test_two_renders_are_identical_and_hold_no_certificate(helm, mode):
    first, second = (helm(EVERYTHING | {"tls": {"mode": mode}}).stdout for _ in range(2))
    assert first == second
    assert "kind: Deployment" in first
    assert "caBundle:" not in first


def test_the_defaults(render):
    found = render({})
    (deployment,) = found["Deployment"]
    assert (at(deployment, "spec.replicas"), at(deployment, "spec.strategy.rollingUpdate.maxUnavailable")) == (2, 0)
    assert at(deployment, "spec.template.spec.containers[0].image") == f"traingate:{__version__}"
    mutating, validating = (found[f"{kind}WebhookConfiguration"][0]["webhooks"] for kind in ("Mutating", "Validating"))
    assert [hook["failurePolicy"] for hook in mutating + validating] == ["Fail", "Ignore"] * 2
    assert {hook["reinvocationPolicy"] for hook in mutating} == {"IfNeeded"}
    for hook in mutating + validating:
        assert (hook["sideEffects"], hook["timeoutSeconds"]) == ("None", 5)
        resources = [plural for rule in hook["rules"] for plural in rule["resources"]]
        assert resources == ["jobsets", "trainjobs", "trainingruntimes", "clustertrainingruntimes"]


def test_values_reach_traingate_as_they_were_written(render, write):
    text = 'Keep {{ .Values }} and "quotes":\n  - as text'
    rules = [{"name": "a", "expression": "true"}]
    settings = {
        "policies": {"ttl": {"params": {"minimumSeconds": 10_000_000}}, "deadline": {"enabled": False}},
        "exceptions": [{"policy": "mine", "namespace": "n", "reason": text, "expires": "2999-03-31"}],
    }
    (files,) = render({"config": settings, "policies": {"a": policy(description=text, validations=rules)}})["ConfigMap"]
    paths = {name: write(f"rules/{name}", content) for name, content in files["data"].items()}
    loaded = load(Sources([str(paths["config.yaml"].parent)], str(paths["config.yaml"])))
    assert loaded.policies[-1].description == loaded.config.exceptions[0].reason == text
    assert repr(loaded.config.policy_settings("ttl", ())["params"]["minimumSeconds"]) == "10000000"
    assert loaded.config.policy_settings("deadline", ())["enabled"] is False
    assert loaded.config.controllers == Config().controllers


def test_cert_manager_issues_the_mounted_secret_for_the_called_name(render):
    found = render({"tls": {"mode": "certManager"}}, name="x" * 53)
    serving, ca = found["Certificate"]
    (configuration,) = found["ValidatingWebhookConfiguration"]
    called = at(configuration, "webhooks[0].clientConfig.service")
    assert serving["spec"]["dnsNames"] == [f"{called['name']}.{called['namespace']}.svc"]
    injected_from = at(configuration, 'metadata.annotations["cert-manager.io/inject-ca-from"]')
    assert injected_from == f"default/{serving['metadata']['name']}"
    volumes = at(found["Deployment"][0], "spec.template.spec.volumes")
    assert {"name": "tls", "secret": {"secretName": serving["spec"]["secretName"]}} in volumes
    issuers = {issuer["metadata"]["name"]: issuer["spec"] for issuer in found["Issuer"]}
    assert issuers[at(serving, "spec.issuerRef.name")] == {"ca": {"secretName": ca["spec"]["secretName"]}}
    assert issuers[at(ca, "spec.issuerRef.name")] == {"selfSigned": {}}
    assert max(len(item["metadata"]["name"]) for items in found.values() for item in items) <= 63
    assert not {"Role", "Secret"} & found.keys()
    assert "Issuer" not in render({"tls": {"mode": "certManager", "certManager": {"issuerRef": {"name": "own"}}}})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replica": 3}, "replica"),
        ({"config": {"preemptoin": {}}}, "preemptoin"),
        ({"inventory": {"policies": ["nodefit"]}}, "use any of: gpu-cap, node-fit"),
        ({"tls": {"mode": "none"}}, "selfManaged"),
        ({"tls": {"mode": "existingSecret", "existingSecret": {"name": "a"}}}, "set tls.existingSecret.caBundle"),
        ({"hostNetwork": True, "containerPort": 10250}, "the kubelet's"),
        ({"hostNetwork": True, "networkPolicy": {"enabled": True}}, "switch networkPolicy off"),
        ({"existingConfigMap": "a", "config": {"policies": {}}}, "exclude each other"),
        ({"tls": {"clientAuth": {"names": ["a"]}}}, "needs tls.clientAuth.caConfigMap"),
    ],
)
def test_mistaken_values_are_refused(helm, values, message):
    done = helm(values)
    assert done.returncode == 1
    assert message in done.stderr


@pytest.mark.parametrize(
    ("annotations", "more", "is_taken"),
    [
        ({"admissions.enforcer/disabled": "true"}, {}, False),
        ({"argocd.argoproj.io/sync-wave": "1", "sidecar.istio.io/inject": "true"}, {}, False),
        ({"service.beta.openshift.io/inject-cabundle": "false"}, {}, False),
        ({"service.beta.openshift.io/inject-cabundle": "true"}, {}, True),
        ({"cert-manager.io/inject-ca-from": "a/b"}, {}, True),
        ({"cert-manager.io/inject-ca-from-secret": "a/b"}, {}, True),
        ({"cert-manager.io/inject-apiserver-ca": "true"}, {}, True),
        ({"example.com/trust": "ours"}, {"caBundleInjected": True}, True),
    ],
)
def test_only_an_injector_excuses_a_missing_ca_bundle(helm, annotations, more, is_taken):
    tls = {"mode": "existingSecret", "existingSecret": {"name": "a"} | more}
    done = helm({"tls": tls, "webhook": {"annotations": annotations}})
    assert (done.returncode == 0) is is_taken
    assert is_taken or "set tls.existingSecret.caBundle" in done.stderr


@pytest.mark.parametrize(
    ("given", "wanted"), [(None, "true"), ({"a": "b"}, "true"), ({"admissions.enforcer/disabled": "false"}, "false")]
)
def test_aks_is_told_to_leave_the_selectors_alone_unless_the_values_say_otherwise(render, given, wanted):
    found = render({"webhook": {"annotations": given}})
    for kind in ("Mutating", "Validating"):
        annotations = at(found[f"{kind}WebhookConfiguration"][0], "metadata.annotations")
        assert annotations["admissions.enforcer/disabled"] == wanted
        assert annotations.items() >= (given or {}).items()


@pytest.mark.parametrize("values", [{"replicas": 1}, {"autoscaling": {"enabled": True, "minReplicas": 1}}])
def test_the_only_replica_on_the_hosts_network_stays_until_its_successor_is_ready(render, values):
    (deployment,) = render({"hostNetwork": True} | values)["Deployment"]
    assert at(deployment, "spec.strategy.rollingUpdate") == {"maxUnavailable": 0, "maxSurge": 1}


def test_alerts_and_dashboard_use_documented_metrics(helm):
    """tests/server/test_observing.py holds the documented ones to those that are served."""
    rendered = helm(EVERYTHING | {"dashboard": {"enabled": True}}).stdout
    used = {name.removesuffix("_bucket") for name in re.findall(r"traingate_\w+", rendered)}
    assert used == set(re.findall(r"traingate_\w+", (ROOT / "docs/reference/metrics.md").read_text()))


OFF = {"enabled": False}
ONLY_IN_ONE = [{"namespaces": ["a"], "policies": {"node-fit": {"enabled": True}}}]
TELLING = {"nodes", "cohorts", "resourcequotas", "serviceaccounts", "secrets"}


@pytest.mark.parametrize(
    ("values", "lacking"),
    [
        ({}, {"secrets"}),
        ({"inventory": None}, {"secrets"}),
        ({"inventory": {"secrets": True}}, set()),
        ({"inventory": {"secrets": True}, "config": {"policies": {"references": OFF}}}, {"secrets", "serviceaccounts"}),
        ({"config": {"policies": {"node-fit": OFF, "queue": OFF}}}, {"secrets", "nodes", "cohorts"}),
        ({"config": {"policies": {"node-fit": OFF}, "overrides": ONLY_IN_ONE}}, {"secrets"}),
        ({"builtinPolicies": False}, TELLING),
        ({"existingConfigMap": "own"}, {"secrets"}),
        ({"existingConfigMap": "own", "inventory": {"policies": ["node-fit"]}}, TELLING - {"nodes"}),
        ({"inventory": {"policies": []}}, TELLING),
    ],
)
def test_the_rbac_follows_from_what_is_switched_on(render, values, lacking):
    (role,) = render(values)["ClusterRole"]
    watched = {plural for rule in role["rules"] if "watch" in rule["verbs"] for plural in rule["resources"]}
    assert TELLING - watched == lacking
    assert not {"pods", "jobs", "*"} & {plural for rule in role["rules"] for plural in rule["resources"]}


def test_every_key_of_config_is_a_value(helm):
    keys = json.loads((ROOT / "webhook/policy/schemas/config.json").read_text())["properties"].keys()
    values = json.loads((CHART / "values.schema.json").read_text())["properties"]["config"]["properties"].keys()
    assert keys - values <= {"apiVersion", "kind", "metadata"}
    rules = {"references": {"rules": {"claim": {"action": "Deny"}}}}
    settings = {"cannotStart": "Deny", "nodes": {"fixed": True}, "kueue": {"resources": {}}, "policies": rules}
    assert "cannotStart: Deny" in helm({"config": settings}).stdout
