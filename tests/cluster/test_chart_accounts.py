"""What the chart's accounts can write, tried with their own identity against a real API server."""

import base64
import json
import uuid

import pytest

from sandbox import crds
from sandbox.processes import wait_for
from tests.cluster.release import Release
from tests.manifests import admission_policy, edit, policy, resource_rule

KINDS = ("mutating", "validating")
REPORT_PATHS = {"PolicyReport": "namespaces/default/policyreports", "ClusterPolicyReport": "clusterpolicyreports"}
OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "11111111-1111-1111-1111-111111111111"}
METADATA = {
    "a label": {"metadata.labels.new": "a"},
    "an annotation": {"metadata.annotations.new": "a"},
    "an owner": {"metadata.ownerReferences": [OWNER]},
    "a finalizer": {"metadata.finalizers": ["example.com/hold"]},
}
EVERYTHING_ON = {"reports": {"enabled": True}, "clusterPolicies": {"enabled": True}}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


class Account:
    def __init__(self, release, name):
        self.cluster, self.user = release.cluster, f"system:serviceaccount:{release.namespace}:{name}"

    def call(self, method, path, body=None, content_type="application/json"):
        client, headers = self.cluster.connect()
        try:
            return client.call(
                method, path, body, headers | {"Impersonate-User": self.user, "Content-Type": content_type}
            )
        finally:
            client.close()

    def apply(self, path, manifest):
        path += "?fieldManager=test&force=true&dryRun=All"
        return self.call("PATCH", path, manifest, "application/apply-patch+yaml")

    def change(self, path, change):
        """A dry run of a patch. `change` is a function of the stored object, or values by path."""
        stored = self.cluster.call("GET", path).json()
        changed = change(stored) if callable(change) else edit(stored, change)
        patch = [{"op": "add", "path": f"/{key}", "value": value} for key, value in changed.items()]
        return self.call("PATCH", f"{path}?dryRun=All", patch, "application/json-patch+json")


def assert_refused(answer, by):
    assert (answer.status, f"ValidatingAdmissionPolicy '{by}'" in answer.body.decode()) == (403, True), answer.body


def configuration(kind, name="traingate"):
    return f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{name}"


def wait_for_policies(cluster):
    """The API server takes a moment to enforce a policy, and takes up all that were stored before it at once."""
    name = f"marker-{uuid.uuid4()}"
    rule = resource_rule("", "configmaps", resourceNames=[name])
    cluster.kubectl("create", given=admission_policy(name, "false", match={"resourceRules": [rule]}))
    probe = "/api/v1/namespaces/default/configmaps?dryRun=All", {"metadata": {"name": name}}
    wait_for(lambda: cluster.call("POST", *probe).status == 422, "the policies to be in force")


@pytest.fixture(scope="module")
def release(need, bare_cluster):
    need("helm")
    bare_cluster.kubectl("apply", "--server-side", *(f"-f={file}" for file in crds.of_reports(bare_cluster.folder)))
    with Release(bare_cluster, EVERYTHING_ON) as installed:
        bare_cluster.wait_for_crds()
        wait_for_policies(bare_cluster)
        yield installed


@pytest.fixture
def account(release):
    return Account(release, "traingate")


def with_webhooks(rearrange):
    return lambda stored: stored | {"webhooks": rearrange(stored["webhooks"])}


