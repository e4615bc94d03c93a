"""Random histories of a runtime, its snapshot, a TrainJob and its JobSet, all of which a tenant can edit.

Nothing runs that no judged write admitted, and no admitted job is trapped. `seeds.py` says how to run more of them.
"""

import copy
import json
import random

import pytest

from tests.stateful import seeds
from tests.stateful.reading import APPLIED
from tests.stateful.trainer_rules import FORBIDDEN_SECRET, PRIVATE_SECRET, RULES, SPOT, Regime, Waived
from tests.stateful.trainer_world import FLAVORS, JOBSET, RUNTIME, TRAINJOB, World
from tests.stateful.upstream import API_VERSIONS, KUEUES_MANAGER, dig, merged, patch_of, pod_of

STEPS = 12


def _in_pod(**fields):
    def edit(jobset):
        pod = pod_of(jobset)
        pod["spec"] = merged(pod.get("spec", {}), copy.deepcopy(fields))

    return edit


def _without(field):
    return lambda jobset: dig(pod_of(jobset), "spec").pop(field, None)


def _tolerating(*keys):
    return _in_pod(tolerations=[{"key": key, "operator": "Exists"} for key in keys])


def _labelled(tier):
    return lambda jobset: dig(jobset, "metadata", "labels").update(tier=tier)


def _secret_edits(name):
    return {
        "pull it": _in_pod(imagePullSecrets=[{"name": name}]),
        "mount it": _in_pod(volumes=[{"name": "keys", "secret": {"secretName": name}}]),
        "pull nothing": _without("imagePullSecrets"),
    }


# The edits that bear on each rule. Each changes a JobSet, a runtime's template or a patch in place.
EDITS = {
    "host": {
        "hostPID": _in_pod(hostPID=True),
        "hostPath": _in_pod(volumes=[{"name": "host", "hostPath": {"path": "/data"}}]),
        "no volumes": _without("volumes"),
    },
    "reserved": {
        "tolerate reserved-1": _tolerating("reserved-1"),
        "tolerate reserved-1 and -2": _tolerating("reserved-1", "reserved-2"),
        "tolerate slow": _tolerating("slow"),
    },
    "zone": {
        "tolerate gpu": _tolerating("gpu"),
        "tolerate nothing": _without("tolerations"),
        "select a zone": _in_pod(nodeSelector={"zone": "a"}),
        "select nothing": _without("nodeSelector"),
    },
    "scratch": {"scratch volume": _in_pod(volumes=[{"name": "scratch", "emptyDir": {"medium": "Memory"}}])},
    "tier": {"gold": _labelled("gold"), "silver": _labelled("silver")},
    "forbidden-secrets": _secret_edits(FORBIDDEN_SECRET),
    "access": _secret_edits(PRIVATE_SECRET),
    "ttl": {"short TTL": lambda jobset: dig(jobset, "spec").update(ttlSecondsAfterFinished=100)},
    "preemption": {
        "nodeName": _in_pod(nodeName="spot-1"),
        "select spot": _in_pod(nodeSelector={SPOT: "true"}),
        "select nothing": _without("nodeSelector"),
    },
}
# The API server prunes these from a TrainJob's patches.
NOT_IN_PATCHES = ("hostPID", "nodeName", "short TTL")
MANAGERS = ["example.com/me"] * 3 + [KUEUES_MANAGER] * 2 + ["traingate.dev/preemption", "traingate.dev/mutations"]


def _jobset_body():
    pod = {"containers": [{"name": "node", "image": "trainer:1"}]}
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    job = {"metadata": {"labels": labels}, "spec": {"parallelism": 1, "completions": 1, "template": {"spec": pod}}}
    return {"spec": {"replicatedJobs": [{"name": "node", "replicas": 1, "template": job}]}}


