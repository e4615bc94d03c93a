"""Which writes the chart lets through during an outage, and which accounts count as a controller's."""

import itertools

import pytest
import yaml

from sandbox import ROOT, installs
from sandbox.cluster import Cluster
from sandbox.gate import Gate
from sandbox.processes import wait_for
from tests.cluster.harness import Namespace, admitted, clean, denied, waits
from tests.controllers.inputs import jobset, torch_runtime, trainjob
from tests.controllers.policies import BY_NAME, NO_RESERVED_POOL, RESERVED
from tests.manifests import APPLIED, GKE, GPU, KUEUE, MODE, POD, SPOT_TOLERATION, TRAINER, TTL, at, edit, pod_patch

VALUES = yaml.safe_load((ROOT / "charts/traingate/values.yaml").read_text())
DEFAULT_ACCOUNTS = [*itertools.chain(*VALUES["config"]["controllers"].values()), *VALUES["webhook"]["outageUsers"]]
PLATFORM_TRAINER = "system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager"
# The accounts of JobSet's manifests and chart, and of the JobSet in Trainer's manifests, chart and platform overlay.
JOBSET_ACCOUNTS = [
    "system:serviceaccount:jobset-system:jobset-controller-manager",
    "system:serviceaccount:jobset-system:jobset-controller",
    "system:serviceaccount:kubeflow-system:jobset-controller-manager",
    "system:serviceaccount:kubeflow-system:jobset-controller",
    "system:serviceaccount:kubeflow:jobset-controller-manager",
]
SUSPENDED = {"spec.suspend": True}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def installed(need, tmp_path_factory):
    """A cluster in which nobody has a right until a test gives it."""
    need("helm")
    with Cluster(tmp_path_factory.mktemp("outages")) as cluster:
        rule = {"apiGroups": ["jobset.x-k8s.io", "trainer.kubeflow.org"], "resources": ["*"], "verbs": ["*"]}
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "training"}}
        installs.apply(cluster, [role | {"rules": [rule]}])
        gate = Gate(cluster)
        gate.install(GKE, [*BY_NAME, NO_RESERVED_POOL])
        yield cluster, gate
        gate.stop()


@pytest.fixture
def gate(installed):
    """A new process, which remembers nothing of an earlier test's rights."""
    _, gate = installed
    gate.start()
    yield gate
    gate.stop()


@pytest.fixture
def ns(installed, gate):
    """Everyone may write here, and only here."""
    cluster, _ = installed
    ns = Namespace(cluster, f"outage-{next(_numbers)}")
    binding = ("rolebinding", "training", "--clusterrole=training", "--group=system:authenticated")
    admitted(ns.kubectl("create", *binding, user=None))
    install_controllers(cluster, [KUEUE, TRAINER])
    wait_for(lambda: ns.apply(torch_runtime()).returncode == 0, "RBAC")
    return ns


def install_controllers(cluster, accounts):
    """These accounts, and no others, may write in every namespace."""
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "controllers"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "training"},
        "subjects": [{"kind": "User", "name": account} for account in accounts],
    }
    installs.apply(cluster, [binding])

    def may_write(account):
        attributes = {"verb": "patch", "group": "jobset.x-k8s.io", "resource": "jobsets"}
        review = {"spec": {"user": account, "resourceAttributes": attributes}}
        answer = cluster.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return answer.json()["status"]["allowed"]

    wait_for(lambda: all(may_write(one) == (one in accounts) for one in {*DEFAULT_ACCOUNTS, *accounts}), "RBAC")


def test_a_trainjob_with_a_mutated_image_is_stopped_during_an_outage(gate, ns):
    clean(ns.apply(job := trainjob(name="mirrored")))
    snapshot = ns.get(torch_runtime())
    clean(ns.trainer_writes(job, snapshot))
    gate.stop()
    clean(ns.patch(job, {"spec": {"suspend": True}}, user=KUEUE))
    clean(ns.trainer_writes(job, snapshot))
    child = ns.get(jobset(name="mirrored"))
    assert (at(child, "spec.suspend"), at(child, f"{POD}.containers[0].image")) == (
        True,
        "mirror.example.com/trainer:1",
    )


def test_a_trainjob_admitted_during_an_outage_starts_after_it_with_its_spot_toleration(gate, ns):
    clean(ns.apply(job := trainjob({MODE: "constrain"} | SUSPENDED)))
    snapshot = ns.get(torch_runtime())
    clean(ns.trainer_writes(job, snapshot))
    gate.stop()
    patches = [*at(ns.get(job), "spec.runtimePatches"), pod_patch({"tolerations": [GPU]}, "kueue.x-k8s.io/manager")]
    clean(ns.patch(job, {"spec": {"runtimePatches": patches}}, user=KUEUE))
    clean(ns.trainer_writes(job, snapshot))
    clean(ns.patch(job, {"spec": {"suspend": False}}, user=KUEUE))
    assert waits(ns.trainer_writes(job, snapshot))

    gate.start()
    clean(ns.trainer_writes(job, snapshot))
    child = ns.get(jobset(name="tune"))
    assert (at(child, "spec.suspend"), at(child, f"{POD}.tolerations")) == (False, [GPU, SPOT_TOLERATION])


