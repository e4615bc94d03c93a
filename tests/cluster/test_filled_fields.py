"""Whatever a real API server adds to an object must be something that `check` adds, or knows that it may lack."""

import json

import pytest

from webhook.crds.builtin_kinds import may_be_filled_in, with_builtin_defaults

POD = {"containers": [{"name": "a", "image": "a", "ports": [{"containerPort": 80}]}]}
LABELS = {"app": "a"}
REPLICATED = {"selector": {"matchLabels": LABELS}, "template": {"metadata": {"labels": LABELS}, "spec": POD}}
JOB = {"template": {"spec": POD | {"restartPolicy": "Never"}}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
BINDING = {"roleRef": {"kind": "ClusterRole", "name": "a"}, "subjects": [{"kind": "User", "name": "a"}]}
BALANCED = {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "sessionAffinity": "ClientIP"}
RBAC = "rbac.authorization.k8s.io/v1"
OBJECTS = [
    ("v1", "Pod", {"spec": POD}),
    ("v1", "ConfigMap", {}),
    ("v1", "ServiceAccount", {}),
    ("v1", "Secret", {"stringData": {"a": "b"}}),
    ("v1", "Namespace", {}),
    ("v1", "Service", {"spec": {"ports": [{"port": 80}]}}),
    ("v1", "Service", {"spec": {"ports": [{"port": 80}]} | BALANCED}),
    ("v1", "PersistentVolumeClaim", {"spec": CLAIM | {"dataSource": {"kind": "PersistentVolumeClaim", "name": "b"}}}),
    ("apps/v1", "Deployment", {"spec": REPLICATED}),
    ("apps/v1", "Deployment", {"spec": REPLICATED | {"strategy": {"rollingUpdate": {}}}}),
    ("apps/v1", "DaemonSet", {"spec": REPLICATED}),
    ("apps/v1", "ReplicaSet", {"spec": REPLICATED}),
    (
        "apps/v1",
        "StatefulSet",
        {"spec": REPLICATED | {"volumeClaimTemplates": [{"metadata": {"name": "a"}, "spec": CLAIM}]}},
    ),
    ("batch/v1", "Job", {"spec": JOB}),
    ("batch/v1", "Job", {"spec": {"template": JOB["template"] | {"metadata": {"labels": LABELS}}}}),
    ("batch/v1", "CronJob", {"spec": {"schedule": "@daily", "jobTemplate": {"spec": JOB}}}),
    (RBAC, "Role", {}),
    (RBAC, "ClusterRole", {}),
    (RBAC, "RoleBinding", BINDING),
    (RBAC, "ClusterRoleBinding", BINDING),
    (
        "networking.k8s.io/v1",
        "Ingress",
        {"spec": {"defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}}},
    ),
    ("networking.k8s.io/v1", "NetworkPolicy", {"spec": {"ingress": [{"ports": [{"port": 80}]}]}}),
]


def added_names(ours, theirs):
    if type(ours) is dict and type(theirs) is dict:
        yield from theirs.keys() - ours.keys()
        for key in theirs.keys() & ours.keys():
            yield from added_names(ours[key], theirs[key])
    elif type(ours) is list and type(theirs) is list:
        for own, other in zip(ours, theirs, strict=False):
            yield from added_names(own, other)


@pytest.mark.parametrize(("version", "kind", "fields"), OBJECTS, ids=[kind for _, kind, _ in OBJECTS])
def test_no_field_that_the_api_server_adds_is_taken_to_be_missing(bare_cluster, version, kind, fields):
    manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": "a", "namespace": "default"}} | fields
    made = bare_cluster.kubectl("create", "--dry-run=server", "-o=json", given=manifest)
    added = set(added_names(with_builtin_defaults(manifest), json.loads(made.stdout)))
    assert "uid" in added
    assert [name for name in added if not may_be_filled_in(manifest, name, is_in_metadata=False)] == []
    assert not may_be_filled_in(manifest, "securityContext", is_in_metadata=False)
