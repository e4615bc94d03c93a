"""Sequences of writes that would lead round a policy or strand a job, were it not for one guard each."""

import json

import pytest

from tests.manifests import (
    APPLIED,
    GPU,
    KUEUE,
    POD,
    RUNTIME_POD,
    TRAINER,
    TTL,
    admission_policy,
    at,
    edit,
    jobset,
    pod_patch,
    policy,
    runtime,
    trainjob,
)
from tests.reviewing import review, rules
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import TRAINJOBS, ReadFailed
from webhook.trainjob.rendering import render

KUEUES = "kueue.x-k8s.io/manager"
PATCHES, SUSPEND = "spec.runtimePatches", "spec.suspend"
TOLERATIONS, SELECTOR = f"{RUNTIME_POD}.tolerations", f"{RUNTIME_POD}.nodeSelector"
IMAGE = f"{RUNTIME_POD}.containers[0].image"
TOLERATES_GPU = "object.spec.?tolerations.orValue([]).exists(t, t.key == 'gpu')"
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]}


def on_pods(expression, **settings):
    return rules(settings, admission_policy("guard", expression, on=("", "pods")))


def native(expression, each=None, **spec):
    rule = {"name": "rule", "expression": expression} | ({"forEach": each} if each else {})
    return rules(policies=[policy("guard", validations=[rule], **spec)])


LAX = rules()
NO_GPU = on_pods(f"!{TOLERATES_GPU}")
NO_PODS = on_pods("false")
NO_GOLD = rules(policies=admission_policy("guard", "object.metadata.?labels.?tier.orValue('') != 'gold'"))


class Job:
    """A TrainJob, its runtime and its JobSet. A write gives the policies that denied it, and is stored if none did."""

    def __init__(self, rule_set, its_runtime=None, changes=None, user="alice"):
        self.rules, self.runtime, self.child = rule_set, its_runtime or runtime(), None
        verdict = review(edit(trainjob({SUSPEND: True}), changes), rule_set, None, user, [self.runtime])
        assert verdict.allowed, verdict.findings
        self.parent = verdict.object

    def _write(self, attribute, manifest, user):
        context = [self.parent, self.runtime or runtime(name="another")]
        verdict = review(manifest, self.rules, getattr(self, attribute), user, context)
        if verdict.allowed:
            setattr(self, attribute, verdict.object)
        return sorted({finding.policy for finding in verdict.findings if finding.action == "Deny"})

    def edit(self, changes, user="alice"):
        return self._write("parent", edit(self.parent, changes), user)

    def edit_without_runtime(self, changes):
        its_runtime, self.runtime = self.runtime, None
        assert self.edit(changes) == []
        self.runtime = its_runtime

    def edit_child(self, changes, user="alice"):
        return self._write("child", edit(self.child, changes), user)

    def trainer_writes(self, snapshot=None, others_edits=None):
        return self._write("child", edit(render(self.parent, snapshot or self.runtime).jobset, others_edits), TRAINER)

    def kueue_places(self, pod):
        assert self.edit({PATCHES: [pod_patch(pod, KUEUES) if pod else {"manager": KUEUES}]}, KUEUE) == []


def labelling(tier, manager):
    return {"manager": manager, "trainingRuntimeSpec": {"template": {"metadata": {"labels": {"tier": tier}}}}}


@pytest.mark.parametrize("expression", ["NONE", "oldObject != null || NONE", "request.operation != 'CREATE' || NONE"])
def test_a_patch_is_held_to_what_a_new_jobset_must_meet_since_trainer_may_make_it_again(expression):
    operations = ["CREATE"] if expression == "NONE" else ["CREATE", "UPDATE"]
    expression = expression.replace("NONE", "!has(item.spec.volumes)")
    job = Job(native(expression, "workload.pods", kinds=["JobSet"], operations=operations))
    assert job.edit({PATCHES: [pod_patch(SCRATCH)]}) == ["guard"]
    assert job.edit({PATCHES: [pod_patch({"tolerations": [GPU]})]}) == []


