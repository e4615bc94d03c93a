"""One pod on a node."""

from collections.abc import Mapping
from typing import NamedTuple

from webhook.paths import Json
from webhook.preflight.nodes import selection
from webhook.preflight.nodes.fleet import Fleet, NodeSet, Taint, union
from webhook.preflight.nodes.pods import Demand, Placement, device_tolerations


class Fit(NamedTuple):
    """Where a pod set's pods can go under one placement. Each set of nodes is part of the one before it."""

    demand: Demand
    placement: Placement
    # The pod's nodeSelector with the placement's labels, and the terms of its affinity that do not contradict that.
    selector: Mapping[str, str]
    terms: list[Json]
    untolerated: list[Taint]
    named: NodeSet
    selected: NodeSet
    tolerated: NodeSet
    fitting: NodeSet


def selector_under(spec: Json, placement: Placement) -> dict[str, str]:
    return {**placement.node_labels, **(spec.get("nodeSelector") or {})}


def fit_under(fleet: Fleet, demand: Demand, placement: Placement) -> Fit:
    spec, named = demand.spec, fleet.all
    if node_name := spec.get("nodeName"):
        # No autoscaler adds a node for a pod that is bound already, so shapes count only where Nodes are not known.
        named = fleet.named(node_name) if fleet.live else fleet.planned
    selector = selector_under(spec, placement)
    terms = selection.possible_terms(spec, selector)
    selected = named & selection.matching(fleet, {"matchExpressions": selection.label_requirements(selector)})
    selected &= union(selection.matching(fleet, term) for term in terms)
    tolerations = [*(spec.get("tolerations") or ()), *placement.tolerations, *device_tolerations(demand.requests)]
    taints, tainted = selection.untolerated(fleet, tolerations, is_scheduled=not node_name)
    tolerated = selected & ~tainted
    fitting = fleet.holding(tolerated, demand.requests)
    return Fit(demand, placement, selector, terms, taints, named, selected, tolerated, fitting)


def fits_of(fleet: Fleet, demand: Demand) -> list[Fit]:
    return [fit_under(fleet, demand, placement) for placement in demand.placements]


def nearest_miss(fleet: Fleet, fits: list[Fit]) -> Fit:
    """Of placements under which the pod fits nowhere, the one under which it comes closest."""

    def progress(fit: Fit) -> tuple[bool, float, bool, bool]:
        lacks_only_a_toleration = bool(fleet.holding(fit.selected, fit.demand.requests))
        share = 0.0
        if fit.tolerated:
            requests = fit.demand.requests.items()
            share = min(min(fleet.largest(name, fit.tolerated), amount) / amount for name, amount in requests)
        return lacks_only_a_toleration, share, bool(fit.selected), bool(fit.terms)

    return max(fits, key=progress)
