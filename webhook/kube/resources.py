"""What a pod asks for in all, added up as Kubernetes does. Amounts are whole numbers of billionths of a unit."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from webhook.kube.quantities import Quantity, as_quantity
from webhook.paths import Json, Path, lookup, map_at

Amounts = dict[str, int]
Bound = Literal["requests", "limits"]

UNIT = 10**9
MILLI = 10**6
_MEBI = 2**20 * UNIT
# A pod that asks for a resource of this name, followed by that of a DeviceClass, gets devices of that class.
DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
# These are devices, or slices of one. A name that merely has "gpu" in it may count megabytes, as gpu-mem does.
_GPU = re.compile(r".+/gpu(\.shared)?|nvidia\.com/mig-.+|gpu\.intel\.com/(i915|xe)")
# Ephemeral containers cannot ask for resources.
_CONTAINER_LISTS = ("containers", "initContainers")


def amounts_of(resource_list: Json | None) -> Amounts:
    """A value that is no quantity is left out, because the schema reports it."""
    if type(resource_list) is not dict:
        return {}
    return {name: each.nanos for name, value in resource_list.items() if (each := as_quantity(value)) is not None}


def stored_amounts(resource_list: Json | None) -> Amounts:
    """The API server rounds each amount up to thousandths as it reads an object."""
    return {name: -(-amount // MILLI) * MILLI for name, amount in amounts_of(resource_list).items()}


def rounded_up(resource: str, amount: int) -> int:
    """The scheduler and Kueue count CPU in thousandths, and all else in whole units."""
    step = MILLI if resource == "cpu" else UNIT
    return -(-amount // step) * step


def describe_amount(resource: str, amount: int) -> str:
    """As people write it: 500m of CPU, 64Gi of memory, 8 GPUs."""
    is_in_bytes = "memory" in resource or "storage" in resource or "hugepages-" in resource
    if is_in_bytes:
        return str(Quantity(amount, False, "binary" if amount % _MEBI == 0 else "decimal"))
    return str(amount // UNIT) if amount % UNIT == 0 else str(Quantity(amount, False))


def added(parts: Iterable[Mapping[str, int]]) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in first | second}


def containers_total(pod_spec: Json, bound: Bound) -> Amounts:
    """The most that the containers need at any one time.

    A sidecar runs from its start to the end. Any other init container runs alone, beside the sidecars before it.
    """
    sidecars: Amounts = {}
    during_start: Amounts = {}
    for container in pod_spec.get("initContainers") or ():
        needed = added([sidecars, amounts_of(lookup(container, ("resources", bound)))])
        if container.get("restartPolicy") == "Always":
            sidecars = needed
        during_start = _larger(during_start, needed)
    running = [amounts_of(lookup(container, ("resources", bound))) for container in pod_spec.get("containers") or ()]
    return _larger(added([sidecars, *running]), during_start)


def is_extended_resource(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def is_gpu(name: str) -> bool:
    return _GPU.fullmatch(name) is not None


def is_pod_level_resource(name: str) -> bool:
    return name in ("cpu", "memory") or name.startswith("hugepages-")


def pod_total(pod_spec: Json, bound: Bound) -> Amounts:
    """The total of a pod spec as it stands, without its overhead. Limits are not copied to missing requests here."""
    pod_level = amounts_of(lookup(pod_spec, ("resources", bound)))
    own = {name: amount for name, amount in pod_level.items() if is_pod_level_resource(name)}
    return containers_total(pod_spec, bound) | own


def pod_requests(pod_spec: Json) -> Amounts:
    """What the scheduler and a quota count for a pod that has had its defaults."""
    return added([pod_total(pod_spec, "requests"), amounts_of(pod_spec.get("overhead"))])


def with_limits_as_requests(holder: Json) -> Json:
    """A container, or a pod spec, in which each limit without a request is the request too."""
    resources = holder.get("resources") or {}
    if not resources.get("limits"):
        return holder
    requests = {name: amount for name, amount in (resources.get("requests") or {}).items() if amount is not None}
    return holder | {"resources": resources | {"requests": resources["limits"] | requests}}


def with_container_requests(pod_spec: Json) -> Json:
    """Each container requests its limits, as it does in a Pod but not in a template."""
    fields = [field for field in _CONTAINER_LISTS if pod_spec.get(field)]
    return pod_spec | {field: [with_limits_as_requests(container) for container in pod_spec[field]] for field in fields}


def with_pod_level_requests(pod_spec: Json) -> Json:
    """The API server's default for a pod that has limits of its own, once its containers have their requests.

    A missing request for CPU or memory is the containers' total if they ask at all. Any other is the pod's limit.
    """
    limits, requests = map_at(pod_spec, "resources", "limits"), map_at(pod_spec, "resources", "requests")
    if not limits:
        return pod_spec
    totals = containers_total(pod_spec, "requests")
    defaults = {name: limit for name, limit in limits.items() if is_pod_level_resource(name)}
    defaults |= {name: f"{totals[name]}n" for name in ("cpu", "memory") if name in totals}
    return pod_spec | {"resources": {"limits": limits, "requests": defaults | requests}}


def field_asking_most(pod_spec: Json, bound: Bound, resource: str) -> Path | None:
    """The field of the pod spec that does most to make its total, the pod's own or a container's, if one asks."""
    holders: list[Path] = [()]
    holders += [(field, index) for field in _CONTAINER_LISTS for index in range(len(pod_spec.get(field) or ()))]
    amounts: dict[Path, int] = {}
    for holder in holders:
        # A limit stands in for a request that is missing.
        for source in (bound, "limits"):
            if resource in (own := amounts_of(lookup(pod_spec, (*holder, "resources", source)))):
                amounts[(*holder, "resources", source, resource)] = own[resource]
                break
    return max(amounts, key=amounts.__getitem__, default=None)


def field_of_total(pod_spec: Json, bound: Bound, resource: str) -> Path:
    """The same as a path in the pod's template. If nothing asks, it is where the first container would."""
    field = field_asking_most(pod_spec, bound, resource) or ("containers", 0, "resources", bound, resource)
    return ("spec", *field)
