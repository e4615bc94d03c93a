"""What is rendered, and what comes of it."""

import enum
import os
from collections.abc import Iterator
from typing import NamedTuple

from webhook.manifests import files
from webhook.manifests.document import Document


class Tool(enum.Enum):
    """The value is what reports call a folder that the tool renders."""

    KUSTOMIZE = "Kustomization"
    HELM = "Chart"


class Release(NamedTuple):
    """What a Flux HelmRelease or an Argo CD Application tells Helm."""

    # It names that object, and the file or the overlay that has it.
    label: str
    name: str
    namespace: str
    # Texts of values, which come after the build's files.
    values: tuple[str, ...]
    # Helm's own flags, such as --set=a=b.
    assignments: tuple[str, ...]


class Build(NamedTuple):
    """One run of Kustomize or Helm."""

    tool: Tool
    # The kustomization file, or Chart.yaml.
    file: str
    # A chart's values files, of which the last wins.
    values: tuple[str, ...] = ()
    # The last of `values`, if it was named as a path to check. It tells this build from the chart's others.
    variant: str = ""
    release: Release | None = None

    @property
    def folder(self) -> str:
        return os.path.dirname(self.file)


class RenderOptions(NamedTuple):
    """What the command line says about rendering."""

    values: tuple[str, ...] = ()
    # The arguments of --set.
    assignments: tuple[str, ...] = ()
    release_name: str | None = None
    namespace: str | None = None
    # Reports spell a path as the user spelt the paths to check.
    shows_absolute_paths: bool = False

    def display(self, path: str) -> str:
        return path if self.shows_absolute_paths else os.path.relpath(path)

    def name(self, build: Build) -> str:
        folder = self.display(build.folder)
        if build.release:
            return f"{folder} for {build.release.label}"
        return f"{folder} with {os.path.relpath(build.variant, build.folder)}" if build.variant else folder


class NotRendered(Exception):
    """The build is broken. The message gives the reason."""


class Unavailable(NotRendered):
    """The build may be sound, but needs what it cannot have here, such as the network. The message has the remedy."""


class MissingProgram(Unavailable):
    """Every build with this tool will fail in the same way."""


class Output(NamedTuple):
    build: Build
    documents: list[Document]
    # Why all or a part of it is missing.
    problems: list[NotRendered]
    # The HelmRelease or the Application that asked for the build.
    asked_by: Document | None = None


def builds_in(folder: str) -> Iterator[Build]:
    """The folder's own kustomization and chart. It may have both."""
    for name in files.KUSTOMIZATION_FILES:
        if os.path.isfile(file := os.path.join(folder, name)):
            yield Build(Tool.KUSTOMIZE, file)
            break
    if os.path.isfile(file := os.path.join(folder, files.CHART_FILE)):
        yield Build(Tool.HELM, file)
