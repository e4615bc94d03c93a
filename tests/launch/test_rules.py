"""Mistakes, and the sound jobs that look like them."""

import pytest

from tests.launch.jobs import (
    C10D,
    CONTAINER,
    FIRST,
    INDEX,
    POD,
    RANK,
    STATIC,
    annotation,
    container,
    field,
    jobset,
    jobset_of,
    replicated_job,
    shell,
    trainjob,
)
from tests.launch.judging import findings
from tests.more_kinds import owned_by

FOUR = STATIC.replace("nnodes=2", "nnodes=4")
JOB_INDEX = {"J": annotation("jobset.sigs.k8s.io/job-index")}
PLAIN = {"MASTER_ADDR": FIRST, "WORLD_SIZE": "2", "RANK": INDEX}
ACCELERATE = f"accelerate launch --multi_gpu --num_machines 2 --num_processes 2 --main_process_ip {FIRST}"
ACCELERATE += " --machine_rank $(JOB_COMPLETION_INDEX) t.py"
ON_SPOT = {f"{POD}.nodeSelector": {"cloud.google.com/gke-spot": "true"}}
FROM_CONFIG_MAP = {f"{CONTAINER}.envFrom": [{"configMapRef": {"name": "settings"}}]}
SLEEPER = container("sleep infinity", name="logs")


def gpus(count):
    return {f"{CONTAINER}.resources": {"limits": {"nvidia.com/gpu": count}}, f"{POD}.hostIPC": True}


def tpus(topology, *chips):
    containers = [
        container("python t.py", name=f"c{i}") | {"resources": {"limits": {"google.com/tpu": n}}}
        for i, n in enumerate(chips)
    ]
    return {f"{POD}.nodeSelector": {"cloud.google.com/gke-tpu-topology": topology}, f"{POD}.containers": containers}


def _object(api_version, kind, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "llm", "namespace": "default"}, "spec": spec}


def _role(replicas, command, name):
    own = container(command, name=name) if command else {"name": name, "image": "mpi:1"}
    return {"replicas": replicas, "template": {"spec": {"containers": [own]}}}


def pytorchjob(command, roles=("Master", "Worker"), **more):
    specs = {role: _role(1 if role == "Master" else 3, command, "pytorch") for role in roles}
    return _object("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": specs} | more)


def mpijob(command, worker=None, **more):
    specs = {"Launcher": _role(1, command, "mpi"), "Worker": _role(2, worker, "mpi")}
    return _object("kubeflow.org/v2beta1", "MPIJob", {"mpiReplicaSpecs": specs} | more)


def job(command, **pod):
    spec = replicated_job(command)["template"]["spec"] | {"completionMode": "Indexed"}
    spec["template"]["spec"] |= pod
    return _object("batch/v1", "Job", spec)


def raycluster(head="2.46.0", worker="2.46.0", parameters=None, **fields):
    def group(tag, **more):
        return {"template": {"spec": {"containers": [{"name": "ray", "image": f"rayproject/ray:{tag}"} | more]}}}

    workers = group(worker, **fields) | {"groupName": "g", "replicas": 1, "rayStartParams": parameters or {}}
    return _object("ray.io/v1", "RayCluster", {"headGroupSpec": group(head), "workerGroupSpecs": [workers]})


def leaderworkerset(nodes, leader=True):
    def template(options):
        return _role(1, f"torchrun --nnodes={nodes} {options} t.py", "main")["template"]

    group = {"size": 2, "workerTemplate": template("--rdzv-backend=c10d --rdzv-endpoint=$(LWS_LEADER_ADDRESS)")}
    group |= {"leaderTemplate": template("--rdzv-backend=c10d --rdzv-endpoint=localhost")} if leader else {}
    return _object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", {"replicas": 2, "leaderWorkerTemplate": group})


def leader_and_workers(leader, workers, pods=2):
    return jobset_of(replicated_job(leader, pods=1), replicated_job(workers, name="x", pods=pods))


def staged(first, changes=None):
    then = replicated_job(STATIC) | {"dependsOn": [{"name": "data", "status": "Complete"}]}
    return jobset_of(replicated_job(first, name="data", pods=1), then, changes=changes)


def in_script(before, command=FOUR):
    return jobset(shell(f"{before}\n{command}"))


