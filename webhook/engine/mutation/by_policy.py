"""Runs one mutation of a policy, and gives the patches that it asks for."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from webhook.cel import METER, EvalError, Meter
from webhook.cel.export import to_json
from webhook.edits import Edit
from webhook.engine import tenants
from webhook.engine.mutation.defaults import Defaulter
from webhook.engine.report import FAILURES, Report
from webhook.engine.request import CREATE, Facts
from webhook.engine.scope import conditions_hold, each_item, items_of, scope_for, variables_for
from webhook.kinds.model import Inner, Kind
from webhook.paths import Json, format_pointer
from webhook.policy.matching import Route
from webhook.policy.model import Mutation
from webhook.policy.ruleset import BoundPolicy, Settings
from webhook.trainjob.model import TrainJob
from webhook.workload.json_patch import Patch, Patches
from webhook.workload.model import Workload

_POINTER_FIELDS = ("path", "from")


class BoundMutation(NamedTuple):
    bound: BoundPolicy
    mutation: Mutation

    @property
    def id(self) -> str:
        return self.bound.policy.id_of(self.mutation)


def mutations_for(workload: Workload, settings: Settings) -> Iterator[BoundMutation]:
    """The mutations that are about its kind, or for a TrainJob about its JobSet, in the order in which they run."""
    kinds = [workload.kind, workload.jobset_kind] if isinstance(workload, TrainJob) else [workload.kind]
    for bound in settings.mutating:
        if any(settings.covers(bound, Route(kind.resource, CREATE)) for kind in kinds):
            yield from (BoundMutation(bound, mutation) for mutation in bound.policy.mutations)


def without_mutations(facts: Facts, ids: Collection[str]) -> Facts:
    def trimmed(bound: BoundPolicy) -> BoundPolicy:
        kept = tuple(mutation for mutation in bound.policy.mutations if bound.policy.id_of(mutation) not in ids)
        return bound._replace(policy=bound.policy._replace(mutations=kept)) if bound.policy.mutations else bound

    settings = facts.settings
    return facts._replace(settings=Settings(list(map(trimmed, settings.policies)), settings.kinds, settings.preemption))


class MutationRun:
    """One mutation in one review. Its `report` has what there is to say about it."""

    def __init__(self, which: BoundMutation, facts: Facts, recorded: Sequence[Edit] | None = None) -> None:
        self.which, self.facts, self.report = which, facts, Report()
        # If these are given, they are made again in its place.
        self.recorded = recorded
        self.bound, self.mutation = which
        self.id = which.id
        self.reads_pointers = self.mutation.inputs.reads_pointers

    def covers(self, kind: Kind) -> bool:
        return self.facts.settings.covers(self.bound, Route(kind.resource, CREATE))

    def patches(self, workload: Workload, is_repeat: bool = False) -> Patches:
        """Their pointers lead into the workload's document. Raises one of FAILURES, unless it `is_repeat`."""
        try:
            return _evaluate(self.which, workload, self.facts, Report() if is_repeat else self.report)
        except FAILURES:
            if is_repeat:
                return Patches([], Meter(self.facts.environment.deadline))
            raise


def _evaluate(which: BoundMutation, workload: Workload, facts: Facts, report: Report) -> Patches:
    variables = variables_for(facts.request.about(workload), workload, facts.environment._replace(is_mutating=True))
    scope = scope_for(variables, which.bound.policy, which.bound.params, facts.environment)
    patches = Patches([], scope.get(METER) or Meter(facts.environment.deadline))
    if METER in scope:
        patches = patches._replace(check=tenants.check_patch)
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
