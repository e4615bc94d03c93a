"""Expand, evaluate and ratchet, each by itself: from data to data, with no cluster and no review."""

import math

import pytest

from tests.manifests import (
    FORBIDDEN,
    GPU,
    POD,
    RUNTIME_POD,
    TTL,
    admission_policy,
    at,
    edit,
    jobset,
    policy,
    replicated_job,
    runtime,
    trainjob,
)
from tests.reviewing import rules, workload_of
from webhook.cel import EvalError
from webhook.cluster.files import FileCluster
from webhook.cluster.reads import Reads
from webhook.deadline import Deadline
from webhook.engine import Finding
from webhook.engine.evaluate import evaluate
from webhook.engine.expand import expand
from webhook.engine.ratchet import Judged, ratchet
from webhook.engine.request import Facts, Request
from webhook.engine.verdict import Outcome
from webhook.engine.writes import Writer, classify
from webhook.paths import parse_path
from webhook.policy.model import Format
from webhook.preflight.environment import Environment
from webhook.scheduling.modes import Preemption

ENVIRONMENT = Environment(Reads(FileCluster(), math.inf), "ml", Preemption(), "")
ON_PODS = admission_policy("pods", "!has(object.spec.hostPID)", on=("", "pods"))
TWO_JOBS = {"spec.replicatedJobs": [replicated_job("workers"), replicated_job("driver")], "spec.suspend": True}


def settings(*policies):
    return rules(policies=policies, builtin=False).settings("ml", dict)


def targets(workload, in_force):
    write = Request("CREATE", workload.kind.resource, "ml", workload.name, {}, None).about(workload)
    return expand(write, workload, in_force)


def rule(expression, **more):
    return policy(validations=[{"name": "rule", "expression": expression} | more])


def test_a_trainjob_expands_to_its_jobset_and_a_pod():
    workload = workload_of(trainjob({"spec.trainer.image": "mine:2"}), runtime=workload_of(runtime()))
    own, child, pod = targets(workload, settings(rule("true"), *ON_PODS))
    assert [target.request.resource.kind for target in (own, child, pod)] == ["TrainJob", "JobSet", "Pod"]
    assert at(child.request.object, f"{POD}.containers[0].image") == "mine:2"
    assert at(pod.request.object, "spec.containers[0].imagePullPolicy") == "IfNotPresent"
    assert at(pod.request.object, "metadata.ownerReferences[0].name") == "tune-node-0"
    image = workload.origin((*pod.derivation.path, "spec", "containers", 0, "image"))
    assert image.path == ("spec", "trainer", "image")


def test_a_pods_generated_name_has_at_most_63_characters():
    _, pod = targets(workload_of(jobset(name="a" * 50)), settings(*ON_PODS))
    assert pod.request.name == "a" * 50 + "-workers" + "xxxxx"


def test_what_no_policy_is_about_is_not_built():
    workload = workload_of(trainjob(), runtime=workload_of(runtime()))
    only_trainjobs = policy(kinds=["TrainJob"], validations=[{"name": "a", "expression": "true"}])
    assert len(targets(workload, settings(only_trainjobs))) == 1


def test_an_update_expands_to_the_pods_whose_template_it_changes():
    old = jobset(TWO_JOBS)

    def pods(changes):
        return [t.request.name for t in targets(workload_of(edit(old, changes), old), settings(*ON_PODS))[1:]]

    assert pods({"spec.suspend": False, f"{POD}.nodeSelector": {}}) == []
    assert pods({f"{POD}.tolerations": [GPU]}) == ["llm-workers-0-0-xxxxx"]


def found(workload, *policies, deadline=math.inf):
    in_force = settings(*policies)
    return [
        evaluate(target, in_force, ENVIRONMENT._replace(deadline=Deadline(deadline)))
        for target in targets(workload, in_force)
    ]


@pytest.mark.parametrize(
    ("expression", "deadline", "outcome"),
    [
        ("item.name != 'train'", math.inf, Outcome.VIOLATION),
        ("item.spec.absent", math.inf, Outcome.ERROR),
        ("true", 0, Outcome.TIMEOUT),
    ],
)
def test_a_finding_has_an_outcome_apart_from_its_action(expression, deadline, outcome):
    warning = rule(expression, forEach="workload.containers", action="Warn")
    (report,) = found(workload_of(jobset()), warning, deadline=deadline)
    (finding,) = report.findings
    assert (finding.outcome, finding.action) == (outcome, "Warn")
    assert finding.path == (() if outcome is Outcome.TIMEOUT else parse_path(f"{POD}.containers[0]"))


