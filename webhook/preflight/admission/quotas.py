"""What a ResourceQuota charges a pod for. Only `hard` is read, because what is in use now will be free later."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.kube.errors import FieldError
from webhook.kube.pods import containers_of
from webhook.kube.resources import (
    UNIT,
    Amounts,
    Bound,
    amounts_of,
    describe_amount,
    field_of_total,
    is_extended_resource,
    is_pod_level_resource,
    pod_requests,
    pod_total,
    stored_amounts,
)
from webhook.paths import Json, Path, list_at, lookup, map_at, text_at
from webhook.text import private, public

_POD_COUNTS = ("pods", "count/pods")
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
# A quota on one of these refuses any container that does not say how much of it it needs.
_COMPULSORY = ("cpu", "memory")


class Charge(NamedTuple):
    """What one key of `hard` counts."""

    bound: Bound
    resource: str


class Traits(NamedTuple):
    """What scopes select pods by. None stands for what is not known, and then no quota with that scope applies."""

    is_terminating: bool
    is_best_effort: bool | None
    has_cross_namespace_affinity: bool
    # Empty for a pod that has none.
    priority_class: str | None


class ResourceQuota(NamedTuple):
    name: str
    hard: Amounts
    # Each has a scopeName, an operator and maybe values. All must match.
    scopes: list[Json]

    @classmethod
    def of(cls, quota: Json) -> "ResourceQuota":
        scopes = [{"scopeName": name, "operator": "Exists"} for name in list_at(quota, "spec", "scopes")]
        scopes += list_at(quota, "spec", "scopeSelector", "matchExpressions")
        return cls(text_at(quota, "metadata", "name"), stored_amounts(lookup(quota, ("spec", "hard"))), scopes)

    @property
    def title(self) -> str:
        return private(f'ResourceQuota "{self.name}"', "a ResourceQuota")

    def applies_to(self, traits: Traits) -> bool:
        return all(_is_in_scope(traits, scope) for scope in self.scopes)


def _is_in_scope(traits: Traits, scope: Json) -> bool:
    match text_at(scope, "scopeName"):
        case "Terminating":
            return traits.is_terminating
        case "NotTerminating":
            return not traits.is_terminating
        case "BestEffort":
            return traits.is_best_effort is True
        case "NotBestEffort":
            return traits.is_best_effort is False
        case "CrossNamespacePodAffinity":
            return traits.has_cross_namespace_affinity
        case "PriorityClass" if traits.priority_class is not None:
            has_class = bool(traits.priority_class)
            is_listed = has_class and traits.priority_class in list_at(scope, "values")
            answers = {"Exists": has_class, "DoesNotExist": not has_class, "In": is_listed, "NotIn": not is_listed}
            return answers.get(text_at(scope, "operator"), False)
    return False


def is_best_effort(pod_spec: Json) -> bool:
    """A pod with a `resources` field of its own, even an empty one, is judged by that alone."""
    holders = [container.fields for container in containers_of(pod_spec)]
    if pod_spec.get("resources") is not None:
        holders = [pod_spec]
    lists = [amounts_of(lookup(holder, ("resources", bound))) for holder in holders for bound in ("requests", "limits")]
    return not any(amounts.get("cpu") or amounts.get("memory") for amounts in lists)


def has_cross_namespace_affinity(pod_spec: Json) -> bool:
    terms = []
    for field in ("podAffinity", "podAntiAffinity"):
        terms += list_at(pod_spec, "affinity", field, "requiredDuringSchedulingIgnoredDuringExecution")
        preferences = list_at(pod_spec, "affinity", field, "preferredDuringSchedulingIgnoredDuringExecution")
        terms += [map_at(preference, "podAffinityTerm") for preference in preferences]
    return any(list_at(term, "namespaces") or lookup(term, ("namespaceSelector",)) is not None for term in terms)


def charge_of(key: str) -> Charge | None:
    """None for a key that counts no resource of a pod. `limits.nvidia.com/gpu` is one, although quotas accept it."""
    if key.startswith("limits."):
        resource = key.removeprefix("limits.")
        return Charge("limits", resource) if resource in _COMPUTE else None
    resource = key.removeprefix("requests.")
    if (
        resource in _COMPUTE
        or resource.startswith("hugepages-")
        or (resource != key and is_extended_resource(resource))
    ):
        return Charge("requests", resource)
    return None


def usage(pod_spec: Json, quota: ResourceQuota) -> Amounts:
    """What one pod, with its defaults and its overhead, takes of each key of the quota."""
    overhead, limits = amounts_of(pod_spec.get("overhead")), pod_total(pod_spec, "limits")
    # Where there is no limit, the overhead does not make one.
    limits = {resource: amount + overhead.get(resource, 0) for resource, amount in limits.items() if amount}
    totals = {"requests": pod_requests(pod_spec), "limits": limits}
    used: Amounts = {}
    for key in quota.hard:
        if key in _POD_COUNTS:
            used[key] = UNIT
        elif (charge := charge_of(key)) and (amount := totals[charge.bound].get(charge.resource)):
            used[key] = amount
    return used


def field_of_charge(written: Json, key: str) -> Path:
    charge = charge_of(key)
    return field_of_total(written, charge.bound, charge.resource) if charge else ()


def need_in_words(key: str, amount: int, own_amount: int) -> str:
    """Such as "8 of cpu". `own_amount` is without LimitRanges' defaults, which any other amount would give away."""
    words = f"{describe_amount(key, amount)} of {key}"
    return public(words) if amount == own_amount else private(words, f"{key}, with the namespace's defaults")


def excesses(written: Json, used: Amounts, own_usage: Amounts, quota: ResourceQuota) -> Iterator[FieldError]:
    """Where one pod alone needs more than the quota has."""
    for key, amount in used.items():
        if amount > quota.hard[key]:
            needs = public("one pod needs ") + need_in_words(key, amount, own_usage.get(key, 0))
            most = private(describe_amount(key, quota.hard[key]), "less")
            allows = quota.title + public(" allows the whole namespace ") + most
            remedy = public("; ask for less, or have the quota raised")
            yield FieldError(field_of_charge(written, key), needs + public(", but ") + allows + remedy)


def missing_values(pod_spec: Json, quota: ResourceQuota) -> Iterator[FieldError]:
    """The requests and limits that the quota makes compulsory, and that a container lacks after its defaults."""
    own = map_at(pod_spec, "resources", "requests") | map_at(pod_spec, "resources", "limits")
    if any(map(is_pod_level_resource, own)):
        return
    charges = [charge for charge in dict.fromkeys(map(charge_of, quota.hard)) if charge]
    for container in containers_of(pod_spec):
        missing = [
            f"{charge.bound}.{charge.resource}"
            for charge in charges
            if charge.resource in _COMPULSORY and lookup(container.fields, ("resources", *charge)) is None
        ]
        if missing:
            must = public(f"{container.title} must set {', '.join(missing)}, because ")
            yield FieldError((*container.path, "resources"), must + quota.title + public(" counts that"))