SOUND = {
    "a number from arithmetic": in_script("N=$((2 + 2))", STATIC.replace("nnodes=2", "nnodes=$N")),
    "a number that a branch may change": in_script("N=4; if a; then N=2; fi", STATIC.replace("nnodes=2", "nnodes=$N")),
    "a number that a test may change": in_script("N=2; [ -f a ] && N=4", STATIC.replace("nnodes=2", "nnodes=$N")),
    "a number that a function changes": in_script("f() { N=2; }; N=4; f", STATIC.replace("nnodes=2", "nnodes=$N")),
    "a number that a file may change": in_script("N=4; . ./env.sh", STATIC.replace("nnodes=2", "nnodes=$N")),
    "a number that is read": in_script("N=4; read N < f", STATIC.replace("nnodes=2", "nnodes=$N")),
    "a default that the image may replace": in_script("", STATIC.replace("nnodes=2", "nnodes=${N:-4}")),
    "a launcher in a branch": jobset(shell(f"if a; then {FOUR}; fi")),
    "a launcher after a branch that leaves": in_script("if a; then exec python b.py; fi"),
    "a launcher in a comment, a string and a file": jobset(shell(f"# {FOUR}\necho '{FOUR}'\ncat <<E\n{FOUR}\nE\n")),
    "options from a variable": jobset(shell("torchrun --nnodes=2 $OPTIONS train.py")),
    "variables from a ConfigMap": jobset("torchrun --nnodes=2 train.py", changes=FROM_CONFIG_MAP),
    "the right address beside a ConfigMap": jobset(STATIC, changes=FROM_CONFIG_MAP),
    "an address that a ConfigMap may fill": jobset(STATIC.replace(FIRST, "$(HEAD)"), changes=FROM_CONFIG_MAP),
    "a reference that a ConfigMap may fill": jobset(STATIC.replace("=2", "=$(N)"), changes=FROM_CONFIG_MAP),
    "variables that the script exports": in_script(
        f"export PET_NODE_RANK=$JOB_COMPLETION_INDEX PET_MASTER_ADDR={FIRST}", "torchrun --nnodes=2 t.py"
    ),
    "localhost for the first pod alone": in_script(
        f'A={FIRST}; [ "$JOB_COMPLETION_INDEX" = 0 ] && A=localhost', STATIC.replace(FIRST, "$A")
    ),
    "a launcher that is waited for": jobset(shell(f"{STATIC} &\nwait $!")),
    "a node in each container": jobset(
        "torchrun --nnodes=2 t.py", pods=1, beside=[container("torchrun --nnodes=2 --node-rank=1 t.py", name="b")]
    ),
    "workers that use a Service": leader_and_workers(C10D, C10D.replace(FIRST, "leader"), pods=1),
    "groups whose address is worked out": jobset_of(
        *(
            replicated_job(
                shell(f"torchrun --nnodes=2 --node-rank={rank} --master-addr=$(lookup) t.py"),
                name=name,
                pods=1,
                replicas=2,
            )
            for rank, name in enumerate("wx")
        )
    ),
    "the groups of a LeaderWorkerSet": leaderworkerset(2),
    "a sweep": jobset("torchrun train.py --seed=$(JOB_COMPLETION_INDEX)"),
    "one node in each pod": jobset("torchrun --nnodes=1 train.py"),
    "one pod with the script's own option": jobset("torchrun train.py --nnodes=4", pods=1),
    "a rendezvous for each Job": jobset(STATIC.replace("w-0-0", "w-$(J)-0"), JOB_INDEX, replicas=3),
    "a run id for each Job": jobset(C10D.replace("train.py", "--rdzv-id=$(J) train.py"), JOB_INDEX, replicas=3),
    "spare nodes": jobset(C10D, pods=3),
    "an elastic range": jobset(C10D.replace("=2", "=1:8")),
    "a store elsewhere": jobset("torchrun --nnodes=4 --rdzv-backend=etcd --rdzv-endpoint=etcd:2379 train.py"),
    "a Service": jobset(C10D.replace(FIRST, "rendezvous").replace("=2", "=4")),
    "a part of another JobSet's world": jobset(C10D.replace(FIRST, "other-w-0-0.other").replace("=2", "=4")),
    "a search domain": jobset(
        STATIC.replace(".NAME", ""), changes={f"{POD}.dnsConfig": {"searches": ["llm.default.svc.cluster.local"]}}
    ),
    "a leader and its workers": leader_and_workers(
        f"torchrun --nnodes=3 --node-rank=0 --master-addr={FIRST} t.py",
        shell(f"torchrun --nnodes=3 --node-rank=$((JOB_COMPLETION_INDEX + 1)) --master-addr={FIRST} t.py"),
    ),
    "workers with a wrapper script": leader_and_workers("torchrun --nnodes=3 --master-addr=localhost t.py", "./run.sh"),
    "two nodes in one pod": jobset(
        shell("torchrun --nnodes=2 --node-rank=0 t.py &\ntorchrun --nnodes=2 --node-rank=1 t.py"), pods=1
    ),
    "a preparation and then the training": in_script("torchrun --standalone prepare.py", STATIC),
    "a shell's own name": jobset([*shell(STATIC), "bash"]),
    "a template for envsubst": jobset(STATIC.replace("=2", "=$NODES"), changes={f"{CONTAINER}.image": "${IMAGE}"}),
    "arguments for an entrypoint": jobset(
        STATIC,
        changes={f"{CONTAINER}.command": None, f"{CONTAINER}.args": STATIC.replace(RANK, "--node-rank=$R").split()},
    ),
    "an interpolation of Hydra's": jobset("python train.py out=${run.dir}"),
    "a PATH that is enough": jobset(STATIC, {"PATH": "$PATH:/usr/local/bin:/usr/bin"}),
    "a process for each GPU": jobset("python train.py", PLAIN | {"WORLD_SIZE": "16"}, changes=gpus(8)),
    "GPUs that cannot be counted": jobset(
        STATIC.replace("train.py", "--nproc-per-node=8 t.py"),
        changes=gpus(1) | {f"{CONTAINER}.securityContext": {"privileged": True}},
    ),
    "accelerate": jobset(ACCELERATE),
    "accelerate with a file": jobset("accelerate launch --config_file a.yaml --num_machines 2 t.py"),
    "a full TPU slice": jobset("a", changes=tpus("2x4", 4)),
    "a TPU host in two containers": jobset("a", changes=tpus("2x2x2", 2, 2)),
    "single TPU hosts": jobset("a", changes=tpus("2x2", 4), pods=3),
    "a pod to work in": jobset("sleep infinity", beside=[SLEEPER]),
    "a sidecar that waits for a file": jobset(
        STATIC, beside=[container(shell("while [ ! -f /done ]; do sleep 1; done"), name="logs")]
    ),
    "a sidecar that is killed": jobset(STATIC, beside=[SLEEPER], changes={f"{POD}.shareProcessNamespace": True}),
    "an initializer": staged("python download.py"),
    "restarts on spot nodes": jobset(STATIC, changes=ON_SPOT | {"spec.failurePolicy": {"maxRestarts": 3}}),
    "a Job with its Service": job(STATIC.replace(FIRST, "llm-0.pods"), subdomain="pods"),
    "a PyTorchJob": pytorchjob("torchrun train.py"),
    "a PyTorchJob without a launcher": pytorchjob("python train.py", nprocPerNode="4"),
    "a PyTorchJob that passes its variables on": pytorchjob(
        shell("torchrun --nnodes=$WORLD_SIZE --node_rank=$RANK --master_addr=$MASTER_ADDR t.py")
    ),
    "an elastic PyTorchJob": pytorchjob(
        "torchrun train.py", ["Worker"], elasticPolicy={"minReplicas": 2, "maxReplicas": 8}
    ),
    "the program's own -n": mpijob("mpirun -np 2 all_reduce_perf -n 50"),
    "enough slots": mpijob("mpirun -np 16 t", slotsPerWorker=8),
    "oversubscription": mpijob("mpirun -np 16 --map-by :OVERSUBSCRIBE t"),
    "hosts of its own": mpijob("mpirun -np 16 -H a:8,b:8 t"),
    "Intel MPI": mpijob("mpirun -np 16 t", mpiImplementation="Intel"),
    "workers that start sshd": mpijob("mpirun t", shell("service ssh start; sleep infinity")),
    "workers with a script": mpijob("mpirun t", "/entrypoint.sh"),
    "Ray's image for GPUs": raycluster("2.46.0-py311", "2.46.0-py311-gpu"),
    "a command that KubeRay gives to a shell": raycluster(command=["echo 123"]),
}

