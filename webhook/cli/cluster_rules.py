"""The rules of a command that talks to a cluster: that cluster's, unless it is given others. It says which."""

from collections.abc import Collection
from typing import NamedTuple

from webhook.cli import options, terminal
from webhook.cli.installation import Installation, find_configuration, read_installation
from webhook.cli.options import ClusterConfig
from webhook.cluster.interface import ReadFailed, Resource, Unknown
from webhook.cluster.live import LiveCluster
from webhook.deadline import NO_DEADLINE
from webhook.manifests.document import InputError, InputErrors
from webhook.paths import Json
from webhook.policy import in_cluster
from webhook.policy.clusters_own import OPTIONAL_RESOURCES
from webhook.policy.loading import Sources, load
from webhook.policy.ruleset import RuleSet


class ClusterRules(NamedTuple):
    # Those of the Config and the policy files.
    files: RuleSet
    cluster: LiveCluster
    # Whether --cluster-policies was given, and whether the webhook has those policies in any case.
    needs_resources: bool
    wants_resources: bool = False
    # True if the webhook may have a Config that could not be read.
    lacks_config: bool = False

    def in_namespaces(self, namespaces: Collection[str]) -> RuleSet:
        """With the policies that are resources. A tenant may read only its own namespace's. "" stands for all."""
        if not (self.needs_resources or self.wants_resources):
            return self.files
        objects = {
            resource: [
                item
                for namespace in (sorted(namespaces) if resource.namespaced else [""])
                for item in self._listed(resource, namespace)
            ]
            for resource in in_cluster.RESOURCES
        }
        rules = in_cluster.with_cluster_policies(self.files, objects)
        for notice in rules.notices:
            terminal.print_notice(notice)
        return rules

    def _listed(self, resource: Resource, namespace: str) -> list[Json]:
        try:
            return list(self.cluster.each(resource, namespace, NO_DEADLINE.reads_end))
        except ReadFailed as error:
            problem = f"cannot list {resource.full_name}: {error}; ask for the chart's policy-viewer role"
            # Whoever gives the flag wants the webhook's verdict, and one without some policies would pass for that.
            if self.needs_resources and resource not in OPTIONAL_RESOURCES:
                raise InputError(f"{problem}, or leave out --cluster-policies") from None
            terminal.print_notice(f"some of the cluster's policies are left out: {problem}")
            return []


def load_for(cluster: LiveCluster, given: Sources, choice: ClusterConfig) -> ClusterRules:
    """A Config that is given stands for the whole release. Policies that are given replace only its policy files."""

    def without_the_clusters(notice: str, lacks_config: bool = False) -> ClusterRules:
        rules = options.load_rules(given)
        if notice:
            terminal.print_notice(notice)
        return ClusterRules(rules, cluster, given.cluster, lacks_config=lacks_config)

    if not choice.is_used:
        return without_the_clusters("")
    if given.config:
        return without_the_clusters(f"using the Config of {given.config}, not the cluster's Config and policy files")
    try:
        if (configuration := find_configuration(cluster, choice.name)) is None:
            return without_the_clusters("traingate's chart is not installed in this cluster; using the default Config")
        installation = read_installation(cluster, configuration)
        rules = load(_combined(installation, given))
    except (Unknown, ReadFailed, InputErrors) as error:
        remedy = "give them with -c and -p"
        if not isinstance(error, InputErrors):
            remedy += ", or ask to be among the chart's rbac.configReaders"
        problem = f"could not read the cluster's Config and policies ({error})"
        return without_the_clusters(f"{problem}; using the default Config, so findings may differ; {remedy}", True)
    used = "Config, with the policies that you gave" if given.policies else "Config and policies"
    terminal.print_notice(f"using the cluster's {used} ({installation.name} in namespace {installation.namespace})")
    # What is amiss in the cluster's own files is for whoever installs them to hear.
    for notice in rules.notices if given.policies else ():
        terminal.print_notice(notice)
    return ClusterRules(rules, cluster, given.cluster, installation.has_cluster_policies and not given.policies)


def _combined(installation: Installation, given: Sources) -> Sources:
    installed = installation.sources
    return installed._replace(
        policies=given.policies,
        policy_texts=() if given.policies else installed.policy_texts,
        builtin=installed.builtin and given.builtin,
        # Its Config may name policies that are now left out.
        cluster=installed.cluster or given.cluster or bool(given.policies) or not given.builtin,
    )
