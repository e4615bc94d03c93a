"""Judges the objects that are already in a cluster, as if each were created now, and notes what could not be read."""

import contextlib
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from webhook import engine
from webhook.cluster.interface import (
    TRAINJOBS,
    Cluster,
    NamespacedName,
    ReadFailed,
    Resource,
    Right,
    Selection,
    Unknown,
)
from webhook.cluster.reads import Reads
from webhook.deadline import NO_DEADLINE
from webhook.kinds.model import Kind, Kinds, Provenance
from webhook.manifests.document import InputError
from webhook.offline.simulator import WriteResult, user_info
from webhook.paths import Json, lookup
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


_OWNER = ("metadata", "annotations", "traingate.dev/owner")


class AuditedCluster:
    """A cluster in which each runtime and namespace is read once for the whole audit."""

    def __init__(self, cluster: Cluster, deadline: float) -> None:
        self._reads = Reads(cluster, deadline)
        self.inventory = cluster.inventory

    def get(self, resource: Resource, namespace: str, name: str, deadline: float) -> Json | None:
        return self._reads.get(resource, namespace, name)

    def find(self, resource: Resource, namespace: str, deadline: float, labels: Json | None = None) -> list[Json]:
        return self._reads.find(resource, namespace, labels)

    def resource_of(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        return self._reads.resource_of(api_version, kind)

    def look_up(
        self, resource: Resource, selection: Selection, deadline: float, max_bytes: int | None = None
    ) -> list[Json]:
        return self._reads.look_up(resource, selection, max_bytes)

    def authorize(self, spec: Json, deadline: float) -> Json:
        """Kubernetes keeps no record of who created an object, so no permission can be checked."""
        raise Unknown("an audit does not know whose permissions to check")

    def has_controllers_rights(self, account: str, right: Right, deadline: float) -> bool:
        """The only account that an audit knows of is the one that the object names as its owner."""
        return True

    def spec_fields(self, resource: Resource, deadline: float) -> frozenset[str]:
        return self._reads.spec_fields(resource)


def judge(stored: Json, resource: Resource, rules: RuleSet, snapshot: AuditedCluster) -> WriteResult:
    metadata = stored["metadata"]
    user = user_info(lookup(stored, _OWNER))
    # A list of a built-in kind has items without these two fields, and a kind may be served in one of several versions.
    stored = {"apiVersion": resource.api_version, "kind": resource.kind} | stored
    resource = resource._replace(versions=(stored["apiVersion"].rpartition("/")[2],))
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    request = engine.Request("CREATE", resource, namespace, name, user, stored, stored=True, deadline=NO_DEADLINE)
    verdict = engine.validate(request, rules, snapshot)
    return WriteResult(request, stored, verdict.findings, verdict.unchecked, covered=True)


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
