"""The manifests as they were at a Git commit."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence

from webhook.manifests import reading
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import EXTENSIONS
from webhook.manifests.recognising import is_manifest
from webhook.offline.git import Base, Snapshot
from webhook.offline.rendering.builds import Build, Output
from webhook.offline.rendering.past import render_past
from webhook.offline.rendering.releases import Releases
from webhook.offline.rendering.renderer import Rendered
from webhook.offline.simulator import ObjectKey
from webhook.paths import Json


def _objects(name: str, content: bytes) -> list[Document]:
    documents = reading.read_documents(name, content)
    return [item for document in documents if is_manifest(document.value) for item in reading.unwrap(document)]


class History:
    """Old objects come from the past of each checked file, overlay or chart, and from any that an object has left.

    An object of the same name that is still in some other one is a different object. A repository may well have one
    for staging and one for production.
    """

    def __init__(
        self, base: Base, documents: Sequence[Document], rendered: Rendered | None, key: Callable[[Json], ObjectKey]
    ) -> None:
        files = {document.file for document in documents if document.provenance is None}
        if reading.STDIN in files:
            raise InputError(
                "--base reads files from Git, and standard input has no history; "
                "use --render, or give the old manifests with --old"
            )
        self._key = key
        self._real = functools.cache(os.path.realpath)
        self._by_file: dict[tuple[str, ObjectKey], Document] = {}
        self._by_build: dict[tuple[str, ObjectKey], Document] = {}
        self._moved: dict[ObjectKey, Document] = {}
        # Why the old version cannot be had, by `Document.unit`.
        self.unreadable: dict[str, str] = {}
        checked = {self._real(file): file for file in sorted(files)}
        for path, file in checked.items():
            if reason := base.snapshot_for(path).why_unknown(path):
                self._note_unreadable(file, reason)
        # A rendered object may have been a plain manifest then, in the file that is its base now.
        origins = {self._real(document.place().file) for document in documents if document.provenance}
        outputs = rendered.outputs if rendered else []
        direct = [output for output in outputs if output.asked_by is None]
        self._parts = self._load_builds(base, rendered._replace(outputs=direct), {}) if rendered else set()
        for snapshot in base.snapshots.values():
            changed = {path for path in snapshot.changed if path.lower().endswith(EXTENSIONS)}
            self._load_files(snapshot, ((changed | origins) - self._parts) | checked.keys(), checked)
        if rendered and (then := self._old_releases(outputs)):
            self._load_builds(base, rendered._replace(outputs=[each for each in outputs if each.build in then]), then)

    def _old_releases(self, outputs: list[Output]) -> dict[Build, Build]:
        """Each build of a release that is not new, as the old version of that release asked for it."""
        releases, then = Releases(self.documents, checked=()), {}
        for build, _, _, asked_by in outputs:
            if asked_by is None or build.release is None or (old := self.find(asked_by)) is None:
                continue
            old_builds = [each for each in releases.builds_of(old, asked_by.place().file) if isinstance(each, Build)]
            # The release may have moved to another chart, and its objects are the same ones all the same.
            old_build = next(iter([each for each in old_builds if each.file == build.file] or old_builds), None)
            if old_build and old_build.release:
                then[build] = old_build._replace(release=old_build.release._replace(label=build.release.label))
        return then

    def _note_unreadable(self, unit: str, reason: object) -> None:
        self.unreadable[unit] = f"the old version cannot be read, so this was judged as new: {reason}"

    def _load_files(self, snapshot: Snapshot, paths: set[str], checked: dict[str, str]) -> None:
        """`checked` maps each checked file's path to the name that the user gave."""
        for path, content in snapshot.read(paths):
            try:
                old_objects = _objects(os.path.relpath(path, snapshot.root), content)
            except InputError as error:
                if path in checked:
                    self._note_unreadable(checked[path], error)
                continue
            self._by_file |= {(path, self._key(old.value)): old for old in old_objects}
            if old_objects and path in snapshot.changed:
                self._note_moves(old_objects, _objects_now(path))

    def _load_builds(self, base: Base, rendered: Rendered, then: dict[Build, Build]) -> set[str]:
        """Gives the files that were parts of a kustomization, and so were not applied as they were written."""
        past = render_past(base, rendered, then)
        for build in past.builds:
            if build.problem:
                self._note_unreadable(build.name, build.problem)
            self._by_build |= {(build.name, self._key(old.value)): old for old in build.old}
            if build.new is not None:
                self._note_moves(build.old, build.new)
        return past.parts

    def _note_moves(self, old_objects: Iterable[Document], new_objects: Iterable[Document]) -> None:
        still_there = {self._key(document.value) for document in new_objects}
        for old in old_objects:
            if (key := self._key(old.value)) not in still_there:
                self._moved.setdefault(key, old)

    @property
    def documents(self) -> list[Document]:
        return [*self._by_build.values(), *self._by_file.values()]

    def find(self, document: Document) -> Document | None:
        key = self._key(document.value)
        if document.provenance and (old := self._by_build.get((document.unit, key))):
            return old
        path = self._real(document.place().file if document.provenance else document.file)
        as_written, moved = self._by_file.get((path, key)), self._moved.get(key)
        # If the file was a base then, the cluster got what its overlay made of it.
        return (moved or as_written) if path in self._parts else (as_written or moved)


def _objects_now(path: str) -> list[Document]:
    try:
        return _objects(path, reading.read_bytes(path)) if os.path.isfile(path) else []
    except InputError:
        return []
