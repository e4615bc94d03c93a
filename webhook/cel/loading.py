"""From the text of an expression to a Program."""

from collections.abc import Callable, Collection, Mapping

from webhook.cel import prebuilt
from webhook.cel.compiler import Compiler
from webhook.cel.program import Program, Shape
from webhook.cel.syntax import Expr


def compile_expression(source: str, variables: Mapping[str, Shape], documents: Collection[str] = ()) -> Program:
    """`source` may read `variables`; those in `documents` always hold plain JSON. Raises CompileError."""
    return compile_with_tree(source, variables, documents)[0]


def compile_with_tree(
    source: str, variables: Mapping[str, Shape], documents: Collection[str], vet: Callable[[Expr], None] | None = None
) -> tuple[Program, Expr]:
    """As `compile_expression`, for a caller that goes through the syntax tree as well.

    `vet` is given the tree before it is compiled, and may raise CompileError.
    """
    tree = prebuilt.find_tree(source) or _parse(source)
    if vet is not None:
        vet(tree)
    return Compiler(variables, documents).compile(source, tree), tree


def _parse(source: str) -> Expr:
    # Only an expression that the build has not parsed comes here.
    from webhook.cel.parser import parse  # noqa: PLC0415 (lark is slow to import)

    return parse(source)
