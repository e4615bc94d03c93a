"""Why a namespace's LimitRanges would refuse a pod: by their bounds, or by defaults that make it invalid."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.kube.errors import FieldError
from webhook.kube.pods import Container, containers_of
from webhook.kube.resources import (
    MILLI,
    UNIT,
    Amounts,
    Bound,
    containers_total,
    describe_amount,
    field_of_total,
    is_extended_resource,
    stored_amounts,
)
from webhook.paths import Json, Path, lookup, map_at
from webhook.preflight.limit_ranges import Range
from webhook.text import private, public

_BOUNDS: tuple[Bound, ...] = ("requests", "limits")
_NOUNS = {"requests": "request", "limits": "limit"}


class _Subject(NamedTuple):
    """A container, or a pod as a whole, after all defaults."""

    title: str
    # Where its `resources` are, and what the author wrote there.
    path: Path
    written: Json
    requests: Amounts
    limits: Amounts
    # For a whole pod, the spec that the author wrote.
    pod_spec: Json | None = None

    def amount(self, bound: Bound, resource: str) -> int | None:
        return (self.requests if bound == "requests" else self.limits).get(resource)

    def is_written(self, bound: Bound, resource: str) -> bool:
        return lookup(self.written, (bound, resource)) is not None

    def field(self, bound: Bound, resource: str) -> Path:
        """A request that is only a copy of the limit is changed by changing the limit."""
        if self.pod_spec is not None:
            return field_of_total(self.pod_spec, bound, resource)
        if not self.is_written(bound, resource) and self.is_written("limits", resource):
            return (*self.path, "limits", resource)
        return (*self.path, bound, resource)

    def has(self, bound: Bound, resource: str) -> str:
        amount = self.amount(bound, resource)
        if amount is None:
            return public(f"{self.title} has no {_NOUNS[bound]} for {resource}")
        start, end = public(f"{self.title} has a {_NOUNS[bound]}"), public(f" for {resource}")
        return start + self.figure(bound, resource, amount) + end

    def figure(self, bound: Bound, resource: str, amount: int) -> str:
        """Such as " of 8Gi". An amount that the author did not write may be a LimitRange's default."""
        words = f" of {describe_amount(resource, amount)}"
        is_own = self.is_written(bound, resource) or self.is_written("limits", resource)
        return public(words) if is_own else private(words)

    def breaks(self, bound: Bound, resource: str, rule: str, remedy: str = "") -> FieldError:
        return FieldError(
            self.field(bound, resource), self.has(bound, resource) + public(", but ") + rule + public(remedy)
        )


def range_errors(written: Json, admitted: Json, ranges: Sequence[Range]) -> Iterator[FieldError]:
    """`written` is the pod spec in the template, and `admitted` the same with all defaults, those of `ranges` too."""
    pairs = zip(containers_of(written), containers_of(admitted), strict=True)
    containers = [_container_subject(own, filled.fields) for own, filled in pairs]
    for container in containers:
        yield from _invalid_defaults(container, ranges)
    if map_at(admitted, "resources"):
        yield from _defaults_beyond_the_pod(written, admitted, containers, ranges)
    for limit_range in ranges:
        if limit_range.type == "Container":
            for container in containers:
                yield from _beyond_bounds(container, limit_range)
        elif limit_range.type == "Pod":
            yield from _beyond_bounds(_pod_subject(written, admitted), limit_range)


def _container_subject(written: Container, admitted: Json) -> _Subject:
    requests, limits = (stored_amounts(lookup(admitted, ("resources", bound))) for bound in _BOUNDS)
    return _Subject(written.title, (*written.path, "resources"), map_at(written.fields, "resources"), requests, limits)


def _pod_subject(written: Json, admitted: Json) -> _Subject:
    """A range takes only CPU and memory from the pod's own resources, and leaves out the overhead."""

    def total(bound: Bound) -> Amounts:
        own = stored_amounts(lookup(admitted, ("resources", bound)))
        return containers_total(admitted, bound) | {name: own[name] for name in ("cpu", "memory") if name in own}

    return _Subject("the pod", ("spec", "resources"), {}, total("requests"), total("limits"), written)


def _beyond_bounds(subject: _Subject, limit_range: Range) -> Iterator[FieldError]:
    """There is one refusal for each bound that is broken, although both the request and the limit may break it."""
    name, each = f'LimitRange "{limit_range.name}"', f"for each {limit_range.type.lower()}"
    for resource, least in stored_amounts(limit_range.minimum).items():
        rule = private(f"{name} needs at least {describe_amount(resource, least)} {each}", "a LimitRange needs more")
        request, limit = subject.requests.get(resource), subject.limits.get(resource)
        if request is None or request < least:
            yield subject.breaks("requests", resource, rule)
        elif limit is not None and limit < least:
            yield subject.breaks("limits", resource, rule)
    for resource, most in stored_amounts(limit_range.maximum).items():
        allows = f"{name} allows at most {describe_amount(resource, most)} {each}"
        rule = private(allows, "a LimitRange allows less")
        request, limit = subject.requests.get(resource), subject.limits.get(resource)
        if limit is None:
            yield subject.breaks("limits", resource, private(allows, "a LimitRange has a maximum"), "; set one")
        elif limit > most:
            yield subject.breaks("limits", resource, rule)
        elif request is not None and request > most:
            yield subject.breaks("requests", resource, rule)
    for resource, ratio in stored_amounts(limit_range.max_ratio).items():
        yield from _beyond_ratio(subject, resource, ratio, name)


