"""`traingate explain` beside the real Kueue, Trainer, JobSet, Job controller and scheduler."""

import datetime

import pytest

from sandbox import installs
from tests.controllers.inputs import GPUS, PLAIN_ZONE_A, jobset, torch_runtime, trainjob
from tests.manifests import MODE, POD, at, edit, flavor
from tests.queues import cluster_queue, kueue_object


@pytest.fixture
def explain(traingate, tenant):
    def run(*arguments, kubeconfig=tenant.rig.cluster.kubeconfig):
        return traingate("explain", *arguments, "-n", tenant.name, f"--kubeconfig={kubeconfig}")

    return run


def result(ran):
    (only,) = ran.json()["results"]
    return only


def with_evidence(tenant, explain, job):
    def found():
        entry = result(explain(job, "-o", "json"))
        return entry if entry["evidence"] else None

    return tenant.wait(found, "evidence")


def researcher(tenant, *resources):
    """A kubeconfig with the right to read these in the tenant's namespace, and nothing else."""
    cluster, namespace = tenant.rig.cluster, f"--namespace={tenant.name}"
    cluster.kubectl("create", "serviceaccount", "me", namespace)
    cluster.kubectl("create", "role", "me", "--verb=get,list", f"--resource={','.join(resources)}", namespace)
    cluster.kubectl("create", "rolebinding", "me", "--role=me", f"--serviceaccount={tenant.name}:me", namespace)
    return cluster.kubeconfig_of_account(tenant.name, "me")


def wait_in_queue(tenant, *names):
    for name in names:
        tenant.submit(job := tenant.queued(jobset(name=name)))
        tenant.wait(lambda job=job: at(tenant.workload_of(job), "status.conditions"), "Kueue to look at the job")


def test_a_job_that_waits_its_turn_hears_what_is_free_and_how_many_are_ahead(tenant, explain, write):
    tenant.open_queue(PLAIN_ZONE_A, gpus=3)
    cluster = tenant.rig.cluster
    cluster.kubectl("apply", given=edit(kueue_object("WorkloadPriorityClass", "urgent"), {"spec": None, "value": 100}))
    wait_in_queue(tenant, "first")
    tenant.places(jobset(name="first"))
    wait_in_queue(tenant, "second")
    created = at(tenant.workload_of(jobset(name="second")), "metadata.creationTimestamp")
    tenant.wait(lambda: datetime.datetime.now(datetime.UTC).strftime("%FT%TZ") > created, "the next second")
    wait_in_queue(tenant, "third")
    tenant.wait(lambda: explain("jobset/first").out.startswith(f"JobSet {tenant.name}/first is running."), "its pods")
    tenant.wait(lambda: "1 of 3 GPUs" in explain("jobset/third").out, "the queue's status")
    said = explain("jobset/third").out
    assert said.startswith("Nothing keeps")
    assert "Free now in flavor plain-zone-a: 1 of 3 GPUs (it needs 2). It cannot borrow" in said
    assert "Jobs ahead of it: 1." in said
    assert "Jobs ahead of it: none." in explain("jobset/second").out

    new = tenant.queued(jobset(name="new"))
    urgent = edit(new, {'metadata.labels["kueue.x-k8s.io/priority-class"]': "urgent"})
    assert "Jobs ahead of it: 2." in explain(write("new.yaml", new), "--live").out
    assert "Jobs ahead of it: none." in explain(write("urgent.yaml", urgent), "--live").out
    mine = researcher(tenant, "jobsets", "workloads.kueue.x-k8s.io", "localqueues")
    assert "Jobs ahead of it: 1 in this namespace" in explain("jobset/third", kubeconfig=mine).out


