"""The `queue` policy against the real Kueue. QUEUE_SEED and QUEUE_CASES choose other and more cases."""

import os
import random
import re

from tests.controllers.generated_queues import Generator
from tests.controllers.verdicts import quota_conditions
from tests.queues import cohort, kueue_object, queue_findings

SEED = int(os.environ.get("QUEUE_SEED", "1"))
CASES = int(os.environ.get("QUEUE_CASES", "40"))
# Kueue does not backtrack, so it may fail over a flavor that it chose earlier. Such a job need not get a finding.
_GREEDY = re.compile(r"previously considered podsets requests \((?!0\))|more than one TAS flavor")
# With these, the context of each case holds all objects of those kinds, even if it has none of its own.
_UNRELATED = [cohort("unrelated"), kueue_object("ResourceFlavor", "unrelated")]


def test_a_job_gets_a_finding_if_and_only_if_kueue_does_not_admit_it(rig):
    cases = [Generator(random.Random(f"{SEED}-{n}"), f"queue-{SEED}-{n}").case() for n in range(CASES)]
    conditions = quota_conditions(rig.cluster, cases)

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
