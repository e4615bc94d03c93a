"""The terms in which the other modules state their rules.

They are Kubernetes' validation of values, which no schema has. A wrong type is not theirs to report, but the schema's.

Each new job is checked, and nearly all are sound. So only the fields that are set are visited, and an error's path is
put together on the way back up.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from webhook.kube.errors import FieldError
from webhook.paths import Json, Path, Step
from webhook.text import nearest, printable, shorten, suggestion

MAX_INT32 = 2**31 - 1
_MAX_ERRORS_OF_A_RELATION = 50
# This is more than a policy's rule reports, so that the rule still says that there are more.
MAX_ERRORS = 400
# Looking for the nearest name among more than these would make the time grow faster than the object.
_MAX_CANDIDATES = 100
_MAX_LISTED = 8
_EMPTY: tuple[object, ...] = (None, "", [])


class WrongType(Exception):
    """The value does not fit its schema. Saying so is the schema's job, and no rule here can be trusted with it."""


FieldErrors: TypeAlias = Iterator[FieldError]
# A rule about several fields. It runs once all that is declared below it is known to have the right type.
Relation: TypeAlias = Callable[[Any], Iterable[FieldError]]
Rule: TypeAlias = "Value | Callable[[Any], Sequence[FieldError]]"


def quoted(value: object) -> str:
    return f"'{printable(shorten(value, 60))}'" if isinstance(value, str) else shorten(str(value), 60)


def below(path: Path, errors: Iterable[FieldError]) -> list[FieldError]:
    return [error.below(path) for error in errors]


def are_enough(errors: list[FieldError]) -> bool:
    """Whether checking may stop. No relation may run after that, because some types have not been checked."""
    return len(errors) >= MAX_ERRORS and not errors[-1].is_recent


def unknown_name(noun: str, name: str, known: Collection[str], remedy: str) -> str:
    problem = f"the pod has no {noun} {quoted(name)}"
    if len(known) <= _MAX_CANDIDATES and (close := nearest(name, known)):
        return f"{problem}; did you mean {quoted(close)}?"
    if 0 < len(known) <= _MAX_LISTED:
        return f"{problem}; {remedy}, or use one of: {', '.join(map(quoted, sorted(known)))}"
    return f"{problem}; {remedy}"


class Value(NamedTuple):
    """A rule for a string, a number or a boolean."""

    of_type: type
    # None accepts every value of the type.
    accepts: Callable[[Any], object] | None = None
    # The end of a sentence that starts with "use".
    wanted: str = ""
    choices: tuple[str, ...] = ()
    # For most fields, Go cannot tell an empty string from an absent one.
    empty_is_unset: bool = True

    def even_if_empty(self) -> "Value":
        return self._replace(empty_is_unset=False)

    def complaint(self, value: Any) -> str:
        if self.choices:
            return f"{quoted(value)} is not supported{suggestion(value, self.choices)}"
        return f"{quoted(value)} is not valid; use {self.wanted}"

    def __call__(self, value: Any) -> Sequence[FieldError]:
        """For a list's item or a map's key, which is set even if it is empty."""
        if type(value) is not self.of_type:
            raise WrongType
        return () if self.accepts is None or self.accepts(value) else [FieldError((), self.complaint(value))]


TEXT = Value(str)
NUMBER = Value(int)
FLAG = Value(bool)
NOT_NEGATIVE = Value(int, (0).__le__, "0 or more")
POSITIVE = Value(int, (0).__lt__, "1 or more")


def between(least: int, most: int) -> Value:
    return Value(int, range(least, most + 1).__contains__, f"a number from {least} to {most}")


def choice(*choices: str) -> Value:
    return Value(str, frozenset(choices).__contains__, f"one of: {', '.join(choices)}", choices)


