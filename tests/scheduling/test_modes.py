"""The table of modes, over random selectors, affinities and tolerations, on every kind of node."""

import itertools

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from tests.manifests import MODE, POD, TERMS, at, edit, jobset, requirement, term
from tests.reviewing import review, rules
from tests.scheduling.nodes import Node, fits

SPOT, POOL = "kubernetes.azure.com/scalesetpriority", "pool"
SPOT_TAINT, GPU_TAINT = ({"key": k, "value": v, "effect": "NoSchedule"} for k, v in ((SPOT, "spot"), ("gpu", "yes")))
RULES = rules({"preemption": {"providers": ["aks"], "nodeLabels": {POOL: ["spot-a", "spot-b"]}}})
VALUES = {"zone": ["a", "b"], "gpus": ["4", "8"], SPOT: ["spot"], POOL: ["spot-a", "spot-b", "steady"]}


def is_spot(labels):
    return SPOT in labels or labels.get(POOL, "").startswith("spot")


NODES = [
    Node(name, labels, taints)
    for values in itertools.product(*([None, *choices] for choices in VALUES.values()))
    for labels in [{key: value for key, value in zip(VALUES, values, strict=True) if value}]
    for name, own in (("plain", []), ("gpu", [GPU_TAINT]))
    for taints in ([own, [*own, SPOT_TAINT]] if is_spot(labels) else [own])
]


def pods(keys):
    def about(key):
        values = st.lists(st.sampled_from(VALUES[key]), min_size=1, unique=True)
        listed = st.builds(lambda op, some: requirement(key, op, *some), st.sampled_from(["In", "NotIn"]), values)
        return listed | st.sampled_from([requirement(key, "Exists"), requirement(key, "DoesNotExist")])

    requirements = st.one_of(*map(about, keys), st.sampled_from([requirement("gpus", op, "6") for op in ("Gt", "Lt")]))
    by_name = st.just({"matchFields": [requirement("metadata.name", "In", "gpu")]})
    terms = st.lists(requirements, max_size=3).map(lambda some: term(*some)) | by_name
    tolerations = [SPOT_TAINT, GPU_TAINT, {"operator": "Exists"}, {"key": SPOT, "operator": "Exists"}]
    fields = {
        "nodeSelector": st.fixed_dictionaries({}, optional={key: st.sampled_from(VALUES[key]) for key in keys}),
        TERMS: st.lists(terms, min_size=1, max_size=3),
        "tolerations": st.lists(st.sampled_from(tolerations), max_size=2),
        "affinity.podAntiAffinity": st.just({"preferredDuringSchedulingIgnoredDuringExecution": []}),
    }
    return st.fixed_dictionaries({}, optional=fields)


def reach(pod):
    return [node for node in NODES if fits(pod, node)]


def with_spot_untainted(pod):
    return [n for n in NODES if fits(pod, n._replace(taints=[taint for taint in n.taints if taint != SPOT_TAINT]))]


def patched(fields, mode):
    manifest = jobset({MODE: mode} | {f"{POD}.{path}": value for path, value in fields.items()})
    verdict = review(manifest, RULES)
    assert review(verdict.object, RULES).object == verdict.object
    before, after = at(manifest, POD), at(verdict.object, POD)
    assert at(after, "affinity.podAntiAffinity") == at(before, "affinity.podAntiAffinity")
    return before, after, verdict


many = settings(max_examples=300)


@given(pods(VALUES))
def test_none_changes_nothing(fields):
    before, after, _ = patched(fields, "none")
    assert after == before


@many
@given(pods(VALUES))
def test_allow_adds_the_spot_nodes_that_only_a_spot_taint_kept_them_off(fields):
    before, after, verdict = patched(fields, "allow")
    assert verdict.allowed
    assert reach(after) == with_spot_untainted(before)


@many
@given(pods(VALUES))
def test_constrain_leaves_exactly_the_spot_nodes_among_those(fields):
    before, after, verdict = patched(fields, "constrain")
    wanted = [node for node in with_spot_untainted(before) if is_spot(node.labels)]
    assert verdict.allowed or not wanted
    assert not verdict.allowed or reach(after) == wanted


@many
@given(pods(VALUES))
@example(
    {
        TERMS: [
            term(requirement(SPOT, "In", "spot"), requirement("zone", "In", "a")),
            term(requirement("zone", "In", "b")),
        ]
    }
)
def test_prevent_leaves_no_spot_node_and_every_other(fields):
    before, after, verdict = patched(fields, "prevent")
    others = [node for node in reach(before) if not is_spot(node.labels)]
    assert verdict.allowed or not others
    assume(verdict.allowed)
    assert not any(is_spot(node.labels) for node in reach(after))
    # Only a pod that could run on nothing but spot gains nodes, and it is told what was removed.
    if reach(after) != others:
        assert not others
        assert [finding.rule for finding in verdict.findings][:1] == ["removed"]


@given(pods(["zone", "gpus"]))
def test_prevent_on_a_pod_that_selects_spot_keeps_all_else_that_it_asked_for(fields):
    before, _, _ = patched(fields, "none")
    assume(reach(before))
    _, after, verdict = patched(edit(fields, {f'nodeSelector["{SPOT}"]': "spot"}), "prevent")
    assert verdict.allowed
    assert reach(after) == [node for node in reach(before) if not is_spot(node.labels)]
