"""What is particular to each kind that can be switched on. tests/cluster/test_every_kind.py has what they share."""

import pytest

from tests.manifests import (
    APPLIED,
    FORBIDDEN,
    GKE,
    KUEUE,
    MODE,
    POD,
    SPOT_TOLERATION,
    TERMS,
    admission_policy,
    at,
    edit,
    jobset,
    policy,
    runtime,
    trainjob,
)
from tests.more_kinds import (
    ALL_ON,
    CRONJOB_CONTROLLER,
    GROUP,
    JOBSET_CONTROLLER,
    KUBERAY,
    SAMPLES,
    VOLCANO,
    owned_by,
    template,
)
from tests.queues import GPUS, QUEUE_LABEL, cluster_queue, in_namespace, kueue_object
from tests.reviewing import review, rules, summary
from webhook.workload.model import Workload

ON = rules(ALL_ON | GKE, [VOLCANO])
JOB, CRONJOB, RAYJOB, CLUSTER = (SAMPLES[name] for name in ("Job", "CronJob", "RayJob", "RayCluster"))
GROUPS = SAMPLES["LeaderWorkerSet"]
NO_SUBMITTER = RAYJOB.with_changes({"spec.submitterPodTemplate": None})
# As KubeRay and Kueue have it.
DEFAULT_SUBMITTER = {
    "restartPolicy": "Never",
    "containers": [
        {
            "name": "ray-job-submitter",
            "image": "trainer:1",
            "resources": {"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "500m", "memory": "200Mi"}},
        }
    ],
}
_LEAST = "kueue.x-k8s.io/job-min-parallelism"
RESERVED = {"key": "reserved", "operator": "Exists"}


def counts(manifest):
    return {pod_set.name: pod_set.pod_count for pod_set in Workload(ON.kinds.of(manifest), manifest).pod_sets}


def fields(verdict):
    return [finding.field for finding in verdict.findings]


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_the_pod_sets_of_each_kind(sample):
    assert counts(sample.manifest) == {name: count for name, (_, count) in sample.pod_sets.items()}


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("Job", {"spec.parallelism": None, "spec.completions": None}, {"main": 1}),
        ("Job", {"spec.completions": 3}, {"main": 3}),
        ("Job", {"spec.completions": None}, {"main": 4}),
        ("MPIJob", {"spec.mpiReplicaSpecs.Worker.replicas": None}, {"launcher": 1, "worker": 0}),
        ("MPIJob-v1", {"spec.mpiReplicaSpecs.Worker.replicas": None}, {"launcher": 1, "worker": 1}),
        ("RayCluster", {"spec.workerGroupSpecs[0].minReplicas": 3}, {"head": 1, "gpus": 6}),
        ("RayCluster", {"spec.workerGroupSpecs[0].replicas": 20}, {"head": 1, "gpus": 16}),
        ("RayCluster", {"spec.workerGroupSpecs[0].suspend": True}, {"head": 1, "gpus": 0}),
        ("RayJob", {"spec.submitterPodTemplate": None}, {"head": 1, "gpus": 4, "submitter": 1}),
        ("RayJob", {"spec.submitterPodTemplate": None, "spec.submissionMode": "HTTPMode"}, {"head": 1, "gpus": 4}),
        ("RayJob", {"spec.rayClusterSpec": None, "spec.clusterSelector": {"a": "b"}}, {"submitter": 1}),
        ("LeaderWorkerSet", {"spec.replicas": 3}, {"leader": 3, "worker": 12}),
        ("LeaderWorkerSet", {"spec.replicas": 3, "spec.leaderWorkerTemplate.leaderTemplate": None}, {"main": 15}),
        ("Volcano", {"spec.tasks[1].name": None}, {"ps": 1, "default1": 4}),
    ],
)
def test_counts_are_those_of_the_kinds_controller(name, changes, expected):
    assert counts(SAMPLES[name].with_changes(changes)) == expected


