"""A field that the schemas do not have gets a warning at load, and a field that may exist gets none."""

import pathlib
import time

import pytest

from tests.manifests import POD, admission_policy, jobset, kyverno_policy, policy
from tests.reviewing import rules
from webhook.policy.loading import BUILTIN_FOLDER, Sources, load

MISSPELT = """\
apiVersion: traingate.dev/v1alpha1
kind: Policy
metadata: {name: own-network}
spec:
  validations:
    - name: network
      forEach: workload.pods
      expression: >-
        item.count > 0 &&
        !has(item.spec.hostNetwok)
"""


def warnings(*documents):
    """Without the file and the line."""
    return [text.split(": ", 1)[1] for each in rules(None, documents, False).policies for text in each.warnings]


def of_rule(expression, each=None, **spec):
    rule = {"name": "a", "expression": expression} | ({"forEach": each} if each else {})
    return warnings(policy(validations=[rule], **spec))


def of_defaults(expression, each=None, **spec):
    mutation = {"name": "a", "defaults": expression} | ({"forEach": each} if each else {})
    return warnings(policy(mutations=[mutation], **spec))


def variables(**expressions):
    return [{"name": name, "expression": expression} for name, expression in expressions.items()]


def test_the_policy_still_loads_and_the_warning_has_its_line(traingate, write):
    file = write("policy.yaml", MISSPELT)
    expected = (
        f"note: {file}:10: spec.validations[0].expression: item.spec has no field 'hostNetwok';"
        " did you mean 'hostNetwork'?\n"
    )
    for command in (("check", write("job.yaml", jobset({f"{POD}.hostNetwork": True}))), ("policies",)):
        ran = traingate(*command, "-p", file)
        assert (ran.status, ran.err) == (0, expected)


@pytest.mark.parametrize(
    ("expression", "meant"),
    [
        ("object.metadata.lables.team == 'a'", "labels"),
        ("oldObject.?spec.?suspnd.orValue(false)", "suspend"),
        ("object['spec']['replicatedJob'].size() > 0", "replicatedJobs"),
        ("'ttlSecondsAfterFinish' in object.spec", "ttlSecondsAfterFinished"),
        ("has(namespaceObject.metadata.anotations)", "annotations"),
        ("object.spec.replicatedJobs[0].template.spec.paralelism > 1", "parallelism"),
        ("workload.pods.all(p, p.spec.containers.all(c, c.imag != ''))", "image"),
        ("workload.pods.all(i, p, has(p.spec.tolerasions))", "tolerations"),
        ("workload.pods.filter(p, p.count > 1).map(p, p.spec).exists(s, s.hostPid)", "hostPID"),
        ("workload.pods.map(p, p.spec.?volumes.orValue([])).flatten().all(v, !has(v.hostpath))", "hostPath"),
        ("workload.pods.map(p, {'s': p.spec}).all(m, m.s.hostIpc)", "hostIPC"),
        ("workload.pods.all(p, (p.spec.containers + p.spec.initContainers).all(c, has(c.comand)))", "command"),
        ("workload.pods.first().optMap(p, p.spec.nodeSelecter).hasValue()", "nodeSelector"),
        ("workload.containers.all(c, !c.spec.privileged)", "securityContext.privileged"),
        ("workload.podsByJob['a'].spec.shedulerName == ''", "schedulerName"),
        ("workload.jobSet.failurPolicy.maxRestarts > 1", "failurePolicy"),
        ("workload.runtime.spec.mlPolicy.numNode > 1", "numNodes"),
        ("(workload.suspended ? object : oldObject).metadata.nam == ''", "name"),
    ],
)
def test_a_misspelt_field(expression, meant):
    (warning,) = of_rule(expression)
    assert warning.endswith(f"did you mean '{meant}'?")


def test_fields_are_followed_through_variables_into_each_expression():
    rule = {"name": "a", "forEach": "variables.big", "expression": "has(item.resorces)"}
    rule |= {"messageExpression": "item.nme", "fieldPath": "item.imge"}
    found = warnings(
        policy(
            variables=variables(specs="workload.containers.map(c, c.spec)", big="variables.specs.filter(s, s.ty)"),
            matchConditions=[{"name": "a", "expression": "variables.big[0].stdn"}],
            validations=[rule],
            mutations=[{"name": "a", "forEach": "variables.big", "jsonPatch": "[JSONPatch{op: item.arg}]"}],
        )
    )
    assert [(text.split(":")[0], text.split("'")[1]) for text in found] == [
        ("spec.variables[1].expression", "ty"),
        ("spec.matchConditions[0].expression", "stdn"),
        ("spec.validations[0].expression", "resorces"),
        ("spec.validations[0].messageExpression", "nme"),
        ("spec.validations[0].fieldPath", "imge"),
        ("spec.mutations[0].jsonPatch", "arg"),
    ]


def test_a_list_is_not_taken_for_its_items():
    (warning,) = of_rule("item.spec.containers.image != ''", "workload.pods")
    assert "item.spec.containers is a list, so it has no field 'image'; go through its items" in warning


