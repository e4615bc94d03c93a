"""The last stage: a denial becomes a warning for what was itself admitted, so that no workload is trapped.

docs/guarantees.md has these rules as a table.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

from webhook.engine.precedents import identity_of, with_precedent
from webhook.engine.request import CREATE, Facts
from webhook.engine.verdict import ABOUT_THE_OBJECT, Finding, Outcome
from webhook.kinds.origins import SetBy
from webhook.paths import PathNamer, starts_with
from webhook.policy.model import DENY, WARN, weaker
from webhook.scheduling.flavors import KUEUE
from webhook.scheduling.markers import Preemption
from webhook.text import public
from webhook.workload import footprints, updates
from webhook.workload.model import Workload


class Judged(NamedTuple):
    workload: Workload
    # Their paths lead into the workload's document.
    findings: list[Finding]


class Precedents(NamedTuple):
    """Other objects, judged under today's policies."""

    # The stored object that the write replaces.
    stored: Judged | None = None
    # For a controller's write of a child: the child that its parent gives now.
    from_parent: Judged | None = None
    # For a parent: the same parent without what its controller adds to the child, and the policies that do not cover
    # the child.
    without_additions: Judged | None = None
    parents_own_policies: Collection[str] = ()


class Writer(NamedTuple):
    # A key of Config's `controllers`, or "" for a user.
    role: str = ""
    is_parent_unknown: bool = False


def tolerate(
    judged: Judged, find_precedents: Callable[[], Precedents], writer: Writer, preemption: Preemption
) -> list[Finding]:
    workload = judged.workload
    if reason := _why_everything_is_tolerated(workload, writer, preemption):
        return [_tolerated(finding, reason) for finding in judged.findings]
    precedents = find_precedents()
    if precedents.stored is not None:
        judged = judged._replace(findings=_with_stored_precedents(judged, precedents.stored))
    if workload.parent is not None:
        judged = judged._replace(findings=_with_parents_precedents(judged, workload.parent, precedents, preemption))
    if precedents.without_additions is not None:
        return _without_blame_for_additions(judged, precedents.without_additions, precedents.parents_own_policies)
    return judged.findings


def _tolerated(finding: Finding, reason: str) -> Finding:
    if finding.action != DENY:
        return finding
    return finding._replace(action=WARN, message=finding.message + public(f" (not denied: {reason})"))


def _why_everything_is_tolerated(workload: Workload, writer: Writer, preemption: Preemption) -> str | None:
    if workload.old is None:
        return None
    changes = updates.writers_changes(workload)
    if not changes:
        return "this update changes nothing"
    if all(updates.is_stop(change, workload) for change in changes):
        return "a job can always be stopped"
    if writer.role == KUEUE and all(updates.is_kueues_to_make(change, workload) for change in changes):
        if not workload.is_suspended and not footprints.is_judged(workload.old):
            return None
        return "Kueue is admitting or evicting the job"
    if workload.parent is not None and updates.relays_parent(workload, preemption):
        return f"{workload.parent.becomes.controller_title} is relaying its {workload.parent.kind.name}"
    # If the parent could be read when its child was created, it can be again soon, and a start can wait for that.
    cannot_wait = workload.is_suspended or not workload.old.record.judged
    if writer.is_parent_unknown and cannot_wait and updates.only_places(workload):
        return "its controller is placing it, and its owner cannot be looked up"
    return None


def _with_stored_precedents(judged: Judged, stored: Judged) -> list[Finding]:
    workload, reason = judged.workload, "the object already had this"
    is_resume = stored.workload.is_suspended and not workload.is_suspended
    edits_spec = updates.edits_spec(workload)
    if (is_resume or edits_spec) and not footprints.is_judged(stored.workload):
        return judged.findings
    if not edits_spec:
        return _excused(judged, stored, reason, excuses_fieldless=lambda finding: True)

    # A policy in Kubernetes' style has no field by which to tell an old violation from a second one.
    precedents = [f for f in stored.findings if not f.format.is_kubernetes_style and not f.inputs.compares]
    if workload.kind.child is not None and not footprints.is_as_admitted(stored.workload):
        # The template has been edited since, and what it gives now was never admitted.
        precedents = [f for f in precedents if f.path and stored.workload.origin(f.path).set_by is SetBy.AUTHOR]
    return _excused(judged, stored._replace(findings=precedents), reason, _cannot_see_the_changes(workload))


