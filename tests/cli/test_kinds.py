"""Switching kinds on, describing one's own, and the commands on both."""

import json
import subprocess
import sys

import pytest

from sandbox import ROOT
from tests.manifests import FORBIDDEN, GKE, MODE, SPOT_TOLERATION, admission_policy, at, config, edit, jobset, policy
from tests.more_kinds import ALL_ON, SAMPLES, VOLCANO
from webhook.manifests.reading import read_documents

EXAMPLE = ROOT / "examples/kinds/volcano-job.yaml"
LEAKY = {name: sample.with_changes({}, {"imagePullSecrets": FORBIDDEN}) for name, sample in SAMPLES.items()}


@pytest.fixture
def all_on(write):
    return "--config", write("config.yaml", config(ALL_ON | GKE)), "-p", EXAMPLE


def test_check_says_what_it_skipped_and_how_to_switch_that_on(traingate, write):
    jobs = write("jobs.yaml", jobset(), LEAKY["Job"], LEAKY["Job"], LEAKY["RayJob"], LEAKY["Volcano"])
    ran = traingate("check", jobs)
    assert (ran.status, "skipped 2 Jobs, 1 RayJob" in ran.out, "workloadKinds: [Job, RayJob]" in ran.out) == (
        0,
        True,
        True,
    )
    ran = traingate("check", jobs, "-o", "json")
    assert (ran.json()["switchedOff"], "workloadKinds" in ran.err) == ({"Job": 2, "RayJob": 1}, True)
    ran = traingate("check", jobs, "--config", write("config.yaml", config({"workloadKinds": ["Job", "RayJob"]})))
    assert (ran.status, "3 denied" in ran.out, "workloadKinds" in ran.out) == (1, True, False)


@pytest.mark.parametrize("command", ["explain", "rehearse"])
def test_other_commands_say_how_to_switch_a_kind_on(traingate, write, command):
    ran = traingate(command, write("job.yaml", SAMPLES["PyTorchJob"].manifest))
    assert (ran.status, "workloadKinds: [PyTorchJob]" in ran.err) == (2, True)


def test_a_pod_policy_denies_a_pytorchjob_beside_a_jobset(traingate, write, all_on):
    no_host_pid = write("p.yaml", *admission_policy("p", "!object.spec.?hostPID.orValue(false)", on=("", "pods")))
    torch = SAMPLES["PyTorchJob"].with_changes({"spec.pytorchReplicaSpecs.Worker.template.spec.hostPID": True})
    ran = traingate("check", write("job.yaml", torch), "-p", no_host_pid, *all_on, "-o", "json")
    (finding,) = ran.json()["results"][0]["findings"]
    assert (finding["field"], finding["line"] > 1) == ("spec.pytorchReplicaSpecs.Worker.template", True)


@pytest.mark.parametrize("name", SAMPLES)
def test_mutate_explain_and_rehearse_take_each_kind(traingate, write, all_on, name):
    sample = SAMPLES[name]
    file = write("job.yaml", sample.with_changes({MODE: "allow"}))
    (mutated,) = read_documents("out", traingate("mutate", file, *all_on).out.encode())
    assert at(mutated.value, f"{sample.workers}.tolerations") == [SPOT_TOLERATION]

    (explained,) = traingate("explain", file, *all_on, "-o", "json").json()["results"]
    assert {pods["name"]: pods["count"] for pods in explained["podSets"]} == {
        name: count for name, (_, count) in sample.pod_sets.items()
    }

    (life,) = traingate("rehearse", file, *all_on, "-o", "json").json()["results"]
    assert {step["result"] for step in life["steps"] + life["outage"]} == {"ok"}
    by_kueue = [step["step"].partition(" to ")[0] for step in life["steps"] if step["writer"] == "kueue"]
    evictions = ["evict: suspend", "evict: restore"] if name == "Job" else ["evict"]
    assert by_kueue == (["admit", *evictions, "admit"] if sample.is_placed_by_kueue else [])


@pytest.mark.parametrize(("kind", "status"), [("PytorchJob", 1), ("PyTorchJobs", 1), ("Notebook", 0), ("MXJob", 0)])
def test_a_misspelt_kind_is_denied_and_another_of_its_group_is_skipped(traingate, write, all_on, kind, status):
    ran = traingate("check", write("job.yaml", SAMPLES["PyTorchJob"].with_changes({"kind": kind})), *all_on)
    assert (ran.status, "with kind PyTorchJob" in ran.out) == (status, bool(status))


def test_a_kind_that_is_off_is_not_loaded(write):
    script = (
        "import sys; from webhook.cli.main import main; from webhook.kinds import loading\n"
        "try: main(sys.argv[1:])\n"
        "except SystemExit: pass\n"
        "print(loading.optional_kinds.cache_info().currsize)"
    )
    command = [sys.executable, "-c", script, "check", write("jobs.yaml", jobset(), LEAKY["Job"])]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1] == "0"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workloadKinds": ["PytorchJob"]}, "workloadKinds[0] cannot be 'PytorchJob'; did you mean 'PyTorchJob'?"),
        ({"workloadKinds": ["rayjob.ray.io"]}, "did you mean 'rayjobs.ray.io'?"),
        ({"workloadKinds": "Job"}, "workloadKinds must be a list"),
        ({"controllers": {"kubray": []}}, "unknown key 'kubray' in controllers; did you mean 'kuberay'?"),
    ],
)
def test_a_mistake_in_the_config_is_named(traingate, write, settings, message):
    ran = traingate("policies", "--config", write("config.yaml", config(settings)))
    assert (ran.status, "config.yaml:" in ran.err, message in ran.err) == (2, True, True), ran.err


