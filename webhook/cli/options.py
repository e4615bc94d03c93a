"""The options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from webhook.cli import terminal
from webhook.policy.loading import PolicyErrors, Sources, load
from webhook.policy.ruleset import RuleSet

Command = Callable[..., Any]
FORMATS = ("text", "json", "github", "sarif", "junit")


def option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that its TRAINGATE_ variable can set too."""
    long_name = next(name for name in names if name.startswith("--"))
    variable = "TRAINGATE_" + long_name.removeprefix("--").replace("-", "_").upper()
    return click.option(*names, envvar=variable, show_envvar=True, **settings)


def _all_of(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def policy_sources(command: Command) -> Command:
    """Adds the three options that say where policies come from. The command gets them as one argument, `sources`."""

    @option("-p", "--policies", multiple=True, type=click.Path(), help="A policy file or folder. Repeatable.")
    @option(
        "-c",
        "--config",
        type=click.Path(),
        help="traingate's settings: a Config file, the chart's values file, or its ConfigMap.",
    )
    @option("--no-builtin", is_flag=True, help="Leave out the built-in policies.")
    @functools.wraps(command)
    def with_sources(policies: tuple[str, ...], config: str | None, no_builtin: bool, **others: Any) -> Any:
        return command(sources=Sources(policies, config, not no_builtin), **others)

    return with_sources


def cluster_policies(command: Command) -> Command:
    """Adds --cluster-policies, which the command finds in `sources`. It goes below `policy_sources`."""

    @option(
        "--cluster-policies",
        is_flag=True,
        help="Also use the cluster's Policy and NamespacedPolicy resources, and its admission policies for "
        "Pods and Jobs.",
    )
    @functools.wraps(command)
    def with_flag(sources: Sources, cluster_policies: bool, **others: Any) -> Any:
        return command(sources=sources._replace(cluster=cluster_policies), **others)

    return with_flag


class ClusterConfig(NamedTuple):
    """Whether to use the Config and the policies of the release in the cluster, and of which one."""

    is_used: bool
    name: str | None


def cluster_config(command: Command) -> Command:
    """Adds two options, which the command gets as one argument, `cluster_config`."""

    @option(
        "--no-cluster-config",
        is_flag=True,
        help="Do not read the Config and policies of the traingate that is installed in the cluster.",
    )
    @click.option(
        "--webhook-config",
        metavar="NAME",
        help="If traingate is installed more than once, the name of the webhook configuration of the one to use.",
    )
    @functools.wraps(command)
    def with_choice(no_cluster_config: bool, webhook_config: str | None, **others: Any) -> Any:
        return command(cluster_config=ClusterConfig(not no_cluster_config, webhook_config), **others)

    return with_choice


paths = click.argument("paths", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="PATH...")
old = click.option(
    "--old",
    multiple=True,
    type=click.Path(),
    help="Manifests of the objects as they are now. An object that is also here is checked as an update. Repeatable.",
)
context = click.option(
    "--context",
    multiple=True,
    type=click.Path(),
    help="A file or folder of the cluster's objects, such as runtimes, queues and Nodes. `traingate "
    "snapshot` prints one. Repeatable.",
)
namespace = click.option("-n", "--namespace", help="The namespace for objects that do not set one.  [default: default]")
offline = _all_of(
    context,
    click.option(
        "--crds",
        multiple=True,
        type=click.Path(),
        help="A file or folder of CRDs to use in place of the built-in schemas. Repeatable.",
    ),
    namespace,
    click.option("--as", "user", metavar="USER", help="The user who submits the objects, as policies see it."),
    click.option("--as-group", "groups", metavar="GROUP", multiple=True, help="A group of that user. Repeatable."),
)
connection = _all_of(
    click.option(
        "--kubeconfig", type=click.Path(), help="The kubeconfig file. Default: $KUBECONFIG, else ~/.kube/config."
    ),
    click.option("--kube-context", help="The kubeconfig's context to use."),
)
passed_over_namespaces = _all_of(
    click.option(
        "--exclude-namespace",
        "excluded",
        metavar="NAME",
        multiple=True,
        help="Skip the jobs in this namespace. Repeatable.",
    ),
    click.option(
        "--system-namespace",
        "system",
        metavar="NAME",
        multiple=True,
        help="In this namespace, skip the kinds that workloadKinds switches on, such as Job. Repeatable.",
    ),
)
strict = click.option(
    "--strict", is_flag=True, help="Also exit with 1 if there is a warning, or if something could not be checked."
)
output = click.option(
    "-o", "--output", type=click.Choice(FORMATS), default="text", show_default=True, help="The output format."
)


def load_rules(sources: Sources) -> RuleSet:
    try:
        rules = load(sources)
    except PolicyErrors as errors:
        for notice in errors.notices:
            terminal.print_notice(notice)
        raise
    for notice in rules.notices:
        terminal.print_notice(notice)
    return rules
