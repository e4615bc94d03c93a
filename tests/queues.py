"""Kueue's objects for tests to build on, and what the `queue` policy says of a job among them."""

import functools

from tests.reviewing import review, rules

API = "kueue.x-k8s.io/v1beta2"
GPUS = "nvidia.com/gpu"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PODSET = "kueue.x-k8s.io/podset-"


def kueue_object(kind, name, **spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def resource_group(flavors):
    """`flavors` maps each flavor to its resources, and each of those to a quota or to all the fields of one."""
    listed = []
    for flavor, quotas in flavors.items():
        entries = {name: quota if type(quota) is dict else {"nominalQuota": quota} for name, quota in quotas.items()}
        listed.append({"name": flavor, "resources": [{"name": name} | entry for name, entry in entries.items()]})
    return {"coveredResources": list(next(iter(flavors.values()))), "flavors": listed}


def cluster_queue(*groups, name="research", **spec):
    defaults = {"namespaceSelector": {}, "resourceGroups": list(map(resource_group, groups))}
    return kueue_object("ClusterQueue", name, **defaults | spec)


def cohort(name, *groups, **spec):
    return kueue_object("Cohort", name, resourceGroups=list(map(resource_group, groups)), **spec)


def pod_set(name, count, resources, annotations=None, **pod):
    containers = [{"name": "train", "image": "trainer:1", "resources": resources}]
    template = {"metadata": {"annotations": annotations or {}}, "spec": {"containers": containers} | pod}
    return {"name": name, "template": {"spec": {"parallelism": count, "completions": count, "template": template}}}


def queued(*pod_sets, queue="team"):
    metadata = {"name": "llm", "labels": {QUEUE_LABEL: queue}}
    spec = {"replicatedJobs": list(pod_sets)}
    return {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": metadata, "spec": spec}


@functools.cache
def strict_rules():
    """Kueue is known to have its default settings, and what is certain is denied."""
    return rules({"cannotStart": "Deny", "kueue": {"resources": {}}})


def in_namespace(objects, namespace):
    """Only objects of namespaced kinds get it. An empty namespace keeps `review` from giving one to the others."""
    namespaced = (
        "LocalQueue",
        "LimitRange",
        "ResourceClaimTemplate",
        "ResourceClaim",
        "JobSet",
        "TrainJob",
        "TrainingRuntime",
    )
    own = dict.fromkeys(namespaced, namespace)
    return [item | {"metadata": {"namespace": own.get(item["kind"], "")} | item["metadata"]} for item in objects]


def queue_findings(job, context, rule_set=None, namespace="ml", old=None):
    verdict = review(
        job, rule_set or strict_rules(), old, context=in_namespace(context, namespace), namespace=namespace
    )
    return [finding for finding in verdict.findings if finding.policy == "queue"]
