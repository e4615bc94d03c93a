"""A ValidatingPolicy's verdict on a JobSet, against the API server's on that JobSet's Pod under the same expressions.

KYVERNO_POLICIES names a copy of github.com/kyverno/policies. With `-s`, its test prints the figures for the docs.
"""

import contextlib
import json
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from sandbox.processes import wait_for
from tests.cluster.admission_policies import JUDGED_BY, POD_POLICIES, POD_TEMPLATES
from tests.cluster.harness import admitted, clean, denied
from tests.manifests import POD, at, edit, jobset, kyverno_exception, kyverno_policy
from tests.reviewing import review, rules
from webhook.manifests.document import InputErrors
from webhook.policy.loading import Sources, load

TEMPLATE = "spec.replicatedJobs[0].template.spec.template"
JOB_CONTROLLER = "system:serviceaccount:kube-system:job-controller"
SHARED_FIELDS = ("matchConstraints", "matchConditions", "variables", "validations", "failurePolicy")
ADMISSION = "admissionregistration.k8s.io/v1"


class Case(NamedTuple):
    policy: dict
    template: dict
    namespace: str = "default"


class Compared(NamedTuple):
    case: Case
    is_denied_as_pod: bool
    has_finding_as_jobset: bool


def name_of(policy):
    return policy["metadata"]["name"]


def as_native(policy):
    """The same expressions, bound to the Pods that are labelled with the policy's name."""
    spec = {key: policy["spec"][key] for key in SHARED_FIELDS if key in policy["spec"]}
    # The API server is stricter than Kyverno about messages, which decide nothing.
    spec["validations"] = [{"expression": each["expression"]} for each in spec["validations"]]
    selector = {"objectSelector": {"matchLabels": {JUDGED_BY: name_of(policy)[:63]}}}
    binding = {"policyName": name_of(policy), "validationActions": ["Deny"], "matchResources": selector}
    common = {"apiVersion": ADMISSION, "metadata": {"name": name_of(policy)}}
    return {
        "validatingadmissionpolicies": common | {"spec": spec},
        "validatingadmissionpolicybindings": common | {"spec": binding},
    }


def labelled(case):
    return edit(case.template, {f"metadata.labels.{JUDGED_BY}": name_of(case.policy)[:63]})


def as_pod(template):
    """What JobSet's controller, the Job controller and the ServiceAccount plugin make of a template, but the token."""
    identity = {"jobset.sigs.k8s.io/jobset-name": "llm", "jobset.sigs.k8s.io/replicatedjob-name": "workers"}
    own, job = template.get("metadata") or {}, "llm-workers-0"
    metadata = {
        "generateName": f"{job}-0-",
        "labels": (own.get("labels") or {}) | identity | {"batch.kubernetes.io/job-name": job},
        "annotations": (own.get("annotations") or {}) | identity | {"batch.kubernetes.io/job-completion-index": "0"},
        "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": "1", "controller": True}],
    }
    metadata["finalizers"] = own.get("finalizers")
    account = template["spec"].get("serviceAccount") or "default"
    spec = {"restartPolicy": "OnFailure", "serviceAccountName": account} | template["spec"]
    return {"metadata": metadata, "spec": spec | {"hostname": f"{job}-0", "subdomain": "llm"}}


def compare(cluster, cases):
    """Also counts what was left out: policies that the API server does not compile, and Pods that are not valid."""
    last = kyverno_policy("last", "false")
    policies = {name_of(case.policy): case.policy for case in cases} | {"last": last}
    compared, left_out, created = [], Counter(), []
    client, headers = cluster.connect()

    def create_pod(case):
        url = f"/api/v1/namespaces/{case.namespace}/pods?dryRun=All"
        return client.call("POST", url, as_pod(labelled(case)), headers | {"Impersonate-User": JOB_CONTROLLER})

    with contextlib.closing(client), contextlib.ExitStack() as cleanup:
        for name, policy in policies.items():
            for plural, document in as_native(policy).items():
                if cluster.call("POST", f"/apis/{ADMISSION}/{plural}", document).status != 201:
                    break
                cleanup.callback(cluster.call, "DELETE", f"/apis/{ADMISSION}/{plural}/{name}")
            else:
                created.append(name)
        wait_for(lambda: b"binding 'last'" in create_pod(Case(last, POD_TEMPLATES[0])).body, "the policies")
        loaded = {name: rules(policies=[policies[name]], builtin=False) for name in created}
        for namespace in {case.namespace for case in cases}:
            cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        for case in cases:
            if (name := name_of(case.policy)) not in loaded:
                left_out[f"the API server does not compile {name}"] += 1
                continue
            answer = create_pod(case)
            is_denied = f"with binding '{name}' denied".encode() in answer.body
            if answer.status != 201 and not is_denied:
                left_out["the API server refuses the Pod whatever the policy"] += 1
                continue
            context = [cluster.call("GET", f"/api/v1/namespaces/{case.namespace}").json()]
            manifest = jobset({TEMPLATE: labelled(case), "metadata.namespace": case.namespace})
            verdict = review(manifest, loaded[name], context=context, namespace=case.namespace)
            compared.append(Compared(case, is_denied, bool(verdict.findings)))
    return compared, left_out


