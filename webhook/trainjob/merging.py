"""A TrainJob's runtimePatches, and the overrides of Trainer 2.0 and 2.1, merged into the runtime's template.

It is Kubernetes' strategic merge. All patches are merged in one pass, so that they cost no more than their size.
A patch overrides what is there, unlike a mutation's `defaults`, and it removes nothing, unlike `kubectl apply`. So
those are merges of their own.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from webhook.deadline import Deadline
from webhook.kube.go_json import MAX_DEPTH, is_omitted
from webhook.kube.sizes import Copies
from webhook.paths import Json, Named, Path, lookup, with_value, with_values
from webhook.trainjob.constants import POD_SPEC, POD_TEMPLATE, jobs_of
from webhook.trainjob.sources import ValueSource, ValueSources, item_key

PATCH_TEMPLATE: Path = ("trainingRuntimeSpec", "template")

_CONTAINER_LISTS = ("containers", "initContainers")
_TARGET_LISTS = ("replicatedJobs", *_CONTAINER_LISTS)
# Lists whose items are merged one by one. Any other list, tolerations and affinity terms above all, is replaced.
_MERGED_LISTS = frozenset({*_TARGET_LISTS, "env", "volumes", "volumeMounts", "imagePullSecrets", "schedulingGates"})
# A patch only passes through these fields on its way to a value, so it does not answer for them.
_SCAFFOLDING = frozenset({"template", "spec", "metadata", *_TARGET_LISTS})
# These fields of an override reach no pod.
_NOT_MERGED: tuple[Path, ...] = (("targetJobs",), *(("metadata", key) for key in ("name", "namespace", "finalizers")))
# Each patch of a list costs a pass over that list to reorder it, so late patches of a long list add their items at
# the end. Trainer's CRD allows only 16 patches.
_ALWAYS_REORDERED = 16
_MAX_ITEMS_REORDERED = 10_000

Key = Named


class PatchTarget(NamedTuple):
    """A job, container or init container that a patch names. `list` is the field that should hold it."""

    name: str
    list: str
    path: Path
    exists: bool


class RuntimePatch(NamedTuple):
    """A patch, or a part of one, and its place in the TrainJob."""

    value: Any
    path: Path


class _JobPatch(NamedTuple):
    """The patch of one replicated job: the place that names the job, and what it sets in the job's pod spec."""

    name: str
    path: Path
    pod: RuntimePatch


class PatchedJobSet(NamedTuple):
    template: Json
    targets: list[PatchTarget]


def apply_patches(
    template: Json,
    spec: Json,
    skip_managers: Collection[str],
    sources: ValueSources,
    is_skeleton: bool,
    deadline: Deadline,
) -> PatchedJobSet:
    """`spec` is the TrainJob's. A skeleton stands in for an unknown runtime, and is taken to have every target."""
    containers = {job.get("name") or "": _container_names(job) for job in jobs_of(template["spec"])}
    patches = [RuntimePatch({"metadata": {field: _at(spec, field) for field in ("labels", "annotations")}}, ())]
    job_patches: list[_JobPatch] = []
    for job_patch, entry in deadline.during(_overrides(spec)):
        job_patches.append(job_patch)
        if entry is not None and (is_skeleton or job_patch.name in containers):
            patches.append(RuntimePatch({"spec": {"replicatedJobs": [RuntimePatch(entry, job_patch.path)]}}, ()))
    for index, entry in enumerate(deadline.during(spec.get("runtimePatches") or ())):
        if entry.get("manager") not in skip_managers:
            patch = RuntimePatch(
                lookup(entry, PATCH_TEMPLATE) or {}, ("spec", "runtimePatches", index, *PATCH_TEMPLATE)
            )
            patches.append(patch)
            job_patches += _job_patches(patch)

    targets = []
    for job_patch in job_patches:
        job_exists = is_skeleton or job_patch.name in containers
        targets.append(PatchTarget(job_patch.name, "replicatedJobs", job_patch.path, job_exists))
        job_sources = sources.at("spec", "replicatedJobs")
        if not job_exists:
            job_sources.replaced(Named(job_patch.name), ValueSource(job_patch.path))
            continue
        for field, name, path in _named_containers(job_patch.pod):
            exists = is_skeleton or name in containers[job_patch.name][field]
            targets.append(PatchTarget(name, field, path, exists))
            if not exists:
                job_sources.at(Named(job_patch.name), *POD_SPEC, field).replaced(Named(name), ValueSource(path))
    return PatchedJobSet(_merge_maps(template, patches, "spec", sources, 0, deadline), list(dict.fromkeys(targets)))


