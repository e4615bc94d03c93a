"""Jobs that earlier releases stored live on after an upgrade, also while a replica of the latest one still serves."""

import itertools
import json
import random
from typing import NamedTuple

import pytest

from sandbox.server import TRAINGATE, Server
from tests import released
from tests.cluster import standins
from tests.cluster.harness import MERGE, admitted, install_crds_of, succeeded
from tests.cluster.placement import assert_runs_as_placed
from tests.controllers.inputs import QUEUE, ZONE_A, ZONE_B
from tests.manifests import KUEUE, POD, SPOT_TOLERATION, TRAINER, at, edit, jobset
from tests.more_kinds import SAMPLES
from tests.reviewing import rules

KINDS = ("JobSet", "TrainJob")
RELEASES = ("released", "current")
COMMITS = (released.FIRST_COMMIT, released.COMMIT)
# The replicas that mutate and validate one write.
SPLITS = list(itertools.product(RELEASES, repeat=2))


class Replicas(NamedTuple):
    lenient: Server
    tight: Server


@pytest.fixture(scope="module")
def current(front):
    install_crds_of(front.cluster, rules(*released.LENIENT).kinds)
    return Replicas(*front.start_replicas((TRAINGATE, released.LENIENT), (TRAINGATE, released.TIGHT)))


@pytest.fixture(scope="module")
def replicas(front, current, tmp_path_factory):
    try:
        command = released.unpack(tmp_path_factory.mktemp("released")).command
    except released.NoHistory as error:
        pytest.skip(str(error))
    return {
        "released": Replicas(*front.start_replicas((command, released.LENIENT), (command, released.TIGHT))),
        "current": current,
    }


class Job:
    """A queued job with its author, Kueue and Trainer. Each step fails the test if one of its writes is refused."""

    def __init__(self, ns, kind, mode, queue="gpus"):
        self.ns, self.mode, self.has_child = ns, mode, kind == "TrainJob"
        *self.runtimes, job = released.manifests_of(kind, mode)
        self.job, self.jobset = edit(job, {QUEUE: queue}), jobset(name=job["metadata"]["name"])
        self.pod_set = "node" if self.has_child else "workers"
        # Trainer's snapshot of the runtime, and the JobSet as Kueue saw it before it admitted it.
        self.snapshot = self.waiting = None

    def add_runtime(self):
        for runtime in self.runtimes:
            self.snapshot = succeeded(self.ns.force_apply(runtime, "alice"))

    def submit(self):
        self.waiting = succeeded(self.ns.force_apply(self.job, "alice"))

    def trainer_writes(self):
        if not self.has_child:
            return
        answer = self.ns.force_apply(standins.jobset_of(self.ns.get(self.job), self.snapshot), TRAINER)
        # The API server itself refuses the apply that takes away the pods' only labels, as the recordings show.
        if not (answer.status == 422 and 'template.metadata: Invalid value: "null"' in answer.json()["message"]):
            succeeded(answer)

    def _kueue_writes(self, change):
        patch = {"spec": change(self.ns.get(self.job))["spec"]}
        succeeded(self.ns.send("PATCH", self.job, patch, user=KUEUE, content_type=MERGE))
        self.trainer_writes()

    def admit(self, flavor):
        assignment = {self.pod_set: flavor}
        self.ns.assign(self.job, assignment)
        if self.has_child:
            self._kueue_writes(lambda stored: standins.with_kueue_entry(stored, assignment))
            self._kueue_writes(lambda stored: {"spec": {"suspend": False}})
        else:
            self._kueue_writes(lambda stored: standins.admit_jobset(stored, assignment))
        self.assert_runs(flavor)

    def evict(self):
        if self.has_child:
            self._kueue_writes(lambda stored: {"spec": {"suspend": True}})
            self._kueue_writes(lambda stored: standins.with_kueue_entry(stored, {}))
        else:
            self._kueue_writes(lambda stored: standins.evict_jobset(stored, self.waiting))
        self.ns.assign(self.job, {})
        assert at(self.ns.get(self.jobset), "spec.suspend") is True

    def assert_runs(self, flavor):
        stored = self.ns.get(self.jobset)
        assert_runs_as_placed(stored, self.mode, flavor)
        template = at(stored, POD.removesuffix(".spec"))
        assert {field: at(template, field) for field in released.MUTATED} == released.MUTATED

    def apply_again(self, *flags):
        manifests = [*self.runtimes, self.job]

        def specs():
            # Upstream's webhooks store empty metadata, and a client-side apply drops it again.
            text = json.dumps([self.ns.get(manifest)["spec"] for manifest in manifests], sort_keys=True)
            return json.loads(text.replace('"metadata": {}, ', ""))

        before = specs()
        admitted(self.ns.apply(manifests, "--validate=false", *flags))
        assert specs() == before

    def lose_child(self):
        if self.has_child:
            succeeded(self.ns.send("DELETE", self.jobset, user="alice"))
            self.trainer_writes()

    def end(self):
        """A client-side apply comes last, since it takes fields over and a later server-side apply then conflicts."""
        self.evict()
        self.apply_again()
        # The garbage collector does not run here, so the test takes off the finalizer as that would.
        for manifest in (self.jobset, self.job) if self.has_child else (self.job,):
            succeeded(self.ns.send("DELETE", manifest, user="alice", propagationPolicy="Foreground"))
            succeeded(self.ns.send("PATCH", manifest, {"metadata": {"finalizers": None}}, content_type=MERGE))
            assert self.ns.get(manifest) is None

    def live_on(self, loses_child=True):
        """From running in zone a, to running there again."""
        self.apply_again("--server-side")
        self.evict()
        self.admit(ZONE_B)
        if loses_child:
            self.lose_child()
            self.assert_runs(ZONE_B)
        self.evict()
        if loses_child:
            self.lose_child()
        self.admit(ZONE_A)


