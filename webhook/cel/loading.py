"""From the text of an expression to a Program."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from webhook.cel.program import Program, Shape

if TYPE_CHECKING:
    from webhook.cel.syntax import Node


def compile_expression(source: str, variables: Mapping[str, Shape], documents: Collection[str] = ()) -> Program:
    """`source` may read `variables`; those in `documents` always hold plain JSON. Raises CompileError."""
    return compile_with_tree(source, variables, documents)[0]


def compile_with_tree(
    source: str, variables: Mapping[str, Shape], documents: Collection[str]
) -> "tuple[Program, Node]":
    """As `compile_expression`, for a caller that goes through the syntax tree as well."""
    # A run that finds its policies in the cache never needs the parser, which is slow to import.
    from webhook.cel.compiler import Compiler
    from webhook.cel.parser import parse

    tree = parse(source)
    return Compiler(variables, documents).compile(source, tree), tree