def differing(compared):
    return [each for each in compared if each.is_denied_as_pod != each.has_finding_as_jobset]


def test_policies_of_our_own(bare_cluster):
    in_either_format = [native for native, _ in POD_POLICIES if "paramKind" not in native["spec"]]
    policies = [
        each | {"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy"} for each in in_either_format
    ]
    policies += [
        kyverno_policy("in-order", "has(object.spec.volumes)", "size(object.spec.volumes) > 2"),
        kyverno_policy("failing", "object.spec.containers[0].resources.limits.cpu != '1'"),
        kyverno_policy(
            "conditional",
            "variables.all.all(c, !c.image.endsWith(':latest'))",
            variables=[
                {"name": "all", "expression": "object.spec.containers + object.spec.?initContainers.orValue([])"}
            ],
            matchConditions=[{"name": "by-a-job", "expression": "object.metadata.ownerReferences[0].kind == 'Job'"}],
        ),
    ]
    cases = [Case(policy, each, name) for policy in policies for each in POD_TEMPLATES for name in ("default", "prod")]
    compared, left_out = compare(bare_cluster, cases)
    assert (differing(compared), left_out) == ([], {})
    assert len({(name_of(each.case.policy), each.is_denied_as_pod) for each in compared}) == 2 * len(policies)


def test_the_webhook_denies_excepts_and_keeps_to_a_namespace(gate, ns):
    net = "!object.spec.?hostNetwork.orValue(false)"
    exception = kyverno_exception("rdma", "net", "object.metadata.name.startsWith('rdma-')")
    elsewhere = kyverno_policy("never", "false", namespace="elsewhere")
    here = kyverno_policy("pid", "!has(object.spec.hostPID)", namespace=ns.name, validationActions=["Warn"])
    gate.configure(policies=[kyverno_policy("net", net), exception, elsewhere, here])
    denied(ns.apply(jobset({f"{POD}.hostNetwork": True})), "[net/validations[0]]")
    clean(ns.apply(jobset({f"{POD}.hostNetwork": True}, name="rdma")))
    admitted(ns.apply(jobset({f"{POD}.hostPID": True})), f"{ns.name}/pid")


def documents_in(file):
    with contextlib.suppress(yaml.YAMLError):
        yield from (each for each in yaml.safe_load_all(file.read_text()) if type(each) is dict)


def is_for_new_pods(policy):
    rule_list = at(policy, "spec.matchConstraints.resourceRules")
    return any("pods" in rule["resources"] and {"CREATE", "*"} & set(rule["operations"]) for rule in rule_list)


def sample_cases(policy, folder):
    """The Pods in the library's own tests of the policy, each once."""
    cases = {}
    for pod in (each for file in sorted(folder.glob(".*-test/*.y*ml")) for each in documents_in(file)):
        if pod.get("kind") == "Pod" and at(pod, "spec.containers"):
            metadata = {key: at(pod, f"metadata.{key}") for key in ("labels", "annotations")}
            template = {"metadata": {key: value for key, value in metadata.items() if value}, "spec": pod["spec"]}
            case = Case(policy, template, at(pod, "metadata.namespace") or "default")
            cases[json.dumps(case[1:], sort_keys=True, default=str)] = case
    return list(cases.values())


@pytest.mark.skipif("KYVERNO_POLICIES" not in os.environ, reason="KYVERNO_POLICIES names no copy of kyverno/policies")
def test_kyvernos_library(bare_cluster):
    files = sorted(Path(os.environ["KYVERNO_POLICIES"]).glob("*-vpol/**/*.yaml"))
    found = [(file, each) for file in files if not file.parent.name.startswith(".") for each in documents_in(file)]
    found = [(file, policy) for file, policy in found if policy.get("kind") == "ValidatingPolicy"]
    cases, refused = [], 0
    for number, (file, policy) in enumerate(found):
        try:
            load(Sources([str(file)], builtin=False))
        except InputErrors as raised:
            assert all("library is not part of Kubernetes' CEL" in str(error) for error in raised.errors)
            refused += 1
            continue
        if is_for_new_pods(policy):
            # The library has some names twice.
            policy = edit(policy, {"metadata.name": f"{number}-{name_of(policy)}"[:63].rstrip("-")})
            cases += sample_cases(policy, file.parent) + [Case(policy, each) for each in POD_TEMPLATES]
    compared, left_out = compare(bare_cluster, cases)
    policies = {name_of(each.case.policy) for each in compared}
    wrong = Counter((name_of(each.case.policy), each.is_denied_as_pod) for each in differing(compared))
    denials = sum(each.is_denied_as_pod for each in compared)
    print(f"\n{len(found) - refused} of {len(found)} load; {len(policies)} compared; left out: {dict(left_out)}")
    print(f"{len(compared) - wrong.total()} of {len(compared)} verdicts agree; the API server denies {denials}")
    print(f"differing, with whether the API server denies: {dict(wrong)}")
    assert 0 < denials < len(compared)
    assert wrong.total() <= 0.03 * len(compared)
    assert len({name for name, _ in wrong}) <= 0.03 * len(policies)
