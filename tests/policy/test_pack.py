"""The optional policies together. Each has cases of its own in its folder."""

import re

import pytest

from sandbox import ROOT
from tests.cluster import standins
from tests.engine.test_mutations import child_of
from tests.manifests import (
    ANY_QUEUE,
    APPLIED,
    GKE,
    MODE,
    POD,
    SPOT,
    TRAINER,
    TTL,
    at,
    edit,
    jobset,
    runtime,
    trainjob,
)
from tests.pack import GPUS, MIRRORED, QUEUE, SHM_MOUNT, switched_on, tightened, whole_pack
from tests.reviewing import review, rules, summary
from webhook.policy.needs import needed_fields

TEAM = {"metadata.labels.team": "vision", MODE: "allow"}
JOBSET = jobset(TEAM | {f"{POD}.containers[0].resources.limits": {GPUS: 2}})
TRAINJOB = trainjob(TEAM | {"spec.trainer": {"numNodes": 2, "resourcesPerNode": {"limits": {GPUS: 2}}}})


def under(pack):
    return rules(GKE | {"policies": pack["policies"] | ANY_QUEUE["policies"]})


def test_none_is_in_force_or_reads_anything_unless_config_says_so():
    in_force = {bound.policy.name for bound in rules().settings("ml", dict).policies}
    assert len(whole_pack()["policies"]) == 9
    assert in_force.isdisjoint(whole_pack()["policies"])
    assert review(JOBSET, rules()).object == JOBSET
    only_for_the_pack = needed_fields(rules(whole_pack())).keys() - needed_fields(rules()).keys()
    assert [resource.plural for resource in only_for_the_pack] == ["resourceclaims"]


@pytest.mark.parametrize("job", [JOBSET, TRAINJOB], ids=["JobSet", "TrainJob"])
def test_a_second_call_changes_nothing(job):
    first = review(job, under(whole_pack()), context=[runtime()])
    assert summary(first) == []
    assert at(first.object, QUEUE) == "shared"
    second = review(first.object, under(whole_pack()), context=[runtime()])
    assert edit(second.object, {APPLIED: None}) == edit(first.object, {APPLIED: None})


def test_a_trainjobs_jobset_has_what_is_for_pods_and_nothing_that_is_for_jobs():
    child = child_of(TRAINJOB, runtime(), under(whole_pack()))
    assert at(child, f"{POD}.containers[0].image") == MIRRORED
    assert at(child, f"{POD}.containers[0].volumeMounts") == [SHM_MOUNT]
    assert at(child, "spec.failurePolicy.maxRestarts") == 5
    deadline = "spec.replicatedJobs[0].template.spec.activeDeadlineSeconds"
    assert [at(child, path) for path in (QUEUE, TTL, deadline)] == [None, None, None]


def test_a_jobset_whose_trainjob_cannot_be_looked_up_is_not_taken_for_a_users():
    stored = edit(TRAINJOB, {"metadata.uid": "1", "metadata.namespace": "default"})
    written = standins.jobset_of(stored, runtime())
    pack = switched_on(required_labels={}, default_queue={}, default_time_limits={})
    verdict = review(written, under(pack), user=TRAINER)
    assert summary(verdict) == []
    assert [at(verdict.object, path) for path in (QUEUE, TTL)] == [None, None]


@pytest.mark.parametrize("job", [JOBSET, TRAINJOB], ids=["JobSet", "TrainJob"])
@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({"spec.suspend": False}, {"spec.suspend": True}),
        ({}, {"spec.suspend": False}),
        ({}, {"metadata.labels.note": "x"}),
        ({"metadata.finalizers": ["example.com/a"]}, {"metadata.finalizers": None}),
    ],
    ids=["suspend", "resume", "label", "finalizer"],
)
def test_a_tighter_pack_strands_no_job(job, before, change):
    stored = edit(review(job, under(whole_pack()), context=[runtime()]).object, before)
    assert not review(job, under(tightened()), context=[runtime()]).allowed
    verdict = review(edit(stored, change), under(tightened()), old=stored, context=[runtime()])
    assert verdict.allowed, verdict.findings


def test_a_job_that_selects_spot_itself_gets_restarts_with_no_markers_configured():
    verdict = review(jobset({f"{POD}.nodeSelector": {SPOT: "true"}}), rules(switched_on(spot_restarts={})))
    assert at(verdict.object, "spec.failurePolicy.maxRestarts") == 10


def test_the_config_in_the_docs_works(traingate, write):
    config = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/reference/policy-pack.md").read_text(), re.DOTALL)[1]
    large = edit(JOBSET, {"spec.replicatedJobs[0].replicas": 5, MODE: None})
    flags = write("job.yaml", large), "-c", write("config.yaml", config)
    assert "asks for 20 GPUs" in traingate("check", *flags).out
    assert traingate("check", *flags, "-n", "pretraining").status == 0
