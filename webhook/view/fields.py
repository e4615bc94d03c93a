"""What the fields of the view are made of."""

from collections.abc import Callable
from typing import Any, NamedTuple

from webhook.cel import EvalError, NoSuchKey, Shape, Struct
from webhook.kube import shape
from webhook.paths import Json, Path, format_path
from webhook.preflight.environment import Environment
from webhook.workload.model import Workload


class View(Struct):
    """Each field is computed when a rule first reads it."""

    __slots__ = ("_modes", "environment", "workload")

    def __init__(self, workload: Workload, environment: Environment) -> None:
        self.workload = workload
        self.environment = environment
        self._modes: dict[str, str] | None = None

    def mode_of(self, pod_set: str) -> str:
        if self._modes is None:
            self._modes = self.workload.modes(self.environment.preemption.default_mode)
        return self._modes[pod_set]


class Field(NamedTuple):
    compute: Callable[[View], Any]
    # With its shape, a misspelt field is an error when a policy is loaded.
    shape: Shape = None
    # For a TrainJob it is incomplete without the runtime, so a rule that reads it may be left unchecked.
    needs_runtime: bool = False
    # It compares old with new, so what a rule finds in it is about this update and never an old violation.
    compares: bool = False
    # The scheduling fields of a pod template that it shows under another name. A rule that reads it depends on them.
    shows: tuple[str, ...] = ()
    # It shows objects that the caller did not send, other than a TrainJob's runtime or a JobSet's TrainJob.
    reads_cluster: bool = False


class Located(Struct):
    """Facts about one place in the object. Spelling out its `path` is slow, so that waits until a rule asks."""

    __slots__ = ("_path", "fields", "line")

    def __init__(self, path: Path, /, **facts: Any) -> None:
        self |= facts
        self.fields = (*facts, "path")
        self._path = path
        # If the place is a text of several lines, the line in it, counted from 1. Expressions do not see it.
        self.line = 0

    def compute(self, field: str) -> str:
        return format_path(self._path)


def record(*names: str, **nested: Shape) -> dict[str, Shape]:
    return dict.fromkeys(names) | nested


def require_types(value: Json, expected: shape.Shape) -> None:
    """For fields that only the view reads. A wrong type there fails the rules that read it, and not the review."""
    try:
        shape.check(value, expected)
    except shape.Malformed as error:
        raise EvalError(error.describe()) from None


def required(value: Json, field: str) -> Any:
    if value.get(field) is None:
        raise NoSuchKey(f"no such key: {field}", field)
    return value[field]
