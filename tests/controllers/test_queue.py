"""The `queue` policy against the real Kueue. QUEUE_SEED and QUEUE_CASES choose other and more cases."""

import os
import random
import re
import time

from sandbox.processes import wait_for
from tests.controllers.generated_queues import Generator
from tests.manifests import at
from tests.queues import API, cohort, kueue_object, queue_findings

SEED = int(os.environ.get("QUEUE_SEED", "1"))
CASES = int(os.environ.get("QUEUE_CASES", "40"))
# Kueue tries a job again whenever its queue changes, so a refusal counts only once nothing has changed for this long.
_QUIET_SECONDS = 4
# Kueue does not backtrack, so it may fail over a flavor that it chose earlier. Such a job need not get a finding.
_GREEDY = re.compile(r"previously considered podsets requests \((?!0\))|more than one TAS flavor")
# With these, the context of each case holds all objects of those kinds, even if it has none of its own.
_UNRELATED = [cohort("unrelated"), kueue_object("ResourceFlavor", "unrelated")]


def _create(cluster, item):
    root = "/api/v1" if item["apiVersion"] == "v1" else f"/apis/{item['apiVersion']}"
    namespace = item["metadata"]["namespace"]
    plural = {"Topology": "topologies", "RuntimeClass": "runtimeclasses"}.get(item["kind"], f"{item['kind'].lower()}s")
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
    before, deadline = None, time.monotonic() + 60 + CASES
    while True:
        conditions = _conditions(cluster, "workloads", "QuotaReserved")
        now = {name: (at(conditions.get(name), "status"), at(conditions.get(name), "reason")) for name in namespaces}
        admitted = {name for name, (status, _) in now.items() if status == "True"}
        is_waiting = any(reason in (None, "PendingEvaluation") for _, reason in now.values())
        if (admitted == before and not is_waiting) or time.monotonic() > deadline:
            return {name: conditions.get(name, {}) for name in namespaces}
        before = admitted
        time.sleep(_QUIET_SECONDS)


def test_a_job_gets_a_finding_if_and_only_if_kueue_does_not_admit_it(rig):
    cluster = rig.cluster
    cases = [Generator(random.Random(f"{SEED}-{n}"), f"queue-{SEED}-{n}").case() for n in range(CASES)]
    namespaces = {case.namespace for case in cases}
    for case in cases:
        for item in case.context:
            _create(cluster, item)
    wait_for(lambda: namespaces <= _conditions(cluster, "localqueues", "Active").keys(), "the queues", 60 + CASES)
    for case in cases:
        _create(cluster, case.job)
    conditions = _settled(cluster, namespaces)

    disagreements, admitted = [], 0
    for case in cases:
        condition = conditions[case.namespace]
        findings = queue_findings(case.job, case.context + _UNRELATED, namespace=case.namespace)
        is_admitted = condition.get("status") == "True"
        admitted += is_admitted
        is_missed = not is_admitted and not findings and not _GREEDY.search(condition.get("message", ""))
        if is_missed or (is_admitted and findings):
            disagreements.append((case.namespace, condition.get("message"), [finding.message for finding in findings]))
    assert not disagreements, "\n".join(map(str, disagreements))
    assert CASES / 5 < admitted < CASES * 4 / 5
