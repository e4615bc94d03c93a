"""Whether a JobSet is the one that its TrainJob was admitted with.

Trainer renders a JobSet from what tenants can edit after the TrainJob was judged: the runtime, and its snapshot of the
runtime. So a TrainJob's record holds hashes of the JobSet that was judged, and only that counts as admitted. A TrainJob
with no such record has been admitted with nothing.

A JobSet that differs from it, say by another webhook's sidecar, is judged on its own merits. Its own record then holds
that state as its baseline, so that Kueue can still move it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from webhook.cluster.interface import TRAINJOBS, Unknown
from webhook.edits import with_edits
from webhook.kinds.model import Kind
from webhook.kube.diff import same
from webhook.kube.equality import leaves
from webhook.kube.sizes import MAX_SETTINGS, TooLarge
from webhook.paths import Json, Path, ValueSet, item_name, lookup, with_value, with_values
from webhook.scheduling.modes import MODE_ANNOTATION, SPOT_MODES, Preemption
from webhook.trainjob.constants import PatchManager
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.plugins import without_plugin_settings
from webhook.trainjob.runtime_patches import has_patch, pod_templates
from webhook.workload import applied, relations
from webhook.workload.applied import Admitted, AppliedMutation, HashedValue, JobSetHashes
from webhook.workload.model import LAST_APPLIED, Workload, generated_name

_SELECTOR: Path = ("spec", "nodeSelector")
_TOLERATIONS: Path = ("spec", "tolerations")


def _digest(value: Any, trainjob: TrainJob | None = None) -> str:
    """It is the same for all values that mean the same."""
    # Each result of orjson keeps a buffer of kilobytes, which decoding lets go of.
    lines = [orjson.dumps(leaf, default=list).decode() for leaf in leaves(value)]
    if trainjob is not None and trainjob.record.admitted and trainjob.record.admitted.has_generated_name:
        # Trainer builds names from the TrainJob's, which was not known yet when the TrainJob was mutated. A name that
        # the author chose gets no stand-in, because it could be that of anything, such as a Secret.
        name, stand_in = trainjob.name, generated_name(trainjob.manifest)
        lines = [line.replace(name, stand_in) for line in lines]
    return applied.long_hash("\n".join(sorted(lines)).encode())


def _runtime_hash(trainjob: TrainJob) -> str:
    return _digest(trainjob.runtime.checked.get("spec")) if trainjob.runtime else ""


def _settings_of(kind: Kind, name: str, template: Json, trainjob: TrainJob | None) -> Iterator[HashedValue]:
    for field in kind.scheduling_fields:
        values = lookup(template, field) or {}
        if type(values) is dict:
            slots = list(values.items())
        else:
            # A patch finds a named item by its name, and replaces any other list whole.
            slots = [(item_name(item), _with_operator(item) if field == _TOLERATIONS else item) for item in values]
        for key, value in slots:
            # The slot's own hash is short enough to be forged, so the value's covers the slot as well.
            slot = [name, list(field), key]
            yield HashedValue(applied.long_hash(orjson.dumps(slot))[:12], _digest([slot, value], trainjob))


def _with_operator(toleration: Json) -> Json:
    return toleration | {"operator": toleration.get("operator") or "Equal"}


def _settings_in(
    jobset: Workload, templates: Iterable[tuple[str, Json]], trainjob: TrainJob | None
) -> frozenset[HashedValue]:
    """Raises TooLarge, before anything is hashed, if no record could hold them."""
    kind, templates = jobset.kind, list(templates)
    count = sum(len(lookup(template, field) or ()) for _, template in templates for field in kind.scheduling_fields)
    if count > MAX_SETTINGS:
        raise TooLarge(
            f"gives its pods {count:,} labels, annotations, selector keys, tolerations and scheduling gates, "
            f"and {applied.ANNOTATION[-1]} has room for {MAX_SETTINGS:,}; use fewer"
        )
    found = (setting for name, template in templates for setting in _settings_of(kind, name, template, trainjob))
    return frozenset(jobset.deadline.during(found))


def _hashes_with(
    jobset: Workload, templates: list[tuple[Path, Json | None]], trainjob: TrainJob | None
) -> JobSetHashes:
    """`templates` stand in the hash of the spec in place of the JobSet's own."""
    fixed = with_values(jobset.defaulted, templates)
    if jobset.kind.suspend:
        fixed = with_value(fixed, jobset.kind.suspend, None)
    metadata = {"metadata": {key: lookup(jobset.manifest, ("metadata", key)) for key in ("labels", "annotations")}}
    metadata = with_values(metadata, [(path, None) for path in (applied.ANNOTATION, MODE_ANNOTATION, LAST_APPLIED)])
    settings = _settings_in(jobset, ((pod_set.name, pod_set.template) for pod_set in jobset.pod_sets), trainjob)
    return JobSetHashes(_digest(fixed.get("spec"), trainjob), _digest(metadata, trainjob), settings)


