"""A copy of all objects of one kind, kept current by a watch."""

import logging
import random
import threading
import time

import orjson

from webhook.cluster.api import NOT_YET, Api, Refused, path_of
from webhook.cluster.interface import ReadFailed, Resource
from webhook.paths import Json, with_value

log = logging.getLogger("traingate")

# A watch that ends each minute shows a dead connection soon, and costs next to nothing.
_WATCH_SECONDS = 60
_LIST_SECONDS = 120
_NOT_INSTALLED_PAUSE = 10
_MAX_PAUSE = 5
# The kind was removed, the version has expired, or the server is not ready for a watch.
_ROUTINE = (404, 410, NOT_YET)
_NEVER_READ = (
    ("metadata", "managedFields"),
    ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"),
)


def _key(item: Json) -> tuple[str, str]:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


def _packed(item: Json) -> bytes:
    """Serialised, an object takes a tenth of the memory. The copy trims orjson's oversized buffer."""
    for path in _NEVER_READ:
        item = with_value(item, path, None)
    return bytes(memoryview(orjson.dumps(item)))


class Mirror:
    def __init__(self, api: Api, resource: Resource) -> None:
        self.resource = resource
        # When the API server last confirmed the copy, by time.time; 0 until it first has.
        self.confirmed_at = 0.0
        self._api = api
        self._objects: dict[tuple[str, str], bytes] = {}
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._follow, name=f"watch-{self.resource.plural}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def get(self, namespace: str, name: str) -> Json | None:
        packed = self._objects.get((namespace, name))
        return None if packed is None else orjson.loads(packed)

    def _follow(self) -> None:
        """Lists again after any failure: an expired version needs it, and after a restart nothing else is certain."""
        pause, last_problem = 0.1, ""
        while not self._stopped.is_set():
            try:
                listed = self._list()
                pause, last_problem = 0.1, ""
                if listed is None:
                    self._stopped.wait(_NOT_INSTALLED_PAUSE)
                else:
                    self._watch(*listed)
            # This thread must outlive any surprise, or the copy would silently stop changing.
            except Exception as error:
                if str(error) != last_problem and not (isinstance(error, Refused) and error.status in _ROUTINE):
                    log.warning("cannot watch %s; reviews use the last copy: %s", self.resource.plural, error)
                last_problem = str(error)
                self._stopped.wait(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _MAX_PAUSE)

    def _list(self) -> tuple[str, str] | None:
        """The path and version to watch from, or None if the kind is not installed."""
        objects: dict[tuple[str, str], bytes] = {}
        listed = None
        for path in (path_of(self.resource, version) for version in self.resource.versions):
            for page in self._api.pages(path, time.monotonic() + _LIST_SECONDS):
                objects |= {_key(item): _packed(item) for item in page["items"]}
                listed = path, page["metadata"]["resourceVersion"]
            if listed:
                break
        self._objects, self.confirmed_at = objects, time.time()
        return listed

    def _watch(self, path: str, version: str) -> None:
        while not self._stopped.is_set():
            started = time.monotonic()
            for event in self._api.watch(path, version, _WATCH_SECONDS):
                item = event["object"]
                if event["type"] == "ERROR":
                    raise Refused(str(item.get("message")), item.get("code", 500))
                if event["type"] == "DELETED":
                    self._objects.pop(_key(item), None)
                elif event["type"] != "BOOKMARK":
                    self._objects[_key(item)] = _packed(item)
                version, self.confirmed_at = item["metadata"]["resourceVersion"], time.time()
            if time.monotonic() - started < 1:
                raise ReadFailed("the API server ended the watch at once")
            self.confirmed_at = time.time()
