"""What a pod asks for in all, added up as Kubernetes does. Amounts are whole numbers of billionths of a unit."""

from collections.abc import Iterable, Mapping
from typing import Literal

from webhook.kube.quantities import Quantity, as_quantity
from webhook.paths import Json, lookup

Amounts = dict[str, int]
Bound = Literal["requests", "limits"]

UNIT = 10**9
MILLI = 10**6
_MEBI = 2**20 * UNIT


def amounts_of(resource_list: Json | None) -> Amounts:
    """A value that is no quantity is left out, because the schema reports it."""
    if type(resource_list) is not dict:
        return {}
    quantities = {name: as_quantity(value) for name, value in resource_list.items()}
    return {name: quantity.nanos for name, quantity in quantities.items() if quantity is not None}


def stored_amounts(resource_list: Json | None) -> Amounts:
    """The API server rounds each amount up to thousandths as it reads an object."""
    return {name: -(-amount // MILLI) * MILLI for name, amount in amounts_of(resource_list).items()}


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
