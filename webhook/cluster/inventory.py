"""What a cluster holds, cut down to the fields that traingate reads, for saying why a job would never start.

Unlike other reads, these never fail. A kind that is not installed, may not be read, or is not among the files simply
cannot be seen, and nothing is then said about it. If a fault is what hides it, the verdict lists that as unchecked.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from webhook.cluster.interface import FLAVORS, NAMESPACES, Inventory, Resource, identity_of
from webhook.paths import Json, with_value
from webhook.text import public

T = TypeVar("T")
# The fields that are read of each kind, as `keeping` takes them.
Fields = Mapping[Resource, tuple[str, ...]]

# How long one review waits, in all, for watches to catch up. They are a few milliseconds behind as a rule.
_PATIENCE_SECONDS = 0.2

_CORE = "", ("v1",)
_KUEUE = "kueue.x-k8s.io", ("v1beta2", "v1beta1")
_DRA = "resource.k8s.io", ("v1", "v1beta2", "v1beta1")

NODES = Resource(*_CORE, "nodes", "Node", False)
LIMIT_RANGES = Resource(*_CORE, "limitranges", "LimitRange", True)
RESOURCE_QUOTAS = Resource(*_CORE, "resourcequotas", "ResourceQuota", True)
SERVICE_ACCOUNTS = Resource(*_CORE, "serviceaccounts", "ServiceAccount", True)
CONFIG_MAPS = Resource(*_CORE, "configmaps", "ConfigMap", True)
SECRETS = Resource(*_CORE, "secrets", "Secret", True)
CLAIMS = Resource(*_CORE, "persistentvolumeclaims", "PersistentVolumeClaim", True)
PRIORITY_CLASSES = Resource("scheduling.k8s.io", ("v1",), "priorityclasses", "PriorityClass", False)
RUNTIME_CLASSES = Resource("node.k8s.io", ("v1",), "runtimeclasses", "RuntimeClass", False)
STORAGE_CLASSES = Resource("storage.k8s.io", ("v1",), "storageclasses", "StorageClass", False)
DEVICE_CLASSES = Resource(*_DRA, "deviceclasses", "DeviceClass", False)
RESOURCE_CLAIMS = Resource(*_DRA, "resourceclaims", "ResourceClaim", True)
RESOURCE_CLAIM_TEMPLATES = Resource(*_DRA, "resourceclaimtemplates", "ResourceClaimTemplate", True)
LOCAL_QUEUES = Resource(*_KUEUE, "localqueues", "LocalQueue", True)
CLUSTER_QUEUES = Resource(*_KUEUE, "clusterqueues", "ClusterQueue", False)
COHORTS = Resource(*_KUEUE, "cohorts", "Cohort", False)
TOPOLOGIES = Resource(*_KUEUE, "topologies", "Topology", False)
ADMISSION_CHECKS = Resource(*_KUEUE, "admissionchecks", "AdmissionCheck", False)
WORKLOAD_PRIORITY_CLASSES = Resource(*_KUEUE, "workloadpriorityclasses", "WorkloadPriorityClass", False)

# Every kind that an inventory can hold, by its group and kind. The scope of an object in a file is taken from here.
INVENTORY_KINDS = {
    resource.identity: resource
    for resource in (
        *(NAMESPACES, NODES, LIMIT_RANGES, RESOURCE_QUOTAS, SERVICE_ACCOUNTS, CONFIG_MAPS, SECRETS, CLAIMS),
        *(PRIORITY_CLASSES, RUNTIME_CLASSES, STORAGE_CLASSES),
        *(DEVICE_CLASSES, RESOURCE_CLAIMS, RESOURCE_CLAIM_TEMPLATES),
        *(LOCAL_QUEUES, CLUSTER_QUEUES, COHORTS, FLAVORS, TOPOLOGIES, ADMISSION_CHECKS, WORKLOAD_PRIORITY_CLASSES),
    )
}


class NotedInventory:
    """One review's use of an inventory. It notes what could not be seen, for `traingate explain` to list."""

    __slots__ = ("_blind_to", "_deadline", "_inventory", "_patience", "unseen")

    def __init__(self, inventory: Inventory, deadline: float = math.inf) -> None:
        self._inventory = inventory
        self._deadline = deadline
        self._patience = _PATIENCE_SECONDS
        self.unseen: set[Resource] = set()
        # Those of them that should have been seen, each with the reason why it was not.
        self._blind_to: dict[Resource, str] = {}

    def objects(self, resource: Resource, namespace: str = "") -> Mapping[str, Json] | None:
        namespace = namespace if resource.namespaced else ""
        found = self._inventory.objects(resource, namespace)
        if found is None:
            self._note_unseen(resource, namespace)
        return found

    def known(self, resource: Resource, namespace: str = "") -> Mapping[str, Json]:
        found = self.objects(resource, namespace)
        return self._inventory.known(resource, namespace if resource.namespaced else "") if found is None else found

    def index(self, resource: Resource, build: Callable[[Iterable[Json]], T]) -> T | None:
        built = self._inventory.index(resource, build)
        if built is None:
            self._note_unseen(resource, "")
        return built

    def why_blind(self, resource: Resource, namespace: str) -> str | None:
        return self._inventory.why_blind(resource, namespace)

    def _note_unseen(self, resource: Resource, namespace: str) -> None:
        self.unseen.add(resource)
        if reason := self.why_blind(resource, namespace):
            self._blind_to[resource] = reason

    @property
    def unchecked(self) -> list[str]:
        """A sentence for each reason why the review had to do without something that it should have seen."""
        kinds: dict[str, list[str]] = {}
        for resource, reason in self._blind_to.items():
            kinds.setdefault(reason, []).append(resource.plural)
        return [
            public(f"{reason}, so the job was not compared with {', '.join(sorted(own))}")
            for reason, own in kinds.items()
        ]

    @property
    def revision(self) -> int:
        return self._inventory.revision

    def wait_for_change(self, revision: int, deadline: float) -> bool:
        return self._inventory.wait_for_change(revision, min(deadline, self._deadline))

    def confirmed(self, find_problems: Callable[[], list[T]]) -> list[T]:
        """The problems that are still found once the watches have had a moment to catch up.

        A queue and its job often arrive in one apply, and the job's review can overtake the news of the queue. Only a
        review that has found a problem waits, and it looks again whenever something has changed.
        """
        revision = self.revision
        problems = find_problems()
        if not problems:
            return problems
        give_up = time.monotonic() + self._patience
        while problems and self.wait_for_change(revision, give_up):
            revision = self.revision
            problems = find_problems()
        self._patience = give_up - time.monotonic()
        return problems


