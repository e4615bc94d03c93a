"""What the modules for the API server's admission plugins have in common."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.kube.resources import Bound, amounts_of
from webhook.paths import Json, Path, lookup


class Refusal(NamedTuple):
    # The field to change, in the pod template. It need not be set.
    path: Path
    message: str


class Container(NamedTuple):
    path: Path
    fields: Json

    @property
    def title(self) -> str:
        return f'container "{self.fields.get("name", "")}"'


def containers_of(pod_spec: Json) -> Iterator[Container]:
    """Init containers too. A pod cannot be created with ephemeral ones."""
    for field in ("containers", "initContainers"):
        for index, container in enumerate(pod_spec.get(field) or ()):
            yield Container(("spec", field, index), container)


def field_of_total(pod_spec: Json, bound: Bound, resource: str) -> Path:
    """The field that does most to make a pod's total: the pod's own, or that of the container that asks for most."""
    amounts: dict[Path, int] = {}
    for holder in (Container(("spec",), pod_spec), *containers_of(pod_spec)):
        # A limit stands in for a request that is missing.
        for source in (bound, "limits"):
            if resource in (own := amounts_of(lookup(holder.fields, ("resources", source)))):
                amounts[(*holder.path, "resources", source, resource)] = own[resource]
                break
    return max(amounts, key=amounts.__getitem__, default=("spec", "containers", 0, "resources", bound, resource))
