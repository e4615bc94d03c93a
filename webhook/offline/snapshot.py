"""All that `--context` can use of a cluster."""

from typing import NamedTuple

from webhook.cluster import snapshots
from webhook.cluster.interface import NAMESPACES, ReadFailed, Resource
from webhook.cluster.inventory import (
    CONFIG_MAPS,
    SECRETS,
    Transform,
    keeping,
    without_bookkeeping,
)
from webhook.cluster.live import WATCHED, LiveCluster
from webhook.cluster.live_inventory import list_objects
from webhook.deadline import NO_DEADLINE
from webhook.paths import Json
from webhook.policy.needs import every_field, looked_up
from webhook.policy.ruleset import RuleSet
from webhook.preflight.nodes.finder import AUTOSCALERS_NAMESPACE


class Snapshot(NamedTuple):
    # The first is the header.
    documents: list[Json]
    # The kinds that could not be listed for want of a permission.
    forbidden: list[Resource]


def take(cluster: LiveCluster, rules: RuleSet, namespace: str) -> Snapshot:
    """`namespace` is empty for all. Raises ReadFailed, since a snapshot with a gap would pass for a whole one."""
    listed: dict[Resource, list[str]] = {}
    objects: list[Json] = []
    forbidden = []
    for resource, transform in _wanted(cluster, rules).items():
        for scope in _scopes(resource, namespace):
            try:
                found = list_objects(cluster.api, resource, scope, transform)
            except ReadFailed as error:
                if error.leaves_a_gap:
                    raise
                forbidden += [resource] * (scope in (namespace, snapshots.EVERY_NAMESPACE))
                continue
            if found is not None:
                listed.setdefault(resource, []).append(scope)
                objects += found
    if NAMESPACES in forbidden and namespace and (own := _own_namespace(cluster, namespace)):
        objects += own
        # It is listed in no namespace, so that this one is not taken to be all.
        listed[NAMESPACES] = []
    return Snapshot([snapshots.header(listed), *objects], forbidden)


def _wanted(cluster: LiveCluster, rules: RuleSet) -> dict[Resource, Transform]:
    """A policy may read any field of what it looks up, and of a Namespace, a runtime or a flavor."""
    served = (cluster.resource_of(each.api_version, each.kind, NO_DEADLINE.reads_end) for each in looked_up(rules))
    whole = {resource.identity: resource for resource in (*sorted(filter(None, served)), *WATCHED)}
    for never_whole in (CONFIG_MAPS, SECRETS):
        whole.pop(never_whole.identity, None)
    trimmed = {
        resource: _trimming(fields) for resource, fields in every_field().items() if resource.identity not in whole
    }
    return dict.fromkeys(whole.values(), without_bookkeeping) | trimmed


def _trimming(fields: tuple[str, ...]) -> Transform:
    keep = keeping(fields)
    return lambda item: snapshots.marked_as_trimmed(keep(item))


def _scopes(resource: Resource, namespace: str) -> list[str]:
    if not resource.namespaced or not namespace:
        return [snapshots.EVERY_NAMESPACE]
    # An autoscaler shows by a ConfigMap.
    return list(dict.fromkeys([namespace, AUTOSCALERS_NAMESPACE] if resource == CONFIG_MAPS else [namespace]))


def _own_namespace(cluster: LiveCluster, name: str) -> list[Json]:
    """Whoever may not list Namespaces may often read their own."""
    try:
        found = cluster.get(NAMESPACES, "", name, NO_DEADLINE.reads_end)
    except ReadFailed as error:
        if error.leaves_a_gap:
            raise
        return []
    return [without_bookkeeping(found)] if found else []
