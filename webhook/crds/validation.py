"""All that the API server would say of a custom resource: its metadata, its structure, and the CRD's CEL rules."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.cel import BudgetExceeded, EvalError, Program
from webhook.cel.syntax import RESERVED
from webhook.cel.times import Duration, Timestamp
from webhook.cel.values import NOTHING, Maybe
from webhook.crds.catalog import RULES, Schema, compiled_rule, pod_spec_schema
from webhook.crds.structure import Inspection, PartWithRules
from webhook.kube.errors import Cause, FieldError
from webhook.kube.names import dns1123_label, dns1123_subdomain, label_value, qualified_name
from webhook.paths import Json, Path, format_path, lookup, parse_path

_STRING: Json = {"type": "string"}
_STRING_MAP: Json = {"type": "object", "additionalProperties": {"type": "string", "nullable": True}}
_LIST_OF_ANY_MAPS: Json = {"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
METADATA: Json = {
    "type": "object",
    "properties": {
        "name": _STRING,
        "generateName": _STRING,
        "namespace": _STRING,
        "uid": _STRING,
        "resourceVersion": _STRING,
        "selfLink": _STRING,
        "creationTimestamp": _STRING,
        "deletionTimestamp": _STRING,
        "generation": {"type": "integer"},
        "deletionGracePeriodSeconds": {"type": "integer"},
        "labels": _STRING_MAP,
        "annotations": _STRING_MAP,
        "finalizers": {"type": "array", "items": _STRING},
        "ownerReferences": _LIST_OF_ANY_MAPS,
        "managedFields": _LIST_OF_ANY_MAPS,
    },
}
# An Inspection passes over an object's own `metadata`, so the metadata is inspected under another key.
_WRAPPER: Json = {"type": "object", "properties": {"fields": METADATA}}
_MAX_ANNOTATION_BYTES = 256 * 1024


def metadata_problems(metadata: object) -> list[FieldError]:
    inspection = Inspection({"fields": metadata}, _WRAPPER)
    problems = [problem._replace(path=("metadata", *problem.path[1:])) for problem in inspection.problems]
    if isinstance(metadata, dict) and all(problem.cause is not Cause.WRONG_TYPE for problem in problems):
        problems += _syntax_problems(metadata)
    return problems


def _syntax_problems(metadata: Json) -> Iterator[FieldError]:
    if metadata.get("name"):
        yield from _first_of(dns1123_subdomain(metadata["name"]), "a name", ("name",))
    else:
        yield FieldError(("metadata", "name"), "name or generateName is required; add one", Cause.MISSING_FIELD)
    if metadata.get("namespace"):
        yield from _first_of(dns1123_label(metadata["namespace"]), "a namespace", ("namespace",))
    for key, value in metadata.get("labels", {}).items():
        yield from _first_of(qualified_name(key), "the key's", ("labels", key))
        yield from _first_of(label_value(value or ""), "a label value", ("labels", key))
    annotations = metadata.get("annotations", {})
    for key in annotations:
        yield from _first_of(qualified_name(key.lower()), "the key's", ("annotations", key))
    if sum(len(f"{key}{value or ''}".encode()) for key, value in annotations.items()) > _MAX_ANNOTATION_BYTES:
        message = "annotations may hold 256 KiB in all; move data elsewhere"
        yield FieldError(("metadata", "annotations"), message, Cause.INVALID_METADATA)


def _first_of(complaints: list[str], subject: str, path: Path) -> Iterator[FieldError]:
    """A format's complaints, such as "must be at most 63 characters", lack the subject of their sentence."""
    if complaints:
        yield FieldError(("metadata", *path), f"{subject} {complaints[0]}", Cause.INVALID_METADATA)


_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}


class Validation(NamedTuple):
    problems: list[FieldError]
    # What could not be checked, in words.
    unchecked: list[str]


def validate(value: Json, old: Json | None, schema: Schema) -> Validation:
    """`value` has its defaults. `old` is the stored object if this is an update."""
    inspection = Inspection(value, schema.root, schema.is_builtin)
    problems = metadata_problems(value.get("metadata")) + inspection.problems
    if old is not None:
        problems = [problem for problem in problems if not _is_ratcheted(problem, value, old, schema.root)]
    unchecked: list[str] = []
    if any(problem.cause.blocks_cel_rules for problem in problems):
        return Validation(problems, unchecked)
    for part in inspection.parts_with_rules:
        old_part = None if old is None else _counterpart(part.path, value, old, schema.root)
        for rule in part.schema[RULES]:
            if (program := compiled_rule(rule["rule"])) is None:
                unchecked.append(f"the CRD's rule for {format_path(part.path) or 'the object'} could not be compiled")
            elif message := _rule_failure(rule, program, part, old_part, schema):
                path = (*part.path, *parse_path(rule.get("fieldPath", "")))
                problems.append(FieldError(path, message, Cause.CEL_RULE))
    return Validation(problems, unchecked)


