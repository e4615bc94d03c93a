"""The objects around a training object: its owner, and the Workload in which Kueue has given it flavors."""

from webhook.cluster.interface import FLAVORS, WORKLOADS, Resource, Unknown
from webhook.cluster.reads import Reads
from webhook.paths import Json, lookup, with_values
from webhook.scheduling import flavors
from webhook.workload import applied
from webhook.workload.model import LAST_APPLIED, Workload


def controlling_owner(manifest: Json, resource: Resource) -> Json | None:
    """The reference to an owner of that kind. It proves nothing unless the owner's controller wrote the object."""
    for owner in lookup(manifest, ("metadata", "ownerReferences")) or ():
        is_of_kind = (str(owner.get("apiVersion")).rpartition("/")[0], owner.get("kind")) == resource.identity
        if is_of_kind and owner.get("controller"):
            return dict(owner)
    return None


def has_controlling_owner(manifest: Json) -> bool:
    return any(owner.get("controller") for owner in lookup(manifest, ("metadata", "ownerReferences")) or ())


def refers_to(reference: Json, manifest: Json) -> bool:
    """A reference goes by uid. Manifests in files have none, and go by kind and name."""
    uid = lookup(manifest, ("metadata", "uid"))
    if uid and reference.get("uid"):
        return bool(reference["uid"] == uid)
    name = lookup(manifest, ("metadata", "name"))
    return reference.get("kind") == manifest.get("kind") and reference.get("name") == name


def assigned_flavors(workload: Workload, reads: Reads, namespace: str, is_kueues_write: bool) -> dict[str, list[Json]]:
    """The ResourceFlavors that Kueue has given each pod set of a stored job."""
    queueing = workload.kind.queueing
    if workload.old is None or queueing is None or queueing.at or not workload.changes:
        return {}
    labels = lookup(workload.old.manifest, ("metadata", "labels")) or {}
    is_queued = flavors.QUEUE_LABEL in labels or flavors.PREBUILT_LABEL in labels or is_kueues_write
    # Kueue may manage jobs without a label too, so a changed selector is always worth a look.
    if not is_queued and not any("nodeSelector" in change.path for change in workload.changes):
        return {}
    try:
        names = _assigned_names(workload.old.manifest, reads, namespace)
    except Unknown:
        # An edit of labels or annotations alone cannot put a job at odds with its flavors.
        if is_queued and not all("metadata" in change.path for change in workload.changes):
            raise
        return {}
    return {
        pod_set: [flavor for name in flavor_names if (flavor := reads.get(FLAVORS, "", name))]
        for pod_set, flavor_names in names.items()
    }


def _assigned_names(stored: Json, reads: Reads, namespace: str) -> dict[str, list[str]]:
    """Only a Workload that names the job as its owner counts, because labels are the user's to write."""
    uid = lookup(stored, ("metadata", "uid"))
    candidates = reads.find(WORKLOADS, namespace, {flavors.JOB_UID_LABEL: uid} if uid else None)
    prebuilt = lookup(stored, ("metadata", "labels", flavors.PREBUILT_LABEL))
    if not candidates and prebuilt is not None:
        candidates = [reads.get(WORKLOADS, namespace, prebuilt) or {}]
    for candidate in candidates:
        owners = lookup(candidate, ("metadata", "ownerReferences")) or ()
        if any(refers_to(owner, stored) for owner in owners) and (names := flavors.assigned_flavors(candidate)):
            return names
    return {}


def with_owners_metadata(manifest: Json, owner: Json) -> Json:
    """The object with its owner's labels and annotations laid under its own. A controller seldom copies them."""
    inherited = with_values(owner, [(applied.ANNOTATION, None), (LAST_APPLIED, None)])
    maps = [("metadata", "labels"), ("metadata", "annotations")]
    merged = [(path, (lookup(inherited, path) or {}) | (lookup(manifest, path) or {}) or None) for path in maps]
    result: Json = with_values(manifest, merged)
    return result
