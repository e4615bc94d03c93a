"""What hatch_build.py makes when the package is built, so that a run need not: the parser's tables, and syntax trees.

A run only reads these files. In a source tree that was never built they are absent, and the parser does the work.
"""

import functools
import os
from collections.abc import Mapping
from typing import Any

import orjson

from webhook.cel.syntax import Expr

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "generated")
_TREES = "trees.json"


def write_trees(trees: Mapping[str, Expr], folder: str) -> None:
    """`trees` are keyed by the expression's text. Those that JSON cannot hold are left to be parsed at run time."""
    plain = {source: _to_json(tree) for source, tree in trees.items() if _fits_json(tree)}
    with open(os.path.join(folder, _TREES), "wb") as file:
        file.write(orjson.dumps(plain))


def find_tree(source: str) -> Expr | None:
    """The tree of a built-in expression. Each caller gets its own."""
    plain = _read_trees(FOLDER).get(source)
    return None if plain is None else _from_json(plain)


@functools.cache
def _read_trees(folder: str) -> dict[str, list[Any]]:
    path = os.path.join(folder, _TREES)
    if not os.path.exists(path):
        return {}
    with open(path, "rb") as file:
        trees: dict[str, list[Any]] = orjson.loads(file.read())
    return trees


def _fits_json(tree: Expr) -> bool:
    """JSON has no bytes, and would give an unsigned integer back as a signed one."""
    return all(node.value is None or type(node.value) in (bool, int, float, str, list) for node in tree.walk())


def _to_json(node: Expr) -> list[Any]:
    return [node.kind, node.offset, node.value, [_to_json(child) for child in node.children]]


def _from_json(plain: list[Any]) -> Expr:
    kind, offset, value, children = plain
    return Expr(kind, offset, value, *map(_from_json, children))
