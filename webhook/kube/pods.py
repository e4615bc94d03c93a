"""The defaults that the API server gives a Pod and a pod template before a validating policy sees them."""

import re
from typing import Any

from webhook.kube.equality import DROPPED_WHEN_ZERO, QUANTITY_FIELDS, RESOURCE_LISTS, STRING_MAPS
from webhook.kube.quantities import Quantity, as_quantity
from webhook.paths import Json, lookup

CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
VOLUMES_WITH_SECRET_REF = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")

_FILE_MODE = {"defaultMode": 0o644}
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File", "resources": {}}
# Each key is the name of the field that holds the map, or that holds the list of such maps.
_DEFAULTS: dict[str, Json] = {
    "pod": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
        "enableServiceLinks": True,
        # These two come from admission plugins that are on by default.
        "preemptionPolicy": "PreemptLowerPriority",
        "priority": 0,
    },
    **dict.fromkeys(CONTAINER_LISTS, _CONTAINER),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
    **dict.fromkeys(("volumes.secret", "volumes.configMap", "volumes.downwardAPI", "volumes.projected"), _FILE_MODE),
    "ports": {"protocol": "TCP"},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "grpc": {"service": ""},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0"},
    "hostPath": {"type": ""},
    "serviceAccountToken": {"expirationSeconds": 3600},
    "volumeClaimTemplate": {"metadata": {}},
    "volumeClaimTemplate.spec": {"volumeMode": "Filesystem"},
    "azureDisk": {"cachingMode": "ReadWrite", "kind": "Shared", "fsType": "ext4", "readOnly": False},
    "iscsi": {"iscsiInterface": "default"},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "scaleIO": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
}
_NODE_TROUBLES = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEFAULTED_ONLY_IN_A_POD = ("enableServiceLinks", "preemptionPolicy", "priority")
_MILLI = 10**6


def with_pod_defaults(pod: Json) -> Json:
    # The spec is a fresh copy, so it can be filled in place.
    spec = _with_shared_defaults(pod["spec"])
    spec["serviceAccountName"] = spec["serviceAccount"] = spec.get("serviceAccountName", "default")
    for container in spec.get("containers", []) + spec.get("initContainers", []):
        if limits := container["resources"].get("limits"):
            container["resources"] |= {"requests": limits | container["resources"].get("requests", {})}
        if spec.get("hostNetwork"):
            for port in container.get("ports", ()):
                port.setdefault("hostPort", port.get("containerPort"))
    own = spec.get("tolerations", [])
    spec["tolerations"] = own + [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in _NODE_TROUBLES
        if not any(t.get("key", key) == key and t.get("effect", "NoExecute") == "NoExecute" for t in own)
    ]
    return pod | {"spec": spec, "status": {"phase": "Pending", "qosClass": _quality_of_service(spec)}}


def with_template_defaults(written: Json) -> Json:
    """The pod spec in a built-in kind's template gets most of a Pod's defaults."""
    spec = _with_shared_defaults(written)
    return {key: value for key, value in spec.items() if key in written or key not in _DEFAULTED_ONLY_IN_A_POD}


def _with_shared_defaults(written: Json) -> Json:
    spec: Json = _normalised(written, "pod", "")
    for field in CONTAINER_LISTS:
        for container in spec.get(field, ()):
            container.setdefault("imagePullPolicy", _pull_policy(container.get("image", "")))
    for volume in spec.get("volumes", ()):
        if volume.keys() <= {"name"}:
            volume["emptyDir"] = {}
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    return spec


def _normalised(value: Any, field: str, holder: str) -> Any:
    """A copy as Go would write it back: zero values dropped, quantities in canonical form, and defaults filled in."""
    if type(value) is list:
        return [_normalised(item, field, holder) for item in value]
    if type(value) is not dict:
        return _canonical(value) if field in QUANTITY_FIELDS else value
    if field in RESOURCE_LISTS:
        return {name: _canonical(amount) for name, amount in value.items()}
    if field in STRING_MAPS:
        return dict(value)
    kept = {key: _normalised(item, key, field) for key, item in value.items() if not _is_dropped(key, item, field)}
    defaults = _DEFAULTS.get(field) or _DEFAULTS.get(f"{holder}.{field}") or {}
    return {key: dict(item) if type(item) is dict else item for key, item in defaults.items()} | kept


def _is_dropped(key: str, value: Any, holder: str) -> bool:
    if value is None or value in ("", []):
        return key not in ("storageClassName", "runtimeClassName") or value is None
    if value == {}:
        return key in STRING_MAPS or key in RESOURCE_LISTS
    return value == 0 and key in DROPPED_WHEN_ZERO and holder not in ("csi", "azureDisk")


def _canonical(value: Any) -> Any:
    amount = as_quantity(value)
    return value if amount is None else str(Quantity(-(-amount.nanos // _MILLI) * _MILLI, False, amount.notation))


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = re.search(r":([^/:]*)$", name)
    is_latest = tag[1] == "latest" if tag else bool(name) and not digest
    return "Always" if is_latest else "IfNotPresent"


def _quality_of_service(spec: Json) -> str:
    holders = [spec] if spec.get("resources") else spec.get("containers", []) + spec.get("initContainers", [])
    requests = [_nanos(holder, "requests", name) for holder in holders for name in ("cpu", "memory")]
    limits = [_nanos(holder, "limits", name) for holder in holders for name in ("cpu", "memory")]
    if not any(requests + limits):
        return "BestEffort"
    return "Guaranteed" if requests == limits and all(limits) else "Burstable"


def _nanos(holder: Json, bound: str, resource: str) -> int:
    amount = as_quantity(lookup(holder, ("resources", bound, resource)))
    return 0 if amount is None else amount.nanos
