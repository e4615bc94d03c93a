"""The docs' page on the built-in policies, from their descriptions and their tests."""

import json
from collections.abc import Iterator

from webhook.offline import explaining
from webhook.policy.loading import builtin_policies
from webhook.policy.model import Policy

_INTRODUCTION = """\
<!-- Generated from policies/ by `make generate`. -->
# Built-in policies

Each is a [`Policy`](policies.md) in [`policies/`](../../policies), and each example is a message that the rule gives.
[Configuration](configuration.md) switches them, caps their actions and sets their params.
Those that are off by default are mostly of [the policy pack](policy-pack.md).
"""


def generate() -> str:
    return "\n".join([_INTRODUCTION, *(line for policy in builtin_policies() for line in _section(policy))])


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;").replace("*", "\\*")


def _section(policy: Policy) -> Iterator[str]:
    yield f"## {policy.name}\n\n{policy.description}\n"
    yield f"- Applies to {explaining.applies_to(policy)}. {'On' if policy.enabled else 'Off'} by default."
    for name, default in (policy.params or {}).items():
        yield f"- Param `{name}`, by default `{json.dumps(default)}`."
    yield "\n| Rule | Action | Example |\n|---|---|---|"
    findings = [finding for _, expected in explaining.examples_of(policy) for finding in expected]
    for rule in policy.rules:
        examples = [finding["message"] for finding in findings if finding["rule"] == rule.name and "message" in finding]
        yield f"| `{rule.name}` | {rule.action} | {_cell(examples[0] if examples else rule.message)} |"
    yield from (f"| `{mutation.name}` | Mutate | |" for mutation in policy.mutations)
    yield ""
