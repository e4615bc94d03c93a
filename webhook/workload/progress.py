"""How far a stored job has got, by its status.

Operators agree on a few ways to report that, so this reads each of them, whatever the kind. A kind that uses none
counts as waiting.
"""

import enum

from webhook.kinds.model import Kind
from webhook.paths import Json, list_at, lookup, text_at


class Progress(enum.StrEnum):
    # It is suspended, or some of its pods have yet to run.
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"

    @property
    def has_ended(self) -> bool:
        return self in (Progress.SUCCEEDED, Progress.FAILED)


_SUCCEEDED = frozenset({"Complete", "Completed", "Succeeded"})
_FAILED = frozenset({"Failed"})
_RUNNING = frozenset({"Running", "Ready", "Available", "ready"})
# KubeRay and Volcano have a field in place of conditions.
_STATE_FIELDS = (("jobDeploymentStatus",), ("state",), ("state", "phase"))
# A JobSet and a TrainJob count the Jobs of each replicated job.
_JOB_COUNTS = ("replicatedJobsStatus", "jobsStatus")


def conditions_of(manifest: Json) -> list[Json]:
    return [condition for condition in list_at(manifest, "status", "conditions") if type(condition) is dict]


def true_conditions(manifest: Json) -> dict[str, Json]:
    return {text_at(each, "type"): each for each in conditions_of(manifest) if each.get("status") == "True"}


def is_suspended(manifest: Json, kind: Kind) -> bool:
    return kind.suspend is not None and lookup(manifest, kind.suspend) is True


def progress_of(manifest: Json, kind: Kind) -> Progress:
    states = {*true_conditions(manifest), *(text_at(manifest, "status", *field) for field in _STATE_FIELDS)}
    # A RayJob whose program has failed is Complete.
    if states & _FAILED or text_at(manifest, "status", "jobStatus") == "FAILED":
        return Progress.FAILED
    if states & _SUCCEEDED:
        return Progress.SUCCEEDED
    if is_suspended(manifest, kind):
        return Progress.WAITING
    counts = [entry for field in _JOB_COUNTS for entry in list_at(manifest, "status", field)]
    has_started = states & _RUNNING or all(map(_has_run, counts or [manifest.get("status")]))
    return Progress.RUNNING if has_started else Progress.WAITING


def _has_run(counts: object) -> bool:
    return bool(lookup(counts, ("ready",)) or lookup(counts, ("succeeded",)))
