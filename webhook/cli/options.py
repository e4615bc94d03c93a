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
    @option("-c", "--config", type=click.Path(), help="The Config file, or the chart's values or ConfigMap.")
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
        help="Add the cluster's Policies, NamespacedPolicies and policies for Pods and Jobs.",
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

    @option("--no-cluster-config", is_flag=True, help="Do not use the Config and policies that the cluster has.")
    @click.option("--webhook-config", metavar="NAME", help="Whose to use, if traingate is installed more than once.")
    @functools.wraps(command)
    def with_choice(no_cluster_config: bool, webhook_config: str | None, **others: Any) -> Any:
        return command(cluster_config=ClusterConfig(not no_cluster_config, webhook_config), **others)

    return with_choice


paths = click.argument("paths", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="PATH...")
old = click.option(
    "--old", multiple=True, type=click.Path(), help="The objects as they are now. One found here is an update."
)
context = click.option(
    "--context",
    multiple=True,
    type=click.Path(),
    help="What the cluster holds: runtimes, Namespaces, queues, Nodes and so on. Repeatable.",
)
namespace = click.option("-n", "--namespace", help="The namespace of objects that name none.  [default: default]")
offline = _all_of(
    context,
    click.option("--crds", multiple=True, type=click.Path(), help="Your CRDs, in place of the built-in schemas."),
    namespace,
    click.option("--as", "user", metavar="USER", help="The username of the requester."),
    click.option("--as-group", "groups", metavar="GROUP", multiple=True, help="A group of the requester. Repeatable."),
)
connection = _all_of(
    click.option("--kubeconfig", type=click.Path(), help="Default: $KUBECONFIG, else ~/.kube/config."),
    click.option("--kube-context", help="The kubeconfig's context to use."),
)
passed_over_namespaces = _all_of(
    click.option(
        "--exclude-namespace", "excluded", metavar="NAME", multiple=True, help="Pass over its stored jobs. Repeatable."
    ),
    click.option(
        "--system-namespace",
        "system",
        metavar="NAME",
        multiple=True,
        help="In it, pass over the kinds of Config's workloadKinds. Repeatable.",
    ),
)
strict = click.option("--strict", is_flag=True, help="Exit with 1 on warnings and on anything unchecked, too.")
output = click.option("-o", "--output", type=click.Choice(FORMATS), default="text", show_default=True)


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
