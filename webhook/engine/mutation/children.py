"""Mutates the child that a controller makes from a parent: when it is written, and beforehand, to judge it."""

from collections.abc import Iterable

from webhook.apiserver import shape
from webhook.apiserver.equality import leaves
from webhook.apiserver.values import ATOMIC_FIELDS
from webhook.cel import EvalError
from webhook.edits import Edit, edits_between, with_edits
from webhook.engine.mutation import recording, spot
from webhook.engine.mutation.by_policy import BoundMutation, Patches, evaluate_patches, for_child, mutations_for
from webhook.engine.mutation.repeats import inherited_from_template
from webhook.engine.report import FAILURES, Report, finding_of
from webhook.engine.request import Facts
from webhook.engine.verdict import Finding
from webhook.kinds.model import Kind
from webhook.paths import Json, PathNamer, format_path, item_names, lookup, starts_with, with_value
from webhook.policy.model import DENY, WARN, weaker
from webhook.scheduling.flavors import kueue_reads
from webhook.text import private, public
from webhook.workload import applied, footprints, updates
from webhook.workload.model import Workload
from webhook.workload.modes import MODE_ANNOTATION, chosen_modes


def with_mutated_child(parent: Workload, facts: Facts) -> tuple[Workload, Report]:
    """The parent, with its child as that will be once the controller has written it."""
    report = Report()
    manifest = _after_mutations(parent.child, parent, facts, report)
    child = Workload(parent.becomes.kind, manifest, parent=parent, deadline=parent.deadline)
    if spot.placing_policy(facts.settings):
        child = child.edited(spot.with_spot_tolerations(child, facts.settings.preemption))
    return parent.with_child(child.manifest), report


def mutate_new_child(written: Workload, parent: Workload, facts: Facts, report: Report) -> Json:
    child = written.edited(_after_mutations(written.checked, parent, facts, report))
    admitted = parent.record.admitted
    if spot.placing_policy(facts.settings):
        # A parent with a record has the mode's affinity among its patches, and its child needs only the tolerations.
        if admitted is None:
            child = child.edited(spot.with_spot_affinity(child, facts.settings.preemption))
        child = child.edited(spot.with_spot_tolerations(child, facts.settings.preemption))
        child = child.edited(with_value(child.manifest, MODE_ANNOTATION, chosen_modes(parent).get(None)))
    may_be_mutated = any(mutations_for(parent, facts.settings)) or bool(parent.record.mutations)
    record = recording.record_of_creation(written, child, facts, may_be_mutated, updates.rendered_hashes(child))
    return applied.write(child.manifest, record)


def _after_mutations(child: Json, parent: Workload, facts: Facts, report: Report) -> Json:
    """A mutation that ran on the parent's creation is repeated from the record. Any other is evaluated now."""
    is_recorded = parent.record.admitted is not None
    already_run = {mutation.by for mutation in parent.record.mutations} if is_recorded else set()
    child = footprints.with_recorded_edits(child, parent.record.mutations) if is_recorded else child
    for which in mutations_for(parent, facts.settings):
        # A tenant's mutation runs when a user creates the parent, and never on a controller's write.
        if which.id in already_run or which.bound.policy.namespace:
            continue
        problems = Report()
        try:
            edits = edits_of_child(which, parent.with_child(child), facts, problems)
        except FAILURES as error:
            problems.add_failure(which.bound, which.mutation.name, DENY, error)
            edits = []
        if is_recorded:
            # The parent was admitted as it is, and a mutation that has come since must not keep it from starting.
            edits = those_that_hold(edits, child, parent.with_child(child))
            problems.findings = [f._replace(action=weaker(f.action, WARN)) for f in problems.findings]
        child = with_edits(child, edits)
        report.extend(problems)
    return child


