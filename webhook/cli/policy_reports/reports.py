"""One report for each object that has something to report."""

import collections
from typing import NamedTuple

from webhook.cli.policy_reports.entries import RESULTS, SOURCE, entries_of, within_limit
from webhook.cluster.interface import Resource
from webhook.engine.verdict import INCONCLUSIVE
from webhook.offline.simulator import WriteResult
from webhook.paths import Json

_API = "wgpolicyk8s.io", ("v1alpha2",)
POLICY_REPORTS = Resource(*_API, "policyreports", "PolicyReport", namespaced=True)
CLUSTER_POLICY_REPORTS = Resource(*_API, "clusterpolicyreports", "ClusterPolicyReport", namespaced=False)


def labels_of(reporter: str) -> Json:
    return {"app.kubernetes.io/managed-by": SOURCE, "traingate.dev/reporter": reporter}


def name_of(reporter: str, uid: str) -> str:
    """The uid alone is the name of Kyverno's report on the same object."""
    return f"{reporter}-{uid}"


class Report(NamedTuple):
    reporter: str
    # A reference to the object.
    scope: Json
    entries: list[Json]
    # The review ran out of time or lacked an answer, so there may be more findings than these.
    is_partial: bool

    @property
    def resource(self) -> Resource:
        return POLICY_REPORTS if self.namespace else CLUSTER_POLICY_REPORTS

    @property
    def namespace(self) -> str:
        return str(self.scope.get("namespace", ""))

    @property
    def name(self) -> str:
        return name_of(self.reporter, self.scope["uid"])

    def manifest(self) -> Json:
        """It holds no time, so the same findings always give the same manifest."""
        owner = {key: value for key, value in self.scope.items() if key != "namespace"}
        place = {"name": self.name, "namespace": self.namespace} if self.namespace else {"name": self.name}
        entries = within_limit(self.name, self.entries)
        counts = collections.Counter(entry.get("result") for entry in entries)
        return {
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": place | {"labels": labels_of(self.reporter), "ownerReferences": [owner]},
            "scope": self.scope,
            "summary": {result: counts[result] for result in RESULTS},
            "results": entries,
        }


def report_on(outcome: WriteResult, reporter: str) -> Report | None:
    """An object that was not checked in full gets one too, since having none would pass for being clean."""
    metadata = outcome.object["metadata"]
    # The garbage collector would delete the report of an object that is on its way out, and each run would restore it.
    if not (outcome.findings or outcome.unchecked) or metadata.get("deletionTimestamp"):
        return None
    scope = {"apiVersion": outcome.object["apiVersion"], "kind": outcome.object["kind"]}
    scope |= {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
    entries = entries_of(name_of(reporter, scope["uid"]), outcome.findings, outcome.unchecked)
    is_partial = any(finding.outcome in INCONCLUSIVE for finding in outcome.findings)
    return Report(reporter, scope, entries, is_partial)
