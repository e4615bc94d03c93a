"""Policies as resources, from the chart, on a real API server with real RBAC."""

import contextlib
import itertools
import json
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.cluster import Cluster
from sandbox.processes import wait_for
from tests.cluster.harness import Namespace, admitted, clean, denied, let_users_write
from tests.cluster.mutating_policies import WITH_MUTATING_POLICIES, in_spec
from tests.cluster.release import Release, Replica
from tests.cluster.teams import (
    CONFIG_MAPS,
    api_servers_policy,
    config_map,
    dry_run,
    eventually,
    own,
    past_the_webhook,
    quoting,
    reporting,
    status_of,
)
from tests.manifests import (
    FORBIDDEN,
    KUEUE,
    POD,
    at,
    edit,
    jobset,
    mutating_policy,
    namespaced_policy,
    policy,
    runtime,
    trainjob,
)

ON = {"clusterPolicies": {"enabled": True}}
NEVER = [{"name": "never", "expression": "false", "message": "not here"}]
BROKEN = [{"name": "broken", "expression": "worklod.name == ''"}]
TEAM = "metadata.labels.team"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def cluster(need, tmp_path_factory):
    need("helm", "kube-controller-manager")
    with Cluster(tmp_path_factory.mktemp("policies"), flags=WITH_MUTATING_POLICIES) as cluster:
        let_users_write(cluster)
        aggregation = cluster.start_controller_manager("clusterrole-aggregation")
        yield cluster
        aggregation.stop()


@pytest.fixture(scope="module")
def release(cluster):
    with Release(cluster, ON) as release:
        yield release


@pytest.fixture(scope="module")
def replica(release):
    with Replica(release) as replica:
        probe = namespaced_policy("probe", validations=NEVER)
        dry_run = ("create", "--dry-run=server", "--as=nobody", "--as-group=system:masters")
        wait_for(lambda: release.cluster.kubectl(*dry_run, given=probe, check=False).returncode == 0, "the webhook")
        yield replica


@pytest.fixture
def new_team(cluster, replica):
    """A namespace in which alice has the role `edit`, and nothing more."""

    def make():
        team = Namespace(cluster, f"team-{next(_numbers)}")
        cluster.kubectl("create", "rolebinding", "alice", "--clusterrole=edit", "--user=alice", "-n", team.name)
        wait_for(lambda: team.kubectl("auth", "can-i", "create", "namespacedpolicies").returncode == 0, "her rights")
        return team

    yield make
    kinds = "policies.traingate.dev,namespacedpolicies,validatingadmissionpolicies,validatingadmissionpolicybindings"
    cluster.kubectl("delete", f"{kinds},mutatingadmissionpolicies,mutatingadmissionpolicybindings", "--all", "-A")


@pytest.fixture
def team(new_team):
    return new_team()


def test_a_tenants_policy_holds_within_five_seconds_in_her_namespace_only_beside_a_broken_one(release, new_team):
    team, neighbour = new_team(), new_team()
    past_the_webhook(release, team, broken := own(team, "broken", validations=BROKEN))
    clean(team.apply(mine := own(team, validations=NEVER)))
    denied(eventually(team, "not here", seconds=5), f"[{team.name}:mine/never]")
    clean(dry_run(neighbour))

    assert at(status_of(team, mine), "conditions[0].status") == "True"
    assert at(status_of(team, broken), "conditions[0].reason") == "Invalid"
    header, *rows = team.kubectl("get", "tgnpol").stdout.splitlines()
    assert header.split() == ["NAME", "READY", "KINDS", "VALIDATIONS", "MUTATIONS", "AGE", "MESSAGE"]
    assert rows[0].split()[:2] == ["broken", "False"]
    assert "spec.validations[0].expression, line 1, column 1" in rows[0]
    assert rows[1].split()[:5] == ["mine", "True", "JobSet,TrainJob,TrainingRuntime,ClusterTrainingRuntime", "1", "0"]

    clean(team.kubectl("delete", "tgnpol", "mine"))
    wait_for(lambda: dry_run(team).returncode == 0, "it to end")


