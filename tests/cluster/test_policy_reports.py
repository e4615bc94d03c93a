"""PolicyReports, printed and kept, against their CRDs and with the chart's own rights."""

import itertools
import json
import re

import pytest

from sandbox import crds, installs
from sandbox.processes import wait_for
from tests.cluster.harness import MERGE, Namespace, clean, succeeded
from tests.cluster.release import CHART, Release
from tests.manifests import FORBIDDEN, POD, RUNTIME_POD, TTL, at, config, jobset, policy, runtime, trainjob
from webhook.cluster.api import Api, Refused

REPORTS = "/apis/wgpolicyk8s.io/v1alpha2"
SHORT_LIVED = jobset({TTL: 1})
LEAKY = jobset({TTL: 1, f"{POD}.imagePullSecrets": FORBIDDEN})
TEAM_RULE = {"name": "set", "expression": "has(object.metadata.labels)", "action": "Warn", "message": "whose?"}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def cluster(bare_cluster):
    files = crds.of_reports(bare_cluster.folder)
    bare_cluster.kubectl("apply", "--server-side", *(f"--filename={file}" for file in files))
    bare_cluster.wait_for_crds()
    return bare_cluster


@pytest.fixture
def ns(cluster):
    yield Namespace(cluster, f"reports-{next(_numbers)}")
    kinds = "jobsets,trainjobs,trainingruntimes,clustertrainingruntimes,policyreports,clusterpolicyreports"
    cluster.kubectl("delete", kinds, "--all", "--all-namespaces", "--wait=false")


@pytest.fixture
def audit(traingate, ns):
    def run(*flags, kubeconfig=ns.cluster.kubeconfig):
        return traingate("audit", f"--kubeconfig={kubeconfig}", "--no-cluster-config", "-n", ns.name, *flags)

    return run


def stored(cluster, namespace=None):
    """The reports, by the name of what they are about."""
    path = f"namespaces/{namespace}/policyreports" if namespace else "clusterpolicyreports"
    items = cluster.call("GET", f"{REPORTS}/{path}").json()["items"]
    by_name = {item["scope"]["name"]: item for item in items}
    assert len(by_name) == len(items)
    return by_name


def results(report):
    return [f"{result['result']} {result['policy']}/{result['rule']}" for result in report["results"]]


def writes(cluster):
    """The API server's own count of the requests to change a report, even those that changed nothing."""
    lines = re.findall(r"^apiserver_request_total\{(.*)\} (\d+)$", cluster.call("GET", "/metrics").body.decode(), re.M)
    return sum(int(n) for labels, n in lines if "wgpolicyk8s.io" in labels and not re.search("LIST|GET|WATCH", labels))


def account(ns, *rules):
    """The kubeconfig of an account with only these rights, each given as groups and verbs."""
    name = f"{ns.name}-{next(_numbers)}"
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}}
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": verbs} for groups, verbs in rules]
    ns.cluster.kubectl("create", given=role | {"rules": rules})
    ns.cluster.kubectl("create", "serviceaccount", name, "-n", ns.name)
    binding = f"--clusterrole={name}", f"--serviceaccount={ns.name}:{name}"
    ns.cluster.kubectl("create", "clusterrolebinding", name, *binding)
    return ns.cluster.kubeconfig_of_account(ns.name, name)


def test_printed_reports_are_accepted_and_printing_writes_nothing(cluster, ns, traingate, write):
    shared = runtime({f"{RUNTIME_POD}.imagePullSecrets": FORBIDDEN}, kind="ClusterTrainingRuntime")
    clean(ns.apply([LEAKY, jobset({"metadata.labels": {"a": "b"}}, "fine"), shared]))
    team = write("team.yaml", policy("team", kinds=["JobSet"], validations=[TEAM_RULE]))
    before = writes(cluster)
    ran = traingate("audit", f"--kubeconfig={cluster.kubeconfig}", "-A", "-p", team, "-o", "policyreport")
    assert (ran.status, writes(cluster)) == (1, before)

    cluster.kubectl("apply", "--validate=strict", "-f", write("reports.yaml", ran.out))
    (report,) = stored(cluster, ns.name).values()
    job = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "name": "llm"}
    job["uid"] = ns.get(LEAKY)["metadata"]["uid"]
    assert (report["metadata"]["ownerReferences"], report["scope"]) == ([job], job | {"namespace": ns.name})
    assert results(report) == ["fail forbidden-secrets/reference", "warn team/set", "warn ttl/short"]
    assert report["summary"] == {"pass": 0, "fail": 1, "warn": 2, "error": 0, "skip": 0}
    assert report["results"][2]["properties"]["field"] == TTL
    assert results(stored(cluster)["torch"]) == ["fail forbidden-secrets/reference"]


