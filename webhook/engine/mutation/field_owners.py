"""Takes fields that hold our edits out of `managedFields`, so that a server-side apply of the author's file works.

The file lacks our edits. If another manager owns such a field, the API server refuses the apply as a conflict before
any webhook is called. A field that nobody owns causes no conflict.
"""

from collections.abc import Iterable, Iterator

import orjson

from webhook.paths import Json, Named, Path, PathNamer, Step, lookup, starts_with, with_value, with_values
from webhook.trainjob.constants import OURS, PatchManager
from webhook.trainjob.model import TrainJob
from webhook.trainjob.runtime_patches import has_patch, patches_path
from webhook.workload.model import Workload

_MANAGED_FIELDS: Path = ("metadata", "managedFields")


def with_our_fields_disowned(workload: Workload) -> Json:
    """For a creation or an edit. A manager that applies keeps its fields, so that it can still remove them."""
    owners = lookup(workload.manifest, _MANAGED_FIELDS)
    if type(owners) is not list or not workload.record.fields:
        return workload.manifest
    disowned = _as_fields(field.path for field in workload.record.fields if field.path[0] == "spec")
    edited = [
        _owning_less(owner, disowned, also_around=True) if lookup(owner, ("operation",)) == "Update" else owner
        for owner in owners
    ]
    result: Json = workload.manifest if edited == owners else with_value(workload.manifest, _MANAGED_FIELDS, edited)
    return result


def with_restored_fields_disowned(workload: Workload, old: Workload) -> Json:
    """Takes Kueue's write. It keeps what it owns in an admitted job, so that no apply can drop a flavor's values.

    Whoever changes a list such as `tolerations` owns all of it. After an eviction Kueue thus owns a list that holds
    just the author's items and ours.
    """
    owners = lookup(workload.manifest, _MANAGED_FIELDS)
    if not workload.is_suspended or type(owners) is not list:
        return workload.manifest
    written, stored = PathNamer(workload.manifest), PathNamer(old.manifest)
    # The API server has already made the writer the only owner of each field that this write changes.
    paths = [
        path for path in _back_as_created(workload, old) if _is_taken_back(stored.lookup(path), written.lookup(path))
    ]
    if not paths:
        return workload.manifest
    disowned = _as_fields(paths)
    edited: Json = with_value(workload.manifest, _MANAGED_FIELDS, [_owning_less(owner, disowned) for owner in owners])
    return edited


def _back_as_created(workload: Workload, old: Workload) -> Iterator[Path]:
    """The fields, by name, that both creation and Kueue change, and that are now as creation left them."""
    if isinstance(workload, TrainJob):
        manifest = workload.manifest
        if any(has_patch(manifest, manager) for manager in OURS) and not has_patch(manifest, PatchManager.KUEUE):
            yield patches_path(manifest)
        return
    written = PathNamer(workload.manifest)
    is_back: dict[Path, bool] = {}
    for field in old.record.fields:
        in_template = workload.kind.path_in_pod_template(field.path) or ()
        for scheduling_field in workload.kind.scheduling_fields:
            if starts_with(in_template, scheduling_field):
                # A selector is recorded key by key, but it is owned whole.
                whole = (*field.path[: -len(in_template)], *scheduling_field)
                has_value = "after" in field.values and written.lookup(field.path) == field.values["after"]
                is_back[whole] = is_back.get(whole, True) and has_value
    yield from (path for path in is_back if is_back[path])


def _is_taken_back(stored: object, written: object) -> bool:
    """The record has only our own keys of a map, so a map counts if the write takes keys out and sets none."""
    if isinstance(written, dict):
        return isinstance(stored, dict) and written.items() < stored.items()
    return written != stored


def _as_fields(paths: Iterable[Path]) -> Json:
    fields: Json = with_values({}, [(tuple(map(_key_of, path)), {}) for path in paths])
    return fields


def _key_of(step: Step) -> str:
    """A step as the FieldsV1 format spells it."""
    return f"k:{orjson.dumps({'name': step.name}).decode()}" if isinstance(step, Named) else f"f:{step}"


def _owning_less(owner: Json, disowned: Json, also_around: bool = False) -> Json:
    fields = lookup(owner, ("fieldsV1",))
    return owner | {"fieldsV1": _difference(fields, disowned, also_around)} if type(fields) is dict else owner


def _difference(fields: Json, disowned: Json, also_around: bool) -> Json:
    """An empty map stands for a field that is owned whole. One that is owned item by item is left as it is.

    With `also_around`, a field that is owned whole goes even if only a part of it is disowned.
    """
    remaining = {}
    for key, below in fields.items():
        if key not in disowned or type(below) is not dict:
            remaining[key] = below
        elif not below:
            if disowned[key] and not also_around:
                remaining[key] = below
        elif rest := _difference(below, disowned[key], also_around):
            remaining[key] = rest
    return remaining
