"""Runs builds, and turns their output into documents that know where they came from."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from webhook.manifests import reading
from webhook.manifests.document import Document, InputError
from webhook.offline.rendering import helm, kustomize
from webhook.offline.rendering.builds import Build, NotRendered, Output, RenderOptions, Tool, Unavailable
from webhook.offline.rendering.kustomize import Kustomization, Kustomizations
from webhook.offline.rendering.overlay_places import OverlayProvenance, SourceFiles
from webhook.offline.rendering.template_places import TemplateProvenance, Templates, source_of

_MAX_PROGRAMS_AT_ONCE = 8
_MAX_REASON = 700


class Rendered(NamedTuple):
    outputs: list[Output]
    settings: RenderOptions


class Renderer:
    def __init__(self, kustomizations: Kustomizations, settings: RenderOptions) -> None:
        self.kustomizations = kustomizations
        self.settings = settings
        self._files = SourceFiles(settings)

    def render_all(self, builds: Sequence[Build]) -> list[Output]:
        """A build that fails has the reason in its output, and does not stop the others."""
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_PROGRAMS_AT_ONCE)) as pool:
            return list(pool.map(self._render, builds))

    def render_bases(self, outputs: list[Output]) -> list[Output]:
        """What can be had of the overlays that are unavailable: the objects of their bases that they leave alone.

        A base that some other overlay has brought out is not rendered again.
        """
        overlays = [output for output in outputs if output.build.tool is Tool.KUSTOMIZE]
        rendered = self.kustomizations.tree(*(output.build.file for output in overlays if not output.problems))
        done = {part.file for part in rendered} | {output.build.file for output in overlays}
        found = []
        # Each base is paired with the kustomizations around it.
        blocked: list[tuple[Output, list[Kustomization]]] = [(output, []) for output in overlays]
        while blocked:
            around: dict[str, list[Kustomization]] = {}
            for output, outer in blocked:
                if any(type(problem) is Unavailable for problem in output.problems):
                    own = self.kustomizations.get(output.build.file)
                    components = [file for file in own.includes if self.kustomizations.get(file).is_component]
                    layers = [*outer, own, *self.kustomizations.tree(*components)]
                    for file in own.includes:
                        if file not in done and file not in components:
                            around.setdefault(file, []).extend(layers)
            done |= around.keys()
            bases = self.render_all([Build(Tool.KUSTOMIZE, file) for file in around])
            blocked = [(base, around[base.build.file]) for base in bases]
            found += [self._left_alone(base, layers) for base, layers in blocked if not base.problems]
        return found

    def _left_alone(self, base: Output, layers: list[Kustomization]) -> Output:
        """An object that an overlay patches may be incomplete in its base, and would be denied wrongly."""
        if any(layer.has_transformers for layer in layers):
            return base._replace(documents=[])
        patches = [patch for layer in layers for patch in layer.patches]
        kinds = {document.value["kind"] for document in base.documents}
        patched = {kind for kind in kinds if any(self._files.may_patch(patch, kind) for patch in patches)}
        return base._replace(documents=[each for each in base.documents if each.value["kind"] not in patched])

    def _render(self, build: Build) -> Output:
        try:
            return self._overlay(build) if build.tool is Tool.KUSTOMIZE else self._chart(build)
        except NotRendered as error:
            return Output(build, [], [type(error)(self._reason(str(error)))])

    def _reason(self, message: str) -> str:
        """Kustomize puts the cause last, after a clause for each base that led to it."""
        if not self.settings.shows_absolute_paths and os.path.dirname(here := os.getcwd()) != here:
            message = message.replace(os.path.join(here, ""), "")
        if len(message) <= _MAX_REASON:
            return message
        return f"{message[: _MAX_REASON // 3]} … {message[-_MAX_REASON * 2 // 3 :]}"

    def _overlay(self, build: Build) -> Output:
        tree = self.kustomizations.tree(build.file)
        content, start = kustomize.build(build, tree, self.settings)
        output = Output(build, [], [])
        for document in self._parse(build, content):
            origin = kustomize.origin_of(document, start)
            stripped = document._replace(value=kustomize.without_origin(document.value))
            _add_objects(output, stripped, OverlayProvenance(self._files, tree, origin))
        return output

    def _chart(self, build: Build) -> Output:
        templates = Templates(build, self.settings)
        output = Output(build, [], [])
        source = ""
        for document in self._parse(build, helm.template(build, self.settings)):
            # A file of crds/ has one comment for all its documents.
            source = source_of(document) or source
            _add_objects(output, document, TemplateProvenance(templates, source))
        if build.release and (namespace := build.release.namespace):
            return output._replace(documents=[_in_namespace(document, namespace) for document in output.documents])
        return output

    def _parse(self, build: Build, content: bytes) -> list[Document]:
        try:
            return reading.read_documents(self.settings.display(build.file), content)
        except InputError as error:
            raise NotRendered(f"line {error.line} of its output cannot be read: {error.message}") from None


def _in_namespace(document: Document, namespace: str) -> Document:
    """Helm prints no namespace, and installs an object that names none in the release's."""
    metadata = document.value.get("metadata")
    if type(metadata) is not dict or metadata.get("namespace"):
        return document
    return document._replace(value=document.value | {"metadata": metadata | {"namespace": namespace}})


def _add_objects(output: Output, document: Document, provenance: OverlayProvenance | TemplateProvenance) -> None:
    try:
        output.documents.extend(item._replace(provenance=provenance) for item in reading.unwrap(document))
    except InputError as error:
        source = provenance.place(document, ()).file
        output.problems.append(NotRendered(f"in the output of {source}, {error.message}"))
