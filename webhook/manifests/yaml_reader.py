"""libyaml's events to values. go-yaml, which kubectl uses, is a port of libyaml, so the two agree on syntax."""

import re
import sys
from typing import Any, NamedTuple

import yaml

from webhook.manifests.document import Document, InputError, Remark, Source
from webhook.manifests.scalars import as_json, as_key, resolve, resolve_tagged

MAX_DEPTH = 200
# Values that aliases may add to one file, counting 16 characters of text as one.
MAX_ALIAS_EXPANSION = 500_000
TOO_DEEP = f"nested more than {MAX_DEPTH} deep; no Kubernetes object needs that"

_MERGE = object()
_HINTS = {
    "cannot start any token": "indent with spaces, not tabs, and quote values that start with @, ` or %",
    "tab character": "indent with spaces, not tabs",
    "mapping values are not allowed": "check the indentation, and quote a value that contains ': '",
    "unknown escape": "use single quotes, or double the backslash",
    "did not find expected": "check the indentation, brackets and quotes",
    "could not find expected": "check the indentation, and put a space after each colon",
    "control characters": "remove it, or save the file as UTF-8",
}


def _template_line_near(line: int, lines: list[str]) -> int | None:
    """The nearest of this line and the two above it that has `{{` outside quotes and comments."""
    nearby = range(line, max(line - 3, -1), -1)
    return next((number for number in nearby if re.match(r"""[^#"']*\{\{""", lines[number])), None)


class _Extent(NamedTuple):
    """How many values an anchored value expands to, and how deep it nests."""

    size: int
    depth: int


