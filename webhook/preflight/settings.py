"""Config's `nodes`, which says what the cluster may grow to, and its `kueue`, which says what a pod is charged for."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from webhook.kube.names import label_value, qualified_name
from webhook.kube.quantities import as_quantity
from webhook.kube.resources import UNIT, Amounts, added, amounts_of
from webhook.paths import Json, Path
from webhook.text import suggestion

# Every kubelet reports these, so a description that leaves one out says nothing about it.
BASIC_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")


class Shape(NamedTuple):
    """A sort of node that may be added."""

    name: str
    labels: Json
    taints: list[Json]
    allocatable: Json
    # None for no limit. The Nodes of this shape that exist count towards it.
    max_nodes: int | None


class NodeSettings(NamedTuple):
    is_fixed: bool = False
    shapes: tuple[Shape, ...] = ()

    @property
    def is_complete(self) -> bool:
        """Whether the administrator has said that there will be no other nodes than those known."""
        return self.is_fixed or bool(self.shapes)


def node_settings(value: Json) -> NodeSettings:
    return NodeSettings(value.get("fixed", False), tuple(map(_shape, value.get("shapes", ()))))


def _shape(entry: Json) -> Shape:
    max_nodes = int(entry["maxNodes"]) if "maxNodes" in entry else None
    return Shape(entry["name"], entry.get("labels", {}), entry.get("taints", []), entry["allocatable"], max_nodes)


def shape_problems(value: Json) -> Iterator[tuple[Path, str]]:
    """What the schema cannot see, each with its place below `nodes`. A slip here would make sound jobs look too big."""
    names = set()
    for index, entry in enumerate(value.get("shapes", ())):
        shape, place = _shape(entry), ("shapes", index)
        if shape.name in names:
            yield (*place, "name"), f"there is already a shape named '{shape.name}'"
        names.add(shape.name)
        for key, label in shape.labels.items():
            if problems := qualified_name(key) + label_value(label):
                yield (*place, "labels", key), f"not a valid label: {problems[0]}"
        for number, taint in enumerate(shape.taints):
            if problems := qualified_name(taint["key"]) + label_value(taint.get("value", "")):
                yield (*place, "taints", number), f"not a valid taint: {problems[0]}"
        for resource, amount in shape.allocatable.items():
            if problem := _resource_problem(resource, amount):
                yield (*place, "allocatable", resource), problem


def _resource_problem(resource: str, amount: object) -> str | None:
    is_native = resource in BASIC_RESOURCES or resource.startswith(("hugepages-", "attachable-volumes-"))
    if qualified_name(resource) or not (is_native or "/" in resource):
        return f"unknown resource '{resource}'{suggestion(resource, [*BASIC_RESOURCES, 'nvidia.com/gpu'])}"
    quantity = as_quantity(amount)
    if quantity is None or quantity.nanos < 0:
        return f"{resource} must be a quantity that is not negative, such as 8, 500m or 64Gi"
    return None


class Transformation(NamedTuple):
    # What each unit of the input is charged as.
    outputs: Amounts
    replaces_input: bool
    # A resource whose request multiplies the input, or "".
    multiply_by: str


class DeviceClassMapping(NamedTuple):
    # The name under which Kueue charges the class's devices.
    resource: str
    # If not, it charges a counter or a capacity of each device, which only the cluster's ResourceSlices tell.
    counts_devices: bool


class ResourceSettings(NamedTuple):
    """Without arguments, these are Kueue's defaults."""

    excluded_prefixes: tuple[str, ...] = ()
    # By the name of the input.
    transformations: Mapping[str, Transformation] = {}
    ignores_undeclared: bool = False
    # By the name of the DeviceClass.
    device_classes: Mapping[str, DeviceClassMapping] = {}

    def charged(self, requests: Amounts) -> Amounts:
        """What a pod with these requests is charged for."""
        counted = {name: amount for name, amount in requests.items() if not name.startswith(self.excluded_prefixes)}
        retained, outputs = {}, []
        for name, amount in counted.items():
            rule = self.transformations.get(name)
            if rule is None or not rule.replaces_input:
                retained[name] = amount
            if rule is not None:
                units = amount * counted.get(rule.multiply_by, UNIT)
                outputs.append({output: units * factor // UNIT**2 for output, factor in rule.outputs.items()})
        # A negative output can cancel other outputs, but it never lowers what the pod itself requests.
        return added([retained, {name: max(amount, 0) for name, amount in added(outputs).items()}])


def read_settings(resources: Json | None) -> ResourceSettings | None:
    """None means that the settings are not known. An empty map says that Kueue has its defaults."""
    if resources is None:
        return None
    transformations = {
        entry["input"]: Transformation(
            amounts_of(entry.get("outputs")), entry.get("strategy") == "Replace", entry.get("multiplyBy", "")
        )
        for entry in resources.get("transformations", ())
    }
    return ResourceSettings(
        tuple(resources.get("excludeResourcePrefixes", ())),
        transformations,
        ignores_undeclared=resources.get("quotaCheckStrategy") == "IgnoreUndeclared",
        device_classes={
            class_name: DeviceClassMapping(entry["name"], counts_devices=not entry.get("sources"))
            for entry in resources.get("deviceClassMappings", ())
            for class_name in entry["deviceClassNames"]
        },
    )


def settings_problems(resources: Json) -> Iterator[tuple[Path, str]]:
    """What Kueue would refuse to start with, beyond what a schema can say."""
    if resources.get("quotaCheckStrategy") == "IgnoreUndeclared" and resources.get("excludeResourcePrefixes"):
        yield ("excludeResourcePrefixes",), "Kueue takes no excludeResourcePrefixes with IgnoreUndeclared; remove one"
    inputs = set()
    for index, entry in enumerate(resources.get("transformations", ())):
        if entry["input"] in inputs:
            yield ("transformations", index, "input"), f"'{entry['input']}' has a transformation already; merge the two"
        inputs.add(entry["input"])
        for name, factor in entry.get("outputs", {}).items():
            if as_quantity(factor) is None:
                yield ("transformations", index, "outputs", name), f"'{factor}' is not a quantity such as 500m or 2Gi"
