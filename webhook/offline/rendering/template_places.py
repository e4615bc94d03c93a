"""Finds the template, and the line in it, that wrote a field of an object that Helm rendered.

Helm names only the file. A template is not YAML, so its lines are matched to the output's by the keys that lead to
them, which indentation shows. A field that an `include` or a `toYaml` wrote is placed at the key above it.
"""

import functools
import os
import re
from typing import NamedTuple

from webhook.manifests import reading
from webhook.manifests.document import Document, InputError, Place
from webhook.offline.rendering import helm
from webhook.offline.rendering.builds import Build, RenderOptions
from webhook.paths import Path

_SOURCE = re.compile(r"\s*# Source: (.*)")
_KEY = re.compile(r"""(?P<indent> *+(?:- +)*+)["']?(?P<key>[\w./-]++)["']?:(?: |$)""")

Keys = tuple[str, ...]


class _Line(NamedTuple):
    number: int
    text: str


class _Outline:
    """The lines of one document that start with a key, by the keys that lead to them."""

    def __init__(self, text: str, first_line: int) -> None:
        self.lines: dict[Keys, list[_Line]] = {}
        self.keys: dict[int, Keys] = {}
        self.first_line = first_line
        indents: list[int] = []
        keys: Keys = ()
        for number, line in enumerate(text.split("\n"), first_line):
            if not (match := _KEY.match(line)):
                continue
            while indents and indents[-1] >= len(match["indent"]):
                indents.pop()
            keys = (*keys[: len(indents)], match["key"])
            indents.append(len(match["indent"]))
            self.lines.setdefault(keys, []).append(_Line(number, line))
            self.keys[number] = keys

    def value_of(self, *keys: str) -> str:
        lines = self.lines.get(keys)
        return lines[0].text.partition(":")[2].partition(" #")[0].strip(" \"'") if lines else ""


def source_of(document: Document) -> str | None:
    """The template as Helm's comment names it, such as `app/charts/jobs/templates/a.yaml`."""
    match = _SOURCE.match(document.source.text)
    return match[1].strip() if match else None


class Templates:
    """Reads each template of one build once, and only when a report needs it."""

    def __init__(self, build: Build, settings: RenderOptions) -> None:
        self.build = build
        self.settings = settings
        self.file_of = functools.cache(self._file_of)
        self.outlines = functools.cache(self._outlines)

    def _file_of(self, source: str) -> str | None:
        folder: str | None = self.build.folder
        steps = source.split("/")[1:]
        while folder and len(steps) > 2 and steps[0] == helm.SUBCHARTS:
            folder = helm.subchart_folder(helm.read_chart(folder), steps[1])
            steps = steps[2:]
        file = os.path.join(folder, *steps) if folder else ""
        return file if os.path.isfile(file) else None

    def _outlines(self, file: str) -> list[_Outline]:
        try:
            text = reading.decode(reading.read_bytes(file))
        except InputError:
            return []
        outlines = []
        line = 1
        for chunk in re.split(r"^(?=---)", text, flags=re.MULTILINE):
            outlines.append(_Outline(chunk, line))
            line += chunk.count("\n")
        return [outline for outline in outlines if outline.lines]


class TemplateProvenance:
    def __init__(self, templates: Templates, source: str) -> None:
        self._templates = templates
        self._source = source
        self._rendered: _Outline | None = None

    @property
    def folder(self) -> str:
        return self._templates.settings.name(self._templates.build)

    def place(self, document: Document, path: Path) -> Place:
        display = self._templates.settings.display
        file = self._templates.file_of(self._source)
        if file is None:
            return Place(display(self._templates.build.file), 1)
        self._rendered = self._rendered or _Outline(document.source.text, document.source.first_line)
        written = _most_alike(self._templates.outlines(file), self._rendered)
        if written is None:
            return Place(display(file), 1)
        for length in range(len(path), 0, -1):
            if line := _counterpart(document.line(path[:length]), self._rendered, written):
                return Place(display(file), line.number, line.text)
        return Place(display(file), min(written.keys))


def _most_alike(outlines: list[_Outline], rendered: _Outline) -> _Outline | None:
    """A template may hold several objects. One of another kind is never the source, unless its kind is templated."""
    kind, name = rendered.value_of("kind"), rendered.value_of("metadata", "name")
    candidates = [outline for outline in outlines if outline.value_of("kind") == kind]
    candidates = candidates or [outline for outline in outlines if "{{" in outline.value_of("kind")]

    def likeness(outline: _Outline) -> tuple[int, int]:
        literal_parts = re.split(r"\{\{.*?\}\}", outline.value_of("metadata", "name"))
        in_name = sum(len(part) if part in name else -len(part) for part in literal_parts)
        return in_name, len(outline.lines.keys() & rendered.lines.keys())

    return max(candidates, key=likeness, default=None)


def _counterpart(number: int, rendered: _Outline, written: _Outline) -> _Line | None:
    """The template's line for a line of the output. None if it has none, or several that cannot be told apart."""
    keys = rendered.keys.get(number, ())
    in_output = rendered.lines.get(keys, [])
    position = next((index for index, line in enumerate(in_output) if line.number == number), None)
    if position is None:
        return None
    text = in_output[position].text.strip()
    in_template = written.lines.get(keys, [])
    if len(in_template) == len(in_output) and _could_give(in_template[position], text):
        return in_template[position]
    literal = [line for line in in_template if line.text.strip() == text]
    possible = literal or [line for line in in_template if _could_give(line, text)]
    return possible[0] if len(possible) == 1 else None


def _could_give(line: _Line, text: str) -> bool:
    before, action, _ = line.text.strip().partition("{{")
    return text.startswith(before.rstrip()) if action else text == before
