"""The words for a caller who is not authenticated. tests/cluster/test_answers.py looks for leaks on a real server."""

import json
import string

import pytest

from tests.manifests import APPLIED, GKE, POD, RUNTIME_POD, at, edit, jobset, pod_patch, policy, runtime, trainjob
from tests.queues import GPUS, QUEUE_LABEL, cluster_queue, in_namespace, kueue_object
from tests.reviewing import review, rules
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import TRAINING_KINDS, ReadFailed
from webhook.engine.disclosure import as_public
from webhook.preflight.finders import FINDERS
from webhook.server.admission import respond
from webhook.text import Names, private, public

QUEUES = [kueue_object("LocalQueue", "team", clusterQueue="research"), cluster_queue({"a100": {GPUS: 8, "cpu": 4}})]
QUEUED = {"metadata.labels": {QUEUE_LABEL: "team"}}


def told(manifest, context=(), rule_set=None, cluster=FileCluster):
    resource, name = TRAINING_KINDS[manifest["kind"]], manifest["metadata"]["name"]
    request = engine.Request("CREATE", resource, "ml", name, {}, manifest, is_authenticated=False)
    verdict = engine.review(request, rule_set or rules(), cluster(in_namespace(context, "ml")))
    return [finding.message for finding in as_public(verdict).findings]


def test_a_message_whose_author_gave_it_no_public_form_is_withheld():
    marked = public("there is no queue") + private(" but secret")
    messages = ["secret", f"{marked}", marked + " secret", marked]
    findings = [engine.Finding("new", f"rule-{n}", "Deny", message) for n, message in enumerate(messages)]
    verdict = engine.Verdict(findings, ["secret"], None, [], {("new", "key"): ["secret"]}, 1)
    assert respond("uid", "validate", verdict, [], is_authenticated=True).count(b"secret") == 7
    answer = respond("uid", "validate", verdict, [])
    assert b"secret" not in answer
    assert json.loads(answer)["response"]["status"]["message"].endswith("[new/rule-3] there is no queue")


@pytest.mark.parametrize("typed", ["researcx", "resarch", "researchh", "reserach", "RESEARCH", "Research"])
def test_a_single_slip_gets_a_suggestion(typed):
    assert Names(["batch", "research"]).hint(typed, "").public == "; did you mean 'research'?"


@pytest.mark.parametrize("typed", ["resear", "resxarcx", "hesearcr", "research-1", "RESEARCX", ""])
def test_more_than_a_slip_gets_none(typed):
    assert Names(["batch", "research"]).hint(typed, "; did you mean 'research'?").public == ""


def test_short_guesses_list_nothing():
    names, letters = Names(["a", "ml", "gpu", "team"]), string.ascii_lowercase
    guesses = [*letters, *(a + b for a in letters for b in letters), "gpx", "tea", "gpus"]
    assert {names.hint(guess, "").public for guess in guesses} == {""}


def test_the_answer_does_not_show_whether_a_name_is_near():
    def with_queue(name):
        return told(jobset(QUEUED), [kueue_object("LocalQueue", name, clusterQueue="research")])

    def with_account(name):
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "ml"}}
        return told(jobset({f"{POD}.serviceAccountName": "trainer"}), [account])

    assert with_queue("team-ab") == with_queue("other") != []
    assert with_account("trainer-ab") == with_account("other") != []


def test_each_cause_has_a_summary():
    for finder in FINDERS.values():
        (causes,) = set(map(type, finder.causes))
        assert {cause for cause, summary in finder.causes.items() if summary} == set(causes)


def test_a_trainjob_is_told_the_figures_that_it_sets_itself_and_not_its_runtimes():
    own = trainjob(QUEUED | {"spec.trainer": {"numNodes": 2, "resourcesPerNode": {"limits": {GPUS: 8}}}})
    (message,) = told(own, [*QUEUES, runtime()])
    assert "asks for 16 GPUs; flavor a100 can give at most 8; at most 1 of its 2 pods would fit" in message
    large = runtime({f"{RUNTIME_POD}.containers[0].resources.limits": {GPUS: 16}})
    (message,) = told(trainjob(QUEUED), [*QUEUES, large])
    assert message.startswith("the pods ask for more than the ClusterQueue can ever give; `traingate explain`")


def test_a_trainjobs_own_fault_is_told_without_the_runtimes_names():
    mount = {"containers": [{"name": "node", "volumeMounts": [{"name": "scratch", "mountPath": "/a"}]}]}
    with_volume = runtime({f"{RUNTIME_POD}.volumes": [{"name": "weights", "emptyDir": {}}]})
    (message,) = told(trainjob({"spec.runtimePatches": [pod_patch(mount)]}), [with_volume])
    assert message == "the pod has no volume 'scratch'; `traingate explain` says more"


def test_a_limit_ranges_default_is_withheld_only_where_it_would_show():
    limits = [{"type": "Container", "defaultRequest": {"cpu": "1234m"}}]
    context = [
        *QUEUES,
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "a"}, "spec": {"limits": limits}},
    ]
    (message,) = told(jobset(QUEUED | {f"{POD}.containers[0].resources.limits": {GPUS: 8}}), context)
    assert "asks for 16 GPUs" in message
    (message,) = told(jobset(QUEUED | {"spec.replicatedJobs[0].replicas": 5}), context)
    assert not set(message) & set(string.digits)


def test_a_policy_keeps_a_message_or_an_error_that_quotes_only_what_was_sent():
    validations = [
        {"name": "quotes", "expression": "false", "messageExpression": "'not ' + workload.name"},
        {"name": "fails", "expression": "int(workload.name) > 0"},
    ]
    quoted, failed = told(jobset(), rule_set=rules(policies=[policy(validations=validations)]))
    assert quoted == "not llm"
    assert "cannot convert 'llm'" in failed


def test_a_verdict_does_not_follow_the_short_message():
    rule = {"name": "near", "report": "workload.obstacles.queue.localQueue.filter(o, o.message.contains('team'))"}
    rule_set = rules({"policies": {"queue": {"enabled": False}}}, [policy(validations=[rule])])
    (message,) = told(jobset({"metadata.labels": {QUEUE_LABEL: "other"}}), QUEUES, rule_set)
    assert message.startswith("reported by")


def test_a_record_that_does_not_name_the_runtimes_jobs_still_holds_their_mode():
    stored = review(trainjob({"spec.suspend": True}), rules(GKE), context=[runtime()]).object
    assert "node" not in at(stored, APPLIED)
    stricter = rules({"preemption": {"providers": ["gke"], "defaultMode": "prevent"}})
    assert review(edit(stored, {"spec.suspend": False}), stricter, stored, context=[runtime()]).findings == []


def test_the_api_servers_words_are_not_passed_on():
    class Refusing(FileCluster):
        def get(self, *_):
            raise ReadFailed('the API server refused GET /apis: role "secret" not found')

    assert set(told(trainjob(), cluster=Refusing)) == {
        "the API server did not answer traingate, or refused it; try again"
    }
