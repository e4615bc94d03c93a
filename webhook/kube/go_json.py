"""What becomes of JSON when a Go program, such as the API server or Trainer, reads it into its types and writes it out.

Go drops a field with a zero value if its JSON tag has `omitempty`, unless it is a pointer. It always writes a field
without that tag, and it writes quantities in their canonical form. The tables here follow the tags of a Pod, a Job and
a claim in k8s.io/api, and those of a JobSet. JSON does not name its types, so a struct goes by its `holder`: the field
that holds it, alone or as an item of a list.
"""

import re
from typing import Any

from webhook.kube.quantities import as_quantity
from webhook.paths import Json

# No Kubernetes type nests this deep. What does is passed on as it is, so that it cannot exhaust the stack.
MAX_DEPTH = 40

# These are maps and not structs, so a key with an empty value stays.
STRING_MAPS = frozenset(
    {"labels", "annotations", "userAnnotations", "nodeSelector", "matchLabels", "options", "volumeAttributes"}
)
RESOURCE_LISTS = frozenset({"limits", "requests", "overhead"})
QUANTITY_FIELDS = frozenset({"sizeLimit", "divisor"})

# Most numbers and booleans are pointers, and stay when they are 0 or false. These do not.
OMITTED_WHEN_ZERO = frozenset(
    {"hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty", "readOnly", "hostPort", "initialDelaySeconds"}
    | {"timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold", "maxRestarts", "jobIndex", "podIndex"}
    | {"replicas", "partition", "sslEnabled", "chapAuthDiscovery", "chapAuthSession"}
)
# Most strings and lists are dropped when they are empty. These stay, because they are pointers or have no `omitempty`.
_POINTERS = frozenset(
    {"apiGroup", "cachingMode", "completionMode", "fsGroupChangePolicy", "gmsaCredentialSpec", "gmsaCredentialSpecName"}
    | {"hostnameOverride", "initiatorName", "localhostProfile", "managedBy", "mountPropagation", "nodeAffinityPolicy"}
    | {"nodeTaintsPolicy", "podGroupName", "podReplacementPolicy", "preemptionPolicy", "procMount", "recursiveReadOnly"}
    | {"resourceClaimName", "resourceClaimTemplateName", "runAsUserName", "runtimeClassName", "seLinuxChangePolicy"}
    | {"service", "stopSignal", "storageClassName", "succeededIndexes", "supplementalGroupsPolicy"}
    | {"volumeAttributesClassName", "volumeMode"}
)
_WITHOUT_OMITEMPTY = frozenset(
    {"claimName", "conditionType", "containers", "devicePath", "diskName", "diskURI", "driver", "endpoints"}
    | {"fieldPath", "gateway", "ip", "iqn", "monitors", "mountPath", "nodeSelectorTerms", "pdID", "pdName", "registry"}
    | {"replicatedJob", "repository", "resource", "resourceName", "server", "shareName", "sources", "system"}
    | {"startupPolicyOrder", "targetPortal", "topologyKey", "volume", "volumeID", "volumePath", "whenUnsatisfiable"}
)
# Fields of these names stay only in the structs that are listed.
_KEPT_WITHIN = {
    "action": {"rules"},
    "containerName": {"onExitCodes"},
    "fsType": {"azureDisk", "csi"},
    "image": {"rbd"},
    "key": {"configMapKeyRef", "fileKeyRef", "items", "matchExpressions", "matchFields", "secretKeyRef"},
    "kind": {"azureDisk", "dataSource", "dataSourceRef"},
    "name": (
        {"claims", "clusterTrustBundle", "containers", "dataSource", "dataSourceRef", "dependsOn", "env", "httpHeaders"}
        | {"ephemeralContainers", "initContainers", "os", "replicatedJobs", "resourceClaims", "rules"}
        | {"schedulingGates", "sysctls", "volumeDevices", "volumeMounts", "volumes"}
    ),
    "namespace": {"dataSourceRef"},
    "operator": {"matchExpressions", "matchFields", "onExitCodes", "successPolicy"},
    "path": {"clusterTrustBundle", "fileKeyRef", "glusterfs", "hostPath", "items", "nfs", "serviceAccountToken"},
    "readOnly": {"azureDisk", "csi"},
    "restartPolicy": {"containers", "ephemeralContainers", "initContainers", "resizePolicy"},
    "rules": {"podFailurePolicy", "successPolicy"},
    "secretName": {"azureFile"},
    "signerName": {"clusterTrustBundle"},
    "type": {"appArmorProfile", "hostPath", "onPodConditions", "seccompProfile"},
    "value": {"httpHeaders", "sysctls"},
    "values": {"onExitCodes"},
    "volumeName": {"fileKeyRef"},
}

