"""One job's explanation as `-o json` shows it. Amounts are Kubernetes quantities."""

from webhook.apiserver.resources import Amounts, describe_amount
from webhook.cli.reports.json import finding_json
from webhook.cli.results import Result
from webhook.offline.prospects import PodSetProspect, Prospect
from webhook.offline.stuck import KueueCondition
from webhook.paths import Json, format_path
from webhook.policy.model import DENY
from webhook.scheduling.kueue.assessment import Assessment, FlavorAssessment
from webhook.scheduling.nodes.groups import NodeGroup, PlacementFit


def patch_of(result: Result, prospect: Prospect, condition: KueueCondition | None = None) -> Json:
    return {
        "file": result.file,
        "line": result.line,
        "kind": result.kind,
        "namespace": result.namespace,
        "name": result.name,
        "verdict": prospect.answer.value,
        "allowed": not result.has(DENY),
        "notes": list(prospect.notes),
        "queue": prospect.queue and _queue(prospect.queue),
        "kueueCondition": condition and condition._asdict(),
        "podSets": [_pod_set(pod_set, prospect.noun) for pod_set in prospect.pod_sets],
        "findings": [finding_json(located) for located in result.findings],
        "unreported": [
            {"message": obstacle.message, "field": format_path(obstacle.path), "certain": obstacle.is_certain}
            for obstacle in prospect.unreported
        ],
        "unchecked": result.unchecked,
        "unseen": list(prospect.unseen),
    }


def _queue(assessment: Assessment) -> Json:
    return {
        "localQueue": assessment.local_queue,
        "isDefault": assessment.is_default_queue,
        "clusterQueue": assessment.cluster_queue,
    }


def _quantities(amounts: Amounts) -> Json:
    return {name: describe_amount(name, amount) for name, amount in amounts.items()}


def _pod_set(pod_set: PodSetProspect, noun: str) -> Json:
    groups = pod_set.in_queue.groups if pod_set.in_queue else ()
    placements = pod_set.on_nodes.placements if pod_set.on_nodes else ()
    return {
        "name": pod_set.name,
        "type": noun,
        "count": pod_set.pod_count,
        "requests": _quantities(pod_set.requests),
        "flavors": [_flavor(flavor, group.requests) for group in groups for flavor in group.flavors],
        "placements": list(map(_placement, placements)),
    }


def _flavor(flavor: FlavorAssessment, asked: Amounts) -> Json:
    objection = flavor.objection or (flavor.mode_conflict.objection if flavor.mode_conflict else "")
    ceilings: Json = {}
    for name, ceiling in flavor.ceilings.items():
        amounts = {"asked": asked[name], "most": ceiling.total, "own": ceiling.own, "borrowed": ceiling.borrowed}
        ceilings[name] = {key: describe_amount(name, amount) for key, amount in amounts.items()}
        ceilings[name] |= {"enough": asked[name] <= ceiling.total, "known": ceiling.is_known}
    return {"name": flavor.name, "usable": not objection, "objection": objection, "ceilings": ceilings}


def _placement(placement: PlacementFit) -> Json:
    nodes = list(map(_node_group, placement.groups))
    return {"flavors": list(placement.flavors), "mostPods": placement.most_pods, "nodes": nodes}


def _node_group(group: NodeGroup) -> Json:
    return {
        "name": group.name,
        "isShape": group.is_shape,
        "count": group.node_count,
        "podsEach": group.pods_each,
        "objection": group.objection,
    }
