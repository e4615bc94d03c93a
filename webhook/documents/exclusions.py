"""The patterns of --exclude."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from webhook.documents.layout import is_within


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