# Objects are cut down to the fields that traingate reads before they are kept.

Transform = Callable[[Json], Json]
# The fields to keep of a map, each with those to keep of its value. None keeps the whole value.
_Selection = dict[str, "_Selection | None"]

_ALWAYS_KEPT = ("apiVersion", "kind", "metadata.name", "metadata.namespace")
_KEYS_ONLY = "*"
_NEVER_READ = (
    ("metadata", "managedFields"),
    ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"),
)
# The API server is asked for nothing but the metadata of these.
METADATA_ONLY = frozenset({SERVICE_ACCOUNTS, SECRETS})


def without_bookkeeping(item: Json) -> Json:
    for path in _NEVER_READ:
        item = with_value(item, path, None)
    return item


def has_secret_data(resource: Resource) -> bool:
    return resource.identity == SECRETS.identity


def as_policies_see_it(item: Json) -> Json:
    """A policy's message could quote whatever it reads, so it is never shown what a Secret holds."""
    item = without_bookkeeping(item)
    if identity_of(item) == SECRETS.identity:
        return {field: item[field] for field in ("apiVersion", "kind", "metadata")}
    return item


def joined(*parts: Fields) -> Fields:
    """Each kind that any part has, with the fields that any part has of it."""
    fields: dict[Resource, tuple[str, ...]] = {}
    for part in parts:
        for resource, own in part.items():
            fields[resource] = (*fields.get(resource, ()), *own)
    return fields


def keeping(fields: Iterable[str]) -> Transform:
    """A field is a dotted path. It applies to each item of a list, and a last step of `*` keeps only a map's keys."""
    selection = _selection([field.split(".") for field in (*_ALWAYS_KEPT, *fields)])

    def transform(item: Json) -> Json:
        kept: Json = _selected(item, selection)
        return kept

    return transform


def _selection(paths: list[list[str]]) -> _Selection:
    rests: dict[str, list[list[str]]] = {}
    for first, *rest in paths:
        rests.setdefault(first, []).append(rest)
    selection: _Selection = {}
    for field, below in rests.items():
        selection[field] = _selection(below) if all(below) else None
    return selection


def _selected(value: Any, selection: _Selection | None) -> Any:
    if selection is None:
        return value
    if type(value) is list:
        return [_selected(item, selection) for item in value]
    if type(value) is not dict:
        return value
    keys = dict.fromkeys(value, "") if _KEYS_ONLY in selection else {}
    return keys | {field: _selected(value[field], below) for field, below in selection.items() if field in value}
