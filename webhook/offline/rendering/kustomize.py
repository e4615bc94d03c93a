"""What a kustomization refers to, and building it. Kustomize cannot say which files it has read."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from webhook.manifests import reading
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import folders_from, is_repository_root, is_special, is_within
from webhook.offline import git
from webhook.offline.rendering import programs
from webhook.offline.rendering.builds import Build, NotRendered, RenderOptions, Tool, Unavailable, builds_in
from webhook.paths import Json, Path, lookup, with_value

# These are the spellings that Kustomize downloads or clones.
_REMOTE = re.compile(r"git::|[a-z][a-z0-9+.-]*://|[a-z][a-z0-9-]*@[^/]*[:/]|github\.com[:/]", re.IGNORECASE)

_RESOURCE_FIELDS = ("resources", "bases", "components")
_PLUGIN_FIELDS = ("generators", "transformers", "validators")
_PATCH_FIELDS = ("patchesstrategicmerge", "patches", "patchesjson6902")
_GENERATOR_FIELDS = ("configmapgenerator", "secretgenerator")
_HELM_FIELDS = ("helmcharts", "helmchartinflationgenerator")
# The fields that name files, and those whose maps have such fields, in a kustomization or a built-in plugin's settings.
_FILE_FIELDS = frozenset(
    {"path", "paths", "files", "env", "envs", "crds", "configurations", "targetfilepath", "valuesfile"}
    | {"additionalvaluesfiles", "openapi", "replacements"}
    | {*_GENERATOR_FIELDS, *_PATCH_FIELDS, *_HELM_FIELDS}
)
_RUNS_HELM = (
    "inflates a chart, which would run Helm as a plugin and may download it; "
    "build it yourself: kustomize build --enable-helm | traingate check -"
)


class KustomizePatch(NamedTuple):
    """A patch as its kustomization lists it. It is in `file` or, if that is empty, at `path` in `listed_in`."""

    listed_in: Document
    path: Path
    file: str
    target: Json | None


class Kustomization:
    def __init__(self, file: str) -> None:
        self.file = file
        self.folder = os.path.dirname(file)
        self.is_component = False
        # The kustomization files of its bases and components.
        self.includes: list[str] = []
        # The files of objects.
        self.resources: list[str] = []
        # Every path that it names, whether or not it exists.
        self.references: list[str] = []
        # The files that its generators make ConfigMaps and Secrets of.
        self.generator_inputs: list[str] = []
        self.patches: list[KustomizePatch] = []
        # Whether it can rewrite any field of any object by other means than its patches.
        self.has_transformers = False
        # Why it must not be built. Each continues a sentence that starts with the file's name.
        self.obstacles: list[str] = []
        # Set if it cannot be read, so that nothing is known of what it would download, or if Kustomize would hang.
        self.error = ""
        try:
            documents = reading.read_file(file)
        except InputError as error:
            place = f" at line {error.line}" if error.line else ""
            self.error = f"cannot be read{place}: {error.message}"
            return
        for document in documents:
            if type(document.value) is dict:
                self._read(document)

    def _read(self, document: Document) -> None:
        # Go reads a field's name in any case.
        written_as = {key.lower(): key for key in document.value}
        fields = {name: document.value[key] for name, key in written_as.items()}
        self.is_component = fields.get("kind") == "Component"
        for name in _RESOURCE_FIELDS:
            for entry in _texts(fields.get(name)):
                if (path := self._refer_to(entry)) and not self._include(path):
                    self.resources.append(path)
        for name in _PLUGIN_FIELDS:
            for entry in _texts(fields.get(name)):
                self._read_plugin_entry(entry)
        for entry in _named_files(document.value):
            self._refer_to(entry)
        generated = _named_files({name: fields.get(name) for name in _GENERATOR_FIELDS})
        self.generator_inputs += [os.path.normpath(os.path.join(self.folder, entry)) for entry in generated]
        self.has_transformers = any(fields.get(name) for name in ("transformers", "replacements", "vars"))
        for name in _PATCH_FIELDS:
            if type(fields.get(name)) is list:
                self._list_patches(document, written_as[name])
        if any(fields.get(name) for name in _HELM_FIELDS):
            self.obstacles.append(_RUNS_HELM)

    def _refer_to(self, entry: str) -> str:
        """The path that the entry names, or nothing if it is remote or is inline content."""
        if _REMOTE.match(entry):
            self.obstacles.append(
                f"names {entry}, and rendering does not use the network; "
                "copy it into the repository, or build it yourself: kustomize build | traingate check -"
            )
            return ""
        if "\n" in entry or "\0" in entry:
            return ""
        path = os.path.realpath(os.path.join(self.folder, entry))
        if is_special(path):
            self.error = f"names {entry}, which is a pipe, a socket or a device; replace it with a file"
            return ""
        self.references.append(path)
        return path

    def _include(self, folder: str) -> bool:
        files = [build.file for build in builds_in(folder) if build.tool is Tool.KUSTOMIZE]
        self.includes += files
        return bool(files)

    def _read_plugin_entry(self, entry: str) -> None:
        """A built-in generator or transformer has its settings inline, in a file, or in another kustomization."""
        path = "" if entry.startswith("{") else self._refer_to(entry)
        if path and self._include(path):
            return
        try:
            documents = reading.read_documents(entry, reading.read_bytes(path) if path else entry.encode())
        except InputError:
            # Kustomize will say what is wrong with it.
            return
        for document in documents:
            kind = lookup(document.value, ("kind",))
            if kind == "HelmChartInflationGenerator":
                self.obstacles.append(_RUNS_HELM)
            elif kind and lookup(document.value, ("apiVersion",)) != "builtin":
                self.obstacles.append(
                    f"uses the plugin {kind}, and rendering runs none; "
                    "build it yourself: kustomize build --enable-alpha-plugins | traingate check -"
                )
            for named in _named_files(document.value):
                self._refer_to(named)

    def _list_patches(self, document: Document, field: str) -> None:
        for index, entry in enumerate(document.value[field]):
            target = lookup(entry, ("target",))
            target = target if type(target) is dict else None
            name = entry if type(entry) is str else lookup(entry, ("path",))
            if type(name) is str and "\n" not in name and "\0" not in name:
                self.patches.append(KustomizePatch(document, (field, index), os.path.join(self.folder, name), target))
            else:
                path = (field, index) if type(entry) is str else (field, index, "patch")
                self.patches.append(KustomizePatch(document, path, "", target))


def _texts(value: Any) -> list[str]:
    return [item for item in value if type(item) is str] if type(value) is list else []


def _named_files(settings: Any) -> Iterator[str]:
    if type(settings) is not dict:
        return
    for key, value in settings.items():
        if key.lower() not in _FILE_FIELDS:
            continue
        for item in value if type(value) is list else [value]:
            if type(item) is not str:
                yield from _named_files(item)
            elif key.lower() == "files":
                # A generator's entry may be `key=path`.
                yield item.split("=", 1)[-1]
            else:
                yield item


class Kustomizations:
    """Reads each kustomization once, however many overlays include it."""

    def __init__(self) -> None:
        self._by_file: dict[str, Kustomization] = {}

    def get(self, file: str) -> Kustomization:
        if file not in self._by_file:
            self._by_file[file] = Kustomization(file)
        return self._by_file[file]

    def tree(self, *files: str) -> list[Kustomization]:
        """These and all that they include. Each comes after what it includes, which is the order of their patches."""
        ordered = []
        seen: set[str] = set()
        # The flag says whether the file's own includes are on the stack already.
        stack = [(file, False) for file in reversed(files)]
        while stack:
            file, is_expanded = stack.pop()
            if is_expanded:
                ordered.append(self.get(file))
            elif file not in seen:
                seen.add(file)
                stack.append((file, True))
                stack += [(included, False) for included in reversed(self.get(file).includes)]
        return ordered

    def inputs(self, *files: str) -> set[str]:
        """Every path that building these would read."""
        return {path for part in self.tree(*files) for path in (part.file, *part.references)}

    def outermost(self, files: list[str]) -> list[str]:
        """Those that no other one includes. Of a circle of includes one is kept, so that its failure is reported."""
        included = {file for part in self.tree(*files) for file in part.includes}
        roots = [file for file in files if file not in included]
        covered = {part.file for part in self.tree(*roots)}
        for file in files:
            if file not in covered:
                roots.append(file)
                covered |= {part.file for part in self.tree(file)}
        return roots


_ANNOTATIONS = ("metadata", "annotations")
_ORIGIN = (*_ANNOTATIONS, "config.kubernetes.io/origin")


def build(what: Build, tree: list[Kustomization], settings: RenderOptions) -> tuple[bytes, str]:
    """The output, and the folder from which the paths in its origin annotations start. Raises NotRendered."""
    if tree[-1].is_component:
        raise Unavailable("a Component is only a part of an overlay; check an overlay that uses it, or --exclude it")
    for part in tree:
        if part.obstacles:
            raise Unavailable(f"{settings.display(part.file)} {part.obstacles[0]}")
        if part.error:
            raise NotRendered(f"{settings.display(part.file)} {part.error}")
    if absent := next(_files_made_elsewhere(tree), None):
        raise Unavailable(f"it needs {settings.display(absent)}, which is not there; make that file first")
    flags = _load_flags(tree, settings)
    # Only a kustomization can ask for origin annotations, so one of ours goes around the user's.
    with tempfile.TemporaryDirectory(prefix="traingate-") as scratch:
        wrapper = os.path.realpath(scratch)
        try:
            content = {"resources": [os.path.relpath(what.folder, wrapper)], "buildMetadata": ["originAnnotations"]}
            with open(os.path.join(wrapper, "kustomization.yaml"), "w", encoding="utf-8") as file:
                json.dump(content, file, ensure_ascii=False)
            return programs.run(Tool.KUSTOMIZE, [wrapper, *flags]), wrapper
        except programs.ProgramTimedOut:
            raise
        except (NotRendered, ValueError):
            # The wrapper must neither show in an error nor cause one, as it does if it is on another drive.
            return programs.run(Tool.KUSTOMIZE, [what.folder, *flags]), what.folder


def _load_flags(tree: list[Kustomization], settings: RenderOptions) -> list[str]:
    """A kustomization may read files outside its folder, as it may under Flux, but none outside the repository."""
    files = [(part, path) for part in tree for path in part.references if os.path.isfile(path)]
    if all(is_within(path, part.folder) for part, path in files):
        return []
    *_, outermost = folders_from(tree[-1].folder)
    repository = outermost if is_repository_root(outermost) else os.getcwd()
    for part, path in files:
        if not is_within(path, repository) and not is_within(path, part.folder):
            raise Unavailable(f"{settings.display(part.file)} reads {path}, outside the repository; copy it in")
    return ["--load-restrictor=LoadRestrictionsNone"]


def _files_made_elsewhere(tree: list[Kustomization]) -> Iterator[str]:
    """The missing files that a checkout is not expected to have, such as a secret.env. Any other is a mistake."""
    for part in tree:
        yield from (file for file in part.generator_inputs if not os.path.exists(file))
        listed = [*part.resources, *(patch.file for patch in part.patches if patch.file)]
        yield from (path for path in listed if not os.path.exists(path) and git.is_ignored(path, part.folder))


def origin_of(document: Document, start: str) -> str:
    """The file that first held the object. Empty for one that a generator made."""
    annotation = lookup(document.value, _ORIGIN)
    try:
        path = lookup(yaml.load(annotation, yaml.CBaseLoader), ("path",)) if type(annotation) is str else None
    except yaml.YAMLError:
        return ""
    return os.path.realpath(os.path.join(start, path)) if type(path) is str else ""


def without_origin(manifest: Json) -> Json:
    if lookup(manifest, _ORIGIN) is None:
        return manifest
    stripped: Json = with_value(manifest, _ORIGIN, None)
    if not lookup(stripped, _ANNOTATIONS):
        stripped = with_value(stripped, _ANNOTATIONS, None)
    return stripped
