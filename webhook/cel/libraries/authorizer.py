"""`authorizer`: builds a SubjectAccessReview step by step, and hands it to whoever supplied the variable."""

from collections.abc import Callable
from typing import Any

from webhook.cel.errors import EvalError
from webhook.cel.functions import method
from webhook.cel.values import Opaque
from webhook.kube.names import dns1123_label, dns1123_subdomain, service_account_groups

# Takes a SubjectAccessReview's spec and returns its status.
Ask = Callable[[dict[str, Any]], dict[str, Any]]

# Each check is a call to the API server. Kubernetes allows an expression two; this allows about ten.
_COST_OF_A_CHECK = 350_000


class _Question(Opaque):
    __slots__ = ("ask", "attributes", "subject")

    def __init__(self, ask: Ask, subject: dict[str, Any], attributes: dict[str, Any]) -> None:
        self.ask = ask
        self.subject = subject
        self.attributes = attributes


class Authorizer(_Question):
    """Its attributes are those of the request under review."""

    type_name = "kubernetes.authorization.Authorizer"

    def __getitem__(self, field: str) -> "ResourceCheck":
        if field != "requestResource":
            raise KeyError(field)
        return ResourceCheck(self.ask, self.subject, self.attributes)


class PathCheck(_Question):
    type_name = "kubernetes.authorization.PathCheck"


class GroupCheck(_Question):
    type_name = "kubernetes.authorization.GroupCheck"


class ResourceCheck(_Question):
    type_name = "kubernetes.authorization.ResourceCheck"

    def narrowed(self, **attributes: Any) -> "ResourceCheck":
        return ResourceCheck(self.ask, self.subject, self.attributes | attributes)


class Decision(Opaque):
    __slots__ = ("status",)
    type_name = "kubernetes.authorization.Decision"

    def __init__(self, status: dict[str, Any]) -> None:
        self.status = status


def _required(value: str, name: str) -> str:
    if not value.strip():
        raise EvalError(f"{name} must not be empty")
    return value


@method("serviceAccount")
def service_account(authorizer: Authorizer, namespace: str, name: str) -> Authorizer:
    if dns1123_label(namespace) or dns1123_subdomain(name):
        raise EvalError("invalid service account namespace or name")
    user = f"system:serviceaccount:{namespace}:{name}"
    subject = {"user": user, "groups": service_account_groups(user)}
    return Authorizer(authorizer.ask, subject, authorizer.attributes)


@method("path")
def path(authorizer: Authorizer, value: str) -> PathCheck:
    return PathCheck(authorizer.ask, authorizer.subject, {"path": _required(value, "path")})


@method("group")
def group(authorizer: Authorizer, value: str) -> GroupCheck:
    return GroupCheck(authorizer.ask, authorizer.subject, {"group": value})


@method("resource")
def resource(check: GroupCheck, value: str) -> ResourceCheck:
    return ResourceCheck(check.ask, check.subject, check.attributes | {"resource": _required(value, "resource")})


@method("subresource")
def subresource(check: ResourceCheck, value: str) -> ResourceCheck:
    return check.narrowed(subresource=value)


@method("namespace")
def in_namespace(check: ResourceCheck, value: str) -> ResourceCheck:
    return check.narrowed(namespace=value)


@method("name")
def named(check: ResourceCheck, value: str) -> ResourceCheck:
    return check.narrowed(name=value)


@method("fieldSelector")
def field_selector(check: ResourceCheck, value: str) -> ResourceCheck:
    return check.narrowed(fieldSelector={"rawSelector": value}) if value else check


@method("labelSelector")
def label_selector(check: ResourceCheck, value: str) -> ResourceCheck:
    return check.narrowed(labelSelector={"rawSelector": value}) if value else check


@method("check", cost=_COST_OF_A_CHECK)
def decide(check: ResourceCheck | PathCheck, verb: str) -> Decision:
    field = "resourceAttributes" if isinstance(check, ResourceCheck) else "nonResourceAttributes"
    return Decision(check.ask(check.subject | {field: check.attributes | {"verb": verb}}))


@method("allowed")
def allowed(decision: Decision) -> bool:
    return decision.status.get("allowed") is True


@method("reason")
def reason(decision: Decision) -> str:
    return str(decision.status.get("reason", ""))


@method("errored")
def errored(decision: Decision) -> bool:
    return bool(error(decision))


@method("error")
def error(decision: Decision) -> str:
    return str(decision.status.get("evaluationError", ""))