class Life:
    """Each life is about one rule and a few kinds of step, which makes a long chain of the right steps likely."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.story = [seeds.replay(seed, __file__)]
        self.rule = RULES[seed % len(RULES)]
        self.world = World(Regime())
        self.world.has_other_webhook = self.random.random() < 0.2
        self.base = Regime(
            is_standard=self.random.random() < 0.6,
            mutates=self.random.random() < 0.2,
            mode=self.random.choice(["none", "none", "allow", "constrain"]),
        )

    def pick(self, options):
        choice = self.random.choice(list(options))
        self.story[-1] += f", {choice}"
        return choice

    def user(self):
        return self.pick(["alice", "alice", "alice", "admin"])

    def edit(self, jobset, is_patch=False):
        for _ in range(self.random.choice([1, 1, 2])):
            name = self.pick(EDITS[self.rule])
            if not (is_patch and name in NOT_IN_PATCHES):
                EDITS[self.rule][name](jobset)

    def edited_sometimes(self, jobset):
        if self.random.random() < 0.5:
            self.edit(jobset)
        return jobset

    def create(self, kind, name, body):
        self.world.delete(kind)
        metadata = body.get("metadata", {}) | {"name": name, "finalizers": ["example.com/keep"]}
        return self.world.write(
            body | {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": metadata}, self.user()
        )

    def create_runtime(self):
        spec = {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": self.edited_sometimes(_jobset_body())}
        self.create(RUNTIME, "torch", {"spec": spec})

    def create_trainjob(self):
        job = {"spec": {"runtimeRef": {"name": "torch", "kind": RUNTIME}, "suspend": self.pick([True, True, False])}}
        for _ in range(self.random.choice([0, 0, 1, 2])):
            self.edit(patch_of(job, self.pick(MANAGERS)), is_patch=True)
        self.create(TRAINJOB, "tune", job)

    def create_jobset(self):
        if TRAINJOB not in self.world.objects:
            body = self.edited_sometimes(_jobset_body())
            body["spec"]["suspend"] = self.pick([True, True, False])
            self.create(JOBSET, "tune", body)

    def edit_runtime(self):
        self.world.update(RUNTIME, lambda runtime: self.edit(runtime["spec"]["template"]), self.user())

    def hide_runtime_for_a_step(self):
        if runtime := self.world.objects.pop(RUNTIME, None):
            getattr(self, self.pick(["edit_patch", "edit_patch", "remove_patch", "reorder_patches"]))()
            self.world.write(runtime | {"metadata": {"name": "torch"}}, self.user())

    def edit_snapshot(self):
        if self.world.snapshot:
            self.edit(self.world.snapshot["spec"]["template"])
            self.world.is_tampered_with = True

    def delete_snapshot(self):
        self.world.snapshot = None

    def edit_patch(self):
        self.world.update(TRAINJOB, lambda job: self.edit(patch_of(job, self.pick(MANAGERS)), True), self.user())

    def remove_patch(self):
        def remove(job):
            manager, entries = self.pick(MANAGERS), job["spec"].get("runtimePatches", [])
            job["spec"]["runtimePatches"] = [entry for entry in entries if entry["manager"] != manager]

        self.world.update(TRAINJOB, remove, "alice")

    def reorder_patches(self):
        self.world.update(TRAINJOB, lambda job: job["spec"].get("runtimePatches", []).reverse(), "alice")

    def edit_jobset(self):
        self.world.is_tampered_with |= self.world.update(JOBSET, self.edit, self.user())

    def label(self):
        label = {"note": str(len(self.story))}
        self.world.update(
            self.pick([TRAINJOB, JOBSET]), lambda job: dig(job, "metadata", "labels").update(label), "alice"
        )

    def forge_record(self):
        def forge(manifest):
            dig(manifest, "metadata", "annotations")[APPLIED] = json.dumps({"version": 1, "modes": {"node": "none"}})

        if (where := self.pick([TRAINJOB, JOBSET, "snapshot"])) != "snapshot":
            self.world.update(where, forge, "alice")
        elif self.world.snapshot:
            forge(self.world.snapshot["spec"]["template"])
            self.world.is_tampered_with = True

    def disown_jobset(self):
        if "ownerReferences" in self.world.objects.get(JOBSET, {}).get("metadata", ()):
            is_stored = self.world.update(JOBSET, lambda jobset: jobset["metadata"].pop("ownerReferences"), "alice")
            assert is_stored, f"the JobSet could not be orphaned: {self.world.denials}"

    def delete_jobset(self):
        self.world.delete(JOBSET)

    def delete_something(self):
        self.world.delete(self.pick([RUNTIME, TRAINJOB]))

    def suspend_or_resume(self):
        self.world.suspend(self.pick([self.world.job_kind] * 2 + [JOBSET]), self.pick([True, False]), "alice")

    def kueue_admits(self):
        self.world.kueue_admits(self.pick(FLAVORS))

    def kueue_evicts(self):
        self.world.kueue_evicts()

    def change_policy(self):
        exceptions = [Waived(self.rule, name="torch"), Waived(self.rule, name="tune"), Waived(self.rule, user="admin")]
        in_force = self.pick([[], [self.rule], [self.rule], [self.rule]])
        exception = self.pick([None] * 3 + exceptions)
        mutates = self.base.mutates and self.pick([True, False])
        self.world.regime = self.base._replace(in_force=frozenset(in_force), exception=exception, mutates=mutates)

    def tighten(self):
        self.world.regime = self.base._replace(in_force=frozenset([self.rule]))

    def outage(self):
        self.world.is_down = self.pick([True, False])

    def failing_reads(self):
        self.world.reads_fail = self.pick([True, False, False])

    def run(self):
        occasional = [self.create_runtime, self.create_trainjob, self.create_jobset, self.delete_something]
        frequent = [
            *(self.edit_runtime, self.hide_runtime_for_a_step, self.edit_snapshot, self.delete_snapshot),
            *(self.edit_patch, self.remove_patch, self.reorder_patches, self.forge_record, self.label),
            *(self.edit_jobset, self.disown_jobset, self.delete_jobset, self.kueue_admits, self.kueue_evicts),
            *(self.change_policy, self.outage, self.failing_reads),
        ]
        usual = [*self.random.sample(frequent, 3), self.suspend_or_resume]
        usual += self.random.sample([self.edit_runtime, self.edit_snapshot, self.edit_patch, self.edit_jobset], 2)
        create = self.random.choice([self.create_trainjob] * 4 + [self.create_jobset])
        for _ in range(3):
            if self.world.job_kind not in self.world.objects:
                for step in (self.change_policy, self.create_runtime, create):
                    self.take(step)
        tightened_at = self.random.randrange(2 * STEPS)
        for count in range(STEPS):
            if self.random.random() < 0.6:
                self.take(self.world.trainer_writes)
            if count == tightened_at:
                self.take(self.tighten)
            self.take(self.random.choice(usual if self.random.random() < 0.9 else occasional + frequent))
        # Whatever has been prepared gets its chance to run: in the JobSet as it is, and in one that is made anew.
        remake = self.random.choice([[self.delete_jobset], [self.delete_jobset, self.delete_snapshot]])
        for step in (self.tighten, self.stop, self.resume, *remake, self.resume, self.stop, self.delete):
            self.take(step)

    def take(self, step):
        self.story.append(step.__name__)
        self.world.denials.clear()
        step()
        if self.world.denials:
            self.story[-1] += f" -> {self.world.denials[0]}"

    def stop(self):
        world = self.world
        world.reads_fail = False
        if world.is_tampered_with or world.has_disowned_jobset:
            world.is_down = False
        if world.job_kind in world.objects and not world.has_strange_jobset:
            assert world.suspend(world.job_kind, True, "alice"), f"the stop was denied: {world.denials}"
            world.trainer_writes()
            assert not (world.runs and world.denials), f"the JobSet did not stop: {world.denials}"

    def resume(self):
        world = self.world
        world.is_down = False
        if world.job_kind not in world.objects:
            return
        if self.pick(["by Kueue", "by its user"]) == "by Kueue":
            world.kueue_evicts()
            world.kueue_admits(self.pick(FLAVORS))
        else:
            world.suspend(world.job_kind, False, "alice")
        world.trainer_writes()
        if not (world.job_kind == TRAINJOB and world.is_tampered_with):
            assert world.runs or not world.denials, f"the job did not resume: {world.denials}"

    def delete(self):
        self.world.is_down = self.pick([True, False])
        assert all(self.world.delete(kind) for kind in (TRAINJOB, JOBSET, RUNTIME)), self.world.denials


@pytest.mark.parametrize("batch", seeds.batches(default=110, count=4), ids=str)
def test_no_way_round_and_no_trap(batch):
    starts = 0
    for seed in batch:
        life = Life(seed)
        try:
            life.run()
        except AssertionError as error:
            pytest.fail("\n".join([*life.story, str(error)]), pytrace=False)
        starts += life.world.starts
    assert starts >= len(batch) // 2, "so few jobs ran that these lives show nothing"
