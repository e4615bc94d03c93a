"""What a write does, and what follows from that. Nothing else works it out.

docs/reference/guarantees.md has this table in words.

The chart's outage conditions are tested against it row by row.
"""

import enum
from collections.abc import Iterable
from typing import NamedTuple

from webhook.kinds.patterns import path_below
from webhook.kube.diff import Change
from webhook.paths import ValueSet, lookup, starts_with
from webhook.scheduling.modes import MODE_ANNOTATION, Preemption
from webhook.trainjob import admitted
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.runtime_patches import is_kueues_field
from webhook.workload import counts
from webhook.workload.model import FINALIZERS, OWNERS, Workload


class Writer(enum.Enum):
    USER = enum.auto()
    KUEUE = enum.auto()
    # On a worker cluster. What it writes was mutated on the manager cluster, and must stay the same.
    MULTIKUEUE = enum.auto()
    # It writes a dependent of an object that traingate has judged, as Trainer writes a TrainJob's JobSet.
    OWNERS_CONTROLLER = enum.auto()
    # Any other of Config's controllers, such as the kind's own operator.
    OPERATOR = enum.auto()
    GARBAGE_COLLECTOR = enum.auto()


class Effect(enum.Enum):
    NOTHING = enum.auto()
    # It only suspends, lowers counts to zero, or removes finalizers or owners.
    STOP = enum.auto()
    # It also lowers a count to some other number.
    SCALE_DOWN = enum.auto()
    # It only unsuspends, or raises counts to no more than was admitted.
    RESUME = enum.auto()
    # Kueue admits or evicts the job, or Trainer passes just that on to the JobSet.
    PLACE = enum.auto()
    # It changes the object's own metadata, and at most stops the job besides.
    METADATA = enum.auto()
    # A controller writes what it makes for an owner that was judged, as Trainer writes a TrainJob's JobSet.
    DEPENDENT = enum.auto()
    EDIT = enum.auto()
    CREATE = enum.auto()


class Mutations(enum.Enum):
    KEEP = "what is stored stays, and a stop is never undone"
    RECORDED = "those that were recorded when the owner was admitted, and no later ones"
    AFRESH = "ours are taken out, and all run as on a creation"
    RUN = "all run"


class Ratcheting(enum.Enum):
    """Which denials become warnings."""

    ALL = enum.auto()
    # Those that the stored object has too.
    STORED = enum.auto()
    # Those, and the ones that the object has at the counts that it was admitted with.
    STORED_OR_ADMITTED = enum.auto()
    # A Policy's finding that the stored object has at the same place, with the same value.
    SAME_VALUE = enum.auto()
    # What the owner was admitted with, besides what would hold for the same write by a user.
    OWNERS = enum.auto()
    NONE = enum.auto()


class Treatment(NamedTuple):
    mutations: Mutations
    ratcheting: Ratcheting
    # None if that depends on the controller that writes.
    passes_in_outage: bool | None
    # Whether an admitted job needs it in order to run, so that it may go a little over the size limits.
    may_use_margin: bool = True
    # These two hold only for a user's write. A queue and a priority are named in labels, so preflight sees those too.
    gets_tenants_policies: bool = False
    gets_preflight: bool = False


_AUTHORS = {"may_use_margin": False, "gets_tenants_policies": True, "gets_preflight": True}
TREATMENTS = {
    Effect.NOTHING: Treatment(Mutations.KEEP, Ratcheting.ALL, passes_in_outage=None),
    Effect.STOP: Treatment(Mutations.KEEP, Ratcheting.ALL, passes_in_outage=True),
    Effect.SCALE_DOWN: Treatment(Mutations.KEEP, Ratcheting.STORED, passes_in_outage=True),
    Effect.RESUME: Treatment(Mutations.KEEP, Ratcheting.STORED_OR_ADMITTED, passes_in_outage=False),
    Effect.PLACE: Treatment(Mutations.KEEP, Ratcheting.ALL, passes_in_outage=None),
    Effect.METADATA: Treatment(Mutations.KEEP, Ratcheting.STORED, passes_in_outage=False, gets_preflight=True),
    Effect.DEPENDENT: Treatment(Mutations.RECORDED, Ratcheting.OWNERS, passes_in_outage=None),
    Effect.EDIT: Treatment(Mutations.AFRESH, Ratcheting.SAME_VALUE, passes_in_outage=False, **_AUTHORS),
    Effect.CREATE: Treatment(Mutations.RUN, Ratcheting.NONE, passes_in_outage=False, **_AUTHORS),
}


