"""Asks the real Kueue whether it admits jobs, each of which has a namespace and queues to itself."""

import time

from sandbox.processes import wait_for
from tests.manifests import at
from tests.queues import API
from webhook.crds.builtin_kinds import guess_resource

# Kueue tries a job again whenever its queue changes, so a refusal counts only once nothing has changed for this long.
_QUIET_SECONDS = 4


def _create(cluster, item):
    root = "/api/v1" if item["apiVersion"] == "v1" else f"/apis/{item['apiVersion']}"
    namespace, plural = item["metadata"]["namespace"], guess_resource(item).plural
    answer = cluster.call("POST", f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}", item)
    assert answer.status == 201, answer.body


def _conditions(cluster, plural, kind):
    """Each object's condition of that kind, by namespace."""
    return {
        item["metadata"]["namespace"]: condition
        for item in cluster.call("GET", f"/apis/{API}/{plural}").json()["items"]
        for condition in at(item, "status.conditions") or ()
        if condition["type"] == kind
    }


def _settled(cluster, namespaces):
    """Each job's QuotaReserved condition."""
    before, deadline = None, time.monotonic() + 60 + len(namespaces)
    while True:
        conditions = _conditions(cluster, "workloads", "QuotaReserved")
        now = {name: (at(conditions.get(name), "status"), at(conditions.get(name), "reason")) for name in namespaces}
        admitted = {name for name, (status, _) in now.items() if status == "True"}
        is_waiting = any(reason in (None, "PendingEvaluation") for _, reason in now.values())
        if (admitted == before and not is_waiting) or time.monotonic() > deadline:
            return {name: conditions.get(name, {}) for name in namespaces}
        before = admitted
        time.sleep(_QUIET_SECONDS)


def quota_conditions(cluster, cases):
    """Each job's QuotaReserved condition, by its namespace."""
    namespaces = {case.namespace for case in cases}
    # Nodes come first, since Kueue looks at every flavor again for each new one.
    for item in sorted((item for case in cases for item in case.context), key=lambda item: item["kind"] != "Node"):
        _create(cluster, item)
    wait_for(lambda: namespaces <= _conditions(cluster, "localqueues", "Active").keys(), "the queues", 60 + len(cases))
    for case in cases:
        _create(cluster, case.job)
    return _settled(cluster, namespaces)
