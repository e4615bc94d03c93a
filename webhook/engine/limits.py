"""Objects that are too large to be judged. They are refused, except for the writes in which no finding could deny."""

from collections.abc import Sequence

import orjson

from webhook.engine.request import Facts
from webhook.engine.writes import Writer, classify_as_written
from webhook.kube import sizes
from webhook.paths import Json, lookup
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.runtimes import RUNTIME_REF
from webhook.trainjob.updates import only_the_stop
from webhook.workload import undo
from webhook.workload.model import Workload


def _may_use_margin(workload: Workload, facts: Facts) -> bool:
    return workload.is_stored or classify_as_written(workload, facts.write.writer).may_use_margin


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
        limit = sizes.TRAINJOBS_LIMIT if isinstance(workload, TrainJob) else sizes.LIMIT
        if sizes.check(workload.manifest, limit).exceeds(limit) and not _may_use_margin(workload, facts):
            sizes.check(workload.manifest, limit, has_margin=False)
        if workload.old is not None:
            sizes.check(workload.old.manifest, limit, title="its stored version")
    if isinstance(workload, OwnedJobSet):
        sizes.check(workload.owner.manifest, sizes.TRAINJOBS_LIMIT, title="its TrainJob")
        check_runtime(workload.owner, is_named_here=False)
    elif isinstance(workload, TrainJob):
        check_runtime(workload)


def check_runtime(trainjob: TrainJob, is_named_here: bool = True) -> None:
    if (runtime := trainjob.runtime) is not None and not _always_fits(runtime, None):
        title = f"{runtime.kind.name} '{runtime.name}'"
        sizes.check(runtime.manifest, sizes.TRAINJOBS_LIMIT, RUNTIME_REF if is_named_here else (), title)


def check_jobsets(versions: Sequence[Workload], facts: Facts) -> None:
    """Raises TooLarge if a TrainJob's JobSet would leave no room for what Kueue adds.

    The versions are all judged in this review, so they share the limit.
    """
    for trainjob in (version for version in versions if isinstance(version, TrainJob)):
        limit = sizes.TRAINJOBS_LIMIT._replace(values=sizes.TRAINJOBS_LIMIT.values // len(versions))
        if trainjob.rendering.size.exceeds(limit) and not _may_use_margin(versions[0], facts):
            sizes.check(trainjob.jobset, limit, title="the JobSet made from it", has_margin=False)


def with_least_mutation(workload: Workload, writer: Writer) -> Json:
    """For an object that cannot be judged. The writer may not change the record, and Trainer's stop loses all else."""
    old, suspend = workload.old, workload.kind.suspend
    if old is None:
        return workload.manifest
    # `Workload.is_suspended` would first check the type of every field.
    now, before = (suspend is not None and lookup(side.manifest, suspend) is True for side in (workload, old))
    if writer is Writer.OWNERS_CONTROLLER and now and not before:
        return only_the_stop(workload, old)
    return undo.with_stored_record(workload, old).manifest
