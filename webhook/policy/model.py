"""The one compiled form of every policy format."""

import enum
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from webhook.cel import Program
from webhook.cluster.interface import Readable
from webhook.paths import Json, Path

DENY, WARN, AUDIT = "Deny", "Warn", "Audit"
# What Config may do with a policy's mutations, besides WARN and AUDIT.
APPLY = "Apply"
# In `kinds`, this stands for all that are switched on.
ALL_KINDS = "*"
# The namespace of a NamespacedPolicy in a file that names none, and that could so be applied to any.
ANY_NAMESPACE = "*"
# The weakest comes first.
ACTIONS = (AUDIT, WARN, DENY)


def strongest(actions: Iterable[str]) -> str:
    return max(actions, key=ACTIONS.index)


def weaker(first: str, second: str) -> str:
    return first if second == DENY else min(first, second, key=ACTIONS.index)


class Format(enum.Enum):
    """The kind of document that a policy was written as."""

    POLICY = "Policy"
    ADMISSION_POLICY = "ValidatingAdmissionPolicy"
    MUTATING_ADMISSION_POLICY = "MutatingAdmissionPolicy"
    KYVERNO = "ValidatingPolicy"
    KYVERNO_MUTATING = "MutatingPolicy"

    @property
    def is_kubernetes_style(self) -> bool:
        """Whether it selects requests by matchConstraints, and judges each object whole, without naming a field."""
        return self is not Format.POLICY

    @property
    def is_kubernetes_own(self) -> bool:
        return self in (Format.ADMISSION_POLICY, Format.MUTATING_ADMISSION_POLICY)

    @property
    def only_mutates(self) -> bool:
        return self in (Format.MUTATING_ADMISSION_POLICY, Format.KYVERNO_MUTATING)


class RuleInputs(NamedTuple):
    """What a rule's expressions read, with the variables that they use and the policy's match conditions."""

    # It compares old with new, so what it finds is about this update and is never an old violation.
    compares: bool = False
    # For a TrainJob, it needs the runtime.
    needs_runtime: bool = False
    # It reads the `spec` of `object` itself, which differs between a TrainJob and its JobSet.
    reads_spec: bool = False
    # It reads the labels or annotations of the object itself, and not only those of its pods or its namespace.
    reads_metadata: bool = False
    # It reads a pointer into the pod templates.
    reads_pointers: bool = False
    # The name of each field that it reads, of whatever value.
    field_names: frozenset[str] = frozenset()


class Rule(NamedTuple):
    name: str
    # None for a rule that reports each item of its list.
    test: Program | None
    action: str
    message: str
    # Few rules find anything, and asking what the others read would compile them.
    find_inputs: Callable[[], RuleInputs]
    for_each: Program | None = None
    message_program: Program | None = None
    field_program: Program | None = None
    reason: str = "Forbidden"
    # The action for an item that says it is `certain`, where Config makes that another.
    action_if_certain: str | None = None

    @property
    def inputs(self) -> RuleInputs:
        return self.find_inputs()

    @property
    def source(self) -> str:
        program = self.test or self.for_each
        return program.source if program else ""


class PatchType(enum.Enum):
    """What a mutation's expression gives. Each value is the word for it in a policy."""

    # A Policy has these two.
    DEFAULTS = "defaults"
    LENIENT_JSON_PATCH = "jsonPatch"
    # Kubernetes' and Kyverno's policies have these.
    APPLY_CONFIGURATION = "ApplyConfiguration"
    JSON_PATCH = "JSONPatch"


class PatchExpression(NamedTuple):
    type: PatchType
    program: Program
    # Whether an apply configuration may replace an atomic field, as Kyverno's `useServerSideApply` allows.
    allows_atomic: bool = False


class Mutation(NamedTuple):
    """What is recorded, and taken back, as one."""

    name: str
    # A Policy's mutation has one. A policy of another format is a single mutation, with all its expressions.
    patches: tuple[PatchExpression, ...]
    inputs: RuleInputs
    for_each: Program | None = None
    # Whether it is a policy's second run, after all other mutations, which `reinvocationPolicy: IfNeeded` asks for.
    is_reinvocation: bool = False

    @property
    def programs(self) -> list[Program]:
        return [patch.program for patch in self.patches]


