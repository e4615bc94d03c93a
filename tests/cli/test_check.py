import json
import os
import pty
import subprocess
from xml.etree import ElementTree

import jsonpatch
import pytest

from sandbox import ROOT
from sandbox.excesses import CAPPED, EXCESSES
from sandbox.server import TRAINGATE
from tests.manifests import (
    FORBIDDEN,
    GKE,
    MODE,
    POD,
    RUNTIME_POD,
    TTL,
    admission_policy,
    at,
    config,
    jobset,
    runtime,
    trainjob,
)

EXAMPLES = ROOT / "examples"
SETTINGS = "-c", EXAMPLES / "config.yaml", "-p", EXAMPLES / "policies"


def rules_of(result):
    return [f"{finding['policy']}/{finding['rule']}" for finding in result["findings"]]


def test_each_example_shows_what_it_is_named_for(traingate):
    ran = traingate("check", EXAMPLES / "manifests", *SETTINGS, "-o", "json")
    found = {(os.path.basename(r["file"]), r["allowed"], bool(r["patch"]), *rules_of(r)) for r in ran.json()["results"]}
    assert ran.status == 1
    assert found == {
        ("mpi-privileged.yaml", False, False, "restricted-pods/validations[0]"),
        ("mpi-spot.yaml", True, True),
        ("pytorch-forbidden-secret.yaml", False, False, "forbidden-secrets/reference"),
        ("pytorch-short-ttl.yaml", True, False, "ttl/short"),
        ("pytorch.yaml", True, False),
        ("trainjob.yaml", True, False),
        ("trainjob.yaml", True, True),
    }


def test_the_json_report(traingate, write):
    other = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}
    file = write("a.yaml", other, jobset({TTL: 5}))
    report = traingate("check", file, *SETTINGS, "-n", "ml", "-o", "json").json()
    line = file.read_text().splitlines().index("  ttlSecondsAfterFinished: 5") + 1
    message = at(report, "results[0].findings[0].message")
    finding = {"policy": "ttl", "rule": "minimum", "action": "Deny", "message": message, "field": TTL, "line": line}
    identity = {"file": str(file), "line": 6, "kind": "JobSet", "namespace": "ml", "name": "llm", "operation": "CREATE"}
    assert report == {
        "results": [identity | {"allowed": False, "findings": [finding], "unchecked": [], "patch": []}],
        "summary": {"checked": 1, "denied": 1, "warned": 0, "skipped": 1},
    }


def test_the_patch_applies_to_the_manifest_as_written(traingate, write):
    manifest = jobset({MODE: "constrain"})
    file = write("a.yaml", manifest)
    patched = jsonpatch.apply_patch(
        manifest, traingate("check", file, *SETTINGS, "-o", "json").json()["results"][0]["patch"]
    )
    assert at(patched, f"{POD}.affinity")
    assert traingate("check", write("b.yaml", patched), *SETTINGS, "-o", "json").json()["results"][0]["patch"] == []
    shown = traingate("check", file, *SETTINGS, "--diff").out
    assert "+            tolerations:" in shown
    (record,) = (line for line in shown.splitlines() if "traingate.dev/applied" in line)
    assert len(record) < 80


@pytest.mark.parametrize(("manifest", "word"), [(jobset({TTL: 30}), "warning"), (trainjob(), "unchecked")])
def test_strict_fails_on_warnings_and_on_what_is_unchecked(traingate, write, manifest, word):
    file = write("a.yaml", manifest)
    lenient = traingate("check", file)
    assert f": {word}: " in lenient.out
    assert (lenient.status, traingate("check", file, "--strict").status) == (0, 1)


def test_a_broken_file_is_exit_2_and_the_others_are_still_checked(traingate, write, tmp_path):
    write("a.yaml", "a: 1\n b: 2\n")
    write("b.yaml", jobset({f"{POD}.imagePullSecrets": FORBIDDEN}))
    ran = traingate("check", tmp_path)
    assert ran.status == 2
    assert "a.yaml:2: " in ran.err
    assert "1 object checked: 1 denied" in ran.out


def test_finding_nothing_is_exit_2_unless_other_files_are_expected(traingate, write):
    for file in (write("empty.yaml", "# Source: a\n"), write("values.yaml", "replicas: 1\n")):
        assert (traingate("check", file).status, traingate("check", file, "--skip-other-files").status) == (2, 0)


@pytest.mark.parametrize(
    ("manifest", "action", "message"),
    [
        (jobset({f"{POD}.nodeSelecter": {}}), "Deny", "did you mean 'nodeSelector'?"),
        (jobset({TTL: "600"}), "Deny", "remove the quotes"),
        (jobset({"spec.successPolicy": {}}), "Deny", "required"),
        (jobset({"spec.startupPolicy.startupPolicyOrder": "Any"}), "Deny", "must be one of 'AnyOrder', 'InOrder'"),
        (jobset({"apiVersion": "jobset.x-k8s.io/v1"}), "Deny", "use apiVersion jobset.x-k8s.io/v1alpha2"),
        (jobset({"kind": "JobSets"}), "Deny", "with kind JobSet"),
        (trainjob({"kind": "ＴｒａｉｎＪｏｂ"}), "Deny", "with kind TrainJob"),
        (jobset({f"{POD}.priority": 2**31}), "Warn", "32-bit"),
        (runtime({TTL: 600}), "Deny", "Trainer has no TTL here"),
    ],
)
def test_schema_findings(traingate, write, manifest, action, message):
    (result,) = traingate("check", write("a.yaml", manifest), "-o", "json").json()["results"]
    assert [(f["policy"], f["action"], message in f["message"]) for f in result["findings"]] == [
        ("schema", action, True)
    ]