def struct(
    fields: Mapping[str, Rule],
    *,
    required: Sequence[str] = (),
    one_of: Sequence[str] = (),
    always: Sequence[Relation] = (),
    if_set: Mapping[str, Relation] | None = None,
) -> Callable[[Any], Sequence[FieldError]]:
    """A rule for a map with named fields, of which exactly one of `one_of` must be set.

    The relations get the whole map. Those in `if_set` run only if the field that they are listed under is set.
    """
    # Each new job passes through here a hundred times, so all that can be is worked out beforehand.
    plain = {key: (rule.of_type, rule.accepts) for key, rule in fields.items() if isinstance(rule, Value)}
    triggers = if_set or {}
    has_relations = bool(one_of or always)

    def check(value: Any) -> Sequence[FieldError]:
        if type(value) is not dict:
            raise WrongType
        errors: list[FieldError] = []
        is_triggered = False
        for key in value:
            if (item := value[key]) is None:
                continue
            if key in plain:
                of_type, accepts = plain[key]
                if type(item) is not of_type:
                    raise WrongType
                if accepts is not None and not accepts(item):
                    errors += _not_accepted(key, item, fields[key])
            elif key in fields and (found := fields[key](item)):
                errors += below((key,), found)
                if are_enough(errors):
                    return errors
            if key in triggers:
                is_triggered = True
        for key in required:
            if not value.get(key) and value.get(key) in _EMPTY:
                errors.append(_missing(key, fields[key]))
        if has_relations or is_triggered:
            errors += check_relations(value)
        return errors

    def check_relations(value: Json) -> list[FieldError]:
        errors: list[FieldError] = []
        if one_of and len([key for key in value if key in one_of and value[key] is not None]) != 1:
            errors += _not_exactly_one(value, one_of, fields)
        for relation in always:
            errors += itertools.islice(relation(value), _MAX_ERRORS_OF_A_RELATION)
        for key in triggers:
            if value.get(key) is not None:
                errors += itertools.islice(triggers[key](value), _MAX_ERRORS_OF_A_RELATION)
        return errors

    return check


def _not_accepted(key: str, item: Any, rule: Rule) -> list[FieldError]:
    assert isinstance(rule, Value)
    return [] if item == "" and rule.empty_is_unset else [FieldError((key,), rule.complaint(item))]


def _missing(key: str, rule: Rule) -> FieldError:
    remedy = f"use {rule.wanted}" if isinstance(rule, Value) and rule.wanted else "set it"
    return FieldError((key,), f"{key} is missing or empty; {remedy}")


def _not_exactly_one(value: Json, keys: Sequence[str], fields: Collection[str]) -> FieldErrors:
    if chosen := [key for key in keys if value.get(key) is not None]:
        yield exclusive(chosen)
    elif all(key in fields for key in value):
        # A field that we do not know may be a choice that a later release added.
        yield FieldError((), f"one of {', '.join(keys)} is required; add one")


def exclusive(keys: Sequence[str]) -> FieldError:
    return FieldError((keys[-1],), f"{' and '.join(keys)} exclude each other; keep one")


def each(
    rule: Rule, *, unique: Sequence[str] = (), at_most: int | None = None
) -> Callable[[Any], Sequence[FieldError]]:
    """A rule for a list, whose items must differ in the fields `unique` taken together."""

    def check(items: Any) -> Sequence[FieldError]:
        if type(items) is not list:
            raise WrongType
        errors: list[FieldError] = []
        for index, item in enumerate(items):
            if found := rule(item):
                errors += below((index,), found)
                if are_enough(errors):
                    return errors
        if at_most is not None and len(items) > at_most:
            errors.append(FieldError((), f"there are {len(items)} items; use at most {at_most}"))
        if unique and len(items) > 1:
            errors += itertools.islice(_repeats(items, unique), MAX_ERRORS)
        return errors

    return check


def _repeats(items: list[Json], keys: Sequence[str]) -> FieldErrors:
    seen = set()
    for index, item in enumerate(items):
        identity = tuple(map(item.get, keys))
        if identity in seen and all(identity):
            described = " and ".join(f"{key} {quoted(item[key])}" for key in keys)
            yield FieldError((index,), f"an earlier item has {described} too; change or remove one of them")
        seen.add(identity)


def mapping(keys: Value, values: Value) -> Callable[[Any], Sequence[FieldError]]:
    def check(entries: Any) -> Sequence[FieldError]:
        if type(entries) is not dict:
            raise WrongType
        errors: list[FieldError] = []
        for key, value in entries.items():
            if value is not None and (found := [*keys(key), *values(value)]):
                errors += below((key,), found)
                if are_enough(errors):
                    return errors
        return errors

    return check


ANY_MAP = struct({})
TEXTS = each(TEXT)


def containers_of(pod_spec: Json) -> Iterator[tuple[tuple[Step, Step], Json]]:
    """Each init container and container, with its path."""
    for field in ("initContainers", "containers"):
        for index, container in enumerate(pod_spec.get(field) or ()):
            yield (field, index), container


def names_of(items: Iterable[Json] | None) -> set[str]:
    return {item["name"] for item in items or () if item.get("name")}


def container_names(pod_spec: Json) -> set[str]:
    return names_of(container for _, container in containers_of(pod_spec))
