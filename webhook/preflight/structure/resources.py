"""Requests, limits and claims, of a container and of a whole pod."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from webhook.kube.errors import FieldError
from webhook.kube.names import qualified_name
from webhook.kube.quantities import as_quantity
from webhook.kube.resources import (
    MILLI,
    UNIT,
    Amounts,
    containers_total,
    describe_amount,
    is_extended_resource,
    is_pod_level_resource,
    with_container_requests,
)
from webhook.paths import Json, lookup
from webhook.preflight.structure.names import DNS_LABEL, DNS_SUBDOMAIN, QUALIFIED_NAME
from webhook.preflight.structure.rules import (
    ANY_MAP,
    TEXT,
    FieldErrors,
    WrongType,
    below,
    choice,
    containers_of,
    each,
    names_of,
    quoted,
    struct,
    unknown_name,
)
from webhook.text import nearest

_HUGE_PAGES = "hugepages-"
_STANDARD = ("cpu", "memory", "ephemeral-storage")
# These are valid names, which nearly every job has.
_COMMON_DEVICES = ("nvidia.com/gpu", "amd.com/gpu", "google.com/tpu")
_MAX_REMEMBERED_LENGTH = 64


def _rounded(nanos: int) -> int:
    """The API server rounds each amount away from zero to thousandths before it validates."""
    return nanos // MILLI * MILLI if nanos < 0 else -(-nanos // MILLI) * MILLI


def _parse(value: Any) -> int | None:
    amount = as_quantity(value)
    return None if amount is None else _rounded(amount.nanos)


# Most jobs ask for the same few amounts.
_parse_short_text = functools.lru_cache(maxsize=512)(_parse)


def _amounts(resource_list: Json | None) -> Amounts:
    """A value that is no quantity is left out, because the schema reports it."""
    amounts = {}
    for name, value in (resource_list or {}).items():
        is_short_text = type(value) is str and len(value) <= _MAX_REMEMBERED_LENGTH
        if (amount := _parse_short_text(value) if is_short_text else _parse(value)) is not None:
            amounts[name] = amount
    return amounts


def _container_name_problem(name: str) -> str | None:
    if name in _STANDARD or name in _COMMON_DEVICES:
        return None
    if qualified_name(name):
        return QUALIFIED_NAME.complaint(name)
    if "/" not in name and not name.startswith(_HUGE_PAGES):
        close = nearest(name, (*_STANDARD, "hugepages-2Mi", "hugepages-1Gi"))
        if close and not name.lower().startswith(("gpu", "tpu")):
            return f"there is no resource {quoted(name)}; did you mean '{close}'?"
        return f"there is no resource {quoted(name)}; a device has its vendor's domain in front, as in nvidia.com/gpu"
    # A quota names the resource with this prefix, which must then still be a valid name.
    if is_extended_resource(name) and (
        name.startswith("requests.") or len(name.partition("/")[0]) > 253 - len("requests.")
    ):
        return f"{quoted(name)} cannot name a device; use a shorter domain that does not start with 'requests.'"
    return None


def _pod_name_problem(name: str) -> str | None:
    if is_pod_level_resource(name) and not qualified_name(name):
        return None
    return f"a pod's own resources can only be cpu, memory and hugepages-*; move {quoted(name)} to a container"


def _amount_problem(name: str, amount: int) -> str | None:
    if amount < 0:
        return f"{describe_amount(name, amount)} is negative; use 0 or more"
    if amount % UNIT and is_extended_resource(name):
        return f"{name} comes only in whole units, not {describe_amount(name, amount)}; use a whole number"
    if not name.startswith(_HUGE_PAGES):
        return None
    page = _parse(name.removeprefix(_HUGE_PAGES))
    if page is None or page <= 0 or page % UNIT:
        return f"{quoted(name)} names no page size; use one such as hugepages-2Mi or hugepages-1Gi"
    if -(-amount // UNIT) % (page // UNIT):
        return f"{describe_amount(name, amount)} is not a whole number of pages; use a multiple of the page size"
    return None


def _request_problem(name: str, request: int, limit: int | None) -> str | None:
    must_be_equal = is_extended_resource(name) or name.startswith(_HUGE_PAGES)
    if limit is None and not must_be_equal:
        return None
    if limit is None:
        return f"a request for {name} needs an equal limit; add it to limits with {describe_amount(name, request)}"
    if request == limit or (request < limit and not must_be_equal):
        return None
    asked, most = describe_amount(name, request), describe_amount(name, limit)
    if must_be_equal:
        return f"the request of {asked} for {name} must equal its limit of {most}; make them equal"
    return f"the request of {asked} for {name} is above its limit of {most}; lower it, or raise the limit"


def _amounts_are_sound(resources: Json, name_problem: Callable[[str], str | None]) -> FieldErrors:
    limits, requests = _amounts(resources.get("limits")), _amounts(resources.get("requests"))
    has_huge_pages = False
    for bound, amounts in (("limits", limits), ("requests", requests)):
        for name, amount in amounts.items():
            problem = None
            if name not in ("cpu", "memory") or amount < 0:
                problem = None if name in ("cpu", "memory") else name_problem(name)
                problem = problem or _amount_problem(name, amount)
                has_huge_pages = has_huge_pages or name.startswith(_HUGE_PAGES)
            # A limit that is no quantity is not a missing one.
            if not problem and bound == "requests" and (name in limits or lookup(resources, ("limits", name)) is None):
                problem = _request_problem(name, amount, limits.get(name))
            if problem:
                yield FieldError((bound, name), problem)
    if has_huge_pages and not {"cpu", "memory"} & {*limits, *requests}:
        yield FieldError((), "huge pages need a request or limit for cpu or memory beside them; add one")


def _container_amounts_are_sound(resources: Json) -> FieldErrors:
    return _amounts_are_sound(resources, _container_name_problem)


def _claims_differ(resources: Json) -> FieldErrors:
    """A container uses either a whole claim or some of its requests."""
    requests_by_claim: dict[str, set[str]] = {}
    for index, claim in enumerate(resources["claims"]):
        name, request = claim.get("name") or "", claim.get("request") or ""
        earlier = requests_by_claim.setdefault(name, set())
        if name and earlier and (not request or request in earlier or "" in earlier):
            yield FieldError(("claims", index), f"claim {quoted(name)} is listed already; remove one of them")
        earlier.add(request)


def _has_no_claims(resources: Json) -> FieldErrors:
    if resources["claims"]:
        yield FieldError(("claims",), "only a container can use claims; move them to its resources")


_CLAIM_USES = each(struct({"name": TEXT, "request": DNS_LABEL}, required=("name",)))
_FIELDS = {"limits": ANY_MAP, "requests": ANY_MAP, "claims": _CLAIM_USES}
CONTAINER_RESOURCES = struct(_FIELDS, always=[_container_amounts_are_sound], if_set={"claims": _claims_differ})
POD_RESOURCES = struct(
    _FIELDS,
    always=[functools.partial(_amounts_are_sound, name_problem=_pod_name_problem)],
    if_set={"claims": _has_no_claims},
)
POD_CLAIMS = each(
    struct(
        {
            "name": DNS_LABEL,
            "resourceClaimName": DNS_SUBDOMAIN.even_if_empty(),
            "resourceClaimTemplateName": DNS_SUBDOMAIN.even_if_empty(),
        },
        required=("name",),
        one_of=("resourceClaimName", "resourceClaimTemplateName"),
    ),
    unique=("name",),
)
RESIZE_POLICY = each(
    struct(
        {"resourceName": choice("cpu", "memory"), "restartPolicy": choice("NotRequired", "RestartContainer")},
        required=("resourceName", "restartPolicy"),
    ),
    unique=("resourceName",),
)


def overhead(amounts: Any) -> Sequence[FieldError]:
    return [error._replace(path=error.path[1:]) for error in CONTAINER_RESOURCES({"limits": amounts})]


def size(least: int, wanted: str) -> Callable[[Any], Sequence[FieldError]]:
    """A rule for a quantity of bytes."""

    def check(value: Any) -> Sequence[FieldError]:
        if (amount := _parse(value)) is None:
            raise WrongType
        return () if amount >= least else [FieldError((), f"{quoted(value)} is too small; use {wanted}")]

    return check


def container_resources_suit_pod(pod_spec: Json) -> FieldErrors:
    claims = names_of(pod_spec.get("resourceClaims"))
    for path, container in containers_of(pod_spec):
        for index, claim in enumerate((container.get("resources") or {}).get("claims") or ()):
            if claim.get("name") and claim["name"] not in claims:
                message = unknown_name("resource claim", claim["name"], claims, "add it to resourceClaims")
                yield FieldError((*path, "resources", "claims", index, "name"), message)
        for index, policy in enumerate(container.get("resizePolicy") or ()):
            if policy.get("restartPolicy") == "RestartContainer" and pod_spec.get("restartPolicy") == "Never":
                message = "a pod with restartPolicy Never restarts no container; use NotRequired"
                yield FieldError((*path, "resizePolicy", index, "restartPolicy"), message)


def _below_total(own: Amounts, total: Amounts, verb: str) -> FieldErrors:
    for name, amount in own.items():
        if amount >= 0 and _rounded(total.get(name, 0)) > amount:
            needed, given = describe_amount(name, total[name]), describe_amount(name, amount)
            yield FieldError((name,), f"the containers {verb} {needed} in all, more than the pod's {given}; raise it")


def pod_resources_cover_containers(pod_spec: Json) -> FieldErrors:
    limits, requests = _amounts(pod_spec["resources"].get("limits")), _amounts(pod_spec["resources"].get("requests"))
    yield from below(
        ("resources", "requests"), _below_total(requests, containers_total(pod_spec, "requests"), "request")
    )
    huge_pages = {name: amount for name, amount in limits.items() if name.startswith(_HUGE_PAGES)}
    total_limits = containers_total(pod_spec, "limits")
    yield from below(("resources", "limits"), _below_total(huge_pages, total_limits, "are limited to"))
    for index, container in enumerate(pod_spec.get("containers") or ()):
        for name, limit in _amounts(lookup(container, ("resources", "limits"))).items():
            if limit > limits.get(name, limit) >= 0:
                own, most = describe_amount(name, limit), describe_amount(name, limits[name])
                message = f"the limit of {own} is above the pod's own limit of {most}; lower it, or raise the pod's"
                yield FieldError(("containers", index, "resources", "limits", name), message)


def pod_resources_cover_defaults(pod_spec: Json) -> FieldErrors:
    """In a Pod, unlike a template, a container requests its limits and the pod requests its containers' total."""
    total = containers_total(with_container_requests(pod_spec), "requests")
    limits, requests = _amounts(pod_spec["resources"].get("limits")), _amounts(pod_spec["resources"].get("requests"))
    verb = "request, counting a limit where there is no request,"
    yield from below(("resources", "requests"), _below_total(requests, total, verb))
    unrequested = {name: amount for name, amount in limits.items() if name not in requests}
    yield from below(("resources", "limits"), _below_total(unrequested, total, verb))
