"""Compiles Kubernetes' own policy format: a ValidatingAdmissionPolicy, its bindings and its params."""

from collections.abc import Iterator, Sequence

from webhook.cel import Program
from webhook.cluster.interface import JOBS, PODS, Resource
from webhook.manifests.document import Document, InputErrors
from webhook.paths import Json, lookup
from webhook.policy import matching
from webhook.policy.checking import as_document, checked, title_of
from webhook.policy.expressions import KUBERNETES_VARIABLES, Expressions
from webhook.policy.matching import Route
from webhook.policy.model import DENY, WARN, Format, ParamSource, Policy, Rule, strongest
from webhook.policy.native import default_message


def compile_admission_policy(document: Document) -> Policy:
    """The policy before any binding. Takes a document that meets its schema; raises InputErrors."""
    spec = document.value["spec"]
    expressions = Expressions(document, KUBERNETES_VARIABLES | ({"params": None} if "paramKind" in spec else {}))
    rules = []
    for path, name in expressions.entries("validations"):
        validation = lookup(document.value, path)
        test = expressions.required((*path, "expression"), "bool")
        message = expressions.optional((*path, "messageExpression"), "string")
        rule = Rule(name, test, DENY, default_message(validation), expressions.inputs_when_asked(test))
        rules.append(rule._replace(message_program=message, reason=validation.get("reason", "Invalid")))
    annotations = audit_annotations(expressions, rules)
    expressions.finish()
    return Policy(
        name=document.value["metadata"]["name"],
        description="",
        file=document.file,
        matches=(spec["matchConstraints"],),
        conditions=expressions.conditions,
        condition_inputs=expressions.inputs(),
        variables=expressions.variables,
        rules=tuple(rules),
        ignores_errors=spec.get("failurePolicy") == "Ignore",
        warnings=tuple(expressions.warnings),
        format=Format.ADMISSION_POLICY,
        annotations=annotations,
    )


def audit_annotations(expressions: Expressions, rules: Sequence[Rule]) -> tuple[tuple[str, Program], ...]:
    """Each with its key. A policy needs one of them if it has no rules."""
    annotations = tuple(
        (key, expressions.required((*path, "valueExpression")))
        for path, key in expressions.entries("auditAnnotations", "key")
    )
    if not rules and not annotations:
        expressions.complain(("spec",), "this policy does nothing; add validations or auditAnnotations")
    return annotations


def bind(policy: Policy, param_kind: Json | None, binding: Document, params_and_crds: list[Json]) -> Policy:
    """The policy under one binding. `params_and_crds` are those of all policy folders. Raises InputErrors."""
    spec = binding.value["spec"]
    actions, reference = tuple(spec["validationActions"]), spec.get("paramRef")
    if DENY in actions and WARN in actions:
        raise InputErrors([binding.error(("spec", "validationActions"), "Deny and Warn exclude each other; keep one")])
    if reference is not None and bool(reference.get("name")) == ("selector" in reference):
        raise InputErrors([binding.error(("spec", "paramRef"), "paramRef needs either name or selector")])
    return policy._replace(
        binding=binding.value["metadata"]["name"],
        actions=actions,
        matches=(*policy.matches, spec.get("matchResources", {})),
        rules=tuple(rule._replace(action=strongest(actions)) for rule in policy.rules),
        param_source=_param_source(reference, param_kind, params_and_crds) if reference and param_kind else None,
    )


def is_param(manifest: Json, param_kind: Json) -> bool:
    return (manifest["apiVersion"], manifest["kind"]) == (param_kind["apiVersion"], param_kind["kind"])


def is_crd_of(manifest: Json, param_kind: Json) -> bool:
    defined = lookup(manifest, ("spec", "group")), lookup(manifest, ("spec", "names", "kind"))
    wanted = param_kind["apiVersion"].rpartition("/")[0], param_kind["kind"]
    return manifest["kind"] == "CustomResourceDefinition" and defined == wanted


def _param_source(reference: Json, param_kind: Json, params_and_crds: list[Json]) -> ParamSource:
    """There is no API server to say whether the kind is namespaced, so without its CRD that is inferred."""
    candidates = sorted(
        (item for item in params_and_crds if is_param(item, param_kind)), key=lambda item: item["metadata"]["name"]
    )
    if crd := next((item for item in params_and_crds if is_crd_of(item, param_kind)), None):
        namespaced = crd["spec"].get("scope") != "Cluster"
    elif param_kind["kind"] in ("ConfigMap", "Secret") or reference.get("namespace"):
        namespaced = True
    else:
        namespaced = any(item["metadata"].get("namespace") for item in candidates)
    return ParamSource(reference, tuple(candidates), param_kind["apiVersion"], param_kind["kind"], namespaced)


# The cluster's own ValidatingAdmissionPolicies. The API server runs them on a job's Pods and Jobs, but late.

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
        policy = compile_admission_policy(checked(as_document(manifest), "admission-policy"))
    except InputErrors as errors:
        policy = policy._replace(cannot_run=f"traingate cannot run {title_of(manifest)} ({errors.errors[0]})")
    # Its author hears of misspelt fields from the API server.
    matches = (*policy.matches, _CREATION_OF_PODS_AND_JOBS)
    return policy._replace(file=title_of(manifest), matches=matches, warnings=(), is_api_servers=True)


def under_each_binding(policy: Policy, param_kind: Json | None, bindings: Sequence[Json]) -> Iterator[Policy]:
    for binding in bindings:
        if binding["spec"]["policyName"] == policy.name:
            yield bind(policy, param_kind, as_document(binding), params_and_crds=[])
