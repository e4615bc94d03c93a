"""The same cases on every kind, offline and on a real API server with traingate as the chart installs it."""

import functools
import itertools

import pytest

from sandbox import installs
from sandbox.processes import wait_for
from tests.cluster.harness import MERGE
from tests.cluster.places import TIGHT, Answer, Offline, OnCluster, kueue_writes
from tests.manifests import (
    APPLIED,
    FORBIDDEN,
    GKE,
    GPU,
    KUEUE,
    MODE,
    SPOT,
    SPOT_TOLERATION,
    TERMS,
    admission_policy,
    at,
    edit,
    jobset,
    policy,
    requirement,
    term,
)
from tests.more_kinds import (
    ALL_ON,
    CRONJOB_CONTROLLER,
    JOBSET_CONTROLLER,
    KUBERAY,
    MPI_OPERATOR,
    SAMPLES,
    VOLCANO,
    owned_by,
)
from tests.queues import GPUS, QUEUE_LABEL, cluster_queue, kueue_object
from tests.reviewing import rules

ADMITTED = Answer(True, "")
RESERVED = {"key": "reserved", "operator": "Exists"}
_IN_TIGHT = {"namespaceSelector": {"matchLabels": TIGHT}}
_MIRROR = "[JSONPatch{op: 'replace', path: item.pointer + '/image', value: 'mirror.example.com/' + item.spec.image}]"
_WHEN_TIGHT = [
    {"name": "probe", "expression": "!('probe' in object.metadata.?labels.orValue({}))", "message": "it is tight"},
    {"name": "secret", "forEach": "workload.secretRefs", "expression": "item.name != 'old'", "message": "not that one"},
]
POLICIES = [
    VOLCANO,
    *admission_policy("no-host-pid", "!object.spec.?hostPID.orValue(false)", on=("", "pods")),
    *admission_policy(
        "no-reserved",
        "!object.spec.?tolerations.orValue([]).exists(t, t.key == 'reserved')",
        on=("", "pods"),
        binding={"matchResources": _IN_TIGHT},
    ),
    policy("tight", kinds=["*"], enabled=False, validations=_WHEN_TIGHT),
    policy(
        "few-pods",
        kinds=["*"],
        validations=[{"name": "rule", "forEach": "workload.pods", "expression": "item.count <= 16"}],
    ),
    policy(
        "mirror",
        kinds=["*"],
        matchConditions=[{"name": "asked", "expression": "'mirror' in object.metadata.?labels.orValue({})"}],
        mutations=[{"name": "image", "forEach": "workload.containers", "jsonPatch": _MIRROR}],
    ),
]
CONFIG = (
    ALL_ON
    | GKE
    | {
        "cannotStart": "Deny",
        "kueue": {"resources": {}},
        "policies": {
            "references": {"enabled": False},
            "ttl": {"params": {"minimumSeconds": 30}},
            "deadline": {"params": {"maximumSeconds": 3600}},
        },
        "overrides": [
            _IN_TIGHT
            | {
                "policies": {
                    "tight": {"enabled": True},
                }
            }
        ],
    }
)
_numbers = itertools.count()


@functools.cache
def loaded_rules():
    return rules(CONFIG, POLICIES)


@pytest.fixture(scope="module")
def installed(with_every_kind):
    _, gate = with_every_kind
    gate.install(CONFIG, POLICIES)
    return with_every_kind


@pytest.fixture
def ns(installed):
    cluster, gate = installed
    yield OnCluster(cluster, f"kinds-{next(_numbers)}")
    gate.start()


@pytest.fixture
def place(request):
    return Offline(loaded_rules()) if request.param == "offline" else request.getfixturevalue("ns")


def on_each_kind(applies=lambda sample: True):
    """A cluster can have only one of the two MPIJobs."""
    cases = [
        pytest.param(where, sample, id=f"{where}-{name}")
        for where in ("offline", "cluster")
        for name, sample in SAMPLES.items()
        if applies(sample) and (where, name) != ("cluster", "MPIJob-v1")
    ]
    return pytest.mark.parametrize(("place", "sample"), cases, indirect=["place"])


