"""A parsed document that can say on which line each of its fields stands."""

import re
from typing import Any, NamedTuple

import yaml

from webhook.documents import scalars
from webhook.paths import Path


class InputError(Exception):
    """Input that cannot be used. The message gives the cause and the remedy; `detail` may show the place."""

    def __init__(self, message: str, file: str = "", line: int | None = None, detail: str = "") -> None:
        super().__init__(message, file, line, detail)
        self.message, self.file, self.line, self.detail = message, file, line, detail

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.message}" if place else self.message


class InputErrors(Exception):
    """Several at once, so that one run shows all that needs fixing."""

    def __init__(self, errors: list[InputError]) -> None:
        super().__init__("; ".join(map(str, errors)))
        self.errors = errors


class Remark(NamedTuple):
    """Something that was read as kubectl reads it, but is probably not what its author meant."""

    line: int
    message: str


class Source:
    """The text of one document. Positions cost a second parse, paid only when something is reported."""

    def __init__(self, file: str, text: str, first_line: int) -> None:
        self.file = file
        self.text = text
        self.first_line = first_line
        self._root: yaml.Node | None = None
        self._lines: list[str] = []

    def locate(self, path: Path) -> tuple[int, yaml.Node | None]:
        """The line of `path`, or of the nearest parent that is written; and the value's node, if it is."""
        node = self._tree()
        line = node.start_mark.line if node and node.start_mark else 0
        for step in path:
            found = _child(node, step)
            if found is None:
                return self.first_line + line, None
            line, node = found[0].start_mark.line, found[1]
        return self.first_line + line, node

    def line_text(self, line: int) -> str:
        self._lines = self._lines or self.text.split("\n")
        return "".join(self._lines[line - self.first_line : line - self.first_line + 1])

    def _tree(self) -> yaml.Node | None:
        if self._root is None:
            # JSON is YAML too, but for tabs, surrogate escapes and unprintable characters.
            text = self.text
            if text.lstrip().startswith("{"):
                text = re.sub(r"\\u[dD](?=[89a-fA-F])", r"\\u0", text)
                text = re.sub("[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]", " ", text)
            try:
                self._root = yaml.compose(text, yaml.CSafeLoader)
            except yaml.YAMLError:
                return None
        return self._root


def _child(node: yaml.Node | None, step: Any) -> tuple[Any, yaml.Node] | None:
    """The node that marks the step's line, and its value. The last spelling of a key wins, as when reading."""
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
        return node.value[step], node.value[step]
    if not isinstance(node, yaml.MappingNode):
        return None
    for key, value in reversed(node.value):
        if key.value == "<<" and not key.style:
            merged = value.value if isinstance(value, yaml.SequenceNode) else [value]
            if found := next(filter(None, (_child(source, step) for source in merged)), None):
                return found
        elif key.value == step or (key.value and not key.style and str(scalars.resolve(key.value)).lower() == step):
            return key, value
    return None


class Document(NamedTuple):
    """A value, which is all of its source or, for the items of a List, the part at `root`."""

    value: Any
    source: Source
    root: Path = ()
    remarks: tuple[Remark, ...] = ()

    @property
    def file(self) -> str:
        return self.source.file

    def line(self, path: Path = ()) -> int:
        if self.root or path:
            return self.source.locate(self.root + path)[0]
        preamble = re.match(r"(?:[ \t]*(?:#.*)?\n)*+", self.source.text)
        return self.source.first_line + (preamble[0].count("\n") if preamble else 0)

    def error(self, path: Path, message: str, detail: str = "") -> InputError:
        return InputError(message, self.file, self.line(path), detail)
