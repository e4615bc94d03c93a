"""Tolerations, matched as Kubernetes does: an omitted operator is Equal, and an omitted key or effect is any."""

from webhook.paths import Json
from webhook.scheduling import terms
from webhook.scheduling.modes import Markers


def tolerates(toleration: Json, taint: Json) -> bool:
    if toleration.get("effect") and toleration["effect"] != taint.get("effect"):
        return False
    if toleration.get("key") and toleration["key"] != taint.get("key"):
        return False
    operator, value = toleration.get("operator"), toleration.get("value") or ""
    if operator in ("Gt", "Lt"):
        # These need a feature gate. Without it the pod is refused, so there is no other meaning to allow for.
        return terms.accepts(terms.requirement("", operator, (str(value),)), str(taint.get("value")))
    return operator == "Exists" or value == (taint.get("value") or "")


def _covers(toleration: Json, wanted: Json) -> bool:
    """Whether `toleration` tolerates every taint that `wanted` does."""
    return tolerates(toleration, wanted) and (
        wanted.get("operator") != "Exists" or toleration.get("operator") == "Exists"
    )


def missing(pod: Json, markers: Markers) -> list[Json]:
    """The spot tolerations that the pod lacks."""
    present = pod.get("tolerations") or []
    return [wanted for wanted in markers.tolerations if not any(_covers(own, wanted) for own in present)]


def tolerates_spot(toleration: Json, markers: Markers) -> bool:
    """Spot taints are known only by their tolerations. Either side may be the wider one, so both ways are tried."""
    return any(tolerates(toleration, spot) or tolerates(spot, toleration) for spot in markers.tolerations)


def is_only_for_spot(toleration: Json, markers: Markers) -> bool:
    """Whether it tolerates spot taints and no others, so that the pod loses no other node if it is removed."""
    key = toleration.get("key")
    if not key or not tolerates_spot(toleration, markers):
        return False
    if toleration.get("operator") != "Exists" or markers.only_on_spot(key):
        return True
    # `Exists` tolerates every value of the key, which is harmless only if no other node is tainted with that key.
    return any(
        spot.get("key") == key and (spot.get("operator") == "Exists" or spot.get("value") == "true")
        for spot in markers.tolerations
    )


def describe(toleration: Json) -> str:
    """As kubectl writes a taint, `key=value:effect`, with `*` for any key."""
    value = "" if toleration.get("operator") == "Exists" else f"={toleration.get('value') or ''}"
    effect = f":{toleration['effect']}" if toleration.get("effect") else ""
    return f"{toleration.get('key') or '*'}{value}{effect}"
