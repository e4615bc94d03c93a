"""Standard CEL in our evaluator and in cel-python's. They agree, except where the API server sides with us."""

import collections
import datetime
import random
import re
import subprocess
import sys
from typing import Any, NamedTuple

import celpy
import pytest
import yaml
from celpy import celtypes

from sandbox import ROOT
from tests.cel.expressions import STANDARD_FORMS, document, expression, holes, joined
from webhook.cel import CompileError, EvalError, compile_expression
from webhook.cel.times import SECOND, Duration, Timestamp
from webhook.cel.values import UInt

LISTED = yaml.safe_load((ROOT / "tests/cel/beside_cel_python.yaml").read_text(encoding="utf-8"))
MORE_FORMS = {
    "I": "size(<Y>); <M>.a; int(<T>); <T>.getFullYear(); <T>.getMonth(); <T>.getDate(); <T>.getDayOfMonth(); "
    "<T>.getDayOfWeek(); <T>.getDayOfYear(); <T>.getHours('America/Los_Angeles'); <T>.getMinutes('+05:30'); "
    "<T>.getSeconds(); <T>.getMilliseconds(); <P>.getHours(); <P>.getMinutes(); <P>.getSeconds()",
    "U": "uint(<D>); uint(<S>)",
    "D": "<D> / <D>; double(<U>); double(<S>)",
    "S": "string(<Y>); string(<T>); string(<P>)",
    "B": "<I> == <I>; <U> < <U>; <D> <= <D>; <S> != <S>; <Y> < <Y>; <L> == <L>; <M> == <M>; <T> < <T>; <P> >= <P>",
    "Y": "<Y> + <Y>; bytes(<S>)",
    "T": "<T> + <P>; <P> + <T>; <T> - <P>; timestamp(string(<T>))",
    "P": "<P> + <P>; <P> - <P>; <T> - <T>; duration(string(<I>) + 'ms')",
}
FORMS = joined(STANDARD_FORMS, MORE_FORMS)
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class Evaluated(NamedTuple):
    """What either evaluator gives, in common terms. `kind` is the letter of a hole, or "null" or "error"."""

    kind: str
    value: Any = None


ERROR = Evaluated("error")


def nanoseconds(length):
    return length // datetime.timedelta(microseconds=1) * 1000


def outcome_of(value):
    match value:
        case None:
            return Evaluated("null")
        case bool() | celtypes.BoolType():
            return Evaluated("B", bool(value))
        case UInt() | celtypes.UintType():
            return Evaluated("U", int(value))
        case int():
            return Evaluated("I", int(value))
        case float():
            # As text, NaN equals itself and 0.0 differs from -0.0.
            return Evaluated("D", repr(float(value)))
        case str():
            return Evaluated("S", str(value))
        case bytes():
            return Evaluated("Y", bytes(value))
        case list():
            return Evaluated("L", [outcome_of(item) for item in value])
        case dict():
            return Evaluated("M", {outcome_of(key): outcome_of(item) for key, item in value.items()})
        case Timestamp():
            return Evaluated("T", value.nanos)
        case datetime.datetime():
            return Evaluated("T", nanoseconds(value - EPOCH))
        case Duration():
            return Evaluated("P", value.nanos)
        case datetime.timedelta():
            return Evaluated("P", nanoseconds(value))
        case celpy.CELEvalError():
            # cel-python can leave one inside a map.
            return ERROR
    raise AssertionError(f"{value!r} is not a CEL value")


def as_listed(value):
    return ERROR if value == "error" else outcome_of(value)


def ours(source, data=None):
    try:
        return outcome_of(compile_expression(source, {"object": None}, ["object"]).evaluate({"object": data}))
    except (CompileError, EvalError):
        return ERROR


@pytest.fixture(scope="module")
def theirs():
    # Making an Environment lowers the recursion limit of the whole process, below what other tests need.
    limit = sys.getrecursionlimit()
    environment = celpy.Environment()
    sys.setrecursionlimit(limit)

    def evaluate(source, data=None):
        try:
            value = environment.program(environment.compile(source)).evaluate({"object": celpy.json_to_cel(data)})
        # It lets a few of Python's own errors through.
        except (celpy.CELParseError, celpy.CELEvalError, ValueError, OverflowError):
            return ERROR
        return outcome_of(value)

    return evaluate


def parts(generated):
    """The expression and all that it is made of, innermost first."""
    for operand in generated.operands:
        yield from parts(operand)
    yield generated


def is_ill_typed(hole, operand):
    """`object.any` brings in values of any type, alone or inside a list or a map."""
    if hole == "A" or operand == ERROR:
        return False
    if operand.kind == hole and hole in "LM":
        items = operand.value.values() if hole == "M" else operand.value
        return any(item.kind != "I" for item in items)
    return operand.kind != hole


def has_lost_its_type(generated):
    """For these, cel-python gives a value of Python's own class, which lacks CEL's methods."""
    if generated.form.startswith("<B> ? ") or generated.form in ("-(<D>)", "<D> / <D>"):
        return any(map(has_lost_its_type, generated.operands))
    return generated.form in ("<S> + <S>", "<Y> + <Y>", "<L> + <L>", "<P> - <P>", "<D> + <D>", "<D> - <D>", "<D> * <D>")


