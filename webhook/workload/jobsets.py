"""Where things are in a JobSet spec, and the defaults that JobSet gives it."""

from collections.abc import Iterator
from typing import Any

from webhook.paths import Json, Path, lookup, with_value

JOB_SPEC: Path = ("template", "spec")
POD_TEMPLATE: Path = (*JOB_SPEC, "template")
POD_SPEC: Path = (*POD_TEMPLATE, "spec")
CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
# The fields of a pod template that JobSet lets change around a suspension, which is how Kueue places a job.
SCHEDULING_FIELDS: tuple[Path, ...] = (
    ("metadata", "labels"),
    ("metadata", "annotations"),
    ("spec", "nodeSelector"),
    ("spec", "tolerations"),
    ("spec", "schedulingGates"),
)


def jobs_of(spec: Json) -> list[Json]:
    return spec.get("replicatedJobs") or []


def pod_specs(spec: Json) -> Iterator[tuple[str, Path, Json]]:
    """Each replicated job's name, the path from `spec` to its pod spec, and that."""
    for index, job in enumerate(jobs_of(spec)):
        yield job.get("name") or "", ("replicatedJobs", index, *POD_SPEC), lookup(job, POD_SPEC) or {}


def is_scheduling_field(path: Path) -> bool:
    """Whether `path`, from a JobSet spec, lies in one of SCHEDULING_FIELDS."""
    return path[:1] == ("replicatedJobs",) and path[2:5] == POD_TEMPLATE and path[5:7] in SCHEDULING_FIELDS


def _webhook_defaults(spec: Json) -> Iterator[tuple[Path, Any]]:
    """What JobSet's own webhook fills in. It does so on creation only."""
    yield ("successPolicy", "operator"), "All"
    yield ("startupPolicy", "startupPolicyOrder"), "AnyOrder"
    yield ("network", "enableDNSHostnames"), True
    yield ("network", "publishNotReadyAddresses"), True
    for index in range(len(jobs_of(spec))):
        yield ("replicatedJobs", index, *JOB_SPEC, "completionMode"), "Indexed"
        yield ("replicatedJobs", index, *POD_SPEC, "restartPolicy"), "OnFailure"
    for index in range(len(lookup(spec, ("failurePolicy", "rules")) or ())):
        yield ("failurePolicy", "rules", index, "name"), f"failurePolicyRule{index}"
    for index in range(len(spec.get("volumeClaimPolicies") or ())):
        yield ("volumeClaimPolicies", index, "retentionPolicy", "whenDeleted"), "Delete"


def _filled(fields: Json | None, **defaults: Any) -> Json:
    filled = dict(fields or ())
    for key, value in defaults.items():
        if filled.get(key) in (None, ""):
            filled[key] = value
    return filled


def with_defaults(spec: Json) -> Json:
    """The spec with the defaults of JobSet's webhook and CRD. Every job gets the maps down to its pod spec."""
    jobs = []
    for job in jobs_of(spec):
        job = _filled(job, name="", replicas=1, groupName="default")
        job["template"] = template = _filled(job.get("template"))
        template["spec"] = job_spec = _filled(template.get("spec"), completionMode="Indexed")
        job_spec["template"] = pod = _filled(job_spec.get("template"))
        pod["spec"] = _filled(pod.get("spec"), restartPolicy="OnFailure")
        jobs.append(job)
    # With its jobs set aside, since an edit by path would copy the list once for each.
    spec = spec | {"replicatedJobs": []}
    for path, value in _webhook_defaults(spec):
        if lookup(spec, path) in (None, ""):
            spec = with_value(spec, path, value)
    if spec.get("failurePolicy") is not None:
        spec["failurePolicy"] = _filled(spec["failurePolicy"], restartStrategy="Recreate")
    spec["replicatedJobs"] = jobs
    return spec


def with_stored_defaults(spec: Json, stored: Json) -> Json:
    """`spec` with the defaults that `stored` got on creation, which a second apply of the same file arrives without."""
    # The stored jobs in the new order, so that one path serves both.
    by_name = {job.get("name"): job for job in jobs_of(stored)}
    restored, aligned = spec, stored | {"replicatedJobs": [by_name.get(job.get("name")) for job in jobs_of(spec)]}
    for path, value in _webhook_defaults(spec):
        if lookup(spec, path) in (None, "") and lookup(aligned, path) == value:
            restored = with_value(restored, path, value)
    # Removing a whole field passes JobSet's rules; bringing back only its defaults would turn that into an edit.
    for field in restored.keys() - spec.keys():
        if restored[field] != stored.get(field):
            restored = with_value(restored, (field,), None)
    return restored