def copied_overrides(spec: Json) -> Iterator[Copies]:
    """An override lands in each job that it names."""
    for field in ("podSpecOverrides", "podTemplateOverrides"):
        for index, override in enumerate(spec.get(field) or ()):
            if (times := len({job.get("name") for job in override.get("targetJobs") or ()})) > 1:
                yield Copies(("spec", field, index), override | {"targetJobs": None}, times)


def _at(spec: Json, field: str) -> RuntimePatch:
    return RuntimePatch(spec.get(field), ("spec", field))


def _container_names(job: Json) -> dict[str, set[str]]:
    pod = lookup(job, POD_SPEC) or {}
    return {field: {container.get("name") or "" for container in pod.get(field) or ()} for field in _CONTAINER_LISTS}


def _named_containers(pod: RuntimePatch) -> Iterator[tuple[str, str, Path]]:
    """The list, the name and the place in the TrainJob of each."""
    for field in _CONTAINER_LISTS:
        for index, container in enumerate(lookup(pod.value, (field,)) or ()):
            yield field, container.get("name") or "", (*pod.path, field, index)


def _job_patches(patch: RuntimePatch) -> Iterator[_JobPatch]:
    for index, job in enumerate(jobs_of(patch.value.get("spec") or {})):
        path = (*patch.path, "spec", "replicatedJobs", index)
        yield _JobPatch(job.get("name") or "", path, RuntimePatch(lookup(job, POD_SPEC), (*path, *POD_SPEC)))


def _overrides(spec: Json) -> Iterator[tuple[_JobPatch, Json | None]]:
    """Each target of the older overrides, and the override as an item of replicatedJobs. A repeat has no item."""
    for field, place in (("podSpecOverrides", POD_SPEC), ("podTemplateOverrides", POD_TEMPLATE)):
        for index, override in enumerate(spec.get(field) or ()):
            content = RuntimePatch(
                with_values(override, [(path, None) for path in _NOT_MERGED]), ("spec", field, index)
            )
            pod = content if place == POD_SPEC else RuntimePatch(override.get("spec"), (*content.path, "spec"))
            seen = set()
            for position, job in enumerate(override.get("targetJobs") or ()):
                name, path = job.get("name") or "", (*content.path, "targetJobs", position)
                if name in seen:
                    yield _JobPatch(name, path, RuntimePatch(None, pod.path)), None
                else:
                    yield _JobPatch(name, path, pod), with_value({"name": name}, place, content)
                seen.add(name)


def _part(patch: RuntimePatch, step: str | int, value: Any) -> RuntimePatch:
    """A part that is a Patch already stands elsewhere in the TrainJob than the layout around it says."""
    return value if type(value) is RuntimePatch else RuntimePatch(value, (*patch.path, step))


