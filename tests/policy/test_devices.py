"""GPUs that pods claim, under a cap and in a queue."""

import pytest

from tests.hardware import claim_template
from tests.manifests import POD, edit
from tests.queues import cluster_queue, in_namespace, kueue_object, pod_set, queue_findings, queued
from tests.reviewing import review, rules, summary

CAPPED = rules({"policies": {"gpu-cap": {"enabled": True, "params": {"maximum": 16}}}})
FROM_TEMPLATE = [{"name": "g", "resourceClaimTemplateName": "devices"}]


def job(claims=FROM_TEMPLATE, pods=4, resources=None):
    return edit(queued(pod_set("w", pods, resources or {}, resourceClaims=claims)), {"metadata.labels": None})


def exactly(device_class="gpu.nvidia.com", **more):
    return {"name": "r", "exactly": {"deviceClassName": device_class} | more}


def device_class(name, **spec):
    return {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def of_driver(name, driver):
    return device_class(name, selectors=[{"cel": {"expression": f"device.driver == '{driver}'"}}])


def outcome(manifest, *context):
    verdict = review(manifest, CAPPED, context=in_namespace(context, "default"))
    return "denied" if "Deny gpu-cap/total" in summary(verdict) else "unchecked" if verdict.unchecked else "passed"


@pytest.mark.parametrize(
    ("request_", "classes", "expected"),
    [
        (exactly(count=4), [], "passed"),
        (exactly(count=5), [], "denied"),
        (exactly("mig.nvidia.com", count=5), [], "denied"),
        ({"name": "r", "deviceClassName": "gpu.amd.com", "count": 5}, [], "denied"),
        ({"name": "r", "firstAvailable": [exactly()["exactly"], exactly(count=8)["exactly"]]}, [], "denied"),
        (exactly(allocationMode="All"), [], "unchecked"),
        (exactly("h100", count=5), [], "unchecked"),
        (exactly("h100", count=5), [of_driver("h100", "gpu.nvidia.com")], "denied"),
        (exactly("h100", count=5), [device_class("h100", extendedResourceName="nvidia.com/gpu")], "denied"),
        (exactly("fast", count=5), [of_driver("fast", "dra.net")], "passed"),
        (exactly("compute-domain-default-channel.nvidia.com", allocationMode="All"), [], "passed"),
    ],
)
def test_four_pods_that_each_claim(request_, classes, expected):
    assert outcome(job(), claim_template("devices", request_), *classes) == expected


def test_a_template_that_cannot_be_found_never_passes_and_hides_no_other_gpus():
    assert outcome(job()) == outcome(job(), claim_template("other", exactly())) == "unchecked"
    assert outcome(job(resources={"limits": {"nvidia.com/gpu": 8}})) == "denied"


def test_a_claim_that_pods_share_counts_once():
    shared = job([{"name": "g", "resourceClaimName": "devices"}])
    for count, expected in ((16, "passed"), (17, "denied")):
        claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "devices"}}
        assert outcome(shared, claim | {"spec": {"devices": {"requests": [exactly(count=count)]}}}) == expected


def test_gpus_that_are_asked_for_by_their_class_count():
    assert outcome(job([], resources={"limits": {"deviceclass.resource.kubernetes.io/gpu.nvidia.com": 8}})) == "denied"


def test_a_missing_device_class_is_reported_at_the_claim():
    context = in_namespace(
        [claim_template("devices", exactly("gpu.nvida.com")), device_class("gpu.nvidia.com")], "default"
    )
    (finding,) = review(job(), rules(), context=context).findings
    assert (finding.rule, finding.field) == ("device-class", f"{POD}.resourceClaims[0].resourceClaimTemplateName")
    assert finding.message.endswith("did you mean 'gpu.nvidia.com'?")


@pytest.mark.parametrize(("pods", "expected"), [(2, []), (3, ["quota"])])
def test_kueue_charges_an_extended_resource_under_the_name_of_its_class(pods, expected):
    mappings = [{"name": "whole-gpus", "deviceClassNames": ["gpu.nvidia.com"]}]
    context = [
        device_class("gpu.nvidia.com", extendedResourceName="nvidia.com/gpu"),
        cluster_queue({"any": {"whole-gpus": 8}}),
        kueue_object("LocalQueue", "team", clusterQueue="research"),
    ]
    manifest = queued(pod_set("w", pods, {"limits": {"nvidia.com/gpu": 4}}))
    mapped = rules({"kueue": {"resources": {"deviceClassMappings": mappings}}})
    assert [finding.rule for finding in queue_findings(manifest, context, mapped)] == expected
    assert queue_findings(manifest, context, rules()) == []
