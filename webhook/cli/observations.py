"""The part of an explanation that is about the cluster as it is now: what stops the job, and how full its queue is."""

from collections.abc import Iterator

from webhook.kube.resources import amounts_of, describe_amount
from webhook.offline.queue_usage import QueueUsage, Room
from webhook.offline.stuck import Observed
from webhook.paths import Json
from webhook.preflight.queue.shortfalls import describe_request


def observed_json(observed: Observed | None) -> Json:
    """A file has none of this."""
    if observed is None:
        return {"state": None, "kueueCondition": None, "evidence": [], "events": []}
    fields = ("kind", "name", "reason", "message", "objects")
    return {
        "state": observed.progress.value,
        "kueueCondition": observed.condition and observed.condition._asdict(),
        "evidence": [{field: getattr(each, field) for field in fields} for each in observed.evidence],
        "events": [each._asdict() for each in observed.told],
    }


def usage_json(usage: QueueUsage) -> Json:
    return {
        "cohort": usage.cohort or None,
        "waiting": usage.waiting,
        "ahead": usage.ahead,
        "isAheadExact": usage.is_ahead_exact,
        "room": list(map(_room, usage.room)),
    }


def _room(room: Room) -> Json:
    free = min(room.unused, room.available)
    amounts = {"asked": room.asked, "quota": room.nominal, "free": free}
    amounts |= {"lent": room.unused - free, "borrowable": room.available - free}
    return (
        {"flavor": room.flavor, "resource": room.resource}
        | {key: describe_amount(room.resource, amount) for key, amount in amounts.items()}
        | {"fits": room.asked <= free, "fitsByBorrowing": free < room.asked <= room.available}
    )


def evidence_lines(entry: Json) -> Iterator[str]:
    for each in entry["evidence"]:
        more = f" and {each['objects'] - 1} more" if each["objects"] > 1 else ""
        yield f"{each['kind']} {each['name']}{more}: {each['reason']}" + (each["message"] and f": {each['message']}")
    yield from ("traingate's Event of {time}: {reason}: {message}".format_map(each) for each in entry["events"])


def usage_lines(usage: Json) -> Iterator[str]:
    by_flavor: dict[str, list[Json]] = {}
    for room in usage["room"]:
        by_flavor.setdefault(room["flavor"], []).append(room)
    for flavor, rooms in by_flavor.items():
        yield f"Free now in flavor {flavor}: {', '.join(map(_free, rooms))}. {_outlook(rooms, usage['cohort'])}"
    yield from _ahead(usage)


def amount(resource: str, quantity: str) -> str:
    parsed = amounts_of({resource: quantity}).get(resource)
    return f"{quantity} of {resource}" if parsed is None else describe_request(resource, parsed)


def _free(room: Json) -> str:
    lent = "" if room["lent"] == "0" else f", with {room['lent']} more lent to other queues"
    return f"{room['free']} of {amount(room['resource'], room['quota'])} (it needs {room['asked']}{lent})"


def _outlook(rooms: list[Json], cohort: str | None) -> str:
    short = [room for room in rooms if not room["fits"]]
    if not short:
        return "That is enough."
    if not cohort:
        return "It cannot borrow, since the queue is in no cohort."
    spare = " and ".join(amount(room["resource"], room["borrowable"]) for room in short)
    if all(room["fitsByBorrowing"] for room in short):
        return f"It could borrow the rest, since cohort '{cohort}' can lend it {spare}."
    return f"It cannot borrow enough now, since cohort '{cohort}' can lend it {spare}."


def _ahead(usage: Json) -> Iterator[str]:
    ahead, waiting = usage["ahead"], usage["waiting"]
    if usage["isAheadExact"]:
        yield f"Jobs ahead of it: {ahead or 'none'}."
    elif waiting is not None:
        yield f"Jobs ahead of it: between {ahead or 0} and {waiting}; you may not list all that wait."
    elif ahead is not None:
        yield f"Jobs ahead of it: {ahead or 'none'} in this namespace; you may not see the others."
