"""The programs that start distributed training, each described as data, and what one command line tells them."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.caching import lazy
from webhook.launch.commands import PYTHON, Command
from webhook.launch.values import NOT_KNOWN, UNKNOWN, Value, number_in


class Setting(enum.StrEnum):
    # A number, or a range such as 2:4.
    NODES = enum.auto()
    PROCESSES_PER_NODE = enum.auto()
    # Those of all nodes together.
    PROCESSES = enum.auto()
    RANK = enum.auto()
    HOST = enum.auto()
    PORT = enum.auto()
    # A host and a port, which win over the two above.
    ENDPOINT = enum.auto()
    BACKEND = enum.auto()
    RUN_ID = enum.auto()
    BACKEND_OPTIONS = enum.auto()
    STANDALONE = enum.auto()
    # A file that may give any setting that no option does.
    CONFIG_FILE = enum.auto()


class Launcher(NamedTuple):
    # As `workload.launches` has it.
    name: str
    # What a message calls it.
    title: str
    # The ways to start it, each as a program and its first arguments.
    starts: tuple[tuple[str, ...], ...] = ()
    # By option, without the dashes before it and with dashes for underscores. The first of a setting is its usual one.
    options: Mapping[str, Setting] = {}
    # Its other options, with the number of words that each takes. One that is not listed hides all that follows it.
    other_options: Mapping[str, int] = {}
    # It reads these where no option gives the setting.
    variables: Mapping[Setting, str] = {}
    # A setting that has no default here is unknown unless it is given.
    defaults: Mapping[Setting, Value] = {}
    # A program that reads the variables by itself is taken for this launcher if all of these are set.
    telltales: tuple[str, ...] = ()
    # As argparse does, it takes the start of an option for the whole.
    takes_prefixes: bool = False
    uses_nccl: bool = True
    # What its manual has between the words of an option.
    word_joiner: str = "-"

    def option_for(self, setting: Setting) -> str:
        """What a user would set."""
        option = next((name for name, each in self.options.items() if each is setting), "")
        return f"--{option.replace('-', self.word_joiner)}" if option else self.variables[setting]


def _taking(count: int, names: str) -> dict[str, int]:
    return dict.fromkeys(names.split(), count)


_TORCHRUN_OPTIONS = {
    "nnodes": Setting.NODES,
    "nproc-per-node": Setting.PROCESSES_PER_NODE,
    "node-rank": Setting.RANK,
    "master-addr": Setting.HOST,
    "master-port": Setting.PORT,
    "rdzv-endpoint": Setting.ENDPOINT,
    "rdzv-backend": Setting.BACKEND,
    "rdzv-id": Setting.RUN_ID,
    "rdzv-conf": Setting.BACKEND_OPTIONS,
    "standalone": Setting.STANDALONE,
}
TORCHRUN = Launcher(
    "torchrun",
    "torchrun",
    starts=(("torchrun",), (PYTHON, "-m", "torch.distributed.run"), (PYTHON, "-m", "torch.distributed.launch")),
    options=_TORCHRUN_OPTIONS,
    other_options=_taking(0, "m module no-python run-path use-env virtual-local-rank")
    | _taking(1, "max-restarts monitor-interval start-method role log-dir r redirects t tee local-ranks-filter")
    | _taking(1, "local-addr logs-specs event-log-handler numa-binding signals-to-handle shutdown-timeout"),
    variables={setting: f"PET_{name.upper().replace('-', '_')}" for name, setting in _TORCHRUN_OPTIONS.items()},
    defaults={
        Setting.NODES: Value("1"),
        Setting.PROCESSES_PER_NODE: Value("1"),
        Setting.RANK: Value("0"),
        Setting.HOST: Value("127.0.0.1"),
        Setting.PORT: Value("29500"),
        Setting.ENDPOINT: Value(""),
        Setting.BACKEND: Value("static"),
        Setting.RUN_ID: Value("none"),
        Setting.BACKEND_OPTIONS: Value(""),
        Setting.STANDALONE: Value("0"),
    },
    takes_prefixes=True,
)
ACCELERATE = Launcher(
    "accelerate",
    "accelerate",
    starts=(("accelerate", "launch"), ("accelerate-launch",), (PYTHON, "-m", "accelerate.commands.launch")),
    options={
        "num-machines": Setting.NODES,
        "num-processes": Setting.PROCESSES,
        "machine-rank": Setting.RANK,
        "main-process-ip": Setting.HOST,
        "main-process-port": Setting.PORT,
        "rdzv-backend": Setting.BACKEND,
        "rdzv-conf": Setting.BACKEND_OPTIONS,
        "config-file": Setting.CONFIG_FILE,
    },
    other_options=_taking(0, "multi-gpu cpu tpu use-deepspeed use-fsdp use-megatron-lm same-network m module no-python")
    | _taking(0, "debug q quiet enable-cpu-affinity")
    | _taking(1, "mixed-precision dynamo-backend gpu-ids num-cpu-threads-per-process max-restarts monitor-interval")
    | _taking(1, "role t tee log-dir deepspeed-config-file zero-stage gradient-accumulation-steps"),
    defaults={
        Setting.RANK: Value("0"),
        Setting.BACKEND: Value("static"),
        Setting.BACKEND_OPTIONS: Value(""),
        Setting.CONFIG_FILE: Value(""),
    },
    word_joiner="_",
)
MPIRUN = Launcher(
    "mpirun",
    "mpirun",
    starts=(("mpirun",), ("mpiexec",), ("orterun",)),
    options=dict.fromkeys(("np", "n", "c"), Setting.PROCESSES)
    | dict.fromkeys(("npernode", "N"), Setting.PROCESSES_PER_NODE),
    other_options=_taking(0, "allow-run-as-root tag-output timestamp-output display-map display-allocation v verbose q")
    | _taking(0, "report-bindings oversubscribe nooversubscribe use-hwthread-cpus merge-stderr-to-stdout")
    | _taking(1, "x bind-to map-by rank-by H host hostfile machinefile wdir wd prefix output-filename")
    | _taking(2, "mca gmca prtemca pmixmca"),
)
HOROVODRUN = Launcher(
    "horovodrun",
    "horovodrun",
    starts=(("horovodrun",),),
    options=dict.fromkeys(("np", "num-proc"), Setting.PROCESSES),
    other_options=_taking(0, "gloo mpi verbose") | _taking(1, "min-np max-np host-discovery-script H hosts hostfile"),
)
# A program that calls `init_process_group` by itself.
TORCH_ENV = Launcher(
    "env",
    "torch.distributed",
    variables={
        Setting.NODES: "WORLD_SIZE",
        Setting.RANK: "RANK",
        Setting.HOST: "MASTER_ADDR",
        Setting.PORT: "MASTER_PORT",
    },
    telltales=("MASTER_ADDR", "WORLD_SIZE"),
)
JAX = Launcher(
    "jax",
    "JAX",
    variables={
        Setting.NODES: "JAX_NUM_PROCESSES",
        Setting.RANK: "JAX_PROCESS_ID",
        Setting.ENDPOINT: "JAX_COORDINATOR_ADDRESS",
    },
    telltales=("JAX_COORDINATOR_ADDRESS",),
    uses_nccl=False,
)
LAUNCHERS = (TORCHRUN, ACCELERATE, MPIRUN, HOROVODRUN, TORCH_ENV, JAX)

PROGRAMS = frozenset(start[0] for launcher in LAUNCHERS for start in launcher.starts)
VARIABLES = frozenset(name for launcher in LAUNCHERS for name in launcher.variables.values())
_PYTHON_FLAGS = ("-u", "-O", "-B", "-s", "-E", "-I")


class NodeRange(NamedTuple):
    least: int
    most: int


@dataclasses.dataclass(eq=False)
class Launch:
    """One start of a launcher."""

    launcher: Launcher
    command: Command
    settings: Mapping[Setting, Value]
    # The program that the launcher runs, and its arguments. None if it cannot be told where they start.
    program: Sequence[Value] | None

    def __call__(self, setting: Setting) -> Value:
        return self.settings.get(setting, NOT_KNOWN)

    @lazy
    def as_written(self) -> "Launch":
        """The launch if no unseen variable, such as one from `envFrom`, moves its rendezvous. It may be this one."""
        defaults = {
            setting: self.launcher.defaults[setting]
            for setting in (Setting.ENDPOINT, Setting.BACKEND)
            if self.launcher is TORCHRUN
            and self.settings.get(setting) is NOT_KNOWN
            and self.launcher.variables[setting] not in self.command.variables.values
        }
        return dataclasses.replace(self, settings={**self.settings, **defaults}) if defaults else self

    @lazy
    def is_standalone(self) -> bool:
        return bool(self(Setting.STANDALONE).number)

    @lazy
    def backend(self) -> str:
        """With `static`, each node is told its rank, and rank 0 serves the rendezvous."""
        if Setting.BACKEND not in self.launcher.defaults:
            return "static"
        return "c10d" if self.is_standalone else self(Setting.BACKEND).text

    @lazy
    def nodes(self) -> NodeRange | None:
        """How many it waits for, and how many it takes."""
        first, colon, second = self(Setting.NODES).text.partition(":")
        least, most = number_in(first), number_in(second if colon else first)
        if least is None or most is None or not 0 < least <= most:
            return None
        return NodeRange(most if self.backend == "static" else least, most)

    @lazy
    def processes_per_node(self) -> int | None:
        total, nodes = self(Setting.PROCESSES).number, self.nodes
        return total // nodes.most if total and nodes else self(Setting.PROCESSES_PER_NODE).number

    @lazy
    def address(self) -> Value:
        """The setting that names the rendezvous, with or without a port."""
        if self.is_standalone:
            return self(Setting.STANDALONE)._replace(text="localhost")
        endpoint = self.settings.get(Setting.ENDPOINT)
        if endpoint is None or (not endpoint.text and self.backend == "static" and Setting.HOST in self.settings):
            return self(Setting.HOST)
        if not endpoint.text and self.launcher is TORCHRUN:
            return endpoint._replace(text="localhost" if self.backend == "c10d" else UNKNOWN)
        return endpoint

    @lazy
    def host_and_port(self) -> tuple[str, str]:
        """The port is empty if the address should have one and has none."""
        address = self.address
        if address is self.settings.get(Setting.HOST):
            return address.text, self(Setting.PORT).text
        host, colon, port = address.text.strip().rpartition(":")
        if colon and "]" not in port:
            return host, port
        if not address.is_known or self.is_standalone:
            return address.text, UNKNOWN
        return address.text, "29400" if self.backend == "c10d" else ""


def launch_of(command: Command) -> Launch | None:
    if command.program not in PROGRAMS:
        return None
    words = command.words
    skipped = next((index for index, word in enumerate(words[1:]) if word.text not in _PYTHON_FLAGS), 0)
    arguments = words[1 + (skipped if command.program == PYTHON else 0) :]
    beginning = (command.program, *(word.text for word in arguments[:2]))
    for launcher in LAUNCHERS:
        for start in launcher.starts:
            if beginning[: len(start)] == start:
                return _read(launcher, command, arguments[len(start) - 1 :])
    for launcher in LAUNCHERS if command.program == PYTHON else ():
        if launcher.telltales and all(name in command.variables.values for name in launcher.telltales):
            return Launch(launcher, command, _with_fallbacks(launcher, command, {}), arguments)
    return None


def _read(launcher: Launcher, command: Command, arguments: Sequence[Value]) -> Launch:
    """It stops at the program's name, since what follows is the program's own."""
    if command.is_conditional:
        return Launch(launcher, command, {}, None)
    given: dict[Setting, Value] = {}
    position = 0
    while position < len(arguments) and (word := arguments[position]).text.startswith("-"):
        position += 1
        if word.text == "--":
            break
        written, equals, attached = word.text.partition("=")
        name = option_named(launcher, written)
        setting = launcher.options.get(name)
        count = int(setting is not Setting.STANDALONE) if setting else launcher.other_options.get(name)
        if UNKNOWN in written or (count is None and not equals and not _is_option(arguments, position)):
            return Launch(launcher, command, given, None)
        taken = [] if equals else arguments[position : position + (count or 0)]
        position += len(taken)
        if setting:
            text = attached if equals else taken[0].text if taken else "" if count else "1"
            given[setting] = (taken[0] if taken else word)._replace(text=text, name=written)
    program = arguments[position:]
    # A word of which nothing is known may be any number of options.
    if program and program[0].text.startswith(UNKNOWN) and not program[0].text.endswith(".py"):
        return Launch(launcher, command, given, None)
    return Launch(launcher, command, _with_fallbacks(launcher, command, given), program)


def _is_option(arguments: Sequence[Value], position: int) -> bool:
    return position < len(arguments) and arguments[position].text.startswith("--")


def option_named(launcher: Launcher, written: str) -> str:
    name = written.lstrip("-").replace("_", "-")
    if not launcher.takes_prefixes or name in launcher.options or name in launcher.other_options:
        return name
    fitting = [each for each in (*launcher.options, *launcher.other_options) if each.startswith(name)]
    return fitting[0] if len(fitting) == 1 else name


def _with_fallbacks(launcher: Launcher, command: Command, given: dict[Setting, Value]) -> dict[Setting, Value]:
    """An option wins over a variable, and that over a default."""
    if command.is_conditional or Setting.CONFIG_FILE in given:
        return given
    settings = dict(launcher.defaults)
    for setting, name in launcher.variables.items():
        if value := command.variables.get(name):
            settings[setting] = value
    return settings | given
