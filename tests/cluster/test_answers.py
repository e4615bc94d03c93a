"""What the webhook tells a caller who only claims to be the API server, of a cluster that is full of markers.

A marker is a word that starts with zq, or one of FIGURES. No review holds one, so an answer can have it only from the
cluster.
"""

import base64
import datetime
import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from sandbox import crds, installs
from sandbox.gate import CHECKOUT
from sandbox.processes import LOOPBACK, wait_for
from sandbox.server import Server, review_of
from tests.cluster.teams import CONFIG_MAPS, quoting
from tests.manifests import (
    GKE,
    KUEUE,
    MODE,
    POD,
    RUNTIME_POD,
    SPOT_TOLERATION,
    TRAINER,
    admission_policy,
    config,
    edit,
    flavor,
    jobset,
    namespaced_policy,
    pod_patch,
    policy,
    runtime,
    trainjob,
)
from tests.more_kinds import SAMPLES
from tests.queues import GPUS, QUEUE_LABEL, cluster_queue, kueue_object
from tests.reviewing import rules
from webhook.policy.needs import needed_fields
from webhook.server import certificates

FIGURES = {"quota": "7717", "maximum": "6143", "default": "4919", "cap": "37", "runtime's": "3571"}
MARKER = re.compile(rf"zq[a-z]+|(?<![0-9a-f])(?:{'|'.join(FIGURES.values())})(?![0-9a-f])")
QUEUE = f'metadata.labels["{QUEUE_LABEL}"]'
CONTAINER = f"{POD}.containers[0]"
RUNTIMES_CONTAINER = f"{RUNTIME_POD}.containers[0]"
LEADER = "spec.leaderWorkerTemplate.leaderTemplate.spec"


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | fields


def inside(namespace, *manifests):
    return [edit(manifest, {"metadata.namespace": namespace}) for manifest in manifests]


def node(name, labels, taints=()):
    status = {"allocatable": {"cpu": "64", "memory": "512Gi", "pods": "110", GPUS: "8"}}
    return edit(core("Node", name, spec={"taints": list(taints)}, status=status), {"metadata.labels": labels})


def named_runtime(name, changes):
    """All that its author could choose is a marker."""
    names = {"spec.template.spec.replicatedJobs[0].name": "zqjob", f"{RUNTIMES_CONTAINER}.image": "zqimage:1"}
    return runtime(names | changes, name)


def using(name, changes=None):
    return trainjob({"spec.runtimeRef.name": name} | (changes or {}))


def only_for(name):
    return [{"name": "only", "expression": f"workload.name == '{name}'"}]


