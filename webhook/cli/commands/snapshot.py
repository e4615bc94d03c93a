"""`traingate snapshot`."""

import click

from webhook.cli import cluster_rules, clusters, options, terminal
from webhook.manifests.document import InputError
from webhook.manifests.writing import to_yaml
from webhook.offline import snapshot
from webhook.policy.loading import Sources


@click.command("snapshot", short_help="Print a cluster's queues and nodes for --context.")
@click.option("-n", "--namespace", help="The namespace to read. Default: that of the kubeconfig's context.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Read every namespace.")
@options.policy_sources
@options.connection
@options.cluster_config
def command(
    namespace: str | None,
    all_namespaces: bool,
    sources: Sources,
    kubeconfig: str | None,
    kube_context: str | None,
    cluster_config: options.ClusterConfig,
) -> None:
    """Print a cluster's queues, nodes, runtimes and the other objects that checks read, as a file for --context.

    The output includes the kinds that the policies look up. It leaves out the values of ConfigMaps and Secrets.
    """
    if namespace and all_namespaces:
        raise click.UsageError("--namespace and --all-namespaces exclude each other")
    cluster, default_namespace = clusters.connect(kubeconfig, kube_context)
    namespace = "" if all_namespaces else namespace or default_namespace
    rules = cluster_rules.load_for(cluster, sources, cluster_config).in_namespaces([namespace])
    documents, forbidden = snapshot.take(cluster, rules, namespace)
    if not documents[0]["listed"]:
        raise InputError("you may list none of the kinds that a snapshot holds; ask for the right to list them")
    if forbidden:
        names = ", ".join(resource.plural for resource in forbidden)
        terminal.print_notice(f"you may not list {names}, so checks against this snapshot say nothing of them")
    terminal.say("---\n".join(map(to_yaml, documents)), end="")