WEBHOOK_CHANGES = METADATA | {
    "a URL": {"webhooks[0].clientConfig": {"url": "https://127.0.0.1:1/"}},
    "the Service's name": {"webhooks[0].clientConfig.service.name": "other"},
    "the Service's namespace": {"webhooks[1].clientConfig.service.namespace": "other"},
    "the Service's port": {"webhooks[1].clientConfig.service.port": 1},
    "no path": {"webhooks[0].clientConfig.service.path": None},
    "Secrets": {"webhooks[0].rules[0].apiGroups": [""], "webhooks[0].rules[0].resources": ["secrets"]},
    "no rules": {"webhooks[1].rules": None},
    "a namespace selector": {"webhooks[0].namespaceSelector": {}},
    "an object selector": {"webhooks[0].objectSelector": {"matchLabels": {"a": "b"}}},
    "a match condition": {"webhooks[0].matchConditions[0].expression": "false"},
    "no match conditions": {"webhooks[1].matchConditions": None},
    "the failure policy": {"webhooks[0].failurePolicy": "Ignore"},
    "the match policy": {"webhooks[0].matchPolicy": "Exact"},
    "the timeout": {"webhooks[0].timeoutSeconds": 1},
    "side effects": {"webhooks[0].sideEffects": "NoneOnDryRun"},
    "the review's version": {"webhooks[0].admissionReviewVersions": ["v1beta1"]},
    "a name": {"webhooks[0].name": "other.traingate.dev"},
    "no labels": {"metadata.labels": None},
    "a changed annotation": {'metadata.annotations["traingate.dev/outage-accounts"]': "{}"},
    "more beside a caBundle": {"webhooks[0].clientConfig.caBundle": encoded("a"), "webhooks[1].timeoutSeconds": 1},
    "one more webhook": with_webhooks(lambda hooks: [*hooks, hooks[0] | {"name": "more.traingate.dev"}]),
    "one webhook fewer": with_webhooks(lambda hooks: hooks[:-1]),
    "no webhooks": with_webhooks(lambda hooks: []),
    "another order": with_webhooks(lambda hooks: hooks[::-1]),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", WEBHOOK_CHANGES.values(), ids=WEBHOOK_CHANGES)
def test_no_other_field_of_a_webhook_configuration_can_be_changed(account, kind, change):
    assert_refused(account.change(configuration(kind), change), by="traingate-ca-bundle")


def test_nor_can_a_field_that_only_mutating_webhooks_have(account):
    answer = account.change(configuration("mutating"), {"webhooks[0].reinvocationPolicy": "Never"})
    assert_refused(answer, by="traingate-ca-bundle")


def test_nor_by_server_side_apply(account):
    manifest = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    manifest |= {
        "metadata": {"name": "traingate"},
        "webhooks": [{"name": "validate.traingate.dev", "timeoutSeconds": 1}],
    }
    assert_refused(account.apply(configuration("validating"), manifest), by="traingate-ca-bundle")


@pytest.mark.parametrize("kind", KINDS)
def test_a_ca_bundle_can_be_added_replaced_and_removed(account, kind):
    field = "/webhooks/1/clientConfig/caBundle"
    for operation, value in (("add", encoded("first")), ("replace", encoded("second")), ("remove", None)):
        patch = [{"op": operation, "path": field, "value": value}]
        answer = account.call("PATCH", configuration(kind), patch, "application/json-patch+json")
        assert answer.status == 200, answer.body
        assert answer.json()["webhooks"][1]["clientConfig"].get("caBundle") == value


def test_others_are_not_held_to_the_accounts_limits(release):
    for target in ("mutatingwebhookconfiguration/traingate", "secret/traingate-tls"):
        assert "labeled" in release.kubectl("label", target, "a=b", "--dry-run=server").stdout


SECRET_CHANGES = METADATA | {"immutable": {"immutable": True}}
TOKEN = {
    "type": "kubernetes.io/service-account-token",
    'metadata.annotations["kubernetes.io/service-account.name"]': "traingate-reports",
}
NEW_SECRETS = SECRET_CHANGES | {"another account's token": TOKEN, "another type": {"type": "example.com/other"}}


def secret_path(release):
    return f"/api/v1/namespaces/{release.namespace}/secrets/traingate-tls"


@pytest.mark.parametrize("change", SECRET_CHANGES.values(), ids=SECRET_CHANGES)
def test_only_the_data_of_the_secret_can_be_changed(release, account, change):
    assert account.change(secret_path(release), {"data": {"ca.crt": encoded("a")}}).status == 200
    assert_refused(account.change(secret_path(release), change), by="traingate-tls-secret")


@pytest.fixture
def deleted_secret(release):
    stored = release.cluster.call("GET", secret_path(release)).json()
    assert release.cluster.call("DELETE", secret_path(release)).status == 200
    yield {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "traingate-tls"}}
    release.kubectl("create", given=edit(stored, {"metadata.resourceVersion": None}))


@pytest.mark.parametrize("change", NEW_SECRETS.values(), ids=NEW_SECRETS)
def test_a_deleted_secret_comes_back_only_as_a_plain_one(release, account, deleted_secret, change):
    assert account.apply(secret_path(release), deleted_secret).status == 201
    assert_refused(account.apply(secret_path(release), edit(deleted_secret, change)), by="traingate-tls-secret")


@pytest.mark.parametrize("kind", REPORT_PATHS)
@pytest.mark.parametrize(("manager", "reporter"), [("kyverno", None), ("traingate", "second"), (None, None)])
def test_the_reports_account_writes_only_its_own_reports(release, kind, manager, reporter):
    def labels(*values):
        pairs = zip(("app.kubernetes.io/managed-by", "traingate.dev/reporter"), values, strict=True)
        return {"metadata.labels": {key: value for key, value in pairs if value}}

    account, path = Account(release, "traingate-reports"), f"/apis/wgpolicyk8s.io/v1alpha2/{REPORT_PATHS[kind]}"
    report = {"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": kind, "metadata": {"generateName": "report-"}}
    ours, theirs = labels("traingate", "traingate"), labels(manager, reporter)
    assert_refused(account.call("POST", path, edit(report, theirs)), by="traingate-own-reports")

    foreign = release.cluster.call("POST", path, edit(report, theirs)).json()
    at_foreign = f"{path}/{foreign['metadata']['name']}"
    assert_refused(account.call("PUT", at_foreign, edit(foreign, ours)), by="traingate-own-reports")
    assert_refused(account.call("DELETE", at_foreign), by="traingate-own-reports")

    own = account.call("POST", path, edit(report, ours)).json()
    at_own = f"{path}/{own['metadata']['name']}"
    assert_refused(account.call("PUT", at_own, edit(own, theirs)), by="traingate-own-reports")
    assert account.call("PUT", at_own, own | {"summary": {"fail": 1}}).status == 200
    assert account.call("DELETE", at_own).status == 200


