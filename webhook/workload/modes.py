"""The annotations that choose a preemption mode. `Workload.modes` says which mode each pod set is held to."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from webhook.paths import Path

MODE_ANNOTATION: Path = ("metadata", "annotations", "traingate.dev/preemption")


class ModeRequest(NamedTuple):
    """A preemption annotation. Its value may be any text."""

    # None for an annotation on the object itself.
    pod_set: str | None
    mode: str
    path: Path
    # The mode that a TrainJob's runtime has chosen, which is final.
    runtimes_mode: str | None = None


def chosen_modes(requests: Iterable[ModeRequest]) -> dict[str | None, str]:
    """By pod set, and under None for the whole object."""
    return {request.pod_set: request.runtimes_mode or request.mode for request in requests}


def chosen_or(default_mode: str, requests: Iterable[ModeRequest], names: Collection[str]) -> dict[str, str]:
    chosen = chosen_modes(requests)
    return {name: chosen.get(name, chosen.get(None, default_mode)) for name in names}
