"""ValidatingAdmissionPolicies that between them use each feature, and objects on both sides of each."""

from tests.manifests import POD, TTL, admission_policy, edit, jobset, requirement, resource_rule

# Each policy is bound only to objects that have its name in this label.
JUDGED_BY = "judged-by"
JOBS = "object.spec.replicatedJobs"
CONTAINERS = [{"name": "all", "expression": f"{JOBS}.map(j, j.template.spec.template.spec.containers[0])"}]
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}
PARAMS = [
    CONFIG_MAP | {"metadata": {"name": name, "namespace": "default", "labels": {"for": "ttl"}}, "data": {"ttl": ttl}}
    for name, ttl in (("loose", "10"), ("tight", "100"))
]
TTL_PARAM = "object.spec.?ttlSecondsAfterFinished.orValue(0) >= int(params.data.ttl)"


def bound(name, *expressions, actions=("Deny",), params=None, namespaces=None, **spec):
    selectors = {"objectSelector": {"matchLabels": {JUDGED_BY: name}}, "namespaceSelector": namespaces or {}}
    binding = {"matchResources": selectors, "validationActions": list(actions)}
    if params:
        binding["paramRef"] = {"namespace": "default", "parameterNotFoundAction": "Deny"} | params
        spec["paramKind"] = CONFIG_MAP
    return admission_policy(name, *expressions, binding=binding, **spec)


def on_pods(name, *expressions, **spec):
    return bound(name, *expressions, on=("", "pods"), **spec)


JOBSET_POLICIES = [
    bound("presence", f"has(object.{TTL})"),
    bound("missing-key", f"object.{TTL} > 60"),
    bound("ignored-error", f"object.{TTL} > 60", failurePolicy="Ignore"),
    bound("warns", {"expression": f"has(object.{TTL})", "message": "set a TTL"}, actions=["Warn"]),
    bound("audits", "false", actions=["Audit"]),
    bound("reason", {"expression": "!object.spec.?suspend.orValue(false)", "reason": "Forbidden"}),
    bound(
        "message",
        {"expression": f"{JOBS}[0].replicas == 1", "messageExpression": f"'has %d'.format([{JOBS}[0].replicas])"},
        {"expression": f"has(object.{TTL})", "messageExpression": "string(object.absent)", "message": "fell back"},
    ),
    bound("variables", "variables.all.all(c, c.image.split(':')[1] != 'latest')", variables=CONTAINERS),
    bound(
        "quantities",
        "variables.all.all(c, !quantity(c.?resources.?limits.?memory.orValue('0')).isGreaterThan(quantity('1Gi')))",
        variables=CONTAINERS,
    ),
    bound("semver", "variables.all.all(c, isSemver(c.image.split(':')[1], true))", variables=CONTAINERS),
    bound("two-variables", "object.metadata.labels.all(k, v, !format.dns1123Label().validate(v).hasValue())"),
    bound(
        "addresses",
        "cidr('10.0.0.0/8').containsIP(url(object.metadata.?annotations.?to.orValue('//')).getHostname())",
    ),
    bound("condition", "false", matchConditions=[{"name": "a", "expression": f"{JOBS}[0].replicas > 1"}]),
    bound("failing-condition", "true", matchConditions=[{"name": "a", "expression": f"object.{TTL} > 0"}]),
    bound("named-param", TTL_PARAM, params={"name": "loose"}),
    bound("selected-params", TTL_PARAM, params={"selector": {"matchLabels": {"for": "ttl"}}}),
    bound("absent-param", TTL_PARAM, params={"name": "absent"}, actions=["Warn"]),
    bound("optional-param", TTL_PARAM, params={"name": "absent", "parameterNotFoundAction": "Allow"}),
    bound("namespace-object", "namespaceObject.metadata.labels[?'tier'].orValue('') == 'prod'"),
    bound("namespace-selector", "false", namespaces={"matchExpressions": [requirement("tier", "In", "prod")]}),
    bound(
        "excluded-name",
        "false",
        match={"excludeResourceRules": [resource_rule("*", "jobsets", resourceNames=["plain"])]},
    ),
    bound("request", "request.userInfo.username == 'alice' && request.dryRun && request.name.startsWith('p')"),
    bound("authorizer", "authorizer.requestResource.check(has(object.spec.suspend) ? 'use' : 'get').allowed()"),
    bound("old-object", "oldObject == null || oldObject.spec.?suspend == object.spec.?suspend"),
]
JOBSETS = [
    jobset(name="plain"),
    jobset({TTL: 30, "metadata.annotations.to": "https://10.1.2.3:80/x", "metadata.labels.team": "A_b"}, "short"),
    jobset({TTL: 600, "spec.suspend": True, "metadata.annotations.to": "https://11.0.0.1"}, "paused"),
    jobset(
        {
            "spec.replicatedJobs[0].replicas": 3,
            f"{POD}.containers[0]": {"name": "a", "image": "a:latest", "resources": {"limits": {"memory": "1025Mi"}}},
        },
        "large",
    ),
]

