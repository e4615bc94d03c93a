"""Which policies reach a TrainJob's JobSet and a JobSet's Jobs."""

from tests.cluster.harness import clean, denied
from tests.manifests import admission_policy, jobset, policy, runtime, trainjob

TEAM = {"metadata.labels": {"acme.io/team": "speech"}}


def test_a_label_that_a_trainjob_needs_is_not_asked_of_its_jobset(gate, ns):
    rule = {"name": "team", "expression": "'acme.io/team' in object.metadata.?labels.orValue({})", "message": "whose?"}
    gate.configure(policies=[policy(kinds=["TrainJob", "JobSet"], validations=[rule])])
    clean(ns.apply(runtime()))
    denied(ns.apply(trainjob()), "whose?")
    denied(ns.apply(jobset()), "whose?")

    clean(ns.apply(trainjob(TEAM)))
    clean(ns.trainer_writes(trainjob(), ns.get(runtime())))
    assert "acme.io/team" not in ns.get(jobset(name="tune"))["metadata"].get("labels", {})


def test_a_policy_for_jobs_judges_those_of_a_jobset_and_of_a_trainjob(gate, ns):
    retries = "spec.replicatedJobs[0].template.spec.backoffLimit"
    gate.configure()
    clean(ns.apply([runtime(), runtime({f"spec.template.{retries}": 2}, name="brief")]))
    # A Job that sets no backoffLimit gets 6.
    rule = {"expression": "object.spec.backoffLimit <= 2", "message": "retry less"}
    gate.configure(policies=admission_policy("retries", rule, on=("batch", "jobs")))

    denied(ns.apply(jobset()), 'the Job of replicated job "workers": retry less')
    denied(ns.apply(trainjob()), "one of its Jobs: retry less")
    clean(ns.apply([jobset({retries: 2}), trainjob({"spec.runtimeRef.name": "brief"})]))
