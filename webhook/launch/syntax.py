"""Parses a shell script with tree-sitter, which takes a while to import and so is loaded for the first script."""

import tree_sitter
import tree_sitter_bash

_BASH = tree_sitter.Language(tree_sitter_bash.language())
_CHUNK = 256
# A sound script is read about once. After a syntax error, the parser may read all the rest again for each token.
_MOST_READINGS = 6


class _Reader:
    """Gives the parser a script piece by piece, and cuts it off when it has been read too many times over."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self.chunks_left = _MOST_READINGS * (len(source) // _CHUNK + 4)

    def __call__(self, offset: int, _: tree_sitter.Point) -> bytes:
        self.chunks_left -= 1
        return self._source[offset : offset + _CHUNK] if self.chunks_left >= 0 else b""


def parse(source: bytes) -> tree_sitter.Node | None:
    """None unless all of it is understood. A parser serves one thread, so each script gets a new one."""
    reader = _Reader(source)
    root = tree_sitter.Parser(_BASH).parse(reader).root_node
    return None if root.has_error or reader.chunks_left < 0 else root
