"""Every place in which a pod spec or a TrainJob can name a Secret."""

from collections.abc import Iterator

from webhook.paths import Json, Path, lookup
from webhook.workload.jobsets import CONTAINER_LISTS, pod_specs

Reference = tuple[str, Path]

_IN_ENV: Path = ("valueFrom", "secretKeyRef", "name")
_IN_VOLUME: dict[str, Path] = {
    "secret": ("secretName",),
    "azureFile": ("secretName",),
    "csi": ("nodePublishSecretRef", "name"),
    **dict.fromkeys(("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"), ("secretRef", "name")),
}


def _each(holder: Json, field: str, within: Path, path: Path) -> Iterator[Reference]:
    for index, item in enumerate(holder.get(field) or ()):
        if within[0] in item and (name := lookup(item, within)):
            yield name, (*path, field, index, *within)


def in_pod(pod: Json, path: Path) -> Iterator[Reference]:
    for field in CONTAINER_LISTS:
        for index, container in enumerate(pod.get(field) or ()):
            yield from _each(container, "env", _IN_ENV, (*path, field, index))
            if "envFrom" in container:
                yield from _each(container, "envFrom", ("secretRef", "name"), (*path, field, index))
    yield from _each(pod, "imagePullSecrets", ("name",), path)
    for index, volume in enumerate(pod.get("volumes") or ()):
        for source, settings in volume.items():
            place = (*path, "volumes", index, source)
            if source == "projected" and settings:
                yield from _each(settings, "sources", ("secret", "name"), place)
            elif source in _IN_VOLUME and (name := lookup(settings, _IN_VOLUME[source])):
                yield name, (*place, *_IN_VOLUME[source])


def in_jobset(spec: Json, path: Path) -> Iterator[Reference]:
    for _, place, pod in pod_specs(spec):
        yield from in_pod(pod, (*path, *place))


def in_trainjob(spec: Json) -> Iterator[Reference]:
    """The TrainJob's own references, also those that a later patch hides: that patch could be removed again."""
    yield from _each(spec.get("trainer") or {}, "env", _IN_ENV, ("spec", "trainer"))
    for step in ("dataset", "model"):
        initializer = lookup(spec, ("initializer", step)) or {}
        yield from _each(initializer, "env", _IN_ENV, ("spec", "initializer", step))
        if name := lookup(initializer, ("secretRef", "name")):
            yield name, ("spec", "initializer", step, "secretRef", "name")
    inner: Path = ("trainingRuntimeSpec", "template", "spec")
    for index, patch in enumerate(spec.get("runtimePatches") or ()):
        yield from in_jobset(lookup(patch, inner) or {}, ("spec", "runtimePatches", index, *inner))
    for index, override in enumerate(spec.get("podTemplateOverrides") or ()):
        yield from in_pod(override.get("spec") or {}, ("spec", "podTemplateOverrides", index, "spec"))
    for index, override in enumerate(spec.get("podSpecOverrides") or ()):
        yield from in_pod(override, ("spec", "podSpecOverrides", index))
