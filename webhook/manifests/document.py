"""A parsed document that can say on which line each of its fields stands."""

import re
from typing import Any, NamedTuple, Protocol

import yaml

from webhook.manifests import scalars
from webhook.paths import Path, format_path


class InputError(Exception):
    """Input that cannot be used. The message gives the cause and the remedy; `detail` may show the place."""

    def __init__(self, message: str, file: str = "", line: int | None = None, detail: str = "") -> None:
        super().__init__(message, file, line, detail)
        self.message, self.file, self.line, self.detail = message, file, line, detail

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.message}" if place else self.message


class InputErrors(Exception):
    """Several errors at once, so that one run shows all that needs fixing."""

    def __init__(self, errors: list[InputError]) -> None:
        super().__init__("; ".join(map(str, errors)))
        self.errors = errors


class Remark(NamedTuple):
    """Something that was read as kubectl reads it, but is probably not what its author meant."""

    line: int
    message: str


class Location(NamedTuple):
    # The line of a field or, if the field is not written, of its nearest parent that is.
    line: int
    # None if the field is not written.
    node: yaml.Node | None


class _Entry(NamedTuple):
    """An item of a list, or a field of a map. The line of a field is that of its key, counted from 0."""

    line: int
    value: yaml.Node


class Source:
    """The text of one document. Finding a line takes a second parse, so it is done only when something is reported."""

    def __init__(self, file: str, text: str, first_line: int) -> None:
        self.file = file
        self.text = text
        self.first_line = first_line
        self._root: yaml.Node | None = None
        self._lines: list[str] = []

    def locate(self, path: Path) -> Location:
        node = self._tree()
        line = node.start_mark.line if node and node.start_mark else 0
        for step in path:
            entry = _child(node, step)
            if entry is None:
                return Location(self.first_line + line, None)
            line = entry.line
            node = entry.value
        return Location(self.first_line + line, node)

    def line_text(self, line: int) -> str:
        """Empty for a line that the document does not have."""
        self._lines = self._lines or self.text.split("\n")
        index = line - self.first_line
        return self._lines[index] if 0 <= index < len(self._lines) else ""

    def _tree(self) -> yaml.Node | None:
        if self._root is None:
            # JSON is valid YAML once its tabs, surrogate escapes and unprintable characters are replaced.
            text = self.text
            if text.lstrip().startswith("{"):
                text = re.sub(r"\\u[dD](?=[89a-fA-F])", r"\\u0", text)
                text = re.sub("[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]", " ", text)
            try:
                self._root = yaml.compose(text, yaml.CSafeLoader)
            except yaml.YAMLError:
                return None
        return self._root


def _child(node: yaml.Node | None, step: Any) -> _Entry | None:
    """Of two equal keys the last one wins, as it does when the document is read."""
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
        item = node.value[step]
        return _Entry(item.start_mark.line, item)
    if not isinstance(node, yaml.MappingNode):
        return None
    for key, value in reversed(node.value):
        if key.value == "<<" and not key.style:
            merged_maps = value.value if isinstance(value, yaml.SequenceNode) else [value]
            for merged in merged_maps:
                if entry := _child(merged, step):
                    return entry
        elif _is_key(key, step):
            return _Entry(key.start_mark.line, value)
    return None


def _is_key(key: yaml.Node, name: Any) -> bool:
    """An unquoted key may be read as something else than its text: `on` becomes `true`."""
    if key.value == name:
        return True
    is_unquoted = isinstance(key, yaml.ScalarNode) and key.value and not key.style
    return bool(is_unquoted) and str(scalars.resolve(key.value)).lower() == name


class Place(NamedTuple):
    """A line of a file that someone wrote."""

    file: str
    line: int
    text: str = ""


class Backtrace(Protocol):
    """Leads from a rendered document back to the files that it was made from."""

    @property
    def folder(self) -> str:
        """The folder of the kustomization or the chart."""

    def place(self, document: "Document", path: Path) -> Place: ...


class Document(NamedTuple):
    """A value, which is all of its source or, for the items of a List, the part at `root`."""

    value: Any
    source: Source
    root: Path = ()
    remarks: tuple[Remark, ...] = ()
    # Set if the source is the output of Kustomize or Helm, whose lines are in no file.
    provenance: Backtrace | None = None

    @property
    def file(self) -> str:
        return self.source.file

    @property
    def unit(self) -> str:
        """Names what is applied in one go: the file, or the overlay or chart that this came out of."""
        return self.provenance.folder if self.provenance else self.file

    def line(self, path: Path = ()) -> int:
        if self.root or path:
            return self.source.locate(self.root + path).line
        preamble = re.match(r"(?:[ \t]*(?:#.*)?\n)*+", self.source.text)
        return self.source.first_line + (preamble[0].count("\n") if preamble else 0)

    def place(self, path: Path = (), line_in_field: int = 0) -> Place:
        """Where the author would edit the field. Only a literal block keeps its lines, so that one can be found."""
        if self.provenance is not None:
            return self.provenance.place(self, path)
        line = self.line(path)
        node = self.source.locate(self.root + path).node if line_in_field else None
        if isinstance(node, yaml.ScalarNode) and node.style == "|" and node.start_mark:
            line = self.source.first_line + node.start_mark.line + line_in_field
        return Place(self.file, line, self.source.line_text(line))

    def error(self, path: Path, message: str, detail: str = "") -> InputError:
        # An object that came from a cluster has no lines, so the path has to say where the mistake is.
        if not self.source.text and format_path(path) not in message:
            message = f"{format_path(path)}: {message}"
        return InputError(message, self.file, self.line(path), detail)