class ParamSource(NamedTuple):
    """A binding's paramRef, and the objects of the policy's paramKind that policy folders have."""

    reference: Json
    candidates: tuple[Json, ...]
    api_version: str
    kind: str
    namespaced: bool


class KyvernoException(NamedTuple):
    """A PolicyException of Kyverno's. With no images and no values, it lifts the whole policy."""

    name: str
    conditions: tuple[Program, ...]
    images: tuple[str, ...]
    values: tuple[str, ...]
    # In seconds since 1970.
    expires: float | None

    @property
    def lifts_policy(self) -> bool:
        return not self.images and not self.values

    def has_expired(self) -> bool:
        return self.expires is not None and time.time() > self.expires


class KyvernoTerms(NamedTuple):
    """What Kyverno's policies have that no other format does."""

    # Empty unless it is of a namespaced kind.
    namespace: str
    exceptions: tuple[KyvernoException, ...]
    # Where the pod template stands in each resource that a policy for Pods also covers, by group and plural.
    pod_controllers: Mapping[tuple[str, str], Path]
    judges_stored_objects: bool


class Policy(NamedTuple):
    """A policy of any format. One of Kubernetes' own stands here once for each of its bindings."""

    name: str
    description: str
    file: str
    # Each has the form of matchConstraints, and all must match.
    matches: tuple[Json, ...]
    conditions: tuple[Program, ...]
    variables: dict[str, Program]
    rules: tuple[Rule, ...]
    ignores_errors: bool
    # A Policy's `kinds` and `operations`. A RuleSet turns them into `matches`, since it knows which kinds are on.
    kinds: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    mutations: tuple[Mutation, ...] = ()
    enabled: bool = True
    # Its `spec.action`: the strongest that its rules may take. Below Deny, its mutations are only reported.
    action: str = DENY
    params: Json | None = None
    # Whether pods are patched to their preemption mode wherever this policy is in force.
    applies_preemption_mode: bool = False
    # Whether its denials say better what the CRDs' own CEL rules would, so that `check` leaves those out.
    restates_crd_rules: bool = False
    # The kinds that it may look up with `cluster`, by name.
    reads: Mapping[str, Readable] = {}
    # What is probably a mistake, but does not keep it from loading. Each names its place.
    warnings: tuple[str, ...] = ()
    # What the match conditions read.
    condition_inputs: RuleInputs = RuleInputs()
    # Set for a NamespacedPolicy, whose author is not trusted.
    namespace: str = ""
    format: Format = Format.POLICY
    # The remaining fields are for formats in Kubernetes' style. Only Kubernetes' own have a binding.
    binding: str = ""
    actions: tuple[str, ...] = (DENY,)
    param_source: ParamSource | None = None
    annotations: tuple[tuple[str, Program], ...] = ()
    kyverno: KyvernoTerms | None = None
    # Whether the cluster runs it itself. It is then run here only on what a job will become, and changes no object.
    is_api_servers: bool = False
    # For such a policy, why traingate cannot run it.
    cannot_run: str = ""

    @property
    def own_name(self) -> str:
        """Its `metadata.name`. The `name` of a NamespacedPolicy starts with its namespace."""
        return self.name.removeprefix(f"{self.namespace}:")

    @property
    def mutates(self) -> bool:
        return (bool(self.mutations) and not self.is_api_servers) or self.applies_preemption_mode

    def without_mutations(self) -> "Policy":
        return self._replace(mutations=(), applies_preemption_mode=False)

    def id_of(self, mutation: Mutation) -> str:
        """What the record of a mutated object calls the mutation."""
        under_binding = f"/{self.binding}" if self.binding not in ("", self.name) else ""
        return f"{self.name}{under_binding}/{mutation.name}"
