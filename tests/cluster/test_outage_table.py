"""The chart's outage conditions beside the engine's table, row by row, on a real API server with traingate down."""

import contextlib

import pytest

from tests.cluster import standins
from tests.cluster.harness import MERGE, Namespace, install_crds_of, succeeded
from tests.cluster.outage_samples import (
    BESIDE_THE_TABLE,
    IMPOSTOR,
    ROLE,
    STORED,
    SWARM_KIND,
    SWARM_OPERATOR,
    WITH_JOBSETS,
    WORKERS,
    WRITES,
)
from tests.manifests import GKE, KUEUE, TRAINER, at, edit
from tests.more_kinds import ALL_ON, GROUP, VOLCANO
from tests.reviewing import rules
from webhook import engine
from webhook.cluster.files import FileCluster
from webhook.crds.builtin_kinds import guess_resource
from webhook.engine.pipeline import facts_as_validated
from webhook.engine.writes import TREATMENTS, Effect

CONFIG = ALL_ON | GKE | {"controllers": {"swarm": [SWARM_OPERATOR]}}
KINDS = [VOLCANO, SWARM_KIND]


@pytest.fixture(scope="module")
def loaded_rules():
    return rules(CONFIG, KINDS)


@pytest.fixture(scope="module")
def ns(with_every_kind, loaded_rules):
    """traingate has admitted what is stored here, and is down."""
    cluster, gate = with_every_kind
    install_crds_of(cluster, [kind for kind in loaded_rules.kinds if kind.name == "Swarm"])
    ns = Namespace(cluster, "outage-table")
    users = [f"--user={user}" for user in (IMPOSTOR, SWARM_OPERATOR, "usual-swarm-operator")]
    cluster.kubectl("create", "rolebinding", "here", "--clusterrole=cluster-admin", "-n", ns.name, *users)
    gate.install(CONFIG, KINDS)
    for name, manifest in STORED.items():
        succeeded(ns.create(manifest, user="alice"))
        if name.startswith("deleted"):
            succeeded(ns.send("DELETE", manifest))
    for name in WITH_JOBSETS:
        succeeded(ns.force_apply(standins.jobset_of(ns.get(STORED[name]), ns.get(STORED["Runtime"])), TRAINER))
    gate.stop()
    return ns


@pytest.fixture(scope="module")
def stored(ns):
    found = {name: ns.get(manifest) for name, manifest in STORED.items()}
    jobsets = {f"JobSet of {name}": ns.get(edit(STORED["JobSet"], {"metadata.name": name})) for name in WITH_JOBSETS}
    return found | jobsets


def went_through(answer):
    """Any other refusal fails the test, such as that for an error in a match condition."""
    if answer.status not in (200, 201):
        assert "failed calling webhook" in answer.json()["message"]
    return answer.status in (200, 201)


def versions(write, stored):
    """The new object and the old one."""
    if write.target is None:
        return write.content(stored), None
    return edit(stored[write.target], write.content), stored[write.target]


def passes(ns, new, old, user="alice"):
    """These are dry runs, so that the tests can share what is stored."""
    if old is None:
        return went_through(ns.create(new, user=user, dryRun="All"))
    return went_through(ns.send("PUT", new, new, user=user, dryRun="All"))


def each_of(writes):
    return pytest.mark.parametrize(
        "write", writes, ids=lambda write: ": ".join(filter(None, (write.effect, write.target, write.title)))
    )


@pytest.mark.parametrize("effect", Effect, ids=lambda effect: effect.name)
def test_each_row_has_samples_that_agree_with_it(effect):
    in_table = TREATMENTS[effect].passes_in_outage
    in_samples = {write.passes for write in WRITES if write.effect == effect.name}
    assert in_samples == ({True, False} if in_table is None else {in_table})


@each_of(WRITES)
def test_the_engine_puts_the_sample_in_its_row(ns, stored, loaded_rules, write):
    new, old = versions(write, stored)
    operation, name = "UPDATE" if old else "CREATE", new["metadata"]["name"]
    request = engine.Request(operation, guess_resource(new), ns.name, name, {"username": write.user}, new, old)
    # Trainer resumes a JobSet only once its TrainJob has been resumed.
    context = stored | {"waiting": edit(stored["waiting"], {"spec.suspend": False})}
    assert facts_as_validated(request, loaded_rules, FileCluster(context.values())).write.effect is Effect[write.effect]


@each_of(WRITES + BESIDE_THE_TABLE)
def test_the_chart_lets_the_sample_through_or_makes_it_wait(ns, stored, write):
    assert passes(ns, *versions(write, stored), write.user) is write.passes