def _beyond_ratio(subject: _Subject, resource: str, ratio: int, range_name: str) -> Iterator[FieldError]:
    needs = f"{range_name} needs a limit of at most {ratio / UNIT:g} times the request"
    rule = private(needs, "a LimitRange needs a limit that is closer to the request")
    for bound in _BOUNDS:
        if not subject.amount(bound, resource):
            yield subject.breaks(bound, resource, rule, "; set both")
            return
    request, limit = subject.requests[resource], subject.limits[resource]
    # The API server divides in floating point, which decides the cases at the very edge.
    if float(limit // MILLI) / float(request // MILLI) * 1000 > ratio // MILLI:
        has = subject.has("limits", resource) + public(" and a request") + subject.figure("requests", resource, request)
        yield FieldError(subject.field("limits", resource), has + public(", but ") + rule)


def _default_of(bound: Bound, resource: str, ranges: Sequence[Range]) -> str:
    """In words, the default that a container gets."""
    for limit_range in ranges:
        defaults = stored_amounts(limit_range.default_requests if bound == "requests" else limit_range.default_limits)
        if limit_range.type == "Container" and resource in defaults:
            amount = describe_amount(resource, defaults[resource])
            source = private(f' of {amount} from LimitRange "{limit_range.name}"', " of a LimitRange")
            return public(f"the default {_NOUNS[bound]}") + source
    return ""


def _invalid_defaults(container: _Subject, ranges: Sequence[Range]) -> Iterator[FieldError]:
    """What is invalid without any default is a fault of the template, and none of the namespace's."""
    for resource, request in container.requests.items():
        if container.is_written("limits", resource):
            continue
        limit = container.limits.get(resource)
        must_be_equal = is_extended_resource(resource) or resource.startswith("hugepages-")
        path = (*container.path, "limits", resource)
        if limit is None:
            if must_be_equal and not container.is_written("requests", resource):
                gets = public(f"{container.title} gets ") + _default_of("requests", resource, ranges)
                yield FieldError(path, gets + public(f" for {resource}, and needs an equal limit; set one"))
        elif request > limit or (must_be_equal and request != limit):
            relation = "exceeds" if request > limit else "must equal"
            problem = public(f", which {relation} ") + _default_of("limits", resource, ranges)
            yield FieldError(path, container.has("requests", resource) + problem + public("; set a limit"))
    resources = container.requests | container.limits
    if "cpu" not in resources and "memory" not in resources:
        for resource in resources:
            is_default = not any(container.is_written(bound, resource) for bound in _BOUNDS)
            if resource.startswith("hugepages-") and is_default:
                gets = public(f"{container.title} gets ") + _default_of("requests", resource, ranges)
                message = gets + public(f" for {resource}, and so must request cpu or memory")
                yield FieldError((*container.path, "requests", "memory"), message)


def _defaults_beyond_the_pod(
    written: Json, admitted: Json, containers: list[_Subject], ranges: Sequence[Range]
) -> Iterator[FieldError]:
    """The pod's own resources must cover its containers', and are worked out before the containers get defaults."""
    pod_limits = stored_amounts(lookup(admitted, ("resources", "limits")))
    # Init containers, which come last, may have limits above the pod's.
    for container in containers[: len(written.get("containers") or ())]:
        for resource, limit in container.limits.items():
            if limit > pod_limits.get(resource, limit) and not container.is_written("limits", resource):
                default, most = _default_of("limits", resource, ranges), describe_amount(resource, pod_limits[resource])
                above = public(f", above the pod's {resource} limit of {most}; set a limit")
                message = public(f"{container.title} gets ") + default + above
                yield FieldError((*container.path, "limits", resource), message)
    totals = containers_total(admitted, "requests")
    for resource, request in stored_amounts(lookup(admitted, ("resources", "requests"))).items():
        default = _default_of("requests", resource, ranges)
        is_used = any(not any(each.is_written(bound, resource) for bound in _BOUNDS) for each in containers)
        if default and is_used and totals.get(resource, 0) > request:
            total, most = describe_amount(resource, totals[resource]), describe_amount(resource, request)
            asked = public("with ") + default + public(", the containers request ") + private(f"{total} of", "more")
            message = asked + public(f" {resource}, but the pod only {most}; raise the pod's request")
            yield FieldError(("spec", "resources", "requests", resource), message)