_RUNTIMES = {
    "broken": {
        f"{RUNTIME_POD}.volumes": [{"name": "zqvolume", "emptyDir": {}}],
        f"{RUNTIMES_CONTAINER}.volumeMounts": [{"name": "zqmount", "mountPath": "/a"}],
        f"{RUNTIME_POD}.dnsPolicy": "zqpolicy",
    },
    "needy": {
        f"{RUNTIME_POD}.serviceAccountName": "zqneeded",
        f"{RUNTIME_POD}.nodeSelector": {"zqselector": "zqselected"},
    },
    "large": {f"{RUNTIMES_CONTAINER}.resources.limits": {"cpu": FIGURES["runtime's"]}},
    "spot": {f"{RUNTIME_POD}.tolerations": [SPOT_TOLERATION | {"value": "true"}]},
    "odd": {f"{RUNTIMES_CONTAINER}.workingDir": "zqdirectory"},
    "plain": {},
}
_LIMITS = {"type": "Container", "max": {"cpu": FIGURES["maximum"]}, "default": {"cpu": FIGURES["default"]}}
_SECURED = {"pod-security.kubernetes.io/enforce": "baseline", "pod-security.kubernetes.io/enforce-version": "v1.29"}
_RUNTIME_CLASS = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "a"}
_CLASS = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 5}
_LOOKUP = "cluster.list('ConfigMap', request.namespace).filter(c, has(c.data) && 'motto' in c.data)"
_MOTTO = f"{_LOOKUP}[0].data.motto"
STORED_GROUP = SAMPLES["LeaderWorkerSet"].with_changes(
    {f"{LEADER}.imagePullSecrets": [{"name": "mlrun-auth-secrets.zqstored"}]}
)
PLANTED = [
    edit(core("Namespace", "team"), {"metadata.labels.tier": "zqtier", "metadata.annotations.cap": FIGURES["cap"]}),
    edit(core("Namespace", "limited"), {"metadata.labels": _SECURED}),
    node("worker-node-zqnode", {"pool": "zqpool", "accelerator-zqkey": "yes"}),
    node("other", {"reserved": "yes"}, [{"key": "zqtaint", "value": "zqtainted", "effect": "NoSchedule"}]),
    flavor("any", {}),
    cluster_queue({"any": {GPUS: 16, "cpu": 100}}, name="shared"),
    cluster_queue({"any": {GPUS: 16}}, name="picky", namespaceSelector={"matchLabels": {"tier": "gold"}}),
    _CLASS | {"metadata": {"name": "very-important-zqclass"}},
    _RUNTIME_CLASS | {"metadata": {"name": "sandboxed"}, "scheduling": {"nodeSelector": {"pool": "zqsandbox"}}},
    edit(kueue_object("WorkloadPriorityClass", "zqpriority"), {"value": 5, "spec": None}),
    *inside(
        "team",
        kueue_object("LocalQueue", "zqqueue", clusterQueue="shared"),
        kueue_object("LocalQueue", "research", clusterQueue="shared"),
        kueue_object("LocalQueue", "picky", clusterQueue="picky"),
        kueue_object("LocalQueue", "astray", clusterQueue="zqgone"),
        core("ServiceAccount", "trainer-account-zqsa"),
        core("ServiceAccount", "zqa"),
        core("ConfigMap", "training-config-zqcm"),
        core("ConfigMap", "settings", data={"learning-rate-zqentry": "1", "motto": "zqmotto"}),
        core("Secret", "registry-token-zqsecret"),
        core(
            "PersistentVolumeClaim",
            "training-data-zqclaim",
            spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        ),
        *(named_runtime(name, changes) for name, changes in _RUNTIMES.items()),
        using("plain", {"metadata.name": "zqtrainjob"}),
        using("plain", {"metadata.name": "parent", "metadata.labels.project": "zqproject"}),
        STORED_GROUP,
        namespaced_policy("own", reads=[CONFIG_MAPS], matchConditions=only_for("tenants"), validations=quoting(_MOTTO)),
        namespaced_policy(
            "about", matchConditions=only_for("tenants"), validations=quoting("namespaceObject.metadata.labels.tier")
        ),
    ),
    *inside(
        "limited",
        kueue_object("LocalQueue", "research", clusterQueue="shared"),
        core("LimitRange", "zqrange", spec={"limits": [_LIMITS]}),
        core("ResourceQuota", "zqquota", spec={"hard": {"limits.cpu": FIGURES["quota"], "requests.memory": "9Ti"}}),
        named_runtime("plain", {}),
    ),
]


def looking_up(name, **spec):
    return policy(name, reads=[CONFIG_MAPS], matchConditions=only_for(name), **spec)


