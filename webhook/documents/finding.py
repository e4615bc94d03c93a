"""Finds the YAML and JSON files under a path, and accounts for whatever it does not go into."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from typing import NamedTuple

from webhook.documents.document import InputError
from webhook.documents.layout import KUSTOMIZATION_FILES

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
    return _Search(why_left_out).through(path)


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


class _Search:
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
            problem = f"this is {_SPECIAL_FILES.get(kind, 'a device')}, so it was not read; name it, or remove it"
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
