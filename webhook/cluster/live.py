"""A real cluster."""

from collections.abc import Iterator

from webhook.cluster.api import Api, list_path, path_of
from webhook.cluster.discovery import OpenApi
from webhook.cluster.informer import Informer
from webhook.cluster.interface import (
    CLUSTER_RUNTIMES,
    FLAVORS,
    NAMESPACES,
    RUNTIMES,
    Inventory,
    ReadFailed,
    Resource,
    Right,
    Selection,
)
from webhook.cluster.inventory import Fields
from webhook.cluster.live_inventory import ListedInventory, WatchedInventory
from webhook.cluster.lookups import LiveLookups
from webhook.cluster.recent import RecentAnswers
from webhook.kube.names import AUTHENTICATED, service_account_groups
from webhook.paths import Json

WATCHED = (NAMESPACES, RUNTIMES, CLUSTER_RUNTIMES, FLAVORS)
_RIGHTS_SECONDS = 60


class LiveCluster:
    """Reads directly, unless `watch` was called and has the object. `fields` is what its inventory lists."""

    def __init__(self, api: Api, fields: Fields | None = None) -> None:
        self._api = api
        self.informers: dict[Resource, Informer] = {}
        self.inventory: Inventory = ListedInventory(api, fields or {})
        self.lookups = LiveLookups(api)
        self._openapi = OpenApi(api)
        self._rights: RecentAnswers[bool] = RecentAnswers(_RIGHTS_SECONDS)

    @property
    def api(self) -> Api:
        return self._api

    def watch(self) -> WatchedInventory:
        """Gives the new inventory, which has yet to be told what to follow."""
        self.informers = {resource: Informer(self._api, resource) for resource in WATCHED}
        for informer in self.informers.values():
            informer.start()
        self.inventory = watched = WatchedInventory(self._api, self.informers)
        return watched

    def get(self, resource: Resource, namespace: str, name: str, deadline: float) -> Json | None:
        informer = self.informers.get(resource)
        # What the informer lacks is read directly, since a runtime and its TrainJob often arrive together.
        if informer is None or (copy := informer.get(namespace, name)) is None:
            return self._read(resource, namespace, name, deadline)
        if not informer.is_stale:
            return copy
        try:
            return self._read(resource, namespace, name, deadline)
        except ReadFailed:
            # An outage of the API server passes, so an old copy is better than none. A withdrawn permission does not.
            if informer.is_withdrawn:
                raise
            return copy

    def _read(self, resource: Resource, namespace: str, name: str, deadline: float) -> Json | None:
        # No object can have such a name, and in a URL it would mean something else.
        if name in ("", ".", "..") or "/" in name or "%" in name or len(name) > 253:
            return None
        for version in resource.versions:
            if found := self._api.get(path_of(resource, version, namespace, name), deadline):
                return found
        return None

    def each(self, resource: Resource, namespace: str, deadline: float, labels: Json | None = None) -> Iterator[Json]:
        """The objects, read a page at a time so that a long list is never in memory at once."""
        selection = Selection(namespace, labels=",".join(f"{key}={value}" for key, value in (labels or {}).items()))
        for version in resource.versions:
            installed = False
            for page in self._api.pages(list_path(resource, version, selection), deadline):
                installed = True
                yield from page["items"]
            if installed:
                return

    def find(self, resource: Resource, namespace: str, deadline: float, labels: Json | None = None) -> list[Json]:
        found = self.each(resource, namespace, deadline, labels)
        return [item | {"metadata": item["metadata"] | {"managedFields": []}} for item in found]

    def resource_of(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        return self.lookups.discovery.resource_of(api_version, kind, deadline)

    def look_up(
        self, resource: Resource, selection: Selection, deadline: float, max_bytes: int | None = None
    ) -> list[Json]:
        return self.lookups.look_up(resource, selection, deadline, max_bytes)

    def authorize(self, spec: Json, deadline: float) -> Json:
        return self._ask("authorization.k8s.io/v1", "SubjectAccessReview", {"spec": spec}, deadline)

    def has_controllers_rights(self, account: str, right: Right, deadline: float) -> bool:
        # The groups are not taken from the review, since the answer is kept for other reviews.
        groups = [*service_account_groups(account), AUTHENTICATED]
        attributes = {"verb": right.verb, "group": right.resource.group, "resource": right.resource.plural}
        spec = {"user": account, "groups": groups, "resourceAttributes": attributes}
        return self._rights.get((account, right), lambda: self.authorize(spec, deadline).get("allowed") is True)

    def spec_fields(self, resource: Resource, deadline: float) -> frozenset[str]:
        return self._openapi.spec_fields(resource, deadline)

    def whoami(self, deadline: float) -> Json:
        user: Json = self._ask("authentication.k8s.io/v1", "SelfSubjectReview", {}, deadline)["userInfo"]
        return user

    def _ask(self, api_version: str, kind: str, body: Json, deadline: float) -> Json:
        """Such a review is posted, but nothing is stored."""
        question = {"apiVersion": api_version, "kind": kind} | body
        status: Json = self._api.call("POST", f"/apis/{api_version}/{kind.lower()}s", deadline, question)["status"]
        return status
