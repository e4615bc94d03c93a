"""The fields, by name, that a default cannot simply be merged into key by key."""

from webhook.apiserver.pods import CONTAINER_LISTS

# An item of these lists is filled in field by field. Any other item is one choice: a variable with `valueFrom` must not
# get a `value`, nor a volume a second source.
LISTS_OF_MERGED_ITEMS = frozenset({*CONTAINER_LISTS, "replicatedJobs", "runtimePatches"})
# Each of these maps is one choice too. A second handler would break a probe, and a further label narrows a selector.
WHOLE_MAPS = frozenset(
    {"livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop", "seccompProfile", "appArmorProfile"}
    | {"selector", "labelSelector", "requiredDuringSchedulingIgnoredDuringExecution", "secretRef", "coordinator"}
)
RESOURCE_FIELDS = ("resources", "resourcesPerNode")
