import json

import pytest

from tests.manifests import FORBIDDEN, POD, admission_policy, jobset, policy, runtime
from tests.repository.samples import PATCH, checked
from webhook.manifests import reading

pytestmark = pytest.mark.usefixtures("repository")

OTHERS = {
    "tsconfig.json": '{\n  // strict\n  "compilerOptions": {"kind": "a",},\n  /* b */ "c": 1\n}\n',
    "metrics.json": '{"loss": NaN, "runs": [{"kind": "b"}]}',
    "lines.json": "[1, 2]\n[3]\n",
    "syntax.yaml": "%YAML 1.2\n---\nname: a\n",
    "tagged.yaml": "--- !experiment\nmodel: !!python/object:a.B {}\nsteps: !!int many\n",
    "train.yaml": "kind: lora\nclip: .inf\n",
    "jinja.yaml": "{% for a in b %}\n- {{ a }}\n{% endfor %}\n",
    "settings.yaml": "rate: 0.1\n",
    "playbook.yaml": "- hosts: all\n",
    "binary.json": b"\x00\x01\x02\xff",
}
BROKEN = {
    "tab.yaml": PATCH.replace("  name", "\tname"),
    "first-line.yaml": PATCH.replace("apiVersion: ", "apiVersion:"),
    "no-version.yaml": PATCH.partition("\n")[2],
    "kind.yaml": PATCH.replace("kind", "Kind"),
    "directive.yaml": "%YAML 1.2\n---\n" + PATCH,
    "infinite.yaml": PATCH.replace("600", ".inf"),
    "second.yaml": "clip: .inf\n---\n" + PATCH,
    "comment.json": "// the job\n" + json.dumps(jobset(), indent=1),
    "cut.json": json.dumps(jobset())[:-20],
    "array.json": json.dumps([jobset()]),
    "nested.json": '{"loss": NaN, "runs": [{"apiVersion": "a", "kind": "b"}]}',
    "powershell.yaml": PATCH.replace("  name", "\tname").replace("\n", "\r\n").encode("utf-16"),
    "wide.yaml": PATCH.encode("utf-32"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_what_is_no_manifest_is_an_error_that_names_the_flag(check, write, name):
    write("job.yaml", jobset())
    write(name, OTHERS[name])
    plain, skipping = check("."), check(".", "--skip-other-files", "--strict")
    assert (plain.status, skipping.status, checked(skipping)) == (2, 0, ["job.yaml"])
    assert "--skip-other-files" in plain.err


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.parametrize("flags", [(), ("--render",)])
def test_a_broken_manifest_is_never_passed_over(check, write, name, flags):
    write(name, BROKEN[name])
    ran = check(".", "--skip-other-files", *flags)
    assert ran.status == 2
    assert f"{name}:" in ran.err
    assert "--skip-other-files" not in check(".").err


def test_a_file_past_the_size_limit_is_passed_over_unless_it_starts_like_a_manifest(check, write, monkeypatch):
    monkeypatch.setattr(reading, "MAX_FILE_SIZE", 100)
    data, job = write("data.json", json.dumps([0] * 100)), write("job.yaml", jobset())
    assert [check(file, "--skip-other-files").status for file in (data, job)] == [0, 2]


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("old", ["a.yaml", "jobs/b.json"]),
        ("old/", ["a.yaml", "jobs/b.json"]),
        ("*.json", ["a.yaml", "jobs/old/c.yaml"]),
        ("jobs/*", ["a.yaml"]),
        ("./jobs/old", ["a.yaml", "jobs/b.json"]),
        ("**/old/**", ["a.yaml", "jobs/b.json"]),
        ("**/*.yaml", ["jobs/b.json"]),
        ("ol", ["a.yaml", "jobs/b.json", "jobs/old/c.yaml"]),
    ],
)
def test_exclude(check, write, pattern, left):
    files = ["a.yaml", "jobs/b.json", "jobs/old/c.yaml"]
    for file in files:
        write(file, jobset())
    assert checked(check(".", "--exclude", pattern)) == left
    assert checked(check(*files, "--exclude", pattern)) == files
    assert checked(check(*files, "--exclude", pattern, "--force-exclude")) == left


def test_an_excluded_chart_is_not_listed(check, write):
    write("job.yaml", jobset())
    write("chart/Chart.yaml", "name: a\n")
    assert [check(".", "--strict", *flags).status for flags in ((), ("--exclude", "chart"))] == [1, 0]


def test_a_denied_placeholder_gets_advice(check, write):
    assert "envsubst" in check(write("a.yaml", jobset(name="${NAME}"))).err
    assert check(write("b.yaml", jobset({f"{POD}.imagePullSecrets": FORBIDDEN}))).err == ""


def test_a_kind_that_a_crd_among_the_files_defines_is_no_slip(check, write):
    write("a.yaml", runtime({"apiVersion": "kubeflow.org/v2alpha1"}))
    assert check(".").status == 1
    spec = {"group": "kubeflow.org", "names": {"kind": "TrainingRuntime"}, "versions": [{"name": "v2alpha1"}]}
    write("crd.yaml", {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec})
    assert (check(".").status, check(".").json()["summary"]["skipped"]) == (0, 2)


def an_object(api_version, kind):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("kustomization.yaml", an_object("kustomize.config.k8s.io/v1beta1", "Kustomization")),
        ("kustomization.yaml", "resources: [policy.yaml]\n"),
        ("tests.json", '[{"name": "a pod", "expected": "fail"}]'),
        ("artifacthub-pkg.yml", "name: a\nversion: 1.0.0\n"),
        ("samples/allowed.yaml", an_object("v1", "Pod")),
        ("samples/network.yaml", an_object("networking.k8s.io/v1", "NetworkPolicy")),
        ("suite.yaml", an_object("test.gatekeeper.sh/v1alpha1", "Suite")),
    ],
)
def test_a_policy_folder_may_hold_other_things(check, write, name, content):
    write("policies/policy.yaml", *admission_policy("never", "false"))
    write(f"policies/{name}", content)
    ran = check(write("job.yaml", jobset()), "-p", "policies")
    assert ran.status == 1
    assert f"skipped documents that are not policies, bindings or params in 1 file: policies/{name}" in ran.err


@pytest.mark.parametrize(
    "content",
    [
        an_object("kyverno.io/v1", "ClusterPolicy"),
        an_object("templates.gatekeeper.sh/v1", "ConstraintTemplate"),
        an_object("constraints.gatekeeper.sh/v1beta1", "K8sRequiredLabels"),
        an_object("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy"),
        an_object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBindings"),
        an_object("traingate.io/v1alpha1", "Policy"),
        an_object("example.com/v2", "Limits"),
        {key: value for key, value in policy(validations=[]).items() if key != "kind"},
        "spec: {validations: []}\n",
        "apiVersion: traingate.dev/v1alpha1\n",
        "a: [\n",
    ],
)
def test_a_policy_that_cannot_run_is_still_an_error(check, write, content):
    param_kind = {"apiVersion": "example.com/v1", "kind": "Limits"}
    write("policies/policy.yaml", *admission_policy("always", "true", paramKind=param_kind))
    write("policies/other.yaml", content)
    ran = check(write("job.yaml", jobset()), "-p", "policies")
    assert ran.status == 2
    assert "error: policies/other.yaml:" in ran.err


def test_a_folder_of_manifests_given_as_policies_is_an_error(check, write):
    write("jobs/job.yaml", jobset())
    ran = check("jobs", "-p", "jobs")
    assert ran.status == 2
    assert "this is not a policy" in ran.err
