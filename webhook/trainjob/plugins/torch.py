"""Trainer's torch plugin: the variables that torchrun reads, and the port on which the nodes meet."""

from collections.abc import Iterator
from typing import Any

from webhook.paths import Json, lookup
from webhook.trainjob.drafts import Draft, JobSetDraft
from webhook.trainjob.plugins import common, torchtune
from webhook.trainjob.sources import from_plugin

VARIABLES = ("PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")

_SOURCE = from_plugin("torch")


def apply(draft: JobSetDraft, settings: Json) -> None:
    gpus = common.gpus_per_node(draft)
    # None stands for "auto", with which torchrun starts one process for each GPU.
    processes = common.whole_number(draft.trainer.get("numProcPerNode"))
    if processes is None and gpus == 0:
        processes = max(common.cpus_per_node(draft), 1)
    layout = common.variables(
        {
            "PET_NNODES": draft.num_nodes,
            "PET_NPROC_PER_NODE": "auto" if processes is None else processes,
            "PET_NODE_RANK": common.POD_INDEX,
        }
    )
    master = common.variables({"PET_MASTER_ADDR": common.first_node(draft), "PET_MASTER_PORT": common.PORT})

    if (container := draft.container_to_configure) is not None:
        # The TrainJob's variables are set again later. Setting them now puts them ahead of the plugin's.
        container.copy_env(draft.trainer, ("spec", "trainer"))
        if draft.trainer.get("command") == torchtune.ENTRYPOINT:
            container.add(("env",), layout, _SOURCE)
            torchtune.complete_command(draft, processes, gpus, _SOURCE)
        else:
            container.add(("env",), layout + master, _SOURCE)
        common.open_port(container, _SOURCE)
    for target in dict.fromkeys(_injection_targets(draft, settings)):
        target.add(("env",), layout + master, _SOURCE)


def _injection_targets(draft: JobSetDraft, settings: Json) -> Iterator[Draft]:
    """The other containers that envInjection names. A rule reports those that do not exist."""
    targets: Any = lookup(settings, ("envInjection", "targets"))
    for target in targets if type(targets) is list else ():
        job_name = lookup(target, ("jobName",))
        if type(job_name) is not str or (job := draft.jobs_by_name.get(job_name)) is None:
            continue
        for name in common.words(target.get("containerNames")):
            if container := job.containers.get(name) or job.init_containers.get(name):
                yield container