def _hashes(jobset: Workload, trainjob: TrainJob) -> JobSetHashes:
    templates: list[tuple[Path, Json | None]] = []
    for pod_set in jobset.pod_sets:
        template = pod_set.template | {"spec": without_plugin_settings(pod_set.spec)}
        templates.append(
            (pod_set.path, with_values(template, [(field, None) for field in jobset.kind.scheduling_fields]))
        )
    return _hashes_with(jobset, templates, trainjob)


def _changeable_part(jobset: Workload) -> JobSetHashes:
    """The hashes of what an update can change. In a pod template, that is only the scheduling fields."""
    return _hashes_with(jobset, [(pod_set.path, None) for pod_set in jobset.pod_sets], None)


def _mark_of(jobset: Workload) -> str:
    hashes = _changeable_part(jobset)
    return _digest([hashes.fixed, hashes.metadata, sorted(setting.value for setting in hashes.settings)])


def with_recorded_edits(jobset: Json, mutations: Iterable[AppliedMutation]) -> Json:
    """The JobSet with those edits of its TrainJob's mutations that the TrainJob itself has no field for."""
    for mutation in mutations:
        jobset = with_edits(jobset, mutation.on_jobset)
    return jobset


def hashes_of_jobset(trainjob: TrainJob, mutations: Iterable[AppliedMutation]) -> JobSetHashes:
    """The hashes of the JobSet that the TrainJob and its runtime give now, without Kueue's patch."""
    if trainjob.runtime is None:
        return JobSetHashes()
    jobset = with_recorded_edits(trainjob.ignoring(PatchManager.KUEUE).jobset, mutations)
    return _hashes(Workload(trainjob.jobset_kind, jobset, deadline=trainjob.deadline), trainjob)


def admission_of(trainjob: TrainJob, submitter: str) -> Admitted | None:
    """Takes a new TrainJob whose record has its mutations. None if there was nobody to ask for its runtime."""
    if isinstance(trainjob.runtime_problem, Unknown):
        return None
    return Admitted(
        user=submitter,
        runtime=_runtime_hash(trainjob),
        hashes=hashes_of_jobset(trainjob, trainjob.record.mutations),
        has_generated_name=not lookup(trainjob.manifest, ("metadata", "name")),
        authors_kueue_patch=_kueue_patch_hash(trainjob),
    )


def renewed_admission(trainjob: TrainJob, old: TrainJob, is_edit: bool) -> Admitted | None:
    """For a user's update. An edit becomes part of what was admitted, unless the runtime has changed as well."""
    if (admitted := old.record.admitted) is None:
        return None
    if (kueue_patch := _kueue_patch_hash(trainjob)) != _kueue_patch_hash(old):
        admitted = admitted._replace(authors_kueue_patch=kueue_patch)
    if is_edit and is_as_admitted(old):
        hashes = hashes_of_jobset(trainjob, old.record.mutations)
        return admitted._replace(runtime=_runtime_hash(trainjob), hashes=hashes)
    if is_edit and has_filled_kueue_patch(trainjob):
        # A JobSet may have whatever stands in Kueue's patch, and this edit may have added to it or uncovered it.
        return admitted._replace(hashes=JobSetHashes())
    return admitted


def has_runtime_changed_since_mutation(trainjob: TrainJob) -> bool:
    """The mutating call must have recorded what the validating call judges."""
    admitted, old = trainjob.record.admitted, trainjob.old
    if admitted is None or trainjob.is_stored:
        return False
    if old is not None and (admitted == old.record.admitted or not admitted.hashes.fixed):
        return False
    return admitted.runtime != _runtime_hash(trainjob)


def is_as_admitted(trainjob: TrainJob) -> bool:
    """Whether a stored TrainJob and its runtime are known to still give the JobSet that was judged."""
    admitted = trainjob.record.admitted
    if admitted is None or trainjob.runtime is None:
        return False
    return admitted.hashes == hashes_of_jobset(trainjob, trainjob.record.mutations)


def is_judged(stored: Workload) -> bool:
    """False if the record shows a change during an outage. Only a JobSet's is marked for that, so others pass."""
    return not stored.record.judged or stored.record.judged == _mark_of(stored)


