"""Open MPI under an MPIJob or Trainer's MPI runtime: its slots, and the ssh server of its workers."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.launch.commands import PYTHON
from webhook.launch.containers import Container, PodSetContainers
from webhook.launch.launchers import MPIRUN, Launch, Setting
from webhook.launch.values import Value
from webhook.paths import lookup, map_at
from webhook.preflight.launch.causes import LaunchCause, obstacle
from webhook.preflight.model import Obstacle
from webhook.text import plural
from webhook.trainjob.model import TrainJob
from webhook.workload.model import Workload

_OWN_HOSTS = re.compile(r"--?(H|hosts?|(default-)?hostfile|machinefile|rankfile|rf)(=.*)?")
_OPERATORS_HOSTFILE = "/etc/mpi/hostfile"
# A container that runs nothing else starts no ssh server. Any other program might.
_STARTS_NO_SERVER = frozenset({"sleep", "tail", "echo", "cd", "set", "mpirun", "mpiexec", "torchrun", PYTHON})


class Hostfile(NamedTuple):
    """The one that the controller writes for the launcher."""

    launcher: PodSetContainers
    workers: PodSetContainers | None
    hosts: int
    # Those of each host, and the field that sets them.
    slots: int
    slots_field: str


def hostfile_of(workload: Workload, pod_sets: Sequence[PodSetContainers]) -> Hostfile | None:
    """None unless the controller writes one for Open MPI."""
    by_name = {each.pods.name: each for each in pod_sets}
    if (launcher := by_name.get("launcher")) is None:
        return None
    owner = launcher.pods.owner
    if isinstance(workload, TrainJob) and workload.runtime:
        settings = map_at(workload.runtime.checked, "spec", "mlPolicy", "mpi")
        given = (each.kubelet.variables.values.get("OMPI_MCA_orte_set_default_slots") for each in launcher.containers)
        slots = next((value.number for value in given if value), None) if settings else None
        workers, field, is_host = by_name.get("node"), "numProcPerNode", settings.get("runLauncherAsNode")
    elif owner.kind == "MPIJob":
        settings, slots = owner.spec, lookup(owner.spec, ("slotsPerWorker",)) or 1
        workers, field, is_host = by_name.get("worker"), "slotsPerWorker", settings.get("runLauncherAsWorker")
    else:
        return None
    if type(slots) is not int or (settings.get("mpiImplementation") or "OpenMPI") != "OpenMPI":
        return None
    hosts = (workers.pods.count if workers else 0) + (launcher.pods.count if is_host is True else 0)
    return Hostfile(launcher, workers, hosts, slots, field) if hosts else None


def mpi_obstacles(workload: Workload, pod_sets: Sequence[PodSetContainers]) -> Iterator[Obstacle]:
    if (hostfile := hostfile_of(workload, pod_sets)) is None:
        return
    for container in hostfile.launcher.containers:
        for launch in container.launches:
            if launch.launcher is MPIRUN and not _has_own_slots(container, launch):
                yield from _of_slots(container, launch, hostfile)
    # The Training Operator's MPIJob reaches its workers with kubectl exec.
    if hostfile.workers and workload.manifest.get("apiVersion") != "kubeflow.org/v1":
        workers = hostfile.workers.containers
        if workers and all(map(_starts_no_server, workers)):
            yield _no_server(workers[0])


def _has_own_slots(container: Container, launch: Launch) -> bool:
    variables = container.kubelet.variables
    settings = " ".join(f"{name}={value.text}" for name, value in variables.values.items() if "_MCA_" in name)
    if launch.program is None or launch.command.variables.may_have_others:
        return True
    options = [word.text for word in launch.command.words[: len(launch.command.words) - len(launch.program)]]
    has_own_hosts = any(
        _OWN_HOSTS.fullmatch(option) and _OPERATORS_HOSTFILE not in (option.partition("=")[2], following)
        for option, following in zip(options, [*options[1:], ""], strict=True)
    )
    is_unknown = not all(word.is_known for word in launch.command.words[: len(options)])
    return has_own_hosts or is_unknown or "oversubscribe" in (container.text + settings).lower()


def _of_slots(container: Container, launch: Launch, hostfile: Hostfile) -> Iterator[Obstacle]:
    given, slots = launch(Setting.PROCESSES), hostfile.hosts * hostfile.slots
    if (processes := given.number) and processes > slots:
        message = (
            f"mpirun starts {processes} processes, and there are not enough slots: {slots} in all, with "
            f"{plural(hostfile.hosts, 'host')} of {hostfile.slots}; set {given.name} {slots}, or "
            f"{hostfile.slots_field} to {-(-processes // hostfile.hosts)}"
        )
        yield obstacle(LaunchCause.SLOTS, container, given, message, is_certain=True)


def _starts_no_server(container: Container) -> bool:
    programs = {command.program for command in container.commands}
    return (
        container.is_understood
        and programs <= _STARTS_NO_SERVER
        and "ssh" not in container.text
        and "lifecycle" not in container.fields
    )


def _no_server(worker: Container) -> Obstacle:
    remedy = "remove the workers' command and args, or have them run /usr/sbin/sshd -De"
    if worker.pods.owner.path and any(launch.launcher is MPIRUN for launch in worker.launches):
        remedy = "remove the command, or use a runtime that labels only its launcher as the trainer"
    message = f"the workers run this command in place of sshd, so mpirun cannot reach them; {remedy}"
    return obstacle(LaunchCause.SSHD, worker, Value("", (*worker.path, "command")), message)
