import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from webhook.cluster.files import FileCluster
from webhook.cluster.interface import NamespacedName
from webhook.cluster.inventory import NotedInventory, keeping
from webhook.cluster.store import Budget, Store, pack

A, B = NamespacedName("ml", "a"), NamespacedName("ml", "b")


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ([], {}),
        (["data.*", "binaryData.*"], {"data": {"key": ""}}),
        (["data.*", "data"], {"data": {"key": "value"}}),
        (["status.conditions.type"], {"status": {"conditions": [{"type": "Ready"}]}}),
        (["status.phase.deeper", "spec.absent"], {"status": {"phase": "Bound"}}),
    ],
)
def test_only_the_listed_fields_are_kept(fields, kept):
    metadata = {"name": "a", "namespace": "ml"}
    item = {
        "metadata": metadata | {"annotations": {"a": "b"}, "resourceVersion": "7"},
        "data": {"key": "value"},
        "status": {"phase": "Bound", "conditions": [{"type": "Ready", "lastHeartbeatTime": "now"}]},
    }
    assert keeping(fields)(item) == {"metadata": metadata} | kept


def test_an_index_lasts_until_something_kept_changes():
    store = Store()
    store.put(A, pack({"n": 1}))
    first = store.index(list)
    store.put(A, pack({"n": 1}))
    store.replace([(A, pack({"n": 1}))])
    store.remove(B)
    assert store.index(list) is first
    store.put(B, pack({"n": 2}))
    assert store.index(list) == [{"n": 1}, {"n": 2}]
    store.remove(A)
    assert store.index(list) == [{"n": 2}]


def test_what_a_reader_holds_does_not_change():
    store = Store()
    store.put(A, pack({"n": 1}))
    held = store.objects("ml")
    store.put(B, pack({}))
    store.remove(A)
    assert (dict(held), dict(store.objects("ml"))) == ({"a": {"n": 1}}, {"b": {}})


def entries(namespace, count, size=1000):
    return [(NamespacedName(namespace, f"n{number}"), pack({"a": "x" * size})) for number in range(count)]


def one_by_one(store, given):
    for entry in given:
        store.put(*entry)


@pytest.mark.parametrize("fill", [Store.replace, one_by_one])
def test_a_namespace_past_its_budget_is_not_held_even_in_part(fill):
    store = Store(Budget(10_000, 100_000))
    fill(store, entries("full", 20) + entries("ml", 2) + entries("", 200))
    assert (store.objects("full"), store.items("full"), store.items(), store.over_budget) == (
        None,
        None,
        None,
        ["full"],
    )
    assert (len(store.objects("ml")), len(store.objects("")), len(store.entries())) == (2, 200, 202)


@pytest.mark.parametrize("fill", [Store.replace, one_by_one])
def test_when_all_namespaces_together_are_too_much_the_largest_go(fill):
    store = Store(Budget(10_000, 20_000))
    fill(store, [entry for name, count in (("a", 8), ("b", 7), ("c", 6), ("d", 1)) for entry in entries(name, count)])
    assert store.over_budget == ["a"]


def test_many_small_objects_count_too_and_rewriting_one_does_not():
    store = Store(Budget(10_000, 20_000))
    for size in range(1000, 1100):
        store.put(*entries("edited", 1, size)[0])
        store.put(A, pack({"a": "x" * size}))
        store.remove(A)
    one_by_one(store, entries("many", 100, size=0))
    assert store.over_budget == ["many"]


def test_a_namespace_comes_back_only_whole():
    store = Store(Budget(10_000, 20_000))
    store.replace(entries("ml", 20))
    store.put(A, pack({}))
    store.replace_namespace("ml", rest := iter(entries("ml", 20)))
    assert (store.objects("ml"), bool(list(rest))) == (None, True)
    store.replace_namespace("ml", entries("ml", 3))
    assert list(store.objects("ml")) == ["n0", "n1", "n2"]


def test_threads_that_want_one_index_build_it_once():
    store, builds, all_asking = Store(), [], threading.Barrier(4)

    def build(items):
        builds.append(list(items))
        # This gives the other threads their turn.
        threading.Event().wait(0.02)

    def ask(_):
        all_asking.wait()
        store.index(build)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(4)))
    assert builds == [[]]


def test_a_write_during_a_build_is_in_the_next_index():
    store = Store()

    def build(items):
        store.put(A, pack({"n": 1}))
        return list(items)

    assert [store.index(build), store.index(build)] == [[], [{"n": 1}]]


def test_an_index_that_may_lag_is_built_again_only_by_a_refresh():
    store = Store()
    store.index(list, may_lag=True)
    store.put(A, pack({"n": 1}))
    assert store.index(list, may_lag=True) == []
    store.refresh_indexes()
    assert store.index(list, may_lag=True) == [{"n": 1}]


class Changing(FileCluster):
    waits = 0

    def wait_for_change(self, revision, deadline):
        self.waits += 1
        return True


def test_only_a_problem_is_looked_at_again_and_only_until_it_is_gone():
    inventory = NotedInventory(cluster := Changing())
    assert (inventory.confirmed(list), cluster.waits) == ([], 0)
    looks = iter([["no LocalQueue"], ["no ClusterQueue"], [], ["never asked"]])
    assert (inventory.confirmed(lambda: next(looks)), cluster.waits) == ([], 2)


def test_a_large_cluster_scoped_object_is_kept_compressed_and_comes_back_whole():
    node = {"labels": {f"feature.node.kubernetes.io/cpu-{number}": "true" for number in range(100)}}
    store, packed = Store(), pack(node, is_cluster_scoped=True)
    store.put(NamespacedName("", "node"), packed)
    assert len(packed) < len(pack(node)) / 3
    assert dict(store.objects("")) == {"node": node}
    assert store.index(list, False) == [node]
