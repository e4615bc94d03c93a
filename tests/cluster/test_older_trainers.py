"""TrainJobs under the CRDs of Trainer 2.1, and under a CRD that has only the field of Trainer 2.0."""

import itertools
import json

import pytest

from sandbox import crds
from sandbox.cluster import Cluster
from sandbox.processes import wait_for
from tests.cluster.harness import Gate, Namespace, admitted, clean, denied, let_users_write
from tests.controllers.inputs import jobset, torch_runtime, trainjob
from tests.controllers.policies import BY_NAME
from tests.manifests import (
    APPLIED,
    GKE,
    GPU,
    KUEUE,
    MODE,
    POD,
    RUNTIME_POD,
    SPOT,
    SPOT_TOLERATION,
    TRAINER,
    at,
    config,
    edit,
    policy,
)
from tests.scheduling.nodes import Node, fits
from webhook.manifests.reading import read_objects

OVERRIDES = "spec.podTemplateOverrides"
SPEC_FIELDS = "spec.versions[0].schema.openAPIV3Schema.properties.spec.properties"
NODES = [Node("regular", {"zone": "a"}, []), Node("spot", {"zone": "a", SPOT: "true"}, [SPOT_TOLERATION])]
_numbers = itertools.count()


def override(pod, **metadata):
    return {"targetJobs": [{"name": "node"}], "spec": pod} | ({"metadata": metadata} if metadata else {})


ZONED = override({"nodeSelector": {"zone": "a"}})
KUEUES = override({"tolerations": [GPU]}, labels={"kueue.x-k8s.io/podset": "node"})


@pytest.fixture(scope="module")
def trainer_21():
    folder = crds.upstream("more-crds/trainer-2.1")
    if folder is None:
        pytest.skip(f"Trainer 2.1's CRDs are not ours to ship; set {crds.UPSTREAM_VARIABLE}")
    return folder


@pytest.fixture(scope="module")
def gate(need, trainer_21, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("older")) as cluster:
        cluster.kubectl("apply", "--server-side", "-f", trainer_21)
        wait_until_published(cluster, "podTemplateOverrides")
        let_users_write(cluster)
        with Gate(cluster) as gate:
            yield gate


def wait_until_published(cluster, field):
    path = "/openapi/v3/apis/trainer.kubeflow.org/v1alpha1"
    fields = 'components.schemas["org.kubeflow.trainer.v1alpha1.TrainJob"].properties.spec.properties'
    wait_for(lambda: field in (at(cluster.call("GET", path).json(), fields) or ()), "the schema to be published")


@pytest.fixture
def ns(gate):
    gate.configure(GKE, BY_NAME)
    ns = Namespace(gate.cluster, f"older-{next(_numbers)}")
    clean(ns.apply(torch_runtime()))
    return ns


def merged_pod(stored):
    """No two overrides in these tests set the same map, so the last one to set a field wins."""
    pod = {}
    for item in at(stored, OVERRIDES):
        pod |= item["spec"]
    return pod


def reach(pod):
    return {node.name for node in NODES if fits(pod, node)}


def trainer_writes(ns, job):
    """Trainer 2.1's forced apply of the JobSet."""
    stored = ns.get(job)
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {"controller": True}
    owner |= {key: stored["metadata"][key] for key in ("name", "uid")}
    changes = {"metadata.ownerReferences": [owner], "spec": at(torch_runtime(), "spec.template.spec")}
    changes |= {f"{POD}.{field}": value for field, value in merged_pod(stored).items()}
    child = jobset(changes | {"spec.suspend": stored["spec"]["suspend"]}, owner["name"])
    return ns.apply(child, "--server-side", "--force-conflicts", user=TRAINER)


@pytest.mark.parametrize(
    ("mode", "nodes"), [("allow", {"regular", "spot"}), ("constrain", {"spot"}), ("prevent", {"regular"})]
)
def test_the_mode_holds_through_admission_eviction_and_a_second_apply(ns, mode, nodes):
    job = trainjob({MODE: mode, OVERRIDES: [ZONED]})
    clean(ns.apply(job, "--server-side"))
    created = at(ns.get(job), OVERRIDES)
    assert (created[0], reach(merged_pod(ns.get(job)))) == (ZONED, nodes)

    def kueue_writes(**spec):
        clean(ns.patch(job, {"spec": spec}, user=KUEUE))
        clean(trainer_writes(ns, job))

    kueue_writes(suspend=True)
    for _ in range(2):
        kueue_writes(podTemplateOverrides=[*created, KUEUES])
        kueue_writes(suspend=False)
        assert reach(at(ns.get(jobset(name="tune")), POD)) == nodes
        assert 'conflict with "kueue"' in ns.apply(job, "--server-side").stderr

        kueue_writes(suspend=True)
        kueue_writes(podTemplateOverrides=created)
        clean(ns.apply(job, "--server-side"))
        assert at(ns.get(job), OVERRIDES) == created