@pytest.mark.parametrize(
    "expression",
    [
        "object.metadata.labels.anything == object.metadata.annotations['a/b']",
        "workload.pods.all(p, has(p.spec.nodeSelector.pool) && has(p.metadata.labels.team))",
        "workload.containers.all(c, c.spec.resources.limits.cpu == c.spec.resources.requests['acme.io/fpga'])",
        "object.metadata.ownerReferences.all(o, o.controller) && has(object.metadata.creationTimestamp)",
        "has(object.spec.runtimeRef) || has(object.spec.replicatedJobs) || has(object.spec.mlPolicy)",
        "has(object.spec.podTemplateOverrides)",
        "object.status.anything.at.all",
        "workload.gpus > 0 && workload.requests.cpu == workload.requests['acme.io/fpga']",
        "workload.pods.all(p, p.maySpot || p.gpus > 0 || has(p.requests.memory))",
        "params.limits.unlisted.gpus > 0",
        "request.userInfo.extra.scopes.size() > 0 && request.options.fieldManager == ''",
        "workload.changes.all(c, c.new.whatever)",
        "workload.pods.all(p, dyn(p.spec).fromNextYear)",
        "workload.pods.all(object, object.count > 0)",
        "{'a': 1}[?'b'].hasValue()",
        "workload.containers.all(c, 'sh' in c.spec.command)",
        "workload.pods.all(p, p.spec.?securityContext.orValue({}).?runAsUser.hasValue())",
    ],
)
def test_what_may_exist_gets_no_warning(expression):
    assert of_rule(expression, params={"limits": {"a": 1}}) == []


@pytest.mark.parametrize(
    ("kinds", "is_unknown"),
    [(["JobSet"], True), (["Job"], True), (["JobSet", "TrainJob"], False), (["RayJob"], False), (["*"], False)],
)
def test_a_field_needs_to_be_in_only_one_of_the_policys_kinds(kinds, is_unknown):
    assert bool(of_rule("has(object.spec.trainer)", kinds=kinds)) == is_unknown


@pytest.mark.parametrize(
    ("on", "is_unknown"),
    [(("", "pods"), True), (("apps", "deployments"), True), (("acme.io", "pods"), False), (("*", "*"), False)],
)
def test_an_admission_policy_is_checked_against_what_it_matches(on, is_unknown):
    assert bool(warnings(*admission_policy("a", "has(object.spec.hostNetwok)", on=on))) == is_unknown


def test_what_is_looked_up_can_have_any_field():
    reads = [{"apiVersion": "acme.io/v1", "kind": "Budget"}]
    expression = "cluster.get('Budget', 'a', 'b').?spec.?gpus.hasValue() || cluster.list('Budget', 'a').all(b, b.open)"
    assert of_rule(expression, reads=reads) == []


def test_a_kyverno_policy_is_checked_too_but_not_its_exceptions():
    (warning,) = warnings(kyverno_policy("a", "object.spec.containers.all(c, c.imge in exceptions.allowedImages)"))
    assert warning.endswith("did you mean 'image'?")


def test_params_of_a_kind_without_a_schema_can_have_any_field():
    limits = {"apiVersion": "acme.io/v1", "kind": "Limits"}
    assert warnings(*admission_policy("a", "params.spec.gpus > params.floor", paramKind=limits)) == []


@pytest.mark.parametrize(
    ("expression", "each", "meant"),
    [
        ("{'spec': {'priorityClasName': 'a'}}", "workload.pods", "priorityClassName"),
        ("{'volumes': [{'name': 'a', 'emptydir': {}}]}", "workload.pods", "emptyDir"),
        ("{'env': [{'name': 'A', 'valeu': 'b'}]}", "workload.containers", "value"),
        ("item.name == 'a' ? {'replica': 2} : {}", "workload.jobs", "replicas"),
        ("{'metadata': {'label': {'a': 'b'}}}", None, "labels"),
    ],
)
def test_a_misspelt_key_of_defaults(expression, each, meant):
    (warning,) = of_defaults(expression, each)
    assert warning.endswith(f"did you mean '{meant}'?")


@pytest.mark.parametrize(
    ("expression", "each"),
    [
        ("{'metadata': {'labels': {'a': 'b'}}, 'spec': {'hostIPC': true}, 'hostPID': true}", "workload.pods"),
        ("{'spec': {'resources': {'limits': {'acme.io/fpga': 1}}}, 'tty': true}", "workload.containers"),
        ("{'anything': 1}", "workload.pods.map(p, {'pointer': p.pointer + '/spec/affinity', 'spec': p.spec})"),
        ("{'spec': {'ttlSecondsAfterFinished': 5, 'failurePolicy': {'maxRestarts': 1}, 'trainer': {}}}", None),
    ],
)
def test_defaults_that_fit_get_no_warning(expression, each):
    assert of_defaults(expression, each, kinds=["TrainJob"]) == []


@pytest.mark.parametrize("folder", [BUILTIN_FOLDER, pathlib.Path(__file__).parents[2] / "examples/policies"])
def test_our_own_policies_have_no_warning(folder):
    policies = load(Sources([str(folder)], None, False)).policies
    assert policies
    assert [text for each in policies for text in each.warnings] == []


def test_variables_that_double_each_other_are_gone_through_once():
    doubling = {f"v{n}": f"{{'a': variables.v{n - 1}, 'b': variables.v{n - 1}}}" for n in range(1, 60)}
    started = time.process_time()
    (warning,) = of_rule("variables.v59" + ".a" * 59 + ".nmae", variables=variables(v0="object.metadata", **doubling))
    assert "did you mean 'name'" in warning
    assert time.process_time() - started < 5


def test_very_many_mistakes_are_counted():
    found = of_rule(" && ".join(f"has(object.spec.field{number})" for number in range(500)))
    assert len(found) == 21
    assert "480 more" in found[-1]


def test_a_policy_with_a_namespace_holds_everywhere_and_says_so(traingate, write):
    document = policy(validations=[{"name": "never", "expression": "false"}])
    document["metadata"]["namespace"] = "speech"
    job = write("job.yaml", jobset({"metadata.namespace": "robotics"}))
    ran = traingate("check", job, "-p", write("policy.yaml", document))
    assert ran.status == 1
    assert "policy.yaml:5: a Policy ignores metadata.namespace" in ran.err
    assert "for 'speech' alone, make it a NamespacedPolicy" in ran.err
