"""A key, a name or a unit that is a slip from one that means something, or that stands where nothing reads it."""

import enum
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.kube.pods import containers_of
from webhook.paths import Json, Path, lookup, map_at, text_at
from webhook.preflight.environment import Environment
from webhook.preflight.model import Finder, LooksAt, Obstacle
from webhook.preflight.typos.keys import ANNOTATIONS, KEYS, LABELS, Key, Place, probably_meant
from webhook.text import is_one_slip, public, shorten
from webhook.workload.model import PodSet, Workload


class TypoCause(enum.StrEnum):
    KEY = "key"
    PLACE = "place"
    SCHEDULER = "scheduler"
    RESOURCE = "resource"
    UNIT = "unit"


_SUMMARIES: dict[enum.StrEnum, str] = {
    TypoCause.KEY: "nothing reads this key, but it looks like a typo for a well-known one",
    TypoCause.PLACE: "nothing reads this key here",
    TypoCause.SCHEDULER: "this is close to the name of a well-known scheduler",
    TypoCause.RESOURCE: "this is close to the name of a well-known resource",
    TypoCause.UNIT: "this amount has the wrong unit",
}
_SCHEDULERS = ("default-scheduler", "volcano", "yunikorn", "kai-scheduler", "runai-scheduler", "koord-scheduler")
_DEVICES = ("nvidia.com/gpu", "amd.com/gpu", "google.com/tpu")
# No valid key is longer.
_MAX_KEY = 317
# An amount of bytes that small has lost its unit, or has `m` for `Mi`. Kubernetes writes 1.2Gi as 1288490188800m.
_FEW_BYTES = re.compile(r"(?P<number>[0-9]{1,6}(\.[0-9]{1,9})?)(?P<unit>m?)")
_CPU_IN_BYTES = re.compile(r"(?P<number>[0-9]{1,9})(?P<unit>[KMG]i|[kMG])")


class _Metadata(NamedTuple):
    # Each of the places that it is.
    places: set[Place]
    path: Path
    fields: Json
    pod_set: str = ""


def find_obstacles(workload: Workload, environment: Environment) -> list[Obstacle]:
    obstacles: list[Obstacle] = []
    holders = list(_metadata_of(workload))
    for holder in workload.deadline.during(holders):
        obstacles += _key_obstacles(holder, holders, workload)
    for pod_set in workload.each_pod_set():
        obstacles += _pod_obstacles(pod_set)
    # Nothing here reads the cluster.
    return [obstacle._replace(message=public(obstacle.message)) for obstacle in obstacles]


def _metadata_of(workload: Workload) -> Iterator[_Metadata]:
    places: dict[Path, set[Place]] = {("metadata",): {Place.OBJECT}}
    # JobSet reads the annotations of the JobSet that a TrainJob becomes.
    places.setdefault((*workload.inner_path, "metadata"), set()).add(Place.OBJECT)
    places.setdefault(workload.kind.queued_metadata, set()).add(Place.QUEUED)
    owners = {}
    for pod_set in workload.pod_sets:
        places[(*pod_set.path, "metadata")] = {Place.POD_TEMPLATE}
        owners[(*pod_set.path, "metadata")] = pod_set.name
        if pod_set.source.job is not None and pod_set.source.job.depth:
            places.setdefault((*pod_set.path[: pod_set.source.job.depth], "metadata"), set()).add(Place.JOB_TEMPLATE)
    for path, own in places.items():
        if fields := lookup(workload.defaulted, path):
            yield _Metadata(own, path, fields, owners.get(path, ""))


def _key_obstacles(holder: _Metadata, everyone: Sequence[_Metadata], workload: Workload) -> Iterator[Obstacle]:
    for field in (LABELS, ANNOTATIONS):
        for key in workload.deadline.during(holder.fields.get(field) or ()):
            path = (*holder.path, field, key)
            if key in KEYS:
                if message := _why_unread(key, field, holder, everyone, workload):
                    yield Obstacle(TypoCause.PLACE, message, path, holder.pod_set)
            elif "/" in key and (meant := probably_meant(key[:_MAX_KEY])) and not _is_set(meant, [holder]):
                message = (
                    f"{KEYS[meant].reader} does not know {shorten(key, 120)}, and ignores it; did you mean '{meant}'?"
                )
                yield Obstacle(TypoCause.KEY, message, path, holder.pod_set)


def _is_set(key: str, holders: Sequence[_Metadata]) -> bool:
    """Whether one of them has the key where it is read."""
    known = KEYS[key]
    return any(
        key in (each.fields.get(known.field) or ()) for each in holders if not each.places.isdisjoint(known.places)
    )


