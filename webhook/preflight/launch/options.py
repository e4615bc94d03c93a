"""Values that a launcher refuses, and the usual reason for one: a variable that nothing expanded."""

import re
from collections.abc import Iterator

from webhook.launch.commands import script_position
from webhook.launch.containers import Container
from webhook.launch.launchers import JAX, TORCHRUN, Launch, Setting
from webhook.launch.pods import COORDINATOR_KEY, INDEX_KEY, INDEX_VARIABLE
from webhook.launch.values import Value, is_literal, number_in
from webhook.preflight.launch.causes import LaunchCause, obstacle, place_of
from webhook.preflight.model import Obstacle

_REFERENCE = re.compile(r"\$(?:\((?P<kubelets>\w+)\)|\{?(?P<shells>[A-Za-z_]\w*)\}?)")
_WHOLE_NUMBER = re.compile(r"\s*[-+]?[0-9][0-9_]*\s*")
_COUNTS = (Setting.NODES, Setting.PROCESSES_PER_NODE, Setting.PROCESSES, Setting.RANK, Setting.PORT)


def option_obstacles(container: Container, launch: Launch) -> Iterator[Obstacle]:
    is_torchrun = launch.launcher is TORCHRUN
    values = {setting: launch(setting) for setting in _COUNTS}
    if launch.backend in ("static", "c10d") and (is_torchrun or launch.nodes != (1, 1)):
        values[Setting.ENDPOINT] = launch.address
    found = False
    for setting, value in values.items():
        if not value.path:
            continue
        if reference := _REFERENCE.search(value.text):
            if not _may_yet_be_expanded(container, value):
                yield _unexpanded(container, launch, value, reference)
        elif not value.text and container.kubelet.empty_fields and launch.nodes != (1, 1):
            yield _empty(container, launch, value)
        elif is_literal(value.text) and (problem := _problem(launch, setting, value)):
            yield obstacle(LaunchCause.OPTION, container, value, problem, is_torchrun and launch.program is not None)
        else:
            continue
        found = True
    # Words that follow a script are told of as such.
    is_whole = container.first is None or script_position(container.first) in (None, len(container.first.words) - 1)
    if is_torchrun and launch.program is not None and not launch.program and is_whole and not found:
        message = "torchrun is given no program to run; name the training script after its options"
        yield obstacle(LaunchCause.OPTION, container, launch.command.words[0], message, is_certain=True)


def _may_yet_be_expanded(container: Container, value: Value) -> bool:
    """An entrypoint may be a shell, and a variable in the image's name shows a template that envsubst is to fill in."""
    return "$" in (container.fields.get("image") or "") or not (container.has_command or "env" in value.path[-3:])


def _unexpanded(container: Container, launch: Launch, value: Value, reference: re.Match[str]) -> Obstacle:
    name = reference["kubelets"] or reference["shells"]
    is_declared = name in container.kubelet.variables.values
    is_in_env = "env" in value.path[-3:]
    if reference["shells"]:
        where = "nothing expands it in env" if is_in_env else "no shell expands it"
        reason = f"{where}; write $({name[:60]}){'' if is_declared else ' and declare it in env'}"
    elif is_declared:
        reason = declared_too_late(name)
    else:
        reason = f"the container has no variable {name[:60]}; declare it in env"
    message = f"{launch.launcher.title} gets {value.name} as the text {value.shown}, because {reason}"
    # A webhook may yet add a variable that is not declared.
    is_certain = launch.launcher is TORCHRUN and bool(is_declared or reference["shells"])
    return obstacle(LaunchCause.VARIABLE, container, value, message, is_certain)


def declared_too_late(name: str) -> str:
    remedy = f"declare {name[:60]} above it"
    if name == INDEX_VARIABLE:
        remedy += f", with a fieldRef to metadata.annotations['{INDEX_KEY}']"
    return f"a value in env sees only the variables before it; {remedy}"


def _empty(container: Container, launch: Launch, value: Value) -> Obstacle:
    fields = container.kubelet.empty_fields
    is_address = value is launch.address
    # The value no longer says which variable it came from, so this is the likeliest.
    name = next((each for each in fields if (INDEX_KEY in fields[each]) != is_address), next(iter(fields)))
    key = fields[name].partition("'")[2].removesuffix("']")
    if key == COORDINATOR_KEY:
        reason = "which only a JobSet with spec.coordinator has; set spec.coordinator"
    elif key == INDEX_KEY:
        reason = "which only the pods of an Indexed Job have; set completionMode to Indexed"
    else:
        reason = f"which the pods do not have; did you mean '{container.pods.key_meant_by(key)}'?"
    message = f"{launch.launcher.title} gets an empty {value.name}, because {name} comes from {key}, {reason}"
    is_certain = launch.launcher is TORCHRUN and key == COORDINATOR_KEY and launch.backend == "static" and is_address
    return obstacle(LaunchCause.VARIABLE, container, place_of(launch, value), message, is_certain)


def _problem(launch: Launch, setting: Setting, value: Value) -> str | None:
    refuses = f'{launch.launcher.title} refuses "{value.shown}" for {value.name}'
    if setting is Setting.ENDPOINT:
        host, port = launch.host_and_port
        if "://" in value.text:
            return f"{refuses}; leave out {value.shown.partition('://')[0]}://"
        if host and not port and launch.launcher in (TORCHRUN, JAX) and value is launch(Setting.ENDPOINT):
            return f"{refuses}, since it has no port; use {value.shown.removesuffix(':')}:29500"
        return None
    if launch.launcher is not TORCHRUN or _WHOLE_NUMBER.fullmatch(value.text):
        is_no_node = setting is Setting.NODES and launch.launcher is TORCHRUN and number_in(value.text) == 0
        return f"{refuses}; use 1 or more" if is_no_node else None
    if setting is Setting.NODES:
        return None if launch.nodes else f"{refuses}; use a number, or a range such as 2:4"
    if setting is Setting.PROCESSES_PER_NODE:
        # Vendors add the names of their devices.
        return None if value.text.isalpha() else f"{refuses}; use a whole number, or gpu"
    return f"{refuses}; use a whole number"
