"""`rehearse` makes the writes that the real controllers were recorded making, for each flavor and in an outage."""

import itertools
import json
import re

import pytest

from tests import recordings
from tests.manifests import (
    GKE,
    KUEUE,
    MODE,
    POD,
    RUNTIME_POD,
    TRAINER,
    at,
    config,
    edit,
    flavor,
    jobset,
    pod_patch,
    policy,
    replicated_job,
    runtime,
    trainjob,
)
from webhook.crds.catalog import builtin_definitions
from webhook.crds.merging import server_side_apply
from webhook.engine.stored import user_info
from webhook.manifests.reading import read_all
from webhook.offline.rehearsal import rehearse
from webhook.offline.simulator import Simulator
from webhook.policy.loading import Sources, load

HEADER = "{'name': 'Site', 'value': 'a'}"


def _comparable(body):
    """Times, UIDs and the hash in a Workload's name are made up on both sides. Two defaults may be left out."""
    text = json.dumps(body, sort_keys=True).replace('-00000"', '"')
    text = text.replace('"metadata": {}, ', "").replace(', "protocol": "TCP"', "")
    return json.loads(re.sub(r'"(time|uid)": "[^"]*"', r'"\1": ""', text))


def _without_repeats(bodies):
    return [body for body, _ in itertools.groupby(bodies)]


def _recorded(writes, user):
    """A real controller also writes what is there already, as often as it happens to reconcile."""
    bodies = [w["body"] for w in writes if w["user"] == user and "subresource" not in w and "spec" in w["body"]]
    return _without_repeats(map(_comparable, bodies))


def _rehearsed(life, write):
    recording = recordings.read(life)
    flavors = [step.flavor for step in recording.steps if step.flavor]
    simulator = Simulator(load(Sources()), [], life, user_info("alice"))
    simulator.populate(read_all([str(write("context.yaml", *flavors, *filter(None, [recording.runtime])))]), [])
    return recording, rehearse(simulator, recording.job, simulator.rules.kinds.of(recording.job)).steps


@pytest.mark.parametrize("life", recordings.LIVES)
def test_kueues_writes_are_the_recorded_ones(write, life):
    recording, steps = _rehearsed(life, write)
    sent = [_comparable(step.sent["spec"]) for step in steps if step.writer == "kueue"]
    recorded = [body["spec"] for body in _recorded(recording.writes, KUEUE)]
    assert len(sent) == (3 if life == "jobset" else 6) <= len(recorded)
    # Some recordings go on to a last eviction. A merge patch has only the fields that it changes, an update has all.
    for ours, theirs in zip(sent, recorded, strict=False):
        assert (ours if "runtimeRef" in theirs else {field: ours[field] for field in theirs}) == theirs


@pytest.mark.parametrize("life", ["torch", "mpi", "user-patches", "layered", "jobset-deleted"])
def test_trainers_writes_are_the_recorded_ones(write, life):
    recording, steps = _rehearsed(life, write)
    sent = _without_repeats(_comparable(step.sent) for step in steps if step.writer == "trainer")
    assert len(sent) == 7
    assert sent == _recorded(recording.writes, TRAINER)[:7]


def test_trainers_applies_store_what_the_api_server_stored():
    recording, schema = recordings.read("user-patches"), builtin_definitions()["JobSet"]
    first = next(write for write in recording.writes if write["kind"] == "JobSet")
    stored, previous = first["created"], first["body"]
    for step in recording.steps:
        for body in (write["body"] for write in step.writes if write["kind"] == "JobSet"):
            stored, previous = server_side_apply(body, stored, previous, schema), body
        assert _comparable(stored) == _comparable(step.stored["JobSet"])


def test_a_jobset_is_created_running_as_when_kueue_was_first(write):
    recording, steps = _rehearsed("kueue-first", write)
    (again,) = (step for step in steps if step.name == "re-create the JobSet")
    assert (again.findings, _comparable(again.sent)) == ([], _recorded(recording.writes, TRAINER)[-1])


@pytest.mark.parametrize(
    "job", [jobset(), trainjob({"spec.runtimePatches": [pod_patch({})]})], ids=["JobSet", "TrainJob"]
)
def test_policies_see_what_upstreams_webhooks_add(traingate, write, job):
    expression = (
        "object.kind == 'JobSet' ? object.spec.network.enableDNSHostnames : "
        "object.spec.runtimePatches.map(p, [p.manager, string(has(p.time))]) == "
        "[['example.com/me', 'true'], ['kueue.x-k8s.io/manager', 'false']]"
    )
    rule = policy(kinds=[job["kind"]], operations=["CREATE"], validations=[{"name": "a", "expression": expression}])
    ran = traingate("rehearse", write("a.yaml", runtime(), job), "-p", write("p.yaml", rule), "--strict")
    assert ran.status == 0, ran.out


