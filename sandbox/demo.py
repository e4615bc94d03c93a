"""`make demo`: the examples through a real webhook over TLS, with no cluster."""

import base64
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import jsonpatch

from sandbox import ROOT
from sandbox.server import Server
from webhook.cluster.interface import TRAINING_KINDS, TRAINJOBS
from webhook.kinds.loading import builtin_kinds
from webhook.manifests.reading import read_objects
from webhook.paths import Json
from webhook.scheduling import terms, tolerations
from webhook.workload.model import Workload

_EXAMPLES = ROOT / "examples"


def _show(word: str, colour: str, text: str = "") -> None:
    click.echo(f"  {click.style(f'{word:<9}', fg=colour, bold=True)}{text}".rstrip())


def _placement(pod: Json) -> Iterator[str]:
    for index, term in enumerate(terms.required_terms(pod) or ()):
        for position, expression in enumerate(terms.expressions_of(term)):
            joint = "and" if position else "or" if index else "needs a node with"
            yield "{} {key} {operator} {values}".format(joint, **expression)
    yield from (f"tolerates {tolerations.describe(toleration)}" for toleration in pod.get("tolerations", ()))


def _submit(server: Server, manifest: Json) -> None:
    mutation = server.review("/mutate", manifest)
    patch = json.loads(base64.b64decode(mutation["patch"])) if "patch" in mutation else []
    patched = jsonpatch.apply_patch(manifest, patch)
    validation = server.review("/validate", patched)
    kind = builtin_kinds().find(TRAINING_KINDS[manifest["kind"]])
    if patch and kind and kind.resource != TRAINJOBS:
        for pod_set in Workload(kind, patched).pod_sets:
            _show("patched", "cyan", f"{pod_set.name}: " + f"\n{'':13}".join(_placement(pod_set.spec)))
    for warning in mutation.get("warnings", []) + validation.get("warnings", []):
        _show("warning", "yellow", warning)
    if validation["allowed"]:
        _show("admitted", "green")
    else:
        _show("denied", "red", validation["status"]["message"])


def _run(*arguments: str) -> None:
    click.secho(f"\n$ traingate {' '.join(arguments)}", bold=True)
    subprocess.run([sys.executable, "-m", "webhook", *arguments], cwd=ROOT, check=True)


def main() -> None:
    flags = "--no-cluster", f"--config={_EXAMPLES}/config.yaml", f"--policies={_EXAMPLES}/policies"
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), *flags) as server:
        click.echo(f"traingate is serving on https://127.0.0.1:{server.port}")
        for document in read_objects(str(_EXAMPLES / "manifests")):
            # Without a cluster, the webhook could not read a TrainJob's runtime.
            if document.value["kind"] == "JobSet":
                click.secho(f"\n{Path(document.file).relative_to(ROOT)}", bold=True)
                _submit(server, document.value)
    # The demo's webhook has no cluster, so the queues and nodes come from a file.
    _run("explain", "examples/stuck/job.yaml", "--context", "examples/stuck/cluster.yaml")
    _run("check", "examples/hangs/job.yaml")
    click.echo("\nNext: `.venv/bin/traingate check examples/manifests`, or `make sandbox` to try it with kubectl.")


if __name__ == "__main__":
    main()
