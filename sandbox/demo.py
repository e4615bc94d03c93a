"""`make demo`: the examples through a real webhook over TLS, with no cluster. It is meant to fit one screen."""

import base64
import json
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click
import jsonpatch

from sandbox import ROOT
from sandbox.server import Server
from webhook.cluster.interface import TRAINING_KINDS
from webhook.kinds.loading import builtin_kinds
from webhook.manifests.reading import read_objects
from webhook.paths import Json
from webhook.scheduling import terms
from webhook.text import plural
from webhook.workload.model import Workload

_EXAMPLES = ROOT / "examples"
_WIDTH = 110
# These are all JobSets: without a cluster, the webhook could not read a TrainJob's runtime.
_STORY = {
    "manifests/pytorch.yaml": "A correct job",
    "manifests/pytorch-short-ttl.yaml": "A job whose logs would be lost",
    "hangs/job.yaml": "A job that would take its GPUs and hang",
    "manifests/mpi-spot.yaml": "A job that wants only its workers on spot nodes",
    "manifests/pytorch-forbidden-secret.yaml": "A job that reads another user's Secret",
    "manifests/mpi-privileged.yaml": "A job that breaks a ValidatingAdmissionPolicy for Pods",
}


def _wrapped(text: str, first: str, later: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )


def _show(word: str, colour: str, text: str) -> None:
    label = f"  {word:<9}"
    click.echo(click.style(label, fg=colour) + _wrapped(text, label, " " * len(label)).removeprefix(label))


def _placements(jobset: Json) -> Iterator[str]:
    """Gives the first expression of each node affinity. The others say the same with the cloud's other labels."""
    kind = builtin_kinds().find(TRAINING_KINDS["JobSet"])
    assert kind
    for pod_set in Workload(kind, jobset).pod_sets:
        if required := terms.required_terms(pod_set.spec):
            first = terms.expressions_of(required[0])[0]
            affinity = f"node affinity ({first['key']} {first['operator']} {', '.join(first['values'])}; ...)"
            tolerations = len(pod_set.spec.get("tolerations", ()))
            yield f"{pod_set.name}: {affinity}" + (f" and {plural(tolerations, 'toleration')}" if tolerations else "")


def _submit(server: Server, example: str, title: str) -> None:
    [document] = read_objects(str(_EXAMPLES / example))
    mutation = server.review("/mutate", document.value)
    patch = json.loads(base64.b64decode(mutation["patch"])) if "patch" in mutation else []
    patched = jsonpatch.apply_patch(document.value, patch)
    validation = server.review("/validate", patched)
    verdict = click.style("admitted", fg="green") if validation["allowed"] else click.style("denied", fg="red")
    click.echo(f"{click.style(title, bold=True)} ({example}): {verdict}")
    for placement in _placements(patched) if patch else ():
        _show("patch", "cyan", placement)
    for warning in mutation.get("warnings", []) + validation.get("warnings", []):
        _show("warning", "yellow", warning)
    if not validation["allowed"]:
        _show("reason", "red", validation["status"]["message"])


def _run(*arguments: str) -> None:
    click.secho(f"$ traingate {' '.join(arguments)}", bold=True)
    command = [sys.executable, "-m", "webhook", *arguments]
    for line in subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines():
        indent = line.removesuffix(line.lstrip())
        click.echo(_wrapped(line.lstrip(), indent, indent))


def main() -> None:
    flags = "--no-cluster", f"--config={_EXAMPLES}/config.yaml", f"--policies={_EXAMPLES}/policies"
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), *flags) as server:
        click.echo(f"The webhook is serving on https://127.0.0.1:{server.port}. Its answers to the jobs in examples/:")
        for example, title in _STORY.items():
            _submit(server, example, title)
    click.echo()
    # The demo's webhook has no cluster, so the queues and nodes come from a file.
    _run("explain", "examples/stuck/job.yaml", "--context", "examples/stuck/cluster.yaml")
    click.echo("\nNext: `.venv/bin/traingate check examples/manifests`, or `make sandbox` to try it with kubectl.")


if __name__ == "__main__":
    main()
