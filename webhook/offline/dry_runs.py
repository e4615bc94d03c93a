"""Asks a cluster whether it would take the Job and the Pod that each pod set becomes. Only `check --live` does so."""

import re
from collections.abc import Collection, Iterator
from http import HTTPStatus

from webhook.cluster.api import Api, Refused, path_of
from webhook.cluster.interface import JOBS, PODS, ReadFailed, Resource, Unknown
from webhook.deadline import NO_DEADLINE
from webhook.engine import Finding
from webhook.engine.pipeline import facts_as_validated
from webhook.kinds.patterns import find
from webhook.kube.resources import amounts_of
from webhook.offline.simulator import ObjectKey, Simulator, WriteResult
from webhook.paths import Json, Path, lookup, with_value
from webhook.policy.model import WARN
from webhook.preflight.queue.routing import runs_elsewhere
from webhook.preflight.references import mounted_volumes
from webhook.trainjob.model import TrainJob, runtime_problem
from webhook.workload.dependents import first_pod, jobs_of, pods_owner
from webhook.workload.model import PodSet, Workload

DRY_RUN = "dry-run"

_POD_TEMPLATE: Path = ("spec", "template")
_INDEX = "batch.kubernetes.io/job-completion-index"
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_QUOTA = re.compile(r"exceeded quota: \S+ requested: (?P<requested>\S+), used: \S+ limited: (?P<limited>\S+)")
# The API server refuses a Pod if the object that one of these fields names does not exist.
_NAMED_KINDS = {
    "serviceAccountName": "ServiceAccount",
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
}


class DryRuns:
    """`manifests` identifies the objects in the files, which will be applied together."""

    def __init__(self, api: Api, simulator: Simulator, manifests: Collection[ObjectKey]) -> None:
        self._api = api
        self._simulator = simulator
        self._coming = {(key.kind, key.namespace, key.name) for key in manifests}
        self._permissions: dict[tuple[Resource, str], bool] = {}

    def added_to(self, outcome: WriteResult) -> WriteResult:
        """A refusal is only a warning, because the real Job and Pod are created by controllers and not by this user."""
        if not outcome.allowed or (workload := self._running_workload(outcome)) is None:
            return outcome
        findings, unchecked = list(outcome.findings), list(outcome.unchecked)
        namespace = outcome.request.namespace
        for pod_set in workload.pod_sets:
            for resource, manifest, path in _creations(workload, pod_set, namespace):
                try:
                    refusal = self._refusal(resource, namespace, manifest)
                except (Unknown, ReadFailed) as error:
                    unchecked.append(f"a {resource.kind} could not be dry-run: {error}")
                    continue
                if refusal:
                    message = f'the {resource.kind} of {workload.kind.pod_set_noun} "{pod_set.name}": {refusal}'
                    finding = Finding(DRY_RUN, resource.kind.lower(), WARN, message)
                    shown = workload.origin_as_shown(path).path if isinstance(workload, TrainJob) else path
                    findings.append(finding.at(shown))
        return outcome._replace(findings=findings, unchecked=list(dict.fromkeys(unchecked)))

    def _running_workload(self, outcome: WriteResult) -> Workload | None:
        """None unless the write brings new pods to this cluster."""
        request = outcome.request._replace(object=outcome.object)
        if self._simulator.rules.kinds.find(request.resource) is None:
            return None
        facts = facts_as_validated(request, self._simulator.rules, self._simulator.cluster)
        workload = facts.workload
        if workload is None or workload.kind.is_template or runtime_problem(workload):
            return None
        if workload.old is not None and not facts.write.edits_spec:
            return None
        return None if runs_elsewhere(workload, facts.environment) else workload

    def _refusal(self, resource: Resource, namespace: str, manifest: Json) -> str | None:
        """Why the cluster would never take it. Raises Unknown or ReadFailed if the dry run does not tell."""
        if not self._may_create(resource, namespace):
            raise Unknown(f"you may not create {resource.plural} in namespace '{namespace}'")
        path = f"{path_of(resource, resource.versions[0], namespace)}?dryRun=All"
        try:
            self._api.call("POST", path, NO_DEADLINE.reads_end, manifest)
        except Refused as error:
            # The name is found to be taken only after admission has passed.
            if error.status == HTTPStatus.CONFLICT:
                return None
            if not self._is_verdict(error, namespace, manifest):
                raise Unknown(error.reason) from None
            return error.reason
        return None

    def _is_verdict(self, error: Refused, namespace: str, manifest: Json) -> bool:
        """Admission stops at its first objection, so one that will pass leaves the rest unknown."""
        if error.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY):
            return False
        if "does not support dry run" in error.reason or "status unknown for quota" in error.reason:
            return False
        if "exceeded quota" in error.reason:
            return _exceeds_whole_quota(error.reason)
        for field, kind in _NAMED_KINDS.items():
            name = manifest["spec"].get(field)
            is_coming = (kind, namespace, name) in self._coming or (kind, "", name) in self._coming
            if is_coming and name in error.reason and error.reason.endswith("found"):
                return False
        return True

    def _may_create(self, resource: Resource, namespace: str) -> bool:
        if (resource, namespace) not in self._permissions:
            asked = {"verb": "create", "group": resource.group, "resource": resource.plural, "namespace": namespace}
            question = {"spec": {"resourceAttributes": asked}}
            answer = self._api.call("POST", _ACCESS_REVIEWS, NO_DEADLINE.reads_end, question)
            self._permissions[resource, namespace] = lookup(answer, ("status", "allowed")) is True
        return self._permissions[resource, namespace]


