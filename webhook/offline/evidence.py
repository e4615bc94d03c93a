"""What stops a stored job, in the words of whoever reported it: Kueue, a controller, the scheduler or a kubelet."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.cluster.interface import PODS, WORKLOADS
from webhook.engine.verdict import ENGINE
from webhook.offline.dependents import Surroundings, last_seen
from webhook.paths import Json, list_at, lookup, map_at, text_at
from webhook.text import plural, shorten
from webhook.workload.progress import Progress, conditions_of, true_conditions

_MAX_MESSAGE = 1000
# A container waits for these reasons on its ordinary way to running.
_STARTING = ("ContainerCreating", "PodInitializing")
# On a job or a dependent, each of these conditions is bad news when it is true.
_FAILURES = ("Failed", "FailureTarget", "ReplicaFailure")
# A Workload keeps conditions that later ones have overtaken. The first of these that it has tells how it stands.
_MOST_TELLING = (
    ("Finished", "True"),
    ("Admitted", "True"),
    ("QuotaReserved", "False"),
    ("Evicted", "True"),
    ("Admitted", "False"),
    ("QuotaReserved", "True"),
)
# Kueue's reasons for an ordinary wait start with one of these.
_WAITING = ("Waiting", "Pending")


class Evidence(NamedTuple):
    # The object that it is about. Of several that say the same, it is the first.
    kind: str
    name: str
    reason: str
    message: str
    # Whether something ran and failed. If not, something cannot get as far as running.
    is_failure: bool = False
    objects: int = 1


class KueueCondition(NamedTuple):
    workload: str
    type: str
    status: str
    reason: str
    message: str


def kueues_condition(workload: Json | None) -> KueueCondition | None:
    by_state = {(each.get("type"), each.get("status")): each for each in conditions_of(workload or {})}
    for state in _MOST_TELLING:
        if found := by_state.get(state):
            name = text_at(workload, "metadata", "name")
            return KueueCondition(name, *state, found.get("reason", ""), found.get("message", ""))
    return None


def evidence_against(job: Json, progress: Progress, around: Surroundings) -> list[Evidence]:
    """The cause comes before its effects, so pods come before their owners."""
    if progress is Progress.SUCCEEDED:
        return []
    found = [each for pod in around.pods for each in _of_pod(pod)]
    if progress is Progress.WAITING:
        found += _of_workload(around.workload) if around.workload else ()
    found += _from_events(job, progress, around)
    owners = [item for item in reversed(around.dependents) if item["kind"] != PODS.kind]
    found += [each for item in (*owners, job) for each in _of_owner(item)]
    # A thousand pods fail in the same way, each with its own name in the message.
    alike: dict[tuple[str, str], list[Evidence]] = {}
    for each in found:
        alike.setdefault((each.kind, each.reason), []).append(each)
    return [
        group[0]._replace(message=shorten(group[0].message, _MAX_MESSAGE), objects=len({each.name for each in group}))
        for group in alike.values()
    ]


def _about(item: Json, reported: Json, is_failure: bool = False) -> Evidence:
    reason = text_at(reported, "reason") or text_at(reported, "type") or "Failed"
    return Evidence(item["kind"], item["metadata"]["name"], reason, text_at(reported, "message").strip(), is_failure)


def _of_owner(item: Json) -> Iterator[Evidence]:
    conditions, status = true_conditions(item), map_at(item, "status")
    if failure := next((conditions[name] for name in _FAILURES if name in conditions), None):
        yield _about(item, failure, is_failure=failure["type"] != "ReplicaFailure")
    elif "failed" in (text_at(status, field).lower() for field in ("jobDeploymentStatus", "jobStatus", "state")):
        yield _about(item, status, is_failure=True)


def _of_pod(pod: Json) -> Iterator[Evidence]:
    # The containers of a pod that is being deleted are killed, as when its job is suspended.
    if "deletionTimestamp" in pod["metadata"]:
        return
    status = pod["status"]
    for condition in conditions_of(pod):
        if (condition.get("type"), condition.get("status")) == ("PodScheduled", "False"):
            yield _about(pod, {"message": "it waits for its scheduling gates to be lifted"} | condition)
    containers = [*list_at(status, "initContainerStatuses"), *list_at(status, "containerStatuses")]
    of_containers = [each for container in containers for each in _of_container(pod, container)]
    if status.get("phase") == "Failed" and (status.get("reason") or not of_containers):
        yield _about(pod, status, is_failure=True)
    # A sidecar is killed once the work is done.
    elif status.get("phase") != "Succeeded":
        yield from of_containers


def _of_container(pod: Json, container: Json) -> Iterator[Evidence]:
    name = f'container "{container.get("name")}"'
    ended = map_at(container, "state", "terminated") or map_at(container, "lastState", "terminated")
    if ended.get("exitCode") or ended.get("reason") == "OOMKilled":
        message = f"{name} ended with exit code {ended.get('exitCode')}"
        if restarts := container.get("restartCount"):
            message += f", and has had {plural(restarts, 'restart')}"
        if said := text_at(ended, "message").strip():
            message += f": {said}"
        if ended.get("reason") == "OOMKilled":
            message += "; it ran out of memory, so raise its memory limit or use less"
        else:
            message += f"; see `kubectl logs {pod['metadata']['name']} -c {container.get('name')}`"
        yield _about(pod, ended | {"message": message}, is_failure=True)
    waiting = map_at(container, "state", "waiting")
    if waiting.get("reason") not in (None, *_STARTING):
        message = f"{name}: {text_at(waiting, 'message')}"
        yield _about(pod, waiting | {"message": message}, is_failure=waiting["reason"] == "CrashLoopBackOff")


def _of_workload(workload: Json) -> Iterator[Evidence]:
    name, condition = workload["metadata"]["name"], kueues_condition(workload)
    if lookup(workload, ("spec", "active")) is False:
        said = text_at(true_conditions(workload).get("Evicted"), "message") or "it has spec.active: false"
        yield Evidence(WORKLOADS.kind, name, "Deactivated", said)
    elif condition and (condition.type, condition.status) == ("QuotaReserved", "False") and not _is_a_wait(condition):
        yield Evidence(WORKLOADS.kind, name, condition.reason, condition.message)
    for check in list_at(workload, "status", "admissionChecks"):
        if check.get("state") in ("Retry", "Rejected"):
            message = f"admission check {check.get('name')}: {text_at(check, 'message')}"
            yield Evidence(WORKLOADS.kind, name, check["state"], message)


def _is_a_wait(condition: KueueCondition) -> bool:
    """An older Kueue gives the reason Pending whenever no flavor fits, and only the message says if one ever could."""
    if condition.reason == "Pending" and "couldn't assign flavors" in condition.message:
        return "insufficient unused quota" in condition.message
    return condition.reason.startswith(_WAITING)


def _from_events(job: Json, progress: Progress, around: Surroundings) -> Iterator[Evidence]:
    """A refused create and a failed mount are in no status. An Event outlasts its cause, so each must still show."""
    by_uid = {item["metadata"]["uid"]: item for item in (job, *around.dependents)}
    newest_made: dict[str, str] = {}
    for item in around.dependents:
        for owner in list_at(item, "metadata", "ownerReferences"):
            made = text_at(item, "metadata", "creationTimestamp")
            newest_made[owner["uid"]] = max(made, newest_made.get(owner["uid"], ""))
    for event in reversed(around.events):
        if event["involvedObject"]["uid"] not in by_uid or is_ours(event):
            continue
        item = by_uid[event["involvedObject"]["uid"]]
        if item["kind"] == PODS.kind:
            still_shows = _is_being_set_up(item) and text_at(event, "reason") != "FailedScheduling"
        else:
            is_overtaken = newest_made.get(item["metadata"]["uid"], "") > last_seen(event)
            still_shows = progress is Progress.WAITING and not is_overtaken and _is_about_creation(event)
        if still_shows:
            yield _about(item, event)


def _is_about_creation(event: Json) -> bool:
    """Such as FailedCreate, JobCreationFailed or TrainJobResourcesCreationFailed. A conflict is tried again at once."""
    is_conflict = any(words in text_at(event, "message") for words in ("has been modified", "already exists"))
    return "Creat" in text_at(event, "reason") and not is_conflict


def _is_being_set_up(pod: Json) -> bool:
    containers = [*list_at(pod, "status", "initContainerStatuses"), *list_at(pod, "status", "containerStatuses")]
    is_pending = text_at(pod, "status", "phase") == "Pending" and "deletionTimestamp" not in pod["metadata"]
    return is_pending and all(text_at(each, "state", "waiting", "reason") in _STARTING for each in containers)


def is_ours(event: Json) -> bool:
    return text_at(event, "source", "component") == ENGINE
