"""The files of a repository and its submodules as they were at the commit of --base."""

import functools
import io
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from webhook.manifests.document import InputError
from webhook.manifests.files import folders_from, is_repository_root, is_within

# Git sets these for a hook. They hold for the hook's own folder, and would mislead a command that runs in another.
_LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_LINK_MODE = b"120000"
_SUBMODULE_MODE = b"160000"


def _git(folder: str, *arguments: str, given: bytes = b"") -> bytes:
    environment = dict(os.environ)
    # A working tree that has no .git of its own can be found only by the variables.
    if "GIT_WORK_TREE" not in environment or any(map(is_repository_root, folders_from(folder))):
        environment = {name: value for name, value in environment.items() if name not in _LOCATING_VARIABLES}
    command = ["git", "-C", folder, *arguments]
    try:
        done = subprocess.run(command, input=given, env=environment, capture_output=True, check=False)
    except OSError:
        raise InputError("--base needs git; install it, or use --old") from None
    if done.returncode:
        raise InputError(" ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: "))
    return done.stdout


def _paths(root: str, *arguments: str) -> set[str]:
    """The output of a command that lists files with -z."""
    return {_absolute(root, name) for name in _git(root, *arguments).split(b"\0") if name}


def _absolute(root: str, name: bytes) -> str:
    return os.path.normpath(os.path.join(root, os.fsdecode(name)))


def _commit_of(root: str, ref: str) -> str | None:
    try:
        return _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    except InputError:
        return None


def is_ignored(path: str, folder: str) -> bool:
    """Whether the repository of `folder` ignores the path, which need not exist. False if Git cannot tell."""
    try:
        return bool(_git(folder, "check-ignore", "--", path))
    except InputError:
        return False


class Blob(NamedTuple):
    repository: str
    id: bytes
    is_link: bool


class Snapshot:
    """One commit, with the commits that it pins its submodules to. Paths are those of the working tree, absolute."""

    def __init__(self, root: str, commit: str) -> None:
        self.root = root
        self.blobs: dict[str, Blob] = {}
        # The files that have been edited, added or removed since, without those that Git ignores.
        self.changed: set[str] = set()
        self._repositories: list[str] = []
        self._unreadable_submodules: dict[str, str] = {}
        self._add(root, commit)

    def _add(self, repository: str, commit: str) -> None:
        listing = _git(repository, "ls-tree", "-r", "-z", commit)
        self._repositories.append(repository)
        self.changed |= _paths(
            repository, "diff", "--name-only", "--no-renames", "--ignore-submodules=dirty", "-z", commit, "--"
        )
        self.changed |= _paths(repository, "ls-files", "--others", "--exclude-standard", "-z")
        for entry in filter(None, listing.split(b"\0")):
            description, _, name = entry.partition(b"\t")
            mode, _type, object_id = description.split()
            path = _absolute(repository, name)
            if mode != _SUBMODULE_MODE:
                self.blobs[path] = Blob(repository, object_id, mode == _LINK_MODE)
            elif is_repository_root(path):
                try:
                    self._add(path, object_id.decode())
                except InputError as error:
                    self._unreadable_submodules[path] = (
                        f"its submodule's old commit {object_id.decode()[:12]} cannot be read ({error}); fetch it"
                    )

    def why_unknown(self, path: str) -> str | None:
        """None if the snapshot can tell what the path held."""
        return next((why for folder, why in self._unreadable_submodules.items() if is_within(path, folder)), None)

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """The content of each of these files that existed. One process reads all those of a repository."""
        existing = sorted(self.blobs.keys() & paths)
        for repository in self._repositories:
            own = [path for path in existing if self.blobs[path].repository == repository]
            if not own:
                continue
            ids = b"".join(self.blobs[path].id + b"\n" for path in own)
            batch = io.BytesIO(_git(repository, "cat-file", "--batch", given=ids))
            for path in own:
                # Each answer is a header line, the content, and a newline.
                size = batch.readline().split()[-1]
                if not size.isdigit():
                    raise InputError("--base: Git lacks the old version of this file; fetch the whole history", path)
                yield path, batch.read(int(size))
                batch.readline()

    @functools.cached_property
    def tracked_now(self) -> set[str]:
        return {path for repository in self._repositories for path in _paths(repository, "ls-files", "-z")}


class Base:
    """Finds the snapshot for a file. `paths` are those that the user named."""

    def __init__(self, ref: str, paths: Sequence[str]) -> None:
        self._ref = ref
        self._own_root = functools.cache(_root_of)
        self._top_root = functools.cache(self._find_top_root)
        self._starts = {os.path.realpath(path) for path in (os.curdir, *paths)}
        self.snapshots: dict[str, Snapshot] = {}
        self.notices: list[str] = []

    def snapshot_for(self, file: str) -> Snapshot:
        root = self._top_root(self._own_root(os.path.dirname(file)))
        if root not in self.snapshots:
            self.snapshots[root] = Snapshot(root, self._merge_base(root))
        return self.snapshots[root]

    def _find_top_root(self, root: str) -> str:
        """The ref names a commit of the superproject, unless the user is working in the submodule alone."""
        *_, outer = folders_from(os.path.dirname(root))
        starts_outside = [start for start in self._starts if not is_within(start, root)]
        if not starts_outside or outer == root or not is_repository_root(outer):
            return root
        top = self._top_root(outer)
        if not any(is_within(start, top) for start in starts_outside):
            return root
        entry = _git(outer, "--literal-pathspecs", "ls-files", "--stage", "--", root)
        return top if entry.startswith(_SUBMODULE_MODE) else root

    def _merge_base(self, root: str) -> str:
        """Where the branch left the ref. What the ref has gained since is no edit of the branch's."""
        if (commit := _commit_of(root, self._ref)) is None:
            # This raises if the cause is that Git refuses the repository.
            _git(root, "rev-parse", "--git-dir")
            where = "here" if is_within(os.getcwd(), root) else f"in {root}"
            raise InputError(f"--base: '{self._ref}' is not a commit {where}; in a shallow clone, fetch it first")
        # While a merge is being committed, the working tree descends from both of its sides.
        heads = ["HEAD", *filter(None, [_commit_of(root, "MERGE_HEAD")])]
        try:
            return _git(root, "merge-base", commit, *heads).decode().strip()
        except InputError:
            self.notices.append(
                f"--base: '{self._ref}' and HEAD have no ancestor in common here, so '{self._ref}' itself is taken "
                "as the old version; in a shallow clone, fetch the whole history"
            )
            return commit


def _root_of(folder: str) -> str:
    *_, outermost = folders_from(folder)
    if is_repository_root(outermost):
        return outermost
    try:
        return os.path.realpath(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel")).rstrip("\n"))
    except InputError as error:
        raise InputError(f"--base needs files in a Git repository: {error}") from None
