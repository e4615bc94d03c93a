"""Judges the objects that are already in a cluster, as if each were created now, and notes what could not be read."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from webhook import engine
from webhook.cluster.interface import (
    TRAINJOBS,
    NamespacedName,
    ReadFailed,
    Resource,
)
from webhook.deadline import NO_DEADLINE
from webhook.engine.stored import AuditedCluster, Extent, as_creation
from webhook.kinds.model import Kind, Kinds, Provenance
from webhook.manifests.document import InputError
from webhook.offline.simulator import WriteResult
from webhook.paths import Json
from webhook.policy.ruleset import RuleSet
from webhook.workload.relations import with_owners_metadata

if TYPE_CHECKING:
    from webhook.cluster.live import LiveCluster


# If a read fails, some rules find nothing and do not say why. So a command notes those reads itself.


class FailedReads:
    """Without a cluster there are none."""

    def __init__(self, cluster: "LiveCluster | None") -> None:
        self._cluster = cluster
        self._failures: list[ReadFailed] = []

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        if self._cluster is None:
            yield
            return
        with self._cluster.api.noting_failures() as failures:
            yield
        self._failures += [error for error in failures if error.leaves_a_gap]

    @property
    def errors(self) -> list[InputError]:
        if not self._failures:
            return []
        first, *others = self._failures
        more = f" (and {len(others)} more)" if others else ""
        return [InputError(f"findings may be missing, because {first}{more}; run it again")]


def judge(stored: Json, resource: Resource, rules: RuleSet, snapshot: AuditedCluster) -> WriteResult:
    request = as_creation(stored, resource)
    verdict = engine.validate(request, rules, snapshot)
    return WriteResult(request, request.object or {}, verdict.findings, verdict.unchecked, covered=True)


def owners_first(kinds: Kinds) -> list[Kind]:
    """The kinds, each after those whose controllers make it, and the ones that are always on at the start."""

    def generation(kind: Kind) -> int:
        if kind.resource == TRAINJOBS:
            return -2
        return -1 if kind.provenance is Provenance.ALWAYS_ON else len(kinds.owners_of(kind.resource))

    return sorted(kinds, key=generation)


class _Seen(NamedTuple):
    resource: Resource
    # A manifest with nothing but its labels and annotations.
    metadata: Json
    # The policy and the name of each rule that it breaks.
    broken: set[tuple[str, str]]


class Audit:
    """Takes the objects in the order of `owners_first`, so that a JobSet is not reported again for each of its Jobs."""

    def __init__(self, rules: RuleSet, snapshot: AuditedCluster) -> None:
        self._rules, self._snapshot = rules, snapshot
        self._placing = {policy.name for policy in rules.policies if policy.applies_preemption_mode}
        self._seen: dict[str, _Seen] = {}

    def judge(self, stored: Json, resource: Resource) -> WriteResult | None:
        """None if its owner accounts for it. An owner reference proves nothing, so it is judged all the same."""
        metadata, owner_kinds = stored["metadata"], [kind.resource for kind in self._rules.kinds.owners_of(resource)]
        references = (each for each in metadata.get("ownerReferences") or () if each.get("controller"))
        owners = filter(None, (self._seen.get(reference.get("uid")) for reference in references))
        owner = next((each for each in owners if each.resource in (*owner_kinds, TRAINJOBS)), None)
        # Its owner has the metadata that a user wrote.
        shown = with_owners_metadata(stored, owner.metadata) if owner else stored
        outcome = judge(shown, resource, self._rules, self._snapshot)
        outcome = outcome._replace(object=outcome.object | {"metadata": metadata})
        broken = {(finding.policy, finding.rule) for finding in outcome.findings}
        self._seen[metadata.get("uid", "")] = _Seen(resource, with_owners_metadata({}, shown), broken)
        if owner is None or owner.resource not in owner_kinds:
            return outcome
        # The owner also chose the preemption mode.
        own = [f for f in outcome.findings if f.policy not in self._placing and (f.policy, f.rule) not in owner.broken]
        return outcome._replace(findings=own) if own else None


class Sweep:
    def __init__(self, cluster: "LiveCluster", rules: RuleSet, extent: Extent) -> None:
        self._cluster, self._rules, self._extent = cluster, rules, extent
        # The kinds whose lists failed, at the start or part of the way through.
        self.unlisted: dict[Resource, ReadFailed] = {}
        self.failed_reads = FailedReads(cluster)

    def outcomes(self) -> Iterator[WriteResult]:
        audit = Audit(self._rules, AuditedCluster(self._cluster, NO_DEADLINE.reads_end))
        for kind in owners_first(self._rules.kinds):
            if self._extent.namespace and not kind.resource.namespaced:
                continue
            try:
                yield from self._of_kind(kind, audit)
            except ReadFailed as error:
                self.unlisted[kind.resource] = error

    def _of_kind(self, kind: Kind, audit: Audit) -> Iterator[WriteResult]:
        for stored in self._cluster.each(kind.resource, self._extent.namespace, NO_DEADLINE.reads_end):
            if not self._extent.covers(kind, NamespacedName.of(stored).namespace):
                continue
            with self.failed_reads.noting():
                outcome = audit.judge(stored, kind.resource)
            if outcome:
                yield outcome