@pytest.mark.parametrize(("sample", "spec"), [(CLUSTER, "spec"), (RAYJOB, "spec.rayClusterSpec")])
def test_rays_secrets_are_found_outside_the_templates(sample, spec):
    name = FORBIDDEN[0]["name"]
    value = {"valueFrom": {"secretKeyRef": {"name": name, "key": "k"}}}
    changes = {
        "authOptions.secretName": name,
        "autoscalerOptions": {"env": [{"name": "A"} | value], "envFrom": [{"secretRef": {"name": name}}]},
        "gcsFaultToleranceOptions": {"redisPassword": value, "redisUsername": value},
        "headGroupSpec.ingressOptions.tls": [{"secretName": name}],
        "historyServerOptions.collectorOptions.env": [{"name": "A"} | value],
    }
    verdict = review(sample.with_changes({f"{spec}.{path}": value for path, value in changes.items()}), ON)
    assert summary(verdict) == ["Deny forbidden-secrets/reference"] * 7


def test_a_rayjobs_ttl_of_zero_is_its_default_and_a_jobs_is_not():
    strict = rules(ALL_ON | {"policies": {"ttl": {"params": {"minimumSeconds": 30}}}})
    assert summary(review(RAYJOB.with_changes({RAYJOB.ttl: 0}), strict)) == []
    assert summary(review(JOB.with_changes({JOB.ttl: 0}), strict)) == ["Deny ttl/minimum"]


def test_the_submitter_that_kuberay_would_run_is_judged_and_is_written_out_only_if_it_is_changed():
    assert review(NO_SUBMITTER, ON).object["spec"] == NO_SUBMITTER["spec"]
    stored = review(edit(NO_SUBMITTER, {MODE: "allow"}), ON).object
    assert at(stored, "spec.submitterPodTemplate.spec") == DEFAULT_SUBMITTER | {"tolerations": [SPOT_TOLERATION]}
    assert review(edit(NO_SUBMITTER, {MODE: "allow"}), ON, stored).object == stored
    no_limits = admission_policy("p", "!has(object.spec.containers[0].resources.limits)", on=("", "pods"))
    assert fields(review(NO_SUBMITTER, rules(ALL_ON, no_limits))) == ["spec.submitterPodTemplate"]


@pytest.mark.parametrize(
    ("waiting", "changes"),
    [
        (NO_SUBMITTER, {"spec.submitterPodTemplate.spec": DEFAULT_SUBMITTER}),
        (NO_SUBMITTER, {"spec.submitterPodTemplate": template("of-a-later-kueue", restartPolicy="Never")}),
        (JOB.manifest, {"spec.parallelism": 2, "spec.completions": 2}),
    ],
    ids=["the submitter", "another submitter", "partial admission"],
)
def test_what_else_kueue_writes_to_admit_a_job_is_tolerated_from_kueue_alone(waiting, changes):
    never = rules(ALL_ON, [policy(kinds=["*"], validations=[{"name": "rule", "expression": "object.spec.suspend"}])])
    waiting = edit(waiting, {"spec.suspend": True})
    admitted = edit(waiting, changes | {"spec.suspend": False})
    assert [review(admitted, never, waiting, user).allowed for user in (KUEUE, "alice")] == [True, False]


def test_a_group_that_is_added_later_is_patched_to_the_mode():
    written = CLUSTER.with_changes({MODE: "constrain"})
    stored = review(written, ON).object
    verdict = review(edit(written, {"spec.workerGroupSpecs": [GROUP, GROUP | {"groupName": "more"}]}), ON, stored)
    first, second = (group["template"] for group in verdict.object["spec"]["workerGroupSpecs"])
    assert (summary(verdict), first) == ([], second)
    assert at(second, f"spec.{TERMS}")