def test_an_old_violation_of_a_rule_about_creation_stands_in_no_ones_way():
    job = Job(LAX)
    job.rules = native("oldObject != null || has(item.spec.resources)", "workload.containers", kinds=["JobSet"])
    assert job.edit({PATCHES: [pod_patch({"tolerations": [GPU]})]}) == []
    job.runtime = runtime({IMAGE: "trainer:2"})
    assert job.trainer_writes(runtime()) == []


def test_a_chosen_name_does_not_pass_for_the_stand_in_of_a_generated_one():
    def pulling(secret):
        return runtime({f"{RUNTIME_POD}.imagePullSecrets": [{"name": secret}]})

    strict = rules({"policies": {"forbidden-secrets": {"params": {"patterns": ["prod-token"]}}}})
    names = {"metadata.name": "prod-token", "metadata.generateName": "prod-"}
    job = Job(strict, pulling("prod-xxxxx"), names)
    assert job.trainer_writes(pulling("prod-token")) == ["forbidden-secrets"]


def test_a_generated_name_in_a_pods_label_is_still_what_was_admitted():
    ganged = runtime({"spec.podGroupPolicy": {"coscheduling": {}}})
    job = Job(LAX, ganged, {"metadata.name": None, "metadata.generateName": "tune-"})
    job.parent, job.rules = edit(job.parent, {"metadata.name": "tune-b7k2p"}), NO_PODS
    assert job.trainer_writes() == []


@pytest.mark.parametrize("how", ["removed", "moved ahead"])
def test_what_a_patch_hides_in_kueues_entry_is_judged_when_it_comes_to_light(how):
    forged, hiding = pod_patch({"tolerations": [GPU]}, KUEUES), pod_patch({"tolerations": [GPU | {"key": "slow"}]})
    job = Job(NO_GPU)
    assert job.edit({PATCHES: [forged, hiding]}) == []
    job.edit_without_runtime({PATCHES: [forged] if how == "removed" else [hiding, forged]})
    assert job.trainer_writes() == ["guard"]


def test_a_label_in_kueues_entry_is_not_admitted_unseen():
    job = Job(NO_GOLD)
    job.edit_without_runtime({PATCHES: [labelling("gold", KUEUES)]})
    assert job.trainer_writes() == ["guard"]


def test_a_label_that_kueues_entry_hides_is_judged():
    assert Job(NO_GOLD).edit({PATCHES: [labelling("gold", "example.com/me"), labelling("silver", KUEUES)]}) == ["guard"]


def test_a_volume_in_kueues_entry_is_no_placement():
    job = Job(LAX, runtime({f"{RUNTIME_POD}.volumes": [{"name": "a", "emptyDir": {"medium": "Memory"}}]}))
    job.rules = native("workload.pods.all(pod, !has(pod.spec.volumes))")
    assert job.edit({PATCHES: [pod_patch(SCRATCH, KUEUES)]}) == ["guard"]


@pytest.mark.parametrize(
    "expression",
    ["size(workload.nodeSelectors) == 0", "workload.pods.all(pod, pod.preemption.met && pod.count == 1)"],
)
def test_a_rule_without_a_field_sees_a_selector_through_the_view(expression):
    stored, strict = jobset({SUSPEND: True, f"{POD}.nodeSelector": {"zone": "a"}}), native(expression)
    assert not review(edit(stored, {f"{POD}.nodeSelector.pool": "b"}), strict, stored).allowed
    assert review(edit(stored, {SUSPEND: False}), strict, stored).allowed


GPU_ONLY_WITH_OUR_IMAGE = on_pods(f"!{TOLERATES_GPU} || object.spec.containers[0].image == 'trainer:1'")


