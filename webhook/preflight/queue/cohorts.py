"""The most that a ClusterQueue can ever use: its own quota, and what it may borrow through its tree of cohorts.

All sums over queues and cohorts are made once for each state of the cluster. A review only walks from one queue to
the root of its tree.
"""

import collections
import functools
from collections.abc import Iterable
from typing import NamedTuple

from webhook.cluster.interface import Inventory
from webhook.cluster.inventory import CLUSTER_QUEUES, COHORTS
from webhook.paths import Json, text_at
from webhook.preflight.queue.objects import (
    ClusterQueue,
    Cohort,
    FlavorQuota,
    FlavorResource,
    Quotas,
    read_cluster_queue,
    read_cohort,
)
from webhook.text import Names

_Totals = collections.Counter[FlavorResource]
_NO_QUOTA = FlavorQuota()
# A cohort that is only named, with no object of its own, has no quota, limits or parent.
_IMPLICIT = Cohort("", {})


class Ceiling(NamedTuple):
    own: int
    borrowed: int
    # False if Cohorts or other queues cannot be seen, and one might lend more.
    is_known: bool = True

    @property
    def total(self) -> int:
        return self.own + self.borrowed


def _kept(total: int, quota: FlavorQuota) -> int:
    """The part of its total that a queue or a cohort does not lend."""
    return 0 if quota.lending_limit is None else max(total - quota.lending_limit, 0)


def _nominal(quotas: Quotas) -> _Totals:
    return collections.Counter({key: quota.nominal for key, quota in quotas.items()})


def _lent(totals: _Totals, quotas: Quotas) -> dict[FlavorResource, int]:
    return {key: total - _kept(total, quotas.get(key, _NO_QUOTA)) for key, total in totals.items()}


class ClusterQueues:
    """An index of the inventory."""

    def __init__(self, manifests: Iterable[Json], are_all: bool = True) -> None:
        # If not, these are the ones among the checked files, and the cluster may have others.
        self.are_all = are_all
        self.by_name = {text_at(manifest, "metadata", "name"): read_cluster_queue(manifest) for manifest in manifests}
        self.names = Names(self.by_name)
        # What each cohort's own queues lend to it.
        self.lent: dict[str, _Totals] = {}
        for queue in self.by_name.values():
            if queue and queue.cohort:
                lent = _lent(_nominal(queue.quotas), queue.quotas)
                self.lent.setdefault(queue.cohort, collections.Counter()).update(lent)


def cluster_queues(inventory: Inventory) -> ClusterQueues:
    whole = inventory.index(CLUSTER_QUEUES, ClusterQueues)
    return whole or ClusterQueues(inventory.known(CLUSTER_QUEUES).values(), are_all=False)


class _Cohorts:
    """An index of the inventory."""

    def __init__(self, manifests: Iterable[Json]) -> None:
        self.by_name = {text_at(item, "metadata", "name"): read_cohort(item) or _IMPLICIT for item in manifests}


class CohortTrees:
    def __init__(self, queues: ClusterQueues, cohorts: _Cohorts | None) -> None:
        self._are_cohorts_seen, self._are_queues_seen = cohorts is not None, queues.are_all
        self._cohorts = cohorts.by_name if cohorts else {}
        parents = [cohort.parent for cohort in self._cohorts.values() if cohort.parent]
        children: dict[str, list[str]] = {name: [] for name in (*self._cohorts, *parents, *queues.lent)}
        top_down = []
        for name in children:
            if parent := self._cohort(name).parent:
                children[parent].append(name)
            else:
                top_down.append(name)
        # The list grows from the roots as it is walked. A cohort in or below a cycle never gets onto it.
        for name in top_down:
            top_down += children[name]
        self._totals: dict[str, _Totals] = {}
        for name in reversed(top_down):
            totals = self._totals[name] = _nominal(self._cohort(name).quotas)
            totals.update(queues.lent.get(name, {}))
            for child in children[name]:
                totals.update(_lent(self._totals[child], self._cohort(child).quotas))

    def _cohort(self, name: str) -> Cohort:
        return self._cohorts.get(name, _IMPLICIT)

    def has_cycle_above(self, queue: ClusterQueue) -> bool:
        return bool(queue.cohort) and queue.cohort not in self._totals

    def ceiling(self, queue: ClusterQueue, key: FlavorResource) -> Ceiling:
        quota = queue.quotas.get(key, _NO_QUOTA)
        if not queue.cohort:
            return Ceiling(quota.nominal, 0)
        if self.has_cycle_above(queue):
            return Ceiling(quota.nominal, 0, is_known=False)
        if not self._are_queues_seen:
            # Queues that cannot be seen may lend it all that it is allowed to borrow.
            return Ceiling(quota.nominal, quota.borrowing_limit or 0, is_known=quota.borrowing_limit is not None)
        # Each step is a total and its limits, from the queue up to the root.
        steps, name = [(quota.nominal, quota)], queue.cohort
        while name:
            cohort = self._cohort(name)
            steps.append((self._totals[name][key], cohort.quotas.get(key, _NO_QUOTA)))
            name = cohort.parent
        most, _ = steps.pop()
        for total, limits in reversed(steps):
            most += _kept(total, limits)
            if limits.borrowing_limit is not None:
                most = min(most, total + limits.borrowing_limit)
        borrowed = most - quota.nominal
        return Ceiling(quota.nominal, borrowed, self._are_cohorts_seen or borrowed == quota.borrowing_limit)


# An inventory makes a new index when its objects change, so the identity of the two indexes is the key.
_trees = functools.lru_cache(maxsize=2)(CohortTrees)


def cohort_trees(queues: ClusterQueues, inventory: Inventory) -> CohortTrees:
    # Where no queue is in a cohort, it does not matter whether Cohorts can be seen.
    return _trees(queues, inventory.index(COHORTS, _Cohorts) if queues.lent else None)
