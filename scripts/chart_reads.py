"""What each built-in policy reads of the inventory, for the chart to derive its RBAC from."""

import json

from webhook.policy.loading import Sources, load
from webhook.policy.needs import kinds_read_by


def generate() -> str:
    reads = {}
    for policy in load(Sources((), None, True)).policies:
        inputs = [rule.inputs for rule in policy.rules] + [mutation.inputs for mutation in policy.mutations]
        groups: dict[str, list[str]] = {}
        for resource in sorted(kinds_read_by(inputs)):
            groups.setdefault(resource.group, []).append(resource.plural)
        if groups:
            reads[policy.name] = {"enabled": policy.enabled, "groups": groups}
    return json.dumps(reads, indent=2, sort_keys=True) + "\n"
