"""What keeps a NamespacedPolicy to its own namespace while it runs, and from standing in a job's way.

A tenant's policy can do no more than the tenant could by editing each manifest before it is submitted.
"""

import functools

import orjson

from webhook.cel import METER, EvalError, Meter
from webhook.cel.libraries.authorizer import Authorizer
from webhook.cel.libraries.extensions import Lookups
from webhook.cluster.interface import TRAINJOBS, AnswerTooLarge
from webhook.cluster.inventory import has_secret_data
from webhook.engine import lookups
from webhook.engine.request import Facts
from webhook.kinds.model import Kind
from webhook.kube import sizes
from webhook.kube.diff import differing_subtrees
from webhook.paths import Json, Path, format_path, lookup, starts_with
from webhook.policy.model import Policy
from webhook.preflight.environment import Environment, TenantsBudget
from webhook.text import private, public
from webhook.trainjob.constants import RESERVED
from webhook.trainjob.runtime_patches import patch_paths
from webhook.view import TenantsView
from webhook.workload import applied

# All of a namespace's policies share this in each stage of a review. It is a quarter of one platform expression's.
_BUDGET = 1_000_000
# These stand for the engine's own work, which no expression pays for.
COST_OF_AN_ITEM = 20
COST_OF_A_FINDING = 1000
COST_OF_A_MUTATION = 2000
_COST_OF_A_PATCHED_VALUE = 10
_COST_OF_A_TRIAL = 100_000
# For all of a namespace's policies in one review.
_MAX_LOOKUPS = 8
_MAX_LOOKUP_BYTES = 2 * 2**20

_LABELS_AND_ANNOTATIONS: tuple[Path, ...] = (("metadata", "labels"), ("metadata", "annotations"))
_MAY_CHANGE = (("spec",), *_LABELS_AND_ANNOTATIONS)


def with_budget(facts: Facts) -> Facts:
    """For a write that tenants' policies are shown."""
    return facts._replace(environment=facts.environment._replace(tenants_budget=TenantsBudget(_meter(facts), {})))


def _meter(facts: Facts) -> Meter:
    return Meter(facts.environment.deadline, _BUDGET, is_frugal=True)


def with_full_meter(facts: Facts, is_last: bool = False) -> Facts:
    """For the start of a stage, so that judging the stored object gives what judging it as a new one would."""
    budget = facts.environment.tenants_budget
    if budget is None or budget.is_last:
        return facts
    budget = budget._replace(meter=_meter(facts), is_last=is_last)
    return facts._replace(environment=facts.environment._replace(tenants_budget=budget))


def charge_for_trial(facts: Facts) -> None:
    """A tenant chooses how many mutations there are to try an object without. Raises BudgetExceeded."""
    if budget := facts.environment.tenants_budget:
        budget.meter.charge(_COST_OF_A_TRIAL)


def confined(scope: Json, policy: Policy, environment: Environment) -> Json:
    """What takes the place of the usual variables."""
    budget, authorizer = environment.tenants_budget, scope["authorizer"]
    assert budget is not None
    ask = functools.partial(_authorize, authorizer, environment.namespace)
    views = {name: scope[name] for name in ("workload", "oldWorkload") if scope[name] is not None}
    return {
        METER: budget.meter,
        "cluster": Lookups(functools.partial(_look_up, policy, environment, budget.looked_up)),
        "authorizer": Authorizer(ask, authorizer.subject, authorizer.attributes),
    } | {name: TenantsView(view.workload, environment) for name, view in views.items()}


def _authorize(usual: Authorizer, namespace: str, spec: Json) -> Json:
    is_own_subject = spec["user"] == usual.subject["user"] or spec["user"].startswith(
        f"system:serviceaccount:{namespace}:"
    )
    if not is_own_subject or lookup(spec, ("resourceAttributes", "namespace")) != namespace:
        raise EvalError(
            public(f"a NamespacedPolicy can check permissions only in its own namespace; add .namespace('{namespace}')")
        )
    return usual.ask(spec)


def _look_up(
    policy: Policy, environment: Environment, looked_up: dict[object, int], kind: str, namespace: str, name: str
) -> list[Json]:
    if namespace != environment.namespace:
        raise EvalError(public(f"a NamespacedPolicy reads only its own namespace, '{environment.namespace}'"))
    question = policy.reads.get(kind), name
    if question not in looked_up and len(looked_up) >= _MAX_LOOKUPS:
        raise EvalError(public(f"a namespace's policies may make {_MAX_LOOKUPS} different lookups in one review"))
    looked_up.setdefault(question, 0)
    resource = lookups.declared_resource(policy, kind, namespace, environment.reads)
    if has_secret_data(resource) or not resource.namespaced:
        raise EvalError(public(f"a NamespacedPolicy reads only namespaced kinds, and no Secrets, so not {kind}"))
    room = _MAX_LOOKUP_BYTES - sum(size for other, size in looked_up.items() if other != question)
    try:
        found = lookups.look_up(policy, environment.reads, kind, namespace, name, max_bytes=room)
    except AnswerTooLarge:
        looked_up[question] = room
        limit = f"a namespace's policies may look up {_MAX_LOOKUP_BYTES >> 20} MiB in one review"
        raise EvalError(public(f"{limit}; use cluster.get in place of cluster.list")) from None
    looked_up[question] = looked_up[question] or len(orjson.dumps(found))
    return found


def check_patch(before: Json, after: Json, kind: Kind, meter: Meter) -> None:
    """Raises EvalError unless the change is one that a tenant's mutation may make."""
    try:
        # The platform's mutations run next, and must not be given more than a user could have given them.
        meter.charge(_COST_OF_A_PATCHED_VALUE * sizes.check(after, sizes.LIMIT).values)
        orjson.dumps(after)
    except (sizes.TooLarge, orjson.JSONEncodeError):
        raise EvalError(public("the patch makes the object too large, or nests it too deeply")) from None
    # An edit of a TrainJob's JobSet is made only as far as the TrainJob has a field for it.
    may_change = (*_MAY_CHANGE, kind.inner.at) if kind.inner else _MAY_CHANGE
    for path, _, _ in differing_subtrees(before, after):
        if not any(starts_with(path, field) for field in may_change):
            rule = public("a NamespacedPolicy can change only spec, labels and annotations")
            raise EvalError(rule + private(f", not {format_path(path)}"))
    if lookup(before, applied.ANNOTATION) != lookup(after, applied.ANNOTATION):
        raise EvalError(public(f"only traingate may write {format_path(applied.ANNOTATION)}"))
    if kind.resource == TRAINJOBS and _reserved_patches(before) != _reserved_patches(after):
        raise EvalError(public("a NamespacedPolicy cannot change the TrainJob patches of traingate or of Kueue"))


def _reserved_patches(trainjob: Json) -> list[object]:
    return [lookup(trainjob, path) for manager in RESERVED for path in patch_paths(trainjob, manager)]