def has_a_failing_macro(generated, data):
    """cel-python carries an error as a value that `&&` and `||` can drop, but these three macros raise it."""
    macros = (part for part in parts(generated) if re.match(r"<L>\.(map|filter|exists_one)\(", part.form))
    return any(ours(macro.source, data) == ERROR for macro in macros)


def kind_of_difference(step, data, our_outcome, their_outcome):
    """The listed kind that covers this operation, on whose operands the two evaluators agree, or else None."""
    form = step.form
    operands = [ours(operand.source, data) for operand in step.operands]
    kinds = {operand.kind for operand in operands}
    has_wrong_type = any(map(is_ill_typed, holes(form), operands))
    mixes_types = has_wrong_type or (form.startswith("dyn(") and len(kinds - {"error"}) == 2)

    if form == "<L>.map(x, <B>, x)" and their_outcome == ERROR:
        return "map() with a filter"
    if form in ("<B> && <B>", "<B> || <B>") and their_outcome == ERROR and has_a_failing_macro(step, data):
        return "An error in a macro, where the result is already decided"
    if form == "has(<M>.a)" and ERROR in operands and our_outcome == ERROR:
        return "A missing field before the last in has()"
    if form.startswith("{") and ERROR in operands and our_outcome == ERROR:
        return "An error in a map literal"
    if form == "<L>[<I>]" and (operands[1].kind == "D" or (operands[1].kind == "I" and operands[1].value < 0)):
        return "A list index that is negative or a double"
    if has_wrong_type and our_outcome == ERROR:
        return "An operand of the wrong type"
    if mixes_types and re.search(" (==|!=|in) ", form):
        return "Equality across types"
    if mixes_types and re.search(" [<>]=? ", form) and their_outcome == ERROR:
        return "Order of an int and a double"
    if form == "<D> / <D>" and operands[1] in (Evaluated("D", "0.0"), Evaluated("D", "-0.0")):
        return "Infinity and NaN"
    if their_outcome.kind == "P" and abs(their_outcome.value) >= 2**63 and our_outcome == ERROR:
        return "Overflow"
    if form == "int(<D>)" and their_outcome == Evaluated("I", -(2**63)) and our_outcome == ERROR:
        return "Overflow"
    if form.startswith("uint(") and kinds == {"D"} and -1 < float(operands[0].value) < 0:
        return "Overflow"
    if "string(" in form and kinds == {"D"}:
        return "A bool or a double as text"
    if ("string(" in form or form == "int(<T>)") and kinds in ({"T"}, {"P"}) and operands[0].value % SECOND:
        return "Fractions of a second"
    needs_the_type = form.startswith(("type(", "<S>.contains(", "<P>.get", "string(<P>)"))
    if needs_the_type and any(map(has_lost_its_type, step.operands)):
        return "The type of an operator's result"
    return None


def compare(theirs, seed, count):
    chance, seen, unexplained = random.Random(seed), collections.Counter(), []
    for _ in range(count):
        generated, data = expression(chance, FORMS, "A", chance.randrange(1, 4)), document(chance)
        if (outcome := ours(generated.source, data)) == theirs(generated.source, data):
            seen[outcome.kind] += 1
            continue
        # Only the operation at which the two part ways is excused, so a kind cannot hide a fault in its operands.
        step = next(part for part in parts(generated) if ours(part.source, data) != theirs(part.source, data))
        outcomes = ours(step.source, data), theirs(step.source, data)
        if kind_of_difference(step, data, *outcomes) in LISTED["differences"]:
            seen["excused"] += 1
        else:
            unexplained.append((step.source, data, *outcomes))
    return seen, unexplained


def test_generated_expressions_agree(theirs):
    seen, unexplained = compare(theirs, 1, 1500)
    assert unexplained == []
    assert seen["error"] > 250
    assert min(seen[kind] for kind in FORMS) > 50
    assert seen["excused"] < 150


def test_listed_expressions_agree(theirs):
    expected = {source: as_listed(value) for source, value in LISTED["agreed"].items()}
    assert {source: ours(source) for source in expected} == expected
    assert {source: theirs(source) for source in expected} == expected


@pytest.mark.parametrize("kind", LISTED["differences"])
def test_each_listed_difference_is_still_there(theirs, kind):
    for source, in_kubernetes, in_cel_python in LISTED["differences"][kind]:
        assert ours(source) == as_listed(in_kubernetes), source
        assert theirs(source) == as_listed(in_cel_python) != as_listed(in_kubernetes), source


def test_the_docs_show_the_first_example_of_each_kind():
    def cell(value):
        if value == "error":
            return value
        return f"`'{value}'`" if isinstance(value, str) else f"`{str(value).lower()}`"

    rows = []
    for kind, ((source, in_kubernetes, in_cel_python), *_) in LISTED["differences"].items():
        escaped = source.replace("|", r"\|")
        rows.append(f"| {kind} | `{escaped}` | {cell(in_kubernetes)} | {cell(in_cel_python)} |\n")
    assert f"|---|\n{''.join(rows)}\n" in (ROOT / "docs/reference/cel.md").read_text()


def test_the_grammar_is_read_without_importing_cel_python():
    script = "import sys, webhook.cel.parser as parser; parser.parse('1'); print('celpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "False\n"
