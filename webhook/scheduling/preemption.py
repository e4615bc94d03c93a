"""Patching a pod spec to a preemption mode, and telling whether one meets it or may land on a spot node."""

from typing import NamedTuple

from webhook.kube.sizes import SizeBudget
from webhook.paths import Json, ValueSet, hashable, lookup, with_value
from webhook.scheduling import terms, tolerations
from webhook.scheduling.modes import PROVIDERS, SPOT_MODES, Markers, Mode, Preemption, combine
from webhook.scheduling.terms import REQUIRED, TERMS


class Removal(NamedTuple):
    """A request for spot that `prevent` took out of a field of a pod spec."""

    field: str
    what: str

    def __str__(self) -> str:
        return f"{self.field.removesuffix('s')} {self.what}"


class PodInMode(NamedTuple):
    pod: Json
    removed: tuple[Removal, ...] = ()
    # The tolerations that cover spot and that `prevent` had to leave, in words.
    kept: tuple[str, ...] = ()


class ModeNotMet(NamedTuple):
    """Why a pod does not meet its mode, and the field of its spec that shows it."""

    field: str
    reason: str


def apply_mode(pod: Json, mode: str, markers: Markers, room: SizeBudget | None = None) -> PodInMode:
    """Returns the same pod if it has nothing to change, so a second pass is free of effect.

    The pods of one object share a `room`. Raises TooLarge if their terms outgrow it.
    """
    if mode == Mode.PREVENT and markers.labels:
        return _prevent(pod, markers, room or SizeBudget())
    if mode in SPOT_MODES:
        pod = with_spot_tolerations(pod, markers)
    if mode == Mode.CONSTRAIN and markers.labels:
        pod = _constrain(pod, markers, room or SizeBudget())
    return PodInMode(pod)


def with_spot_tolerations(pod: Json, markers: Markers) -> Json:
    lacking = tolerations.missing(pod, markers)
    return pod | {"tolerations": [*(pod.get("tolerations") or []), *lacking]} if lacking else pod


def _extended(term: Json, more: list[Json]) -> Json:
    return term | {"matchExpressions": terms.expressions_of(term) + more} if more else term


def _with_terms(pod: Json, wanted: list[Json]) -> Json:
    patched: Json = pod if wanted == terms.required_terms(pod) else with_value(pod, TERMS, wanted)
    return patched


def _live_terms(pod: Json) -> list[Json]:
    """The terms to build on. A pod without any gets one to fill."""
    own = terms.required_terms(pod)
    return [{}] if own is None else [term for term in own if not terms.is_empty(term)]


def _counted(term: Json, room: SizeBudget) -> Json:
    # An expression is a map, a key and an operator, and most have a list of values too.
    values = sum(4 + len(each["values"]) if each.get("values") else 3 for each in terms.expressions_of(term))
    room.take(1 + values, "once its preemption mode is applied; give its node affinity fewer terms")
    return term


def _constrain(pod: Json, markers: Markers, room: SizeBudget) -> Json:
    crossed = []
    for term in _live_terms(pod):
        own, on_spot = terms.requirements_of(term, pod, markers.labels), [term]
        if terms.allows_on_demand(own, markers):
            spots = terms.spot_requirements(markers)
            on_spot = [_extended(term, [spot]) for spot in spots if terms.satisfiable([*own, spot])]
        crossed += [_counted(_excluding_on_demand_flavors(each, pod, markers), room) for each in on_spot]
    # No term is left if the selector says it all, or if no spot node is to be had, which validation then explains.
    return _with_terms(pod, crossed) if any(crossed) else pod


