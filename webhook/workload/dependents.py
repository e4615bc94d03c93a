"""What a workload's controller makes of it: Jobs, Pods, claims, and copies such as a RayJob's cluster."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.caching import once_per_object
from webhook.cluster.interface import JOBS, Resource
from webhook.crds.builtin_kinds import with_job_defaults
from webhook.kinds.model import JobSource, Kind
from webhook.kinds.patterns import Found, find
from webhook.kube.pods import with_pod_defaults
from webhook.paths import Json, Path, lookup, map_at, text_at, with_value
from webhook.workload.additions import whole_template
from webhook.workload.model import RANDOM_SUFFIX, PodSet, Workload, name_from

_ANNOTATIONS = ("metadata", "annotations")


class Jobs(NamedTuple):
    """Those that run one pod set."""

    source: JobSource
    # Where their template stands in the workload's `document`.
    path: Path
    replicas: int
    # The labels that the controller gives each of them and its pods, if their values are known beforehand.
    known_labels: dict[str, str]
    # The annotation that names a node label of which each of them needs one value to itself.
    exclusive_topology: Found | None


class Claim(NamedTuple):
    name: str
    # A pod that mounts this name gets a volume for the claim.
    volume_name: str
    path: Path
    template: Json
    is_per_pod: bool


def jobs_of(workload: Workload, pod_set: PodSet) -> Jobs | None:
    """None if the kind does not run these pods in Jobs."""
    return _jobs_by_path(workload)[pod_set.path]


@once_per_object
def _jobs_by_path(workload: Workload) -> dict[Path, Jobs | None]:
    return {each.path: each.source.job and _jobs(workload, each, each.source.job) for each in workload.pod_sets}


def _jobs(workload: Workload, pod_set: PodSet, source: JobSource) -> Jobs:
    item, path = lookup(workload.defaulted, pod_set.item_path), pod_set.path[: source.depth]
    names = {"name": workload.name, "podSet": pod_set.name, "item": item}
    labels = {key: value.format_map(names) for key, value in source.known_labels.items()}
    count = 1 if source.job_count is None else lookup(item, source.job_count)
    topology = _exclusive_topology(workload, pod_set, source, path)
    return Jobs(source, path, count if type(count) is int else 0, labels, topology)


def _exclusive_topology(workload: Workload, pod_set: PodSet, source: JobSource, job_path: Path) -> Found | None:
    """The Job template's annotation wins over that of the whole object."""
    if (keys := source.exclusive_topology) is None:
        return None
    holders = (job_path, workload.inner_path)
    for holder in holders:
        path = (*holder, *_ANNOTATIONS, keys.annotation)
        if type(value := lookup(workload.defaulted, path)) is str:
            others = (map_at(lookup(workload.defaulted, each), *_ANNOTATIONS) for each in (*holders, pod_set.path))
            return None if any(keys.unless in annotations for annotations in others) else Found(path, value)
    return None


def claims_of(workload: Workload) -> Iterator[Claim]:
    for templates in workload.kind.claim_templates:
        for path, template in find(workload.defaulted, templates.each):
            volume_name = text_at(template, "metadata", "name")
            name = templates.claim_name.format(name=workload.name, template=volume_name)
            yield Claim(name, volume_name, path, template, templates.is_per_pod)


NO_UID = "00000000-0000-0000-0000-000000000000"
_JOB_DOMAIN = "batch.kubernetes.io"
_POD_LABELS: Path = ("spec", "template", "metadata", "labels")


class Made(NamedTuple):
    resource: Resource
    # As the API server would show it to a policy.
    manifest: Json
    # What it is called in a message.
    title: str
    # Where its spec stands in the workload's `document`, and its metadata if it has its own there.
    spec_path: Path
    metadata_path: Path | None
    # The username of the controller that makes it.
    creator: str


def resources_made(workload: Workload) -> list[Resource]:
    """Those that `made_from` can give."""
    has_job_templates = any(source.job is not None and source.job.depth for source in workload.kind.pod_sets)
    dependents = workload.kind.controller.makes if workload.kind.controller else ()
    return [JOBS] * has_job_templates + [
        dependent.resource for dependent in dependents if dependent.copy_of is not None
    ]


def made_from(workload: Workload, resource: Resource, namespace: str) -> Iterator[Made]:
    if resource == JOBS:
        yield from filter(None, (first_job(workload, pod_set, namespace) for pod_set in workload.each_pod_set()))
    dependent = workload.kind.dependent(resource)
    if dependent and dependent.copy_of and (spec := lookup(workload.defaulted, dependent.copy_of)) is not None:
        metadata = _metadata(workload, workload.manifest, f"{workload.name}-{RANDOM_SUFFIX}", namespace)
        manifest = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec}
        yield Made(resource, manifest, f"the {resource.kind} made from it", dependent.copy_of, None, _creator(workload))


