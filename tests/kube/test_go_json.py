"""A Pod policy sees a pod template as Go writes it back."""

import pytest

from tests.kube.go_samples import SAMPLES, template_with
from tests.manifests import POD, admission_policy, at, jobset
from tests.reviewing import review, rules, summary
from webhook.kube.pods import with_pod_defaults


@pytest.mark.parametrize(("changes", "path", "expected"), SAMPLES.values(), ids=SAMPLES)
def test_a_pod_keeps_and_drops_what_go_does(changes, path, expected):
    assert at(with_pod_defaults(template_with(changes)), path) == expected


@pytest.mark.parametrize(("value", "found"), [("", []), ("Bearer a", ["Deny headers/validations[0]"])])
def test_a_pod_policy_can_read_an_empty_header(value, found):
    no_tokens = (
        "object.spec.containers.all(c, "
        "c.?readinessProbe.?httpGet.?httpHeaders.orValue([]).all(h, !h.value.startsWith('Bearer ')))"
    )
    in_force = rules(policies=admission_policy("headers", no_tokens, on=("", "pods")), builtin=False)
    probe = {"httpGet": {"port": 80, "httpHeaders": [{"name": "Accept", "value": value}]}}
    assert summary(review(jobset({f"{POD}.containers[0].readinessProbe": probe}), in_force)) == found
