"""Kyverno's ValidatingPolicy and PolicyException. tests/cluster/test_kyverno.py compares with a real API server."""

import re

import pytest

from sandbox import ROOT
from tests.engine.test_mutations import child_of
from tests.manifests import (
    POD,
    admission_policy,
    edit,
    jobset,
    kyverno_exception,
    kyverno_policy,
    replicated_job,
    runtime,
    trainjob,
)
from tests.reviewing import review, rules, summary
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import JOBSETS
from webhook.manifests.document import InputErrors

ON_JOBSETS = ("jobset.x-k8s.io", "jobsets")
OWN_NETWORK = "!object.spec.?hostNetwork.orValue(false)"
ON_HOST = jobset({f"{POD}.hostNetwork": True})
DENIED = ["Deny net/validations[0]"]


def found(manifest, *documents, config=None, **more):
    return summary(review(manifest, rules(config, documents), **more))


def refusal(*documents):
    with pytest.raises(InputErrors) as raised:
        rules(policies=documents)
    return "\n".join(map(str, raised.value.errors))


@pytest.mark.parametrize("version", ["v1alpha1", "v1beta1", "v1"])
def test_each_version_denies_by_default_with_no_binding(version):
    net = kyverno_policy("net", OWN_NETWORK, version=version)
    assert (found(ON_HOST, net), found(jobset(), net)) == (DENIED, [])


def test_a_policy_for_pods_or_jobs_judges_what_a_trainjob_will_become():
    one_pod = kyverno_policy("small", "object.spec.parallelism == 1", on=("batch", "jobs"))
    net = kyverno_policy("net", OWN_NETWORK)
    template = runtime({f"spec.template.{POD}.hostNetwork": True})
    assert sorted(found(trainjob({"spec.trainer.numNodes": 2}), net, one_pod, context=[template])) == [
        *DENIED,
        "Deny small/validations[0]",
    ]


@pytest.mark.parametrize(
    ("spec", "action"),
    [
        ({"validationActions": ["Audit"]}, "Audit"),
        ({"validationActions": ["Audit", "Warn"]}, "Warn"),
        ({"validationActions": ["Warn", "Deny"]}, "Deny"),
        ({"validationActions": []}, "Deny"),
        ({"evaluation": {"admission": {"enabled": False}}}, "Audit"),
        ({"webhookConfiguration": {"timeoutSeconds": 5}, "autogen": {"podControllers": {"controllers": []}}}, "Deny"),
    ],
)
def test_actions(spec, action):
    assert found(ON_HOST, kyverno_policy("net", OWN_NETWORK, **spec)) == [f"{action} net/validations[0]"]


@pytest.mark.parametrize(("background", "count"), [(True, 1), (False, 0)])
def test_audit_leaves_out_a_policy_that_is_not_for_the_background(background, count):
    net = kyverno_policy("net", OWN_NETWORK, evaluation={"background": {"enabled": background}})
    stored = engine.Request("CREATE", JOBSETS, "ml", "llm", {}, ON_HOST, stored=True)
    assert len(engine.validate(stored, rules(policies=[net]), FileCluster()).findings) == count
    assert found(ON_HOST, net) == DENIED


@pytest.mark.parametrize("second", ["false", "object.absent"])
def test_only_the_first_failure_on_each_pod_set_is_reported(second):
    two_jobs = jobset({"spec.replicatedJobs": [replicated_job("a"), replicated_job("b")]})
    assert found(two_jobs, kyverno_policy("p", "true", second, "false")) == ["Deny p/validations[1]"] * 2


def test_an_old_violation_does_not_hide_a_new_one():
    both = kyverno_policy("p", "false", "!has(object.metadata.labels)", on=ON_JOBSETS)
    assert found(jobset({"metadata.annotations.a": "b"}), both, old=jobset()) == ["Warn p/validations[0]"]
    assert found(jobset({"metadata.labels.a": "b"}), both, old=jobset()) == ["Deny p/validations[1]"]