class YamlReader:
    """Reads the documents of one file, which share the limit on aliases."""

    def __init__(self) -> None:
        self._expansion_left = MAX_ALIAS_EXPANSION
        # Plain scalars repeat a great deal; this also makes equal strings share memory.
        self._plain: dict[str, Any] = {}

    def read(self, source: Source) -> Document:
        self._source = source
        self._anchors: dict[str, Any] = {}
        # The key is a value's id. The value is kept beside its extent, so that no other value can take that id.
        self._measured: dict[int, tuple[_Extent, Any]] = {}
        self._remarks: list[Remark] = []
        self._has_slash_escape = "\\/" in source.text
        self._next: Any = yaml.CBaseLoader(source.text).get_event
        try:
            value = self._document()
        except yaml.MarkedYAMLError as error:
            # An unclosed quote or a missing colon is noticed later than it was made.
            late = error.context in ("while scanning a quoted scalar", "while scanning a simple key")
            mark = error.context_mark if late and "escape" not in str(error.problem) else error.problem_mark
            raise self._error(mark.line if mark else 0, str(error.problem)) from None
        except yaml.reader.ReaderError as error:
            line = source.text.encode()[: error.position].count(b"\n")
            raise self._error(line, str(error.reason)) from None
        return Document(value, source, (), tuple(self._remarks))

    def _error(self, line: int, problem: str) -> InputError:
        # libyaml scans ahead, and may meet its own limit before we meet ours.
        problem = TOO_DEEP if "maximum nesting depth" in problem else problem
        lines = self._source.text.removesuffix("\n").split("\n")
        line = min(line, len(lines) - 1)
        hint = next((f"; {hint}" for cause, hint in _HINTS.items() if cause in problem), "")
        if (template_line := _template_line_near(line, lines)) is not None:
            line = template_line
            problem = "this looks like an unrendered Helm template"
            hint = "; render it first: helm template . | traingate check -"
        return InputError(problem + hint, self._source.file, self._source.first_line + line)

    def _document(self) -> Any:
        # libyaml's events are: stream start, document start, the value's events, document end, stream end.
        self._next()
        if type(self._next()) is yaml.StreamEndEvent:
            return None
        value = self._value(self._next(), 0)
        end = self._next()
        try:
            complete = type(self._next()) is yaml.StreamEndEvent
        except yaml.MarkedYAMLError:
            complete = False
        if not complete:
            problem = "kubectl would ignore what follows here; check the indentation, or start a document with ---"
            raise self._error(end.start_mark.line, problem)
        return value

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        try:
            if kind is yaml.ScalarEvent:
                value = as_json(self._scalar(event))
            elif kind is yaml.AliasEvent:
                if event.anchor not in self._anchors:
                    raise ValueError(
                        f"*{event.anchor} has no finished anchor &{event.anchor} above it in this document"
                    )
                return self._expand(self._anchors[event.anchor], depth)
            elif depth >= MAX_DEPTH:
                raise ValueError(TOO_DEEP)
            elif kind is yaml.MappingStartEvent:
                value = self._mapping(depth + 1)
            else:
                value = []
                while type(item := self._next()) is not yaml.SequenceEndEvent:
                    value.append(self._value(item, depth + 1))
        except ValueError as error:
            raise self._error(event.start_mark.line, str(error)) from None
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if event.tag:
            return resolve_tagged(event.tag, text)
        if not event.style:
            if text not in self._plain:
                # Documents then share their keys, which saves memory, and time in passing them between processes.
                self._plain[text] = resolve(sys.intern(text))
            return self._plain[text]
        if self._has_slash_escape and event.style == '"':
            written = self._source.text[event.start_mark.index : event.end_mark.index]
            if "\\/" in written.replace("\\\\", ""):
                raise ValueError("kubectl does not know the escape \\/ in YAML; write / alone")
        return text

    def _key(self, event: Any, depth: int) -> Any:
        try:
            if type(event) is not yaml.ScalarEvent or event.anchor:
                return as_key(self._value(event, depth))
            if event.value == "<<" and not event.style:
                return _MERGE
            key = self._scalar(event)
            return key if type(key) is str else as_key(key)
        except ValueError as error:
            raise self._error(event.start_mark.line, str(error)) from None

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        inherited: set[str] = set()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            value = self._value(self._next(), depth)
            if key is _MERGE:
                merged = self._merged(value, event)
                for lost in sorted(merged.keys() & mapping.keys() - inherited):
                    self._remark(event, f"this merge overwrites '{lost}', set above; move << first to keep that value")
                mapping |= merged
                inherited |= merged.keys()
                continue
            if key in mapping:
                if key not in inherited:
                    self._remark(event, f"duplicate key '{key}': the last value wins; remove the other")
                inherited.discard(key)
            mapping[key] = value
        return mapping

    def _merged(self, value: Any, event: Any) -> dict[str, Any]:
        sources = value if type(value) is list else [value]
        if not all(type(source) is dict for source in sources):
            raise self._error(event.start_mark.line, "<< takes a map or a list of maps")
        return {key: item for source in reversed(sources) for key, item in source.items()}

    def _remark(self, event: Any, message: str) -> None:
        self._remarks.append(Remark(self._source.first_line + event.start_mark.line, message))

    def _expand(self, value: Any, depth: int) -> Any:
        """An alias shares its anchor's value. Each use still counts, because later code walks the value each time."""
        extent = self._measure(value)
        self._expansion_left -= extent.size
        if self._expansion_left < 0:
            raise ValueError(
                f"aliases expand to more than {MAX_ALIAS_EXPANSION:,} values; use fewer, or split the file"
            )
        if depth + extent.depth > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        return value

    def _measure(self, value: Any) -> _Extent:
        if type(value) is str:
            return _Extent(size=1 + len(value) // 16, depth=0)
        if type(value) not in (dict, list):
            return _Extent(size=1, depth=0)
        if id(value) not in self._measured:
            parts = [*value, *value.values()] if type(value) is dict else value
            extents = [self._measure(part) for part in parts]
            size = 1 + sum(extent.size for extent in extents)
            depth = 1 + max((extent.depth for extent in extents), default=0)
            self._measured[id(value)] = _Extent(size, depth), value
        extent, _ = self._measured[id(value)]
        return extent
