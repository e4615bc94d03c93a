"""The inventory on a real API server: in a webhook that has the chart's RBAC, and in commands."""

import itertools
import json
import time

import pytest

from sandbox.cluster import Cluster
from sandbox.gate import Gate
from sandbox.processes import wait_for
from tests.cluster import harness
from tests.cluster.harness import Namespace, admitted, clean, denied, let_users_write
from tests.hardware import claim_template
from tests.manifests import POD, config, edit, flavor, jobset, runtime, trainjob
from tests.reviewing import rules
from webhook.cluster.api import Api, Refused
from webhook.cluster.credentials import Credentials
from webhook.cluster.informer import Informer, Timing
from webhook.cluster.interface import RUNTIMES
from webhook.cluster.inventory import CONFIG_MAPS, NODES, SECRETS, SERVICE_ACCOUNTS
from webhook.cluster.live import LiveCluster
from webhook.policy.needs import every_field, needed_fields

ACCOUNT = "system:serviceaccount:traingate:traingate"
QUEUE = 'metadata.labels["kueue.x-k8s.io/queue-name"]'
GPUS = f'{POD}.containers[0].resources.limits["nvidia.com/gpu"]'
CAPPED = {"namespaces": ["capped"], "policies": {"gpu-cap": {"enabled": True, "params": {"maximum": 8}}}}
SETTINGS = {"nodes": {"fixed": True}, "overrides": [{"namespaces": ["strict"], "cannotStart": "Deny"}, CAPPED]}
QUICK = Timing(watch=2, kept_if_refused=0, absent_pause=0.2, optional_pause=0.2)
_numbers = itertools.count()


def kueue_object(kind, name, spec):
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec}


def queues(name, gpus=64):
    quota = {"name": "any", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": gpus}]}
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["nvidia.com/gpu"], "flavors": [quota]}]}
    return [kueue_object("ClusterQueue", name, spec), kueue_object("LocalQueue", name, {"clusterQueue": name})]


def node(name):
    status = {"allocatable": {"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": "8"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"pool": "a"}}, "status": status}


@pytest.fixture(scope="module")
def cluster(need, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inventory")
    logged = {"level": "Metadata", "users": [ACCOUNT], "omitStages": ["ResponseStarted", "ResponseComplete"]}
    (folder / "audit.json").write_text(
        json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [logged]})
    )
    with Cluster(
        folder, flags=[f"--audit-policy-file={folder}/audit.json", f"--audit-log-path={folder}/calls"]
    ) as made:
        made.install_queue_crds()
        let_users_write(made)
        made.kubectl("create", given=[flavor("any", {"pool": "a"}), node("a"), node("b"), node("c")])
        yield made


@pytest.fixture(scope="module")
def server(need, cluster):
    need("helm")
    gate = Gate(cluster)
    # Events are off, so that each call in the audit log is a watch's or a review's.
    gate.install(SETTINGS, values={"inventory": {"secrets": True}, "events": {"enabled": False}})
    try:
        watched = needed_fields(rules(SETTINGS))
        wait_for(lambda: all(is_visible(gate.server, kind.plural) for kind in watched), "every kind", 120)
        yield gate.server
    finally:
        gate.stop()


@pytest.fixture
def ns(cluster):
    return Namespace(cluster, f"team-{next(_numbers)}")


def is_visible(server, plural):
    return server.metric("inventory_visible", resource=plural) == 1


def test_a_mistyped_queue_draws_a_warning_with_the_right_name(server, ns):
    clean(ns.apply(queues("research")))
    admitted(ns.apply(jobset({QUEUE: "reserach", GPUS: 1})), "Warning:", "did you mean 'research'?")


def test_under_cannot_start_deny_an_oversized_gang_is_refused_with_the_most_that_would_fit(server, cluster, ns):
    def gang(pods):
        job = "spec.replicatedJobs[0].template.spec"
        size = {f"{POD}.containers[0].env": [{"name": "PET_NNODES", "value": str(pods)}]}
        return jobset({GPUS: 8, f"{job}.parallelism": pods, f"{job}.completions": pods} | size)

    strict = Namespace(cluster, "strict")
    denied(strict.apply(gang(4)), "node-fit/gang", "at most 3")
    clean(strict.apply(gang(3)))
    admitted(ns.apply(gang(4)), "at most 3")


