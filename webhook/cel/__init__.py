"""Kubernetes' CEL, compiled to Python functions over plain dicts and lists. Knows nothing of policies."""

import sys

from webhook.cel.errors import BudgetExceeded, CompileError, EvalError, NoSuchKey
from webhook.cel.loading import compile_expression
from webhook.cel.program import DEADLINE, METER, Program, Shape
from webhook.cel.values import Meter, Struct

__all__ = [
    "DEADLINE",
    "METER",
    "BudgetExceeded",
    "CompileError",
    "EvalError",
    "Meter",
    "NoSuchKey",
    "Program",
    "Shape",
    "Struct",
    "compile_expression",
]

# Expressions may nest 250 deep and JSON 1,024 deep, and a level costs up to ten frames.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 6000))
