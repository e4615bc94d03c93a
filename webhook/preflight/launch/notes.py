"""What `traingate explain` adds about a launch: hardware that would stand idle, and what could not be read."""

from collections.abc import Iterator

from webhook.launch.containers import Container, containers_by_pod_set
from webhook.launch.launchers import MPIRUN, Setting
from webhook.preflight.launch.command_lines import self_reference
from webhook.preflight.launch.devices import gpus_of, one_process_for_each
from webhook.preflight.launch.mpi import hostfile_of
from webhook.workload.model import Workload


def launch_notes(workload: Workload) -> list[str]:
    """Each is a sentence without its capital and its full stop. None of these keeps a job from training."""
    pod_sets = [each for each in containers_by_pod_set(workload) if each.pods.count]
    notes = [
        f'in {workload.kind.pod_set_noun} "{each.pods.name}", {note}'
        for each in pod_sets
        for container in each.containers
        for note in _notes_on(container)
    ]
    if (hostfile := hostfile_of(workload, pod_sets)) and hostfile.workers and hostfile.workers.containers:
        gpus = (gpus_of(hostfile.workers.containers[0]) or 0) * hostfile.hosts
        for launch in (launch for container in hostfile.launcher.containers for launch in container.launches):
            if launch.launcher is MPIRUN and 0 < (processes := launch(Setting.PROCESSES).number or 0) < gpus:
                notes.append(f"mpirun starts processes for {processes} of {gpus} GPUs, so the rest may stand idle")
    return list(dict.fromkeys(notes))


def _notes_on(container: Container) -> Iterator[str]:
    if container.unread_script:
        yield f'the script of "{container.name}" is too large or unusual to be read, so its launch was not checked'
    for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        if self_reference(container, name):
            yield f"{name} refers to itself in env, which replaces the image's value and does not add to it"
    for launch in container.launches:
        processes, gpus = launch.processes_per_node, gpus_of(container)
        if launch.nodes and processes and gpus and processes < gpus:
            idle = f"{launch.launcher.title} starts processes for {processes} of each pod's {gpus} GPUs"
            yield f"{idle}, so the rest may stand idle; set {one_process_for_each(container, launch, gpus)}"
