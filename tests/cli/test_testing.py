"""What `traingate test` says of warnings, and of what a case leaves unevaluated."""

import pytest

from tests import pages
from tests.manifests import POD, admission_policy, config, jobset, policy, runtime, trainjob
from tests.test_docs import sample

CASES = {"cases": [{"name": "plain", "object": jobset()}]}


def forbidding(field, **spec):
    rule = {"name": "a", "forEach": "workload.pods", "expression": f"!has(item.spec.{field})"}
    return policy(validations=[rule], **spec)


def test_a_warning_is_shown_once_and_fails_only_with_strict(traingate, write):
    write("p/policy.yaml", forbidding("hostPid"))
    folder = write("p/tests.yaml", CASES).parent
    lenient, strict = traingate("test", folder), traingate("test", "--strict", folder)
    assert (lenient.status, lenient.out) == (0, "1 passed, 0 failed\n")
    assert (strict.status, strict.out) == (1, "1 passed, 0 failed, 1 warning\n")
    assert lenient.err == strict.err
    assert strict.err.count("did you mean 'hostPID'?") == 1


@pytest.mark.parametrize("path", ["", "untested", "untested/policy.yaml", None])
@pytest.mark.parametrize(("field", "status"), [("hostPid", 1), ("hostPID", 0)])
def test_strict_needs_no_tests(traingate, write, tmp_path, monkeypatch, path, field, status):
    write("untested/policy.yaml", forbidding(field))
    monkeypatch.chdir(tmp_path)
    ran = traingate("test", "--strict", *([] if path is None else [tmp_path / path]))
    assert ran.status == status
    assert "no tests.yaml in" in ran.err
    assert ("has no field 'hostPid'" in ran.err) == bool(status)


def test_strict_finds_the_policies_among_the_other_files_of_a_repository(traingate, write, tmp_path):
    write("tested/policy.yaml", forbidding("hostPID"))
    write("tested/tests.yaml", CASES)
    write("untested/policy.yaml", forbidding("hostIpc"))
    write("untested/config.yaml", config())
    write("unbound/policy.yaml", admission_policy("a", "!object.spec.hostUser", on=("", "pods"))[0])
    write("jobs/job.yaml", jobset())
    write("chart/templates/job.yaml", "{{- if .Values.on }}\nkind: JobSet\n{{- end }}\n")
    ran = traingate("test", "--strict", tmp_path)
    assert (ran.status, ran.out) == (1, "1 passed, 0 failed, 2 warnings\n")


@pytest.mark.parametrize("content", ["kind: Policy\nspec: [", policy(validations=[{"name": "a", "expression": "1 +"}])])
def test_strict_reports_an_untested_policy_that_does_not_load(traingate, write, content):
    ran = traingate("test", "--strict", write("p/policy.yaml", content).parent)
    assert ran.status == 2
    assert "error: " in ran.err and "policy.yaml:" in ran.err


def test_a_folder_with_nothing_to_test_is_an_error_with_strict_too(traingate, write):
    assert traingate("test", "--strict", write("p/job.yaml", jobset()).parent).status == 2


def only_if(condition):
    rule = {"name": "a", "expression": "has(object.metadata.name) && has(object.kind)"}
    return policy(matchConditions=[{"name": "a", "expression": condition}], validations=[rule])


@pytest.mark.parametrize(
    ("document", "status"),
    [
        (forbidding("hostPID"), 1),
        (policy(validations=[{"name": "a", "expression": "has(object.spec)"}]), 0),
        (only_if("workload.pods.size() > 0"), 1),
        (only_if("object.kind == 'TrainJob' || has(object.spec.replicatedJobs[0].name)"), 0),
    ],
    ids=["pods", "the JobSet", "a condition on pods", "a condition on the JobSet"],
)
def test_a_case_without_the_runtime_says_what_it_left_unevaluated(traingate, write, document, status):
    """Each exit status is that of the first release."""
    write("policy.yaml", document)
    case = {"name": "a", "object": trainjob()}
    ran = traingate("test", tests := write("tests.yaml", {"cases": [case]}))
    assert (ran.status, traingate("test", "--strict", tests).status) == (status, 1)
    assert "unchecked: TrainingRuntime 'torch' is not available" in ran.out + ran.err
    assert "`unchecked: true`" in ran.out + ran.err
    assert "unexpected" not in ran.out
    assert traingate("test", write("tests.yaml", {"cases": [case | {"context": [runtime()]}]})).status == 0


