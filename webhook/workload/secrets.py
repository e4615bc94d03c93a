"""Every place in which a training object names a Secret."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.kinds.patterns import find
from webhook.kube.references import SECRET, object_references
from webhook.paths import Json, Path, PathNamer
from webhook.workload.model import Workload


class SecretReference(NamedTuple):
    name: str
    path: Path


def in_pod_spec(pod_spec: Json, path: Path) -> Iterator[SecretReference]:
    for reference in object_references(pod_spec):
        if reference.kind == SECRET:
            yield SecretReference(reference.name, (*path, *reference.path))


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
