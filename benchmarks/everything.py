"""What "everything on" means: the default policies, the whole pack, and each sort of policy in the cluster."""

import json
from collections.abc import Sequence

from benchmarks.measuring import DATA
from sandbox import ROOT
from sandbox.cluster import Cluster
from webhook.paths import Json

PACK = f"--config={DATA}/pack.yaml"
FLAGS = (PACK, "--cluster-policies")

_RULES = {
    "validations": [
        {"name": "name", "expression": "size(workload.name) < 60"},
        {"name": "host", "forEach": "workload.pods", "expression": "!item.spec.?hostNetwork.orValue(false)"},
    ],
    "mutations": [{"name": "team", "defaults": "{'metadata': {'labels': {'team': request.namespace}}}"}],
}


def _manifest(api_version: str, kind: str, metadata: Json, spec: Json) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _policy_for_pods() -> list[Json]:
    match = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
    rule = {"expression": "object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))"}
    specs: Json = {
        "ValidatingAdmissionPolicy": {"matchConstraints": {"resourceRules": [match]}, "validations": [rule]},
        "ValidatingAdmissionPolicyBinding": {"policyName": "unprivileged", "validationActions": ["Deny"]},
    }
    return [_manifest("admissionregistration.k8s.io/v1", kind, {"name": "unprivileged"}, specs[kind]) for kind in specs]


def install(cluster: Cluster, namespaces: Sequence[str]) -> None:
    """A Policy, a ValidatingAdmissionPolicy for Pods, and a NamespacedPolicy in each of these namespaces."""
    specs = json.loads((ROOT / "charts/traingate/files/crds.json").read_text())
    crds = [_manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", {"name": n}, specs[n]) for n in specs]
    cluster.kubectl("create", given=crds)
    cluster.kubectl("wait", "--for=condition=Established", "crd", *specs)
    version = "traingate.dev/v1alpha1"
    platforms = _manifest(version, "Policy", {"name": "platform"}, {"validations": _RULES["validations"]})
    teams = [_manifest(version, "NamespacedPolicy", {"name": "own", "namespace": each}, _RULES) for each in namespaces]
    cluster.kubectl("create", given=[platforms, *_policy_for_pods(), *teams])
