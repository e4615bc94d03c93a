"""Expand, evaluate and tolerate, each by itself: from data to data, with no cluster and no review."""

import math

import pytest
from webhook.engine.tolerate import Judged, Precedents, Writer, tolerate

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
from webhook.engine.request import Request
from webhook.engine.verdict import Outcome
from webhook.paths import parse_path
from webhook.policy.model import Format
from webhook.scheduling.markers import Preemption
from webhook.view import Environment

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
    workload = workload_of(trainjob({"spec.trainer.image": "mine:2"}), template=workload_of(runtime()))
    own, child, pod = targets(workload, settings(rule("true"), *ON_PODS))
    assert [target.request.resource.kind for target in (own, child, pod)] == ["TrainJob", "JobSet", "Pod"]
    assert at(child.request.object, f"{POD}.containers[0].image") == "mine:2"
    assert at(pod.request.object, "spec.containers[0].imagePullPolicy") == "IfNotPresent"
    assert at(pod.request.object, "metadata.ownerReferences[0].name") == "tune-node-0"
    image = workload.origin((*pod.derivation.path, "spec", "containers", 0, "image"))
    assert image.path == ("spec", "trainer", "image")


def test_what_no_policy_is_about_is_not_built():
    workload = workload_of(trainjob(), template=workload_of(runtime()))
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
    workload = workload_of(trainjob({"spec.trainer.image": "a"}), template_problem=EvalError("it is not there"))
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


@pytest.mark.parametrize(
    ("changes", "role", "finding", "precedent", "action"),
    [
        pytest.param({}, "", denial(), None, "Warn", id="no change"),
        pytest.param(PLACED, "kueue", denial(), None, "Warn", id="Kueue places it"),
        pytest.param(PLACED, "", denial(), None, "Deny", id="a user places it"),
        pytest.param({TTL: 6}, "kueue", denial(), None, "Deny", id="Kueue does more"),
        pytest.param({"spec.suspend": False}, "", BOUND, BOUND, "Warn", id="a resume"),
        pytest.param({"spec.suspend": False}, "", denial(), None, "Deny", id="a resume with no precedent"),
        pytest.param(PLACED, "", BOUND, BOUND, "Deny", id="an edit under a binding"),
        pytest.param(PLACED, "", denial(TTL), denial(TTL), "Warn", id="the same place and value"),
        pytest.param({TTL: 6}, "", denial(TTL), denial(TTL), "Deny", id="another value"),
        pytest.param(MOUNTED, "", denial(VOLUME), denial(PULL_SECRET), "Deny", id="another place"),
        pytest.param(PLACED, "", denial(TTL), denial(TTL, outcome=Outcome.TIMEOUT), "Deny", id="a timeout"),
    ],
)
def test_what_is_tolerated(changes, role, finding, precedent, action):
    workload = workload_of(edit(STORED, changes), STORED)
    precedents = Precedents(stored=Judged(workload.old, [precedent] if precedent else []))
    (result,) = tolerate(Judged(workload, [finding]), lambda: precedents, Writer(role), Preemption())
    assert result.action == action


def test_one_precedent_excuses_one_finding():
    workload = workload_of(edit(STORED, PLACED), STORED)
    precedents = Precedents(stored=Judged(workload.old, [denial(TTL)]))
    results = tolerate(Judged(workload, [denial(TTL), denial(TTL)]), lambda: precedents, Writer(), Preemption())
    assert [finding.action for finding in results] == ["Warn", "Deny"]
