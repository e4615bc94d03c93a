"""Where things are in the JobSet that Trainer writes, and who besides its author keeps a patch in a TrainJob."""

import enum

from webhook.paths import Json, Path

# From a replicated job.
JOB_SPEC: Path = ("template", "spec")
POD_TEMPLATE: Path = (*JOB_SPEC, "template")
POD_SPEC: Path = (*POD_TEMPLATE, "spec")


def jobs_of(spec: Json) -> list[Json]:
    return spec.get("replicatedJobs") or []


class PatchManager(enum.Enum):
    """Each value is the `manager` of an item of runtimePatches. The items stand in this order, after the author's."""

    MUTATIONS = "traingate.dev/mutations"
    PREEMPTION = "traingate.dev/preemption"
    KUEUE = "kueue.x-k8s.io/manager"


RESERVED = tuple(PatchManager)
OURS = (PatchManager.MUTATIONS, PatchManager.PREEMPTION)
