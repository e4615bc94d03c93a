"""How Kubernetes merges a field: the keys of each list, and what is taken whole."""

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
# A Pod may repeat a key in these. Whether another kind may depends on its schema, which is known for four kinds only.
REPEATABLE_IN_A_POD = frozenset({"env", "ports", "hostAliases", "imagePullSecrets"})
# A server-side apply replaces each of these whole: the maps, and the lists although their items have names.
ATOMIC_FIELDS = frozenset(
    {"nodeSelector", "requiredDuringSchedulingIgnoredDuringExecution", "selector", "labelSelector", "dataSource"}
    | {"configMap", "secretRef", "nodePublishSecretRef"}
    | {"secretKeyRef", "configMapKeyRef", "fieldRef", "resourceFieldRef", "fileKeyRef"}
    | {"rules", "sysctls", "options", "httpHeaders"}
)


def merge_key(field: str) -> str:
    """The one key by which a strategic merge patch finds an item of the list `field`."""
    return LIST_KEYS[field][0] if field in LIST_KEYS else "name"
