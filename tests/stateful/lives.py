"""One object of any kind, from its creation to its deletion, with each write held against the model."""

import collections
import copy
import random

from tests.stateful import checks, pack
from tests.stateful.checks import Fault
from tests.stateful.clients import CLIENTS, as_go_writes, exported
from tests.stateful.cluster import ADMIN, NAMESPACE, Cluster
from tests.stateful.kinds import KINDS, KUBERAY, RUNTIME
from tests.stateful.model import Model, Write
from tests.stateful.reading import APPLIED, MODE, read, record_of
from tests.stateful.upstream import KUEUE, TRAINER, dig, get, owner_reference, put, without_empty

STEPS = 12
TENANT = "alice"
_COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"
# For each owner: who makes its dependent, the dependent's kind, and where the owner has that dependent's spec.
_DEPENDENTS = {
    "TrainJob": (TRAINER, "JobSet", None),
    "JobSet": (
        "system:serviceaccount:jobset-system:jobset-controller-manager",
        "Job",
        "spec.replicatedJobs.0.template.spec",
    ),
    "CronJob": ("system:serviceaccount:kube-system:cronjob-controller", "Job", "spec.jobTemplate.spec"),
    "RayJob": (KUBERAY, "RayCluster", "spec.rayClusterSpec"),
}
# The values that an author gives each field.
_VALUES = {
    "image": ["torch:1", "torch:2", "torch:3", "torch:latest"],
    "gpus": [1, 2, 4],
    "workers": [0, 1, 2, 4, 4, 6],
    "secret": [None, "db", pack.FORBIDDEN_SECRET],
    "toleration": [None, "reserved", "slow"],
    "ttl": [None, 100, 900],
    "mode": [None, "allow", "constrain", "prevent", "none"],
    "suspend": [None, True],
    **{label: [None, "one", "two"] for label in ("team", "experiment", "approved")},
}
# The fields that bear on each rule.
_FIELDS = {
    "gpu-cap": ["workers", "workers", "gpus"],
    "least-gpus": ["workers", "gpus"],
    "large-needs-approval": ["workers", "approved"],
    "no-latest": ["image"],
    "allowed-registries": ["image"],
    "forbidden-secrets": ["secret"],
    "required-labels": ["team"],
    "ttl": ["ttl"],
    "access": ["secret", "image"],
    pack.TENANTS_RULE: ["experiment"],
}


