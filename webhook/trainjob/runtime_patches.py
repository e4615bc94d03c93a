"""The patches that traingate and Kueue keep in a TrainJob, beside those of its author.

Since Trainer 2.2 they stand in runtimePatches. overrides.py does the same for Trainer 2.1. A stored TrainJob shows
which of the two it has, so the cluster is asked only for a patch that is new.
"""

from collections.abc import Callable, Collection

from webhook.paths import Json, Named, Path, by_index, lookup, starts_with, with_value, with_values
from webhook.trainjob import overrides
from webhook.trainjob.constants import OURS, POD_TEMPLATE, RESERVED, PatchManager
from webhook.trainjob.merging import PATCH_TEMPLATE
from webhook.trainjob.overrides import OVERRIDES

PATCHES: Path = ("spec", "runtimePatches")
PATCHED_JOBS: Path = (*PATCH_TEMPLATE, "spec", "replicatedJobs")

# Under Trainer 2.0, Kueue places a TrainJob through this list, and knows its own items by their place in it.
_SPEC_OVERRIDES: Path = ("spec", "podSpecOverrides")
_FIRST_SPEC_OVERRIDE: Path = ("metadata", "annotations", "kueue.x-k8s.io/trainjob-override-idx")
_KUEUE_OVERRIDES = frozenset({"targetJobs", "labels", "annotations", "nodeSelector", "tolerations", "schedulingGates"})

# Asks which fields the cluster's version of TrainJob has in its `spec`. It may raise ReadFailed.
SpecFields = Callable[[], Collection[str]]


class NoFieldForPatch(Exception):
    """The cluster's version of TrainJob has no field that could hold a patch of ours."""


def patch_of(trainjob: Json, manager: PatchManager) -> Json | None:
    patch: Json | None = lookup(trainjob, (*PATCHES, Named(manager.value)))
    return patch


def patches_path(trainjob: Json) -> Path:
    return OVERRIDES if lookup(trainjob, OVERRIDES) and not _patches(trainjob) else PATCHES


def patch_paths(trainjob: Json, manager: PatchManager) -> list[Path]:
    named: list[Path] = [(*PATCHES, Named(manager.value))] if patch_of(trainjob, manager) is not None else []
    return named + overrides.paths_of(trainjob, manager)


def our_patch_at(trainjob: Json, path: Path) -> PatchManager | None:
    """Which of traingate's patches a field of the TrainJob lies in, if any."""
    if path[:2] not in (PATCHES, OVERRIDES):
        return None
    places = ((manager, by_index(trainjob, place)) for manager in OURS for place in patch_paths(trainjob, manager))
    return next((manager for manager, place in places if place and starts_with(path, place)), None)


def has_patch(trainjob: Json, manager: PatchManager) -> bool:
    return bool(patch_paths(trainjob, manager))


def _patches(trainjob: Json) -> list[Json]:
    return lookup(trainjob, PATCHES) or []


def _with_patches(trainjob: Json, patches: list[Json]) -> Json:
    edited: Json = trainjob if patches == _patches(trainjob) else with_value(trainjob, PATCHES, patches or None)
    return edited


def without_patches(trainjob: Json, managers: Collection[PatchManager]) -> Json:
    names = {manager.value for manager in managers}
    kept = [patch for patch in _patches(trainjob) if patch.get("manager") not in names]
    return overrides.without(_with_patches(trainjob, kept), managers)


def with_patched_jobs(trainjob: Json, manager: PatchManager, jobs: list[Json], installed: SpecFields) -> Json:
    """The TrainJob with that manager's patch set to these replicated jobs, after all patches of its author."""
    if not jobs:
        return without_patches(trainjob, [manager])
    if _field_for_patch(trainjob, manager, installed) == OVERRIDES:
        return overrides.with_patched_jobs(trainjob, manager, jobs)
    return _with_runtime_patch(trainjob, manager, jobs)


def _field_for_patch(trainjob: Json, manager: PatchManager, installed: SpecFields) -> Path:
    """The API server drops an unknown field only after all webhooks have run, so the request cannot show this."""
    if present := patch_paths(trainjob, manager):
        return present[0][:-1]
    fields = installed()
    if not fields or PATCHES[-1] in fields:
        return PATCHES
    if OVERRIDES[-1] in fields:
        return OVERRIDES
    raise NoFieldForPatch(
        "this cluster's TrainJobs have neither runtimePatches nor podTemplateOverrides, which came with Trainer 2.1"
    )


