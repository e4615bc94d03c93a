"""The fields of the view that are about where pods may run: preemption modes, and Kueue's flavors and topologies."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.paths import Json, Path, format_path, format_pointer, lookup
from webhook.scheduling import flavors
from webhook.trainjob.constants import PatchManager
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.view.fields import Field, Located, View, record
from webhook.workload import relations
from webhook.workload.model import Workload

_POD_SET_PREFIX = "kueue.x-k8s.io/podset-"
# The fields of a topology request, and the annotations that they come from.
_TOPOLOGY_ANNOTATIONS = {
    "required": "kueue.x-k8s.io/podset-required-topology",
    "preferred": "kueue.x-k8s.io/podset-preferred-topology",
    "unconstrained": "kueue.x-k8s.io/podset-unconstrained-topology",
    "sliceRequired": "kueue.x-k8s.io/podset-slice-required-topology",
    "sliceSize": "kueue.x-k8s.io/podset-slice-size",
    "group": "kueue.x-k8s.io/podset-group-name",
}
_GROUP_MEMBER = record("job", "count", "usesSlices", *_TOPOLOGY_ANNOTATIONS)


def _preemption(view: View) -> Json:
    settings = view.environment.preemption
    requests = [
        {
            "job": request.pod_set or "",
            "mode": request.mode,
            "path": format_path(request.path),
            "final": request.runtimes_mode,
        }
        for request in view.workload.mode_requests
    ]
    return {
        "allowedModes": list(settings.allowed_modes),
        "hasLabels": bool(settings.markers.labels),
        "hasTolerations": bool(settings.markers.tolerations),
        "requests": requests,
        "isFixed": not view.workload.kind.has_editable_templates,
    }


def _queue_labels(view: View) -> list[Json]:
    """There is none for a TrainJob's JobSet, which goes through the queue as part of its TrainJob."""
    workload = view.workload
    if workload.kind.is_template or isinstance(workload, OwnedJobSet) or not workload.is_taken_by_kueue:
        return []
    path = (*workload.kind.queued_metadata, "labels", flavors.QUEUE_LABEL)
    return [{"name": lookup(workload.checked, path) or "", "path": format_path(path), "pointer": format_pointer(path)}]


def _flavors(view: View) -> dict[str, list[Json]]:
    environment = view.environment
    is_kueues_write = environment.writer == flavors.KUEUE
    assigned = relations.assigned_flavors(view.workload, environment.reads, environment.namespace, is_kueues_write)
    return {
        pod_set: [flavors.describe_flavor(flavor, environment.preemption.markers) for flavor in given]
        for pod_set, given in assigned.items()
    }


class _SelectorPair(NamedTuple):
    pod_set: str
    key: str
    value: str
    # The field that the author would change.
    path: Path


def _selector_pairs(workload: Workload) -> Iterator[_SelectorPair]:
    """Each pair of each nodeSelector, including those that Kueue's patch hides for as long as it is filled."""
    versions = [workload, workload.ignoring(PatchManager.KUEUE)] if isinstance(workload, TrainJob) else [workload]
    for version in versions:
        for pod_set in version.pod_sets:
            for key, value in (pod_set.spec.get("nodeSelector") or {}).items():
                path = version.authors_field((*pod_set.spec_path, "nodeSelector", key))
                yield _SelectorPair(pod_set.name, key, value, path)


def _flavor_conflicts(view: View) -> list[Json]:
    """Selector keys with another value than the flavor's. `isNew` tells those that this update brings."""
    assigned, old = view["kueue"], view.workload.old
    if not assigned or old is None:
        return []
    before = {pair._replace(path=()) for pair in _selector_pairs(old)}
    return [
        {
            "job": pair.pod_set,
            "name": pair.key,
            "value": pair.value,
            "flavor": flavor["name"],
            "flavorValue": flavor["nodeLabels"][pair.key],
            "isNew": pair._replace(path=()) not in before,
            "path": format_path(pair.path),
        }
        for pair in dict.fromkeys(_selector_pairs(view.workload))
        for flavor in assigned.get(pair.pod_set, ())
        if flavor["nodeLabels"].get(pair.key, pair.value) != pair.value
    ]


def _topology_requests(view: View) -> list[Located]:
    requests = []
    groups: dict[str, list[Json]] = {}
    for pod_set, pod in zip(view.workload.pod_sets, view["pods"], strict=True):
        annotations = pod["metadata"].get("annotations")
        if not annotations or not any(key.startswith(_POD_SET_PREFIX) for key in annotations):
            continue
        request = {field: annotations.get(key) for field, key in _TOPOLOGY_ANNOTATIONS.items()}
        uses_slices = any(key.startswith(f"{_POD_SET_PREFIX}slice-") for key in annotations)
        request |= {"job": pod_set.name, "count": pod_set.pod_count, "usesSlices": uses_slices}
        # The requests of one group share a list, which is complete once the loop has ended.
        members = [] if request["group"] is None else groups.setdefault(request["group"], [])
        members.append(request)
        requests.append(Located((*pod_set.path, "metadata", "annotations"), **request, groupMembers=members))
    return requests


FIELDS = {
    "topologyRequests": Field(
        _topology_requests,
        [record(*_GROUP_MEMBER, "path", groupMembers=[_GROUP_MEMBER])],
        needs_runtime=True,
        shows=("annotations",),
    ),
    "preemption": Field(
        _preemption,
        record(
            "allowedModes", "hasLabels", "hasTolerations", "isFixed", requests=[record("job", "mode", "path", "final")]
        ),
        shows=("nodeSelector", "tolerations"),
    ),
    "queueLabels": Field(_queue_labels, [record("name", "path", "pointer")], shows=("labels",)),
    "kueue": Field(_flavors),
    "flavorConflicts": Field(
        _flavor_conflicts, [record("job", "name", "value", "flavor", "flavorValue", "isNew", "path")], compares=True
    ),
}
