"""Work is counted in calls, so that it does not depend on the machine. The benchmark measures time and memory."""

import gc
import math
import sys

import pytest

from sandbox import growth
from tests.manifests import GKE, MODE, SPOT, at, edit
from tests.reviewing import rules
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import TRAINING_KINDS
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.engine.verdict import Outcome
from webhook.server import admission

RULES = rules(GKE)


class Work(Deadline):
    """Counts the calls of a review, and the most that it makes without looking at its deadline."""

    def __init__(self):
        super().__init__(math.inf)
        self.calls = self.longest_stretch = self._calls_at_check = 0

    def count(self, frame, event, argument):
        self.calls += event in ("call", "c_call")

    def check(self):
        self.longest_stretch = max(self.longest_stretch, self.calls - self._calls_at_check)
        self._calls_at_check = self.calls


def write(manifest, its_runtime, old=None, work=None):
    resource, cluster = TRAINING_KINDS[manifest["kind"]], FileCluster([*growth.INVENTORY, its_runtime])
    request = engine.Request("UPDATE" if old else "CREATE", resource, growth.NAMESPACE, "a", {}, manifest, old)
    verdict = engine.review(request._replace(deadline=work or NO_DEADLINE), RULES, cluster)
    assert Outcome.TOO_LARGE not in [finding.outcome for finding in verdict.findings]
    if work:
        # The next review has a deadline of its own.
        work.check()
    return verdict.object


def work_of_creation_and_edit(name, mode, entries):
    manifest, its_runtime = growth.all_cases()[name](entries)
    work = Work()
    # A collection could finalize what other tests have left behind, and those calls would count too.
    gc.disable()
    sys.setprofile(work.count)
    try:
        stored = write(edit(manifest, {MODE: mode}), its_runtime, None, work)
        write(growth.with_toleration(stored), its_runtime, stored, work)
    finally:
        sys.setprofile(None)
        gc.enable()
    return work


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("JobSet: terms and selector keys", "constrain"),
        ("JobSet: terms and selector keys", "prevent"),
        ("JobSet: replicated jobs", "constrain"),
        ("JobSet: tolerations of each sort", "prevent"),
        ("JobSet: values and bounds", "constrain"),
        ("JobSet: expressions that ask for spot", "prevent"),
        ("JobSet: equal forbidden Secrets", "none"),
        ("runtime: tolerations of each sort", "prevent"),
        ("TrainJob: patches that each select spot", "prevent"),
        ("TrainJob: two patches with the same keys", "prevent"),
        ("TrainJob: variables", "none"),
        ("placed TrainJob: amounts", "none"),
        ("patch: forbidden Secret volumes", "none"),
        ("patch: tolerations of each sort", "constrain"),
    ],
)
def test_each_further_entry_costs_the_same(name, mode):
    # The first run imports what the others need.
    _, few, more, most = (work_of_creation_and_edit(name, mode, entries).calls for entries in (1, 20, 40, 80))
    # The second step is twice the first, and so would cost four times as much if the work were quadratic.
    assert 0 < most - more < 2.5 * (more - few)


@pytest.mark.parametrize("name", ["JobSet: replicated jobs", "TrainJob: jobs and patches"])
def test_a_review_of_many_jobs_looks_at_its_deadline_all_along(name):
    work_of_creation_and_edit(name, "constrain", 1)
    work = work_of_creation_and_edit(name, "constrain", 40)
    assert work.longest_stretch < work.calls / 12


def test_prevent_takes_spot_out_of_every_patch_that_selects_it():
    manifest, its_runtime = growth.PRODUCTS["TrainJob: patches that each select spot"](400)
    stored = write(edit(manifest, {MODE: "prevent"}), its_runtime)
    pod = "trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template.spec"
    authors = [patch for patch in stored["spec"]["runtimePatches"] if patch["manager"].startswith("example.com")]
    assert [SPOT in (at(patch, f"{pod}.nodeSelector") or {}) for patch in authors] == [False] * 400


def test_the_generator_reaches_lists_and_maps_of_each_kind():
    pod = "spec.replicatedJobs[0].template.spec.template.spec"
    for kind, path in [
        ("JobSet", f"{pod}.containers[0].env"),
        ("JobSet", "metadata.labels"),
        ("TrainingRuntime", f"spec.template.{pod}.nodeSelector"),
        ("TrainJob", f"spec.runtimePatches[0].trainingRuntimeSpec.template.{pod}.volumes"),
    ]:
        assert len(at(growth.all_cases()[f"{kind} {path}, distinct"](7).manifest, path)) == 7


def test_the_heaviest_reviews_are_judged_and_not_refused_for_their_size():
    for review in growth.heaviest():
        _, request = admission.parse(review.body, 600)
        verdict = getattr(engine, review.phase)(request, RULES, FileCluster(review.context))
        assert Outcome.TOO_LARGE not in [finding.outcome for finding in verdict.findings]
        assert verdict.evaluated or verdict.object != request.object
