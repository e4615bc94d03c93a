"""Histories after which a job could not be stopped or resumed, or would be stored unlike its file."""

import json

import pytest

from tests.manifests import APPLIED, GKE, GPU, MODE, SPOT_TOLERATION, TERMS, at, edit, policy, requirement, term
from tests.more_kinds import ALL_ON, KUBERAY, SAMPLES, owned_by
from tests.pack import GPUS, MIRRORED, switched_on
from tests.reviewing import review, rules, summary
from webhook.workload.applied import short_hash

ONE_GPU = {"containers[0].resources.limits": {GPUS: 1}}
WORKER = "spec.pytorchReplicaSpecs.Worker"
MIRROR = switched_on(image_mirror={"mirrors": {"docker.io": "example.com/hub"}})


def stored(manifest, rule_set, old=None, **more):
    verdict = review(manifest, rule_set, old, **more)
    assert verdict.allowed, verdict.findings
    return verdict.object


@pytest.mark.parametrize(
    ("kind", "holder", "count"),
    [
        ("LeaderWorkerSet", "spec", "spec.replicas"),
        ("PyTorchJob", WORKER, f"{WORKER}.replicas"),
        ("RayCluster", "spec.workerGroupSpecs", "spec.workerGroupSpecs[0].replicas"),
    ],
)
def test_a_forged_record_of_what_holds_a_count_does_not_undo_a_stop(kind, holder, count):
    rule_set = rules(ALL_ON | MIRROR)
    honest = stored(SAMPLES[kind].with_changes({count: 2}), rule_set)
    claim = {"path": holder.split("."), "before": short_hash(at(edit(honest, {count: 0}), holder))}
    job = stored(edit(honest, {APPLIED: json.dumps({"version": 1, "fields": [claim]})}), rule_set)
    stop = edit(job, {count: 0})
    assert stored(stop, rule_set, job, user="admin")["spec"] == stop["spec"]


def capped(maximum):
    return rules(ALL_ON | switched_on(gpu_cap={"maximum": maximum}))


@pytest.mark.parametrize(("admitted", "resumed"), [(None, 1), (1, None)])
def test_a_count_of_one_is_resumed_whether_or_not_it_is_spelt_out(admitted, resumed):
    count = f"{WORKER}.replicas"
    job = stored(SAMPLES["PyTorchJob"].with_changes({count: admitted}, ONE_GPU), capped(2))
    stopped = stored(edit(job, {count: 0}), capped(1), job)
    assert summary(review(edit(stopped, {count: resumed}), capped(1), stopped)) == ["Warn gpu-cap/total"]


def test_a_count_that_came_to_no_pods_while_unset_was_not_admitted_as_one():
    count = "spec.mpiReplicaSpecs.Worker.replicas"
    # The MPI Operator would refuse such a job, but one of a user's own kinds may count in the same way.
    lenient = {"operator-structure": {"enabled": False}, "gpu-cap": {"enabled": True, "params": {"maximum": 2}}}
    manifest = SAMPLES["MPIJob"].with_changes({count: None, "spec.mpiReplicaSpecs.Launcher.replicas": 2}, ONE_GPU)
    job = stored(manifest, rules(ALL_ON | {"policies": lenient}))
    changes = {count: 0, "spec.mpiReplicaSpecs.Launcher.replicas": 0}
    stopped = stored(edit(job, changes), capped(1), job)
    assert "Deny gpu-cap/total" in summary(review(edit(job, {count: 1}), capped(1), stopped))


@pytest.mark.parametrize(("record", "action"), [('{"version":1,"modes":{"worker":"none"}}', "Warn"), (None, "Deny")])
def test_a_record_without_counts_gets_those_that_a_stop_takes_away_and_no_record_gets_none(record, action):
    job = SAMPLES["LeaderWorkerSet"].with_changes({"spec.replicas": 2, APPLIED: record}, ONE_GPU)
    stopped = stored(edit(job, {"spec.replicas": 0}), capped(1), job)
    assert summary(review(edit(stopped, {"spec.replicas": 2}), capped(1), stopped)) == [f"{action} gpu-cap/total"]
    assert not review(edit(stopped, {"spec.replicas": 3}), capped(1), stopped).allowed


def test_a_stop_that_also_changes_a_label_is_not_held_to_a_minimum():
    checks = {"minimum": "workload.gpus >= 10", "label": "object.metadata.?labels.?chart.orValue('') != 'bad'"}
    validations = [{"name": name, "expression": expression} for name, expression in checks.items()]
    rule_set = rules(ALL_ON, [policy(kinds=["*"], validations=validations)])
    job = stored(SAMPLES["LeaderWorkerSet"].with_changes({"spec.replicas": 2}, ONE_GPU), rule_set)

    def upgrade(replicas, chart):
        return review(edit(job, {"spec.replicas": replicas, "metadata.labels.chart": chart}), rule_set, job)

    assert summary(upgrade(0, "v2")) == ["Warn mine/minimum"]
    assert summary(upgrade(1, "v2")) == ["Deny mine/minimum"]
    assert "Deny mine/label" in summary(upgrade(0, "bad"))


