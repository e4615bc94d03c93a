"""An audit's findings as PolicyReports, and bringing those in a cluster into line with as few writes as that takes."""

import collections
import hashlib
import http
import json
import time
from collections.abc import Collection
from typing import NamedTuple

from webhook.cluster.api import Api, Refused, list_path, path_of
from webhook.cluster.interface import NamespacedName, ReadFailed, Resource, Selection
from webhook.deadline import NO_DEADLINE
from webhook.engine import Finding
from webhook.engine.verdict import ENGINE, INCONCLUSIVE, Outcome
from webhook.manifests.document import InputError
from webhook.offline.simulator import WriteResult
from webhook.paths import Json, lookup
from webhook.policy.model import AUDIT, DENY, WARN
from webhook.text import shorten

SOURCE = "traingate"
# The values of `result`, with the gravest first. No entry is a pass, because only findings are reported.
RESULTS = ("fail", "error", "warn", "skip", "pass")

_VIOLATION_RESULTS = {DENY: "fail", WARN: "warn", AUDIT: "warn"}
_SEVERITIES = {DENY: "high", WARN: "medium", AUDIT: "low"}
_MAX_MESSAGE = 4096
_MAX_NAME = 1024
_ID_LENGTH = 20
# `kubectl apply` copies a report into an annotation, and annotations may have 256 KiB. With that copy, a report is
# still well within the 1.5 MiB that etcd stores.
_MAX_BYTES = 200 * 1024
# Each entry also has a comma after it, and in a cluster a timestamp.
_BYTES_ADDED = 50
_LEFT_OUT = "too-many-results"


class _IdentifiedEntry(NamedTuple):
    entry: Json
    # What tells it from the object's other entries. Its message is no part of that, since it may quote a figure that
    # changes from hour to hour, and Policy Reporter announces each new id.
    key: str


def entries_of(report_name: str, findings: list[Finding], unchecked: list[str]) -> list[Json]:
    identified_entries = [*map(_of_finding, findings), *map(_of_unchecked, unchecked)]
    sharing = collections.Counter(identified.key for identified in identified_entries)
    seen: collections.Counter[tuple[str, str]] = collections.Counter()
    entries = []
    for entry, key in identified_entries:
        message = entry["message"] if sharing[key] > 1 else ""
        seen[key, message] += 1
        entries.append(_with_id(entry, report_name, key, message, seen[key, message]))
    return entries


def id_of(entry: Json) -> str:
    return str(lookup(entry, ("properties", "resultID")))


def within_limit(report_name: str, entries: list[Json]) -> list[Json]:
    """The entries in a fixed order. If they are too large for one report, the gravest, and one that says so."""
    ordered = sorted(entries, key=_rank)
    if sum(map(_size, ordered)) <= _MAX_BYTES:
        return ordered
    ordered = [entry for entry in ordered if (entry["policy"], entry.get("rule")) != (ENGINE, _LEFT_OUT)]
    kept, room = [], _MAX_BYTES
    for entry in ordered:
        room -= _size(entry)
        if room < 0:
            break
        kept.append(entry)
    message = f"only {len(kept)} of {len(ordered)} results fit in this report; `traingate audit -o json` has them all"
    return [*kept, _with_id(_entry(ENGINE, _LEFT_OUT, "error", "info", message), report_name, _LEFT_OUT)]


def _of_finding(finding: Finding) -> _IdentifiedEntry:
    result = _VIOLATION_RESULTS[finding.action] if finding.outcome is Outcome.VIOLATION else "error"
    entry = _entry(finding.policy, finding.rule, result, _SEVERITIES[finding.action], finding.describe())
    properties = {"action": finding.action, "field": finding.field, "binding": finding.binding}
    entry["properties"] = {name: shorten(text, _MAX_NAME) for name, text in properties.items() if text}
    key = finding.policy, finding.binding, finding.rule, finding.action, result, finding.field, finding.item
    return _IdentifiedEntry(entry, json.dumps(key, default=str))


def _of_unchecked(reason: str) -> _IdentifiedEntry:
    return _IdentifiedEntry(_entry(ENGINE, "unchecked", "skip", "info", reason), reason)


def _entry(policy: str, rule: str, result: str, severity: str, message: str) -> Json:
    return {
        "source": SOURCE,
        "policy": shorten(policy, _MAX_NAME),
        "rule": shorten(rule, _MAX_NAME),
        "result": result,
        "severity": severity,
        "message": shorten(message, _MAX_MESSAGE),
        "properties": {},
    }


def _with_id(entry: Json, *identity: object) -> Json:
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    return entry | {"properties": entry["properties"] | {"resultID": digest[:_ID_LENGTH]}}


def _rank(entry: Json) -> tuple[object, ...]:
    """An entry that comes from a stored report may have been edited, and only its `policy` is required."""
    gravity = RESULTS.index(entry.get("result", "skip"))
    return gravity, entry["policy"], entry.get("rule", ""), entry.get("message", ""), id_of(entry)


