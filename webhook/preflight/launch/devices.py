"""Processes against GPUs, pods against a TPU slice, shared memory and network interfaces."""

import math
import re
from collections.abc import Iterator

from webhook.launch.containers import INTERFACE_VARIABLES, Container, PodSetContainers
from webhook.launch.launchers import MPIRUN, TORCHRUN, Launch, Setting
from webhook.launch.pods import Pods
from webhook.launch.values import Value, is_literal
from webhook.paths import Json, lookup, map_at
from webhook.preflight.launch.causes import LaunchCause, obstacle, place_of, setting_to
from webhook.preflight.model import Obstacle
from webhook.text import plural

_GPUS = ("nvidia.com/gpu", "amd.com/gpu")
_TPU = "google.com/tpu"
_TOPOLOGY = "cloud.google.com/gke-tpu-topology"
_DIMENSIONS = re.compile(r"[0-9]{1,4}(x[0-9]{1,4}){1,2}")
# With one of these, a job uses a part of its slice on purpose.
_PART_OF_A_SLICE = ("TPU_PROCESS_BOUNDS", "TPU_HOST_BOUNDS", "TPU_TOPOLOGY", "TPU_WORKER_HOSTNAMES")
_NODES_INTERFACE = re.compile(r"=?(en[ops][0-9]\w*|bond[0-9]+)")


def _gpus_asked_for(container: Container) -> int:
    return sum(count for name, count in container.devices.items() if name in _GPUS)


def gpus_of(container: Container) -> int | None:
    """None if it may see others than those that it asks for by number."""
    fields = container.fields
    annotations = map_at(container.pods.pod_set.template, "metadata", "annotations")
    if (
        lookup(fields, ("resources", "claims"))
        or lookup(fields, ("securityContext", "privileged"))
        or "NVIDIA_VISIBLE_DEVICES" in container.kubelet.variables.values
        or "gpu-fraction" in annotations
        or "gpu-memory" in annotations
    ):
        return None
    gpus = _gpus_asked_for(container)
    return None if container.devices and not gpus else gpus


def process_obstacles(container: Container, launch: Launch) -> Iterator[Obstacle]:
    if not launch.launcher.starts or Setting.NODES not in launch.launcher.options.values():
        return
    setting = Setting.PROCESSES_PER_NODE if launch.launcher is TORCHRUN else Setting.PROCESSES
    given, processes, gpus = launch(setting), launch.processes_per_node, gpus_of(container)
    title, at = launch.launcher.title, place_of(launch, given)
    if _is_from_trainer(container, given):
        at = Value("", ("spec", "trainer", "numProcPerNode"))
    machines = launch.nodes.most if launch.nodes and setting is Setting.PROCESSES else 1
    if given.text == "gpu" and gpus == 0:
        message = (
            f"{given.name} is gpu, and the container asks for no GPU, so {title} fails; ask for GPUs, or give a number"
        )
        yield obstacle(LaunchCause.PROCESSES, container, at, message)
    elif processes == 0 and machines > 1:
        message = f"{given.name} counts the processes of all {machines} machines together"
        remedy = setting_to(launch, setting, machines * (gpus or 1))
        yield obstacle(LaunchCause.PROCESSES, container, at, f"{message}; set {remedy}")
    elif processes and gpus and processes > gpus and not _shares_gpus(container):
        message = (
            f"{title} starts {processes} processes in a pod with {plural(gpus, 'GPU')}, so some get an invalid device; "
            f"set {one_process_for_each(container, launch, gpus)}, or ask for {processes} GPUs"
        )
        yield obstacle(LaunchCause.PROCESSES, container, at, message)


def _is_from_trainer(container: Container, value: Value) -> bool:
    return bool(container.pods.owner.path) and value.name == TORCHRUN.variables[Setting.PROCESSES_PER_NODE]


def one_process_for_each(container: Container, launch: Launch, gpus: int) -> str:
    """What to set, for a pod with so many GPUs."""
    if _is_from_trainer(container, launch(Setting.PROCESSES_PER_NODE)):
        return f"numProcPerNode to {gpus}"
    if launch.launcher is TORCHRUN:
        return setting_to(launch, Setting.PROCESSES_PER_NODE, gpus)
    return setting_to(launch, Setting.PROCESSES, gpus * (launch.nodes.most if launch.nodes else 1))


