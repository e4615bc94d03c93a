"""The containers and volumes that a controller adds to a pod template, such as Ray's autoscaler."""

from typing import NamedTuple

from webhook.paths import Json, Path, lookup, starts_with, with_value, with_values
from webhook.workload.model import PodSet, Workload

_CONTAINERS: Path = ("spec", "containers")
# The map that holds these fields may also hold settings of the controller, which are no part of a container.
_CONTAINER_FIELDS = frozenset(
    {"image", "imagePullPolicy", "command", "args", "workingDir", "env", "envFrom", "ports", "resources"}
    | {"securityContext", "volumeMounts", "volumeDevices", "lifecycle"}
    | {"livenessProbe", "readinessProbe", "startupProbe"}
)


class AddedContainer(NamedTuple):
    # Where its fields stand in the workload's `document`.
    path: Path
    # As the pod has it. Unless it names an image, it has that of the pod's first container.
    fields: Json


def added_containers(workload: Workload, pod_set: PodSet) -> list[AddedContainer]:
    """Only those of which a user has written something."""
    added = []
    for source in pod_set.source.added_containers:
        written = lookup(workload.defaulted, source.field)
        if written is None or (source.when and not workload.work_out_for(pod_set, source.when, "a condition", bool)):
            continue
        inherited = {"name": source.name, "image": lookup(pod_set.template, (*_CONTAINERS, 0, "image")) or ""}
        own = {field: value for field, value in written.items() if field in _CONTAINER_FIELDS and value is not None}
        added.append(AddedContainer(source.field, inherited | own))
    return added


def whole_template(workload: Workload, pod_set: PodSet) -> Json:
    """The template, with the added containers after its own."""
    if not (added := added_containers(workload, pod_set)):
        return pod_set.template
    containers = [*(pod_set.spec.get("containers") or ()), *(container.fields for container in added)]
    return dict(with_value(pod_set.template, _CONTAINERS, containers))


def added_volumes(workload: Workload, pod_set: PodSet) -> set[str]:
    """The names that the pods may mount although their template has no such volume."""
    program = pod_set.source.added_volumes
    own = workload.work_out_for(pod_set, program, "a list of volumes", list) if program else ()
    return {*workload.kind.pods.added_volumes, *map(str, own)}


class WholePods:
    """A workload with each added container moved into the pod templates, for code that looks only at those."""

    def __init__(self, written: Workload) -> None:
        # Where each moved container stands now, and where it was written.
        self._origins: dict[Path, Path] = {}
        values: list[tuple[Path, object]] = []
        for pod_set in written.pod_sets:
            if pod_set.source.added_containers and (added := added_containers(written, pod_set)):
                values.append((pod_set.path, whole_template(written, pod_set)))
                for index, container in enumerate(added, len(pod_set.spec.get("containers") or ())):
                    self._origins[(*pod_set.path, *_CONTAINERS, index)] = container.path
        values += [(path, None) for path in set(self._origins.values())]
        self.workload = written.edited(with_values(written.manifest, values), is_checked=True) if values else written

    def as_written(self, path: Path) -> Path:
        for place, origin in self._origins.items():
            if starts_with(path, place):
                return (*origin, *path[len(place) :])
        return path
