"""A fault that a mutation causes names the mutation. One that the author made does not."""

import pytest

from tests.engine.test_mutations import mutating, setting
from tests.manifests import POD, admission_policy, at, jobset, policy, runtime, trainjob
from tests.pack import switched_on
from tests.reviewing import review, rules, summary

CONTAINER = f"{POD}.containers[0]"
OWN = {
    f"{POD}.volumes": [{"name": "mine", "emptyDir": {"medium": "Memory"}}],
    f"{CONTAINER}.volumeMounts": [{"name": "mine", "mountPath": "/dev/shm"}],
    f"{CONTAINER}.env": [{"name": "LEVEL", "value": "debug"}],
}
VOLUME, MOUNT = {"name": "site", "emptyDir": {}}, {"name": "site", "mountPath": "/dev/shm"}
LEVEL = {"name": "LEVEL", "value": "warn"}
APPENDING = [
    {"name": "volume", "forEach": "workload.pods", "jsonPatch": setting("/spec/volumes/-", VOLUME)},
    {"name": "mount", "forEach": "workload.containers", "jsonPatch": setting("/volumeMounts/-", MOUNT)},
    {"name": "level", "forEach": "workload.containers", "jsonPatch": setting("/env/-", LEVEL)},
]
CAUSED = "causes this, not the manifest as written"


def test_a_patch_that_repeats_the_users_mount_and_variable_is_blamed_for_it(traingate, write):
    flags = write("job.yaml", jobset(OWN)), "-p", write("p.yaml", policy("site", mutations=APPENDING))
    ran = traingate("check", *flags)
    assert ran.status == 1
    assert f"mutation site/mount would add a second item with mountPath '/dev/shm' to {CONTAINER}" in ran.out
    assert "mutation site/level would add a second item with name 'LEVEL'" in ran.out
    assert "schema" not in ran.out
    assert "site/volume" not in ran.out


def test_with_defaults_the_same_policy_leaves_the_users_own():
    fill = {
        "name": "fill",
        "forEach": "workload.containers",
        "defaults": str({"volumeMounts": [MOUNT], "env": [LEVEL]}),
    }
    verdict = review(jobset(OWN), rules(policies=[policy(mutations=[fill])]))
    assert (verdict.findings, verdict.object) == ([], jobset(OWN))


def test_under_ignore_only_the_clashing_mutations_are_left_out():
    verdict = review(jobset(OWN), rules(policies=[policy(mutations=APPENDING, failurePolicy="Ignore")]))
    assert (verdict.findings, len(verdict.unchecked)) == ([], 2)
    assert at(verdict.object, CONTAINER) == at(jobset(OWN), CONTAINER)
    assert at(verdict.object, f"{POD}.volumes[1]") == VOLUME


def test_a_repeat_that_the_author_wrote_is_the_authors(traingate, write):
    job = write("job.yaml", jobset({f"{CONTAINER}.env": [{"name": "A"}, {"name": "A"}]}))
    out = traingate("check", job, "-p", write("p.yaml", policy(mutations=APPENDING))).out
    assert "[schema/duplicate]" in out
    assert "mutation" not in out


def test_a_repeat_that_a_later_mutation_takes_out_is_no_fault():
    removal = "[JSONPatch{op: 'remove', path: item.pointer + '/env/0'}]"
    verdict = review(jobset(OWN), mutating(setting("/env/-", LEVEL), removal))
    assert (verdict.findings, at(verdict.object, f"{CONTAINER}.env")) == ([], [LEVEL])


def test_a_changed_key_can_clash_too():
    mounts = [{"name": "a", "mountPath": "/a"}, {"name": "b", "mountPath": "/b"}]
    job = jobset({f"{CONTAINER}.volumeMounts": mounts, f"{POD}.volumes": [{"name": "a"}, {"name": "b"}]})
    assert summary(review(job, mutating(setting("/volumeMounts/1/mountPath", "'/a'")))) == ["Deny mine/m0"]


def test_a_trainjobs_own_list_can_clash():
    job = trainjob({"spec.trainer.env": [{"name": "LEVEL", "value": "debug"}]})
    appending = mutating(setting("/spec/trainer/env/-", LEVEL, on="''"), each=None, kinds=["TrainJob"])
    assert summary(review(job, appending, context=[runtime()])) == ["Deny mine/m0"]


def test_a_job_may_repeat_a_variable_so_that_only_warns():
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "c:1", "env": [{"name": "LEVEL"}]}]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": {"template": {"spec": pod}}}
    verdict = review(job, mutating(setting("/env/-", LEVEL), config={"workloadKinds": ["Job"]}, kinds=["Job"]))
    assert summary(verdict) == ["Warn mine/m0"]
    assert at(verdict.object, "spec.template.spec.containers[0].env[1]") == LEVEL


@pytest.mark.parametrize("job", [jobset(), trainjob()], ids=["JobSet", "TrainJob"])
@pytest.mark.parametrize("position", range(4))
def test_of_several_mutations_the_one_that_breaks_the_pod_is_named(job, position):
    patches = [setting("/env/-", {"name": f"V{number}", "value": "1"}) for number in range(3)]
    patches.insert(position, setting("/volumeMounts/-", MOUNT))
    (finding,) = review(job, mutating(*patches), context=[runtime()]).findings
    assert finding.policy == "pod-structure"
    assert finding.message.startswith(f"mutation mine/m{position} {CAUSED}: ")


def test_a_fault_in_a_field_that_only_the_author_wrote_can_be_a_mutations():
    job = jobset({f"{CONTAINER}.resources.requests.cpu": 4})
    (finding,) = review(job, mutating(setting("/resources/limits/cpu", 1))).findings
    assert f"mine/m0 {CAUSED}" in finding.message


def test_a_fault_in_a_mutated_field_can_be_the_authors():
    pack = switched_on(image_mirror={"mirrors": {"docker.io": "example.com"}}, no_latest={})
    (finding,) = review(jobset({f"{CONTAINER}.image": "trainer:latest"}), rules(pack)).findings
    assert finding.message.startswith("image example.com/library/trainer:latest")


def test_a_pod_policy_names_the_mutation_too():
    on_pods = admission_policy("quiet", "!has(object.spec.containers[0].env)", on=("", "pods"))
    (finding,) = review(jobset(), rules(policies=[policy(mutations=APPENDING), *on_pods])).findings
    assert f"mine/level {CAUSED}" in finding.message


def test_check_tells_a_mutations_breach_of_the_schema_from_the_authors(traingate, write):
    misspelt = {"name": "m", "forEach": "workload.containers", "jsonPatch": setting("/workingDirr", "'/'")}
    flags = write("job.yaml", jobset({f"{CONTAINER}.ttty": True})), "-p", write("p.yaml", policy(mutations=[misspelt]))
    lines = traingate("check", *flags).out.splitlines()
    (caused,) = [line for line in lines if f"mine/m {CAUSED}" in line]
    assert "workingDir" in caused
    assert any("ttty" in line for line in lines)
