"""The docs' page on the built-in policies, from their descriptions and their tests."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from webhook.offline import explaining
from webhook.paths import Json
from webhook.policy.loading import builtin_policies
from webhook.policy.model import Policy, Rule

_INTRODUCTION = """\
<!-- Generated from policies/ by `make generate`. -->
# Built-in policies

This page lists every rule that comes with traingate. A finding names its policy and its rule, as in `[ttl/minimum]`.
`Deny` refuses the object, and `Warn` admits it with a warning.

[Config](configuration.md) switches a policy on or off, sets its params and changes its actions:

```yaml
policies:
  ttl: {params: {minimumSeconds: 300}}
  deadline: {action: Warn}
  no-latest: {enabled: true}
```
"""
_DOCS = Path(__file__).parent.parent / "docs/reference"
# What `traingate policies` calls them in short.
_KINDS = {
    "all four kinds": "JobSet, TrainJob, TrainingRuntime, ClusterTrainingRuntime",
    "every kind that is on": "[every kind that is switched on](kinds.md)",
}


def generate() -> str:
    policies = builtin_policies()
    return "\n".join([_INTRODUCTION, *_contents(policies), *(line for each in policies for line in _section(each))])


def _contents(policies: Sequence[Policy]) -> Iterator[str]:
    yield "| By default | Policies |\n|---|---|"
    for title, is_on in (("On", True), ("Off", False)):
        links = (f"[`{policy.name}`](#{policy.name})" for policy in policies if policy.enabled == is_on)
        yield f"| {title} | {', '.join(links)} |"
    yield "\n[The policy pack](policy-pack.md) says how to use most of those that are off.\n"


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;").replace("*", "\\*")


def _section(policy: Policy) -> Iterator[str]:
    yield f"## {policy.name}\n\n{policy.description}\n"
    kinds = explaining.applies_to(policy)
    for short, full in _KINDS.items():
        kinds = kinds.replace(short, full)
    yield f"- It is {'on' if policy.enabled else 'off'} by default, and applies to {kinds}."
    for name, default in (policy.params or {}).items():
        yield f"- The param `{name}` is {'not set' if default is None else f'`{json.dumps(default)}`'} by default."
    if policy.mutations:
        names = ", ".join(f"`{mutation.name}`" for mutation in policy.mutations)
        yield f"- It changes the object, with the mutation{'s' if len(policy.mutations) > 1 else ''} {names}."
    source = f"- [Its source](../../policies/{policy.name}/policy.yaml) has the expressions."
    page = f"will-it-start/{policy.name}.md"
    yield f"{source} [Its own page]({page}) has the details." if (_DOCS / page).exists() else source
    if policy.rules:
        yield "\n| Rule | Action | Example of its message |\n|---|---|---|"
        findings = [finding for _, expected in explaining.examples_of(policy) for finding in expected]
        for rule in policy.rules:
            yield f"| `{rule.name}` | {rule.action} | {_cell(_example(rule, findings))} |"
    yield ""


def _example(rule: Rule, findings: list[Json]) -> str:
    examples = (finding["message"] for finding in findings if finding["rule"] == rule.name and "message" in finding)
    message: str = next(examples, rule.message)
    # A rule without a fixed message has the text of its expression there, which explains nothing.
    return "" if message.startswith("failed expression:") else message
