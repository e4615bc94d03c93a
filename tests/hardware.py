"""Nodes in racks and devices to claim, for tests to build on."""

import functools

from sandbox import ROOT
from sandbox.controllers import KUEUE_RESOURCES
from tests.manifests import edit
from tests.reviewing import review, rules

HOST = "kubernetes.io/hostname"
RECORDING = ROOT / "tests/data/kueue-hardware-verdicts.jsonl.xz"


def node(name, labels, taints=(), **allocatable):
    amounts = {"cpu": "64", "memory": "512Gi", "pods": "110"} | {key: str(value) for key, value in allocatable.items()}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name} | labels},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def claim_template(name, *requests):
    spec = {"spec": {"devices": {"requests": list(requests)}}}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": name},
        "spec": spec,
    }


@functools.cache
def _rules():
    return rules({"kueue": {"resources": KUEUE_RESOURCES}})


def reasons_not_to_admit(verdict):
    """What traingate says that is about Kueue's admission. The scheduler's part comes later, and was not recorded."""
    # The job was left to no controller only so that it would make no pods.
    job = edit(verdict["job"], {"spec.managedBy": None})
    findings = review(job, _rules(), context=verdict["context"], namespace=verdict["namespace"]).findings
    is_on_no_node = not verdict["admitted"] and any(
        each.rule == "pod" for each in findings if each.policy == "node-fit"
    )
    return [
        each.message
        for each in findings
        if each.policy in ("queue", "references") or each.rule == "topology" or (is_on_no_node and each.rule == "pod")
    ]


def disagreements(verdicts):
    """The jobs that Kueue admitted and that get a finding, and those that it did not and that get none."""
    said = [(verdict, reasons_not_to_admit(verdict)) for verdict in verdicts]
    false_alarms = [(verdict["namespace"], reasons) for verdict, reasons in said if verdict["admitted"] and reasons]
    misses = [(each["namespace"], each["message"]) for each, reasons in said if not each["admitted"] and not reasons]
    return false_alarms, misses
