"""Trainer's MPI plugin: SSH keys for the launcher and the nodes, and a host file for the launcher."""

from webhook.paths import Json
from webhook.trainjob.builders import NODE, JobSetBuilder
from webhook.trainjob.constants import POD_SPEC
from webhook.trainjob.plugins import common
from webhook.trainjob.sources import from_plugin

VARIABLES = (
    "OMPI_MCA_orte_default_hostfile",
    "OMPI_MCA_orte_keep_fqdn_hostnames",
    "OMPI_MCA_orte_set_default_slots",
    "OMPI_MCA_plm_rsh_args",
)

_LAUNCHER = "launcher"
_SOURCE = from_plugin("mpi")


def ssh_volume(trainjob_name: str) -> Json:
    items = [
        {"key": "ssh-privatekey", "path": "id_rsa", "mode": 0o640},
        {"key": "ssh-publickey", "path": "id_rsa.pub", "mode": 0o644},
        {"key": "ssh-publickey", "path": "authorized_keys", "mode": 0o644},
    ]
    secret = {"secretName": f"{trainjob_name}-mpi-ssh-auth", "defaultMode": 0o400, "items": items}
    return {"name": "mpi-ssh-auth", "secret": secret}


def _hostfile_volume(trainjob_name: str) -> Json:
    items = [{"key": "hostfile", "path": "hostfile", "mode": 0o444}]
    return {"name": "mpi-hostfile", "configMap": {"name": f"{trainjob_name}-mpi-hostfile", "items": items}}


def apply(builder: JobSetBuilder, settings: Json) -> None:
    ssh_folder = settings.get("sshAuthMountPath")
    ssh_mount = {"name": "mpi-ssh-auth", "mountPath": ssh_folder if type(ssh_folder) is str else "/root/.ssh"}
    for name in (_LAUNCHER, NODE):
        if (job := builder.jobs_by_name.get(name)) is not None:
            job.add((*POD_SPEC, "volumes"), [ssh_volume(builder.name)], _SOURCE)
            if NODE in job.containers:
                job.containers[NODE].add(("volumeMounts",), [ssh_mount], _SOURCE)

    if (launcher := builder.jobs_by_name.get(_LAUNCHER)) is None:
        return
    launcher.add((*POD_SPEC, "volumes"), [_hostfile_volume(builder.name)], _SOURCE)
    if (container := launcher.containers.get(NODE)) is not None:
        container.add(("volumeMounts",), [{"name": "mpi-hostfile", "mountPath": "/etc/mpi"}], _SOURCE)
        env = common.variables(
            {
                "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile",
                "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
                "OMPI_MCA_orte_set_default_slots": _slots(builder, settings),
                "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
            }
        )
        container.add(("env",), env, _SOURCE)


def _slots(builder: JobSetBuilder, settings: Json) -> int:
    """The processes on each node. The runtime's default of 1 gives way to the number of GPUs."""
    if (chosen := common.whole_number(builder.trainer.get("numProcPerNode"))) is not None:
        return chosen
    default = common.whole_number(settings.get("numProcPerNode"))
    if default is None or default == 1:
        return max(common.gpus_per_node(builder), 1)
    return default
