"""The cluster's own ValidatingAdmissionPolicies. The API server runs them on a job's Pods and Jobs, but late."""

from collections.abc import Iterator, Sequence

from webhook.cluster.interface import JOBS, PODS, Resource
from webhook.documents.document import InputErrors
from webhook.paths import Json, lookup
from webhook.policy import matching, standard
from webhook.policy.checking import checked
from webhook.policy.matching import Route
from webhook.policy.model import Format, Policy
from webhook.policy.resources import as_document, title_of

_GROUP, _VERSIONS = "admissionregistration.k8s.io", ("v1",)
ADMISSION_POLICIES = Resource(_GROUP, _VERSIONS, "validatingadmissionpolicies", "ValidatingAdmissionPolicy", False)
BINDINGS = Resource(_GROUP, _VERSIONS, "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", False)

_ROUTES = [Route(resource, "CREATE") for resource in (PODS, JOBS)]
# This narrows a policy that is also about other kinds, or about updates.
_CREATION_OF_PODS_AND_JOBS = {
    "resourceRules": [
        {"apiGroups": [resource.group], "apiVersions": ["v1"], "operations": [verb], "resources": [resource.plural]}
        for resource, verb, _ in _ROUTES
    ]
}


def _stand_in(manifest: Json) -> Policy:
    """It matches what the policy matches, and has no rules."""
    matches = (lookup(manifest, ("spec", "matchConstraints")) or {},)
    name = manifest["metadata"]["name"]
    return Policy(name, "", "", matches, (), {}, (), ignores_errors=False, format=Format.ADMISSION_POLICY)


def compile_if_about_pods_or_jobs(manifest: Json) -> Policy | None:
    """Takes one that the API server has accepted. If traingate cannot compile it, it `cannot_run`."""
    policy = _stand_in(manifest)
    if not any(matching.may_match(policy, route) for route in _ROUTES):
        return None
    try:
        policy = standard.compile_admission_policy(checked(as_document(manifest), "admission-policy"))
    except InputErrors as errors:
        policy = policy._replace(cannot_run=f"traingate cannot run {title_of(manifest)} ({errors.errors[0]})")
    # Its author hears of misspelt fields from the API server.
    matches = (*policy.matches, _CREATION_OF_PODS_AND_JOBS)
    return policy._replace(file=title_of(manifest), matches=matches, warnings=(), is_api_servers=True)


def under_each_binding(policy: Policy, param_kind: Json | None, bindings: Sequence[Json]) -> Iterator[Policy]:
    for binding in bindings:
        if binding["spec"]["policyName"] == policy.name:
            yield standard.bind(policy, param_kind, as_document(binding), params_and_crds=[])
