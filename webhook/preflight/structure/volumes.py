"""A pod's volumes: storage outside the cluster, ephemeral claims and all the rest."""

import re
from collections.abc import Sequence

from webhook.kube.errors import FieldError
from webhook.kube.names import dns1123_subdomain
from webhook.paths import Json, lookup
from webhook.preflight.structure.environment import REFERENCES_IN_A_VOLUME
from webhook.preflight.structure.names import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    FILE_IN_VOLUME,
    METADATA_FIELDS,
    PATH_WITHOUT_CLIMBING,
    RELATIVE_PATH,
    SELECTOR,
    annotations_fit,
    matching,
)
from webhook.preflight.structure.resources import size
from webhook.preflight.structure.rules import (
    FLAG,
    NUMBER,
    TEXT,
    TEXTS,
    FieldErrors,
    Rule,
    Value,
    between,
    choice,
    each,
    exclusive,
    mapping,
    quoted,
    struct,
)

_MAX_ISCSI_INTERFACE = 64
_BYTE = between(0, 255)
_SECRET = struct({"name": TEXT}, required=("name",))
_ISCSI_NAME = matching(
    r"(?as)(?=iqn).{0,255}iqn\.\d{4}-\d{2}\.[-.a-zA-Z0-9]++:[^,;*&$|\s]++|eui.[a-zA-Z0-9]{16}|naa.[a-zA-Z0-9]{32}",
    "an iqn, eui or naa name, such as iqn.2001-04.com.example:storage",
)
_HOST_AND_PORT = r"(\[[^][,]*+\]|[^][:,]*+):[^][:,]*+"
_CSI_DRIVER = Value(
    str,
    lambda name: len(name) <= 63 and not dns1123_subdomain(name.lower()),
    "a domain name of at most 63 characters",
)
_FLEX_OPTION = Value(
    str,
    lambda key: not re.search(r"(^|\.)(kubernetes|k8s)\.io\Z", key.partition("/")[0].lower()),
    "a key outside kubernetes.io and k8s.io",
)


def _needs(*fields: str, **others: Rule) -> Rule:
    """A source whose `fields` are required. They are strings, unless `others` has a rule for them."""
    return struct(dict.fromkeys(fields, TEXT) | others, required=fields)


def _exactly_one(source: Json, first: str, second: str) -> FieldErrors:
    if source.get(first) and source.get(second):
        yield exclusive((first, second))
    elif not source.get(first) and not source.get(second):
        yield FieldError((), f"one of {first}, {second} is required; add one")


def _chap_has_secret(iscsi: Json) -> FieldErrors:
    if (iscsi.get("chapAuthDiscovery") or iscsi.get("chapAuthSession")) and iscsi.get("secretRef") is None:
        yield FieldError(("secretRef",), "CHAP authentication needs a Secret; set secretRef")


def iscsi_interface_fits(volume: Json) -> FieldErrors:
    interface = f"{volume.get('name') or ''}:{volume['iscsi'].get('targetPortal') or ''}"
    if volume["iscsi"].get("initiatorName") is not None and len(interface) > _MAX_ISCSI_INTERFACE:
        yield FieldError(
            ("name",), "with an initiatorName, <name>:<targetPortal> may have 64 characters; shorten the name"
        )


def _names_one_fibre_channel_disk(source: Json) -> FieldErrors:
    yield from _exactly_one(source, "targetWWNs", "wwids")
    if source.get("targetWWNs") and source.get("lun") not in range(256):
        yield FieldError(("lun",), f"targetWWNs needs a lun; use {_BYTE.wanted}")


def _uri_suits_kind(disk: Json) -> FieldErrors:
    start = "/subscriptions/" if disk.get("kind") == "Managed" else "https://"
    if disk["diskURI"] and not disk["diskURI"].startswith(start):
        yield FieldError(
            ("diskURI",), f"this kind of disk needs a URI that starts with {start}; change the URI or the kind"
        )


