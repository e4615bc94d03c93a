"""Checks policies and Config against their JSON Schemas and the known kinds, with errors that name the line."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from webhook.cluster.interface import TRAINING_KINDS
from webhook.kinds.loading import builtin_kinds, optional_kinds, resources_by_name
from webhook.kinds.model import Kind, Kinds
from webhook.manifests.document import Document, InputError, InputErrors
from webhook.paths import Path, format_path, lookup
from webhook.policy.config import Config
from webhook.policy.model import ALL_KINDS, Policy
from webhook.text import suggestion

_TYPES = {
    "object": "a map",
    "array": "a list",
    "string": "a string",
    "boolean": "true or false",
    "integer": "a whole number",
}


@functools.cache
def _validator(schema: str) -> Any:
    import jsonschema  # It is slow to import, and a run with only the built-in policies never needs it.

    with open(os.path.join(os.path.dirname(__file__), "schemas", f"{schema}.json"), "rb") as file:
        return jsonschema.Draft7Validator(orjson.loads(file.read()))


def without_nulls(value: Any, keep: tuple[str, ...] = ("params",)) -> Any:
    """An empty key means the same as no key, as in Kubernetes. Under the keys in `keep`, null is a value."""
    if type(value) is dict:
        present = {key: item for key, item in value.items() if item is not None}
        return present | {key: without_nulls(item, keep) for key, item in present.items() if key not in keep}
    if type(value) is list:
        return [without_nulls(item, keep) for item in value]
    return value


def checked(document: Document, schema: str, keep: tuple[str, ...] = ("params",)) -> Document:
    """The document without its nulls. Raises InputErrors unless it meets the named schema in schemas/."""
    document = document._replace(value=without_nulls(document.value, keep))
    errors = [
        error for failure in _validator(schema).iter_errors(document.value) for error in _explain(failure, document)
    ]
    if errors:
        # jsonschema reports each missing key apart, and `_explain` names them all each time.
        distinct = {str(error): error for error in errors}
        raise InputErrors(sorted(distinct.values(), key=lambda error: error.line or 0))
    return document


def _explain(failure: Any, document: Document) -> Iterator[InputError]:
    path, value, wanted = tuple(failure.absolute_path), failure.instance, failure.validator_value
    place = format_path(path) or "the document"
    if failure.validator == "additionalProperties":
        known = failure.schema["properties"]
        for key in value:
            if key not in known:
                yield document.error((*path, key), f"unknown key '{key}' in {place}{suggestion(key, known)}")
    elif failure.validator == "required":
        yield from (document.error(path, f"{place} needs '{key}'") for key in wanted if key not in value)
    elif failure.validator == "enum":
        yield document.error(path, f"{place} cannot be '{value}'{suggestion(str(value), wanted)}")
    elif failure.validator == "type":
        kinds: list[str] = wanted if isinstance(wanted, list) else [wanted]
        remedy = "; put it in quotes" if "string" in kinds and type(value) in (bool, int, float) else ""
        yield document.error(path, f"{place} must be {' or '.join(_TYPES.get(kind, kind) for kind in kinds)}{remedy}")
    elif failure.validator in ("minItems", "minLength"):
        yield document.error(path, f"{place} cannot be empty")
    elif failure.validator == "pattern" and "title" in failure.schema:
        yield document.error(path, f"{place} cannot be '{value}'; give {failure.schema['title']}")
    elif failure.validator == "maxItems":
        yield document.error(path, f"{place} may have at most {wanted} entries")
    else:
        # The message starts by quoting the whole value, and gives the reason at its end.
        yield document.error(path, f"{place}: {failure.message[-200:]}")


def policy_errors(document: Document, own_kinds: Sequence[Kind]) -> list[InputError]:
    """Takes a Policy that meets its schema."""
    return list(_unknown_kinds(document, ("spec", "kinds"), own_kinds, ALL_KINDS))


def idle_warnings(policy: Policy, kinds: Kinds) -> list[str]:
    if policy.namespace and all(kind and not kind.resource.namespaced for kind in map(kinds.named, policy.kinds)):
        problem = f"policy '{policy.name}' does nothing: a {policy.kinds[0]} is in no namespace; make it a Policy"
        return [str(InputError(problem, policy.file))]
    if off := [name for name in policy.kinds if name != ALL_KINDS and kinds.named(name) is None]:
        problem = f"policy '{policy.name}' does nothing for {', '.join(off)}"
        return [str(InputError(f"{problem}; add that to workloadKinds in the Config", policy.file))]
    return []


def check_config(document: Document, own_kinds: Sequence[Kind]) -> None:
    """Takes a Config that meets its schema. Raises InputErrors."""
    errors = list(_unknown_kinds(document, ("workloadKinds",), own_kinds))
    general = Config().controllers.keys()
    for role in (document.value.get("controllers") or {}).keys() - general:
        makers = [kind.controller.name for kind in (*builtin_kinds(), *optional_kinds(), *own_kinds) if kind.controller]
        if role not in makers:
            hint = suggestion(role, {*general, *makers})
            errors.append(document.error(("controllers", role), f"unknown key '{role}' in controllers{hint}"))
    if errors:
        raise InputErrors(errors)


def _unknown_kinds(document: Document, path: Path, own_kinds: Sequence[Kind], *others: str) -> Iterator[InputError]:
    for index, name in enumerate(lookup(document.value, path) or ()):
        if name not in (*others, *TRAINING_KINDS) and name not in (known := resources_by_name(own_kinds)):
            hint = suggestion(name, [each for each in known if ("." in each) == ("." in name)])
            yield document.error((*path, index), f"{format_path((*path, index))} cannot be '{name}'{hint}")
