"""Those besides a TrainJob's author who keep a patch in it."""

import enum


class PatchManager(enum.Enum):
    """Each value is the `manager` of an item of runtimePatches. The items stand in this order, after the author's."""

    MUTATIONS = "traingate.dev/mutations"
    PREEMPTION = "traingate.dev/preemption"
    KUEUE = "kueue.x-k8s.io/manager"


RESERVED = tuple(PatchManager)
OURS = (PatchManager.MUTATIONS, PatchManager.PREEMPTION)
