"""The built-in schemas beside upstream's CRDs."""

import pytest

from sandbox import crds
from webhook.cluster.interface import TRAINING_KINDS
from webhook.crds.catalog import RULES, builtin_definitions
from webhook.manifests.reading import read_objects

COMPARED = (
    *("type", "default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "minProperties"),
    *("x-kubernetes-int-or-string", "x-kubernetes-list-map-keys"),
)


def facts(schema, path):
    """Patterns and rules are in our own words, so only their presence is compared."""
    yield from ((path, key, repr(schema[key])) for key in COMPARED if key in schema)
    yield from ((path, key, item) for key in ("required", "enum") for item in schema.get(key, ()))
    yield from ((path, key, "present") for key in ("pattern", RULES) if key in schema)
    children = {f".{name}": field for name, field in schema.get("properties", {}).items()}
    for step, child in (children | {"[]": schema.get("items"), "{}": schema.get("additionalProperties")}).items():
        yield from facts(child, path + step) if child else ()


@pytest.mark.parametrize("kind", TRAINING_KINDS)
def test_the_spec_has_the_same_fields_defaults_and_limits(kind):
    if (folder := crds.upstream("crds")) is None:
        pytest.skip(f"upstream's CRDs are not ours to ship; set {crds.UPSTREAM_VARIABLE} to a folder that has them")
    (crd,) = [d.value["spec"] for d in read_objects(str(folder)) if d.value["spec"]["names"]["kind"] == kind]
    roots = crd["versions"][0]["schema"]["openAPIV3Schema"], builtin_definitions()[kind]
    theirs, ours = (set(facts(root["properties"]["spec"], "spec")) for root in roots)
    assert (sorted(theirs - ours), sorted(ours - theirs)) == ([], [])
