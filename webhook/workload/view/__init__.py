"""`workload`, as policies see it. docs/policies.md describes each field."""

from typing import Any

from webhook.cel import Shape
from webhook.workload.environment import Environment
from webhook.workload.view import changes, general, images, jobsets, obstacles, placement, pods, trainer
from webhook.workload.view.fields import View

__all__ = [
    "COMPARING_FIELDS",
    "FIELDS_NEEDING_TEMPLATE",
    "SHAPE",
    "SHOWN_FIELDS",
    "TENANTS_SHAPE",
    "Environment",
    "TenantsView",
    "WorkloadView",
]

_FIELDS = general.FIELDS | pods.FIELDS | placement.FIELDS | changes.FIELDS | jobsets.FIELDS | trainer.FIELDS
_FIELDS |= obstacles.FIELDS | images.FIELDS

SHAPE: dict[str, Shape] = {name: field.shape for name, field in _FIELDS.items()}
# Obstacles are worked out from Nodes, queues and the names of Secrets, and at a cost that no expression pays for.
TENANTS_SHAPE = {name: shape for name, shape in SHAPE.items() if name not in obstacles.FIELDS}
FIELDS_NEEDING_TEMPLATE = frozenset(name for name, field in _FIELDS.items() if field.needs_template)
COMPARING_FIELDS = frozenset(name for name, field in _FIELDS.items() if field.compares)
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