def test_claimed_gpus_count_against_a_cap_even_if_their_template_comes_in_the_same_apply(server, cluster):
    def claiming(name, **source):
        return jobset({f"{POD}.resourceClaims": [{"name": "gpus"} | source]}, name)

    def request(count):
        return {"name": "gpus", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": count}}

    capped, template = Namespace(cluster, "capped"), claim_template("eight", request(8))
    claim = edit(
        template, {"kind": "ResourceClaim", "metadata.name": "nine", "spec": {"devices": {"requests": [request(9)]}}}
    )
    denied(capped.apply([template, claiming("each", resourceClaimTemplateName="eight")], user=None), "gpu-cap/total")
    denied(capped.apply([claim, claiming("shared", resourceClaimName="nine")], user=None), "gpu-cap/total")
    admitted(capped.apply(claiming("later", resourceClaimTemplateName="absent")), "more GPUs than were counted")


def test_a_queue_and_its_job_in_one_apply_draw_no_warning(server, ns):
    manifests = []
    for name in (f"together-{number}" for number in range(30)):
        settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        job = jobset({QUEUE: name, GPUS: 1, f"{POD}.containers[0].envFrom": [{"configMapRef": {"name": name}}]}, name)
        manifests += [settings, *queues(name), job]
    assert clean(ns.apply(manifests, "--server-side", user=None)).stdout.count("jobset.jobset") == 30


def test_a_review_makes_no_call(server, cluster, ns):
    def calls():
        events = map(json.loads, (cluster.folder / "calls").read_text().splitlines())
        return [event["requestURI"] for event in events if event["verb"] != "watch"]

    clean(ns.apply([*queues("quiet"), runtime()]))
    mistaken = {QUEUE: "quite", GPUS: 9, f"{POD}.serviceAccountName": "absent"}
    admitted(ns.apply(jobset(mistaken, "first")))
    before = calls()
    admitted(ns.apply(jobset(mistaken, "mistaken")), "queue/", "node-fit/", "references/")
    clean(ns.apply([jobset({QUEUE: "quiet", GPUS: 8}), trainjob()]))
    assert calls() == before != []


def test_a_missing_secret_is_noticed_if_the_chart_allows_it(server, ns):
    def using(name):
        return jobset({f"{POD}.containers[0].envFrom": [{"secretRef": {"name": name}}]}, name)

    admitted(ns.kubectl("create", "secret", "generic", "token", "--from-literal=a=b", user=None))
    clean(ns.apply(using("token")))
    admitted(ns.apply(using("tokne")), 'no Secret "tokne"')


def test_the_watches_follow_a_reload_and_leave_secrets_alone(cluster):
    off = {"enabled": False}
    with harness.Gate(cluster) as gate:
        wait_for(lambda: is_visible(gate, "nodes"), "the watch")
        gate.configure({"policies": {"node-fit": off}})
        wait_for(lambda: not is_visible(gate, "nodes") and is_visible(gate, "serviceaccounts"), "the watch to end")
        gate.configure(
            {
                "policies": {"node-fit": off},
                "overrides": [{"namespaces": ["a"], "policies": {"node-fit": {"enabled": True}}}],
            }
        )
        wait_for(lambda: is_visible(gate, "nodes"), "the watch to be back")
        assert not is_visible(gate, "secrets")
        cluster.kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "sandbox")


def test_secrets_and_accounts_arrive_without_their_content_and_keep_only_their_names(cluster, ns):
    arrived = []

    class Overhearing(Api):
        def pages(self, *arguments, **options):
            for page in super().pages(*arguments, **options):
                arrived.extend(page["items"])
                yield page

        def watch(self, *arguments):
            for event in super().watch(*arguments):
                arrived.append(event["object"])
                yield event

    def create(name):
        metadata = {"apiVersion": "v1", "metadata": {"name": name, "annotations": {"a": "b"}}}
        manifests = [metadata | {"kind": "Secret", "stringData": {"a": "b"}}, metadata | {"kind": "ServiceAccount"}]
        ns.cluster.kubectl("create", "-n", ns.name, given=manifests)

    create("listed")
    api = Overhearing(Credentials(str(cluster.kubeconfig)))
    watched = LiveCluster(api).watch()
    watched.follow({kind: every_field()[kind] for kind in (SECRETS, SERVICE_ACCOUNTS)})
    try:
        wait_for(lambda: watched.objects(SECRETS, ns.name) and watched.objects(SERVICE_ACCOUNTS, ns.name), "the lists")
        create("watched")
        for kind, inventory in itertools.product(
            (SECRETS, SERVICE_ACCOUNTS), (watched, LiveCluster(api, every_field()).inventory)
        ):
            wait_for(lambda: len(inventory.objects(kind, ns.name)) == 2, "the event")  # noqa: B023
            for name, item in inventory.objects(kind, ns.name).items():
                assert item == {"apiVersion": "v1", "kind": kind.kind, "metadata": {"name": name, "namespace": ns.name}}
    finally:
        for informer in watched.informers.values():
            informer.stop()
    named = [item for item in arrived if item["metadata"].get("name") in ("listed", "watched")]
    assert {field for item in named for field in item} == {"apiVersion", "kind", "metadata"}


