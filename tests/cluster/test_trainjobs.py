"""TrainJobs judged as what they will become, and taken through their life with their JobSets."""

import pytest

from sandbox import ROOT
from sandbox.processes import wait_for
from tests.cluster import standins
from tests.cluster.harness import admitted, clean, denied
from tests.manifests import (
    FORBIDDEN,
    GKE,
    GPU,
    MODE,
    OWNER,
    POD,
    RUNTIME_POD,
    SPOT,
    TERMS,
    admission_policy,
    at,
    flavor,
    jobset,
    requirement,
    runtime,
    term,
    trainjob,
)
from tests.scheduling.nodes import Node, fits
from webhook.manifests.reading import read_objects

CHILD = jobset(name="tune")
# Without a label and an annotation of the pods' own, the API server refuses Trainer's apply that takes Kueue's away.
LABELLED = {f"{RUNTIME_POD.removesuffix('.spec')}.metadata": {"labels": {"a": "b"}, "annotations": {"a": "b"}}}
ZONED = runtime(LABELLED | {f"{RUNTIME_POD}.{TERMS}": [term(requirement("zone", "In", "a"))]})
REACHES = {"none": {"regular"}, "allow": {"regular", "spot"}, "constrain": {"spot"}, "prevent": {"regular"}}


def test_a_secret_that_only_the_runtime_holds(gate, ns):
    gate.configure({"policies": {"forbidden-secrets": {"params": {"exemptUsers": ["platform"]}}}})
    clean(ns.apply(runtime({f"{RUNTIME_POD}.imagePullSecrets": FORBIDDEN}), user="platform"))
    denied(
        ns.apply(trainjob()), "mlrun-auth-secrets.x", "spec.runtimeRef", f"TrainingRuntime 'torch', at {RUNTIME_POD}"
    )


def test_a_name_that_is_too_long_with_the_jobsets_suffixes(gate, ns):
    gate.configure()
    clean(ns.apply([runtime(), trainjob(name="n" * 48)]))
    denied(ns.apply(trainjob(name="n" * 51)), "cut 3 characters")


def test_a_pod_policy_that_the_runtime_breaks(gate, ns):
    gate.configure()
    clean(ns.apply(runtime({f"{RUNTIME_POD}.containers[0].securityContext.privileged": True})))
    gate.configure(policies=[d.value for d in read_objects(str(ROOT / "examples/policies/restricted-pods"))])
    denied(ns.apply(trainjob()), "its pods: privileged", "from TrainingRuntime 'torch'")


def test_a_runtime_and_its_trainjob_in_one_apply_fifty_times(gate, ns):
    gate.configure(GKE)
    names = [f"pair-{number}" for number in range(50)]
    pairs = [(runtime(name=n), trainjob({"spec.runtimeRef.name": n, MODE: "allow"}, n)) for n in names]
    done = clean(ns.apply([manifest for pair in pairs for manifest in pair]))
    assert done.stdout.count(" created") == 100
    assert all(at(ns.get(job), "spec.runtimePatches") for _, job in pairs)
    denied(ns.apply(trainjob({"spec.runtimeRef.name": "absent"})), 'TrainingRuntime "absent" does not exist')


class Life:
    """A queued TrainJob. Trainer writes the JobSet after each of Kueue's writes."""

    def __init__(self, ns, mode, expect):
        self.ns, self.expect, self.job = ns, expect, standins.queued(trainjob({MODE: mode}))
        clean(ns.apply([ZONED, self.job]))
        self.snapshot = ns.get(ZONED)
        clean(ns.trainer_writes(self.job, self.snapshot))

    def _step(self, change):
        self.expect(self.ns.kueue_writes(self.job, change))
        self.expect(self.ns.trainer_writes(self.job, self.snapshot))

    def admit(self, pool):
        assignment = {"node": flavor(f"any-{pool}", {}, [GPU, {"key": pool, "operator": "Exists"}])}
        self.ns.assign(self.job, assignment)
        self._step(lambda stored: standins.with_kueue_entry(stored, assignment))
        self._step(lambda stored: stored | {"spec": {"suspend": False}})

    def evict(self):
        self._step(lambda stored: stored | {"spec": {"suspend": True}})
        self._step(lambda stored: standins.with_kueue_entry(stored, {}))

    def reach(self):
        """The nodes that the running JobSet's pods fit."""
        child, gpu = self.ns.get(CHILD), [{"key": "gpu", "effect": "NoSchedule"}]
        assert child["spec"]["suspend"] is False
        nodes = [
            Node("regular", {"zone": "a"}, gpu),
            Node("spot", {"zone": "a", SPOT: "true"}, [*gpu, {"key": SPOT, "value": "true", "effect": "NoSchedule"}]),
            Node("elsewhere", {"zone": "b"}, []),
        ]
        return {node.name for node in nodes if fits(at(child, POD), node)}