def edits_of_child(
    which: BoundMutation, parent: Workload, facts: Facts, report: Report, mutated_parent: Workload | None = None
) -> list[Edit]:
    """What one mutation does to a parent's child, whether its policy is about the one or the other. Raises FAILURES.

    If the mutation has just changed the parent itself, `mutated_parent` is what the child sees as its parent.
    """
    inherited = inherited_from_template(parent.child, parent.template, which.id)
    parent = parent.as_new().with_child(inherited.child)
    child_kind, reads_pointers = parent.becomes.kind, which.mutation.inputs.reads_pointers
    is_about_parent = which.covers(parent.kind, facts.settings)
    patches = _patches_through_parent(which, parent, facts, report) if is_about_parent else None
    if patches is not None and any(patches.items):
        mutated = lookup(patches.applied_to(parent.document, parent.kind), parent.inner_path)
        try:
            child_kind.check(mutated)
        except shape.Malformed as error:
            raise EvalError(f"after the patch, {shape.describe(error)}") from None
    elif which.covers(child_kind, facts.settings) and not (is_about_parent and reads_pointers):
        child = Workload(child_kind, inherited.child, parent=mutated_parent or parent, deadline=parent.deadline)
        mutated = evaluate_patches(which, child, facts, report).applied_to(child.manifest, child_kind)
    else:
        return []
    return inherited.new_edits(edits_between(inherited.child, mutated))


def _patches_through_parent(which: BoundMutation, parent: Workload, facts: Facts, report: Report) -> Patches | None:
    if which.mutation.inputs.reads_pointers:
        return for_child(evaluate_patches(which, parent, facts, report), parent)
    # It may be about the parent's own fields alone. What goes wrong with those was said when the parent was created.
    try:
        return for_child(evaluate_patches(which, parent, facts, Report()), parent)
    except FAILURES:
        return None


def those_that_hold(edits: Iterable[Edit], child: Json, parent: Workload) -> list[Edit]:
    """The edits that are safe to make on the child alone, though the parent does not show them.

    Kueue never sees such an edit, so it must not be of anything that Kueue reads. And the controller writes the child
    again while traingate may be down, which keeps only what the controller does not set itself.
    """
    kind, rendered = parent.becomes.kind, PathNamer(parent.rendering.child)
    holding = [
        edit
        for edit in edits
        if starts_with(edit.path, ("metadata",)) or (_only_adds(edit, rendered) and not _is_read_by_kueue(edit, kind))
    ]
    if holding and _pod_counts(kind, with_edits(child, holding)) != _pod_counts(kind, child):
        return [
            edit for edit in holding if starts_with(edit.path, ("metadata",)) or kind.path_in_pod_template(edit.path)
        ]
    return holding


def _only_adds(edit: Edit, rendered: PathNamer) -> bool:
    """An atomic field, or a list of items without names, is one value to a server-side apply. Adding replaces it."""
    for length, step in enumerate(edit.path, 1):
        if step in ATOMIC_FIELDS and rendered.lookup(edit.path[:length]) is not None:
            return False
    if rendered.lookup(edit.path) is None:
        return True
    return edit.start is not None and edit.only_adds and item_names(edit.new) is not None


def _is_read_by_kueue(edit: Edit, kind: Kind) -> bool:
    paths = (kind.path_in_pod_template(leaf.path) for leaf in leaves(edit.new, edit.path))
    return any(path is not None and kueue_reads(path) for path in paths)


def _pod_counts(kind: Kind, manifest: Json) -> dict[str, int]:
    return {pod_set.name: pod_set.pod_count for pod_set in Workload(kind, manifest).pod_sets}


def cannot_hold(which: BoundMutation, edit: Edit, parent: Workload) -> Finding:
    path = PathNamer(parent.child).by_index(edit.path) or ()
    reference = parent.becomes.renderer.template_reference(parent.manifest)
    place = private(format_path(path), format_path(shape.without_keys(path)))
    reason = f"a {parent.kind.name} has no field for that; set it in {reference.kind} '{reference.name}'"
    start = public("this mutation cannot hold, and was not applied to ")
    message = start + place + public(f" of the {parent.becomes.kind.name}: {reason}")
    return finding_of(which.bound, which.mutation.name, WARN, message).at(reference.path)
