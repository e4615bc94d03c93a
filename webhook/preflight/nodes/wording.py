"""Why pods do not fit, in words, and the groups of nodes that `traingate explain` shows.

The path of each error leads into the pod spec. It is empty if the error is about the pod set as a whole.
"""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.kube.errors import FieldError
from webhook.kube.resources import UNIT, Amounts, describe_amount, field_asking_most, is_extended_resource
from webhook.paths import Json, Path
from webhook.preflight.nodes import selection
from webhook.preflight.nodes.fit import Fit, fits_of
from webhook.preflight.nodes.fleet import MANY, Fleet, NodeSet, is_in_bytes, positions
from webhook.preflight.nodes.gangs import Capacity, Limit, Shortage, domain_sizes, room_for
from webhook.preflight.nodes.pods import AFFINITY, ANTI_AFFINITY, Demand
from webhook.scheduling import terms
from webhook.text import Message, Names, nearest, plural, private, public, shorten

_MEBI = 2**20 * UNIT
_MAX_LISTED = 3
# How many names on each side of a mistyped one, in sorted order, are compared with it.
_NEIGHBOURS = 8


def figure(resource: str, amount: int) -> str:
    """A kubelet reports memory to the kibibyte, which nobody wants to read."""
    is_ragged = is_in_bytes(resource) and amount > 1024 * _MEBI and amount % (10**6 * UNIT)
    return describe_amount(resource, amount - amount % _MEBI if is_ragged else amount)


