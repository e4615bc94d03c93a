"""The variables that expressions see."""

from typing import Any, NamedTuple

from webhook.cel import BudgetExceeded, EvalError, Meter, Program, Record
from webhook.cel.libraries.authorizer import Authorizer
from webhook.cluster.reads import Reads
from webhook.engine.verdict import Request
from webhook.paths import Json
from webhook.policy.expressions import REQUEST
from webhook.policy.matching import Route
from webhook.policy.model import Policy
from webhook.workload.subject import Subject
from webhook.workload.view import WorkloadView


class Target(NamedTuple):
    """What policies are run on: the request's object, the JobSet that it will become, or one of its pods."""

    request: Request
    subject: Subject | None
    variables: Json

    @property
    def route(self) -> Route:
        return Route(self.request.resource, self.request.operation, self.request.subresource)


def target_for(request: Request, subject: Subject | None, reads: Reads) -> Target:
    variables = {
        "object": request.object,
        "oldObject": request.old,
        "request": _attributes(request),
        "namespaceObject": _Namespace(reads, request.namespace) if request.namespace else None,
        "authorizer": _authorizer(request, reads),
        "workload": subject and WorkloadView(subject),
        "oldWorkload": subject and subject.old and WorkloadView(subject.old),
    }
    return Target(request, subject, variables)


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


class _Namespace(Record):
    __slots__ = ("_name", "_reads")
    fields = ("metadata", "spec", "status")

    def __init__(self, reads: Reads, name: str) -> None:
        self._reads = reads
        self._name = name

    def compute(self, field: str) -> Any:
        return self._reads.namespace(self._name)[field]


class _Variables(Record):
    """A policy's own variables. They share one budget, and a failure is remembered like a value."""

    __slots__ = ("_failures", "_meter", "_scope", "fields")
    fields: dict[str, Program]

    def __init__(self, programs: dict[str, Program], scope: Json) -> None:
        self.fields = programs
        self._scope = scope
        self._meter = Meter()
        self._failures: dict[str, Exception] = {}

    def compute(self, field: str) -> Any:
        if field not in self._failures:
            # Until it has a value, so that one that reaches itself through dyn() fails instead of recursing.
            self._failures[field] = _CYCLE
            try:
                # Kept in `_scope`, this record would be a cycle, and hold the object until the next collection.
                return self.fields[field].evaluate({**self._scope, "variables": self}, self._meter)
            except (EvalError, BudgetExceeded) as error:
                plain = type(error) is EvalError
                self._failures[field] = (
                    EvalError(f'composited variable "{field}" fails to evaluate: {error}') if plain else error
                )
        raise self._failures[field].with_traceback(None)


_CYCLE = EvalError("a variable refers to itself")


def scope_for(target: Target, policy: Policy, params: Json | None) -> Json:
    scope = target.variables.copy()
    scope["params"] = params
    scope["variables"] = _Variables(policy.variables, scope.copy()) if policy.variables else {}
    return scope


def field_of(item: Any, name: str) -> Any:
    """A field of a forEach item, whatever that is."""
    if isinstance(item, Record):
        return item[name] if name in item.fields else None
    return item.get(name) if type(item) is dict else None