def _merge_maps(
    base: Json, patches: list[RuntimePatch], holder: str, sources: ValueSources, depth: int, deadline: Deadline
) -> Json:
    """`holder` is the field in which this map stands, alone or as an item of a list."""
    by_field: dict[str, list[RuntimePatch]] = {}
    for patch in patches:
        for field, value in patch.value.items():
            part = _part(patch, field, value)
            # A zero value never reaches the merge, so it cannot clear anything. In a patch, this one is a pointer.
            if not is_omitted(holder, field, part.value) or (field, part.value) == ("serviceAccountName", ""):
                by_field.setdefault(field, []).append(part)

    merged = dict(base)
    for field, parts in by_field.items():
        present, last = base.get(field), parts[-1]
        if depth < MAX_DEPTH and all(type(part.value) is dict for part in parts):
            present = present if type(present) is dict else {}
            merged[field] = _merge_maps(present, parts, field, sources.at(field), depth + 1, deadline)
        elif field in _MERGED_LISTS and _holds_maps(present or []) and all(_holds_maps(part.value) for part in parts):
            merged[field] = _merge_lists(present or [], parts, field, sources.at(field), depth + 1, deadline)
        else:
            merged[field] = last.value
            # A patch repeats an item's name only to find it.
            only_finds = field == "name" and (holder in _TARGET_LISTS or present == last.value)
            if not only_finds or holder not in _MERGED_LISTS:
                overridden = tuple(part.path for part in parts[-2::-1]) if len(parts) > 1 else ()
                sources.replaced(field, ValueSource(last.path, overridden=overridden))
            continue
        if field not in _SCAFFOLDING:
            sources.at(field).contributed(ValueSource(last.path))
    return merged


def _holds_maps(items: Any) -> bool:
    return type(items) is list and all(type(item) in (dict, RuntimePatch) for item in items)


def _merge_lists(
    base: list[Json], patches: list[RuntimePatch], field: str, sources: ValueSources, depth: int, deadline: Deadline
) -> list[Json]:
    if depth > MAX_DEPTH:
        return list(patches[-1].value)
    items: dict[Key, Json] = {}
    # An item that repeats a key is kept, so that rules can report it, but no patch reaches it.
    repeats = []
    for item in base:
        key = item_key(field, item) or Named("")
        if key in items:
            repeats.append(item)
        else:
            items[key] = item

    order = list(items)
    by_key: dict[Key, list[RuntimePatch]] = {}
    for number, patch in enumerate(deadline.during(patches)):
        named: dict[Key, None] = {}
        for index, item in enumerate(patch.value):
            part = _part(patch, index, item)
            key = item_key(field, part.value) or Named("")
            by_key.setdefault(key, []).append(part)
            named[key] = None
        # Trainer puts the jobs back in the runtime's order.
        is_affordable = number < _ALWAYS_REORDERED or number * max(len(order), number) < _MAX_ITEMS_REORDERED
        if field != "replicatedJobs" and is_affordable:
            order = _reordered(order, named)

    for key, parts in deadline.during(by_key.items()):
        if key not in items and len(parts) == 1 and field not in _TARGET_LISTS:
            # With nothing to merge it with, the whole item is its author's.
            items[key] = _without_zeros(parts[0].value, field, depth + 1)
            sources.replaced(key, ValueSource(parts[0].path))
            continue
        items[key] = _merge_maps(items.get(key, {}), parts, field, sources.at(key), depth + 1, deadline)
        if field not in _SCAFFOLDING:
            sources.at(key).contributed(ValueSource(parts[-1].path))
    return [items[key] for key in dict.fromkeys([*order, *by_key])] + repeats


def _without_zeros(struct: Json, holder: str, depth: int) -> Json:
    return {
        field: _without_zeros(value, field, depth + 1) if type(value) is dict and depth < MAX_DEPTH else value
        for field, value in struct.items()
        if value or not is_omitted(holder, field, value)
    }


def _reordered(present: list[Key], named: Collection[Key]) -> list[Key]:
    """The order after one patch. Its items keep the patch's order, and a new one comes as early as that allows.

    For example, patching A, B, C with X, B, Y gives X, A, B, Y, C.
    """
    positions = {key: position for position, key in enumerate(present)}
    order: list[Key] = []
    passed = 0
    for key in named:
        position = positions.get(key, 0)
        order += [other for other in present[passed:position] if other not in named]
        order.append(key)
        passed = max(passed, position)
    return order + [other for other in present[passed:] if other not in named]
