"""`traingate doctor`."""

import functools
import json
import time
from collections.abc import Callable, Iterator

import click

from webhook.cli import clusters, diagnosis, options, terminal
from webhook.cli.diagnosis import Check, Status
from webhook.cli.installation import CONFIGURATIONS
from webhook.cluster.interface import TRAINING_KINDS
from webhook.cluster.live import LiveCluster
from webhook.manifests.document import InputError
from webhook.manifests.reading import read_objects
from webhook.paths import Json, format_path, lookup
from webhook.text import printable

_COLOURS = {Status.OK: "green", Status.WARNING: "yellow", Status.FAILED: "red", Status.UNKNOWN: "yellow"}
_STATUS_WIDTH = max(map(len, Status)) + 2
_SECONDS_BETWEEN_TRIES = 3


@click.command("doctor", short_help="Check an installation of the webhook.")
@click.option(
    "--name", help="The name of traingate's webhook configurations. Needed only if it is installed more than once."
)
@click.option("-n", "--namespace", help="Where to make the dry runs. Default: one that the webhook covers.")
@click.option("-f", "--file", type=click.Path(), help="A manifest to use for the dry runs. Default: a small JobSet.")
@click.option(
    "--wait",
    type=click.IntRange(min=0),
    default=0,
    metavar="SECONDS",
    help="Repeat the checks for up to this long until all pass, as they should soon after a helm upgrade.",
)
@options.connection
@click.option(
    "-o", "--output", type=click.Choice(("text", "json")), default="text", show_default=True, help="The output format."
)
def command(
    name: str | None,
    namespace: str | None,
    file: str | None,
    wait: int,
    kubeconfig: str | None,
    kube_context: str | None,
    output: str,
) -> None:
    """Check that the API server reaches both of traingate's webhooks, that they use the latest Config, and that the
    service accounts that the Config names for Kueue and the other controllers exist.

    It sends only dry runs, and changes nothing in the cluster.

    Exit status: 0 if no check failed, 1 if one failed, 2 if none failed but one could not be made.
    """
    manifest = _read_manifest(file) if file else None
    cluster, own_namespace = clusters.connect(kubeconfig, kube_context)
    run_checks = functools.partial(_checks, cluster, name, namespace, own_namespace, manifest)
    checks = []
    for check in _once_they_pass(run_checks, wait) if wait else run_checks():
        checks.append(check)
        if output == "text":
            _print(check)
    if output == "json":
        terminal.say(json.dumps({"checks": [check._asdict() for check in checks]}, indent=2))
    statuses = {check.status for check in checks}
    if Status.FAILED in statuses:
        raise SystemExit(terminal.DENIED)
    raise SystemExit(terminal.COULD_NOT_RUN if Status.UNKNOWN in statuses else terminal.ADMITTED)


def _once_they_pass(run_checks: Callable[[], Iterator[Check]], seconds: int) -> list[Check]:
    """Gives the last results if the time runs out."""
    give_up = time.monotonic() + seconds
    while True:
        checks = list(run_checks())
        if time.monotonic() >= give_up or all(check.status in (Status.OK, Status.WARNING) for check in checks):
            return checks
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _read_manifest(file: str) -> Json:
    for document in read_objects(file):
        if document.value["kind"] in TRAINING_KINDS:
            manifest: Json = document.value
            for path in (("metadata",), ("metadata", "annotations")):
                if not isinstance(lookup(manifest, path), dict | None):
                    raise document.error(path, f"{format_path(path)} must be a map")
            return manifest
    raise InputError(f"has nothing that traingate judges; give one of: {', '.join(TRAINING_KINDS)}", file)


def _checks(
    cluster: LiveCluster, name: str | None, namespace: str | None, own_namespace: str, manifest: Json | None
) -> Iterator[Check]:
    name = name or diagnosis.find_name(cluster)
    found, digests = None, set()
    for phase, resource in CONFIGURATIONS.items():
        if webhook := diagnosis.read_webhook(cluster, name, phase):
            found = webhook
            chosen = diagnosis.choose_namespace(cluster, webhook, namespace, own_namespace)
            check, digest = diagnosis.check_reach(cluster, webhook, chosen, manifest or diagnosis.SAMPLE)
            digests.add(digest)
            yield check
        else:
            message = f"this webhook is in no {resource.kind} named '{name}', so it is never called"
            advice = "Install the chart, or upgrade it with webhook.enabled=true."
            yield Check(diagnosis.webhook_name(phase), Status.FAILED, message, advice)
    if found:
        yield from diagnosis.check_rules(cluster, found, digests - {""})
        yield from diagnosis.check_accounts(cluster, found)


def _print(check: Check) -> None:
    status = click.style(check.status.ljust(_STATUS_WIDTH), fg=_COLOURS[check.status], bold=True)
    terminal.say(status + printable(f"{check.subject}: {check.message}"))
    if check.advice:
        terminal.say(" " * _STATUS_WIDTH + printable(check.advice))
