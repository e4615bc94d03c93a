"""Who set each value in a JobSet that is being rendered.

Places in the JobSet are kept as keyed paths, in which a list item goes by its name and not by its index. They stay
true when a patch or a later mutation moves the item.
"""

import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.kube.list_keys import merge_key
from webhook.paths import Json, Named, Path, Step, lookup

# Two items of these lists may well have the same merge key.
_LISTS_BY_INDEX = ("hostAliases", "topologySpreadConstraints")


class SetBy(enum.Enum):
    AUTHOR = "a field of the TrainJob"
    RUNTIME = "the runtime's template"
    PLUGIN = "one of Trainer's plugins"


class Origin(NamedTuple):
    # The field of the TrainJob that answers for a value.
    path: Path
    set_by: SetBy = SetBy.AUTHOR
    # For a value that the author did not write, where it comes from, in words for a message.
    explanation: str = ""
    # The author's other fields that set this value, the latest first. Each shows if those before it are removed.
    overridden: tuple[Path, ...] = ()


class ValueSource(NamedTuple):
    # For AUTHOR, a path in the TrainJob. For RUNTIME, a keyed path in the runtime's template.
    path: Path
    set_by: SetBy = SetBy.AUTHOR
    plugin: str = ""
    # The paths in the TrainJob at which earlier patches set the same field, the latest first.
    overridden: tuple[Path, ...] = ()


def from_plugin(name: str) -> ValueSource:
    return ValueSource((), SetBy.PLUGIN, name)


def item_key(field: Step, item: Any) -> Named | None:
    """The step of a keyed path that leads to `item` in the list `field`. None if only its index tells it apart."""
    if type(item) is not dict or field in _LISTS_BY_INDEX:
        return None
    key = item.get(merge_key(str(field)))
    return Named(str(key)) if type(key) in (str, int) else None


def keyed_path(document: Json, path: Path) -> Path:
    steps = list(path)
    value: Any = document
    for position, step in enumerate(path):
        if type(value) is dict:
            value = value.get(step)
            continue
        value = lookup(value, (step,))
        if isinstance(step, int):
            steps[position] = item_key(path[position - 1], value) or step
    return tuple(steps)


class ValueSources:
    """A tree with the JobSet's own layout. What it does not mention comes from the runtime's template."""

    __slots__ = ("_children", "_contributor", "_owner")

    def __init__(self, owner: ValueSource | None = None) -> None:
        # The owner set this value and all that lies below it, except where a child says otherwise.
        self._owner = owner
        # The contributor answers for this map or list itself, which may also hold values from elsewhere.
        self._contributor: ValueSource | None = None
        self._children: dict[Step, ValueSources] = {}

    def at(self, *steps: Step) -> "ValueSources":
        """The part of the tree for a keyed path, which is made if it is missing."""
        node = self
        for step in steps:
            if step not in node._children:
                node._children[step] = ValueSources()
            node = node._children[step]
        return node

    def replaced(self, step: Step, source: ValueSource) -> None:
        """Notes that `source` set the whole of the field or item `step`."""
        self._children[step] = ValueSources(source)

    def contributed(self, source: ValueSource) -> None:
        self._contributor = source

    def find(self, keyed: Path, path: Path) -> ValueSource | None:
        """The source of one value. `keyed` and `path` lead to the same place, by keys and by index."""
        node, found = self, None
        for depth, step in enumerate(keyed, 1):
            if step not in node._children:
                return found
            node = node._children[step]
            if node._owner is not None:
                owner, below = node._owner, path[depth:]
                found = ValueSource((*owner.path, *below), owner.set_by, owner.plugin) if below else owner
        return node._contributor or found

    def authors_fields(self, keyed: Path) -> Iterator[Path]:
        """The fields of the TrainJob that set something at or below a keyed path."""
        node = self
        for step in keyed:
            if step not in node._children:
                return
            node = node._children[step]
        if node._owner is not None and node._owner.set_by is SetBy.AUTHOR:
            yield node._owner.path
        for child in node._children.values():
            yield from child.authors_fields(())
