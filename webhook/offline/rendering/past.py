"""Renders kustomizations and charts as they were at the commit of --base."""

import bisect
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from webhook.manifests import files
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import is_within
from webhook.offline.git import Base, Snapshot
from webhook.offline.rendering import helm
from webhook.offline.rendering.builds import Build, Output, RenderOptions, Tool, builds_in
from webhook.offline.rendering.kustomize import Kustomizations
from webhook.offline.rendering.renderer import Rendered, Renderer


class PastBuild(NamedTuple):
    name: str
    old: list[Document]
    # None if what it gives now is not known.
    new: list[Document] | None
    # Why it could not be rendered as it was.
    problem: str = ""


class Past(NamedTuple):
    builds: list[PastBuild]
    # The files that any kustomization read.
    parts: set[str]


def render_past(base: Base, rendered: Rendered, then: Mapping[Build, Build] = {}) -> Past:
    """`then` has the builds of releases as their old HelmReleases and Applications asked for them."""
    outputs: dict[str, list[Output]] = {}
    for output in rendered.outputs:
        outputs.setdefault(base.snapshot_for(output.build.file).root, []).append(output)
    past = Past([], set())
    for root, snapshot in base.snapshots.items():
        try:
            with tempfile.TemporaryDirectory(prefix="traingate-") as scratch:
                old_tree = _OldTree(snapshot, os.path.realpath(scratch), rendered.settings)
                past.builds.extend(old_tree.render(outputs.get(root, []), then))
                past.parts.update(old_tree.parts)
        except OSError as error:
            message = f"--base: the old files cannot be written out: {error}; set TMPDIR to a folder with room"
            raise InputError(message) from None
    return past


def _at_or_under(path: str, ordered: list[str]) -> list[str]:
    """Those of the sorted paths that are `path` or lie in it."""
    start = bisect.bisect_left(ordered, path)
    inside = slice(bisect.bisect_left(ordered, path + os.sep), bisect.bisect_left(ordered, path + chr(ord(os.sep) + 1)))
    return [*(found for found in ordered[start : start + 1] if found == path), *ordered[inside]]


