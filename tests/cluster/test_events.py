"""The Events on stored jobs, from two replicas with the chart's flags and rights."""

import itertools
import time

import pytest

from sandbox.gate import CONTROL_NAMESPACE, Gate
from sandbox.processes import wait_for
from tests.cluster.harness import MERGE, Namespace, admitted
from tests.manifests import POD, edit, flavor, jobset, policy
from tests.queues import GPUS, QUEUE_LABEL, cluster_queue, kueue_object, pod_set, queued

TEAM = {
    "name": "team",
    "expression": "!workload.name.startsWith('anonymous')",
    "action": "Warn",
    "message": "say whose job this is",
}
MANY = {"name": "many", "forEach": "workload.name == 'many' ? lists.range(25) : []", "expression": "false"}
LABEL = {"name": "label", "defaults": "workload.name == 'unlabelled' ? {'metadata': {'labels': {'a': 'b'}}} : {}"}
POLICIES = [
    policy(kinds=["JobSet"], validations=[TEAM, MANY | {"action": "Warn", "messageExpression": "string(item)"}]),
    policy("labels", kinds=["JobSet"], mutations=[LABEL]),
]
CONFIG = {
    "policies": {"labels": {"mutations": "Warn"}},
    "exceptions": [
        {"policy": "mine", "namespace": "*", "name": "anonymous-bot", "users": ["alice"], "reason": "a bot"}
    ],
}
LOCAL_QUEUE = kueue_object("LocalQueue", "team", clusterQueue="research")
_numbers = itertools.count()


@pytest.fixture(scope="module")
def replicas(need, bare_cluster):
    need("helm")
    bare_cluster.install_queue_crds()
    bare_cluster.kubectl("create", given=[flavor("a100", {}), cluster_queue({"a100": {GPUS: 16}})])
    gate = Gate(bare_cluster)
    gate.install(CONFIG, POLICIES)
    try:
        with gate.another_replica() as second:
            yield gate.server, second
    finally:
        gate.stop()


@pytest.fixture
def ml(replicas, bare_cluster):
    namespace = Namespace(bare_cluster, f"events-{next(_numbers)}")
    admitted(namespace.apply(LOCAL_QUEUE))
    yield namespace
    namespace.kubectl("delete", "jobsets", "--all", user=None)


def job(name, queue="team"):
    pods = pod_set("workers", 1, {"limits": {GPUS: 1}})
    return edit(queued(pods, queue=queue), {"metadata.name": name, "spec.suspend": True})


def events(namespace, name=None):
    found = namespace.cluster.call("GET", f"/api/v1/namespaces/{namespace.name}/events").json()["items"]
    return [event for event in found if name in (None, event["involvedObject"]["name"])]


def told(namespace, name):
    return wait_for(lambda: events(namespace, name), f"an Event on {name}", 30)


def settle(namespace):
    """Jobs of a namespace are judged in order, so all earlier ones have been once this one has its Event."""
    name = f"anonymous-{next(_numbers)}"
    admitted(namespace.apply(job(name)))
    told(namespace, name)


def test_two_replicas_tell_a_mistyped_queue_once_and_in_full_and_then_write_nothing(ml, replicas):
    admitted(ml.apply(job("typo", "elsewhere")))
    (event,) = told(ml, "typo")
    assert (event["type"], event["reason"], event["count"]) == ("Warning", "CannotStart", 1)
    assert "has no LocalQueue 'elsewhere'" in event["message"]
    assert "use one of: team" in event["message"]
    assert event["message"] in ml.kubectl("describe", "jobset/typo", user=None).stdout
    # Each of these has every waiting job judged again.
    for name in "ab":
        admitted(ml.kubectl("create", "configmap", name, user=None))
        time.sleep(3.5)
    assert events(ml) == [event]


def test_an_obstacle_that_comes_later_is_told_and_is_withdrawn_when_it_goes(ml):
    admitted(ml.apply(job("waiting")))
    settle(ml)
    assert not events(ml, "waiting")
    admitted(ml.kubectl("delete", "localqueue/team"))
    assert "has no LocalQueue 'team'" in told(ml, "waiting")[0]["message"]
    admitted(ml.apply(LOCAL_QUEUE))
    wait_for(lambda: not events(ml, "waiting"), "the Event to be deleted", 30)


