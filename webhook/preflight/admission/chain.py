"""A pod's way through the admission plugins that every API server has, given what its namespace and cluster hold."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.kube.errors import FieldError
from webhook.kube.pods import with_pod_defaults
from webhook.kube.resources import Amounts, with_pod_level_requests
from webhook.paths import Json, text_at
from webhook.preflight import classes
from webhook.preflight.admission import pod_security, quotas
from webhook.preflight.admission.range_checks import range_errors
from webhook.preflight.limit_ranges import Range, with_range_defaults
from webhook.text import Message, public


class Plugin(enum.Enum):
    POD_SECURITY = enum.auto()
    LIMIT_RANGER = enum.auto()
    RESOURCE_QUOTA = enum.auto()
    RUNTIME_CLASS = enum.auto()
    PRIORITY = enum.auto()


class PluginInputs(NamedTuple):
    """What the plugins read. None stands for objects that cannot be seen, and nothing is said that depends on them."""

    standard: pod_security.Standard | None
    ranges: Sequence[Range] | None
    quotas: Sequence[quotas.ResourceQuota]
    runtime_classes: Mapping[str, Json] | None
    priority_classes: Mapping[str, Json] | None
    default_priority: classes.Priority | None


class Admission(NamedTuple):
    errors: list[tuple[Plugin, FieldError]]
    # What one pod takes of each quota that applies to it, by the quota's name.
    usage: dict[str, Amounts]
    # The same without the defaults of LimitRanges, which are figures of the namespace.
    own_usage: dict[str, Amounts]


def admit(template: Json, setting: PluginInputs) -> Admission:
    """Unlike the API server, this does not stop at the first plugin that refuses."""
    spec = template.get("spec") or {}
    errors = list(_errors_as_written(template, setting))
    if not setting.ranges and not setting.quotas:
        return Admission(errors, {}, {})
    pod_spec = _before_ranges(spec, setting)
    outcomes = [_charge(spec, pod_spec, ranges, setting) for ranges in _orders(setting.ranges or ())]
    # A controller tries again until its pod is let in, so the luckiest order is the one that counts.
    best = min(outcomes, key=lambda outcome: len(outcome.errors))
    return Admission(errors + best.errors, best.usage, best.own_usage)


def _priority(spec: Json, setting: PluginInputs) -> classes.Priority | None:
    name = text_at(spec, "priorityClassName")
    if not name:
        return setting.default_priority
    if setting.priority_classes is not None and name in setting.priority_classes:
        return classes.priority_of(setting.priority_classes[name])
    return classes.BUILT_IN_PRIORITIES.get(name)


def _errors_as_written(template: Json, setting: PluginInputs) -> Iterator[tuple[Plugin, FieldError]]:
    spec = template.get("spec") or {}
    if setting.standard is not None:
        subject = "the namespace's Pod Security level"
        level = Message(f'{subject} "{setting.standard}"', subject, is_partial=False)
        for error in pod_security.violations(template, setting.standard):
            yield Plugin.POD_SECURITY, FieldError(error.path, level + public(f" {error.message}"))
    if (priority := _priority(spec, setting)) is not None:
        for error in classes.priority_errors(spec, priority):
            yield Plugin.PRIORITY, error
    # An overhead with no class at all is refused in every cluster, and so is among the errors of the pod itself.
    if runtime_class := classes.runtime_class_of(spec, setting.runtime_classes):
        for error in classes.runtime_class_errors(spec, runtime_class):
            yield Plugin.RUNTIME_CLASS, error


def _before_ranges(spec: Json, setting: PluginInputs) -> Json:
    """The pod spec with its defaults and its overhead. The token's volume is left out, since it costs nothing."""
    pod_spec: Json = with_pod_defaults({"spec": spec})["spec"]
    if overhead := classes.overhead_of(classes.runtime_class_of(spec, setting.runtime_classes)):
        pod_spec = pod_spec | {"overhead": overhead}
    return with_pod_level_requests(pod_spec)


def _orders(ranges: Sequence[Range]) -> list[list[Range]]:
    """The first default for a resource counts, and the API server takes a namespace's ranges in any order.

    Each range with defaults comes first in one of these orders. For up to three such ranges, they are all there are.
    """
    givers = [each for each in ranges if each.type == "Container" and each.default_requests]
    if len(givers) < 2:
        return [list(ranges)]
    others = [each for each in ranges if each.type != "Container" or not each.default_requests]
    rotations = [givers[start:] + givers[:start] for start in range(len(givers))]
    return [order + others for rotation in rotations for order in (rotation, rotation[::-1])]


def _charge(written: Json, before_ranges: Json, ranges: Sequence[Range], setting: PluginInputs) -> Admission:
    pod_spec = with_range_defaults(before_ranges, ranges)
    errors = [(Plugin.LIMIT_RANGER, error) for error in range_errors(written, pod_spec, ranges)]
    usage: dict[str, Amounts] = {}
    own_usage: dict[str, Amounts] = {}
    traits = _traits(pod_spec, setting)
    for quota in setting.quotas:
        if not quota.applies_to(traits):
            continue
        usage[quota.name] = quotas.usage(pod_spec, quota)
        own_usage[quota.name] = quotas.usage(before_ranges, quota)
        found = list(quotas.excesses(written, usage[quota.name], own_usage[quota.name], quota))
        # A range that cannot be seen may give the values that are missing. It cannot make a pod smaller.
        if setting.ranges is not None:
            found += quotas.missing_values(pod_spec, quota)
        errors += [(Plugin.RESOURCE_QUOTA, error) for error in found]
    return Admission(errors, usage, own_usage)


def _traits(pod_spec: Json, setting: PluginInputs) -> quotas.Traits:
    is_best_effort: bool | None = quotas.is_best_effort(pod_spec)
    if is_best_effort and setting.ranges is None:
        is_best_effort = None
    priority_class: str | None = text_at(pod_spec, "priorityClassName")
    if not priority_class:
        priority_class = None if setting.default_priority is None else setting.default_priority.class_name
    return quotas.Traits(
        is_terminating=pod_spec.get("activeDeadlineSeconds") is not None,
        is_best_effort=is_best_effort,
        has_cross_namespace_affinity=quotas.has_cross_namespace_affinity(pod_spec),
        priority_class=priority_class,
    )