def _saved(commit, *names):
    text = (released.OBJECTS / commit / f"{'-'.join(names).lower()}.jsonl").read_text()
    return list(map(json.loads, text.splitlines()))


def _restore(ns, saved):
    """Stores the objects as they were saved, with the owners of their fields. Only the UIDs and times are new."""
    uids = {}
    for item in saved:
        text = json.dumps(item)
        for old, new in uids.items():
            text = text.replace(old, new)
        local = edit(json.loads(text), {"metadata.namespace": ns.name, "metadata.resourceVersion": None})
        created = succeeded(ns.cluster.call("POST", ns.path(local), local))
        uids[item["metadata"]["uid"]] = created["metadata"]["uid"]
        # A creation gives every field to the creator, and drops the status.
        if local.get("status"):
            succeeded(ns.send("PATCH", local, {"status": local["status"]}, content_type=MERGE, part="status"))
        owners = {"metadata": {"managedFields": local["metadata"]["managedFields"]}}
        stored = succeeded(ns.send("PATCH", local, owners, content_type=MERGE))
        for field in ("spec", "metadata.annotations", "metadata.managedFields"):
            assert at(stored, field) == at(local, field)


def _go_on_from(front, commit, kind, mode, state):
    """Restores a job, and takes it as far as running in zone a."""
    job = Job(front.new_namespace(), kind, mode, queue=f"{kind.lower()}-{mode}")
    with front.without_webhooks():
        _restore(job.ns, _saved(commit, kind, mode, state))
    queued = _saved(commit, kind, mode, "queued")
    job.snapshot, job.waiting = queued[0], queued[-1]
    if state == "queued":
        job.trainer_writes()
        job.apply_again("--server-side")
        job.admit(ZONE_A)
    else:
        job.ns.assign(job.job, {job.pod_set: ZONE_A})
        job.assert_runs(ZONE_A)
    return job