def test_an_edit_rewrites_the_event(ml):
    admitted(ml.apply(job("edited", "first")))
    told(ml, "edited")
    admitted(ml.patch(job("edited"), {"metadata": {"labels": {QUEUE_LABEL: "second"}}}))
    wait_for(lambda: "'second'" in events(ml)[0]["message"], "the new message", 30)
    assert len(events(ml)) == 1


def test_a_policys_warning_is_told_and_so_is_a_mutation_that_only_warns(ml):
    admitted(ml.apply([job("anonymous"), job("unlabelled")]))
    assert [(e["reason"], e["message"]) for e in told(ml, "anonymous")] == [
        ("PolicyWarning", "[mine/team] say whose job this is")
    ]
    assert "[labels/label] not applied: it would set" in told(ml, "unlabelled")[0]["message"]


def test_a_job_gets_ten_events_at_most(ml):
    admitted(ml.apply(job("many")))
    settle(ml)
    wait_for(lambda: any("and 15 more warnings" in event["message"] for event in events(ml)), "the last Event", 30)
    assert len(events(ml, "many")) == 10


def test_what_was_not_stored_or_not_warned_of_gets_none(ml, replicas):
    outside = Namespace(ml.cluster, CONTROL_NAMESPACE)
    admitted(outside.apply(job("excluded", "none")))
    admitted(ml.apply(job("dry", "none"), "--dry-run=server"))
    assert replicas[0].review("/validate", edit(job("unsent", "none"), {"metadata.namespace": ml.name}))["warnings"]
    admitted(ml.apply([job("sound"), job("anonymous-bot")]))
    settle(ml)
    assert (len(events(ml)), events(outside)) == (1, [])


def test_a_job_that_runs_is_no_longer_said_to_be_unable_to_start(ml):
    running = edit(job("running", "none"), {"spec.suspend": False})
    admitted(ml.apply(running))
    told(ml, "running")
    counts = {"name": "workers", "ready": 1, "active": 1, "succeeded": 0, "failed": 0, "suspended": 0}
    status = {"status": {"replicatedJobsStatus": [counts]}}
    assert ml.send("PATCH", running, status, content_type=MERGE, part="status").status == 200
    wait_for(lambda: not events(ml), "the Event to be deleted", 30)


def test_an_event_near_its_end_is_renewed(ml):
    admitted(ml.apply(job("old", "none")))
    (event,) = told(ml, "old")
    path = f"/api/v1/namespaces/{ml.name}/events/{event['metadata']['name']}"
    assert ml.cluster.call("PATCH", path, {"lastTimestamp": "2020-01-01T00:00:00Z"}, MERGE).status == 200
    # A replica reads the Event again when its own clock says so, or as here when the job changes.
    admitted(ml.patch(job("old"), {"metadata": {"labels": {"a": "b"}}}))
    wait_for(lambda: events(ml)[0]["lastTimestamp"] >= event["lastTimestamp"], "the renewal", 30)
    assert events(ml)[0]["count"] == 2


def test_reviews_go_on_while_events_are_refused_and_the_event_comes_afterwards(ml, replicas):
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/traingate"
    rules = ml.cluster.call("GET", role).json()["rules"]
    ml.cluster.call("PATCH", role, {"rules": [rule for rule in rules if rule["resources"] != ["events"]]}, MERGE)
    try:
        admitted(ml.apply(job("first", "none")), "has no LocalQueue")
        wait_for(lambda: replicas[0].metric("events_total", result="failed"), "a failure to be counted", 30)
        admitted(ml.apply(job("second", "none")), "has no LocalQueue")
    finally:
        ml.cluster.call("PATCH", role, {"rules": rules}, MERGE)
    assert told(ml, "first")


def test_the_first_line_of_a_denial_has_a_whole_problem(ml):
    secrets = [{"name": f"mlrun-auth-secrets.{name}"} for name in "ab"]
    first, second = ml.create(jobset({f"{POD}.imagePullSecrets": secrets})).json()["message"].splitlines()
    assert "denied the request: [forbidden-secrets/" in first
    assert first.endswith("(the first of 2 problems)")
    assert second.startswith("  - [forbidden-secrets/")
