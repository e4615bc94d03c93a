"""`reads` with `cluster.get` and `cluster.list`, and params that are not in a policy folder."""

import json

import pytest

from tests.manifests import admission_policy, at, jobset, policy
from tests.reviewing import review, rules, summary
from webhook.manifests.document import InputErrors

CONFIG_MAPS = {"apiVersion": "v1", "kind": "ConfigMap"}


def config_map(name, namespace="default", labels=None, **data):
    return CONFIG_MAPS | {"metadata": {"name": name, "namespace": namespace, "labels": labels or {}}, "data": data}


def showing(expression, reads=(CONFIG_MAPS,)):
    """A policy whose one finding is the value of the expression."""
    rule = {
        "name": "show",
        "expression": f"size([{expression}]) == 0",
        "messageExpression": f"'%s'.format([{expression}])",
    }
    return rules(policies=[policy(reads=list(reads), validations=[rule])], builtin=False)


CONTEXT = [config_map("b", team="two"), config_map("a", team="one"), config_map("a", "other", team="three")]


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("cluster.get('ConfigMap', request.namespace, 'a').value().data.team", "one"),
        ("cluster.get('ConfigMap', 'other', 'a').?data.team.orValue('none')", "three"),
        ("cluster.get('ConfigMap', 'other', 'b').hasValue()", "false"),
        ("cluster.get('ConfigMap', '', 'a').hasValue()", "false"),
        ("cluster.get('ConfigMap', 'default', '').hasValue()", "false"),
        ("cluster.list('ConfigMap', 'default').map(c, c.data.team).join(' ')", "one two"),
        ("cluster.list('ConfigMap', '').map(c, c.data.team).join(' ')", "one two three"),
        ("size(cluster.list('ConfigMap', '../default'))", "0"),
    ],
)
def test_a_policy_looks_up_what_the_context_holds(expression, shown):
    assert [finding.message for finding in review(jobset(), showing(expression), context=CONTEXT).findings] == [shown]


def test_a_kind_that_nobody_gave_leaves_the_policy_unchecked():
    verdict = review(jobset(), showing("cluster.get('ConfigMap', 'default', 'a').hasValue()"))
    assert verdict.findings == []
    assert verdict.unchecked == [
        "no ConfigMaps are available (give them with --context, or use a cluster), "
        "so these were not checked in full: mine"
    ]


def test_a_secret_shows_only_its_metadata():
    copy = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "owner": "ml"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "annotations": copy}}
    secret |= {"data": {"a": "hunter2"}, "stringData": {"b": "hunter2"}}
    rule_set = showing("cluster.list('Secret', 'default')", [{"apiVersion": "v1", "kind": "Secret"}])
    (finding,) = review(jobset(), rule_set, context=[secret]).findings
    assert "owner" in finding.message
    assert "hunter2" not in finding.message


@pytest.mark.parametrize(
    ("kind", "reads", "problem"),
    [
        (
            "Configmap",
            [CONFIG_MAPS],
            "'Configmap' is not among the kinds that this policy reads; did you mean 'ConfigMap'",
        ),
        ("Node", [], "add {apiVersion: ..., kind: Node} to spec.reads"),
        ("ConfigMap", [CONFIG_MAPS, CONFIG_MAPS], "two reads are named 'ConfigMap'; keep one"),
        ("ConfigMap", [CONFIG_MAPS | {"apiVersion": "../v1"}], "give a version, after its group"),
    ],
)
def test_an_undeclared_kind_is_refused_at_load(kind, reads, problem):
    with pytest.raises(InputErrors) as raised:
        showing(f"cluster.list('{kind}', '')", reads)
    assert problem in str(raised.value)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("cluster.list('Sec' + 'ret', 'ops')", "this policy cannot look up 'Secret'; add that kind to its reads"),
        ("cluster.list('ConfigMap', '')", "this policy reads ConfigMaps in namespace 'ops' only"),
    ],
)
def test_what_is_not_declared_cannot_be_read_by_a_computed_name(expression, problem):
    (finding,) = review(jobset(), showing(expression, [CONFIG_MAPS | {"namespace": "ops"}]), context=CONTEXT).findings
    assert (finding.action, finding.message) == ("Deny", f"could not be evaluated: {problem}")


def test_a_mutation_takes_its_value_from_a_lookup():
    label = "{'metadata': {'labels': {'team': cluster.get('ConfigMap', request.namespace, 'a').value().data.team}}}"
    rule_set = rules(policies=[policy(reads=[CONFIG_MAPS], mutations=[{"name": "team", "defaults": label}])])
    assert at(review(jobset(), rule_set, context=CONTEXT).object, "metadata.labels.team") == "one"


def with_params(reference, if_not_found="Deny", kind=CONFIG_MAPS):
    rule = {"expression": "false", "messageExpression": "params.data.team"}
    binding = {"paramRef": reference | {"parameterNotFoundAction": if_not_found}}
    return admission_policy("limits", rule, binding=binding, paramKind=kind)


@pytest.mark.parametrize(
    ("reference", "in_folder", "used"),
    [
        ({"name": "a"}, [], ["one"]),
        ({"name": "a", "namespace": "other"}, [], ["three"]),
        ({"selector": {}}, [], ["one", "two"]),
        ({"name": "a"}, [config_map("a", team="folder")], ["folder"]),
        ({"name": "a"}, [config_map("z", team="folder")], ["one"]),
    ],
)
def test_params_come_from_a_folder_first_and_else_from_the_context(reference, in_folder, used):
    verdict = review(jobset(), rules(policies=with_params(reference) + in_folder, builtin=False), context=CONTEXT)
    assert [finding.message for finding in verdict.findings] == used


@pytest.mark.parametrize(
    ("action", "context", "findings", "is_unchecked"),
    [
        ("Deny", CONTEXT, ["Deny limits/params"], False),
        ("Deny", [], ["Deny limits/params"], False),
        ("Allow", CONTEXT, [], False),
        ("Allow", [], [], True),
    ],
)
def test_params_that_are_nowhere(action, context, findings, is_unchecked):
    verdict = review(jobset(), rules(policies=with_params({"name": "z"}, action), builtin=False), context=context)
    assert (summary(verdict), bool(verdict.unchecked)) == (findings, is_unchecked)


def test_check_finds_a_cluster_scoped_param_in_the_context_by_its_crd(traingate, write):
    kind = {"apiVersion": "example.com/v1", "kind": "Limits"}
    spec = {"group": "example.com", "names": {"kind": "Limits"}, "scope": "Cluster"}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "l"},
        "spec": spec,
    }
    context = write("context.yaml", crd, kind | {"metadata": {"name": "all"}, "data": {"team": "everyone"}})
    policies = write("policies.yaml", *with_params({"name": "all"}, kind=kind))
    job = write("job.yaml", jobset({"metadata.namespace": "ml"}))
    result = traingate("check", job, "-p", policies, "--context", context, "--no-builtin", "-o", "json")
    assert [finding["message"] for finding in json.loads(result.out)["results"][0]["findings"]] == ["everyone"]


def test_eval_looks_up_any_kind_in_the_context(traingate, write):
    given = "-f", write("job.yaml", jobset()), "--context", write("context.yaml", *CONTEXT)
    assert traingate("eval", "cluster.get('ConfigMap', 'other', 'a').value().data.team", *given).json() == "three"
    assert "no Nodes are available" in traingate("eval", "cluster.list('Node', '')", *given).err
