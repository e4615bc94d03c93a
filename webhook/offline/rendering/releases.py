"""The Helm builds that a Flux HelmRelease or an Argo CD Application asks for, if its chart is in the repository."""

import json
import os
from collections.abc import Iterator, Sequence

from webhook.cluster.interface import identity_of
from webhook.manifests.document import Document
from webhook.manifests.files import CHART_FILE, folders_from, is_repository_root, is_within
from webhook.offline.rendering.builds import Build, Release, Tool, Unavailable
from webhook.paths import Json, list_at, lookup, map_at, text_at

_HELM_RELEASE = ("helm.toolkit.fluxcd.io", "HelmRelease")
_APPLICATION = ("argoproj.io", "Application")
_APPLICATION_SET = ("argoproj.io", "ApplicationSet")
_BY_HAND = "pipe `helm template` to `traingate check -`, or leave it out with --exclude"
# With any of these, Argo CD applies something else than the files of the source's folder.
_ARGOS_OTHER_TOOLS = ("kustomize", "plugin")


def is_release(document: Document) -> bool:
    return identity_of(document.value) in (_HELM_RELEASE, _APPLICATION, _APPLICATION_SET)


def title_of(document: Document) -> str:
    names = (text_at(document.value, "metadata", field) for field in ("namespace", "name"))
    return f"{document.value['kind']} {'/'.join(filter(None, names))}"


class Releases:
    """`others` may hold the ConfigMaps that a HelmRelease takes values from. `checked` are the paths to check."""

    def __init__(self, others: Sequence[Document], checked: Sequence[str]) -> None:
        self._config_maps: dict[str, list[Document]] = {}
        for document in others:
            if identity_of(document.value) == ("", "ConfigMap"):
                self._config_maps.setdefault(text_at(document.value, "metadata", "name"), []).append(document)
        self._checked = [os.path.realpath(path) for path in checked]

    def builds_of(self, document: Document, file: str) -> Iterator[Build | Unavailable]:
        """One for each of its sources, or why that cannot be rendered. `file` is where in the repository it stands."""
        identity, spec = identity_of(document.value), map_at(document.value, "spec")
        if identity == _APPLICATION_SET:
            yield Unavailable(f"the Applications that it generates are not rendered; {_BY_HAND}")
            return
        sources = [spec] if identity == _HELM_RELEASE else list_at(spec, "sources") or [map_at(spec, "source")]
        for source in sources:
            try:
                if identity == _HELM_RELEASE:
                    yield self._of_flux(document, source, file)
                elif build := self._of_argo(document, source, file):
                    yield build
            except Unavailable as problem:
                yield problem

    def _of_flux(self, document: Document, spec: Json, file: str) -> Build:
        chart = map_at(spec, "chart", "spec")
        path = text_at(chart, "chart") or text_at(spec, "chartRef", "name")
        is_from_git = text_at(chart, "sourceRef", "kind") == "GitRepository"
        if not is_from_git or (root := _root_with(os.path.join(path, CHART_FILE), file)) is None:
            raise _elsewhere(path)
        if spec.get("postRenderers"):
            raise Unavailable(f"its postRenderers are not run; {_BY_HAND}")
        files = [_values_file(root, root, str(name)) for name in list_at(chart, "valuesFiles")]
        values, assignments = [], []
        for reference in list_at(spec, "valuesFrom"):
            if (text := self._referenced_values(reference, document)) is None:
                continue
            if target := text_at(reference, "targetPath"):
                assignments.append(f"--set={target}={text}")
            else:
                values.append(text)
        values.append(json.dumps(map_at(spec, "values")))
        target = text_at(spec, "targetNamespace")
        usual_name = "-".join(filter(None, (target, text_at(document.value, "metadata", "name"))))
        namespace = target or text_at(document.value, "metadata", "namespace")
        release = Release(
            _label(document), text_at(spec, "releaseName") or usual_name, namespace, tuple(values), tuple(assignments)
        )
        files = _present(files, may_be_missing=chart.get("ignoreMissingValuesFiles") is True)
        return Build(Tool.HELM, os.path.realpath(os.path.join(root, path, CHART_FILE)), tuple(files), release=release)

    def _referenced_values(self, reference: Json, release: Document) -> str | None:
        """None if they are optional and not here. Of several ConfigMaps of one name, its own overlay's wins."""
        kind, name = text_at(reference, "kind"), text_at(reference, "name")
        namespaces = text_at(release.value, "metadata", "namespace"), ""
        named = self._config_maps.get(name, []) if kind == "ConfigMap" else []
        named = [each for each in named if text_at(each.value, "metadata", "namespace") in namespaces]
        for each in sorted(named, key=lambda each: each.unit != release.unit):
            if type(text := lookup(each.value, ("data", text_at(reference, "valuesKey") or "values.yaml"))) is str:
                return text
        if lookup(reference, ("optional",)) is True:
            return None
        raise Unavailable(f"it takes values from {kind} '{name}', which could not be read here; {_BY_HAND}")

    def _of_argo(self, document: Document, source: Json, file: str) -> Build | None:
        """None for a source that only lends its files, and for a folder whose manifests are being checked anyway."""
        path, helm = text_at(source, "path"), map_at(source, "helm")
        if text_at(source, "ref") and not path:
            return None
        if not path or (root := _root_with(path, file)) is None:
            raise _elsewhere(text_at(source, "chart") or path)
        folder = os.path.realpath(os.path.join(root, path))
        if any(source.get(tool) for tool in _ARGOS_OTHER_TOOLS) or helm.get("fileParameters"):
            raise Unavailable(f"its settings for Kustomize, a plugin or fileParameters are not applied; {_BY_HAND}")
        if not os.path.isfile(os.path.join(folder, CHART_FILE)):
            if any(is_within(folder, checked) for checked in self._checked):
                return None
            raise Unavailable(f"its folder {path} is not among the checked paths; name that too")
        files = [_argos_values_file(root, folder, str(name)) for name in list_at(helm, "valueFiles")]
        files = _present(files, may_be_missing=helm.get("ignoreMissingValueFiles") is True)
        values = json.dumps(helm["valuesObject"]) if map_at(helm, "valuesObject") else text_at(helm, "values")
        release = Release(
            _label(document),
            text_at(helm, "releaseName") or text_at(document.value, "metadata", "name"),
            text_at(document.value, "spec", "destination", "namespace"),
            (values,),
            tuple(map(_assignment, list_at(helm, "parameters"))),
        )
        return Build(Tool.HELM, os.path.join(folder, CHART_FILE), tuple(files), release=release)


