"""The last stage: a denial becomes a warning for what was itself admitted, so that no job is trapped.

`writes.TREATMENTS` says which do. Other versions of the object are judged too, and their findings excuse these.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from webhook.cluster.interface import JOBSETS
from webhook.engine.pairing import identity_of, with_counterpart
from webhook.engine.request import CREATE, Facts
from webhook.engine.verdict import ABOUT_THE_OBJECT, Finding, Outcome
from webhook.engine.writes import TREATMENTS, Effect, Part, Ratcheting, Write
from webhook.paths import Json, PathNamer, starts_with
from webhook.policy.matching import Route
from webhook.policy.model import DENY, WARN, weaker
from webhook.text import public
from webhook.trainjob import admitted
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.sources import SetBy
from webhook.workload import counts
from webhook.workload.model import Workload

# Why a finding is not denied, as its warning says.
WHY_ALL_IS_EXCUSED = {
    Effect.NOTHING: "this update changes nothing",
    Effect.STOP: "a job can always be stopped",
    Effect.PLACE: "Kueue is admitting or evicting the job",
}
_ALREADY_HAD = "the object already had this"
_ADMITTED = "the object was admitted with this"
_TRAINJOBS = "its TrainJob was admitted with this"
_PLUGINS = "Trainer adds this, and the policy does not cover the JobSet"


class Judged(NamedTuple):
    workload: Workload
    # Their paths lead into the workload's document.
    findings: list[Finding]


class Comparison(NamedTuple):
    # They are to be judged by these policies, as they are today. A finding is excused if each of them excuses it.
    versions: Sequence[Workload]
    policies: Collection[str]
    reason: str
    # It takes the object under review and one version, and gives the indexes of the findings that are excused.
    excuses: Callable[[Judged, Judged], Iterable[int]]

    def applied_to(self, judged: Judged, versions: Iterable[Judged]) -> Judged:
        excused = set.intersection(*(set(self.excuses(judged, version)) for version in versions))
        findings = [as_warning(f, self.reason) if index in excused else f for index, f in enumerate(judged.findings)]
        return judged._replace(findings=findings)


def as_warning(finding: Finding, reason: str) -> Finding:
    if finding.action != DENY:
        return finding
    return finding._replace(action=WARN, message=finding.message + public(f" (not denied: {reason})"))


def ratchet(judged: Judged, facts: Facts) -> tuple[Judged, list[Comparison]]:
    """Excuses what needs no comparing, and gives the comparisons that may excuse more."""
    workload, write = judged.workload, facts.write
    if write.treatment.ratcheting is Ratcheting.ALL:
        return judged._replace(
            findings=[as_warning(finding, WHY_ALL_IS_EXCUSED[write.effect]) for finding in judged.findings]
        ), []
    is_dependent = write.treatment.ratcheting is Ratcheting.OWNERS
    allowance = admitted.allowance_of(workload, facts.settings.preemption) if is_dependent else None
    has_admitted_spec = allowance is not None and allowance.covers_spec
    if allowance is not None and has_admitted_spec:
        judged = _excused_by_trainjob(judged, allowance.covers_metadata)
    # Only the policies that deny are run again, since nothing else needs an excuse.
    denying = {finding.policy for finding in judged.findings if finding.action == DENY}
    comparisons = _comparisons_with_stored(workload, write, denying) if denying else []
    if denying and is_dependent and isinstance(workload, OwnedJobSet) and admitted.is_as_admitted(workload.owner):
        # Another webhook, or another version of Trainer, can make the JobSet differ from the recorded one in ways that
        # have nothing to do with a finding. The TrainJob then still answers for each that it has at the same place.
        excuses = _with_same_value(excuses_fieldless=lambda _: has_admitted_spec)
        comparisons.append(Comparison([workload.owner.as_jobset()], denying, _TRAINJOBS, excuses))
    if isinstance(workload, TrainJob) and (own := denying & _only_about_trainjobs(facts)):
        comparisons.append(Comparison([workload.without_plugins()], own, _PLUGINS, _added_by_plugins(own)))
    return judged, comparisons


def _comparisons_with_stored(workload: Workload, write: Write, denying: Collection[str]) -> list[Comparison]:
    old, effect = workload.old, write.users_effect
    # What an outage let through was never admitted, and is judged in full before it starts.
    if old is None or (effect in (Effect.RESUME, Effect.EDIT) and not admitted.is_judged(old)):
        return []
    ratcheting = TREATMENTS[effect].ratcheting
    # The stored object is judged as an update that changes nothing, so that the same policies apply to it.
    stored = old.as_update_of(old)
    if ratcheting is Ratcheting.SAME_VALUE:
        return [Comparison([stored], denying, _ALREADY_HAD, _after_an_edit(write))]
    if ratcheting is Ratcheting.STORED_OR_ADMITTED and write.raises_counts:
        return _comparisons_for_scaling_back_up(old, stored, write, denying)
    comparisons = [Comparison([stored], denying, _ALREADY_HAD, _with_same_spec)]
    if write.parts == {Part.STOPS, Part.METADATA}:
        # The stop alone would be excused from everything, so only the metadata has to answer.
        stopped = old.edited(old.manifest | {"spec": workload.manifest.get("spec")})
        comparisons.append(
            Comparison([stopped.as_update_of(old)], denying, WHY_ALL_IS_EXCUSED[Effect.STOP], _with_same_spec)
        )
    return comparisons


def _comparisons_for_scaling_back_up(
    old: Workload, stored: Workload, write: Write, denying: Collection[str]
) -> list[Comparison]:
    """The job may return to the counts in its record, even if a policy has since come to deny that many pods."""
    restored = counts.at_admitted_counts(old)
    as_admitted = restored and restored.as_update_of(old)
    comparisons = []
    if Part.RAISES_FROM_ZERO not in write.parts:
        comparisons.append(Comparison([stored], denying, _ALREADY_HAD, _with_same_spec))
    elif as_admitted and not counts.has_admitted_metadata(old):
        # A job that was scaled to zero breaks any minimum, and that alone is no reason to let it start below one.
        comparisons.append(Comparison([stored, as_admitted], denying, _ALREADY_HAD, _with_same_spec))
    if as_admitted:
        excuses = _with_same_spec if counts.has_admitted_metadata(old) else _whatever_the_metadata
        comparisons.append(Comparison([as_admitted], denying, _ADMITTED, excuses))
    return comparisons


def _paired(
    judged: Judged, others: Iterable[Finding], document: Json, excuses_fieldless: Callable[[Finding], bool]
) -> Iterable[int]:
    """Each of the others excuses one finding of the same rule, about the same item, with the same place and value."""
    denials = {index: finding for index, finding in enumerate(judged.findings) if finding.action == DENY}
    eligible = {index: finding for index, finding in denials.items() if finding.path or excuses_fieldless(finding)}
    # A timeout or a failed read says nothing about the object, so it neither needs an excuse nor gives one.
    counted = [found for found in others if found.action == DENY and found.outcome in ABOUT_THE_OBJECT]
    return with_counterpart(eligible, judged.workload.defaulted, counted, document)


def _with_same_value(excuses_fieldless: Callable[[Finding], bool]) -> Callable[[Judged, Judged], Iterable[int]]:
    return lambda judged, other: _paired(judged, other.findings, other.workload.defaulted, excuses_fieldless)


def _with_same_spec(judged: Judged, other: Judged) -> Iterable[int]:
    """The two specs differ at most in counts and suspension, so only values in the metadata are compared."""
    document = judged.workload.defaulted | {"metadata": other.workload.defaulted.get("metadata")}
    return _paired(judged, other.findings, document, excuses_fieldless=lambda _: True)


def _whatever_the_metadata(judged: Judged, as_admitted: Judged) -> Iterable[int]:
    """Its labels or annotations were changed while it was scaled down, and never judged at the admitted counts."""
    findings = [each for each in as_admitted.findings if not each.inputs.reads_metadata]
    return _with_same_spec(judged, as_admitted._replace(findings=findings))


def _after_an_edit(write: Write) -> Callable[[Judged, Judged], Iterable[int]]:
    def excuses(judged: Judged, stored: Judged) -> Iterable[int]:
        # A policy in Kubernetes' style has no field by which to tell an old violation from a second one.
        known = [f for f in stored.findings if not f.format.is_kubernetes_style and not f.inputs.compares]
        if isinstance(trainjob := stored.workload, TrainJob) and not admitted.is_as_admitted(trainjob):
            # What its runtime gives now may never have been admitted.
            known = [f for f in known if f.path and trainjob.origin(f.path).set_by is SetBy.AUTHOR]
        return _paired(judged, known, stored.workload.defaulted, _cannot_see_the_changes(judged.workload, write))

    return excuses


def _cannot_see_the_changes(workload: Workload, write: Write) -> Callable[[Finding], bool]:
    """A finding without a field is old if the update only places the job, in fields that its rule does not read."""
    if not write.only_schedules:
        return lambda finding: False
    changes = [change for change in workload.changes if not starts_with(change.path, ("metadata",))]
    placement_fields = {field[-1] for field in workload.kind.scheduling_fields}
    changed = {step for change in changes for step in change.path if step in placement_fields}
    return lambda finding: changed.isdisjoint(finding.inputs.field_names)


def _excused_by_trainjob(judged: Judged, has_admitted_metadata: bool) -> Judged:
    """For a JobSet whose whole spec its TrainJob was admitted with, and so also the items that a rule never reached."""

    def is_covered(finding: Finding) -> bool:
        if finding.outcome not in (*ABOUT_THE_OBJECT, Outcome.CUT_SHORT) or finding.inputs.compares:
            return False
        # In Kubernetes' style, only the findings on a Pod have a path, and a Pod has metadata of its own.
        is_on_pod = finding.format.is_kubernetes_style and bool(finding.path)
        return has_admitted_metadata or is_on_pod or not finding.inputs.reads_metadata

    return judged._replace(findings=[as_warning(f, _TRAINJOBS) if is_covered(f) else f for f in judged.findings])


def _only_about_trainjobs(facts: Facts) -> set[str]:
    settings, jobsets = facts.settings, Route(JOBSETS, CREATE)
    return {
        bound.policy.name for bound in settings.for_route(facts.request.route) if not settings.covers(bound, jobsets)
    }


def _added_by_plugins(policies: Collection[str]) -> Callable[[Judged, Judged], Iterable[int]]:
    """A policy that does not cover JobSets would let what Trainer's plugins add pass when the JobSet is written."""

    def excuses(judged: Judged, plain: Judged) -> Iterable[int]:
        namer, plain_namer = PathNamer(judged.workload.defaulted), PathNamer(plain.workload.defaulted)
        found_without = {identity_of(finding, plain_namer) for finding in plain.findings}
        for index, finding in enumerate(judged.findings):
            is_candidate = finding.policy in policies and finding.outcome in ABOUT_THE_OBJECT
            if is_candidate and identity_of(finding, namer) not in found_without:
                yield index

    return excuses


def without_waiting_for_reads(findings: list[Finding], write: Write) -> list[Finding]:
    if write.can_wait_for_reads:
        return findings
    return [f._replace(action=weaker(f.action, WARN)) if f.outcome is Outcome.FAILED_READ else f for f in findings]
