"""Regular expressions. RE2 has Go's syntax, and takes linear time whatever the pattern."""

import functools
from typing import Any

import re2

from webhook.cel.errors import EvalError
from webhook.cel.functions import LITERAL_CHECKS, function, method
from webhook.cel.values import Meter

_MAX_CACHED = 128
_COST_OF_A_MATCH = 60
_MAX_NAME = 253

FUNCTIONS = ("matches", "find", "findAll")

# These make a pattern small. RE2 allows one 8 MiB, to compile and to search with; this holds thousands of instructions.
_SMALL_MEMORY = 128 * 1024
# That does not bound the parsing, which cannot be interrupted, and in which each Unicode class takes tens of kilobytes.
_SMALL_LENGTH, _SMALL_CLASSES = 512, 4
_COST_OF_PARSING_A_CHARACTER, _COST_OF_PARSING_A_CLASS = 50, 5000

# The small ones are kept apart, so that an expression which is not trusted neither uses nor evicts the others.
_compiled: dict[bool, dict[str, Any]] = {False: {}, True: {}}


def new_program(pattern: str, is_small: bool = False) -> Any:
    """An RE2 program for UTF-8 bytes, which spares the wrapper from translating offsets. Raises EvalError."""
    options = re2.Options()
    options.log_errors = False
    if is_small:
        if len(pattern) > _SMALL_LENGTH or _unicode_classes(pattern) > _SMALL_CLASSES:
            limit = f"{_SMALL_LENGTH} characters and {_SMALL_CLASSES} classes such as \\pL"
            raise EvalError(f"pattern too large: here a regular expression may have {limit}; split it")
        options.max_mem = _SMALL_MEMORY
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise EvalError(f"invalid regular expression: {reason[:200]}") from None


def _unicode_classes(pattern: str) -> int:
    return pattern.count("\\p") + pattern.count("\\P")


def compile_pattern(pattern: str, meter: Meter) -> Any:
    """As `new_program`, but kept for the next time and paid for."""
    compiled = _compiled[meter.is_frugal]
    if (program := compiled.get(pattern)) is not None:
        return program
    if meter.is_frugal:
        classes = min(_unicode_classes(pattern), _SMALL_CLASSES)
        meter.charge(
            _COST_OF_PARSING_A_CHARACTER * min(len(pattern), _SMALL_LENGTH) + _COST_OF_PARSING_A_CLASS * classes
        )
    try:
        program = new_program(pattern, meter.is_frugal)
    except EvalError as error:
        meter.charge(100_000 if "too large" in str(error) else 200)
        raise
    if len(compiled) >= _MAX_CACHED:
        compiled.clear()
    compiled[pattern] = program
    meter.charge(300 + 4 * program.programsize)
    return program


def _prepare(meter: Meter, text: str, pattern: str) -> Any:
    meter.charge(len(text) * len(pattern) >> 6)
    program = compile_pattern(pattern, meter)
    if meter.is_frugal:
        meter.charge(_cost_of_worst_search(program, len(text)))
    return program


def _cost_of_worst_search(program: Any, length: int) -> int:
    """A short pattern such as `.{900}x` has many instructions, and a search may run each of them on each byte."""
    return int(length * program.programsize) >> 4


LITERAL_CHECKS.update(dict.fromkeys(FUNCTIONS, (1, new_program)))


@function("matches", cost=_COST_OF_A_MATCH)
@method("matches", cost=_COST_OF_A_MATCH)
def matches(meter: Meter, text: str, pattern: str) -> bool:
    program = _prepare(meter, text, pattern)
    return _matches_name(program, text) if len(text) <= _MAX_NAME else program.search(text.encode()) is not None


# Jobs use the same few names again and again, and RE2's wrapper is slow to start a search.
@functools.lru_cache(maxsize=_MAX_CACHED)
def _matches_name(program: Any, text: str) -> bool:
    return program.search(text.encode()) is not None


@method("find", cost=_COST_OF_A_MATCH)
def find(meter: Meter, text: str, pattern: str) -> str:
    return "".join(find_all(meter, text, pattern, 1))


@method("findAll", cost=_COST_OF_A_MATCH)
def find_all(meter: Meter, text: str, pattern: str, limit: int = -1) -> list[str]:
    program, data = _prepare(meter, text, pattern), text.encode()
    found: list[str] = []
    position, previous_end = 0, -1
    while len(found) != limit and position <= len(data) and (match := program.search(data, position)):
        # Each search may scan all that is left.
        meter.charge(_COST_OF_A_MATCH + ((len(data) - position) >> 8))
        if meter.is_frugal:
            meter.charge(_cost_of_worst_search(program, len(data) - position))
        start, end = match.span()
        # As in Go, an empty match that touches the previous match does not count.
        if end > start or start != previous_end:
            found.append(data[start:end].decode(errors="replace"))
        position = previous_end = end
        if end == start:
            position += 1
            while position < len(data) and data[position] & 0xC0 == 0x80:
                position += 1
    return found