class _OldTree:
    """A copy of the old files that the builds read. A repository's other files may be many and large.

    Git's own checkout is not used, because it would run filters, and those of Git LFS download.
    """

    def __init__(self, snapshot: Snapshot, scratch: str, settings: RenderOptions) -> None:
        self._snapshot = snapshot
        self._scratch = os.path.join(scratch, "tree")
        self._settings = settings
        # The copy is a repository of its own to whatever looks for the root of one.
        os.makedirs(os.path.join(self._scratch, ".git"))
        self._files = sorted(snapshot.blobs)
        self._changed = sorted(snapshot.changed)
        self._written: set[str] = set()
        self._build_files = [path for path in self._files if os.path.basename(path) in files.BUILD_FILES]
        self._write([*self._build_files, *(path for path, blob in snapshot.blobs.items() if blob.is_link)])
        self._kustomizations = Kustomizations()

    def _copy_of(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._scratch, os.path.relpath(path, self._snapshot.root)))

    def _originals(self, copies: Iterable[str]) -> set[str]:
        """A path that leads out of the repository has none."""
        inside = (copy for copy in copies if is_within(copy, self._scratch))
        return {os.path.normpath(self._snapshot.root + copy.removeprefix(self._scratch)) for copy in inside}

    def _has_room_for(self, copy: str) -> bool:
        """Nothing is written through a link, which could lead anywhere."""
        if os.path.realpath(copy) != copy or os.path.lexists(copy) or not is_within(copy, self._scratch):
            return False
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        return True

    def _write(self, paths: Iterable[str]) -> None:
        for path, content in self._snapshot.read(set(paths) - self._written):
            self._written.add(path)
            if not self._has_room_for(copy := self._copy_of(path)):
                continue
            if self._snapshot.blobs[path].is_link:
                os.symlink(os.fsdecode(content), copy)
            else:
                with open(copy, "wb") as file:
                    file.write(content)

    def _borrow(self, path: str) -> None:
        """What Git ignores has no past, so today's stands in: a downloaded subchart, or a generated .env file."""
        is_ignored = path not in self._snapshot.changed and path not in self._snapshot.blobs
        if is_ignored and os.path.isfile(path) and self._has_room_for(copy := self._copy_of(path)):
            shutil.copyfile(path, copy)

    def _inputs(self, old: Build) -> set[str]:
        """The files and the charts' folders that the build reads, as far as what is written out shows."""
        if old.tool is Tool.KUSTOMIZE:
            paths = self._originals(self._kustomizations.inputs(old.file))
            # The folder of a base is read only as far as its kustomization says.
            return {path for path in paths if not any(builds_in(self._copy_of(path)))}
        paths = self._originals([*helm.with_local_dependencies(old.folder), *old.values])
        files = (file for path in paths for file in _at_or_under(path, self._files))
        links = (self._copy_of(file) for file in files if self._snapshot.blobs[file].is_link)
        return paths | self._originals(map(os.path.realpath, links))

    def _write_inputs(self, builds: list[Build]) -> None:
        """A file that is written out may name further ones, as the settings of a transformer do."""
        while True:
            self._kustomizations = Kustomizations()
            inputs = {path for old in builds for path in self._inputs(old)}
            wanted = {file for path in inputs for file in _at_or_under(path, self._files)}
            if wanted <= self._written:
                break
            self._write(wanted)
        for path in inputs:
            self._borrow(path)
            for subchart in helm.entries_of_subcharts(path):
                self._borrow(subchart)
                for folder, _, names in os.walk(subchart):
                    for name in names:
                        self._borrow(os.path.join(folder, name))

    def _old_build(self, build: Build) -> Build | None:
        """None if it is new. So is a chart with a new values file, which stands for another installation of it."""
        values = []
        for file in build.values:
            if file in self._snapshot.blobs:
                values.append(self._copy_of(file))
            elif file in self._snapshot.tracked_now or file == build.variant:
                return None
            else:
                values.append(file)
        old = next((old for old in builds_in(self._copy_of(build.folder)) if old.tool is build.tool), None)
        return old and old._replace(values=tuple(values), variant=build.variant and values[-1], release=build.release)

    def _removed_builds(self) -> list[Build]:
        """Their objects may have moved to a build that is checked."""
        gone = [self._copy_of(file) for file in self._build_files if not os.path.lexists(file)]
        outermost = set(self._kustomizations.outermost(self._kustomization_files())) if gone else set()
        values = tuple(self._copy_of(file) if file in self._snapshot.blobs else file for file in self._settings.values)
        removed = [Build(Tool.KUSTOMIZE, file) for file in gone if file in outermost]
        return removed + [Build(Tool.HELM, file, values) for file in gone if file.endswith(files.CHART_FILE)]

    def _kustomization_files(self) -> list[str]:
        return [self._copy_of(file) for file in self._build_files if not file.endswith(files.CHART_FILE)]

    @property
    def parts(self) -> set[str]:
        return self._originals(self._kustomizations.inputs(*self._kustomization_files()))

    def render(self, outputs: list[Output], as_asked: Mapping[Build, Build]) -> Iterator[PastBuild]:
        asked = {output.build: as_asked.get(output.build, output.build) for output in outputs}
        sound = (output for output in outputs if not output.problems)
        pairs = [(output, old) for output in sound if (old := self._old_build(asked[output.build]))]
        removed = self._removed_builds()
        self._write_inputs([old for _, old in pairs] + removed)
        for output in outputs:
            if reason := self._snapshot.why_unknown(output.build.file):
                yield PastBuild(self._settings.name(output.build), [], None, reason)
        edited = []
        for output, old in pairs:
            name = self._settings.name(output.build)
            inputs = self._inputs(old)
            if reason := next(filter(None, map(self._snapshot.why_unknown, sorted(inputs))), None):
                yield PastBuild(name, [], None, reason)
            elif self._has_changed(inputs) or asked[output.build] != output.build:
                edited.append((output, old))
            else:
                # A second run could only differ by chance, as with a template that draws a random value.
                yield PastBuild(name, output.documents, None)
        renderer = Renderer(self._kustomizations, self._settings._replace(shows_absolute_paths=True))
        for (output, _), then in zip(edited, renderer.render_all([old for _, old in edited]), strict=True):
            problem = "; ".join(str(problem) for problem in then.problems).replace(self._scratch + os.sep, "")
            yield PastBuild(self._settings.name(output.build), then.documents, output.documents, problem)
        for then in renderer.render_all(removed):
            yield PastBuild(then.build.file, then.documents, [])

    def _has_changed(self, inputs: set[str]) -> bool:
        """A link that leads elsewhere now is not among the inputs, so it counts as a change of every build."""
        has_new_link = any(blob.is_link for path in self._changed if (blob := self._snapshot.blobs.get(path)))
        return has_new_link or any(_at_or_under(path, self._changed) for path in inputs)
