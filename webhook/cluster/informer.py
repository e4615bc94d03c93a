"""A copy of the objects of one kind, kept current by a watch."""

import itertools
import logging
import math
import random
import threading
import time
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import NamedTuple

from webhook.cluster.api import Api, Refused, list_path
from webhook.cluster.interface import NamespacedName, ReadFailed, Resource, Selection
from webhook.cluster.inventory import METADATA_ONLY, Transform, without_bookkeeping
from webhook.cluster.store import REST, Entry, Store, pack
from webhook.paths import Json, lookup

log = logging.getLogger("traingate")

_LIST_SECONDS = 120
# The news of other namespaces waits while one namespace is listed again.
_NAMESPACE_LIST_SECONDS = 10
# One of these now and then is not worth a log line: the kind was removed, the version has expired, or the server is
# not ready for a watch.
_ROUTINE = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.TOO_MANY_REQUESTS)
_ROUTINE_FAILURES = 5
# An API server that has just started gives these too, until it has read its roles and its CRDs.
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_EVERYTHING = Selection()


class Timing(NamedTuple):
    """All are in seconds."""

    # A watch that ends each minute shows a dead connection or a withdrawn permission soon, and costs next to nothing.
    watch: int = 60
    # While a namespace that was over the budget may have shrunk, watches end sooner, so that it can be listed again.
    short_watch: int = 2
    # A watch that lasted this long was working, so its failure starts the pauses afresh.
    working: float = 10
    # How long after its watch has failed a copy still counts as current.
    trusted: float = 10
    # How long a stale copy stays in use while the API server does not answer. Most likely, nothing changes meanwhile.
    kept: float = 300
    # The same while the API server refuses. It is then up, and others may be writing.
    kept_if_refused: float = 30
    first_pause: float = 0.1
    # A list that fails costs the API server little, and one that succeeds may cost it much.
    longest_pause: float = 5
    longest_pause_after_list: float = 60
    # How often a kind that is not installed is asked for in the long run.
    absent_pause: float = 10
    # The same for an optional kind, also if it was never granted.
    optional_pause: float = 120


_USUAL_TIMING = Timing()


class _Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest, self._next = first, longest, first

    def reset(self) -> None:
        self._next = self._first

    def pause(self) -> float:
        """The jitter keeps all the workers of all the replicas from coming back at once."""
        seconds = min(self._next, self._longest)
        self._next = 2 * seconds
        return seconds * random.uniform(0.5, 1)


class _WatchStart(NamedTuple):
    version: str
    resource_version: str


