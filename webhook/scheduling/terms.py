"""What a node selector term allows. Terms are ORed; a term's expressions and the pod's nodeSelector are ANDed."""

import re
from collections.abc import Collection, Iterable

from webhook.paths import Json, lookup
from webhook.scheduling.modes import Markers

REQUIRED = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
TERMS = (*REQUIRED, "nodeSelectorTerms")

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
# This stands for any value that no expression names. It is not a valid label value, so none can name it.
_OTHER = "\0"


def requirement(key: str, operator: str, values: tuple[str, ...]) -> Json:
    return {"key": key, "operator": operator, "values": list(values)}


def expressions_of(term: Json) -> list[Json]:
    return term.get("matchExpressions") or []


def is_empty(term: Json) -> bool:
    """An empty term matches no node, so adding to it would widen it."""
    return not term.get("matchExpressions") and not term.get("matchFields")


def required_terms(pod: Json) -> list[Json] | None:
    """The nodeSelectorTerms of a pod spec, or None if it has no required node affinity."""
    required = lookup(pod, REQUIRED)
    return None if required is None else required.get("nodeSelectorTerms") or []


def selector_requirements(pod: Json) -> list[Json]:
    return [requirement(key, "In", (value,)) for key, value in (pod.get("nodeSelector") or {}).items()]


def requirements_of(term: Json, pod: Json, other_keys: Iterable[str] = ()) -> list[Json]:
    """The term's expressions, with the pod's nodeSelector as far as it is about their keys or the `other_keys`.

    The rest of the selector can contradict nothing, and repeating it for each term would cost their product.
    """
    expressions, selector = expressions_of(term), pod.get("nodeSelector")
    if not selector:
        return expressions
    keys = dict.fromkeys([*other_keys, *(expression.get("key", "") for expression in expressions)])
    return [requirement(key, "In", (selector[key],)) for key in keys if key in selector] + expressions


def alternatives(pod: Json, other_keys: Collection[str] = ()) -> list[list[Json]]:
    """For each way in which a node can qualify, the requirements on its labels, as `requirements_of` gives them."""
    terms = required_terms(pod)
    live = [{}] if terms is None else [term for term in terms if not is_empty(term)]
    return [requirements_of(term, pod, other_keys) for term in live]


def accepts(expression: Json, value: str | None) -> bool:
    """Whether a node whose label has `value`, or lacks it if that is None, meets the expression."""
    operator: str = expression.get("operator", "")
    values = expression.get("values") or []
    if operator in ("In", "NotIn"):
        return (value is not None and value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    if operator not in ("Gt", "Lt") or value is None or len(values) != 1:
        return False
    if not _INTEGER.fullmatch(value) or not _INTEGER.fullmatch(values[0]):
        return False
    return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])


def satisfiable(requirements: list[Json]) -> bool:
    """Whether some node could meet them all."""
    by_key: dict[object, list[Json]] = {}
    for expression in requirements:
        by_key.setdefault(expression.get("key"), []).append(expression)
    return all(map(_some_value_meets, by_key.values()))


def _some_value_meets(expressions: list[Json]) -> bool:
    """Whether some value of one label meets all the expressions on it. None stands for a node without the label."""
    if len(expressions) == 1 and expressions[0].get("operator") == "In":
        return bool(expressions[0].get("values"))
    allowed: set[str | None] | None = None
    refused: set[str | None] = set()
    others = []
    for expression in expressions:
        values = expression.get("values") or []
        if expression.get("operator") == "In":
            allowed = set(values) if allowed is None else allowed & set(values)
        elif expression.get("operator") == "NotIn":
            refused.update(values)
        else:
            others.append(expression)
    if not others:
        return allowed is None or not allowed <= refused
    others = _tightest(others)
    if allowed is None:
        # With no `In`, it is enough to try no label, an unnamed value, and the integer just inside each tightest bound.
        # The integers get a sign and leading zeros, so that they differ from every label value that a `NotIn` lists.
        nearest = [max(_bounds(others, "Gt"), default=0) + 1, min(_bounds(others, "Lt"), default=0) - 1]
        allowed = {None, _OTHER, *(f"{number:+018d}" for number in nearest)}
    return any(all(accepts(other, value) for other in others) for value in allowed - refused)


def _tightest(expressions: list[Json]) -> list[Json]:
    """A few expressions that say the same as these, none of which is `In` or `NotIn`."""
    tightest: dict[object, Json] = {}
    for expression in expressions:
        operator, values = expression.get("operator"), expression.get("values") or []
        if operator in ("Exists", "DoesNotExist"):
            tightest[operator] = expression
        elif operator not in ("Gt", "Lt") or len(values) != 1 or not _INTEGER.fullmatch(values[0]):
            # No value meets this one.
            return [expression]
        elif operator not in tightest or accepts(tightest[operator], values[0]):
            tightest[operator] = expression
    return list(tightest.values())


def _bounds(expressions: list[Json], operator: str) -> list[int]:
    bounds = []
    for expression in expressions:
        if expression.get("operator") == operator:
            bounds += [int(value) for value in expression.get("values") or [] if _INTEGER.fullmatch(value)]
    return bounds


def spot_requirements(markers: Markers) -> list[Json]:
    """A node that meets any one of these is spot."""
    return [requirement(key, "In", values) for key, values in markers.labels.items()]


def on_demand_requirements(markers: Markers) -> list[Json]:
    """A node that meets all of these is not spot."""
    return [requirement(key, "NotIn", values) for key, values in markers.labels.items()]


def allows_spot(requirements: list[Json], markers: Markers) -> bool:
    return any(satisfiable([*requirements, spot]) for spot in spot_requirements(markers))


def allows_on_demand(requirements: list[Json], markers: Markers) -> bool:
    return satisfiable(requirements + on_demand_requirements(markers))