def _with_runtime_patch(trainjob: Json, manager: PatchManager, jobs: list[Json]) -> Json:
    patch, present = with_value({"manager": manager.value}, PATCHED_JOBS, jobs), patch_of(trainjob, manager)
    if present is not None and with_value(present, ("time",), None) == patch:
        patch = present
    others = [patch if other is manager else patch_of(trainjob, other) for other in PatchManager]
    return _with_patches(trainjob, _patches(without_patches(trainjob, RESERVED)) + list(filter(None, others)))


def with_pod_templates(
    trainjob: Json, manager: PatchManager, templates: dict[str, Json], installed: SpecFields
) -> Json:
    """The patch keeps what it says of a replicated job outside the pod template."""
    present = {job.get("name"): job for job in lookup(patch_of(trainjob, manager), PATCHED_JOBS) or ()}
    jobs = [with_value(present.get(name, {"name": name}), POD_TEMPLATE, pod) for name, pod in templates.items()]
    return with_patched_jobs(trainjob, manager, jobs, installed)


def with_rewritten_patch(trainjob: Json, other: Json, manager: PatchManager) -> Json:
    if jobs := lookup(patch_of(other, manager), PATCHED_JOBS):
        return _with_runtime_patch(overrides.without(trainjob, [manager]), manager, jobs)
    return overrides.with_those_of(without_patches(trainjob, [manager]), other, [manager])


def with_patches_of(trainjob: Json, other: Json, managers: Collection[PatchManager]) -> Json:
    trainjob = overrides.with_those_of(trainjob, other, managers)
    taken = [patch for manager in managers if (patch := patch_of(other, manager))]
    if taken == [patch for manager in managers if (patch := patch_of(trainjob, manager))]:
        return trainjob
    # An author's patch that stood after one of the others still does. All the rest of the author's come first.
    order = [patch.get("manager") for patch in _patches(other)]
    reserved = {manager.value for manager in RESERVED}
    first = next((index for index, name in enumerate(order) if name in reserved), len(order))
    rank: dict[object, float] = {PatchManager.MUTATIONS.value: first - 0.2, PatchManager.PREEMPTION.value: first - 0.1}
    rank |= {PatchManager.KUEUE.value: len(order)} | {name: index for index, name in enumerate(order) if index >= first}
    patches = _patches(without_patches(trainjob, managers)) + taken
    return _with_patches(trainjob, sorted(patches, key=lambda patch: rank.get(patch.get("manager"), -1)))


def pod_templates(trainjob: Json, manager: PatchManager) -> dict[str, Json]:
    jobs = lookup(patch_of(trainjob, manager), PATCHED_JOBS) or ()
    templates = {job.get("name") or "": lookup(job, POD_TEMPLATE) or {} for job in jobs}
    if manager is PatchManager.KUEUE:
        for path in _kueues_spec_overrides(trainjob):
            override = lookup(trainjob, path)
            templates |= {job.get("name") or "": {"spec": override} for job in override.get("targetJobs") or ()}
    return templates | overrides.templates_of(trainjob, manager)


def with_stored_times(trainjob: Json, stored: Json) -> Json:
    """Trainer's webhook runs before ours, and dates a patch as changed if it arrives without what we did to it."""
    by_manager = {patch.get("manager"): patch for patch in _patches(stored)}
    patches = []
    for patch in _patches(trainjob):
        before = by_manager.get(patch.get("manager"), {})
        is_unchanged = with_value(patch, ("time",), before.get("time")) == before
        patches.append(before if is_unchanged else patch)
    return _with_patches(trainjob, patches)


def _kueues_spec_overrides(trainjob: Json) -> list[Path]:
    first = lookup(trainjob, _FIRST_SPEC_OVERRIDE) or ""
    if not (first.isascii() and first.isdigit() and len(first) < 9):
        return []
    return [(*_SPEC_OVERRIDES, index) for index in range(int(first), len(lookup(trainjob, _SPEC_OVERRIDES) or ()))]


def with_overrides_emptied(trainjob: Json, managers: Collection[PatchManager]) -> Json:
    """They are emptied and not removed, so that paths to the overrides after them stay right."""
    paths = [path for manager in managers for path in overrides.paths_of(trainjob, manager)]
    if PatchManager.KUEUE in managers:
        paths += _kueues_spec_overrides(trainjob)
    emptied: Json = with_values(trainjob, [(path, {}) for path in paths])
    return emptied


def is_kueues_field(named_path: Path) -> bool:
    if starts_with(named_path, (*PATCHES, Named(PatchManager.KUEUE.value))):
        return True
    for field in (OVERRIDES, _SPEC_OVERRIDES):
        if starts_with(named_path, field):
            # The field stands directly in the override, or in its `metadata` or `spec`.
            in_override = named_path[len(field) + 1 :]
            return not _KUEUE_OVERRIDES.isdisjoint(in_override[:2])
    return False