class Part(enum.Enum):
    """What one changed field does."""

    STOPS = enum.auto()
    LOWERS = enum.auto()
    UNSUSPENDS = enum.auto()
    RAISES = enum.auto()
    RAISES_FROM_ZERO = enum.auto()
    METADATA = enum.auto()
    # It is in a field that may change around a suspension, such as a nodeSelector.
    SCHEDULING = enum.auto()
    OTHER = enum.auto()


_RAISING = frozenset({Part.RAISES, Part.RAISES_FROM_ZERO})


class Write(NamedTuple):
    writer: Writer
    effect: Effect
    # What the same write would be if a user made it.
    users_effect: Effect
    parts: frozenset[Part] = frozenset()

    @property
    def treatment(self) -> Treatment:
        return TREATMENTS[self.effect]

    @property
    def mutations(self) -> Mutations:
        is_mirror_or_placement = self.writer is Writer.MULTIKUEUE or (
            self.writer is Writer.KUEUE and self.effect is Effect.EDIT
        )
        return Mutations.KEEP if is_mirror_or_placement else self.treatment.mutations

    @property
    def gets_tenants_policies(self) -> bool:
        return self.writer is Writer.USER and self.treatment.gets_tenants_policies

    @property
    def gets_preflight(self) -> bool:
        """A controller could do nothing about an obstacle."""
        return self.writer is Writer.USER and self.treatment.gets_preflight

    @property
    def may_use_margin(self) -> bool:
        return self.writer is not Writer.USER or self.treatment.may_use_margin

    @property
    def edits_spec(self) -> bool:
        return self.users_effect is Effect.EDIT

    @property
    def raises_counts(self) -> bool:
        return not _RAISING.isdisjoint(self.parts)

    @property
    def only_schedules(self) -> bool:
        """Whether it is an update of nothing but metadata, suspension and the fields that may change around that."""
        return self.users_effect is not Effect.CREATE and self.parts.isdisjoint({Part.OTHER, Part.LOWERS, *_RAISING})

    @property
    def can_wait_for_reads(self) -> bool:
        """A creation, or a user's edit of what runs, can be asked to try again. Any other update may stop the job."""
        if self.users_effect is Effect.CREATE:
            return True
        return self.writer is Writer.USER and self.edits_spec and not self.only_schedules


def classify(workload: Workload, writer: Writer, preemption: Preemption) -> Write:
    """Raises TooLarge, Malformed or OutOfTime."""
    if workload.old is None:
        # A TrainJob with no admission vouches for nothing.
        is_vouched_for = isinstance(workload, OwnedJobSet) and workload.owner.record.admitted is not None
        return Write(writer, Effect.DEPENDENT if is_vouched_for else Effect.CREATE, Effect.CREATE)
    parts = {_part(change, workload, writer) for change in workload.changes}
    # A user can put more into Kueue's patch than Kueue would.
    if Part.SCHEDULING in parts and isinstance(workload, TrainJob) and not _only_places_its_jobset(workload):
        parts.add(Part.OTHER)
    users_effect = _effect_of(parts)
    if not _RAISING.isdisjoint(parts) and users_effect is Effect.RESUME and not _is_within_admission(workload):
        users_effect = Effect.EDIT
    write = Write(writer, users_effect, users_effect, frozenset(parts))
    if users_effect in (Effect.NOTHING, Effect.STOP):
        return write
    if _is_placing(workload, writer, workload.changes) and (workload.is_suspended or admitted.is_judged(workload.old)):
        return write._replace(effect=Effect.PLACE)
    if writer is Writer.OWNERS_CONTROLLER:
        return write._replace(effect=Effect.PLACE if _relays(workload, preemption) else Effect.DEPENDENT)
    return write._replace(effect=Effect.STOP) if _lets_go(workload, writer) else write


def classify_as_written(workload: Workload, writer: Writer) -> Write:
    """For an object that is too large, or too malformed, to have its defaults filled in and its pods worked out.

    It errs towards an edit.
    """
    if workload.old is None:
        return Write(writer, Effect.CREATE, Effect.CREATE)
    parts = set()
    for change in workload.changes_as_written():
        parts.add(part := _part(change, workload, writer))
        if part is Part.OTHER:
            break
    effect = _effect_of(parts) if _RAISING.isdisjoint(parts) else Effect.EDIT
    write = Write(writer, effect, effect, frozenset(parts))
    if effect in (Effect.NOTHING, Effect.STOP):
        return write
    # A JobSet may have been changed during an outage, and must then be judged in full before it starts.
    is_suspended = workload.kind.suspend is not None and lookup(workload.manifest, workload.kind.suspend) is True
    if (is_suspended or not workload.old.record.judged) and _is_placing(
        workload, writer, workload.changes_as_written()
    ):
        return write._replace(effect=Effect.PLACE)
    return write._replace(effect=Effect.STOP) if _lets_go(workload, writer) else write


