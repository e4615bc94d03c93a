"""The Pod of a template that we have patched, against the Pod that the API server mutates with the same policy.

KYVERNO_POLICIES names a copy of github.com/kyverno/policies. With `-s`, the comparisons print their figures.
"""

import contextlib
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from sandbox.cluster import Cluster
from sandbox.processes import wait_for
from tests.cluster.admission_policies import JUDGED_BY
from tests.cluster.mutating_policies import TEMPLATES, WITH_MUTATING_POLICIES, generated, in_spec, operations
from tests.cluster.test_kyverno import (
    JOB_CONTROLLER,
    TEMPLATE,
    Case,
    as_pod,
    documents_in,
    is_for_new_pods,
    name_of,
    sample_cases,
)
from tests.manifests import apply_configuration, at, edit, jobset, mutating_policy
from tests.reviewing import review, rules
from webhook.cluster.interface import JOBS, PODS
from webhook.crds.merging import LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, is_atomic
from webhook.crds.object_schemas import schema_of
from webhook.kube.diff import differing_subtrees
from webhook.manifests.document import InputErrors
from webhook.paths import format_path
from webhook.policy.loading import Sources, load

API = "/apis/admissionregistration.k8s.io/v1beta1"
SHARED_FIELDS = ("matchConstraints", "matchConditions", "variables", "mutations", "failurePolicy")
FAILED = "the policy failed"


@pytest.fixture(scope="module")
def cluster(need, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("mutating"), with_crds=False, flags=WITH_MUTATING_POLICIES) as cluster:
        binding = "create", "clusterrolebinding", "pods", "--clusterrole=cluster-admin", f"--user={JOB_CONTROLLER}"
        cluster.kubectl(*binding)
        yield cluster


class WithTokens(Cluster):
    _disabled_admission_plugins = ("TaintNodesByCondition",)


def binding_of(policy, **spec):
    identity = {"apiVersion": API.removeprefix("/apis/"), "kind": "MutatingAdmissionPolicyBinding"}
    return identity | {"metadata": {"name": name_of(policy)}, "spec": {"policyName": name_of(policy)} | spec}


def as_native(policy):
    if policy["kind"] == "MutatingAdmissionPolicy":
        return policy
    spec = {key: policy["spec"][key] for key in SHARED_FIELDS if key in policy["spec"]}
    return mutating_policy(name_of(policy))[0] | {"spec": spec | {"reinvocationPolicy": "Never"}}


@contextlib.contextmanager
def installed(cluster, policies):
    """Each is bound to the Pods that are labelled with its name. Gives how to make a Pod, and the policies taken."""
    last = mutating_policy("last", apply_configuration("Object{metadata: Object.metadata{labels: {'last': 'yes'}}}"))[0]
    client, headers = cluster.connect()

    def pod_of(template, policy_name, namespace="default"):
        pod = edit(as_pod(template), {f"metadata.labels.{JUDGED_BY}": policy_name})
        url = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
        return client.call("POST", url, pod, headers | {"Impersonate-User": JOB_CONTROLLER})

    taken = []
    with contextlib.closing(client), contextlib.ExitStack() as cleanup:
        for policy in (*policies, last):
            name = name_of(policy)
            if cluster.call("POST", f"{API}/mutatingadmissionpolicies", as_native(policy)).status == 201:
                binding = binding_of(policy, matchResources={"objectSelector": {"matchLabels": {JUDGED_BY: name}}})
                assert cluster.call("POST", f"{API}/mutatingadmissionpolicybindings", binding).status == 201
                for plural in ("mutatingadmissionpolicies", "mutatingadmissionpolicybindings"):
                    cleanup.callback(cluster.call, "DELETE", f"{API}/{plural}/{name}")
                taken.append(name)
        wait_for(lambda: b'"last":"yes"' in pod_of(TEMPLATES[0], "last").body, "the policies")
        yield pod_of, taken[:-1]
    wait_for(lambda: not at(cluster.call("GET", f"{API}/mutatingadmissionpolicies").json(), "items"), "no policies")


def outcome(answer):
    """The order of tolerations means nothing, and of two variables with one name only the later counts."""
    if answer.status != 201:
        return "an invalid Pod" if at(answer.json(), "details.kind") == "Pod" else FAILED
    pod = edit(answer.json(), {f"metadata.labels.{JUDGED_BY}": None})
    pod["spec"]["tolerations"] = sorted(pod["spec"].get("tolerations", []), key=repr)
    for container in pod["spec"]["containers"]:
        variables = container.get("env", [])
        last = {each["name"]: each for each in variables}
        container["env"] = [each for each in variables if each is last[each["name"]]]
    return {"spec": pod["spec"]} | {key: pod["metadata"].get(key) for key in ("labels", "annotations", "finalizers")}


