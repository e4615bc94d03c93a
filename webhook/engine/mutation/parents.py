"""Mutates a new object whose pods come from its child.

What a mutation does to those pods is written into the parent wherever that has a field for it. Kueue then sees it, and
it does not depend on traingate being up when the controller next writes the child.
"""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.apiserver import sizes
from webhook.apiserver.equality import differing_paths
from webhook.cluster.interface import Unknown
from webhook.edits import Edit, edits_between, with_edits
from webhook.engine import tenants
from webhook.engine.mutation import recording, spot
from webhook.engine.mutation.by_policy import BoundMutation, evaluate_patches, for_parent, mutations_for
from webhook.engine.mutation.children import cannot_hold, edits_of_child, those_that_hold
from webhook.engine.mutation.new_objects import suspended_if_newly_queued
from webhook.engine.mutation.repeats import without_earlier_mutations
from webhook.engine.report import FAILURES, Report, finding_of
from webhook.engine.request import Facts
from webhook.engine.templates import with_its_template
from webhook.engine.verdict import ENGINE, Finding
from webhook.kinds.renderer import ALL_PATCHERS, Patcher
from webhook.paths import Json, Named, Path, item_names, lookup, with_value
from webhook.policy.model import DENY, WARN
from webhook.text import public
from webhook.workload import applied, footprints
from webhook.workload.applied import Admitted, AppliedMutation
from webhook.workload.model import Workload
from webhook.workload.modes import modes_to_record


class _Mutated(NamedTuple):
    parent: Workload
    done: list[AppliedMutation]
    problems: Report


def mutate_new_parent(written: Workload, facts: Facts, report: Report) -> Json:
    renderer = written.becomes.renderer
    mutations = list(mutations_for(written, facts.settings))
    # The entries are set aside, so that nothing written in our name or in Kueue's hides the pods from a mutation.
    bare = renderer.without_entries(written.checked, ALL_PATCHERS)
    original = written.edited(without_earlier_mutations(bare, written, [which.id for which in mutations]))
    parent, done, problems = _after_each(mutations, original, facts)
    if mutations and _template_named(parent) != _template_named(written):
        parent, done, problems = _with_other_template(mutations, original, _Mutated(parent, done, problems), facts)
    report.extend(problems)
    parent = suspended_if_newly_queued(original, parent)
    if policy := spot.placing_policy(facts.settings):
        parent = parent.edited(spot.place_in_entry(parent, facts, policy, report))
    parent = parent.edited(_with_entries_back(parent.manifest, written, facts, report))

    record = recording.record_of_creation(original, parent, facts, bool(mutations))._replace(mutations=done)
    # With nobody to ask for the template, nothing can be said of the child. It will be judged as if it had no record.
    if not isinstance(parent.template_problem, Unknown):
        # The record that the parent came with is its author's word, and must have no say in the footprint.
        parent = parent.edited(applied.write(parent.manifest, record))
        admitted = Admitted(
            user=facts.request.username,
            template=footprints.template_digest(parent),
            footprint=footprints.footprint_of_child(parent, done),
            has_generated_name=not lookup(parent.manifest, ("metadata", "name")),
            authors_entry=footprints.queue_entry_digest(parent),
        )
        record = record._replace(admitted=admitted)
    if record.admitted or renderer.has_entry(parent.manifest, Patcher.PLACEMENT):
        record = record._replace(modes=modes_to_record(parent, facts.settings.preemption.default_mode))
    return applied.write(parent.manifest, record)


def _after_each(mutations: Sequence[BoundMutation], parent: Workload, facts: Facts) -> _Mutated:
    report = Report()
    # The exception may be for this writer alone. Recorded as done, what it skips is not run on the child either.
    done = [AppliedMutation(by) for skipped in facts.skipped for by in skipped.mutation_ids]
    for which in mutations:
        try:
            parent, mutation = _mutated(which, parent, done, facts, report)
        except FAILURES as error:
            report.add_failure(which.bound, which.mutation.name, DENY, error)
            continue
        if mutation.edits or mutation.written_through or mutation.on_child or mutation.is_in_entry:
            done.append(mutation)
    return _Mutated(parent, done, report)


def _template_named(parent: Workload) -> object:
    return parent.becomes.renderer.template_reference(parent.manifest)


def _with_other_template(
    mutations: Sequence[BoundMutation], original: Workload, redirected: _Mutated, facts: Facts
) -> _Mutated:
    """A mutation has chosen another template, so all of them run again, on the pods that this one gives."""
    parent = with_its_template(redirected.parent, facts.settings.kinds, facts.environment)
    if parent.template is not None:
        sizes.check(
            parent.template.manifest, sizes.PARENTS_LIMIT, title=f"{parent.template.kind.name} '{parent.template.name}'"
        )
    again = _after_each(mutations, original.with_template(parent.template, parent.template_problem), facts)
    # If the choice depended on what the first template holds, it is not made again, and the first result stands.
    return again if _template_named(again.parent) == _template_named(parent) else redirected._replace(parent=parent)


