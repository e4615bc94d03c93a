"""Shapes against the Nodes that they describe, and inputs with a slip in them, on the scheduler test's cases."""

import random

import pytest

from tests.cluster.node_cases import HOSTNAME, generate
from tests.reviewing import workload_of
from webhook.cluster.files import FileCluster
from webhook.cluster.reads import Reads
from webhook.kube.shape import Malformed
from webhook.paths import with_value
from webhook.preflight.environment import Environment
from webhook.preflight.nodes import finder
from webhook.preflight.settings import NodeSettings, Shape
from webhook.scheduling.modes import Preemption

CASES = [generate("shapes", number) for number in range(300)]


def environment_of(objects, shapes=()):
    return Environment(Reads(FileCluster(objects), 0), "", Preemption(), "", NodeSettings(True, tuple(shapes)))


def shape_of(node):
    labels = {key: value for key, value in node["metadata"]["labels"].items() if key != HOSTNAME}
    return Shape(node["metadata"]["name"], labels, node["spec"]["taints"], node["status"]["allocatable"], 1)


@pytest.mark.parametrize("existing", [0, 1])
def test_what_fits_on_nodes_fits_on_their_shapes(existing):
    on_nodes, on_shapes = set(), set()
    for case in CASES:
        workload, shapes = workload_of(case.job), map(shape_of, case.nodes)
        if finder.find_obstacles(workload, environment_of(case.nodes + case.others)):
            on_nodes.add(case.name)
        if finder.find_obstacles(workload, environment_of(case.nodes[:existing] + case.others, shapes)):
            on_shapes.add(case.name)
    assert on_shapes <= on_nodes
    assert len(on_shapes) > len(on_nodes) * 0.7


def paths_in(value, path=()):
    children = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    for step, child in children:
        yield (*path, step)
        yield from paths_in(child, (*path, step))


def with_null(value, path):
    """`with_value` would remove the field."""
    if not path:
        return None
    if type(value) is list:
        return with_value(value, path[:1], with_null(value[path[0]], path[1:]))
    return value | {path[0]: with_null(value[path[0]], path[1:])}


def with_a_slip(rng, manifest):
    path = rng.choice([path for path in paths_in(manifest) if path[0] not in ("apiVersion", "kind", "metadata")])
    value = rng.choice([None, None, -1, 0, 1.5, True, "", "a", [], [{}], {}, {"a": "b"}])
    return with_null(manifest, path) if value is None else with_value(manifest, path, value)


def test_a_slip_gives_no_traceback():
    rng, judged = random.Random(1), 0
    for case in CASES * 4:
        objects = [with_a_slip(rng, item) if rng.random() < 0.3 else item for item in case.nodes + case.others]
        workload, environment = workload_of(with_a_slip(rng, case.job)), environment_of(objects)
        try:
            finder.find_obstacles(workload, environment)
            finder.assess_nodes(workload, environment)
            judged += 1
        except Malformed:
            continue
    assert judged > len(CASES)
