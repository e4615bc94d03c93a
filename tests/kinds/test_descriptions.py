"""A description is all that the engine needs to know of a kind."""

import pytest

from tests.manifests import FORBIDDEN, GKE, MODE, edit
from tests.more_kinds import ALL_ON, SAMPLES
from tests.reviewing import review, rules
from webhook.cluster.interface import TRAINING_KINDS
from webhook.kinds.loading import FOLDERS, builtin_kinds, optional_kinds
from webhook.kinds.model import Provenance
from webhook.manifests.reading import read_objects
from webhook.policy.checking import checked
from webhook.policy.own_kinds import compile_kind

OPTIONAL = read_objects(FOLDERS[Provenance.OPTIONAL])


@pytest.mark.parametrize("document", OPTIONAL, ids=lambda document: document.value["spec"]["kind"])
def test_each_optional_kind_is_one_that_a_user_could_have_described(document):
    assert compile_kind(checked(document, "workload-kind")).resource in [kind.resource for kind in optional_kinds()]


def test_the_descriptions_name_the_resources_that_the_webhook_is_sent():
    assert {kind.name: kind.resource for kind in builtin_kinds()} == TRAINING_KINDS


@pytest.mark.parametrize("document", OPTIONAL, ids=lambda document: document.value["spec"]["kind"])
def test_a_kind_is_judged_and_mutated_the_same_under_another_name(document):
    """Code that went by the kind's name or group, and not by its description, would treat the two differently."""
    name = document.value["spec"]["kind"]
    sample = SAMPLES[name]
    api_version = f"example.com/{sample.manifest['apiVersion'].partition('/')[2]}"
    identity = {"spec.group": "example.com", "spec.kind": "Other", "spec.plural": "others"}
    description = edit(document.value, identity | {"metadata.name": "others.example.com"})
    rule_set = rules(ALL_ON | GKE, [description])

    mistakes = {"imagePullSecrets": FORBIDDEN, "containers[0].volumeMounts": [{"name": "absent", "mountPath": "/a"}]}
    original = sample.with_changes({MODE: "constrain"} | ({sample.ttl: 30} if sample.ttl else {}), mistakes)
    renamed = original | {"apiVersion": api_version, "kind": "Other"}
    first, second = (review(manifest, rule_set) for manifest in (original, renamed))

    assert {"forbidden-secrets", "pod-structure"} <= {finding.policy for finding in first.findings}
    assert [(f.policy, f.rule, f.field) for f in second.findings] == [
        (f.policy, f.rule, f.field) for f in first.findings
    ]
    assert second.object["spec"] == first.object["spec"] != original["spec"]
