"""Reads what the chart has put in a cluster."""

from typing import NamedTuple

from webhook.cluster.interface import NamespacedName, Resource
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.documents.document import InputError
from webhook.paths import Json, lookup
from webhook.policy.matching import labels_of

_ADMISSION = "admissionregistration.k8s.io"
CONFIGURATIONS = {
    "mutate": Resource(_ADMISSION, ("v1",), "mutatingwebhookconfigurations", "MutatingWebhookConfiguration", False),
    "validate": Resource(
        _ADMISSION, ("v1",), "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", False
    ),
}
DEPLOYMENTS = Resource("apps", ("v1",), "deployments", "Deployment", namespaced=True)
_CHARTS_LABEL = {"app.kubernetes.io/name": "traingate"}


class Webhook(NamedTuple):
    """The webhook that takes users' writes in one phase. The one for outages has the same clientConfig."""

    phase: str
    configuration: Json
    # Its item in the configuration's `webhooks`.
    spec: Json

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def service(self) -> NamespacedName | None:
        """None if it is called by URL."""
        service = self.spec["clientConfig"].get("service")
        return NamespacedName(service["namespace"], service["name"]) if service else None

    @property
    def version(self) -> str:
        return str(labels_of(self.configuration).get("app.kubernetes.io/version", ""))


def webhook_name(phase: str) -> str:
    return f"{phase}.traingate.dev"


def find_name(cluster: LiveCluster) -> str:
    """The name of the only release's webhook configurations, or the usual name if there are none. Raises InputError."""
    names = {
        NamespacedName.of(configuration).name
        for resource in CONFIGURATIONS.values()
        for configuration in cluster.each(resource, "", NO_DEADLINE.reads_end, _CHARTS_LABEL)
    }
    if len(names) > 1:
        raise InputError(f"traingate is installed more than once; choose with --name: {', '.join(sorted(names))}")
    return min(names, default="traingate")


def read_webhook(cluster: LiveCluster, name: str, phase: str) -> Webhook | None:
    configuration = cluster.get(CONFIGURATIONS[phase], "", name, NO_DEADLINE.reads_end) or {}
    for spec in lookup(configuration, ("webhooks",)) or ():
        if spec["name"] == webhook_name(phase):
            return Webhook(phase, configuration, spec)
    return None
