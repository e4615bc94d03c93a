"""What `check` takes to be in the cluster, and what it finds in a kind that has no schema."""

import pytest

from tests.manifests import config
from tests.more_kinds import ALL_ON, SAMPLES
from tests.queues import GPUS, cluster_queue, kueue_object, pod_set, queued
from webhook.cluster.inventory import INVENTORY_KINDS
from webhook.policy.needs import every_field

JOB = queued(pod_set("w", 2, {"limits": {GPUS: 8}}))
LOCAL_QUEUE = kueue_object("LocalQueue", "team", clusterQueue="research")


def queue_of(gpus, **spec):
    return cluster_queue({"h100": {GPUS: gpus}}, **spec)


@pytest.fixture
def rules_broken(traingate):
    def run(*arguments):
        results = traingate("check", *arguments, "-o", "json").json()["results"]
        return [
            f"{each['action']} {each['policy']}/{each['rule']}" for result in results for each in result["findings"]
        ]

    return run


def test_each_kind_that_is_read_has_its_scope_in_the_one_list():
    assert set(every_field()) == set(INVENTORY_KINDS.values())


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([LOCAL_QUEUE, queue_of(8)], ["Warn queue/quota"]),
        ([LOCAL_QUEUE, queue_of(16)], []),
        # The cluster may have what the files lack.
        ([LOCAL_QUEUE], []),
        ([kueue_object("LocalQueue", "other", clusterQueue="research"), queue_of(8)], []),
        ([LOCAL_QUEUE, queue_of(8, cohortName="all")], []),
    ],
)
def test_queues_among_the_checked_files_count_but_are_not_taken_to_be_all(rules_broken, write, others, expected):
    assert rules_broken(write("job.yaml", JOB), write("queues.yaml", *others)) == expected


def test_of_two_versions_of_a_queue_a_job_meets_only_that_of_its_own_file(rules_broken, write):
    large = write("large.yaml", LOCAL_QUEUE, queue_of(16))
    assert rules_broken(write("job.yaml", JOB), large, write("small.yaml", LOCAL_QUEUE, queue_of(8))) == []
    assert rules_broken(large, write("small.yaml", LOCAL_QUEUE, queue_of(8), JOB)) == ["Warn queue/quota"]


@pytest.mark.parametrize("kind", ALL_ON["workloadKinds"])
def test_a_misspelt_field_of_a_pod_template_is_found_without_crds(traingate, write, kind):
    sample, settings = SAMPLES[kind], write("config.yaml", config(ALL_ON))
    manifest = sample.with_changes({f"{sample.workers}.containers[0].resource": {"limits": {"cpu": 0.5}}})
    (result,) = traingate("check", write("job.yaml", manifest), "-c", settings, "-o", "json").json()["results"]
    (finding,) = result["findings"]
    assert finding["field"] == f"{sample.workers}.containers[0].resource"
    assert finding["message"] == "unknown field 'resource'; did you mean 'resources'?"
    assert finding["action"] == ("Warn" if kind in ("Job", "CronJob") else "Deny")