def test_a_job_that_breaks_a_newer_policy_can_be_stopped_and_resumed():
    never = kyverno_policy("p", "false", on=ON_JOBSETS), kyverno_policy("net", OWN_NETWORK)
    stopped = edit(ON_HOST, {"spec.suspend": True})
    assert found(stopped, *never, old=ON_HOST) == found(ON_HOST, *never, old=stopped) == ["Warn p/validations[0]"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"message": "fixed"}, "fixed"),
        ({"message": "fixed", "messageExpression": "'of\\n' + object.kind"}, "of JobSet"),
        ({"message": "fixed", "messageExpression": "object.absent"}, "its messageExpression: no such key: absent"),
        ({"messageExpression": "object.spec"}, "its messageExpression gives map, not a string"),
        ({}, "validations[0] failed: 1 > 2"),
    ],
)
def test_messages(fields, message):
    failing = kyverno_policy("p", {"expression": "1 > 2"} | fields, on=ON_JOBSETS)
    (finding,) = review(jobset(), rules(policies=[failing])).findings
    assert finding.message.endswith(message)


def test_under_ignore_an_error_is_unchecked():
    verdict = review(jobset(), rules(policies=[kyverno_policy("p", "object.absent", failurePolicy="Ignore")]))
    assert verdict.findings == []
    assert "no such key: absent (failurePolicy is Ignore)" in verdict.unchecked[0]


def test_a_match_condition_sees_the_namespace():
    condition = {"name": "prod", "expression": "namespaceObject.metadata.labels.tier == 'prod'"}
    net = kyverno_policy("net", OWN_NETWORK, matchConditions=[condition])
    for tier, expected in (("prod", DENIED), ("dev", [])):
        metadata = {"name": "ml", "namespace": "", "labels": {"tier": tier}}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        assert found(ON_HOST, net, namespace="ml", context=[namespace]) == expected


def test_a_namespaced_policy_holds_in_its_namespace_alone():
    strict, lax = kyverno_policy("net", OWN_NETWORK, namespace="a"), kyverno_policy("net", "true", namespace="b")
    assert [found(ON_HOST, strict, lax, namespace=name) for name in "abc"] == [["Deny a/net/validations[0]"], [], []]
    verdict = review(runtime(kind="ClusterTrainingRuntime"), rules(policies=[strict]), namespace="")
    assert (verdict.findings, verdict.unchecked) == ([], [])


def controller(kind, pod):
    template = {"template": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": []} | pod}}
    spec = {"jobTemplate": {"spec": template}} if kind == "CronJob" else template
    api_version = "batch/v1" if kind.endswith("Job") else "apps/v1"
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec}


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"])
def test_a_policy_for_pods_covers_kubernetes_controllers(kind):
    net = kyverno_policy("net", OWN_NETWORK, "object.metadata.labels.app + object.metadata.namespace == 'adefault'")
    native = admission_policy("native", "false", on=("", "pods"))
    assert found(controller(kind, {"hostNetwork": True}), net, *native) == DENIED
    assert found(controller(kind, {}), net, *native) == []


def test_a_job_is_judged_once_when_its_kind_is_on():
    job = controller("Job", {"hostNetwork": True})
    config = {"workloadKinds": ["Job"], "policies": {"pod-structure": {"enabled": False}}}
    assert found(job, kyverno_policy("net", OWN_NETWORK), config=config) == DENIED


@pytest.mark.parametrize(
    "spec",
    [
        {"autogen": {"podControllers": {"controllers": ["jobs"]}}},
        {"autogen": {"podControllers": {"controllers": []}}},
        {"match": {"objectSelector": {"matchLabels": {"app": "a"}}}},
    ],
)
def test_a_narrower_policy_leaves_a_deployment_alone(spec):
    assert found(controller("Deployment", {"hostNetwork": True}), kyverno_policy("net", OWN_NETWORK, **spec)) == []


