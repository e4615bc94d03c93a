"""Trainer's apply replaces an atomic field whole, so what a mutation added to one would be lost in an outage."""

import pytest

from sandbox import crds
from tests.manifests import RUNTIME_POD, policy, runtime, trainjob
from webhook.kube.list_keys import ATOMIC_FIELDS
from webhook.manifests.reading import read_all

ITEM = "{'name': 'b', 'value': '2'}"
PROBE = {"httpGet": {"port": 80, "httpHeaders": [{"name": "a", "value": "1"}]}}


@pytest.mark.parametrize(
    ("own", "path", "value", "holds"),
    [
        ({"dnsConfig.options": [{"name": "a"}]}, "dnsConfig/options/-", ITEM, False),
        ({"dnsConfig.options": [{"name": "a"}]}, "dnsConfig/options/0/value", "'1'", False),
        ({"containers[0].livenessProbe": PROBE}, "containers/0/livenessProbe/httpGet/httpHeaders/-", ITEM, False),
        ({"dnsConfig.searches": ["a"]}, "dnsConfig/options", f"[{ITEM}]", True),
        ({"containers[0].livenessProbe": PROBE}, "containers/0/livenessProbe/periodSeconds", "5", True),
    ],
)
def test_a_mutation_holds_only_outside_the_atomic_fields_of_the_runtime(traingate, write, own, path, value, holds):
    patch = f"[JSONPatch{{op: 'add', path: item.pointer + '/spec/{path}', value: {value}}}]"
    mutation = policy(kinds=["TrainJob"], mutations=[{"name": "a", "forEach": "workload.pods", "jsonPatch": patch}])
    template = runtime({f"{RUNTIME_POD}.{field}": item for field, item in own.items()})
    ran = traingate("check", write("a.yaml", template, trainjob()), "-p", write("p.yaml", mutation))
    assert (ran.status, "was not applied to" not in ran.out) == (0, holds)


def _atomic_fields(schema, name):
    items = schema.get("items", {})
    if schema.get("x-kubernetes-list-type") == "map":
        schema = items
    elif schema.get("x-kubernetes-map-type") == "atomic" or "name" in items.get("properties", ()):
        yield name
        return
    for field, nested in schema.get("properties", {}).items():
        yield from _atomic_fields(nested, field)


def test_the_atomic_fields_are_those_of_jobsets_crd():
    if (folder := crds.upstream("crds")) is None:
        pytest.skip(f"{crds.UPSTREAM_VARIABLE} names no folder with upstream's CRDs")
    (crd,) = (d.value for d in read_all([str(folder)]) if d.value["metadata"]["name"] == "jobsets.jobset.x-k8s.io")
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert set(_atomic_fields(spec, "spec")) == ATOMIC_FIELDS