def test_the_roles_reach_no_further_than_a_namespaces_own_policies(cluster, team):
    neighbour = Namespace(cluster, "not-hers")
    cluster.kubectl("create", "rolebinding", "bob", "--clusterrole=view", "--user=bob", "-n", team.name)
    clean(team.apply(mine := own(team, validations=NEVER)))
    assert "mine" in clean(team.kubectl("get", "tgnpol", user="bob")).stdout
    refused = [
        team.apply(edit(mine, {"spec.description": "bob's"}), user="bob"),
        neighbour.apply(own(neighbour, validations=NEVER)),
        team.apply(policy(validations=NEVER)),
        team.kubectl("patch", "tgnpol", "mine", "--subresource=status", "--type=merge", "-p", '{"status": {}}'),
    ]
    for done in refused:
        assert "is forbidden" in done.stderr


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"validations": BROKEN}, "spec.validations[0].expression, line 1, column 1: "),
        ({"validatons": NEVER}, "did you mean 'validations'?"),
        ({"validations": NEVER, "kinds": ["Jobset"]}, "spec.kinds[0] cannot be 'Jobset'; did you mean 'JobSet'?"),
        ({"validations": NEVER * 2}, "spec.validations[1]: two validations are named 'never'"),
        (
            {"validations": NEVER, "reads": [CONFIG_MAPS | {"kind": "Secret"}]},
            "spec.reads[0]: a NamespacedPolicy cannot read Secrets",
        ),
        ({"validations": NEVER, "reads": [CONFIG_MAPS | {"kind": "Node"}]}, "a Node is cluster-scoped"),
        ({"validations": NEVER, "reads": [CONFIG_MAPS | {"kind": "Configmap"}]}, "serves no Configmap in v1"),
        (
            {"validations": NEVER, "reads": [{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role"}]},
            "you may not list roles",
        ),
        ({"validations": NEVER, "reads": [CONFIG_MAPS | {"kind": "Service"}]}, "traingate may not read services"),
        ({"validations": NEVER, "description": "x" * 40_000}, "may have 32,768"),
    ],
)
def test_kubectl_apply_refuses_a_broken_one_with_the_place(team, spec, problem):
    denied(team.apply(own(team, **spec)), problem)


def test_kubectl_apply_warns_of_a_misspelt_field_and_the_status_keeps_that(team):
    rule = {"name": "net", "forEach": "workload.pods", "expression": "!has(item.spec.hostNetwrk)"}
    admitted(team.apply(typo := own(team, validations=[rule])), "did you mean 'hostNetwork'?")
    assert "hostNetwrk" in status_of(team, typo)["warnings"][0]


def test_a_namespace_has_twenty_at_most(team):
    clean(team.apply([own(team, f"p{number}", validations=NEVER) for number in range(20)]))
    status_of(team, own(team, "p19"))
    denied(team.apply(own(team, validations=NEVER)), "20 NamespacedPolicies, which is the limit")
    clean(team.apply(own(team, "p0", validations=NEVER, description="an edit is no new one")))


def test_one_that_breaks_keeps_its_last_good_version_also_for_a_new_replica(release, team):
    clean(team.apply(mine := own(team, validations=NEVER)))
    status_of(team, mine)
    past_the_webhook(release, team, own(team, validations=BROKEN))
    assert "generation 1, stays in force" in at(status_of(team, mine), "conditions[0].message")
    denied(dry_run(team), "not here")
    with Replica(release, proxied=True) as later:
        assert "not here" in str(later.review("/validate", jobset({"metadata.namespace": team.name})))
    clean(team.kubectl("label", "tgnpol", "mine", "unchecked-"))


@contextlib.contextmanager
def policies_cannot_be_listed(release):
    """Watches that are open go on, so this holds up only a worker that starts meanwhile."""
    cluster, account = release.cluster, f"--as=system:serviceaccount:{release.namespace}:traingate"
    granted = release.get("clusterrole/traingate")["rules"]

    def grant(rules, can_list):
        cluster.kubectl("patch", "clusterrole/traingate", "--type=merge", "-p", json.dumps({"rules": rules}))
        question = ("auth", "can-i", "list", "namespacedpolicies", account)
        wait_for(lambda: cluster.kubectl(*question, check=False).stdout.strip() == can_list, "the change of rights")

    grant([rule | {"verbs": ["watch"]} if rule["apiGroups"] == ["traingate.dev"] else rule for rule in granted], "no")
    try:
        yield
    finally:
        grant(granted, "yes")


def test_a_worker_that_has_yet_to_read_the_policies_leaves_reviews_to_one_that_has(release, team):
    clean(team.apply(mine := own(team, validations=NEVER)))
    status_of(team, mine)
    job = jobset({"metadata.namespace": team.name})

    def twenty_reviews_have_the_policy():
        return all("not here" in str(pod.review("/validate", job)) for _ in range(20))

    with Replica(release, proxied=True) as pod:
        assert twenty_reviews_have_the_policy()
        first, second = pod.process.children()
        # The second must have the policies too before they are out of reach, so it is asked alone.
        os.kill(first, signal.SIGSTOP)
        try:
            assert twenty_reviews_have_the_policy()
        finally:
            os.kill(first, signal.SIGCONT)

        with policies_cannot_be_listed(release):
            os.kill(first, signal.SIGKILL)
            wait_for(lambda: "cannot watch namespacedpolicies" in pod.process.log.read_text(), "a new worker")
            assert twenty_reviews_have_the_policy()
            assert pod.call("GET", "/readyz").status == 200

            os.kill(second, signal.SIGKILL)
            wait_for(lambda: pod.call("GET", "/readyz").status == 503, "the replica to say that it is not ready")
            assert pod.call("GET", "/healthz").status == 200

        wait_for(lambda: pod.call("GET", "/readyz").status == 200, "the replica to be ready again")
        assert twenty_reviews_have_the_policy()


def test_a_tenant_can_neither_lift_a_rule_nor_undo_a_mutation(team):
    def setting(value):
        return [{"name": "team", "jsonPatch": f"[JSONPatch{{op: 'add', path: '/metadata/labels', value: {value}}}]"}]

    clean(team.apply(platforms := policy("labels", mutations=setting({"team": "platform"})), user=None))
    clean(team.apply(own(team, "labels", mutations=setting({"team": "tenant"}))))
    clean(
        team.apply(
            namesake := own(team, "forbidden-secrets", validations=[{"name": "reference", "expression": "true"}])
        )
    )
    status_of(team, platforms), status_of(team, namesake)
    assert at(json.loads(clean(dry_run(team)).stdout), TEAM) == "platform"
    denied(dry_run(team, jobset({f"{POD}.imagePullSecrets": FORBIDDEN})), "[forbidden-secrets/reference]")


def test_a_tenant_reads_her_own_namespace_and_no_other_and_no_secret(release, new_team):
    team, neighbour = new_team(), new_team()
    clean(team.apply(config_map("notes", "hers")))
    clean(neighbour.apply(config_map("notes", "hunter2")))
    clean(team.kubectl("create", "secret", "generic", "token", "--from-literal=value=hunter2"))
    lookups = {
        "own": "cluster.get('ConfigMap', request.namespace, 'notes').value().data.value",
        "other": f"cluster.get('ConfigMap', '{neighbour.name}', 'notes').value().data.value",
        "all": "cluster.list('ConfigMap', '')",
        "selector": "cluster.get('ConfigMap', request.namespace, 'x,metadata.namespace!=a').hasValue()",
    }
    readers = {name: reporting(each, "hers", "hunter2", False) for name, each in lookups.items()}
    clean(team.apply([own(team, name, reads=[CONFIG_MAPS], validations=rules) for name, rules in readers.items()]))
    secrets = own(
        team,
        "secret",
        reads=[CONFIG_MAPS | {"kind": "Secret"}],
        validations=quoting("cluster.list('Secret', request.namespace)"),
    )
    past_the_webhook(release, team, secrets)
    assert "cannot read Secrets" in at(status_of(team, secrets), "conditions[0].message")
    denied(done := dry_run(team), "own/hers] read hers", "selector/false] read false")
    said = done.stderr
    assert set(re.findall(r":(\w+)/\w+\] .*reads only its own namespace", said)) == {"other", "all"}
    assert "read hunter2" not in said


def test_a_tenants_lookup_is_given_up_when_it_is_too_large(team):
    for number in range(3):
        clean(team.kubectl("create", given=config_map(f"large-{number}", "x" * 900_000)))
    clean(
        team.apply(
            own(team, reads=[CONFIG_MAPS], validations=quoting("size(cluster.list('ConfigMap', request.namespace))"))
        )
    )
    denied(eventually(team, "may look up 2 MiB in one review"))


def test_a_tenants_policy_cannot_strand_a_job(team):
    clean(team.apply([runtime(), jobset({"spec.suspend": True, "metadata.finalizers": ["example.com/hold"]})]))
    clean(team.apply(job := trainjob()))
    frozen = [{"name": "frozen", "expression": "oldObject != null && object == oldObject", "message": "frozen"}]
    clean(team.apply(own(team, validations=frozen)))
    eventually(team, "frozen", jobset(name="new"))
    denied(team.patch(jobset(), {"spec": {"ttlSecondsAfterFinished": 7200}}), "frozen")
    clean(team.patch(jobset(), {"metadata": {"labels": {"a": "b"}}}))
    clean(team.trainer_writes(job, runtime()))
    for suspend, user in ((False, "alice"), (True, KUEUE), (False, KUEUE), (True, "alice")):
        clean(team.patch(jobset(), {"spec": {"suspend": suspend}}, user=user))
    clean(team.kubectl("delete", "jobset", "llm", "--wait=false"))
    clean(team.patch(jobset(), {"metadata": {"finalizers": None}}))


def test_a_tenants_costly_policies_hold_up_nobody_elses_reviews(replica, new_team):
    greedy, neighbour = new_team(), new_team()
    digits = list(range(100))
    spin = f"{digits}.all(a, {digits}.all(b, {digits}.all(c, {digits}.all(d, a + b + c + d >= 0))))"
    validations = [{"name": f"spin-{number}", "expression": spin} for number in range(10)]
    clean(greedy.apply([own(greedy, f"p{number}", validations=validations) for number in range(5)]))
    eventually(greedy, "cost budget exceeded")
    is_over, answers = threading.Event(), []

    def flood():
        while not is_over.is_set():
            answers.append(replica.review("/validate", jobset({"metadata.namespace": greedy.name})))

    def keep_editing():
        for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
            greedy.apply(own(greedy, "p0", validations=validations, description=str(number)))

    with ThreadPoolExecutor(13) as pool:
        try:
            running = [pool.submit(keep_editing), *(pool.submit(flood) for _ in range(12))]
            wait_for(lambda: len(answers) > 12, "the flood")
            for _ in range(10):
                clean(dry_run(neighbour))
            clean(neighbour.apply(own(neighbour, validations=NEVER)))
            eventually(neighbour, "not here")
        finally:
            is_over.set()
    assert [each.result() for each in running] == [None] * 13
    # It is the budget that ends each of them, and not the review's time.
    assert not any("ran out of time" in str(answer) for answer in answers)
    assert not any(
        line.get("namespace") == neighbour.name and "overloaded" in str(line) for line in replica.log_lines()
    )


def test_the_clusters_policies_for_pods_and_jobs_judge_a_job_with_their_params(team):
    reference = {"paramRef": {"name": "registry", "parameterNotFoundAction": "Deny"}}
    images = "object.spec.containers.all(c, c.image.startsWith(params.data.value))"
    clean(team.apply(config_map("registry", "example.com/")))
    clean(
        team.apply(
            api_servers_policy(team, "images", images, ("", "pods"), binding=reference, paramKind=CONFIG_MAPS),
            user=None,
        )
    )
    clean(team.apply(api_servers_policy(team, "width", "object.spec.parallelism < 2", ("batch", "jobs")), user=None))
    denied(eventually(team, "width says no"), 'pods of replicated job "workers": images says no')
    clean(
        team.apply(
            runtime(
                {
                    "spec.template.spec.replicatedJobs[0].template.spec.parallelism": 1,
                    f"spec.template.{POD}.containers[0].image": "example.com/a",
                }
            )
        )
    )
    denied(dry_run(team, trainjob({"spec.trainer": {"image": "elsewhere/a"}})), "images says no")

    clean(team.apply(config_map("registry", "trainer")))
    team.cluster.kubectl("delete", "validatingadmissionpolicybinding", "width")
    wait_for(lambda: dry_run(team).returncode == 0, "the new param, and the binding's end")


def test_a_job_that_the_clusters_own_mutation_repairs_is_admitted_and_not_patched(team, cluster, traingate, write):
    is_non_root = "object.spec.securityContext.?runAsNonRoot.orValue(false) == true"
    clean(team.apply(api_servers_policy(team, "non-root", is_non_root, ("", "pods")), user=None))
    denied(eventually(team, "non-root says no"), 'pods of replicated job "workers"')

    repair = in_spec("securityContext: Object.spec.securityContext{runAsNonRoot: true}")
    clean(team.apply(mutating_policy("repair", repair), user=None))
    wait_for(lambda: dry_run(team).returncode == 0, "the mutating policy")
    stored = json.loads(team.kubectl("create", "-o", "json", given=jobset()).stdout)
    assert "runAsNonRoot" not in json.dumps(stored)
    live = ("--live", "--cluster-policies", "--kubeconfig", cluster.kubeconfig, "-n", team.name)
    assert traingate("check", write("job.yaml", jobset(name="other")), *live, "--strict").status == 0

    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "a", "namespace": team.name},
        "spec": at(stored, POD),
    }
    create = "create", "--dry-run=server", "-o", "json"
    wait_for(lambda: '"runAsNonRoot": true' in cluster.kubectl(*create, given=pod, check=False).stdout, "its Pod")
    cluster.kubectl("delete", "mutatingadmissionpolicybinding", "repair")
    denied(eventually(team, "non-root says no"))


