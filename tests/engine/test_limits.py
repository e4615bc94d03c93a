"""Objects past a limit are refused, none is admitted unjudged, and a stored one can still be stopped."""

import pytest

from sandbox import growth
from tests.manifests import (
    ANY_PODS,
    APPLIED,
    FORBIDDEN,
    GKE,
    GPU,
    KUEUE,
    MODE,
    POD,
    RUNTIME_POD,
    TERMS,
    TRAINER,
    at,
    edit,
    jobset,
    pod_patch,
    policy,
    replicated_job,
    requirement,
    runtime,
    term,
    trainjob,
)
from tests.reviewing import review, rules, summary
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import TRAINING_KINDS
from webhook.deadline import Deadline
from webhook.kube.sizes import Size, size_of
from webhook.trainjob.rendering import render

RULES = rules(GKE | ANY_PODS)
SUSPEND, FINALIZERS, PATCHES = "spec.suspend", "metadata.finalizers", "spec.runtimePatches"
ARGS = f"{POD}.containers[0].args"
REFUSED, LET_PASS = ["Deny traingate/too-large"], ["Warn traingate/too-large"]
KUEUES = "kueue.x-k8s.io/manager"


def keys(count):
    return {f"k{number}": "v" for number in range(count)}


def named(count, **more):
    return [{"name": f"n{number}"} | more for number in range(count)]


def with_values(count):
    """A JobSet of about that many values."""
    return jobset({ARGS: ["-v"] * (count - 25), SUSPEND: True})


def jobs(count):
    return [replicated_job(f"j{number}") for number in range(count)]


def zones(count):
    return [term(requirement("zone", "In", f"z{number}")) for number in range(count)]


def test_each_map_list_and_scalar_is_a_value_and_keys_count_as_characters():
    assert size_of({"ab": [1, "cde", {}], "f": True}) == Size(values=6, characters=6)


# Each has a way to grow, a number that is admitted, one that is refused, and words of the refusal.
LIMITS = {
    "values": (with_values, 49_990, 50_010, "args takes the object over the limit of 50,000 values"),
    "characters": (lambda n: jobset({ARGS: ["x" * n]}), 1_570_000, 1_573_000, "limit of 1,572,864 characters"),
    "a key": (lambda n: jobset({ARGS: ["x" * 20_000], f"{POD}.unknown": {"k" * n: "v"}}), 512, 513, "512"),
    "jobs": (lambda n: jobset({"spec.replicatedJobs": jobs(n)}), 250, 251, "251 replicated jobs, and the limit is 250"),
    "containers": (lambda n: jobset({f"{POD}.containers": named(n)}), 1000, 1001, "1,000 containers"),
    "amounts": (lambda n: jobset({f"{POD}.overhead": dict.fromkeys(keys(n), 1)}), 4000, 4001, "4,000 resource"),
    "terms": (lambda n: jobset({MODE: "constrain", f"{POD}.{TERMS}": zones(n)}), 700, 1000, "fewer terms"),
    "a TrainJob": (lambda n: trainjob({"spec.trainer.args": ["-v"] * n}), 19_900, 20_001, "limit of 20,000 values"),
    "settings": (lambda n: trainjob({PATCHES: [pod_patch({"nodeSelector": keys(n)})]}), 4990, 5001, "room for 5,000"),
    "a placed TrainJob": (
        lambda n: trainjob({"spec.trainer.args": ["-v"] * n, PATCHES: [pod_patch({"tolerations": [GPU]}, KUEUES)]}),
        9_900,
        10_001,
        "the JobSet made from it is over the limit of 10,000 values",
    ),
}


@pytest.mark.parametrize(("grow", "within", "past", "words"), LIMITS.values(), ids=LIMITS)
def test_a_limit_is_where_the_manual_says(grow, within, past, words):
    assert review(grow(within), RULES, context=[runtime()]).allowed
    verdict = review(grow(past), RULES, context=[runtime()])
    assert summary(verdict) == REFUSED
    assert words in verdict.findings[0].message


