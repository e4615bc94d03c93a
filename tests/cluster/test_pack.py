"""What the optional policies write is accepted by the API server, and stays through a job's life."""

import pytest

from tests.cluster import standins
from tests.cluster.harness import admitted, clean, denied
from tests.engine.test_causes import APPENDING, OWN
from tests.manifests import ANY_QUEUE, GKE, MODE, POD, TTL, at, edit, jobset, policy, runtime, trainjob
from tests.pack import GPUS, MIRRORED, QUEUE, SHM_MOUNT, switched_on, tightened, whole_pack

TEAM = {"metadata.labels.team": "vision", MODE: "allow"}
JOBSET = jobset(TEAM | {f"{POD}.containers[0].resources.limits": {GPUS: 2}})
TRAINJOB = trainjob(TEAM | {"spec.trainer": {"numNodes": 2, "resourcesPerNode": {"limits": {GPUS: 2}}}})
DEADLINE = "spec.replicatedJobs[0].template.spec.activeDeadlineSeconds"


def under(pack):
    return GKE | {"policies": pack["policies"] | ANY_QUEUE["policies"]}


def has_what_pods_get(stored):
    assert at(stored, f"{POD}.containers[0].image") == MIRRORED
    assert at(stored, f"{POD}.containers[0].volumeMounts") == [SHM_MOUNT]
    assert at(stored, f"{POD}.volumes") == [{"name": "traingate-shm", "emptyDir": {"medium": "Memory"}}]
    assert at(stored, "spec.failurePolicy.maxRestarts") == 5


@pytest.mark.parametrize("flags", [(), ("--server-side", "--force-conflicts")], ids=["client-side", "server-side"])
def test_a_jobset_is_mutated_applied_again_and_resumed_under_a_tighter_pack(gate, ns, flags):
    gate.configure(under(whole_pack()))
    clean(ns.apply(JOBSET, *flags))
    stored = ns.get(JOBSET)
    has_what_pods_get(stored)
    assert [at(stored, path) for path in (QUEUE, "spec.suspend", TTL, DEADLINE)] == ["shared", True, 3600, 86400]
    clean(ns.apply(JOBSET, *flags))
    assert ns.get(JOBSET)["spec"] == stored["spec"]

    gate.configure(under(tightened()))
    denied(ns.apply(edit(JOBSET, {"metadata.name": "other"})), "allowed-registries", "required-labels", "gpu-cap")
    for suspend in (False, True):
        admitted(ns.patch(JOBSET, {"spec": {"suspend": suspend}}))
    admitted(ns.apply(JOBSET, *flags))
    assert ns.get(JOBSET)["spec"] == stored["spec"]


def test_a_trainjob_on_an_older_runtime_starts_and_stops_under_a_tighter_pack(gate, ns):
    gate.configure()
    clean(ns.apply(runtime()))
    gate.configure(under(whole_pack()))
    clean(ns.apply(TRAINJOB))
    stored, snapshot = ns.get(TRAINJOB), ns.get(runtime())
    assert [at(stored, path) for path in (QUEUE, "spec.suspend", "spec.activeDeadlineSeconds")] == [
        "shared",
        True,
        86400,
    ]

    gate.configure(under(tightened()))
    admitted(ns.trainer_writes(TRAINJOB, snapshot))
    for suspend in (False, True, False):
        admitted(ns.kueue_writes(TRAINJOB, lambda job, to=suspend: job | {"spec": {"suspend": to}}))
        admitted(ns.trainer_writes(TRAINJOB, snapshot))
        child = ns.get(standins.jobset_of(stored, snapshot))
        has_what_pods_get(child)
        assert [at(child, path) for path in ("spec.suspend", QUEUE, TTL, DEADLINE)] == [suspend, None, None, None]


def test_a_namespaces_annotations_set_its_queue_and_its_cap(gate, ns):
    by_annotation = switched_on(
        default_queue={"namespaceAnnotation": "example.com/queue"}, gpu_cap={"namespaceAnnotation": "example.com/gpus"}
    )
    gate.cluster.kubectl("annotate", "namespace", ns.name, "example.com/queue=vision", "example.com/gpus=4")
    gate.configure(under(by_annotation))
    clean(ns.apply(JOBSET))
    assert at(ns.get(JOBSET), QUEUE) == "vision"
    larger = edit(JOBSET, {"metadata.name": "larger", "spec.replicatedJobs[0].replicas": 2})
    denied(ns.apply(larger), "[gpu-cap/total] this job asks for more GPUs in all than the namespace allows")


def test_a_mutation_that_repeats_the_users_mount_is_named_before_the_api_server_refuses_it(gate, ns):
    gate.configure(policies=[policy("site", mutations=APPENDING)])
    done = ns.apply(jobset(OWN))
    denied(done, "mutation site/mount would add a second item", "mutation site/level")
    assert "Duplicate value" not in done.stderr
    gate.configure(policies=[policy("site", mutations=APPENDING, failurePolicy="Ignore")])
    admitted(ns.apply(jobset(OWN)))
