"""Where things are in the JobSet that Trainer writes."""

from webhook.paths import Json, Path

# From a replicated job.
JOB_SPEC: Path = ("template", "spec")
POD_TEMPLATE: Path = (*JOB_SPEC, "template")
POD_SPEC: Path = (*POD_TEMPLATE, "spec")


def jobs_of(spec: Json) -> list[Json]:
    return spec.get("replicatedJobs") or []
