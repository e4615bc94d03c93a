"""Policies in words, for `traingate policies` and the catalogue in the docs."""

import os
import re
from typing import NamedTuple

from webhook.cluster.interface import TRAINING_KINDS
from webhook.manifests.document import InputError, InputErrors
from webhook.offline import suites
from webhook.paths import Json
from webhook.policy.config_files import TESTS_FILE
from webhook.policy.model import ALL_KINDS, Policy, Rule
from webhook.preflight.finders import FINDERS

_ALWAYS_ON = "JobSet, TrainJob, runtimes"
_OBSTACLES = re.compile(r"workload\.obstacles\.(\w+)\.(\w+)")


class Example(NamedTuple):
    name: str
    findings: list[Json]


def applies_to(policy: Policy) -> str:
    names, operations = list(policy.kinds), list(policy.operations)
    if not names:
        rules = policy.matches[0]["resourceRules"]
        kinds = {resource.plural: kind for kind, resource in TRAINING_KINDS.items()}
        names = list(dict.fromkeys(kinds.get(plural, plural) for rule in rules for plural in rule["resources"]))
        operations = list(dict.fromkeys(operation for rule in rules for operation in rule["operations"]))
    what = _ALWAYS_ON if set(names) == TRAINING_KINDS.keys() else ", ".join(names)
    if ALL_KINDS in policy.kinds:
        count = len(policy.matches[0]["resourceRules"]) if policy.matches else None
        what = _ALWAYS_ON if count == len(TRAINING_KINDS) else "every kind that is on"
    return what if len(operations) > 1 or operations == ["*"] else f"{what}, on {operations[0]}"


def examples_of(policy: Policy) -> list[Example]:
    """The name and expected findings of each case in the tests beside it."""
    if not os.path.isfile(policy.file):
        return []
    try:
        cases = suites.read_cases(os.path.join(os.path.dirname(policy.file), TESTS_FILE))
    except (InputError, InputErrors):
        return []
    if cases[0].suite.value.get("policy", policy.name) not in (policy.name, policy.own_name):
        return []
    return [Example(case.fields["name"], case.fields.get("findings", [])) for case in cases]


def examples_to_show(policy: Policy, only_rule: str | None) -> list[Example]:
    """Those that tell a reader something: a case need not give the message that it expects."""
    fixed = {rule.name: rule.message for rule in policy.rules if rule.test and not rule.message_program}
    shown = []
    for name, expected in examples_of(policy):
        findings = [
            finding | {"message": message}
            for finding in expected
            if only_rule in (None, finding["rule"])
            and (message := finding.get("message") or fixed.get(finding["rule"]))
        ]
        if findings or not (expected or only_rule):
            shown.append(Example(name, findings))
    return shown


def meaning_of(rule: Rule) -> str:
    """Its expression, or words if that only names one of the checks that are written in Python."""
    source = " ".join(rule.source.split())
    if (named := _OBSTACLES.fullmatch(source)) and named[1] in FINDERS:
        return next((words for cause, words in FINDERS[named[1]].causes.items() if cause == named[2]), source)
    return source