class Compared(NamedTuple):
    policy: str
    unmutated: dict
    theirs: dict | str
    ours: dict | str

    @property
    def difference(self):
        if type(self.theirs) is str or type(self.ours) is str:
            return " / ".join(each if type(each) is str else "a Pod" for each in (self.theirs, self.ours))
        return ", ".join(format_path(each.path) for each in differing_subtrees(self.theirs, self.ours))


def our_template(template, rule_set, namespace="default"):
    verdict = review(jobset({TEMPLATE: template}), rule_set, namespace=namespace)
    assert not verdict.unchecked or all("failurePolicy is Ignore" in each for each in verdict.unchecked)
    return at(verdict.object, TEMPLATE) if verdict.allowed else None


def compare(cluster, cases):
    policies = {name_of(case.policy): case.policy for case in cases}
    for namespace in {case.namespace for case in cases}:
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    compared = []
    with installed(cluster, policies.values()) as (pod_of, taken):
        for name in taken:
            policy = policies[name]
            is_native = policy["kind"] == "MutatingAdmissionPolicy"
            rule_set = rules(policies=[policy, *[binding_of(policy)] * is_native], builtin=False)
            for _, template, namespace in (case for case in cases if case.policy is policy):
                if type(unmutated := outcome(pod_of(template, "none", namespace))) is str:
                    continue
                context = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}]
                verdict = review(jobset({TEMPLATE: template}), rule_set, namespace=namespace, context=context)
                ours = outcome(pod_of(at(verdict.object, TEMPLATE), "none", namespace)) if verdict.allowed else FAILED
                compared.append(Compared(name, unmutated, outcome(pod_of(template, name, namespace)), ours))
    differing = Counter((each.policy, each.difference) for each in compared if each.theirs != each.ours)
    changed = sum(type(each.theirs) is dict and each.theirs != each.unmutated for each in compared)
    failed = sum(each.theirs == FAILED for each in compared)
    print(f"\n{len(taken)} of {len(policies)} policies compared; not taken: {sorted(policies.keys() - set(taken))}")
    print(f"{len(compared) - differing.total()} of {len(compared)} agree; it changes {changed}, and fails on {failed}")
    print("\n".join(f"{count} x {name}: {difference}" for (name, difference), count in differing.items()))
    assert changed > len(compared) / 3
    return compared, differing


def test_generated_policies(cluster):
    policies = generated(int(os.environ.get("POLICIES", "50")), seed=int(os.environ.get("POLICY_SEED", "1")))
    # Each policy meets the last five templates, and a third of the others.
    templates = [TEMPLATES[:-5][start::3] + TEMPLATES[-5:] for start in range(3)]
    cases = [Case(policy, each) for number, policy in enumerate(policies) for each in templates[number % 3]]
    compared, differing = compare(cluster, cases)
    assert {each.policy for each in compared} == set(map(name_of, policies))
    assert differing.total() <= 0.03 * len(compared)


@pytest.mark.skipif("KYVERNO_POLICIES" not in os.environ, reason="KYVERNO_POLICIES names no copy of kyverno/policies")
def test_kyvernos_library(cluster):
    files = sorted(Path(os.environ["KYVERNO_POLICIES"]).glob("*-mpol/**/*.yaml"))
    found = [(file, each) for file in files if not file.parent.name.startswith(".") for each in documents_in(file)]
    found = [(file, policy) for file, policy in found if policy.get("kind") == "MutatingPolicy"]
    cases, refused = [], 0
    for file, policy in found:
        try:
            load(Sources([str(file)], builtin=False))
        except InputErrors as raised:
            print(raised.errors[0])
            assert any("library is not part of" in str(e) or "exist already" in str(e) for e in raised.errors)
            refused += 1
            continue
        if is_for_new_pods(policy):
            # A Pod that is made by hand has no Job, so the policy is not to see the JobSet's.
            for_pods = [
                rule for rule in at(policy, "spec.matchConstraints.resourceRules") if "pods" in rule["resources"]
            ]
            policy = edit(policy, {"spec.matchConstraints.resourceRules": for_pods})
            cases += sample_cases(policy, file.parent) + [Case(policy, each) for each in TEMPLATES]
    print(f"\n{len(found) - refused} of {len(found)} load")
    compared, differing = compare(cluster, cases)
    assert differing.total() <= 0.03 * len(compared)


