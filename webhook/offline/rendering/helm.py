"""What a Helm chart is made of, and rendering it."""

import fnmatch
import gzip
import json
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from webhook.cluster.interface import FLAVORS, TRAINING_KINDS, WORKLOADS
from webhook.manifests import files, reading
from webhook.manifests.document import InputError
from webhook.manifests.files import is_special
from webhook.offline.rendering import programs
from webhook.offline.rendering.builds import Build, NotRendered, Release, RenderOptions, Tool, Unavailable
from webhook.paths import lookup

SUBCHARTS = "charts"
SCHEMA_FILE = "values.schema.json"
DEFAULT_VALUES = "values.yaml"

# Helm gives these a meaning. A chart's folder may hold other things too, even plain manifests.
_OWN_ENTRIES = frozenset(
    {files.CHART_FILE, "Chart.lock", "requirements.yaml", DEFAULT_VALUES, SCHEMA_FILE, SUBCHARTS, "templates", "crds"}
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
    metadata = _first_value(os.path.join(folder, files.CHART_FILE))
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


# The release of Kubernetes whose validation traingate follows. Helm's own default depends on how it was built.
_KUBERNETES_VERSION = "1.34.0"
# A chart that asks whether these are served must not be left to render nothing.
_SERVED = [
    api
    for resource in (*TRAINING_KINDS.values(), WORKLOADS, FLAVORS)
    for version in resource.versions
    for api in (f"{resource.group}/{version}", f"{resource.group}/{version}/{resource.kind}")
]
# A `$ref` to anything but the schema itself, or a `$schema` that is not built into Helm.
_OUTSIDE_REFERENCE = re.compile(
    r'"\$(?:ref|dynamicRef|recursiveRef)": "(?!#)|"\$schema": "(?!https?://json-schema\.org/)'
)
# What Helm says of `required`, of `fail`, of a value that is not set, and of a values schema.
_WANTS_VALUES = re.compile(
    r"execution error at|nil pointer|untyped nil|invalid value; expected|got interface \{\}|meet the specifications"
)
_MAX_ARCHIVE_DEPTH = 5


def template(build: Build, settings: RenderOptions) -> bytes:
    """Raises NotRendered."""
    arguments = ["--include-crds", f"--kube-version={_KUBERNETES_VERSION}", f"--api-versions={','.join(_SERVED)}"]
    release = build.release or Release("", "", "", (), ())
    arguments.append(f"--namespace={release.namespace or settings.namespace or 'default'}")
    with tempfile.TemporaryDirectory(prefix="traingate-") as scratch:
        values = [*build.values, *_written_out(release.values, scratch)]
        # Helm reads this flag as a line of CSV.
        arguments += ['--values="{}"'.format(file.replace('"', '""')) for file in values]
        arguments += [*release.assignments, *(f"--set={assignment}" for assignment in settings.assignments)]
        try:
            _require_dependencies(build.folder, settings)
            folder = _with_local_dependencies(build.folder, os.path.join(scratch, "chart"), ())
            if any(map(_refers_outside, _schemas(folder, set()))):
                # Helm would download what the schema refers to.
                arguments.append("--skip-schema-validation")
        except (OSError, InputError) as error:
            raise NotRendered(f"the chart cannot be read: {error}") from None
        name = release.name or settings.release_name
        try:
            return programs.run(Tool.HELM, [*arguments, "--", *filter(None, [name]), folder])
        except NotRendered as error:
            if _WANTS_VALUES.search(str(error)) and not (values or settings.assignments):
                raise Unavailable(f"{error}; give the values that it needs with --values or --set") from None
            raise


def _written_out(texts: Sequence[str], folder: str) -> Iterator[str]:
    for number, text in enumerate(texts):
        with open(path := os.path.join(folder, f"values-{number}.yaml"), "w", encoding="utf-8") as file:
            file.write(text)
        yield path


def _require_dependencies(folder: str, settings: RenderOptions) -> None:
    for source in with_local_dependencies(folder):
        if missing := missing_dependencies(source):
            raise Unavailable(
                f"it depends on {', '.join(missing)}, which its charts/ folder lacks, and rendering does not use the "
                f"network; run: helm dependency build {settings.display(source)}"
            )


def _with_local_dependencies(folder: str, copy: str, dependents: tuple[str, ...]) -> str:
    """The chart's folder, or a copy with its `file://` dependencies in place, as `helm dependency build` leaves it.

    An archive of such a dependency is left out. It would not show an edit of the dependency's source.
    """
    if folder in dependents:
        raise NotRendered("its file:// dependencies form a circle; remove one of them")
    subcharts = os.path.join(folder, SUBCHARTS)
    unpacked = {read_chart(entry).name for entry in entries_of_subcharts(folder) if os.path.isdir(entry)}
    local = {
        dependency.name: dependency.folder
        for dependency in read_chart(folder).dependencies
        if dependency.folder and dependency.name not in unpacked and os.path.isdir(dependency.folder)
    }
    if not local:
        return folder

    def left_out(parent: str, names: list[str]) -> list[str]:
        archives = [rf"{re.escape(name)}-v?\d.*\.tgz" for name in local] if parent == subcharts else []
        return [name for name in names if re.fullmatch("|".join([r"\.git", *archives]), name)]

    shutil.copytree(folder, copy, ignore=left_out)
    for index, source in enumerate(local.values()):
        target = os.path.join(copy, SUBCHARTS, f"local-dependency-{index}")
        if _with_local_dependencies(source, target, (*dependents, folder)) == source:
            shutil.copytree(source, target, ignore=shutil.ignore_patterns(".git"))
    return copy


def _refers_outside(schema: bytes) -> bool:
    try:
        # This gives each key and value one spelling, whatever escapes it was written with.
        return bool(_OUTSIDE_REFERENCE.search(json.dumps(json.loads(schema))))
    except (ValueError, RecursionError):
        return True


def _schemas(folder: str, seen: set[str]) -> Iterator[bytes]:
    """The values schemas of a chart and of its subcharts."""
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    if os.path.isfile(file := os.path.join(folder, SCHEMA_FILE)):
        yield reading.read_bytes(file)
    for entry in entries_of_subcharts(folder):
        if os.path.isdir(entry):
            yield from _schemas(entry, seen)
        elif entry.endswith(".tgz") and not is_special(entry):
            with open(entry, "rb") as archive:
                yield from _schemas_in_archive(archive, 1)


def _schemas_in_archive(archive: IO[bytes], depth: int) -> Iterator[bytes]:
    if depth > _MAX_ARCHIVE_DEPTH:
        raise NotRendered(f"its archives are nested more than {_MAX_ARCHIVE_DEPTH} deep")
    try:
        # The decompression of tarfile's own streams fails on the extra header field that Helm writes.
        with gzip.open(archive) as plain, tarfile.open(fileobj=plain, mode="r|") as members:
            for member in members:
                is_wanted = member.isfile() and member.name.endswith((SCHEMA_FILE, ".tgz"))
                if not is_wanted or (content := members.extractfile(member)) is None:
                    continue
                if member.name.endswith(".tgz"):
                    yield from _schemas_in_archive(content, depth + 1)
                else:
                    yield content.read(reading.MAX_FILE_SIZE)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise NotRendered(f"an archive in its charts/ folder is damaged ({error}); download it again") from None
