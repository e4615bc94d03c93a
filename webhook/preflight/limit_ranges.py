"""The defaults that a namespace's LimitRanges give its containers."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.cluster.interface import Inventory
from webhook.cluster.inventory import LIMIT_RANGES
from webhook.kube import shape
from webhook.paths import Json, list_at, map_at, text_at

_LIMIT_RANGE: shape.Shape = {"spec": {"limits": [{"min": {}, "max": {}, "default": {}, "defaultRequest": {}}]}}


class Range(NamedTuple):
    """One item of a LimitRange, with the gaps filled that the API server fills when it stores one."""

    # The name of the LimitRange.
    name: str
    # Container, Pod or PersistentVolumeClaim.
    type: str
    minimum: Json
    maximum: Json
    max_ratio: Json
    default_limits: Json
    default_requests: Json


def limit_ranges_in(inventory: Inventory, namespace: str) -> list[Json] | None:
    """The well-formed ones, sorted so that they always give the same messages. None if they cannot be seen."""
    found = inventory.objects(LIMIT_RANGES, namespace)
    if found is None:
        return None
    return [found[name] for name in sorted(found) if shape.fits(found[name], _LIMIT_RANGE)]


def ranges_of(limit_ranges: Iterable[Json]) -> Iterator[Range]:
    for limit_range in limit_ranges:
        for item in list_at(limit_range, "spec", "limits"):
            minimum, maximum = map_at(item, "min"), map_at(item, "max")
            limits, requests = map_at(item, "default"), map_at(item, "defaultRequest")
            if text_at(item, "type") == "Container":
                limits = maximum | limits
                requests = minimum | limits | requests
            name, ratio = text_at(limit_range, "metadata", "name"), map_at(item, "maxLimitRequestRatio")
            yield Range(name, text_at(item, "type"), minimum, maximum, ratio, limits, requests)


def with_range_defaults(pod_spec: Json, ranges: Iterable[Range]) -> Json:
    """Of several ranges that have a default for one resource, the first counts."""
    limits: Json = {}
    requests: Json = {}
    for limit_range in ranges:
        if limit_range.type == "Container":
            limits = limit_range.default_limits | limits
            requests = limit_range.default_requests | requests
    if not limits and not requests:
        return pod_spec

    def filled(container: Json) -> Json:
        own = container.get("resources") or {}
        bounds = {"limits": limits | (own.get("limits") or {}), "requests": requests | (own.get("requests") or {})}
        return container | {"resources": own | bounds}

    fields = [field for field in ("containers", "initContainers") if pod_spec.get(field)]
    return pod_spec | {field: [filled(container) for container in pod_spec[field]] for field in fields}
