"""Random expressions over random JSON, beside cel-expr-python, which is Google's C++ implementation."""

import collections
import random

import pytest

from tests.cel.expressions import STANDARD_FORMS, document, expression, joined, typed
from tests.cel.running import evaluate
from webhook.cel import CompileError, EvalError

cel, ext_lists, ext_optional, ext_strings = (
    pytest.importorskip(f"cel_expr_python.{name}", reason="cel-expr-python has no wheel for this Python")
    for name in ("cel", "ext.ext_lists", "ext.ext_optional", "ext.ext_strings")
)

LIBRARY_FORMS = {
    "I": "<M>.?a.orValue(<I>); <L>[?<I>].orValue(<I>)",
    "S": "<S>.lowerAscii(); <S>.trim(); <S>.replace('a', <S>); <S>.split(' ').join(<S>); <L>.map(x, string(x)).join()",
    "B": "<M>[?<S>].hasValue()",
    "L": "[?<M>.?a, <I>]; <L>.reverse(); <L>.slice(0, <I>)",
    "M": "{?'a': <M>.?b}",
}
FORMS = joined(STANDARD_FORMS, LIBRARY_FORMS)


def test_values_and_errors_agree():
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional(), ext_lists.ExtLists()]
    oracle = cel.NewEnv(variables={"object": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)}, extensions=extensions)
    chance, seen, differing = random.Random(1), collections.Counter(), []
    for _ in range(3000):
        source, value = expression(chance, FORMS, "A", chance.randrange(1, 4)).source, document(chance)
        result = oracle.compile(source).eval(oracle.Activation({"object": value}))
        theirs = "error" if result.type() == cel.Type.ERROR else typed(result.plain_value())
        try:
            ours = typed(evaluate(source, value))
        except (CompileError, EvalError):
            ours = "error"
        seen[theirs == "error"] += 1
        if ours != theirs:
            differing.append((source, value, ours, theirs))
    assert sorted(differing, key=lambda case: len(case[0]))[:5] == []
    assert min(seen[True], seen[False]) > 500
