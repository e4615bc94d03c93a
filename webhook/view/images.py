"""The field of the view that lists images, each taken apart as a container runtime would."""

from collections.abc import Iterator

from webhook.paths import Json, lookup
from webhook.view.fields import Field, View, record

_DEFAULT_REGISTRY = "docker.io"


def _parts(reference: str) -> Json:
    named, _, digest = reference.partition("@")
    registry, slash, repository = named.partition("/")
    # The first part is a host only if no repository could be named so.
    is_host = "." in registry or ":" in registry or registry == "localhost" or registry != registry.lower()
    if not slash or not is_host:
        registry, repository = _DEFAULT_REGISTRY, named
    registry = registry.lower()
    if registry == f"index.{_DEFAULT_REGISTRY}":
        registry = _DEFAULT_REGISTRY
    if registry == _DEFAULT_REGISTRY and "/" not in repository:
        repository = f"library/{repository}"
    repository, _, tag = repository.partition(":")
    version = (f":{tag}" if tag else "") + (f"@{digest}" if digest else "")
    return {"registry": registry, "repository": repository, "tag": tag, "digest": digest, "version": version}


def _places(view: View) -> Iterator[tuple[Json, object, str, str]]:
    """For each container and volume: its names, its image if any, and the path and pointer of that."""
    for container in view["containers"]:
        yield container, container["spec"].get("image"), f"{container['path']}.image", f"{container['pointer']}/image"
    for pod in view["pods"]:
        for index, volume in enumerate(pod["spec"].get("volumes") or ()):
            path = f"{pod['path']}.spec.volumes[{index}].image.reference"
            pointer = f"{pod['pointer']}/spec/volumes/{index}/image/reference"
            names = {"job": pod["job"], "name": volume.get("name") or ""}
            yield names, lookup(volume, ("image", "reference")), path, pointer


def _images(view: View) -> list[Json]:
    """A runtime may leave an image for its TrainJobs to set, and then has no item for it."""
    return [
        {"job": holder["job"], "name": holder["name"], "text": text, **_parts(text), "path": path, "pointer": pointer}
        for holder, text, path, pointer in view.workload.deadline.during(_places(view))
        if text and type(text) is str
    ]


_IMAGE = record("job", "name", "text", "registry", "repository", "tag", "digest", "version", "path", "pointer")

FIELDS = {"images": Field(_images, [_IMAGE], needs_runtime=True)}
