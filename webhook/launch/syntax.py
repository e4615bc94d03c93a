"""Parses a shell script with tree-sitter, which takes a while to import and so is loaded for the first script."""

import tree_sitter
import tree_sitter_bash

_BASH = tree_sitter.Language(tree_sitter_bash.language())


def parse(source: bytes) -> tree_sitter.Node | None:
    """None unless all of it is understood. A parser serves one thread, so each script gets a new one."""
    root = tree_sitter.Parser(_BASH).parse(source).root_node
    return None if root.has_error else root