_PARAMS = {"paramRef": {"name": "settings", "namespace": "team", "parameterNotFoundAction": "Deny"}}
_NOT_A_NUMBER = [{"name": "number", "expression": f"int({_MOTTO}) > 0"}]
POLICIES = [
    looking_up("quotes", validations=quoting(_MOTTO)),
    looking_up("audits", validations=[quoting(_MOTTO)[0] | {"action": "Audit"}]),
    looking_up("lists", validations=[{"name": "each", "report": f"{_LOOKUP}.map(c, {{'message': c.data.motto}})"}]),
    looking_up("points", validations=[{"name": "at", "expression": "false", "fieldPath": f"'spec.' + {_MOTTO}"}]),
    looking_up("fails", validations=_NOT_A_NUMBER),
    looking_up("ignores", validations=_NOT_A_NUMBER, failurePolicy="Ignore"),
    looking_up("indexes", validations=[{"name": "key", "expression": f"object.metadata[{_MOTTO}] == ''"}]),
    looking_up(
        "withheld", mutations=[{"name": "label", "defaults": f"{{'metadata': {{'labels': {{'a': {_MOTTO}}}}}}}"}]
    ),
    policy(
        "trips",
        matchConditions=only_for("trips"),
        validations=[
            {"name": "number", "forEach": "workload.containers", "expression": "int(item.spec.workingDir) > 0"}
        ],
    ),
    policy(
        "shouts",
        matchConditions=only_for("shouts"),
        validations=[
            {
                "name": "queue",
                "report": "workload.obstacles.queue.localQueue.map(o, o.message + '!')",
                "messageExpression": "item",
            }
        ],
    ),
    policy(
        "owners",
        kinds=["JobSet"],
        matchConditions=[{"name": "only", "expression": "workload.parent != null"}],
        validations=quoting("workload.parent.metadata.labels.project"),
    ),
    *admission_policy(
        "with-params",
        {"expression": "object.metadata.name != 'params'", "messageExpression": "params.data.motto"},
        binding=_PARAMS,
        paramKind=CONFIG_MAPS,
        auditAnnotations=[{"key": "motto", "valueExpression": "params.data.motto"}],
    ),
    *admission_policy("no-directory", "!has(object.spec.containers[0].workingDir)", on=("", "pods")),
]
SETTINGS = GKE | {
    "workloadKinds": ["LeaderWorkerSet"],
    "cannotStart": "Deny",
    "nodes": {"fixed": True},
    "policies": {
        "gpu-cap": {"enabled": True, "params": {"namespaceAnnotation": "cap"}},
        "withheld": {"mutations": "Warn"},
    },
}


def asking(resource, amount):
    return {f"{CONTAINER}.resources.limits": {resource: amount}}


def reading(source):
    return {f"{CONTAINER}.env": [{"name": "A", "valueFrom": source}]}


class Case(NamedTuple):
    manifest: dict
    # The markers that an authenticated caller is told, and the commands too.
    markers: str
    # What any caller is told.
    told: str
    namespace: str = "team"


