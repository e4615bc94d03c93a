"""Finds the Config and the policy files with which traingate is installed in a cluster."""

from typing import NamedTuple

import orjson

from webhook.cluster.api import Refused
from webhook.cluster.interface import NamespacedName, Resource, Unknown
from webhook.cluster.inventory import CONFIG_MAPS
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.paths import Json, map_at, text_at
from webhook.policy.config_files import CONFIG_KEY, RuleFile, digest_of, files_in
from webhook.policy.loading import Sources

_ADMISSION = "admissionregistration.k8s.io"
CONFIGURATIONS = {
    "mutate": Resource(_ADMISSION, ("v1",), "mutatingwebhookconfigurations", "MutatingWebhookConfiguration", False),
    "validate": Resource(
        _ADMISSION, ("v1",), "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", False
    ),
}
CHARTS_LABEL = {"app.kubernetes.io/name": "traingate"}
# The chart writes on its webhook configurations where the rules are, since nothing else of a release is cluster-wide.
_ANNOTATION = "traingate.dev/rules"


class Installation(NamedTuple):
    name: str
    namespace: str
    config: RuleFile
    policies: list[RuleFile]
    has_builtin: bool
    has_cluster_policies: bool
    # The labels of its pods.
    selector: Json

    @property
    def digest(self) -> str:
        return digest_of(file.content for file in (self.config, *self.policies))

    @property
    def sources(self) -> Sources:
        return Sources(
            builtin=self.has_builtin,
            cluster=self.has_cluster_policies,
            config_text=self.config,
            policy_texts=self.policies,
        )


def find_configuration(cluster: LiveCluster, name: str | None) -> Json | None:
    """The validating webhook configuration. None if traingate is not installed. Raises ReadFailed or Unknown."""
    resource, deadline = CONFIGURATIONS["validate"], NO_DEADLINE.reads_end
    if name:
        if (named := cluster.get(resource, "", name, deadline)) is None:
            raise Unknown(f"there is no {resource.kind} named '{name}'; check --webhook-config")
        return named
    try:
        found = cluster.find(resource, "", deadline, CHARTS_LABEL)
    except Refused as error:
        if error.is_about_rights:
            raise Unknown(f"you may not list {resource.plural}") from None
        raise
    if len(found) > 1:
        names = ", ".join(NamespacedName.of(each).name for each in found)
        raise Unknown(f"traingate is installed more than once; choose with --webhook-config: {names}")
    return found[0] if found else None


def read_installation(cluster: LiveCluster, configuration: Json) -> Installation:
    """Raises ReadFailed or Unknown."""
    try:
        where = orjson.loads(text_at(configuration, "metadata", "annotations", _ANNOTATION))
        namespace, config_map, policy_maps = str(where["namespace"]), str(where["config"]), list(where["policies"])
        flags = bool(where["builtinPolicies"]), bool(where["clusterPolicies"])
        selector = dict(where["selector"])
    except (ValueError, TypeError, KeyError):
        raise Unknown("the webhook configuration does not name traingate's ConfigMaps; upgrade the release") from None
    files = {name: _files_of(cluster, namespace, name) for name in dict.fromkeys((config_map, *policy_maps))}
    if (config := files[config_map].pop(CONFIG_KEY, None)) is None:
        raise Unknown(f"ConfigMap {namespace}/{config_map} has no {CONFIG_KEY}")
    policies = [file for name in policy_maps for file in files[name].values()]
    return Installation(NamespacedName.of(configuration).name, namespace, config, policies, *flags, selector)


def _files_of(cluster: LiveCluster, namespace: str, name: str) -> dict[str, RuleFile]:
    place = f"ConfigMap {namespace}/{name}"
    if (config_map := cluster.get(CONFIG_MAPS, namespace, name, NO_DEADLINE.reads_end)) is None:
        raise Unknown(f"there is no {place}")
    return files_in(map_at(config_map, "data"), place)
