"""`workload.obstacles`: why the job would never start, by policy and then by cause."""

import functools
from typing import Any

from webhook.cel import Shape, Struct
from webhook.preflight.disclosure import public_messages
from webhook.preflight.environment import Environment
from webhook.preflight.finders import FINDERS
from webhook.preflight.model import Finder, Obstacle
from webhook.trainjob.model import OwnedJobSet, runtime_problem
from webhook.view.fields import Field, Located, View, record
from webhook.workload.model import Workload

_OBSTACLE = record("job", "message", "path", "certain")
_CAUSES = {name: [cause.value for cause in finder.causes] for name, finder in FINDERS.items()}
_SHAPE: dict[str, Shape] = {name: {cause: [_OBSTACLE] for cause in causes} for name, causes in _CAUSES.items()}


def _is_looked_at(finder: Finder, workload: Workload, environment: Environment) -> bool:
    if not environment.gets_preflight or workload.kind.is_template or runtime_problem(workload):
        return False
    if isinstance(workload, OwnedJobSet):
        # The TrainJob's own view has them for a policy that sees it, and tells an edit's obstacles from old ones.
        return not workload.shows_owner and workload.owner.old is None
    if workload.old is None:
        return True
    return any(finder.reads_annotations or each.path[:2] != ("metadata", "annotations") for each in workload.changes)


def _new_obstacles(finder: Finder, workload: Workload, environment: Environment) -> list[Obstacle]:
    """Those that the write brings. An old one has been told already."""
    if not _is_looked_at(finder, workload, environment):
        return []
    obstacles = finder.obstacles(workload, environment)
    if not obstacles or workload.old is None or runtime_problem(workload.old):
        return obstacles
    known = {obstacle._replace(path=()) for obstacle in finder.obstacles(workload.old, environment)}
    return [obstacle for obstacle in obstacles if obstacle._replace(path=()) not in known]


class _Obstacles(Struct):
    """Each policy's are looked for only if that policy is in force."""

    __slots__ = ("_environment", "_found", "_workload")
    fields = _SHAPE

    def __init__(self, view: View) -> None:
        self._workload = view.workload
        self._environment = view.environment
        self._found: dict[str, list[Obstacle]] = {}

    def found_by(self, finder: str) -> list[Obstacle]:
        if finder not in self._found:
            find = functools.partial(_new_obstacles, FINDERS[finder], self._workload, self._environment)
            inventory = self._environment.reads.inventory
            self._found[finder] = inventory.confirmed(find) if FINDERS[finder].reads else find()
        return self._found[finder]

    def compute(self, field: str) -> Any:
        found = self.found_by(field)
        return _by_cause(field, found, [str(obstacle.message) for obstacle in found])


class PublicObstacles(Struct):
    """The same obstacles as a view has, with the messages that any caller may be told."""

    __slots__ = ("_is_sent", "_view")
    fields = _SHAPE

    def __init__(self, view: View, is_sent: bool) -> None:
        self._view = view
        self._is_sent = is_sent

    def compute(self, field: str) -> Any:
        found, sent = self._view["obstacles"].found_by(field), self._view.workload if self._is_sent else None
        return _by_cause(field, found, public_messages(field, found, sent, self._view.environment))


def _by_cause(finder: str, obstacles: list[Obstacle], messages: list[str]) -> dict[str, list[Located]]:
    by_cause: dict[str, list[Located]] = {cause: [] for cause in _CAUSES[finder]}
    for obstacle, message in zip(obstacles, messages, strict=True):
        item = Located(obstacle.path, job=obstacle.pod_set, message=message, certain=obstacle.is_certain)
        item.line = obstacle.line
        by_cause[obstacle.cause].append(item)
    return by_cause


FIELDS = {"obstacles": Field(_Obstacles, _SHAPE, needs_runtime=True, reads_cluster=True)}