def _label(document: Document) -> str:
    """The overlays for staging and for production may each have a release of one name."""
    return f"{title_of(document)} in {document.unit}"


def _elsewhere(chart: str) -> Unavailable:
    return Unavailable(f"its source '{chart}' is not in this repository, so what it makes was not checked; {_BY_HAND}")


def _root_with(path: str, file: str) -> str | None:
    """The folder from which the release's path leads to something: its repository's root, or else one below that."""
    folders = list(folders_from(os.path.dirname(os.path.realpath(file))))
    if is_repository_root(folders[-1]):
        folders.reverse()
    else:
        folders = [folder for folder in folders if folder == folders[0] or is_within(folder, os.getcwd())]
    if "\0" in path:
        return None
    found = ((folder, os.path.realpath(os.path.join(folder, path))) for folder in folders)
    return next((folder for folder, target in found if is_within(target, folder) and os.path.exists(target)), None)


def _values_file(root: str, folder: str, name: str) -> str:
    file = "" if "\0" in name or "://" in name else os.path.realpath(os.path.join(folder, name))
    if not is_within(file, root):
        raise Unavailable(f"its values file {name} is outside the repository; {_BY_HAND}")
    return file


def _argos_values_file(root: str, folder: str, name: str) -> str:
    """A name that starts with a slash, or with another source's `ref`, leads from the root of a repository."""
    if name.startswith(("/", "$")):
        return _values_file(root, root, name.partition("/")[2])
    return _values_file(root, folder, name)


def _present(files: list[str], may_be_missing: bool) -> list[str]:
    for file in files:
        if not may_be_missing and not os.path.isfile(file):
            raise Unavailable(f"its values file {os.path.relpath(file)} does not exist; correct the name, or add it")
    return list(filter(os.path.isfile, files))


def _assignment(parameter: Json) -> str:
    """As Argo CD does, this keeps Helm from splitting a value at its commas, unless that is a list in braces."""
    value = text_at(parameter, "value")
    if not (value.startswith("{") and value.endswith("}")):
        value = value.replace("\\,", ",").replace(",", "\\,")
    flag = "--set-string" if lookup(parameter, ("forceString",)) is True else "--set"
    return f"{flag}={text_at(parameter, 'name')}={value}"
