"""The status of a Policy or NamespacedPolicy: what it should say, and writing that."""

import datetime
import logging
import time
from http import HTTPStatus

from webhook.cluster.api import Api, Refused, path_of
from webhook.cluster.interface import NamespacedName, ReadFailed
from webhook.paths import Json, lookup
from webhook.policy.in_cluster import Standing
from webhook.policy.resources import NAMESPACED_POLICIES, POLICIES, title_of
from webhook.text import plural, shorten

log = logging.getLogger("traingate")

_WRITE_SECONDS = 5
# During an upgrade, replicas of two releases may disagree about one generation. This keeps their quarrel slow.
_SECONDS_BETWEEN_REWRITES = 30
_SECONDS_AFTER_FAILURE = 2
_MAX_LINES, _MAX_LINE = 10, 1000
# The object has changed or gone meanwhile, and the watch will bring its new state.
_OVERTAKEN = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


def status_of(standing: Standing) -> Json:
    """All but the time of the condition's last transition."""
    generation = standing.manifest["metadata"].get("generation", 0)
    version = standing.in_force
    ready = {"type": "Ready", "status": str(not standing.problems), "reason": standing.reason}
    status: Json = {
        "observedGeneration": generation,
        "conditions": [ready | {"message": _message(standing), "observedGeneration": generation}],
    }
    if standing.warnings:
        status["warnings"] = [shorten(warning, _MAX_LINE) for warning in standing.warnings[:_MAX_LINES]]
    if version is not None:
        status["kinds"] = ",".join(version.policy.kinds)
        status["validations"], status["mutations"] = len(version.policy.rules), len(version.policy.mutations)
        # A replica that starts later has no other way to know it.
        status["lastGood"] = {"generation": version.generation, "spec": version.spec}
    return status


def _message(standing: Standing) -> str:
    version = standing.in_force
    if not standing.problems:
        state = (
            "loaded" if version is None or version.policy.enabled else "loaded, but off unless Config switches it on"
        )
        return f"{state}; see {plural(len(standing.warnings), 'warning')} in the status" if standing.warnings else state
    listed = "; ".join(shorten(problem, _MAX_LINE) for problem in standing.problems[:_MAX_LINES])
    return f"{listed} (the last good version, generation {version.generation}, stays in force)" if version else listed


def _with_transition_time(status: Json, stored: Json | None) -> Json:
    (ready,), before = status["conditions"], lookup(stored, ("conditions", 0)) or {}
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    since = before.get("lastTransitionTime", now) if before.get("status") == ready["status"] else now
    return status | {"conditions": [ready | {"lastTransitionTime": since}]}


class StatusWriter:
    """Each replica has one. All come to the same status, so whichever is first writes it, and none needs a lease."""

    def __init__(self, api: Api) -> None:
        self._api = api
        # By uid, generation and reason: the reading of `time.monotonic` before which that is not written again.
        self._rests_until: dict[tuple[str, int, str], float] = {}
        self._done: list[Standing] = []
        self._is_failing = False

    def write(self, standings: list[Standing]) -> None:
        """To be called again and again. It looks at a list only until every status in it is right."""
        if standings is self._done:
            return
        left_over = [standing for standing in standings if not self._write_one(standing)]
        if not left_over:
            self._done = standings

    def _write_one(self, standing: Standing) -> bool:
        """Whether the status is right now, or has just been written."""
        manifest, metadata = standing.manifest, standing.manifest["metadata"]
        if standing.loaded is not None and not standing.loaded.is_of(manifest):
            return True
        status = _with_transition_time(status_of(standing), manifest.get("status"))
        if status == manifest.get("status"):
            return True
        key, now = (metadata["uid"], metadata.get("generation", 0), standing.reason), time.monotonic()
        self._rests_until = {other: until for other, until in self._rests_until.items() if until > now}
        if key in self._rests_until:
            return False
        is_written = self._patch(manifest, status)
        self._rests_until[key] = now + (_SECONDS_BETWEEN_REWRITES if is_written else _SECONDS_AFTER_FAILURE)
        return is_written

    def _patch(self, manifest: Json, status: Json) -> bool:
        namespace, name = NamespacedName.of(manifest)
        resource = NAMESPACED_POLICIES if namespace else POLICIES
        path = f"{path_of(resource, resource.versions[0], namespace, name)}/status"
        # With the version, the patch fails unless the object is still as it was judged.
        patch = [
            {"op": "add", "path": "/metadata/resourceVersion", "value": manifest["metadata"]["resourceVersion"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        try:
            self._api.call("PATCH", path, time.monotonic() + _WRITE_SECONDS, patch, "application/json-patch+json")
        except ReadFailed as error:
            is_overtaken = isinstance(error, Refused) and error.status in _OVERTAKEN
            if not is_overtaken and not self._is_failing:
                log.warning("cannot write the status of %s: %s", title_of(manifest), error)
                self._is_failing = True
            return False
        self._is_failing = False
        return True
