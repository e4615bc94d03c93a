"""What a policy's mutation asks for, and applying that."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.apiserver import shape
from webhook.cel import EvalError, Meter
from webhook.kinds.model import Kind
from webhook.paths import Json
from webhook.workload.json_patch import Patch, apply_patches


class Patches(NamedTuple):
    """There is one patch for each item of the mutation's `forEach`."""

    items: list[Patch]
    # What is left of the budget that evaluating and applying them share.
    meter: Meter
    # Whether they were made from `defaults`, and so already say of each field whether it is missing.
    are_defaults: bool = False
    # For a tenant's mutation. It takes the object before and after, and raises EvalError if that goes too far.
    check: Callable[[Json, Json, Kind, Meter], None] | None = None

    def applied_to(self, manifest: Json, kind: Kind) -> Json:
        """Raises EvalError or BudgetExceeded."""
        patched = apply_patches(manifest, self.items, self.meter)
        if patched is not manifest:
            check_patched(patched, kind)
            if self.check:
                self.check(manifest, patched, kind, self.meter)
        return patched


def check_patched(manifest: Json, kind: Kind) -> None:
    try:
        kind.check(manifest)
    except shape.Malformed as error:
        raise EvalError(f"after the patch, {shape.describe(error)}") from None
