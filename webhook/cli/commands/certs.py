"""`traingate certs`."""

import click

from webhook.cel.libraries import network
from webhook.cli import terminal
from webhook.kube.names import dns1123_subdomain
from webhook.manifests.document import InputError
from webhook.server import certificates
from webhook.text import printable


def check_hosts(ctx: click.Context, parameter: click.Parameter, hosts: tuple[str, ...]) -> tuple[str, ...]:
    for host in hosts:
        if dns1123_subdomain(host.lower().removeprefix("*.")) and not network.is_ip(host):
            raise click.BadParameter(
                f"'{printable(host)}' is neither a DNS name nor an IP address; leave out scheme and port"
            )
    return hosts


@click.command("certs", short_help="Make a CA and a serving certificate.")
@click.option("--dir", "folder", required=True, type=click.Path(file_okay=False), help="Where to write the files.")
@click.option(
    "--host",
    "hosts",
    required=True,
    multiple=True,
    callback=check_hosts,
    help="A DNS name or IP address that the certificate is for. Repeatable.",
)
@click.option(
    "--days",
    type=click.IntRange(1, 36500),
    default=365,
    show_default=True,
    help="How many days the certificates are valid.",
)
@click.argument("more_hosts", nargs=-1, callback=check_hosts, metavar="[HOST]...")
def command(folder: str, hosts: tuple[str, ...], days: int, more_hosts: tuple[str, ...]) -> None:
    """Write ca.crt, tls.crt and tls.key, replacing any that are there. The CA's key is not kept."""
    try:
        certificates.write_set(folder, hosts + more_hosts, days)
    except OSError as error:
        raise InputError(f"cannot be written to: {error.strerror}; choose another --dir", folder) from None
    terminal.say(printable(f"wrote ca.crt, tls.crt and tls.key to {folder}, for {', '.join(hosts + more_hosts)}"))