EACH = "object.spec.containers.all(c, {})".format
POD_POLICIES = [
    on_pods("privileged", EACH("!c.?securityContext.?privileged.orValue(false)")),
    on_pods("host-path", "object.spec.?volumes.orValue([]).all(v, !has(v.hostPath))"),
    on_pods("pull-policy", EACH("c.imagePullPolicy == 'Always'")),
    on_pods("requests", EACH("has(c.resources.requests) && c.resources.requests.cpu == '500m'")),
    on_pods("host-ports", EACH("c.?ports.orValue([]).all(p, p.protocol == 'TCP' && !has(p.hostPort))")),
    on_pods("dns", "object.spec.dnsPolicy == 'ClusterFirst'"),
    on_pods("labelled", "'team' in object.metadata.labels && object.metadata.ownerReferences[0].kind == 'Job'"),
    on_pods("pod-namespace", "object.metadata.namespace == request.namespace && request.namespace == 'prod'"),
    on_pods("quality", "object.status.qosClass == 'Guaranteed'"),
]

_PLAIN = {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "registry:5000/a:1"}]}}
_FIRST, _PROBE = "spec.containers[0]", {"httpGet": {"port": 80}, "initialDelaySeconds": 0}
_FIELD = {"fieldRef": {"fieldPath": "metadata.name"}}
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
POD_TEMPLATES = [
    edit(_PLAIN, changes)
    for changes in (
        {},
        {f"{_FIRST}.image": "registry:5000/a", "metadata.labels.team": "ml", "spec.dnsPolicy": "Default"},
        {f"{_FIRST}.image": "a@sha256:" + "0" * 64, f"{_FIRST}.securityContext.privileged": True},
        {f"{_FIRST}.resources.limits": {"cpu": "0.5", "memory": "1024Mi", "nvidia.com/gpu": 8}},
        {f"{_FIRST}.resources": {"limits": {"cpu": 2}, "requests": {"cpu": "1500m", "memory": "1.5Gi"}}},
        {f"{_FIRST}.ports": [{"containerPort": 80}], "spec.hostNetwork": True, "spec.hostPID": False},
        {f"{_FIRST}.ports": [{"containerPort": 80}], f"{_FIRST}.args": [], "spec.nodeSelector": {}},
        {f"{_FIRST}.livenessProbe": _PROBE, f"{_FIRST}.startupProbe": {"grpc": {"port": 1}}},
        {f"{_FIRST}.lifecycle.preStop.httpGet.port": 80, f"{_FIRST}.securityContext.runAsNonRoot": False},
        {f"{_FIRST}.env": [{"name": "A", "value": ""}, {"name": "B", "valueFrom": _FIELD}]},
        {f"{_FIRST}.env": [{"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}]},
        {"spec.initContainers": [{"name": "i", "image": "i:latest", "resources": {"limits": {"cpu": 1}}}]},
        {"spec.tolerations": [{"operator": "Exists"}], "spec.terminationGracePeriodSeconds": 0},
        {"spec.tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]},
        {
            f"{_FIRST}.volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": False}],
            "spec.serviceAccountName": "default",
            "spec.volumes": [
                {"name": "a"},
                {"name": "b", "hostPath": {"path": "/"}},
                {"name": "c", "secret": {"secretName": "c"}},
                {"name": "d", "configMap": {"name": "d", "optional": False}},
                {"name": "e", "downwardAPI": {"items": [{"path": "e"} | _FIELD]}},
                {"name": "f", "projected": {"sources": [{"serviceAccountToken": {"path": "f"}}]}},
                {"name": "g", "ephemeral": {"volumeClaimTemplate": {"spec": _CLAIM}}},
                {"name": "h", "emptyDir": {"medium": "Memory", "sizeLimit": "2048Mi"}},
                {"name": "i", "iscsi": {"targetPortal": "a", "iqn": "iqn.2001-04.com.example:a", "lun": 0}},
                {"name": "j", "rbd": {"monitors": ["a"], "image": "a"}},
                {
                    "name": "k",
                    "scaleIO": {"gateway": "a", "system": "a", "volumeName": "a", "secretRef": {"name": "a"}},
                },
                {"name": "l", "azureDisk": {"diskName": "a", "diskURI": "https://a.blob.core.windows.net/a/a.vhd"}},
            ],
        },
    )
]