class Informer:
    """`transform` gives what is kept of an object. That an optional kind was never granted is no fault."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        transform: Transform = without_bookkeeping,
        is_optional: bool = False,
        timing: Timing = _USUAL_TIMING,
        selection: Selection = _EVERYTHING,
        only_metadata: bool | None = None,
        store: Store | None = None,
    ) -> None:
        self.resource = resource
        self.selection = selection
        self.store = store or Store()
        # When the API server last confirmed the copy, by time.time; 0 until it first has.
        self.confirmed_at = 0.0
        # Whether the kind is not installed, or is optional and was never granted. There is then nothing to see.
        self.is_unavailable = False
        self._api = api
        self._transform = transform
        self._is_optional = is_optional
        self._timing = timing
        self._only_metadata = resource in METADATA_ONLY if only_metadata is None else only_metadata
        self._stopped = threading.Event()
        self._is_listed = False
        # Readings of time.monotonic, from which the copy is stale, is too old to use, and is refused for good.
        self._stale_at = self._expired_at = self._withdrawn_at = math.inf
        first = timing.first_pause
        self._after_failed_list = _Backoff(first, timing.longest_pause)
        self._after_failed_watch = _Backoff(first, timing.longest_pause_after_list)
        self._while_unavailable = _Backoff(first, timing.optional_pause if is_optional else timing.absent_pause)
        # These are about the failures since a watch last worked.
        self._failures = 0
        self._has_logged_failure = self._has_logged_blindness = False
        # The namespaces that are over the budget, and have changed since they were last listed.
        self._to_list_again: dict[str, None] = {}
        self._rests_until = 0.0

    def start(self) -> None:
        threading.Thread(target=self._follow, name=f"watch-{self.resource.plural}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    @property
    def is_stale(self) -> bool:
        return time.monotonic() >= self._stale_at

    @property
    def is_withdrawn(self) -> bool:
        """Whether the API server has refused the kind for longer than a restart explains."""
        return time.monotonic() >= self._withdrawn_at

    @property
    def is_visible(self) -> bool:
        """Whether the kind is installed, and the copy is recent enough to stand for all the selected objects."""
        return self._is_listed and time.monotonic() < min(self._expired_at, self._withdrawn_at)

    def get(self, namespace: str, name: str) -> Json | None:
        return (self.store.objects(namespace) or {}).get(name)

    def _follow(self) -> None:
        """Lists again after any failure: an expired version needs it, and after a restart nothing else is certain."""
        while not self._stopped.is_set():
            backoff = self._after_failed_list
            try:
                if start := self._list():
                    backoff = self._after_failed_watch
                    self._watch(start)
                else:
                    self._stopped.wait(self._while_unavailable.pause())
            # This thread must outlive any surprise, or the copy would silently stop changing.
            except Exception as error:
                status, retry_after = (error.status, error.retry_after) if isinstance(error, Refused) else (0, 0)
                if self._is_optional and not self._is_listed and status == HTTPStatus.FORBIDDEN:
                    self._do_without(error)
                    backoff = self._while_unavailable
                else:
                    self._note_failure(error, status)
                self._stopped.wait(retry_after + backoff.pause())

    def _do_without(self, error: Exception) -> None:
        if not self.is_unavailable:
            log.info("cannot list %s, so the checks that need them are skipped: %s", self.resource.plural, error)
        self.is_unavailable, self._stale_at = True, math.inf

    def _note_failure(self, error: Exception, status: int) -> None:
        now, timing, plural = time.monotonic(), self._timing, self.resource.plural
        is_about_rights = isinstance(error, Refused) and error.is_about_rights
        self._stale_at = min(self._stale_at, now if is_about_rights else now + timing.trusted)
        self._expired_at = min(self._expired_at, now + timing.kept)
        if status in _REFUSALS:
            self._withdrawn_at = min(self._withdrawn_at, now + timing.kept_if_refused)
        self._failures += 1
        if not self._has_logged_failure and (status not in _ROUTINE or self._failures >= _ROUTINE_FAILURES):
            log.warning("cannot watch %s: %s", plural, error)
            self._has_logged_failure = True
        if self._is_listed and not self.is_visible and not self._has_logged_blindness:
            log.error("the cache of %s is too old to use, and the cluster cannot be read: %s", plural, error)
            self._has_logged_blindness = True

    def _list(self) -> _WatchStart | None:
        """Replaces the copy. Gives None if the kind is not installed."""
        for version in self.resource.versions:
            pages = self._pages(version, self.selection, _LIST_SECONDS)
            if first := next(pages, None):
                self._replace(self._entries(itertools.chain([first], pages), version), is_installed=True)
                self._while_unavailable.reset()
                return _WatchStart(version, first["metadata"]["resourceVersion"])
        # The objects of a kind are deleted before the kind is, and the watch would have said so.
        if not self.store.is_empty and not self.is_withdrawn:
            raise Refused("the API server does not serve them", HTTPStatus.NOT_FOUND)
        # An empty copy of a kind that is gone must at no moment pass for all that there is.
        self._is_listed = False
        self._replace((), is_installed=False)
        return None

    def _replace(self, entries: Iterable[Entry], is_installed: bool) -> None:
        self.store.replace(entries)
        self._is_listed, self.is_unavailable = is_installed, not is_installed
        self._stale_at = self._expired_at = self._withdrawn_at = math.inf
        self.confirmed_at = time.time()
        self._after_failed_list.reset()
        self._to_list_again.clear()
        if self._has_logged_blindness:
            log.info("the cache of %s is current again", self.resource.plural)
            self._has_logged_blindness = False

    def _pages(self, version: str, selection: Selection, seconds: float) -> Iterator[Json]:
        path = list_path(self.resource, version, selection)
        return self._api.pages(path, time.monotonic() + seconds, self._only_metadata)

    def _entries(self, pages: Iterable[Json], version: str) -> Iterator[Entry]:
        return (self._entry(item, version) for page in pages for item in page["items"])

    def _entry(self, item: Json, version: str) -> Entry:
        """An object that was asked for by its metadata comes as another kind."""
        identity = {"apiVersion": f"{self.resource.group}/{version}".removeprefix("/"), "kind": self.resource.kind}
        return NamespacedName.of(item), pack(self._transform(item | identity), not self.resource.namespaced)

    def _watch(self, start: _WatchStart) -> None:
        path = list_path(self.resource, start.version, self.selection)
        position, first_started = start.resource_version, time.monotonic()
        try:
            while not self._stopped.is_set():
                is_short, started = bool(self._to_list_again), time.monotonic()
                seconds = self._timing.short_watch if is_short else self._timing.watch
                for event in self._api.watch(path, position, seconds, self._only_metadata):
                    self._apply(event, start.version)
                    position, self.confirmed_at = event["object"]["metadata"]["resourceVersion"], time.time()
                    if self._stopped.is_set() or (self._to_list_again and not is_short):
                        break
                else:
                    if time.monotonic() - started < 1:
                        raise ReadFailed("the API server ended the watch at once")
                    self.confirmed_at = time.time()
                    self._list_a_namespace_again(start.version)
        finally:
            if time.monotonic() - first_started >= self._timing.working:
                self._failures, self._has_logged_failure = 0, False
                self._after_failed_watch.reset()

    def _apply(self, event: Json, version: str) -> None:
        item, key = event["object"], NamespacedName.of(event["object"])
        if event["type"] == "ERROR":
            retry_after = lookup(item, ("details", "retryAfterSeconds"))
            raise Refused(str(item.get("message")), item.get("code", 500), retry_after)
        if event["type"] == "BOOKMARK":
            return
        if self.store.objects(key.namespace) is None:
            if event["type"] != "ADDED":
                self._to_list_again[key.namespace] = None
        elif event["type"] == "DELETED":
            self.store.remove(key)
        else:
            self.store.put(*self._entry(item, version))

    def _list_a_namespace_again(self, version: str) -> None:
        """The list is ahead of the watch, which then repeats the last few changes and so ends at the same state."""
        started = time.monotonic()
        if not self._to_list_again or started < self._rests_until:
            return
        del self._to_list_again[namespace := next(iter(self._to_list_again))]
        pages = self._pages(version, self.selection._replace(namespace=namespace), _NAMESPACE_LIST_SECONDS)
        try:
            self.store.replace_namespace(namespace, self._entries(pages, version))
        # One namespace's list is no reason to list them all again.
        except ReadFailed:
            self._to_list_again[namespace] = None
        self._rests_until = started + REST * (time.monotonic() - started)