DRIVERS: dict[str, Rule] = {
    "awsElasticBlockStore": _needs("volumeID", partition=_BYTE),
    "azureDisk": struct(
        {
            "diskName": TEXT,
            "diskURI": TEXT,
            "cachingMode": choice("None", "ReadOnly", "ReadWrite").even_if_empty(),
            "kind": choice("Shared", "Dedicated", "Managed").even_if_empty(),
        },
        required=("diskName", "diskURI"),
        if_set={"diskURI": _uri_suits_kind},
    ),
    "azureFile": _needs("secretName", "shareName"),
    "cephfs": _needs("monitors", monitors=TEXTS),
    "cinder": _needs("volumeID", secretRef=_SECRET),
    "csi": _needs("driver", driver=_CSI_DRIVER, nodePublishSecretRef=_needs("name", name=DNS_SUBDOMAIN)),
    "fc": struct({"targetWWNs": TEXTS, "wwids": TEXTS, "lun": NUMBER}, always=[_names_one_fibre_channel_disk]),
    "flexVolume": _needs("driver", options=mapping(_FLEX_OPTION, TEXT)),
    "flocker": struct(
        {"datasetName": matching("[^/]*", "a name without '/'"), "datasetUUID": TEXT},
        always=[lambda source: _exactly_one(source, "datasetName", "datasetUUID")],
    ),
    "gcePersistentDisk": _needs("pdName", partition=_BYTE),
    "gitRepo": _needs("repository", directory=RELATIVE_PATH),
    "glusterfs": _needs("endpoints", "path"),
    "iscsi": struct(
        {
            "targetPortal": TEXT,
            "iqn": _ISCSI_NAME,
            "initiatorName": _ISCSI_NAME.even_if_empty(),
            "lun": _BYTE,
            "chapAuthDiscovery": FLAG,
            "chapAuthSession": FLAG,
        },
        required=("targetPortal", "iqn"),
        always=[_chap_has_secret],
    ),
    "nfs": _needs("server", "path", path=matching("(?s)/.*", "an absolute path")),
    "photonPersistentDisk": _needs("pdID"),
    "portworxVolume": _needs("volumeID"),
    "quobyte": _needs(
        "registry",
        "volume",
        registry=matching(f"{_HOST_AND_PORT}(,{_HOST_AND_PORT})*+", "host:port, or several with commas between them"),
        tenant=matching("(?s).{0,64}", "at most 64 characters"),
    ),
    "rbd": _needs("monitors", "image", monitors=TEXTS),
    "scaleIO": _needs("gateway", "system", "volumeName"),
    "storageos": _needs("volumeName", volumeName=DNS_LABEL, volumeNamespace=DNS_LABEL, secretRef=_SECRET),
    "vsphereVolume": _needs("volumePath"),
}


_ONE_POD = "ReadWriteOncePod"


def _has_only_labels_and_annotations(metadata: Json) -> FieldErrors:
    for field in ("name", "namespace", "finalizers"):
        if metadata.get(field):
            yield FieldError((field,), f"a claim template may have only labels and annotations; remove {field}")


def _kind_has_group(source: Json) -> FieldErrors:
    if not source.get("apiGroup") and source["kind"] not in ("", "PersistentVolumeClaim"):
        yield FieldError(("apiGroup",), "any kind but PersistentVolumeClaim needs its apiGroup; set it")


def _is_consistent(spec: Json) -> FieldErrors:
    modes = set(spec.get("accessModes") or ())
    if _ONE_POD in modes and len(modes) > 1:
        yield FieldError(("accessModes",), f"{_ONE_POD} excludes every other access mode; keep one")
    if lookup(spec, ("resources", "requests", "storage")) is None:
        yield FieldError(("resources", "requests", "storage"), "a claim needs a size; request one, such as 10Gi")
    source, reference = spec.get("dataSource"), spec.get("dataSourceRef")
    if source is None or reference is None:
        return
    if reference.get("namespace") or any(source.get(key) != reference.get(key) for key in _SOURCE_FIELDS):
        yield FieldError(("dataSource",), "dataSource and dataSourceRef name different objects; keep one of them")


