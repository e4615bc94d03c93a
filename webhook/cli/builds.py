"""What `check` makes of the kustomizations and charts among its files, with and without --render."""

import os

from webhook.cli import terminal
from webhook.cli.inputs import FoundObjects, Inputs, Search
from webhook.cli.results import Result
from webhook.manifests.document import InputError
from webhook.manifests.files import Exclusions, NotRead, unreadable
from webhook.offline.rendering.builds import Build, MissingProgram, RenderOptions, Unavailable
from webhook.offline.rendering.kustomize import Kustomizations
from webhook.offline.rendering.renderer import Rendered, Renderer
from webhook.offline.rendering.selection import BuildsAndFiles, select


def take_builds(search: Search, files: list[str], exclusions: Exclusions) -> tuple[FoundObjects, list[str]]:
    """What the builds give, and the files that are left to be read as they are."""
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
    left = [file for file in files if file not in taken]
    if search.renders:
        found = _render(selection, kustomizations, settings)
    else:
        reason = "it was not rendered, so what it makes was not checked; add --render, or leave it out with --exclude"
        found = FoundObjects(Inputs([], []), [_unrendered(build, reason, settings) for build in selection.builds], None)
    errors = [unreadable(settings.display(error.filename), error) for error in selection.unsearched]
    excluded = [NotRead(settings.display(path), reason) for path, reason in selection.excluded]
    return found._replace(inputs=found.inputs._replace(errors=errors + found.inputs.errors, not_read=excluded)), left


def _render(selection: BuildsAndFiles, kustomizations: Kustomizations, settings: RenderOptions) -> FoundObjects:
    for file in selection.unused_values:
        terminal.print_notice(f"{settings.display(file)} was not used; name it as a path too, or give it with --values")
    renderer = Renderer(kustomizations, settings)
    outputs = renderer.render_all(selection.builds)
    outputs += renderer.render_bases(outputs)
    unrendered = []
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