def test_a_report_follows_its_findings_and_an_unchanged_cluster_gets_no_write(cluster, ns, audit, write):
    clean(ns.apply([LEAKY, jobset(name="fine")]))
    ran = audit("--write-reports")
    assert (ran.status, ran.err) == (0, "")
    assert "reports: 1 created, 0 updated, 0 deleted, 0 unchanged" in ran.out
    assert "mlrun" not in ran.out
    assert list(stored(cluster, ns.name)) == ["llm"]

    path = f"{REPORTS}/namespaces/{ns.name}/policyreports/{stored(cluster, ns.name)['llm']['metadata']['name']}"
    backdated = [{"op": "replace", "path": f"/results/{index}/timestamp/seconds", "value": 1000} for index in (0, 1)]
    succeeded(cluster.call("PATCH", path, backdated, "application/json-patch+json"))
    succeeded(cluster.call("PATCH", path, {"metadata": {"annotations": {"seen-by": "sre"}}}, MERGE))
    before = writes(cluster)
    assert "1 unchanged" in audit("--write-reports").out
    assert writes(cluster) == before > 0

    clean(ns.patch(LEAKY, {"spec": {"ttlSecondsAfterFinished": None}}))
    assert "1 updated" in audit("--write-reports").out
    report = stored(cluster, ns.name)["llm"]
    assert results(report) == ["fail forbidden-secrets/reference"]
    assert (at(report, "results[0].timestamp.seconds"), at(report, "metadata.annotations")) == (
        1000,
        {"seen-by": "sre"},
    )

    lenient = write("config.yaml", config({"policies": {"forbidden-secrets": {"enabled": False}}}))
    assert "1 deleted" in audit("--write-reports", "-c", lenient).out
    assert stored(cluster, ns.name) == {}


def test_reports_of_others_and_of_other_namespaces_are_left_alone(cluster, ns, audit, traingate):
    elsewhere = Namespace(cluster, f"{ns.name}-b")
    clean(ns.apply(SHORT_LIVED))
    clean(elsewhere.apply(SHORT_LIVED))
    assert traingate("audit", f"--kubeconfig={cluster.kubeconfig}", "-A", "--write-reports").status == 0
    ours = stored(cluster, ns.name)["llm"]
    kyvernos = {"name": ours["scope"]["uid"], "labels": {"app.kubernetes.io/managed-by": "kyverno"}}
    copy = {"name": "kept-for-the-auditors", "labels": ours["metadata"]["labels"]}
    clean(ns.kubectl("create", user=None, given=[ours | {"metadata": metadata} for metadata in (kyvernos, copy)]))
    assert audit("--write-reports", "--reporter=staging").status == 0

    def everything():
        return {
            item["metadata"]["uid"]: item for item in cluster.call("GET", f"{REPORTS}/policyreports").json()["items"]
        }

    others = everything()
    del others[ours["metadata"]["uid"]]
    assert "1 deleted" in audit("--write-reports", "--no-builtin").out
    assert everything() == others
    assert len(others) == 4


def test_a_report_that_has_our_name_but_not_our_labels_is_not_overwritten(cluster, ns, audit):
    clean(ns.apply(SHORT_LIVED))
    name = f"traingate-{ns.get(SHORT_LIVED)['metadata']['uid']}"
    theirs = {"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": name}}
    clean(ns.kubectl("create", user=None, given=theirs | {"scope": {"name": "theirs"}}))
    ran = audit("--write-reports")
    assert ran.status == 2
    assert "delete it, or change --reporter" in ran.err
    assert list(stored(cluster, ns.name)) == ["theirs"]