def _mutated(
    which: BoundMutation, parent: Workload, earlier: Sequence[AppliedMutation], facts: Facts, report: Report
) -> tuple[Workload, AppliedMutation]:
    """The parent after one mutation, and what that did. Raises one of FAILURES."""
    if parent.template_problem and which.mutation.inputs.needs_template:
        report.add_missing_template(which.bound, DENY, parent.template_problem)
        return parent, AppliedMutation(which.id)
    before = _with_earlier_edits(parent, earlier)
    manifest = parent.manifest
    if which.covers(parent.kind, facts.settings):
        patches = for_parent(evaluate_patches(which, before, facts, report), before)
        if patches.items:
            manifest = with_value(patches.applied_to(before.document, parent.kind), before.inner_path, None)
    mutation = AppliedMutation(which.id, list(edits_between(parent.manifest, manifest)))
    parent = parent.edited(manifest) if mutation.edits else parent
    child_edits = edits_of_child(which, before, facts, report, parent) if parent.template else []
    if not child_edits:
        return parent, mutation
    return _written_through(which, child_edits, parent, earlier, mutation, facts, report)


def _with_earlier_edits(parent: Workload, earlier: Sequence[AppliedMutation]) -> Workload:
    return parent.with_child(footprints.with_recorded_edits(parent.rendering.child, earlier))


def _written_through(
    which: BoundMutation,
    child_edits: list[Edit],
    parent: Workload,
    earlier: Sequence[AppliedMutation],
    mutation: AppliedMutation,
    facts: Facts,
    report: Report,
) -> tuple[Workload, AppliedMutation]:
    assert parent.template is not None
    renderer, child = parent.becomes.renderer, _with_earlier_edits(parent, earlier).child
    wanted = with_edits(child, child_edits)
    manifest = renderer.write_through(parent.manifest, parent.template.manifest, wanted, facts.installed_fields)
    edited = parent.edited(manifest)
    reached = _with_earlier_edits(edited, earlier)
    left_over = _edits_at(differing_paths(child, wanted) & differing_paths(reached.child, wanted), child_edits)
    on_child = those_that_hold(left_over, reached.child, reached)
    if which.bound.policy.namespace:
        on_child = [edit for edit in on_child if tenants.may_make_on_child(edit)]
    holding = set(map(id, on_child))
    report.findings += [cannot_hold(which, edit, reached) for edit in left_over if id(edit) not in holding]
    own_before, own_after = (renderer.without_entries(side.manifest, ALL_PATCHERS) for side in (parent, edited))
    return edited, mutation._replace(
        written_through=list(edits_between(own_before, own_after)),
        on_child=on_child,
        is_in_entry=renderer.has_entry(edited.manifest, Patcher.MUTATIONS) and edited.manifest != parent.manifest,
    )


def _edits_at(leaves: set[Path], edits: list[Edit]) -> list[Edit]:
    """The edits that any of these leaves lies in."""
    on_the_way = {leaf[:length] for leaf in leaves for length in range(len(leaf) + 1)}
    return [edit for edit in edits if not on_the_way.isdisjoint(_places_of(edit))]


def _places_of(edit: Edit) -> list[Path]:
    """An edit that adds or removes named items is about those, and not about the others in their list."""
    names = item_names(edit.old + edit.new) if edit.start is not None else None
    return [(*edit.path, Named(name)) for name in names] if names else [edit.path]


def _with_entries_back(manifest: Json, written: Workload, facts: Facts, report: Report) -> Json:
    """The parent with the entries that it came with, apart from those that are ours to write."""
    renderer, policy = written.becomes.renderer, spot.placing_policy(facts.settings)
    result = renderer.with_entries_of(manifest, written.manifest, ALL_PATCHERS)
    for patcher in (Patcher.MUTATIONS, Patcher.PLACEMENT) if policy else (Patcher.MUTATIONS,):
        result = renderer.with_rewritten_entry(result, manifest, patcher)
        came_with = [lookup(written.manifest, path) for path in renderer.entry_paths(written.manifest, patcher)]
        if came_with and came_with != [lookup(result, path) for path in renderer.entry_paths(result, patcher)]:
            message = public(f"{renderer.entry_title(patcher)} is traingate's to write, so yours was discarded")
            finding = Finding(ENGINE, "replaced", WARN, message)
            if policy and patcher is Patcher.PLACEMENT:
                finding = finding_of(policy, "replaced", WARN, message)
            report.findings.append(finding.at(renderer.entries_path(written.manifest)))
    return result