def test_an_update_may_change_two_thousand_fields():
    old = jobset({SUSPEND: True})
    assert review(edit(old, {f"{POD}.nodeSelector": keys(2000)}), RULES, old).allowed
    assert summary(review(edit(old, {f"{POD}.nodeSelector": keys(2001)}), RULES, old)) == REFUSED


def test_what_is_copied_into_each_job_is_refused_at_the_field_that_is_copied():
    many = growth.runtime(*(growth.job(f"j{number}") for number in range(100)))
    verdict = review(growth.trainjob(trainer={"env": named(1000)}), RULES, context=[many], namespace="ml")
    assert [(finding.rule, finding.field) for finding in verdict.findings] == [("too-large", "spec.trainer")]
    assert "copied 100 times" in verdict.findings[0].message


def test_a_runtime_that_is_too_large_is_named():
    verdict = review(trainjob(), RULES, context=[runtime({f"{RUNTIME_POD}.containers[0].args": ["-v"] * 30_000})])
    assert [(finding.rule, finding.field) for finding in verdict.findings] == [("too-large", "spec.runtimeRef")]
    assert "TrainingRuntime 'torch' is over the limit of 20,000 values" in verdict.findings[0].message


def test_no_action_of_a_policy_admits_what_was_not_judged():
    assert summary(review(with_values(60_000), rules(builtin=False))) == REFUSED


def test_status_and_managed_fields_do_not_count():
    assert review(jobset({"metadata.managedFields": [keys(60_000)], "status": keys(60_000)}), RULES).allowed


STORED = {
    "values": with_values(60_000),
    "jobs": jobset({"spec.replicatedJobs": jobs(300)}),
    "containers": jobset({f"{POD}.containers": named(1001)}),
    "a TrainJob": trainjob({"spec.trainer.args": ["-v"] * 30_000}),
    "a TrainJob's jobs": trainjob({PATCHES: [pod_patch({}, f"example.com/m{n}", f"j{n}") for n in range(300)]}),
}


@pytest.mark.parametrize("manifest", STORED.values(), ids=STORED)
def test_a_stored_object_past_a_limit_can_be_stopped_and_nothing_else(manifest):
    running = edit(manifest, {SUSPEND: False, FINALIZERS: ["example.com/keep"]})
    stopped = edit(running, {SUSPEND: True})

    def outcome(new, old, user="alice"):
        return summary(review(new, RULES, old, user, [runtime()]))

    assert outcome(stopped, running) == LET_PASS
    assert outcome(stopped, running, KUEUE) == LET_PASS
    assert outcome(edit(running, {FINALIZERS: None}), running) == LET_PASS
    assert outcome(running, stopped) == REFUSED
    assert outcome(edit(stopped, {"metadata.labels": {"a": "b"}}), running) == REFUSED
    assert outcome(edit(stopped, {"spec.managedBy": "example.com/me"}), running, KUEUE) == REFUSED
    resource = TRAINING_KINDS[running["kind"]]
    deletion = engine.Request("DELETE", resource, "default", "llm", {"username": "alice"}, None, running)
    assert engine.review(deletion, RULES, FileCluster()).allowed


def test_a_stop_cannot_bring_a_record_with_it():
    running = edit(with_values(60_000), {SUSPEND: False})
    verdict = review(edit(running, {SUSPEND: True, APPLIED: '{"judged": "x"}'}), RULES, running)
    assert (verdict.allowed, at(verdict.object, APPLIED)) == (True, None)


def test_trainer_can_stop_a_jobset_whose_runtime_has_outgrown_the_limit():
    parent = review(trainjob({"metadata.uid": "1"}), RULES, context=[runtime()]).object
    child = review(render(parent, runtime()).jobset, RULES, None, TRAINER, [parent, runtime()]).object
    vast = runtime({f"{RUNTIME_POD}.containers[0].args": ["-v"] * 30_000})
    written = edit(child, {SUSPEND: True, f"{POD}.imagePullSecrets": FORBIDDEN})
    verdict = review(written, RULES, child, TRAINER, [parent, vast])
    assert summary(verdict) == LET_PASS
    assert verdict.object == edit(child, {SUSPEND: True})


