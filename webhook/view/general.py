"""The fields of the view that are about the object as a whole."""

from collections.abc import Iterable
from typing import Any

from webhook.kinds.model import TimeLimit
from webhook.kinds.patterns import Found, find
from webhook.paths import Path, format_path, format_pointer, lookup
from webhook.trainjob.model import DEADLINE, OwnedJobSet, TrainJob
from webhook.view.fields import Field, Located, View, record
from webhook.workload.model import Workload

_TIME_LIMIT = record("seconds", "of", "job", "path")


def spec_path(view: View) -> Path:
    """Where the spec stands that has the pod sets: the object's own, or that of the object it holds or becomes."""
    return (*view.workload.inner_path, "spec")


def _time_limits(view: View, limits: Iterable[TimeLimit]) -> list[Located]:
    workload = view.workload
    found = [(limit, field) for limit in limits for field in find(workload.defaulted, limit.field)]
    if not found:
        return []
    owners = {pod_set.item_path: pod_set.name for pod_set in workload.pod_sets}
    return [
        Located(field.path, seconds=seconds, of=limit.of, job=_owner(field.path, owners))
        for limit, field in found
        if (seconds := _seconds(limit, field, workload)) is not None
    ]


def _deadlines(view: View) -> list[Located]:
    workload, own = view.workload, _time_limits(view, view.workload.kind.deadlines)
    if isinstance(workload, OwnedJobSet) and workload.shows_owner:
        seconds = lookup(workload.owner.manifest, DEADLINE)
        return own if seconds is None else [Located(DEADLINE, seconds=seconds, of="TrainJob", job=""), *own]
    return own


def _seconds(limit: TimeLimit, field: Found, workload: Workload) -> Any:
    if limit.seconds is None:
        return field.value
    return workload.work_out(limit.seconds, "a number of seconds", field.path, item=field.value)


def _owner(path: Path, owners: dict[Path, str]) -> str:
    """The name of the pod set in whose part of the object the path lies."""
    return next((owners[path[:length]] for length in range(len(path)) if path[:length] in owners), "")


FIELDS = {
    "kind": Field(lambda view: view.workload.kind.name),
    "group": Field(lambda view: view.workload.kind.resource.group),
    "name": Field(lambda view: view.workload.name),
    "isTemplate": Field(lambda view: view.workload.kind.is_template),
    "usesTemplate": Field(lambda view: isinstance(view.workload, TrainJob)),
    "suspended": Field(lambda view: view.workload.is_suspended),
    "path": Field(lambda view: format_path(spec_path(view))),
    "pointer": Field(lambda view: format_pointer(spec_path(view))),
    "parent": Field(lambda view: view.workload.owner.manifest if isinstance(view.workload, OwnedJobSet) else None),
    "controller": Field(lambda view: view.environment.writer),
    "isSubmitted": Field(lambda view: view.environment.gets_preflight),
    "ttls": Field(lambda view: _time_limits(view, view.workload.kind.ttls), [_TIME_LIMIT], needs_runtime=True),
    "deadlines": Field(_deadlines, [_TIME_LIMIT], needs_runtime=True),
}
