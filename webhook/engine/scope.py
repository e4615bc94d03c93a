"""The variables that expressions see, and the parts of a policy that validations and mutations have in common."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from webhook.cel import DEADLINE, METER, EvalError, Meter, Program, Struct
from webhook.cel.libraries.authorizer import Authorizer
from webhook.cel.libraries.extensions import Lookups
from webhook.cel.values import type_name
from webhook.cluster.reads import Reads
from webhook.engine import tenants
from webhook.engine.lookups import look_up
from webhook.engine.report import FAILURES, Report, message_of
from webhook.engine.request import Request
from webhook.paths import Json
from webhook.policy.expressions import REQUEST
from webhook.policy.model import DENY, Policy, strongest
from webhook.policy.ruleset import BoundPolicy
from webhook.text import public
from webhook.view import Environment, PublicView, WorkloadView
from webhook.workload.model import Workload

# The variables that hold only what was sent, or what is in traingate's own files.
_PUBLIC_VARIABLES = (DEADLINE, "object", "oldObject", "request", "exceptions")
# What a tenant's policy may spend on the public forms of its messages. It is apart from what decides the verdict.
_TENANTS_PUBLIC_BUDGET = 100_000
# Kubernetes has the same limit for an audit annotation.
_MAX_ANNOTATION = 10_240


def variables_for(request: Request, workload: Workload | None, environment: Environment) -> Json:
    """Those that are the same for every policy."""
    return {
        DEADLINE: environment.deadline,
        "object": request.object,
        "oldObject": request.old,
        "request": _attributes(request),
        "namespaceObject": _Namespace(environment.reads, request.namespace) if request.namespace else None,
        "authorizer": _authorizer(request, environment.reads),
        "workload": workload and WorkloadView(workload, environment),
        "oldWorkload": workload and workload.old and WorkloadView(workload.old, environment),
    }


def _attributes(request: Request) -> Json:
    """As on the API server, an empty name, namespace or subResource is an absent key."""
    resource = request.resource
    kind = {"group": resource.group, "version": resource.versions[0], "kind": resource.kind}
    plural = {"group": resource.group, "version": resource.versions[0], "resource": resource.plural}
    attributes: Json = {"kind": kind, "resource": plural, "requestKind": kind, "requestResource": plural}
    attributes["dryRun"] = False
    attributes["options"] = {"apiVersion": "meta.k8s.io/v1", "kind": f"{request.operation.capitalize()}Options"}
    for key, value in (request.original or {}).items():
        if key in REQUEST and value:
            attributes[key] = value
    attributes["operation"], attributes["userInfo"] = request.operation, request.user
    if request.name:
        attributes["name"] = request.name
    if request.namespace:
        attributes["namespace"] = request.namespace
    return attributes


def _authorizer(request: Request, reads: Reads) -> Authorizer:
    user, resource = request.user, request.resource
    who = {
        "user": user.get("username"),
        "groups": user.get("groups"),
        "uid": user.get("uid"),
        "extra": user.get("extra"),
    }
    what = {"group": resource.group, "resource": resource.plural, "subresource": request.subresource}
    return Authorizer(reads.authorize, who, what | {"namespace": request.namespace, "name": request.name})


class _Namespace(Struct):
    __slots__ = ("_name", "_reads")
    fields = ("metadata", "spec", "status")

    def __init__(self, reads: Reads, name: str) -> None:
        self._reads = reads
        self._name = name

    def compute(self, field: str) -> Any:
        return self._reads.namespace(self._name)[field]


class _Variables(Struct):
    """A policy's own variables. They share one budget, and a failure is remembered like a value."""

    __slots__ = ("_failures", "_meter", "_scope", "fields")
    fields: dict[str, Program]

    def __init__(self, programs: dict[str, Program], scope: Json) -> None:
        self.fields = programs
        self._scope = scope
        self._meter = scope.get(METER) or Meter(scope[DEADLINE])
        self._failures: dict[str, Exception] = {}

    def show_object(self, changed: Json) -> None:
        self._scope["object"] = changed

    def compute(self, field: str) -> Any:
        if field not in self._failures:
            # This stands until the variable has a value, so one that reaches itself through dyn() fails at once.
            self._failures[field] = _CYCLE
            try:
                # If `_scope` held this record, the cycle would keep the object alive until the next collection.
                return self.fields[field].evaluate({**self._scope, "variables": self}, self._meter)
            except FAILURES as error:
                plain = type(error) is EvalError
                message = public(f'composited variable "{field}" fails to evaluate: ') + message_of(error)
                self._failures[field] = EvalError(message) if plain else error
        raise self._failures[field].with_traceback(None)


_CYCLE = EvalError(public("a variable refers to itself"))


