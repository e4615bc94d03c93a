"""One command, and the wrappers that stand between a container's `command` and the program that matters."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from webhook.launch.values import Value
from webhook.launch.variables import Variables

SHELLS = frozenset({"sh", "bash", "dash", "ash"})
PYTHON = "python"

_PYTHON = re.compile(r"python[0-9.]*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
# Each runs the rest of its command line, after words of its own that match this. With any other option, the program
# that follows is not found.
WRAPPERS = {
    "exec": re.compile("--"),
    "command": re.compile("--"),
    "env": re.compile("--"),
    "nohup": re.compile("--"),
    "time": re.compile("-p"),
    "tini": re.compile("--|-[gsv]+"),
    "dumb-init": re.compile("--"),
    "stdbuf": re.compile("-[ioe][L0]"),
    "uv": re.compile("run"),
}
_SHELL_FLAGS = re.compile(r"[-+][a-zA-Z]+")
_LONG_SHELL_FLAGS = ("--login", "--noprofile", "--norc", "--posix", "--verbose")


class Command(NamedTuple):
    # The program's name without its folder. Any release of Python is `python`.
    program: str
    # The program as written, and its arguments. A script leaves out those of a program that no rule asks about.
    words: Sequence[Value]
    variables: Variables
    # Whether it may not run, or may run several times.
    is_conditional: bool = False
    is_in_background: bool = False


def program_name(word: str) -> str:
    name = word.rpartition("/")[2]
    return PYTHON if _PYTHON.fullmatch(name) else name


def unwrapped(command: Command) -> Command:
    """What `exec env A=1 torchrun ...` comes to."""
    program, words, start = command.program, command.words, 0
    assigned = {}
    while program in WRAPPERS:
        position = start + 1
        while position < len(words):
            if program == "env" and (assignment := _ASSIGNMENT.fullmatch(words[position].text)):
                assigned[assignment[1]] = words[position]._replace(text=assignment[2], name=assignment[1])
            elif not WRAPPERS[program].fullmatch(words[position].text):
                break
            position += 1
        if position >= len(words):
            break
        program, start = program_name(words[position].text), position
    if not start:
        return command
    variables = (
        command.variables._replace(values=command.variables.values | assigned) if assigned else command.variables
    )
    return command._replace(program=program, words=words[start:], variables=variables)


def script_position(command: Command) -> int | None:
    """Which of its words is the script, if it is a shell with `-c`."""
    if command.program not in SHELLS:
        return None
    has_script, position = False, 1
    while position < len(command.words):
        word = command.words[position].text
        if _SHELL_FLAGS.fullmatch(word):
            has_script = has_script or "c" in word
            # Each of these takes the name of an option, as in `-euo pipefail`.
            position += word.lower().count("o")
        elif word not in ("--", *_LONG_SHELL_FLAGS):
            return position if has_script else None
        position += 1
    return None
