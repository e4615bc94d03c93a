"""Compiles Kubernetes' own policy format: a ValidatingAdmissionPolicy, its bindings and its params."""

from collections.abc import Sequence

from webhook.cel import Program
from webhook.documents.document import Document, InputErrors
from webhook.paths import Json, lookup
from webhook.policy.expressions import KUBERNETES_VARIABLES, Expressions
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