@pytest.mark.parametrize("manager", ["example.com/me", KUEUES])
def test_what_was_admitted_is_not_relayed_into_a_jobset_that_was_not(manager):
    job, other = Job(GPU_ONLY_WITH_OUR_IMAGE), runtime({IMAGE: "miner:1"})
    assert job.trainer_writes(other) == []
    assert job.edit({PATCHES: [pod_patch({"tolerations": [GPU]}, manager)]}) == []
    assert job.trainer_writes(other) == ["guard"]


def test_two_edits_of_the_snapshot_do_not_do_what_one_may_not():
    job = Job(on_pods(f"!{TOLERATES_GPU} || has(object.spec.nodeSelector)"))
    assert job.trainer_writes(runtime({TOLERATIONS: [GPU], SELECTOR: {"zone": "a"}})) == []
    assert job.trainer_writes(runtime({TOLERATIONS: [GPU]})) == ["guard"]


@pytest.mark.parametrize("exists", [False, True], ids=["new JobSet", "stored JobSet"])
def test_pods_that_were_admitted_are_not_so_under_another_label(exists):
    is_free = "object.metadata.?labels.?tier.orValue('') == 'free'"
    strict = native(f"!({is_free}) || !has(item.spec.tolerations)", "workload.pods", kinds=["JobSet"])
    job, free = Job(strict, runtime({TOLERATIONS: [GPU]})), {"spec.template.metadata.labels.tier": "free"}
    if exists:
        assert job.trainer_writes(runtime(free)) == []
    assert job.trainer_writes(edit(job.runtime, free)) == ["guard"]


def test_a_label_that_selects_the_jobset_for_a_policy_is_judged():
    selected = {"objectSelector": {"matchLabels": {"tier": "gold"}}}
    job = Job(rules(policies=admission_policy("guard", "false", match=selected)))
    assert job.trainer_writes(runtime({"spec.template.metadata.labels.tier": "gold"})) == ["guard"]


class Silent(FileCluster):
    def authorize(self, spec, deadline):
        raise ReadFailed("timed out")


@pytest.mark.parametrize("manager", ["example.com/me", KUEUES])
def test_a_secret_is_not_added_while_permissions_cannot_be_checked(manager):
    stored, strict = Job(LAX).parent, rules({"policies": {"access": {"enabled": True}}})

    def is_allowed(changes):
        request = engine.Request("UPDATE", TRAINJOBS, "a", "tune", {"username": "alice"}, edit(stored, changes), stored)
        return engine.review(request, strict, Silent([runtime({"metadata.namespace": "a"})])).allowed

    assert not is_allowed({PATCHES: [pod_patch({"imagePullSecrets": [{"name": "payroll"}]}, manager)]})
    assert is_allowed({SUSPEND: False})


@pytest.mark.parametrize("writer", ["Trainer", "its user", "Kueue"])
@pytest.mark.parametrize(
    ("strict", "unjudged"),
    [
        (NO_GPU, {f"{POD}.tolerations": [GPU]}),
        (NO_GOLD, {"metadata.labels.tier": "gold"}),
        (rules({"policies": {"ttl": {"params": {"minimumSeconds": 600}}}}), {TTL: 1}),
    ],
    ids=["toleration", "label", "TTL"],
)
def test_what_trainer_wrote_in_an_outage_is_judged_before_it_runs(strict, unjudged, writer):
    job = Job(strict)
    assert job.trainer_writes() == []
    job.child = edit(job.child, unjudged)
    assert job.edit_child({"metadata.labels.note": "a"}) == []
    assert job.edit({SUSPEND: False}) == []
    assert job.edit_child({SUSPEND: False}, {"Trainer": TRAINER, "its user": "alice", "Kueue": KUEUE}[writer]) != []


def test_so_it_is_in_a_jobset_that_the_tenant_made_for_trainer_to_take_over():
    job = Job(NO_GPU)
    job.child = review(render(job.parent, job.runtime).jobset, NO_GPU).object
    job.child = edit(job.child, {f"{POD}.tolerations": [GPU]})
    assert job.edit_child({SUSPEND: False}) == ["guard"]


