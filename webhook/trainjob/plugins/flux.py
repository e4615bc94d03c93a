"""Trainer's Flux plugin: an init container that installs Flux, and an entrypoint around the job's command."""

from webhook.paths import Json, Named
from webhook.trainjob.builders import NODE, JobSetBuilder
from webhook.trainjob.constants import POD_SPEC
from webhook.trainjob.plugins import common
from webhook.trainjob.sources import SetBy, ValueSource, from_plugin

_DEFAULT_IMAGE = "ghcr.io/converged-computing/flux-view-ubuntu:tag-jammy"
_IMAGE_VARIABLE = "FLUX_VIEW_IMAGE"
_ENTRYPOINT = ["/bin/bash", "/etc/flux-config/entrypoint.sh"]
_SOURCE = from_plugin("flux")


def curve_volume(trainjob_name: str) -> Json:
    return {"name": "flux-curve", "secret": {"secretName": f"{trainjob_name}-flux-curve", "defaultMode": 0o400}}


def apply(builder: JobSetBuilder, settings: Json) -> None:
    _wrap_command(builder)
    if (job := builder.jobs_by_name.get(NODE)) is None:
        return
    scripts = f"{builder.name}-flux-entrypoint"
    volumes = [
        {"name": "spack-install", "emptyDir": {}},
        {"name": "flux-install", "emptyDir": {}},
        {"name": scripts, "configMap": {"name": scripts, "defaultMode": 0o755}},
        {"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
        curve_volume(builder.name),
    ]
    job.add((*POD_SPEC, "volumes"), volumes, _SOURCE)

    install_mount = {"name": "flux-install", "mountPath": "/mnt/flux"}
    scripts_mount = {"name": scripts, "mountPath": "/etc/flux-config", "readOnly": True}
    installer = {
        "name": "flux-installer",
        "command": ["/bin/bash", "/etc/flux-config/init.sh"],
        "resources": {},
        "volumeMounts": [install_mount, scripts_mount],
    }
    image, source = _installer_image(builder)
    job.add_init_container(installer, _SOURCE).set(("image",), image or None, source)

    if NODE in job.containers:
        mounts: list[Json] = [
            install_mount,
            {"name": "spack-install", "mountPath": "/opt/software"},
            scripts_mount,
            {"name": "flux-curve", "mountPath": "/curve", "readOnly": True},
            {"name": "shared-memory", "mountPath": "/dev/shm", "readOnly": True},
        ]
        job.containers[NODE].add(("volumeMounts",), mounts, _SOURCE)


def _installer_image(builder: JobSetBuilder) -> tuple[str, ValueSource]:
    """A variable can name another image, first in the TrainJob and then in the runtime's trainer container."""
    for index, variable in reversed(list(enumerate(builder.trainer.get("env") or ()))):
        if variable.get("name") == _IMAGE_VARIABLE:
            value = variable.get("value")
            return value if type(value) is str else "", ValueSource(("spec", "trainer", "env", index, "value"))
    if (container := builder.trainer_container) is not None:
        for variable in container.original.get("env") or ():
            if variable.get("name") == _IMAGE_VARIABLE and type(variable.get("value")) is str:
                place = (*container.place, "env", Named(_IMAGE_VARIABLE), "value")
                return variable["value"], container.sources.find(place, place) or ValueSource(place, SetBy.RUNTIME)
    return _DEFAULT_IMAGE, _SOURCE


def _wrap_command(builder: JobSetBuilder) -> None:
    """The command and the TrainJob's args become one argument of the entrypoint. The runtime's args stay as args."""
    command = builder.trainer.get("command")
    if command is None and builder.trainer_container is not None:
        command = builder.trainer_container.original.get("command")
    wrapped = " ".join(common.words(command) + common.words(builder.trainer.get("args"))).strip()
    authors = [ValueSource(("spec", "trainer", field)) for field in ("command", "args") if builder.trainer.get(field)]

    for container in builder.trainer_containers:
        container.set(("command",), [*_ENTRYPOINT, wrapped], _SOURCE)
        if authors:
            container.sources_at(("command",)).contributed(authors[0])
            container.sources_at(("command",)).replaced(len(_ENTRYPOINT), authors[0])
        if builder.trainer.get("args") is not None:
            runtimes_args = ValueSource((*container.place, "args"), SetBy.RUNTIME)
            container.set(("args",), container.original.get("args"), runtimes_args)
