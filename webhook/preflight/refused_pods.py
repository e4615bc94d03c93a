"""Puts each pod set through the admission plugins, and adds up what the sets take of each quota."""

from collections.abc import Iterator, Sequence

from webhook.apiserver import quotas
from webhook.apiserver.admission_chain import Admission, Plugin, Setting, admit
from webhook.apiserver.classes import default_priority
from webhook.apiserver.limit_ranges import limit_ranges_in, ranges_of
from webhook.apiserver.pod_security import enforced_standard
from webhook.apiserver.resources import describe_amount
from webhook.cluster.interface import NAMESPACES
from webhook.cluster.inventory import PRIORITY_CLASSES, RESOURCE_QUOTAS, RUNTIME_CLASSES
from webhook.paths import Path
from webhook.preflight.causes import AdmissionCause as Cause
from webhook.preflight.gangs import needing_each_other, stages
from webhook.preflight.model import Obstacle
from webhook.preflight.running_pods import runs_elsewhere
from webhook.text import plural, private, public
from webhook.workload.environment import Environment
from webhook.workload.model import PodSet, Workload

_CAUSES = {
    Plugin.POD_SECURITY: Cause.POD_SECURITY,
    Plugin.LIMIT_RANGER: Cause.LIMIT_RANGE,
    Plugin.RESOURCE_QUOTA: Cause.QUOTA,
    Plugin.RUNTIME_CLASS: Cause.RUNTIME_CLASS,
    Plugin.PRIORITY: Cause.PRIORITY,
}


def _setting(environment: Environment) -> Setting:
    inventory, namespace = environment.reads.inventory, environment.namespace
    namespaces = inventory.objects(NAMESPACES)
    ranges = limit_ranges_in(inventory, namespace)
    own_quotas = inventory.objects(RESOURCE_QUOTAS, namespace) or {}
    # The quotas are sorted so that the same objects always give the same messages.
    return Setting(
        standard=None if namespaces is None else enforced_standard(namespaces.get(namespace)),
        ranges=None if ranges is None else list(ranges_of(ranges)),
        quotas=[quotas.Quota.of(own_quotas[name]) for name in sorted(own_quotas)],
        runtime_classes=inventory.objects(RUNTIME_CLASSES),
        priority_classes=inventory.objects(PRIORITY_CLASSES),
        default_priority=inventory.index(PRIORITY_CLASSES, default_priority),
    )


def find_obstacles(workload: Workload, environment: Environment) -> list[Obstacle]:
    setting = _setting(environment)
    obstacles = []
    admissions: dict[Path, Admission] = {}
    for pod_set in workload.each_pod_set():
        if pod_set.pod_count > 0:
            admissions[pod_set.path] = admit(pod_set.template, setting)
            for plugin, (path, message) in admissions[pod_set.path].refusals:
                obstacles.append(Obstacle(_CAUSES[plugin], message, (*pod_set.path, *path), pod_set.name, True))
    for stage in stages(workload) if setting.quotas else ():
        for quota in setting.quotas:
            obstacles += _totals_over(quota, stage, admissions, workload)
    return [] if not obstacles or runs_elsewhere(workload, environment) else obstacles


def _totals_over(
    quota: quotas.Quota, stage: Sequence[PodSet], admissions: dict[Path, Admission], workload: Workload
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
        yield Obstacle(Cause.QUOTA_TOTAL, message, path, largest.name, is_certain)
