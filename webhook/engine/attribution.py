"""Says which mutation is behind something, by running the line again with other mutations. It changes no verdict.

It finds the mutation that causes a finding on a new object, and what those mutations would change that Config sets to
Warn or Audit.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import orjson

from webhook.cel import BudgetExceeded
from webhook.deadline import OutOfTime
from webhook.engine import tenants
from webhook.engine.disclosure import SEE_CHECK, sees_only_the_request
from webhook.engine.judging import findings_on
from webhook.engine.mutation import mutate_object, with_mutated_jobset
from webhook.engine.mutation.by_policy import mutations_for, without_mutations
from webhook.engine.mutation.creation import without_claimed_edits
from webhook.engine.pairing import identity_of
from webhook.engine.report import Report, finding_of
from webhook.engine.request import Facts
from webhook.engine.verdict import ABOUT_THE_OBJECT, INCONCLUSIVE, Finding, Outcome
from webhook.engine.writes import Mutations
from webhook.kube.diff import Difference, differing_subtrees, splice_between
from webhook.kube.errors import CannotJudge
from webhook.kube.shape import without_keys
from webhook.kube.sizes import TooLarge
from webhook.paths import Json, Path, PathNamer, format_path, lookup, with_value
from webhook.policy.model import Policy, weaker
from webhook.policy.ruleset import AuditOnlyPolicy
from webhook.text import private, public, shorten
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.workload import applied
from webhook.workload.model import Workload

_MAX_CHANGES = 10
_MAX_VALUE = 200
# The spot patch is no entry of a policy's `mutations`, and goes by this name.
_SPOT_PATCH = "patch"

# It gives the findings on an object, and the document that their paths lead into.
Judge = Callable[[Workload, Facts], tuple[Sequence[Finding], Json]]


class _Inconclusive(Exception):
    """A trial ended early, so a finding that it lacks may still hold."""


def with_policies_causes(findings: list[Finding], judged: Workload, mutated: Workload, facts: Facts) -> list[Finding]:
    """For the findings of policies. Their paths lead into the document of `judged`."""
    policies = {finding.policy for finding in findings}

    def judge(version: Workload, trial: Facts) -> tuple[list[Finding], Json]:
        version, report = with_mutated_jobset(version, trial)
        report.extend(findings_on(version, trial.request, trial, policies))
        return report.findings, version.defaulted

    return with_causes(findings, judged.defaulted, mutated, facts, judge)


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
    bare = with_value(without_claimed_edits(mutated.manifest, mutated.record.mutations, done), applied.ANNOTATION, None)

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
    except (_Inconclusive, BudgetExceeded, OutOfTime, CannotJudge):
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


def report_audit_only(mutated: Json, facts: Facts) -> Report:
    """`mutated` is the object after the mutations that do apply. No trial can keep it from being admitted."""
    report, written = Report(), facts.workload
    # A dependent was reported on with its owner.
    is_mutated = facts.write.mutations in (Mutations.RUN, Mutations.AFRESH)
    if written is None or isinstance(written, OwnedJobSet) or not is_mutated:
        return report
    for audited in facts.settings.audit_only:
        try:
            _try_each_mutation(audited, written, mutated, facts, report)
        except (TooLarge, OutOfTime) as error:
            reason = private(str(error), "the object is too large, or time ran out")
            report.add_unchecked(public("its mutations could not be tried: ") + reason, audited.bound.policy.name)
    return report


def _try_each_mutation(
    audited: AuditOnlyPolicy, written: Workload, mutated: Json, facts: Facts, report: Report
) -> None:
    bound = audited.bound._replace(strongest_action=audited.action)
    before = _outcome(written.edited(mutated), facts)
    for name, policy in _steps(audited.bound.policy):
        trial = facts.under(facts.settings.applying(policy))
        manifest, problems = mutate_object(trial)
        assert manifest is not None
        failures = [finding for finding in problems.findings if (finding.policy, finding.rule) == (policy.name, name)]
        report.findings += [finding._replace(action=weaker(finding.action, audited.action)) for finding in failures]
        for reason, policies in problems.unchecked.items():
            report.add_unchecked(reason, *policies)
        after = _outcome(written.edited(manifest), trial)
        if changes := list(differing_subtrees(before, after)):
            listed = ", ".join(_describe(change, written) for change in changes[:_MAX_CHANGES])
            more = f", and make {len(changes) - _MAX_CHANGES} more changes" if len(changes) > _MAX_CHANGES else ""
            message = f"not applied: it would {listed}{more}"
            places = dict.fromkeys(_place(without_keys(path), written) for path, _, _ in changes[:_MAX_CHANGES])
            brief = f"not applied: it would change {', '.join(places)}{more}{SEE_CHECK}"
            message = public(message) if sees_only_the_request(policy, facts) else private(message, brief)
            report.findings.append(finding_of(bound, name, audited.action, message))
        before = after


def _steps(policy: Policy) -> Iterator[tuple[str, Policy]]:
    """The policy as far as each of its mutations, since a later one may build on an earlier one."""
    for count, mutation in enumerate(policy.mutations, 1):
        yield mutation.name, policy._replace(mutations=policy.mutations[:count], applies_preemption_mode=False)
    if policy.applies_preemption_mode:
        yield _SPOT_PATCH, policy


def _outcome(workload: Workload, facts: Facts) -> Json:
    """What a user cares about: the object's own fields and a TrainJob's JobSet, without our record and our patches."""
    own = with_value(workload.authors_part, applied.ANNOTATION, None)
    if not own["metadata"].get("annotations"):
        own = with_value(own, ("metadata", "annotations"), None)
    own = with_value(own, ("metadata", "managedFields"), None)
    if isinstance(workload, TrainJob) and workload.runtime is not None:
        jobset = lookup(with_mutated_jobset(workload, facts)[0].document, workload.inner_path)
        own = with_value(own, workload.inner_path, jobset)
    return dict(own)


def _place(path: Path, workload: Workload) -> str:
    if isinstance(workload, TrainJob) and workload.is_in_jobset(path):
        return f"the JobSet's {format_path(path[len(workload.inner_path) :])}"
    return format_path(path)


def _describe(change: Difference, workload: Workload) -> str:
    path, old, new = change
    place = _place(path, workload)
    if new is None:
        return f"remove {place}"
    if type(old) is list and type(new) is list and not (splice := splice_between(old, new)).removed:
        return f"add {_text(splice.added)} to {place}"
    return f"set {place} to {_text(new)}"


def _text(value: object) -> str:
    return shorten(orjson.dumps(value).decode(), _MAX_VALUE)