def _shares_gpus(container: Container) -> bool:
    return "gloo" in container.text or "NCCL_MULTI_RANK_GPU_ENABLE" in container.kubelet.variables.values


def shared_memory_obstacles(container: Container) -> Iterator[Obstacle]:
    """An MPI launcher's processes run in other pods."""
    if not any(launch.launcher.uses_nccl and launch.launcher is not MPIRUN for launch in container.launches):
        return
    gpus = _gpus_asked_for(container)
    mounts = {(mount.get("mountPath") or "").rstrip("/") for mount in container.fields.get("volumeMounts") or ()}
    is_provided = container.pods.spec.get("hostIPC") or container.pods.owner.is_ray
    if gpus > 1 and not is_provided and mounts.isdisjoint(("/dev/shm", "/dev")) and "/dev/shm" not in container.text:
        message = (
            f"{gpus} GPUs share the default /dev/shm of 64 MiB, which NCCL and data loaders outgrow; "
            "mount an emptyDir with medium: Memory at /dev/shm"
        )
        if container.pods.owner.path and container.pods.owner.kind == "JobSet":
            message += " in spec.runtimePatches, or in the runtime"
        yield obstacle(LaunchCause.SHARED_MEMORY, container, Value("", (*container.path, "resources")), message)


def interface_obstacles(container: Container, launch: Launch) -> Iterator[Obstacle]:
    pods = container.pods
    if launch.nodes is None or launch.nodes.least == 1 or pods.count == 1 or not launch.launcher.uses_nccl:
        return
    annotations = map_at(pods.pod_set.template, "metadata", "annotations")
    has_other_networks = pods.spec.get("hostNetwork") or pods.spec.get("resourceClaims")
    has_other_networks = has_other_networks or any("network" in key for key in annotations)
    for name in INTERFACE_VARIABLES:
        value = launch.command.variables.values.get(name)
        if value is None or not is_literal(value.text) or (name.startswith("NCCL") and gpus_of(container) == 0):
            continue
        if value.text == "lo":
            message = f"{name} is lo, on which no other pod can be reached; remove it"
            yield obstacle(LaunchCause.INTERFACE, container, value, message)
        elif not has_other_networks and all(map(_NODES_INTERFACE.fullmatch, value.text.split(","))):
            message = (
                f"{name} is {value.shown}, which is an interface of a node and not of a pod; use eth0, or remove it"
            )
            yield obstacle(LaunchCause.INTERFACE, container, value, message)


def asks_for_tpus(container: Json) -> bool:
    return _TPU in map_at(container, "resources", "limits")


def tpu_obstacles(pod_set: PodSetContainers) -> Iterator[Obstacle]:
    """A slice starts only when a process runs on each of its hosts. One Job, or one replica of a Ray group, has it."""
    pods, containers = pod_set
    topology = map_at(pods.spec, "nodeSelector").get(_TOPOLOGY) or ""
    if not _DIMENSIONS.fullmatch(topology):
        return
    # Several containers may divide a host's chips between them.
    if (chips := sum(container.devices.get(_TPU, 0) for container in containers)) <= 0:
        return
    container = next(container for container in containers if _TPU in container.devices)
    annotations = map_at(pods.pod_set.template, "metadata", "annotations")
    if any("slice" in key for key in annotations) or any(map(container.kubelet.variables.values.get, _PART_OF_A_SLICE)):
        return
    in_slice = math.prod(map(int, topology.split("x")))
    hosts, rest = divmod(in_slice, chips)
    if rest or hosts < 2 or (count := _hosts_of(pods)) is None:
        return
    # Jobs of one pod each may fill a slice together.
    if count % hosts and not (pods.job_path and pods.per_job == 1 and pods.count % hosts == 0):
        field, path = (
            ("parallelism and completions", (*pods.job_path, "parallelism"))
            if pods.job_path
            else ("numOfHosts", (*pods.pod_set.item_path, "numOfHosts"))
        )
        message = (
            f"a {topology} TPU slice has {in_slice} chips, so it needs {hosts} pods of {chips} chips, and with {count} "
            f"its start-up waits for the rest; set {'numNodes' if pods.owner.path else field} to {hosts}"
        )
        yield obstacle(LaunchCause.TPU_SLICE, container, Value("", path), message)


def _hosts_of(pods: Pods) -> int | None:
    if pods.job_path:
        return pods.per_job
    return (pods.item.get("numOfHosts") or 1) if pods.owner.is_ray and "groupName" in pods.item else None
