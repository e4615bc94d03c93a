"""Every place in which a training object names a Secret."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.kinds.patterns import find
from webhook.kube.pods import CONTAINER_LISTS, VOLUMES_WITH_SECRET_REF
from webhook.paths import Json, Path, PathNamer, lookup
from webhook.workload.model import Workload

_IN_VARIABLE: Path = ("valueFrom", "secretKeyRef", "name")
_IN_VOLUME: dict[str, Path] = {
    "secret": ("secretName",),
    "azureFile": ("secretName",),
    "csi": ("nodePublishSecretRef", "name"),
    **dict.fromkeys(VOLUMES_WITH_SECRET_REF, ("secretRef", "name")),
}


class SecretReference(NamedTuple):
    name: str
    path: Path


def _in_list(holder: Json, field: str, within: Path, path: Path) -> Iterator[SecretReference]:
    for index, item in enumerate(holder.get(field) or ()):
        # Most items name no Secret, and the first test spares them the lookup.
        if within[0] in item and (name := lookup(item, within)):
            yield SecretReference(name, (*path, field, index, *within))


def in_pod_spec(pod_spec: Json, path: Path) -> Iterator[SecretReference]:
    for field in CONTAINER_LISTS:
        for index, container in enumerate(pod_spec.get(field) or ()):
            yield from _in_list(container, "env", _IN_VARIABLE, (*path, field, index))
            if "envFrom" in container:
                yield from _in_list(container, "envFrom", ("secretRef", "name"), (*path, field, index))
    yield from _in_list(pod_spec, "imagePullSecrets", ("name",), path)
    for index, volume in enumerate(pod_spec.get("volumes") or ()):
        for source, settings in volume.items():
            place = (*path, "volumes", index, source)
            if source == "projected" and settings:
                yield from _in_list(settings, "sources", ("secret", "name"), place)
            elif source in _IN_VOLUME and (name := lookup(settings, _IN_VOLUME[source])):
                yield SecretReference(name, (*place, *_IN_VOLUME[source]))


def outside_pod_templates(workload: Workload) -> list[SecretReference]:
    """Those in a patch count even if a later patch hides them, because that patch could be removed again."""
    manifest, kind = workload.checked, workload.kind
    found = [
        SecretReference(field.value, field.path)
        for pattern in kind.secret_names
        for field in find(manifest, pattern)
        if field.value
    ]
    for pattern in kind.partial_pod_specs:
        for pod_spec in find(manifest, pattern):
            found += in_pod_spec(pod_spec.value, pod_spec.path)
    return found


class Use(NamedTuple):
    """A Secret and what it is used for. The order of volumes or variables makes no difference to it."""

    name: str
    place: Path


def uses(references: Iterable[SecretReference], workload: Workload) -> set[Use]:
    namer = PathNamer(workload.defaulted)
    return {Use(reference.name, namer.without_indexes(reference.path)) for reference in references}
