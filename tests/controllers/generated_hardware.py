"""Random racks and claimed devices, with jobs that come close to what they hold.

`python -m tests.controllers.generated_hardware` records what the real Kueue makes of them.
"""

import json
import lzma
import random
import tempfile
from pathlib import Path

from sandbox.rig import Rig
from tests.controllers.generated_queues import Case
from tests.controllers.verdicts import quota_conditions
from tests.hardware import HOST, RECORDING, claim_template, node
from tests.manifests import edit, requirement, term
from tests.queues import GPUS, PODSET, cluster_queue, in_namespace, kueue_object, pod_set, queued

_LEVELS = [["block", "rack", HOST]] * 3 + [["rack", HOST]] * 2 + [["block", "rack"], [HOST], ["rack"]]
_TAINT = {"key": "reserved", "effect": "NoSchedule"}
_TERMS = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"


def _case(name, context, pod_sets):
    """The JobSet is left to nobody, so that it makes no pods. Kueue queues it all the same."""
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    context = [namespace, *context, kueue_object("LocalQueue", "team", clusterQueue=name)]
    job = edit(queued(*pod_sets), {"spec.managedBy": "example.com/nobody"})
    return Case(name, in_namespace(context, name), in_namespace([job], name)[0])


def _nodes(dice, pool):
    """Racks of different blocks have the same names."""
    nodes, lacking = [], dice.choice(["block", "rack"] + [""] * 25)
    for block in range(dice.randint(1, 2)):
        for rack in range(dice.randint(1, 3)):
            gpus, cpus = dice.choice([4, 8, 8]), dice.choice([16, 32])
            for index in range(dice.randint(1, 3)):
                labels = {"pool": pool, "block": f"b{block}", "rack": f"r{rack}", "model": dice.choice("aaab")}
                labels.pop(lacking or dice.choice(["rack"] + [""] * 19), None)
                taints = [_TAINT] * (dice.random() < 0.1)
                nodes.append(node(f"{pool}-{block}{rack}{index}", labels, taints, **{GPUS: gpus, "cpu": cpus}))
    return nodes


def _topology_request(dice, levels):
    """The number of pods, and their annotations."""
    count, (outer, inner) = dice.randint(1, 8), sorted(dice.choices(range(len(levels)), k=2))
    if dice.random() < 0.05:
        outer, inner = inner, outer
    size = dice.choice([2, 2, 3, 4])
    slices = {"slice-required-topology": levels[inner], "slice-size": str(size)}
    layers = [{"topology": levels[0], "size": 2 * size}, {"topology": levels[-1], "size": size}]
    choices = [
        *[(count, {"required-topology": levels[outer]})] * 4,
        (2 * count, {"preferred-topology": levels[inner]}),
        (2 * count, dice.choice([{}, {"unconstrained-topology": "true"}])),
        (size * dice.randint(1, 4), slices),
        (size * dice.randint(1, 3), slices | {dice.choice(["required-topology", "preferred-topology"]): levels[outer]}),
        *[(2 * size * dice.randint(1, 2), {"slice-required-topology-constraints": json.dumps(layers)})]
        * (len(levels) > 1),
    ]
    return dice.choice(choices)


def _placed_pods(dice, name, count, annotations):
    resources = {"limits": {GPUS: dice.choice([1, 2, 3, 4, 4, 8])}, "requests": {"cpu": dice.choice([1, 1, 4, 10])}}
    pod = {"tolerations": [{"key": "reserved", "operator": "Exists"}] * (dice.random() < 0.3)}
    if dice.random() < 0.2:
        pod = edit(
            pod, dice.choice([{"nodeSelector": {"model": "a"}}, {_TERMS: [term(requirement("model", "NotIn", "b"))]}])
        )
    return pod_set(name, count, resources, {PODSET + key: value for key, value in annotations.items()}, **pod)


