"""Sorts the files to check into kustomizations and charts to render, and manifests to read as they are.

A folder stands for the builds in it. A file stands for the builds that use it, wherever in the repository those are.
"""

import contextlib
import functools
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from webhook.manifests import reading
from webhook.manifests.document import InputError
from webhook.manifests.files import (
    BUILD_FILES,
    CHART_FILE,
    NotRead,
    WhyLeftOut,
    folders_from,
    is_made_by_a_tool,
    is_repository_root,
    is_version_control,
    is_within,
)
from webhook.manifests.recognising import is_manifest, may_hold_manifest
from webhook.offline.rendering import helm
from webhook.offline.rendering.builds import Build, RenderOptions, Tool, builds_in
from webhook.offline.rendering.kustomize import Kustomizations


class BuildsAndFiles(NamedTuple):
    builds: list[Build]
    # These are spelt as they were given.
    plain_files: list[str]
    # The values files beside a chart that no build uses.
    unused_values: list[str]
    # The builds that the files belong to, and that --exclude leaves out.
    excluded: list[NotRead]
    # The folders that cannot be read, in which a build may use a named file.
    unsearched: list[OSError]


class _Part(NamedTuple):
    """What one tool takes of the files."""

    builds: list[Build]
    files: set[str]


class _Given:
    """The paths to check, and the builds around them."""

    def __init__(self, paths: Sequence[str], files: Sequence[str], why_excluded: WhyLeftOut) -> None:
        self.why_excluded = why_excluded
        self.unsearched: list[OSError] = []
        self.builds_in = functools.cache(lambda folder: list(builds_in(folder)))
        self._folders_from = functools.cache(lambda folder: list(folders_from(folder)))
        self._builds_under = functools.cache(self._find_builds_under)
        real_folder = functools.cache(os.path.realpath)
        # A link to a file keeps its own place, because that is what makes it a chart's template or a kustomization.
        self.resolved = {
            file: os.path.join(real_folder(os.path.dirname(file)), os.path.basename(file)) for file in files
        }
        self.files = list(dict.fromkeys(self.resolved.values()))
        self.named_files = {self.resolved[path] for path in paths if path in self.resolved}
        self.named_folders = {os.path.realpath(path) for path in paths if os.path.isdir(path)}

    def found(self, tool: Tool) -> list[Build]:
        """The builds inside the named folders."""
        return [
            build
            for file in self.files
            for build in self.builds_in(os.path.dirname(file))
            if build == Build(tool, file) and (file not in self.named_files or self._is_in_named_folder(file))
        ]

    def _is_in_named_folder(self, file: str) -> bool:
        return any(is_within(file, folder) for folder in self.named_folders)

    def above(self, file: str, tool: Tool) -> list[Build]:
        """The builds whose folders hold the file, nearest first."""
        folders = self._folders_from(os.path.dirname(file))
        return [build for folder in folders for build in self.builds_in(folder) if build.tool is tool]

    def near(self, files: Iterable[str], tool: Tool) -> list[Build]:
        """The builds in the files' repositories or, for a file that is in none, under the working directory."""
        roots: dict[str, None] = {}
        for file in sorted(files):
            folders = self._folders_from(os.path.dirname(file))
            root = folders[-1] if is_repository_root(folders[-1]) else os.getcwd()
            if is_within(file, root):
                roots[root] = None
        return [build for root in roots for build in self._builds_under(root) if build.tool is tool]

    def _find_builds_under(self, root: str) -> list[Build]:
        """It follows no link, since whatever is in the repository is reached without."""
        builds = []
        for folder, subfolders, names in os.walk(root, onerror=self.unsearched.append):
            subfolders[:] = [name for name in sorted(subfolders) if self._is_searched(os.path.join(folder, name), root)]
            if any(name in names for name in BUILD_FILES):
                builds += self.builds_in(folder)
        return [build for build in builds if not self.why_excluded(build.file)]

    def _is_searched(self, folder: str, root: str) -> bool:
        is_hidden = f"{os.sep}." in folder.removeprefix(root)
        is_foreign = is_version_control(folder) or (is_hidden and is_made_by_a_tool(folder))
        return not is_foreign and not self.why_excluded(folder)


def select(
    paths: Sequence[str],
    files: Sequence[str],
    why_excluded: WhyLeftOut,
    kustomizations: Kustomizations,
    settings: RenderOptions | None,
) -> BuildsAndFiles:
    """`files` are all that `paths` name or hold. There are no `settings` if nothing is going to be rendered."""
    given = _Given(paths, files, why_excluded)
    overlays = _select_overlays(given, kustomizations, will_render=settings is not None)
    chart_part = _select_charts(given, overlays.files, settings)
    reasons = {build: why_excluded(build.file) for build in overlays.builds + chart_part.builds}
    builds = sorted((build for build in reasons if not reasons[build]), key=lambda build: (build.file, build.variant))
    excluded = [NotRead(build.file, reason) for build, reason in reasons.items() if reason]
    taken = overlays.files | chart_part.files
    plain = [file for file in files if given.resolved[file] not in taken]
    in_use = {file for build in builds for file in build.values}
    rendered_charts = {build.file for build in builds if build.tool is Tool.HELM}
    unused_values = [
        file
        for file in sorted(chart_part.files - in_use)
        for chart in given.above(file, Tool.HELM)[:1]
        if chart.file in rendered_charts and helm.is_values_file(file, chart.folder)
    ]
    return BuildsAndFiles(builds, plain, unused_values, excluded, given.unsearched)