def test_a_heartbeat_leaves_an_index_alone_and_a_label_does_not(cluster):
    def patch(path, body):
        assert cluster.call("PATCH", f"/api/v1/nodes/{path}", body, "application/merge-patch+json").status == 200

    watched = LiveCluster(Api(Credentials(str(cluster.kubeconfig)))).watch()
    watched.follow({NODES: every_field()[NODES]})
    try:
        wait_for(lambda: watched.index(NODES, list), "the list")
        store = watched.informers[NODES].store
        before = store.revision
        beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}
        patch("a/status", {"status": {"conditions": [beat]}})
        patch("b", {"metadata": {"labels": {"rack": "r7"}}})
        wait_for(lambda: "r7" in str(watched.index(NODES, list)), "the label")
        assert store.revision == before + 1
    finally:
        for informer in watched.informers.values():
            informer.stop()


def test_a_withdrawn_permission_ends_the_use_of_the_copy(cluster, ns):
    def allow(*verbs):
        rule = {"apiGroups": ["", RUNTIMES.group], "resources": ["configmaps", RUNTIMES.plural], "verbs": list(verbs)}
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": ns.name}}
        cluster.kubectl("apply", given=role | {"rules": [rule]})

    def read():
        return live.get(RUNTIMES, ns.name, "torch", time.monotonic() + 30)

    allow("get", "list", "watch")
    cluster.kubectl("create", "serviceaccount", "w", "-n", ns.name)
    cluster.kubectl(
        "create", "clusterrolebinding", ns.name, f"--clusterrole={ns.name}", f"--serviceaccount={ns.name}:w"
    )
    cluster.kubectl("create", "-n", ns.name, given=runtime())
    api = Api(Credentials(str(cluster.kubeconfig_of_account(ns.name, "w"))))
    live = LiveCluster(api)
    required = live.informers[RUNTIMES] = Informer(api, RUNTIMES, timing=QUICK)
    optional = Informer(api, CONFIG_MAPS, is_optional=True, timing=QUICK)
    cluster.kubectl("delete", "clusterrolebinding", "training")
    try:
        required.start()
        optional.start()
        wait_for(lambda: required.get(ns.name, "torch") and optional.is_visible, "the lists")
        allow("get")
        wait_for(lambda: required.is_stale and not optional.is_visible, "the refusals")
        assert read()
        cluster.kubectl("delete", "-n", ns.name, given=runtime())
        assert read() is None
        allow("create")
        with pytest.raises(Refused, match="forbidden"):
            wait_for(read, "the refusal")
        allow("get", "list", "watch")
        wait_for(lambda: required.is_visible and optional.is_visible, "the watches to be back")
    finally:
        required.stop()
        optional.stop()
        cluster.kubectl(
            "create", "clusterrolebinding", "training", "--clusterrole=training", "--group=system:authenticated"
        )


def test_commands_say_what_the_users_rights_let_them_see(server, cluster, ns, traingate, write):
    def rules_found(*command, kubeconfig):
        report = traingate(*command, f"--kubeconfig={kubeconfig}", "-n", ns.name, "-c", settings, "-o", "json").json()
        (result,) = report["results"]
        assert [note for note in result["unchecked"] if "Namespace" not in note] == []
        return {finding["policy"] for finding in result["findings"]}

    settings = write("config.yaml", config({"nodes": {"fixed": True}}))
    mistaken = jobset({QUEUE: "absent", GPUS: 9})
    admitted(ns.kubectl("create", "serviceaccount", "ci", user=None))
    tenant = cluster.kubeconfig_of_account(ns.name, "ci")
    check = "check", write("job.yaml", mistaken), "--live"
    assert rules_found(*check, kubeconfig=cluster.kubeconfig) == {"queue", "node-fit"}
    assert rules_found(*check, kubeconfig=tenant) == {"queue"}
    admitted(ns.apply(mistaken))
    assert rules_found("audit", kubeconfig=cluster.kubeconfig) == {"queue", "node-fit"}
    assert rules_found("audit", kubeconfig=tenant) == {"queue"}
