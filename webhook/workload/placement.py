"""Patches an object's pod templates to their preemption modes."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.kube.sizes import SizeBudget
from webhook.paths import Json, Path, with_values
from webhook.scheduling import preemption
from webhook.scheduling.modes import Preemption
from webhook.workload.model import PodSet, Workload

# The fields of a pod spec that a mode may change.
PLACEMENT_FIELDS = ("nodeSelector", "tolerations", "affinity")


class Placed(NamedTuple):
    """What the mode did to one pod set, for the warnings about it."""

    pod_set: str
    path: Path
    patched: preemption.PodInMode


def with_placement(workload: Workload, settings: Preemption, place: Callable[[PodSet, str], Json]) -> Json:
    """`place` takes a pod set and its mode, and gives a pod spec with the placement that it should have."""
    modes, values = workload.modes(settings.default_mode), []
    for pod_set in workload.each_pod_set():
        placed = place(pod_set, modes[pod_set.name])
        changed = [field for field in PLACEMENT_FIELDS if placed.get(field) != pod_set.spec.get(field)]
        values += [((*pod_set.spec_path, field), placed.get(field)) for field in changed]
    return workload.less_implied(with_values(workload.spelt_out, values))


def in_their_modes(workload: Workload, settings: Preemption) -> tuple[Json, list[Placed]]:
    room, placed = SizeBudget(workload.deadline), []

    def place(pod_set: PodSet, mode: str) -> Json:
        patched = preemption.apply_mode(pod_set.spec, mode, settings.markers, room)
        placed.append(Placed(pod_set.name, pod_set.spec_path, patched))
        return patched.pod

    return with_placement(workload, settings, place), placed