def _kueue_patch_hash(trainjob: TrainJob) -> str:
    """The hash of the pod templates in Kueue's patch, or "" if it has none."""
    templates = pod_templates(trainjob.checked, PatchManager.KUEUE)
    return _digest(templates) if templates else ""


def has_filled_kueue_patch(trainjob: TrainJob) -> bool:
    """Kueue fills only pod templates, but an author can put anything there that a patch may have."""
    if pod_templates(trainjob.checked, PatchManager.KUEUE):
        return True
    if not has_patch(trainjob.checked, PatchManager.KUEUE):
        return False
    alone = trainjob.with_runtime(None)
    return not same(alone.ignoring().jobset, alone.ignoring(PatchManager.KUEUE).jobset)


def once_kueue_lets_go(trainjob: TrainJob) -> TrainJob | None:
    """The TrainJob as it will be when Kueue clears its patch, if that is filled and so may be hiding something."""
    if not has_filled_kueue_patch(trainjob):
        return None
    return trainjob.as_update_of(trainjob.old and trainjob.old.ignoring(PatchManager.KUEUE)).ignoring(
        PatchManager.KUEUE
    )


class Allowance:
    """What a JobSet may have on its TrainJob's account: what that was admitted with, and what Kueue and spot add."""

    def __init__(self, jobset: OwnedJobSet, admitted: Admitted, preemption: Preemption) -> None:
        trainjob = jobset.owner
        self._jobset, self._trainjob = jobset, trainjob
        self._admitted = admitted.hashes
        self._actual = _hashes(jobset, trainjob)
        self._kueue_patch = pod_templates(trainjob.manifest, PatchManager.KUEUE)
        # An author's patch of Kueue's was judged only with the JobSet that the TrainJob was admitted with.
        self._is_patch_kueues = admitted.authors_kueue_patch != _kueue_patch_hash(trainjob)
        spot = with_value({}, _TOLERATIONS, list(preemption.markers.tolerations))
        modes = jobset.modes(preemption.default_mode)
        self._on_spot = _settings_in(jobset, ((n, spot) for n, mode in modes.items() if mode in SPOT_MODES), None)

    @property
    def covers_spec(self) -> bool:
        placed = _settings_in(self._jobset, self._kueue_patch.items(), self._trainjob)
        return self._is_placed_version(self._actual, self._admitted, placed)

    @property
    def covers_metadata(self) -> bool:
        return self._actual.metadata == self._admitted.metadata

    def covers_as_placed(self, baseline: JobSetHashes) -> bool:
        """Whether the JobSet differs from its baseline only by what Kueue itself and the mode add."""
        actual = _changeable_part(self._jobset)
        return actual.metadata == baseline.metadata and self._is_placed_version(actual, baseline, self._kueues_settings)

    def baseline(self) -> JobSetHashes:
        """The JobSet as it will be when Kueue lets go of it."""
        actual = _changeable_part(self._jobset)
        if self._is_patch_kueues and self.covers_spec:
            return actual._replace(settings=self._admitted.settings)
        return actual._replace(settings=actual.settings - self._kueues_settings)

    @property
    def _kueues_settings(self) -> frozenset[HashedValue]:
        return _settings_in(self._jobset, self._kueue_patch.items() if self._is_patch_kueues else (), None)

    def _is_placed_version(self, actual: JobSetHashes, judged: JobSetHashes, placed: frozenset[HashedValue]) -> bool:
        hidden_slots = {setting.slot for setting in placed}
        required = {setting for setting in judged.settings if setting.slot not in hidden_slots}
        return actual.fixed == judged.fixed and required <= actual.settings <= judged.settings | placed | self._on_spot


def only_places(jobset: Workload) -> bool:
    kind = jobset.kind
    return all(change.path == kind.suspend or kind.is_scheduling_field(change.path) for change in jobset.changes)


def relays_trainjob(jobset: OwnedJobSet, preemption: Preemption) -> bool:
    """Whether Trainer's update only passes on what the TrainJob says of suspending and scheduling."""
    trainjob, old = jobset.owner, jobset.old
    if old is None or not only_places(jobset):
        return False
    if old.is_suspended and not jobset.is_suspended and trainjob.is_suspended:
        return False
    admitted = trainjob.record.admitted
    if admitted is None or old.record.baseline is None:
        return _has_only_stored_values(jobset, old, preemption)
    # The JobSet counts as a whole, because two values that were each admitted may be forbidden together.
    allowance = Allowance(jobset, admitted, preemption)
    return (allowance.covers_spec and allowance.covers_metadata) or allowance.covers_as_placed(old.record.baseline)


