"""What traingate says that the kubelet cannot start, against the kubelet."""

import json

from sandbox import ROOT
from sandbox.node import images
from sandbox.node.cluster import NodeCluster
from sandbox.processes import wait_for
from tests.manifests import at, edit
from tests.more_kinds import ALL_ON
from tests.reviewing import review, rules

IMAGE = "localhost/python:base"
SCRIPTS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "scripts"},
    "data": {"run": "#!/bin/sh\ntrue\n"},
}
MOUNTED = {
    "volumes": [{"name": "v", "configMap": {"name": "scripts"}}],
    "containers[0].volumeMounts": [{"name": "v", "mountPath": "/cfg"}],
}
SCRIPT = MOUNTED | {"containers[0].command": ["/cfg/run"]}
SUBPATH = SCRIPT | {"containers[0].volumeMounts": [{"name": "v", "mountPath": "/cfg/run", "subPath": "run"}]}
PROJECTED = SCRIPT | {"volumes": [{"name": "v", "projected": {"sources": [{"configMap": {"name": "scripts"}}]}}]}
ROOT_USER = {"securityContext": {"runAsNonRoot": True, "runAsUser": 0}}
DIGEST = "a" * 64

# Changes to a pod that ends at once. Those of the second list let it start, or at least try to pull its image.
BAD_IMAGES = [
    "corp.example/Team/train:v1",
    "train:",
    "train:v1:v2",
    "train:-v1",
    "train@sha256:abc",
    "a//b",
    "a/b-",
    "${IMAGE}",
]
BAD_IMAGES += [
    "https://corp.example/train",
    "a b",
    DIGEST,
    f"train:{'v' * 129}",
    "corp.example:port/train",
    "a___b",
    "/train",
]
GOOD_IMAGES = [
    "Corp.Example/train:V1",
    "localhost:5000/a__b/c--d.e",
    f"train:v1@sha256:{DIGEST}",
    "my_org/train",
    "[::1]:5000/a",
]
REFUSED = [
    *({"containers[0].image": image} for image in BAD_IMAGES),
    ROOT_USER,
    {"securityContext": {"runAsUser": 0}, "containers[0].securityContext": {"runAsNonRoot": True}},
    SCRIPT,
    SUBPATH,
    PROJECTED,
    MOUNTED | {"containers[0].command": ["./run"], "containers[0].workingDir": "/cfg"},
    *({"containers[0].resources.limits.memory": amount} for amount in ("512m", "512", "64000")),
]
STARTED = [
    *({"containers[0].image": image} for image in GOOD_IMAGES),
    ROOT_USER | {"containers[0].securityContext": {"runAsUser": 1000}},
    ROOT_USER | {"containers[0].securityContext": {"runAsNonRoot": False}},
    SCRIPT | {"volumes[0].configMap.defaultMode": 0o755},
    SCRIPT | {"volumes[0].configMap.items": [{"key": "run", "path": "run", "mode": 0o555}]},
    MOUNTED | {"containers[0].command": ["sh", "/cfg/run"]},
    {"containers[0].resources.limits.memory": "512Mi"},
    {"containers[0].resources.limits.memory": "1288490188800m"},
]
_FAILURES = {
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "StartError",
    "OOMKilled",
}


def pod_spec(changes):
    container = {"name": "main", "image": IMAGE, "imagePullPolicy": "Never", "command": ["true"]}
    return edit({"restartPolicy": "Never", "containers": [container]}, changes)


def fate(cluster, name):
    """Whether the kubelet could start the pod, or None while that is open."""
    state = at(
        cluster.call("GET", f"/api/v1/namespaces/default/pods/{name}").json(), "status.containerStatuses[0].state"
    )
    reason = at(state, "waiting.reason") or at(state, "terminated.reason")
    if reason in ("Completed", "ErrImageNeverPull"):
        return "started"
    events = cluster.call("GET", f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name%3D{name}")
    # With so little memory, the pod's token cannot be written, or its sandbox cannot be made.
    failures = [(event["reason"], event["message"]) for event in events.json()["items"]]
    is_starved = any(reason == "FailedCreatePodSandBox" or "no space left" in message for reason, message in failures)
    return "refused" if reason in _FAILURES or is_starved else None


def test_a_pod_gets_a_certain_finding_if_and_only_if_the_kubelet_cannot_start_it(tmp_path):
    specs = list(map(pod_spec, REFUSED + STARTED))
    images.download(ROOT)
    with NodeCluster(tmp_path) as cluster:
        cluster.kubectl("create", given=SCRIPTS)
        for number, spec in enumerate(specs):
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"p{number}"}, "spec": spec}
            assert cluster.call("POST", "/api/v1/namespaces/default/pods", pod).status == 201
        fates = [
            wait_for(lambda n=number: fate(cluster, f"p{n}"), json.dumps(specs[number]), 240)
            for number in range(len(specs))
        ]
    assert fates == ["refused"] * len(REFUSED) + ["started"] * len(STARTED)

    strict = rules(ALL_ON | {"cannotStart": "Deny"})
    jobs = [
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": {"template": {"spec": spec}}}
        for spec in specs
    ]
    said = [[finding.action for finding in review(job, strict).findings if finding.policy != "launch"] for job in jobs]
    assert said == [["Deny"]] * len(REFUSED) + [[]] * len(STARTED)
