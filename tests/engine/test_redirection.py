"""A mutation that gives a TrainJob another runtime."""

import pytest

from tests.manifests import RUNTIME_POD, at, policy, runtime, trainjob
from tests.reviewing import review, rules

RUNTIMES = [runtime(), runtime({f"{RUNTIME_POD}.containers[0].image": "other:2"}, name="newer")]
MIRROR = {"policies": {"image-mirror": {"enabled": True, "params": {"mirrors": {"docker.io": "hub.example.com"}}}}}


def redirecting(condition):
    patch = f"{condition} ? [JSONPatch{{op: 'replace', path: '/spec/runtimeRef/name', value: 'newer'}}] : []"
    return policy(kinds=["TrainJob"], mutations=[{"name": "runtime", "jsonPatch": patch}])


@pytest.mark.parametrize("named", ["torch", "retired"])
def test_earlier_mutations_see_the_pods_of_the_chosen_runtime_also_on_a_second_call(named):
    rule_set = rules(MIRROR, [redirecting("object.spec.runtimeRef.name != 'newer'")])
    once = review(trainjob({"spec.runtimeRef.name": named}), rule_set, context=RUNTIMES)
    assert (once.findings, once.unchecked) == ([], [])
    assert at(once.object, "spec.runtimeRef.name") == "newer"
    assert at(once.object, "spec.trainer.image") == "hub.example.com/library/other:2"
    twice = review(once.object, rule_set, context=RUNTIMES)
    assert (twice.findings, twice.object["spec"]) == ([], once.object["spec"])


def test_a_choice_by_what_the_first_runtime_holds_stands_too():
    rule_set = rules(None, [redirecting("workload.runtime.metadata.name == 'torch'")])
    once = review(trainjob(), rule_set, context=RUNTIMES)
    twice = review(once.object, rule_set, context=RUNTIMES)
    assert [(at(each.object, "spec.runtimeRef.name"), each.findings) for each in (once, twice)] == [("newer", [])] * 2
