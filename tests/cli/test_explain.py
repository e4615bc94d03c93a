"""`traingate explain` on files."""

import pytest

from sandbox import ROOT
from tests.manifests import FORBIDDEN, GKE, MODE, POD, SPOT, config, edit, flavor, jobset, policy, runtime, trainjob
from tests.queues import GPUS, QUEUE_LABEL, cluster_queue, kueue_object, pod_set, queued

CLUSTER = "--context", ROOT / "examples/stuck/cluster.yaml"
EIGHT = {"limits": {GPUS: 8}}
NEVER_SEEN = ["LimitRange", "Namespace", "ResourceQuota"]


def job(count, resources=EIGHT, queue="research", **pod):
    return queued(pod_set("workers", count, resources, **pod), queue=queue)


@pytest.fixture
def explain(traingate, write):
    def result(manifest, *flags):
        arguments = "explain", write("job.yaml", manifest), *flags
        (found,) = traingate(*arguments, "-o", "json").json()["results"]
        return found | {"text": traingate(*arguments).out}

    return result


def test_each_flavor_has_its_ceiling_or_its_objection(explain):
    found = explain(job(4), *CLUSTER)
    (workers,) = found["podSets"]
    assert (found["verdict"], found["unseen"], workers["count"], workers["requests"]) == ("never", [], 4, {GPUS: "8"})
    a100, h100 = workers["flavors"]
    ceiling = {"asked": "32", "most": "16", "own": "8", "borrowed": "8", "enough": False, "known": True}
    assert (a100["usable"], a100["ceilings"]) == (True, {GPUS: ceiling})
    assert not h100["usable"]
    assert "taint" in h100["objection"]
    nodes = [{"name": "a100-1", "isShape": False, "count": 4, "podsEach": 1, "objection": ""}]
    assert workers["placements"] == [{"flavors": ["a100"], "mostPods": 4, "nodes": nodes}]


def test_a_job_that_fits_is_told_so(explain):
    found = explain(job(2), *CLUSTER)
    assert (found["verdict"], found["findings"], found["unseen"]) == ("clear", [], NEVER_SEEN)
    assert found["text"].startswith("Nothing that could be seen keeps JobSet default/llm from ever starting.")
    assert "flavor a100 has enough: up to 16 GPUs (8 of its own, 8 borrowed)" in found["text"]


def test_nodes_that_cannot_hold_a_pod_say_why(explain):
    found = explain(job(1, {"limits": {GPUS: 16}}), *CLUSTER)
    assert found["verdict"] == "blocked"
    assert "4 nodes like a100-1: a pod asks for 16 GPUs (nvidia.com/gpu), and a node has at most 8" in found["text"]


def test_only_unseen_kinds_that_bear_on_the_job_are_listed(explain):
    plain = set(explain(jobset())["unseen"])
    assert plain == {*NEVER_SEEN, "Node"}
    assert set(explain(job(1, serviceAccountName="trainer"))["unseen"]) - plain == {"LocalQueue", "ServiceAccount"}


def test_a_file_is_explained_with_its_mutations(explain, write):
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "cheap", "labels": {SPOT: "true"}}}
    flags = "--context", write("nodes.yaml", node), "-c", write("config.yaml", config(GKE))
    assert explain(jobset(), *flags)["verdict"] == "clear"
    assert "node cheap: the nodeSelector or the required" in explain(jobset({MODE: "prevent"}), *flags)["text"]


def test_a_flavor_that_contradicts_the_mode_is_not_usable(explain, write):
    objects = [flavor("spot", {SPOT: "true"}), cluster_queue({"spot": {GPUS: 8}})]
    objects.append(kueue_object("LocalQueue", "research", clusterQueue="research"))
    flags = "--context", write("queues.yaml", *objects), "-c", write("config.yaml", config(GKE))
    found = explain(edit(job(1), {MODE: "prevent"}), *flags)
    assert (found["verdict"], found["podSets"][0]["flavors"][0]["usable"]) == ("never", False)


def test_a_trainjob_needs_its_runtime(explain, write):
    trainer = {"numNodes": 3, "resourcesPerNode": EIGHT}
    tune = trainjob({"spec.trainer": trainer, "metadata.labels": {QUEUE_LABEL: "research"}})
    assert explain(tune, *CLUSTER)["verdict"] == "unknown"
    found = explain(tune, *CLUSTER, "--context", write("runtime.yaml", runtime()))
    assert (found["verdict"], found["podSets"][0]["flavors"][0]["ceilings"][GPUS]["asked"]) == ("never", "24")