def _cannot_see_the_changes(workload: Workload) -> Callable[[Finding], bool]:
    """A finding without a field is old if the update only places the job, in fields that its rule does not read."""
    if not updates.only_schedules(workload):
        return lambda finding: False
    changes = [change for change in workload.changes if not starts_with(change.path, ("metadata",))]
    placement_fields = {field[-1] for field in workload.kind.scheduling_fields}
    changed = {step for change in changes for step in change.path if step in placement_fields}
    return lambda finding: changed.isdisjoint(finding.inputs.field_names)


def _with_parents_precedents(
    judged: Judged, parent: Workload, precedents: Precedents, preemption: Preemption
) -> list[Finding]:
    reason, admitted = f"its {parent.kind.name} was admitted with this", parent.record.admitted
    has_admitted_spec = admitted is None
    if admitted is not None:
        allowance = footprints.Allowance(judged.workload, parent, admitted, preemption)
        has_admitted_spec = allowance.covers_spec

        def is_covered(finding: Finding) -> bool:
            # With the whole spec admitted, so are the items that a rule did not get to.
            outcomes = (*ABOUT_THE_OBJECT, Outcome.CUT_SHORT)
            is_about_object = finding.outcome in outcomes and not finding.inputs.compares
            return is_about_object and (allowance.covers_metadata or not _may_depend_on_metadata(finding))

        if has_admitted_spec:
            findings = [_tolerated(f, reason) if is_covered(f) else f for f in judged.findings]
            judged = judged._replace(findings=findings)
    # Another webhook, or another version of the controller, can make the child differ from the recorded one in ways
    # that have nothing to do with a finding. The parent then still answers for each that it has at the same place.
    if precedents.from_parent is None or not footprints.is_as_admitted(parent):
        return judged.findings
    return _excused(judged, precedents.from_parent, reason, excuses_fieldless=lambda finding: has_admitted_spec)


def _may_depend_on_metadata(finding: Finding) -> bool:
    """In Kubernetes' style, only the findings on a Pod have a path, and a Pod has metadata of its own."""
    is_on_pod = finding.format.is_kubernetes_style and bool(finding.path)
    return not is_on_pod and "metadata" in finding.inputs.field_names


def _excused(judged: Judged, other: Judged, reason: str, excuses_fieldless: Callable[[Finding], bool]) -> list[Finding]:
    """Each precedent excuses one finding of the same rule, about the same item, with the same place and value."""
    findings = list(judged.findings)
    denials = {index: finding for index, finding in enumerate(findings) if finding.action == DENY}
    eligible = {index: finding for index, finding in denials.items() if finding.path or excuses_fieldless(finding)}
    # A timeout or a failed read says nothing about the object, so it neither needs a precedent nor is one.
    precedents = [found for found in other.findings if found.action == DENY and found.outcome in ABOUT_THE_OBJECT]
    for index in with_precedent(eligible, judged.workload.defaulted, precedents, other.workload.defaulted):
        findings[index] = _tolerated(findings[index], reason)
    return findings


def _without_blame_for_additions(judged: Judged, plain: Judged, policies: Collection[str]) -> list[Finding]:
    """A policy that does not cover the child would let the controller's additions pass when the child is written."""
    namer, plain_namer = PathNamer(judged.workload.defaulted), PathNamer(plain.workload.defaulted)
    found_without_additions = {identity_of(finding, plain_namer) for finding in plain.findings}
    child = judged.workload.becomes
    reason = f"{child.controller_title} adds this, and the policy does not cover the {child.kind.name}"

    def is_from_additions(finding: Finding) -> bool:
        is_candidate = finding.policy in policies and finding.outcome in ABOUT_THE_OBJECT
        return is_candidate and identity_of(finding, namer) not in found_without_additions

    return [_tolerated(finding, reason) if is_from_additions(finding) else finding for finding in judged.findings]


def tolerate_failed_reads(findings: list[Finding], facts: Facts) -> list[Finding]:
    """A creation, or a user's edit of what runs, can be asked to try again. Any other update may stop the job."""
    if facts.request.operation == CREATE or all(finding.outcome is not Outcome.FAILED_READ for finding in findings):
        return findings
    if facts.workload is not None and not facts.environment.writer and not updates.only_schedules(facts.workload):
        return findings
    return [f._replace(action=weaker(f.action, WARN)) if f.outcome is Outcome.FAILED_READ else f for f in findings]
