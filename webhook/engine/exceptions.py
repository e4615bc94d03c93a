"""What Config's `exceptions` do to a review: they set findings aside, and some leave mutations out."""

from collections.abc import Sequence

from webhook.engine.request import Facts, Request, Skipped
from webhook.engine.verdict import Finding
from webhook.policy.config import Waiver
from webhook.policy.model import Policy
from webhook.workload.model import name_of


def _covering(waivers: Sequence[Waiver], request: Request) -> list[Waiver]:
    name = request.name or name_of(request.object or {})
    return [waiver for waiver in waivers if waiver.covers(request.namespace, name, request.user)]


def apply_exceptions(
    findings: list[Finding], waivers: Sequence[Waiver], request: Request
) -> tuple[list[Finding], list[Waiver]]:
    """The findings that no exception sets aside, and the exceptions that were used."""
    covering = _covering(waivers, request)
    kept, used = [], []
    for finding in findings:
        if waiver := next((waiver for waiver in covering if _sets_aside(waiver, finding)), None):
            used.append(waiver)
        else:
            kept.append(finding)
    return kept, list(dict.fromkeys(used))


def _sets_aside(waiver: Waiver, finding: Finding) -> bool:
    return finding.is_from_policy and waiver.policy == finding.policy and waiver.rule in (None, finding.rule)


def without_skipped_mutations(facts: Facts, waivers: Sequence[Waiver]) -> Facts:
    """Takes the exceptions that have `skipMutations`."""
    for waiver in _covering(waivers, facts.request):
        settings = facts.settings
        # A withheld policy comes first, since that is the form of it which has the mutations.
        policies = [bound.policy for bound in (*(held.bound for held in settings.withheld), *settings.policies)]
        policy = next((policy for policy in policies if policy.name == waiver.policy and policy.mutates), None)
        if policy is None:
            continue
        rest = _less_skipped(policy, waiver)
        ids = [policy.id_of(mutation) for mutation in policy.mutations if mutation not in rest.mutations]
        facts = facts.under(settings.with_policy(rest))._replace(skipped=(*facts.skipped, Skipped(waiver, ids)))
    return facts


def _less_skipped(policy: Policy, waiver: Waiver) -> Policy:
    """An exception whose `rule` names a mutation skips that one alone."""
    others = tuple(mutation for mutation in policy.mutations if mutation.name != waiver.rule)
    if len(others) < len(policy.mutations):
        return policy._replace(mutations=others)
    return policy.without_mutations()
