"""Mutates the recorded expressions. By hand, for as long as you like: python -m tests.cel.fuzzing SEED COUNT"""

import contextlib
import json
import random
import re
import sys

from sandbox import ROOT
from tests.cel.running import evaluate
from webhook.cel import BudgetExceeded, CompileError, EvalError
from webhook.cel.functions import OVERLOADS

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\w+|&&|\|\||[<>=!]=|\.\?|\S""")
_LITERALS = r"""
    0 -1 1 64 1u 1.5 1e308 9223372036854775807 -9223372036854775808 18446744073709551615u true null
    '' 'a' '%s' '%.99999f' '(' '1e999999' '1Ei' '::1' '1.2.3' 'UTC' '+99:99' '\x00' '\U0010ffff' b'\xff'
    [] [1] ['a',1] [[]] [null] {} {1:2} {true:1} {'a':{}} object object.spec int optional.none()
    optional.of(1) quantity('1') url('/') ip('::1') cidr('::/0') semver('1.0.0') format.uuid() JSONPatch{}
    double('NaN') double('Inf') timestamp(0) timestamp('9999-12-31T23:59:59Z') duration('2562047h')
"""
_VALUES = _LITERALS.split()


def _call(chance):
    name, is_method, arity = chance.choice(list(OVERLOADS))
    arguments = [f"dyn({_operand(chance)})" for _ in range(arity)]
    return f"{arguments[0]}.{name}({', '.join(arguments[1:])})" if is_method else f"{name}({', '.join(arguments)})"


def _operand(chance):
    roll = chance.random()
    if roll < 0.8:
        return chance.choice(_VALUES)
    operator = chance.choice(["+", "-", "*", "/", "%", "<", "==", "in"])
    return _call(chance) if roll < 0.9 else f"dyn({_operand(chance)}) {operator} dyn({_operand(chance)})"


def crashes(seed, count):
    """The expressions that end in neither a value nor a CEL error, with what they raise."""
    chance, data = random.Random(seed), ROOT / "tests/data"
    document = json.loads((data / "object.json").read_text())
    seeds = [_TOKEN.findall(json.loads(line)["expr"]) for line in (data / "kubernetes.jsonl").read_text().splitlines()]
    for number in range(count):
        tokens = list(chance.choice(seeds))
        for _ in range(chance.randrange(1, 4)):
            start, other = chance.randrange(len(tokens) + 1), chance.choice(chance.choice(seeds))
            insertion = chance.choice([[], [other], [_operand(chance)], [chr(chance.randrange(0x250))]])
            tokens[start : start + chance.randrange(2)] = insertion
        source = " ".join(tokens) if number % 2 else _call(chance)
        try:
            with contextlib.suppress(CompileError, EvalError, BudgetExceeded):
                evaluate(source, document)
        except Exception as error:
            yield source, repr(error)


if __name__ == "__main__":
    for crash in crashes(*map(int, sys.argv[1:])):
        print(*crash, sep="\n    ")