def amount_of(resource: str, amount: int) -> str:
    if resource.endswith("/gpu"):
        return f"{plural(amount // UNIT, 'GPU')} ({resource})"
    if resource == "pods":
        return plural(amount // UNIT, "pod slot")
    if resource == "cpu":
        return plural(amount // UNIT, "CPU") if amount % UNIT == 0 else f"{describe_amount(resource, amount)} of CPU"
    return f"{describe_amount(resource, amount)} of {resource}"


def listed(words: Sequence[str], joint: str = ", ") -> str:
    more = f" and {len(words) - _MAX_LISTED} more" if len(words) > _MAX_LISTED else ""
    return joint.join(words[:_MAX_LISTED]) + more


def _requirement(expression: Json) -> str:
    key, operator, values = expression["key"], expression["operator"], expression.get("values") or []
    if operator == "In" and len(values) == 1:
        return shorten(f"{key}={values[0]}", 130)
    return shorten(f"{key} {operator} [{listed(values)}]" if values else f"{key} {operator}", 130)


def nearest_among(fleet: Fleet, topic: object, name: str, known: Iterable[str]) -> Message:
    """The end of a sentence. Only neighbours are compared, since there may be 5,000 hostnames."""
    ordered = fleet.tables.get(("sorted", topic), lambda: sorted(map(str, known)))
    start = max(0, min(bisect.bisect(ordered, name) - _NEIGHBOURS, len(ordered) - 2 * _NEIGHBOURS))
    neighbours = [other for other in ordered[start : start + 2 * _NEIGHBOURS] if other != name]
    close = fleet.answers.get(("nearest", topic, name[:320]), lambda: nearest(name, neighbours, cutoff=0.7) or "")
    names = fleet.tables.get(("slips", topic), lambda: Names(ordered))
    return names.hint(name, f"; did you mean '{close}'?" if close else "")


def contradiction(spec: Json, selector: Mapping[str, str]) -> FieldError:
    """For a pod none of whose terms any node can meet."""
    required = terms.required_terms(spec) or []
    clash = selection.clash_in(required[0], selector, spec.get("nodeName"))
    problem = "is empty, and so matches no node"
    if clash:
        problem = f"needs {listed([_requirement(expression) for expression in clash], ' and ')}, which no node can have"
    if len(required) == 1:
        return FieldError((*terms.TERMS, 0), public(f"has a required node affinity that {problem}"))
    text = f"has a required node affinity with no term that can be met; the first {problem}"
    return FieldError(terms.TERMS, public(text))


def why_no_node(fleet: Fleet, fit: Fit) -> FieldError:
    """For a pod that fits on no node. The text follows the words "a pod"."""
    spec = fit.demand.spec
    if not fit.named:
        hint = nearest_among(
            fleet, "names", spec["nodeName"], (node.name for node in fleet.nodes if node.shape is None)
        )
        missing = public(f"names node '{shorten(spec['nodeName'], 80)}', which does not exist")
        return FieldError(("nodeName",), missing + hint)
    if not fit.terms:
        return contradiction(spec, fit.selector)
    if not fit.selected:
        return _unselected(fleet, fit)
    roomy = fleet.holding(fit.selected, fit.demand.requests)
    if roomy or not fit.tolerated:
        in_the_way = (str(taint) for taint in fit.untolerated if fleet.tainted[taint] & (roomy or fit.selected))
        taints = list(itertools.islice(in_the_way, _MAX_LISTED + 1))
        names = ", ".join(taints[:_MAX_LISTED]) + (" and more" if len(taints) > _MAX_LISTED else "")
        which = "that could hold it" if roomy else "that it selects"
        lacks = public(f"lacks a toleration for every node {which}")
        return FieldError(("tolerations",), lacks + private(f"; their taints are {names}"))
    return too_large(fleet, fit, fit.tolerated)


def _unselected(fleet: Fleet, fit: Fit) -> FieldError:
    """Names the first requirement that leaves no node. Of several terms, the first stands for all."""
    own = fit.demand.spec.get("nodeSelector") or {}
    steps: list[tuple[Json, NodeSet, Path]] = []
    for expression in selection.label_requirements(fit.selector):
        path: Path = ("nodeSelector", expression["key"]) if expression["key"] in own else ()
        steps.append((expression, selection.meeting(fleet, expression), path))
    steps += [(expression, nodes, terms.TERMS) for expression, nodes in selection.steps_of(fleet, fit.terms[0])]
    others = ", nor does any meet its other terms" if len(fit.terms) > 1 else ""
    for expression, nodes, path in steps:
        if not nodes:
            missing = public(f"needs a node with {_requirement(expression)}, and there is none{others}")
            # A label that comes from a flavor is no slip of the author's.
            return FieldError(path, missing + _label_hint(fleet, expression) if path else missing)
    remaining = fit.named
    narrowing = [f"the name {fit.demand.spec['nodeName']}"] if fit.demand.spec.get("nodeName") else []
    for expression, nodes, path in steps:
        if not remaining & nodes:
            both = f"{listed(narrowing)} and {_requirement(expression)}"
            return FieldError(path, public(f"needs a node with {both}, and none has these together{others}"))
        if remaining & ~nodes:
            narrowing.append(_requirement(expression))
        remaining &= nodes
    return FieldError((), public("selects no node"))


def _label_hint(fleet: Fleet, expression: Json) -> str:
    key = expression["key"]
    if expression["operator"] not in ("In", "Exists") or key == "metadata.name":
        return public("")
    values = fleet.by_label(key)
    if not values:
        return nearest_among(fleet, "keys", key, fleet.label_keys)
    if expression["operator"] == "Exists":
        return public("")
    choices = f"; nodes have {', '.join(sorted(values))}" if len(values) <= 2 * _MAX_LISTED else ""
    hint = nearest_among(fleet, ("values", key), expression["values"][0], values)
    return private(hint or choices, hint.public)


def scarcest_first(requests: Mapping[str, int]) -> list[str]:
    return sorted(requests, key=lambda resource: (not is_extended_resource(resource), resource == "pods", resource))


def too_large(fleet: Fleet, fit: Fit, nodes: NodeSet) -> FieldError:
    """For nodes of which none holds the pod. The figure given would fit together with the requests named before it."""
    requests, narrowing = fit.demand.requests, []
    for resource in scarcest_first(requests):
        enough = nodes & fleet.having(resource, requests[resource])
        if not enough:
            break
        if enough != nodes:
            narrowing.append(amount_of(resource, requests[resource]))
        nodes = enough
    asked = f"asks for {amount_of(resource, requests[resource])}"
    path = field_asking_most(fit.demand.spec, "requests", resource) or ()
    among = f"with {listed(narrowing, ' and ')} that it can use" if narrowing else "that it can use"
    if most := fleet.largest(resource, nodes):
        return FieldError(path, public(f"{asked}; the largest node {among} has {figure(resource, most)}"))
    if resource in fleet.resources:
        return FieldError(path, public(f"{asked}; no node {among} has any"))
    return FieldError(
        path, public(f"{asked}; no node has any") + nearest_among(fleet, "resources", resource, fleet.resources)
    )


def why_too_many(fleet: Fleet, room: Capacity) -> FieldError:
    """The text follows the pod set's name."""
    demand, key = room.fit.demand, shorten(room.subject, 80)
    start = f"needs {plural(demand.pod_count, 'pod')} at once"
    nodes = fleet.count(room.fit.fitting, room.fit.fitting)
    held = f"the {plural(nodes, 'node')} that it can use can hold at most {room.pods}"
    if room.limit is Limit.HOST_PORT:
        return FieldError((), public(f"{start}, each on its own node because of host port {key}; {held}"))
    if room.limit is Limit.AFFINITY:
        text = f"{start}, and its pod affinity keeps them all in one {key}; the largest can hold {room.pods}"
        return FieldError(AFFINITY, public(text))
    if room.limit is Limit.ANTI_AFFINITY:
        text = f"{start}, and its anti-affinity allows one for each {key}; at most {room.pods} fit"
        return FieldError(ANTI_AFFINITY, public(text))
    if room.limit is Limit.EXCLUSIVE_TOPOLOGY:
        return FieldError((), _why_too_few_domains(fleet, room))
    roomiest = room.by_capacity[max(room.by_capacity)]
    position = roomiest.bit_length() - 1
    resource = min(scarcest_first(demand.requests), key=lambda r: fleet.amount(position, r) // demand.requests[r])
    if resource == "pods":
        return FieldError((), public(f"{start}; {held}, by the kubelet's limit on pods"))
    return FieldError((), public(f"{start}, each with {amount_of(resource, demand.requests[resource])}; {held}"))


def _why_too_few_domains(fleet: Fleet, room: Capacity) -> str:
    demand, key = room.fit.demand, room.subject
    size = demand.pod_count // demand.replicas
    start = f"needs one {shorten(key, 80)} to itself for each of {plural(demand.replicas, 'replica')}"
    start += f" of {plural(size, 'pod')}"
    if room.pods or room.fit.fitting & fleet.planned & ~fleet.labelled(key):
        return public(f"{start}; there is room for at most {plural(room.pods // size, 'such replica')}")
    if sizes := domain_sizes(fleet, key, room.by_capacity):
        return public(f"{start}; the largest can hold {plural(max(sizes), 'pod')}")
    hint = public("") if key in fleet.label_keys else nearest_among(fleet, "keys", key, fleet.label_keys)
    return public(f"{start}; no node that it can use has that label") + hint


def why_short(shortage: Shortage) -> str:
    """The text follows the names of the pod sets."""
    subject, needed, available = shorten(shortage.subject, 80), shortage.needed, shortage.available
    there = "the nodes that they can use"
    if shortage.limit is Limit.HOST_PORT:
        return f"need {needed} nodes at once, because all their pods use host port {subject}; they can use {available}"
    if shortage.limit is Limit.ANTI_AFFINITY:
        return f"need {needed} pods at once, and their anti-affinity allows one for each {subject}; {available} fit"
    if shortage.limit is Limit.EXCLUSIVE_TOPOLOGY:
        return f"need one {subject} to itself for each of {needed} replicas; {there} have {available}"
    if shortage.piece:
        piece = amount_of(shortage.subject, shortage.piece)
        return f"need {piece} on one node {needed} times at once; {there} can give that {plural(available, 'time')}"
    return f"need {amount_of(shortage.subject, needed)} at once; {there} have {figure(shortage.subject, available)}"


class NodeGroup(NamedTuple):
    # The name of a shape from Config, or that of one of the group's Nodes.
    name: str
    is_shape: bool
    # For a shape, those that may yet be added. None for no limit.
    node_count: int | None
    # How many of the pods each node holds when it is empty. None for no limit.
    pods_each: int | None
    # Why that is 0, as in "the taint gpu=true:NoSchedule is not tolerated". Otherwise empty.
    objection: str


class PlacementFit(NamedTuple):
    # Kueue's flavors, one for each resource group. Empty if the job is not queued, or they cannot be seen.
    flavors: tuple[str, ...]
    # Those that hold most come first.
    groups: tuple[NodeGroup, ...]
    # The most pods that can run at once, which anti-affinity may bring below the groups' sum. None for no limit.
    most_pods: int | None


class PodSetFit(NamedTuple):
    name: str
    pod_count: int
    # What the scheduler counts for one pod, in billionths of a unit.
    requests: Amounts
    # The pod set gets one of these.
    placements: tuple[PlacementFit, ...]


def describe_fit(fleet: Fleet, demand: Demand) -> PodSetFit:
    requests = {name: amount for name, amount in demand.requests.items() if name != "pods"}
    placements = tuple(_placement_fit(fleet, fit) for fit in fits_of(fleet, demand))
    return PodSetFit(demand.name, demand.pod_count, requests, placements)


def _placement_fit(fleet: Fleet, fit: Fit) -> PlacementFit:
    room = room_for(fleet, fit)
    groups: list[NodeGroup] = []
    for pods, nodes in sorted(room.by_capacity.items(), reverse=True):
        groups += _groups(fleet, nodes, fit.fitting, pods, "")
    remaining = fleet.all & ~fit.fitting
    for nodes, objection in _objections(fleet, fit):
        groups += _groups(fleet, nodes & remaining, fleet.all, 0, objection)
        remaining &= ~nodes
    return PlacementFit(fit.placement.flavors, tuple(groups), _limited(room.pods))


def _objections(fleet: Fleet, fit: Fit) -> Iterator[tuple[NodeSet, str]]:
    """Nodes with something against them. The first objection to a node is the one that is shown."""
    yield ~fit.named, "the pods name another node"
    yield ~fit.selected, "the nodeSelector or the required affinity does not match"
    for taint in fit.untolerated:
        yield fleet.tainted[taint], f"the taint {taint} is not tolerated"
    for resource in scarcest_first(fit.demand.requests):
        asked = fit.demand.requests[resource]
        small, request = fit.tolerated & ~fleet.having(resource, asked), amount_of(resource, asked)
        yield small & ~fleet.having(resource, 1), f"a pod asks for {request}, and there is none"
        if small:
            most = figure(resource, fleet.largest(resource, small))
            yield small, f"a pod asks for {request}, and a node has at most {most}"


def _groups(fleet: Fleet, nodes: NodeSet, among: NodeSet, pods: int, objection: str) -> Iterator[NodeGroup]:
    if live := nodes & fleet.live:
        yield NodeGroup(fleet.nodes[next(positions(live))].name, False, live.bit_count(), _limited(pods), objection)
    for position in positions(nodes & fleet.planned):
        count = _limited(fleet.count(1 << position, among))
        yield NodeGroup(fleet.nodes[position].name, True, count, _limited(pods), objection)


def _limited(count: int) -> int | None:
    # Rounding down to whole replicas can leave a figure a little below MANY.
    return None if count > MANY // 2 else count
