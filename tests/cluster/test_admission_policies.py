"""The same ValidatingAdmissionPolicies in the API server and then in traingate, behind the same requests."""

import contextlib
import json
import re

import pytest

from sandbox.processes import wait_for
from sandbox.server import Server
from tests.cluster.admission_policies import JOBSET_POLICIES, JOBSETS, JUDGED_BY, PARAMS, POD_POLICIES, POD_TEMPLATES
from tests.cluster.harness import clean, denied
from tests.kube.go_samples import SAMPLES, template_with
from tests.manifests import admission_policy, at, edit, jobset
from tests.reviewing import workload_of
from webhook.kube.diff import json_patch
from webhook.workload.dependents import first_pod

NAMESPACES = {"default": {}, "prod": {"tier": "prod"}}
LABEL = f"metadata.labels.{JUDGED_BY}"
TEMPLATE = "spec.replicatedJobs[0].template.spec.template"
DOCUMENTS = [*PARAMS, *(document for pair in JOBSET_POLICIES + POD_POLICIES for document in pair)]
JOBSET_NAMES, POD_NAMES = ([at(pair[0], "metadata.name") for pair in some] for some in (JOBSET_POLICIES, POD_POLICIES))
JOBSETS_IN = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/{}/jobsets".format


def as_pod(template):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1"}
    return edit(template, {"metadata.name": "pod", "metadata.ownerReferences": [owner]})


def outcome(answer):
    """Each side words a runtime error in its own way, so only that there was one is compared."""
    assert answer.status in (200, 201, 403, 422), answer.body
    warnings = [text for text in answer.headers.get_all("Warning") or () if "binding" in text]
    texts = [answer.json()["message"]] if answer.status >= 400 else warnings
    assert all("binding" in text for text in texts), texts
    pattern = r"(?:denied request:|with binding '[^']*':|, binding [\w-]+\])(?: \S+: pods of replicated job \S+)? (.*)"
    messages = [re.search(pattern, text)[1] for text in texts[:1]]
    return answer.status, [re.split(r"resulted in error|; add the| \(the first of", message)[0] for message in messages]


def verdicts(cluster, pods_as_jobsets):
    client, headers = cluster.connect()
    alice, found = headers | {"Impersonate-User": "alice"}, {name: [] for name in JOBSET_NAMES + POD_NAMES}
    with contextlib.closing(client):
        for namespace in NAMESPACES:
            path = JOBSETS_IN(namespace)
            stored = client.call("GET", f"{path}/stored", None, headers).json()
            for name in JOBSET_NAMES:
                writes = [("POST", path, manifest) for manifest in JOBSETS]
                writes += [("PUT", f"{path}/stored", edit(stored, {"spec.suspend": to})) for to in (None, True)]
                for method, url, manifest in writes:
                    answer = client.call(method, f"{url}?dryRun=All", edit(manifest, {LABEL: name}), alice)
                    found[name].append(outcome(answer))
            for name in POD_NAMES:
                for template in (edit(template, {LABEL: name}) for template in POD_TEMPLATES):
                    url = path if pods_as_jobsets else f"/api/v1/namespaces/{namespace}/pods"
                    manifest = jobset({TEMPLATE: template}) if pods_as_jobsets else as_pod(template)
                    found[name].append(outcome(client.call("POST", f"{url}?dryRun=All", manifest, headers)))
    return found


@pytest.fixture(scope="module")
def both_sides(bare_cluster):
    cluster = bare_cluster
    for name, labels in NAMESPACES.items():
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        cluster.kubectl("create", "-n", name, given=jobset(name="stored"))

    def last_policy_is(in_force):
        probe = as_pod(edit(POD_TEMPLATES[0], {LABEL: POD_NAMES[-1]}))
        return (cluster.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", probe).status != 201) == in_force

    def params_are_read():
        probe = edit(JOBSETS[2], {LABEL: "selected-params"})
        return cluster.call("POST", JOBSETS_IN("default") + "?dryRun=All", probe).status == 201

    cluster.kubectl("create", given=DOCUMENTS)
    wait_for(lambda: last_policy_is(True) and params_are_read(), "the policies")
    native = verdicts(cluster, pods_as_jobsets=False)
    cluster.kubectl("delete", "--wait=false", given=DOCUMENTS)
    wait_for(lambda: last_policy_is(False), "the policies to go")

    (file := cluster.folder / "policies.json").write_text("\n".join(map(json.dumps, DOCUMENTS)))
    with Server(cluster.folder, f"--kubeconfig={cluster.kubeconfig}", "--no-builtin", f"--policies={file}") as server:
        server.register(cluster)
        return native, verdicts(cluster, pods_as_jobsets=True)


@pytest.mark.parametrize("name", JOBSET_NAMES + POD_NAMES)
def test_status_and_message_are_the_api_servers(both_sides, name):
    native, ours = (side[name] for side in both_sides)
    assert ours == native
    has_one_outcome = name in ("audits", "absent-param", "optional-param")
    assert len({bool(messages) for _, messages in native}) == 2 - has_one_outcome


@pytest.mark.parametrize("template", POD_TEMPLATES)
def test_a_projected_pod_has_the_api_servers_defaults(bare_cluster, template):
    real = bare_cluster.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", as_pod(template)).json()
    workload = workload_of(jobset({TEMPLATE: template}))
    ours = first_pod(workload, workload.pod_sets[0], "default")
    # From the ServiceAccount admission plugin, which the test cluster runs without.
    account = {"serviceAccountName": "default", "serviceAccount": "default"}
    assert json_patch(ours["spec"], real["spec"] | account) == []
    assert ours["status"] == real["status"]


@pytest.mark.parametrize(("changes", "path", "expected"), SAMPLES.values(), ids=SAMPLES)
def test_the_samples_of_gos_round_trip_are_the_api_servers(bare_cluster, changes, path, expected):
    answer = bare_cluster.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", as_pod(template_with(changes)))
    assert answer.status == 201, answer.body
    assert at(answer.json(), path) == expected


def test_a_policy_in_a_folder_takes_its_params_from_the_cluster(gate, ns):
    config_maps = {"apiVersion": "v1", "kind": "ConfigMap"}
    binding = {"paramRef": {"name": "limits", "parameterNotFoundAction": "Deny"}}
    narrow = "object.spec.replicatedJobs.all(j, j.template.spec.parallelism <= int(params.data.pods))"
    gate.configure(policies=admission_policy("narrow", narrow, binding=binding, paramKind=config_maps))
    denied(ns.apply(jobset(), "--dry-run=server"), "no params found")
    limits = config_maps | {"metadata": {"name": "limits"}, "data": {"pods": "1"}}
    clean(ns.apply(limits, user=None))
    denied(ns.apply(jobset(), "--dry-run=server"), "failed expression")
    clean(ns.apply(limits | {"data": {"pods": "2"}}, user=None))
    wait_for(lambda: ns.apply(jobset(), "--dry-run=server").returncode == 0, "the new limit")
