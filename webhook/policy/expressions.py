"""Compiles the expressions of one policy document, gathering every mistake with its line."""

import functools
from collections.abc import Callable, Iterable

from webhook import view
from webhook.cel import CompileError, Program, Shape, compile_expression
from webhook.cel.loading import compile_with_tree
from webhook.cel.program import DeferredProgram
from webhook.cel.syntax import Expr
from webhook.manifests.document import Document, InputError, InputErrors
from webhook.paths import Path, format_path, lookup
from webhook.policy.field_check import FieldCheck
from webhook.policy.model import RuleInputs

_KIND: Shape = dict.fromkeys(("group", "version", "kind"))
_RESOURCE: Shape = dict.fromkeys(("group", "version", "resource"))
REQUEST: dict[str, Shape] = {
    "kind": _KIND,
    "requestKind": _KIND,
    "resource": _RESOURCE,
    "requestResource": _RESOURCE,
    "userInfo": dict.fromkeys(("username", "uid", "groups", "extra")),
    **dict.fromkeys(("subResource", "requestSubResource", "name", "namespace", "operation", "dryRun", "options")),
}
KUBERNETES_VARIABLES: dict[str, Shape] = {
    "request": REQUEST,
    **dict.fromkeys(("object", "oldObject", "namespaceObject", "authorizer")),
}
POLICY_VARIABLES = KUBERNETES_VARIABLES | {
    "params": None,
    "cluster": None,
    "workload": view.SHAPE,
    "oldWorkload": view.SHAPE,
}

# These variables hold plain JSON.
_DOCUMENTS = ("object", "oldObject", "params")
_VIEWS = ("workload", "oldWorkload")
# These sets hold names as `Program.reads` gives them: `variable`, `variable.field`, or `.field` of any other value.
_COMPARISONS = frozenset({"oldObject", "oldWorkload", *(f"workload.{field}" for field in view.COMPARING_FIELDS)})
_VIEWS_OF_METADATA = frozenset({"workload.parent", "workload.kueue"})
_NEEDING_RUNTIME = frozenset(f"{holder}.{field}" for holder in (*_VIEWS, "") for field in view.FIELDS_NEEDING_RUNTIME)
# Far more often than the view's, these are the fields of a manifest, or the requests of `workload.preemption`.
_NEEDING_RUNTIME -= {".requests", ".volumes"}

# It is given the syntax tree of an expression, and may raise CompileError.
Vet = Callable[[Expr], None]


