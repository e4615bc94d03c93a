"""How large an object may be. Work is linear in an object's size, so these limits bound what one review can cost."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from webhook.deadline import NO_DEADLINE, Deadline
from webhook.kube.errors import CannotJudge
from webhook.kube.pods import CONTAINER_LISTS
from webhook.paths import Json, Path, Step, format_path, item_name
from webhook.text import private, public


class Size(NamedTuple):
    # Each map, list, string, number, boolean and null is one value.
    values: int
    # Those of all strings and keys.
    characters: int

    def exceeds(self, limit: "Size") -> bool:
        return self.values > limit.values or self.characters > limit.characters

    def with_margin(self) -> "Size":
        return Size(self.values + _MARGIN.values, self.characters + _MARGIN.characters)


# By default etcd stores no more than 1.5 MiB.
LIMIT = Size(50_000, 3 * 2**19)
# This is for a TrainJob, its runtime and the JobSet that they give, which one review renders and hashes several times.
TRAINJOBS_LIMIT = LIMIT._replace(values=20_000)
# What was admitted at a limit must still run once Kueue and its controller have added this much to it.
_MARGIN = Size(2_000, 2**18)
# Each of these costs as much as dozens of other values. They are counted over the whole object.
MAX_POD_SETS = 250
MAX_CONTAINERS = 1_000
MAX_AMOUNTS = 4_000
MAX_CHANGES = 2_000
# A record takes 48 bytes for each scheduling setting, and all of an object's annotations must fit into 256 KiB.
MAX_SETTINGS = 5_000
# A name or a key is repeated in the path of each value below it. The longest valid key of a label has 317 characters.
MAX_NAME = 512
# JSON of this many bytes passes `check` whatever it holds, so most reviews need no counting.
ALWAYS_FITS = 16 * 1024

_SMALLER = "make it smaller, for example by moving data to a ConfigMap or splitting the job"
# No field of Kubernetes lies deeper than this.
_MAX_PLACE_DEPTH = 40


class TooLarge(CannotJudge):
    """The object, or something that it becomes, is over a limit."""


class _Count(NamedTuple):
    size: Size
    longest_name: int


def _count(value: Any, limit: Size) -> _Count:
    """It stops once there are more values than the limit has, and so costs no more for a vast object."""
    values, characters, longest_name = 1, len(value) if type(value) is str else 0, 0
    holders = [value] if type(value) in (dict, list) else []
    for holder in holders:
        values += len(holder)
        if values > limit.values:
            break
        if type(holder) is dict:
            keys = sum(map(len, holder))
            characters += keys
            if keys > longest_name:
                longest_name = max(longest_name, *map(len, holder))
            longest_name = max(longest_name, len(item_name(holder) or ""))
            holder = holder.values()
        for item in holder:
            if type(item) is str:
                characters += len(item)
            elif type(item) is dict or type(item) is list:
                holders.append(item)
    return _Count(Size(values, characters), longest_name)


def size_of(value: Any) -> Size:
    return _count(value, Size(sys.maxsize, sys.maxsize)).size


def _entries(value: Any) -> Iterable[tuple[Step, Any]]:
    if type(value) is dict:
        return value.items()
    return enumerate(value) if type(value) is list else ()


def _bulkiest_place(value: Any, limit: Size) -> Path:
    """The innermost field that by itself takes over half of the limit."""
    half = Size(limit.values // 2, limit.characters // 2)
    path: Path = ()
    while len(path) < _MAX_PLACE_DEPTH and type(value) in (dict, list) and len(value) <= half.values:
        bulky = ((step, item) for step, item in _entries(value) if _count(item, half).size.exceeds(half))
        step, value = next(bulky, ("", None))
        if value is None or len(str(step)) > MAX_NAME:
            break
        path = (*path, step)
    return path


def _holders_of_long_names(value: Any, path: Path = ()) -> Iterator[Path]:
    if type(value) is dict and max(map(len, [*value, item_name(value) or ""])) > MAX_NAME:
        yield path
    if len(path) < _MAX_PLACE_DEPTH:
        for step, item in _entries(value):
            yield from _holders_of_long_names(item, (*path, step))


def _over(size: Size, limit: Size) -> str:
    if size.values > limit.values:
        return f"the limit of {limit.values:,} values"
    return f"the limit of {limit.characters:,} characters"


def check(manifest: Json, limit: Size, at: Path = (), title: str = "", has_margin: bool = True) -> Size:
    """Raises TooLarge. `title` is for an object other than the one under review, which answers for it `at` a field."""
    # No rule of ours looks into these two, and they are not the writer's to keep small.
    written = manifest | {"status": None}
    if type(manifest.get("metadata")) is dict:
        written["metadata"] = manifest["metadata"] | {"managedFields": None}
    most = limit.with_margin() if has_margin else limit
    size, longest_name = _count(written, most)
    if size.exceeds(most):
        place, problem, remedy = _bulkiest_place(written, limit), f"is over {_over(size, limit)}", _SMALLER
        own_problem = f"takes the object over {_over(size, limit)}" if place else problem
    elif longest_name > MAX_NAME and size.characters > ALWAYS_FITS:
        place, remedy = next(_holders_of_long_names(written), ()), "shorten that"
        own_problem = problem = f"has a name or a key of more than {MAX_NAME} characters"
    else:
        return size
    if not title:
        raise TooLarge(f"{own_problem}; {remedy}", place)
    where = private(f", at {format_path(place) or 'its root'}")
    raise TooLarge(public(f"cannot be judged: {title} {problem}") + where + public(f"; {remedy}"), at)


def check_pods(pod_specs: Iterable[Json]) -> None:
    """Raises TooLarge. The specs must have passed the shape check."""
    containers = amounts = 0
    for spec in pod_specs:
        holders = [spec]
        for field in CONTAINER_LISTS:
            holders += spec.get(field) or ()
        containers += len(holders) - 1
        if containers > MAX_CONTAINERS:
            raise TooLarge(f"has more than {MAX_CONTAINERS:,} containers in its pod templates; use fewer")
        lists = [spec.get("overhead")]
        for holder in holders:
            if type(resources := holder.get("resources")) is dict:
                lists += resources.get("requests"), resources.get("limits")
        amounts += sum([len(each) for each in lists if type(each) is dict])
    if amounts > MAX_AMOUNTS:
        raise TooLarge(f"has more than {MAX_AMOUNTS:,} resource requests and limits in its pod templates; use fewer")


class Copies(NamedTuple):
    """A field of the object under review, and how often its value will be copied into what is made from that."""

    path: Path
    value: Any
    times: int


def check_copies(all_copies: Iterable[Copies], title: str) -> None:
    """Raises TooLarge if the copies alone would be over the limit, so that they need not be made to find that out."""
    total, limit = Size(0, 0), TRAINJOBS_LIMIT
    for path, value, times in all_copies:
        size = _count(value, limit.with_margin()).size
        total = Size(total.values + size.values * times, total.characters + size.characters * times)
        if total.exceeds(limit.with_margin()):
            problem = f"is copied {times:,} times, which takes {title} over {_over(total, limit)}"
            raise TooLarge(f"{problem}; make it smaller, or apply it to fewer jobs", path)


class SizeBudget:
    """Counts values while they are built, so that a result which could not be stored is given up early."""

    def __init__(self, deadline: Deadline = NO_DEADLINE) -> None:
        self._deadline = deadline
        self._left = LIMIT.with_margin().values

    def take(self, values: int, cause: str) -> None:
        """Raises TooLarge or OutOfTime."""
        self._deadline.check()
        self._left -= values
        if self._left < 0:
            raise TooLarge(f"would be over the limit of {LIMIT.values:,} values {cause}")