MISTAKES = {
    "a number in a variable": (in_script("export N=4", STATIC.replace("nnodes=2", 'nnodes="${N}"')), "nodes", "line 2"),
    "options in a variable": (
        in_script(f'ALL="--nnodes 4 --node_rank $JOB_COMPLETION_INDEX\n--master_addr {FIRST}"', "torchrun $ALL t.py"),
        "nodes",
        "4 nodes",
    ),
    "after other steps": (jobset(shell(f"cd /a && pip install b && {FOUR} 2>&1 | tee log")), "nodes", "4 nodes"),
    "after a check": (in_script("ls /data || exit 1"), "nodes", "4 nodes"),
    "behind wrappers": (jobset(f"env A=1 python3 -u -m torch.distributed.run {FOUR[9:]}"), "nodes", "4 nodes"),
    "a shell with options": (jobset(["bash", "-euo", "pipefail", "-c", FOUR]), "nodes", "4 nodes"),
    "an abbreviated option": (jobset(FOUR.replace("nnodes", "nnode")), "nodes", "--nnode=2"),
    "a variable of torchrun's": (
        jobset(STATIC.replace("--nnodes=2", ""), {"PET_NNODES": "4"}),
        "nodes",
        "PET_NNODES to 2",
    ),
    "a range without c10d": (jobset(STATIC.replace("=2", "=2:4")), "nodes", "4 nodes"),
    "no options at all": (jobset("torchrun train.py"), "nodes", "the same training alone"),
    "beside a sidecar that ends": (jobset(FOUR, beside=[container("./ship-logs", name="logs")]), "nodes", "4 nodes"),
    "an index that repeats in each Job": (jobset(FOUR, replicas=2), "rank", "4 pods share 2 ranks"),
    "workers that count from 0": (leader_and_workers(*[STATIC.replace("=2", "=3")] * 2), "rank", "rank 0 too"),
    "two ports": (leader_and_workers(C10D, C10D.replace("29400", "1234"), pods=1), "rendezvous", "use one port"),
    "each pod's own name": (jobset(shell(STATIC.replace(FIRST, "$HOSTNAME"))), "rendezvous", "own name"),
    "each pod's own index": (
        jobset(STATIC.replace("w-0-0", "w-0-$(JOB_COMPLETION_INDEX)")),
        "rendezvous",
        "waits alone",
    ),
    "a random run id": (jobset(shell(C10D.replace("train.py", "--rdzv_id=$RANDOM t.py"))), "rendezvous", "--rdzv_id"),
    "a launcher that nothing waits for": (jobset(shell(f"{STATIC} &")), "command", "remove the &"),
    "a world of one": (jobset("python t.py", PLAIN | {"WORLD_SIZE": "1"}), "nodes", "WORLD_SIZE to 2"),
    "an init container that sleeps": (
        jobset(STATIC, changes={f"{POD}.initContainers": [SLEEPER]}),
        "sidecar",
        "never start",
    ),
    "a sidecar in a loop": (
        jobset(STATIC, beside=[container(shell("while true; do sleep 5; done"), name="logs")]),
        "sidecar",
        "logs",
    ),
    "a group that is too small": (leaderworkerset(3, leader=False), "nodes", "only 2 pods"),
    "two numbers of nodes": (leader_and_workers(STATIC, STATIC.replace("=2", "=3")), "nodes", "--nnodes=3 in both"),
    "a TrainJob's processes": (
        trainjob("torch", ["torchrun", "t.py"], numProcPerNode=8, resourcesPerNode={"limits": {"nvidia.com/gpu": 1}}),
        "processes",
        "numProcPerNode to 1",
    ),
    "a misspelt job": (jobset(STATIC.replace("-w-", "-workers-")), "address", "llm-w-0-0.llm"),
    "a misspelt annotation": (
        jobset(STATIC.replace(RANK, "--node-rank=$(J)"), {"J": annotation("jobset.sigs.k8s.io/job_index")}),
        "variable",
        "job-index'?",
    ),
    "a variable that is not declared": (jobset(STATIC.replace("=2", "=$(NODES)")), "variable", "no variable NODES"),
    "a variable for the program": (jobset("python t.py --lr=${LR}", {"LR": "1"}), "variable", "write $(LR)"),
    "a variable that comes later": (
        jobset("./run", {"OUT": "/out/$(POD)", "POD": field("metadata.name")}),
        "variable",
        "POD above it",
    ),
    "loopback without a launcher": (
        jobset("python t.py", PLAIN | {"MASTER_ADDR": "localhost"}),
        "rendezvous",
        "MASTER_ADDR to llm-w-0-0.llm",
    ),
    "no rank without a launcher": (jobset("python t.py", {"MASTER_ADDR": FIRST, "WORLD_SIZE": "2"}), "rank", "RANK"),
    "JAX without a port": (jobset("python t.py", {"JAX_COORDINATOR_ADDRESS": FIRST}), "option", "no port"),
    "accelerate's machines": (jobset(ACCELERATE, pods=3), "nodes", "--num_machines=3"),
    "accelerate's total": (jobset(ACCELERATE.replace("processes 2", "processes 1")), "processes", "all 2 machines"),
    "a server that must complete": (
        staged("sleep infinity", {"spec.successPolicy": {"operator": "All", "targetReplicatedJobs": ["w"]}}),
        "success-policy",
        "Ready",
    ),
    "success before the training": (
        staged("./download", {"spec.successPolicy": {"operator": "Any"}}),
        "success-policy",
        'before "w"',
    ),
    "no restarts on spot nodes": (jobset(STATIC, changes=ON_SPOT), "spot", "maxRestarts"),
    "a Job without a subdomain": (job(STATIC.replace(FIRST, "llm-0.llm")), "dns", "no subdomain"),
    "c10d in a TrainJob": (
        trainjob("torch", ["torchrun", "--rdzv-backend=c10d", "t.py"]),
        "rendezvous",
        "llm-node-0-0.llm:29400",
    ),
    "WORLD_SIZE for nodes": (
        pytorchjob(shell("torchrun --nnodes=$WORLD_SIZE t.py"), nprocPerNode="2"),
        "nodes",
        "waits for 8 nodes, and only 4",
    ),
    "another PyTorchJob's master": (pytorchjob("torchrun --master-addr=old-master-0 t.py"), "address", "llm-master-0"),
    "one slot for each worker": (
        mpijob("mpirun --allow-run-as-root -x A -mca a b -np 16 t"),
        "slots",
        "slotsPerWorker to 8",
    ),
    "workers that sleep": (mpijob("mpirun t", "sleep infinity"), "sshd", "sshd"),
    "two Pythons": (raycluster("2.46.0-py311", "2.46.0-py39"), "ray", "Python 3.11 and these workers 3.9"),
    "more GPUs than Ray has": (
        raycluster(parameters={"num-gpus": "8"}, resources={"limits": {"nvidia.com/gpu": 4}}),
        "ray",
        "8 GPUs",
    ),
    "a resource of Ray's own": (raycluster(parameters={"resources": '"{\\"GPU\\": 1}"'}), "ray", "num-gpus"),
    "a command before ray start": (raycluster(command=["sleep", "infinity"]), "ray", "never ends"),
}


