"""What a NamespacedPolicy may not be. Its author is not trusted, and every worker has to compile and hold it.

`webhook.engine.tenants` has the limits that apply while it runs.
"""

import orjson

from webhook import view
from webhook.cel import CompileError, EvalError, Shape
from webhook.cel.libraries import regex
from webhook.cel.syntax import Expr
from webhook.cluster.inventory import SECRETS
from webhook.manifests.document import Document, InputError, InputErrors
from webhook.paths import lookup
from webhook.policy.expressions import POLICY_VARIABLES
from webhook.policy.model import ANY_NAMESPACE

KIND = "NamespacedPolicy"
MAX_PER_NAMESPACE = 20
MAX_SPEC_BYTES = 32 * 1024
# Compiling one expression cannot be interrupted, and takes some tens of milliseconds at this length.
MAX_EXPRESSION = 4096

VARIABLES: dict[str, Shape] = POLICY_VARIABLES | dict.fromkeys(("workload", "oldWorkload"), view.TENANTS_SHAPE)
_PLATFORMS_FIELDS = ("appliesPreemptionMode", "restatesCRDRules")


def is_tenants(document: Document) -> bool:
    return bool(document.value["kind"] == KIND)


def namespace_of(document: Document) -> str:
    namespace: str = document.value["metadata"].get("namespace") or ANY_NAMESPACE
    return namespace


def qualified_name(namespace: str, name: str) -> str:
    """No Policy has a colon in its name, so a tenant's can neither replace one nor share its exceptions."""
    return f"{namespace}:{name}"


def check_size(document: Document) -> None:
    """Raises InputErrors."""
    size = len(orjson.dumps(document.value.get("spec")))
    if size > MAX_SPEC_BYTES:
        problem = f"spec has {size:,} bytes, and a {KIND} may have {MAX_SPEC_BYTES:,}; split the policy"
        raise InputErrors([document.error(("spec",), problem)])


def overreach(document: Document) -> list[InputError]:
    """Takes a document that meets its schema."""
    spec, own = document.value["spec"], namespace_of(document)
    errors = [
        document.error(("spec", field), f"only a Policy can have {field}; remove it")
        for field in _PLATFORMS_FIELDS
        if spec.get(field)
    ]
    for index, entry in enumerate(spec.get("reads", ())):
        if (entry["apiVersion"].rpartition("/")[0], entry["kind"]) == SECRETS.identity:
            errors.append(document.error(("spec", "reads", index), f"a {KIND} cannot read Secrets; remove this entry"))
        elif lookup(entry, ("namespace",)) not in (None, own):
            problem = f"a {KIND} reads only its own namespace; remove this key"
            errors.append(document.error(("spec", "reads", index, "namespace"), problem))
    for field in ("matchConditions", "variables", "validations", "mutations"):
        for index, entry in enumerate(spec.get(field, ())):
            for key in (key for key, text in entry.items() if len(text) > MAX_EXPRESSION):
                problem = (
                    f"this has over {MAX_EXPRESSION:,} characters, the limit in a {KIND}; move parts into variables"
                )
                errors.append(document.error(("spec", field, index, key), problem))
    return errors


def check_patterns(tree: Expr) -> None:
    """Raises CompileError before the compiler would build a large regular expression in order to check it."""
    for node in tree.walk():
        if node.kind in ("call", "method") and node.value in regex.FUNCTIONS:
            for pattern in (child for child in node.children[1:2] if child.kind == "literal"):
                try:
                    regex.new_program(str(pattern.value), is_small=True)
                except EvalError as error:
                    raise CompileError(str(error), pattern.offset) from None