def test_a_policy_may_count_on_the_token_volume_unless_the_pod_turns_it_off(need, tmp_path):
    mount = "op: 'add', path: '/spec/containers/0/volumeMounts/-', value: {'name': 'ca', 'mountPath': '/ca'}"
    policy, binding = mutating_policy(
        "ca", operations("op: 'add', path: '/spec/volumes/-', value: {'name': 'ca'}", mount)
    )
    rule_set = rules(policies=[policy, binding], builtin=False)
    with WithTokens(tmp_path, with_crds=False, flags=WITH_MUTATING_POLICIES) as cluster:
        cluster.kubectl(
            "create", "clusterrolebinding", "pods", "--clusterrole=cluster-admin", f"--user={JOB_CONTROLLER}"
        )
        cluster.kubectl("create", "serviceaccount", "default")
        with installed(cluster, [policy]) as (pod_of, _):
            theirs = outcome(pod_of(TEMPLATES[0], "ca"))
            without = edit(TEMPLATES[0], {"spec.automountServiceAccountToken": False})
            assert outcome(pod_of(without, "ca")) == FAILED
    assert [volume["name"][:16] for volume in theirs["spec"]["volumes"]] == ["kube-api-access-", "ca"]
    assert at(our_template(TEMPLATES[0], rule_set), "spec.volumes") == [{"name": "ca"}]
    assert our_template(without, rule_set) is None


def test_params_and_reinvocation_among_two_policies(cluster):
    """The first of the two to run cannot be known, so only with reinvocation does the sidecar always get the label."""
    sidecar = in_spec("containers: [Object.spec.containers{name: params.data.name, image: 'a:1'}]")
    count = "Object{metadata: Object.metadata{labels: {'count': string(size(object.spec.containers))}}}"
    reference = {"selector": {"matchLabels": {"sidecar": "yes"}}, "parameterNotFoundAction": "Deny"}
    kind = {"apiVersion": "v1", "kind": "ConfigMap"}
    documents = [
        *mutating_policy("a-count", apply_configuration(count), reinvocationPolicy="IfNeeded"),
        *mutating_policy("b-sidecars", sidecar, paramKind=kind, binding={"paramRef": reference}),
        *(
            kind | {"metadata": {"name": n, "namespace": "default", "labels": {"sidecar": "yes"}}, "data": {"name": n}}
            for n in ("log", "mesh")
        ),
    ]
    listed = {"apiVersion": "v1", "kind": "List", "items": documents}

    def made():
        pod = cluster.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", as_pod(TEMPLATES[0])).json()
        return at(pod, "metadata.labels.count"), {each["name"] for each in at(pod, "spec.containers") or ()}

    ours = our_template(TEMPLATES[0], rules(policies=documents, builtin=False))
    expected = at(ours, "metadata.labels.count"), {each["name"] for each in at(ours, "spec.containers")}
    assert expected[0] == "3"
    cluster.kubectl("create", given=listed)
    try:
        wait_for(lambda: made() == expected, "the same Pod from the API server")
    finally:
        cluster.kubectl("delete", given=listed)


@pytest.mark.parametrize(("resource", "document", "name"), [(PODS, "api/v1", "core"), (JOBS, "apis/batch/v1", "batch")])
def test_each_field_is_merged_as_the_api_servers_schema_says(cluster, resource, document, name):
    definitions = cluster.call("GET", f"/openapi/v3/{document}").json()["components"]["schemas"]
    wrong, seen = [], []

    def walk(theirs, ours, path):
        for reference in (theirs, *theirs.get("allOf", ())):
            theirs = definitions.get(reference.get("$ref", "").rpartition("/")[2], {}) | theirs
        value_type = {"array": list, "object": dict}.get(theirs.get("type"))
        if value_type is None:
            return
        seen.append(path)
        atomic = theirs.get(LIST_TYPE, "atomic") == "atomic" if value_type is list else theirs.get(MAP_TYPE) == "atomic"
        if (is_atomic(value_type, ours, path[-1]), ours.get(LIST_MAP_KEYS)) != (atomic, theirs.get(LIST_MAP_KEYS)):
            wrong.append((".".join(path), atomic))
        elif value_type is list and not atomic:
            walk(theirs["items"], ours["items"], (*path, "[]"))
        elif not atomic:
            for field in theirs.get("properties", {}).keys() & ours.get("properties", {}).keys():
                walk(theirs["properties"][field], ours["properties"][field], (*path, field))

    walk(definitions[f"io.k8s.api.{name}.v1.{resource.kind}"], schema_of(resource), (resource.kind,))
    assert len(seen) > 200
    assert not wrong
