"""Runs one mutation of a policy, and gives the patches that it asks for."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from webhook.cel import METER, EvalError, Meter, Program
from webhook.cel.export import to_json
from webhook.cluster.interface import TRAINJOBS
from webhook.edits import Edit
from webhook.engine import tenants
from webhook.engine.mutation import projecting
from webhook.engine.mutation.defaults import Defaulter
from webhook.engine.report import FAILURES, Report
from webhook.engine.request import CREATE, UPDATE, Facts
from webhook.engine.scope import conditions_hold, each_item, items_of, scope_for, variables_for
from webhook.kinds.model import Inner, Kind
from webhook.kube.diff import json_patch
from webhook.kube.shape import Malformed
from webhook.paths import Json, format_pointer
from webhook.policy.matching import Route, may_match
from webhook.policy.model import DENY, Mutation, PatchType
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


def mutations_for(workload: Workload, settings: Settings) -> list[BoundMutation]:
    """The mutations that are about its kind or about what it will become, in the order in which they run."""
    kinds = [workload.kind, workload.jobset_kind] if isinstance(workload, TrainJob) else [workload.kind]
    return in_running_order(bound for bound in settings.mutating if any(_covers(bound, k, settings) for k in kinds))


def in_running_order(policies: Iterable[BoundPolicy]) -> list[BoundMutation]:
    mutations = (BoundMutation(bound, mutation) for bound in policies for mutation in bound.policy.mutations)
    return sorted(mutations, key=lambda each: each.mutation.is_reinvocation)


def _covers(bound: BoundPolicy, kind: Kind, settings: Settings) -> bool:
    """A TrainJob's templates are those of its JobSet."""
    is_about_templates = kind.resource != TRAINJOBS and projecting.is_for_templates(bound)
    return is_about_templates or settings.covers(bound, Route(kind.resource, CREATE))


def runs_on_edits(bound: BoundPolicy, workload: Workload) -> bool:
    """The Pods and Jobs of an edited template are created anew, so a policy for those always does."""
    if not bound.policy.format.only_mutates:
        return UPDATE in bound.policy.operations
    return projecting.is_for_templates(bound) or may_match(bound.policy, Route(workload.kind.resource, UPDATE))


def mutate_pod_or_job(facts: Facts) -> tuple[Json | None, Report]:
    """For a kind that is not described. Only `check` and `test` are given one, and it gets no record."""
    request, report = facts.request, Report()
    if request.route not in [Route(resource, CREATE) for resource in projecting.MADE_FROM_TEMPLATES]:
        return request.object, report
    for bound, mutation in in_running_order(facts.settings.mutating):
        if bound.policy.format.only_mutates and projecting.is_for(bound.policy, request.resource):
            try:
                mutated = projecting.on_object(request, [], bound, mutation, facts.environment, report)
                request = request._replace(object=mutated)
            except FAILURES as error:
                report.add_failure(bound, mutation.name, DENY, error)
    return request.object, report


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
        return _covers(self.bound, kind, self.facts.settings)

    def patches(self, workload: Workload, is_repeat: bool = False) -> Patches:
        """Their pointers lead into the workload's document. Raises one of FAILURES, unless it `is_repeat`."""
        evaluate = _evaluate_others if self.bound.policy.format.only_mutates else _evaluate
        try:
            return evaluate(self.which, workload, self.facts, Report() if is_repeat else self.report)
        except FAILURES:
            if is_repeat:
                return Patches([], Meter(self.facts.environment.deadline))
            raise


def _evaluate_others(which: BoundMutation, workload: Workload, facts: Facts, report: Report) -> Patches:
    """What a policy of Kubernetes' or Kyverno's does to the object, and then to its Jobs and Pods, as one patch."""
    (bound, mutation), environment, mutated = which, facts.environment, workload
    is_trainjob = isinstance(workload, TrainJob)
    try:
        if projecting.is_for(bound.policy, workload.kind.resource):
            templates = [] if is_trainjob else [pod_set.path for pod_set in workload.pod_sets]
            request = facts.request.about(workload.as_update_of(None))
            mutated = mutated.edited(projecting.on_object(request, templates, bound, mutation, environment, report))
        for resource in () if is_trainjob else projecting.MADE_FROM_TEMPLATES:
            mutated = projecting.on_templates(mutated, resource, bound, mutation, environment, report)
    except Malformed as error:
        raise EvalError(f"after the patch, {error.describe()}") from None
    return Patches([json_patch(workload.manifest, mutated.manifest)], Meter(environment.deadline), is_strict=True)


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
    (expression,) = which.mutation.patches
    if expression.type is PatchType.DEFAULTS:
        defaults = list(_defaults(which.mutation, expression.program, workload, scope, patches.meter))
        return patches._replace(items=defaults, are_defaults=True)
    for _ in each_item(items_of(which.mutation.for_each, scope), scope):
        patch = to_json(expression.program.evaluate(scope, patches.meter), patches.meter)
        if type(patch) is not list or not all(type(operation) is dict for operation in patch):
            raise EvalError("jsonPatch must give a list of JSONPatch{}")
        inner = workload.kind.inner
        patches.items.append([_redirected(operation, inner) for operation in patch] if inner else patch)
    return patches


def _defaults(mutation: Mutation, program: Program, workload: Workload, scope: Json, meter: Meter) -> Iterator[Patch]:
    defaulter = Defaulter(workload)
    for _ in each_item(items_of(mutation.for_each, scope), scope):
        defaults = to_json(program.evaluate(scope, meter), meter)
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
