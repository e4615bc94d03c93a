"""What a rule is about, for a report that is read away from the policies."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.policy.model import Policy


class Help(NamedTuple):
    description: str
    advice: str


_READ_THE_FINDING = "Each finding says what is wrong and what to change."
# The findings that no policy makes, by their whole name or by its first part.
_OWN = {
    "schema": Help(
        "The object must meet its CRD's schema and the API server's rules for metadata.",
        f"{_READ_THE_FINDING} If your cluster has another version of the CRD, give it with --crds.",
    ),
    "schema/yaml": Help("kubectl would read this file, but not as it seems to be meant.", _READ_THE_FINDING),
    "dry-run": Help("The cluster must accept a dry run of the Jobs and Pods that the object makes.", _READ_THE_FINDING),
    "traingate": Help("traingate must be able to judge the object and to apply its mutations.", _READ_THE_FINDING),
    "traingate/input": Help(
        "Each file must be readable, and hold Kubernetes objects as YAML or JSON that kubectl takes.",
        "Correct the file. If it is no manifest, pass over it with --skip-other-files.",
    ),
    "traingate/not-read": Help(
        "These files and folders were left out, so nothing in them was checked.",
        "To have one read, name it on the command line.",
    ),
    "traingate/unchecked": Help(
        "Something that a check needs was not available, so the object is neither passed nor denied on that point.",
        "The finding says what was missing. Most of it can be given with --context or --crds, or read with --live.",
    ),
}


def help_for(rule_id: str, policies: Sequence[Policy]) -> Help:
    """`rule_id` is POLICY/RULE."""
    policy_name, _, rule_name = rule_id.partition("/")
    policy = next((policy for policy in policies if policy.name == policy_name), None)
    if policy is None or rule_id in _OWN:
        return _OWN.get(rule_id) or _OWN.get(policy_name) or _OWN["traingate"]
    rule = next((rule for rule in policy.rules if rule.name == rule_name), None)
    # A ValidatingAdmissionPolicy has no description.
    description = policy.description or (rule.message if rule else "") or f"The object must meet {policy_name}."
    advice = [_READ_THE_FINDING]
    if rule is not None and rule.test is not None:
        advice.append(f"The rule requires: {rule.source}")
    advice.append(
        f"`traingate policies {policy_name}`, with the same -p and -c, shows the policy's rules and settings."
    )
    return Help(_on_one_line(description), "\n\n".join(map(_on_one_line, advice)))


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
