"""What Kueue takes a pod to request, and the bounds that it holds those requests to."""

from collections.abc import Iterator, Mapping, Sequence

from webhook.cluster.interface import Inventory
from webhook.kube import shape
from webhook.kube.errors import FieldError
from webhook.kube.resources import (
    Amounts,
    amounts_of,
    describe_amount,
    pod_requests,
    rounded_up,
    with_container_requests,
    with_limits_as_requests,
)
from webhook.paths import Json
from webhook.preflight.classes import overhead_of, runtime_class_of
from webhook.preflight.limit_ranges import Range, limit_ranges_in, ranges_of, with_range_defaults
from webhook.text import public

# Kueue charges this resource itself, one for each pod, and so no container may name it.
PODS = "pods"

_CONTAINER_LISTS = ("initContainers", "containers")
_POD_SPEC: shape.Shape = {"resources": {"limits": {}, "requests": {}}, "overhead": {}, "runtimeClassName": str}
_MAX_ORDERS = 8


def rounded(amounts: Amounts) -> Amounts:
    return {name: rounded_up(name, amount) for name, amount in amounts.items()}


def can_count(pod_spec: Json) -> bool:
    """Whether the fields that are read here have the right types. The schema reports those that do not."""
    return shape.fits(pod_spec, _POD_SPEC)


def range_orders(inventory: Inventory, namespace: str) -> list[list[Range]]:
    """Of several defaults the first counts, and Kueue lists LimitRanges in no fixed order. So each gets to be first."""
    sound = limit_ranges_in(inventory, namespace) or []
    starts = range(min(len(sound), _MAX_ORDERS) or 1)
    return [list(ranges_of(sound[start:] + sound[:start])) for start in starts]


def with_kueues_defaults(pod_spec: Json, ranges: Sequence[Range], runtime_classes: Mapping[str, Json]) -> Json:
    """Kueue applies LimitRanges before it copies limits to missing requests. The API server does it the other way."""
    overhead = overhead_of(runtime_class_of(pod_spec, runtime_classes))
    if overhead and not pod_spec.get("overhead"):
        pod_spec = pod_spec | {"overhead": overhead}
    return with_container_requests(with_limits_as_requests(with_range_defaults(pod_spec, ranges)))


def resource_errors(pod_spec: Json, ranges: Sequence[Range]) -> Iterator[FieldError]:
    """Why Kueue would set aside a pod spec that has had its defaults. It checks no maxLimitRequestRatio."""
    container_ranges = [limit_range for limit_range in ranges if limit_range.type == "Container"]
    for field in _CONTAINER_LISTS:
        for index, container in enumerate(pod_spec.get(field) or ()):
            for problem in _resource_problems(container.get("resources") or {}, container_ranges):
                yield FieldError((field, index, "resources"), public(f'container "{container.get("name")}" ') + problem)
    for problem in _resource_problems(pod_spec.get("resources") or {}, ()):
        yield FieldError(("resources",), public("the pod ") + problem)
    for limit_range in ranges:
        if limit_range.type == "Pod":
            for problem in _out_of_range("requests", rounded(pod_requests(pod_spec)), limit_range):
                yield FieldError((), public("the pod ") + problem)


def _resource_problems(resources: Json, ranges: Sequence[Range]) -> Iterator[str]:
    requests, limits = rounded(amounts_of(resources.get("requests"))), rounded(amounts_of(resources.get("limits")))
    if PODS in requests:
        yield public(f"asks for the resource {PODS}, which Kueue keeps for itself")
    for name, amount in requests.items():
        if amount > limits.get(name, amount):
            request, limit = describe_amount(name, amount), describe_amount(name, limits[name])
            problem = f"requests {request} {name}, above its limit of {limit}"
            note = _default_note(name, resources, ranges)
            yield problem + note if note else public(problem)
    other_limits = {name: amount for name, amount in limits.items() if amount != requests.get(name)}
    for limit_range in ranges:
        yield from _out_of_range("requests", requests, limit_range)
        yield from _out_of_range("has a limit of", other_limits, limit_range)


def _default_note(name: str, resources: Json, ranges: Sequence[Range]) -> str:
    """An author who set no limit needs to hear where it came from."""
    for limit_range in ranges:
        if limit_range.default_limits.get(name) == resources["limits"][name]:
            return f", the default of LimitRange '{limit_range.name}'"
    return ""


def _out_of_range(verb: str, amounts: Amounts, limit_range: Range) -> Iterator[str]:
    """A bound on a resource that is not named does not count."""
    least, most = rounded(amounts_of(limit_range.minimum)), rounded(amounts_of(limit_range.maximum))
    for name, amount in amounts.items():
        if amount > most.get(name, amount):
            bound = f"at most {describe_amount(name, most[name])}"
        elif amount < least.get(name, amount):
            bound = f"no less than {describe_amount(name, least[name])}"
        else:
            continue
        yield f"{verb} {describe_amount(name, amount)} {name}, but LimitRange '{limit_range.name}' allows {bound}"