@pytest.mark.parametrize("own", [None, [ZONED]])
def test_a_client_side_apply_keeps_our_overrides_and_kueues(ns, own):
    job = trainjob({MODE: "constrain", OVERRIDES: own}, "on-demand-pool")
    clean(ns.apply(job))
    placed = [*at(ns.get(job), OVERRIDES), KUEUES]
    assert [at(item, "metadata.name") for item in placed[-3:-1]] == [
        "traingate.dev/mutations",
        "traingate.dev/preemption",
    ]
    assert placed[-3]["spec"] == {"nodeSelector": {"pool": "ondemand"}}
    clean(ns.patch(job, {"spec": {"suspend": True, "podTemplateOverrides": placed}}, user=KUEUE))
    clean(ns.patch(job, {"spec": {"suspend": False}}, user=KUEUE))
    clean(ns.apply(job))
    assert at(ns.get(job), OVERRIDES) == placed


def test_prevent_takes_spot_out_of_the_authors_override_at_each_apply(ns):
    job = trainjob({MODE: "prevent", OVERRIDES: [override({"nodeSelector": {"zone": "a", SPOT: "true"}})]})
    admitted(ns.apply(job, "--server-side"), "mode prevent removed")
    clean(ns.apply(job, "--server-side"))
    assert (at(ns.get(job), OVERRIDES)[0], reach(merged_pod(ns.get(job)))) == (ZONED, {"regular"})


def test_an_override_in_our_name_is_neither_the_authors_to_write_nor_to_remove(ns):
    forged = override({"tolerations": [GPU]}, name="traingate.dev/preemption")
    job = trainjob({MODE: "constrain", OVERRIDES: [forged], "spec.suspend": True})
    admitted(ns.apply(job), "yours was discarded")
    created = at(ns.get(job), OVERRIDES)
    assert [item["spec"]["tolerations"] for item in created] == [[SPOT_TOLERATION]]
    for overrides in ([forged], None):
        clean(ns.replace(job, {OVERRIDES: overrides}))
        assert at(ns.get(job), OVERRIDES) == created


def test_a_security_context_lands_on_the_jobset_since_no_override_can_hold_it(gate, ns):
    patch = "[JSONPatch{op: 'add', path: item.pointer + '/securityContext/runAsUser', value: 1000}]"
    mutation = {"name": "user", "forEach": "workload.containers", "jsonPatch": patch}
    gate.configure(GKE, [policy(kinds=["TrainJob", "JobSet"], mutations=[mutation])])
    clean(ns.apply(job := trainjob({OVERRIDES: [ZONED]})))
    assert at(ns.get(job), OVERRIDES) == [ZONED]
    clean(trainer_writes(ns, job))
    assert at(ns.get(jobset(name="tune")), f"{POD}.containers[0].securityContext") == {"runAsUser": 1000}


def test_the_checker_writes_the_field_that_its_crds_have(traingate, write, trainer_21):
    older_runtime = torch_runtime({"spec.mlPolicy.torch.numProcPerNode": "auto"})
    objects = write("objects.yaml", older_runtime, trainjob({MODE: "constrain", OVERRIDES: [ZONED]}))
    settings = ("-c", write("config.yaml", config(GKE)))
    ran = traingate("check", objects, *settings, "--crds", trainer_21, "--diff")
    assert ran.status == 0, ran.out
    assert "name: traingate.dev/preemption" in ran.out
    assert "runtimePatches" not in ran.out

    ran = traingate("check", objects, *settings)
    assert (ran.status, ran.out.count("give --crds for an older Trainer")) == (1, 2)


def test_without_either_field_a_mode_is_refused_unless_the_runtime_has_it(gate, ns, trainer_21):
    """It comes last, since it changes the CRD under the running webhook."""
    (crd,) = [document.value for document in read_objects(str(trainer_21 / "trainjobs.yaml"))]
    anything = {"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    crd = edit(crd, {f"{SPEC_FIELDS}.podTemplateOverrides": None, f"{SPEC_FIELDS}.podSpecOverrides": anything})
    gate.cluster.kubectl("apply", "--server-side", given=crd)
    wait_until_published(gate.cluster, "podSpecOverrides")
    job = trainjob({MODE: "constrain"})
    wait_for(lambda: ns.apply(job, "--dry-run=server").returncode, "the webhook to see the new CRD", 30)

    gate.configure(GKE | {"policies": {"preemption": {"action": "Warn"}}}, BY_NAME)
    denied(ns.apply(job), "preemption mode constrain cannot be applied", "Trainer 2.1", "TrainingRuntime 'torch'")
    admitted(ns.apply(trainjob(name="on-demand-pool")), "was not applied to")
    clean(ns.apply(trainjob(name="plain")))

    on_spot = {f"{RUNTIME_POD}.nodeSelector": {SPOT: "true"}, f"{RUNTIME_POD}.tolerations": [SPOT_TOLERATION]}
    selecting = trainjob({MODE: "constrain", "spec.runtimeRef.name": "selecting"}, "selecting")
    clean(ns.apply([torch_runtime(on_spot, "selecting"), selecting]))

    constrained, job = torch_runtime({MODE: "constrain"}, "spot"), edit(job, {"spec.runtimeRef.name": "spot"})
    clean(ns.apply([constrained, job]))
    assert reach(at(ns.get(constrained), RUNTIME_POD)) == {"spot"}
    assert list(json.loads(at(ns.get(job), APPLIED))["modes"].values()) == ["constrain"]
