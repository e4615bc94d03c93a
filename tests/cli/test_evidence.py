"""Following each kind of job to its pods, with the owners and the statuses that their controllers write."""

import pytest

from tests.more_kinds import ALL_ON
from tests.reviewing import rules
from webhook.offline.dependents import surroundings_of
from webhook.offline.evidence import evidence_against
from webhook.workload.progress import progress_of

PULLING = {"containerStatuses": [{"name": "train", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}


class Listed:
    def __init__(self, objects):
        self._objects = objects

    def each(self, resource, *_):
        return [item for item in self._objects if item["kind"] == resource.kind]

    find = each


def chain(*kinds):
    """Each object is owned by the one before it."""
    return [
        {
            "kind": kind,
            "metadata": {"name": f"n{depth}", "uid": str(depth), "ownerReferences": [{"uid": str(depth - 1)}]},
        }
        for depth, kind in enumerate(kinds)
    ]


@pytest.mark.parametrize(
    "kinds",
    [
        "TrainJob JobSet Job Pod",
        "CronJob Job Pod",
        "PyTorchJob Pod",
        "MPIJob Job Pod",
        "RayJob RayCluster Pod",
        "RayJob Job Pod",
        "LeaderWorkerSet StatefulSet Pod StatefulSet Pod",
    ],
)
def test_a_job_is_followed_to_its_own_pods_and_to_no_others(kinds):
    job, *between, pod = chain(*kinds.split())
    kind = rules(ALL_ON).kinds.named(job["kind"])
    stranger = {"kind": "Pod", "metadata": {"name": "other", "uid": "other"}, "status": PULLING}
    around = surroundings_of(job, kind, job, Listed([stranger, *between, pod | {"status": PULLING}]))
    (found,) = evidence_against(job, progress_of(job, kind), around)
    assert (found.name, found.reason, found.objects) == (pod["metadata"]["name"], "ImagePullBackOff", 1)


@pytest.mark.parametrize(
    ("kind", "status", "progress"),
    [
        ("Job", {"active": 1, "ready": 0}, "waiting"),
        ("Job", {"active": 1, "ready": 1}, "running"),
        ("JobSet", {"replicatedJobsStatus": [{"ready": 1}, {"ready": 0, "active": 1}]}, "waiting"),
        ("TrainJob", {"jobsStatus": [{"succeeded": 1}, {"ready": 1}]}, "running"),
        ("PyTorchJob", {"conditions": [{"type": "Created", "status": "True"}]}, "waiting"),
        ("MPIJob", {"conditions": [{"type": "Succeeded", "status": "True"}]}, "succeeded"),
        ("RayJob", {"jobDeploymentStatus": "Initializing"}, "waiting"),
        ("RayJob", {"jobDeploymentStatus": "Complete", "jobStatus": "FAILED"}, "failed"),
        ("RayCluster", {"state": "ready"}, "running"),
        ("LeaderWorkerSet", {"conditions": [{"type": "Available", "status": "True"}]}, "running"),
    ],
)
def test_each_operators_way_to_report_progress_is_read(kind, status, progress):
    assert progress_of({"status": status}, rules(ALL_ON).kinds.named(kind)) == progress
