"""Goes through a cluster's objects for an audit, and notes what could not be read."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from webhook.cluster.interface import NamespacedName, ReadFailed, Resource
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.kinds.model import Kind, Provenance
from webhook.offline import auditing
from webhook.offline.failed_reads import FailedReads
from webhook.offline.simulator import WriteResult
from webhook.policy.ruleset import RuleSet


class Extent(NamedTuple):
    """Which objects to judge. The two lists are those that keep the webhook out of a namespace."""

    # Empty for all of them, and for the cluster-scoped kinds.
    namespace: str
    excluded: Collection[str] = ()
    # In these, only the kinds that are always on are judged.
    system: Collection[str] = ()

    def covers(self, kind: Kind, namespace: str) -> bool:
        if namespace in self.system and kind.provenance is not Provenance.ALWAYS_ON:
            return False
        return namespace not in self.excluded


class Sweep:
    def __init__(self, cluster: LiveCluster, rules: RuleSet, extent: Extent) -> None:
        self._cluster, self._rules, self._extent = cluster, rules, extent
        # The kinds whose lists failed, at the start or part of the way through.
        self.unlisted: dict[Resource, ReadFailed] = {}
        self.failed_reads = FailedReads(cluster)

    def outcomes(self) -> Iterator[WriteResult]:
        audit = auditing.Audit(self._rules, auditing.Snapshot(self._cluster, NO_DEADLINE.reads_end))
        for kind in auditing.makers_first(self._rules.kinds):
            if self._extent.namespace and not kind.resource.namespaced:
                continue
            try:
                yield from self._of_kind(kind, audit)
            except ReadFailed as error:
                self.unlisted[kind.resource] = error

    def _of_kind(self, kind: Kind, audit: auditing.Audit) -> Iterator[WriteResult]:
        for stored in self._cluster.each(kind.resource, self._extent.namespace, NO_DEADLINE.reads_end):
            if not self._extent.covers(kind, NamespacedName.of(stored).namespace):
                continue
            with self.failed_reads.noting():
                outcome = audit.judge(stored, kind.resource)
            if outcome:
                yield outcome
