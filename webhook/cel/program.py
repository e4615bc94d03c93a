"""A compiled expression, and the only names that its code can reach."""

import functools
import re
import types
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from webhook.cel import functions, libraries, operators, values  # noqa: F401 (importing libraries registers them)
from webhook.cel.errors import EvalError, NoSuchKey
from webhook.cel.values import Meter, from_key
from webhook.deadline import NO_DEADLINE
from webhook.text import private, public

# What is known at load of a value's fields: a dict for a record, a one-element list for a list, None for anything.
Shape: TypeAlias = "dict[str, Shape] | list[Shape] | None"

FILENAME = "<cel>"
# The key under which the variables may hold a Deadline. No expression can name it.
DEADLINE = "<deadline>"
# The same for a Meter that all evaluations with these variables share.
METER = "<meter>"
# A field is read with a bare Python subscript, so these two stand for "no such key" and "not a map".
ERRORS = (EvalError, KeyError, TypeError)


@functools.cache
def _runtime() -> dict[str, Any]:
    names: dict[str, Any] = {"__builtins__": {}, "ERRORS": ERRORS, "SIZED": frozenset({str, list, dict, bytes})}
    names |= {kind.__name__: kind for kind in (bool, dict, int, list, str, type, len)}
    names |= {name: getattr(values, name) for name in ("Maybe", "NOTHING", "Type", "UInt", "select_optional", "to_key")}
    names |= {
        name: member
        for name, member in vars(operators).items()
        if isinstance(member, types.FunctionType) and member.__module__ == operators.__name__
    }
    return names | {signature.symbol: functions.dispatcher(signature) for signature in functions.OVERLOADS}


class Program:
    """Holds no state, so threads share it.

    `reads` names what the expression looks at: each variable, each `variable.field`, and `.field` for any other field.
    `returns` is CEL's name for the result's type, if that is known before it runs.
    """

    __slots__ = ("function", "reads", "returns", "shape", "source")

    def __init__(
        self, source: str, code: types.CodeType, reads: frozenset[str], returns: str | None, shape: Shape
    ) -> None:
        self.source = source
        self.function: Callable[[Mapping[str, Any], Meter], Any] = types.FunctionType(code, _runtime())
        self.reads = reads
        self.returns = returns
        self.shape = shape

    def evaluate(self, variables: Mapping[str, Any], meter: Meter | None = None) -> Any:
        """The value. Raises EvalError, BudgetExceeded or OutOfTime."""
        try:
            return self.function(
                variables, meter or variables.get(METER) or Meter(variables.get(DEADLINE, NO_DEADLINE))
            )
        except KeyError as error:
            key = _key_text(from_key(error.args[0]))
            # Unless the expression spells the key out, it is a value that was read from somewhere.
            is_spelt_out = any(f"{mark}{key}" in self.source for mark in ".'\"")
            message = public("no such key") + (public if is_spelt_out else private)(f": {key}")
            raise NoSuchKey(message, key) from None
        except TypeError as error:
            raise self._not_a_map(error) from None
        except RecursionError:
            raise EvalError("a value is nested too deeply") from None

    def _not_a_map(self, error: TypeError) -> Exception:
        frame = error.__traceback__
        while frame is not None and frame.tb_next is not None:
            frame = frame.tb_next
        if frame is None or frame.tb_frame.f_code.co_filename != FILENAME:
            return error
        # The line numbers of generated code are offsets into the expression.
        field = re.match(r"""['"][\w./-]*|\w*""", self.source[frame.tb_lineno - 1 :])
        name = field[0].lstrip("'\"") if field else ""
        holder = "null" if "NoneType" in str(error) else "a value that is not a map"
        return EvalError(public(f"no such key: {name} (it is read from {holder})"))


class DeferredProgram(Program):
    """It is compiled when it is first used. That suits an expression which is known to compile, and may never run."""

    __slots__ = ("_compile",)

    def __init__(self, source: str, compile_now: Callable[[], Program]) -> None:
        self.source, self._compile = source, compile_now

    def __getattr__(self, name: str) -> Any:
        """Python calls this only for an attribute that has not been set."""
        program = self._compile()
        for attribute in Program.__slots__:
            setattr(self, attribute, getattr(program, attribute))
        return getattr(program, name)


def _key_text(key: Any) -> str:
    return str(key)[:200] if type(key) in (str, int, float, values.UInt) else f"a {values.type_name(key)}"
