"""The webhook's copies of the cluster, when the API server refuses them and when a tenant fills them."""

import contextlib
import itertools
import json
import re
import time
from pathlib import Path

import pytest

from sandbox.cluster import Cluster
from sandbox.gate import Gate
from sandbox.processes import wait_for
from tests.cluster.harness import Namespace, succeeded
from tests.cluster.teams import CONFIG_MAPS, api_servers_policy, own
from tests.manifests import POD, RUNTIME_POD, edit, jobset, policy, runtime, trainjob

QUEUE = 'metadata.labels["kueue.x-k8s.io/queue-name"]'
NO_ACCOUNT = {f"{POD}.serviceAccountName": "absent"}
LOOKS_UP = policy(
    "notes",
    reads=[{"apiVersion": "v1", "kind": "Service", "namespace": "default"}],
    validations=[{"name": "served", "expression": "cluster.get('Service', 'default', 'kubernetes').hasValue()"}],
)
VALUES = {"clusterPolicies": {"enabled": True}, "rbac": {"reads": [{"apiGroups": [""], "resources": ["services"]}]}}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def cluster(need, tmp_path_factory):
    need("helm")
    with Cluster(tmp_path_factory.mktemp("watches")) as made:
        made.install_queue_crds()
        yield made


@pytest.fixture(scope="module")
def installed(cluster):
    gate = Gate(cluster)
    gate.install({"cannotStart": "Deny"}, values=VALUES)
    cluster.kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "traingate")
    gate.stop()
    return gate


@pytest.fixture
def start(installed):
    """Gives a function that starts a new process with the chart's flags and rights."""

    def start_one():
        installed.stop()
        installed.server.process.log.write_text("")
        installed.start()
        return installed.server

    yield start_one
    installed.stop()


@pytest.fixture
def team(cluster):
    yield Namespace(cluster, f"team-{next(_numbers)}")
    kinds = "policies.traingate.dev,namespacedpolicies,validatingadmissionpolicies,validatingadmissionpolicybindings"
    cluster.kubectl("delete", kinds, "--all", "-A")


def answer(server, team, changes=None, make=jobset):
    """All that the webhook says of a job in the team's namespace."""
    response = server.review("/validate", make({"metadata.namespace": team.name} | (changes or {})))
    return " ".join([response.get("status", {}).get("message", ""), *response.get("warnings", ())]).strip()


def logged(server, text):
    return server.process.log.read_text().count(text)


@contextlib.contextmanager
def refusing(cluster):
    """The API server restarts, and then answers traingate's account as it does before it has read its roles."""
    bindings = json.loads(cluster.kubectl("get", "clusterrolebinding", "traingate", "-o", "json").stdout)
    cluster.kubectl("delete", "clusterrolebinding", "traingate")
    try:
        cluster.stop_api_server()
        cluster.start_api_server()
        yield
    finally:
        cluster.kubectl("create", given=edit(bindings, {"metadata": {"name": "traingate"}}))


def test_copies_outlast_a_moment_of_refusals_and_are_soon_current_again(cluster, start, team):
    never = [{"name": "never", "expression": "workload.name != 'banned'", "message": "not here"}]
    cluster.kubectl("create", "-n", team.name, given=[own(team, validations=never), runtime()])
    server = start()
    mistaken = NO_ACCOUNT | {"metadata.name": "banned", QUEUE: "absent"}
    wait_for(lambda: "not here" in answer(server, team, mistaken), "the policy")
    before = answer(server, team, mistaken)
    assert "[references/" in before
    assert "[queue/" in before

    with refusing(cluster):
        # Each watch tries again within five seconds.
        time.sleep(6)
        assert answer(server, team, mistaken) == before
        assert answer(server, team, make=trainjob) == ""
        assert logged(server, "cannot watch serviceaccounts") == 1
    team.kubectl("create", "serviceaccount", "absent", user=None)
    wait_for(lambda: answer(server, team, NO_ACCOUNT) == "", "the account", 15)
    wait_for(lambda: "[references/" in answer(server, team, {f"{POD}.serviceAccountName": "other"}), "the copy", 15)
    wait_for(lambda: server.metric("cache_stale") == 0, "the metric to fall", 15)


