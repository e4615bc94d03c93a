"""What needs no cluster. tests/cluster/test_pod_structure.py compares the rules with a real API server."""

import random

import pytest

from tests.manifests import POD, RUNTIME_POD, edit, jobset, pod_patch, replicated_job, runtime, trainjob
from tests.reviewing import review, rules, summary
from tests.slips import TEMPLATES, jobset_with, walk
from webhook.engine.stored import user_info
from webhook.engine.verdict import Outcome
from webhook.offline.simulator import Simulator
from webhook.paths import lookup, with_value
from webhook.preflight.structure.jobs import job_errors
from webhook.preflight.structure.rules import WrongType

JUNK = [None, True, 7, 1.5, "", "7", "text", "\ud800", [], [None], [7], [[]], [{}], {}, {"name": []}, {"a": None}]


def with_junk(template, path, junk):
    """Unlike with_value, this keeps a null."""
    holder = lookup(template, path[:-1]).copy()
    holder[path[-1]] = junk
    return with_value(template, path[:-1], holder)


def faults_of(template):
    return job_errors(template, "llm-workers-0", {}, makes_pods=True, checked={})


@pytest.mark.parametrize("name", TEMPLATES)
def test_junk_at_any_path_gives_faults_unless_its_type_is_for_the_schema_to_refuse(name):
    template = TEMPLATES[name]
    for path, sound in list(walk(template))[1:]:
        for junk in JUNK:
            try:
                faults = faults_of(with_junk(template, path, junk))
            except WrongType:
                # A text may be no quantity, and a list or a map may have the wrong type inside it.
                assert type(junk) is not type(sound) or junk not in ("7", 7, True, [], {}), (path, junk)
            else:
                assert all(fault.path and ";" in fault.message for fault in faults), (path, junk)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_name_that_kubernetes_would_refuse_is_a_fault_at_that_field(name):
    template = TEMPLATES[name]
    named = [
        path for path, _ in walk(template) if path[-1:] == ("name",) and path[-3] in ("containers", "volumes", "ports")
    ]
    assert named
    for path in named:
        assert path in [fault.path for fault in faults_of(with_junk(template, path, "Bad_Name"))]
        assert path not in [fault.path for fault in faults_of(template)]


def test_junk_never_makes_the_policy_fail():
    rule_set, chance = rules(), random.Random(1)
    for template in TEMPLATES.values():
        for path, _ in chance.choices(list(walk(template))[1:], k=40):
            findings = review(jobset_with(with_junk(template, path, chance.choice(JUNK))), rule_set).findings
            assert {f.outcome for f in findings if f.policy == "pod-structure"} <= {Outcome.VIOLATION}, path


def test_replicated_jobs_that_share_a_faulty_template_each_get_their_finding():
    jobs = [replicated_job(name) for name in "abc"]
    for job in (jobs[0], jobs[2]):
        job["template"]["spec"]["backoffLimit"] = -1
    findings = review(jobset({"spec.replicatedJobs": jobs}), rules()).findings
    assert [f.field for f in findings] == [f"spec.replicatedJobs[{n}].template.spec.backoffLimit" for n in (0, 2)]


def test_a_source_that_a_later_release_adds_is_not_taken_for_none():
    env = [{"name": "A", "valueFrom": {"fileKeyRef": {"volumeName": "v", "path": "p", "key": "k"}}}]
    assert review(jobset({f"{POD}.containers[0].env": env}), rules()).findings == []


@pytest.mark.parametrize(
    ("mounts", "rule"),
    [([{"name": "v"}], "required"), ([{"name": "v", "mountPath": "/v"}] * 2, "duplicate")],
)
def test_what_the_schema_says_is_said_once(mounts, rule):
    manifest = jobset({f"{POD}.volumes": [{"name": "v"}], f"{POD}.containers[0].volumeMounts": mounts})
    assert [finding.policy for finding in review(manifest, rules()).findings] == ["pod-structure"]
    findings = Simulator(rules(), [], None, user_info("alice")).write(manifest).findings
    assert [(finding.policy, finding.rule) for finding in findings] == [("schema", rule)]


def test_an_edit_of_a_trainjob_is_not_told_again_of_a_fault_that_it_had():
    broken = runtime({f"{RUNTIME_POD}.containers[0].volumeMounts": [{"name": "absent", "mountPath": "/data"}]})
    old = trainjob({"spec.suspend": True})
    assert summary(review(old, rules(), context=[broken])) == ["Deny pod-structure/pod"]
    edited = edit(old, {"spec.runtimePatches": [pod_patch({"nodeSelector": {"zone": "a"}})]})
    assert summary(review(edited, rules(), old=old, context=[broken])) == []
