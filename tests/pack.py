"""The optional policies, all switched on, as the tests of every tier use them."""

GPUS = "nvidia.com/gpu"
QUEUE = 'metadata.labels["kueue.x-k8s.io/queue-name"]'
SHM_MOUNT = {"name": "traingate-shm", "mountPath": "/dev/shm"}
MIRRORED = "example.com/hub/library/trainer:1"


def switched_on(**params_by_policy):
    """Config's `policies`. A keyword has `_` where the policy's name has `-`."""
    settings = {name: {"enabled": True, "params": params} for name, params in params_by_policy.items()}
    return {"policies": {name.replace("_", "-"): own for name, own in settings.items()}}


def whole_pack(queue="shared", registry="example.com", label="team", gpus=64):
    return switched_on(
        allowed_registries={"allowed": [registry]},
        no_latest={},
        image_mirror={"mirrors": {"docker.io": "example.com/hub"}},
        required_labels={"labels": {label: ".+"}},
        gpu_cap={"maximum": gpus},
        default_queue={"name": queue},
        default_time_limits={"ttlSeconds": 3600, "deadlineSeconds": 86400},
        shared_memory={},
        spot_restarts={"maxRestarts": 5},
    )


def tightened(queue="shared"):
    """Under this, no job that `whole_pack` admits would be admitted."""
    return whole_pack(queue, registry="example.org", label="project", gpus=1)
