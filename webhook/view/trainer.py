"""The fields of the view that are about TrainJobs and their runtimes."""

from webhook.cel import EvalError
from webhook.cel.values import MAX_INT
from webhook.cluster.interface import CLUSTER_RUNTIMES, TRAINJOBS, ReadFailed, Unknown
from webhook.kinds.patterns import find, parse_pattern
from webhook.kube.quantities import as_quantity
from webhook.paths import Json, Path, lookup, map_at
from webhook.trainjob.builders import step_of
from webhook.trainjob.merging import PATCH_TEMPLATE
from webhook.trainjob.model import TrainJob
from webhook.trainjob.plugins import torch
from webhook.trainjob.plugins.common import gpus_in, is_gpu, node_resources
from webhook.view.fields import Field, Located, View, record, require_types, required
from webhook.view.pods import POD

_TRAINER: Path = ("spec", "trainer")
_PATCHES = parse_pattern("spec.runtimePatches[*]")
_PATCHED_JOBS = parse_pattern("spec.runtimePatches[*].trainingRuntimeSpec.template.spec.replicatedJobs[*]")
_PATCHED_CONTAINERS = {
    field: parse_pattern(f"template.spec.template.spec.{field}[*]") for field in ("containers", "initContainers")
}


def _trainjob(view: View) -> Json:
    """It is empty for any other kind, so that all that is read from it is empty too."""
    return view.workload.checked if view["usesTemplate"] else {}


def _runtime(view: View) -> Json | None:
    """It is null for a runtime that does not exist. One that could not be looked up is an error."""
    if not isinstance(trainjob := view.workload, TrainJob):
        return None
    if isinstance(trainjob.runtime_problem, Unknown | ReadFailed):
        raise trainjob.runtime_problem
    return trainjob.runtime.manifest if trainjob.runtime else None


def _is_finished(trainjob: Json) -> bool:
    conditions = lookup(trainjob, ("status", "conditions")) or ()
    return any(c.get("type") in ("Complete", "Failed") and c.get("status") == "True" for c in conditions)


def _used_by(view: View) -> list[Json]:
    """The unfinished TrainJobs that use a runtime."""
    runtime = view.workload
    if not runtime.kind.is_template:
        return []
    users = []
    for trainjob in view.environment.reads.find(TRAINJOBS, view.environment.namespace):
        reference = lookup(trainjob, ("spec", "runtimeRef")) or {}
        kind = reference.get("kind") or CLUSTER_RUNTIMES.kind
        if kind == runtime.kind.name and reference.get("name") == runtime.name and not _is_finished(trainjob):
            users.append({"name": trainjob["metadata"].get("name"), "namespace": trainjob["metadata"].get("namespace")})
    return users


def _step_jobs(view: View) -> list[Json]:
    return [
        {"name": job["name"], "step": step, "spec": job["spec"], "pod": pod, "path": job["path"]}
        for job, pod in zip(view["jobs"], view["pods"], strict=False)
        if (step := step_of(job["spec"]))
    ]


def _initializers(view: View) -> list[Located]:
    initializers = lookup(_trainjob(view), ("spec", "initializer")) or {}
    return [
        Located(("spec", "initializer", name), name=name, job=f"{name}-initializer", spec=initializers[name])
        for name in ("dataset", "model")
        if initializers.get(name) is not None
    ]


def _patches(view: View) -> list[Located]:
    return [
        Located(path, name=patch.get("manager") or "", template=lookup(patch, PATCH_TEMPLATE) or {})
        for path, patch in find(_trainjob(view), _PATCHES)
    ]


def _patched_containers(view: View) -> list[Located]:
    return [
        Located(path, job=job.get("name") or "", name=container.get("name") or "", list=field, spec=container)
        for job_path, job in find(_trainjob(view), _PATCHED_JOBS)
        for field, pattern in _PATCHED_CONTAINERS.items()
        for path, container in find(job, pattern, job_path)
    ]