def test_verbose_shows_what_is_expected_to_stay_unchecked(traingate, write):
    write("policy.yaml", forbidding("hostPID"))
    ran = traingate(
        "test", "-v", write("tests.yaml", {"cases": [{"name": "a", "object": trainjob(), "unchecked": True}]})
    )
    assert ran.status == 0
    assert "unchecked, as expected: TrainingRuntime 'torch' is not available" in ran.out


def expecting(traingate, write, result, *flags, manifest=None):
    variable = {"name": "a", "forEach": "workload.containers", "defaults": "{'env': [{'name': 'A', 'value': 'b'}]}"}
    removal = {"name": "b", "jsonPatch": "[JSONPatch{op: 'remove', path: '/spec/newField'}]"}
    write("p/policy.yaml", policy(mutations=[variable, removal]))
    cases = [{"name": "plain", "object": manifest or jobset(), "result": result}]
    return traingate("test", *flags, write("p/tests.yaml", {"cases": cases}).parent)


@pytest.mark.parametrize(
    ("path", "warning"),
    [
        (f"{POD}.contaners[0].env", f"{POD} has no field 'contaners'; did you mean 'containers'?"),
        (f"{POD}.containers[0].evn", f"{POD}.containers[0] has no field 'evn'; did you mean 'env'?"),
        (f"{POD}.containers[1].env", f"{POD}.containers has no item 1"),
        (f"{POD}.containers.env", f"{POD}.containers has no field 'env'"),
        ("metadata.labels.example.com/team", "metadata.labels.example has no field 'com/team'"),
    ],
)
def test_null_at_a_path_that_leads_nowhere_is_a_warning(traingate, write, path, warning):
    assert expecting(traingate, write, {path: None}).status == 0
    strict = expecting(traingate, write, {path: None}, "--strict")
    assert (strict.status, strict.out) == (1, "1 passed, 0 failed, 1 warning\n")
    assert warning in strict.err


@pytest.mark.parametrize(
    "path",
    [f"{POD}.containers[1]", f"{POD}.affinity.nodeAffinity", 'metadata.labels["example.com/team"]', "spec.newField"],
)
def test_null_at_a_path_that_could_have_a_value_is_no_warning(traingate, write, path):
    ran = expecting(traingate, write, {path: None}, "--strict", manifest=jobset({"spec.newField": 1}))
    assert (ran.status, ran.err) == (0, "")


def test_a_wrong_result_is_shown_as_json(traingate, write):
    out = expecting(traingate, write, {f"{POD}.containers[0].env": None, f"{POD}.hostIPC": True}).out
    assert 'env is [{"name": "A", "value": "b"}], not absent\n' in out
    assert "hostIPC is absent, not true\n" in out


def test_the_documented_case_for_a_trainjob_passes_with_the_guides_policy(traingate, write, tmp_path):
    terminal = pages.Terminal(tmp_path)
    for step in pages.steps(pages.WRITE):
        if not isinstance(step, pages.Command):
            assert terminal.take(step) is None
    assert traingate("test", "--strict", terminal.folder / "team").out == "3 passed, 0 failed\n"
    (terminal.folder / "team/tests.yaml").write_text(sample("policy-tests", "kind: TrainJob"))
    assert traingate("test", "--strict", terminal.folder / "team").out == "1 passed, 0 failed\n"