_CLAIM = [{"name": "data", "persistentVolumeClaim": {"claimName": "training-data"}}]
_MOUNT = {"containers": [{"name": "node", "volumeMounts": [{"name": "scratch", "mountPath": "/b"}]}]}
CASES = {
    "a missing queue": Case(jobset({QUEUE: "nothing"}), "zqqueue", "has no LocalQueue 'nothing'"),
    "a slip in a queue": Case(jobset({QUEUE: "reserach"}), "", "did you mean 'research'?"),
    "a ClusterQueue as a queue": Case(jobset({QUEUE: "shared"}), "", "has no LocalQueue 'shared'"),
    "a queue that leads nowhere": Case(jobset({QUEUE: "astray"}), "zqgone", "a ClusterQueue that does not exist"),
    "a queue for others": Case(jobset({QUEUE: "picky"}), "zqtier", "takes only namespaces with tier in (gold)"),
    "a priority of Kueue's": Case(
        jobset({QUEUE: "research", 'metadata.labels["kueue.x-k8s.io/priority-class"]': "top"}),
        "zqpriority",
        "WorkloadPriorityClass 'top' does not exist",
    ),
    "too much for a queue": Case(
        jobset({QUEUE: "research"} | asking(GPUS, 24)),
        FIGURES["cap"],
        "asks for 48 GPUs; flavor any can give at most 16",
    ),
    "too much for a node": Case(jobset(asking(GPUS, 9)), "", "the largest node that it can use has 8"),
    "a node's name": Case(jobset({f"{POD}.nodeName": "worker-node-z"}), "zqnode", "node 'worker-node-z'"),
    "a label's value": Case(jobset({f"{POD}.nodeSelector": {"pool": "x"}}), "zqpool", "pool=x, and there is none"),
    "a label's key": Case(jobset({f"{POD}.nodeSelector": {"accelerator": "x"}}), "zqkey", "accelerator=x"),
    "a taint": Case(jobset({f"{POD}.nodeSelector": {"reserved": "yes"}}), "zqtaint zqtainted", "lacks a toleration"),
    "a RuntimeClass's node": Case(jobset({f"{POD}.runtimeClassName": "sandboxed"}), "zqsandbox", "no known node"),
    "a RuntimeClass's selector": Case(
        jobset({f"{POD}.runtimeClassName": "sandboxed", f"{POD}.nodeSelector": {"pool": "x"}}),
        "zqsandbox",
        "the pod selects pool=x",
    ),
    "a PriorityClass": Case(jobset({f"{POD}.priorityClassName": "very-important"}), "zqclass", '"very-important"'),
    "an account": Case(jobset({f"{POD}.serviceAccountName": "trainer-account"}), "zqsa", '"trainer-account"'),
    "a short guess": Case(jobset({f"{POD}.serviceAccountName": "qa"}), "zqa", 'no ServiceAccount "qa"'),
    "a ConfigMap": Case(
        jobset(reading({"configMapKeyRef": {"name": "training-config", "key": "a"}})), "zqcm", '"training-config"'
    ),
    "a key": Case(
        jobset(reading({"configMapKeyRef": {"name": "settings", "key": "learning-rate"}})), "zqentry", '"learning-rate"'
    ),
    "a Secret": Case(jobset(reading({"secretKeyRef": {"name": "registry-token", "key": "a"}})), "", '"registry-token"'),
    "a claim": Case(jobset({f"{POD}.volumes": _CLAIM}), "zqclaim", '"training-data"'),
    "a maximum": Case(
        jobset(asking("cpu", 9000)),
        f"zqrange zqquota {FIGURES['maximum']} {FIGURES['quota']}",
        "has a limit of 9000 for cpu, but a LimitRange allows less",
        "limited",
    ),
    "a default": Case(
        jobset({QUEUE: "research"}), f"zqquota {FIGURES['default']}", "must set requests.memory", "limited"
    ),
    "a default below a request": Case(
        jobset({QUEUE: "research", f"{CONTAINER}.resources.requests.cpu": 5000}),
        f"zqrange {FIGURES['default']}",
        "a request of 5000 for cpu, which exceeds the default limit",
        "limited",
    ),
    "Pod Security": Case(jobset({f"{POD}.hostPID": True}), "", "level forbids hostPID; remove it", "limited"),
    "a runtime's faults": Case(using("broken"), "zqvolume zqmount zqpolicy", "from TrainingRuntime 'broken'"),
    "a fault beside a runtime's": Case(
        using("broken", {"spec.runtimePatches": [pod_patch(_MOUNT, job="other")]}), "zqvolume", "patch-target"
    ),
    "a runtime's needs": Case(using("needy"), "zqneeded zqselector zqselected", "ServiceAccount does not exist"),
    "a runtime's size": Case(using("large", {QUEUE: "research"}), "zqjob " + FIGURES["runtime's"], "can ever give"),
    "a runtime under a quota": Case(using("plain"), "zqquota", "ResourceQuota", "limited"),
    "a runtime's pods": Case(using("odd"), "zqjob", "its pods: failed expression"),
    "an error in a runtime": Case(using("odd", {"metadata.name": "trips"}), "zqdirectory", "could not be evaluated"),
    "a lookup in a message": Case(jobset(name="quotes"), "zqmotto", "[quotes/quote]"),
    "a lookup in an audit": Case(jobset(name="audits"), "zqmotto", "audits"),
    "a lookup in an item": Case(jobset(name="lists"), "zqmotto", "[lists/each]"),
    "a lookup in a field": Case(jobset(name="points"), "zqmotto", "[points/at]"),
    "a lookup in an error": Case(jobset(name="fails"), "zqmotto", "could not be evaluated"),
    "a lookup in an ignored error": Case(jobset(name="ignores"), "zqmotto", "not checked in full: ignores"),
    "a lookup as a key": Case(jobset(name="indexes"), "zqmotto", "no such key"),
    "a lookup in a trial": Case(jobset(name="withheld"), "zqmotto", "it would change metadata.labels"),
    "params": Case(jobset(name="params"), "zqmotto", "[with-params, binding"),
    "an obstacle in a message": Case(jobset({QUEUE: "nothing"}, "shouts"), "zqqueue", "says more!"),
    "a tenant's policies": Case(jobset(name="tenants"), "zqmotto zqtier", "[team:own/quote]"),
}


