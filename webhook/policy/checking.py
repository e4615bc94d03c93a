"""Checks policies and Config against their JSON Schemas, with errors that name the line and the remedy."""

import functools
import os
from collections.abc import Iterator
from typing import Any

import orjson

from webhook.manifests.document import Document, InputError, InputErrors, Source
from webhook.paths import Json, format_path
from webhook.text import suggestion

_TYPES = {
    "object": "a map",
    "array": "a list",
    "string": "a string",
    "boolean": "true or false",
    "integer": "a whole number",
}
_REFERRED_TO = ("admission-policy.json", "binding.json", "kyverno-policy.json", "mutating-admission-policy.json")


@functools.cache
def _schema(file: str) -> Json:
    with open(os.path.join(os.path.dirname(__file__), "schemas", file), "rb") as opened:
        schema: Json = orjson.loads(opened.read())
    return schema


@functools.cache
def _validator(schema: str) -> Any:
    import jsonschema  # noqa: PLC0415 (it is slow to import, and seldom needed)
    import referencing  # noqa: PLC0415 (it comes with jsonschema)

    # One schema may refer to a part of another by the name of its file.
    registry = referencing.Registry().with_contents((file, _schema(file)) for file in _REFERRED_TO)
    return jsonschema.Draft7Validator(_schema(f"{schema}.json"), registry=registry)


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


def title_of(manifest: Json) -> str:
    """What stands in the place of a file's name."""
    metadata = manifest["metadata"]
    return f"{manifest['kind']} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}"


def as_document(manifest: Json) -> Document:
    """The part that its author wrote. Its errors name a path, and neither a file nor a line."""
    metadata = {key: manifest["metadata"].get(key) for key in ("name", "namespace")}
    value = {key: manifest.get(key) for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    return Document(value, Source("", "", first_line=0))