def test_a_platforms_lookups_come_from_a_watch_and_a_missing_right_is_named(cluster, team):
    def lists_of_config_maps():
        lines = cluster.kubectl("get", "--raw", "/metrics").stdout.splitlines()
        counted = [
            line for line in lines if line.startswith("apiserver_request_total") and 'resource="configmaps"' in line
        ]
        return sum(
            float(line.split()[-1])
            for line in counted
            if ('scope="resource"' in line and 'verb="LIST"' in line)
            or ('scope="namespace"' in line and 'verb="LIST"' in line)
        )

    clean(team.apply(config_map("notes", "first")))
    lookup = "cluster.get('ConfigMap', request.namespace, 'notes').value().data.value"
    clean(team.apply(policy(reads=[CONFIG_MAPS], validations=reporting(lookup, "first", "second")), user=None))
    eventually(team, "read first")

    def is_served_without_a_call():
        before = lists_of_config_maps()
        return all("read first" in dry_run(team).stderr for _ in range(4)) and lists_of_config_maps() == before

    wait_for(is_served_without_a_call, "the watch", 20)
    clean(team.apply(config_map("notes", "second")))
    eventually(team, "read second")

    services = policy(reads=[CONFIG_MAPS | {"kind": "Service"}], validations=quoting("cluster.list('Service', '')"))
    admitted(team.apply(services, user=None), "spec.reads[0]: traingate may not read services")
    denied(eventually(team, "traingate may not read services"), "with rbac.reads")