def _size(entry: Json) -> int:
    """At least what Go makes of it, which writes each of <, > and & as six characters."""
    text = json.dumps({name: value for name, value in entry.items() if name != "timestamp"})
    return len(text) + 5 * sum(map(text.count, "<>&")) + _BYTES_ADDED


_API = "wgpolicyk8s.io", ("v1alpha2",)
POLICY_REPORTS = Resource(*_API, "policyreports", "PolicyReport", namespaced=True)
CLUSTER_POLICY_REPORTS = Resource(*_API, "clusterpolicyreports", "ClusterPolicyReport", namespaced=False)


def labels_of(reporter: str) -> Json:
    return {"app.kubernetes.io/managed-by": SOURCE, "traingate.dev/reporter": reporter}


def name_of(reporter: str, uid: str) -> str:
    """The uid alone is the name of Kyverno's report on the same object."""
    return f"{reporter}-{uid}"


class PolicyReport(NamedTuple):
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


def report_on(outcome: WriteResult, reporter: str) -> PolicyReport | None:
    """An object that was not checked in full gets one too, since having none would pass for being clean."""
    metadata = outcome.object["metadata"]
    # The garbage collector would delete the report of an object that is on its way out, and each run would restore it.
    if not (outcome.findings or outcome.unchecked) or metadata.get("deletionTimestamp"):
        return None
    scope = {"apiVersion": outcome.object["apiVersion"], "kind": outcome.object["kind"]}
    scope |= {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
    entries = entries_of(name_of(reporter, scope["uid"]), outcome.findings, outcome.unchecked)
    is_partial = any(finding.outcome in INCONCLUSIVE for finding in outcome.findings)
    return PolicyReport(reporter, scope, entries, is_partial)


# One missing permission fails every report in the same way, and must not bury the other errors.
_SHOWN_OF_EACH_SORT = 5


class Failures:
    def __init__(self) -> None:
        self._by_remedy: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, verb: str, resource: Resource, subject: str, error: ReadFailed) -> None:
        self._by_remedy[_remedy(verb, resource, error)].append(f"cannot {verb} {subject}: {error}")

    def add_missing_crd(self, resource: Resource) -> None:
        remedy = f"install the CRD {resource.full_name}, which comes with Kyverno (docs/reference/reports.md)"
        self._by_remedy[remedy].append(f"the cluster does not serve {resource.kind} in {resource.api_version}")

    @property
    def errors(self) -> list[InputError]:
        errors = []
        for remedy, problems in self._by_remedy.items():
            shown = problems[:_SHOWN_OF_EACH_SORT]
            if more := len(problems) - len(shown):
                shown.append(f"{more} more failed like that")
            errors += [InputError(f"{problem}; {remedy}") for problem in shown]
        return errors


def _remedy(verb: str, resource: Resource, error: ReadFailed) -> str:
    if not isinstance(error, Refused) or error.status >= http.HTTPStatus.TOO_MANY_REQUESTS:
        return "run it again once the API server has recovered"
    if error.status == http.HTTPStatus.UNAUTHORIZED:
        return "check the kubeconfig"
    # A quota or an admission policy answers with the same status as RBAC.
    if error.status == http.HTTPStatus.FORBIDDEN and f"cannot {verb} resource" in error.reason:
        return f"grant this account list, create, update and delete on {resource.full_name}"
    if error.status == http.HTTPStatus.CONFLICT and verb == "create":
        return "unless another audit has just made it, it lacks traingate's labels: delete it, or change --reporter"
    if error.status in (http.HTTPStatus.CONFLICT, http.HTTPStatus.GONE):
        return "the reports changed meanwhile, so run it again"
    return "let the cluster's quotas and admission policies admit this write"


# After this many writes in a row that got no answer, the API server is taken to be gone.
_MAX_UNANSWERED = 5
_METHODS = {"create": "POST", "update": "PUT", "delete": "DELETE"}
_DONE = {"create": "created", "update": "updated", "delete": "deleted"}


class Gaps(NamedTuple):
    """What an audit could not see. A finding that it lacks for that reason has not been fixed."""

    # The kinds whose objects were not all listed.
    kinds: Collection[Resource]
    # Something that rules look at could not be read, such as the Nodes, so any object may lack a finding.
    everywhere: bool

    def hide(self, stored_report: Json) -> bool:
        scope = stored_report.get("scope", {})
        identity = scope.get("apiVersion", "").rpartition("/")[0], scope.get("kind")
        return self.everywhere or any(resource.identity == identity for resource in self.kinds)


