"""What `check` finds in a repository, where manifests lie among kustomizations, charts and other files."""

import os
from collections.abc import Sequence

from webhook.cli import terminal
from webhook.cli.inputs import FoundObjects, Inputs, Search, find_all, nothing_found, objects_in, read_each
from webhook.cli.results import Result
from webhook.manifests import reading
from webhook.manifests.document import InputError
from webhook.manifests.files import CHART_FILE, EXTENSIONS, Exclusions, NotRead, any_under_a_build
from webhook.manifests.recognising import is_manifest, may_hold_manifest
from webhook.policy.model import DENY
from webhook.text import plural

_PASSED_OVER = Inputs([], [], others=1)


def read_repository(search: Search) -> FoundObjects:
    exclusions = Exclusions(search.excluded, search.paths, search.excludes_named_files)
    listing = find_all(search.paths, exclusions.why_excluded)
    files = listing.files
    # Hidden files are mostly other tools' settings.
    in_hidden = search._replace(skips_other_files=True)

    def read_plain(plain_files: list[str]) -> Inputs:
        return read_each(plain_files, lambda file: _read(file, in_hidden if file in listing.hidden else search))

    if search.renders or any_under_a_build(file for file in files if file != "-"):
        from webhook.cli import builds  # noqa: PLC0415 (most runs need neither Kustomize nor Helm)

        selected = builds.select_builds(search, files, exclusions)
        plain = read_plain(selected.plain_files)
        found = builds.take_builds(selected, search, plain.documents)
    else:
        plain, found = read_plain(files), FoundObjects(Inputs([], []), [], None)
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
        hint = "" if file == "-" else " (if this file is not applied as it is, skip it with --exclude)"
        return Inputs([], [InputError(error.message + hint, error.file, error.line, error.detail)])
    return _PASSED_OVER if search.skips_other_files else Inputs([], [_with_flag(error)])


def _with_flag(error: InputError) -> InputError:
    message = f"{error.message} (--skip-other-files skips files that are not manifests)"
    return InputError(message, error.file, error.line, error.detail)
