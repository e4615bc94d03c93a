"""Tells a manifest, even a broken one, from the other YAML and JSON in a repository."""

import codecs
import re
from collections.abc import Collection, Iterator

_TYPE_KEYS = frozenset({"apiVersion", "kind"})
_OBJECT_KEYS = _TYPE_KEYS | {"metadata", "spec"}

_SEPARATOR = re.compile(r"^---", re.MULTILINE)
# What may stand before a document's first key or bracket: comments, directives, a tag and an anchor.
_PREAMBLE = re.compile(r"(?:\s+|(?:#|//|%).*|/\*(?s:.*?)(?:\*/|\Z)|[!&]\S*)*+")
_BLOCK_KEY = re.compile(r"""^(?P<indent>[ \t]*+(?:- +)?)["']?(?P<key>\w++)["']?[ \t]*+:""", re.MULTILINE)
_FLOW_TOKEN = re.compile(r"""(?P<bracket>[{}])|(?P<key>"(?:[^"\\\n]|\\.)*+"?|'\w++'|\w++)(?P<colon>\s*+:)?""")


def is_manifest(value: object) -> bool:
    """Whether a document was meant as a Kubernetes object, or as a bare list of them."""
    if type(value) is list:
        return any(type(item) is dict and item.keys() >= _TYPE_KEYS for item in value)
    return type(value) is dict and _are_keys_of_an_object(value)


def holds_manifest(content: bytes) -> bool:
    """The same question for a file that does not parse, going by the outermost keys of each of its documents."""
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    # Without its zero bytes, the ASCII in any other wide encoding is readable too.
    text = content.decode(encoding, errors="ignore").replace("\0", "").replace("\ufeff", "").replace("\r", "\n")
    if not any(key in text for key in _TYPE_KEYS):
        return False
    return any(
        _are_keys_of_an_object(set(_outer_block_keys(chunk))) or _are_keys_of_an_object(set(_outer_flow_keys(chunk)))
        for chunk in _SEPARATOR.split(text)
    )


def _are_keys_of_an_object(keys: Collection[str]) -> bool:
    """One key alone proves nothing: a Chart.yaml has `apiVersion`, and many a tool's settings have `kind`."""
    found = {key for key in _OBJECT_KEYS if key in keys}
    return len(found) > 1 and not found.isdisjoint(_TYPE_KEYS)


def _outer_block_keys(text: str) -> Iterator[str]:
    """The keys that are indented no more than the first one."""
    outer_indent = None
    for match in _BLOCK_KEY.finditer(text):
        if outer_indent is None:
            outer_indent = len(match["indent"])
        if len(match["indent"]) <= outer_indent:
            yield match["key"]


def _outer_flow_keys(text: str) -> Iterator[str]:
    """The keys inside exactly one pair of braces, if the document starts with a bracket."""
    preamble = _PREAMBLE.match(text)
    start = preamble.end() if preamble else 0
    if not text.startswith(("{", "["), start):
        return
    depth = 0
    for match in _FLOW_TOKEN.finditer(text, start):
        if match["bracket"]:
            depth += 1 if match["bracket"] == "{" else -1
        elif match["colon"] and depth == 1:
            yield match["key"].strip("\"'")
