"""Patches pod sets to their preemption modes, and says what that took out."""

from collections.abc import Iterable

from webhook.engine.report import Report, finding_of
from webhook.engine.request import Facts
from webhook.paths import Json, Path
from webhook.policy.model import WARN
from webhook.policy.ruleset import BoundPolicy, Settings
from webhook.scheduling.modes import Preemption
from webhook.scheduling.terms import TERMS
from webhook.text import public
from webhook.workload import placement
from webhook.workload.model import Workload


def placing_policy(settings: Settings) -> BoundPolicy | None:
    """The policy in whose name pods are patched. With none in force, they are not."""
    return next((bound for bound in settings.policies if bound.policy.applies_preemption_mode), None)


def fields_that_modes_change(settings: Preemption) -> list[Path]:
    """Each is a path in a pod spec."""
    return [TERMS, ("tolerations",), *(("nodeSelector", key) for key in settings.markers.labels)]


def in_their_modes(workload: Workload, facts: Facts, report: Report) -> Json:
    if (policy := placing_policy(facts.settings)) is None:
        return workload.manifest
    manifest, placed = placement.in_their_modes(workload, facts.settings.preemption)
    warn_of_patches(placed, workload, policy, report)
    return manifest


def warn_of_patches(
    placed: Iterable[placement.Placed], workload: Workload, policy: BoundPolicy, report: Report
) -> None:
    for name, path, patched in placed:
        if patched.removed:
            removed = ", ".join(map(str, patched.removed))
            listed = workload.quoting(f'from job "{name}": {removed}', "what lets the pods use spot")
            message = public("preemption mode prevent removed ") + listed + public("; to use spot, choose another mode")
            report.findings.append(finding_of(policy, "removed", WARN, message).at(path))
        if patched.kept:
            listed = workload.quoting(
                f'job "{name}" keeps toleration {", ".join(patched.kept)}', "a job keeps a toleration"
            )
            message = listed + public(", which also tolerates spot nodes, but its node affinity keeps it off them")
            report.findings.append(finding_of(policy, "kept", WARN, message).at(path))


def warn_if_mode_changed(old: Workload, edited: Workload, facts: Facts, report: Report) -> None:
    """An edit gets today's mode, which need not be the one that the object had."""
    policy = placing_policy(facts.settings)
    if policy is None or not old.kind.has_editable_templates or old.kind.is_template:
        return
    after = edited.modes(facts.settings.preemption.default_mode)
    before = old.modes_as_patched()
    for was, now in dict.fromkeys((was, after[name]) for name, was in before.items() if after.get(name, was) != was):
        message = (
            f"this edit changes the preemption mode from {was} to {now}; "
            f"to keep {was}, choose it in the annotation traingate.dev/preemption"
        )
        report.findings.append(finding_of(policy, "mode-changed", WARN, public(message)))
