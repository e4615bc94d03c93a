"""What Kubernetes' MutatingAdmissionPolicy and Kyverno's MutatingPolicy share: their list of `mutations`."""

import functools

from webhook.cel.syntax import Expr
from webhook.cluster.interface import TRAINING_KINDS, TRAINJOBS
from webhook.crds.object_schemas import BUILT_INTO_KUBERNETES, schema_of
from webhook.paths import Json, Path, format_path, lookup
from webhook.policy import matching, patch_check
from webhook.policy.expressions import Expressions
from webhook.policy.matching import Route
from webhook.policy.model import Mutation, PatchExpression, PatchType

_KEYS = {PatchType.APPLY_CONFIGURATION: "applyConfiguration", PatchType.JSON_PATCH: "jsonPatch"}
NAME = "mutations"


def compile_mutation(expressions: Expressions, allows_atomic: bool = False, checks_fields: bool = True) -> Mutation:
    """The whole list is one Mutation, because it has its match conditions, its params and its failure in common."""
    spec = expressions.document.value["spec"]
    match = spec["matchConstraints"]
    for index, rule in enumerate(match["resourceRules"]):
        if "DELETE" in rule["operations"]:
            path = ("spec", "matchConstraints", "resourceRules", index, "operations")
            expressions.complain(path, "a deletion cannot be mutated; remove DELETE")
    schemas = _schemas_matched(match) if checks_fields else [{}]
    patches = [_patch(expressions, path, schemas, allows_atomic) for path, _ in expressions.entries("mutations")]
    compiled = tuple(filter(None, patches))
    # Unless it changes the TrainJob itself, all that it could change comes from the runtime.
    needs_runtime = not matching.in_rules(match, Route(TRAINJOBS, "CREATE"), None)
    inputs = expressions.inputs(*(patch.program for patch in compiled))
    return Mutation(NAME, compiled, inputs._replace(needs_runtime=needs_runtime, reads_pointers=False))


def _patch(expressions: Expressions, path: Path, schemas: list[Json], allows_atomic: bool) -> PatchExpression | None:
    entry = lookup(expressions.document.value, path)
    patch_type = PatchType(entry["patchType"])
    key = _KEYS[patch_type]
    if entry.keys() != {"patchType", key}:
        expressions.complain(path, f"{format_path(path)} has patchType {patch_type.value}, so give it {key} alone")
        return None
    place = (*path, key, "expression")
    if patch_type is PatchType.JSON_PATCH:
        return PatchExpression(patch_type, expressions.required(place, "list", vet=patch_check.check_json_patch))
    vet = functools.partial(_vet_apply_configuration, expressions, place, schemas, allows_atomic)
    return PatchExpression(patch_type, expressions.required(place, "map", vet=vet), allows_atomic)


def _vet_apply_configuration(
    expressions: Expressions, path: Path, schemas: list[Json], allows_atomic: bool, tree: Expr
) -> None:
    atomic = patch_check.check_apply_configuration(tree, schemas)
    # Kubernetes takes such a policy, and fails when it runs it, which a failurePolicy of Ignore allows for.
    for problem in () if allows_atomic else atomic:
        expressions.warn(path, problem)


def _schemas_matched(match: Json) -> list[Json]:
    """An empty schema stands for all the kinds that have none here."""
    known = {resource.plural: resource for resource in (*BUILT_INTO_KUBERNETES, *TRAINING_KINDS.values())}
    schemas = []
    for rule in match["resourceRules"]:
        for plural in rule["resources"]:
            is_known = plural in known and known[plural].group in rule["apiGroups"]
            schemas.append(schema_of(known[plural]) if is_known else {})
    return schemas
