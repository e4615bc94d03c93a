"""What an update does, in the terms that decide whether anything may stand in its way."""

from collections.abc import Iterator

from webhook.kinds.patterns import path_below
from webhook.paths import Json, Path, lookup, starts_with
from webhook.scheduling.markers import Preemption
from webhook.workload import applied
from webhook.workload.changes import Change, differences, same
from webhook.workload.footprints import Allowance
from webhook.workload.model import FINALIZERS, Workload

# All that a controller's apply of a child may change.
RENDERED_FIELDS: tuple[Path, ...] = (("spec",), ("metadata", "labels"), ("metadata", "annotations"))

_SELECTOR: Path = ("spec", "nodeSelector")
_TOLERATIONS: Path = ("spec", "tolerations")


def writers_changes(workload: Workload) -> list[Change]:
    """The changes apart from those to our record, which only traingate makes."""
    return [change for change in workload.changes if change.path != applied.ANNOTATION]


def changes_as_written(workload: Workload, old: Workload) -> Iterator[Change]:
    """The same, found one at a time and without filling in defaults, for an object whose size is not known yet."""
    changes = differences(old.comparable_as_written, workload.comparable_as_written)
    return (change for change in changes if change.path != applied.ANNOTATION)


def is_stop(change: Change, workload: Workload) -> bool:
    """Whether it suspends the object, scales one to zero that cannot be suspended, or removes finalizers."""
    if change.path == FINALIZERS:
        return set(change.new or ()) < set(change.old or ())
    if workload.kind.suspend is None:
        return change.path == workload.kind.scale and change.new == 0
    return change.path == workload.kind.suspend and change.new is True


def edits_spec(workload: Workload) -> bool:
    """Whether the update does more than suspend, resume, or change the object's own metadata."""
    return any(
        not starts_with(change.path, ("metadata",)) and change.path != workload.kind.suspend
        for change in workload.changes
    )


def is_placement(change: Change, workload: Workload) -> bool:
    """Whether it is a change of the kind that Kueue makes to admit or evict a job."""
    kind = workload.kind
    if change.path == kind.suspend or kind.is_scheduling_field(change.path):
        return True
    return kind.child is not None and kind.child.renderer.is_queue_change(change.named_path)


def is_kueues_to_make(change: Change, workload: Workload) -> bool:
    """For some kinds Kueue does more than place a job: it may cut a Job's parallelism, or add a RayJob's submitter."""
    also_writes = workload.kind.queueing.also_writes if workload.kind.queueing else ()
    return is_placement(change, workload) or any(path_below(change.path, field) is not None for field in also_writes)


def only_places(workload: Workload) -> bool:
    return all(is_placement(change, workload) for change in writers_changes(workload))


def only_schedules(workload: Workload) -> bool:
    """Whether it changes nothing but metadata, suspension and scheduling. A user may put more into Kueue's entry."""
    versions = [workload, workload.as_child()] if workload.kind.child else [workload]
    return all(
        starts_with(change.path, ("metadata",)) or is_placement(change, version)
        for version in versions
        for change in version.changes
    )


def relays_parent(child: Workload, preemption: Preemption) -> bool:
    """Whether a controller's update of a child only passes on what its parent says of suspending and scheduling."""
    parent, old = child.parent, child.old
    if parent is None or old is None or not only_places(child):
        return False
    if old.is_suspended and not child.is_suspended and parent.is_suspended:
        return False
    admitted = parent.record.admitted
    if admitted is None or old.record.baseline is None:
        return _relays_unrecorded_parent(child, old, parent)
    # The child counts as a whole, because two values that were each admitted may be forbidden together.
    allowance = Allowance(child, parent, admitted, preemption)
    return (allowance.covers_spec and allowance.covers_metadata) or allowance.covers_as_placed(old.record.baseline)


def _relays_unrecorded_parent(child: Workload, old: Workload, parent: Workload) -> bool:
    """With no record of what was admitted, a value counts if the parent gives it now, or the child began with it."""
    expected = {pod_set.name: pod_set.template for pod_set in parent.pod_sets}
    stored = {pod_set.name: pod_set.template for pod_set in old.pod_sets}
    began_with = set(old.record.rendered)
    for pod_set in child.pod_sets:
        for field in child.kind.scheduling_fields:
            for path in _values_in(pod_set.template, field):
                value = lookup(pod_set.template, path)
                is_known = any(same(value, lookup(other.get(pod_set.name), path)) for other in (stored, expected))
                if not is_known and _rendered_hash(pod_set.name, path, value) not in began_with:
                    return False
    return True


def _values_in(template: Json, field: Path) -> Iterator[Path]:
    """Each key of a map is a value of its own, and a list is one value."""
    value = lookup(template, field)
    if type(value) is dict:
        yield from ((*field, key) for key in value)
    elif value:
        yield field


def rendered_hashes(child: Workload) -> list[str]:
    """Hashes of the values that Kueue's entry can hide, and that the controller therefore writes again on eviction."""
    return [
        _rendered_hash(pod_set.name, path, lookup(pod_set.template, path))
        for pod_set in child.pod_sets
        for field in (_TOLERATIONS, _SELECTOR)
        for path in _values_in(pod_set.template, field)
    ]


def _rendered_hash(pod_set: str, path: Path, value: object) -> str:
    # The stored format leaves out the path's first step, `spec`.
    return applied.fingerprint([pod_set, path[1:], value]) or ""
