"""Writes Events. An Event's name follows from its job and its warning, so replicas need no lease to make it once."""

import datetime
import time
from collections.abc import Callable
from http import HTTPStatus

from webhook.cluster.api import Api, Refused, path_of
from webhook.cluster.interface import EVENTS, NamespacedName
from webhook.engine.verdict import ENGINE
from webhook.paths import Json
from webhook.server.events.warnings import JobWarning

# An API server drops an Event an hour after its last write, unless it was given another --event-ttl.
RENEW_SECONDS = 40 * 60
_CALL_SECONDS = 5
# Another replica has just made the same write.
_OVERTAKEN = (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
_RESULTS = {"POST": "created", "PUT": "updated", "DELETE": "deleted"}
# It leaves room for an id within the 253 characters of a name.
_MAX_PREFIX = 200


def _name(job: NamespacedName, warning_id: str) -> str:
    return f"{job.name[:_MAX_PREFIX].rstrip('.-')}.{warning_id}"


def _path(job: NamespacedName, name: str = "") -> str:
    """Kubernetes keeps the Events of a cluster-scoped object in the namespace `default`."""
    return path_of(EVENTS, "v1", job.namespace or "default", name)


class Recorder:
    """Each method raises ReadFailed. `note_write` is called after each write, with what it did."""

    def __init__(self, api: Api, note_write: Callable[[str], None]) -> None:
        self._api, self._note_write = api, note_write

    def record(self, stored: Json, warning: JobWarning) -> float:
        """Writes only if the Event is missing, says something else or is about to expire. Gives when to renew it."""
        job, now = NamespacedName.of(stored), time.time()
        name = _name(job, warning.id)
        found = self._api.get(_path(job, name), time.monotonic() + _CALL_SECONDS)
        if found and found.get("message") == warning.message and found.get("lastTimestamp"):
            renew_at = datetime.datetime.fromisoformat(found["lastTimestamp"]).timestamp() + RENEW_SECONDS
            if renew_at > now:
                return renew_at
        stamp = datetime.datetime.fromtimestamp(now, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        latest = {"message": warning.message, "lastTimestamp": stamp}
        if found:
            self._write("PUT", _path(job, name), found | latest | {"count": found.get("count", 0) + 1})
        else:
            self._write("POST", _path(job), _new_event(stored, name, warning.reason, stamp) | latest)
        return now + RENEW_SECONDS

    def withdraw(self, job: NamespacedName, warning_id: str) -> None:
        """A warning that no longer holds would mislead for up to an hour."""
        self._write("DELETE", _path(job, _name(job, warning_id)), None)

    def _write(self, method: str, path: str, event: Json | None) -> None:
        try:
            self._api.call(method, path, time.monotonic() + _CALL_SECONDS, event)
        except Refused as error:
            if error.status not in _OVERTAKEN:
                raise
        else:
            self._note_write(_RESULTS[method])


def _new_event(stored: Json, name: str, reason: str, stamp: str) -> Json:
    identity = {key: stored["metadata"].get(key) for key in ("namespace", "name", "uid")}
    return {
        "apiVersion": "v1",
        "kind": EVENTS.kind,
        "metadata": {"name": name},
        "involvedObject": {"apiVersion": stored["apiVersion"], "kind": stored["kind"]} | identity,
        "type": "Warning",
        "reason": reason,
        "source": {"component": ENGINE},
        "reportingComponent": ENGINE,
        # The Kubeflow SDK passes over an Event that has none.
        "firstTimestamp": stamp,
        "count": 1,
    }