def test_it_says_when_it_is_blind_and_every_watch_shows_as_stale(cluster, start, team):
    cluster.kubectl("create", given=LOOKS_UP)
    server = start()
    wait_for(lambda: 'resource="services"' in server.call("GET", "/metrics").body.decode(), "the lookup's watch", 20)
    watched = ("namespaces", "nodes", "services", "policies", "namespacedpolicies", "validatingadmissionpolicies")
    with refusing(cluster):
        wait_for(lambda: all(server.metric("cache_stale", resource=plural) == 1 for plural in watched), "the metric")
        said = wait_for(
            lambda: re.search(r"\[traingate/unchecked\].*serviceaccounts", answer(server, team, NO_ACCOUNT)), "it"
        )
        assert "no current copy" in said[0]
        assert "[references/" not in said.string
        wait_for(lambda: logged(server, "the cache of serviceaccounts is too old"), "the log line")
    wait_for(lambda: "[references/" in answer(server, team, NO_ACCOUNT), "the copy", 15)
    assert logged(server, "the cache of serviceaccounts is current again") == 1


def test_a_new_replica_is_not_ready_before_it_can_see(start, team):
    assert "[references/" in answer(start(), team, NO_ACCOUNT)


def peak_mib(server):
    (worker,) = server.process.children()
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker}/status").read_text())[1]) / 1024


@contextlib.contextmanager
def filled(team, plural_path, manifests):
    path = plural_path.format(team.name)
    try:
        for manifest in manifests:
            succeeded(team.cluster.call("POST", path, manifest))
        yield
    finally:
        succeeded(team.cluster.call("DELETE", f"{path}?labelSelector=filler"))


def config_maps(team, data, count=60):
    manifests = ({"metadata": {"name": f"filler-{n}", "labels": {"filler": ""}}, "data": data} for n in range(count))
    return filled(team, "/api/v1/namespaces/{}/configmaps", manifests)


def using(name):
    return {f"{POD}.containers[0].envFrom": [{"configMapRef": {"name": name}}]}


needs_proc = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="memory is read from Linux's /proc")
LONG_KEYS = {f"{number:0250}": "" for number in range(2500)}


@needs_proc
def test_a_namespace_past_its_budget_is_unseen_until_it_shrinks_and_others_are_not(cluster, start, team):
    neighbour = Namespace(cluster, "neighbour")
    server = start()
    usual = peak_mib(server)

    def is_unseen():
        said = answer(server, team, using("absent"))
        return "holds more than traingate keeps" in said and "[references/" not in said

    with config_maps(team, LONG_KEYS):
        for _ in ("through the watch", "through the first list"):
            wait_for(is_unseen, "the budget to run out", 20)
            wait_for(lambda: server.metric("cache_namespaces_over_budget", resource="configmaps") == 1, "the metric")
            assert "[references/" in answer(server, neighbour, using("absent"))
            assert "[references/" in answer(server, team, NO_ACCOUNT)
            assert peak_mib(server) < usual + 30
            start()
        wait_for(is_unseen, "the list", 20)
    wait_for(lambda: "[references/" in answer(server, team, using("absent")), "the namespace to be seen again")


@needs_proc
def test_runtimes_past_the_budget_are_read_directly(start, team):
    server = start()
    usual = peak_mib(server)
    padded = {"metadata.labels.filler": "", f"{RUNTIME_POD}.containers[0].args": ["x" * 700_000]}
    secretive = {"metadata.labels.filler": "", f"{RUNTIME_POD}.imagePullSecrets": [{"name": "mlrun-auth-secrets.x"}]}
    manifests = [*(runtime(padded, f"filler-{number}") for number in range(60)), runtime(secretive)]
    with filled(team, "/apis/trainer.kubeflow.org/v1alpha1/namespaces/{}/trainingruntimes", manifests):
        time.sleep(1)
        assert "[forbidden-secrets/" in answer(server, team, make=trainjob)
        assert peak_mib(server) < usual + 30


REFERENCES = {
    "by name": {"name": "registry"},
    "by labels": {
        "selector": {
            "matchLabels": {"use": "params"},
            "matchExpressions": [
                {"key": "tier", "operator": "In", "values": ["a", "b"]},
                {"key": "tier", "operator": "NotIn", "values": ["b"]},
                {"key": "tier", "operator": "Exists"},
                {"key": "retired", "operator": "DoesNotExist"},
            ],
        }
    },
}