@pytest.fixture(scope="module")
def cluster(bare_cluster, need):
    need("helm")
    bare_cluster.install_queue_crds()
    kinds = rules({"workloadKinds": ["LeaderWorkerSet"]}).kinds
    for file in crds.of_kinds([kind for kind in kinds if kind.name == "LeaderWorkerSet"], bare_cluster.folder):
        bare_cluster.kubectl("apply", "--server-side", "-f", file)
    chart = bare_cluster.helm(
        "template", CHECKOUT.chart, "--set=clusterPolicies.enabled=true", "--kube-version=1.34.0"
    ).stdout
    bare_cluster.kubectl("create", given=installs.of_kind(installs.parse(chart), "CustomResourceDefinition"))
    bare_cluster.wait_for_crds()
    bare_cluster.kubectl("create", given=PLANTED)
    return bare_cluster


@pytest.fixture(scope="module")
def flags(cluster):
    (cluster.folder / "config.json").write_text(json.dumps(config(SETTINGS)))
    (cluster.folder / "policies.json").write_text("\n".join(map(json.dumps, POLICIES)))
    files = [f"--config={cluster.folder}/config.json", f"--policies={cluster.folder}/policies.json"]
    return [*files, f"--kubeconfig={cluster.kubeconfig}", "--cluster-policies"]


class Servers(NamedTuple):
    open: Server
    authenticating: Server


@pytest.fixture(scope="module")
def servers(flags, tmp_path_factory):
    folders = [tmp_path_factory.mktemp(name) for name in Servers._fields]
    client = certificates.new_ca(datetime.timedelta(days=1))
    (folders[1] / "ca.pem").write_bytes(certificates.pem(client.certificate))
    (folders[1] / "client.pem").write_bytes(certificates.pem(client.certificate) + client.key_pem)
    both = Servers(
        Server(folders[0], *flags, "--list-secrets"),
        Server(folders[1], *flags, "--list-secrets", f"--client-ca={folders[1]}/ca.pem"),
    )
    both.authenticating.context.load_cert_chain(folders[1] / "client.pem")
    with both.open, both.authenticating:
        for server, kind in itertools.product(both, needed_fields(rules())):
            wait_for(lambda s=server, k=kind: s.metric("inventory_visible", resource=k.plural), kind.plural, 60)
        yield both


def answer(server, path, review):
    """The response as text, with its patch decoded and without its uid."""
    response = server.call("POST", path, review).json()["response"]
    patch = base64.b64decode(response.get("patch", "")).decode()
    texts = [response.get("status", {}).get("message", ""), *response.get("warnings", ())]
    return "\n".join([json.dumps(response | {"uid": "", "patch": patch}), *texts])


def anyones_answers(servers, reviews):
    """Several are asked at once, since a review that finds an obstacle waits a moment for the watches."""

    def ask(review):
        return "\n".join(answer(servers.open, path, review) for path in ("/mutate", "/validate"))

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(ask, reviews))


def verdict(text):
    response = json.loads(text.partition("\n")[0])
    rules_broken = set(re.findall(r"\[[\w:-]+(?:/|, binding )[\w-]+\]", text))
    return response["allowed"], response.get("status", {}).get("code"), response["patch"], rules_broken


def both_answers(servers, review):
    """What each server says in both phases. They must agree on all but the words."""
    told = []
    for path in ("/mutate", "/validate"):
        told.append([answer(server, path, review) for server in servers])
        assert verdict(told[-1][0]) == verdict(told[-1][1])
    return ["\n".join(phases) for phases in zip(*told, strict=True)]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_only_an_authenticated_caller_is_told_what_the_cluster_holds(servers, case):
    (manifest,) = inside(case.namespace, case.manifest)
    anyones, full = both_answers(servers, review_of(manifest))
    assert set(case.markers.split()) <= set(MARKER.findall(full))
    assert MARKER.findall(anyones) == []
    assert case.told in anyones


