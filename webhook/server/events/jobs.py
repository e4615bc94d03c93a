"""The little that is remembered of each job that has not ended, and the order in which jobs are judged."""

import collections
import datetime
import logging
import math
import sys
import threading
import time
from collections.abc import Iterable

from webhook.cluster.interface import TRAINJOBS, NamespacedName, Resource
from webhook.cluster.store import Entry, Store, unpack
from webhook.engine.stored import Extent
from webhook.kinds.model import Kind, Kinds
from webhook.paths import Json
from webhook.workload import applied, relations
from webhook.workload.progress import Progress, progress_of

log = logging.getLogger("traingate")

# For each kind. A job takes about 400 bytes.
MAX_JOBS = 50_000
# A job that has run for longer than this when a replica starts has been told by an earlier replica.
_NEW_SECONDS = 600


class Job:
    """The job itself is read again whenever it is judged."""

    __slots__ = (
        "events",
        "is_owed",
        "is_queued",
        "judged_in",
        "key",
        "progress",
        "renew_at",
        "resource",
        "told",
        "version",
    )

    def __init__(self, resource: Resource, key: NamespacedName) -> None:
        self.resource, self.key = resource, key
        # A hash of what its author can change.
        self.version = 0
        self.progress = Progress.WAITING
        # Whether it is among the changed jobs of the queue, and whether the next round must take it even if it runs.
        self.is_queued = self.is_owed = False
        # The state of the cluster and of the rules in which it was last judged.
        self.judged_in: object = None
        # The ids of its Events, with a space between them, and a hash of what those say.
        self.events = ""
        self.told = 0
        # When the oldest of them must be renewed, by time.time.
        self.renew_at = math.inf


class WorkQueue:
    """Namespaces take turns, so one team's sweep does not hold up another's job. Changed jobs come before the rest."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changed: dict[str, collections.deque[Job]] = {}
        self._unchanged: dict[str, collections.deque[Job]] = {}

    @property
    def has_unchanged(self) -> bool:
        return bool(self._unchanged)

    def add_changed(self, job: Job) -> None:
        with self._lock:
            if not job.is_queued:
                job.is_queued = True
                self._changed.setdefault(job.key.namespace, collections.deque()).append(job)

    def add_unchanged(self, job: Job) -> None:
        with self._lock:
            self._unchanged.setdefault(job.key.namespace, collections.deque()).append(job)

    def take(self, prefers_changed: bool) -> Job | None:
        with self._lock:
            queues = self._changed if self._changed and (prefers_changed or not self._unchanged) else self._unchanged
            if not queues:
                return None
            namespace = next(iter(queues))
            job = (waiting := queues.pop(namespace)).popleft()
            if waiting:
                queues[namespace] = waiting
            if queues is self._changed:
                job.is_queued = False
            return job


class JobStore(Store):
    """Takes an informer's news of one kind, as `summarise` gives it, and keeps no object."""

    def __init__(self, kind: Kind, kinds: Kinds, extent: Extent, queue: WorkQueue) -> None:
        super().__init__()
        self.kind = kind
        self.jobs: dict[NamespacedName, Job] = {}
        self._extent, self._queue = extent, queue
        owners = (owner.resource for owner in kinds.owners_of(kind.resource) if kinds.find(owner.resource))
        self._owners = [*owners, TRAINJOBS]
        self._has_listed = self._has_logged_limit = False

    def summarise(self, manifest: Json) -> Json:
        """It is empty for a job that gets no Events. What a controller makes for a job is told on that job."""
        metadata = manifest["metadata"]
        is_dependent = any(relations.controlling_owner(manifest, owner) for owner in self._owners)
        is_covered = self._extent.covers(self.kind, metadata.get("namespace", ""))
        if is_dependent or not is_covered or "deletionTimestamp" in metadata:
            return {}
        written = [metadata.get(field) for field in ("uid", "generation", "labels", "annotations")]
        return {
            "version": hash(applied.short_hash(written)),
            "progress": progress_of(manifest, self.kind),
            "created": datetime.datetime.fromisoformat(metadata["creationTimestamp"]).timestamp(),
        }

    def replace(self, entries: Iterable[Entry]) -> None:
        gone = set(self.jobs)
        for key, packed in entries:
            gone.discard(key)
            self.put(key, packed)
        for key in gone:
            self.remove(key)
        self._has_listed = True

    def put(self, key: NamespacedName, packed: bytes) -> None:
        if not (summary := unpack(packed)):
            self.remove(key)
            return
        progress, job = Progress(summary["progress"]), self.jobs.get(key)
        if job is None and (progress.has_ended or self._is_full()):
            return
        if job is None:
            key = NamespacedName(sys.intern(key.namespace), key.name)
            job = self.jobs[key] = Job(self.kind.resource, key)
        has_changed = job.version != summary["version"] or (job.progress != progress and bool(job.events))
        job.version, job.progress = summary["version"], progress
        if has_changed and self._has_listed:
            self._queue.add_changed(job)
        elif has_changed:
            # The first list is left to the rounds, so that a new job does not stand behind all of it.
            job.is_owed = time.time() - summary["created"] < _NEW_SECONDS
        if progress.has_ended:
            self.remove(key)

    def remove(self, key: NamespacedName) -> None:
        self.jobs.pop(key, None)

    def _is_full(self) -> bool:
        is_full = len(self.jobs) >= MAX_JOBS
        if is_full and not self._has_logged_limit:
            log.warning("over %d %s have not ended, so newer ones get no Events", MAX_JOBS, self.kind.resource.plural)
            self._has_logged_limit = True
        return is_full
