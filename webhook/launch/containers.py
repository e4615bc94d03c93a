"""What each container would run: its variables, then its command, then the script in that, then the launchers."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.caching import lazy, once_per_object
from webhook.kube.resources import UNIT, amounts_of, is_extended_resource
from webhook.launch import launchers, scripts
from webhook.launch.commands import SHELLS, WRAPPERS, Command, program_name, script_position, unwrapped
from webhook.launch.launchers import Launch, Setting, launch_of
from webhook.launch.pods import Pods, pods_of
from webhook.launch.values import UNKNOWN, Allowance, Value, number_in
from webhook.launch.variables import Kubelet
from webhook.paths import Json, Path, list_at, map_at
from webhook.workload.model import Workload

# These tell XGBoost, and a launcher that a wrapper script starts, how many pods to wait for.
_SIZE_VARIABLES = ("PET_NNODES", "JAX_NUM_PROCESSES", "DMLC_NUM_WORKER")
INTERFACE_VARIABLES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")
# With the right arguments, each of these never ends.
_ENDLESS = {
    "sleep": re.compile(r"inf(inity)?"),
    "tail": re.compile(r"(-n ?\S+ )?-[fF] \S+|/dev/null -[fF]"),
    "sshd": re.compile(r"(.* )?-[a-z]*D.*"),
    "tensorboard": re.compile(r"(.* )?--logdir.*"),
}
_ENDLESS_LOOP = re.compile(r"\s*while (true|:)[\s;]+do\s+sleep [0-9]+[smhd]?[\s;]+done\s*")
_WAYS_OUT = re.compile(r"\b(trap|p?kill(all)?|timeout)\b")
_INTEREST = scripts.Interest(launchers.PROGRAMS.union(SHELLS, _ENDLESS), launchers.VARIABLES.union(INTERFACE_VARIABLES))
# A script that has none of these is not parsed.
_WORTH_PARSING = (*launchers.PROGRAMS, *_ENDLESS, "$0", "$1", "$@", "$*", "${@")
# For one workload: all of its scripts together, and all that variables add to its commands.
_SCRIPTS_ALLOWED = 4 * scripts.MAX_SCRIPT
_EXPANSIONS_ALLOWED = 256 * 1024
_MAX_SHELLS = 3
# Each launch is compared with the whole of its container.
_MAX_LAUNCHES = 32
_MAX_INIT_COMMAND = 300


class Container:
    """`place` leads to it from the pod's spec."""

    def __init__(self, pods: Pods, place: Path, fields: Json, parsing: Allowance, expanding: Allowance) -> None:
        self.pods, self.fields, self.name = pods, fields, fields.get("name") or ""
        self.path: Path = (*pods.pod_set.spec_path, *place)
        self._parsing, self._expanding = parsing, expanding
        self.kubelet = Kubelet(pods, fields, self.path, expanding)
        # Otherwise its words go to the image's entrypoint, or into a script that KubeRay writes.
        self.has_command = bool(list_at(fields, "command")) and not (place == ("containers", 0) and pods.owner.is_ray)
        self.words = list(self._words())
        # The command that the container starts with, if that is known.
        self.first: Command | None = None
        self.commands: list[Command] = []
        # Whether all that it runs is among `commands`, other than what those programs start.
        self.is_understood = self.has_command
        self.unread_script: Value | None = None
        self.never_ends = False
        if self.words and (self.has_command or self._is_started_by_entrypoint()):
            self.first = unwrapped(Command(program_name(self.words[0].text), self.words, self.kubelet.variables))
            self.never_ends = self._run(self.first, shells=0)
        self.launches: list[Launch] = [launch for launch in map(launch_of, self.commands) if launch]
        if len(self.launches) > _MAX_LAUNCHES:
            self.unread_script, self.launches = self.launches[0].command.words[0], []

    def _words(self) -> Iterator[Value]:
        for field in ("command", "args"):
            for index, word in enumerate(list_at(self.fields, field)):
                yield Value(self.kubelet.expand(word) if type(word) is str else UNKNOWN, (*self.path, field, index))

    def _is_started_by_entrypoint(self) -> bool:
        """An entrypoint that is given a program's name runs it."""
        program = program_name(self.words[0].text)
        return program in _INTEREST.programs or program in WRAPPERS

    def _run(self, command: Command, shells: int) -> bool:
        """Notes all that the command runs, and says whether it never ends."""
        position = script_position(command)
        if position is None or command.is_conditional or shells == _MAX_SHELLS:
            self.commands.append(command)
            endless = _ENDLESS.get(command.program)
            return bool(endless and endless.fullmatch(" ".join(word.text for word in command.words[1:20])[:500]))
        if shells:
            # Only some of the outer shell's variables were followed.
            command = command._replace(variables=command.variables._replace(may_have_others=True))
        text = command.words[position].text
        if (script := self._follow(command, position)) is None:
            self.is_understood = False
            return False
        self.is_understood = self.is_understood and script.is_whole
        endless_ones = [self._run(each, shells + 1) for each in script.commands]
        if _ENDLESS_LOOP.fullmatch(text):
            return True
        is_last_endless = script.ends_with_last_command and endless_ones[-1]
        return is_last_endless and not _WAYS_OUT.search(text)

    def _follow(self, command: Command, position: int) -> scripts.Script | None:
        script, arguments = command.words[position], command.words[position + 1 :]
        if scripts.is_too_large(script.text):
            self.unread_script = script
            return None
        if not any(part in script.text for part in _WORTH_PARSING):
            return None
        if self._parsing.take(script.text) == UNKNOWN:
            self.unread_script = script
            return None
        if (followed := scripts.follow(script, arguments, command.variables, _INTEREST, self._expanding)) is None:
            self.unread_script = script
        return followed

    def declared_sizes(self) -> list[int]:
        """The fewest pods for which its program waits, wherever the manifest says so. A launcher's option wins."""
        given: list[Value | None] = [
            each(Setting.NODES) for each in self.launches if Setting.NODES in each.launcher.options.values()
        ]
        given = given or [self.kubelet.variables.values.get(name) for name in _SIZE_VARIABLES]
        return [size for value in given if value and value.path and (size := number_in(value.text.partition(":")[0]))]

    @lazy
    def text(self) -> str:
        """Its whole command line."""
        return " ".join(word.text for word in self.words)

    @lazy
    def devices(self) -> dict[str, int]:
        """How many it asks for of each extended resource."""
        amounts: dict[str, int] = {}
        for bound in ("requests", "limits"):
            if written := map_at(self.fields, "resources", bound):
                amounts |= amounts_of({name: written[name] for name in written if is_extended_resource(name)})
        return {name: amount // UNIT for name, amount in amounts.items() if amount}


class PodSetContainers(NamedTuple):
    pods: Pods
    containers: Sequence[Container]

    @property
    def has_launches(self) -> bool:
        return any(container.launches for container in self.containers)


def endless_init_containers(pods: Pods) -> Iterator[Container]:
    """Those that are no sidecars. Only a short command is looked at, since one that waits for ever is short."""
    for index, fields in enumerate(pods.spec.get("initContainers") or ()):
        size = len(str(list_at(fields, "command") + list_at(fields, "args")))
        if fields.get("restartPolicy") != "Always" and size <= _MAX_INIT_COMMAND:
            container = Container(pods, ("initContainers", index), fields, Allowance(size), Allowance(size))
            if container.never_ends:
                yield container


@once_per_object
def containers_by_pod_set(workload: Workload) -> list[PodSetContainers]:
    """In the order of the workload's pod sets."""
    allowances = Allowance(_SCRIPTS_ALLOWED), Allowance(_EXPANSIONS_ALLOWED)
    found = []
    for pods in pods_of(workload):
        written = workload.deadline.during(enumerate(pods.spec.get("containers") or ()))
        containers = [Container(pods, ("containers", index), fields, *allowances) for index, fields in written]
        found.append(PodSetContainers(pods, containers))
    return found
