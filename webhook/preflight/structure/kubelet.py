"""What the API server lets through and the kubelet cannot start. Such a pod holds its node and does not fail."""

import posixpath
from collections.abc import Iterator

from webhook.kube.errors import FieldError
from webhook.kube.images import why_unparsable
from webhook.kube.pods import Container, containers_of
from webhook.paths import Json, Path, list_at, lookup, map_at, text_at
from webhook.text import shorten

# The volumes whose files the kubelet writes itself.
_WRITTEN_VOLUMES = ("configMap", "secret", "downwardAPI", "projected")
_DEFAULT_MODE = 0o644
_EXECUTABLE = 0o111


def kubelet_errors(pod_spec: Json) -> Iterator[FieldError]:
    """Their paths start at the pod template."""
    for container in containers_of(pod_spec):
        yield from _image_errors(container)
        yield from _root_errors(container, pod_spec)
        yield from _program_errors(container, pod_spec)


def _image_errors(container: Container) -> Iterator[FieldError]:
    image = container.fields.get("image") or ""
    # The API server refuses an empty one, and one with spaces around it.
    if image and image == image.strip() and (problem := why_unparsable(image)):
        message = f'the pod would stay in InvalidImageName, because "{shorten(image, 120)}" {problem}'
        yield FieldError((*container.path, "image"), message)


def _root_errors(container: Container, pod_spec: Json) -> Iterator[FieldError]:
    if "securityContext" not in pod_spec and "securityContext" not in container.fields:
        return
    pods, own = map_at(pod_spec, "securityContext"), map_at(container.fields, "securityContext")
    context = pods | {field: value for field, value in own.items() if value is not None}
    if context.get("runAsNonRoot") is True and context.get("runAsUser") == 0:
        holder = container.path if own.get("runAsUser") is not None else ("spec",)
        problem = "runAsUser is 0 and runAsNonRoot is true, so the pod would stay in CreateContainerConfigError"
        yield FieldError((*holder, "securityContext", "runAsUser"), f"{problem}; change one of the two")


def _program_errors(container: Container, pod_spec: Json) -> Iterator[FieldError]:
    program = lookup(container.fields, ("command", 0))
    if type(program) is not str or "/" not in program or not container.fields.get("volumeMounts"):
        return
    file = posixpath.normpath(posixpath.join(text_at(container.fields, "workingDir"), program))
    mounts = {posixpath.normpath(mount.get("mountPath") or "."): mount for mount in container.fields["volumeMounts"]}
    folder = max((folder for folder in mounts if f"{file}/".startswith(f"{folder}/")), key=len, default=None)
    if folder is None or mounts[folder].get("subPathExpr"):
        return
    name = posixpath.normpath(posixpath.join(text_at(mounts[folder], "subPath"), f".{file.removeprefix(folder)}"))
    for index, volume in enumerate(pod_spec.get("volumes") or ()):
        for source in _WRITTEN_VOLUMES if volume.get("name") == mounts[folder].get("name") else ():
            if type(volume.get(source)) is dict:
                mode, field = _mode_of(name, volume[source])
                if type(mode) is int and not mode & _EXECUTABLE:
                    problem = (
                        f"{container.title} runs {shorten(program, 120)}, which this volume gives the mode {mode:04o}"
                    )
                    remedy = f"set {field[-1]} to 0755 (493 in JSON), or run the file with a shell"
                    path = ("spec", "volumes", index, source, *field)
                    yield FieldError(path, f"{problem}, so it cannot be executed; {remedy}")


def _mode_of(name: str, source: Json) -> tuple[object, Path]:
    """The mode of a file in a volume, and the field of the volume's source that sets it."""
    holders: list[tuple[Path, object]] = [((), source)]
    for index, projection in enumerate(list_at(source, "sources")):
        holders += [(("sources", index, key), lookup(projection, (key,))) for key in _WRITTEN_VOLUMES]
    for path, holder in holders:
        for index, item in enumerate(list_at(holder, "items")):
            if posixpath.normpath(text_at(item, "path")) == name and item.get("mode") is not None:
                return item["mode"], (*path, "items", index, "mode")
    default = source.get("defaultMode")
    return _DEFAULT_MODE if default is None else default, ("defaultMode",)