def _excluding_on_demand_flavors(term: Json, pod: Json, markers: Markers) -> Json:
    """Kueue reads only the keys that a flavor's own labels have, and rules it out only if every term is then false.

    So a term that asks for spot by one key must also refuse the on-demand values of the others.
    """
    own = terms.requirements_of(term, pod, markers.on_demand_labels)
    exclusions = []
    for key, values in markers.on_demand_labels.items():
        on_key = [expression for expression in own if expression.get("key") == key]
        exclusion = terms.requirement(key, "NotIn", values)
        is_open = terms.satisfiable([*on_key, terms.requirement(key, "In", values)])
        if is_open and terms.satisfiable([*on_key, exclusion]):
            exclusions.append(exclusion)
    return _extended(term, exclusions)


def _prevent(pod: Json, markers: Markers, room: SizeBudget) -> PodInMode:
    removed: list[Removal] = []
    selector = pod.get("nodeSelector") or {}
    if spot_keys := [key for key, value in selector.items() if markers.is_spot(key, value)]:
        removed += [Removal("nodeSelector", f"{key}={selector[key]}") for key in spot_keys]
        pod = with_value(pod, ("nodeSelector",), {k: v for k, v in selector.items() if k not in spot_keys} or None)

    own = pod.get("tolerations") or []
    if for_spot := [toleration for toleration in own if tolerations.is_only_for_spot(toleration, markers)]:
        removed += [Removal("tolerations", tolerations.describe(toleration)) for toleration in for_spot]
        own = [toleration for toleration in own if not tolerations.is_only_for_spot(toleration, markers)]
        pod = with_value(pod, ("tolerations",), own or None)
    kept = tuple(dict.fromkeys(tolerations.describe(t) for t in own if tolerations.tolerates_spot(t, markers)))

    if live := _live_terms(pod):
        remaining = _without_spot_requests(pod, live, markers, removed)
        pod = _with_terms(pod, [_counted(_excluding_spot(term, markers), room) for term in remaining])
    return PodInMode(pod, tuple(dict.fromkeys(removed)), kept)


def _without_spot_requests(pod: Json, live: list[Json], markers: Markers, removed: list[Removal]) -> list[Json]:
    """Terms that only spot nodes meet are dropped: taking `spot` out of `spot and zone a` would open all of zone a.

    Only if no term would be left is the request taken out of each, since the pod could otherwise run nowhere.
    """

    def asks_for_spot(expression: Json) -> bool:
        if expression.get("operator") == "Exists":
            return markers.only_on_spot(expression.get("key", ""))
        return terms.satisfiable([expression]) and not terms.allows_on_demand([expression], markers)

    def narrowed(term: Json) -> Json:
        """Without spot values in lists that have others too."""
        expressions = []
        for expression in terms.expressions_of(term):
            key, values = expression.get("key", ""), expression.get("values") or []
            spot = [value for value in values if markers.is_spot(key, value)]
            if expression.get("operator") == "In" and 0 < len(spot) < len(values):
                removed.append(Removal("affinity", f"{key} In [{', '.join(spot)}]"))
                expression = expression | {"values": [value for value in values if not markers.is_spot(key, value)]}
            expressions.append(expression)
        return term | {"matchExpressions": expressions} if expressions else term

    def usable(term: Json) -> bool:
        return terms.allows_on_demand(terms.requirements_of(term, pod, markers.labels), markers)

    requests = [[e for e in terms.expressions_of(term) if asks_for_spot(e)] for term in live]
    survives = any(usable(term) and not asked for term, asked in zip(live, requests, strict=True))
    remaining = []
    for term, asked in zip(live, requests, strict=True):
        if asked and not (survives and usable(term)):
            removed += map(_removal_of, asked)
            if survives:
                continue
            term = term | {"matchExpressions": [e for e in terms.expressions_of(term) if not asks_for_spot(e)]}
        remaining.append(narrowed(term))
    return remaining


def _removal_of(expression: Json) -> Removal:
    values = f" [{', '.join(expression['values'])}]" if expression.get("values") else ""
    return Removal("affinity", f"{expression.get('key')} {expression.get('operator')}{values}")


