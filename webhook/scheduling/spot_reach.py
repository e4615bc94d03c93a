"""Whether a pod can land on a spot node, by its mode or by what its author wrote."""

from webhook.paths import Json, lookup
from webhook.scheduling import terms, tolerations
from webhook.scheduling.markers import PROVIDERS, SPOT_MODES, Markers, Mode, Preemption, combine

_PREFERRED = ("affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
_ANY_PROVIDER = combine(list(PROVIDERS.values()))


def may_spot(pod: Json, mode: str, preemption: Preemption) -> bool:
    """The mode counts even if the pod has not been patched to it yet, since mutations run before that patch."""
    markers = preemption.markers
    if not markers.labels and not markers.tolerations:
        # Nothing says that the cluster has spot nodes, except a pod that asks for some provider's.
        return _reaches_spot(pod, _ANY_PROVIDER, passes_taints=False)
    if pod.get("nodeName"):
        return True
    if preemption.is_applied and mode == Mode.PREVENT and markers.labels:
        return False
    return _reaches_spot(pod, markers, (preemption.is_applied and mode in SPOT_MODES) or _has_untainted_spot(markers))


def _has_untainted_spot(markers: Markers) -> bool:
    """Some providers do not taint their spot nodes. A toleration of Config's own says that this cluster does."""
    if not markers.tolerations:
        return True
    if any(toleration not in _ANY_PROVIDER.tolerations for toleration in markers.tolerations):
        return False
    return any(key in markers.labels for each in PROVIDERS.values() if not each.tolerations for key in each.labels)


def _reaches_spot(pod: Json, markers: Markers, passes_taints: bool) -> bool:
    """A pod that asks for spot needs no toleration of its own: its nodes may be untainted, or Kueue may add one."""
    is_let_in = passes_taints or _prefers_spot(pod, markers)
    is_let_in = is_let_in or any(tolerations.tolerates_spot(own, markers) for own in pod.get("tolerations") or ())
    if not markers.labels:
        return is_let_in
    of_spot_nodes = [terms.requirement(key, "NotIn", values) for key, values in markers.on_demand_labels.items()]
    return any(
        (is_let_in or _names_spot(way, markers)) and terms.allows_spot(way + of_spot_nodes, markers)
        for way in terms.alternatives(pod, [*markers.labels, *markers.on_demand_labels])
    )


def _prefers_spot(pod: Json, markers: Markers) -> bool:
    preferred = lookup(pod, _PREFERRED)
    listed = [lookup(each, ("preference", "matchExpressions")) for each in preferred] if type(preferred) is list else []
    return any(_names_spot(expressions, markers) for expressions in listed if type(expressions) is list)


def _names_spot(requirements: list[Json], markers: Markers) -> bool:
    for requirement in requirements:
        key, operator, values = (lookup(requirement, (field,)) for field in ("key", "operator", "values"))
        if type(key) is not str:
            continue
        if operator == "Exists" and markers.only_on_spot(key):
            return True
        if operator == "In" and type(values) is list and any(markers.is_spot(key, value) for value in values):
            return True
    return False