def _why_unread(key: str, field: str, holder: _Metadata, everyone: Sequence[_Metadata], workload: Workload) -> str:
    """A copy of a key does no harm, as long as the key also stands where it is read."""
    known = KEYS[key]
    if known.reader == "Kueue" and not workload.can_be_taken_by_kueue:
        # Kueue may still queue its pods one by one. The Kueue of a user's own kind may have been extended.
        is_in_vain = Place.QUEUED in holder.places and workload.kind.queueing is not None
        return f"Kueue cannot queue this {workload.kind.name}, so {key} has no effect; remove it" if is_in_vain else ""
    if _is_set(key, [holder]) or _is_set(key, everyone):
        return ""
    if not holder.places.isdisjoint(known.places):
        return f"{known.reader} reads {key} only in {known.field}; move it there from {field}"
    if known.places == (Place.QUEUED,) and not workload.is_taken_by_kueue:
        # Labelling the pods is how such a kind is queued without Kueue knowing it.
        return ""
    return f"{known.reader} reads {key} only in {_right_place(known, workload)}; move it there"


def _right_place(known: Key, workload: Workload) -> str:
    if known.places[0] is Place.POD_TEMPLATE:
        return f"the metadata.{known.field} of a pod template"
    metadata = workload.kind.queued_metadata if known.places[0] is Place.QUEUED else ("metadata",)
    holder = workload.kind.inner.kind if workload.kind.inner and known.reader == "JobSet" else workload.kind
    return f"the {holder.name}'s {'.'.join(map(str, metadata))}.{known.field}"


def _pod_obstacles(pod_set: PodSet) -> Iterator[Obstacle]:
    spec = pod_set.spec
    if (scheduler := text_at(spec, "schedulerName")) and (meant := _meant_scheduler(scheduler)):
        message = (
            f"unless a scheduler is named \"{scheduler}\", the pods stay Pending with no event; did you mean '{meant}'?"
        )
        yield Obstacle(TypoCause.SCHEDULER, message, (*pod_set.spec_path, "schedulerName"), pod_set.name)
    holders = [(("spec",), spec), *containers_of(spec)]
    for path, holder in holders:
        for bound in ("limits", "requests") if "resources" in holder else ():
            for name, amount in map_at(holder, "resources", bound).items():
                place = (*pod_set.path, *path, "resources", bound, name)
                if device := _meant_device(name):
                    message = f"no node offers {name}, so the pods stay Pending; did you mean '{device}'?"
                    yield Obstacle(TypoCause.RESOURCE, message, place, pod_set.name)
                elif problem := _unit_problem(name, str(amount), is_limit=bound == "limits"):
                    # The container is killed as it starts.
                    is_certain = name == "memory" and bound == "limits"
                    yield Obstacle(TypoCause.UNIT, problem, place, pod_set.name, is_certain)
    for index, volume in enumerate(spec.get("volumes") or ()):
        size = lookup(volume, ("emptyDir", "sizeLimit"))
        if size is not None and (problem := _unit_problem("sizeLimit", str(size), is_limit=True)):
            place = (*pod_set.spec_path, "volumes", index, "emptyDir", "sizeLimit")
            yield Obstacle(TypoCause.UNIT, problem, place, pod_set.name)


def _meant_scheduler(name: str) -> str | None:
    """A second scheduler is often named like the first, with a number."""
    if name in _SCHEDULERS or name[-1].isdigit():
        return None
    return next((known for known in _SCHEDULERS if is_one_slip(name.lower(), known)), None)


def _meant_device(name: str) -> str | None:
    """Names such as nvidia.com/vgpu are real, so the part after the slash may differ only by its case or a plural."""
    if "/" not in name or name in _DEVICES:
        return None
    domain, _, noun = name.lower().removesuffix("s").partition("/")
    alike = (each for each in _DEVICES if each.endswith(f"/{noun}") and is_one_slip(domain, each.partition("/")[0]))
    return next(alike, None)


def _unit_problem(resource: str, amount: str, is_limit: bool) -> str | None:
    if resource == "cpu" and (slip := _CPU_IN_BYTES.fullmatch(amount)):
        meant = f"{slip['number']}m" if slip["unit"].startswith("M") else slip["number"]
        return f"{amount} of cpu is thousands of CPUs or more; did you mean '{meant}'?"
    if resource not in ("memory", "ephemeral-storage", "sizeLimit") or not (slip := _FEW_BYTES.fullmatch(amount)):
        return None
    number = float(slip["number"])
    # A request of one byte is a known way to ask for next to nothing.
    if number == 0 or (number == 1 and not is_limit):
        return None
    size = f"{number / 1000:g} bytes, since m means thousandths" if slip["unit"] else f"{slip['number']} bytes"
    meant = f"{slip['number']}{'Mi' if slip['unit'] or number > 128 else 'Gi'}"
    return f"{resource} is {size}; did you mean '{meant}'?"


FINDER = Finder(
    _SUMMARIES,
    find_obstacles,
    reads_annotations=True,
    lets_start=frozenset({TypoCause.KEY, TypoCause.PLACE}),
    looks_at=LooksAt.TEMPLATES,
)