def test_trainer_neither_replaces_the_record_nor_takes_a_jobset_over_during_an_outage(gate, ns):
    jobs = [trainjob(SUSPENDED), trainjob(SUSPENDED, name="taken")]
    clean(ns.apply(jobs))
    snapshot = ns.get(torch_runtime())
    clean(ns.trainer_writes(jobs[0], snapshot))
    clean(ns.trainer_writes(jobs[1], snapshot))
    clean(ns.patch(jobset(name="taken"), {"metadata": {"ownerReferences": None}}))
    gate.stop()
    assert waits(ns.trainer_writes(jobs[0], snapshot, {APPLIED: '{"version": 1}'}))
    assert waits(ns.trainer_writes(jobs[1], snapshot))
    clean(ns.trainer_writes(jobs[0], snapshot, {f"{POD}.tolerations": [RESERVED]}))

    gate.start()
    denied(ns.patch(jobset(name="tune"), {"spec": {"suspend": False}}), "the reserved pool is off limits")


def test_trainer_writes_the_finalizer_of_a_runtime_during_an_outage_but_not_its_spec(gate, ns):
    gate.stop()
    clean(ns.patch(torch_runtime(), {"metadata": {"finalizers": ["example.com/in-use"]}}, user=TRAINER))
    clean(ns.patch(torch_runtime(), {"metadata": {"finalizers": None}}, user=TRAINER))
    assert waits(ns.patch(torch_runtime(), {"spec": {"mlPolicy": {"numNodes": 2}}}, user=TRAINER))


@pytest.mark.parametrize(("make_job", "field"), [(jobset, TTL), (trainjob, "spec.activeDeadlineSeconds")])
def test_a_user_can_stop_a_job_during_an_outage_and_do_nothing_else(gate, ns, make_job, field):
    own = {MODE: "allow", "metadata.labels": {"a": "b"}, field: 3600}
    clean(ns.apply(job := make_job(own)))
    gate.stop()
    others = [{field: 60}, {field: None}, {"metadata.labels": None}, {MODE: "none"}, {MODE: None}]
    others += [{"metadata.annotations.new": "a"}, {"metadata.finalizers": ["example.com/a"]}]
    assert [other for other in others if not waits(ns.replace(job, SUSPENDED | other))] == []
    clean(ns.patch(job, {"spec": {"suspend": True}}))
    assert waits(ns.patch(job, {"spec": {"suspend": False}}))


def test_a_user_can_stop_a_trainjob_by_applying_its_file_during_an_outage(gate, ns):
    clean(ns.apply(job := trainjob({MODE: "allow"})))
    gate.stop()
    clean(ns.apply(edit(job, SUSPENDED)))
    assert at(ns.get(job), "spec.suspend") is True


def test_the_accounts_of_each_documented_install_write_during_an_outage(gate, ns):
    accounts = [KUEUE, TRAINER, PLATFORM_TRAINER, *JOBSET_ACCOUNTS]
    install_controllers(ns.cluster, accounts)
    clean(ns.apply(job := jobset()))
    gate.stop()
    for number, account in enumerate(accounts):
        clean(ns.patch(job, {"metadata": {"labels": {"write": str(number)}}}, user=account))


def test_a_default_name_without_a_controllers_rights_is_a_tenants(gate, ns):
    install_controllers(ns.cluster, ["somebody"])
    clean(ns.apply(job := jobset(SUSPENDED)))
    denied(ns.replace(job, {f"{POD}.tolerations": [RESERVED]}, user=KUEUE), "the reserved pool is off limits")
    gate.stop()
    label = {"metadata": {"labels": {"a": "b"}}}
    assert [account for account in DEFAULT_ACCOUNTS if not waits(ns.patch(job, label, user=account))] == []


@pytest.mark.parametrize("is_installed", [True, False])
def test_the_platforms_trainer_is_believed_only_where_it_is_installed(gate, ns, is_installed):
    install_controllers(ns.cluster, [PLATFORM_TRAINER if is_installed else TRAINER])
    clean(ns.apply(job := trainjob({MODE: "allow"})))
    owner = {key: job[key] for key in ("apiVersion", "kind")} | {"name": "tune", "controller": True}
    child = jobset({"metadata.ownerReferences": [owner | {"uid": at(ns.get(job), "metadata.uid")}]}, "tune")
    clean(ns.apply(child, user=PLATFORM_TRAINER))
    assert at(ns.get(child), MODE) == ("allow" if is_installed else None)
