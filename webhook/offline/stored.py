"""Finds the stored object that a manifest would update: in files, in Git, or in a cluster."""

import copy
import functools
from collections.abc import Callable, Sequence

from webhook.cluster.interface import Cluster
from webhook.deadline import NO_DEADLINE
from webhook.manifests.document import Document
from webhook.offline import applying
from webhook.offline.simulator import ObjectKey, Simulator, Stored
from webhook.paths import Json
from webhook.policy.matching import Route

# Where several files, overlays or charts each bring their own version of an object, a manifest meets only one.

# No policy looks these up, and in a long run they are most of the objects.
_JOB_KINDS = ("JobSet", "TrainJob")


def simulators(simulator: Simulator, documents: Sequence[Document]) -> Callable[[Document], Simulator]:
    """Gives a document the simulator in which its own unit's objects win. `simulator` holds all of `documents`.

    The overlays for staging and for production may each have a runtime of one name, and are never applied together.
    """
    keyed = [(simulator.key(each.value), each) for each in documents if each.value["kind"] not in _JOB_KINDS]
    winners = {key: document.value for key, document in keyed}
    disputed = {key for key, document in keyed if document.value != winners[key]}
    own: dict[str, dict[ObjectKey, Json]] = {}
    for key, document in keyed:
        own.setdefault(document.unit, {})[key] = document.value

    # A unit's documents are judged one after another, so few of these are needed at a time.
    @functools.lru_cache(maxsize=8)
    def of_unit(unit: str) -> Simulator:
        versions = [value for key, value in own.get(unit, {}).items() if key in disputed]
        return simulator.with_manifests(versions) if versions else simulator

    return lambda document: of_unit(document.unit)


# Gives None for a manifest that would create a new object.
FindStored = Callable[[Document], Stored | None]
FindOldManifest = Callable[[Document], Document | None]


def among(
    simulator: Simulator, context: list[Document], manifests: list[Document], old_manifests: list[Document]
) -> FindStored:
    """Pairs each manifest with the old one of the same kind, namespace and name."""
    if not old_manifests:
        return lambda _: None
    by_key = {simulator.key(document.value): document for document in old_manifests}
    return from_manifests(
        simulator,
        in_the_past(simulator, context, manifests + old_manifests),
        lambda new: by_key.get(simulator.key(new.value)),
    )


def in_the_past(
    simulator: Simulator, context: list[Document], old_cluster: list[Document]
) -> Callable[[Document], Simulator]:
    """Gives an old manifest the simulator of its day, which has the runtimes that `old_cluster` lists last."""

    @functools.cache
    def old_simulators() -> Callable[[Document], Simulator]:
        past = copy.copy(simulator)
        past.populate(context, old_cluster)
        return simulators(past, old_cluster)

    return lambda old: old_simulators()(old)


def from_manifests(
    simulator: Simulator, old_simulator_for: Callable[[Document], Simulator], find_old: FindOldManifest
) -> FindStored:
    """An old manifest is mutated as it was in its day."""

    def find_stored(document: Document) -> Stored | None:
        # An object that has only a `generateName` is always new.
        if not simulator.key(document.value).name:
            return None
        old = find_old(document)
        return None if old is None else old_simulator_for(old).store(old.value)

    return find_stored


def in_cluster(simulator: Simulator, cluster: Cluster) -> FindStored:
    def find_stored(document: Document) -> Stored | None:
        resource = simulator.resource(document.value)
        key = simulator.key(document.value)
        routes = Route(resource, "UPDATE"), Route(resource, "CREATE")
        # A kind that no policy judges is not read, so that a Secret among the manifests needs no permission.
        if not simulator.rules.kinds.find(resource) and not simulator.rules.mentions(*routes):
            return None
        found = cluster.get(resource, key.namespace, key.name, NO_DEADLINE.reads_end)
        return None if found is None else Stored(found, applying.last_applied(found) or {})

    return find_stored