def _patch_targets(view: View) -> list[Located]:
    if not isinstance(view.workload, TrainJob):
        return []
    return [
        Located(target.path, name=target.name, list=target.list, exists=target.exists)
        for target in view.workload.rendering.targets
    ]


def _unknown_targets(view: View) -> list[Json]:
    unknown = [target for target in view["patchTargets"] if not target["exists"]]
    return [{key: target[key] for key in ("name", "list", "path")} for target in unknown]


def _trainer(view: View) -> Json:
    return lookup(_trainjob(view), _TRAINER) or {}


def _trainer_env(view: View) -> list[Located]:
    return [
        Located((*_TRAINER, "env", index), name=required(variable, "name"), spec=variable)
        for index, variable in enumerate(_trainer(view).get("env") or ())
    ]


def _trainer_args(view: View) -> list[Located]:
    trainer = _trainer(view)
    require_types(trainer, {"args": [str]})
    args = []
    for index, text in enumerate(trainer.get("args") or ()):
        name, _, value = text.partition("=")
        args.append(Located((*_TRAINER, "args", index), text=text, name=name, value=value))
    return args


def _env_injection_targets(view: View) -> list[Json]:
    injection = lookup(view["runtime"], ("spec", "mlPolicy", "torch", "envInjection"))
    if not injection:
        return []
    require_types(injection, {"targets": [{"jobName": str, "containerNames": [str]}]})
    containers = {(container["job"], container["name"]) for container in view["containers"]}
    targets = []
    for target in injection.get("targets") or ():
        job, names = required(target, "jobName"), required(target, "containerNames")
        targets += [{"job": job, "name": name, "exists": (job, name) in containers} for name in names]
    return targets


def _gpus_per_node(view: View) -> int:
    resources = node_resources(_trainer(view), (job["spec"] for job in view["jobs"]))
    for bound in ("requests", "limits"):
        if any(is_gpu(name) and as_quantity(amount) is None for name, amount in map_at(resources, bound).items()):
            raise EvalError("an amount of GPUs is not a quantity")
    return max(0, min(gpus_in(resources), MAX_INT))


def _torchtune(view: View) -> Json | None:
    """What Trainer reads from a TrainJob to choose a recipe for `tune run`."""
    if _trainer(view).get("command") != torch.ENTRYPOINT:
        return None
    args = [arg["text"] for arg in view["trainerArgs"]]
    return {
        "model": torch.torchtune_model(lookup(_trainjob(view), ("spec", "runtimeRef", "name")) or ""),
        "usesLora": torch.uses_lora(args),
        "usesQlora": torch.uses_qlora(args),
    }


FIELDS = {
    "runtime": Field(_runtime),
    "usedBy": Field(_used_by, [record("name", "namespace")], reads_cluster=True),
    "stepJobs": Field(_step_jobs, [record("name", "step", "spec", "path", pod=POD)], needs_runtime=True),
    "initializers": Field(_initializers, [record("name", "job", "spec", "path")]),
    "patches": Field(_patches, [record("name", "template", "path")]),
    "patchedContainers": Field(_patched_containers, [record("job", "name", "list", "spec", "path")]),
    "patchTargets": Field(_patch_targets, [record("name", "list", "path", "exists")], needs_runtime=True),
    "unknownTargets": Field(_unknown_targets, [record("name", "list", "path")], needs_runtime=True),
    "trainerEnv": Field(_trainer_env, [record("name", "spec", "path")]),
    "trainerArgs": Field(_trainer_args, [record("text", "name", "value", "path")]),
    "envInjectionTargets": Field(_env_injection_targets, [record("job", "name", "exists")], needs_runtime=True),
    "gpusPerNode": Field(_gpus_per_node, needs_runtime=True),
    "torchtune": Field(_torchtune, record("model", "usesLora", "usesQlora")),
}