class ReportWriter:
    """For one reporter's reports in a namespace, or with an empty `namespace` in the whole cluster."""

    def __init__(self, api: Api, reporter: str, namespace: str) -> None:
        self._api, self._reporter, self._namespace = api, reporter, namespace
        self._unanswered = 0
        self._counts: collections.Counter[str] = collections.Counter()
        self.failures = Failures()

    @property
    def summary(self) -> str:
        always = [f"{self._counts[word]} {word}" for word in (*_DONE.values(), "unchanged")]
        rare = [f"{self._counts[word]} {word}" for word in ("kept unconfirmed", "failed") if self._counts[word]]
        return f"reports: {', '.join(always + rare)}"

    def keep(self, reports: list[PolicyReport], gaps: Gaps) -> None:
        for resource in [POLICY_REPORTS] if self._namespace else [POLICY_REPORTS, CLUSTER_POLICY_REPORTS]:
            wanted = [report for report in reports if report.resource == resource]
            stored = self._list(resource)
            if stored is None:
                self._counts["failed"] += len(wanted)
                continue
            for report in wanted:
                self._put(report, stored.pop(NamespacedName(report.namespace, report.name), None), gaps)
            for obsolete in stored.values():
                self._remove(resource, obsolete, gaps)

    def _list(self, resource: Resource) -> dict[NamespacedName, Json] | None:
        """None unless all of them are known."""
        selector = ",".join(f"{key}={value}" for key, value in labels_of(self._reporter).items())
        path = list_path(resource, resource.versions[0], Selection(self._namespace, labels=selector))
        stored: dict[NamespacedName, Json] = {}
        is_installed = False
        try:
            for page in self._api.pages(path, NO_DEADLINE.reads_end):
                is_installed = True
                stored |= {NamespacedName.of(item): item for item in page["items"] if self._is_ours(item)}
        except ReadFailed as error:
            self.failures.add("list", resource, resource.full_name, error)
            return None
        if not is_installed:
            self.failures.add_missing_crd(resource)
            return None
        return stored

    def _is_ours(self, labelled: Json) -> bool:
        """Labels alone are not enough, because a copy that someone keeps under another name has them too."""
        uid = str(lookup(labelled, ("scope", "uid")) or "")
        name: str = labelled["metadata"]["name"]
        return name == name_of(self._reporter, uid) if uid else name.startswith(name_of(self._reporter, ""))

    def _put(self, report: PolicyReport, stored: Json | None, gaps: Gaps) -> None:
        earlier = {id_of(entry): entry for entry in (stored or {}).get("results", ())}
        if report.is_partial or gaps.everywhere:
            entries = earlier | {id_of(entry): entry for entry in report.entries}
            report = report._replace(entries=list(entries.values()))
        manifest = report.manifest()
        # A result keeps the time at which it was first found, or else every run would change every report.
        now = {"seconds": int(time.time()), "nanos": 0}
        manifest["results"] = [
            entry | {"timestamp": earlier.get(id_of(entry), {}).get("timestamp", now)} for entry in manifest["results"]
        ]
        if stored is None:
            self._write("create", report.resource, manifest, manifest)
            return
        # Others' labels and annotations stay. So does the resourceVersion, by which a write since the list is noticed.
        metadata = stored["metadata"] | {"ownerReferences": manifest["metadata"]["ownerReferences"]}
        updated = stored | manifest | {"metadata": metadata}
        if updated == stored:
            self._counts["unchanged"] += 1
        else:
            self._write("update", report.resource, updated, updated)

    def _remove(self, resource: Resource, stored: Json, gaps: Gaps) -> None:
        metadata = stored["metadata"]
        if metadata.get("deletionTimestamp"):
            return
        if gaps.hide(stored):
            self._counts["kept unconfirmed"] += 1
            return
        preconditions = {key: metadata[key] for key in ("uid", "resourceVersion")}
        self._write("delete", resource, stored, {"preconditions": preconditions})

    def _write(self, verb: str, resource: Resource, manifest: Json, body: Json) -> None:
        namespace, name = NamespacedName.of(manifest)
        path = path_of(resource, resource.versions[0], namespace, "" if verb == "create" else name)
        try:
            self._call(_METHODS[verb], path, body)
        except ReadFailed as error:
            if not _has_lost_its_object(error, verb):
                self._counts["failed"] += 1
                self.failures.add(verb, resource, f"{resource.kind} {namespace}/{name}".replace(" /", " "), error)
        else:
            self._counts[_DONE[verb]] += 1

    def _call(self, method: str, path: str, body: Json) -> None:
        if self._unanswered >= _MAX_UNANSWERED:
            raise ReadFailed(f"the API server did not answer the {_MAX_UNANSWERED} writes before it")
        try:
            self._api.call(method, path, NO_DEADLINE.reads_end, body)
        except ReadFailed as error:
            self._unanswered = 0 if isinstance(error, Refused) else self._unanswered + 1
            raise
        self._unanswered = 0


def _has_lost_its_object(error: ReadFailed, verb: str) -> bool:
    """Jobs and namespaces are deleted while an audit runs, and their reports go with them."""
    if not isinstance(error, Refused):
        return False
    if verb != "create":
        return error.status == http.HTTPStatus.NOT_FOUND
    if error.status == http.HTTPStatus.NOT_FOUND:
        return error.reason.startswith("namespaces ")
    return error.status == http.HTTPStatus.FORBIDDEN and error.reason.endswith("because it is being terminated")
