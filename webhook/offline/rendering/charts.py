"""What a Helm chart is made of."""

import fnmatch
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.documents import layout, reading
from webhook.documents.document import InputError
from webhook.paths import lookup

SUBCHARTS = "charts"
SCHEMA_FILE = "values.schema.json"
DEFAULT_VALUES = "values.yaml"

# Helm gives these a meaning. A chart's folder may hold other things too, even plain manifests.
_OWN_ENTRIES = frozenset(
    {layout.CHART_FILE, "Chart.lock", "requirements.yaml", DEFAULT_VALUES, SCHEMA_FILE, SUBCHARTS, "templates", "crds"}
)
_VALUES_FILES = ("values[-._]*.y*ml", "*[-._]values.y*ml", "values/*.y*ml")
_LOCAL = "file://"


class Dependency(NamedTuple):
    name: str
    alias: str
    # Set for a `file://` repository.
    folder: str


class Chart(NamedTuple):
    folder: str
    name: str
    is_library: bool
    dependencies: list[Dependency]


def read_chart(folder: str) -> Chart:
    """A Chart.yaml that cannot be read counts as empty here. Helm will say what is wrong with it."""
    metadata = _first_value(os.path.join(folder, layout.CHART_FILE))
    requirements = _first_value(os.path.join(folder, "requirements.yaml"))
    listed = lookup(metadata, ("dependencies",)) or lookup(requirements, ("dependencies",))
    dependencies = []
    for entry in listed if type(listed) is list else ():
        name, alias, repository = (str(lookup(entry, (key,)) or "") for key in ("name", "alias", "repository"))
        is_local = repository.startswith(_LOCAL) and "\0" not in repository
        source = os.path.realpath(os.path.join(folder, repository.removeprefix(_LOCAL))) if is_local else ""
        dependencies.append(Dependency(name, alias or name, source))
    return Chart(folder, str(lookup(metadata, ("name",))), lookup(metadata, ("type",)) == "library", dependencies)


def _first_value(file: str) -> Any:
    try:
        documents = reading.read_file(file) if os.path.isfile(file) else []
    except InputError:
        return None
    return documents[0].value if documents else None


def with_local_dependencies(folder: str) -> list[str]:
    """The chart's folder, and those of the charts that it reaches through `file://` repositories."""
    folders = [folder]
    for known in folders:
        listed = dict.fromkeys(dependency.folder for dependency in read_chart(known).dependencies)
        folders += [source for source in listed if source and source not in folders]
    return folders


def is_own_file(file: str, folder: str) -> bool:
    """Whether Helm itself reads this file of the chart's folder."""
    return os.path.relpath(file, folder).split(os.sep)[0] in _OWN_ENTRIES


def is_values_file(file: str, folder: str) -> bool:
    """Whether it is named like further values for the chart, such as values-prod.yaml."""
    name = os.path.relpath(file, folder).replace(os.sep, "/").lower()
    return not is_own_file(file, folder) and any(fnmatch.fnmatchcase(name, pattern) for pattern in _VALUES_FILES)


def entries_of_subcharts(folder: str) -> Iterator[str]:
    """The folders and archives in the chart's charts/ folder."""
    subcharts = os.path.join(folder, SUBCHARTS)
    if os.path.isdir(subcharts):
        yield from (os.path.join(subcharts, name) for name in sorted(os.listdir(subcharts)))


def missing_dependencies(folder: str) -> list[str]:
    """The names of those that would have to be downloaded."""
    entries = list(entries_of_subcharts(folder))
    unpacked = {read_chart(entry).name for entry in entries if os.path.isdir(entry)}
    archives = [os.path.basename(entry) for entry in entries if entry.endswith(".tgz")]
    return [
        dependency.name
        for dependency in read_chart(folder).dependencies
        if not os.path.isdir(dependency.folder)
        and dependency.name not in unpacked
        and not any(archive.startswith((f"{dependency.name}-", f"{dependency.name}.")) for archive in archives)
    ]


def subchart_folder(chart: Chart, alias: str) -> str | None:
    """Where the subchart's files are. None if they are in an archive."""
    dependency = next((entry for entry in chart.dependencies if entry.alias == alias), Dependency(alias, alias, ""))
    for entry in entries_of_subcharts(chart.folder):
        if os.path.isdir(entry) and read_chart(entry).name == dependency.name:
            return os.path.realpath(entry)
    return dependency.folder or None
