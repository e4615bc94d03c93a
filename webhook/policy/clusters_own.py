"""The policies that the cluster itself runs on a job's Pods and Jobs, but only once a controller creates those."""

from collections.abc import Iterator, Mapping, Sequence

from webhook.cel import Program
from webhook.cluster.interface import JOBS, PODS, Resource
from webhook.manifests.document import InputError, InputErrors
from webhook.paths import Json, lookup
from webhook.policy import kyverno, matching, mutating, standard
from webhook.policy.checking import as_document, title_of
from webhook.policy.expressions import KUBERNETES_VARIABLES, Expressions
from webhook.policy.matching import Route
from webhook.policy.model import Format, Mutation, Policy, RuleInputs
from webhook.policy.standard import ADMISSION_KINDS, MUTATING, VALIDATING

# A cluster may not have these, and an account that was set up by hand may not be allowed to read them.
OPTIONAL_RESOURCES = (MUTATING.policies, MUTATING.bindings, kyverno.MUTATING_POLICIES)
RESOURCES = (VALIDATING.policies, VALIDATING.bindings, *OPTIONAL_RESOURCES)
_POLICIES = (VALIDATING.policies, MUTATING.policies, kyverno.MUTATING_POLICIES)

_ROUTES = [Route(resource, "CREATE") for resource in (PODS, JOBS)]
# This narrows a policy that is also about other kinds, or about updates.
_CREATION_OF_PODS_AND_JOBS = {
    "resourceRules": [
        {"apiGroups": [resource.group], "apiVersions": ["v1"], "operations": [verb], "resources": [resource.plural]}
        for resource, verb, _ in _ROUTES
    ]
}

Objects = Mapping[Resource, Sequence[Json]]


def manifests_in(objects: Objects) -> Iterator[Json]:
    for resource in _POLICIES:
        yield from objects[resource]


def compile_if_about_pods_or_jobs(manifest: Json) -> Policy | None:
    """Takes one that the API server has accepted. If traingate cannot compile it, it `cannot_run`."""
    matches: tuple[Json, ...] = (lookup(manifest, ("spec", "matchConstraints")) or {},)
    name, own_format = manifest["metadata"]["name"], Format(manifest["kind"])
    policy = Policy(name, "", "", matches, (), {}, (), ignores_errors=False, format=own_format)
    if not matching.may_match_pods_or_jobs(policy):
        return None
    try:
        if own_format.is_kubernetes_own:
            policy = standard.compile_admission_policy(as_document(manifest), is_api_servers=True)
        else:
            policy = kyverno.compile_clusters_own(as_document(manifest))
    except (InputError, InputErrors) as failure:
        error = failure.errors[0] if isinstance(failure, InputErrors) else failure
        policy = policy._replace(cannot_run=f"traingate cannot run {title_of(manifest)} ({error})")
        if own_format.only_mutates:
            policy = policy._replace(mutations=(Mutation(mutating.NAME, (), RuleInputs()),))
            policy = policy._replace(conditions=_conditions_alone(manifest))
    # Its author hears of misspelt fields from the API server.
    matches = (*policy.matches, _CREATION_OF_PODS_AND_JOBS)
    return policy._replace(file=title_of(manifest), matches=matches, warnings=(), is_api_servers=True)


def _conditions_alone(manifest: Json) -> tuple[Program, ...]:
    """They may show that a policy which cannot run would leave a Pod alone. None are given unless all compile."""
    spec = {"matchConditions": lookup(manifest, ("spec", "matchConditions"))}
    expressions = Expressions(as_document(manifest | {"spec": spec}), KUBERNETES_VARIABLES, checks_fields=False)
    try:
        expressions.finish()
    except InputErrors:
        return ()
    return expressions.conditions


def in_force(policy: Policy, manifest: Json, objects: Objects) -> Iterator[Policy]:
    """The policy under each of its bindings. Kyverno's need none."""
    if not policy.format.is_kubernetes_own:
        yield policy
        return
    for binding in objects[ADMISSION_KINDS[manifest["kind"]].bindings]:
        if binding["spec"]["policyName"] == policy.name:
            yield standard.bind(policy, manifest["spec"].get("paramKind"), as_document(binding), params_and_crds=[])
