"""Carries a change over to an object as it was written, from a version of it that has defaults filled in."""

from collections.abc import Callable, Hashable
from typing import Any

from webhook.kube.list_keys import LIST_KEYS
from webhook.paths import equal, hashable, lookup


def carried_over(written: Any, before: Any, after: Any, field: str = "") -> Any:
    """`written` with what turned `before` into `after`, and without the defaults that are in both.

    A list in `before` starts with the items of that in `written`. None stands for an absent value.
    """
    if equal(before, after):
        return written
    if type(before) is dict and type(after) is dict:
        result = dict(written or {})
        for key in before | after:
            if not equal(before.get(key), after.get(key)):
                result[key] = carried_over(result.get(key), before.get(key), after.get(key), key)
                if result[key] is None:
                    del result[key]
        return result if result or written is not None else None
    if type(before) is list and type(after) is list:
        items = _items_carried_over(written or [], before, after, field)
        return items if items or written is not None else None
    return after


def _items_carried_over(written: list[Any], before: list[Any], after: list[Any], field: str) -> list[Any]:
    origins, items = _origins(before, after, field), []
    for index, item in enumerate(after):
        origin = origins.get(index)
        if origin is not None and origin < len(written):
            items.append(carried_over(written[origin], before[origin], item))
        # An item that is itself a default, such as a toleration, is left out unless it was changed.
        elif origin is None or not equal(before[origin], item):
            items.append(item)
    return items


def _origins(before: list[Any], after: list[Any], field: str) -> dict[int, int]:
    """For each index in `after`, the item of `before` that is equal to it, or else has its key, or else its place."""
    identities: list[Callable[[int, Any], Hashable]] = [lambda _, item: hashable(item)]
    if field in LIST_KEYS:
        identities.append(lambda _, item: hashable([lookup(item, (key,)) for key in LIST_KEYS[field]]))
    identities.append(lambda index, _: index)
    origins: dict[int, int] = {}
    for identity in identities:
        taken = set(origins.values())
        free: dict[Hashable, list[int]] = {}
        for index in reversed(range(len(before))):
            if index not in taken:
                free.setdefault(identity(index, before[index]), []).append(index)
        for index, item in enumerate(after):
            if index not in origins and (candidates := free.get(identity(index, item))):
                origins[index] = candidates.pop()
    return origins