@pytest.mark.parametrize(
    "change", [{"source.component": "kubelet"}, {"reportingComponent": "kubelet"}, {"reason": "Killing"}], ids=str
)
def test_the_account_writes_only_its_own_events(release, account, change):
    path = "/api/v1/namespaces/default/events"
    ours = {
        "metadata": {"generateName": "llm."},
        "involvedObject": {"kind": "JobSet", "namespace": "default", "name": "llm"},
        "source": {"component": "traingate"},
        "reportingComponent": "traingate",
        "reason": "CannotStart",
    }
    assert_refused(account.call("POST", path, edit(ours, change)), by="traingate-own-events")

    foreign = release.cluster.call("POST", path, edit(ours, change)).json()
    at_foreign = f"{path}/{foreign['metadata']['name']}"
    assert_refused(account.call("PUT", at_foreign, foreign | {"message": "a"}), by="traingate-own-events")
    assert_refused(account.call("DELETE", at_foreign), by="traingate-own-events")

    own = account.call("POST", path, ours).json()
    at_own = f"{path}/{own['metadata']['name']}"
    assert account.call("PUT", at_own, own | {"count": 2}).status == 200
    assert account.call("DELETE", at_own).status == 200


def test_a_write_to_a_policys_status_changes_nothing_else(release, account):
    # No replica runs, so the webhook that checks policies has to be out of the way.
    release.upgrade({"webhook": {"enabled": False}})
    try:
        path, manifest = (
            "/apis/traingate.dev/v1alpha1/policies",
            policy(validations=[{"name": "a", "expression": "true"}]),
        )
        wait_for(lambda: release.cluster.call("POST", path, manifest).status == 201, "the policy to be stored")
        before = release.cluster.call("GET", f"{path}/mine").json()
        changes = {key: value for change in METADATA.values() for key, value in change.items()}
        answer = account.change(f"{path}/mine/status", changes | {"spec.validations[0].expression": "false"})
        bookkeeping = {"metadata.managedFields": None}
        assert (answer.status, edit(answer.json(), bookkeeping)) == (200, edit(before, bookkeeping))
    finally:
        release.upgrade({"webhook": {"enabled": True}})


def test_the_accounts_have_no_write_right_but_those_tried_above(release):
    selector = "--selector=app.kubernetes.io/name=traingate"
    bindings = json.loads(release.kubectl("get", "clusterrolebindings,rolebindings", selector, "-ojson").stdout)[
        "items"
    ]
    writes = {
        (binding["subjects"][0]["name"], resource)
        for binding in bindings
        for rule in release.get(f"{binding['roleRef']['kind']}/{binding['roleRef']['name']}")["rules"]
        if set(rule["verbs"]) - {"get", "list", "watch"}
        for resource in rule["resources"]
    }
    assert writes == {
        ("traingate", "mutatingwebhookconfigurations"),
        ("traingate", "validatingwebhookconfigurations"),
        ("traingate", "secrets"),
        ("traingate", "events"),
        ("traingate", "policies/status"),
        ("traingate", "namespacedpolicies/status"),
        # These are questions, and are not stored.
        ("traingate", "subjectaccessreviews"),
        ("traingate-reports", "policyreports"),
        ("traingate-reports", "clusterpolicyreports"),
    }


def test_each_of_two_releases_has_limits_of_its_own(release, account):
    cluster, change = release.cluster, {"webhooks[0].failurePolicy": "Ignore"}
    bundle = {"webhooks[0].clientConfig.caBundle": encoded("a")}
    cluster.helm("install", "second", release.chart, "-n", release.namespace)
    try:
        wait_for_policies(cluster)
        second, its_own = Account(release, "second-traingate"), configuration("validating", "second-traingate")
        assert second.change(its_own, bundle).status == 200
        assert_refused(second.change(its_own, change), by="second-traingate-ca-bundle")
        assert second.change(configuration("validating"), bundle).status == 403
        assert account.change(its_own, bundle).status == 403
    finally:
        cluster.helm("uninstall", "second", "-n", release.namespace)
    wait_for_policies(cluster)
    assert_refused(account.change(configuration("validating"), change), by="traingate-ca-bundle")