class Life:
    """Each life is about one rule, a few fields and a few kinds of step, which makes a chain of the right steps likely.

    Each step has a seed of its own, so that it does the same when other steps are left out.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kind = list(KINDS.values())[seed % len(KINDS)]
        self.rule = self.random.choice([*pack.RULES, "gpu-cap", "gpu-cap", "access"])
        self.settings = self.random.choice(pack.SETTINGS)
        self.client = self.random.choice([*CLIENTS, *list(CLIENTS)[:2]])
        self.fields = [*_FIELDS[self.rule], "image", "workers", *self.random.sample(list(_VALUES), 2)]
        self.model = Model(self.kind, self.random.choice(self.settings))
        self.cluster = Cluster()
        self.cluster.reinvokes = self.random.random() < 0.2
        if self.kind.name == "TrainJob":
            self.cluster.objects[RUNTIME["kind"]] = RUNTIME
        # The files that have been applied, or tried, and the last that was stored.
        self.files, self.last_applied = [self.kind.sample()], None
        # Whether the TrainJob's JobSet is to get a failure policy.
        self.gets_restarts = False
        self.stored_writes = collections.Counter()
        # Those of the latest step.
        self.faults = []
        self.story = [f"A {self.kind.name}, with {self.client}, under {self.model.mutations}"]
        self.story[0] += ", and /mutate is called twice" * self.cluster.reinvokes
        self.plan = self._plan()

    def _plan(self):
        steps = ["apply_again", "apply_copy", "create_from_copy", "kubectl_edit", "stop", "resume", "forge_record"]
        steps += ["change_mutations", "switch_rule", "outage", "add_holders", "remove_holder"]
        steps += ["resize"] * 4 * bool(self.kind.counts) + ["kueue_places"] * 2 * self.kind.is_placed_by_kueue
        steps += ["controller_writes"] * 3 * (self.kind.name in _DEPENDENTS)
        usual = ["apply_change", "apply_change", "roll_back", "change_mutations", *self.random.sample(steps, 4)]
        start = ["switch_rule"] * (self.random.random() < 0.5)
        start += [self.random.choice(["create"] * 7 + ["create_before_traingate"]), "add_holders"]
        middle = [self.random.choice(usual if self.random.random() < 0.85 else steps) for _ in range(STEPS)]
        # Whatever has happened, the job can be stopped, resumed and deleted under the tightest rules.
        end = ["tighten", "stop", "resume", "controller_writes", "delete", "outage", "forge_record"]
        return [(step, self.random.random()) for step in (*start, *middle, *end, *["remove_holder"] * 3)]

    def run(self, plan):
        """Yields each fault after the step that shows it. The life can go on, from what was in fact stored."""
        for step, seed in plan:
            self.random.seed(seed)
            if self.stored is None and step not in _WITHOUT_AN_OBJECT:
                step = "create"
            self.story.append(step)
            self.faults = []
            getattr(self, step)()
            yield from self.faults

    @property
    def stored(self):
        return self.cluster.objects.get(self.kind.name)

    @property
    def _rules(self):
        return pack.rule_set(self.model.mutations, self.model.in_force)

    def _pick(self, name, options):
        choice = self.random.choice(options)
        self.story[-1] += f", {name}={choice}"
        return choice

    def _user(self):
        return self._pick("user", [TENANT, TENANT, TENANT, ADMIN if self.rule == "access" else pack.EXEMPT])

    def _change(self, manifest, field):
        kind, value = self.kind, self._pick(field, _VALUES[field])
        if field == "image":
            kind.set_image(manifest, f"docker.io/lab/{value}")
        elif field == "gpus":
            kind.set_gpus(manifest, value)
        elif field == "workers":
            kind.set_workers(manifest, value if kind.counts else max(value, 1))
        elif field == "secret":
            volume = [{"name": "keys", "secret": {"secretName": value}}] if value else []
            kind.edit_list(manifest, "volumes", lambda items: [v for v in items if "secret" not in v] + volume)
        elif field == "toleration":
            own, new = _VALUES[field], [{"key": value, "operator": "Exists"}] if value else []
            kind.edit_list(manifest, "tolerations", lambda items: [t for t in items if t["key"] not in own] + new)
        elif field == "mode":
            annotations = dig(manifest, *kind.mode_at.split("."), "annotations")
            annotations.pop(MODE, None)
            annotations.update({MODE: value} if value else {})
        elif path := {"ttl": kind.ttl, "suspend": kind.suspend}.get(field, f"metadata.labels.{field}"):
            put(manifest, path, value)

    def _changed(self, manifest, times):
        """A choice that changes nothing is left out of the story, and made again."""
        for _ in range(times):
            before, manifest, story = manifest, copy.deepcopy(manifest), self.story[-1]
            while without_empty(manifest) == without_empty(before):
                self.story[-1] = story
                self._change(manifest, self.random.choice(self.fields))
        return manifest

    def _with_servers_fields(self, manifest):
        manifest["metadata"] |= {"uid": "job"} | ({"namespace": NAMESPACE} if self.kind.is_namespaced else {})
        if self.kind.name in ("Job", "CronJob", "TrainJob"):
            manifest["spec"].setdefault("suspend", False)
        return manifest

    def _others_refuse(self, manifest, user):
        """Whether the API server, the kind's own webhook or Kueue's would refuse the update."""
        if user != KUEUE and self.kind.placement(manifest) != self.kind.placement(self.stored):
            return True
        if not self.kind.has_fixed_templates or user == KUEUE:
            return False
        old, new = read(self.stored), read(manifest, as_sent=True)
        before, after = old.pods["workers"], new.pods["workers"]
        if old.is_suspended:
            before = before._replace(tolerations=after.tolerations)
        return before != after or (self.kind.name == "TrainJob" and new.sizes != old.sizes)

    def _write(self, manifest, user, is_patch=False, subresource=""):
        """Sends the write, checks the answer, and says whether it was stored."""
        stored, manifest = self.stored, self._with_servers_fields(manifest)
        old, sent = stored and read(stored), read(manifest, as_sent=True)
        brings_a_record = record_of(manifest) not in (None, stored and record_of(stored))
        is_unclear = self.model.has_strange_additions(old, read(manifest), brings_a_record)
        if is_unclear or (old and self._others_refuse(manifest, user)):
            self.story[-1] += " -> not tried"
            return False
        expected = self.model.expect(old, sent, user, bool(subresource))
        answer = self.cluster.admit(manifest, stored, user, self._rules, subresource)
        self.story[-1] += f" -> {expected.write.value}, {'admitted' if answer.object else 'refused'}"
        if self.cluster.is_down:
            self._note(checks.in_an_outage(expected, answer, stored, manifest if is_patch else None))
        else:
            self._note(checks.of_verdict(expected, answer))
        if answer.object is None:
            return False
        self._note(checks.of_object(f"after {expected.write.value}", expected.job, read(answer.object)))
        if old:
            self._note(checks.of_restarts(stored, answer.object))
        if expected.write is Write.EDIT and not self.kind.is_runtime:
            self._note(checks.of_mode_warning(old, expected.job, answer))
        if expected.write is Write.CREATE:
            self.gets_restarts = self.model.gets_restarts(sent)
        self.model.note_stored(expected, bool(subresource))
        self.stored_writes[expected.write] += 1
        self.cluster.objects[self.kind.name] = answer.object
        return True

    def _note(self, faults):
        self.faults += faults

    def _apply(self, file, user):
        self.files.append(file)
        manifest = CLIENTS[self.client](file, self.stored, self.last_applied)
        if self.stored and self.model.mutations.queues and self.kind.is_placed_by_kueue:
            # Whether a queued job is suspended is for Kueue to say, and not for a file.
            put(manifest, self.kind.suspend, get(self.stored, self.kind.suspend))
        if self._write(manifest, user):
            self.last_applied = file

    def _patch(self, change, user, subresource=""):
        manifest = copy.deepcopy(self.stored)
        change(manifest)
        self._write(manifest, user, is_patch=True, subresource=subresource)

    def _set_workers(self, number):
        subresource = self._pick("subresource", ["", "scale"]) if self.kind.has_scale else ""

        def resize(manifest):
            if self.kind.name == "RayCluster" and number < self.kind.workers_in(manifest):
                # Ray's autoscaler names the pods that it wants gone.
                put(manifest, "spec.workerGroupSpecs.0.scaleStrategy", {"workersToDelete": [f"worker-{number}"]})
            self.kind.set_workers(manifest, number)

        self._patch(resize, self._user(), subresource)

    def _suspend(self, value):
        self._patch(lambda manifest: put(manifest, self.kind.suspend, value), TENANT)

    # The steps of a plan are the methods from here on.
    def create(self):
        self.cluster.is_down &= self.random.random() < 0.5
        self._apply(self._changed(self.kind.sample(), 3), self._user())

    def create_before_traingate(self):
        file = self.last_applied = self._changed(self.kind.sample(), 3)
        self.files.append(file)
        self.cluster.objects[self.kind.name] = self._with_servers_fields(CLIENTS[self.client](file, None, None))

    def apply_change(self):
        self._apply(self._changed(self.last_applied, self.random.choice([1, 1, 2])), self._user())

    def apply_again(self):
        self._apply(self.last_applied, self._user())

    def roll_back(self):
        self._apply(self.files[self._pick("file", range(-min(len(self.files), 3), -1))], self._user())

    def apply_copy(self):
        self._apply(self._changed(exported(self.stored), self.random.choice([0, 1])), self._user())

    def create_from_copy(self):
        """The object is saved and deleted. Someone creates it from the copy, perhaps under other mutations."""
        file = exported(self.stored)
        self.kind.place(file, None)
        del self.cluster.objects[self.kind.name]
        self.last_applied = None
        if self.random.random() < 0.5:
            self.change_mutations()
        self._apply(file, self._user())
        if self.stored:
            self.story.append("and applies the copy again")
            self._apply(file, TENANT)

    def kubectl_edit(self):
        self._write(self._changed(self.stored, 1), self._user(), is_patch=True)

    def resize(self):
        path = self.random.choice([*self.kind.workers * 4, *self.kind.counts])
        if path in self.kind.workers:
            self._set_workers(self._pick("workers", _VALUES["workers"]))
        else:
            value = self._pick(path, [True, False] if path.endswith(".suspend") else [0, 1, 2, 6])
            self._patch(lambda manifest: put(manifest, path, value), self._user())

    def stop(self):
        if self.kind.counts and (not self.kind.suspend or self._pick("by", ["suspend", "count"]) == "count"):
            self._set_workers(0)
        elif self.kind.suspend:
            self._suspend(True)

    def resume(self):
        if self.kind.counts and self.model.admitted and self.kind.workers_in(self.stored) == 0:
            self._set_workers(self.model.admitted.sizes[self.kind.workers[0]])
        elif self.kind.suspend:
            self._suspend(False)

    def kueue_places(self):
        """Kueue admits a job that is suspended, and evicts one that is not."""
        admits = read(self.stored).is_suspended

        def place(manifest):
            self.kind.place(manifest, {"pool": self._pick("pool", "ab")} if admits else None)
            put(manifest, self.kind.suspend, not admits)

        self._patch(place, KUEUE)

    def add_holders(self):
        owner = {"apiVersion": "example.com/v1", "kind": "Pipeline", "name": "pipeline", "uid": "pipeline"}
        holders = {"finalizers": ["example.com/one", "example.com/two"], "ownerReferences": [owner]}
        self._patch(lambda manifest: manifest["metadata"].update(holders), TENANT)

    def _remove_first(self, field, manifest):
        """Gives the user who does so."""
        metadata = manifest["metadata"]
        put(metadata, field, metadata[field][1:] or None)
        if field == "ownerReferences":
            return self._pick("user", [TENANT, _COLLECTOR])
        if self.kind.operator and "deletionTimestamp" in metadata and self._pick("by the operator", [True, False]):
            as_go_writes(manifest)
            return self.kind.operator
        return TENANT

    def remove_holder(self):
        manifest = copy.deepcopy(self.stored)
        if fields := [field for field in ("finalizers", "ownerReferences") if manifest["metadata"].get(field)]:
            self._write(manifest, self._remove_first(self._pick("from", fields), manifest), is_patch=True)

    def delete(self):
        """Admission does not see a deletion, and the object stays for as long as it has finalizers."""
        self.stored["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"

    def forge_record(self):
        """The tenant gets the record of a larger job from a traingate of their own, and sends it along with a stop."""
        larger = exported(self.stored)
        larger["metadata"].pop("annotations", None)
        self.kind.set_workers(larger, 6)
        offline = Cluster()
        offline.objects = self.cluster.objects
        lenient = pack.rule_set(pack.Mutations(), frozenset())
        made = offline.admit(self._with_servers_fields(larger), None, TENANT, lenient).object
        manifest = copy.deepcopy(self.stored)
        dig(manifest, "metadata", "annotations")[APPLIED] = record_of(made) or '{"version":1}'
        if self.kind.suspend and self._pick("suspends", [True, False]):
            put(manifest, self.kind.suspend, True)
        elif finalizers := manifest["metadata"].get("finalizers"):
            put(manifest, "metadata.finalizers", finalizers[1:] or None)
        self._write(manifest, TENANT, is_patch=True)

    def controller_writes(self):
        """The dependent runs the pods of its owner, as they were admitted, whatever policy says now."""
        if self.kind.name not in _DEPENDENTS:
            return
        user, name, path = _DEPENDENTS[self.kind.name]
        if user == TRAINER:
            dependent = self.kind.jobset(self.stored)
        else:
            metadata = get(self.stored, "spec.jobTemplate.metadata") or {}
            metadata = metadata | {"name": "tune-0", "ownerReferences": [owner_reference(self.stored)]}
            dependent = KINDS[name].sample() | {"metadata": metadata, "spec": get(self.stored, path)}
        dependent["metadata"] |= {"namespace": NAMESPACE, "uid": "dependent"}
        answer = self.cluster.admit(dependent, None, user, self._rules)
        if user == TRAINER and self.cluster.is_down:
            self._note([Fault("Trainer created a JobSet in an outage", "it must wait")] if answer.object else [])
        elif user == TRAINER and self.model.is_from_before_traingate:
            self._note(checks.of_jobset_without_record(self.model, answer))
        else:
            self._note(checks.of_dependent(read(dependent), user == TRAINER and self.gets_restarts, answer))

    def change_mutations(self):
        self.model.mutations = self.random.choice(self.settings)
        self.story[-1] += f", now under {self.model.mutations}"

    def switch_rule(self):
        self.model.in_force ^= {self.rule}
        self.story[-1] += f", in force: {sorted(self.model.in_force)}"

    def tighten(self):
        self.cluster.is_down = False
        self.model.in_force = frozenset(pack.RULES)

    def outage(self):
        self.cluster.is_down = self._pick("traingate is down", [True, True, False])


_WITHOUT_AN_OBJECT = ("create_before_traingate", "change_mutations", "switch_rule", "tighten", "outage")


def shortest_history(seed, headline):
    """The story of that life, without each step that the fault does not need."""
    plan = Life(seed).plan
    for step in reversed(plan):
        shorter = [other for other in plan if other != step]
        if (fault := next(Life(seed).run(shorter), None)) and fault.headline == headline:
            plan = shorter
    life = Life(seed)
    fault = next(life.run(plan))
    return "\n".join([*life.story, f"FAULT: {fault}"])
