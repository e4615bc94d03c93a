"""Small training jobs. In each, NAME stands for the job's own name."""

import json

from tests.manifests import edit

IMAGE = "registry.example.com/torch:2"
JOB = "spec.replicatedJobs[0].template.spec"
POD = f"{JOB}.template.spec"
CONTAINER = f"{POD}.containers[0]"

FIRST = "NAME-w-0-0.NAME"
RANK = "--node-rank=$(JOB_COMPLETION_INDEX)"
STATIC = f"torchrun --nnodes=2 {RANK} --master-addr={FIRST} train.py"
C10D = f"torchrun --nnodes=2 --rdzv-backend=c10d --rdzv-endpoint={FIRST}:29400 train.py"


def field(path):
    return {"fieldRef": {"fieldPath": path}}


def annotation(key):
    return field(f"metadata.annotations['{key}']")


INDEX = annotation("batch.kubernetes.io/job-completion-index")


def shell(script):
    return ["bash", "-c", script]


def container(command, env=None, name="train"):
    """A command that is a string is split at its spaces."""
    variables = [{"name": k, "valueFrom" if type(v) is dict else "value": v} for k, v in (env or {}).items()]
    words = command.split() if type(command) is str else command
    return {"name": name, "image": IMAGE, "command": words} | ({"env": variables} if env else {})


def replicated_job(command, env=None, name="w", pods=2, replicas=1, beside=()):
    pod = {"restartPolicy": "Never", "containers": [container(command, env), *beside]}
    job = {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": {"spec": pod}}
    return {"name": name, "replicas": replicas, "template": {"spec": job}}


def jobset_of(*jobs, changes=None):
    manifest = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet"}
    manifest |= {"metadata": {"name": "NAME", "namespace": "default"}, "spec": {"replicatedJobs": list(jobs)}}
    return edit(manifest, changes or {})


def jobset(command, env=None, changes=None, **more):
    return jobset_of(replicated_job(command, env, **more), changes=changes)


def trainjob(runtime, command, **trainer):
    spec = {"runtimeRef": {"name": runtime}, "trainer": {"numNodes": 2, "command": command} | trainer}
    metadata = {"name": "NAME", "namespace": "default"}
    return {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "metadata": metadata, "spec": spec}


def named(manifest, name="llm"):
    return json.loads(
        json.dumps(manifest).replace("NAME-", f"{name}-").replace(".NAME", f".{name}").replace('"NAME"', f'"{name}"')
    )


def _runtime_job(name, is_trainer, **fields):
    pod = {"restartPolicy": "Never", "containers": [{"name": "node", "image": IMAGE} | fields]}
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"} if is_trainer else {}
    return {
        "name": name,
        "template": {"metadata": {"labels": labels}, "spec": {"backoffLimit": 0, "template": {"spec": pod}}},
    }


def _runtime(name, policy, *jobs, **more):
    spec = {"mlPolicy": {"numNodes": 1} | policy, "template": {"spec": {"replicatedJobs": list(jobs)} | more}}
    kind = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "ClusterTrainingRuntime"}
    return kind | {"metadata": {"name": name}, "spec": spec}


RUNTIMES = [
    _runtime("torch", {"torch": {}}, _runtime_job("node", True)),
    _runtime(
        "mpi",
        {"mpi": {"mpiImplementation": "OpenMPI", "numProcPerNode": 1, "sshAuthMountPath": "/root/.ssh"}},
        _runtime_job("node", False, command=["/usr/sbin/sshd", "-De"], readinessProbe={"tcpSocket": {"port": 22}}),
        _runtime_job("launcher", True) | {"dependsOn": [{"name": "node", "status": "Ready"}]},
        successPolicy={"operator": "All", "targetReplicatedJobs": ["launcher"]},
    ),
]
