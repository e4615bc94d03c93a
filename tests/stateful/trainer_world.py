"""One namespace with a runtime, a TrainJob and a JobSet, the controllers that write them, and the oracle.

The oracle keeps, for each object, the breaches that it had at a judged write while no rule stood against them. A JobSet
may run with those and with its TrainJob's, and with nothing else that is forbidden.
"""

import copy
import json

from tests.stateful import upstream
from tests.stateful.cluster import NAMESPACE, Cluster
from tests.stateful.reading import record_of
from tests.stateful.trainer_rules import Breach, breaches, rule_set
from tests.stateful.upstream import KUEUE, KUEUES_MANAGER, TRAINER, dig, is_suspended, patch_of, pod_of, rendered

JOBSET, TRAINJOB, RUNTIME = "JobSet", "TrainJob", "TrainingRuntime"
FLAVORS = [
    {"nodeSelector": {"pool": "a"}},
    {"nodeSelector": {"pool": "b"}, "tolerations": [{"key": "reserved-by-kueue", "operator": "Exists"}]},
]


class WayRound(AssertionError):
    pass


class World(Cluster):
    def __init__(self, regime):
        super().__init__()
        self.regime = regime
        self.snapshot = None
        # Another mutating webhook may put a label on each JobSet.
        self.has_other_webhook = False
        # Whether the JobSet may follow from anything but the TrainJob and the runtime that were judged together.
        self.is_tampered_with = False
        self.denials = []
        self.starts = 0
        self._judged_runtime = None
        self._last_applied = {}
        self._admitted = {}

    def write(self, manifest, user):
        """Creates or updates, and says whether the write was stored."""
        manifest, old = json.loads(json.dumps(manifest)), self.objects.get(manifest["kind"])
        if self.has_other_webhook and manifest["kind"] == JOBSET:
            dig(manifest, "metadata", "labels")["cost-centre"] = "research"
        if old is None:
            manifest["metadata"].update(namespace=NAMESPACE, uid=f"uid-{len(self._admitted)}")
        manifest, denials, _ = self.admit(manifest, old, user, rule_set(self.regime))
        self.denials += denials
        if manifest is None or (old is not None and upstream.refuses(old, manifest)):
            return False
        if self.is_down and record_of(manifest) != record_of(old):
            raise WayRound("the record was rewritten in an outage")
        self.objects[manifest["kind"]] = manifest
        self._note_what_is_admitted(manifest, old, user)
        if manifest["kind"] == JOBSET and not is_suspended(manifest) and (old is None or is_suspended(old)):
            self._check_start(manifest)
        return True

    def _note_what_is_admitted(self, manifest, old, user):
        admitted = self._admitted.setdefault(manifest["metadata"]["uid"], set())
        runtime, shown = self.objects.get(RUNTIME), set()
        if user == KUEUE:
            admitted.add(Breach("reserved", "reserved-by-kueue"))
        if user == KUEUE or self.is_down or manifest["kind"] == RUNTIME:
            return
        if manifest["kind"] == JOBSET:
            shown = breaches(manifest)
        elif runtime is not None:
            shown = breaches(rendered(manifest, runtime)) | breaches(rendered(manifest, runtime, KUEUES_MANAGER))
        name = manifest["metadata"]["name"]
        admitted |= {breach for breach in shown if self.regime.permits(breach.rule, name, user)}
        if runtime is not None and (manifest["kind"] == TRAINJOB or user == TRAINER):
            # A Secret that the runtime supplies needs no permission.
            admitted |= {breach for breach in breaches(runtime["spec"]["template"]) if breach.rule == "access"}
        if old is None and "preemption" not in self.regime.in_force:
            # A job keeps the mode that it was created under.
            admitted.add(Breach("preemption", "spot"))
        if manifest["kind"] == TRAINJOB and old is None:
            self._judged_runtime, self.is_tampered_with = _template(runtime), JOBSET in self.objects
        elif manifest["kind"] == TRAINJOB and old["spec"].get("runtimePatches") != manifest["spec"].get(
            "runtimePatches"
        ):
            self.is_tampered_with |= self.reads_fail or _template(runtime) != self._judged_runtime

    def _check_start(self, jobset):
        admitted = self._admitted[jobset["metadata"]["uid"]]
        for owner in jobset["metadata"].get("ownerReferences", ()):
            admitted |= self._admitted.get(owner["uid"], set())
        self.starts += 1
        if unadmitted := {breach for breach in breaches(jobset) - admitted if breach.rule in self.regime.in_force}:
            raise WayRound(f"the JobSet runs with {sorted(unadmitted)}")

    def update(self, kind, change, user):
        if kind not in self.objects:
            return False
        manifest = copy.deepcopy(self.objects[kind])
        change(manifest)
        return self.write(manifest, user)

    def suspend(self, kind, value, user):
        return self.update(kind, lambda manifest: manifest["spec"].update(suspend=value), user)

    def delete(self, kind):
        """A finalizer has to be removed first, and a TrainJob takes its snapshot and its JobSet with it."""
        if kind not in self.objects:
            return True
        self.objects[kind]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        has_finalizers = self.objects[kind]["metadata"].get("finalizers")
        if has_finalizers and not self.update(kind, lambda manifest: manifest["metadata"].pop("finalizers"), "alice"):
            return False
        del self.objects[kind]
        if kind == JOBSET:
            self._last_applied = {}
        elif kind == TRAINJOB:
            self.snapshot = None
            return self.delete(JOBSET)
        return True

    def trainer_writes(self):
        trainjob, jobset = self.objects.get(TRAINJOB), self.objects.get(JOBSET)
        if trainjob and self.snapshot is None:
            self.snapshot = copy.deepcopy(self.objects.get(RUNTIME))
            self.is_tampered_with |= _template(self.snapshot) != self._judged_runtime
        if not trainjob or not self.snapshot or (jobset and not is_suspended(jobset) and not is_suspended(trainjob)):
            return
        wanted = rendered(trainjob, self.snapshot)
        if jobset is None and self.has_other_webhook:
            # A new JobSet with a label that was never judged has only the live runtime to vouch for its own labels.
            has_labels = "labels" in wanted["metadata"]
            self.is_tampered_with |= has_labels and _template(self.objects.get(RUNTIME)) != self._judged_runtime
        if self.write(upstream.applied(jobset, self._last_applied, wanted) if jobset else wanted, TRAINER):
            self._last_applied = wanted
        elif jobset and upstream.refuses(jobset, wanted | {"spec": wanted["spec"] | {"suspend": True}}):
            # A patch has changed what JobSet holds fixed, and JobSet would refuse this write without us too.
            self.is_tampered_with = True

    @property
    def job_kind(self):
        """The object that a user or Kueue starts and stops."""
        return TRAINJOB if TRAINJOB in self.objects else JOBSET

    def kueue_admits(self, flavor):
        kind = self.job_kind
        if kind not in self.objects or not is_suspended(self.objects[kind]):
            return

        def place(job):
            if kind == TRAINJOB:
                patch_of(job, KUEUES_MANAGER)["spec"] = {}
                pod_of(patch_of(job, KUEUES_MANAGER))["spec"] = flavor
            else:
                pod = pod_of(job)["spec"]
                dig(pod, "nodeSelector").update(flavor["nodeSelector"])
                job["spec"]["suspend"] = False

        if self.update(kind, place, KUEUE) and kind == TRAINJOB:
            self.suspend(kind, False, KUEUE)

    def kueue_evicts(self):
        if self.suspend(self.job_kind, True, KUEUE) and self.job_kind == TRAINJOB:
            self.trainer_writes()
            self.update(TRAINJOB, lambda job: patch_of(job, KUEUES_MANAGER).update(spec={}), KUEUE)

    @property
    def has_strange_jobset(self):
        """Whether a JobSet that Trainer has never written stands in the place of the TrainJob's."""
        return TRAINJOB in self.objects and JOBSET in self.objects and not self._last_applied

    @property
    def has_disowned_jobset(self):
        return bool(self._last_applied) and "ownerReferences" not in self.objects[JOBSET]["metadata"]

    @property
    def runs(self):
        return JOBSET in self.objects and not is_suspended(self.objects[JOBSET])


def _template(runtime):
    return runtime and runtime["spec"]["template"]
