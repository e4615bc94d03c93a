"""The fields of whole objects and of their parts, for checking the names that a policy reads."""

import functools
import os

import orjson

from webhook.cel.layouts import SCALAR, UNKNOWN, Layout, list_of, map_of, struct, with_field
from webhook.cluster.interface import JOBS, NAMESPACES, PODS, TRAINING_KINDS, Resource
from webhook.cluster.inventory import CLAIMS, CONFIG_MAPS
from webhook.crds.validation import METADATA
from webhook.paths import Json

# A cluster with an older Trainer or Kubernetes has these as well, so a policy may have good reason to read them.
_OLDER_FIELDS = {
    "TrainJobSpec": ("podTemplateOverrides", "podSpecOverrides", "labels", "annotations", "ttlSecondsAfterFinished"),
    "TorchMLPolicySource": ("numProcPerNode", "elasticPolicy"),
    "PodSpec": ("workloadRef",),
}
_OWNER_REFERENCE = ("apiVersion", "kind", "name", "uid", "controller", "blockOwnerDeletion")

# The schemas lack the specs of these kinds, and have only the templates in them. These are their other fields.
_REPLICATED = "replicas minReadySeconds selector"
_POD_CONTROLLERS = {
    Resource("", ("v1",), "replicationcontrollers", "ReplicationController", True): _REPLICATED,
    Resource("apps", ("v1",), "replicasets", "ReplicaSet", True): _REPLICATED,
    Resource("apps", ("v1",), "deployments", "Deployment", True): (
        f"{_REPLICATED} strategy revisionHistoryLimit paused progressDeadlineSeconds"
    ),
    Resource("apps", ("v1",), "statefulsets", "StatefulSet", True): (
        f"{_REPLICATED} volumeClaimTemplates serviceName podManagementPolicy updateStrategy revisionHistoryLimit"
        " persistentVolumeClaimRetentionPolicy ordinals"
    ),
    Resource("apps", ("v1",), "daemonsets", "DaemonSet", True): (
        "minReadySeconds selector updateStrategy revisionHistoryLimit"
    ),
}
CRON_JOBS = Resource("batch", ("v1",), "cronjobs", "CronJob", True)
_CRON_JOB_FIELDS = (
    "schedule timeZone startingDeadlineSeconds concurrencyPolicy suspend successfulJobsHistoryLimit"
    " failedJobsHistoryLimit"
)


@functools.cache
def _definitions() -> Json:
    with open(os.path.join(os.path.dirname(__file__), "schemas.json"), "rb") as file:
        definitions: Json = orjson.loads(file.read())
    return definitions


@functools.cache
def definition(name: str) -> Layout:
    """The layout of a type in schemas.json, such as `PodSpec`."""
    if name == "ObjectMeta":
        # A CRD keeps only part of a template's metadata, but Kubernetes' own kinds keep it all.
        owners = list_of(struct(dict.fromkeys(_OWNER_REFERENCE, SCALAR)))
        return with_field(_from_schema(METADATA), ["ownerReferences"], owners)
    layout = _from_schema(_definitions()[name])
    for field in _OLDER_FIELDS.get(name, ()):
        layout = with_field(layout, [field], UNKNOWN)
    return layout


def _from_schema(schema: Json) -> Layout:
    if "$ref" in schema:
        return definition(schema["$ref"])
    if "properties" in schema:
        return struct({name: _from_schema(field) for name, field in schema["properties"].items()})
    if "items" in schema:
        return list_of(_from_schema(schema["items"]))
    if "additionalProperties" in schema:
        return map_of(_from_schema(schema["additionalProperties"]))
    return UNKNOWN if schema.get("type") == "object" else SCALAR


def _common_fields() -> dict[str, Layout]:
    return {"apiVersion": SCALAR, "kind": SCALAR, "metadata": definition("ObjectMeta")}


def _with_spec(spec: Layout) -> Layout:
    return struct(_common_fields() | {"spec": spec, "status": UNKNOWN})


def _spec(names: str, **known: Layout) -> Layout:
    return struct(dict.fromkeys(names.split(), UNKNOWN) | known)


@functools.cache
def any_object() -> Layout:
    """Of a kind that has no schema here, only the metadata is known."""
    return struct(_common_fields(), others=UNKNOWN)


@functools.cache
def known_objects() -> dict[Resource, Layout]:
    template, texts = definition("PodTemplateSpec"), map_of(SCALAR)
    specs = {
        PODS: definition("PodSpec"),
        JOBS: definition("JobSpec"),
        CLAIMS: definition("PersistentVolumeClaimSpec"),
        NAMESPACES: _spec("finalizers"),
        CRON_JOBS: _spec(_CRON_JOB_FIELDS, jobTemplate=definition("JobTemplateSpec")),
    }
    specs |= {resource: _spec(names, template=template) for resource, names in _POD_CONTROLLERS.items()}
    for kind, resource in TRAINING_KINDS.items():
        specs[resource] = _from_schema(_definitions()[kind]["properties"]["spec"])
    config_map = struct(_common_fields() | {"data": texts, "binaryData": texts, "immutable": SCALAR})
    return {resource: _with_spec(spec) for resource, spec in specs.items()} | {CONFIG_MAPS: config_map}


def object_of(api_version: str, kind: str) -> Layout:
    for resource, layout in known_objects().items():
        if (resource.api_version, resource.kind) == (api_version, kind):
            return layout
    return any_object()