def _has_only_stored_values(jobset: OwnedJobSet, old: Workload, preemption: Preemption) -> bool:
    """With no admission, a value counts if the JobSet has it or began with it, or the TrainJob itself has it.

    What the runtime gives counts only if that is known not to have changed.
    """
    trainjob = jobset.owner if is_as_admitted(jobset.owner) else jobset.owner.with_runtime(None)
    sources = [{pod_set.name: pod_set.template for pod_set in version.pod_sets} for version in (old, trainjob)]
    began_with = set(old.record.rendered)
    for pod_set in jobset.pod_sets:
        for field in jobset.kind.scheduling_fields:
            for path in _values_in(pod_set.template, field):
                value = lookup(pod_set.template, path)
                known = [lookup(source.get(pod_set.name), path) for source in sources]
                if _rendered_hash(pod_set.name, path, value) in began_with or any(same(value, own) for own in known):
                    continue
                tolerations = [each for listed in (*known, preemption.markers.tolerations) for each in listed or ()]
                if path != _TOLERATIONS or not _are_among(value, tolerations):
                    return False
    return True


def _are_among(tolerations: list[Json], others: list[Json]) -> bool:
    known = ValueSet(map(_with_operator, others))
    return all(_with_operator(toleration) in known for toleration in tolerations)


def _values_in(template: Json, field: Path) -> Iterator[Path]:
    """Each key of a map is a value of its own, and a list is one value."""
    value = lookup(template, field)
    if type(value) is dict:
        yield from ((*field, key) for key in value)
    elif value:
        yield field


def rendered_hashes(jobset: Workload) -> list[str]:
    """Hashes of the values that Kueue's patch can hide, and that Trainer therefore writes again on eviction."""
    return [
        _rendered_hash(pod_set.name, path, lookup(pod_set.template, path))
        for pod_set in jobset.pod_sets
        for field in (_TOLERATIONS, _SELECTOR)
        for path in _values_in(pod_set.template, field)
    ]


def _rendered_hash(pod_set: str, path: Path, value: object) -> str:
    # The stored format leaves out the path's first step, `spec`.
    return applied.short_hash([pod_set, path[1:], value]) or ""


def with_judged_hash(jobset: Workload, is_judged_whole: bool, edits_spec: bool, preemption: Preemption) -> Json:
    """Marks a TrainJob's JobSet as judged, so that a write which passed unseen in an outage can be recognised.

    Takes any JobSet, once all else in it is mutated. `is_judged_whole` says that the write gets no credit for what an
    outage let through.
    """
    old = jobset.old
    if old is not None and old.record.baseline is not None:
        baseline = _next_baseline(jobset, old.record.baseline, preemption)
        if baseline is None and is_judged(old) and not edits_spec:
            baseline = old.record.baseline._replace(metadata=_changeable_part(jobset).metadata)
        elif baseline is None and (is_judged(old) or is_judged_whole):
            baseline = _new_baseline(jobset, preemption)
    else:
        baseline = _new_baseline(jobset, preemption) if _gains_a_trainjob(jobset) else None
    if baseline is None:
        return jobset.manifest
    return applied.write(jobset.manifest, jobset.record._replace(judged=_mark_of(jobset), baseline=baseline))


def _gains_a_trainjob(jobset: Workload) -> bool:
    """A user's owner reference counts here, since Trainer takes over whatever JobSet has its TrainJob's name."""
    if isinstance(jobset, OwnedJobSet) and jobset.owner.record.admitted is None:
        return False
    now, before = (side and relations.controlling_owner(side.manifest, TRAINJOBS) for side in (jobset, jobset.old))
    return bool(now) and not before


def allowance_of(jobset: Workload, preemption: Preemption) -> Allowance | None:
    """None unless Trainer writes it, for a TrainJob that has an admission."""
    if isinstance(jobset, OwnedJobSet) and (admitted := jobset.owner.record.admitted) is not None:
        return Allowance(jobset, admitted, preemption)
    return None


def _new_baseline(jobset: Workload, preemption: Preemption) -> JobSetHashes:
    allowance = allowance_of(jobset, preemption)
    return allowance.baseline() if allowance else _changeable_part(jobset)


def _next_baseline(jobset: Workload, stored: JobSetHashes, preemption: Preemption) -> JobSetHashes | None:
    """None unless Trainer is relaying its TrainJob."""
    if not isinstance(jobset, OwnedJobSet) or (allowance := allowance_of(jobset, preemption)) is None:
        return None
    if allowance.covers_as_placed(stored):
        return stored
    return allowance.baseline() if relays_trainjob(jobset, preemption) else None
