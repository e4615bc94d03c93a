"""Which requests a policy is for, by the rules of matchConstraints."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.cluster.interface import JOBS, NAMESPACES, PODS, Resource, Selection
from webhook.paths import Json, lookup
from webhook.policy.model import Policy
from webhook.scheduling.terms import accepts

# The API server never shows these to a policy, so that one cannot lock its own removal out.
_EXEMPT = ("validatingadmissionpolicies", "validatingadmissionpolicybindings")
# An expression that reads one of these, as `Program.reads` names them, may depend on the namespace.
_NAMESPACE_READS = ("namespaceObject", "request.namespace", ".namespace")

_SELECTOR_FORMS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


class Route(NamedTuple):
    """What a request does to which resource. There are few routes, so the policies for each are worked out once."""

    resource: Resource
    operation: str
    subresource: str = ""


def labels_of(manifest: Json | None) -> Json:
    labels = lookup(manifest, ("metadata", "labels"))
    return labels if type(labels) is dict else {}


def selects(selector: Json, labels: Json) -> bool:
    """Whether the labels meet a LabelSelector."""
    if any(labels.get(key) != value for key, value in selector.get("matchLabels", {}).items()):
        return False
    return all(accepts(wanted, labels.get(wanted["key"])) for wanted in selector.get("matchExpressions", ()))


def selection_of(param_reference: Json) -> Selection:
    """The objects that a binding's `paramRef` names, in the form in which the API server is asked for them."""
    selector = param_reference.get("selector") or {}
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for wanted in selector.get("matchExpressions", ()):
        form = _SELECTOR_FORMS[wanted["operator"]]
        terms.append(form.format(key=wanted["key"], values=",".join(wanted.get("values") or ())))
    return Selection(param_reference.get("namespace", ""), param_reference.get("name", ""), ",".join(terms))


def _has_selector(match: Json, field: str) -> bool:
    """An empty selector selects everything, and so counts as none."""
    return any(match.get(field, {}).values())


def _covers(rule: Json, route: Route) -> bool:
    resource = route.resource
    wanted = {"apiGroups": resource.group, "apiVersions": resource.versions[0], "operations": route.operation}
    if not all("*" in rule[field] or value in rule[field] for field, value in wanted.items()):
        return False
    if rule.get("scope", "*") not in ("*", "Namespaced" if resource.namespaced else "Cluster"):
        return False
    parts = (entry.partition("/") for entry in rule["resources"])
    return any(name in ("*", resource.plural) and sub in ("*", route.subresource) for name, _, sub in parts)


def in_rules(match: Json, route: Route, name: str | None) -> bool:
    """Whether `resourceRules` take the request in and `excludeResourceRules` do not. With no name, whether they may."""
    for rule in match.get("excludeResourceRules", ()):
        names = rule.get("resourceNames")
        if _covers(rule, route) and (not names or name in names):
            return False
    if not match.get("resourceRules"):
        return True
    for rule in match["resourceRules"]:
        names = rule.get("resourceNames")
        if _covers(rule, route) and (not names or name is None or name in names):
            return True
    return False


def may_match(policy: Policy, route: Route) -> bool:
    """Whether some request on this route could match, whatever its name, labels and namespace."""
    return route.resource.plural not in _EXEMPT and all(in_rules(match, route, None) for match in policy.matches)


def may_match_pods_or_jobs(policy: Policy) -> bool:
    """Whether it could match the creation of one."""
    return any(may_match(policy, Route(resource, "CREATE")) for resource in (PODS, JOBS))


def selects_namespaces(policy: Policy) -> bool:
    return any(_has_selector(match, "namespaceSelector") for match in policy.matches)


def selects_objects(policy: Policy) -> bool:
    return any(_has_selector(match, "objectSelector") for match in policy.matches)


def labels_selected_by(policy: Policy) -> set[str]:
    selectors = [match.get("objectSelector", {}) for match in policy.matches]
    named = {wanted["key"] for selector in selectors for wanted in selector.get("matchExpressions", ())}
    return named.union(*(selector.get("matchLabels", ()) for selector in selectors))


def matches(
    policy: Policy, route: Route, name: str, objects: tuple[Json | None, Json | None], namespace: Callable[[], Json]
) -> bool:
    """Whether a request matches a policy that `may_match` its route. `objects` are the new object and the old one.

    `namespace` reads the Namespace from the cluster, so it is called last, and only if a selector needs it.
    """
    new, old = objects
    for match in policy.matches:
        if not in_rules(match, route, name):
            return False
        if _has_selector(match, "objectSelector") and not _selects_either(match["objectSelector"], new, old):
            return False
    if not selects_namespaces(policy):
        return True
    if route.resource == NAMESPACES:
        labels = labels_of(new or old) | {"kubernetes.io/metadata.name": name}
    elif route.resource.namespaced:
        labels = labels_of(namespace())
    else:
        # A namespaceSelector never rules out a cluster-scoped object.
        return True
    return all(selects(match.get("namespaceSelector", {}), labels) for match in policy.matches)


def _selects_either(selector: Json, new: Json | None, old: Json | None) -> bool:
    return any(selects(selector, labels_of(manifest)) for manifest in (new, old) if manifest)


def depends_on_namespace(policy: Policy) -> bool:
    """Whether the namespace of an object could make a difference to what the policy finds."""
    source = policy.param_source
    if selects_namespaces(policy) or (source and source.namespaced and not source.reference.get("namespace")):
        return True
    programs = [*policy.conditions, *policy.variables.values(), *(rule.test for rule in policy.rules if rule.test)]
    programs += [program for mutation in policy.mutations for program in mutation.programs]
    if policy.kyverno:
        programs += [condition for exception in policy.kyverno.exceptions for condition in exception.conditions]
    return any(not program.reads.isdisjoint(_NAMESPACE_READS) for program in programs)
