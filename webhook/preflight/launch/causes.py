"""The causes of the policy's obstacles, and how one is put into words."""

import enum

from webhook.launch.containers import Container
from webhook.launch.launchers import Launch, Setting
from webhook.launch.values import Value
from webhook.preflight.model import Obstacle


class LaunchCause(enum.StrEnum):
    NODES = "nodes"
    PROCESSES = "processes"
    SLOTS = "slots"
    TPU_SLICE = "tpuSlice"
    ADDRESS = "address"
    RENDEZVOUS = "rendezvous"
    RANK = "rank"
    DNS = "dns"
    INTERFACE = "interface"
    VARIABLE = "variable"
    COMMAND = "command"
    OPTION = "option"
    LAUNCHER = "launcher"
    SSHD = "sshd"
    RAY = "ray"
    SIDECAR = "sidecar"
    SUCCESS_POLICY = "successPolicy"
    SHARED_MEMORY = "sharedMemory"
    SPOT = "spot"


SUMMARIES: dict[enum.StrEnum, str] = {
    LaunchCause.NODES: "the launcher is told another number of nodes than there are pods",
    LaunchCause.PROCESSES: "the launcher's processes do not fit the pod's GPUs",
    LaunchCause.SLOTS: "mpirun starts more processes than there are slots",
    LaunchCause.TPU_SLICE: "the pods do not fill their TPU slice",
    LaunchCause.ADDRESS: "the rendezvous address names no pod of this job",
    LaunchCause.RENDEZVOUS: "the pods would not meet at one rendezvous",
    LaunchCause.RANK: "the pods do not each get a rank of their own",
    LaunchCause.DNS: "the pods cannot look up each other's names",
    LaunchCause.INTERFACE: "the pods cannot reach each other on this network interface",
    LaunchCause.VARIABLE: "a variable is not expanded as it was meant to be",
    LaunchCause.COMMAND: "the command does not run as it was meant to",
    LaunchCause.OPTION: "the launcher refuses its command line",
    LaunchCause.LAUNCHER: "the command has no launcher to give its processes their ranks",
    LaunchCause.SSHD: "the workers run no ssh server for mpirun to reach",
    LaunchCause.RAY: "the Ray cluster cannot run the job",
    LaunchCause.SIDECAR: "a container never ends, so the job never does",
    LaunchCause.SUCCESS_POLICY: "the job would complete too early or never",
    LaunchCause.SHARED_MEMORY: "several GPUs share the default /dev/shm of 64 MiB",
    LaunchCause.SPOT: "the job fails for good when one of its spot nodes is reclaimed",
}


def obstacle(cause: LaunchCause, container: Container, at: Value, message: str, is_certain: bool = False) -> Obstacle:
    """`is_certain` is for a mistake that was seen to fail on a real node; see tests/launch/test_recorded.py.

    Those runs were of JobSets and TrainJobs with a `command`. An entrypoint or another controller may do more.
    """
    is_certain = is_certain and container.has_command and container.pods.owner.kind == "JobSet"
    where = f"line {at.line} of the script: " if at.line else ""
    return Obstacle(cause, where + message, at.path or container.path, container.pods.name, is_certain, at.line)


def place_of(launch: Launch, value: Value) -> Value:
    """A default, or a controller's variable, is changed in the launcher's command."""
    return value if value.path else launch.command.words[0]


def setting_to(launch: Launch, setting: Setting, text: object) -> str:
    """As in `--nnodes=2` or `PET_NNODES to 2`, in the way that the author has set it, to follow the word "set"."""
    value = launch(setting)
    name = value.name if value.path and value.name else launch.launcher.option_for(setting)
    return f"{name}={text}" if name.startswith("--") else f"{name} to {text}"
