"""The manifests that a command is given."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from webhook.cli import not_read, terminal
from webhook.cli.parallel import parallel_map
from webhook.cli.results import Result
from webhook.manifests import reading
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import Listing, NotRead, WhyLeftOut, find_files, not_read_in

if TYPE_CHECKING:
    from webhook.offline.rendering.renderer import Rendered


class Inputs(NamedTuple):
    documents: list[Document]
    errors: list[InputError]
    # Documents that were passed over because they are not Kubernetes objects at all.
    others: int = 0
    not_read: Sequence[NotRead] = ()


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


def objects_in(documents: list[Document]) -> Inputs:
    objects: list[Document] = []
    errors = []
    for document in documents:
        try:
            objects.extend(reading.unwrap(document))
        except InputError as error:
            errors.append(error)
    return Inputs(objects, errors)


def _read(file: str, listing: Listing) -> Inputs:
    try:
        return objects_in(reading.read_listed(file, listing))
    except InputError as error:
        return Inputs([], [error])


def find_all(paths: Sequence[str], why_left_out: WhyLeftOut = lambda _: "") -> Listing:
    """Each file once. One that a search has passed over may be reached through another of the paths."""
    listings = {path: find_files(path, why_left_out) for path in paths}
    files = dict.fromkeys(file for listing in listings.values() for file in listing.files)
    visible = {file for listing in listings.values() for file in listing.files if file not in listing.hidden}
    reached = files.keys() | {path.removeprefix("./").rstrip("/") for path in paths if listings[path].files}
    errors = {str(error): error for each in listings.values() for error in each.errors if error.file not in reached}
    left_out = [entry for each in listings.values() for entry in each.not_read if entry.path not in reached]
    left_out += [NotRead(path, "no .yaml, .yml or .json file in it") for path in paths if not any(listings[path])]
    return Listing(list(files), files.keys() - visible, list(errors.values()), left_out)


def read_each(files: Sequence[str], read: Callable[[str], Inputs]) -> Inputs:
    """An error in one file does not stop the others."""
    parts = parallel_map(read, files, "Reading", serial="-" in files)
    documents = [document for part in parts for document in part.documents]
    return Inputs(documents, [error for part in parts for error in part.errors], sum(part.others for part in parts))


def nothing_found(paths: Sequence[str]) -> InputError:
    """Finding no object is an error: it would prove nothing."""
    named = ", ".join(map(reading.display_name, paths))
    return InputError(f"no objects in {named}; give files with manifests, or folders with .yaml, .yml or .json files")


def read_inputs(paths: Sequence[str]) -> Inputs:
    listing = find_all(paths)
    inputs = read_each(listing.files, lambda file: _read(file, listing))
    errors = listing.errors + inputs.errors
    if not inputs.documents and not errors:
        errors.append(nothing_found(paths))
    not_read.print_notices(listing.not_read)
    return Inputs(inputs.documents, errors, not_read=listing.not_read)


def read_context(paths: Sequence[str]) -> list[Document]:
    """The objects of --context or --old. Raises InputErrors."""
    not_read.print_notices(not_read_in(paths))
    return reading.read_all(paths)


def read_old(paths: Sequence[str]) -> list[Document]:
    documents = read_context(paths)
    if paths and not documents:
        terminal.print_notice("--old holds no objects, so everything is judged as new")
    return documents
