"""What Config's `exceptions` do to a review: they set findings aside, and some leave mutations out."""

from collections.abc import Sequence

from webhook.engine.request import Facts, Request, Skipped
from webhook.engine.verdict import Finding
from webhook.policy.config import PolicyException
from webhook.policy.model import DENY, Policy
from webhook.text import public
from webhook.workload.model import name_of


def _covering(exceptions: Sequence[PolicyException], request: Request) -> list[PolicyException]:
    name = request.name or name_of(request.object or {})
    return [exception for exception in exceptions if exception.covers(request.namespace, name, request.user)]


def apply_exceptions(
    findings: list[Finding], exceptions: Sequence[PolicyException], request: Request
) -> tuple[list[Finding], list[PolicyException]]:
    """The findings that no exception sets aside, and the exceptions that were used."""
    covering = _covering(exceptions, request)
    kept, used = [], []
    for finding in findings:
        if exception := next((exception for exception in covering if _sets_aside(exception, finding)), None):
            used.append(exception)
        else:
            kept.append(finding)
    return kept, list(dict.fromkeys(used))


def with_expiry_told(findings: list[Finding], exceptions: Sequence[PolicyException], request: Request) -> list[Finding]:
    """A job that was admitted until yesterday is refused today, though neither it nor the policy has changed."""
    expired = [each for each in exceptions if each.has_expired() and _covering([each._replace(expires=None)], request)]

    def told(finding: Finding) -> Finding:
        days = [each.expires for each in expired if each.expires and _sets_aside(each, finding)]
        days += filter(None, [finding.exception_expired_on])
        if finding.action != DENY or not days:
            return finding
        return finding._replace(message=finding.message + public(f" (an exception to this expired on {max(days)})"))

    return list(map(told, findings))


def _sets_aside(exception: PolicyException, finding: Finding) -> bool:
    return finding.is_from_policy and exception.policy == finding.policy and exception.rule in (None, finding.rule)


def without_skipped_mutations(facts: Facts, exceptions: Sequence[PolicyException]) -> Facts:
    """Takes the exceptions that have `skipMutations`."""
    for exception in _covering(exceptions, facts.request):
        settings = facts.settings
        # An audit-only policy comes last, since that is the form of it which has the mutations.
        policies = [bound.policy for bound in (*settings.policies, *(audited.bound for audited in settings.audit_only))]
        by_binding = {each.binding: each for each in policies if each.name == exception.policy and each.mutates}
        for policy in by_binding.values():
            rest = _less_skipped(policy, exception)
            ids = [policy.id_of(mutation) for mutation in policy.mutations if mutation not in rest.mutations]
            skipped = (*facts.skipped, Skipped(exception, ids))
            facts = facts.under(facts.settings.with_policy(rest))._replace(skipped=skipped)
    return facts


def _less_skipped(policy: Policy, exception: PolicyException) -> Policy:
    """An exception whose `rule` names a mutation skips that one alone."""
    others = tuple(mutation for mutation in policy.mutations if mutation.name != exception.rule)
    if len(others) < len(policy.mutations) and not policy.format.only_mutates:
        return policy._replace(mutations=others)
    return policy.without_mutations()
