"""`check` and `mutate` beside `kubectl apply --dry-run=server`, on generated manifests."""

import collections
import json
import os

import pytest

from tests.cluster.harness import Namespace, clean
from tests.generated import CONTEXT, cases
from tests.manifests import GKE, at, edit
from webhook.kube.diff import json_patch
from webhook.manifests.reading import read_objects

SETTINGS = GKE | {"policies": {"ttl": {"params": {"minimumSeconds": 10}}, "owner": {"enabled": True}}}
SEED = int(os.environ.get("PARITY_SEED", "1"))
SERVERS_OWN = dict.fromkeys(
    [f"metadata.{key}" for key in ("uid", "resourceVersion", "generation", "creationTimestamp")]
    + ['metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]']
)


def name(manifest):
    return at(manifest, "metadata.name")


def applied(ns, manifests, *flags):
    """Those that the cluster admits."""
    names = {line.partition("/")[2] for line in ns.apply(manifests, "-o", "name", *flags).stdout.splitlines()}
    return [manifest for manifest in manifests if name(manifest) in names]


@pytest.fixture(scope="module")
def in_cluster(shared_gate):
    shared_gate.configure(SETTINGS)
    ns, pairs = Namespace(shared_gate.cluster, "parity"), list(cases(SEED, 400))
    clean(ns.apply(CONTEXT))
    olds, news = applied(ns, [old for old, _ in pairs if old]), [new for _, new in pairs]
    # kubectl prints objects only if none is refused.
    printed = ns.apply(applied(ns, news, "--dry-run=server"), "--dry-run=server", "-o", "json").stdout
    return olds, news, {name(item): edit(item, SERVERS_OWN) for item in json.loads(printed)["items"]}


@pytest.mark.parametrize("schemas", ["built-in", "--crds"])
def test_the_verdict_and_the_object_are_the_clusters(gate, in_cluster, traingate, write, schemas):
    olds, news, admitted = in_cluster
    flags = [write("new.yaml", *news), "--old", write("old.yaml", *olds), "--context", write("context.yaml", *CONTEXT)]
    flags += [*gate.flags, "-n", "parity", "--as", "alice"]
    flags += ["--crds", gate.cluster.crds] if schemas == "--crds" else []

    results = traingate("check", *flags, "-o", "json").json()["results"]
    assert len(results) == len(news)
    for result, new in zip(results, news, strict=True):
        assert result["allowed"] == (name(new) in admitted), json.dumps([result["findings"], new])
    mutated = {name(d.value): d.value for d in read_objects(str(write("out.yaml", traingate("mutate", *flags).out)))}
    for key, manifest in admitted.items():
        assert json_patch(mutated[key], manifest) == [], key

    outcomes = collections.Counter((result["operation"], result["allowed"]) for result in results)
    assert len(outcomes) == 4
    assert min(outcomes.values()) >= 40