def denied(answer, *words):
    assert not answer.allowed, answer.text
    assert [word for word in words if word not in answer.text] == [], answer.text


def tolerated(answer, word):
    assert (answer.allowed, word in answer.text, "not denied" in answer.text) == (True, True, True), answer.text


@on_each_kind()
def test_a_forbidden_secret_is_found_in_each_template(place, sample):
    for pod in sample.pods:
        answer = place.apply(sample.with_changes({f"{pod}.imagePullSecrets": FORBIDDEN}))
        denied(answer, "forbidden-secrets", f"{pod}.imagePullSecrets[0].name")
    assert place.apply(sample.manifest) == ADMITTED


@on_each_kind()
def test_a_pod_policy_judges_each_template(place, sample):
    answer = place.apply(sample.with_changes(in_each_pod={"hostPID": True}))
    denied(answer, "no-host-pid", *(f'"{name}"' for name in sample.pod_sets))


@on_each_kind()
def test_a_mutation_reaches_each_container_once_however_often_the_file_is_applied(place, sample):
    job = sample.with_changes({"metadata.labels": {"mirror": "yes"}})
    for _ in range(2):
        assert place.apply(job) == ADMITTED
        images = {at(place.get(job), f"{pod}.containers[0].image") for pod in sample.pods}
        assert images == {"mirror.example.com/trainer:1"}


# The tolerations under each mode, and how its node affinity treats GKE's label for spot nodes.
MODES = {
    "none": ([GPU], set()),
    "allow": ([GPU, SPOT_TOLERATION], set()),
    "constrain": ([GPU, SPOT_TOLERATION], {"In"}),
    "prevent": ([GPU], {"NotIn"}),
}


def spot_operators(manifest, pod):
    expressions = [each for found in at(manifest, f"{pod}.{TERMS}") or () for each in found["matchExpressions"]]
    return {each["operator"] for each in expressions if (each["key"], each.get("values")) == (SPOT, ["true"])}


@on_each_kind()
def test_each_spot_mode_is_patched_into_each_template_and_outlasts_a_second_apply(place, sample):
    for mode, (tolerations, operators) in MODES.items():
        job = sample.with_changes({MODE: mode, "metadata.name": mode}, {"tolerations": [GPU]})
        assert place.apply(job) == ADMITTED
        stored = place.get(job)
        for pod in sample.pods:
            assert at(stored, f"{pod}.tolerations") == tolerations
            assert spot_operators(stored, pod) == operators
        assert place.apply(job) == ADMITTED
        assert place.get(job)["spec"] == stored["spec"]


@on_each_kind(lambda sample: sample.queued)
def test_a_job_that_is_too_big_for_its_queue_is_refused_if_kueue_is_sure_to_take_it(place, sample):
    place.add(
        kueue_object("ResourceFlavor", "a100"),
        cluster_queue({"a100": {GPUS: 6}}),
        kueue_object("LocalQueue", "team", clusterQueue="research"),
    )

    def with_gpus(count):
        resources = {f"{sample.workers}.containers[0].resources": {"limits": {GPUS: count}}}
        return sample.with_changes(resources | {f"{sample.queued}.labels": {QUEUE_LABEL: "team"}})

    too_big, figures = place.apply(with_gpus(2)), "at most 3 of its 4 pods would fit"
    if sample.manifest["apiVersion"] != "kubeflow.org/v1":
        denied(too_big, "queue/quota", "8 GPUs", figures)
    elif sample.manifest["kind"] == "MPIJob":
        assert (too_big.allowed, "Kueue cannot queue this MPIJob" in too_big.text) == (True, True), too_big.text
        return
    else:
        assert (too_big.allowed, figures in too_big.text) == (True, True), too_big.text
    assert place.apply(with_gpus(1)) == ADMITTED