def test_kubernetes_deletes_a_report_with_its_object(need, cluster, ns, audit):
    need("kube-controller-manager")
    clean(ns.apply([SHORT_LIVED, jobset({TTL: 1}, "stays")]))
    assert "2 created" in audit("--write-reports").out
    collector = cluster.start_controller_manager("garbagecollector")
    try:
        clean(ns.kubectl("delete", "jobset/llm"))
        wait_for(lambda: list(stored(cluster, ns.name)) == ["stays"], "the report to be collected", 60)
    finally:
        collector.stop()


def test_an_object_with_very_many_findings_still_gets_a_report(cluster, ns, audit, write):
    clean(ns.apply(jobset()))
    rule = {"forEach": "lists.range(250)", "expression": "false", "messageExpression": f"string(item) + '{'<' * 900}'"}
    noisy = write("noisy.yaml", policy(validations=[rule | {"name": name} for name in "abcdefgh"]))
    cluster.kubectl("apply", "-f", write("reports.yaml", audit("-p", noisy, "-o", "policyreport").out))
    assert audit("--write-reports", "-p", noisy).status == 0
    last = stored(cluster, ns.name)["llm"]["results"][-1]
    assert "of 2000 results fit in this report" in last["message"]
    assert "1 unchanged" in audit("--write-reports", "-p", noisy).out


def test_errors_and_what_was_not_checked_are_reported_as_such(cluster, ns, audit, write):
    clean(ns.apply(jobset()))
    rules = [{"name": "broken", "expression": "1 / 0 > 0"}]
    rules.append({"name": "asks", "expression": "authorizer.group('').resource('pods').check('get').allowed()"})
    assert audit("--write-reports", "-p", write("policy.yaml", policy(validations=rules))).status == 0
    assert results(stored(cluster, ns.name)["llm"]) == ["error mine/broken", "skip traingate/unchecked"]


@pytest.fixture
def without_common_rights(cluster):
    """Every account of a test cluster may otherwise write all training objects."""
    cluster.kubectl("delete", "clusterrolebinding", "training")
    yield
    cluster.kubectl(
        "create", "clusterrolebinding", "training", "--clusterrole=training", "--group=system:authenticated"
    )


@pytest.mark.usefixtures("without_common_rights")
def test_a_kind_that_cannot_be_listed_keeps_its_reports(cluster, ns, audit):
    clean(ns.apply(SHORT_LIVED, user=None))
    assert "1 created" in audit("--write-reports").out
    blind = account(ns, (["", "trainer.kubeflow.org", "wgpolicyk8s.io"], ["*"]))
    ran = audit("--write-reports", kubeconfig=blind)
    assert ran.status == 2
    assert "cannot list jobsets" in ran.err
    assert "1 kept unconfirmed" in ran.out
    assert list(stored(cluster, ns.name)) == ["llm"]


def test_a_read_that_fails_does_not_pass_for_a_fix(cluster, ns, audit, monkeypatch):
    lost = {f"{POD}.serviceAccountName": "absent"}
    clean(ns.apply([jobset(lost), jobset(lost | {TTL: 1}, "both")]))
    assert "2 created" in audit("--write-reports").out
    before, call = stored(cluster, ns.name), Api._open

    def flaky(api, method, path, *others):
        if "/serviceaccounts" in path:
            raise Refused("etcd is away", 500)
        return call(api, method, path, *others)

    monkeypatch.setattr(Api, "_open", flaky)
    ran = audit("--write-reports")
    assert ran.status == 2
    assert "findings may be missing, because etcd is away" in ran.err
    assert stored(cluster, ns.name) == before


def test_more_reports_than_one_page_holds(cluster, ns, audit):
    clean(ns.kubectl("create", given=[jobset({TTL: 1}, f"job-{number}") for number in range(120)]))
    assert "120 created" in audit("--write-reports").out
    assert "0 created, 0 updated, 0 deleted, 120 unchanged" in audit("--write-reports").out


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--strict", "leave out -o and --strict"), ("-ojson", "leave out -o"), ("--reporter=a,b", "lower-case letters")],
)
def test_flags_that_do_not_go_with_writing(traingate, flag, message):
    ran = traingate("audit", "--write-reports", flag)
    assert ran.status == 2
    assert message in ran.err


def test_an_account_that_may_not_write_reports_is_told_what_it_needs(ns, audit):
    clean(ns.apply([jobset({TTL: 1}, f"job-{number}") for number in range(8)]))
    ran = audit("--write-reports", kubeconfig=account(ns, (["*"], ["get", "list"])))
    assert (ran.status, len(ran.err.splitlines())) == (2, 6)
    assert "grant this account list, create, update and delete on policyreports.wgpolicyk8s.io" in ran.err
    assert "8 failed" in ran.out