def _excluding_spot(term: Json, markers: Markers) -> Json:
    """The nodeSelector is not relied on: it can be edited later, and affinity cannot."""
    own = terms.expressions_of(term)
    pairs = zip(terms.spot_requirements(markers), terms.on_demand_requirements(markers), strict=True)
    return _extended(term, [exclusion for spot, exclusion in pairs if terms.satisfiable([*own, spot])])


def shortfall(pod: Json, mode: str, markers: Markers) -> ModeNotMet | None:
    if (
        mode in (Mode.CONSTRAIN, Mode.PREVENT)
        and markers.labels
        and (problem := _placement_shortfall(pod, mode, markers))
    ):
        return problem
    if mode in SPOT_MODES and (lacking := tolerations.missing(pod, markers)):
        listed = ", ".join(map(tolerations.describe, lacking))
        return ModeNotMet("tolerations", f"it lacks the spot toleration {listed}; add that")
    return None


def keeps_to_spot(pod: Json, markers: Markers) -> bool:
    return not any(terms.allows_on_demand(way, markers) for way in terms.alternatives(pod, markers.labels))


def _placement_shortfall(pod: Json, mode: str, markers: Markers) -> ModeNotMet | None:
    if pod.get("nodeName"):
        return ModeNotMet("nodeName", "nodeName bypasses the scheduler; remove it")
    wanted, unwanted, kind = terms.allows_spot, terms.allows_on_demand, "spot"
    if mode == Mode.PREVENT:
        wanted, unwanted, kind = unwanted, wanted, "on-demand"
    ways = terms.alternatives(pod, markers.labels)
    if not any(wanted(way, markers) for way in ways):
        selector = pod.get("nodeSelector") or {}
        affinity_alone = terms.alternatives(with_value(pod, ("nodeSelector",), None))
        field = "nodeSelector" if selector and any(wanted(way, markers) for way in affinity_alone) else "affinity"
        return ModeNotMet(field, f"no {kind} node can satisfy its {field}; change that, or choose another mode")
    if any(unwanted(way, markers) for way in ways):
        return ModeNotMet("affinity", f"its nodeSelector and affinity do not keep it to {kind} nodes; restore what did")
    return None


def without_patch(pod: Json, before: Json, after: Json) -> Json:
    """`pod` less what turned `before` into `after`, so that a new mode does not pile onto the last one."""
    # Taking the patch's terms out leaves the maps around them, and an empty `required` would match no node.
    for parent in (REQUIRED, REQUIRED[:2], REQUIRED[:1]):
        if lookup(before, parent) == {}:
            before = with_value(before, parent, None)
    for field in (("nodeSelector",), ("tolerations",), REQUIRED):
        was, became, now = (lookup(spec, field) for spec in (before, after, pod))
        if was == became:
            continue
        if now == became:
            pod = with_value(pod, field, was)
        elif field == ("tolerations",):
            own, patched = ValueSet(was or ()), ValueSet(became or ())
            pod = with_value(pod, field, [t for t in now or () if t in own or t not in patched] or None)
        elif field == REQUIRED and now is not None:
            pod = with_value(pod, field, _without_added_expressions(pod, before, after))
    for parent in (REQUIRED[:2], REQUIRED[:1]):
        if lookup(pod, parent) == {} and lookup(before, parent) is None:
            pod = with_value(pod, parent, None)
    return pod


def _without_added_expressions(pod: Json, before: Json, after: Json) -> Json | None:
    def expressions(spec: Json) -> list[Json]:
        return [expression for term in terms.required_terms(spec) or [] for expression in terms.expressions_of(term)]

    own = ValueSet(expressions(before))
    added = ValueSet(expression for expression in expressions(after) if expression not in own)
    remaining: dict[object, Json] = {}
    for term in _live_terms(pod):
        term = with_value(
            term, ("matchExpressions",), [e for e in terms.expressions_of(term) if e not in added] or None
        )
        if terms.is_empty(term):
            return None
        remaining.setdefault(hashable(term), term)
    return {"nodeSelectorTerms": list(remaining.values())}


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
