"""How Kubernetes merges a field: the keys of each list, and what is taken whole."""

from webhook.kube.pods import CONTAINER_LISTS
from webhook.paths import Json, Path, lookup

LIST_KEYS: dict[str, tuple[str, ...]] = {
    "claims": ("name",),
    "conditions": ("type",),
    "containers": ("name",),
    "dependsOn": ("name",),
    "env": ("name",),
    "ephemeralContainers": ("name",),
    "hostAliases": ("ip",),
    "imagePullSecrets": ("name",),
    "initContainers": ("name",),
    "ports": ("containerPort", "protocol"),
    "replicatedJobs": ("name",),
    "resourceClaims": ("name",),
    "runtimePatches": ("manager",),
    "schedulingGates": ("name",),
    "targets": ("jobName",),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
    "volumeDevices": ("devicePath",),
    "volumeMounts": ("mountPath",),
    "volumes": ("name",),
}
# What a key counts as if an item leaves it out.
KEY_DEFAULTS = {"protocol": "TCP"}


# An item of these lists is filled in field by field. Any other item is one choice: a variable with `valueFrom` must not
# get a `value`, nor a volume a second source.
LISTS_OF_MERGED_ITEMS = frozenset({*CONTAINER_LISTS, "replicatedJobs", "runtimePatches"})
# Each of these maps is one choice too. A second handler would break a probe, and a further label narrows a selector.
WHOLE_MAPS = frozenset(
    {"livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop", "seccompProfile", "appArmorProfile"}
    | {"selector", "labelSelector", "requiredDuringSchedulingIgnoredDuringExecution", "secretRef", "coordinator"}
)
RESOURCE_FIELDS = ("resources", "resourcesPerNode")


def is_whole_item(default: Json, path: Path) -> bool:
    """Whether it can be added to the list at `path`. A container without an image only fills in one of its name."""
    if "runtimePatches" in path:
        return True
    if path[-1] == "replicatedJobs":
        containers = lookup(default, ("template", "spec", "template", "spec", "containers"))
        return type(containers) is list and bool(containers) and all(lookup(each, ("image",)) for each in containers)
    return path[-1] not in CONTAINER_LISTS or bool(default.get("image"))