def _names(steps, prefix):
    return [step["step"].removeprefix(prefix) for step in steps if step["step"].startswith(prefix)]


def test_each_pod_set_gets_each_flavor_that_fits_it(traingate, write):
    flavors = [flavor(name, {"gpu": name}) for name in ("a100", "b200", "h100", "l4")]
    choosy = edit(replicated_job("choosy"), {"template.spec.template.spec.nodeSelector": {"gpu": "h100"}})
    job = jobset({"spec.replicatedJobs": [replicated_job("any"), choosy]})
    ran = traingate("rehearse", write("a.yaml", job), "--context", write("flavors.yaml", *flavors), "-o", "json")
    (result,) = ran.json()["results"]
    admissions = ["a100, h100", "b200, made-up-a", "h100", "l4, made-up-a"]
    assert _names(result["steps"], "admit to ") == _names(result["outage"], "outage: admit to ") == admissions
    assert 'Kueue would not give job "choosy" flavor a100, b200, l4' in result["notes"]
    assert ran.status == 0


def _mutation(path, value):
    patch = f"[JSONPatch{{op: 'add', path: item.pointer + '{path}', value: {value}}}]"
    return policy(kinds=["TrainJob"], mutations=[{"name": "a", "forEach": "workload.containers", "jsonPatch": patch}])


def _rehearse_trainjob(traingate, write, mutation, mode="constrain"):
    probe = {"httpGet": {"port": 80, "httpHeaders": [{"name": "Accept", "value": "*/*"}]}}
    own = runtime({f"{RUNTIME_POD}.containers[0].livenessProbe": probe})
    flags = "-p", write("p.yaml", mutation), "-c", write("config.yaml", config(GKE)), "-o", "json"
    ran = traingate("rehearse", write("a.yaml", own, trainjob({MODE: mode})), *flags)
    return ran.status, ran.json()["results"][0]


@pytest.mark.parametrize("mode", ["allow", "constrain", "prevent", "none"])
@pytest.mark.parametrize(("path", "value"), [("/image", "'mirror/trainer:1'"), ("/workingDir", "'/work'")])
def test_an_outage_only_delays_trainers_resume(traingate, write, path, value, mode):
    status, result = _rehearse_trainjob(traingate, write, _mutation(path, value), mode)
    admit = "outage: admit to made-up-spot1-a" if mode == "constrain" else "outage: admit to made-up-a"
    assert [step["step"] for step in result["outage"][:8]] == [
        "outage: evict: suspend",
        "outage: update the JobSet",
        "outage: evict: clear its patch",
        "outage: update the JobSet",
        f"{admit}: set its patch",
        "outage: update the JobSet",
        f"{admit}: resume",
        "after the outage: resume the JobSet",
    ]
    assert [step["result"] for step in result["outage"]] == ["ok"] * 16
    assert status == 0


def test_a_stop_that_jobset_would_refuse_in_an_outage_fails(traingate, write, monkeypatch):
    # The engine declines such a mutation, so it is made to take this list for one that an apply merges.
    monkeypatch.setattr("webhook.trainjob.mutation.ATOMIC_FIELDS", ())
    status, result = _rehearse_trainjob(traingate, write, _mutation("/livenessProbe/httpGet/httpHeaders/-", HEADER))
    last = result["outage"][-1]
    assert (status, last["step"], last["result"]) == (1, "outage: update the JobSet", "refused")
    assert [finding["rule"] for finding in last["findings"]] == ["outage-blocks-stop"]
    assert "containers[0].livenessProbe" in last["findings"][0]["message"]


def test_a_job_that_runs_otherwise_after_an_outage_fails(traingate, write, monkeypatch):
    def write_with_a_fault(simulator, manifest, old, user):
        """As if traingate added something while the JobSet is suspended that it does not add at the resume."""
        result = real_write(simulator, manifest, old, user)
        chosen = at(manifest, f'{POD}.nodeSelector["example.com/flavor"]')
        if chosen and at(manifest, "spec.suspend"):
            return result._replace(object=edit(result.object, {"metadata.labels.flavor": chosen}))
        return result

    real_write = Simulator.write
    monkeypatch.setattr(Simulator, "write", write_with_a_fault)
    status, result = _rehearse_trainjob(traingate, write, _mutation("/workingDir", "'/work'"))
    last = result["outage"][-1]
    assert (status, last["step"], last["result"]) == (1, "after the outage: resume the JobSet", "refused")
    assert [finding["rule"] for finding in last["findings"]] == ["outage-changes-job"]
    assert "metadata.labels.flavor" in last["findings"][0]["message"]
