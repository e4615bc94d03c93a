"""What `check` finds in a repository, where manifests lie among kustomizations, charts and other files."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from webhook.cli import terminal
from webhook.cli.inputs import Inputs, find_all, nothing_found, objects_in, read_each
from webhook.cli.results import Result
from webhook.manifests import reading
from webhook.manifests.document import InputError
from webhook.manifests.files import CHART_FILE, EXTENSIONS, Exclusions, NotRead, any_under_a_build, unreadable
from webhook.manifests.recognising import is_manifest, may_hold_manifest
from webhook.offline.rendering.builds import Build, MissingProgram, RenderOptions, Unavailable
from webhook.offline.rendering.kustomize import Kustomizations
from webhook.offline.rendering.selection import BuildsAndFiles, select
from webhook.policy.model import DENY
from webhook.text import plural

if TYPE_CHECKING:
    from webhook.offline.rendering.renderer import Rendered

_PASSED_OVER = Inputs([], [], others=1)


class Search(NamedTuple):
    """What the command line says about finding manifests."""

    paths: Sequence[str]
    excluded: Sequence[str]
    excludes_named_files: bool
    skips_other_files: bool
    renders: bool
    values: Sequence[str]
    assignments: Sequence[str]
    release_name: str | None
    namespace: str | None


class FoundObjects(NamedTuple):
    inputs: Inputs
    # The kustomizations and charts that were not rendered.
    unrendered: list[Result]
    # None without --render.
    rendered: "Rendered | None"


def read_repository(search: Search) -> FoundObjects:
    exclusions = Exclusions(search.excluded, search.paths, search.excludes_named_files)
    listing = find_all(search.paths, exclusions.why_excluded)
    files = listing.files
    found = FoundObjects(Inputs([], []), [], None)
    if search.renders or any_under_a_build(file for file in files if file != "-"):
        # Most runs have no use for this code, and would be slower for importing it.

        found, files = take_builds(search, files, exclusions)
    # Hidden files are mostly other tools' settings.
    in_hidden = search._replace(skips_other_files=True)
    plain = read_each(files, lambda file: _read(file, in_hidden if file in listing.hidden else search))
    documents = plain.documents + found.inputs.documents
    errors = listing.errors + plain.errors + found.inputs.errors
    not_read = [*listing.not_read, *found.inputs.not_read]
    if not (documents or errors or found.unrendered):
        errors += _if_nothing_was_found(search, not_read, exclusions)
    distinct = {str(error): error for error in errors}
    return found._replace(inputs=Inputs(documents, list(distinct.values()), plain.others, not_read))


def _if_nothing_was_found(search: Search, not_read: list[NotRead], exclusions: Exclusions) -> list[InputError]:
    """A commit may well change no manifest. But patterns that leave none in a folder are too wide."""
    if any(exclusions.why_excluded(path) for path, _ in not_read if path not in search.paths):
        return [InputError(f"--exclude leaves no objects in {', '.join(search.paths)}; narrow its patterns")]
    return [] if search.skips_other_files else [nothing_found(search.paths)]


def note_placeholders(results: Sequence[Result]) -> None:
    """A file with `name: ${NAME}` is refused as it stands, but its author may never apply it that way."""
    denials = ((result, each) for result in results for each in result.findings if each.finding.action == DENY)
    if first := next(((result, each) for result, each in denials if "${" in each.source_line), None):
        result, located = first
        terminal.print_notice(
            f"{located.file or result.file}:{located.line}: this denied line has a ${{…}} placeholder; "
            "if a tool fills those in, check what it makes, as in: envsubst < FILE | traingate check -"
        )


def note_default_values(results: Sequence[Result], search: Search) -> None:
    """Many charts leave values empty for whoever installs them, and so are denied as they stand."""
    if search.values or search.assignments:
        return
    denied = {result.rendered_from for result in results if result.rendered_from and result.has(DENY)}
    if charts := sorted(folder for folder in denied if os.path.isfile(os.path.join(folder, CHART_FILE))):
        terminal.print_notice(
            f"{plural(len(charts), 'denied chart')}, such as {charts[0]}, had no --values or --set; "
            "if the defaults are only placeholders, give the values that you install with"
        )


def _read(file: str, search: Search) -> Inputs:
    try:
        content = reading.read_bytes(file)
    except reading.FileTooLarge as error:
        return _unreadable(file, error, search, reading.starts_like_manifest(file))
    except InputError as error:
        return Inputs([], [error])
    # A data set in JSON takes far longer to parse than to search.
    if search.skips_other_files and len(content) > reading.HEAD_SIZE and not may_hold_manifest(reading.decode(content)):
        return _PASSED_OVER
    try:
        documents = reading.read_documents(reading.display_name(file), content)
    except InputError as error:
        return _unreadable(file, error, search, may_hold_manifest(reading.decode(content)))
    inputs = objects_in([document for document in documents if is_manifest(document.value)])
    others = [document for document in documents if not is_manifest(document.value)]
    if search.skips_other_files:
        return inputs._replace(others=len(others))
    rest = objects_in(others)
    errors = inputs.errors + [_with_flag(error) for error in rest.errors]
    return Inputs(inputs.documents + rest.documents, sorted(errors, key=lambda error: error.line or 0))


def _unreadable(file: str, error: InputError, search: Search, looks_like_manifest: bool) -> Inputs:
    # The pre-commit hook that renders is given every changed file, such as a README that quotes a manifest.
    is_ignored = search.renders and os.path.isfile(file) and not file.lower().endswith(EXTENSIONS)
    if looks_like_manifest and not is_ignored:
        hint = "" if file == "-" else " (--exclude leaves out a file that is not applied as it is)"
        return Inputs([], [InputError(error.message + hint, error.file, error.line, error.detail)])
    return _PASSED_OVER if search.skips_other_files else Inputs([], [_with_flag(error)])


def _with_flag(error: InputError) -> InputError:
    message = f"{error.message} (--skip-other-files passes over what is no manifest)"
    return InputError(message, error.file, error.line, error.detail)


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
    from webhook.offline.rendering.renderer import Rendered, Renderer  # noqa: PLC0415 (--render brings subprocess)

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