@pytest.mark.parametrize("mode", REACHES)
def test_admit_evict_and_resume_keep_the_mode(gate, ns, mode):
    gate.configure(GKE)
    life = Life(ns, mode, clean)
    life.admit("a")
    assert life.reach() == REACHES[mode]
    life.evict()
    life.admit("b")
    assert life.reach() == REACHES[mode]


@pytest.mark.parametrize("mode", ["constrain", "prevent"])
@pytest.mark.parametrize("event", ["runtime edited", "runtime deleted", "policy tightened"])
def test_it_resumes_whatever_changed_around_it(gate, ns, mode, event):
    gate.configure(GKE)
    life = Life(ns, mode, admitted)
    life.admit("a")
    if event == "runtime edited":
        elsewhere = {f"{RUNTIME_POD}.{TERMS}": [term(requirement("zone", "In", "b"))]}
        admitted(ns.apply(runtime(LABELLED | elsewhere | {f"{RUNTIME_POD}.containers[0].image": "trainer:2"})))
    elif event == "runtime deleted":
        admitted(ns.kubectl("delete", given=ZONED))
    else:
        never = admission_policy("no-jobsets", "false")
        never += admission_policy("no-trainjobs", "false", on=("trainer.kubeflow.org", "trainjobs"))
        gate.configure({"preemption": {"providers": ["gke"], "allowedModes": []}}, never)
    life.evict()
    life.admit("b")
    assert life.reach() == REACHES[mode]


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client-side", "server-side"])
def test_a_second_apply_of_a_trainjob_changes_nothing(gate, ns, flags):
    gate.configure(GKE)
    job = trainjob({MODE: "constrain"})
    clean(ns.apply([ZONED, job], *flags))
    stored = ns.get(job)
    clean(ns.apply(job, *flags))
    assert ns.get(job)["spec"] == stored["spec"]


def test_the_jobset_is_denied_what_its_live_trainjob_does_not_have(gate, ns):
    gate.configure()
    clean(ns.apply([runtime(), trainjob()]))
    tampered = runtime({f"{RUNTIME_POD}.imagePullSecrets": FORBIDDEN})
    denied(ns.trainer_writes(trainjob(), tampered), "forbidden-secrets")


def test_access_is_decided_by_real_rbac(gate, ns):
    gate.configure({"policies": {"access": {"enabled": True}, "owner": {"enabled": True}}})
    clean(ns.apply(runtime({f"{RUNTIME_POD}.imagePullSecrets": [{"name": "registry"}]}), user=None))
    job = trainjob({"spec.trainer.env": [{"name": "T", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "t"}}}]})
    lacks_use = 'user "alice" lacks permission: verb "use" on trainingruntimes.trainer.kubeflow.org "torch"'
    lacks_get = f'verb "get" on secrets "hub" in namespace {ns.name}'
    denied(ns.apply(job), lacks_use, lacks_get)

    def grant(verb, group, resource, name):
        rule = {"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": [verb]}
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": verb}}
        admitted(ns.apply(role | {"rules": [rule]}, user=None))
        admitted(ns.kubectl("create", "rolebinding", verb, f"--role={verb}", "--user=alice", user=None))
        wait_for(lambda: "yes" in ns.kubectl("auth", "can-i", verb, f"{resource}.{group}/{name}").stdout, "RBAC")

    grant("use", "trainer.kubeflow.org", "trainingruntimes", "torch")
    denied(done := ns.apply(job), lacks_get)
    assert lacks_use not in done.stderr
    grant("get", "", "secrets", "hub")
    denied(ns.apply(job, user="bob"), 'user "bob" lacks')
    clean(ns.apply(job))

    # Trainer has neither permission, and its JobSet belongs to the TrainJob's owner.
    clean(ns.trainer_writes(job, ns.get(runtime())))
    assert at(ns.get(CHILD), OWNER) == "alice"
