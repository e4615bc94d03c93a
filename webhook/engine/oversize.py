"""Objects that are too large to be judged. They are refused, except for the writes that no finding could deny."""

from collections.abc import Sequence

import orjson

from webhook.apiserver import shape, sizes
from webhook.engine.request import Facts, Request
from webhook.kinds.model import Provenance
from webhook.paths import Json, Path, lookup, with_value, with_values
from webhook.policy.ruleset import RuleSet
from webhook.scheduling.flavors import KUEUE
from webhook.workload import applied, updates
from webhook.workload.model import Workload


def _may_use_margin(workload: Workload, facts: Facts) -> bool:
    """The margin is for the writes that an admitted job needs in order to run."""
    if facts.environment.writer or workload.is_stored:
        return True
    if workload.old is None:
        return False
    changes = updates.changes_as_written(workload, workload.old)
    return all(change.path == workload.kind.suspend or change.path[0] == "metadata" for change in changes)


def _always_fits(workload: Workload, body_size: int | None) -> bool:
    """A command has no body to go by, but writing one out takes far less time than counting its values."""
    if body_size is None:
        try:
            body_size = len(orjson.dumps([workload.manifest, workload.old and workload.old.manifest]))
        except orjson.JSONEncodeError:
            return False
    return body_size <= sizes.ALWAYS_FITS


def check_sizes(facts: Facts) -> None:
    """Raises TooLarge unless each object that the review would work on is within its limit."""
    workload = facts.workload
    if workload is None:
        return
    if not _always_fits(workload, facts.request.body_size):
        limit = sizes.LIMIT if workload.kind.child is None else sizes.PARENTS_LIMIT
        if sizes.check(workload.manifest, limit).exceeds(limit) and not _may_use_margin(workload, facts):
            sizes.check(workload.manifest, limit, has_margin=False)
        if workload.old is not None:
            sizes.check(workload.old.manifest, limit, title="its stored version")
    if workload.parent is not None:
        sizes.check(workload.parent.manifest, sizes.PARENTS_LIMIT, title=f"its {workload.parent.kind.name}")
    owner = workload.parent or workload
    if (template := owner.template) is not None:
        at = owner.becomes.renderer.template_reference(owner.manifest).path if owner is workload else ()
        sizes.check(template.manifest, sizes.PARENTS_LIMIT, at, f"{template.kind.name} '{template.name}'")


def check_children(versions: Sequence[Workload], facts: Facts) -> None:
    """Raises TooLarge if a parent's child would leave no room for what Kueue adds.

    The versions are all judged in this review, so they share the limit.
    """
    parent = versions[0]
    if parent.kind.child is None:
        return
    limit = sizes.PARENTS_LIMIT._replace(values=sizes.PARENTS_LIMIT.values // len(versions))
    for version in versions:
        if version.rendering.size.exceeds(limit) and not _may_use_margin(parent, facts):
            title = f"the {parent.becomes.kind.name} made from it"
            sizes.check(version.child, limit, title=title, has_margin=False)


def with_least_mutation(workload: Workload, facts: Facts) -> Json:
    """The record is not the writer's to change. A controller's stop loses all else, which could not be judged."""
    old, suspend = workload.old, workload.kind.suspend
    if old is None:
        return workload.manifest
    values: list[tuple[Path, object]] = [(applied.ANNOTATION, lookup(old.manifest, applied.ANNOTATION))]
    is_controllers_write = workload.parent is not None or facts.is_parent_unknown
    if is_controllers_write and suspend and _is_suspended(workload) and not _is_suspended(old):
        values = [(field, lookup(old.manifest, field)) for field in updates.RENDERED_FIELDS]
        return dict(with_value(with_values(workload.manifest, values), suspend, True))
    return dict(with_values(workload.manifest, values))


def _is_suspended(workload: Workload) -> bool:
    """`Workload.is_suspended` would first check the type of every field."""
    return workload.kind.suspend is not None and lookup(workload.manifest, workload.kind.suspend) is True


def why_it_needs_no_judging(workload: Workload, writer: str) -> str | None:
    """These are the writes in which the last stage tolerates every finding, so no rule could have denied them."""
    old = workload.old
    if old is None:
        return None
    if all(updates.is_stop(change, workload) for change in updates.changes_as_written(workload, old)):
        return "a job can always be stopped"
    # A child may have been changed during an outage, and must then be judged in full before it starts.
    may_place = writer == KUEUE and (_is_suspended(workload) or not old.record.judged)
    if may_place and all(
        updates.is_kueues_to_make(change, workload) for change in updates.changes_as_written(workload, old)
    ):
        return "Kueue is admitting or evicting the job"
    return None


def why_it_needs_no_reading(request: Request, rules: RuleSet) -> str | None:
    """The same for an object that its description cannot read. It may be older than that, and must still be stopped."""
    kind, new, old = rules.kinds.find(request.resource), request.object, request.old
    if kind is None or kind.provenance is Provenance.ALWAYS_ON or new is None or old is None:
        return None
    has_sound_metadata = all(shape.fits(version, {"metadata": shape.OBJECT_METADATA}) for version in (new, old))
    if not has_sound_metadata or lookup(new, applied.ANNOTATION) != lookup(old, applied.ANNOTATION):
        return None
    return why_it_needs_no_judging(Workload(kind, new, old=Workload(kind, old)), writer="")