@pytest.mark.parametrize("strictness", Replicas._fields)
@pytest.mark.parametrize("state", ["queued", "running"])
@pytest.mark.parametrize("mode", released.MODES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("commit", COMMITS)
def test_a_job_that_a_release_stored_lives_on(front, current, commit, kind, mode, state, strictness):
    front.send_to(getattr(current, strictness))
    job = _go_on_from(front, commit, kind, mode, state)
    job.live_on(loses_child=commit == released.COMMIT or strictness == "lenient")
    job.end()


def test_a_new_jobset_of_a_trainjob_with_no_admission_is_judged_like_any_other(front, current):
    front.send_to(current.tight)
    job = _go_on_from(front, released.FIRST_COMMIT, "TrainJob", "allow", "running")
    with pytest.raises(AssertionError, match="never/never"):
        job.lose_child()
    front.send_to(current.lenient)
    job.trainer_writes()
    job.assert_runs(ZONE_A)


@pytest.mark.parametrize(("mutating", "validating"), [RELEASES, RELEASES[::-1]])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("commit", COMMITS)
def test_a_job_that_a_release_stored_lives_on_beside_a_released_replica(
    front, replicas, commit, kind, mutating, validating
):
    front.split(replicas[mutating].lenient, replicas[validating].lenient)
    job = _go_on_from(front, commit, kind, "constrain", "queued")
    job.live_on()
    front.split(replicas[mutating].tight, replicas[validating].tight)
    job.live_on(loses_child=commit == released.COMMIT)
    front.send_to(replicas["current"].tight)
    job.live_on(loses_child=commit == released.COMMIT)
    job.end()


@pytest.mark.parametrize("commit", COMMITS)
def test_a_new_trainjob_gets_once_the_words_that_the_release_appended_to_its_runtime(front, current, commit):
    job = Job(front.new_namespace(), "TrainJob", "allow")
    job.snapshot = _saved(commit, "TrainJob", "allow", "queued")[0]
    with front.without_webhooks():
        _restore(job.ns, [job.snapshot])
    assert at(job.snapshot, f"spec.template.{POD}.containers[0].args") == ["--fast", "--report"]
    front.send_to(current.lenient)
    job.submit()
    job.trainer_writes()
    job.admit(ZONE_A)
    job.live_on()


def _finish_upgrade(front, replicas, job):
    front.send_to(replicas["current"].tight)
    job.lose_child()
    job.assert_runs(ZONE_A)
    job.end()


@pytest.mark.parametrize(("mutating", "validating"), SPLITS)
@pytest.mark.parametrize("creator", RELEASES)
@pytest.mark.parametrize("kind", KINDS)
def test_with_a_replica_of_each_release(front, replicas, kind, creator, mutating, validating):
    job = Job(front.new_namespace(), kind, "constrain")
    front.split(replicas[creator].lenient, replicas[validating].lenient)
    job.add_runtime()
    job.submit()
    job.trainer_writes()

    front.split(replicas[mutating].lenient, replicas[validating].lenient)
    job.admit(ZONE_A)
    job.live_on()
    front.split(replicas[mutating].tight, replicas[validating].tight)
    job.live_on()
    _finish_upgrade(front, replicas, job)


@pytest.mark.parametrize("seed", range(3))
def test_with_each_call_going_to_either_release(front, replicas, seed):
    """The runtime, the TrainJob and each of its JobSets may then come from different releases."""
    chance = random.Random(seed)
    job = Job(front.new_namespace(), "TrainJob", released.MODES[seed % len(released.MODES)])
    front.choose_replica = lambda phase: replicas[chance.choice(RELEASES)].lenient
    job.add_runtime()
    job.submit()
    job.trainer_writes()
    job.admit(ZONE_A)
    job.live_on()
    front.choose_replica = lambda phase: replicas[chance.choice(RELEASES)].tight
    job.live_on()
    _finish_upgrade(front, replicas, job)


@pytest.mark.parametrize(("creator", "childs_creator"), SPLITS)
def test_words_are_appended_once_to_a_trainjobs_own_arguments(front, replicas, creator, childs_creator):
    job = Job(front.new_namespace(), "TrainJob", "allow")
    job.job = edit(job.job, {"spec.trainer.args": ["--fast"]})
    front.send_to(replicas[creator].lenient)
    job.add_runtime()
    job.submit()
    front.send_to(replicas[childs_creator].lenient)
    job.trainer_writes()
    job.admit(ZONE_A)


# Kinds whose templates can be edited


class EditableJob:
    """Each step fails the test if one of its writes is refused."""

    def __init__(self, ns, kind):
        self.ns, self.kind, self.sample = ns, kind, SAMPLES[kind]

    def stored(self):
        return self.ns.get(self.sample.manifest)

    def apply(self, tag):
        admitted(self.ns.apply(released.editable_job(self.kind, tag), "--server-side", "--validate=false", user=None))

    def apply_again(self, tag):
        before = self.stored()["spec"]
        self.apply(tag)
        assert self.stored()["spec"] == before

    def stop_and_resume(self):
        running = self.stored()["spec"]
        field, stop, resume = (self.sample.suspend, True, False) if self.sample.suspend else ("spec.replicas", 0, 2)
        for value in (stop, resume):
            succeeded(self.ns.send("PATCH", self.sample.manifest, edit({}, {field: value}), content_type=MERGE))
            assert self.stored()["spec"] == edit({"spec": running}, {field: value})["spec"]

    def assert_is_mutated(self, tag):
        expected = released.MUTATED | {"spec.tolerations": [SPOT_TOLERATION]}
        expected["spec.containers[0].image"] = f"mirror.example.com/trainer:{tag}"
        for path, _ in self.sample.pod_sets.values():
            assert {field: at(self.stored(), f"{path}.{field}") for field in expected} == expected

    def roll_forward_and_back(self):
        for tag in (3, 1):
            self.apply(tag)
            self.assert_is_mutated(tag)

    def end(self):
        succeeded(self.ns.send("DELETE", self.sample.manifest, propagationPolicy="Foreground"))
        succeeded(self.ns.send("PATCH", self.sample.manifest, {"metadata": {"finalizers": None}}, content_type=MERGE))
        assert self.stored() is None


def _restored_editable_job(front, kind, state):
    job = EditableJob(front.new_namespace(), kind)
    with front.without_webhooks():
        _restore(job.ns, _saved(released.COMMIT, kind, state))
    return job


@pytest.mark.parametrize(("state", "tag"), [("created", 1), ("edited", 2)])
@pytest.mark.parametrize("kind", released.EDITABLE_KINDS)
def test_an_editable_job_that_the_release_stored_lives_on(front, current, kind, state, tag):
    job = _restored_editable_job(front, kind, state)
    front.send_to(current.tight)
    job.apply_again(tag)
    job.stop_and_resume()
    front.send_to(current.lenient)
    job.roll_forward_and_back()
    front.send_to(current.tight)
    job.end()


@pytest.mark.parametrize("kind", released.EDITABLE_KINDS)
def test_an_edit_that_the_release_stored_is_rolled_back(front, current, kind):
    job = _restored_editable_job(front, kind, "edited")
    front.send_to(current.lenient)
    job.apply(1)
    job.assert_is_mutated(1)


@pytest.mark.parametrize(("mutating", "validating"), SPLITS[:-1])
@pytest.mark.parametrize("creator", RELEASES)
@pytest.mark.parametrize("kind", released.EDITABLE_KINDS)
def test_an_editable_job_with_a_replica_of_each_release(front, replicas, kind, creator, mutating, validating):
    job = EditableJob(front.new_namespace(), kind)
    front.split(replicas[creator].lenient, replicas[validating].lenient)
    job.apply(1)
    front.split(replicas[mutating].lenient, replicas[validating].lenient)
    job.apply_again(1)
    job.stop_and_resume()
    job.assert_is_mutated(1)
    job.apply(2)
    # The release does not mutate an edit, which also shows that the two replicas are different releases.
    image = at(job.stored(), f"{job.sample.workers}.containers[0].image")
    assert image == {"released": "trainer:2", "current": "mirror.example.com/trainer:2"}[mutating]

    front.send_to(replicas["current"].lenient)
    job.roll_forward_and_back()
    job.end()
