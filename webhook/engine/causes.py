"""Finds the mutation that causes a finding on a new object, by judging the object with fewer of its mutations."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence

from webhook.apiserver.shape import Malformed
from webhook.apiserver.sizes import TooLarge
from webhook.cel import BudgetExceeded
from webhook.deadline import OutOfTime
from webhook.engine import tenants
from webhook.engine.mutation import mutate_object
from webhook.engine.mutation.by_policy import mutations_for, without_mutations
from webhook.engine.mutation.repeats import without_earlier_mutations
from webhook.engine.precedents import identity_of
from webhook.engine.request import Facts
from webhook.engine.verdict import ABOUT_THE_OBJECT, INCONCLUSIVE, Finding, Outcome
from webhook.paths import Json, PathNamer, with_value
from webhook.text import public
from webhook.workload import applied
from webhook.workload.model import Workload

# It gives the findings on an object, and the document that their paths lead into.
Judge = Callable[[Workload, Facts], tuple[Sequence[Finding], Json]]


class _Inconclusive(Exception):
    """A trial ended early, so a finding that it lacks may still hold."""


def with_causes(
    findings: list[Finding], document: Json, mutated: Workload, facts: Facts, judge: Judge
) -> list[Finding]:
    """The findings, of which each names the mutation that it would not be there without. Only messages change."""
    if mutated.old is not None or mutated.is_stored or facts.environment.writer or not mutated.record.mutations:
        return findings
    in_force = [which.id for which in mutations_for(mutated, facts.settings)]
    recorded = {mutation.by for mutation in mutated.record.mutations}
    done = [by for by in in_force if by in recorded]
    if not done:
        return findings
    bare = with_value(without_earlier_mutations(mutated.manifest, mutated, done), applied.ANNOTATION, None)

    facts = tenants.with_full_meter(facts, is_last=True)

    @functools.cache
    def found_after(count: int) -> set[int]:
        """Which of the findings the object has with only its first `count` mutations."""
        trial = without_mutations(facts, set(in_force) - set(done[:count]))._replace(workload=mutated.edited(bare))
        manifest, _ = mutate_object(trial)
        assert manifest is not None
        trial = trial._replace(request=trial.request._replace(object=manifest))
        others, other_document = judge(mutated.edited(manifest), trial)
        tenants.charge_for_trial(facts)
        if any(other.outcome in INCONCLUSIVE for other in others):
            raise _Inconclusive
        return _shared(findings, document, others, other_document)

    def with_cause(index: int, finding: Finding) -> Finding:
        if finding.outcome not in ABOUT_THE_OBJECT or index in found_after(0):
            return finding
        absent, present = 0, len(done)
        while present - absent > 1:
            middle = (absent + present) // 2
            absent, present = (absent, middle) if index in found_after(middle) else (middle, present)
        cause = f"mutation {done[absent]} causes this, not the manifest as written"
        return finding._replace(message=public(f"{cause}: ") + finding.message)

    try:
        return [with_cause(index, finding) for index, finding in enumerate(findings)]
    except (_Inconclusive, BudgetExceeded, OutOfTime, TooLarge, Malformed):
        return findings


def _shared(findings: Sequence[Finding], document: Json, others: Sequence[Finding], other_document: Json) -> set[int]:
    """The indexes of the findings that are among the others. Of several at one place, those worded alike pair first."""
    namer, other_namer = PathNamer(document), PathNamer(other_document)
    identities = [identity_of(finding, namer) for finding in findings]
    worded = Counter((identity_of(other, other_namer), other.message) for other in others)
    shared = set()
    for index, finding in enumerate(findings):
        if worded[identities[index], finding.message] > 0:
            worded[identities[index], finding.message] -= 1
            shared.add(index)
    left = Counter(identity for identity, _ in worded.elements())
    stopped = {(other.policy, other.rule) for other in others if other.outcome is Outcome.CUT_SHORT}
    for index, finding in enumerate(findings):
        if index not in shared and (left[identities[index]] > 0 or (finding.policy, finding.rule) in stopped):
            left[identities[index]] -= 1
            shared.add(index)
    return shared