def test_a_pod_set_that_is_removed_stays_so_and_leaves_nothing_to_its_neighbour():
    torch = SAMPLES["PyTorchJob"].with_changes({MODE: "constrain"})
    smaller = review(edit(torch, {"spec.pytorchReplicaSpecs.Worker": None}), ON, review(torch, ON).object).object
    assert list(smaller["spec"]["pytorchReplicaSpecs"]) == ["Master"]

    on_spot = edit(GROUP, {"groupName": "spot", f"template.{MODE}": "allow"})
    stored = review(CLUSTER.suspended({"spec.workerGroupSpecs": [on_spot, GROUP]}), ON).object
    for _ in range(2):
        stored = review(CLUSTER.suspended(), ON, stored).object
        assert stored["spec"]["workerGroupSpecs"] == [GROUP]


def test_a_cronjobs_mode_may_stand_on_its_job_template():
    stored = review(CRONJOB.with_changes({f"spec.jobTemplate.{MODE}": "allow"}), ON).object
    assert at(stored, f"{CRONJOB.workers}.tolerations") == [SPOT_TOLERATION]


@pytest.mark.parametrize(
    ("name", "is_suspended"),
    [("Job", True), ("RayJob", True), ("MPIJob", True), ("CronJob", None), ("PyTorchJob", None), ("MPIJob-v1", None)],
)
def test_a_job_that_a_mutation_queues_is_suspended_only_if_kueue_will_resume_it(name, is_suspended):
    patch = "[JSONPatch{op: 'add', path: '/metadata/labels', value: {'kueue.x-k8s.io/queue-name': 'team'}}]"
    queueing = rules(ALL_ON, [policy(kinds=["*"], mutations=[{"name": "queue", "jsonPatch": patch}])])
    assert at(review(SAMPLES[name].manifest, queueing).object, SAMPLES[name].suspend) is is_suspended


def queue_verdict(job, queue="team"):
    objects = [
        kueue_object("ResourceFlavor", "a100"),
        cluster_queue({"a100": {GPUS: 3}}),
        kueue_object("LocalQueue", queue, clusterQueue="research"),
    ]
    return summary(review(job, ON, context=in_namespace(objects, "default")))


def test_a_queue_need_hold_only_what_kueue_admits_at_once():
    gpu, label = {"containers[0].resources": {"limits": {GPUS: 1}}}, {"metadata.labels": {QUEUE_LABEL: "team"}}
    assert queue_verdict(JOB.with_changes(label, gpu)) == ["Warn queue/quota"]
    assert queue_verdict(JOB.with_changes(label | {"metadata.annotations": {_LEAST: "3"}}, gpu)) == []
    many_groups = label | {"spec.replicas": 50}
    assert queue_verdict(GROUPS.with_changes(many_groups | {"spec.leaderWorkerTemplate.size": 3}, gpu)) == []
    assert queue_verdict(GROUPS.with_changes(many_groups, gpu)) == ["Warn queue/quota"]


def test_the_default_queue_takes_only_the_kinds_that_kueue_manages_as_it_is_shipped():
    gpu = {"containers[0].resources": {"limits": {GPUS: 1}}}
    said = {name for name, sample in SAMPLES.items() if queue_verdict(sample.with_changes({}, gpu), "default")}
    assert said == {"Job", "CronJob", "MPIJob", "RayJob", "RayCluster", "LeaderWorkerSet"}


def test_a_leaderworkersets_claims_are_one_for_each_pod():
    claim = {"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}}
    claim["spec"]["resources"] = {"requests": {"storage": "1Gi"}}
    mount = {"containers[0].volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    job = GROUPS.with_changes({"spec.leaderWorkerTemplate.volumeClaimTemplates": [claim]}, mount)
    other = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "other"}}
    assert summary(review(job, ON, context=[other])) == []