def test_the_commands_tell_it_too(flags, traingate, write):
    for name, case in CASES.items():
        if case.markers:
            file = write("job.yaml", case.manifest)
            said = traingate("check", file, "--live", "-n", case.namespace, "-o", "json", *flags)
            assert set(case.markers.split()) <= set(MARKER.findall(said.out)), name


@pytest.mark.parametrize("user", ["alice", KUEUE, TRAINER])
def test_nor_in_any_other_name_namespace_or_operation(servers, user):
    reviews = []
    for case, namespace in itertools.product(CASES.values(), ("team", "limited", "")):
        (manifest,) = inside(namespace, case.manifest)
        olds = (None, edit(manifest, {"metadata.labels": None, "spec.suspend": True}))
        reviews += [review_of(manifest, old, user) for old in olds]
    for review, told in zip(reviews, anyones_answers(servers, reviews), strict=True):
        assert MARKER.findall(told) == [], json.dumps(review)


def test_the_users_of_a_runtime_are_not_listed(servers):
    (old,) = inside("team", runtime(name="plain"))
    anyones, full = both_answers(servers, review_of(edit(old, {f"{RUNTIMES_CONTAINER}.image": "trainer:2"}), old))
    assert "team/zqtrainjob" in full
    assert MARKER.findall(anyones) == []
    assert "Kueue may stop the unfinished TrainJobs that use this runtime" in anyones


def test_a_mode_tells_only_what_its_patch_must_name(servers):
    (job,) = inside("team", using("spot", {MODE: "prevent"}))
    anyones = json.loads(answer(servers.open, "/mutate", review_of(job)).partition("\n")[0])
    assert set(MARKER.findall(anyones.pop("patch"))) == {"zqjob"}
    assert MARKER.findall(json.dumps(anyones)) == []


def test_a_jobset_in_trainers_name_tells_nothing_of_its_trainjob(cluster, servers):
    role = ["clusterrolebinding", "trainer", "--clusterrole=cluster-admin", f"--user={TRAINER}"]
    cluster.kubectl("create", *role)
    uid = cluster.kubectl("get", "trainjob/parent", "-n", "team", "-o", "jsonpath={.metadata.uid}").stdout
    owner = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "name": "parent", "controller": True}

    def answers(reference):
        (child,) = inside("team", jobset({"metadata.ownerReferences": [reference]}, "parent"))
        return both_answers(servers, review_of(child, user=TRAINER))

    anyones, full = answers(owner | {"uid": uid})
    assert "zqproject" in full
    assert MARKER.findall(anyones) == []
    assert "[owners/quote]" in anyones
    assert "owners" not in answers(owner)[0]


def test_scaling_tells_nothing_of_the_stored_object(servers):
    name = STORED_GROUP["metadata"]["name"]
    (scale,) = inside("team", core("Scale", name, apiVersion="autoscaling/v1", spec={"replicas": 3}))
    review = review_of(scale, edit(scale, {"spec.replicas": 1}))
    served = {"group": "leaderworkerset.x-k8s.io", "version": "v1", "resource": "leaderworkersets"}
    anyones, full = both_answers(servers, edit(review, {"request.resource": served, "request.subResource": "scale"}))
    assert "zqstored" in full
    assert MARKER.findall(anyones) == []
    assert "[forbidden-secrets/reference]" in anyones


def test_the_metrics_have_no_marker(servers):
    anyones_answers(servers, [review_of(*inside(case.namespace, case.manifest)) for case in CASES.values()])
    assert "zq" not in servers.open.call("GET", "/metrics").body.decode()


def test_a_log_line_says_who_asked(servers):
    for server, is_authenticated in zip(servers, (False, True), strict=True):
        uid = server.review("/validate", *inside("team", jobset({QUEUE: "nothing"})))["uid"]
        (line,) = (line for line in server.log_lines() if line.get("uid") == uid)
        assert (line["from"], line["authenticated"]) == (LOOPBACK, is_authenticated)
