"""The commands other than `check` and `serve`."""

import ssl
import subprocess

import pytest
from cryptography import x509

from sandbox.server import TRAINGATE
from tests.generated import CONTEXT, cases
from tests.manifests import GKE, MODE, POD, SPOT, at, config, flavor, jobset, policy, runtime, trainjob
from webhook.manifests.reading import read_documents


def test_mutate_prints_what_would_be_stored_and_passes_other_kinds_through(traingate, write):
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"y": "0644", "n": "1e3"}}
    flags = "-c", write("config.yaml", config(GKE))
    printed = traingate("mutate", write("a.yaml", jobset({MODE: "allow"}), other), *flags).out
    job, unchanged = (document.value for document in read_documents("out", printed.encode()))
    assert (at(job, f"{POD}.tolerations[0].key"), at(job, "spec.replicatedJobs[0].replicas")) == (SPOT, 1)
    assert unchanged == other
    assert traingate("mutate", write("b.yaml", printed), *flags).out == printed


@pytest.mark.parametrize(
    ("expression", "status", "output"),
    [("-1 + 3", 0, "2\n"), ("workload.pods.map(p, p.count)", 0, "[2]\n"), ("object.a", 1, ""), ("1 +", 2, "")],
)
def test_eval(traingate, write, expression, status, output):
    ran = traingate("eval", expression, "-f", write("a.yaml", jobset()))
    assert (ran.status, ran.out, bool(ran.err)) == (status, output, bool(status))


def test_certs_writes_a_pair_for_the_hosts(traingate, tmp_path):
    assert traingate("certs", "--dir", tmp_path, "--host", "a.b.svc", "--host", "127.0.0.1").status == 0
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
    leaf, ca = (x509.load_pem_x509_certificate((tmp_path / f"{name}.crt").read_bytes()) for name in ("tls", "ca"))
    leaf.verify_directly_issued_by(ca)
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [str(name.value) for name in names] == ["a.b.svc", "127.0.0.1"]
    assert (tmp_path / "tls.key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"object": jobset()}, "unexpected: rule: no"),
        ({"object": jobset(), "findings": [{"rule": "no", "action": "Warn"}]}, "missing: "),
        ({"object": runtime()}, "no rule was evaluated"),
    ],
)
def test_a_case_fails_unless_it_expects_exactly_what_happens(traingate, write, case, message):
    write("policy.yaml", policy(kinds=["JobSet"], validations=[{"name": "no", "expression": "false"}]))
    ran = traingate("test", write("tests.yaml", {"cases": [{"name": "a"} | case]}))
    assert ran.status == 1
    assert message in ran.out


def test_policies_shows_a_namespaces_settings_and_explains_one(traingate, write):
    override = {"namespaces": ["prod-*"], "policies": {"ttl": {"action": "Warn", "params": {"minimumSeconds": 7}}}}
    exception = {"policy": "ttl", "namespace": "prod-a", "reason": "migration"}
    flags = "-c", write("config.yaml", config({"overrides": [override], "exceptions": [exception]}))
    listed = traingate("policies", *flags, "-n", "prod-a").out
    assert "minimumSeconds=7" in listed
    assert "Exception to ttl: prod-a/*: migration" in listed
    assert "migration" not in traingate("policies", *flags).out
    assert "Examples, from its tests:" in traingate("policies", "ttl").out
    assert "did you mean 'ttl'" in traingate("policies", "tll").err


@pytest.mark.parametrize("name", ["queue/quota", "[queue/quota]"])
def test_policies_explains_the_rule_that_a_finding_names(traingate, name):
    ran = traingate("policies", name)
    assert (ran.status, "  quota (Warn): " in ran.out, "can give at most" in ran.out) == (0, True, True)
    assert "LocalQueue" not in ran.out
    assert "has no rule 'qouta'; did you mean 'quota'?" in traingate("policies", "queue/qouta").err
    assert "unknown policy 'qeue'; did you mean 'queue'?" in traingate("policies", "qeue/quota").err


def test_policies_explains_a_built_in_check_in_words(traingate):
    shown = traingate("policies", "pod-structure").out
    assert "workload.obstacles" not in shown
    assert "Deny pod\n" not in shown
    assert "Deny the pod has no volume 'data'" in shown


def steps(ran):
    return [[(step["step"], step["result"]) for step in result["steps"]] for result in ran.json()["results"]]


@pytest.mark.parametrize("mode", ["allow", "constrain", "prevent", "none"])
def test_rehearse_takes_both_kinds_through_their_life(traingate, write, mode):
    file = write("a.yaml", jobset({MODE: mode}), runtime(), trainjob({MODE: mode}))
    ran = traingate("rehearse", file, "-c", write("config.yaml", config(GKE)), "-o", "json")
    of_jobset, of_trainjob = steps(ran)
    admit = "admit to made-up-spot1" if mode == "constrain" else "admit to made-up"
    life = ["create", "re-apply", f"{admit}-a", "evict", f"{admit}-b", "remove finalizer"]
    assert of_jobset == [(step, "ok") for step in life]
    assert of_trainjob.count(("update the JobSet", "ok")) == 6
    assert ran.status == 0


def test_no_admitted_job_is_trapped_later(traingate, write):
    jobs = [old for old, _ in cases(1, 200) if old and old["kind"] in ("JobSet", "TrainJob")]
    flags = "--context", write("context.yaml", *CONTEXT), "-c", write("config.yaml", config(GKE))
    lives = steps(traingate("rehearse", write("a.yaml", *jobs), *flags, "-o", "json"))
    admitted = [life for life in lives if life[0] != ("create", "refused")]
    assert len(admitted) > 50
    assert [step for life in admitted for step in life if step[1] == "refused"] == []


def test_a_jobset_without_jobs_can_be_rehearsed(traingate, write):
    for manifest in (jobset({"spec": {}}), jobset({"spec": None}), jobset() | {"spec": None}):
        assert traingate("rehearse", write("a.yaml", manifest)).status == 0


def test_rehearse_uses_the_given_flavors(traingate, write):
    context = write("flavors.yaml", flavor("a100", {"gpu": "a100"}), flavor("h100", {"gpu": "h100"}))
    table = traingate("rehearse", write("a.yaml", jobset()), "--context", context).out
    assert "admit to h100" in table
    assert "made up" not in table


GROWING = "[JSONPatch{op: 'add', path: '/metadata/labels/a', value: object.metadata.?labels.a.orValue('') + 'a'}]"


@pytest.mark.parametrize(
    ("spec", "step", "reason"),
    [
        ({"operations": ["UPDATE"], "validations": [{"name": "a", "expression": "false"}]}, "re-apply", "failed"),
        ({"mutations": [{"name": "a", "jsonPatch": GROWING}]}, "create", "a second pass changes"),
    ],
)
def test_rehearse_shows_the_step_at_which_a_policy_speaks(traingate, write, spec, step, reason):
    ran = traingate("rehearse", write("a.yaml", jobset()), "-p", write("p.yaml", policy(**spec)), "--strict")
    (row,) = [line for line in ran.out.splitlines() if line.startswith(step)]
    assert reason in row
    assert ran.status == 1


def test_shell_completion():
    asked = ["env", "_TRAINGATE_COMPLETE=bash_complete", "COMP_WORDS=traingate check -o s", "COMP_CWORD=3"]
    assert subprocess.run([*asked, *TRAINGATE], capture_output=True, text=True, check=True).stdout == "plain,sarif\n"