def scope_for(variables: Json, policy: Policy, params: Json | None, environment: Environment) -> Json:
    scope = variables.copy()
    scope["params"] = params
    scope["cluster"] = Lookups(functools.partial(look_up, policy, environment.reads)) if policy.reads else None
    if policy.namespace:
        scope |= tenants.confined(scope, policy, environment)
    scope["variables"] = _Variables(policy.variables, scope.copy()) if policy.variables else {}
    return scope


def show_object(scope: Json, changed: Json) -> None:
    """Puts another object in the scope. A variable that has been read keeps its value, as it does in Kyverno."""
    scope["object"] = changed
    if isinstance(scope["variables"], _Variables):
        scope["variables"].show_object(changed)


def public_scope(scope: Json, policy: Policy, is_sent: bool) -> Json:
    """A policy's scope without the cluster. An expression that reads what is left out fails.

    `is_sent` is False for an object that is only made from the one that was sent.
    """
    visible = {name: scope[name] for name in _PUBLIC_VARIABLES if name in scope}
    for name in ("workload", "oldWorkload"):
        visible[name] = None if scope[name] is None else PublicView(scope[name], is_sent)
    source = policy.param_source
    if source is None or any(scope["params"] is in_folder for in_folder in source.candidates):
        visible["params"] = scope["params"]
    if METER in scope:
        visible[METER] = Meter(scope[DEADLINE], _TENANTS_PUBLIC_BUDGET, is_frugal=True)
    return visible | {"variables": _Variables(policy.variables, visible) if policy.variables else {}}


def strongest_action(policy: Policy) -> str:
    """What an error comes to that keeps the whole policy from running."""
    actions = [rule.action for rule in policy.rules] + [DENY for _ in policy.mutations]
    return strongest(actions or policy.actions)


def for_conditions(policy: Policy, scope: Json) -> Json:
    """The API server has not looked the namespace up when it evaluates match conditions."""
    return scope | {"namespaceObject": None} if policy.format.is_kubernetes_own else scope


def all_hold(conditions: Iterable[Program], variables: Json) -> bool:
    """A false condition decides even if another one fails. Raises one of FAILURES."""
    failure = None
    for condition in conditions:
        variables[DEADLINE].check()
        try:
            if not as_bool(condition.evaluate(variables)):
                return False
        except FAILURES as error:
            failure = error
    if failure is not None:
        raise failure
    return True


def conditions_hold(bound: BoundPolicy, scope: Json, report: Report) -> bool:
    """A false condition skips the policy even if another one fails. Otherwise a failure goes into the report."""
    scope = for_conditions(bound.policy, scope)
    failures = []
    for condition in bound.policy.conditions:
        try:
            scope[DEADLINE].check()
            if not as_bool(condition.evaluate(scope)):
                return False
        except FAILURES as error:
            failures.append((condition, error))
    for condition, failure in failures[:1]:
        report.evaluated += 1
        report.add_failure(bound, "matchConditions", strongest_action(bound.policy), failure, condition.source)
    return not failures


def as_bool(value: Any) -> bool:
    if type(value) is bool:
        return value
    raise EvalError(public(f"expected a bool, got {type_name(value)}"))


def items_of(for_each: Program | None, scope: Json) -> list[Any]:
    """With no `forEach`, there is one item, which is null."""
    scope[DEADLINE].check()
    items = [None] if for_each is None else for_each.evaluate(scope)
    if type(items) is not list:
        raise EvalError(public(f"forEach must give a list, got {type_name(items)}"))
    if METER in scope:
        scope[METER].charge(tenants.COST_OF_AN_ITEM * len(items))
    return items


def each_item(items: list[Any], scope: Json) -> Iterator[None]:
    """Binds `item` in the scope to each item in turn."""
    for number, item in enumerate(items):
        if number:
            scope[DEADLINE].check()
        scope["item"] = item
        yield


def text_of(program: Program | None, scope: Json) -> str:
    """The program's string, or "" if it gives none, because a message that fails must not hide the finding."""
    try:
        text = program.evaluate(scope) if program else None
    except FAILURES:
        return ""
    return text.strip() if type(text) is str else ""


def annotate(
    bound: BoundPolicy, key: str, program: Program, scope: Json, report: Report, in_public: Json | None = None
) -> None:
    """Works out an audit annotation. `in_public` is the scope without the cluster, for an unknown caller."""
    try:
        value = program.evaluate(scope)
        if value is not None and type(value) is not str:
            raise EvalError(public(f"expected a string or null, got {type_name(value)}"))
    except FAILURES as error:
        report.add_failure(bound, f"auditAnnotations.{key}", DENY, error, program.source)
        return
    if value and (text := value.strip().encode()[:_MAX_ANNOTATION].decode(errors="ignore")):
        values = report.annotations.setdefault((bound.policy.name, key), [])
        if text not in values:
            is_public = in_public is not None and text_of(program, in_public) == value.strip()
            values.append(public(text) if is_public else text)
