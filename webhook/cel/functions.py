"""The table of CEL's functions. A library adds an overload with a decorator, and its annotations are its signature:

    @method("charAt")
    def char_at(text: str, position: int) -> str: ...

A first parameter of type Meter receives the evaluation's meter. Every call pays for the size of its arguments, so only
a function that can do more than linear work needs one.
"""

import types
import typing
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from webhook.cel.errors import EvalError
from webhook.cel.values import Meter, Struct, no_overload

F = TypeVar("F", bound=Callable[..., Any])

_COST_OF_A_CALL = 12


class Signature(NamedTuple):
    """What a call site shows. A method's receiver counts as an argument."""

    name: str
    is_method: bool
    arity: int

    @property
    def symbol(self) -> str:
        """The name by which generated code calls it."""
        return f"{'method' if self.is_method else 'function'}_{self.name.replace('.', '_')}_{self.arity}"


class Overload(NamedTuple):
    run: Callable[..., Any]
    # For each parameter the classes it takes; empty for any.
    accepts: tuple[tuple[type, ...], ...]
    returns: type | None
    metered: bool
    cost: int


OVERLOADS: dict[Signature, list[Overload]] = {}
# By function name: the argument that is checked at load when it is a literal, and the check.
LITERAL_CHECKS: dict[str, tuple[int, Callable[[str], object]]] = {}


def _classes(annotation: Any) -> tuple[type, ...]:
    if annotation is Any:
        return ()
    if isinstance(annotation, types.UnionType):
        return tuple(kind for member in annotation.__args__ for kind in _classes(member))
    return (typing.get_origin(annotation) or annotation,)


def _register(name: str, is_method: bool, cost: int) -> Callable[[F], F]:
    def decorate(run: F) -> F:
        *parameters, result = map(_classes, run.__annotations__.values())
        metered = parameters[:1] == [(Meter,)]
        accepts = tuple(parameters[metered:])
        returns = result[0] if len(result) == 1 else None
        for omitted in range(len(run.__defaults__ or ()) + 1):
            arity = len(accepts) - omitted
            overload = Overload(run, accepts[:arity], returns, metered, cost)
            OVERLOADS.setdefault(Signature(name, is_method, arity), []).append(overload)
        return run

    return decorate


def function(name: str, cost: int = _COST_OF_A_CALL) -> Callable[[F], F]:
    """Register `name(a, b)`."""
    return _register(name, False, cost)


def method(name: str, cost: int = _COST_OF_A_CALL) -> Callable[[F], F]:
    """Register `a.name(b)`."""
    return _register(name, True, cost)


def succeeds(parse: Callable[..., object], *arguments: Any) -> bool:
    """For the `isSomething` twin of a constructor."""
    try:
        parse(*arguments)
    except EvalError:
        return False
    return True


def dispatcher(signature: Signature) -> Callable[..., Any]:
    """The function that generated code calls: it picks the overload by the arguments' types."""
    chosen: dict[tuple[type, ...], Overload] = {}

    def choose(kinds: tuple[type, ...]) -> Overload | None:
        for overload in OVERLOADS[signature]:
            if all(not classes or kind in classes for kind, classes in zip(kinds, overload.accepts, strict=True)):
                chosen[kinds] = overload
                return overload
        return None

    def call(meter: Meter, *arguments: Any) -> Any:
        kinds = tuple(map(type, arguments))
        overload = chosen.get(kinds) or choose(kinds)
        if overload is None:
            if any(isinstance(argument, Struct) for argument in arguments):
                return call(meter, *(a.whole() if isinstance(a, Struct) else a for a in arguments))
            raise no_overload(signature.name, *arguments)
        run, _, _, metered, cost = overload
        for argument in arguments:
            kind = type(argument)
            if kind is str or kind is bytes:
                cost += len(argument) >> 3
            elif kind is list:
                cost += len(argument)
        meter.left -= cost
        if meter.left < 0:
            meter.refill()
        return run(meter, *arguments) if metered else run(*arguments)

    return call