@on_each_kind(lambda sample: sample.manifest["apiVersion"] != "batch/v1")
def test_a_pod_that_the_api_server_would_refuse_is_denied(place, sample):
    mount = {"containers[0].volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    paths = [f"{pod}.containers[0].volumeMounts[0].name" for pod in sample.pods]
    denied(place.apply(sample.with_changes(in_each_pod=mount)), "pod-structure", *paths)


@on_each_kind()
def test_ttls_and_deadlines_are_judged_where_the_kind_has_them(place, sample):
    if sample.ttl:
        denied(place.apply(sample.with_changes({sample.ttl: 5})), "ttl/minimum", sample.ttl)
    if sample.deadline:
        denied(place.apply(sample.with_changes({sample.deadline: 3601})), "deadline/maximum", sample.deadline)
    assert (
        place.apply(sample.with_changes({field: 600 for field in (sample.ttl, sample.deadline) if field})) == ADMITTED
    )


# No way round a policy, and no job stranded


@on_each_kind()
def test_an_edit_cannot_add_what_a_pod_policy_forbids_even_beside_an_old_violation(place, sample):
    tolerations = f"{sample.workers}.tolerations"
    clean, old = sample.suspended(), sample.suspended({"metadata.name": "old", tolerations: [RESERVED]})
    assert (place.apply(clean), place.apply(old)) == (ADMITTED, ADMITTED)
    place.tighten()
    denied(place.update(clean, {tolerations: [RESERVED]}), "no-reserved")
    denied(place.update(old, {tolerations: [RESERVED, RESERVED | {"effect": "NoExecute"}]}), "no-reserved")


@on_each_kind(lambda sample: sample is not SAMPLES["Job"])
def test_a_tolerated_pull_secret_cannot_become_a_volume(place, sample):
    job = sample.suspended({f"{sample.workers}.imagePullSecrets": [{"name": "old"}]})
    assert place.apply(job) == ADMITTED
    place.tighten()
    tolerated(place.update(job, {f"{sample.workers}.nodeSelector": {"zone": "a"}}), "not that one")
    volumes = {f"{sample.workers}.volumes": [{"name": "loot", "secret": {"secretName": "old"}}]}
    denied(place.update(job, volumes | {f"{sample.workers}.imagePullSecrets": None}), "not that one")


@on_each_kind(lambda sample: sample.suspend)
def test_the_mode_cannot_be_forged_and_changes_only_where_templates_can(place, sample):
    job = sample.suspended({MODE: "prevent", APPLIED: '{"version":1,"modes":{"main":"none","worker":"none"}}'})
    assert place.apply(job) == ADMITTED
    on_spot = {APPLIED: None, f"{sample.workers}.{TERMS}": [term(requirement(SPOT, "In", "true"))]}
    # It is denied where the kind's templates are fixed, and patched again where they are not.
    assert "[preemption/" in place.update(job, on_spot).text
    assert spot_operators(place.get(job), sample.workers) == {"NotIn"}

    is_editable = sample is not SAMPLES["Job"]
    answer = place.update(job, on_spot | {MODE: "none"})
    assert (answer.allowed, "[preemption/" in answer.text) == (is_editable, True), answer.text
    assert spot_operators(place.get(job), sample.workers) == {"In" if is_editable else "NotIn"}


@on_each_kind()
def test_a_job_that_is_older_than_a_policy_can_be_labelled_stopped_and_resumed(place, sample):
    job = sample.with_changes(in_each_pod={"imagePullSecrets": [{"name": "old"}], "tolerations": [RESERVED]})
    assert place.apply(job) == ADMITTED
    place.tighten()
    denied(place.apply(edit(job, {"metadata.name": "twin"})), "not that one", "no-reserved")
    tolerated(place.update(job, {"metadata.labels": {"team": "nlp"}}), "not that one")
    for is_suspended in (True, False) if sample.suspend else ():
        tolerated(place.update(job, {sample.suspend: is_suspended}), "not that one")


@on_each_kind(lambda sample: sample.is_placed_by_kueue)
def test_kueue_admits_and_evicts_a_job_that_is_older_than_a_policy(place, sample):
    job = sample.suspended({MODE: "constrain", f"{sample.workers}.imagePullSecrets": [{"name": "old"}]})
    assert place.apply(job) == ADMITTED
    place.tighten()
    waiting = {pod: at(place.get(job), pod) for pod in sample.pods}
    flavors = {"nodeSelector": {"zone": "a"}, "tolerations": [SPOT_TOLERATION, RESERVED]}
    placed = {pod: spec | flavors for pod, spec in waiting.items()}
    denied(place.update(job, placed), "no-reserved")
    stopping = 'metadata.annotations["kueue.x-k8s.io/stopping"]'
    writes = [{sample.suspend: True} | waiting]
    if sample is SAMPLES["Job"]:
        writes = [{sample.suspend: True, stopping: "true"}, {stopping: None} | waiting]
    for changes in ({sample.suspend: False} | placed, *writes):
        kueue_writes(place, job, changes)
    assert {pod: at(place.get(job), pod) for pod in sample.pods} == waiting
    denied(place.update(job, {"metadata.labels": {"probe": "new"}, sample.suspend: False}, KUEUE), "it is tight")


# Only on the API server


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "MPIJob-v1"])
def test_a_server_side_apply_can_be_repeated(ns, name):
    job = SAMPLES[name].with_changes({MODE: "constrain", "metadata.labels": {"mirror": "yes"}}, {"tolerations": [GPU]})
    assert ns.apply(job, "--server-side") == ADMITTED
    stored = ns.get(job)
    assert ns.apply(job, "--server-side") == ADMITTED
    assert ns.get(job)["spec"] == stored["spec"]