def unknown_fields_in_template(template: Json, path: Path) -> list[FieldError]:
    """For a kind that has no schema here. Its CRD may differ in what it requires, but no pod has other fields."""
    schema = {"type": "object", "properties": {"metadata": METADATA, "spec": pod_spec_schema()}}
    problems = Inspection(template, schema, is_builtin=True, path=path).problems
    return [problem for problem in problems if problem.cause is Cause.UNKNOWN_FIELD]


def _is_ratcheted(problem: FieldError, value: Json, old: Json, root: Json) -> bool:
    """An update may keep an invalid value that it does not change."""
    if not problem.cause.is_ratcheted:
        return False
    # A missing field is a problem of the map that lacks it.
    path = problem.path[:-1] if problem.cause is Cause.MISSING_FIELD else problem.path
    return bool(lookup(value, path) == _counterpart(path, value, old, root))


def _counterpart(path: Path, value: Any, old: Any, node: Json) -> Any:
    """The part of `old` that corresponds to the part of `value` at `path`, or None."""
    for step in path:
        old = _old_item(step, value, old, node) if isinstance(step, int) else lookup(old, (step,))
        value = lookup(value, (step,))
        node = _child(node, step)
    return old


def _old_item(index: int, items: Any, old_items: Any, node: Json) -> Any:
    """Items are paired by their list's keys. In a list without keys, they are paired only if nothing has changed."""
    if type(old_items) is not list:
        return None
    keys = node.get("x-kubernetes-list-map-keys")
    if not keys:
        return old_items[index] if old_items == items else None
    identity = _identity(lookup(items, (index,)), keys)
    return next((item for item in old_items if _identity(item, keys) == identity), None)


def _identity(item: Any, keys: list[str]) -> list[Any]:
    return [lookup(item, (key,)) for key in keys]


def _child(node: Json, step: Any) -> Json:
    child = node.get("items") if isinstance(step, int) else node.get("properties", {}).get(step)
    child = child or node.get("additionalProperties")
    return child if isinstance(child, dict) else {}


def _rule_failure(rule: Json, program: Program, part: PartWithRules, old: Any, schema: Schema) -> str | None:
    """The message of one of the CRD's rules, or None if the rule holds or does not apply."""
    is_transition_rule = "oldSelf" in program.reads
    if is_transition_rule and old is None and not rule.get("optionalOldSelf"):
        return None
    if not is_transition_rule and part.value == old:
        return None
    # The built-in rules use no escaped names and no formats, so they need the conversion only to compare with oldSelf.
    needs_conversion = is_transition_rule or not schema.is_builtin
    variables = {
        "self": _typed(part.value, part.schema) if needs_conversion else part.value,
        "oldSelf": _typed(old, part.schema),
    }
    if rule["rule"] == "self == oldSelf":
        variables = {name: _unordered(value, part.schema) for name, value in variables.items()}
    if rule.get("optionalOldSelf"):
        variables["oldSelf"] = NOTHING if old is None else Maybe(variables["oldSelf"])
    try:
        if program.evaluate(variables) is True:
            return None
    except (EvalError, BudgetExceeded) as error:
        return f"{error}, in the CRD's rule: {rule.get('message') or rule['rule']}"
    return _message(rule, compiled_rule(rule.get("messageExpression") or ""), variables)


def _message(rule: Json, message_expression: Program | None, variables: Json) -> str:
    try:
        text = message_expression.evaluate(variables) if message_expression else None
    except (EvalError, BudgetExceeded):
        text = None
    if type(text) is str and text.strip():
        return text
    return str(rule.get("message") or f"failed rule: {rule['rule']}")


def _typed(value: Any, node: Json) -> Any:
    """The value as a CRD's rules see it: times parsed, numbers as doubles, and awkward field names also escaped."""
    if type(value) is list:
        return [_typed(item, _child(node, 0)) for item in value]
    if type(value) is dict:
        return _with_escaped_names({key: _typed(item, _child(node, key)) for key, item in value.items()}, node)
    if type(value) is int and node.get("type") == "number":
        return float(value)
    try:
        if type(value) is str and node.get("format") in ("date-time", "duration"):
            return Duration.parse(value) if node["format"] == "duration" else Timestamp.parse(value)
    except EvalError:
        pass
    return value


def _with_escaped_names(fields: Json, node: Json) -> Json:
    if "properties" not in node:
        return fields
    escaped = {re.sub(r"__|[./-]", lambda match: _ESCAPES[match[0]], key): item for key, item in fields.items()}
    return escaped | {f"__{key}__": item for key, item in fields.items() if key in RESERVED}


def _unordered(value: Any, node: Json) -> Any:
    """Keyed lists and sets are equal in any order."""
    if type(value) is dict:
        return {key: _unordered(value[key], _child(node, key)) for key in sorted(value)}
    if type(value) is not list:
        return value
    items = [_unordered(item, _child(node, 0)) for item in value]
    keys = node.get("x-kubernetes-list-map-keys")
    if keys:
        return sorted(items, key=lambda item: repr(_identity(item, keys)))
    return sorted(items, key=repr) if node.get("x-kubernetes-list-type") == "set" else items
