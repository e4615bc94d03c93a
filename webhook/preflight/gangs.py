"""How a workload's pods run together, as far as its kind's description and their commands say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.caching import once_per_object
from webhook.kube.shape import ANY_FIELD, Malformed, Shape, fits
from webhook.launch.containers import Container, containers_by_pod_set
from webhook.launch.launchers import HOROVODRUN
from webhook.paths import Json, Path
from webhook.trainjob.model import TrainJob
from webhook.trainjob.plugins import is_plugins_secret
from webhook.workload.dependents import jobs_of
from webhook.workload.model import PodSet, Workload

# With this, Horovod starts on whichever workers are there.
_ELASTIC_HOROVOD = "--host-discovery-script"


class Gang(NamedTuple):
    """Of one pod set."""

    # How many of its pods must run at once for any to get on. It is 0 if each works by itself.
    minimum: int = 0
    # Whether that is known, from the kind or from what the pods are told. Otherwise it is only the likelier reading.
    is_known: bool = False
    # Into how many equal groups its pods fall.
    replicas: int = 1
    # For each pod set that it waits for, whether that one must have finished, not just started.
    waits_for: Mapping[str, bool] = {}
    # A node label. Each replica needs one value of it to itself.
    exclusive_topology: str = ""
    # What controllers add to all of its pods.
    added_labels: Mapping[str, str] = {}
    added_tolerations: Sequence[Json] = ()


_TYPES: Shape = {
    "minimum": int,
    "needEachOther": bool,
    "runsInWaves": bool,
    "addedTolerations": [{ANY_FIELD: str}],
    "waitsFor": {ANY_FIELD: bool},
}


@once_per_object
def gangs_of(workload: Workload) -> dict[Path, Gang] | None:
    """By each pod set's `item_path`. None if the object is too malformed to tell, which its schema reports."""
    containers = _containers(workload)
    is_elastic = any(_is_elastic_horovod(container) for own in containers.values() for container in own)
    gangs = {}
    for pod_set in workload.pod_sets:
        if (described := _described(workload, pod_set)) is None:
            return None
        declared = _declared_size(containers[pod_set.item_path])
        minimum, is_known = (0, False) if is_elastic else _size(workload, pod_set, described, declared)
        gang = Gang(minimum, is_known, waits_for=described.get("waitsFor") or {})
        gang = gang._replace(added_tolerations=described.get("addedTolerations") or ())
        if jobs := jobs_of(workload, pod_set):
            topology = jobs.exclusive_topology.value if jobs.exclusive_topology else ""
            gang = gang._replace(replicas=jobs.replicas, exclusive_topology=topology, added_labels=jobs.known_labels)
        gangs[pod_set.item_path] = gang
    return gangs


def _described(workload: Workload, pod_set: PodSet) -> Json | None:
    """The values of the expressions in the kind's description."""
    programs = pod_set.source.gang | ({"waitsFor": pod_set.source.waits_for} if pod_set.source.waits_for else {})
    try:
        values = {key: workload.work_out_for(pod_set, program, key) for key, program in programs.items()}
    except Malformed:
        return None
    return values if fits(values, _TYPES) else None


def _size(workload: Workload, pod_set: PodSet, described: Json, declared: int) -> tuple[int, bool]:
    """A gang's `minimum` and `is_known`. What the program is told comes before what is usual for the kind."""
    if described.get("runsInWaves"):
        return 0, False
    if declared:
        return (0, False) if declared == 1 else (min(declared, pod_set.least_count), True)
    minimum = pod_set.least_count if described.get("minimum") is None else described["minimum"]
    is_known = bool(described.get("needEachOther")) or _has_trainers_keys(workload, pod_set)
    return max(min(minimum, pod_set.least_count), 0), is_known


def _has_trainers_keys(workload: Workload, pod_set: PodSet) -> bool:
    """Trainer makes keys for pods only so that they can call each other, as those of MPI do."""
    volumes = pod_set.spec.get("volumes") or ()
    return isinstance(workload, TrainJob) and any(is_plugins_secret(workload.name, volume) for volume in volumes)


def stages(workload: Workload) -> list[list[PodSet]]:
    """The pod sets that make pods, in groups that run at one time. There are none if the object is malformed.

    Pod sets belong together if they wait for the same others to complete. One that is waited for in this way stands
    alone, because it may well finish before its neighbours have started.
    """
    if (gangs := gangs_of(workload)) is None:
        return []
    awaited = {name for gang in gangs.values() for name, must_finish in gang.waits_for.items() if must_finish}
    stage_of: dict[str, frozenset[str]] = {}
    groups: dict[frozenset[str], list[PodSet]] = {}
    alone = []
    for pod_set in workload.pod_sets:
        gang = gangs[pod_set.item_path]
        finished = frozenset(name for name, must_finish in gang.waits_for.items() if must_finish)
        inherited = (stage_of[name] for name in gang.waits_for if stage_of.get(name))
        stage_of[pod_set.name] = stage = finished or next(inherited, frozenset())
        if pod_set.pod_count <= 0:
            continue
        if pod_set.name in awaited:
            alone.append([pod_set])
        else:
            groups.setdefault(stage, []).append(pod_set)
    return alone + list(groups.values())


def needed_at_once(workload: Workload) -> list[list[PodSet]]:
    """The stages, in which each pod set has only the pods that must run at once. One that needs none is left out."""
    gangs = gangs_of(workload) or {}
    return [
        [each._replace(pod_count=gangs[each.item_path].minimum) for each in stage if gangs[each.item_path].minimum]
        for stage in stages(workload)
    ]


def needing_each_other(workload: Workload, pod_sets: Sequence[PodSet]) -> list[list[PodSet]]:
    """Those of one stage's pod sets, in groups, in which no pod is known to get anywhere unless all of them run."""
    gangs = gangs_of(workload) or {}
    known = [pod_set for pod_set in pod_sets if gangs[pod_set.item_path].is_known]
    by_size: dict[int, list[PodSet]] = {}
    containers = _containers(workload)
    for pod_set in known:
        by_size.setdefault(_declared_size(containers[pod_set.item_path]), []).append(pod_set)
    # Those that are told no size are held together by their controller.
    found = [by_size.pop(0)] if 0 in by_size else []
    for size, alike in by_size.items():
        is_one_run = sum(pod_set.pod_count for pod_set in alike) <= size
        found += [alike] if is_one_run else [[pod_set] for pod_set in alike]
    return found


def _containers(workload: Workload) -> dict[Path, Sequence[Container]]:
    return {each.pods.pod_set.item_path: each.containers for each in containers_by_pod_set(workload)}


def _is_elastic_horovod(container: Container) -> bool:
    words = (word for launch in container.launches if launch.launcher is HOROVODRUN for word in launch.command.words)
    return any(word.text.startswith(_ELASTIC_HOROVOD) for word in words)


def _declared_size(containers: Sequence[Container]) -> int:
    """How many pods the author has told the program to wait for, or 0."""
    return min((size for container in containers for size in container.declared_sizes()), default=0)