def test_a_cluster_without_the_crds_is_an_error(gate, traingate):
    ran = traingate("audit", f"--kubeconfig={gate.cluster.kubeconfig}", "-n", "default", "--write-reports")
    assert ran.status == 2
    assert "install the CRD policyreports.wgpolicyk8s.io" in ran.err


@pytest.mark.usefixtures("without_common_rights")
def test_the_charts_cronjob_keeps_reports_with_its_own_account(need, cluster, ns):
    need("helm")
    excluded = Namespace(cluster, f"{ns.name}-excluded")
    shared = runtime({f"{RUNTIME_POD}.imagePullSecrets": FORBIDDEN}, kind="ClusterTrainingRuntime")
    tune = trainjob({"spec.runtimeRef.kind": "ClusterTrainingRuntime"})
    lost = jobset({f"{POD}.serviceAccountName": "absent", "metadata.labels": {"a": "b"}}, "lost")
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a:1"}], "imagePullSecrets": FORBIDDEN}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "plain"}, "spec": {"template": {"spec": pod}}}
    clean(ns.apply([jobset(), lost, shared, tune, job], user=None))
    clean(excluded.apply(LEAKY, user=None))
    cluster.kubectl("create", "-n", "kube-system", given=job)
    values = {
        "reports": {"enabled": True},
        "config": {"workloadKinds": ["Job"]},
        "policies": {"team.yaml": json.dumps(policy("team", kinds=["JobSet"], validations=[TEAM_RULE]))},
        "webhook": {"excludeNamespaces": [excluded.name]},
    }
    with Release(cluster, values) as release:
        assert "PodSecurity" not in release.installed.stderr
        pod = at(release.get("cronjob/traingate-reports"), "spec.jobTemplate.spec.template.spec")
        done = clean(release.run_pod(pod))
        secret = "fail forbidden-secrets/reference"
        assert {name: results(report) for name, report in stored(cluster, ns.name).items()} == {
            "llm": ["warn team/set"],
            "lost": ["warn references/service-account"],
            "tune": [secret, "warn team/set"],
            "plain": [secret],
        }, done.stdout
        assert results(stored(cluster)["torch"]) == [secret]
        assert stored(cluster, excluded.name) == stored(cluster, "kube-system") == {}

        before = writes(cluster)
        assert "0 created, 0 updated, 0 deleted, 5 unchanged" in clean(release.run_pod(pod)).stdout
        assert writes(cluster) == before

        def may(name, verb, resource):
            who = f"--as=system:serviceaccount:{release.namespace}:{name}"
            return cluster.kubectl("auth", "can-i", verb, resource, "-A", who, check=False).stdout.strip() == "yes"

        assert may("traingate-reports", "delete", "clusterpolicyreports")
        assert not may("traingate", "create", "policyreports")
        for right in ("list secrets", "update jobsets", "create jobs", "create subjectaccessreviews", "watch nodes"):
            assert not may("traingate-reports", *right.split())


def rendered(cluster, *flags):
    return installs.parse(cluster.helm("template", "traingate", CHART, *flags).stdout)


def test_the_cronjob_is_off_by_default(need, cluster):
    need("helm")
    for flags in ([], ["--set=reports=null"]):
        assert "reports" not in json.dumps([item["metadata"]["name"] for item in rendered(cluster, *flags)])


def test_nothing_of_the_webhooks_selects_the_cronjobs_pods(need, cluster):
    need("helm")
    objects = rendered(cluster, "--set=reports.enabled=true,networkPolicy.enabled=true")
    (cronjob,) = installs.of_kind(objects, "CronJob")
    labels = at(cronjob, "spec.jobTemplate.spec.template.metadata.labels")
    selecting = []
    for item in installs.of_kind(objects, "Service", "Deployment", "PodDisruptionBudget", "NetworkPolicy"):
        selector = item["spec"].get("selector") or item["spec"]["podSelector"]
        if selector.get("matchLabels", selector).items() <= labels.items():
            selecting.append((item["kind"], item["metadata"]["name"]))
    assert selecting == [("NetworkPolicy", "traingate-reports")]