@pytest.mark.parametrize("name", SOUND)
def test_nothing_is_said_of(name):
    assert findings(SOUND[name]) == []


@pytest.mark.parametrize("name", MISTAKES)
def test_one_finding_tells_of(name):
    manifest, rule, words = MISTAKES[name]
    (finding,) = findings(manifest)
    assert finding.rule == rule
    assert words in finding.message


@pytest.mark.parametrize(
    "manifest",
    [
        jobset(STATIC.replace(RANK, "")),
        jobset(STATIC.replace("=2", "=$(NODES)")),
        jobset(FOUR, changes={f"{CONTAINER}.command": None, f"{CONTAINER}.args": FOUR.split()}),
        jobset(shell(FOUR.replace(FIRST, "$HEAD"))),
    ],
    ids=["the image may set a variable", "a webhook may add one", "the entrypoint may differ", "other jobs may join"],
)
def test_a_finding_is_only_a_warning_if(manifest):
    assert [each.action for each in findings(manifest)] == ["Warn"]


@pytest.mark.parametrize("address", ["NAME-w-0.NAME", "NAME-w-0-0.older"])
@pytest.mark.parametrize("command", [STATIC, C10D, C10D.replace("--rdzv-backend=c10d", RANK)])
def test_variables_from_a_config_map_do_not_hide_an_address_that_names_no_pod(command, address):
    (finding,) = findings(jobset(command.replace(FIRST, address), changes=FROM_CONFIG_MAP))
    assert finding.rule == "address"
    assert finding.message.startswith("no pod is named")
    # With the backend and the endpoint both given, no variable can move the rendezvous.
    assert finding.action == ("Deny" if command == C10D and address.endswith("older") else "Warn")


def test_a_trainjob_is_told_where_to_mount_shared_memory():
    job = trainjob("torch", ["torchrun", "t.py"], resourcesPerNode={"limits": {"nvidia.com/gpu": 8}})
    (finding,) = findings(job)
    assert finding.message.endswith("at /dev/shm in spec.runtimePatches, or in the runtime")


def test_one_of_a_jobsets_jobs_is_not_judged_as_if_it_were_the_whole():
    whole = jobset(C10D.replace("nnodes=2", "nnodes=4"), replicas=2)
    first = job(C10D.replace("nnodes=2", "nnodes=4").replace(FIRST, "NAME-0.NAME"), subdomain="NAME")
    assert "nodes" in {each.rule for each in findings(first)}
    assert findings(whole) == findings(owned_by(first, whole)) == []
