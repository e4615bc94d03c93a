"""The second stage: an object as traingate changes it. Each module is named for what it mutates, or for what with."""

from webhook.engine.mutation.children import mutate_new_child, with_mutated_child
from webhook.engine.mutation.marks import with_mark
from webhook.engine.mutation.new_objects import mutate_new_object
from webhook.engine.mutation.parents import mutate_new_parent
from webhook.engine.mutation.products import without_unjudged_annotations
from webhook.engine.mutation.repeats import mutated_once
from webhook.engine.mutation.updates import mutate_update
from webhook.engine.report import Report
from webhook.engine.request import CREATE, Facts
from webhook.engine.tenants import with_full_meter
from webhook.paths import Json
from webhook.scheduling.flavors import MULTIKUEUE

__all__ = ["mutate_object", "with_mark", "with_mutated_child"]


def mutate_object(facts: Facts) -> tuple[Json | None, Report]:
    """The report has the mutations that failed, and warnings about what was taken out."""
    workload, report = facts.workload, Report()
    if workload is None:
        return facts.request.object, report
    if facts.judged_maker is not None:
        return without_unjudged_annotations(workload, facts.judged_maker, facts), report
    if workload.old is not None:
        return mutate_update(workload, workload.old, facts, report), report
    # A mirror that differs from its original never runs, and the original was mutated on the manager cluster.
    if facts.request.operation != CREATE or facts.environment.writer == MULTIKUEUE:
        return workload.manifest, report
    if workload.parent is not None:
        return mutate_new_child(workload, workload.parent, facts, report), report
    mutate = mutate_new_parent if workload.kind.child else mutate_new_object
    facts = with_full_meter(facts)
    if not facts.settings.mutating:
        return mutated_once(workload, mutate, facts)
    from webhook.engine.mutation.clashes import mutated_without_clashes  # Most runs of `check` have no mutation.

    return mutated_without_clashes(workload, facts, lambda narrowed: mutated_once(workload, mutate, narrowed))
