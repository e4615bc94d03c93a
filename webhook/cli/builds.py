"""What `check` makes of the kustomizations and charts among its files, with and without --render."""

import itertools
import os
from collections.abc import Sequence
from typing import NamedTuple

from webhook.cli import terminal
from webhook.cli.inputs import FoundObjects, Inputs, Search
from webhook.cli.results import Result
from webhook.cluster.interface import NamespacedName
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import Exclusions, NotRead, unreadable
from webhook.offline.rendering.builds import Build, MissingProgram, Output, RenderOptions, Tool, Unavailable
from webhook.offline.rendering.kustomize import Kustomizations
from webhook.offline.rendering.releases import Releases, is_release
from webhook.offline.rendering.renderer import Rendered, Renderer
from webhook.offline.rendering.selection import BuildsAndFiles, select

# An Application's chart may make further Applications, without end.
_MAX_RELEASE_DEPTH = 4


class SelectedBuilds(NamedTuple):
    selection: BuildsAndFiles
    kustomizations: Kustomizations
    settings: RenderOptions
    # The files that are left to be read as they are.
    plain_files: list[str]


def select_builds(search: Search, files: list[str], exclusions: Exclusions) -> SelectedBuilds:
    settings = RenderOptions(
        values=tuple(map(os.path.realpath, search.values)),
        assignments=tuple(search.assignments),
        release_name=search.release_name,
        namespace=search.namespace,
        shows_absolute_paths=all(map(os.path.isabs, search.paths)),
    )
    kustomizations = Kustomizations()
    on_disk = [file for file in files if os.path.isfile(file) and file != "-"]
    selection = select(
        search.paths, on_disk, exclusions.why_excluded, kustomizations, settings if search.renders else None
    )
    taken = set(on_disk) - set(selection.plain_files)
    return SelectedBuilds(selection, kustomizations, settings, [file for file in files if file not in taken])


def take_builds(selected: SelectedBuilds, search: Search, plain: list[Document]) -> FoundObjects:
    """What the builds give. The `plain` manifests may ask for more builds, as a HelmRelease does."""
    selection, kustomizations, settings, _ = selected
    if search.renders:
        found = _render(selection, Renderer(kustomizations, settings), plain, search.paths)
    else:
        reason = "it was not built, so its manifests were not checked; add --render, or leave it out with --exclude"
        found = FoundObjects(Inputs([], []), [_unrendered(build, reason, settings) for build in selection.builds], None)
    errors = [unreadable(settings.display(error.filename), error) for error in selection.unsearched]
    excluded = [NotRead(settings.display(path), reason) for path, reason in selection.excluded]
    return found._replace(inputs=found.inputs._replace(errors=errors + found.inputs.errors, not_read=excluded))


def _render(selection: BuildsAndFiles, renderer: Renderer, plain: list[Document], paths: Sequence[str]) -> FoundObjects:
    settings = renderer.settings
    outputs, unrendered = _render_with_releases(selection.builds, renderer, plain, paths)
    in_use = {file for output in outputs for file in output.build.values}
    for file in (file for file in selection.unused_values if file not in in_use):
        terminal.print_notice(f"{settings.display(file)} was not used; name it as a path too, or give it with --values")
    errors = []
    missing_programs = {}
    for output in outputs:
        for problem in output.problems:
            if isinstance(problem, MissingProgram):
                missing_programs[str(problem)] = InputError(str(problem))
            if isinstance(problem, Unavailable):
                unrendered.append(_unrendered(output.build, str(problem), settings))
            else:
                message = f"{settings.name(output.build)} cannot be rendered: {problem} (--exclude leaves it out)"
                errors.append(InputError(message, settings.display(output.build.file), 1))
    inputs = Inputs([each for output in outputs for each in output.documents], [*missing_programs.values(), *errors])
    return FoundObjects(inputs, unrendered, Rendered(outputs, settings))


def _render_with_releases(
    builds: list[Build], renderer: Renderer, plain: list[Document], paths: Sequence[str]
) -> tuple[list[Output], list[Result]]:
    """The outputs, and a result for each release that cannot be rendered. Any output may hold further releases."""
    outputs = renderer.render_all([build for build in builds if build.tool is Tool.KUSTOMIZE])
    bases = renderer.render_bases(outputs)
    charts = [build for build in builds if build.tool is Tool.HELM]
    known = [*plain, *(document for output in outputs + bases for document in output.documents)]
    fresh, unrendered = list(known), []
    of_releases: list[Output] = []
    for depth in itertools.count():
        releases, asked = Releases(known, paths), {}
        # An Application's chart often makes that very Application.
        done = {_without_label(output.build) for output in of_releases}
        for document in filter(is_release, fresh):
            for build in releases.builds_of(document, document.place().file):
                if not isinstance(build, Build):
                    unrendered.append(_unrendered_release(document, str(build)))
                elif depth == _MAX_RELEASE_DEPTH:
                    unrendered.append(
                        _unrendered_release(document, "releases are nested too deeply to render this one")
                    )
                elif _without_label(build) not in done:
                    asked[build] = document
        # A chart that a release installs is not also judged with its defaults, which nobody deploys.
        installed = {build.file for build in asked}
        own = renderer.render_all([build for build in charts if build.values or build.file not in installed])
        released = [each._replace(asked_by=asked[each.build]) for each in renderer.render_all(list(asked))]
        outputs, of_releases, charts = outputs + own, of_releases + released, []
        if not (fresh := [document for output in own + released for document in output.documents]):
            break
        known += fresh
    return sorted(
        outputs, key=lambda output: (output.build.file, output.build.variant)
    ) + bases + of_releases, unrendered


def _without_label(build: Build) -> Build:
    return build._replace(release=build.release and build.release._replace(label=""))


def _unrendered_release(document: Document, reason: str) -> Result:
    place, (namespace, name) = document.place(), NamespacedName.of(document.value)
    return Result(place.file, place.line, document.value["kind"], namespace, name, "", [], [reason], patch=[])


def _unrendered(build: Build, reason: str, settings: RenderOptions) -> Result:
    return Result(
        file=settings.display(build.file),
        line=1,
        kind=build.tool.value,
        namespace="",
        name=settings.name(build),
        operation="",
        findings=[],
        unchecked=[reason],
        patch=[],
    )