class Expressions:
    """The compiler of one policy's expressions. It keeps their mistakes until `finish` raises them together.

    It compiles `variables` and `matchConditions` when it is made, since all other expressions depend on them.
    With `checks_fields`, `finish` adds a warning for each field that the schemas do not have. `vet` may refuse an
    expression by its syntax tree. The tests compile each built-in expression, so a run does so only on demand.
    """

    def __init__(
        self,
        document: Document,
        environment: dict[str, Shape],
        checks_fields: bool = True,
        vet: Vet | None = None,
        is_builtin: bool = False,
    ) -> None:
        self._vet, self._is_builtin = vet, is_builtin
        self.document = document
        self._field_check = FieldCheck(document.value, environment) if checks_fields else None
        self._errors: list[InputError] = []
        self.warnings: list[str] = []
        shapes: dict[str, Shape] = {}
        self._environment = environment | {"variables": shapes}
        self.variables: dict[str, Program] = {}
        for path, name in self.entries("variables"):
            program = self.variables[name] = self.required((*path, "expression"))
            shapes[name] = None if is_builtin else program.shape
            if self._field_check:
                self._field_check.name_variable(name, program)
        self.conditions = tuple(
            self.required((*path, "expression"), "bool") for path, _ in self.entries("matchConditions")
        )

    def entries(self, field: str, key: str = "name") -> list[tuple[Path, str]]:
        """The path and name of each entry in a list of the spec."""
        entries: list[tuple[Path, str]] = []
        names: set[str] = set()
        remedy = "keep one" if key == "kind" else "rename one"
        for index, entry in enumerate(lookup(self.document.value, ("spec", field)) or ()):
            name = entry.get(key, f"{field}[{index}]")
            if name in names:
                self.complain(("spec", field, index), f"two {field} are named '{name}'; {remedy}")
            names.add(name)
            entries.append((("spec", field, index), name))
        return entries

    def optional(self, path: Path, returns: str | None = None, each: Program | None = None) -> Program | None:
        """As `required`, or None if the document has no expression at `path`."""
        return self.required(path, returns, each) if lookup(self.document.value, path) else None

    def required(
        self, path: Path, returns: str | None = None, each: Program | None = None, vet: Vet | None = None
    ) -> Program:
        """Compiles the expression at `path`, which must give the CEL type `returns`. `item` is an item of `each`."""
        if self._is_builtin:
            return DeferredProgram(lookup(self.document.value, path), lambda: self._compile(path, returns, each, vet))
        return self._compile(path, returns, each, vet)

    def _compile(self, path: Path, returns: str | None, each: Program | None, vet: Vet | None) -> Program:
        source, environment = lookup(self.document.value, path), self._environment
        if each is not None:
            environment = environment | {"item": each.shape[0] if isinstance(each.shape, list) else None}
        try:
            program, tree = compile_with_tree(source, environment, _DOCUMENTS, vet or self._vet)
            if returns and program.returns not in (None, returns):
                raise CompileError(f"must give a {returns}, but gives {program.returns}")
        except CompileError as error:
            line = self._line(path, source[: error.offset])
            place = format_path(path) if self.document.source.text else _place_in_expression(path, source, error.offset)
            message = f"{place}: {error.message}"
            self._errors.append(InputError(message, self.document.file, line, error.caret(source)))
            # With this stand-in the rest of the policy is still checked. `finish` raises before it could run.
            return compile_expression("null", {})
        if self._field_check:
            self._field_check.check(path, tree, program, each)
        return program

    def inputs(self, *programs: Program | None) -> RuleInputs:
        """What a rule with these expressions reads, which decides what may be excused, and what is unchecked."""
        reads = self._all_reads([*filter(None, programs), *self.conditions])
        names = frozenset(name.rpartition(".")[2] for name in reads if "." in name)
        return RuleInputs(
            compares=not reads.isdisjoint(_COMPARISONS),
            needs_runtime=not reads.isdisjoint(_VIEWS) and not reads.isdisjoint(_NEEDING_RUNTIME),
            reads_spec="object" in reads and not reads.isdisjoint(("object.spec", ".spec")),
            reads_metadata=("object" in reads and not reads.isdisjoint(("object.metadata", ".metadata")))
            or not reads.isdisjoint(_VIEWS_OF_METADATA),
            reads_pointers=not reads.isdisjoint(("item.pointer", ".pointer")),
            field_names=names.union(*(view.SHOWN_FIELDS.get(name, ()) for name in names)),
        )

    def inputs_when_asked(self, *programs: Program | None) -> Callable[[], RuleInputs]:
        return functools.cache(lambda: self.inputs(*programs))

    def complain(self, path: Path, message: str) -> None:
        self._errors.append(self.document.error(path, message))

    def warn(self, path: Path, message: str) -> None:
        self.warnings.append(str(self.document.error(path, message)))

    def finish(self) -> None:
        if self._errors:
            raise InputErrors(self._errors)
        for (path, offset), problem in self._field_check.warnings() if self._field_check else ():
            line = self._line(path, lookup(self.document.value, path)[:offset])
            self.warnings.append(str(InputError(f"{format_path(path)}: {problem}", self.document.file, line)))

    def _all_reads(self, programs: Iterable[Program]) -> frozenset[str]:
        """What the programs read, themselves or through the policy's variables."""
        reads: set[str] = set()
        waiting = list(programs)
        while waiting:
            new = waiting.pop().reads - reads
            reads |= new
            names = (name.removeprefix("variables.") for name in new if name.startswith("variables."))
            waiting += [self.variables[name] for name in names if name in self.variables]
        return frozenset(reads)

    def _line(self, path: Path, before: str) -> int:
        """The file's line at which `before` ends. YAML folds lines, so this counts what is not white space."""
        source = self.document.source
        line, node = source.locate(self.document.root + path)
        if node is None or node.start_mark is None:
            return line
        line = source.first_line + node.start_mark.line
        style = getattr(node, "style", None)
        # These are the characters still to pass. An opening quote is in the file, but not in the expression.
        remaining = _visible_length(before) + (1 if style in ("'", '"') else 0)
        # A block scalar's text starts on the line after its `|` or `>`.
        if style not in ("|", ">"):
            remaining -= _visible_length(source.line_text(line)[node.start_mark.column :])
        while remaining >= 0 and line < source.first_line + node.end_mark.line:
            line += 1
            remaining -= _visible_length(source.line_text(line))
        return line


def _place_in_expression(path: Path, source: str, offset: int) -> str:
    """For an object that came from a cluster, and so has no lines of its own."""
    lines = source[:offset].split("\n")
    return f"{format_path(path)}, line {len(lines)}, column {len(lines[-1]) + 1}"


def _visible_length(text: str) -> int:
    return len("".join(text.split()))
