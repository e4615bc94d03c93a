"""The order in which stored jobs are judged, and which are remembered."""

import pytest

from tests.manifests import edit, jobset
from tests.reviewing import rules
from webhook.cluster.interface import JOBSETS, NamespacedName
from webhook.cluster.store import pack
from webhook.engine.stored import Extent
from webhook.server.events import jobs
from webhook.server.events.jobs import JobStore, WorkQueue

COMPLETED = {"status.conditions": [{"type": "Completed", "status": "True"}]}


@pytest.fixture
def queue():
    return WorkQueue()


@pytest.fixture
def store(queue):
    kinds = rules().kinds
    listed = JobStore(kinds.find(JOBSETS), kinds, Extent(""), queue)
    listed.replace([])
    return listed


def put(store, namespace, name, changes=None):
    metadata = {"metadata.namespace": namespace, "metadata.creationTimestamp": "2026-01-01T00:00:00Z"}
    store.put(NamespacedName(namespace, name), pack(store.summarise(edit(jobset(metadata, name), changes))))


def taken(queue):
    return [job.key.name for job in iter(lambda: queue.take(prefers_changed=True), None)]


def test_a_sweep_does_not_hold_up_another_namespace(store, queue):
    for number in range(1000):
        put(store, "sweep", f"trial-{number}")
    put(store, "other", "mine")
    assert taken(queue)[:3] == ["trial-0", "mine", "trial-1"]


def test_a_change_of_status_alone_is_no_reason_to_judge_again(store, queue):
    put(store, "ml", "llm")
    assert taken(queue) == ["llm"]
    put(store, "ml", "llm", {"status.restarts": 1})
    assert taken(queue) == []
    put(store, "ml", "llm", {"metadata.generation": 2})
    assert taken(queue) == ["llm"]


def test_jobs_that_have_ended_and_dependents_are_not_remembered(store):
    owner = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "name": "tune", "controller": True}
    put(store, "ml", "tune", {"metadata.ownerReferences": [owner]})
    put(store, "ml", "llm")
    put(store, "ml", "llm", COMPLETED)
    assert not store.jobs


def test_no_more_than_the_limit_are_remembered(store, monkeypatch, caplog):
    monkeypatch.setattr(jobs, "MAX_JOBS", 3)
    for number in range(5):
        put(store, "ml", f"trial-{number}")
    assert (len(store.jobs), caplog.text.count("get no Events")) == (3, 1)
