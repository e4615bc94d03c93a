"""A pod's containers, and the defaults that the API server gives a Pod or a pod template before a policy sees it.

These defaults are in Kubernetes' Go code, and in no schema. `kinds/defaults.py` says where the other sorts are.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.kube.go_json import NULL_WHEN_MISSING, RESOURCE_LISTS, STRING_MAPS, round_trip
from webhook.kube.images import parse_image
from webhook.kube.quantities import Quantity, as_quantity
from webhook.kube.resources import MILLI, with_container_requests
from webhook.paths import Json, Path, lookup, with_values

CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")


_FILE_MODE = {"defaultMode": 0o644}
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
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
    "hostPath": {"type": ""},
    "serviceAccountToken": {"expirationSeconds": 3600},
    "volumeClaimTemplate.spec": {"volumeMode": "Filesystem"},
    "azureDisk": {"cachingMode": "ReadWrite", "kind": "Shared", "fsType": "ext4", "readOnly": False},
    "iscsi": {"iscsiInterface": "default"},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "scaleIO": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
}
_TOKEN_SOURCE = {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}
_TOKEN_VOLUME = {"name": "kube-api-access-xxxxx", "projected": _FILE_MODE | {"sources": [_TOKEN_SOURCE]}}
_TOKEN_MOUNT = {
    "name": _TOKEN_VOLUME["name"],
    "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount",
    "readOnly": True,
}
_NODE_TROUBLES = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEFAULTED_ONLY_IN_A_POD = ("enableServiceLinks", "preemptionPolicy", "priority")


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


def with_pod_defaults(pod: Json) -> Json:
    # The spec is a fresh copy, so it can be filled in place.
    spec = with_container_requests(_with_shared_defaults(pod["spec"]))
    spec["serviceAccountName"] = spec["serviceAccount"] = spec.get("serviceAccountName", "default")
    if spec.get("hostNetwork"):
        for container in containers_of(spec):
            for port in container.fields.get("ports", ()):
                port.setdefault("hostPort", port.get("containerPort"))
    own = spec.get("tolerations", [])
    spec["tolerations"] = own + [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in _NODE_TROUBLES
        if not any(t.get("key", key) == key and t.get("effect", "NoExecute") == "NoExecute" for t in own)
    ]
    return pod | {"spec": spec, "status": {"phase": "Pending", "qosClass": _quality_of_service(spec)}}


def with_usual_additions(pod: Json) -> Json:
    """With maps of labels and annotations, even if empty, and with the token of its ServiceAccount.

    A controller's Pod has these by the time that mutating policies run, unless its account has turned the token off.
    """
    metadata = {"labels": {}, "annotations": {}} | pod["metadata"]
    if pod["spec"].get("automountServiceAccountToken") is False:
        return pod | {"metadata": metadata}
    lists: list[tuple[Path, Json]] = [(("spec", "volumes"), _TOKEN_VOLUME)]
    lists += [((*container.path, "volumeMounts"), _TOKEN_MOUNT) for container in containers_of(pod["spec"])]
    added = [(path, [*items, item]) for path, item in lists if item not in (items := lookup(pod, path) or [])]
    return dict(with_values(pod | {"metadata": metadata}, added))


def without_token(value: Any) -> Any:
    """Takes out each copy of the token's volume and mount. The API server gives those to every container by itself."""
    if type(value) is dict:
        return {key: without_token(part) for key, part in value.items()}
    if type(value) is list:
        return [without_token(item) for item in value if lookup(item, ("name",)) != _TOKEN_VOLUME["name"]]
    return value


def with_template_defaults(written: Json) -> Json:
    """The pod spec in a built-in kind's template gets most of a Pod's defaults."""
    spec = _with_shared_defaults(written)
    return {key: value for key, value in spec.items() if key in written or key not in _DEFAULTED_ONLY_IN_A_POD}


def _with_shared_defaults(written: Json) -> Json:
    spec: Json = _with_field_defaults(round_trip(written, "pod"), "pod", "")
    for field in CONTAINER_LISTS:
        for container in spec.get(field, ()):
            container.setdefault("imagePullPolicy", _pull_policy(container.get("image", "")))
    for volume in spec.get("volumes", ()):
        if volume.keys() <= {"name"}:
            volume["emptyDir"] = {}
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    return spec


def _with_field_defaults(value: Any, field: str, holder: str) -> Any:
    """A copy of the value of `field`, which is a field of the map in `holder`."""
    if type(value) is list:
        return [_with_field_defaults(item, field, holder) for item in value]
    if type(value) is not dict:
        return value
    if field in RESOURCE_LISTS:
        return {name: _in_thousandths(amount) for name, amount in value.items()}
    if field in STRING_MAPS:
        return dict(value)
    defaults = _DEFAULTS.get(field) or _DEFAULTS.get(f"{holder}.{field}") or {}
    filled = NULL_WHEN_MISSING.get(field, {}) | defaults | value
    return {key: _with_field_defaults(item, key, field) for key, item in filled.items()}


def _in_thousandths(value: Any) -> Any:
    amount = as_quantity(value)
    if amount is None or amount.nanos % MILLI == 0:
        return value
    return str(Quantity(-(-amount.nanos // MILLI) * MILLI, False, amount.notation))


def _pull_policy(image: str) -> str:
    return "Always" if image and parse_image(image).is_latest else "IfNotPresent"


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