@pytest.mark.parametrize(
    ("name", "changes", "field"),
    [
        ("PyTorchJob", {"spec.pytorchReplicaSpecs.Worker.replicas": "3"}, "spec.pytorchReplicaSpecs.Worker.replicas"),
        ("PyTorchJob", {"spec.pytorchReplicaSpecs.Worker.template": []}, "spec.pytorchReplicaSpecs.Worker.template"),
        ("RayJob", {"spec.rayClusterSpec.workerGroupSpecs": {}}, "spec.rayClusterSpec.workerGroupSpecs"),
        ("CronJob", {"spec.jobTemplate.metadata.labels": ["a"]}, "spec.jobTemplate.metadata.labels"),
        ("Volcano", {"spec.tasks[0].minAvailable": "1"}, "spec.tasks[0]"),
        ("MPIJob", {"apiVersion": "kubeflow.org/v1alpha2"}, "apiVersion"),
    ],
)
def test_what_cannot_be_read_is_denied_at_its_place(name, changes, field):
    verdict = review(SAMPLES[name].with_changes(changes), ON)
    assert (summary(verdict), fields(verdict)) == (["Deny traingate/malformed"], [field])


def test_what_cannot_be_read_can_still_be_stopped_and_deleted():
    running = SAMPLES["MPIJob"].with_changes({"apiVersion": "kubeflow.org/v1alpha2", "metadata.finalizers": ["a/b"]})
    stop = {"spec.runPolicy.suspend": True}
    for changes in (stop, {"metadata.finalizers": None}):
        assert summary(review(edit(running, changes), ON, running)) == ["Warn traingate/malformed"]
    for more in ({"spec.slotsPerWorker": 2}, {APPLIED: "{}"}):
        assert not review(edit(running, stop | more), ON, running).allowed


@pytest.mark.parametrize("sample", [JOB, CRONJOB, RAYJOB], ids=["Job", "CronJob", "RayJob"])
def test_a_selector_that_is_no_label_is_denied(sample):
    verdict = review(sample.with_changes({f"{sample.workers}.nodeSelector": {"a b": "c"}}), ON)
    assert summary(verdict) == ["Deny pod-structure/pod"]


# Which policies run

DENIES_ALL = [{"name": "no", "expression": "workload.name == ''"}]


@pytest.mark.parametrize(
    ("kinds", "denied"),
    [
        (None, {"JobSet"}),
        (["*"], {"JobSet", "Job", "CronJob", "RayJob", "Volcano"}),
        (["RayJob"], {"RayJob"}),
        (["PyTorchJob"], set()),
        (["jobs.batch.volcano.sh"], {"Volcano"}),
        (["Job"], {"Job", "CronJob", "JobSet"}),
    ],
)
def test_a_policy_runs_on_its_kinds_if_they_are_on_and_on_what_becomes_one(kinds, denied):
    mine = policy(validations=DENIES_ALL, **({"kinds": kinds} if kinds else {}))
    some_on = rules({"workloadKinds": ["Job", "CronJob", "RayJob"]}, [VOLCANO, mine])
    jobs = {name: SAMPLES[name].manifest for name in ("Job", "CronJob", "RayJob", "PyTorchJob", "Volcano")}
    verdicts = {name: review(job, some_on) for name, job in (jobs | {"JobSet": jobset()}).items()}
    assert {name: summary(verdict) for name, verdict in verdicts.items() if verdict.findings} == {
        name: ["Deny mine/no"] for name in denied
    }


def test_nothing_changes_until_a_kind_is_switched_on():
    job = JOB.with_changes({MODE: "allow"}, {"imagePullSecrets": FORBIDDEN})
    verdict = review(job, rules(GKE))
    assert (verdict.object is job, verdict.findings, verdict.evaluated) == (True, [], 0)


@pytest.mark.parametrize(
    ("job", "field"),
    [
        (jobset({f"{POD}.tolerations": [RESERVED]}), f"{POD}.tolerations[0]"),
        (CRONJOB.with_changes({}, {"tolerations": [RESERVED]}), f"{CRONJOB.workers}.tolerations[0]"),
        (RAYJOB.with_changes({f"{RAYJOB.workers}.tolerations": [RESERVED]}), f"{RAYJOB.workers}.tolerations[0]"),
    ],
    ids=["JobSet", "CronJob", "RayJob"],
)
def test_a_policy_about_what_a_job_becomes_points_at_the_field_that_was_written(job, field):
    rule = {"name": "rule", "forEach": "workload.pods", "expression": "!has(item.spec.tolerations)"}
    rule["fieldPath"] = "item.path + '.spec.tolerations[0]'"
    assert fields(review(job, rules(ALL_ON, [policy(kinds=["Job", "RayCluster"], validations=[rule])]))) == [field]


