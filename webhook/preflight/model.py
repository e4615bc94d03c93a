"""What the modules of this package take and give."""

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from webhook.cluster.interface import Resource
from webhook.cluster.inventory import Fields
from webhook.kube.errors import FieldError
from webhook.paths import Path, PathNamer, equal
from webhook.preflight.environment import Environment, Prediction
from webhook.text import public
from webhook.workload.additions import WholePods
from webhook.workload.dependents import jobs_of
from webhook.workload.model import Workload


class Obstacle(NamedTuple):
    """An item of `workload.obstacles`: a FieldError of the whole workload, with what policies need to judge it by."""

    # Its value is the field of the view under which the obstacle is listed.
    cause: enum.StrEnum
    # What is asked for, what there is, and what to do. Unless it is a `text.Message`, a caller who is not authenticated
    # is told only the summary of its cause.
    message: str
    # The field to change, in the workload's document.
    path: Path
    # The name of the pod set that it is about, if it is about one.
    pod_set: str = ""
    # Whether someone must edit something before the job can start. An object that is merely missing may still come, a
    # queue on hold may be released, and an autoscaler may add nodes.
    is_certain: bool = False
    # If the field is a script of several lines, the line in it, counted from 1.
    line: int = 0

    @classmethod
    def of(cls, cause: enum.StrEnum, error: FieldError, pod_set: str = "") -> "Obstacle":
        """For an error whose path leads into the workload's document. It is certain if every release refuses it."""
        return cls(cause, error.message, error.path, pod_set, is_certain=not error.is_recent)


class LooksAt(enum.Enum):
    """The cluster's own mutating policies change a job's Jobs and then its Pods, but never its templates."""

    TEMPLATES = enum.auto()
    # The API server validates a Job's pod template before any Pod is made from it.
    JOBS_AND_PODS = enum.auto()
    PODS = enum.auto()


class Finder(NamedTuple):
    """The code behind one policy's field of `workload.obstacles`."""

    # Each cause with its summary, which a caller who is not authenticated is told if nothing of the message may be.
    causes: Mapping[enum.StrEnum, str]
    # It gets a workload that runs and, if that has a template, whose template is known.
    find: Callable[[Workload, Environment], Iterable[Obstacle]]
    # The fields that it reads of each kind. A live cluster shows it nothing else.
    reads: Fields = MappingProxyType({})
    # The kinds whose values it puts into the pods before it quotes those.
    applies_to_pods: tuple[Resource, ...] = ()
    # Whether a change of the object's own annotations can bring an obstacle.
    reads_annotations: bool = False
    # The causes with which a job does start, though not as its author meant it to.
    lets_start: frozenset[enum.StrEnum] = frozenset()
    looks_at: LooksAt = LooksAt.PODS

    def obstacles(self, workload: Workload, environment: Environment) -> list[Obstacle]:
        """The containers that a controller adds count, and an obstacle in one is at the field that its author wrote."""
        whole = WholePods(workload)
        prediction = environment.predictions.get(workload)
        if prediction is None or self.looks_at is LooksAt.TEMPLATES:
            found = self.find(whole.workload, environment)
        else:
            found = self._predicted_obstacles(prediction, environment)
        return list(dict.fromkeys(each._replace(path=whole.as_written(each.path)) for each in found))

    def _predicted_obstacles(self, prediction: Prediction, environment: Environment) -> Iterator[Obstacle]:
        written = prediction.as_written
        has_jobs = any(jobs_of(written, pod_set) for pod_set in written.pod_sets)
        versions = [prediction.jobs] if has_jobs and self.looks_at is LooksAt.JOBS_AND_PODS else []
        for version in dict.fromkeys([*versions, prediction.pods]):
            namers = PathNamer(version.defaulted), PathNamer(written.defaulted)
            yield from (_at_written_field(obstacle, *namers) for obstacle in self.find(version, environment))


def _at_written_field(obstacle: Obstacle, predicted: PathNamer, written: PathNamer) -> Obstacle:
    """A mutating policy may have moved the items of a list, or added the one that the obstacle is in."""
    named = predicted.by_name(obstacle.path)
    value, own = predicted.lookup(named), written.lookup(named)
    is_unchanged = equal(value, own) or (type(value) is dict and own is not None)
    if is_unchanged and (path := written.by_index(named)) is not None:
        return obstacle._replace(path=path)
    # The keys that a policy adds are the cluster's, so the path ends at the last field that the author has written.
    starts = (named[:length] for length in range(len(named), 0, -1))
    path = next((written.by_index(start) for start in starts if written.lookup(start) is not None), None)
    cause = public("; a mutating policy of the cluster changes this field")
    return obstacle._replace(path=path or (), message=obstacle.message + cause)


def sees_any(environment: Environment, *kinds: Resource) -> bool:
    return any(environment.reads.inventory.objects(kind, environment.namespace) is not None for kind in kinds)