@pytest.mark.parametrize(
    ("rule", "is_excused"),
    [
        ("workload.gpus <= 2 && namespaceObject.metadata.name != ''", True),
        ("object.metadata.?labels.team.hasValue()", True),
        ("workload.gpus <= 2 || object.metadata.?labels.team.hasValue()", False),
    ],
    ids=["reads the counts", "reads the labels", "reads both"],
)
def test_a_label_that_went_while_the_job_was_stopped_hinders_only_a_rule_about_its_size(rule, is_excused):
    lenient, namespace = rules(ALL_ON), {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}}
    changes = {"spec.replicas": 2, "metadata.labels.team": "nlp"}
    job = stored(SAMPLES["LeaderWorkerSet"].with_changes(changes, ONE_GPU), lenient)
    for change in ({"spec.replicas": 0}, {"metadata.labels.team": None}):
        job = stored(edit(job, change), lenient, job)
    tight = rules(ALL_ON, [policy(kinds=["*"], validations=[{"name": "rule", "expression": rule}])])
    verdict = review(edit(job, {"spec.replicas": 2}), tight, job, context=[namespace])
    assert summary(verdict) == [f"{'Warn' if is_excused else 'Deny'} mine/rule"]


def prefixing(name, kind):
    patch = f"[JSONPatch{{op: 'replace', path: item.pointer, value: '{name}/' + item.text}}]"
    return policy(name, kinds=[kind], mutations=[{"name": "prefix", "forEach": "workload.images", "jsonPatch": patch}])


def cluster_of_rayjob(rule_set):
    """KubeRay copies the job's annotations to its cluster."""
    job = stored(SAMPLES["RayJob"].with_changes({MODE: "allow"}, ONE_GPU), rule_set)
    copied = {"spec": job["spec"]["rayClusterSpec"], "metadata.annotations": job["metadata"]["annotations"]}
    return stored(owned_by(SAMPLES["RayCluster"].with_changes(copied), job), rule_set, user=KUBERAY)


@pytest.mark.parametrize("kind", ["*", "RayJob"])
def test_a_rayjobs_cluster_keeps_its_pods_when_the_autoscaler_adds_some(kind):
    rule_set = rules(ALL_ON | GKE, [prefixing("mirror", kind)])
    cluster, pod = cluster_of_rayjob(rule_set), SAMPLES["RayCluster"].workers
    assert at(cluster, f"{pod}.containers[0].image") == "mirror/trainer:1"
    assert at(cluster, f"{pod}.tolerations") == [SPOT_TOLERATION]
    grown = edit(cluster, {"spec.workerGroupSpecs[0].replicas": 3})
    assert stored(grown, rule_set, cluster)["spec"] == grown["spec"]


def test_a_rayjobs_cluster_goes_back_to_the_size_that_the_job_was_admitted_with():
    cluster, count = cluster_of_rayjob(capped(64)), "spec.workerGroupSpecs[0].replicas"
    idle = stored(edit(cluster, {count: 0}), capped(2), cluster)
    assert review(edit(idle, {count: 2}), capped(2), idle).allowed
    assert not review(edit(idle, {count: 3}), capped(2), idle).allowed


def applied_by_kubectl(file, old=None):
    """The file's lists replace the stored ones, and the record stays."""
    kept = {APPLIED: at(old, APPLIED)} if old else {}
    return edit(
        file, kept | {'metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]': json.dumps(file)}
    )


@pytest.mark.parametrize(
    ("settings", "mode", "field", "value"),
    [(MIRROR, "none", "containers[0].image", MIRRORED), ({}, "allow", "tolerations", [SPOT_TOLERATION])],
)
def test_a_file_that_takes_over_one_of_our_edits_keeps_it(settings, mode, field, value):
    sample, today = SAMPLES["RayCluster"], rules(ALL_ON | GKE)
    job = stored(applied_by_kubectl(sample.with_changes({MODE: mode})), rules(ALL_ON | GKE | settings))
    assert at(job, f"{sample.workers}.{field}") == value
    file = sample.with_changes({MODE: "none", f"{sample.workers}.{field}": value, "spec.rayVersion": "2.50.0"})
    for _ in range(2):
        job = stored(applied_by_kubectl(file, job), today, job)
        assert job["spec"] == file["spec"]


def test_an_edit_of_a_rayjob_keeps_its_authors_submitter():
    sample, rule_set = SAMPLES["RayJob"], rules(ALL_ON | GKE)
    file, change = sample.with_changes({MODE: "allow"}), {"spec.entrypoint": "python train.py"}
    job = stored(file, rule_set)
    for sent in (job, file):
        assert stored(edit(sent, change), rule_set, job)["spec"] == edit(job, change)["spec"]


def test_kuberays_own_submitter_follows_an_edit_of_the_heads_image():
    rule_set = rules(ALL_ON | GKE)
    job = stored(SAMPLES["RayJob"].with_changes({MODE: "allow", "spec.submitterPodTemplate": None}), rule_set)
    sent = edit(job, {"spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image": "trainer:2"})
    assert at(stored(sent, rule_set, job), "spec.submitterPodTemplate.spec.containers[0].image") == "trainer:2"


@pytest.mark.parametrize(
    ("steps", "claim"),
    [
        (["tolerations"], {"before": []}),
        (["tolerations"], {"before": "x", "was": 1}),
        (["tolerations", 5, "key"], {"before": None}),
        (TERMS.split("."), {"before": "x", "was": ["x"]}),
    ],
)
def test_nonsense_in_a_forged_record_is_passed_over(steps, claim):
    sample, rule_set = SAMPLES["PyTorchJob"], rules(ALL_ON | GKE | MIRROR)
    honest = stored(sample.with_changes({MODE: "constrain"}), rule_set)
    record = {"version": 1, "fields": [{"path": [*sample.workers.split("."), *steps]} | claim]}
    job = stored(edit(honest, {APPLIED: json.dumps(record)}), rule_set)
    changes = {f"{sample.workers}.tolerations": [GPU], f"{sample.workers}.{TERMS}": [term(requirement("a", "Exists"))]}
    edited = stored(edit(job, changes), rule_set, job)
    assert at(edited, f"{sample.workers}.tolerations") == [GPU, SPOT_TOLERATION]
