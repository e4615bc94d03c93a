"""What hatch_build.py makes when the package is built, so that a run need not: the parser's tables, and syntax trees.

A run only reads these files. In a source tree that was never built they are absent, and the parser does the work.
"""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lark
import orjson

from webhook.cel.syntax import Node

FOLDER = Path(__file__).with_name("generated")
_TREES = "trees.json"


def tables_file(grammar: str, folder: Path) -> Path:
    """Tables fit one grammar and one release of lark, and a user may have other releases than the build had."""
    return folder / f"tables-{hashlib.sha256(grammar.encode()).hexdigest()[:16]}-lark-{lark.__version__}"


def write_trees(trees: Mapping[str, Node], folder: Path) -> None:
    """`trees` are keyed by the expression's text. Those that JSON cannot hold are left to be parsed at run time."""
    plain = {source: _to_json(tree) for source, tree in trees.items() if _fits_json(tree)}
    (folder / _TREES).write_bytes(orjson.dumps(plain))


def find_tree(source: str) -> Node | None:
    """The tree of a built-in expression. Each caller gets its own."""
    plain = _read_trees(FOLDER).get(source)
    return None if plain is None else _from_json(plain)


@functools.cache
def _read_trees(folder: Path) -> dict[str, list[Any]]:
    file = folder / _TREES
    return orjson.loads(file.read_bytes()) if file.exists() else {}


def _fits_json(tree: Node) -> bool:
    """JSON has no bytes, and would give an unsigned integer back as a signed one."""
    return all(node.value is None or type(node.value) in (bool, int, float, str, list) for node in tree.walk())


def _to_json(node: Node) -> list[Any]:
    return [node.kind, node.offset, node.value, [_to_json(child) for child in node.children]]


def _from_json(plain: list[Any]) -> Node:
    kind, offset, value, children = plain
    return Node(kind, offset, value, *map(_from_json, children))