_PREFERRED_TERMS = "preferredDuringSchedulingIgnoredDuringExecution"
# Go writes a zero value for each missing field that has no `omitempty`, and for each struct that is not a pointer.
# These are the ones with which a pod can still be created. Any other, such as the name of a variable, is left missing,
# since that is how it should be reported.
# A template's empty metadata is left out, because a server-side apply that empties it is refused as setting it to null.
WRITTEN_WHEN_MISSING: dict[str, Json] = {
    "containers": {"resources": {}},
    "initContainers": {"resources": {}},
    "ephemeralContainers": {"resources": {}},
    "httpHeaders": {"value": ""},
    "iscsi": {"lun": 0},
    "replicatedJobs": {"name": ""},
    "resourceFieldRef": {"divisor": "0"},
    "sleep": {"seconds": 0},
    "sysctls": {"value": ""},
    "templates": {"metadata": {}, "status": {}},
    "volumeClaimTemplate": {"metadata": {}},
    _PREFERRED_TERMS: {"preference": {}},
}
# For these the zero value is null. A Pod shows it, but a custom resource does not, so `round_trip` leaves it out.
NULL_WHEN_MISSING: dict[str, Json] = {
    "dataSource": {"apiGroup": None},
    "dataSourceRef": {"apiGroup": None},
    "projected": {"sources": None},
}
# Go takes a quantity such as 1.250 to be canonical already, and keeps its text.
_KEEPS_ITS_TEXT = re.compile(r"[1-9][0-9]{0,8}\.[0-9]{3}(?<!000)[numkMGTPE]?")


def canonical_quantity(value: Any) -> Any:
    """0.5 becomes "500m". What is not a quantity stays, for the schema to report."""
    amount = as_quantity(value)
    if amount is None or (type(value) is str and _KEEPS_ITS_TEXT.fullmatch(value)):
        return value
    return str(amount)


def is_omitted(holder: str, field: str, value: Any) -> bool:
    """Whether Go leaves out `field` of the struct that stands in the field `holder`."""
    if value is None:
        return True
    if value or holder in _KEPT_WITHIN.get(field, ()) or holder in STRING_MAPS or holder in RESOURCE_LISTS:
        return False
    if type(value) is dict:
        return field in STRING_MAPS or field in RESOURCE_LISTS
    if type(value) in (str, list):
        return field not in _POINTERS and field not in _WITHOUT_OMITEMPTY
    return field in OMITTED_WHEN_ZERO


def round_trip(struct: Json, holder: str, depth: int = 0) -> Json:
    """`struct`, which stands in the field `holder`, as Go writes it back."""
    if holder in RESOURCE_LISTS:
        return {name: canonical_quantity(amount) for name, amount in struct.items() if amount is not None}
    if holder in STRING_MAPS or depth > MAX_DEPTH:
        return struct
    written = {}
    for field, value in struct.items():
        if not value and is_omitted(holder, field, value):
            continue
        if type(value) is dict:
            value = round_trip(value, field, depth + 1)
        elif type(value) is list:
            value = _round_trip_items(value, field, depth + 1)
        elif field in QUANTITY_FIELDS:
            value = canonical_quantity(value)
        written[field] = value
    # The preferred terms of a pod affinity have the same holder as those of a node affinity, but no `preference`.
    if holder in WRITTEN_WHEN_MISSING and "podAffinityTerm" not in written:
        for field, zero in WRITTEN_WHEN_MISSING[holder].items():
            written.setdefault(field, zero)
    return written


def _round_trip_items(items: list[Any], field: str, depth: int) -> list[Any]:
    return [round_trip(item, field, depth) if type(item) is dict else item for item in items]
