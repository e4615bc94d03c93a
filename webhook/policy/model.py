"""The one compiled form of both policy formats."""

from typing import NamedTuple

from webhook.cel import Program
from webhook.paths import Json

DENY, WARN, AUDIT = "Deny", "Warn", "Audit"
# Weakest first.
ACTIONS = (AUDIT, WARN, DENY)


def weaker(first: str, second: str) -> str:
    return first if second == DENY else min(first, second, key=ACTIONS.index)


class Reach(NamedTuple):
    """What a rule looks at, its variables and the policy's conditions included."""

    # It compares old with new, so what it finds is about this update and is never an old violation.
    old: bool = False
    # For a TrainJob, it needs the runtime.
    runtime: bool = False
    # It reads `object` or `request`, and so may judge a TrainJob and its JobSet differently.
    manifest: bool = False
    # It reads a pointer into the pod templates, which a TrainJob does not have.
    templates: bool = False


class Rule(NamedTuple):
    name: str
    test: Program
    action: str
    message: str
    reach: Reach
    for_each: Program | None = None
    message_program: Program | None = None
    field_program: Program | None = None
    reason: str = "Forbidden"


class Mutation(NamedTuple):
    name: str
    patch: Program
    reach: Reach
    for_each: Program | None = None


class ParamSource(NamedTuple):
    """A binding's paramRef, and the objects of the policy's paramKind."""

    reference: Json
    candidates: tuple[Json, ...]
    kind: str
    namespaced: bool


class Policy(NamedTuple):
    """A Policy, or a ValidatingAdmissionPolicy with one of its bindings."""

    name: str
    description: str
    file: str
    # In the form of matchConstraints. All must match.
    matches: tuple[Json, ...]
    conditions: tuple[Program, ...]
    variables: dict[str, Program]
    rules: tuple[Rule, ...]
    ignores_errors: bool
    mutations: tuple[Mutation, ...] = ()
    enabled: bool = True
    params: Json | None = None
    # Set for a ValidatingAdmissionPolicy only.
    binding: str = ""
    actions: tuple[str, ...] = (DENY,)
    param_source: ParamSource | None = None
    annotations: tuple[tuple[str, Program], ...] = ()
