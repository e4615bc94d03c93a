"""`traingate serve`."""

import datetime
import os

import click

from webhook.cli import clusters, options
from webhook.cli.commands.certs import check_hosts
from webhook.cli.options import option
from webhook.engine.stored import Extent
from webhook.policy.loading import Sources
from webhook.server.rotator import CertificatePlan


@click.command("serve", short_help="Run the admission webhook.")
@option("--bind", default="127.0.0.1:8443", show_default=True, metavar="HOST:PORT", help="The address to listen on.")
@option("--tls-cert", type=click.Path(), help="The serving certificate, in PEM. Reloaded when it changes.")
@option("--tls-key", type=click.Path(), help="The private key of --tls-cert.")
@option(
    "--workers",
    type=click.IntRange(1, 64),
    default=2,
    show_default=True,
    help="The number of worker processes. Each can use one core.",
)
@option(
    "--kubeconfig",
    type=click.Path(),
    help="The kubeconfig of the cluster to read. In a pod, the default is the pod's service account.",
)
@option("--no-cluster", is_flag=True, help="Run without a cluster. Rules that need one are reported as unchecked.")
@option("--list-secrets", is_flag=True, help="Watch the names of all Secrets, to warn of one that does not exist.")
@option("--events", is_flag=True, help="Record each warning about a job in the cluster as an Event on that job.")
@options.passed_over_namespaces
@options.policy_sources
@options.cluster_policies
@option(
    "--drain-seconds",
    type=click.FloatRange(0, 3600),
    default=5,
    show_default=True,
    help="How long to keep serving after SIGTERM.",
)
@option(
    "--client-ca",
    type=click.Path(),
    help="Accept admission requests only from clients with a certificate from this CA.",
)
@option("--client-name", "client_names", multiple=True, help="With --client-ca, a common name to accept. Repeatable.")
@option(
    "--tls-secret", metavar="NAMESPACE/NAME", help="Make and renew certificates in this Secret, in place of --tls-cert."
)
@option(
    "--tls-host",
    "hosts",
    multiple=True,
    callback=check_hosts,
    help="With --tls-secret, a DNS name or IP address that the certificate is for. Repeatable.",
)
@option(
    "--tls-days",
    type=click.FloatRange(0, 3650, min_open=True),
    default=365,
    show_default=True,
    help="With --tls-secret, how many days a certificate is valid.",
)
@option(
    "--webhook-config",
    metavar="NAME",
    help="With --tls-secret, the name of the webhook configurations whose caBundle to set.",
)
def command(
    bind: str,
    tls_cert: str | None,
    tls_key: str | None,
    workers: int,
    kubeconfig: str | None,
    no_cluster: bool,
    list_secrets: bool,
    events: bool,
    excluded: tuple[str, ...],
    system: tuple[str, ...],
    sources: Sources,
    drain_seconds: float,
    client_ca: str | None,
    client_names: tuple[str, ...],
    tls_secret: str | None,
    hosts: tuple[str, ...],
    tls_days: float,
    webhook_config: str | None,
) -> None:
    """Serve POST /mutate and /validate, and GET /healthz, /readyz and /metrics."""
    if not hasattr(os, "fork"):
        raise click.UsageError("serve does not run on Windows; use the container image, or WSL")
    from webhook.server.runner import serve  # noqa: PLC0415 (gunicorn cannot be imported on Windows)
    from webhook.server.service import Options  # noqa: PLC0415 (it imports gunicorn)

    in_cluster = not kubeconfig and not no_cluster and "KUBERNETES_SERVICE_HOST" in os.environ
    mistakes = {
        "--tls-cert and --tls-key go together": bool(tls_cert) != bool(tls_key),
        "--kubeconfig and --no-cluster exclude each other": kubeconfig and no_cluster,
        "--tls-secret and --tls-cert exclude each other": tls_secret and tls_cert,
        "--tls-secret takes NAMESPACE/NAME": tls_secret and len([*filter(None, tls_secret.split("/"))]) != 2,
        "--tls-secret needs --tls-host, and a cluster": tls_secret and not (hosts and (kubeconfig or in_cluster)),
        "--tls-host and --webhook-config need --tls-secret": (hosts or webhook_config) and not tls_secret,
        "--cluster-policies needs a cluster": sources.cluster and not (kubeconfig or in_cluster),
        "--events needs a cluster": events and not (kubeconfig or in_cluster),
        "--exclude-namespace and --system-namespace need --events": (excluded or system) and not events,
        "--client-ca needs TLS": client_ca and not (tls_cert or tls_secret),
        "--client-name needs --client-ca": client_names and not client_ca,
    }
    if mistake := next((text for text, is_made in mistakes.items() if is_made), None):
        raise click.UsageError(mistake)
    credentials = clusters.credentials(kubeconfig, in_pod=in_cluster) if kubeconfig or in_cluster else None
    plan = None
    if tls_secret:
        namespace, _, name = tls_secret.partition("/")
        plan = CertificatePlan(namespace, name, hosts, webhook_config, datetime.timedelta(days=tls_days))
    serve(
        Options(
            bind,
            workers,
            drain_seconds,
            sources,
            tls_cert,
            tls_key,
            client_ca,
            client_names,
            credentials,
            plan,
            list_secrets,
            Extent("", excluded, system) if events else None,
        )
    )
