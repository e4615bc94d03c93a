"""What Trainer's plugins add to a JobSet. The TrainJobStatus plugin is behind a gate that is off, and adds nothing."""

from collections.abc import Callable

from webhook.paths import Json, Path, lookup, with_value
from webhook.trainjob.builders import JobSetBuilder
from webhook.trainjob.plugins import flux, jax, mpi, pod_groups, torch, xgboost
from webhook.trainjob.plugins.common import TRAINER_PORT

# Each plugin, by the field of the runtime's spec that switches it on and holds its settings. Trainer's PlainML plugin
# is not among them, because it sets only the count and the variables that a TrainJob gets under any plugin.
_PLUGINS: dict[Path, Callable[[JobSetBuilder, Json], None]] = {
    ("mlPolicy", "torch"): torch.apply,
    ("mlPolicy", "mpi"): mpi.apply,
    ("mlPolicy", "flux"): flux.apply,
    ("mlPolicy", "jax"): jax.apply,
    ("mlPolicy", "xgboost"): xgboost.apply,
    ("podGroupPolicy", "coscheduling"): pod_groups.apply_coscheduling,
    ("podGroupPolicy", "volcano"): pod_groups.apply_volcano,
}
_VARIABLES = frozenset({*torch.VARIABLES, *mpi.VARIABLES, *jax.VARIABLES, *xgboost.VARIABLES})


def apply_plugins(builder: JobSetBuilder, runtime_spec: Json) -> None:
    for path, apply in _PLUGINS.items():
        if type(settings := lookup(runtime_spec, path)) is dict:
            apply(builder, settings)


def is_plugins_secret(trainjob_name: str, volume: Json) -> bool:
    """Whether this is the volume by which the MPI or Flux plugin mounts the Secret that Trainer makes for a TrainJob.

    Modes and items are not compared, because they differ between versions of Trainer.
    """
    if volume.keys() != {"name", "secret"}:
        return False
    return any(
        volume["name"] == own["name"] and lookup(volume, ("secret", "secretName")) == own["secret"]["secretName"]
        for own in (mpi.ssh_volume(trainjob_name), flux.curve_volume(trainjob_name))
    )


def without_plugin_settings(pod_spec: Json) -> Json:
    """The pod spec without the variables and the port that plugins set, which differ between versions of Trainer."""
    for field in ("containers", "initContainers"):
        if containers := pod_spec.get(field):
            pod_spec = pod_spec | {field: [_without_settings(container) for container in containers]}
    return pod_spec


def _without_settings(container: Json) -> Json:
    env = [variable for variable in container.get("env") or () if not _is_plugins_variable(variable)]
    ports = [port for port in container.get("ports") or () if {"protocol": "TCP"} | port != TRAINER_PORT]
    stripped: Json = with_value(with_value(container, ("env",), env or None), ("ports",), ports or None)
    return stripped


def _is_plugins_variable(variable: Json) -> bool:
    """No plugin reads a Secret or a ConfigMap, so a variable that does is someone else's, whatever its name."""
    return variable.get("name") in _VARIABLES and (variable.get("valueFrom") or {}).keys() <= {"fieldRef"}
