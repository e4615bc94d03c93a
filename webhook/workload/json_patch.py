"""What a policy's mutation asks for: JSON Patch (RFC 6902).

A Policy's patch makes missing parents, may remove what is absent, and adds no item twice. A strict one does none of
that, and is applied as the API server applies a MutatingAdmissionPolicy's.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jsonpatch
import orjson

from webhook.cel import EvalError, Meter
from webhook.cel.export import to_json
from webhook.kinds.model import Kind
from webhook.kube import shape
from webhook.paths import Json, equal, item_name

Patch = list[Json]
T = TypeVar("T")


class _TestFailed(Exception):
    """A `test` operation did not hold, which drops its patch and is no error."""


class _CopyOnWrite:
    """A document that is edited in place. Each map or list is copied when an operation first leads through it."""

    def __init__(self, document: Json) -> None:
        self.document = document.copy()
        # By their ids. Holding on to them keeps an id from being used again.
        self._copies: dict[int, object] = {}

    def holder_of(self, parts: list[str], makes_missing: bool = False) -> Any:
        """The map or list that holds the place, ready to be edited. Raises LookupError, TypeError or ValueError."""
        holder: Any = self.document
        for part, following in itertools.pairwise(parts):
            key = _index(part) if type(holder) is list else part
            if makes_missing and type(holder) is dict and holder.get(key) is None:
                holder[key] = [] if following == "-" else {}
            if type(holder[key]) not in (dict, list):
                raise LookupError(part)
            if id(holder[key]) not in self._copies:
                holder[key] = holder[key].copy()
                self._copies[id(holder[key])] = holder[key]
            holder = holder[key]
        return holder


def _index(part: str) -> int:
    if not part.isdecimal() or part != str(int(part)):
        raise ValueError(part)
    return int(part)


def apply_patches(document: Json, patches: list[Patch], meter: Meter, is_strict: bool = False) -> Json:
    """The result shares with `document` all that no operation leads into. Raises EvalError."""
    if not any(patches):
        return document
    patched = _CopyOnWrite(document)
    for patch in patches:
        may_be_dropped = any(operation.get("op") == "test" for operation in patch)
        edited = _CopyOnWrite(patched.document) if may_be_dropped else patched
        try:
            for operation in patch:
                _apply(edited, operation, meter, is_strict)
        except _TestFailed:
            continue
        patched = edited
    return patched.document


def deep_copy(value: T) -> T:
    try:
        copy: T = orjson.loads(orjson.dumps(value))
    except orjson.JSONEncodeError:
        raise EvalError("the object is nested too deeply to be patched") from None
    return copy


def _apply(edited: _CopyOnWrite, operation: Json, meter: Meter, is_strict: bool) -> None:
    verb, path = operation.get("op"), operation.get("path")
    try:
        if type(path) is not str or not path:
            raise jsonpatch.InvalidJsonPatch("it needs a path below the object's root")
        pointer = jsonpatch.JsonPointer(path)
        if is_strict and "/-" in path:
            pointer = _counted_from_the_start(pointer, edited.document, is_added=verb == "add")
        if is_strict and verb == "test":
            # A missing parent is an error, though a missing value only fails the test.
            edited.holder_of(pointer.parts)
        if verb == "test" or (verb == "remove" and not is_strict):
            present = pointer.resolve(edited.document, None) if pointer.parts[-1] != "-" else None
            if verb == "test" and not equal(present, operation.get("value")):
                raise _TestFailed
            if verb == "test" or present is None:
                return
        if verb in ("copy", "move"):
            operation = {"op": "add", "value": _taken_from(edited, operation, pointer, meter)}
        holder = edited.holder_of(pointer.parts, makes_missing=verb == "add" and not is_strict)
        if verb == "add" and not is_strict and type(holder) is list and _is_in_effect(operation.get("value"), holder):
            return
        if verb == "replace" and type(holder) is dict and holder.get(pointer.parts[-1]) is None:
            operation = operation | {"op": "add"}
        if verb in ("add", "replace") and type(holder) is dict and "value" in operation and pointer.parts[-1] != "-":
            # Most operations set a field, and the library would parse each of them three more times.
            holder[pointer.parts[-1]] = operation["value"]
        else:
            _apply_in(holder, pointer.path, operation)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError, ValueError) as error:
        # The library's own text can quote the object, env values included.
        reason = str(error) if isinstance(error, jsonpatch.InvalidJsonPatch) else "the object has no such place"
        raise EvalError(f"cannot {verb} {path}: {reason}") from None


def _counted_from_the_start(pointer: jsonpatch.JsonPointer, document: Json, is_added: bool) -> jsonpatch.JsonPointer:
    """The API server takes -1 for the last item of a list, which for an added item is the place after the others."""
    parts: list[str] = []
    for position, part in enumerate(pointer.parts, 1):
        holder = jsonpatch.JsonPointer.from_parts(parts).resolve(document, None)
        if type(holder) is list and part.startswith("-") and part[1:].isdecimal():
            parts.append(str(len(holder) + int(part) + (is_added and position == len(pointer.parts))))
        else:
            parts.append(part)
    return jsonpatch.JsonPointer.from_parts(parts)


def _apply_in(holder: Any, path: str, operation: Json) -> None:
    """The way to the holder has been walked already, so the library is given only the path's last step."""
    jsonpatch.apply_patch(holder, [operation | {"path": path[path.rindex("/") :]}], in_place=True)


def _taken_from(edited: _CopyOnWrite, operation: Json, target: jsonpatch.JsonPointer, meter: Meter) -> Any:
    """The value of a `copy` or a `move`. Taking it out may shift the items on the way to its new place."""
    source = jsonpatch.JsonPointer(operation.get("from", ""))
    value = source.resolve(edited.document)
    if operation["op"] == "copy":
        # Copying a value into itself doubles it, so a copy is charged by its size.
        return to_json(value, meter)
    if source != target and target.contains(source):
        raise jsonpatch.JsonPatchConflict("a value cannot be moved into itself")
    _apply_in(edited.holder_of(source.parts), source.path, {"op": "remove"})
    return value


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


class Patches(NamedTuple):
    """There is one patch for each item of the mutation's `forEach`."""

    items: list[Patch]
    # What is left of the budget that evaluating and applying them share.
    meter: Meter
    # Whether they were made from `defaults`, and so already say of each field whether it is missing.
    are_defaults: bool = False
    # For a tenant's mutation. It takes the object before and after, and raises EvalError if that goes too far.
    check: Callable[[Json, Json, Kind, Meter], None] | None = None
    is_strict: bool = False

    def applied_to(self, manifest: Json, kind: Kind) -> Json:
        """Raises EvalError or BudgetExceeded."""
        patched = apply_patches(manifest, self.items, self.meter, self.is_strict)
        if patched is not manifest:
            check_patched(patched, kind)
            if self.check:
                self.check(manifest, patched, kind, self.meter)
        return patched


def check_patched(manifest: Json, kind: Kind) -> None:
    try:
        kind.check(manifest)
    except shape.Malformed as error:
        raise EvalError(f"after the patch, {error.describe()}") from None
