"""How a command reaches a cluster."""

from typing import TYPE_CHECKING

from webhook.cluster.api import CommandApi
from webhook.cluster.kubeconfig import NoCredentials
from webhook.cluster.live import LiveCluster
from webhook.manifests.document import InputError
from webhook.policy.needs import every_field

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
