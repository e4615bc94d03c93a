"""Finds the base or the patch that wrote a field of an object that Kustomize built."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import re2
import yaml

from webhook.manifests import reading
from webhook.manifests.document import Document, InputError, Place, Source
from webhook.offline.rendering.builds import RenderOptions
from webhook.offline.rendering.kustomize import Kustomization, KustomizePatch
from webhook.paths import Json, Path, item_name, lookup, pointer_parts

_NAME = ("metadata", "name")


class _Match(NamedTuple):
    """How far a written value follows a path of the rendered object."""

    # The part of the path that is written, with the indexes that it has there.
    path: Path
    is_whole: bool
    value: Any


def _follow(written: Any, rendered: Any, path: Path) -> _Match:
    """A list item goes by its name if it has one, since a patch lists only the items that it changes."""
    followed: Path = ()
    for step in path:
        rendered = lookup(rendered, (step,))
        if type(written) is list and (name := item_name(rendered)) is not None:
            step = next((index for index, item in enumerate(written) if item_name(item) == name), -1)
        child = lookup(written, (step,))
        if child is None:
            return _Match(followed, False, written)
        written = child
        followed = (*followed, step)
    return _Match(followed, True, written)


class SourceFiles:
    """Reads each base and patch once, and only when a report needs it."""

    def __init__(self, settings: RenderOptions) -> None:
        self.display = settings.display
        self._documents: dict[str, list[Document]] = {}
        self._objects: dict[str, dict[str, dict[str, Document]]] = {}

    def documents(self, file: str) -> list[Document]:
        if file not in self._documents:
            try:
                self._documents[file] = reading.read_documents(self.display(file), reading.read_bytes(file))
            except InputError:
                self._documents[file] = []
        return self._documents[file]

    def original(self, file: str, manifest: Json) -> Document | None:
        """The object of the file that became `manifest`, which may have gained a prefix and a suffix to its name."""
        if file not in self._objects:
            self._objects[file] = {}
            for document in self.documents(file):
                try:
                    for item in reading.unwrap(document):
                        self._objects[file].setdefault(item.value["kind"], {})[str(lookup(item.value, _NAME))] = item
                except InputError:
                    continue
        by_name = self._objects[file].get(str(manifest.get("kind")), {})
        name = str(lookup(manifest, _NAME))
        if name in by_name:
            return by_name[name]
        candidates = [written for written in by_name if written in name or len(by_name) == 1]
        return by_name[max(candidates, key=len)] if candidates else None

    def patch_documents(self, patch: KustomizePatch) -> list[Document]:
        if patch.file:
            return self.documents(patch.file)
        text = lookup(patch.listed_in.value, patch.path)
        location = patch.listed_in.source.locate(patch.path)
        if type(text) is not str or not isinstance(location.node, yaml.ScalarNode):
            return []
        file = self.display(patch.listed_in.file)
        try:
            documents = reading.read_documents(file, text.encode())
        except InputError:
            return []
        # Only a literal block keeps its lines. Any other style is placed on the line of its key.
        if location.node.style != "|":
            return [document._replace(source=Source(file, "", location.line)) for document in documents]
        return [
            document._replace(source=Source(file, document.source.text, document.source.first_line + location.line))
            for document in documents
        ]

    def may_patch(self, patch: KustomizePatch, kind: str) -> bool:
        """Whether the patch could apply to an object of the kind. It could if it is missing."""
        targets = [patch.target or _own_target(document.value) for document in self.patch_documents(patch)]
        return any(
            _selects({"kind": target.get("kind")}, {}, {"kind": kind}) for target in targets or [patch.target or {}]
        )


class OverlayProvenance:
    def __init__(self, files: SourceFiles, tree: list[Kustomization], origin: str) -> None:
        self._files = files
        self._tree = tree
        self.origin = origin

    @functools.cached_property
    def folder(self) -> str:
        return self._files.display(self._tree[-1].folder)

    def place(self, document: Document, path: Path) -> Place:
        manifest = document.value
        original = self._files.original(self.origin, manifest) if self.origin else None
        if original is None:
            return self._overlay()
        if not path:
            return original.place()
        value = lookup(manifest, path)
        in_base = _follow(original.value, manifest, path)
        if in_base.is_whole and in_base.value == value:
            return original.place(in_base.path)
        for patch in reversed([patch for part in self._tree for patch in part.patches]):
            for place in self._places_in(patch, original.value, manifest, path):
                return place
        if value is None or (in_base.is_whole and type(value) in (dict, list)):
            return original.place(in_base.path)
        # A transformer such as `images` or `labels` wrote the value, and the base's line would show another.
        return self._overlay()

    def _overlay(self) -> Place:
        return Place(self._files.display(self._tree[-1].file), 1)

    def _places_in(self, patch: KustomizePatch, original: Json, manifest: Json, path: Path) -> Iterator[Place]:
        """The lines of the patch that give the field its value, the last one first."""
        value = lookup(manifest, path)
        for document in reversed(self._files.patch_documents(patch)):
            if not _selects(patch.target or _own_target(document.value), original, manifest):
                continue
            if type(document.value) is list:
                yield from _places_in_operations(document, manifest, path)
            elif (match := _follow(document.value, manifest, path)).is_whole and _explains(match.value, value):
                yield document.place(match.path)


def _own_target(patch: Any) -> Json:
    """A strategic merge patch with no target applies to the object that it names."""
    return {"kind": lookup(patch, ("kind",)), "name": re.escape(str(lookup(patch, _NAME)))}


def _selects(target: Json, original: Json, manifest: Json) -> bool:
    """Label selectors are not evaluated. A patch counts only if it also holds the field's value."""
    names = (str(lookup(original, _NAME)), str(lookup(manifest, _NAME)))
    try:
        has_name = any(re2.fullmatch(str(target.get("name") or ".*"), name) for name in names)
        return has_name and bool(re2.fullmatch(str(target.get("kind") or ".*"), manifest["kind"]))
    except re2.error:
        return False


def _explains(written: Any, value: Any) -> bool:
    """A map or a list may have been merged with the base's, so only a scalar can be compared."""
    return type(written) is type(value) if type(value) in (dict, list) else bool(written == value)


def _places_in_operations(document: Document, manifest: Json, path: Path) -> Iterator[Place]:
    """The operations of a JSON patch that write the field, something around it, or something in it."""
    value = lookup(manifest, path)
    for index, operation in reversed(list(enumerate(document.value))):
        pointer = lookup(operation, ("path",))
        if type(pointer) is not str or operation.get("op") == "test":
            continue
        tokens = pointer_parts(pointer)
        # `-` stands for the end of a list, wherever that was.
        if not all(token in (str(step), "-") for token, step in zip(tokens, path, strict=False)):
            continue
        if len(tokens) > len(path) or "value" not in operation:
            yield document.place((index,))
            continue
        outer, inner = path[: len(tokens)], path[len(tokens) :]
        match = _follow(operation["value"], lookup(manifest, outer), inner)
        is_missing_in_it = value is None and operation["value"] == lookup(manifest, outer)
        if is_missing_in_it or (match.is_whole and _explains(match.value, value)):
            yield document.place((index, "value", *match.path))