def _exceeds_whole_quota(reason: str) -> bool:
    """A quota that is used up for now and one that is too small give the same words."""
    if (match := _QUOTA.search(reason)) is None:
        return False
    requested = amounts_of(dict(re.findall(r"([^,=]+)=([^,]+)", match["requested"])))
    limited = amounts_of(dict(re.findall(r"([^,=]+)=([^,]+)", match["limited"])))
    return any(amount > limited.get(name, amount) for name, amount in requested.items())


def _creations(workload: Workload, pod_set: PodSet, namespace: str) -> Iterator[tuple[Resource, Json, Path]]:
    """Each object to try, with the path of its template."""
    if pod_set.pod_count <= 0:
        return
    pod = first_pod(workload, pod_set, namespace)
    (owner,) = pod["metadata"]["ownerReferences"]
    if volumes := _claim_volumes(workload, pod_set):
        pod = with_value(pod, ("spec", "volumes"), [*(pod["spec"].get("volumes") or ()), *volumes])
    if jobs := jobs_of(workload, pod_set):
        template = with_value(lookup(workload.defaulted, jobs.path), (*_POD_TEMPLATE, "spec"), pod["spec"])
        # A selector of the author's own may rest on labels that the controller adds.
        spec = {key: value for key, value in template["spec"].items() if key not in ("selector", "manualSelector")}
        metadata = {key: lookup(template, ("metadata", key)) for key in ("labels", "annotations")}
        metadata["name"] = owner["name"]
        if jobs.path:
            resource = pods_owner(workload).resource
            identity = {"apiVersion": resource.api_version, "kind": resource.kind, "name": workload.name}
            metadata["ownerReferences"] = [_loosely(owner | identity)]
        # A Job that is in the cluster already has generated labels, which no new one may have.
        if jobs.path or workload.old is None:
            job = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "metadata": metadata, "spec": spec}
            yield JOBS, job, jobs.path
        # Of the pods of an exclusive topology, only the first is admitted before any is on a node.
        pod = with_value(pod, ("metadata", "annotations", _INDEX), "0")
    yield PODS, with_value(pod, ("metadata", "ownerReferences"), [_loosely(owner)]), pod_set.path


def _loosely(owner: Json) -> Json:
    """Kueue's webhooks refuse an object whose controller does not exist, and blocking a deletion takes more rights."""
    return owner | {"controller": False, "blockOwnerDeletion": False}


def _claim_volumes(workload: Workload, pod_set: PodSet) -> list[Json]:
    """The controller adds a volume for each of its claim templates that the pod mounts."""
    lacking = set(mounted_volumes(pod_set.spec)) - {volume.get("name") for volume in pod_set.spec.get("volumes") or ()}
    volumes = []
    for templates in workload.kind.claim_templates:
        for _, template in find(workload.defaulted, templates.each):
            if (name := lookup(template, ("metadata", "name"))) in lacking:
                claim_name = templates.claim_name.format(name=workload.name, template=name)
                volumes.append({"name": name, "persistentVolumeClaim": {"claimName": claim_name}})
    return volumes
