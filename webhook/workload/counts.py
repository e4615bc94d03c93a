"""How many pods an object runs, and how many it was admitted with. Going back up to that many is a resume."""

import orjson

from webhook.kinds.patterns import find
from webhook.kube.equality import leaves
from webhook.kube.pods import CONTAINER_LISTS
from webhook.paths import Json, Path, lookup, with_values
from webhook.workload import applied
from webhook.workload.applied import AdmittedCounts
from webhook.workload.model import LAST_APPLIED, Workload


def amount(value: object) -> int | None:
    """What a count's value lets run, for comparing it with another. None for a value that is no count.

    A count that is not set runs one pod at most in every built-in kind. A boolean suspends its pod set.
    """
    if value is None or type(value) is bool:
        return 0 if value else 1
    return value if type(value) is int and value >= 0 else None


def fields_of(workload: Workload) -> dict[Path, int | bool]:
    found = (field for pattern in workload.kind.counts for field in find(workload.manifest, pattern))
    return {path: value for path, value in found if amount(value) is not None}


def with_counts(workload: Workload, counts: dict[Path, int | bool]) -> Json:
    """The manifest with these counts, and with no others."""
    wanted = dict.fromkeys(fields_of(workload)) | counts
    values = [(path, value) for path, value in wanted.items() if type(lookup(workload.manifest, path[:-1])) is dict]
    manifest: Json = with_values(workload.manifest, values)
    return manifest


def admission_of(workload: Workload) -> AdmittedCounts | None:
    """None for a kind that has no counts."""
    if not workload.kind.counts:
        return None
    return AdmittedCounts(fields_of(workload), _pods_hash(workload), _metadata_hash(workload))


def has_admitted_metadata(workload: Workload) -> bool:
    return workload.record.counts is not None and workload.record.counts.metadata == _metadata_hash(workload)


def with_metadata_admitted(workload: Workload) -> Json:
    """After a resume or a change of metadata, which is judged with the admitted counts only if the object has them."""
    record = workload.record
    if record.counts is None or record.counts.fields != fields_of(workload):
        return workload.manifest
    renewed = record.counts._replace(metadata=_metadata_hash(workload))
    return applied.write(workload.manifest, record._replace(counts=renewed))


def with_stored_counts_admitted(lowered: Workload) -> Json:
    """Release 0.2 kept a record of what it admitted, but not of the counts. They are noted before they are lost."""
    old = lowered.old
    if old is None or not any(old.record) or old.record.counts is not None or fields_of(old) == fields_of(lowered):
        return lowered.manifest
    return applied.write(lowered.manifest, lowered.record._replace(counts=admission_of(old)))


def at_admitted_counts(workload: Workload) -> Workload | None:
    """None unless it has an admission, and that is still about its pods.

    An edit that was made while traingate was down, or through an earlier release, leaves the old admission behind.
    """
    if (admitted := workload.record.counts) is None:
        return None
    restored = workload.edited(with_counts(workload, dict(admitted.fields)))
    return restored if _pods_hash(restored) == admitted.pods else None


def _metadata_hash(workload: Workload) -> str:
    labels, annotations = (lookup(workload.manifest, ("metadata", field)) or {} for field in ("labels", "annotations"))
    own = {key: value for key, value in annotations.items() if key not in (applied.ANNOTATION[-1], LAST_APPLIED[-1])}
    return applied.long_hash(orjson.dumps([labels, own], option=orjson.OPT_SORT_KEYS))


def _pods_hash(workload: Workload) -> str:
    """It covers what a count multiplies. The API server fills defaults into other fields after the mutating call."""
    pods = []
    for pod_set in workload.each_pod_set():
        containers = [container for field in CONTAINER_LISTS for container in pod_set.spec.get(field) or ()]
        asked = [holder.get("resources") for holder in (pod_set.spec, *containers)]
        amounts = sorted(orjson.dumps(leaf, default=list).decode() for leaf in leaves({"resources": asked}))
        pods.append([pod_set.name, pod_set.pod_count, amounts])
    return applied.long_hash(orjson.dumps(sorted(pods)))
