"""How a workload's pods run together, as far as its kind's description says."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.cel import BudgetExceeded, EvalError
from webhook.kinds.patterns import find
from webhook.kube.pods import containers_of
from webhook.kube.shape import ANY_FIELD, Shape, fits
from webhook.paths import Json, Path, list_at, lookup, text_at
from webhook.trainjob.model import TrainJob
from webhook.trainjob.plugins import is_plugins_secret
from webhook.workload.dependents import jobs_of
from webhook.workload.model import PodSet, Workload

# These tell torchrun, JAX and XGBoost how many pods to wait for. An elastic range such as 1:4 is no number.
_SIZE_VARIABLES = ("PET_NNODES", "JAX_NUM_PROCESSES", "DMLC_NUM_WORKER")
_SIZE_OPTION = re.compile(r"--nnodes[= ]([0-9]{1,9})(?![0-9:])")
_NUMBER = re.compile(r"[0-9]{1,9}")


class Gang(NamedTuple):
    """Of one pod set."""

    # Into how many equal groups its pods fall.
    replicas: int = 1
    # Whether more pods follow as the first ones finish, which shows that they do not wait for each other.
    runs_in_waves: bool = False
    # For each pod set that it waits for, whether that one must have finished, not just started.
    waits_for: Mapping[str, bool] = {}
    # A node label. Each replica needs one value of it to itself.
    exclusive_topology: str = ""
    # What controllers add to all of its pods.
    added_labels: Mapping[str, str] = {}
    added_tolerations: Sequence[Json] = ()


_FIELDS = {"runsInWaves": "runs_in_waves", "addedTolerations": "added_tolerations"}
_TYPES: Shape = {"runs_in_waves": bool, "added_tolerations": [{ANY_FIELD: str}], "waits_for": {ANY_FIELD: bool}}


def gangs_of(workload: Workload) -> dict[Path, Gang] | None:
    """By each pod set's `item_path`. None if the object is too malformed to tell, which its schema reports."""
    # The expressions were written for the kind that has the pod sets, which may be one that this kind becomes.
    holder = lookup(workload.defaulted, workload.inner_path)
    gangs = {}
    for source in workload.kind.pod_sets:
        for found in find(workload.defaulted, source.each):
            variables = {"item": found.value, "key": found.path[-1], "object": holder}
            try:
                values = {_FIELDS[key]: program.evaluate(variables) for key, program in source.gang.items()}
                values["waits_for"] = source.waits_for.evaluate(variables) if source.waits_for else {}
            except (EvalError, BudgetExceeded):
                return None
            if not fits(values, _TYPES):
                return None
            gangs[found.path] = Gang(**values)
    for pod_set in workload.pod_sets:
        if jobs := jobs_of(workload, pod_set):
            topology = jobs.exclusive_topology.value if jobs.exclusive_topology else ""
            gangs[pod_set.item_path] = gangs[pod_set.item_path]._replace(
                replicas=jobs.replicas, exclusive_topology=topology, added_labels=jobs.known_labels
            )
    return gangs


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


def needing_each_other(workload: Workload, pod_sets: Sequence[PodSet]) -> list[list[PodSet]]:
    """Those of one stage's pod sets, in groups, in which no pod is known to get anywhere unless all of them run."""
    found = [[pod_set] for pod_set in pod_sets if 1 < pod_set.pod_count <= _declared_size(pod_set.spec)]
    if isinstance(workload, TrainJob):
        # Trainer makes keys for pods only so that they can call each other, as those of MPI do.
        connected = [
            pod_set
            for pod_set in pod_sets
            if any(is_plugins_secret(workload.name, volume) for volume in pod_set.spec.get("volumes") or ())
        ]
        if connected:
            found.append(connected)
    return found


def _declared_size(pod_spec: Json) -> int:
    """How many pods the program is told to wait for, or 0."""
    sizes = []
    for container in containers_of(pod_spec):
        for variable in container.fields.get("env") or ():
            if variable.get("name") in _SIZE_VARIABLES and _NUMBER.fullmatch(text_at(variable, "value")):
                sizes.append(variable["value"])
        words = list_at(container.fields, "command") + list_at(container.fields, "args")
        sizes += _SIZE_OPTION.findall(" ".join(map(str, words)))
    return min(map(int, sizes), default=0)