@needs_proc
@pytest.mark.parametrize("reference", REFERENCES)
def test_of_a_kind_that_serves_as_params_it_holds_what_the_binding_names(cluster, start, team, reference):
    labels = {"use": "params", "tier": "a"}
    params = CONFIG_MAPS | {"metadata": {"name": "registry", "labels": labels}, "data": {"value": "example.com/"}}
    binding = {"paramRef": REFERENCES[reference] | {"parameterNotFoundAction": "Deny"}}
    images = "object.spec.containers.all(c, c.image.startsWith(params.data.value))"
    server = start()
    usual = peak_mib(server)
    with config_maps(team, {"value": "x" * 700_000}):
        rules = api_servers_policy(team, "images", images, ("", "pods"), binding=binding, paramKind=CONFIG_MAPS)
        cluster.kubectl("create", "-n", team.name, given=[params, *rules])
        wait_for(lambda: "images says no" in answer(server, team), "the policy")
        time.sleep(3)
        cluster.kubectl("apply", "-n", team.name, given=edit(params, {"data.value": "trainer"}))
        wait_for(lambda: answer(server, team) == "", "the new params")
        assert peak_mib(server) < usual + 30
        assert server.metric("cache_namespaces_over_budget") == 0


def test_filling_a_namespace_lifts_no_rule_that_looks_into_it(cluster, start, team):
    # Each rule denies only if it has seen the objects.
    rules = {"get": "!cluster.get('ConfigMap', request.namespace, 'filler-0').hasValue()"}
    rules["list"] = "size(cluster.list('ConfigMap', request.namespace)) != 8"
    checks = {name: [{"name": "rule", "expression": rule, "message": f"{name} saw"}] for name, rule in rules.items()}
    cluster.kubectl("create", given=[policy(name, reads=[CONFIG_MAPS], validations=checks[name]) for name in checks])
    server = start()
    with config_maps(team, {"value": "x" * 700_000}, count=8):
        wait_for(lambda: server.metric("cache_namespaces_over_budget", resource="configmaps") == 1, "the budget", 20)
        assert re.findall(r"(\w+) saw", answer(server, team)) == ["get", "list"]
    with config_maps(team, {"value": "x" * 700_000}, count=25):
        said = answer(server, team)
    assert "get saw" in said
    assert "[list/rule] could not be evaluated: the configmaps that it asks for come to over 16 MiB" in said


def slow_to_compile(team, name):
    """Within every limit of a NamespacedPolicy."""
    sums = " && ".join(f"size(workload.name)+{number}>0" for number in range(130))
    rules = [{"name": f"r{number}", "expression": f"{sums} && {number} != 6", "message": name} for number in range(7)]
    return own(team, name, validations=rules)


def test_no_tenant_delays_readiness_and_none_has_a_job_admitted_without_its_policies(cluster, start, team):
    heavy = [Namespace(cluster, f"heavy-{number}") for number in range(2)]
    cluster.kubectl("create", given=[slow_to_compile(each, f"p{number}") for each in heavy for number in range(20)])
    cluster.kubectl("create", given=own(team, validations=[{"name": "no", "expression": "false", "message": "never"}]))
    server = start()

    def review(each, old=None, changes=None):
        return server.review("/validate", jobset({"metadata.namespace": each.name} | (changes or {})), old)

    waiting = review(heavy[0])
    assert (waiting["allowed"], waiting["status"]["code"]) == (False, 429)
    assert "still loading this namespace's policies" in waiting["status"]["message"]
    assert review(Namespace(cluster, "has-none"))["allowed"]
    running = jobset({"metadata.namespace": heavy[1].name, "metadata.uid": "1"})
    assert review(heavy[1], running, {"metadata.uid": "1", "spec.suspend": True})["allowed"]
    wait_for(lambda: "never" in answer(server, team), "the small policy")
    assert review(heavy[1])["status"]["code"] == 429

    def is_judged_by_all():
        response = review(heavy[0])
        assert not response["allowed"]
        return response["status"]["code"] == 403 and response["status"]["message"]

    assert "(the first of 20 problems)" in wait_for(is_judged_by_all, "the namespace's policies", 180)