_SOURCE_FIELDS = {"apiGroup": DNS_SUBDOMAIN, "kind": TEXT, "name": TEXT}
_SOURCE = struct(_SOURCE_FIELDS | {"namespace": DNS_LABEL}, required=("kind", "name"), if_set={"kind": _kind_has_group})
_SPEC = struct(
    {
        "accessModes": each(choice("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", _ONE_POD)),
        "selector": SELECTOR,
        "resources": struct({"requests": struct({"storage": size(1, "more than 0")})}),
        "storageClassName": DNS_SUBDOMAIN,
        "volumeAttributesClassName": DNS_SUBDOMAIN,
        "volumeMode": choice("Block", "Filesystem").even_if_empty(),
        "dataSource": _SOURCE,
        "dataSourceRef": _SOURCE,
    },
    required=("accessModes",),
    always=[_is_consistent],
)
_METADATA = struct(METADATA_FIELDS, always=[_has_only_labels_and_annotations], if_set={"annotations": annotations_fit})
CLAIM_TEMPLATE = struct({"metadata": _METADATA, "spec": _SPEC}, required=("spec",))


_MODE = between(0, 0o777)._replace(wanted="a mode from 0 to 0777 in octal, which is 511 in decimal")
_KEYS = each(struct({"key": TEXT, "path": FILE_IN_VOLUME, "mode": _MODE}, required=("key", "path")))
_POD_FIELDS = each(
    struct(
        {"path": FILE_IN_VOLUME, "mode": _MODE, **REFERENCES_IN_A_VOLUME},
        required=("path",),
        one_of=tuple(REFERENCES_IN_A_VOLUME),
    )
)
_HOST_PATH_TYPE = choice(
    "DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"
)


def _at_most_one(holder: Json, sources: dict[str, Rule]) -> Sequence[FieldError]:
    chosen = [key for key in holder if key in sources and holder[key] is not None]
    return [exclusive(sorted(chosen))] if len(chosen) > 1 else ()


def _files_differ(projected: Json) -> FieldErrors:
    seen = set()
    for position, source in enumerate(projected["sources"]):
        for field in ("secret", "configMap", "downwardAPI"):
            for index, item in enumerate(lookup(source, (field, "items")) or ()):
                if item.get("path") and item["path"] in seen:
                    message = f"an earlier item is written to {quoted(item['path'])} too; use another path"
                    yield FieldError(("sources", position, field, "items", index, "path"), message)
                seen.add(item.get("path"))


_PROJECTIONS: dict[str, Rule] = {
    "secret": struct({"name": TEXT, "items": _KEYS}, required=("name",)),
    "configMap": struct({"name": TEXT, "items": _KEYS}, required=("name",)),
    "downwardAPI": struct({"items": _POD_FIELDS}),
    "serviceAccountToken": struct(
        {"path": FILE_IN_VOLUME, "expirationSeconds": between(600, 2**32)}, required=("path",)
    ),
}
_PROJECTION = struct(_PROJECTIONS, always=[lambda source: _at_most_one(source, _PROJECTIONS)])
_SOURCES: dict[str, Rule] = {
    "emptyDir": struct({"sizeLimit": size(0, "0 or more")}),
    "hostPath": struct({"path": PATH_WITHOUT_CLIMBING, "type": _HOST_PATH_TYPE}, required=("path",)),
    "secret": struct({"secretName": TEXT, "defaultMode": _MODE, "items": _KEYS}, required=("secretName",)),
    "configMap": struct({"name": TEXT, "defaultMode": _MODE, "items": _KEYS}, required=("name",)),
    "downwardAPI": struct({"defaultMode": _MODE, "items": _POD_FIELDS}),
    "projected": struct({"defaultMode": _MODE, "sources": each(_PROJECTION)}, if_set={"sources": _files_differ}),
    "persistentVolumeClaim": struct({"claimName": TEXT}, required=("claimName",)),
    "ephemeral": struct({"volumeClaimTemplate": CLAIM_TEMPLATE}, required=("volumeClaimTemplate",)),
    **DRIVERS,
}
# A volume with no source becomes an emptyDir.
_VOLUME = struct(
    {"name": DNS_LABEL, **_SOURCES},
    required=("name",),
    always=[lambda volume: _at_most_one(volume, _SOURCES)],
    if_set={"iscsi": iscsi_interface_fits},
)
VOLUMES = each(_VOLUME, unique=("name",))
