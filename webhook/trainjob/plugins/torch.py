"""Trainer's torch plugin: the variables that torchrun reads, its port, and the recipe that completes `tune run`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.paths import Json, Path, lookup
from webhook.trainjob.builders import Builder, JobSetBuilder
from webhook.trainjob.plugins import common
from webhook.trainjob.sources import ValueSource, from_plugin

ENTRYPOINT = ["tune", "run"]

_COMMAND: Path = ("spec", "trainer", "command")
# The settings that are carried over from the runtime's own command.
_RUNTIMES_SETTINGS = ("output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir")


class _Recipe(NamedTuple):
    name: str
    config_suffix: str


def complete_command(builder: JobSetBuilder, processes: int | None, gpus: int, source: ValueSource) -> None:
    """`processes` is None for "auto"."""
    command = list(ENTRYPOINT)
    if builder.num_nodes > 1 or (gpus if processes is None else processes) > 1:
        command.append(f"--rdzv_endpoint={common.first_node(builder)}:{common.PORT}")
    recipe = _recipe(builder.num_nodes, processes == 1 or gpus == 1, common.words(builder.trainer.get("args")))
    model = torchtune_model(lookup(builder.spec, ("runtimeRef", "name")) or "")
    command += [recipe.name, "--config", model + recipe.config_suffix]
    for container in builder.trainer_containers:
        own = common.words(container.original.get("command"))
        command += [word for word in own if word.partition("=")[0] in _RUNTIMES_SETTINGS]

    for container in builder.trainer_containers:
        container.set(("command",), command, source)
        sources = container.sources_at(("command",))
        sources.contributed(ValueSource(_COMMAND))
        for index in range(len(ENTRYPOINT)):
            sources.replaced(index, ValueSource((*_COMMAND, index)))


def torchtune_model(runtime_name: str) -> str:
    """The runtime torchtune-llama3.2-1b stands for the model llama3_2/1B."""
    parts = runtime_name.split("-")
    if len(parts) != 3:
        return ""
    _, family, size = parts
    return f"{family.replace('.', '_')}/{size.upper()}"


def _recipe(nodes: int, has_one_device: bool, args: list[str]) -> _Recipe:
    if nodes != 1:
        return _Recipe("full_finetune_distributed", "_full_multinode" if nodes > 1 else "_full")
    if uses_qlora(args):
        family, method = "lora", "qlora"
    elif uses_lora(args):
        family, method = "lora", "lora"
    else:
        family, method = "full", "full"
    if has_one_device:
        return _Recipe(f"{family}_finetune_single_device", f"_{method}_single_device")
    return _Recipe(f"{family}_finetune_distributed", f"_{method}")


def uses_lora(args: list[str]) -> bool:
    return any("model.lora_attn_modules" in arg for arg in args)


def uses_qlora(args: list[str]) -> bool:
    return _is_true(args, "model.quantize_base") and not _is_true(args, "model.use_dora")


def _is_true(args: list[str], setting: str) -> bool:
    pairs = (arg.partition("=") for arg in args)
    return any(setting in name and value.strip().lower() == "true" for name, _, value in pairs)


VARIABLES = ("PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")

_SOURCE = from_plugin("torch")


def apply(builder: JobSetBuilder, settings: Json) -> None:
    gpus = common.gpus_per_node(builder)
    # None stands for "auto", with which torchrun starts one process for each GPU.
    processes = common.whole_number(builder.trainer.get("numProcPerNode"))
    if processes is None and gpus == 0:
        processes = max(common.cpus_per_node(builder), 1)
    layout = common.variables(
        {
            "PET_NNODES": builder.num_nodes,
            "PET_NPROC_PER_NODE": "auto" if processes is None else processes,
            "PET_NODE_RANK": common.POD_INDEX,
        }
    )
    master = common.variables({"PET_MASTER_ADDR": common.first_node(builder), "PET_MASTER_PORT": common.PORT})

    if (container := builder.container_to_configure) is not None:
        # The TrainJob's variables are set again later. Setting them now puts them ahead of the plugin's.
        container.copy_env(builder.trainer, ("spec", "trainer"))
        if builder.trainer.get("command") == ENTRYPOINT:
            container.add(("env",), layout, _SOURCE)
            complete_command(builder, processes, gpus, _SOURCE)
        else:
            container.add(("env",), layout + master, _SOURCE)
        common.open_port(container, _SOURCE)
    for target in dict.fromkeys(_injection_targets(builder, settings)):
        target.add(("env",), layout + master, _SOURCE)


def _injection_targets(builder: JobSetBuilder, settings: Json) -> Iterator[Builder]:
    """The other containers that envInjection names. A rule reports those that do not exist."""
    targets: Any = lookup(settings, ("envInjection", "targets"))
    for target in targets if type(targets) is list else ():
        job_name = lookup(target, ("jobName",))
        if type(job_name) is not str or (job := builder.jobs_by_name.get(job_name)) is None:
            continue
        for name in common.words(target.get("containerNames")):
            if container := job.containers.get(name) or job.init_containers.get(name):
                yield container
