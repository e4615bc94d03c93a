"""`workload`, as policies see it. docs/reference/view.md describes each field."""

from typing import Any, NoReturn, cast

from webhook.cel import EvalError, Shape, Struct
from webhook.cluster.reads import Reads
from webhook.preflight.environment import Environment
from webhook.trainjob.model import OwnedJobSet
from webhook.view import changes, general, images, jobsets, launches, obstacles, placement, pods, trainer
from webhook.view.fields import View

__all__ = [
    "CLUSTER_FIELDS",
    "COMPARING_FIELDS",
    "FIELDS_NEEDING_RUNTIME",
    "SHAPE",
    "SHOWN_FIELDS",
    "TENANTS_SHAPE",
    "Environment",
    "PublicView",
    "TenantsView",
    "WorkloadView",
]

_FIELDS = general.FIELDS | pods.FIELDS | placement.FIELDS | changes.FIELDS | jobsets.FIELDS | trainer.FIELDS
_FIELDS |= obstacles.FIELDS | images.FIELDS | launches.FIELDS

SHAPE: dict[str, Shape] = {name: field.shape for name, field in _FIELDS.items()}
# Obstacles are worked out from Nodes, queues and the names of Secrets, and at a cost that no expression pays for.
TENANTS_SHAPE = {name: shape for name, shape in SHAPE.items() if name not in obstacles.FIELDS}
FIELDS_NEEDING_RUNTIME = frozenset(name for name, field in _FIELDS.items() if field.needs_runtime)
COMPARING_FIELDS = frozenset(name for name, field in _FIELDS.items() if field.compares)
CLUSTER_FIELDS = frozenset(name for name, field in _FIELDS.items() if field.reads_cluster)
SHOWN_FIELDS = {name: field.shows for name, field in _FIELDS.items()}
SHOWN_FIELDS["maySpot"] = ("nodeSelector", "tolerations")


class WorkloadView(View):
    __slots__ = ()
    fields = SHAPE

    def compute(self, field: str) -> Any:
        return _FIELDS[field].compute(self)


class TenantsView(WorkloadView):
    __slots__ = ()
    fields = TENANTS_SHAPE


class _NoReads:
    def __getattr__(self, name: str) -> NoReturn:
        raise EvalError("a public message cannot read the cluster")


class _UnreadableObject(Struct):
    """It shows that there is an object, and nothing of it."""

    __slots__ = ()
    fields = ("apiVersion", "kind", "metadata", "spec", "status")

    def compute(self, field: str) -> NoReturn:
        raise EvalError("a public message cannot read a stored object")


class PublicView(WorkloadView):
    """A view as the public form of a message sees it. A field that reads the cluster fails, unless it is named here."""

    __slots__ = ("_full", "_is_sent", "fields")

    def __init__(self, full: View, is_sent: bool) -> None:
        """`is_sent` is False for an object that is only made from the one that was sent."""
        super().__init__(full.workload, full.environment._replace(reads=cast(Reads, _NoReads())))
        self.fields = {name: SHAPE[name] for name in full.fields}
        self._full, self._is_sent = full, is_sent

    def compute(self, field: str) -> Any:
        if field == "obstacles":
            return obstacles.PublicObstacles(self._full, self._is_sent)
        # Flavors belong to the cluster as a whole.
        if field == "kueue":
            return self._full[field]
        if field == "parent" and isinstance(self.workload, OwnedJobSet) and self.workload.owner.is_stored:
            return _UnreadableObject()
        return super().compute(field)
