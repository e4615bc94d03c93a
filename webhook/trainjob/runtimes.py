"""The runtime that a TrainJob names."""

from typing import NamedTuple

from webhook.cluster.interface import CLUSTER_RUNTIMES, RUNTIMES, Resource
from webhook.paths import Json, Path, lookup, with_values
from webhook.trainjob.builders import NODE, STEP_LABEL, TRAINER_STEP
from webhook.trainjob.constants import POD_SPEC

RUNTIME_REF: Path = ("spec", "runtimeRef")

_KINDS = {resource.kind: resource for resource in (RUNTIMES, CLUSTER_RUNTIMES)}
_JOBS = ("spec", "template", "spec", "replicatedJobs")


class RuntimeReference(NamedTuple):
    # None if the TrainJob names a kind that is no runtime.
    resource: Resource | None
    kind: str
    name: str

    @property
    def title(self) -> str:
        return f"{self.kind} '{self.name}'"


def runtime_reference(trainjob: Json) -> RuntimeReference:
    reference = lookup(trainjob, RUNTIME_REF) or {}
    kind = reference.get("kind") or CLUSTER_RUNTIMES.kind
    group = reference.get("apiGroup") or RUNTIMES.group
    if group != RUNTIMES.group:
        kind = f"{kind}.{group}"
    return RuntimeReference(_KINDS.get(kind), kind, reference.get("name") or "")


def runtime_as_queued(trainjob: Json, runtime: Json) -> Json:
    """Kueue 0.19 renders a TrainJob with the code of Trainer 2.2.

    There `resourcesPerNode` takes the place of all of a container's resources, whereas Trainer 2.3 merges the two. So
    Kueue does not charge for GPUs that only the runtime names.
    """
    wanted = lookup(trainjob, ("spec", "trainer", "resourcesPerNode"))
    if wanted is None:
        return runtime
    launcher_is_node = lookup(runtime, ("spec", "mlPolicy", "mpi", "runLauncherAsNode")) is True
    replacements = []
    for job_index, job in enumerate(lookup(runtime, _JOBS) or ()):
        is_trainer = lookup(job, ("template", "metadata", "labels", STEP_LABEL)) == TRAINER_STEP
        if is_trainer or (launcher_is_node and job.get("name") == NODE):
            for index, container in enumerate(lookup(job, (*POD_SPEC, "containers")) or ()):
                if container.get("name") == NODE:
                    replacements.append(((*_JOBS, job_index, *POD_SPEC, "containers", index, "resources"), wanted))
    queued: Json = with_values(runtime, replacements)
    return queued
