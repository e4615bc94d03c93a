"""The fields of the view that are about a JobSet's spec, whether it is an object's own, a runtime's or a TrainJob's."""

from collections import Counter

from webhook.kinds.model import Provenance
from webhook.paths import Json, Path, lookup
from webhook.view.fields import Field, Located, View, record, require_types, required
from webhook.view.general import spec_path
from webhook.workload.model import RANDOM_SUFFIX

# The way from a replicated job to the spec of its Jobs.
JOB_SPEC: Path = ("template", "spec")

_JOB = record("name", "index", "spec", "jobSpec", "path", "pointer")


def _jobset(view: View) -> Json:
    """It is empty for any other kind, so that all that is read from it is empty too."""
    if view.workload.kind.provenance is not Provenance.ALWAYS_ON:
        return {"replicatedJobs": []}
    spec: Json = lookup(view.workload.defaulted, spec_path(view))
    return spec if spec.get("replicatedJobs") is not None else spec | {"replicatedJobs": []}


def _jobs(view: View) -> list[Json]:
    path, pointer = f"{view['path']}.replicatedJobs", f"{view['pointer']}/replicatedJobs"
    return [
        {
            "name": job["name"],
            "index": index,
            "spec": job,
            "jobSpec": job["template"]["spec"],
            "path": f"{path}[{index}]",
            "pointer": f"{pointer}/{index}",
        }
        for index, job in enumerate(view["jobSet"]["replicatedJobs"])
    ]


def _jobs_by_name(view: View) -> dict[str, Json]:
    jobs: dict[str, Json] = {}
    for job in view["jobs"]:
        jobs.setdefault(job["name"], job)
    return jobs


def _jobset_name(view: View) -> str:
    """A runtime's JobSets are named after their TrainJobs, so the shortest name stands in for those."""
    name: str = "a" if view["isTemplate"] else view["name"]
    return name


def _longest_name(view: View) -> Json:
    """A Job is named <JobSet>-<job>-<index>, and the pod of an Indexed one <Job>-<index>-<five characters>."""
    jobset_name = _jobset_name(view)
    longest = {"job": "", "length": 0, "path": view["path"]}
    for job in view["jobs"]:
        name = f"{jobset_name}-{job['name']}-{job['spec']['replicas'] - 1}"
        # Trainer sets the completions of a runtime's jobs, to 1 or more.
        completions = 1 if view["isTemplate"] else job["jobSpec"].get("completions")
        if job["jobSpec"]["completionMode"] == "Indexed" and completions is not None:
            name += f"-{completions - 1}-{RANDOM_SUFFIX}"
        if (length := len(name)) > longest["length"]:
            longest = {"job": job["name"], "length": length, "path": job["path"]}
    return longest


def _dependencies(view: View) -> list[Located]:
    dependencies = []
    for job in view["jobs"]:
        if "dependsOn" not in job["spec"]:
            continue
        require_types(job["spec"], {"dependsOn": [{"name": str}]})
        for index, other in enumerate(job["spec"]["dependsOn"] or ()):
            path = (*spec_path(view), "replicatedJobs", job["index"], "dependsOn", index)
            name = required(other, "name")
            dependencies.append(Located(path, job=job["name"], jobIndex=job["index"], name=name, spec=other))
    return dependencies


def _failure_rules(view: View) -> list[Located]:
    policy = view["jobSet"].get("failurePolicy") or {}
    rules, earlier_names = [], set()
    for index, rule in enumerate(policy.get("rules") or ()):
        path = (*spec_path(view), "failurePolicy", "rules", index)
        rules.append(Located(path, name=rule["name"], spec=rule, repeatsName=rule["name"] in earlier_names))
        earlier_names.add(rule["name"])
    return rules


def _coordinators(view: View) -> list[Located]:
    """A JobSet has at most one. It is in a list so that a rule with `forEach` passes over JobSets that have none."""
    jobset = view["jobSet"]
    if (coordinator := jobset.get("coordinator")) is None:
        return []
    require_types(jobset, {"coordinator": {"replicatedJob": str, "jobIndex": int, "podIndex": int}})
    job, jobset_name = required(coordinator, "replicatedJob"), _jobset_name(view)
    job_index, pod_index = coordinator.get("jobIndex") or 0, coordinator.get("podIndex") or 0
    subdomain = jobset["network"].get("subdomain") or jobset_name
    return [
        Located(
            (*spec_path(view), "coordinator"),
            job=job,
            target=view["jobsByName"].get(job),
            jobIndex=job_index,
            podIndex=pod_index,
            address=f"{jobset_name}-{job}-{job_index}-{pod_index}.{subdomain}",
        )
    ]


def _volume_claims(view: View) -> list[Located]:
    if not (policies := view["jobSet"].get("volumeClaimPolicies")):
        return []
    require_types(view["jobSet"], {"volumeClaimPolicies": [{"templates": [{"metadata": {"name": str}}]}]})
    templates = {
        (*spec_path(view), "volumeClaimPolicies", policy_index, "templates", index): template
        for policy_index, policy in enumerate(policies)
        for index, template in enumerate(policy.get("templates") or ())
    }
    names = {path: lookup(template, ("metadata", "name")) or "" for path, template in templates.items()}
    uses = Counter(names.values())
    volumes = {volume.get("name") for pod in view["pods"] for volume in pod["spec"].get("volumes") or ()}
    containers = [container["spec"] for container in view["containers"]]
    mounts = {mount.get("name") for container in containers for mount in container.get("volumeMounts") or ()}
    return [
        Located(
            path,
            name=name,
            spec=templates[path],
            generatedName=f"{name}-{_jobset_name(view)}",
            isMounted=name in mounts,
            sharesNameWithClaim=uses[name] > 1,
            sharesNameWithVolume=name in volumes,
        )
        for path, name in names.items()
    ]


_COORDINATOR = record("job", "jobIndex", "podIndex", "address", "path", target=_JOB)
_CLAIM = record("name", "spec", "generatedName", "isMounted", "sharesNameWithClaim", "sharesNameWithVolume", "path")

FIELDS = {
    "jobSet": Field(_jobset, needs_runtime=True),
    "jobs": Field(_jobs, [_JOB], needs_runtime=True),
    "jobsByName": Field(_jobs_by_name, needs_runtime=True),
    "longestName": Field(_longest_name, record("job", "length", "path"), needs_runtime=True),
    "dependencies": Field(_dependencies, [record("job", "jobIndex", "name", "spec", "path")], needs_runtime=True),
    "failureRules": Field(_failure_rules, [record("name", "spec", "repeatsName", "path")], needs_runtime=True),
    "coordinators": Field(_coordinators, [_COORDINATOR], needs_runtime=True),
    "volumeClaims": Field(_volume_claims, [_CLAIM], needs_runtime=True),
}