@pytest.mark.parametrize("name", ["PyTorchJob", "LeaderWorkerSet"])
def test_scaling_passes_to_any_lower_number(ns, stored, name):
    def scales_to(replicas):
        body = {"spec": {"replicas": replicas}}
        answer = ns.send("PATCH", stored[name], body, user="alice", content_type=MERGE, part="scale", dryRun="All")
        return went_through(answer)

    count = at(stored[name], WORKERS[name])
    assert [scales_to(replicas) for replicas in (0, 1, count - 1, count + 1)] == [True, True, True, False]


@contextlib.contextmanager
def stored_as(ns, manifest, changes):
    """Kueue's updates pass whatever they are, so in its name the test stores what traingate would not have admitted."""
    before = ns.get(manifest)
    changed = succeeded(ns.send("PUT", manifest, edit(before, changes), user=KUEUE))
    try:
        yield changed
    finally:
        version = {"metadata.resourceVersion": at(changed, "metadata.resourceVersion")}
        succeeded(ns.send("PUT", manifest, edit(before, version), user=KUEUE))


_ROLE = "spec.stages[1].roles.third"
PLACES = ["spec", 'spec["run-control"]', 'spec["run-control"].halt', "spec.stages", "spec.stages[1]"]
PLACES += ["spec.stages[1].paused", "spec.stages[1].roles", _ROLE, f"{_ROLE}.pool", f"{_ROLE}.pool.size"]


@pytest.mark.parametrize("place", PLACES)
def test_a_value_of_the_wrong_type_is_no_error_and_no_stop(ns, place):
    swarm = STORED["spare Swarm"]
    for value in ("text", 1.5, [None], [[1]], {"size": {"a": None}}):
        right = ns.get(swarm)
        assert not passes(ns, edit(right, {place: value}), right), value
        with stored_as(ns, swarm, {place: value}) as wrong:
            assert not passes(ns, wrong | {"spec": right["spec"]}, wrong), value
            assert passes(ns, edit(wrong, {"metadata.finalizers": None}), wrong), value


def _many(count, value):
    return {f"k{number}": value for number in range(count)}


_HALT = {'spec["run-control"].halt': True}
_FEWER = {"spec.stages[0].roles.k0.pool.size": 0}
_WIDE_ROLE = _many(8, 0) | ROLE | {"pool": _many(9, 0) | {"size": 4}}
_FINALIZERS = [f"example.com/{number}" for number in range(5000)]
_GROUPS = [GROUP | {"groupName": f"g{number}"} for number in range(500)]
_GROUPS_AT_ZERO = [group | {"replicas": 0} for group in _GROUPS]
# What is stored, the write, and whether that goes through.
LARGE = {
    "every loop at its bound": (
        "spare Swarm",
        {"spec": _many(999, 0) | {"stages": [_many(99, 0) | {"roles": _many(10, _WIDE_ROLE)}] * 10}},
        {"spec.stages": [_many(99, 0) | {"roles": _many(10, edit(_WIDE_ROLE, {"pool.size": 1}))}] * 10},
        True,
    ),
    "many roles, suspended": ("spare Swarm", {"spec.stages[0].roles": _many(1001, ROLE)}, _HALT, True),
    "many roles, one scaled": ("spare Swarm", {"spec.stages[0].roles": _many(1001, ROLE)}, _FEWER, False),
    "many fields": ("spare Swarm", {"spec": _many(30000, 0)}, _HALT, False),
    "many annotations": ("spare Swarm", {"metadata.annotations": _many(30000, "")}, _HALT, True),
    "many annotations, one changed": (
        "spare Swarm",
        {"metadata.annotations": _many(30000, "")},
        {"metadata.annotations.k29999": "a"},
        False,
    ),
    "many finalizers, all removed": (
        "spare Swarm",
        {"metadata.finalizers": _FINALIZERS},
        {"metadata.finalizers": None},
        True,
    ),
    "many finalizers, one removed": (
        "spare Swarm",
        {"metadata.finalizers": _FINALIZERS},
        {"metadata.finalizers": _FINALIZERS[1:]},
        False,
    ),
    "64 groups, all scaled": (
        "spare RayCluster",
        {"spec.workerGroupSpecs": _GROUPS[:64]},
        {"spec.workerGroupSpecs": _GROUPS_AT_ZERO[:64]},
        True,
    ),
    "an edit in the 65th group": (
        "spare RayCluster",
        {"spec.workerGroupSpecs": _GROUPS[:65]},
        {"spec.workerGroupSpecs[64].numOfHosts": 9},
        False,
    ),
    "many groups, suspended": ("spare RayCluster", {"spec.workerGroupSpecs": _GROUPS}, {"spec.suspend": True}, True),
}


@pytest.mark.parametrize(("name", "growth", "changes", "is_let_through"), LARGE.values(), ids=LARGE)
def test_a_large_object_stays_within_the_cost_limit(ns, name, growth, changes, is_let_through):
    # Without the fields' owners, which would be larger than the object.
    with stored_as(ns, STORED[name], growth | {"metadata.managedFields": [{}]}) as large:
        assert passes(ns, edit(large, changes), large) is is_let_through
