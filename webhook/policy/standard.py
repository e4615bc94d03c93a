"""Compiles Kubernetes' own policy formats: Validating- and MutatingAdmissionPolicy, with bindings and params."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.cel import Program
from webhook.cluster.interface import Resource
from webhook.manifests.document import Document, InputErrors
from webhook.paths import Json, Path, lookup
from webhook.policy.checking import checked
from webhook.policy.expressions import KUBERNETES_VARIABLES, Expressions
from webhook.policy.model import DENY, WARN, Format, Mutation, ParamSource, Policy, Rule, strongest
from webhook.policy.mutating import compile_mutation
from webhook.policy.native import default_message

_GROUP = "admissionregistration.k8s.io"


class AdmissionKind(NamedTuple):
    """A kind of policy, and the kind of its bindings. The schemas are named as in schemas/."""

    format: Format
    policies: Resource
    bindings: Resource
    policy_schema: str
    binding_schema: str


def _admission_kind(own: Format, versions: tuple[str, ...], policy_schema: str, binding_schema: str) -> AdmissionKind:
    stem = own.value.lower().removesuffix("y")
    policies = Resource(_GROUP, versions, f"{stem}ies", own.value, False)
    bindings = Resource(_GROUP, versions, f"{stem}ybindings", f"{own.value}Binding", False)
    return AdmissionKind(own, policies, bindings, policy_schema, binding_schema)


VALIDATING = _admission_kind(Format.ADMISSION_POLICY, ("v1",), "admission-policy", "binding")
MUTATING = _admission_kind(
    Format.MUTATING_ADMISSION_POLICY, ("v1", "v1beta1", "v1alpha1"), "mutating-admission-policy", "mutating-binding"
)
# By the kind of the policy.
ADMISSION_KINDS = {kind.policies.kind: kind for kind in (VALIDATING, MUTATING)}


def compile_admission_policy(document: Document, is_api_servers: bool = False) -> Policy:
    """The policy before any binding. Raises InputErrors."""
    kind = ADMISSION_KINDS[document.value["kind"]]
    document = checked(document, kind.policy_schema)
    spec = document.value["spec"]
    expressions = Expressions(document, KUBERNETES_VARIABLES | ({"params": None} if "paramKind" in spec else {}))
    policy = Policy(
        name=document.value["metadata"]["name"],
        description="",
        file=document.file,
        matches=(spec["matchConstraints"],),
        conditions=expressions.conditions,
        condition_inputs=expressions.inputs(),
        variables=expressions.variables,
        rules=tuple(_rule(expressions, path, name) for path, name in expressions.entries("validations")),
        ignores_errors=spec.get("failurePolicy") == "Ignore",
        format=kind.format,
    )
    if kind is VALIDATING:
        policy = policy._replace(annotations=audit_annotations(expressions, policy.rules))
    else:
        # The cluster's Pods may have fields that are newer than our schemas.
        mutation = compile_mutation(expressions, checks_fields=not is_api_servers)
        # The API server runs such a policy again after any change, even the policy's own.
        again = (mutation._replace(name="reinvocation", is_reinvocation=True),)
        policy = policy._replace(mutations=(mutation, *(again if spec["reinvocationPolicy"] == "IfNeeded" else ())))
    expressions.finish()
    return policy._replace(warnings=tuple(expressions.warnings))


def _rule(expressions: Expressions, path: Path, name: str) -> Rule:
    validation = lookup(expressions.document.value, path)
    test = expressions.required((*path, "expression"), "bool")
    message = expressions.optional((*path, "messageExpression"), "string")
    rule = Rule(name, test, DENY, default_message(validation), expressions.inputs_when_asked(test))
    return rule._replace(message_program=message, reason=validation.get("reason", "Invalid"))


def audit_annotations(expressions: Expressions, rules: Sequence[Rule | Mutation]) -> tuple[tuple[str, Program], ...]:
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
    actions, reference = tuple(spec.get("validationActions", policy.actions)), spec.get("paramRef")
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
