"""The part of Trainer's torch plugin that completes the command `tune run` with a recipe and its config."""

from typing import NamedTuple

from webhook.paths import Path, lookup
from webhook.trainjob.drafts import JobSetDraft
from webhook.trainjob.plugins import common
from webhook.trainjob.sources import Source

ENTRYPOINT = ["tune", "run"]

_COMMAND: Path = ("spec", "trainer", "command")
# The settings that are carried over from the runtime's own command.
_RUNTIMES_SETTINGS = ("output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir")


class _Recipe(NamedTuple):
    name: str
    config_suffix: str


def complete_command(draft: JobSetDraft, processes: int | None, gpus: int, source: Source) -> None:
    """`processes` is None for "auto"."""
    command = list(ENTRYPOINT)
    if draft.num_nodes > 1 or (gpus if processes is None else processes) > 1:
        command.append(f"--rdzv_endpoint={common.first_node(draft)}:{common.PORT}")
    recipe = _recipe(draft.num_nodes, processes == 1 or gpus == 1, common.words(draft.trainer.get("args")))
    model = _model(lookup(draft.spec, ("runtimeRef", "name")) or "")
    command += [recipe.name, "--config", model + recipe.config_suffix]
    for container in draft.trainer_containers:
        own = common.words(container.original.get("command"))
        command += [word for word in own if word.partition("=")[0] in _RUNTIMES_SETTINGS]

    for container in draft.trainer_containers:
        container.set(("command",), command, source)
        sources = container.sources_at(("command",))
        sources.contributed(Source(_COMMAND))
        for index in range(len(ENTRYPOINT)):
            sources.replaced(index, Source((*_COMMAND, index)))


def _model(runtime_name: str) -> str:
    """The runtime torchtune-llama3.2-1b stands for the model llama3_2/1B."""
    parts = runtime_name.split("-")
    if len(parts) != 3:
        return ""
    _, family, size = parts
    return f"{family.replace('.', '_')}/{size.upper()}"


def _recipe(nodes: int, has_one_device: bool, args: list[str]) -> _Recipe:
    if nodes != 1:
        return _Recipe("full_finetune_distributed", "_full_multinode" if nodes > 1 else "_full")
    if _is_true(args, "model.quantize_base") and not _is_true(args, "model.use_dora"):
        family, method = "lora", "qlora"
    elif any("model.lora_attn_modules" in arg for arg in args):
        family, method = "lora", "lora"
    else:
        family, method = "full", "full"
    if has_one_device:
        return _Recipe(f"{family}_finetune_single_device", f"_{method}_single_device")
    return _Recipe(f"{family}_finetune_distributed", f"_{method}")


def _is_true(args: list[str], setting: str) -> bool:
    pairs = (arg.partition("=") for arg in args)
    return any(setting in name and value.strip().lower() == "true" for name, _, value in pairs)
