"""Keeps a mutation from being applied twice to one value.

That could happen when the API server calls again after another webhook's edit, when a stored object is copied, and when
a child is made from a template that was mutated itself. The record says what each mutation did, so those edits are
taken back before the mutation runs. Nothing is skipped on the record's word, and nothing stays taken back unless the
mutation then changes it again, so a forged record gains its author nothing.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from webhook.apiserver.equality import differing_paths
from webhook.edits import Edit, edits_between, find_run, without_edits
from webhook.engine.report import Report
from webhook.engine.request import Facts
from webhook.paths import Json, Path, lookup, starts_with
from webhook.workload import applied
from webhook.workload.applied import AppliedMutation
from webhook.workload.model import Workload


def without_earlier_mutations(manifest: Json, workload: Workload, about_to_run: Collection[str]) -> Json:
    """What a mutation did that does not run here, such as one that was applied offline, is now the author's own."""
    for mutation in reversed(workload.record.mutations):
        if mutation.by in about_to_run:
            for edits in (mutation.written_through, mutation.edits):
                manifest = without_edits(manifest, edits).document
    return manifest


def mutated_once(
    written: Workload, mutate: Callable[[Workload, Facts, Report], Json], facts: Facts
) -> tuple[Json, Report]:
    """Mutates a new object. If its record claims edits that a mutation does not make, it starts again without those.

    They could be another webhook's, which would otherwise be taken back for good.
    """
    while True:
        report = Report()
        manifest = mutate(written, facts, report)
        claimed = written.record.mutations
        if not claimed:
            return manifest, report
        made = _places_changed(manifest, applied.read(manifest).mutations)
        kept = list({mutation.by: mutation for mutation in claimed if mutation.by in made}.values())
        taken_back = _places_changed(written.manifest, kept)
        kept = [mutation for mutation in kept if taken_back[mutation.by] <= made[mutation.by]]
        if len(kept) == len(claimed):
            return manifest, report
        written = written.edited(applied.write(written.manifest, written.record._replace(mutations=kept)))


def _places_changed(manifest: Json, mutations: Sequence[AppliedMutation]) -> dict[str, set[Path]]:
    """What taking each mutation back changes. A list whose items have no names is one place."""
    places = {}
    for mutation in reversed(mutations):
        before = without_edits(without_edits(manifest, mutation.written_through).document, mutation.edits).document
        leaves = differing_paths(before, manifest)
        places[mutation.by] = {tuple(takewhile(lambda step: type(step) is not int, leaf)) for leaf in leaves}
        manifest = before
    return places


class Inherited(NamedTuple):
    """A child as it would be if one mutation had not run on its template."""

    child: Json
    # What the mutation did to the template, as far as the child has it.
    edits: list[Edit]
    # Words that some mutation added to the template, under a release that did not record which.
    unattributed: list[Edit]

    def new_edits(self, edits: Iterable[Edit]) -> list[Edit]:
        """Those edits of the mutation that the child does not have from its template already."""
        known = {edit.path: edit for edit in self.edits}
        added = {edit.path: edit.new for edit in self.unattributed}
        return [edit for edit in edits if known.get(edit.path) != edit and not _is_among(edit, added.get(edit.path))]


def _is_among(edit: Edit, words: list[object] | None) -> bool:
    return bool(words) and edit.start is not None and edit.only_adds and find_run(words or [], edit.new, 0) is not None


def inherited_from_template(child: Json, template: Workload | None, mutation_id: str) -> Inherited:
    if template is None:
        return Inherited(child, [], [])
    mutations = template.record.mutations
    if not mutations:
        # The parent may have replaced the whole list, and the child then has none of those words from the template.
        added = _in_child(_added_words(template), template)
        return Inherited(child, [], [edit for edit in added if _is_among(edit, lookup(child, edit.path))])
    ids = [mutation.by for mutation in mutations]
    undone: list[Edit] = []
    if mutation_id in ids:
        # The mutations after it may have built on what it did, so they are taken back first.
        for mutation in reversed(mutations[ids.index(mutation_id) :]):
            child, undone = without_edits(child, list(_in_child(mutation.edits, template)))
    return Inherited(child, undone, [])


def _added_words(template: Workload) -> Iterator[Edit]:
    for field in template.record.fields:
        before, after = field.values.get("was") or [], field.values.get("after")
        if type(before) is list and type(after) is list:
            yield from (edit for edit in edits_between(before, after, field.path) if edit.start is not None)


def _in_child(edits: Iterable[Edit], template: Workload) -> Iterator[Edit]:
    prefix = template.inner_path
    return (edit._replace(path=edit.path[len(prefix) :]) for edit in edits if starts_with(edit.path, prefix))
