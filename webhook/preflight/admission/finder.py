"""Puts each pod set through the admission plugins, and adds up what the sets take of each quota."""

import enum
from collections.abc import Iterator, Sequence

from webhook.cluster.interface import NAMESPACES
from webhook.cluster.inventory import LIMIT_RANGES, PRIORITY_CLASSES, RESOURCE_QUOTAS, RUNTIME_CLASSES, Fields
from webhook.kube.resources import describe_amount
from webhook.paths import Path
from webhook.preflight.admission import quotas
from webhook.preflight.admission.chain import Admission, Plugin, PluginInputs, admit
from webhook.preflight.admission.pod_security import enforced_standard
from webhook.preflight.classes import default_priority
from webhook.preflight.environment import Environment
from webhook.preflight.gangs import needed_at_once, needing_each_other
from webhook.preflight.limit_ranges import limit_ranges_in, ranges_of
from webhook.preflight.model import Finder, Obstacle, sees_any
from webhook.preflight.queue.routing import MULTIKUEUE_FIELDS, runs_elsewhere
from webhook.text import plural, private, public
from webhook.workload.model import PodSet, Workload


class AdmissionCause(enum.StrEnum):
    POD_SECURITY = "podSecurity"
    LIMIT_RANGE = "limitRange"
    QUOTA = "quota"
    QUOTA_TOTAL = "quotaTotal"
    RUNTIME_CLASS = "runtimeClass"
    PRIORITY = "priority"


_CAUSES = {
    Plugin.POD_SECURITY: AdmissionCause.POD_SECURITY,
    Plugin.LIMIT_RANGER: AdmissionCause.LIMIT_RANGE,
    Plugin.RESOURCE_QUOTA: AdmissionCause.QUOTA,
    Plugin.RUNTIME_CLASS: AdmissionCause.RUNTIME_CLASS,
    Plugin.PRIORITY: AdmissionCause.PRIORITY,
}


_SUMMARIES: dict[enum.StrEnum, str] = {
    AdmissionCause.POD_SECURITY: "the namespace's Pod Security level refuses the pods for this field",
    AdmissionCause.LIMIT_RANGE: "a LimitRange refuses the pods for this field",
    AdmissionCause.QUOTA: "a ResourceQuota refuses even one of the pods for this field",
    AdmissionCause.QUOTA_TOTAL: "the pods together need more than a ResourceQuota allows",
    AdmissionCause.RUNTIME_CLASS: "this contradicts the pods' RuntimeClass",
    AdmissionCause.PRIORITY: "this contradicts the pods' PriorityClass",
}
_READS: Fields = {
    NAMESPACES: ("metadata.labels",),
    LIMIT_RANGES: ("spec.limits",),
    RESOURCE_QUOTAS: ("spec.hard", "spec.scopes", "spec.scopeSelector"),
    RUNTIME_CLASSES: ("overhead.podFixed", "scheduling.nodeSelector"),
    PRIORITY_CLASSES: ("value", "globalDefault", "preemptionPolicy"),
    **MULTIKUEUE_FIELDS,
}


def _setting(environment: Environment) -> PluginInputs:
    inventory, namespace = environment.reads.inventory, environment.namespace
    namespaces = inventory.objects(NAMESPACES)
    ranges = limit_ranges_in(inventory, namespace)
    own_quotas = inventory.objects(RESOURCE_QUOTAS, namespace) or {}
    # The quotas are sorted so that the same objects always give the same messages.
    return PluginInputs(
        standard=None if namespaces is None else enforced_standard(namespaces.get(namespace)),
        ranges=None if ranges is None else list(ranges_of(ranges)),
        quotas=[quotas.ResourceQuota.of(own_quotas[name]) for name in sorted(own_quotas)],
        runtime_classes=inventory.objects(RUNTIME_CLASSES),
        priority_classes=inventory.objects(PRIORITY_CLASSES),
        default_priority=inventory.index(PRIORITY_CLASSES, default_priority),
    )


def find_obstacles(workload: Workload, environment: Environment) -> list[Obstacle]:
    if not sees_any(environment, NAMESPACES, LIMIT_RANGES, RESOURCE_QUOTAS, PRIORITY_CLASSES, RUNTIME_CLASSES):
        return []
    setting = _setting(environment)
    obstacles = []
    admissions: dict[Path, Admission] = {}
    for pod_set in workload.each_pod_set():
        if pod_set.pod_count > 0:
            admissions[pod_set.path] = admit(pod_set.template, setting)
            for plugin, error in admissions[pod_set.path].errors:
                obstacles.append(Obstacle.of(_CAUSES[plugin], error.below(pod_set.path), pod_set.name))
    for stage in filter(None, needed_at_once(workload)) if setting.quotas else ():
        for quota in setting.quotas:
            obstacles += _totals_over(quota, stage, admissions, workload)
    return [] if not obstacles or runs_elsewhere(workload, environment) else obstacles


def _totals_over(
    quota: quotas.ResourceQuota, stage: Sequence[PodSet], admissions: dict[Path, Admission], workload: Workload
) -> Iterator[Obstacle]:
    """Where each pod fits the quota, but those that should run at one time do not."""
    for key, hard in quota.hard.items():
        per_pod = {pod_set.path: admissions[pod_set.path].usage.get(quota.name, {}).get(key, 0) for pod_set in stage}
        per_set = {pod_set.path: pod_set.pod_count * per_pod[pod_set.path] for pod_set in stage}
        total = sum(per_set.values())
        if total <= hard or max(per_pod.values()) > hard:
            continue
        gangs = needing_each_other(workload, stage)
        is_certain = any(sum(per_set[member.path] for member in gang) > hard for gang in gangs)
        charged = [pod_set for pod_set in stage if per_set[pod_set.path]]
        largest = max(charged, key=lambda pod_set: per_set[pod_set.path])
        pods = plural(sum(pod_set.pod_count for pod_set in charged), "pod")
        own = sum(each.pod_count * admissions[each.path].own_usage.get(quota.name, {}).get(key, 0) for each in stage)
        message = public(f"{pods} need ") + quotas.need_in_words(key, total, own) + public(" together, but ")
        message += quota.title + public(" allows ") + private(describe_amount(key, hard), "less")
        room = hard - (total - per_set[largest.path])
        if (fitting := room // per_pod[largest.path]) > 0:
            message += private(f'; at most {plural(fitting, "pod")} of "{largest.name}" would fit')
        effect = "and none can work without the rest" if is_certain else "so they can never all run at once"
        message += public(f", {effect}")
        path = (*largest.path, *quotas.field_of_charge(largest.spec, key))
        yield Obstacle(AdmissionCause.QUOTA_TOTAL, message, path, largest.name, is_certain)


FINDER = Finder(_SUMMARIES, find_obstacles, _READS)
