"""One review's questions to a cluster. Each is asked once, so all rules see one state and a failure costs one wait."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

import orjson

from webhook.cluster.interface import NAMESPACES, Cluster, ReadFailed, Resource, Right, Selection, Unknown
from webhook.cluster.inventory import NotedInventory
from webhook.paths import Json
from webhook.text import public

T = TypeVar("T")


class _PartialInventory(NotedInventory):
    """An inventory in which some kinds cannot be seen."""

    __slots__ = ("_hidden",)

    def __init__(self, inventory: NotedInventory, hidden: Collection[Resource]) -> None:
        super().__init__(inventory)
        self._hidden = hidden

    def objects(self, resource: Resource, namespace: str = "") -> Mapping[str, Json] | None:
        return None if resource in self._hidden else super().objects(resource, namespace)

    def known(self, resource: Resource, namespace: str = "") -> Mapping[str, Json]:
        return {} if resource in self._hidden else super().known(resource, namespace)

    def index(self, resource: Resource, build: Callable[[Iterable[Json]], T]) -> T | None:
        return None if resource in self._hidden else super().index(resource, build)


class Reads:
    __slots__ = ("_answers", "_cluster", "_deadline", "assumptions", "inventory")

    def __init__(self, cluster: Cluster, deadline: float) -> None:
        self._cluster = cluster
        self._deadline = deadline
        self.inventory = NotedInventory(cluster.inventory, deadline)
        self._answers: dict[object, Any] = {}
        # These say what was assumed in place of an answer. The verdict lists them as unchecked.
        self.assumptions: list[str] = []

    def hiding(self, kinds: Collection[Resource]) -> "Reads":
        """The same reads, with an inventory that does not show these kinds."""
        reads = copy.copy(self)
        reads.inventory = _PartialInventory(self.inventory, kinds)
        return reads

    def assume(self, note: str) -> None:
        if note not in self.assumptions:
            self.assumptions.append(note)

    def _once(self, question: object, ask: Callable[[], Any]) -> Any:
        if question not in self._answers:
            try:
                self._answers[question] = ask()
            except (Unknown, ReadFailed) as error:
                self._answers[question] = error
        if isinstance(answer := self._answers[question], Exception):
            raise answer
        return answer

    def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        namespace = namespace if resource.namespaced else ""
        question = resource, namespace, name
        found: Json | None = self._once(question, lambda: self._cluster.get(resource, namespace, name, self._deadline))
        return found

    def find(self, resource: Resource, namespace: str, labels: Json | None = None) -> list[Json]:
        question = "find", resource, namespace, str(labels)
        found: list[Json] = self._once(
            question, lambda: self._cluster.find(resource, namespace, self._deadline, labels)
        )
        return found

    def resource_of(self, api_version: str, kind: str) -> Resource | None:
        question = "resource", api_version, kind
        found: Resource | None = self._once(
            question, lambda: self._cluster.resource_of(api_version, kind, self._deadline)
        )
        return found

    def look_up(self, resource: Resource, selection: Selection, max_bytes: int | None = None) -> list[Json]:
        selection = selection.of(resource)
        found: list[Json] = self._once(
            ("look up", resource, selection),
            lambda: self._cluster.look_up(resource, selection, self._deadline, max_bytes),
        )
        return found

    def authorize(self, spec: Json) -> Json:
        status: Json = self._once(orjson.dumps(spec), lambda: self._cluster.authorize(spec, self._deadline))
        return status

    def has_controllers_rights(self, account: str, right: Right) -> bool:
        question = "rights", account, right
        return bool(self._once(question, lambda: self._cluster.has_controllers_rights(account, right, self._deadline)))

    def spec_fields(self, resource: Resource) -> frozenset[str]:
        question = "fields", resource
        fields: frozenset[str] = self._once(question, lambda: self._cluster.spec_fields(resource, self._deadline))
        return fields

    def namespace(self, name: str) -> Json:
        """The Namespace, with the label that the API server gives each. An unknown one gets no other label."""
        try:
            found = self.get(NAMESPACES, "", name)
        except Unknown:
            found = None
        if found is None:
            note = f"Namespace '{name}' is not available and was taken to have no labels (give it with --context)"
            self.assume(public(note))
        namespace: Json = {"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}} | (found or {})
        metadata = namespace.get("metadata") or {"name": name}
        labels = (metadata.get("labels") or {}) | {"kubernetes.io/metadata.name": name}
        return namespace | {"metadata": metadata | {"labels": labels}}
