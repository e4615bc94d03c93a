"""Runs Kustomize and Helm with no network, no cluster and no plugins."""

import json
import os
import shutil
import subprocess
import tempfile

from webhook.manifests.reading import MAX_FILE_SIZE
from webhook.offline.rendering.builds import MissingProgram, NotRendered, Tool

TIMEOUT_SECONDS = 120

# No port has this number, so a program fails on this address before it opens a socket.
_NOWHERE = "http://127.0.0.1:99999"
# Google Cloud's kubectl asks the cluster for its version before any command, and without a kubeconfig it asks
# localhost:8080.
_KUBECONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "none",
    "contexts": [{"name": "none", "context": {"cluster": "none"}}],
    "clusters": [{"name": "none", "cluster": {"server": _NOWHERE}}],
}
_COMMANDS = {
    Tool.KUSTOMIZE: (["kustomize", "build"], ["kubectl", "kustomize"]),
    Tool.HELM: (["helm", "template"],),
}
_INSTALL = {
    Tool.KUSTOMIZE: "--render needs kustomize or kubectl for a kustomization; install either and put it on the PATH",
    Tool.HELM: "--render needs helm for a chart; install Helm 3 or later and put it on the PATH",
}


class ProgramTimedOut(NotRendered):
    """A second try would only take as long again."""


def command_of(tool: Tool) -> list[str]:
    for program, subcommand in _COMMANDS[tool]:
        if path := shutil.which(program):
            return [os.path.abspath(path), subcommand]
    raise MissingProgram(_INSTALL[tool])


def run(tool: Tool, arguments: list[str]) -> bytes:
    """The program's output. Raises NotRendered with what it said."""
    command = command_of(tool)
    name = f"{os.path.basename(command[0])} {command[1]}"
    with tempfile.TemporaryDirectory(prefix="traingate-") as scratch, tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(
                [*command, *arguments],
                env=_environment(scratch),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise ProgramTimedOut(f"{name} did not finish in {TIMEOUT_SECONDS} seconds") from None
        except OSError as error:
            raise MissingProgram(f"{command[0]} cannot be run: {error.strerror}; install it again") from None
        if done.returncode:
            raise NotRendered(f"{name} failed: {_complaint(done.stderr) or f'exit status {done.returncode}'}")
        if os.fstat(output.fileno()).st_size > MAX_FILE_SIZE:
            raise NotRendered(f"{name} wrote more than {MAX_FILE_SIZE >> 20} MiB")
        output.seek(0)
        return output.read()


def _environment(scratch: str) -> dict[str, str]:
    """Remote references are refused before a program starts. These settings stop any that were not recognised."""
    kubeconfig = os.path.join(scratch, "kubeconfig")
    with open(os.open(kubeconfig, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        json.dump(_KUBECONFIG, file)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("HELM_", "KUSTOMIZE_", "KUBE")) and not name.upper().endswith("_PROXY")
    }
    no_plugins = os.path.join(scratch, "plugins")
    return inherited | {
        "HTTP_PROXY": _NOWHERE,
        "HTTPS_PROXY": _NOWHERE,
        "GIT_ALLOW_PROTOCOL": "none",
        "KUBECONFIG": kubeconfig,
        # A kuberc file can add flags to a command, such as the one that enables plugins.
        "KUBERC": "off",
        "HELM_PLUGINS": no_plugins,
        "KUSTOMIZE_PLUGIN_HOME": no_plugins,
    }


def _complaint(stderr: bytes) -> str:
    """The error on one line, without the warnings before it and the advice on --debug after it."""
    lines = stderr.decode(errors="replace").splitlines()
    first = next((index for index, line in enumerate(lines) if line.lower().startswith("error:")), 0)
    words = " ".join(line for line in lines[first:] if not line.startswith("Use --debug")).split()
    return " ".join(words[1:] if words and words[0].lower() == "error:" else words)
