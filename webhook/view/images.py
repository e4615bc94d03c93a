"""The field of the view that lists images, each taken apart as a container runtime would."""

from collections.abc import Iterator

from webhook.kube.images import parse_image
from webhook.paths import Json, format_pointer, lookup
from webhook.view.fields import Field, View, record
from webhook.workload.additions import added_containers


def _parts(text: str) -> Json:
    image = parse_image(text)
    return image._asdict() | {"version": image.version}


def _places(view: View) -> Iterator[tuple[Json, object, str, str]]:
    """For each container and image volume: its names, its image if any, and the path and pointer of that."""
    workload = view.workload
    # An added container that names no image has that of another, which is listed already.
    added = (each.path for pod_set in workload.pod_sets for each in added_containers(workload, pod_set))
    inheriting = {format_pointer(path) for path in added if not lookup(workload.defaulted, (*path, "image"))}
    for container in view["containers"]:
        if container["pointer"] in inheriting:
            continue
        yield container, container["spec"].get("image"), f"{container['path']}.image", f"{container['pointer']}/image"
    for pod in view["pods"]:
        for index, volume in enumerate(pod["spec"].get("volumes") or ()):
            if "image" not in volume:
                continue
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