def test_a_pods_finding_points_at_its_template():
    _, report = found(workload_of(runtime({f"{RUNTIME_POD}.hostPID": True})), *ON_PODS)
    assert [finding.path for finding in report.findings] == [parse_path(RUNTIME_POD)[:-1]]


def test_without_its_runtime_only_what_a_trainjob_sets_is_found():
    workload = workload_of(trainjob({"spec.trainer.image": "a"}), runtime_problem=EvalError("it is not there"))
    validations = [
        {"name": field, "forEach": "workload.containers", "expression": "false", "fieldPath": f"item.path + '.{field}'"}
        for field in ("image", "resources")
    ]
    (report,) = found(workload, policy(kinds=["TrainJob"], validations=validations))
    assert ([finding.rule for finding in report.findings], report.unchecked) == (
        ["image"],
        {"it is not there": ["mine"]},
    )


def denial(field="", **more):
    return Finding("mine", "rule", "Deny", "no", **more).at(parse_path(field))


PULL_SECRET, VOLUME = f"{POD}.imagePullSecrets[0].name", f"{POD}.volumes[0].secret.secretName"
STORED = jobset({"spec.suspend": True, TTL: 5, f"{POD}.imagePullSecrets": FORBIDDEN})
MOUNTED = {f"{POD}.imagePullSecrets": None, f"{POD}.volumes": [{"secret": {"secretName": FORBIDDEN[0]["name"]}}]}
PLACED = {f"{POD}.tolerations": [GPU]}
BOUND = denial(binding="b", format=Format.ADMISSION_POLICY)


USER, KUEUE = Writer.USER, Writer.KUEUE


def ratcheted(changes, findings, stored_findings, writer=USER):
    workload = workload_of(edit(STORED, changes), STORED)
    request = Request("UPDATE", workload.kind.resource, "ml", workload.name, {}, workload.manifest, STORED)
    facts = Facts(request, settings(), ENVIRONMENT, workload, classify(workload, writer, Preemption()))
    judged, comparisons = ratchet(Judged(workload, findings), facts)
    for comparison in comparisons:
        judged = comparison.applied_to(judged, [Judged(version, stored_findings) for version in comparison.versions])
    return [finding.action for finding in judged.findings]


@pytest.mark.parametrize(
    ("changes", "writer", "finding", "comparison", "action"),
    [
        pytest.param({}, USER, denial(), None, "Warn", id="no change"),
        pytest.param(PLACED, KUEUE, denial(), None, "Warn", id="Kueue places it"),
        pytest.param(PLACED, USER, denial(), None, "Deny", id="a user places it"),
        pytest.param({TTL: 6}, KUEUE, denial(), None, "Deny", id="Kueue does more"),
        pytest.param({"spec.suspend": False}, USER, BOUND, BOUND, "Warn", id="a resume"),
        pytest.param({"spec.suspend": False}, USER, denial(), None, "Deny", id="a resume with no comparison"),
        pytest.param(PLACED, USER, BOUND, BOUND, "Deny", id="an edit under a binding"),
        pytest.param(PLACED, USER, denial(TTL), denial(TTL), "Warn", id="the same place and value"),
        pytest.param({TTL: 6}, USER, denial(TTL), denial(TTL), "Deny", id="another value"),
        pytest.param(MOUNTED, USER, denial(VOLUME), denial(PULL_SECRET), "Deny", id="another place"),
        pytest.param(PLACED, USER, denial(TTL), denial(TTL, outcome=Outcome.TIMEOUT), "Deny", id="a timeout"),
    ],
)
def test_which_denials_become_warnings(changes, writer, finding, comparison, action):
    assert ratcheted(changes, [finding], [comparison] if comparison else [], writer) == [action]


def test_one_stored_finding_excuses_one_finding():
    assert ratcheted(PLACED, [denial(TTL), denial(TTL)], [denial(TTL)]) == ["Warn", "Deny"]