PRODUCTS = {
    "JobSet's Job": (jobset(), "Job", JOBSET_CONTROLLER),
    "CronJob's Job": (SAMPLES["CronJob"].manifest, "Job", CRONJOB_CONTROLLER),
    "MPIJob's Job": (SAMPLES["MPIJob"].manifest, "Job", MPI_OPERATOR),
    "RayJob's Job": (SAMPLES["RayJob"].manifest, "Job", KUBERAY),
    "RayJob's RayCluster": (SAMPLES["RayJob"].manifest, "RayCluster", KUBERAY),
}


def creates(ns, manifest, user):
    return ns.kubectl("create", user=user, given=manifest)


@pytest.mark.parametrize(("owner", "kind", "controller"), PRODUCTS.values(), ids=PRODUCTS)
def test_a_controller_is_trusted_with_what_it_makes_by_its_name_and_also_in_an_outage(
    installed, ns, owner, kind, controller
):
    plain = SAMPLES[kind].with_changes({"metadata.labels": {"mirror": "yes"}}, {"imagePullSecrets": FORBIDDEN})
    made = owned_by(plain, owner)
    assert "forbidden-secrets" in creates(ns, made, "alice").stderr
    assert "forbidden-secrets" in creates(ns, plain, controller).stderr
    assert creates(ns, made, controller).returncode == 0
    assert at(ns.get(made), f"{SAMPLES[kind].workers}.containers[0].image") == "trainer:1"

    installed[1].stop()
    assert creates(ns, edit(made, {"metadata.name": "second"}), controller).returncode == 0
    for manifest, user in ((made, "alice"), (plain, controller)):
        assert "failed calling webhook" in creates(ns, edit(manifest, {"metadata.name": "third"}), user).stderr


def test_a_tenant_who_takes_a_controllers_usual_name_is_not_trusted(installed, ns):
    impostor = "system:serviceaccount:kubeflow:mpi-operator"
    ns.kubectl("create", "rolebinding", "own", "--clusterrole=cluster-admin", f"--user={impostor}", user=None)
    made = owned_by(
        SAMPLES["Job"].with_changes(in_each_pod={"imagePullSecrets": FORBIDDEN}), SAMPLES["MPIJob"].manifest
    )
    wait_for(lambda: "forbidden-secrets" in creates(ns, made, impostor).stderr, "the denial")
    installed[1].stop()
    assert "failed calling webhook" in creates(ns, made, impostor).stderr


def scale(ns, job, replicas):
    body = {"spec": {"replicas": replicas}}
    return ns.answer_of(ns.send("PATCH", job, body, user="alice", content_type=MERGE, part="scale"))


