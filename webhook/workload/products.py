"""The whole objects that a controller makes from what a job's author wrote: Jobs from a Job template, and copies."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.apiserver.builtin_kinds import with_job_defaults
from webhook.cluster.interface import JOBS, Resource
from webhook.kinds.model import Kind
from webhook.paths import Json, Path, lookup, with_value
from webhook.workload.made_objects import jobs_of
from webhook.workload.model import PodSet, Workload

NO_UID = "00000000-0000-0000-0000-000000000000"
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
    products = workload.kind.controller.makes if workload.kind.controller else ()
    return [JOBS] * has_job_templates + [product.resource for product in products if product.copy_of is not None]


def made_from(workload: Workload, resource: Resource, namespace: str) -> Iterator[Made]:
    if resource == JOBS:
        yield from filter(None, (first_job(workload, pod_set, namespace) for pod_set in workload.each_pod_set()))
    product = workload.kind.product(resource)
    if product and product.copy_of and (spec := lookup(workload.defaulted, product.copy_of)) is not None:
        metadata = _metadata(workload, workload.manifest, f"{workload.name}-xxxxx", namespace)
        manifest = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec}
        yield Made(resource, manifest, f"the {resource.kind} made from it", product.copy_of, None, _creator(workload))


def first_job(workload: Workload, pod_set: PodSet, namespace: str) -> Made | None:
    """None unless the pod set has a Job template."""
    if (jobs := jobs_of(workload, pod_set)) is None or not jobs.path:
        return None
    template = lookup(workload.defaulted, jobs.path)
    name = workload.kind.pods.owner_name.format(name=workload.name, podSet=pod_set.name)
    job = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "spec": template.get("spec") or {}}
    job["metadata"] = _metadata(workload, template, name, namespace)
    for labels in (("metadata", "labels"), _POD_LABELS) if jobs.known_labels else ():
        job = with_value(job, labels, (lookup(job, labels) or {}) | jobs.known_labels)
    title = f'the Job of {workload.kind.pod_set_noun} "{pod_set.name}"'
    return Made(JOBS, with_job_defaults(job), title, (*jobs.path, "spec"), (*jobs.path, "metadata"), _creator(workload))


def maker_of(workload: Workload) -> Kind:
    """The kind whose controller makes them. For a TrainJob or a runtime, that is JobSet."""
    return workload.kind.inner.kind if workload.kind.inner else workload.kind


def _metadata(workload: Workload, source: Json, name: str, namespace: str) -> Json:
    owner = maker_of(workload).resource
    reference = controlling_reference(owner.api_version, owner.kind, workload.name)
    copied = {key: value for key in ("labels", "annotations") if (value := lookup(source, ("metadata", key)))}
    return {"name": name, "namespace": namespace, "ownerReferences": [reference]} | copied


def controlling_reference(api_version: str, kind: str, name: str) -> Json:
    identity = {"apiVersion": api_version, "kind": kind, "name": name, "uid": NO_UID}
    return identity | {"controller": True, "blockOwnerDeletion": True}


def _creator(workload: Workload) -> str:
    controller = maker_of(workload).controller
    return controller.accounts[0] if controller and controller.accounts else workload.kind.pods.creator