def test_the_commands_give_the_webhooks_verdict(cluster, team, traingate, write):
    label = {"name": "label", "defaults": "{'metadata': {'labels': {'team': 'nlp'}}}"}
    needs_label = {"name": "labelled", "expression": "object.metadata.labels.team == 'nlp'"}
    long_names = {"name": "short", "expression": "size(workload.name) < 5", "message": "too long"}
    clean(team.apply(runtime()))
    clean(team.apply(api_servers_policy(team, "host", "!has(object.spec.hostPID)", ("", "pods")), user=None))
    clean(team.apply(platforms := policy(kinds=["JobSet", "TrainJob"], validations=[needs_label]), user=None))
    clean(team.apply(mine := own(team, mutations=[label], validations=[long_names])))
    status_of(team, platforms), status_of(team, mine)
    live = ("--cluster-policies", "--kubeconfig", cluster.kubeconfig, "-n", team.name)

    cases = [jobset(), jobset(name="too-long"), jobset({TEAM: "cv"}), jobset({f"{POD}.hostPID": True}), trainjob()]
    verdicts = []
    for manifest in cases:
        webhooks = dry_run(team, manifest)
        (result,) = traingate("check", write("job.yaml", manifest), "--live", *live, "-o", "json").json()["results"]
        verdicts.append((webhooks.returncode == 0, result["allowed"]))
        assert all(finding["message"] in webhooks.stderr for finding in result["findings"])
    assert verdicts == [(True, True), (False, False), (False, False), (False, False), (True, True)]

    listed = [entry["name"] for entry in traingate("policies", *live, "-o", "json").json()["policies"]]
    assert listed[-3:] == ["mine", "host", f"{team.name}:mine"]
    assert f"{team.name}:mine/short" in traingate("audit", *live).out


def test_uninstalling_loses_no_policy_and_a_new_install_takes_them_up(need, tmp_path):
    need("helm")
    with Cluster(tmp_path) as cluster:
        with Release(cluster, ON) as release, Replica(release):
            team = Namespace(cluster, "team")
            mine = [policy(validations=NEVER), own(team, validations=NEVER)]
            wait_for(lambda: team.apply(mine, user=None).returncode == 0, "the webhook")
        assert len(clean(team.kubectl("get", "traingate", "-o", "name", user=None)).stdout.splitlines()) == 2
        with release, Replica(release):
            wait_for(lambda: dry_run(team, user=None).stderr.count("not here") == 2, "both policies")