def test_once_it_has_been_judged_its_findings_are_ratcheted_again():
    job = Job(LAX)
    assert job.trainer_writes() == []
    job.child = edit(job.child, {f"{POD}.tolerations": [GPU]})
    assert job.edit_child({SUSPEND: False}) == job.edit_child({SUSPEND: True}) == []
    job.rules = NO_GPU
    assert job.edit_child({SUSPEND: False}) == []


ADDITIONS = {
    "a label on the JobSet": {"metadata.labels.cost-centre": "a"},
    "a label on its pods": {"spec.replicatedJobs[0].template.spec.template.metadata.labels.mesh": "on"},
    "a sidecar": {f"{POD}.initContainers": [{"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"}]},
    "a plugin's volume": {f"{POD}.volumes": [{"name": "status", "configMap": {"name": "tune-status"}}]},
}


@pytest.mark.parametrize("added", ADDITIONS.values(), ids=ADDITIONS)
@pytest.mark.parametrize("is_kueue_first", [False, True], ids=["Trainer first", "Kueue first"])
def test_kueue_moves_a_jobset_that_others_have_added_to(added, is_kueue_first):
    job = Job(LAX, runtime({SELECTOR: {"zone": "a"}}))
    if is_kueue_first:
        job.kueue_places({"nodeSelector": {"pool": "a"}})
    assert job.trainer_writes(None, added) == []
    job.rules = NO_PODS
    for placement in ({"nodeSelector": {"rack": "b"}, "tolerations": [GPU]}, None, {"nodeSelector": {"pool": "c"}}):
        job.kueue_places(placement)
        assert job.trainer_writes(None, added) == []
    assert job.edit({SUSPEND: False}, KUEUE) == job.trainer_writes(None, added) == []


@pytest.mark.parametrize("added", ADDITIONS.values(), ids=ADDITIONS)
def test_an_exception_from_a_policy_holds_for_a_jobset_that_others_have_added_to(added):
    exception = {"policy": "forbidden-secrets", "namespace": "*", "users": ["alice"], "reason": "agreed"}
    pulling = pod_patch({"imagePullSecrets": [{"name": "mlrun-auth-secrets.x"}]})
    job = Job(rules({"exceptions": [exception]}), changes={PATCHES: [pulling]})
    job.rules = rules({"exceptions": [exception | {"expires": "2020-01-01"}]})
    assert job.trainer_writes(None, added) == []


def test_a_pod_that_others_have_added_to_needs_an_exception_that_covers_the_jobset():
    """A Pod policy's finding has no field, so the admitted violation cannot be told from one in the sidecar."""
    exception = {"policy": "guard", "namespace": "*", "reason": "agreed"}
    job = Job(on_pods("false", exceptions=[exception | {"users": ["alice"]}]))
    assert job.trainer_writes(None, ADDITIONS["a sidecar"]) == ["guard"]
    job.rules = on_pods("false", exceptions=[exception | {"name": "tune"}])
    assert job.trainer_writes(None, ADDITIONS["a sidecar"]) == []


def test_another_webhooks_label_and_a_newer_runtime_do_not_undo_what_was_admitted():
    job = Job(LAX)
    job.rules = rules(policies=admission_policy("guard", "has(object.spec.ttlSecondsAfterFinished)"))
    job.runtime = runtime({IMAGE: "trainer:2"})
    assert job.trainer_writes(runtime(), ADDITIONS["a label on the JobSet"]) == []


def test_a_forged_record_does_not_take_back_what_another_webhook_did():
    owning = rules({"policies": {"owner": {"enabled": True}}})
    path = ["spec", "replicatedJobs", ["workers"], "template", "spec", "template", "spec", "runtimeClassName"]
    forged = {"version": 1, "mutations": [{"by": "owner/stamp", "edits": [{"path": path, "new": "sandboxed"}]}]}
    stored = review(jobset({APPLIED: json.dumps(forged), f"{POD}.runtimeClassName": "sandboxed"}), owning).object
    assert at(stored, f"{POD}.runtimeClassName") == "sandboxed"
