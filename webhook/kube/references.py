"""Every place in which a pod spec names a Secret, a ConfigMap or a PersistentVolumeClaim."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.kube.pods import CONTAINER_LISTS
from webhook.paths import Json, Path, lookup

SECRET, CONFIG_MAP, CLAIM = "Secret", "ConfigMap", "PersistentVolumeClaim"
VOLUMES_WITH_SECRET_REF = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")


class ObjectReference(NamedTuple):
    kind: str
    name: str
    # The field of the pod spec that has the name.
    path: Path
    # The map that has the name. It may also have `optional`, and the `key` or `items` that the pod needs.
    selector: Json


class _NameField(NamedTuple):
    kind: str
    # From the map of a source to the name.
    path: Path


# Each table goes by the field that chooses a source.
_IN_VALUE_FROM = {
    "configMapKeyRef": _NameField(CONFIG_MAP, ("name",)),
    "secretKeyRef": _NameField(SECRET, ("name",)),
}
_IN_ENV_FROM = {"configMapRef": _NameField(CONFIG_MAP, ("name",)), "secretRef": _NameField(SECRET, ("name",))}
_IN_PROJECTION = {"configMap": _NameField(CONFIG_MAP, ("name",)), "secret": _NameField(SECRET, ("name",))}
_IN_VOLUME = {
    "persistentVolumeClaim": _NameField(CLAIM, ("claimName",)),
    "configMap": _NameField(CONFIG_MAP, ("name",)),
    "secret": _NameField(SECRET, ("secretName",)),
    "azureFile": _NameField(SECRET, ("secretName",)),
    "csi": _NameField(SECRET, ("nodePublishSecretRef", "name")),
    **dict.fromkeys(VOLUMES_WITH_SECRET_REF, _NameField(SECRET, ("secretRef", "name"))),
}
_CSI_ATTRIBUTES = ("csi", "volumeAttributes")
# Unless they are given a Secret, these drivers read the one that is named after the storage account.
_AZURE_DRIVERS = ("file.csi.azure.com", "blob.csi.azure.com")
_ACCOUNT_ATTRIBUTES = ("storageaccount", "storageaccountname")


def object_references(pod_spec: Json) -> Iterator[ObjectReference]:
    """All of them, whether the pod needs the object or not. The spec must have passed the shape check."""
    for field in CONTAINER_LISTS:
        for index, container in enumerate(pod_spec.get(field) or ()):
            yield from _in_container(container, (field, index))
    for index, pull_secret in enumerate(pod_spec.get("imagePullSecrets") or ()):
        if name := pull_secret.get("name"):
            yield ObjectReference(SECRET, name, ("imagePullSecrets", index, "name"), pull_secret)
    for index, volume in enumerate(pod_spec.get("volumes") or ()):
        yield from _in_sources(volume, ("volumes", index), _IN_VOLUME)
        if attributes := lookup(volume, _CSI_ATTRIBUTES):
            yield from _in_attributes(attributes, volume["csi"].get("driver"), ("volumes", index, *_CSI_ATTRIBUTES))
        if projected := volume.get("projected"):
            for position, projection in enumerate(projected.get("sources") or ()):
                yield from _in_sources(projection, ("volumes", index, "projected", "sources", position), _IN_PROJECTION)


def _in_attributes(attributes: Json, driver: object, path: Path) -> Iterator[ObjectReference]:
    """The drivers for Azure and SMB take `secretName` in any case, and another driver can hardly mean anything else."""
    named = {key: value for key, value in attributes.items() if value and key.lower() == "secretname"}
    if not named and driver in _AZURE_DRIVERS:
        accounts = {key: value for key, value in attributes.items() if value and key.lower() in _ACCOUNT_ATTRIBUTES}
        named = {key: f"azure-storage-account-{account}-secret" for key, account in accounts.items()}
    return (ObjectReference(SECRET, name, (*path, key), {}) for key, name in named.items())


def _in_container(container: Json, path: Path) -> Iterator[ObjectReference]:
    for index, variable in enumerate(container.get("env") or ()):
        if "valueFrom" in variable:
            yield from _in_sources(variable["valueFrom"], (*path, "env", index, "valueFrom"), _IN_VALUE_FROM)
    for index, source in enumerate(container.get("envFrom") or ()):
        yield from _in_sources(source, (*path, "envFrom", index), _IN_ENV_FROM)


def _in_sources(holder: Any, path: Path, name_fields: dict[str, _NameField]) -> Iterator[ObjectReference]:
    for source in holder if type(holder) is dict else ():
        if source in name_fields:
            kind, within = name_fields[source]
            name = lookup(holder[source], within)
            if name and type(name) is str:
                yield ObjectReference(kind, name, (*path, source, *within), lookup(holder[source], within[:-1]))
