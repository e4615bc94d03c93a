"""The inventory of `traingate serve`. It comes from watches, so a review makes no call for it."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from webhook.cluster.api import Api
from webhook.cluster.interface import Resource
from webhook.cluster.inventory import NODES, Fields
from webhook.cluster.mirror import Mirror
from webhook.cluster.trimming import keeping
from webhook.paths import Json

T = TypeVar("T")

_POLL_SECONDS = 0.01
# In a larger cluster some Node is always coming or going, and a review should not pay for grouping them all again.
# Nodes never arrive in one apply with a job, so their indexes can be a few seconds behind.
_MANY_NODES = 200


class WatchedInventory:
    """`shared` has the mirrors that run anyway, which keep whole objects."""

    def __init__(self, api: Api, shared: Mapping[Resource, Mirror]) -> None:
        self._api = api
        self._shared = shared
        # Reviews read this while `follow` runs, so it is replaced and never changed.
        self.mirrors = dict(shared)

    def follow(self, wanted: Fields) -> None:
        """Watches these kinds from now on, and no others. A kind that is watched already keeps its fields."""
        mirrors = dict(self._shared)
        for resource, fields in wanted.items():
            if resource in self.mirrors:
                mirrors[resource] = self.mirrors[resource]
            else:
                mirrors[resource] = Mirror(self._api, resource, keeping(fields), is_optional=True)
                mirrors[resource].start()
        for resource in self.mirrors.keys() - mirrors.keys():
            self.mirrors[resource].stop()
        self.mirrors = mirrors

    def tend(self) -> None:
        """Does what reviews leave undone. It is to be called about once a second."""
        if (mirror := self.mirrors.get(NODES)) and _may_lag(mirror):
            mirror.store.refresh_indexes()

    def objects(self, resource: Resource, namespace: str = "") -> Mapping[str, Json] | None:
        mirror = self.mirrors.get(resource)
        return mirror.store.objects(namespace) if mirror and mirror.is_visible else None

    def index(self, resource: Resource, build: Callable[[Iterable[Json]], T]) -> T | None:
        mirror = self.mirrors.get(resource)
        return mirror.store.index(build, _may_lag(mirror)) if mirror and mirror.is_visible else None

    def why_blind(self, resource: Resource, namespace: str) -> str | None:
        mirror = self.mirrors.get(resource)
        if mirror is None or mirror.is_unavailable:
            return None
        if mirror.is_visible:
            return f"namespace '{namespace}' holds more than traingate keeps in memory"
        return "traingate has no current copy of the cluster"

    @property
    def revision(self) -> int:
        return sum([mirror.store.revision for mirror in self.mirrors.values()])

    def wait_for_change(self, revision: int, deadline: float) -> bool:
        # Sleeping first bounds how often a review looks again in a cluster where something is always changing.
        while time.monotonic() < deadline:
            with self._api.waiting():
                time.sleep(_POLL_SECONDS)
            if self.revision != revision:
                return True
        return False


def _may_lag(mirror: Mirror) -> bool:
    return mirror.resource == NODES and len(mirror.store.objects("") or ()) > _MANY_NODES
