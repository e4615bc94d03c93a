"""A copy of all objects of one kind, kept current by a watch."""

import logging
import random
import threading
import time
from http import HTTPStatus
from typing import NamedTuple

from webhook.cluster.api import Api, Refused, path_of
from webhook.cluster.interface import NamespacedName, ReadFailed, Resource
from webhook.cluster.store import Packed, Store, pack
from webhook.cluster.trimming import METADATA_ONLY, Trim, page_size, without_bookkeeping
from webhook.paths import Json, lookup

log = logging.getLogger("traingate")

_LIST_SECONDS = 120
# One of these now and then is not worth a log line: the kind was removed, the version has expired, or the server is
# not ready for a watch.
_ROUTINE = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.TOO_MANY_REQUESTS)
_ROUTINE_FAILURES = 5


class Timing(NamedTuple):
    """All are in seconds."""

    # A watch that ends each minute shows a dead connection or a withdrawn permission soon, and costs next to nothing.
    watch: int = 60
    # A watch that lasted this long was working, so its failure starts the pauses afresh.
    working: float = 10
    # How long a copy is still trusted after its watch has failed.
    trusted: float = 10
    first_pause: float = 0.1
    # A list that fails costs the API server little, and one that succeeds may cost it much.
    longest_pause: float = 5
    longest_pause_after_list: float = 60
    # How often a kind that is not installed is asked for.
    absent_pause: float = 10
    # The same for an optional kind, also if it may not be read.
    optional_pause: float = 120


_USUAL_TIMING = Timing()


class _WatchStart(NamedTuple):
    api_version: str
    path: str
    resource_version: str


class Mirror:
    """`trim` gives what is kept of an object. That an optional kind may not be read is no fault."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        trim: Trim = without_bookkeeping,
        is_optional: bool = False,
        timing: Timing = _USUAL_TIMING,
        namespace: str = "",
        only_metadata: bool | None = None,
    ) -> None:
        self.resource = resource
        self.store = Store()
        # When the API server last confirmed the copy, by time.time; 0 until it first has.
        self.confirmed_at = 0.0
        self._api = api
        self._trim = trim
        self._is_optional = is_optional
        self._timing = timing
        self._namespace = namespace
        self._only_metadata = resource in METADATA_ONLY if only_metadata is None else only_metadata
        self._stopped = threading.Event()
        self._is_listed = False
        # While the watch is failing, the reading of time.monotonic from which the copy is stale.
        self._stale_at: float | None = None
        # These three are about the failures since a watch last worked.
        self._failures = 0
        self._pause = timing.first_pause
        self._has_logged = False

    def start(self) -> None:
        threading.Thread(target=self._follow, name=f"watch-{self.resource.plural}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    @property
    def is_stale(self) -> bool:
        stale_at = self._stale_at
        return stale_at is not None and time.monotonic() >= stale_at

    @property
    def is_visible(self) -> bool:
        """Whether the kind is installed, and the copy can be taken to hold all of its objects."""
        return self._is_listed and not self.is_stale

    def get(self, namespace: str, name: str) -> Json | None:
        return self.store.objects(namespace).get(name)

    def _follow(self) -> None:
        """Lists again after any failure: an expired version needs it, and after a restart nothing else is certain."""
        while not self._stopped.is_set():
            start = None
            try:
                if start := self._list():
                    self._watch(start)
                else:
                    self._rest(self._timing.optional_pause if self._is_optional else self._timing.absent_pause)
            # This thread must outlive any surprise, or the copy would silently stop changing.
            except Exception as error:
                if self._is_optional and isinstance(error, Refused) and error.status == HTTPStatus.FORBIDDEN:
                    self._do_without(error)
                else:
                    self._note_failure(error)
                    self._back_off(error, has_listed=start is not None)

    def _rest(self, seconds: float, at_least: float = 0) -> None:
        """The jitter keeps all the workers of all the replicas from coming back at once."""
        self._stopped.wait(at_least + seconds * random.uniform(0.5, 1))

    def _do_without(self, error: Refused) -> None:
        self._is_listed, self._stale_at = False, None
        self.store.replace({})
        if not self._has_logged:
            log.info("%s cannot be seen, so nothing is said about them: %s", self.resource.plural, error)
        self._has_logged = True
        self._rest(self._timing.optional_pause)

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, Refused) and error.is_about_rights:
            self._stale_at = time.monotonic()
        elif self._stale_at is None:
            self._stale_at = time.monotonic() + self._timing.trusted
        self._failures += 1
        is_routine = isinstance(error, Refused) and error.status in _ROUTINE and self._failures < _ROUTINE_FAILURES
        if not is_routine and not self._has_logged:
            meanwhile = "nothing is said about them" if self._is_optional else "reviews read them directly"
            log.warning("cannot watch %s; while that lasts, %s: %s", self.resource.plural, meanwhile, error)
            self._has_logged = True

    def _back_off(self, error: Exception, has_listed: bool) -> None:
        pause = min(self._pause, self._timing.longest_pause_after_list if has_listed else self._timing.longest_pause)
        self._pause = 2 * pause
        self._rest(pause, at_least=error.retry_after if isinstance(error, Refused) else 0)

    def _list(self) -> _WatchStart | None:
        """Replaces the copy. Gives None if the kind is not installed."""
        packed: Packed = {}
        start = None
        for version in self.resource.versions:
            path = path_of(self.resource, version, self._namespace)
            deadline = time.monotonic() + _LIST_SECONDS
            for page in self._api.pages(path, deadline, page_size(self.resource), self._only_metadata):
                api_version = f"{self.resource.group}/{version}".removeprefix("/")
                start = _WatchStart(api_version, path, page["metadata"]["resourceVersion"])
                for item in page["items"]:
                    key = NamespacedName.of(item)
                    packed.setdefault(key.namespace, {})[key.name] = self._packed(item, start)
            if start:
                break
        # An empty copy of a kind that is gone must at no moment pass for all that there is.
        self._is_listed = self._is_listed and start is not None
        self.store.replace(packed)
        self._is_listed, self._stale_at = start is not None, None
        self.confirmed_at = time.time()
        return start

    def _packed(self, item: Json, start: _WatchStart) -> bytes:
        """An object that was asked for by its metadata comes as another kind."""
        return pack(self._trim(item | {"apiVersion": start.api_version, "kind": self.resource.kind}))

    def _watch(self, start: _WatchStart) -> None:
        api = self._api
        watch = api.watch_metadata if self._only_metadata else api.watch
        version, first_started = start.resource_version, time.monotonic()
        while not self._stopped.is_set():
            started = time.monotonic()
            for event in watch(start.path, version, self._timing.watch):
                if self._stopped.is_set():
                    return
                self._apply(event, start)
                version = event["object"]["metadata"]["resourceVersion"]
                self._confirm(first_started)
            if time.monotonic() - started < 1:
                raise ReadFailed("the API server ended the watch at once")
            self._confirm(first_started)

    def _apply(self, event: Json, start: _WatchStart) -> None:
        item = event["object"]
        if event["type"] == "ERROR":
            retry_after = lookup(item, ("details", "retryAfterSeconds"))
            raise Refused(str(item.get("message")), item.get("code", 500), retry_after)
        if event["type"] == "DELETED":
            self.store.remove(NamespacedName.of(item))
        elif event["type"] != "BOOKMARK":
            self.store.put(NamespacedName.of(item), self._packed(item, start))

    def _confirm(self, watching_since: float) -> None:
        self.confirmed_at = time.time()
        if time.monotonic() - watching_since >= self._timing.working:
            self._failures, self._pause, self._has_logged = 0, self._timing.first_pause, False
