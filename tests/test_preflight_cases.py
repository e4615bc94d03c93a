"""Jobs that run and must not be refused, and jobs that never start, each with a twin that is mended."""

import shutil

import pytest
import yaml

from sandbox import ROOT
from tests.manifests import TERMS, at, config

CASES = ROOT / "tests/data/preflight"
POD = "spec.replicatedJobs[0].template.spec.template.spec"
OPTIONS = {"config.yaml": "-c", "old.yaml": "--old"} | dict.fromkeys(
    ("context.yaml", "nodes.yaml", "queues.yaml"), "--context"
)


@pytest.fixture
def check(traingate, tmp_path):
    def run(case, file="job.yaml", *more, replace=None):
        """Each finding's action, rule and field. `replace` is a change to the text of the file."""
        folder = tmp_path / case
        shutil.copytree(CASES / case, folder, dirs_exist_ok=True)
        if replace:
            text = (folder / file).read_text()
            assert replace[0] in text
            (folder / file).write_text(text.replace(*replace))
        options = OPTIONS | ({} if file == "cluster.yaml" else {"cluster.yaml": "--context"})
        given = [word for name, flag in options.items() if (folder / name).exists() for word in (flag, folder / name)]
        results = traingate("check", folder / file, *given, *more, "-o", "json").json()["results"]
        assert results
        assert not any(result["unchecked"] for result in results)
        findings = (finding for result in results for finding in result["findings"])
        # Some of the samples also have a launch that would hang.
        return [(f["action"], f"{f['policy']}/{f['rule']}", f["field"]) for f in findings if f["policy"] != "launch"]

    return run


@pytest.mark.parametrize(
    ("case", "file"),
    [
        ("documented-export", "job.yaml"),
        ("elastic-pytorchjob", "job.yaml"),
        ("job-not-a-gang", "job.yaml"),
        ("ray-added-volumes", "clusters.yaml"),
        ("ray-autoscaler-denied", "new.yaml"),
        ("ray-unused-submitter", "job.yaml"),
        ("topology-context", "job.yaml"),
    ],
)
def test_a_job_that_runs_gets_no_finding(check, case, file):
    assert check(case, file) == []


@pytest.mark.parametrize(
    ("case", "file", "replace", "rule"),
    [
        ("elastic-pytorchjob", "job.yaml", ("minReplicas: 2", "minReplicas: 5"), "node-fit/gang"),
        ("elastic-pytorchjob", "job.yaml", ("  elasticPolicy", "  # "), "node-fit/gang"),
        (
            "job-not-a-gang",
            "job.yaml",
            ("image:", "command: [torchrun, --nnodes=8, t.py]\n        image:"),
            "node-fit/gang",
        ),
        ("ray-added-volumes", "clusters.yaml", ("Autoscaling: true", "Autoscaling: false"), "pod-structure/pod"),
        ("ray-added-volumes", "clusters.yaml", ("Params: {}", "Params: {plasma-directory: /p}"), "pod-structure/pod"),
        ("ray-unused-submitter", "job.yaml", ("HTTPMode", "K8sJobMode"), "queue/flavor"),
    ],
)
def test_its_twin_that_cannot_run_is_still_denied(check, case, file, replace, rule):
    assert [finding[:2] for finding in check(case, file, replace=replace)] == [("Deny", rule)]


def test_a_queue_label_counts_only_as_far_as_kueue_takes_the_kind(check):
    found = check("queue-label-on-unqueued-kind", "jobs.yaml")
    assert [finding[:2] for finding in found] == [("Warn", "typos/place"), ("Warn", "queue/quota")]


def test_claimed_gpus_count_against_the_cap(check):
    assert check("gpu-cap-dra") == [("Deny", "gpu-cap/total", None)]
    assert check("gpu-cap-dra", replace=("count: 8", "count: 2")) == []


def test_rays_autoscaler_is_held_to_the_allowed_registries(check):
    case = "ray-autoscaler-container", "cluster.yaml"
    assert check(*case) == [("Deny", "allowed-registries/registry", "spec.autoscalerOptions.image")]
    assert check(*case, replace=("other.example.org", "registry.example.com")) == []


@pytest.mark.parametrize("more", [(), ("-c", CASES / "kyverno-exception-on-controller/job-on.yaml")])
def test_a_kyverno_exception_sees_the_controller_itself(check, more):
    case = "kyverno-exception-on-controller"
    arguments = case, "objects.yaml", "-p", CASES / case / "policy.yaml", *more
    assert check(*arguments) == []
    assert [finding[0] for finding in check(*arguments, replace=("name: rdma-probe", "name: other"))] == ["Deny"]


