"""How a command reaches a cluster, and the policies that it finds there."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from webhook.cli import terminal
from webhook.cluster.api import CommandApi
from webhook.cluster.interface import ReadFailed, Resource
from webhook.cluster.kubeconfig import NoCredentials
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.manifests.document import InputError
from webhook.paths import Json
from webhook.policy import in_cluster
from webhook.policy.needs import every_field
from webhook.policy.ruleset import RuleSet

if TYPE_CHECKING:
    from webhook.cluster.credentials import Credentials


def credentials(kubeconfig: str | None, kube_context: str | None = None, in_pod: bool = False) -> "Credentials":
    from webhook.cluster.credentials import Credentials  # noqa: PLC0415 (kubernetes is slow, and --help needs none)

    try:
        return Credentials(kubeconfig, kube_context, in_pod)
    except NoCredentials as error:
        source = "the pod's service account" if in_pod else "kubeconfig"
        raise InputError(f"cannot use {source}: {error}") from None


def connect(kubeconfig: str | None, kube_context: str | None) -> tuple[LiveCluster, str]:
    """The cluster, and the namespace of the kubeconfig's context."""
    found = credentials(kubeconfig, kube_context)
    return LiveCluster(CommandApi(found), every_field()), found.namespace


def with_cluster_policies(files: RuleSet, cluster: LiveCluster, namespaces: Collection[str]) -> RuleSet:
    """Only these namespaces' own policies are read, as a tenant may read no others. "" stands for all."""
    objects = {
        resource: [
            item
            for namespace in (sorted(namespaces) if resource.namespaced else [""])
            for item in _listed(resource, namespace, cluster)
        ]
        for resource in in_cluster.RESOURCES
    }
    rules = in_cluster.with_cluster_policies(files, objects)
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
