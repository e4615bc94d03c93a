"""The `WorkloadKind` kind, in which users describe a kind of their own."""

from collections.abc import Iterator

from webhook.cel import CompileError, compile_expression
from webhook.kinds.building import VARIABLES, Contradiction, build_kinds
from webhook.kinds.loading import builtin_kinds
from webhook.kinds.model import Kind, Provenance
from webhook.kinds.patterns import find, parse_pattern, path_below
from webhook.manifests.document import Document, InputError, InputErrors
from webhook.paths import format_path

# Each place that holds an expression, and the CEL type that it must give, where there is only one.
_EXPRESSIONS = {
    "spec.podSets[*].name": "string",
    "spec.podSets[*].count": "int",
    "spec.podSets[*].leastCount": None,
    "spec.podSets[*].waitsFor": "map",
    "spec.podSets[*].gang.runsInWaves": "bool",
    "spec.podSets[*].isQueued": "bool",
    "spec.podSets[*].addedContainers[*].when": "bool",
    "spec.podSets[*].addedVolumes": "list",
    "spec.podSets[*].gang.minimum": None,
    "spec.podSets[*].gang.needEachOther": "bool",
    "spec.podSets[*].gang.addedTolerations": "list",
    "spec.implied[*].value": None,
    "spec.kueue.takes": "bool",
    "spec.kueue.canTake": "bool",
    "spec.ttls[*].seconds": None,
    "spec.deadlines[*].seconds": None,
}


def compile_kind(document: Document) -> Kind:
    """Takes a document that meets its schema. Raises InputErrors."""
    if errors := [*_identity_errors(document), *_expression_errors(document), *_job_errors(document)]:
        raise InputErrors(errors)
    try:
        (kind,) = build_kinds([document.value["spec"]], Provenance.USERS_OWN)
    except Contradiction as error:
        problem = f"this description takes {error} for two different things, such as a list and a map; check its paths"
        raise InputErrors([document.error(("spec",), problem)]) from None
    return kind


def _identity_errors(document: Document) -> Iterator[InputError]:
    spec = document.value["spec"]
    if document.value["metadata"]["name"] != (name := f"{spec['plural']}.{spec['group']}"):
        yield document.error(("metadata", "name"), f"metadata.name must be that of the CRD, which is '{name}'")
    if any(kind.resource.identity == (spec["group"], spec["kind"]) for kind in builtin_kinds()):
        yield document.error(("spec", "kind"), f"{spec['kind']} is built in and cannot be described again; remove this")


def _expression_errors(document: Document) -> Iterator[InputError]:
    for pattern, returns in _EXPRESSIONS.items():
        for path, source in find(document.value, parse_pattern(pattern)):
            try:
                program = compile_expression(source, VARIABLES)
                if returns and program.returns not in (None, returns):
                    raise CompileError(f"must give a {returns}, but gives {program.returns}")
            except CompileError as error:
                # The commonest slip is a constant name without the quotes that CEL needs.
                hint = f"; for a constant, write \"'{source}'\"" if returns == "string" and source.isalnum() else ""
                message = f"{format_path(path)}: {error.message}{hint}"
                yield InputError(message, document.file, document.line(path), error.caret(source))


def _job_errors(document: Document) -> Iterator[InputError]:
    for path, source in find(document.value, parse_pattern("spec.podSets[*]")):
        if "job" in source:
            template = (*parse_pattern(source["each"]), *parse_pattern(source.get("template", "")))
            if path_below(tuple(map(str, template)), parse_pattern(source["job"]["at"])) != ("spec", "template"):
                problem = "job.at must be the path of the Job template whose spec.template is this pod template"
                yield document.error((*path, "job", "at"), problem)