IS_LLM = "object.metadata.name.startsWith('llm-')"


@pytest.mark.parametrize(
    ("exception", "expected"),
    [
        (kyverno_exception("e", "net", IS_LLM), []),
        (kyverno_exception("e", "net"), []),
        (kyverno_exception("e", "net", IS_LLM, "request.namespace == 'other'"), DENIED),
        (kyverno_exception("e", "net", "object.absent", "false"), DENIED),
        (kyverno_exception("e", "net", IS_LLM, expiresAt="2999-01-01T00:00:00Z"), []),
        (kyverno_exception("e", "net", IS_LLM, expiresAt="2001-01-01T02:00:00+02:00"), DENIED),
        (kyverno_exception("e", "other", IS_LLM), DENIED),
        (kyverno_exception("e", "net", IS_LLM, kind="NamespacedValidatingPolicy"), DENIED),
        (kyverno_exception("e", "net", IS_LLM, images=["trainer:1"]), DENIED),
        (kyverno_exception("e", "net", "object.absent"), ["Deny net/exception exceptions/e", *DENIED]),
    ],
)
def test_exceptions(exception, expected):
    assert found(ON_HOST, kyverno_policy("net", OWN_NETWORK), exception) == expected


def test_an_exception_expires_while_the_policies_stay_loaded(monkeypatch):
    exception = kyverno_exception("e", "net", expiresAt="2999-01-01T00:00:00Z")
    loaded = rules(policies=[kyverno_policy("net", OWN_NETWORK), exception])
    assert review(ON_HOST, loaded).annotations == {("net", "exception"): ["exceptions/e"]}
    monkeypatch.setattr("time.time", lambda: 4e10)
    assert summary(review(ON_HOST, loaded)) == DENIED


@pytest.mark.parametrize(
    ("condition", "more", "is_told"),
    [(IS_LLM, {}, True), ("false", {}, False), ("object.absent", {}, False), (IS_LLM, {"images": ["a:1"]}, False)],
)
def test_a_denial_says_when_an_exception_that_would_have_lifted_the_policy_has_expired(condition, more, is_told):
    exception = kyverno_exception("e", "net", condition, expiresAt="2001-01-01T01:00:00+02:00", **more)
    (finding,) = review(ON_HOST, rules(policies=[kyverno_policy("net", OWN_NETWORK), exception])).findings
    assert finding.message.endswith("(an exception to this expired on 2000-12-31)") == is_told


def test_a_broken_exception_does_not_undo_one_that_matches():
    exceptions = kyverno_exception("a", "net", "object.absent"), kyverno_exception("b", "net", IS_LLM)
    assert found(ON_HOST, kyverno_policy("net", OWN_NETWORK), *exceptions) == []


@pytest.mark.parametrize(("field", "variable"), [("images", "allowedImages"), ("allowedValues", "allowedValues")])
def test_a_policy_reads_what_the_matching_exceptions_allow(field, variable):
    listed = kyverno_policy(
        "net",
        "object.spec.containers.all(c, c.image in variables.allowed)",
        variables=[{"name": "allowed", "expression": f"exceptions.{variable}"}],
    )
    other, ours = (kyverno_exception(name, "net", IS_LLM, **{field: [f"{name}:1"]}) for name in ("other", "trainer"))
    assert found(jobset(), listed) == found(jobset(), listed, other) == DENIED
    assert found(jobset(), listed, other, ours) == []
    assert found(jobset(name="small"), listed, other, ours) == DENIED


def test_an_exception_for_a_trainjobs_pods_holds_when_trainer_writes_them():
    exception = kyverno_exception("e", "net", "object.metadata.name.startsWith('tune-')")
    loaded = rules(policies=[kyverno_policy("net", OWN_NETWORK), exception])
    child = child_of(trainjob(), runtime({f"spec.template.{POD}.hostNetwork": True}), loaded)
    assert child["kind"] == "JobSet"


