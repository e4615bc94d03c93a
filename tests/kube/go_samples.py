"""Parts of a pod spec as they are written, and as k8s.io/api's JSON tags have the API server write them back.

tests/cluster/test_admission_policies.py holds each to a real API server.
"""

from tests.manifests import edit

_CONTAINER = "spec.containers[0]"
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
_SOURCE = {"kind": "PersistentVolumeClaim", "name": "b"}
_ISCSI = {"targetPortal": "a:3260", "iqn": "iqn.2001-04.com.example:a"}
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_POD_TERM = {"weight": 1, "podAffinityTerm": {"topologyKey": "a"}}
_MOUNT = {"name": "v", "mountPath": "/v"}


def _header(header):
    probe = {"httpGet": {"port": 80, "httpHeaders": [header]}}
    return {f"{_CONTAINER}.readinessProbe": probe}, f"{_CONTAINER}.readinessProbe.httpGet.httpHeaders[0]"


def _field(path, value):
    return {path: value}, path


def _volume(source, settings, inner=""):
    return {"spec.volumes": [{"name": "v", source: settings}]}, f"spec.volumes[0].{source}{inner}"


def _claim(spec, field):
    return _volume("ephemeral", {"volumeClaimTemplate": {"spec": _CLAIM | spec}}, f".volumeClaimTemplate.spec.{field}")


# Each has the changes to a pod template, a path, and what the Pod has there.
SAMPLES = {
    "an empty header": (*_header({"name": "Accept", "value": ""}), {"name": "Accept", "value": ""}),
    "a header without a value": (*_header({"name": "Accept"}), {"name": "Accept", "value": ""}),
    "sysctls": (
        *_field("spec.securityContext.sysctls", [{"name": "a.b", "value": ""}, {"name": "a.c"}]),
        [{"name": "a.b", "value": ""}, {"name": "a.c", "value": ""}],
    ),
    "a sleep": (*_field(f"{_CONTAINER}.lifecycle.preStop.sleep", {}), {"seconds": 0}),
    "a node preference": (
        *_field(f"spec.affinity.nodeAffinity.{_PREFERRED}", [{"weight": 1}]),
        [{"weight": 1, "preference": {}}],
    ),
    "a pod preference": (*_field(f"spec.affinity.podAffinity.{_PREFERRED}", [_POD_TERM]), [_POD_TERM]),
    "iscsi": (
        *_volume("iscsi", _ISCSI | {"chapAuthSession": False, "fsType": ""}),
        _ISCSI | {"lun": 0, "iscsiInterface": "default"},
    ),
    "a partition": (*_volume("gcePersistentDisk", {"pdName": "a", "partition": 0}), {"pdName": "a"}),
    "csi": (
        *_volume("csi", {"driver": "a", "fsType": "", "readOnly": False}),
        {"driver": "a", "fsType": "", "readOnly": False},
    ),
    "no sources": (*_volume("projected", {}), {"sources": None, "defaultMode": 0o644}),
    "no group": (*_claim({"dataSource": _SOURCE}, "dataSource"), _SOURCE | {"apiGroup": None}),
    "the core group": (*_claim({"dataSource": _SOURCE | {"apiGroup": ""}}, "dataSource"), _SOURCE | {"apiGroup": ""}),
    "no class": (*_claim({"volumeAttributesClassName": ""}, "volumeAttributesClassName"), ""),
    "a size is not rounded": (*_volume("emptyDir", {"sizeLimit": "1500u"}), {"sizeLimit": "1500u"}),
    "amounts": (
        *_field(f"{_CONTAINER}.resources.requests", {"cpu": "1.250", "memory": "1500u", "ephemeral-storage": 0.5}),
        {"cpu": "1.250", "memory": "2m", "ephemeral-storage": "500m"},
    ),
    "an empty variable": (*_field(f"{_CONTAINER}.env", [{"name": "A", "value": ""}]), [{"name": "A"}]),
    "an empty option": (
        *_field("spec.dnsConfig.options", [{"name": "a", "value": ""}]),
        [{"name": "a", "value": ""}],
    ),
    "SELinux": (*_field("spec.securityContext.seLinuxOptions", {"type": "", "level": "s0"}), {"level": "s0"}),
    "a mount": (
        {"spec.volumes": [{"name": "v"}], f"{_CONTAINER}.volumeMounts": [_MOUNT | {"subPath": "", "readOnly": False}]},
        f"{_CONTAINER}.volumeMounts",
        [_MOUNT],
    ),
}


def template_with(changes):
    return edit({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a:1"}]}}, changes)
