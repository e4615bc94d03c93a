"""`make launches`: runs sound jobs and broken twins of them on a real node, and records what became of each.

With names as arguments, it runs only those. tests/launch/test_recorded.py holds the policy to the recording.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from sandbox import ROOT, controllers, installs
from sandbox.node import images, requirements, training
from sandbox.node.cluster import NodeCluster
from tests.launch.jobs import (
    C10D,
    FIRST,
    INDEX,
    JOB,
    POD,
    RANK,
    RUNTIMES,
    STATIC,
    container,
    field,
    jobset,
    jobset_of,
    named,
    replicated_job,
    shell,
    trainjob,
)

RECORDING = ROOT / "tests/data/launches/twins.jsonl"


class Case(NamedTuple):
    manifest: dict
    # For a broken job, the name of the sound one from which it differs by one mistake, and the rule that tells of it.
    twin: str | None = None
    rule: str | None = None
    processes: int = 2


def _mpirun(processes):
    options = f"--allow-run-as-root -np {processes} -x MASTER_ADDR=NAME-node-0-0.NAME -x MASTER_PORT=29500"
    # ssh refuses a key that others may read.
    return trainjob(
        "mpi", shell(f"install -m 600 /root/.ssh/id_rsa /root/key && mpirun {options} python /work/train.py")
    )


def _with_server(**policy):
    server = replicated_job("sleep infinity", name="server", pods=1)
    return jobset_of(replicated_job(STATIC), server, changes={"spec.successPolicy": policy} if policy else {})


def _static_with(old, new, rule, env=None):
    return Case(jobset(STATIC.replace(old, new), env), "static", rule)


_ON_HOST = {f"{POD}.hostNetwork": True}
_LEADER = replicated_job("torchrun --nnodes=2 --node-rank=0 --master-addr=localhost train.py", pods=1)
_PLAIN = {"MASTER_ADDR": FIRST, "MASTER_PORT": "29500", "WORLD_SIZE": "2", "RANK": INDEX}
_PROBE = {f"{POD}.containers[0].readinessProbe": {"exec": {"command": ["test", "-e", "/work/trained"]}}}

CASES = {
    "static": Case(jobset(STATIC)),
    "mpi": Case(_mpirun(2)),
    "mpi-slots": Case(_mpirun(4), "mpi", "slots"),
    "c10d": Case(jobset(C10D)),
    "trainjob": Case(trainjob("torch", ["torchrun", "train.py"])),
    "plain": Case(jobset("python train.py", _PLAIN)),
    "full-name": Case(jobset(STATIC.replace(FIRST, f"{FIRST}.default.svc.cluster.local"))),
    "host-dns": Case(jobset(STATIC, changes=_ON_HOST | {f"{POD}.dnsPolicy": "ClusterFirstWithHostNet"})),
    "leader": Case(jobset_of(_LEADER, replicated_job(STATIC.replace(RANK, "--node-rank=1"), name="x", pods=1))),
    "targeted": Case(_with_server(operator="All", targetReplicatedJobs=["w"])),
    "not-ready": Case(jobset(STATIC, changes=_PROBE)),
    "c10d-four": Case(jobset(C10D.replace("nnodes=2", "nnodes=4")), "c10d", "nodes"),
    "c10d-own-id": Case(
        jobset(C10D.replace("train.py", "--rdzv-id=$(ID) train.py"), {"ID": field("metadata.name")}),
        "c10d",
        "rendezvous",
    ),
    "c10d-loopback": Case(jobset(C10D.replace(FIRST, "localhost")), "c10d", "rendezvous"),
    "c10d-bare": Case(jobset(C10D.replace(".NAME", "")), "c10d", "address"),
    "c10d-scheme": Case(jobset(C10D.replace(FIRST, f"tcp://{FIRST}")), "c10d", "option"),
    "three-pods": Case(jobset(STATIC, pods=3), "static", "nodes", processes=3),
    "two-jobs": Case(jobset(STATIC, pods=1, replicas=2), "static", "rank"),
    "no-rank": _static_with(RANK, "", "rank"),
    "no-nodes": _static_with("--nnodes=2", "", "nodes"),
    "loopback": _static_with(FIRST, "127.0.0.1", "rendezvous"),
    "second-pod": _static_with("w-0-0", "w-0-1", "rendezvous"),
    "high-index": _static_with("w-0-0", "w-1-0", "address"),
    "subdomain": _static_with(".NAME", ".other", "address"),
    "namespace": _static_with(FIRST, f"{FIRST}.other.svc.cluster.local", "address"),
    "bad-range": _static_with("nnodes=2", "nnodes=2-4", "option"),
    "bad-processes": _static_with("train.py", "--nproc-per-node=1.0 train.py", "option"),
    "zero-nodes": _static_with("nnodes=2", "nnodes=0", "option"),
    "bad-rank": _static_with(RANK, "--node-rank=first", "option"),
    "dollar-in-env": _static_with(RANK, "", "variable", {"PET_NODE_RANK": "$JOB_COMPLETION_INDEX"}),
    "no-program": _static_with("train.py", "", "option"),
    "not-indexed": Case(jobset(C10D, changes={f"{JOB}.completionMode": "NonIndexed"}), "c10d", "dns"),
    "host-network": Case(
        jobset(STATIC.replace("train.py", "--master-port=29600 train.py"), changes=_ON_HOST), "host-dns", "dns"
    ),
    "unpublished": Case(
        jobset(STATIC, changes=_PROBE | {"spec.network.publishNotReadyAddresses": False}), "not-ready", "dns"
    ),
    "interface": Case(jobset(STATIC, {"GLOO_SOCKET_IFNAME": "ens5"}), "static", "interface"),
    "sidecar": Case(jobset(STATIC, beside=[container("tail -f /dev/null", name="logs")]), "static", "sidecar"),
    "untargeted": Case(_with_server(), "targeted", "success-policy"),
    "plain-rank": Case(jobset("python train.py", _PLAIN | {"RANK": "0"}), "plain", "rank"),
    "trainjob-four": Case(trainjob("torch", ["torchrun", "--nnodes=4", "train.py"]), "trainjob", "nodes"),
    "trainjob-python": Case(trainjob("torch", ["python", "train.py"]), "trainjob", "launcher"),
}


def main(names):
    requirements.check()
    sources = controllers.find()
    images.download()
    training.download()
    runs = [training.Run(named(CASES[name].manifest, name), CASES[name].processes) for name in names or CASES]
    folder = Path(tempfile.mkdtemp(prefix="traingate-launches-"))
    print(f"running {len(runs)} jobs; their logs will be in {folder}", flush=True)
    with NodeCluster(folder, with_crds=False) as node, controllers.Controllers(node, sources):
        training.build_image(node)
        installs.apply(node, RUNTIMES)
        outcomes = training.outcomes_of(node, runs)
    lines = RECORDING.read_text().splitlines() if RECORDING.exists() else []
    records = {record["name"]: record for record in map(json.loads, lines)}
    for name, outcome in outcomes.items():
        print(f"{name}: {outcome}")
        records[name] = {"name": name, "outcome": outcome, "manifest": named(CASES[name].manifest, name)}
    RECORDING.write_text("".join(json.dumps(records[name]) + "\n" for name in CASES if name in records))


if __name__ == "__main__":
    main(sys.argv[1:])