def test_a_policy_for_a_kind_that_is_off_draws_a_notice(traingate, write):
    ran = traingate(
        "policies",
        "-p",
        write("p.yaml", policy(kinds=["RayJob"], validations=[{"name": "rule", "expression": "true"}])),
    )
    assert (ran.status, "policy 'mine' does nothing for RayJob" in ran.err) == (0, True)


def test_a_policys_tests_switch_on_its_kinds_and_see_a_description_beside_it(traingate, write):
    rule = {"name": "small", "forEach": "workload.pods", "expression": "item.count < 4"}
    write("p/policy.yaml", policy(kinds=["RayCluster", "jobs.batch.volcano.sh"], validations=[rule]), VOLCANO)
    names = ("RayCluster", "Volcano")
    cases = [
        {"name": name, "object": SAMPLES[name].manifest, "findings": [{"rule": "small", "action": "Deny"}]}
        for name in names
    ]
    assert "2 passed, 0 failed" in traingate("test", write("p/tests.yaml", {"cases": cases}).parent).out


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("  podSetNoun:", "  podsetNoun:", "unknown key 'podsetNoun' in spec; did you mean 'podSetNoun'?"),
        ("each: spec.tasks[*]", "each: spec.tasks[0]", "cannot be 'spec.tasks[0]'; give a path such as"),
        ("each: spec.tasks[*]", "each: .spec.tasks[]", "give a path such as"),
        ("count: item.?replicas.orValue(0)", "count: itme.replicas", "spec.podSets[0].count: "),
        ("count: item.?replicas.orValue(0)", "count: 1", "must be a string; put it in quotes"),
        ("count: item.?replicas.orValue(0)", "count: \"'1'\"", "must give a int, but gives string"),
        ("name: item.?name.orValue('default' + string(key))", "name: main", "for a constant, write \"'main'\""),
        ('"{name}-{podSet}-"', '"{name.__class__}"', "give a name, in which {name} and {podSet} are filled in"),
        ("replicas: integer", "replicas: int", "cannot be 'int'"),
        ("name: jobs.batch.volcano.sh", "name: volcano", "must be that of the CRD, which is 'jobs.batch.volcano.sh'"),
        ("      leastCount: item.?minAvailable.orValue(null)", "      job: {at: spec}", "job.at must be the path"),
    ],
)
def test_a_mistake_in_a_description_is_named_with_its_line(traingate, write, right, wrong, message):
    text = EXAMPLE.read_text()
    line = text[: text.index(right)].count("\n") + 1
    ran = traingate("policies", "-p", write("kind.yaml", text.replace(right, wrong)))
    assert (ran.status, f"kind.yaml:{line}: " in ran.err, message in ran.err) == (2, True, True), ran.err


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([VOLCANO, VOLCANO], "Job is already described in"),
        ([edit(VOLCANO, {"spec.suspend": "spec.tasks.suspend"})], "takes spec.tasks for two different things"),
        (
            [
                edit(
                    VOLCANO,
                    {"metadata.name": "jobs.jobset.x-k8s.io", "spec.group": "jobset.x-k8s.io", "spec.kind": "JobSet"},
                )
            ],
            "JobSet is built in",
        ),
    ],
)
def test_descriptions_that_cannot_hold_are_refused(traingate, write, documents, message):
    ran = traingate("policies", "-p", write("kind.yaml", *documents))
    assert (ran.status, message in ran.err) == (2, True), ran.err


def test_a_description_that_finds_no_pods_leaves_the_object_unchecked(traingate, write):
    misspelt = write("kind.yaml", EXAMPLE.read_text().replace("each: spec.tasks", "each: spec.task"))
    ran = traingate("check", write("job.yaml", LEAKY["Volcano"]), "-p", misspelt, "--strict")
    assert (ran.status, "no pod template was found" in ran.out) == (1, True)


def test_a_kind_with_an_irregular_plural_is_matched_and_a_builtin_description_can_be_replaced(traingate, write):
    own = edit(VOLCANO, {"metadata.name": "runs.ray.io", "spec.group": "ray.io", "spec.kind": "RayJob"})
    job = edit(LEAKY["Volcano"], {"apiVersion": "ray.io/v1alpha1", "kind": "RayJob"})
    ran = traingate(
        "check", write("job.json", json.dumps(job)), "-p", write("k.yaml", edit(own, {"spec.plural": "runs"}))
    )
    assert (ran.status, "forbidden-secrets" in ran.out, "yours replaces it" in ran.err) == (1, True, True)
