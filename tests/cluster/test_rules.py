"""Each rule through kubectl, its dry run, and `check`."""

import json
import re

import pytest

from tests.cluster.harness import admitted, clean, denied
from tests.manifests import FORBIDDEN, GKE, MODE, POD, RUNTIME_POD, SPOT, TTL, at, edit, jobset, runtime, trainjob

SETTINGS = GKE | {
    "policies": {"ttl": {"params": {"minimumSeconds": 10}}, "deadline": {"params": {"maximumSeconds": 99}}}
}
FROZEN = runtime({'metadata.annotations["traingate.dev/immutable"]': "true"})
CLUSTER_RUNTIME = runtime(name="rules", kind="ClusterTrainingRuntime")

# The stored object, the applied one, and the rules that deny and that warn.
CASES = {
    "nothing": (None, jobset(), [], []),
    "ttl below the minimum": (None, jobset({TTL: 5}), ["ttl/minimum"], []),
    "short ttl": (None, jobset({TTL: 30}), [], ["ttl/short"]),
    "ttl in a runtime": (None, runtime({f"spec.template.{TTL}": 600}), [], ["ttl/rerun"]),
    "deadline": (None, jobset({f"{POD}.activeDeadlineSeconds": 100}), ["deadline/maximum"], []),
    "secret": (None, jobset({f"{POD}.imagePullSecrets": FORBIDDEN}), ["forbidden-secrets/reference"], []),
    "secret in a cluster runtime": (
        None,
        edit(CLUSTER_RUNTIME, {f"{RUNTIME_POD}.imagePullSecrets": FORBIDDEN}),
        ["forbidden-secrets/reference"],
        [],
    ),
    "unknown mode": (None, jobset({MODE: "cheap"}), ["preemption/known-mode"], []),
    "spot request removed": (
        None,
        jobset({MODE: "prevent", f"{POD}.nodeSelector": {SPOT: "true"}}),
        [],
        ["preemption/removed"],
    ),
    "runtime without its container": (
        None,
        runtime({f"{RUNTIME_POD}.containers[0].name": "main"}),
        ["trainer-structure/step-container"],
        [],
    ),
    "image": (jobset(), jobset({f"{POD}.containers[0].image": "b"}), ["jobset-immutability/replicated-jobs"], []),
    "selector": (jobset(), jobset({f"{POD}.nodeSelector.zone": "a"}), ["jobset-immutability/suspend-first"], []),
    "added policy field": (
        jobset(),
        jobset({"spec.failurePolicy.maxRestarts": 1}),
        [],
        ["jobset-immutability/fixed-field-added-or-removed"],
    ),
    "frozen runtime": (FROZEN, edit(FROZEN, {"spec.mlPolicy.numNodes": 2}), ["runtime-immutability/frozen"], []),
    "everything at once": (
        None,
        jobset({TTL: 30, f"{POD}.imagePullSecrets": FORBIDDEN, MODE: "cheap"}, name="n" * 50),
        ["forbidden-secrets/reference", "jobset-structure/name-length", "preemption/known-mode"],
        ["ttl/short"],
    ),
}


@pytest.mark.parametrize(("old", "new", "denials", "warnings"), CASES.values(), ids=CASES)
def test_apply_dry_run_and_check_agree(gate, ns, traingate, write, old, new, denials, warnings):
    gate.configure(SETTINGS)
    if old:
        clean(ns.apply(old))
    before = ns.get(new)
    dry_run = ns.apply(new, "--dry-run=server")
    assert ns.get(new) == before
    real = ns.apply(new)

    assert real.returncode == dry_run.returncode == bool(denials)
    assert real.stderr == dry_run.stderr
    assert re.findall(r"\[([a-z-]+/[a-z-]+)\]", real.stderr) == warnings + denials
    assert (ns.get(new) == before) == bool(denials)

    earlier = ["--old", write("old.yaml", old)] if old else []
    checked = traingate("check", write("new.yaml", new), *earlier, *gate.flags, "-n", ns.name, "-o", "json")
    findings = checked.json()["results"][0]["findings"]
    assert checked.status == real.returncode
    assert sorted(f"{f['policy']}/{f['rule']}" for f in findings) == sorted(denials + warnings)
    assert all(finding["message"] in real.stderr for finding in findings)


def test_generate_name_is_patched_and_judged_by_its_final_length(gate, ns):
    gate.configure(SETTINGS)
    nameless = jobset({"metadata.name": None, "metadata.generateName": "sweep-", MODE: "constrain"})
    created = json.loads(clean(ns.kubectl("create", "-o", "json", given=nameless)).stdout)
    assert re.fullmatch("sweep-.{5}", created["metadata"]["name"])
    assert at(created, f"{POD}.affinity")
    denied(ns.kubectl("create", given=edit(nameless, {"metadata.generateName": "n" * 42})), "cut 2 characters")


def test_many_warnings_arrive_within_the_api_servers_limits(gate, ns):
    gate.configure(SETTINGS)
    job = edit(at(jobset(), "spec.replicatedJobs[0]"), {"template.spec.ttlSecondsAfterFinished": 30})
    done = admitted(ns.apply(jobset({"spec.replicatedJobs": [job | {"name": f"j{n}"} for n in range(60)]})))
    *shown, last = done.stderr.splitlines()
    assert f"and {60 - len(shown)} more warnings" in last


def test_changing_a_runtime_warns_of_the_trainjobs_that_use_it(gate, ns):
    gate.configure(SETTINGS)
    clean(ns.apply([runtime(), trainjob()]))
    admitted(ns.apply(runtime({f"{RUNTIME_POD}.containers[0].image": "b"})), "TrainJobs that use this runtime")
