"""What --cluster-policies does for a command: it lists the cluster's policies once, with the user's own rights."""

from collections.abc import Collection

from webhook.cli import terminal
from webhook.cluster.interface import ReadFailed, Resource
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.documents.document import InputError
from webhook.paths import Json
from webhook.policy.in_cluster import RESOURCES, with_cluster_policies
from webhook.policy.ruleset import RuleSet


def added_to(files: RuleSet, cluster: LiveCluster, namespaces: Collection[str]) -> RuleSet:
    """Only these namespaces' own policies are read, as a tenant may read no others. "" stands for all."""
    objects = {
        resource: [
            item
            for namespace in (sorted(namespaces) if resource.namespaced else [""])
            for item in _listed(resource, namespace, cluster)
        ]
        for resource in RESOURCES
    }
    rules = with_cluster_policies(files, objects)
    for notice in rules.notices:
        terminal.print_notice(notice)
    return rules


def _listed(resource: Resource, namespace: str, cluster: LiveCluster) -> list[Json]:
    """A verdict without some of the policies would pass for the webhook's, so a failure ends the command."""
    try:
        return list(cluster.each(resource, namespace, NO_DEADLINE.reads_end))
    except ReadFailed as error:
        remedy = "ask for the chart's policy-viewer role, or leave out --cluster-policies"
        raise InputError(f"cannot list {resource.full_name}: {error}; {remedy}") from None
