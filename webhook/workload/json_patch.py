"""JSON Patch (RFC 6902), with the allowances that docs/policies.md describes."""

import itertools
from typing import Any, TypeVar

import orjson

from webhook.cel import EvalError, Meter
from webhook.cel.export import to_json
from webhook.paths import Json, equal, item_name

Patch = list[Json]
T = TypeVar("T")


class _TestFailed(Exception):
    """A `test` operation did not hold, which drops its patch and is no error."""


class _Draft:
    """A document that is edited in place. Each map or list is copied when an operation first leads through it."""

    def __init__(self, document: Json) -> None:
        self.document = document.copy()
        # By their ids. Holding on to them keeps an id from being used again.
        self._copies: dict[int, object] = {}

    def open_way_to(self, parts: list[str]) -> None:
        holder: Any = self.document
        for part in parts[:-1]:
            key = int(part) if type(holder) is list else part
            if type(holder) is dict and holder.get(key) is None:
                return
            if type(holder[key]) not in (dict, list):
                return
            if id(holder[key]) not in self._copies:
                holder[key] = holder[key].copy()
                self._copies[id(holder[key])] = holder[key]
            holder = holder[key]


def apply_patches(document: Json, patches: list[Patch], meter: Meter) -> Json:
    """The result shares with `document` all that no operation leads into. Raises EvalError."""
    if not any(patches):
        return document
    patched = _Draft(document)
    for patch in patches:
        may_be_dropped = any(operation.get("op") == "test" for operation in patch)
        draft = _Draft(patched.document) if may_be_dropped else patched
        try:
            for operation in patch:
                _apply(draft, operation, meter)
        except _TestFailed:
            continue
        patched = draft
    return patched.document


def deep_copy(value: T) -> T:
    try:
        copy: T = orjson.loads(orjson.dumps(value))
    except orjson.JSONEncodeError:
        raise EvalError("the object is nested too deeply to be patched") from None
    return copy


def _apply(draft: _Draft, operation: Json, meter: Meter) -> None:
    import jsonpatch  # Most runs of `check` have no mutation, and so are spared the import.

    document, verb, path = draft.document, operation.get("op"), operation.get("path")
    try:
        if type(path) is not str or not path:
            raise jsonpatch.InvalidJsonPatch("it needs a path below the object's root")
        pointer = jsonpatch.JsonPointer(path)
        present = pointer.resolve(document, None) if pointer.parts[-1] != "-" else None
        if verb == "test":
            if not equal(present, operation.get("value")):
                raise _TestFailed
            return
        if verb == "remove" and present is None:
            return
        if verb == "copy":
            # Copying a value into itself doubles it, so a copy is charged by its size.
            to_json(jsonpatch.JsonPointer(operation.get("from", "")).resolve(document), meter)
        if verb == "move":
            # Taking the value out may shift the items on the way to its new place, so that is done first.
            source = jsonpatch.JsonPointer(operation.get("from", ""))
            value = source.resolve(document)
            if source != pointer and pointer.contains(source):
                raise jsonpatch.JsonPatchConflict("a value cannot be moved into itself")
            draft.open_way_to(source.parts)
            jsonpatch.apply_patch(document, [{"op": "remove", "path": source.path}], in_place=True)
            operation = {"op": "add", "path": path, "value": value}
        draft.open_way_to(pointer.parts)
        if verb == "add":
            holder = _holder_made_if_missing(document, pointer.parts)
            if type(holder) is list and _is_in_effect(operation.get("value"), holder):
                return
        if verb == "replace" and present is None and type(pointer.to_last(document)[0]) is dict:
            operation = operation | {"op": "add"}
        jsonpatch.apply_patch(document, [operation], in_place=True)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError, ValueError) as error:
        # The library's own text can quote the object, env values included.
        reason = str(error) if isinstance(error, jsonpatch.InvalidJsonPatch) else "the object has no such place"
        raise EvalError(f"cannot {verb} {path}: {reason}") from None


def _is_in_effect(value: Any, items: list[Any]) -> bool:
    """Whether adding the value to the list would change nothing but its length.

    A toleration or a volume means the same however often it is listed. A word of a command line does not, and neither
    does a variable that a later one of the same name overrides.
    """
    if type(value) is not dict:
        return False
    for item in reversed(items):
        if equal(item, value):
            return True
        if "value" in value and item_name(value) is not None and item_name(item) == item_name(value):
            return False
    return False


def _holder_made_if_missing(document: Any, parts: list[str]) -> Any:
    for part, following in itertools.pairwise(parts):
        if type(document) is list:
            document = document[int(part)]
        else:
            if type(document) is dict and document.get(part) is None:
                document[part] = [] if following == "-" else {}
            document = document[part]
    return document
