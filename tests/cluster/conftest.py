import itertools
import os

import pytest

from sandbox import binaries
from sandbox.cluster import Cluster
from sandbox.gate import Gate as ChartsGate
from tests.cluster.front import Front
from tests.cluster.harness import Gate, Namespace, install_crds_of, let_users_write
from tests.manifests import KUEUE, TRAINER
from tests.more_kinds import ALL_ON, JOBSET_CONTROLLER, KUBERAY, MPI_OPERATOR, VOLCANO
from tests.reviewing import rules

_numbers = itertools.count()


@pytest.fixture(scope="session")
def need():
    """Skips the test unless the programs can be had. In CI it fails instead."""

    def need_programs(*names):
        try:
            for name in names:
                binaries.find(name)
        except binaries.Missing as error:
            (pytest.fail if os.environ.get("REQUIRE_CLUSTER") else pytest.skip)(str(error))

    need_programs("etcd", "kube-apiserver", "kubectl")
    return need_programs


@pytest.fixture(scope="session")
def shared_gate(need, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster, Gate(cluster) as gate:
        let_users_write(cluster)
        yield gate


@pytest.fixture
def gate(shared_gate):
    """The webhook in front of the shared cluster. It keeps the last test's settings until `configure` is called."""
    return shared_gate


@pytest.fixture
def ns(gate):
    return Namespace(gate.cluster, f"test-{next(_numbers)}")


@pytest.fixture(scope="session")
def with_every_kind(need, tmp_path_factory):
    """A cluster with every kind's CRD, and a gate to install the chart with. Alice and the controllers may do all."""
    need("helm")
    with Cluster(tmp_path_factory.mktemp("kinds")) as cluster:
        cluster.install_queue_crds()
        install_crds_of(cluster, rules(ALL_ON, [VOLCANO]).kinds)
        users = [f"--user={user}" for user in ("alice", KUEUE, TRAINER, JOBSET_CONTROLLER, MPI_OPERATOR, KUBERAY)]
        cluster.kubectl("create", "clusterrolebinding", "writers", "--clusterrole=cluster-admin", *users)
        gate = ChartsGate(cluster)
        yield cluster, gate
        gate.stop()


@pytest.fixture(scope="module")
def bare_cluster(need, tmp_path_factory):
    """A cluster of the module's own, with no webhook."""
    with Cluster(tmp_path_factory.mktemp("bare")) as cluster:
        let_users_write(cluster)
        yield cluster


@pytest.fixture(scope="module")
def front(bare_cluster):
    with Front(bare_cluster) as serving:
        yield serving