def _effect_of(parts: set[Part]) -> Effect:
    """That of the part which is judged most strictly."""
    if not parts:
        return Effect.NOTHING
    if Part.OTHER in parts or Part.SCHEDULING in parts:
        return Effect.EDIT
    if Part.UNSUSPENDS in parts or not _RAISING.isdisjoint(parts):
        return Effect.RESUME
    if Part.METADATA in parts:
        return Effect.METADATA
    if Part.LOWERS in parts:
        return Effect.SCALE_DOWN
    return Effect.STOP


def _part(change: Change, workload: Workload, writer: Writer) -> Part:
    kind, path = workload.kind, change.path
    if path == kind.suspend:
        return Part.STOPS if change.new is True else Part.UNSUSPENDS
    if kind.is_count(path):
        return _part_of_count(change)
    if starts_with(path, FINALIZERS) or starts_with(path, OWNERS):
        return Part.STOPS if writer is Writer.GARBAGE_COLLECTOR or _only_removes(workload, path[1]) else Part.METADATA
    if path[0] == "metadata":
        # Where the mode can change, the same file must give the same pods, whatever was applied before.
        return Part.OTHER if path == MODE_ANNOTATION and kind.has_editable_templates else Part.METADATA
    return Part.SCHEDULING if _is_placement(change, workload) else Part.OTHER


def _part_of_count(change: Change) -> Part:
    old, new = counts.amount(change.old), counts.amount(change.new)
    if old is None or new is None or old == new:
        return Part.OTHER
    if new > old:
        return Part.RAISES if old else Part.RAISES_FROM_ZERO
    # Nothing says what a count that is taken out comes to.
    return Part.OTHER if change.new is None else Part.LOWERS if new else Part.STOPS


def _only_removes(workload: Workload, field: object) -> bool:
    assert workload.old is not None
    new, old = (side.manifest["metadata"].get(field) or [] for side in (workload, workload.old))
    stored = ValueSet(old)
    return len(new) < len(old) and all(item in stored for item in new)


def _is_placement(change: Change, workload: Workload) -> bool:
    if isinstance(workload, TrainJob):
        return is_kueues_field(change.named_path)
    return workload.kind.is_scheduling_field(change.path)


def _only_places_its_jobset(trainjob: TrainJob) -> bool:
    kind, changes = (jobset := trainjob.as_jobset()).kind, jobset.changes
    return all(
        each.path[0] == "metadata" or each.path == kind.suspend or kind.is_scheduling_field(each.path)
        for each in changes
    )


def _is_within_admission(workload: Workload) -> bool:
    assert workload.old is not None
    if (as_admitted := counts.at_admitted_counts(workload.old)) is None:
        return False
    beyond = workload.as_update_of(as_admitted).changes
    changes = [change for change in beyond if workload.kind.is_count(change.path)]
    # A count of 1 may be spelt out or left out. Only the number of pods tells whether the two mean the same.
    differing = [change for change in changes if counts.amount(change.old) != counts.amount(change.new)]
    pod_sets = zip(workload.pod_sets, as_admitted.pod_sets, strict=False)
    is_no_larger = all(now.pod_count <= then.pod_count for now, then in pod_sets)
    return is_no_larger and {_part_of_count(change) for change in differing} <= {Part.STOPS, Part.LOWERS}


def _is_placing(workload: Workload, writer: Writer, changes: Iterable[Change]) -> bool:
    """For some kinds Kueue does more than place a job: it may cut a Job's parallelism, or add a RayJob's submitter."""
    kind = workload.kind
    also_writes = kind.queueing.also_writes if kind.queueing else ()
    return writer is Writer.KUEUE and all(
        change.path == kind.suspend
        or _is_placement(change, workload)
        or any(path_below(change.path, field) is not None for field in also_writes)
        for change in changes
    )


def _relays(jobset: Workload, preemption: Preemption) -> bool:
    """Whether Trainer only passes Kueue's placement on."""
    if isinstance(jobset, OwnedJobSet):
        return admitted.relays_trainjob(jobset, preemption)
    # The TrainJob could not be read. If it could be for an earlier write, it will be again, and a start can wait.
    assert jobset.old is not None
    return (jobset.is_suspended or not jobset.old.record.judged) and admitted.only_places(jobset)


def _lets_go(workload: Workload, writer: Writer) -> bool:
    """An operator sends back the whole object, in its own spelling, in order to take its finalizer off."""
    is_being_deleted = workload.old is not None and lookup(workload.old.manifest, ("metadata", "deletionTimestamp"))
    return writer is Writer.OPERATOR and bool(is_being_deleted) and _only_removes(workload, FINALIZERS[-1])