def test_a_field_that_the_built_in_schema_lacks_points_to_crds(traingate):
    (result,) = traingate("check", CASES / "newer-pod-fields/jobset.yaml", "-o", "json").json()["results"]
    assert ["built in" in each["message"] and "--crds" in each["message"] for each in result["findings"]] == [True] * 2


@pytest.mark.parametrize(
    ("case", "provider", "key"),
    [
        ("gke-autopilot-affinity", "gke-autopilot", "cloud.google.com/gke-spot"),
        ("eks-auto-mode-affinity", "eks-auto-mode", "karpenter.sh/capacity-type"),
    ],
)
def test_a_managed_mode_gets_only_the_label_that_it_supports(traingate, write, case, provider, key):
    settings = write("config.yaml", config({"preemption": {"providers": [provider]}}))
    mutated = yaml.safe_load(traingate("mutate", CASES / case / "jobset.yaml", "-c", settings).out)
    assert [[each["key"] for each in term["matchExpressions"]] for term in at(mutated, f"{POD}.{TERMS}")] == [[key]]


REQUIRED = 'annotations["kueue.x-k8s.io/podset-required-topology"]'
AFFINITY = "affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution"
STORAGE_CLASS = "ephemeral.volumeClaimTemplate.spec.storageClassName"
# The rule, its field, and the change that mends the job if the case has no fixed.yaml.
NEVER_START = {
    "annotation-typo": ("typos/key", 'metadata.annotations["traingate.dev/premption"]', ("premption", "preemption")),
    "container-name": (
        "operator-structure/container",
        "spec.pytorchReplicaSpecs.Master.template.spec.containers[0].name",
    ),
    "dra-template": (
        "references/resource-claim-template",
        f"{POD}.resourceClaims[0].resourceClaimTemplateName",
        ("gup", "gpu"),
    ),
    "duplicate-group": ("operator-structure/group-name-repeated", "spec.workerGroupSpecs[1].groupName"),
    "image-invalid": ("pod-structure/kubelet", f"{POD}.containers[0].image", ("MyTeam/Trainer", "team/trainer")),
    "level-label-missing": ("node-fit/topology", 'metadata.labels["kueue.x-k8s.io/queue-name"]'),
    "memory-milli": ("typos/unit", f"{POD}.containers[0].resources.limits.memory", ("512m", "512Mi")),
    "name-not-dns1035": ("operator-structure/name-syntax", "metadata.name"),
    "name-too-long": ("operator-structure/name-length", "metadata.name"),
    "no-tpu-selectors": ("operator-structure/tpu-selectors", "spec.workerGroupSpecs[0].template.spec.nodeSelector"),
    "non-root": ("pod-structure/kubelet", f"{POD}.securityContext.runAsUser", ("runAsUser: 0", "runAsUser: 1000")),
    "old-layout": ("operator-structure/roles", "spec.replicaSpecs"),
    "pod-affinity": ("node-fit/gang", f"{POD}.{AFFINITY}", ("kubernetes.io/hostname", "rack")),
    "queue-label-key": ("typos/key", 'metadata.labels["kueue.x-k8s.io/queue"]', ("/queue:", "/queue-name:")),
    "scheduler-name": ("typos/scheduler", f"{POD}.schedulerName", ("schedular", "scheduler")),
    "script-mode": (
        "pod-structure/kubelet",
        f"{POD}.volumes[0].configMap.defaultMode",
        ("settings}", "settings, defaultMode: 0755}"),
    ),
    "storage-class": ("references/storage-class", f"{POD}.volumes[0].{STORAGE_CLASS}", ("standrad", "standard")),
    "tas-misplaced": ("typos/place", f"metadata.{REQUIRED}", ("  annotations:", "  # ")),
    "tas-rack": ("node-fit/topology", f"{POD.removesuffix('.spec')}.metadata.{REQUIRED}", ("required", "preferred")),
}


@pytest.mark.parametrize("case", NEVER_START)
def test_a_job_that_never_starts_is_told_where_and_its_mended_twin_nothing(check, case):
    rule, field, *mend = NEVER_START[case]
    found = check(case)
    assert found[0][1:] == (rule, field)
    assert {finding[1] for finding in found} == {rule}
    assert (check(case, replace=mend[0]) if mend else check(case, "fixed.yaml")) == []
