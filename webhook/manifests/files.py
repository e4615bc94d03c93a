"""Finds the YAML and JSON files under a path, and accounts for whatever it does not go into."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from webhook.manifests.document import InputError

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART_FILE = "Chart.yaml"
BUILD_FILES = (*KUSTOMIZATION_FILES, CHART_FILE)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def is_repository_root(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, ".git"))


def folders_from(folder: str) -> Iterator[str]:
    """An absolute folder and those that hold it, nearest first, as far as the root of its Git repository."""
    yield folder
    while not is_repository_root(folder) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
        yield folder


def any_under_a_build(files: Iterable[str]) -> bool:
    """Whether any file has a kustomization or a chart in its folder or above it."""
    own_folders = {os.path.dirname(file) for file in files}
    folders = {above for folder in own_folders for above in folders_from(os.path.realpath(folder))}
    return any(os.path.isfile(os.path.join(folder, name)) for folder in folders for name in BUILD_FILES)


EXTENSIONS = (".yaml", ".yml", ".json")

_VERSION_CONTROL = (".git", ".hg", ".svn", ".jj")
# In a mounted ConfigMap, the files are links into this folder, which is itself a link to another hidden one.
_KUBELETS_FOLDER = "..data"
# A virtual environment, a conda environment and a cache have one of these at their top.
_MARKS_OF_A_TOOL = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_SPECIAL_FILES = {stat.S_IFIFO: "a named pipe", stat.S_IFSOCK: "a socket"}

# Gives the reason for leaving a path out, or nothing.
WhyLeftOut = Callable[[str], str]


class NotRead(NamedTuple):
    """A file or folder that was left out on purpose, or that can hold no manifest."""

    path: str
    reason: str


class Listing(NamedTuple):
    # In a stable order.
    files: list[str]
    # Those of `files` that are hidden or in a hidden folder, counting from the path that was searched.
    hidden: set[str]
    # What may hold a manifest and cannot be read.
    errors: list[InputError]
    not_read: list[NotRead]

    def require_whole(self) -> list[str]:
        """The files. Raises InputError if any may be missing."""
        if self.errors:
            raise self.errors[0]
        return self.files


def find_files(path: str, why_left_out: WhyLeftOut = lambda _: "") -> Listing:
    """What is named and is no folder is taken as it is, even a pipe."""
    if reason := why_left_out(path):
        return Listing([], set(), [], [NotRead(path, reason)])
    if not os.path.isdir(path):
        return Listing([path], set(), [], [])
    return _FileSearch(why_left_out).through(path)


def find_visible_files(path: str) -> Listing:
    """For policies, of which a hidden copy must not come into force."""
    return find_files(path, lambda entry: "it is hidden" if entry != path and _is_hidden(entry) else "")


def not_read_in(paths: Iterable[str]) -> list[NotRead]:
    return [each for path in paths for each in find_files(path).not_read]


def is_version_control(folder: str) -> bool:
    return os.path.basename(folder) in _VERSION_CONTROL


def is_made_by_a_tool(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _MARKS_OF_A_TOOL)


def is_special(path: str) -> bool:
    """Whether it is a pipe, a socket or a device. Reading one may never end."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def unreadable(path: str, error: OSError) -> InputError:
    return InputError(f"cannot be read: {error.strerror}", path)


def _is_hidden(path: str) -> bool:
    return os.path.basename(path).startswith(".")


def _may_be_a_manifest(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS) or name in KUSTOMIZATION_FILES


class _Folder(NamedTuple):
    path: str
    is_hidden: bool