def topology_case(dice, name):
    levels = dice.choice(_LEVELS)
    pools = [f"{name}-{index}" for index in range(dice.choice([1, 1, 1, 2]))]
    quotas = {pool: {GPUS: dice.choice([16] + [200] * 7), "cpu": 1000} for pool in pools}
    context = [
        *(each for pool in pools for each in _nodes(dice, pool)),
        kueue_object("Topology", name, levels=[{"nodeLabel": level} for level in levels]),
        *(kueue_object("ResourceFlavor", pool, nodeLabels={"pool": pool}, topologyName=name) for pool in pools),
        cluster_queue(quotas, name=name),
    ]
    form = dice.choice(["one"] * 5 + ["group"] * 2 + ["twins", "two"])
    if form == "group":
        group = {
            dice.choice(["required-topology"] * 4 + ["preferred-topology"]): dice.choice(levels),
            "group-name": "g",
        }
        pod_sets = [_placed_pods(dice, "leader", 1, group), _placed_pods(dice, "workers", dice.randint(2, 5), group)]
    else:
        pod_sets = [_placed_pods(dice, "first", *_topology_request(dice, levels))]
    if form == "twins":
        pod_sets.append(pod_sets[0] | {"name": "second"})
    elif form == "two":
        pod_sets.append(_placed_pods(dice, "second", *_topology_request(dice, levels)))
    return _case(name, context, pod_sets)


def _device_request(dice, name):
    classes = ["gpu.example.com"] * 12 + ["big-gpu.example.com"] * 3 + ["nic.example.com"] * 3 + ["fpga.example.com"]
    exactly = {"deviceClassName": dice.choice(classes)} | dice.choice([{}, {"count": dice.randint(1, 4)}])
    unusual = [
        {"exactly": {"deviceClassName": exactly["deviceClassName"], "allocationMode": "All"}},
        {"firstAvailable": [{"name": "only"} | exactly]},
    ]
    return {"name": name} | (dice.choice(unusual) if dice.random() < 0.05 else {"exactly": exactly})


def devices_case(dice, name):
    templates = [
        claim_template(f"t{index}", *(_device_request(dice, f"r{number}") for number in range(dice.randint(1, 2))))
        for index in range(2)
    ]
    covered = ["example.com/gpu"] + ["example.com/nic"] * (dice.random() < 0.85)
    flavors = [f"{name}-{index}" for index in range(dice.randint(1, 2))]
    quotas = {flavor: {"cpu": 100} | {resource: dice.randint(4, 24) for resource in covered} for flavor in flavors}
    context = [
        *templates,
        *(kueue_object("ResourceFlavor", each) for each in flavors),
        cluster_queue(quotas, name=name),
    ]
    sources = [{"resourceClaimTemplateName": each} for each in ["t0", "t1"] * 15 + ["absent"]]
    pod_sets = []
    for pods in ["first", "second"][: dice.choice([1, 1, 2])]:
        chosen = dice.choices([*sources, {"resourceClaimName": "shared"}], k=dice.choice([1, 1, 2]))
        claims = [{"name": f"c{index}"} | source for index, source in enumerate(chosen)]
        # Kueue charges a pod for a claim even if no container uses it.
        used = [{"name": claim["name"]} for claim in claims if dice.random() < 0.8]
        resources = {"claims": used, "requests": dice.choice([{}, {"cpu": 1}])}
        pod_sets.append(pod_set(pods, dice.randint(1, 5), resources, resourceClaims=claims))
    return _case(name, context, pod_sets)


def verdicts(cluster, seed, topologies, devices):
    """Each case with what Kueue made of it."""
    kinds = [("racks", topology_case, topologies), ("devices", devices_case, devices)]
    names = [(f"{kind}-{seed}-{number}", make) for kind, make, count in kinds for number in range(count)]
    cases = [make(random.Random(name), name) for name, make in names]
    conditions = quota_conditions(cluster, cases)
    return [
        case._asdict()
        | {"admitted": conditions[case.namespace].get("status") == "True"}
        | {"message": conditions[case.namespace].get("message", "")}
        for case in cases
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        recorded = verdicts(rig.cluster, "a", topologies=180, devices=80)
    RECORDING.write_bytes(lzma.compress("".join(f"{json.dumps(each)}\n" for each in recorded).encode()))
