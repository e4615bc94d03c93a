import pytest

from sandbox import ROOT
from tests.manifests import config, policy
from webhook.cluster.inventory import keeping
from webhook.offline import suites
from webhook.policy.loading import Sources, load
from webhook.policy.needs import every_field, needed_fields

OFF, ON = {"enabled": False}, {"enabled": True}
READERS = ("pod-admission", "queue", "node-fit", "references")
NO_RULES = {"rules": dict.fromkeys(("selector", "pod", "gang", "topology"), OFF)}


@pytest.fixture
def watched(write):
    def plurals(settings, *policies):
        files = [str(write("policies.yaml", *policies))] if policies else []
        rules = load(Sources(files, str(write("config.yaml", config(settings)))))
        return {resource.plural for resource in needed_fields(rules)}

    return plurals


def override(settings):
    return {"namespaces": ["a"], "policies": {"node-fit": settings}}


@pytest.mark.parametrize(
    ("base", "overrides", "is_watched"),
    [
        ({}, [], True),
        (OFF, [], False),
        (NO_RULES, [], False),
        ({}, [OFF], True),
        (OFF, [ON], True),
        (OFF, [{"action": "Warn"}], False),
        (OFF | NO_RULES, [ON, {"rules": {"gang": ON}}], True),
    ],
)
def test_a_kind_is_watched_if_a_rule_needs_it_in_any_namespace(watched, base, overrides, is_watched):
    settings = {"policies": {"node-fit": base}, "overrides": [override(own) for own in overrides]}
    assert ("nodes" in watched(settings)) == is_watched


def test_it_follows_what_a_rule_reads_and_not_its_policys_name(watched):
    def own(expression):
        variables = [{"name": "found", "expression": expression}]
        return policy(variables=variables, validations=[{"name": "a", "expression": "variables.found != null"}])

    none = {"policies": dict.fromkeys(READERS, OFF)}
    assert watched(none) == watched(none, own("workload.obstacles.podStructure")) == set()
    assert watched(none, own("workload.obstacles.nodeFit.gang")) & {"nodes", "secrets"} == {"nodes"}
    assert watched(none, own("workload.obstacles")) >= {"nodes", "secrets"}


@pytest.mark.parametrize("name", READERS)
def test_the_fields_that_a_watch_keeps_are_enough_for_each_case_of_a_policy(name):
    file = str(ROOT / "policies" / name / "tests.yaml")
    policies = suites.policies_beside(file, None)
    # A real Secret's keys are never seen, so cases about them need all of it.
    trims = {resource.kind: keeping(fields) for resource, fields in every_field().items() if resource.kind != "Secret"}
    for case in suites.read_cases(file):
        context = [trims.get(item["kind"], dict)(item) for item in case.fields.get("context", ())]
        trimmed = case._replace(fields=case.fields | {"context": context})
        assert suites.run(trimmed, policies).failures == [], case.fields["name"]
