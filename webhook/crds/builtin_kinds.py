"""What an API server would know of a kind that we have no schema for: its name, its scope and what it fills in.

A policy may count on such a field. If one fails for want of it, that says nothing of what a cluster would do.
"""

import re

from webhook.cluster.interface import Resource
from webhook.cluster.inventory import INVENTORY_KINDS
from webhook.kube import pods, shape
from webhook.paths import Json, Path, lookup, with_value

# This is for the kinds that traingate itself never reads, and that only a user's policy may be about.
_CLUSTER_SCOPED = (
    r"Cluster\w+|\w*(Priority|Ingress|Gateway|VolumeAttributes|Snapshot)Class|PersistentVolume|ResourceSlice"
    r"|CustomResourceDefinition|APIService|CSIDriver|CSINode|VolumeAttachment|CertificateSigningRequest|FlowSchema"
    r"|PriorityLevelConfiguration|\w+WebhookConfiguration|\w+AdmissionPolicy(Binding)?"
    r"|MultiKueue(Cluster|Config)|ProvisioningRequestConfig"
)
_POD_SPECS: dict[tuple[str, str], Path] = {
    ("v1", "Pod"): ("spec",),
    ("apps/v1", "Deployment"): ("spec", "template", "spec"),
    ("apps/v1", "StatefulSet"): ("spec", "template", "spec"),
    ("apps/v1", "ReplicaSet"): ("spec", "template", "spec"),
    ("apps/v1", "DaemonSet"): ("spec", "template", "spec"),
    ("batch/v1", "Job"): ("spec", "template", "spec"),
    ("batch/v1", "CronJob"): ("spec", "jobTemplate", "spec", "template", "spec"),
}
_MAX_INT32 = 2**31 - 1
_KINDS_WITH_REPLICAS = ("Deployment", "StatefulSet", "ReplicaSet")


def guess_resource(manifest: Json) -> Resource:
    """A guess from Kubernetes' naming conventions. For a kind that breaks them, --crds gives the facts."""
    group, _, version = manifest["apiVersion"].rpartition("/")
    kind = manifest["kind"]
    if known := INVENTORY_KINDS.get((group, kind)):
        return known._replace(versions=(version,))
    return Resource(group, (version,), _plural(kind), kind, namespaced=not re.fullmatch(_CLUSTER_SCOPED, kind))


def _plural(kind: str) -> str:
    name = kind.lower()
    if kind == "Endpoints":
        return name
    if name.endswith(("s", "x", "ch", "sh")):
        return f"{name}es"
    if re.search(r"[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    return f"{name}s"


def with_job_defaults(job: Json) -> Json:
    """A Job that a controller will make, as far as the API server's defaults can be known before it exists."""
    spec = {key: value for key, value in job["spec"].items() if value is not None}
    defaults = {
        "parallelism": 1,
        "backoffLimit": _MAX_INT32 if "backoffLimitPerIndex" in spec else 6,
        "completionMode": "NonIndexed",
        "suspend": False,
        "manualSelector": False,
        "podReplacementPolicy": "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
    }
    if "parallelism" not in spec:
        defaults["completions"] = 1
    return with_builtin_defaults(job | {"spec": defaults | spec})


def with_builtin_defaults(manifest: Json) -> Json:
    """Pods and pod templates with their defaults, which policies written for a cluster take for granted."""
    kind = manifest["kind"]
    path = _POD_SPECS.get((manifest["apiVersion"], kind))
    if path is None or type(spec := lookup(manifest, path)) is not dict:
        return manifest
    try:
        shape.check_pod(spec)
    except shape.Malformed:
        return manifest
    if kind == "Pod":
        return pods.with_pod_defaults(manifest)
    if kind in _KINDS_WITH_REPLICAS and lookup(manifest, ("spec", "replicas")) is None:
        manifest = with_value(manifest, ("spec", "replicas"), 1)
    defaulted: Json = with_value(manifest, path, pods.with_template_defaults(spec))
    return defaulted


_IN_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_ROLLOUT = "metadata revisionHistoryLimit type rollingUpdate maxSurge maxUnavailable"
# The names of the fields, at whatever depth. Those of pod specs are left out, since we do fill them in.
_BY_KIND = {
    ("v1", "Pod"): "",
    ("v1", "ConfigMap"): "",
    ("v1", "ServiceAccount"): "",
    ("v1", "Secret"): "type data",
    ("v1", "Namespace"): "spec finalizers labels kubernetes.io/metadata.name",
    ("v1", "Service"): (
        "type sessionAffinity sessionAffinityConfig protocol targetPort nodePort clusterIP clusterIPs ipFamilies "
        "ipFamilyPolicy internalTrafficPolicy externalTrafficPolicy allocateLoadBalancerNodePorts healthCheckNodePort"
    ),
    ("v1", "PersistentVolumeClaim"): "volumeMode storageClassName finalizers dataSource dataSourceRef apiGroup",
    ("apps/v1", "Deployment"): f"{_ROLLOUT} strategy progressDeadlineSeconds",
    ("apps/v1", "DaemonSet"): f"{_ROLLOUT} updateStrategy annotations deprecated.daemonset.template.generation",
    ("apps/v1", "StatefulSet"): (
        f"{_ROLLOUT} updateStrategy partition podManagementPolicy persistentVolumeClaimRetentionPolicy whenDeleted "
        "whenScaled serviceName volumeMode apiVersion kind"
    ),
    ("apps/v1", "ReplicaSet"): "metadata",
    ("batch/v1", "Job"): (
        "metadata backoffLimit completionMode completions parallelism podReplacementPolicy suspend manualSelector "
        "selector labels job-name controller-uid batch.kubernetes.io/job-name batch.kubernetes.io/controller-uid"
    ),
    ("batch/v1", "CronJob"): "metadata concurrencyPolicy suspend successfulJobsHistoryLimit failedJobsHistoryLimit",
    ("rbac.authorization.k8s.io/v1", "Role"): "rules",
    ("rbac.authorization.k8s.io/v1", "ClusterRole"): "rules",
    ("rbac.authorization.k8s.io/v1", "RoleBinding"): "apiGroup",
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"): "apiGroup",
    ("networking.k8s.io/v1", "Ingress"): "ingressClassName",
    ("networking.k8s.io/v1", "NetworkPolicy"): "podSelector policyTypes protocol",
}


def may_be_filled_in(manifest: Json, field: str, is_in_metadata: bool) -> bool:
    """Whether an API server may add a field of this name. `is_in_metadata` is False where the place is not known."""
    if field in (*_IN_METADATA, "status"):
        return True
    names = _BY_KIND.get((manifest["apiVersion"], manifest["kind"]))
    if names is None:
        # A CRD may have a default for anything but metadata.
        return not is_in_metadata and field not in ("labels", "annotations")
    return field in names.split()