def test_ones_own_crd_brings_its_defaults_and_rules(traingate, write):
    rule = {"rule": "self.a <= self.b", "message": "a is above b"}
    fields = {"a": {"type": "integer", "default": 2}, "b": {"type": "integer"}}
    spec = {"type": "object", "properties": fields, "x-kubernetes-validations": [rule]}
    version = {"name": "v1", "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    crd["spec"] = {"group": "example.com", "names": {"kind": "Pair", "plural": "pairs"}, "versions": [version]}
    pairs = [
        {"apiVersion": "example.com/v1", "kind": "Pair", "metadata": {"name": "p"}, "spec": {"b": b}} for b in (1, 2)
    ]
    report = traingate("check", write("a.yaml", *pairs), "--crds", write("crd.yaml", crd), "-o", "json").json()
    assert [[f["message"] for f in result["findings"]] for result in report["results"]] == [["a is above b"], []]


def test_a_pod_policy_also_judges_a_pod(traingate, write):
    container = {"name": "a", "image": "a", "securityContext": {"privileged": True}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [container]}}
    assert traingate("check", write("a.yaml", pod), *SETTINGS).status == 1


def test_base_pairs_an_object_whose_file_moved(traingate, write, tmp_path):
    def git(*arguments):
        identity = "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"
        subprocess.run(["git", "-C", tmp_path, *identity, *arguments], check=True, capture_output=True)

    spot, settings = jobset({MODE: "constrain"}, "spot"), write(".config.yaml", config(GKE))
    write("old/a.yaml", jobset(), spot)
    for command in (["init"], ["add", "."], ["commit", "-m", "first"], ["rm", "old/a.yaml"]):
        git(*command)
    file = write("new/b.yaml", jobset({f"{POD}.containers[0].image": "b"}), spot, jobset(name="added"))
    results = traingate("check", file, "--base", "HEAD", "-c", settings, "-o", "json").json()["results"]
    assert [(result["operation"], *rules_of(result)) for result in results] == [
        ("UPDATE", "jobset-immutability/replicated-jobs"),
        ("UPDATE",),
        ("CREATE",),
    ]
    assert "fetch it first" in traingate("check", file, "--base", "absent").err


def test_every_report_is_valid_whatever_the_manifest_holds(traingate, write):
    text = 'mlrun-auth-secrets.\n::error::%0A<a b="]]>&\x00\x1b[2J\u2028'
    file = write("a,b: c.yaml", runtime({f"{RUNTIME_POD}.imagePullSecrets": [{"name": text}]}, name=text))
    out = {form: traingate("check", file, "-o", form).out for form in ("text", "json", "github", "sarif", "junit")}
    assert all(report.replace("\n", "").isprintable() for report in out.values())
    (result,) = json.loads(out["json"])["results"]
    assert result["name"] == text

    *commands, _ = out["github"].splitlines()
    assert len(commands) == len(result["findings"])
    assert all(command.startswith("::error file=") and "a%2Cb%3A c.yaml,line=" in command for command in commands)
    assert "\n::" not in out["text"]

    (run,) = json.loads(out["sarif"])["runs"]
    assert [run["tool"]["driver"]["rules"][r["ruleIndex"]]["id"] for r in run["results"]] == rules_of(result)
    assert at(run, "results[0].locations[0].physicalLocation.artifactLocation.uri").endswith("a%2Cb%3A%20c.yaml")
    assert "forbidden" in ElementTree.fromstring(out["junit"]).find("testsuite/testcase/failure").text


def test_standard_input_and_colour_on_a_terminal_only():
    command, given = [*TRAINGATE, "check", "-"], json.dumps(jobset({TTL: 30})).encode()
    piped = subprocess.run(command, input=given, capture_output=True, check=True).stdout
    assert piped.startswith(b"<stdin>:1: warning: JobSet default/llm")
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
        subprocess.run(command, input=given, stdout=terminal, env=os.environ | {"NO_COLOR": ""}, check=True)
        assert b"\x1b[" in screen.read(1000)


def test_a_long_run_on_several_cores_keeps_the_order(write, tmp_path):
    for number in range(400):
        write(f"{number:03}.yaml", jobset({TTL: number}, f"job-{number}"))
    done = subprocess.run([*TRAINGATE, "check", tmp_path, "-o", "json"], capture_output=True, check=True)
    found = [(result["name"], bool(result["findings"])) for result in json.loads(done.stdout)["results"]]
    assert found == [(f"job-{number}", number < 60) for number in range(400)]


@pytest.mark.parametrize("name", EXCESSES)
def test_input_past_a_limit_is_refused_under_a_memory_cap(name, tmp_path):
    arguments, refusal = EXCESSES[name]
    done = subprocess.run([*CAPPED, *TRAINGATE, *arguments(tmp_path)], capture_output=True, text=True, check=False)
    assert done.returncode in (1, 2)
    assert refusal in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("expression", "status"),
    [
        ("object.spec.sessionAffinity == 'None'", 0),
        ("variables.affinity == 'None'", 0),
        ("object.spec.externalName == 'a'", 1),
    ],
)
def test_only_a_missing_field_that_a_cluster_fills_in_is_left_unchecked(traingate, write, expression, status):
    variables = [{"name": "affinity", "expression": "object.spec.sessionAffinity"}]
    policies = write("policy.yaml", *admission_policy("plain", expression, on=("", "services"), variables=variables))
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}, "spec": {"ports": [{"port": 80}]}}
    ran = traingate("check", write("service.yaml", service), "-p", policies)
    assert (ran.status, "a cluster may fill in" in ran.out + ran.err) == (status, status == 0)


def test_a_mistyped_command_gets_a_suggestion(traingate):
    result = traingate("chek")
    assert (result.status, "Did you mean 'check'?" in result.err) == (2, True)
