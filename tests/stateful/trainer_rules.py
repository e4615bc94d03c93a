"""What an administrator forbids, said twice: as policies for the product, and in plain Python for the oracle."""

import copy
import functools
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.stateful.upstream import pod_of
from webhook.policy.loading import Sources, load

SPOT = "cloud.google.com/gke-spot"
FORBIDDEN_SECRET = "mlrun-auth-secrets.x"
# Only the administrator may read this one.
PRIVATE_SECRET = "private"
RULES = ("host", "reserved", "zone", "scratch", "tier", "forbidden-secrets", "access", "ttl", "preemption")

_POD_CHECKS = {
    "host": ["!POD.?hostPID.orValue(false)", "POD.?volumes.orValue([]).all(v, !has(v.hostPath))"],
    "reserved": ["POD.?tolerations.orValue([]).all(t, !t.key.startsWith('reserved'))"],
    "zone": ["POD.?tolerations.orValue([]).all(t, t.key != 'gpu') || POD.?nodeSelector.?zone.hasValue()"],
}
_TOLERATIONS = """workload.pods.map(pod, pod.spec.?tolerations.orValue([])
    .map(t, {'name': t.key, 'path': pod.path + '.spec.tolerations'})).flatten()"""


class Breach(NamedTuple):
    rule: str
    detail: str


def breaches(jobset):
    """All that a rule could hold against a JobSet, whether or not that rule is in force."""
    pod = pod_of(copy.deepcopy(jobset))["spec"]
    selector, volumes = pod.get("nodeSelector", {}), pod.get("volumes", ())
    tolerated = [toleration["key"] for toleration in pod.get("tolerations", ())]
    tier = jobset.get("metadata", {}).get("labels", {}).get("tier")
    holds = {
        Breach("host", "hostPID"): pod.get("hostPID"),
        Breach("host", "hostPath"): any("hostPath" in volume for volume in volumes),
        Breach("zone", "a GPU in any zone"): "gpu" in tolerated and "zone" not in selector,
        Breach("scratch", "scratch"): any(volume["name"] == "scratch" for volume in volumes),
        Breach("tier", "gold"): tier == "gold",
        Breach("ttl", "short"): jobset["spec"].get("ttlSecondsAfterFinished", 600) < 600,
        Breach("preemption", "spot"): SPOT in selector or "nodeName" in pod,
    }
    found = {breach for breach, is_there in holds.items() if is_there}
    found |= {Breach("reserved", key) for key in tolerated if key.startswith("reserved")}
    uses = [("pulled", secret["name"]) for secret in pod.get("imagePullSecrets", ())]
    uses += [("mounted", volume["secret"]["secretName"]) for volume in volumes if "secret" in volume]
    rule_about = {FORBIDDEN_SECRET: "forbidden-secrets", PRIVATE_SECRET: "access"}
    return found | {Breach(rule_about[name], use) for use, name in uses}


class Waived(NamedTuple):
    rule: str
    name: str = "*"
    user: str = ""


class Regime(NamedTuple):
    """The policies and the configuration at one time."""

    in_force: frozenset = frozenset()
    exception: Waived | None = None
    # Whether the rules about pods are ValidatingAdmissionPolicies, or traingate's own.
    is_standard: bool = True
    mutates: bool = False
    # The default preemption mode while the rule `preemption`, which makes it `prevent`, is not in force.
    mode: str = "none"

    def permits(self, rule, name, user):
        waived = self.exception
        if waived and waived.rule == rule and waived.name in ("*", name) and waived.user in ("", user):
            return True
        return rule not in self.in_force or (rule == "access" and user == "admin")


def _document(api_version, kind, name, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _native(name, **spec):
    return [_document("traingate.dev/v1alpha1", "Policy", name, spec)]


def _standard(name, group, plural, expressions):
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [plural]}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": e} for e in expressions]}
    version, kind = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [_document(version, kind, name, spec), _document(version, f"{kind}Binding", name, binding)]


def _policies(regime):
    gold = "object.metadata.?labels.?tier.orValue('') != 'gold'"
    documents = _standard("tier", "jobset.x-k8s.io", "jobsets", [gold])
    scratch = "workload.pods.all(pod, pod.spec.?volumes.orValue([]).all(v, v.name != 'scratch'))"
    checks = [{"name": "none", "expression": scratch}]
    documents += _native("scratch", kinds=["JobSet"], operations=["CREATE"], validations=checks)
    for name, expressions in _POD_CHECKS.items():
        if regime.is_standard:
            documents += _standard(name, "", "pods", [e.replace("POD", "object.spec") for e in expressions])
        elif name == "reserved":
            check = {"name": "key", "forEach": _TOLERATIONS, "expression": "!item.name.startsWith('reserved')"}
            documents += _native(name, validations=[check])
        else:
            checks = [
                {"name": f"rule-{index}", "forEach": "workload.pods", "expression": e.replace("POD", "item.spec")}
                for index, e in enumerate(expressions)
            ]
            documents += _native(name, validations=checks)
    patch = "[JSONPatch{op: 'add', path: item.pointer + '/spec/nodeSelector/disk', value: 'ssd'}]"
    mutation = {"name": "disk", "forEach": "workload.pods", "jsonPatch": patch}
    return documents + _native("defaults", kinds=["JobSet", "TrainJob"], enabled=regime.mutates, mutations=[mutation])


@functools.cache
def rule_set(regime):
    switches = {rule: {"enabled": rule in regime.in_force} for rule in RULES if rule != "preemption"}
    switches["ttl"]["params"] = {"minimumSeconds": 600}
    config = {
        "apiVersion": "traingate.dev/v1alpha1",
        "kind": "Config",
        "policies": switches,
        "preemption": {
            "providers": ["gke"],
            "defaultMode": "prevent" if "preemption" in regime.in_force else regime.mode,
        },
    }
    if waived := regime.exception:
        exception = {"policy": waived.rule, "namespace": "*", "name": waived.name, "reason": "agreed"}
        config["exceptions"] = [exception | ({"users": [waived.user]} if waived.user else {})]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        Path(folder, "policies.json").write_text("\n".join(map(json.dumps, _policies(regime))))
        return load(Sources([folder], f"{folder}/config.json", True))