class _FileSearch:
    """Links are followed, and each folder is gone through once. It keeps its own path if it has one in the search."""

    def __init__(self, why_left_out: WhyLeftOut) -> None:
        self._why_left_out = why_left_out
        self._listing = Listing([], set(), [], [])
        self._seen: set[str] = set()
        self._links: list[_Folder] = []

    def through(self, top: str) -> Listing:
        self._links.append(_Folder(top, is_hidden=False))
        while self._links:
            self._go_through(self._links.pop(0))
        self._listing.files.sort(key=lambda file: file.split(os.sep))
        return self._listing

    def _go_through(self, folder: _Folder) -> None:
        if (real := os.path.realpath(folder.path)) in self._seen:
            return
        self._seen.add(real)
        try:
            entries = sorted(os.scandir(folder.path), key=lambda entry: entry.name)
        except OSError as error:
            self._listing.errors.append(unreadable(folder.path, error))
            return
        is_mounted = any(entry.name == _KUBELETS_FOLDER for entry in entries)
        for entry in entries:
            if not is_version_control(entry.name) and not (is_mounted and entry.name.startswith("..")):
                self._meet(entry, folder.is_hidden or _is_hidden(entry.name))

    def _meet(self, entry: os.DirEntry[str], is_hidden: bool) -> None:
        # A data set may have millions of these, so they are told apart without asking the file system.
        if not _may_be_a_manifest(entry.name) and entry.is_file(follow_symlinks=False):
            return
        path = entry.path.removeprefix("./")
        try:
            kind = stat.S_IFMT(entry.stat().st_mode)
        except OSError as error:
            if not self._is_left_out(path):
                self._meet_unreachable(path, error)
            return
        if (kind != stat.S_IFDIR and not _may_be_a_manifest(entry.name)) or self._is_left_out(path):
            return
        if kind == stat.S_IFREG:
            self._listing.files.append(path)
            if is_hidden:
                self._listing.hidden.add(path)
        elif kind != stat.S_IFDIR:
            problem = f"this is {_SPECIAL_FILES.get(kind, 'a device')}, so it was not read; pass its path, or remove it"
            self._listing.errors.append(InputError(problem, path))
        elif is_hidden and is_made_by_a_tool(path):
            self._listing.not_read.append(NotRead(path, "a tool's environment or cache"))
        elif entry.is_symlink():
            self._links.append(_Folder(path, is_hidden))
        else:
            self._go_through(_Folder(path, is_hidden))

    def _is_left_out(self, path: str) -> bool:
        if reason := self._why_left_out(path):
            self._listing.not_read.append(NotRead(path, reason))
        return bool(reason)

    def _meet_unreachable(self, path: str, error: OSError) -> None:
        """Only its name tells what a broken link stood for. Editors lock files with hidden ones."""
        name = os.path.basename(path)
        has_extension = os.path.splitext(name)[1][1:2].isalpha()
        may_be_a_folder = not has_extension and error.errno != errno.ELOOP
        if not os.path.islink(path):
            self._listing.errors.append(unreadable(path, error))
        elif not _is_hidden(name) and (_may_be_a_manifest(name) or may_be_a_folder):
            problem = f"cannot be read: {error.strerror}; restore what this link leads to, or remove it"
            self._listing.errors.append(InputError(problem, path))
        else:
            self._listing.not_read.append(NotRead(path, "a broken link"))


class Exclusions:
    """A pattern without a slash matches a name at any depth. One with a slash matches a whole path.

    That path may start at the working directory or at any named folder. A match on a folder covers all that is in it.
    A match on a named path, or on a folder above one, does not count for that path: a checkout may have any name.
    """

    def __init__(self, patterns: Sequence[str], named: Sequence[str], covers_named_files: bool = False) -> None:
        self._patterns = patterns
        kept = [path for path in named if os.path.isdir(path) or not covers_named_files] if patterns else []
        # Overlays and charts are known by their real paths.
        self._named = {spelling for path in kept for spelling in _spellings(path)}
        self._starts = {os.getcwd(), *filter(os.path.isdir, self._named)}
        self._never_matched = {folder for path in (os.getcwd(), *self._named) for folder in _upwards(path)}

    def why_excluded(self, path: str) -> str:
        """Empty unless a pattern matches."""
        if not self._patterns:
            return ""
        absolute = os.path.abspath(path)
        top = next((place for place in _upwards(absolute) if place in self._named), None)
        if top is None:
            places = [place for place in _upwards(absolute) if place not in self._never_matched]
        else:
            places = [place for place in _upwards(absolute) if place != top and is_within(place, top)]
        for pattern in self._patterns:
            # `jobs/*` matches all that is in jobs/old only because it matches jobs/old.
            if top and _has_slash(pattern) and self._matches(pattern, top):
                continue
            if any(self._matches(pattern, place) for place in places):
                return f"--exclude {pattern}"
        return ""

    def _matches(self, pattern: str, place: str) -> bool:
        if not _has_slash(pattern):
            return fnmatchcase(os.path.basename(place), pattern.rstrip("/"))
        pattern = pattern.rstrip("/")
        is_from_outside = os.path.isabs(pattern) or pattern.startswith("../")
        if is_from_outside and fnmatchcase(_with_slashes(place), _with_slashes(os.path.abspath(pattern))):
            return True
        pattern = pattern.removeprefix("./").removeprefix("/")
        starts = (start for start in self._starts if place != start and is_within(place, start))
        paths = [_with_slashes(os.path.relpath(place, start)) for start in starts]
        # `**/` also stands for no folder at all.
        return any(fnmatchcase(path, form) for path in paths for form in (pattern, pattern.replace("**/", "")))


def _has_slash(pattern: str) -> bool:
    return "/" in pattern.rstrip("/")


def _with_slashes(path: str) -> str:
    return path.replace(os.sep, "/")


def _spellings(path: str) -> set[str]:
    folder, name = os.path.split(os.path.abspath(path))
    return {os.path.join(folder, name), os.path.join(os.path.realpath(folder), name), os.path.realpath(path)}


def _upwards(path: str) -> Iterator[str]:
    """An absolute path, and each folder that holds it."""
    yield path
    while (folder := os.path.dirname(path)) != path:
        yield (path := folder)
