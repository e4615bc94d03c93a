"""The policy pack, a platform's policies and a tenant's, in the settings that they go through in a life."""

import functools
from typing import NamedTuple

from sandbox import ROOT
from tests import manifests, reviewing
from tests.stateful.cluster import NAMESPACE
from tests.stateful.kinds import OPTIONAL

MOST_GPUS, LEAST_GPUS, LEAST_TTL = 6, 3, 600
DEFAULT_TTL, DEFAULT_DEADLINE, RESTARTS = 604800, 1209600, 10
FORBIDDEN_SECRET = "mlrun-auth-secrets.x"
ALLOWED_REGISTRY = "a.example.com"
# An exception lets this user break every rule but `access` and the tenant's.
EXEMPT = "lead"
TENANTS_RULE = "experiment"
RULES = (
    *("gpu-cap", "least-gpus", "large-needs-approval", "no-latest", "allowed-registries", "forbidden-secrets"),
    *("required-labels", "ttl", "access", TENANTS_RULE),
)


class Mutations(NamedTuple):
    mirror: str | None = None
    # Whether `shared-memory`, `default-time-limits` and `spot-restarts` are on.
    has_defaults: bool = False
    mode: str = "none"
    # The tenant's policy sets the variable PROJECT to this. If it is `secret`, the value comes from a Secret.
    project: str | None = None
    # A policy with `operations: [CREATE]` sets the variable COHORT to this.
    cohort: str | None = None
    # Whether `default-queue` and `owner` are on.
    queues: bool = False
    # Whether the tenant's policy gives a LeaderWorkerSet that has no replicas one.
    keeps_one_replica: bool = False
    # A MutatingAdmissionPolicy for Pods sets the variable SITE to this, and Kyverno's MutatingPolicy appends ZONE.
    site: str | None = None

    def __str__(self):
        return ", ".join(f"{name}={value}" for name, value in self._asdict().items() if value)


_FIRST = Mutations("a.example.com", True, "constrain", "nlp", "spring")
_SECOND = Mutations("b.example.com", False, "allow", "vision", "autumn")
# A life moves among the settings of one line. Each setting takes time to load, so there are few.
SETTINGS = [
    [Mutations(), _FIRST, _SECOND],
    [Mutations(), _FIRST, Mutations("a.example.com", True, "prevent", "secret")],
    [_FIRST._replace(queues=True, keeps_one_replica=True), _SECOND._replace(queues=True, keeps_one_replica=True)],
]
# The release does not load others' mutating policies.
if hasattr(manifests, "mutating_policy"):
    SETTINGS.append([Mutations(), _FIRST._replace(site="north"), _SECOND._replace(site="south")])


def variable(name, value):
    source = {"valueFrom": {"secretKeyRef": {"name": "db", "key": "name"}}} if value == "secret" else {"value": value}
    return {"name": name} | source


def _policy(name, is_tenants=False, **spec):
    kind, place = ("NamespacedPolicy", {"namespace": NAMESPACE}) if is_tenants else ("Policy", {})
    metadata = {"name": name} | place
    return {"apiVersion": "traingate.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": {"kinds": ["*"]} | spec}


def _setting(name, value):
    return [{"name": "set", "forEach": "workload.containers", "defaults": repr({"env": [variable(name, value)]})}]


def _policies(mutations, in_force):
    label = "object.metadata.?labels.?{}.hasValue()".format
    checks = {
        "least-gpus": {"expression": f"workload.gpus >= {LEAST_GPUS}"},
        "large-needs-approval": {"expression": f"workload.gpus <= {MOST_GPUS} || {label('approved')}"},
        TENANTS_RULE: {"expression": label("experiment"), "fieldPath": "'metadata.labels.experiment'"},
    }
    for name, check in checks.items():
        is_a_job = [{"name": "is-a-job", "expression": "!workload.isTemplate"}]
        spec = {"enabled": name in in_force, "matchConditions": is_a_job, "validations": [{"name": "holds"} | check]}
        yield _policy(name, name == TENANTS_RULE, **spec)
    if mutations.project:
        yield _policy("project", is_tenants=True, mutations=_setting("PROJECT", mutations.project))
    if mutations.cohort:
        yield _policy("cohort", operations=["CREATE"], mutations=_setting("COHORT", mutations.cohort))
    if mutations.site:
        yield from _others_policies(mutations.site)
    if mutations.keeps_one_replica:
        patch = "object.spec.replicas < 1 ? [JSONPatch{op: 'replace', path: '/spec/replicas', value: 1}] : []"
        yield _policy(
            "one", is_tenants=True, kinds=["LeaderWorkerSet"], mutations=[{"name": "one", "jsonPatch": patch}]
        )


def _others_policies(site):
    variables = f"[Object.spec.containers.env{{name: 'SITE', value: '{site}'}}]"
    containers = f"object.spec.containers.map(c, Object.spec.containers{{name: c.name, env: {variables}}})"
    merged = manifests.apply_configuration(f"Object{{spec: Object.spec{{containers: {containers}}}}}")
    yield from manifests.mutating_policy("site", merged, reinvocationPolicy="IfNeeded")
    place = "op: 'add', path: '/spec/containers/0/env"
    made = manifests.json_patch(f"has(object.spec.containers[0].env) ? [] : [JSONPatch{{{place}', value: []}}]")
    yield manifests.kyverno_mutating_policy(
        "zone", made, manifests.json_patch(f"[JSONPatch{{{place}/-', value: {variable('ZONE', site)}}}]")
    )


@functools.cache
def rule_set(mutations, in_force):
    is_on = {rule: rule in in_force for rule in RULES if rule != TENANTS_RULE}
    is_on |= dict.fromkeys(("shared-memory", "default-time-limits", "spot-restarts"), mutations.has_defaults)
    is_on |= {"image-mirror": bool(mutations.mirror), "default-queue": mutations.queues, "owner": mutations.queues}
    policies = {name: {"enabled": enabled} for name, enabled in is_on.items()}
    policies["gpu-cap"]["params"] = {"maximum": MOST_GPUS}
    policies["ttl"]["params"] = {"minimumSeconds": LEAST_TTL}
    policies["allowed-registries"]["params"] = {"allowed": [ALLOWED_REGISTRY]}
    policies["image-mirror"]["params"] = {"mirrors": {"docker.io": mutations.mirror} if mutations.mirror else {}}
    # These lives give any role any count, which the operators refuse for some. The release has no such policy.
    if (ROOT / "policies/operator-structure").exists():
        policies["operator-structure"] = {
            "rules": {rule: {"enabled": False} for rule in ("some-workers", "one-replica")}
        }
    exception = {"namespace": "*", "name": "*", "users": [EXEMPT], "reason": "agreed"}
    config = {
        "workloadKinds": OPTIONAL,
        "policies": policies,
        "preemption": {"providers": ["gke"], "defaultMode": mutations.mode},
        "exceptions": [exception | {"policy": rule} for rule in in_force if rule not in ("access", TENANTS_RULE)],
    }
    return reviewing.rules(config, _policies(mutations, in_force))