@pytest.mark.parametrize(("kind", "most"), [("PyTorchJob", 16), ("LeaderWorkerSet", 4)])
def test_scaling_is_no_way_round_a_policy(ns, kind, most):
    job = SAMPLES[kind].with_changes({"spec.replicas": 1} if kind == "LeaderWorkerSet" else {})
    assert ns.apply(job) == ADMITTED
    denied(scale(ns, job, most + 1), "few-pods")
    assert scale(ns, job, most) == ADMITTED


def test_an_outage_blocks_no_stop_no_clean_up_and_no_job_of_the_system(installed, ns):
    cluster, gate = installed
    stoppable = [sample for name, sample in SAMPLES.items() if sample.suspend and name != "MPIJob-v1"]
    group, job = SAMPLES["LeaderWorkerSet"].with_changes({"spec.replicas": 2}), SAMPLES["Job"].manifest
    held = owned_by(edit(job, {"metadata.name": "held", "metadata.finalizers": ["example.com/keep"]}), jobset())
    for manifest in (group, held, *(sample.manifest for sample in stoppable)):
        assert ns.apply(manifest) == ADMITTED
    gate.stop()

    for sample in stoppable:
        denied(ns.update(sample.manifest, {sample.suspend: True, "metadata.labels.x": "y"}), "failed calling webhook")
        assert ns.update(sample.manifest, {sample.suspend: True}) == ADMITTED
        denied(ns.update(sample.manifest, {sample.suspend: False}), "failed calling webhook")
    hidden_edit = {"spec.runPolicy.suspend": True, "spec.runPolicy.backoffLimit": 9}
    denied(ns.update(SAMPLES["PyTorchJob"].manifest, hidden_edit), "failed calling webhook")
    denied(scale(ns, group, 3), "failed calling webhook")
    assert scale(ns, group, 0) == ADMITTED

    collector = "system:serviceaccount:kube-system:generic-garbage-collector"
    assert ns.update(held, {"metadata.ownerReferences": None}, collector) == ADMITTED
    ns.kubectl("delete", "job.batch/held", "--wait=false")
    assert ns.update(held, {"metadata.finalizers": None}) == ADMITTED
    assert ns.get(held) is None

    for namespace in ("kube-system", "traingate"):
        installs.apply(cluster, [edit(job, {"metadata.namespace": namespace})])


def test_audit_and_explain_read_every_kind_and_tell_of_a_job_once(installed, ns, traingate, write):
    cluster, _ = installed
    secret = {"imagePullSecrets": [{"name": "old"}]}
    samples = [sample for name, sample in SAMPLES.items() if name != "MPIJob-v1"]
    for sample in samples:
        assert ns.apply(sample.with_changes(in_each_pod=secret)) == ADMITTED
    cronjob = ns.get(SAMPLES["CronJob"].manifest)
    run = SAMPLES["Job"].with_changes({"metadata.name": "run"}, secret)
    forged = SAMPLES["Job"].with_changes({"metadata.name": "forged"}, {"tolerations": [RESERVED]})
    for manifest, user in ((run, CRONJOB_CONTROLLER), (forged, "alice")):
        assert creates(ns, owned_by(manifest, cronjob, cronjob["metadata"]["uid"]), user).returncode == 0
    ns.tighten()
    config = write("config.yaml", {"apiVersion": "traingate.dev/v1alpha1", "kind": "Config"} | CONFIG)
    flags = "-n", ns.name, "--kubeconfig", cluster.kubeconfig, "--config", config, "-p", write("p.yaml", *POLICIES)

    results = traingate("audit", *flags, "-o", "json").json()["results"]
    expected = [(sample.manifest["kind"], "llm") for sample in samples] + [("Job", "forged")]
    assert sorted((result["kind"], result["name"]) for result in results) == sorted(expected)
    assert not any(result["allowed"] for result in results)

    targets = "job/llm", "rayjobs.ray.io/llm", "jobs.batch.volcano.sh/llm"
    results = traingate("explain", *targets, *flags, "-o", "json").json()["results"]
    counts = [{pod_set["name"]: pod_set["count"] for pod_set in result["podSets"]} for result in results]
    assert counts == [{"main": 4}, {"head": 1, "gpus": 4, "submitter": 1}, {"ps": 1, "gpus": 4}]
