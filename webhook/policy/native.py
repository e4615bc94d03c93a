"""The `Policy` and `NamespacedPolicy` kinds."""

from collections.abc import Collection

from webhook.cel import CompileError
from webhook.cel.syntax import Expr
from webhook.cluster.interface import Readable, Selection
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.manifests.document import Document, InputErrors
from webhook.paths import Json, Path, lookup
from webhook.policy import tenants
from webhook.policy.expressions import POLICY_VARIABLES, Expressions
from webhook.policy.model import ANY_NAMESPACE, DENY, Mutation, PatchExpression, PatchType, Policy, Rule
from webhook.text import nearest, shorten


def declared_reads(spec: Json) -> dict[str, Readable]:
    entries = spec.get("reads", ())
    return {
        own["kind"]: Readable(own["apiVersion"], own["kind"], Selection(own.get("namespace", ""))) for own in entries
    }


def check_lookups(tree: Expr, declared: Collection[str]) -> None:
    """Raises CompileError for a kind that is written out and not declared. Any other is checked when it is read."""
    for node in tree.walk():
        if node.kind != "method" or node.value not in ("get", "list") or len(node.children) < 2:
            continue
        receiver, kind = node.children[:2]
        is_lookup = (receiver.kind, receiver.value, kind.kind) == ("name", "cluster", "literal")
        if is_lookup and kind.value not in declared:
            name = shorten(str(kind.value), 100)
            close = nearest(name, declared)
            remedy = f"did you mean '{close}'?" if close else f"add {{apiVersion: ..., kind: {name}}} to spec.reads"
            raise CompileError(f"'{name}' is not among the kinds that this policy reads; {remedy}", kind.offset)


# A policy that names no kinds was written for these, so a kind that is added later never joins them.
_DEFAULT_KINDS = ("JobSet", "TrainJob", "TrainingRuntime", "ClusterTrainingRuntime")


def compile_policy(document: Document, is_builtin: bool = False, deadline: Deadline = NO_DEADLINE) -> Policy:
    """Takes a document that meets its schema. Raises InputErrors."""
    spec = document.value["spec"]
    name, reads = document.value["metadata"]["name"], declared_reads(spec)
    tenant = tenants.namespace_of(document) if tenants.is_tenants(document) else ""
    if tenant and (errors := tenants.overreach(document)):
        raise InputErrors(errors)

    def vet(tree: Expr) -> None:
        deadline.check()
        check_lookups(tree, reads)
        if tenant:
            tenants.check_patterns(tree)

    variables = tenants.VARIABLES if tenant else POLICY_VARIABLES
    expressions = Expressions(document, variables, checks_fields=not is_builtin, vet=vet, is_builtin=is_builtin)
    expressions.entries("reads", "kind")
    rules = tuple(_rule(expressions, path, name) for path, name in expressions.entries("validations"))
    mutations = tuple(_mutation(expressions, path, name) for path, name in expressions.entries("mutations"))
    operations = spec.get("operations", ["CREATE", "UPDATE"])
    applies_mode = spec.get("appliesPreemptionMode", False)
    if not rules and not mutations and not applies_mode:
        expressions.complain(("spec",), "this policy does nothing; add validations or mutations")
    if mutations and "CREATE" not in operations:
        expressions.complain(("spec", "operations"), "mutations must run on creation; add CREATE to operations")
    if tenant == ANY_NAMESPACE:
        expressions.warn(("metadata",), "this has no namespace, so it applies in the namespace of each object")
    elif not tenant and (namespace := document.value["metadata"].get("namespace")):
        remedy = f"for '{namespace}' alone, make it a NamespacedPolicy"
        expressions.warn(
            ("metadata", "namespace"), f"a Policy ignores metadata.namespace and applies everywhere; {remedy}"
        )
    expressions.finish()
    return Policy(
        name=tenants.qualified_name(tenant, name) if tenant else name,
        description=spec.get("description", "").strip(),
        file=document.file,
        matches=(),
        conditions=expressions.conditions,
        condition_inputs=expressions.inputs(),
        variables=expressions.variables,
        rules=rules,
        ignores_errors=spec.get("failurePolicy") == "Ignore",
        kinds=tuple(spec.get("kinds", _DEFAULT_KINDS)),
        operations=tuple(operations),
        mutations=mutations,
        enabled=spec.get("enabled", True),
        action=spec.get("action", DENY),
        params=spec.get("params", {}),
        applies_preemption_mode=applies_mode,
        restates_crd_rules=spec.get("restatesCRDRules", False),
        reads=reads,
        namespace=tenant,
        warnings=tuple(expressions.warnings),
    )


def default_message(validation: dict[str, str]) -> str:
    if message := validation.get("message", "").strip():
        return message
    return f"failed expression: {validation['expression'].strip()}" if "expression" in validation else ""


def _rule(expressions: Expressions, path: Path, name: str) -> Rule:
    validation = lookup(expressions.document.value, path)
    if "report" in validation:
        if "forEach" in validation or "expression" in validation:
            expressions.complain((*path, "report"), "report takes the place of forEach and expression; keep one form")
        each, test = expressions.optional((*path, "report"), "list"), None
    else:
        each = expressions.optional((*path, "forEach"), "list")
        test = expressions.required((*path, "expression"), "bool", each)
    return Rule(
        name=name,
        test=test,
        action=validation.get("action", DENY),
        message=default_message(validation),
        find_inputs=expressions.inputs_when_asked(each, test),
        for_each=each,
        message_program=expressions.optional((*path, "messageExpression"), "string", each),
        field_program=expressions.optional((*path, "fieldPath"), "string", each),
    )


def _mutation(expressions: Expressions, path: Path, name: str) -> Mutation:
    each = expressions.optional((*path, "forEach"), "list")
    mutation = lookup(expressions.document.value, path)
    if "defaults" not in mutation:
        patch = expressions.required((*path, "jsonPatch"), "list", each)
        return Mutation(
            name, (PatchExpression(PatchType.LENIENT_JSON_PATCH, patch),), expressions.inputs(each, patch), each
        )
    if "jsonPatch" in mutation:
        expressions.complain(
            (*path, "defaults"), "defaults takes the place of jsonPatch; keep one, or use two mutations"
        )
    item = each.shape[0] if each and isinstance(each.shape, list) else None
    if isinstance(item, dict) and "pointer" not in item:
        problem = "defaults cannot go into these items; use workload.pods, workload.containers or workload.jobs"
        expressions.complain((*path, "forEach"), problem)
    defaults = expressions.required((*path, "defaults"), "map", each)
    # The item's pointer says where they go, though the expression does not read it.
    inputs = expressions.inputs(each, defaults)._replace(reads_pointers=each is not None)
    return Mutation(name, (PatchExpression(PatchType.DEFAULTS, defaults),), inputs, each)
