"""Runs one mutation of a policy: evaluates its patches, and applies each operation to the object that it is about."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from webhook.apiserver import shape
from webhook.cel import METER, EvalError, Meter
from webhook.cel.export import to_json
from webhook.engine import tenants
from webhook.engine.mutation.json_patch import Patch, apply_patches
from webhook.engine.report import Report
from webhook.engine.request import CREATE, Facts
from webhook.engine.scope import conditions_hold, each_item, items_of, scope_for, variables_for
from webhook.kinds.model import Inner, Kind
from webhook.paths import Json, format_pointer
from webhook.policy.matching import Route
from webhook.policy.model import Mutation
from webhook.policy.ruleset import BoundPolicy, Settings
from webhook.workload.model import Workload

_POINTER_FIELDS = ("path", "from")


class BoundMutation(NamedTuple):
    bound: BoundPolicy
    mutation: Mutation

    @property
    def id(self) -> str:
        return self.bound.policy.id_of(self.mutation)

    def covers(self, kind: Kind, settings: Settings) -> bool:
        return settings.covers(self.bound, Route(kind.resource, CREATE))


def mutations_for(workload: Workload, settings: Settings) -> Iterator[BoundMutation]:
    """The mutations that are about its kind or its child's, in the order in which they run."""
    kinds = [workload.kind, workload.becomes.kind] if workload.kind.child else [workload.kind]
    for bound in settings.mutating:
        for mutation in bound.policy.mutations:
            candidate = BoundMutation(bound, mutation)
            if any(candidate.covers(kind, settings) for kind in kinds):
                yield candidate


def without_mutations(facts: Facts, ids: Collection[str]) -> Facts:
    def trimmed(bound: BoundPolicy) -> BoundPolicy:
        kept = tuple(mutation for mutation in bound.policy.mutations if bound.policy.id_of(mutation) not in ids)
        return bound._replace(policy=bound.policy._replace(mutations=kept)) if bound.policy.mutations else bound

    settings = facts.settings
    return facts._replace(settings=Settings(list(map(trimmed, settings.policies)), settings.kinds, settings.preemption))


class Patches(NamedTuple):
    """What a mutation asks for, with one patch for each item of its `forEach`."""

    items: list[Patch]
    # What is left of the budget that evaluating and applying them share.
    meter: Meter
    # Defaults have operations of their own for a child's metadata, since the child may have what its parent lacks.
    are_defaults: bool = False
    are_tenants: bool = False

    def applied_to(self, manifest: Json, kind: Kind) -> Json:
        """Raises EvalError or BudgetExceeded."""
        patched = apply_patches(manifest, self.items, self.meter)
        try:
            if patched is not manifest:
                kind.check(patched)
        except shape.Malformed as error:
            raise EvalError(f"after the patch, {shape.describe(error)}") from None
        if self.are_tenants and patched is not manifest:
            tenants.check_patch(manifest, patched, kind, self.meter)
        return patched


def evaluate_patches(which: BoundMutation, workload: Workload, facts: Facts, report: Report) -> Patches:
    """Their pointers lead into the workload's document. Raises one of FAILURES."""
    variables = variables_for(facts.request.about(workload), workload, facts.environment)
    scope = scope_for(variables, which.bound.policy, which.bound.params, facts.environment)
    patches = Patches([], scope.get(METER) or Meter(facts.environment.deadline), are_tenants=METER in scope)
    if patches.are_tenants:
        patches.meter.charge(tenants.COST_OF_A_MUTATION)
    if not conditions_hold(which.bound, scope, report):
        return patches
    report.evaluated += 1
    if which.mutation.gives_defaults:
        defaults = list(_defaults(which.mutation, workload, scope, patches.meter))
        return patches._replace(items=defaults, are_defaults=True)
    for _ in each_item(items_of(which.mutation.for_each, scope), scope):
        patch = to_json(which.mutation.patch.evaluate(scope, patches.meter), patches.meter)
        if type(patch) is not list or not all(type(operation) is dict for operation in patch):
            raise EvalError("jsonPatch must give a list of JSONPatch{}")
        inner = workload.kind.inner
        patches.items.append([_redirected(operation, inner) for operation in patch] if inner else patch)
    return patches


def _defaults(mutation: Mutation, workload: Workload, scope: Json, meter: Meter) -> Iterator[Patch]:
    from webhook.engine.mutation.defaults import Defaulter  # Most runs of `check` have no such mutation.

    defaulter = Defaulter(workload)
    for _ in each_item(items_of(mutation.for_each, scope), scope):
        defaults = to_json(mutation.patch.evaluate(scope, meter), meter)
        yield defaulter.for_item(scope["item"], defaults) if mutation.for_each else defaulter.for_object(defaults)


def _redirected(operation: Json, inner: Inner) -> Json:
    """A pointer to a field of the spec that only the inner object has means that object, however it was built."""
    redirected = dict(operation)
    for key in _POINTER_FIELDS:
        pointer = operation.get(key)
        if type(pointer) is str and pointer.startswith("/spec/"):
            field = pointer.removeprefix("/spec/").partition("/")[0]
            if field in inner.spec_fields:
                redirected[key] = format_pointer(inner.at) + pointer
    return redirected


def _points_below(operation: Json, prefix: str) -> bool:
    return type(operation.get("path")) is str and operation["path"].startswith(f"{prefix}/")


def for_parent(patches: Patches, parent: Workload) -> Patches:
    """The operations on a parent's own fields. A `test` of its child's fields still guards them."""
    prefix = format_pointer(parent.inner_path)
    own = [[op for op in patch if op.get("op") == "test" or not _points_below(op, prefix)] for patch in patches.items]
    return patches._replace(items=[patch for patch in own if any(op.get("op") != "test" for op in patch)])


def for_child(patches: Patches, parent: Workload) -> Patches:
    """The operations on a parent's child, still with pointers into the parent's document.

    A mutation that edits the child also edits the child's metadata where it says `/metadata`, so that a label goes on
    both objects.
    """
    prefix = format_pointer(parent.inner_path)
    if not any(_points_below(op, prefix) and op.get("op") != "test" for patch in patches.items for op in patch):
        return patches._replace(items=[])
    items = []
    for patch in patches.items:
        operations = []
        for operation in patch:
            if operation.get("op") == "test" or _points_below(operation, prefix):
                operations.append(operation)
            elif _points_below(operation, "/metadata") and not patches.are_defaults:
                operations.append(operation | {"path": prefix + operation["path"]})
        items.append(operations)
    return patches._replace(items=items)
