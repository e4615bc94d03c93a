"""Checks the field names in one policy's expressions against the schemas."""

from collections.abc import Iterator, Mapping

from webhook.cel import Program, Shape, layouts
from webhook.cel.field_names import FieldFinder, UnknownField, unknown_keys
from webhook.cel.layouts import UNKNOWN, Layout, Spot
from webhook.cel.syntax import Node
from webhook.paths import Json, Path
from webhook.policy.variable_layouts import defaults_of_item, defaults_of_object, variable_layouts

# Finding the line and the nearest name of a mistake takes far longer than finding the mistake.
_MAX_WARNINGS = 20


class FieldCheck:
    """It remembers the layout of each expression's result, so no variable and no `forEach` is gone through twice."""

    def __init__(self, policy: Json, environment: Mapping[str, Shape]) -> None:
        self._policys_variables: dict[str, Layout] = {}
        self._variables = variable_layouts(policy, environment)
        # The compiler refuses a variable that the policy does not have.
        self._variables["variables"] = layouts.struct(self._policys_variables, others=UNKNOWN)
        self._results: dict[Program, Layout] = {}
        self._unknown: dict[Spot, UnknownField] = {}
        self._merged: set[tuple[layouts.Form, Layout]] = set()

    def check(self, path: Path, tree: Node, program: Program, each: Program | None) -> None:
        item = layouts.items_of(self._results.get(each, UNKNOWN)) if each else UNKNOWN
        finder = FieldFinder(path, self._variables | {"item": item})
        self._results[program] = finder.layout(tree)
        self._unknown |= {field.spot: field for field in finder.unknown}
        if path[-1] == "defaults":
            target = defaults_of_item(item) if each else defaults_of_object(self._variables["object"])
            self._unknown |= {field.spot: field for field in unknown_keys(self._results[program], target, self._merged)}

    def name_variable(self, name: str, program: Program) -> None:
        self._policys_variables[name] = self._results.get(program, UNKNOWN)

    def warnings(self) -> Iterator[tuple[Spot, str]]:
        unknown = list(self._unknown.values())
        for field in unknown[:_MAX_WARNINGS]:
            yield field.spot, field.describe()
        if rest := unknown[_MAX_WARNINGS:]:
            yield rest[0].spot, f"{len(rest)} more of the fields from here on are unknown; fix the others to see them"
