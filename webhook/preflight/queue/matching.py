"""Whether a pod set can use a flavor, by its labels, its taints and its topology.

Each objection completes a sentence that starts with the flavor's name.
"""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

import orjson

from webhook.paths import Json, lookup, text_at
from webhook.preflight.queue.objects import Flavor, read_levels
from webhook.scheduling import terms, tolerations
from webhook.scheduling.modes import Markers, Mode
from webhook.text import nearest


class ModeConflict(NamedTuple):
    objection: str
    # False if a node could still meet the mode by a marker that the flavor does not mention.
    is_certain: bool


def taint_objection(pod_spec: Json, flavor: Flavor) -> str:
    tolerated = (*(pod_spec.get("tolerations") or ()), *flavor.tolerations)
    for taint in flavor.taints:
        keeps_pods_off = taint.get("effect") in ("NoSchedule", "NoExecute")
        if keeps_pods_off and not any(tolerations.tolerates(toleration, taint) for toleration in tolerated):
            value = f"={taint['value']}" if taint.get("value") else ""
            return f"has a taint that the pods do not tolerate ({taint.get('key')}{value}:{taint['effect']})"
    return ""


def label_objection(pod_spec: Json, flavor: Flavor) -> str:
    """Kueue looks only at the keys that the flavor has. A term with none of them opens the flavor to the pod."""
    labels, selector = flavor.node_labels, pod_spec.get("nodeSelector") or {}
    for key, value in labels.items():
        if key in selector and (selector[key] or "") != value:
            return f"has {key}={value}, but the pods select {selector[key]}"
    refused_keys = []
    for term in terms.required_terms(pod_spec) or ():
        known = (expression for expression in terms.expressions_of(term) if expression.get("key") in labels)
        unmet = next((one for one in known if not terms.accepts(one, labels[one["key"]])), None)
        if unmet is None:
            return ""
        refused_keys.append(unmet["key"])
    if not refused_keys:
        return ""
    return f"has {_pairs({key: labels[key] for key in refused_keys})}, which the pods' node affinity rules out"


def mode_conflict(mode: str, flavor: Flavor, markers: Markers) -> ModeConflict | None:
    """Kueue adds the flavor's labels to the pods' nodeSelector, so no node that meets the mode would be left."""
    marked = {key: value for key, value in flavor.node_labels.items() if key in markers.labels}
    spot = {key: value for key, value in marked.items() if markers.is_spot(key, value)}
    if mode == Mode.PREVENT and spot:
        return ModeConflict(f"is spot ({_pairs(spot)}), against preemption mode {mode}", is_certain=True)
    if mode == Mode.CONSTRAIN and marked and not spot:
        return ModeConflict(
            f"is not spot ({_pairs(marked)}), against preemption mode {mode}", len(marked) == len(markers.labels)
        )
    return None


def _pairs(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items())


_PREFIX = "kueue.x-k8s.io/podset-"


class Slice(NamedTuple):
    """The pods fall into slices of this size, and each slice must lie within one domain of the level."""

    level: str
    # It is 0 if the annotation has no number, which Kueue's webhook refuses.
    size: int


class TopologyRequest(NamedTuple):
    # The level of which all the pods want one domain, or "".
    level: str
    is_required: bool
    # Each of these divides those of the one before it.
    slices: tuple[Slice, ...]
    # The name of its pod set group, or "".
    group: str

    @property
    def levels(self) -> list[str]:
        """The node labels that the flavor's Topology must have as levels."""
        return [self.level] * bool(self.level) + [each.level for each in self.slices]


def topology_request(template: Json) -> TopologyRequest | None:
    annotations = lookup(template, ("metadata", "annotations")) or {}
    asked = {key.removeprefix(_PREFIX): value or "" for key, value in annotations.items() if key.startswith(_PREFIX)}
    whole = [asked[key] for key in ("required-topology", "preferred-topology") if key in asked]
    slices = _slices(asked)
    if not whole and not slices and "unconstrained-topology" not in asked:
        return None
    group = asked.get("group-name", "") if whole else ""
    return TopologyRequest(whole[0] if whole else "", "required-topology" in asked, slices, group)


def _slices(asked: Mapping[str, str]) -> tuple[Slice, ...]:
    if constraints := asked.get("slice-required-topology-constraints"):
        try:
            layers = orjson.loads(constraints)
        except orjson.JSONDecodeError:
            # Kueue's webhook refuses the job, which is another policy's to say.
            return ()
        layers = layers if type(layers) is list else ()
        return tuple(Slice(text_at(layer, "topology"), _size(lookup(layer, ("size",)))) for layer in layers)
    if {"slice-required-topology", "slice-size"} <= asked.keys():
        return (Slice(asked["slice-required-topology"], _size(asked["slice-size"])),)
    return ()


def _size(written: object) -> int:
    return int(str(written)) if re.fullmatch(r"[0-9]{1,10}", str(written)) else 0


def level_objection(request: TopologyRequest, flavor: Flavor, topologies: Mapping[str, Json]) -> str:
    """For a flavor that has a Topology."""
    levels = read_levels(topologies.get(flavor.topology))
    if levels is None:
        return ""
    for level in request.levels:
        if level not in levels:
            close = nearest(level, levels, cutoff=0.8)
            hint = f"did you mean '{close}'?" if close else f"it has {', '.join(levels)}"
            return f"has no topology level '{level}' ({hint})"
    for position, (outer, inner) in enumerate(itertools.pairwise(request.levels)):
        # The first slices may be at the level of the whole pod set, but each further layer must be lower.
        may_be_equal = position == 0 and bool(request.level)
        if levels.index(inner) < levels.index(outer) + (not may_be_equal):
            return f"has the level '{inner}' no lower than '{outer}', so it cannot make slices there"
    return ""
