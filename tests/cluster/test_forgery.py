"""A user who writes what controllers and traingate write gains nothing."""

import json

import pytest

from tests.cluster.harness import admitted, clean, denied
from tests.manifests import (
    APPLIED,
    FORBIDDEN,
    MODE,
    OWNER,
    POD,
    SPOT,
    SPOT_TOLERATION,
    TERMS,
    at,
    edit,
    jobset,
    pod_patch,
    requirement,
    runtime,
    term,
    trainjob,
)
from tests.scheduling.nodes import Node, fits

OURS = "traingate.dev/preemption"
SPOT_NODE = Node("spot", {SPOT: "true"}, [])
WANTS_SPOT = edit({"tolerations": [SPOT_TOLERATION]}, {TERMS: [term(requirement(SPOT, "In", "true"))]})


@pytest.fixture(autouse=True)
def no_spot_allowed(gate):
    preemption = {"providers": ["gke"], "defaultMode": "prevent", "allowedModes": ["prevent"]}
    secrets = {"params": {"exemptUsers": ["platform"]}}
    gate.configure({"preemption": preemption, "policies": {"owner": {"enabled": True}, "forbidden-secrets": secrets}})


def test_an_owner_reference(ns):
    parent = trainjob({"spec.runtimePatches": [pod_patch({"imagePullSecrets": FORBIDDEN})]})
    clean(ns.apply([runtime(), parent], user="platform"))
    reference = {key: parent[key] for key in ("apiVersion", "kind")} | {"name": "tune", "controller": True}
    references = [reference | {"uid": ns.get(parent)["metadata"]["uid"]}]
    child = jobset({"metadata.ownerReferences": references, f"{POD}.imagePullSecrets": FORBIDDEN}, "tune")
    child = edit(child, {"spec.replicatedJobs[0].name": "node"})
    denied(ns.apply(child, "--server-side", "--field-manager=trainer"), "forbidden-secrets")
    admitted(ns.trainer_writes(parent, runtime()), "its TrainJob was admitted with this")


def test_the_owner_annotation(ns):
    clean(ns.apply(jobset({OWNER: "bob"})))
    assert at(ns.get(jobset()), OWNER) == "alice"
    denied(ns.replace(jobset(), {OWNER: "carol"}), "owner/fixed")
    ns.replace(jobset(), {OWNER: None})
    assert at(ns.get(jobset()), OWNER) == "alice"


def test_the_applied_annotation(ns):
    path = ["spec", "replicatedJobs", ["workers"], "template", "spec", "template", "spec", "imagePullSecrets"]
    fields = [{"path": path, "before": None, "after": FORBIDDEN}]
    forged = json.dumps({"version": 1, "modes": {"workers": "none"}, "fields": fields})
    job = jobset({APPLIED: forged, "spec.suspend": True})
    clean(ns.apply(job))
    stored = ns.get(job)
    assert not fits(at(stored, POD), SPOT_NODE)

    clean(ns.replace(job, {APPLIED: forged, "metadata.labels.again": "yes"}))
    assert (ns.get(job)["spec"], at(ns.get(job), APPLIED)) == (stored["spec"], at(stored, APPLIED))
    admitted(ns.replace(job, {APPLIED: forged, f"{POD}.nodeSelector": {SPOT: "true"}}), "preemption/removed")
    assert ns.get(job)["spec"] == stored["spec"]


def test_kueues_labels_and_field_manager(ns):
    labels = {f"kueue.x-k8s.io/{key}": "x" for key in ("queue-name", "multikueue-origin", "prebuilt-workload-name")}
    job = jobset({"metadata.labels": labels, "spec.suspend": True})
    denied(ns.apply(edit(job, {f"{POD}.imagePullSecrets": FORBIDDEN})), "forbidden-secrets")
    clean(ns.apply(job))
    assert not fits(at(ns.get(job), POD), SPOT_NODE)
    placed = edit(ns.get(job), {"spec.suspend": False, f"{POD}.nodeSelector": {SPOT: "true"}})
    admitted(ns.kubectl("replace", "--field-manager=kueue", given=placed), "preemption/removed")
    assert not at(ns.get(job), f"{POD}.nodeSelector")
    assert not fits(at(ns.get(job), POD), SPOT_NODE)


def test_our_patch_entry(ns):
    clean(ns.apply(runtime()))
    forged = [pod_patch(WANTS_SPOT, OURS)]
    job = trainjob({"spec.runtimePatches": forged, "spec.suspend": True})
    admitted(ns.apply(job), "yours was discarded")
    stored = ns.get(job)
    admitted(ns.replace(job, {"spec.runtimePatches": forged}))
    assert ns.get(job)["spec"] == stored["spec"]
    clean(ns.trainer_writes(job, runtime()))
    assert not fits(at(ns.get(jobset(name="tune")), POD), SPOT_NODE)


def test_kueues_patch_entry(ns):
    clean(ns.apply(runtime()))
    for pod, reason in ((WANTS_SPOT, "preemption/placement"), ({"imagePullSecrets": FORBIDDEN}, "forbidden-secrets")):
        denied(ns.apply(trainjob({"spec.runtimePatches": [pod_patch(pod, "kueue.x-k8s.io/manager")]})), reason)


def test_a_mode_that_is_not_allowed(ns):
    denied(ns.apply(jobset({MODE: "none"})), "preemption/allowed-mode")
