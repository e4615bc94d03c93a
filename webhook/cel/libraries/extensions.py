"""What a mutation or a lookup needs: `jsonpatch.escapeKey`, and `cluster`."""

from collections.abc import Callable
from typing import Any

from webhook.cel.functions import function, method
from webhook.cel.values import NOTHING, Maybe, Meter, Opaque


@function("jsonpatch.escapeKey")
def escape_key(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


# Takes a kind, a namespace and a name. Without a name it gives all, and without a namespace those of every namespace.
LookUp = Callable[[str, str, str], list[dict[str, Any]]]

_COST_OF_A_LOOKUP = 100


class Lookups(Opaque):
    __slots__ = ("look_up",)
    type_name = "traingate.Cluster"

    def __init__(self, look_up: LookUp) -> None:
        self.look_up = look_up


@method("get", cost=_COST_OF_A_LOOKUP)
def get(cluster: Lookups, kind: str, namespace: str, name: str) -> Maybe:
    found = cluster.look_up(kind, namespace, name) if name else []
    return Maybe(found[0]) if found else NOTHING


@method("list", cost=_COST_OF_A_LOOKUP)
def list_all(meter: Meter, cluster: Lookups, kind: str, namespace: str) -> list[Any]:
    found = cluster.look_up(kind, namespace, "")
    meter.charge(len(found))
    return found