def test_an_exception_that_does_nothing_gets_a_notice():
    exceptions = kyverno_exception("a", "nett"), kyverno_exception("b", "net", expiresAt="2001-01-01T00:00:00Z")
    typo, expired = rules(policies=[kyverno_policy("net", OWN_NETWORK), *exceptions]).notices
    assert "does nothing for ValidatingPolicy 'nett'" in typo
    assert "did you mean 'net'" in typo
    assert "exceptions/b has expired" in expired


@pytest.mark.parametrize(
    ("expression", "library"),
    [
        ("resource.Get('v1', 'configmaps', 'a', 'b') != null", "resource"),
        ("resource.List('v1', 'pods', '').items.all(p, true)", "resource"),
        ("http.Get('https://example.com').ok", "http"),
        ("image(object.spec.containers[0].image).registry() == 'a'", "image"),
        ("parseServiceAccount(request.userInfo.username).Name == 'a'", "user"),
        ("regex.replace('a', 'b', 'c') == 'a'", "regex"),
        ("cel.bind(a, true, a)", "cel"),
    ],
)
def test_kyvernos_own_libraries_are_refused_by_name_in_any_format(expression, library):
    for documents in ([kyverno_policy("p", expression)], admission_policy("p", expression)):
        assert f"Kyverno's {library} library" in refusal(*documents)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("objcet.Get('a')", "unknown variable 'objcet'; did you mean 'object'?"),
        ("strings.quot('a') == ''", "unknown function 'strings.quot'; did you mean 'strings.quote'?"),
        ("['a'].all(image, image.startWith('a'))", "unknown function 'startWith'"),
        ("params.a", "unknown variable 'params'"),
        ("authorizer.path('/').check('get').allowed()", "unknown variable 'authorizer'"),
        ("size(exceptions.images) > 0", "exceptions has no field 'images'"),
    ],
)
def test_other_mistakes_in_expressions(expression, problem):
    assert problem in refusal(kyverno_policy("p", expression))


PLAIN = kyverno_policy("p", "true")


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        (PLAIN | {"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy"}, "write it as a ValidatingPolicy"),
        (PLAIN | {"apiVersion": "kyverno.io/v2", "kind": "PolicyException"}, "for Kyverno's older language"),
        (PLAIN | {"kind": "GeneratingPolicy"}, "leave this to Kyverno"),
        (PLAIN | {"apiVersion": "policies.kyverno.io/v2"}, "has no version v2"),
        (PLAIN | {"kind": "NamespacedValidatingPolicy"}, "needs metadata.namespace"),
        (edit(PLAIN, {"spec.evaluation.mode": "JSON", "spec.matchConstraints": None}), "mode JSON is for data"),
        (edit(PLAIN, {"spec.validationActions": ["Enforce"]}), "cannot be 'Enforce'"),
        (edit(PLAIN, {"spec.paramKind.kind": "ConfigMap"}), "unknown key 'paramKind'"),
        (edit(PLAIN, {"metadata": None}), "needs 'metadata'"),
        (kyverno_exception("e", "p", expiresAt="soon"), "expiresAt must be a time"),
        (kyverno_exception("e", "p", "variables.a"), "variables has no field 'a'"),
    ],
)
def test_what_cannot_run_is_an_error_that_says_why(document, problem):
    assert problem in refusal(document)


def test_the_example_in_the_docs_is_listed_and_works(traingate, write):
    text = "---\n".join(
        re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/reference/kyverno.md").read_text(), re.DOTALL)[:2]
    )
    flags = "-p", write("policies.yaml", text)
    assert "PolicyException platform/rdma" in traingate("policies", *flags).out
    job = write("job.yaml", ON_HOST)
    assert [traingate("check", job, *flags, "-n", name).status for name in ("ml", "rdma-lab")] == [1, 0]
