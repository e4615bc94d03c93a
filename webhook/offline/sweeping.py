"""Goes through a cluster's objects for an audit, and notes what could not be read."""

import http
import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

from webhook.cluster.api import Refused
from webhook.cluster.interface import NamespacedName, ReadFailed, Resource
from webhook.cluster.live import LiveCluster
from webhook.kinds.model import Kind, Provenance
from webhook.offline import auditing
from webhook.offline.simulator import WriteResult
from webhook.policy.ruleset import RuleSet

_RUN_SECONDS = 3600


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
        # The reads that rules asked for and that failed. Some rules then find nothing, and do not say why.
        self.failed_reads: list[ReadFailed] = []

    def outcomes(self) -> Iterator[WriteResult]:
        deadline = time.monotonic() + _RUN_SECONDS
        audit = auditing.Audit(self._rules, auditing.Snapshot(self._cluster, deadline))
        for kind in auditing.makers_first(self._rules.kinds):
            if self._extent.namespace and not kind.resource.namespaced:
                continue
            try:
                yield from self._of_kind(kind, audit, deadline)
            except ReadFailed as error:
                self.unlisted[kind.resource] = error

    def _of_kind(self, kind: Kind, audit: auditing.Audit, deadline: float) -> Iterator[WriteResult]:
        for stored in self._cluster.each(kind.resource, self._extent.namespace, deadline):
            if not self._extent.covers(kind, NamespacedName.of(stored).namespace):
                continue
            with self._cluster.api.noting_failures() as failures:
                outcome = audit.judge(stored, kind.resource)
            self.failed_reads += filter(_may_pass, failures)
            if outcome:
                yield outcome


def _may_pass(error: ReadFailed) -> bool:
    """What does not exist is an answer, and what an account may not read is its administrator's choice."""
    lasting = http.HTTPStatus.NOT_FOUND, http.HTTPStatus.FORBIDDEN
    return not (isinstance(error, Refused) and error.status in lasting)
