"""Mistakes in how a container's command and variables are written, whichever program it runs."""

import itertools
import re
from collections.abc import Iterator

from webhook.launch.commands import PYTHON, SHELLS, Command, program_name, script_position
from webhook.launch.containers import Container
from webhook.launch.launchers import PROGRAMS
from webhook.launch.values import Value
from webhook.paths import Json
from webhook.preflight.launch.causes import LaunchCause, obstacle
from webhook.preflight.launch.options import declared_too_late
from webhook.preflight.model import Obstacle

# With one of these, a script may use the words that follow it.
_POSITIONAL = re.compile(r"\$\{?[#!]?[0-9@*#]|\b(getopts|shift|source|BASH_ARGV)\b|\bfor \w+\s*[;\n]|(^|[\s;])\. ")
_WHOLE_VARIABLE = re.compile(r"(?:--?[\w.-]+=)?(\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}))(?:/.*)?")
# A PATH with one of these may well have all that the container needs.
_USUAL_FOLDER = re.compile(r"(^|:)((/usr(/local)?)?/bin|[^:]*(conda|env)[^:]*)/?(:|$)")


def has_references(container: Json) -> bool:
    return any("$" in str(variable.get("value")) for variable in container.get("env") or ())


def command_obstacles(container: Container) -> Iterator[Obstacle]:
    for name, within in container.kubelet.early_references:
        message = f"{within.name} keeps the text $({name}), because {declared_too_late(name)}"
        yield obstacle(LaunchCause.VARIABLE, container, within, message)
    if not container.has_command or container.first is None:
        return
    yield from _line_as_program(container, container.words[0])
    yield from _lost_path(container, container.first)
    if (position := script_position(container.first)) is not None:
        yield from _words_after_script(container, container.first, position)
        yield from _left_in_background(container)
    elif container.first.program in PROGRAMS:
        yield from _shell_syntax(container, container.first)


def _line_as_program(container: Container, program: Value) -> Iterator[Obstacle]:
    """A program's path may have a space in it, but no option."""
    first, *rest = program.text.split(maxsplit=1) or [""]
    if not rest or not program.is_known:
        return
    is_known = program_name(first) in PROGRAMS | SHELLS
    if is_known or " -" in program.text or "/" not in first:
        message = (
            f'the whole of "{program.shown.strip()}" is taken for the name of a program, so the container cannot '
            "start; make each word an item of the list, or put sh and -c before it"
        )
        yield obstacle(LaunchCause.COMMAND, container, program, message, is_certain=is_known)


def _words_after_script(container: Container, shell: Command, position: int) -> Iterator[Obstacle]:
    script, rest = shell.words[position], shell.words[position + 1 :]
    if not rest or not script.is_known or _POSITIONAL.search(script.text):
        return
    is_one_word = len(script.text.split(maxsplit=1)) == 1
    # One more word is often there to give the shell a name.
    is_name = len(rest) == 1 and (rest[0].text == "--" or re.fullmatch(r"[\w/]*", rest[0].text))
    if is_name and not is_one_word:
        return
    runs = script.shown if is_one_word else "the first word after -c"
    message = (
        f'{shell.program} -c runs only {runs}, and drops "{rest[0].shown}" and all after it; join them into one string'
    )
    yield obstacle(LaunchCause.COMMAND, container, rest[0], message, is_certain=script.text == "torchrun")


def _left_in_background(container: Container) -> Iterator[Obstacle]:
    if not container.launches or "wait" in container.text or not container.launches[-1].launcher.starts:
        return
    launch = container.launches[-1]
    following = itertools.dropwhile(lambda command: command is not launch.command, container.commands)
    if all(command.is_in_background for command in following):
        message = f"the script ends while {launch.launcher.title} is in the background, which ends it too; remove the &"
        yield obstacle(LaunchCause.COMMAND, container, launch.command.words[0], message)


def _shell_syntax(container: Container, command: Command) -> Iterator[Obstacle]:
    """`$NAME` as an argument of the training program, for a NAME that the container has."""
    if "$" not in container.text:
        return
    if any(program_name(word.text) in SHELLS or word.text == "-c" for word in command.words):
        return
    # The launcher's own options are judged with its other values, and mpirun's program may get a shell through ssh.
    launch = container.launches[0] if container.launches else None
    is_local = command.program in (PYTHON, "torchrun")
    for word in ((launch.program or ()) if launch else command.words) if is_local else ():
        found = _WHOLE_VARIABLE.fullmatch(word.text)
        if found and (name := found[2] or found[3]) in container.kubelet.variables.values:
            message = f"the program gets the text {word.shown}, because no shell expands it; write $({name})"
            yield obstacle(LaunchCause.VARIABLE, container, word, message)


def self_reference(container: Container, name: str) -> Value | None:
    """A variable such as PATH=$PATH:/opt, which was meant to add to the image's value and replaces it."""
    if (value := container.kubelet.variables.values.get(name)) is None:
        return None
    references = f"${name}", f"${{{name}}}", f"$({name})"
    return value if any(part in references for part in value.text.split(":")) else None


def _lost_path(container: Container, command: Command) -> Iterator[Obstacle]:
    path = self_reference(container, "PATH")
    if path is None or not path.is_known or _USUAL_FOLDER.search(path.text):
        return
    if "/" not in container.words[0].text or (command.program in SHELLS and "PATH=" not in container.text):
        message = (
            f"PATH becomes the text {path.shown}, because env cannot refer to the image's own PATH, so programs "
            "are not found; write all the folders out, or export PATH in a shell"
        )
        yield obstacle(LaunchCause.VARIABLE, container, path, message)


def missing_launcher(container: Container) -> Iterator[Obstacle]:
    """Trainer sets the variables that torchrun reads, and not those of torch.distributed."""
    variables, command = container.kubelet.variables, container.first
    nodes = variables.values.get("PET_NNODES")
    if not container.pods.owner.path or nodes is None or (nodes.number or 0) < 2 or container.launches:
        return
    if command is None or command.program != PYTHON or not container.has_command or variables.get("RANK"):
        return
    script = next((word for word in command.words[1:] if not word.text.startswith("-")), None)
    if script and script.text.endswith(".py") and not any(word.text in ("-c", "-m") for word in command.words):
        message = (
            f"the runtime sets up {nodes.number} nodes for torchrun, and plain python gets no RANK or WORLD_SIZE, so "
            f"init_process_group fails or each pod trains alone; run torchrun {script.shown}"
        )
        yield obstacle(LaunchCause.LAUNCHER, container, command.words[0], message)