def first_job(workload: Workload, pod_set: PodSet, namespace: str, template: Json | None = None) -> Made | None:
    """None unless the pod set has a Job template. A `template` takes the place of that."""
    if (jobs := jobs_of(workload, pod_set)) is None or not jobs.path:
        return None
    template = lookup(workload.defaulted, jobs.path) if template is None else template
    name = workload.kind.pods.owner_name.format(name=workload.name, podSet=pod_set.name)
    job = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "spec": template.get("spec") or {}}
    job["metadata"] = _metadata(workload, template, name, namespace)
    for labels in (("metadata", "labels"), _POD_LABELS) if jobs.known_labels else ():
        job = with_value(job, labels, (lookup(job, labels) or {}) | jobs.known_labels)
    title = f'the Job of {workload.kind.pod_set_noun} "{pod_set.name}"'
    return Made(JOBS, with_job_defaults(job), title, (*jobs.path, "spec"), (*jobs.path, "metadata"), _creator(workload))


def first_pod(workload: Workload, pod_set: PodSet, namespace: str, template: Json | None = None) -> Json:
    """The Pod as a validating policy on the API server would see it. A `template` takes the place of its own."""
    template = whole_template(workload, pod_set) if template is None else template
    identity, names = workload.kind.pods, {"name": workload.name, "podSet": pod_set.name}
    owner_name = identity.owner_name.format_map(names)
    owner = controlling_reference(identity.owner_api_version, identity.owner_kind, owner_name)
    prefix = identity.generate_name.format_map(names)
    metadata = {"name": name_from(prefix), "generateName": prefix, "namespace": namespace, "ownerReferences": [owner]}
    for key in ("labels", "annotations", "finalizers"):
        if value := lookup(template, ("metadata", key)):
            metadata[key] = value
    spec = template.get("spec") or {}
    return with_pod_defaults({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def known_pod_labels(workload: Workload, pod_set: PodSet) -> dict[str, str]:
    """Those that its controllers give the first Pod, as far as their values are known beforehand."""
    if (jobs := jobs_of(workload, pod_set)) is None:
        return {}
    job_name = workload.kind.pods.owner_name.format(name=workload.name, podSet=pod_set.name)
    return jobs.known_labels | dict.fromkeys(("job-name", f"{_JOB_DOMAIN}/job-name"), job_name)


def label_domains(workload: Workload, pod_set: PodSet) -> tuple[str, ...]:
    """Those in which controllers label the Pods. A project of a Kubernetes SIG has its API group in another domain."""
    group = pods_owner(workload).resource.group
    return group, group.replace(".x-k8s.io", ".sigs.k8s.io"), *([_JOB_DOMAIN] if jobs_of(workload, pod_set) else [])


def stand_ins(workload: Workload, pod_set: PodSet) -> list[str]:
    """The texts in the first Job and Pod that the real ones will not have, or not all of them."""
    identity, names, jobs = (
        workload.kind.pods,
        {"name": workload.name, "podSet": pod_set.name},
        jobs_of(workload, pod_set),
    )
    # The zeros are in NO_UID, and in the name of a CronJob's Job.
    texts = [RANDOM_SUFFIX, "-00000000"]
    if jobs is not None and jobs.replicas > 1:
        texts.append(identity.owner_name.format_map(names))
    if jobs is not None and jobs.path and pod_set.pod_count > 1:
        texts.append(identity.generate_name.format_map(names))
    return texts


def title_of_pods(workload: Workload, pod_set: PodSet) -> str:
    return f'pods of {workload.kind.pod_set_noun} "{pod_set.name}"'


def pods_owner(workload: Workload) -> Kind:
    """The kind whose controller makes them. For a TrainJob or a runtime, that is JobSet."""
    return workload.kind.inner.kind if workload.kind.inner else workload.kind


def _metadata(workload: Workload, source: Json, name: str, namespace: str) -> Json:
    owner = pods_owner(workload).resource
    reference = controlling_reference(owner.api_version, owner.kind, workload.name)
    copied = {key: value for key in ("labels", "annotations") if (value := lookup(source, ("metadata", key)))}
    return {"name": name, "namespace": namespace, "ownerReferences": [reference]} | copied


def controlling_reference(api_version: str, kind: str, name: str) -> Json:
    identity = {"apiVersion": api_version, "kind": kind, "name": name, "uid": NO_UID}
    return identity | {"controller": True, "blockOwnerDeletion": True}


def _creator(workload: Workload) -> str:
    controller = pods_owner(workload).controller
    return controller.accounts[0] if controller and controller.accounts else workload.kind.pods.creator