def test_an_obstacle_counts_even_if_its_rule_is_off(explain, write):
    off = write("config.yaml", config({"policies": {"queue": {"enabled": False}}}))
    found = explain(job(4), *CLUSTER, "-c", off)
    assert (found["verdict"], found["findings"], len(found["unreported"])) == ("never", [], 1)
    assert "asks for 32 GPUs" in found["text"]
    assert explain(job(4), *CLUSTER)["unreported"] == []


def test_exit_statuses_are_those_of_check(traingate, write):
    big, deny = write("big.yaml", job(4)), write("config.yaml", config({"cannotStart": "Deny"}))
    statuses = [traingate("explain", big, *CLUSTER, *flags).status for flags in ([], ["--strict"], ["-c", deny])]
    assert statuses == [0, 1, 1]
    partly = traingate("explain", big, big.with_name("absent.yaml"), "-o", "json")
    assert (partly.status, len(partly.json()["results"]), len(partly.json()["errors"])) == (2, 1, 1)


@pytest.mark.parametrize(
    "changes",
    [
        {f"{POD}.imagePullSecrets": FORBIDDEN},
        {"apiVersion": "jobset.x-k8s.io/v9"},
        {"metadata": 3},
        {"spec.replicatedJobs": "all"},
        {f"{POD}.containers[0].resources": {"limits": {GPUS: "many"}}},
        {f"{POD}.resources": 3},
        {f"{POD}.volumes": [{"name": 3, "configMap": []}]},
    ],
)
def test_a_job_that_would_be_refused_says_why(explain, changes):
    for context in ((), CLUSTER):
        found = explain(edit(job(1), changes), *context)
        assert found["verdict"] in ("denied", "never")
        assert "  denied [" in found["text"]


def test_bad_input_gets_a_clear_error(traingate, write):
    for arguments, said in [
        ([write("runtime.yaml", runtime())], "other objects go with --context"),
        (["jobset/Not A Name"], "cannot be the name of a JobSet"),
        (["jobset/absent.yaml"], "absent.yaml"),
        ([write("job.yaml", jobset()), "--kube-context=x"], "need --live"),
    ]:
        ran = traingate("explain", *arguments)
        assert (ran.status, ran.out) == (2, "")
        assert said in ran.err


def test_users_text_cannot_steer_a_terminal(explain):
    evil = "a\x1b]0;x\x07\nb"
    manifest = edit(queued(pod_set(evil, 1, {"limits": {evil: 1}}), queue=evil), {"metadata.name": evil})
    text = explain(manifest, *CLUSTER)["text"]
    assert r"a\x1b]0;x\x07\nb" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_changes_are_listed_in_plain_words_with_their_policy(traingate, write):
    env = {"name": "env", "forEach": "workload.containers", "defaults": "{'env': [{'name': 'A', 'value': 'b'}]}"}
    pool = {"name": "pool", "forEach": "workload.pods", "defaults": "{'spec': {'nodeSelector': {'pool': 'a'}}}"}
    flags = "-p", write("p.yaml", policy(kinds=["JobSet", "TrainJob"], mutations=[env, pool]))
    flags += "-c", write("c.yaml", config(GKE)), "--context", write("runtime.yaml", runtime())
    said = traingate("explain", write("jobs.yaml", jobset({MODE: "prevent"}), trainjob()), *flags).out
    for line in (
        'added A="b" to env of "train" in "workers" [mine/env]',
        'set spec.nodeSelector.pool of "workers" to "a" [mine/pool]',
        "kept its pods off spot nodes (mode prevent) [preemption]",
        'added A="b" to spec.trainer.env [mine/env]',
        'set spec.nodeSelector.pool to "a", in the pods of "node" [mine/pool]',
    ):
        assert f"    {line}\n" in said


def test_a_job_that_would_start_and_hang_is_not_said_never_to_start(traingate):
    job = ROOT / "examples/hangs/job.yaml"
    assert traingate("explain", job).out.startswith("JobSet default/llm can start, but may not train as it is.")
    assert traingate("explain", job, "-o", "json").json()["results"][0]["verdict"] == "mayNotTrain"