def _select_overlays(given: _Given, kustomizations: Kustomizations, will_render: bool) -> _Part:
    @functools.cache
    def parts_of(root: str) -> set[str]:
        """If nothing is rendered, the files under `resources` are still checked as they are written."""
        resources = {file for part in kustomizations.tree(root) for file in part.resources}
        return kustomizations.inputs(root) - (set() if will_render else resources)

    found = [build.file for build in given.found(Tool.KUSTOMIZE)]
    # Naming a base's folder says that it is deployed by itself too.
    roots = kustomizations.outermost(found) + [file for file in found if os.path.dirname(file) in given.named_folders]
    parts = {file for root in roots for file in parts_of(root)}
    taken = set()
    # These files may lead to builds beyond the named folders. The key is a path by which a build may know one.
    leads: dict[str, str] = {}
    users = []
    for file in given.files:
        spellings = {file, os.path.realpath(file)} if os.path.islink(file) else {file}
        if not spellings.isdisjoint(parts):
            taken.add(file)
        if file in taken and file not in given.named_files:
            continue
        if file in given.named_files:
            leads |= dict.fromkeys(spellings, file)
        # Nearly always, what lists a file is above it. The whole repository is searched only for rendering.
        for build in given.above(file, Tool.KUSTOMIZE):
            if not spellings.isdisjoint(parts_of(build.file)):
                users.append(build.file)
                taken.add(file)
                leads |= dict.fromkeys(spellings, file)
            elif will_render and file in given.named_files and kustomizations.get(build.file).error:
                # It may well list the file.
                users.append(build.file)
    if will_render:
        for build in given.near(leads, Tool.KUSTOMIZE):
            if used := leads.keys() & parts_of(build.file):
                users.append(build.file)
                taken |= {leads[path] for path in used}
    roots += kustomizations.outermost(list(dict.fromkeys(users)))
    return _Part([Build(Tool.KUSTOMIZE, file) for file in roots], taken)


def _select_charts(given: _Given, taken_by_overlays: set[str], settings: RenderOptions | None) -> _Part:
    values = settings.values if settings else ()
    found = given.found(Tool.HELM)
    chosen = [_outermost_chart(given, chart) for chart in found]
    found_files = {chart.file for chart in found}
    taken = set(values)
    variants = []
    changed = []
    for file in given.files:
        above = given.above(file, Tool.HELM)
        owner = next((chart for chart in above if helm.is_own_file(file, chart.folder)), None)
        if owner is None and above and file not in taken_by_overlays and not _is_plain_manifest(file):
            owner = above[0]
        if owner is None:
            continue
        taken.add(file)
        if file in given.named_files and file not in values and helm.is_values_file(file, owner.folder):
            variants.append(owner._replace(variant=file))
        elif file in given.named_files or owner.file not in found_files:
            changed.append(_outermost_chart(given, owner))
    chosen += changed
    if settings is not None:
        chosen += _charts_that_use(given, {chart.folder for chart in changed}, values)
    builds = []
    for chart in dict.fromkeys(chosen + variants):
        if not helm.read_chart(chart.folder).is_library:
            own_values = [file for file in values if _applies_to(given, file, chart)]
            builds.append(chart._replace(values=tuple(filter(None, [*own_values, chart.variant]))))
    return _Part(builds, taken)


def _outermost_chart(given: _Given, chart: Build) -> Build:
    """A subchart is rendered by its parent, unless its own folder is named."""
    for parent in given.above(chart.file, Tool.HELM):
        if chart.folder in given.named_folders:
            break
        if is_within(chart.folder, os.path.join(parent.folder, helm.SUBCHARTS)):
            chart = parent
    return chart


def _charts_that_use(given: _Given, changed_folders: set[str], values: Sequence[str]) -> list[Build]:
    """The charts that have one of those folders as a `file://` dependency, or that a named values file is for."""
    named_values = [file for file in values if file in given.named_files]
    starts = [*named_values, *(os.path.join(folder, CHART_FILE) for folder in changed_folders)]
    return [
        _outermost_chart(given, chart)
        for chart in given.near(starts, Tool.HELM)
        if any(_applies_to(given, file, chart) for file in named_values)
        or not changed_folders.isdisjoint(helm.with_local_dependencies(chart.folder))
    ]


def _applies_to(given: _Given, values_file: str, chart: Build) -> bool:
    """A values file in a chart's folder is for that chart. Any other is for every chart."""
    above = given.above(values_file, Tool.HELM)
    return not above or above[0].folder == chart.folder


def _is_plain_manifest(file: str) -> bool:
    """Whether a file in a chart's folder is a manifest of its own, and neither data nor a template for `tpl`."""
    try:
        content = reading.read_bytes(file)
    except InputError:
        return True
    text = reading.decode(content)
    if not may_hold_manifest(text):
        return False
    with contextlib.suppress(InputError):
        return any(is_manifest(document.value) for document in reading.read_documents(file, content))
    return "{{" not in text
