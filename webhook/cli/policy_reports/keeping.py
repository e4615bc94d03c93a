"""Brings the reports in a cluster into line with an audit, with as few writes as that takes."""

import collections
import http
import time
from collections.abc import Collection
from typing import NamedTuple

from webhook.cli.policy_reports.entries import id_of
from webhook.cli.policy_reports.failures import Failures
from webhook.cli.policy_reports.reports import CLUSTER_POLICY_REPORTS, POLICY_REPORTS, Report, labels_of, name_of
from webhook.cluster.api import Api, Refused, list_path, path_of
from webhook.cluster.interface import NamespacedName, ReadFailed, Resource, Selection
from webhook.deadline import NO_DEADLINE
from webhook.paths import Json, lookup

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


class Keeper:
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

    def keep(self, reports: list[Report], gaps: Gaps) -> None:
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

    def _put(self, report: Report, stored: Json | None, gaps: Gaps) -> None:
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