@pytest.mark.parametrize(("lending_limit", "can_borrow"), [(1, False), (2, True)])
def test_it_could_borrow_just_if_kueue_then_admits_it(tenant, explain, write, lending_limit, can_borrow):
    name = tenant.name
    lender = {"plain-zone-a": {GPUS: {"nominalQuota": 4, "lendingLimit": lending_limit}}}
    queues = [
        cluster_queue({"plain-zone-a": {GPUS: 2}}, name=name, cohortName=name),
        cluster_queue(lender, name=f"{name}-lender", cohortName=name),
        edit(kueue_object("LocalQueue", name, clusterQueue=name), {"metadata.namespace": name}),
    ]
    installs.apply(tenant.rig.cluster, [PLAIN_ZONE_A, *queues])
    wait_in_queue(tenant, "first")
    file = write("job.yaml", tenant.queued(jobset(name="second")))
    tenant.wait(lambda: "0 of 2 GPUs" in explain(file, "--live").out, "the queue's status")
    assert ("It could borrow the rest" in explain(file, "--live").out) == can_borrow
    wait_in_queue(tenant, "second")

    decision = "The workload is admitted" if can_borrow else "insufficient unused quota"
    tenant.wait(lambda: decision in str(at(tenant.workload_of(jobset(name="second")), "status")), "the same decision")


def test_a_trainjob_is_followed_to_its_unschedulable_pods(tenant, explain):
    tenant.add_runtime(torch_runtime())
    tenant.submit(trainjob({"spec.trainer.resourcesPerNode.limits": {GPUS: "500"}}))
    found = with_evidence(tenant, explain, "trainjob/tune")
    assert found["verdict"] == "blocked"
    assert (found["evidence"][0]["kind"], found["evidence"][0]["reason"]) == ("Pod", "Unschedulable")
    assert f"Insufficient {GPUS}" in found["evidence"][0]["message"]
    assert explain("trainjob/tune", "--strict").status == 1


def test_a_refused_create_is_quoted(tenant, explain):
    tenant.submit(jobset({f"{POD}.priorityClassName": "none-such"}))
    (evidence,) = with_evidence(tenant, explain, "jobset/llm")["evidence"]
    assert (evidence["kind"], evidence["reason"]) == ("Job", "FailedCreate")
    assert "no PriorityClass with name none-such" in evidence["message"]


def test_a_job_that_kueue_cannot_place_by_topology_is_not_clear(tenant, explain):
    levels = [{"nodeLabel": "zone"}, {"nodeLabel": "kubernetes.io/hostname"}]
    installs.apply(tenant.rig.cluster, [kueue_object("Topology", "zones", levels=levels)])
    tenant.open_queue(edit(flavor("by-zone", {"pool": "ondemand"}), {"spec.topologyName": "zones"}), gpus=800)
    template = "spec.replicatedJobs[0].template.spec.template"
    changes = {
        f"{template}.metadata.annotations": {"kueue.x-k8s.io/podset-required-topology": "zone"},
        f"{POD}.containers[0].resources.limits": {GPUS: "400"},
    }
    tenant.submit(tenant.queued(jobset(changes)))
    found = with_evidence(tenant, explain, "jobset/llm")
    assert found["verdict"] in ("never", "blocked")
    assert (found["evidence"][0]["kind"], 'topology "zones"' in found["evidence"][0]["message"]) == ("Workload", True)


def test_a_researcher_who_may_read_little_is_told_what_the_webhook_saw(tenant, explain):
    tenant.open_queue(PLAIN_ZONE_A, gpus=1)
    tenant.add_runtime(torch_runtime())
    tenant.submit(tenant.queued(trainjob()))
    mine = researcher(tenant, "trainjobs", "events")
    tenant.wait(lambda: result(explain("trainjob/tune", "-ojson", kubeconfig=mine))["events"], "the Event")
    ran = explain("trainjob/tune", kubeconfig=mine)
    assert (ran.status, ran.out.splitlines()[0]) == (0, f"TrainJob {tenant.name}/tune may not start as things stand.")
    assert "CannotStart: [queue/quota]" in ran.out
    assert "not seen: Config, TrainingRuntime, JobSet, Job, Pod, Workload objects" in ran.out


def test_a_running_trainjob_on_spot_nodes_is_clear_and_its_changes_are_listed(tenant, explain):
    tenant.add_runtime(torch_runtime())
    tenant.submit(job := trainjob({MODE: "constrain"}))
    tenant.places(job)
    tenant.wait(lambda: "is running" in explain("trainjob/tune").out, "the TrainJob's status")
    found = result(explain("trainjob/tune", "-o", "json"))
    assert (found["verdict"], found["findings"]) == ("clear", [])
    assert found["changes"] == [{"by": "preemption", "description": "kept its pods to spot nodes (mode constrain)"}]
