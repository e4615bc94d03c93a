"""CEL's values. JSON's types stand for themselves; the classes here are the rest.

Code tests types with `type(x) is`, never `isinstance`: to Python a bool is an int.
"""

from collections.abc import Collection
from typing import Any, ClassVar

from webhook.cel.errors import BudgetExceeded, EvalError
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.text import public

MIN_INT = -(2**63)
MAX_INT = 2**63 - 1
MAX_UINT = 2**64 - 1

# A unit is about one syntax node evaluated, or eight characters handled. The limit is a few tenths of a second.
BUDGET = 4_000_000
# The budget is paid out in parts of a few milliseconds, and the deadline is checked between them.
_INSTALMENT = 50_000


class Meter:
    """What an evaluation may still spend. Each evaluation has its own, so programs hold no state.

    One that `is_frugal` is for expressions that are not trusted. Their regular expressions must be small.
    """

    __slots__ = ("_deadline", "_reserve", "is_frugal", "left")

    def __init__(self, deadline: Deadline = NO_DEADLINE, budget: int = BUDGET, is_frugal: bool = False) -> None:
        self.is_frugal = is_frugal
        self.left = _INSTALMENT
        self._reserve = budget - _INSTALMENT
        self._deadline = deadline

    def charge(self, cost: int) -> None:
        self.left -= cost
        if self.left < 0:
            self.refill()

    def refill(self) -> None:
        """To be called when `left` is below zero. Raises BudgetExceeded or OutOfTime."""
        remaining = self._reserve + self.left
        if remaining < 0:
            raise BudgetExceeded
        self.left = min(remaining, _INSTALMENT)
        self._reserve = remaining - self.left
        self._deadline.check()


class UInt(int):
    __slots__ = ()


class Opaque:
    """A value of a library's own type, equal to another if their identities are."""

    __slots__ = ()
    type_name: ClassVar[str]
    # Kubernetes' own types raise an error when compared with another type; CEL's are just unequal.
    strict_equality: ClassVar[bool] = True

    def identity(self) -> Any:
        return self

    def __str__(self) -> str:
        return self.type_name


class Type(Opaque):
    __slots__ = ("name",)
    type_name = "type"
    strict_equality = False

    def __init__(self, name: str) -> None:
        self.name = name

    def identity(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.name


class Struct(dict[str, Any]):
    """A map with known fields, each computed when first read."""

    __slots__ = ()
    fields: Collection[str]

    def compute(self, field: str) -> Any:
        raise NotImplementedError

    def __missing__(self, field: str) -> Any:
        if field not in self.fields:
            raise KeyError(field)
        value = self[field] = self.compute(field)
        return value

    def whole(self) -> dict[str, Any]:
        return {field: self[field] for field in self.fields}


class Maybe:
    """CEL's optional. The only empty one is NOTHING."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getitem__(self, field: str) -> "Maybe":
        """Selecting a field of an optional gives an optional, so generated code needs no test for it."""
        return select_optional(self, field)


NOTHING = Maybe(None)


def select_optional(container: Any, field: str) -> Maybe:
    """`container.?field`."""
    if type(container) is Maybe:
        container = container.value
    if type(container) is dict:
        return Maybe(container[field]) if field in container else NOTHING
    if isinstance(container, Struct):
        return Maybe(container[field]) if field in container.fields else NOTHING
    if type(container) is list:
        raise EvalError(f"cannot read field '{field}' of a list")
    return NOTHING


class BoxedKey:
    """A map key that Python would confuse with another (`true` with 1) or cannot hash."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


_BOOL_KEYS = {True: BoxedKey(True), False: BoxedKey(False)}


def to_key(value: Any) -> Any:
    kind = type(value)
    if kind is bool:
        return _BOOL_KEYS[value]
    return value if kind in (str, int, UInt, float) else BoxedKey(value)


def from_key(key: Any) -> Any:
    return key.value if type(key) is BoxedKey else key


_TYPE_NAMES: dict[type, str] = {
    type(None): "null_type",
    bool: "bool",
    int: "int",
    UInt: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    dict: "map",
    Maybe: "optional_type",
}


def class_name(kind: type) -> str:
    """CEL's name for the values of a Python class."""
    if issubclass(kind, Opaque):
        return kind.type_name
    return _TYPE_NAMES.get(kind, "map")


def type_name(value: Any) -> str:
    return class_name(type(value))


def no_overload(operation: str, *operands: Any) -> EvalError:
    return EvalError(public(f"no such overload: {operation} does not take ({', '.join(map(type_name, operands))})"))


def checked_int(number: int) -> int:
    if MIN_INT <= number <= MAX_INT:
        return number
    raise EvalError("integer overflow")


def checked_uint(number: int) -> UInt:
    if 0 <= number <= MAX_UINT:
        return UInt(number)
    raise EvalError("unsigned integer overflow")
