"""The field of the view that lists images, each taken apart as a container runtime would."""

from collections.abc import Iterator

from webhook.kube.images import parse_image
from webhook.paths import Json, lookup
from webhook.view.fields import Field, View, record


def _parts(text: str) -> Json:
    image = parse_image(text)
    return image._asdict() | {"version": image.version}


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