def test_a_job_that_was_admitted_at_the_limit_is_still_judged_once_kueue_has_added_to_it():
    stored = review(with_values(49_990), RULES).object
    placed = edit(stored, {f"{POD}.nodeSelector": keys(100)})
    assert summary(review(placed, RULES, stored)) == REFUSED
    assert summary(review(placed, RULES, stored, KUEUE)) == []
    assert summary(review(edit(placed, {SUSPEND: False}), RULES, placed)) == []


def test_a_wrong_type_in_an_object_past_the_limit_is_no_crash():
    old = with_values(51_000)
    for new in (edit(old, {"spec": ["x"] * 51_000}), edit(old, {"spec.replicatedJobs": "x" * 2_000_000})):
        assert summary(review(new, RULES, old)) == REFUSED


def secrets(count):
    return [{"name": f"mlrun-auth-secrets.{number}"} for number in range(count)]


def test_one_forbidden_secret_is_found_behind_thousands_of_others():
    volumes = [{"name": name, "secret": {"secretName": name}} for name in [*keys(4000), FORBIDDEN[0]["name"]]]
    verdict = review(trainjob({PATCHES: [pod_patch({"volumes": volumes})]}), RULES, context=[runtime()])
    (finding,) = verdict.findings
    assert (finding.action, finding.field.endswith("volumes[4000].secret.secretName")) == ("Deny", True)


def test_a_rule_that_stops_early_does_not_let_a_new_violation_hide_behind_old_ones():
    unguarded = rules(ANY_PODS | {"policies": {"jobset-immutability": {"enabled": False}}})
    old = jobset({f"{POD}.imagePullSecrets": secrets(300), SUSPEND: False})
    verdict = review(edit(old, {f"{POD}.imagePullSecrets": secrets(301)}), unguarded, old)
    denials = [finding.message for finding in verdict.findings if finding.action == "Deny"]
    assert denials == ["this rule stopped after 300 findings; fix those to see whether it has more"]
    assert review(edit(old, {"metadata.labels": {"a": "b"}}), unguarded, old).allowed
    old = edit(old, {f"{POD}.imagePullSecrets": secrets(1000)})
    assert review(edit(old, {SUSPEND: True}), unguarded, old).allowed


def test_a_rule_that_only_warns_still_admits_when_it_stops_early():
    rule = {"name": "none", "forEach": "workload.secretRefs", "expression": "false", "action": "Warn"}
    warning = rules(policies=[policy("secrets", validations=[rule])], builtin=False)
    assert summary(review(jobset({f"{POD}.imagePullSecrets": secrets(1000)}), warning)) == ["Warn secrets/none"] * 301


def test_a_list_that_is_given_up_for_its_faults_may_have_wrong_types_further_on():
    ports = [{"containerPort": 0}] * 500 + [{"containerPort": "http", "hostPort": []}]
    manifest = jobset({f"{POD}.containers[0].ports": ports, f"{POD}.hostNetwork": True})
    verdict = review(manifest, rules({"cannotStart": "Deny"}))
    assert not verdict.allowed
    assert "stopped after 300 findings" in verdict.findings[-1].message


@pytest.mark.parametrize("phase", [engine.mutate, engine.validate])
def test_only_a_stop_passes_when_the_time_has_run_out(phase):
    running = trainjob({SUSPEND: False})
    cluster = FileCluster([runtime({"metadata.namespace": "default"})])

    def is_allowed(changes):
        new, late = edit(running, changes), Deadline(0)
        late.reads_end = float("inf")
        request = engine.Request("UPDATE", TRAINING_KINDS["TrainJob"], "default", "tune", {}, new, running)
        return phase(request._replace(deadline=late), RULES, cluster).allowed

    assert is_allowed({SUSPEND: True})
    assert phase is engine.mutate or not is_allowed({PATCHES: [pod_patch({"tolerations": [GPU]})]})
