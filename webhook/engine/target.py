"""An object that policies are run on."""

from collections.abc import Mapping
from typing import NamedTuple

from webhook.cel import EvalError
from webhook.engine.request import Request
from webhook.paths import Path, Step
from webhook.policy.matching import Route
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.workload.model import Workload


class Derivation(NamedTuple):
    """How an object that does not exist yet follows from the one under review."""

    # Where in the reviewed object's document it comes from.
    path: Path
    # What it is called in a message.
    title: str
    # A JobSet's fields are those below `path`. Any other object, such as a Pod, only stands for its template.
    is_projected: bool
    # For a projected object: where each of its top-level fields stands, if it is taken over as it is written.
    field_paths: Mapping[Step, Path] = {}


class Target(NamedTuple):
    # The write that makes this object, whether it is the real one or one that a controller will make.
    request: Request
    # None for a Pod, and for any other kind that is not described.
    workload: Workload | None
    # None for the object under review itself.
    derivation: Derivation | None = None
    # For a TrainJob's JobSet, or a projected object other than a Pod, the route by which policies judge its owner.
    owner_route: Route | None = None
    # The TrainJob whose runtime is missing, if this object follows from one. It then has only what that one sets.
    incomplete: TrainJob | None = None
    # For the pod template of a kind that is not described, its group and plural. Only Kyverno's policies see it.
    controller: tuple[str, str] | None = None

    @property
    def runtime_problem(self) -> EvalError | None:
        return self.incomplete.runtime_problem if self.incomplete else None

    def showing_owner(self) -> "Target":
        """As a policy sees it that judges its owner too. A TrainJob's JobSet then has the TrainJob's metadata."""
        if not isinstance(self.workload, OwnedJobSet):
            return self
        jobset = self.workload.showing_owner()
        request = self.request._replace(object=jobset.over_owner, old=jobset.old.over_owner if jobset.old else None)
        return self._replace(request=request, workload=jobset)