def test_an_admission_policy_for_jobs_judges_a_jobsets_jobs_with_their_defaults_whatever_is_on():
    retries = rules({}, admission_policy("retries", "object.spec.backoffLimit <= 3", on=("batch", "jobs")))
    limit = "spec.replicatedJobs[0].template.spec.backoffLimit"
    (finding,) = review(jobset(), retries).findings
    assert finding.field == "spec.replicatedJobs[0].template"
    assert finding.message.startswith('the Job of replicated job "workers": ')
    assert review(jobset({limit: 3}), retries).findings == []
    assert not review(trainjob(), retries, context=[runtime()]).allowed
    assert review(trainjob(), retries).unchecked
    # An old violation holds up neither a label nor a resume, but it does an edit of that template.
    waiting = jobset({"spec.suspend": True})
    assert review(jobset({"metadata.labels": {"a": "b"}}), retries, waiting).allowed
    assert not review(edit(waiting, {f"{POD}.nodeSelector": {"a": "b"}}), retries, waiting).allowed


# What controllers make

RUN = owned_by(JOB.with_changes({}, {"imagePullSecrets": FORBIDDEN}), CRONJOB.manifest)


def test_what_is_made_for_a_kind_that_is_off_is_judged_and_mutated_like_any_job():
    only_jobs = rules({"workloadKinds": ["Job"], "preemption": {"providers": ["gke"], "defaultMode": "allow"}})
    verdict = review(RUN, only_jobs, user=CRONJOB_CONTROLLER)
    assert summary(verdict) == ["Deny forbidden-secrets/reference"]
    assert at(verdict.object, f"{JOB.workers}.tolerations") == [SPOT_TOLERATION]
    assert review(owned_by(RUN, jobset()), only_jobs, user=JOBSET_CONTROLLER).findings == []


def test_a_controller_vouches_only_for_its_own_kinds():
    assert review(RUN, ON, user=CRONJOB_CONTROLLER).allowed
    assert not review(RUN, ON, user=KUBERAY).allowed
    service = {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "llm"}}
    cluster = owned_by(CLUSTER.with_changes({}, {"imagePullSecrets": FORBIDDEN}), service)
    assert not review(cluster, ON, user=KUBERAY).allowed


def test_a_controllers_own_permissions_do_not_stand_in_for_those_of_an_unknown_author():
    access = rules({"workloadKinds": ["RayCluster"], "policies": {"access": {"enabled": True}}})
    cluster = owned_by(
        CLUSTER.with_changes({f"{CLUSTER.workers}.imagePullSecrets": [{"name": "hub"}]}), RAYJOB.manifest
    )
    assert summary(review(cluster, access, user=KUBERAY)) == ["Deny access/unknown-author"]


def test_the_config_names_a_controllers_accounts_in_place_of_the_usual_ones():
    moved = rules(ALL_ON | {"controllers": {"cronjob": ["scheduler"]}})
    assert [review(RUN, moved, user=user).allowed for user in ("scheduler", CRONJOB_CONTROLLER)] == [True, False]


def test_a_job_template_cannot_smuggle_in_a_record_or_a_mode_that_is_not_allowed():
    fixed = rules(ALL_ON | {"preemption": {"providers": ["gke"], "allowedModes": ["prevent"]}})
    smuggling = edit(RUN, {APPLIED: '{"version":1,"modes":{"main":"none"}}', MODE: "none"})
    assert review(smuggling, fixed, user=CRONJOB_CONTROLLER).object["metadata"]["annotations"] == {}
